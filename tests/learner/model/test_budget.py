import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from hamguard_learner.estimators.fitting import np_threshold
from hamguard_learner.model.budget import (
    allowed_errors,
    ham_needed,
    passed_over,
)
from hamguard_learner.model.interval import fpr_bound, interval


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 500_000), st.floats(0.0001, 0.6))
def test_allowed_errors_is_the_largest_count_that_the_binomial_test_accepts(n, max_fpr):
    k = allowed_errors(n, max_fpr)
    assert stats.binom.cdf(k, n, max_fpr) <= 0.05 < stats.binom.cdf(k + 1, n, max_fpr)


@pytest.mark.parametrize(("k", "n"), [(0, 1), (0, 1497), (3, 1382), (10, 10), (900, 400_000)])
def test_bounds_are_clopper_pearson(k, n):
    assert interval(k, n) == pytest.approx(stats.binomtest(k, n).proportion_ci(), abs=1e-8)
    assert fpr_bound(k, n) == pytest.approx(stats.binomtest(k, n, alternative="less").proportion_ci().high)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.integers(0, 20_000), st.floats(0.0001, 0.1), st.floats(1, 3))
def test_the_rule_keeps_the_budget_on_average_and_has_no_cliff(n, max_fpr, looser):
    k = passed_over(n, max_fpr)
    assert (k + 1) / (n + 1) <= max_fpr
    assert k <= passed_over(n + 1, max_fpr) <= k + 1
    assert passed_over(n, max_fpr * looser) >= k


def test_the_default_budget_is_shown_from_3875_ham_and_the_strict_rule_from_1497():
    assert (ham_needed(0.002), ham_needed(0.002, errors=0)) == (3875, 1497)
    assert [passed_over(n, 0.002) for n in (498, 499, 1999, 3875)] == [-1, 0, 3, 3]
    assert (allowed_errors(1496, 0.002), allowed_errors(1497, 0.002)) == (-1, 0)


def test_too_few_ham_give_the_highest_score_and_an_honest_bound():
    assert np_threshold(np.arange(100), 0.002) == (99, pytest.approx(0.0295, abs=1e-4))
    assert np_threshold([], 0.002) == (np.inf, 1.0)


def test_the_threshold_keeps_the_budget_in_95_runs_of_100():
    rng = np.random.default_rng(0)
    true_rates = np.array([1 - np_threshold(rng.random(2000), 0.01)[0] for _ in range(2000)])
    assert 0.95 <= np.mean(true_rates <= 0.01) < 0.99
