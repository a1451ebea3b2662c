from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hamguard_learner.model.ranking import roc
from hamguard_milter.figures.charts import Series, roc_chart, time_chart
from hamguard_milter.figures.rates import percent

MARKUP = '<script>"&'


def part(chart, name):
    return ElementTree.fromstring(chart).findall(f".//*[@class='{name}']")[-1]


def heights(shape):
    return [1000 - float(point.split(",")[1]) for point in shape.get("points").split()]


def test_the_budget_is_marked_on_a_logarithmic_axis():
    def place(budget):
        chart = roc_chart([[0, 0.5], [0.0002, 0.3], [0.01, 0.1], [1, 0]], budget)
        return float(part(chart, "level").find("line").get("x1").rstrip("%"))

    assert place(0.01) - place(0.001) == pytest.approx(place(0.1) - place(0.01), abs=0.02)
    assert place(0.01) > place(0.001)


def test_the_roc_tells_a_screen_reader_what_the_budget_costs():
    chart = ElementTree.fromstring(roc_chart([[0, 0.5], [0.004, 0.3], [0.01, 0.1], [1, 0]], 0.005, 0.004))
    assert chart.get("aria-label") == "ROC curve: 30% of spam is missed at the budget of 0.5%"
    assert "bound 0.4%" in "".join(chart.itertext())


def test_bars_are_stacked():
    chart = time_chart("Mail", ["Mon"], [Series("Ham", [30]), Series("Spam", [10])], bars=True)
    ham, spam = (heights(part(chart, name).find(".//polygon")) for name in ("series-1", "series-2"))
    assert (min(ham), max(ham), min(spam), max(spam)) == (0, 750, 750, 1000)


def test_a_period_without_a_value_breaks_the_line():
    chart = time_chart("Rate", list("abcde"), [Series("Junked", [0.1, 0.2, None, 0.1, 0.3])], unit=percent)
    assert len(part(chart, "series-1").findall(".//polyline")) == 2


def test_a_vast_interval_does_not_flatten_the_line():
    series = Series("Junked", [0.002, 0.004], [(0, 0.9), (0, 0.01)])
    chart = time_chart("Rate", ["a", "b"], [series], unit=percent)
    assert max(heights(part(chart, "series-1").find(".//polyline"))) > 200
    assert "Junked: 0.2% (0% to 90%)" in chart


def test_text_stays_text_and_nothing_is_styled_inline():
    chart = time_chart(MARKUP, [MARKUP], [Series(MARKUP, [1])], level=(2, MARKUP))
    parsed = ElementTree.fromstring(chart)
    assert parsed.get("aria-label") == MARKUP
    assert [text.text for text in parsed.iter("text")].count(MARKUP) == 3
    assert "style" not in chart + roc_chart([[0, 1], [1, 0]], 0.01, 0.02)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.none() | st.floats(0, 1e12), max_size=50), st.booleans())
def test_any_series_stays_inside_the_plot(values, bars):
    chart = time_chart("Mail", [str(n) for n in range(len(values))], [Series("Ham", values)], bars=bars)
    for shape in ElementTree.fromstring(chart).findall(".//*[@points]"):
        assert all(0 <= height <= 1000 for height in heights(shape))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.integers(-5, 5), st.booleans()), max_size=50), st.floats(1e-6, 0.5))
def test_any_roc_is_drawn_falling(scored, budget):
    chart = roc_chart(roc(*zip((0, False), (1, True), *scored, strict=True)), budget)
    line = heights(part(chart, "series-1").find(".//polyline"))
    assert line == sorted(line, reverse=True)
