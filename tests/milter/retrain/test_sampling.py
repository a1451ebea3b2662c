import numpy as np
import pytest

from hamguard_learner.model.interval import interval
from hamguard_milter.retrain.sampling import weighted_share


@pytest.mark.parametrize("hits", [0, 1, 7, 50])
def test_equal_odds_give_the_clopper_pearson_interval(hits):
    low, point, high = weighted_share(np.full(50, 8.0), np.arange(50) < hits)
    assert (low, high) == pytest.approx(interval(hits, 50))
    assert point == hits / 50


def test_the_interval_holds_the_truth_when_hits_are_drawn_far_more_often_than_the_rest():
    rng = np.random.default_rng(0)
    odds = rng.choice([64.0, 32, 16, 4], 20_000, p=[0.03, 0.07, 0.15, 0.75])
    hits = rng.random(len(odds)) < odds**2 / 40_000
    draws = (rng.choice(len(odds), 150, replace=False, p=odds / odds.sum()) for _ in range(300))
    low, point, high = np.array([weighted_share(odds[drawn], hits[drawn]) for drawn in draws]).T
    assert np.mean((low <= hits.mean()) & (hits.mean() <= high)) >= 0.95
    assert point.mean() == pytest.approx(hits.mean(), rel=0.15)
