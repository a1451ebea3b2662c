import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from hamguard_learner.model.ranking import auc_error, missed_at, roc


def test_auc_error_agrees_with_scikit_learn_on_tied_scores():
    rng = np.random.default_rng(0)
    spam = rng.random(500) < 0.3
    scores = np.round(rng.normal(spam))
    assert auc_error(scores, spam) == pytest.approx(1 - roc_auc_score(spam, scores))


@pytest.mark.parametrize(("fpr", "missed"), [(0, 2 / 3), (0.24, 2 / 3), (0.25, 1 / 3), (1, 0)])
def test_spam_that_ties_with_a_spared_ham_is_missed(fpr, missed):
    assert missed_at([1, 2, 3, 4, 3, 4, 5], [False] * 4 + [True] * 3, fpr) == pytest.approx(missed)


def test_the_roc_is_short_monotone_and_spans_every_rate():
    spam = np.arange(50_000) % 2 == 0
    fpr, missed = np.transpose(roc(np.random.default_rng(0).normal(spam), spam))
    assert len(fpr) <= 200
    assert (fpr[0], fpr[1], fpr[-1]) == (0, 1 / 25_000, 1)
    assert (np.diff(missed) <= 0).all()
