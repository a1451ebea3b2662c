from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_svmlight_files
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC

from hamguard_learner.estimators import BiasShiftSVC, CostSensitiveSVC, RiskAreaSVC, neighbors, np_score
from hamguard_learner.estimators.risk_area import AREAS, KS, WIDTHS
from hamguard_learner.rules import risk_area_score
from tests.learner.estimators.datasets import blobs

HEART = Path(__file__).parents[4] / "shared/data/heart"
X, y = blobs(300)
X_new, y_new = blobs(2000, seed=1)
VARIANTS = [RiskAreaSVC(area="shifted-two-sided", support_only=True), BiasShiftSVC(), CostSensitiveSVC()]


@pytest.mark.skipif(not HEART.exists(), reason="the authors' Statlog (Heart) split is not in ../shared")
@pytest.mark.parametrize(
    ("areas", "support_only", "width", "k", "expected"),
    [
        (AREAS[:2], False, 0, 1, (20, 2)),
        # The authors have 17: one test point lies on the edge of this band, at 0.498 here.
        (AREAS[:2], False, 0.5, 7, (16, 1)),
        (AREAS[:2], False, 0.49, 7, (17, 1)),
        (AREAS[:2], False, 1, 7, (15, 1)),
        (AREAS[:2], False, 2, 7, (9, 0)),
        (["two-sided"], True, 1.75, 6, (10, 0)),
        (["two-sided"], True, 2, 6, (8, 0)),
        (["one-sided"], True, 1, 1, (18, 2)),
        (["one-sided"], True, 2, 4, (8, 0)),
    ],
)
def test_the_authors_heart_results_are_reproduced(areas, support_only, width, k, expected):
    train, labels, test, truth = load_svmlight_files([HEART / "train.libsvm", HEART / "test.libsvm"])
    for area in areas:
        model = RiskAreaSVC(C=2**13, gamma=2**-15, area=area, width=width, k=k, support_only=support_only)
        positive = model.fit(train, labels).predict(test) > 0
        assert len(model.svm_.support_) == 88
        assert (positive[truth > 0].sum(), positive[truth <= 0].sum()) == expected


@pytest.mark.parametrize("support_only", [False, True])
@pytest.mark.parametrize("area", AREAS)
def test_predictions_follow_the_definition(area, support_only):
    svm = SVC(gamma=0.3).fit(X, y)
    shift = BiasShiftSVC(gamma=0.3).fit(X, y).shift_ if "shifted" in area else 0
    d = svm.decision_function(X_new) - shift
    voters = svm.support_ if support_only else np.arange(len(y))
    nearest = voters[np.argsort(2 - 2 * rbf_kernel(X_new, X[voters], gamma=0.3))[:, :3]]
    inside = (abs(d) < 0.8) & ((d > 0) | ("two" in area))

    model = RiskAreaSVC(gamma=0.3, area=area, width=0.8, k=3, support_only=support_only).fit(X, y)
    np.testing.assert_array_equal(model.kneighbors(X_new), nearest)
    np.testing.assert_array_equal(model.predict(X_new), np.where(inside, y[nearest].all(axis=1), d > 0))


def test_the_search_finds_the_best_pair_with_one_svm_a_fold(monkeypatch):
    def held_out_score(width, k):
        return np_score(y, cross_val_predict(RiskAreaSVC(width=width, k=k), X, y, cv=3))

    fits, fit = [], SVC.fit
    monkeypatch.setattr(SVC, "fit", lambda *arguments: fits.append(1) or fit(*arguments))
    model = RiskAreaSVC(cv=3).fit(X, y)
    assert len(fits) == 4
    others = [held_out_score(width, k) for width in WIDTHS[::3] for k in KS[::3]]
    assert held_out_score(model.width_, model.k_) <= min(others)


def test_a_given_width_or_k_is_kept_while_the_other_is_searched():
    assert RiskAreaSVC(width=0.6).fit(X, y).width_ == 0.6
    assert RiskAreaSVC(k=11).fit(X, y).k_ == 11


@pytest.mark.parametrize("model", [RiskAreaSVC(), *VARIANTS])
def test_each_variant_beats_the_plain_svm_on_overlapping_classes(model):
    plain = np_score(y_new, SVC().fit(X, y).predict(X_new))
    assert np_score(y_new, clone(model).fit(X, y).predict(X_new)) < plain / 2


def test_the_linear_form_can_be_served_from_its_exported_arrays():
    model = RiskAreaSVC(kernel="linear", area="shifted-two-sided", width=1, k=3, max_neighbors=40).fit(X, y)
    rows = model.neighbor_indices_
    unanimous = y[rows[np.argsort(euclidean_distances(X_new, X[rows]))[:, :3]]].all(axis=1)
    served = risk_area_score(X_new @ model.coef_[0] + model.intercept_[0], unanimous, 1, True)
    np.testing.assert_allclose(served, model.decision_function(X_new), atol=1e-12)


def test_a_bounded_neighbour_set_keeps_each_class_closest_to_the_boundary():
    model = RiskAreaSVC(width=1, k=50, max_neighbors=20).fit(X, y)
    order = np.argsort(abs(model.svm_.decision_function(X)))
    assert set(model.neighbor_indices_) == {*order[y[order] == 0][:10], *order[y[order] == 1][:10]}
    assert model.k_ == 20


def test_the_linear_fast_form_finds_libsvms_support_vectors():
    found = set(RiskAreaSVC(kernel="linear", width=1, k=1, support_only=True).fit(X, y).neighbor_indices_)
    support = set(SVC(kernel="linear").fit(X, y).support_)
    assert len(found ^ support) < 0.1 * len(support)


def test_neighbours_are_the_same_when_found_in_batches(monkeypatch):
    model = RiskAreaSVC(width=1, k=3).fit(X, y)
    whole = model.kneighbors(X_new)
    monkeypatch.setattr(neighbors, "BATCH_CELLS", 7 * len(y))
    np.testing.assert_array_equal(model.kneighbors(X_new), whole)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("model", VARIANTS)
def test_sparse_and_dense_rows_can_be_mixed(model, kernel):
    wide = sparse.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    model = clone(model).set_params(kernel=kernel, gamma=0.3, cv=2)
    expected = model.fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(wide), expected, atol=1e-6)
    np.testing.assert_allclose(model.fit(wide, y).decision_function(X), expected, atol=1e-6)


@pytest.mark.parametrize("model", VARIANTS)
def test_a_precomputed_kernel_gives_the_same_verdicts(model):
    expected = clone(model).set_params(gamma=0.3).fit(X, y).predict(X_new)
    model = clone(model).set_params(kernel="precomputed").fit(rbf_kernel(X, gamma=0.3), y)
    np.testing.assert_array_equal(model.predict(rbf_kernel(X_new, X, gamma=0.3)), expected)


def test_bias_shifting_spends_the_budget_on_held_out_scores_and_no_more():
    held_out = cross_val_predict(SVC(), X, y, method="decision_function")
    assert 0.08 < np.mean(held_out[y == 0] > BiasShiftSVC(max_fpr=0.1).fit(X, y).shift_) <= 0.1


def test_a_higher_cost_gives_fewer_false_positives():
    counts = [CostSensitiveSVC(cost=cost).fit(X, y).predict(X_new)[y_new == 0].sum() for cost in (1, 3, 9)]
    assert counts[0] > counts[1] > counts[2]


@pytest.mark.parametrize(
    "setting", [{"area": "both"}, {"kernel": "poly"}, {"width": -1}, {"k": 0}, {"max_neighbors": 1}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=rf"^{next(iter(setting))} "):
        RiskAreaSVC(**setting).fit(X, y)


@pytest.mark.parametrize(("false_positives", "expected"), [(0, 0.25), (1, 0.25), (3, 2.25)])
def test_the_np_score_charges_only_for_false_positives_over_the_budget(false_positives, expected):
    truth = ["ham"] * 10 + ["spam"] * 4
    predicted = ["spam"] * false_positives + ["ham"] * (11 - false_positives) + ["spam"] * 3
    assert np_score(truth, predicted, alpha=0.1) == pytest.approx(expected)


def test_the_np_score_needs_both_classes():
    with pytest.raises(ValueError, match="two classes"):
        np_score([1, 1], [0, 1])
