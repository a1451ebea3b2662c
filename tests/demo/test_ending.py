import pytest

from demo.__main__ import explain
from hamguard_milter.figures.rates import rate


@pytest.mark.parametrize(
    ("junked", "verdict"), [(6, "within the budget"), (12, "no more than chance"), (13, "was broken")]
)
def test_the_demo_says_whether_the_budget_held_and_its_figures_agree(junked, verdict):
    words = explain(rate(junked, 1382))
    assert verdict in words
    assert f"{junked} of 1,382" in words
    assert "as many as 12" in words
