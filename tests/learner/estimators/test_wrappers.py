import numpy as np
import pytest
from scipy import sparse, stats
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from hamguard_learner.estimators import NeymanPearsonClassifier, TwoStageClassifier, UtilityClassifier
from tests.learner.estimators.datasets import blobs, word_counts

WRAPPERS = [UtilityClassifier, TwoStageClassifier, NeymanPearsonClassifier]


def test_utility_is_the_same_as_repeating_the_ham():
    X, y = word_counts()
    copies = np.repeat(np.arange(len(y)), np.where(y, 1, 10))
    repeated = MultinomialNB().fit(X[copies], y[copies])
    weighted = UtilityClassifier(MultinomialNB()).fit(X, y)
    unweighable = UtilityClassifier(make_pipeline(MultinomialNB())).fit(X, y)
    np.testing.assert_allclose(weighted.estimator_.feature_log_prob_, repeated.feature_log_prob_)
    np.testing.assert_allclose(unweighable.decision_function(X), weighted.decision_function(X))


def test_a_fractional_utility_needs_sample_weights():
    with pytest.raises(ValueError, match="KNeighborsClassifier takes no sample_weight"):
        UtilityClassifier(KNeighborsClassifier(), utility=2.5).fit(*blobs())


def test_naive_bayes_scores_do_not_saturate():
    X, y = word_counts()
    model = UtilityClassifier(MultinomialNB()).fit(X, y)
    assert (model.estimator_.predict_proba(X).max(axis=1) == 1).all()
    assert len(np.unique(model.decision_function(X))) == len(y)


def test_the_second_stage_learns_the_rows_that_held_out_scores_select():
    X, y = blobs()
    model = TwoStageClassifier(LogisticRegression(), theta=0.2).fit(X, y)
    region = cross_val_predict(LogisticRegression(), X, y, method="decision_function") >= model.threshold_
    assert region[y == 0].mean() == pytest.approx(0.2)
    np.testing.assert_allclose(model.first_.coef_, LogisticRegression().fit(X, y).coef_)
    np.testing.assert_allclose(model.second_.coef_, LogisticRegression().fit(X[region], y[region]).coef_)


def test_only_the_second_stage_junks_and_passed_mail_ranks_last():
    model = TwoStageClassifier(LogisticRegression(), theta=0.05).fit(*blobs())
    X, _ = blobs(seed=1)
    reached = model.first_.decision_function(X) >= model.threshold_
    scores = model.decision_function(X)
    assert (model.first_.predict(X[~reached]) == 1).any()
    assert scores[~reached].max() < scores[reached].min()
    np.testing.assert_array_equal(model.predict(X), reached & model.second_.predict(X))


def test_the_first_stage_decides_alone_when_the_region_lacks_a_class():
    X, y = blobs()
    only_ham_tested = [(np.arange(200), 200 + np.flatnonzero(y[200:] == 0))]
    model = TwoStageClassifier(LogisticRegression(), cv=only_ham_tested).fit(X, y)
    assert model.second_ is None
    np.testing.assert_array_equal(model.decision_function(X), model.first_.decision_function(X))


def test_copies_in_one_group_cannot_vouch_for_each_other():
    X, y = blobs(100, gap=0)
    groups = np.tile(np.arange(100), 5)
    model = NeymanPearsonClassifier(KNeighborsClassifier(1), max_fpr=0.05)
    assert model.fit(X[groups], y[groups]).threshold_ < 0
    assert model.fit(X[groups], y[groups], groups=groups).threshold_ > 0


@pytest.mark.parametrize("cv", [TimeSeriesSplit(4), ShuffleSplit(6, test_size=0.3, random_state=0)])
def test_folds_need_not_test_each_row_exactly_once(cv):
    assert TwoStageClassifier(LogisticRegression(), cv=cv).fit(*blobs()).score(*blobs(seed=1)) > 0.75


def test_a_fold_with_no_spam_to_learn_from_is_skipped():
    X, y = blobs()
    y[:100] = 0
    assert TwoStageClassifier(LogisticRegression(), cv=TimeSeriesSplit(4)).fit(X, y).second_ is not None


def test_the_budget_holds_as_often_as_promised():
    rates = []
    for seed in range(200):
        X, y = blobs(800, seed)
        model = NeymanPearsonClassifier(GaussianNB(), 0.05, 0.1, cv=[(np.arange(200), np.arange(200, 800))])
        model.fit(X[:, :1], y)
        # Ham is standard normal, so its true false-positive rate can be read off a grid of quantiles.
        rates.append(model.predict(stats.norm.ppf(np.linspace(1e-4, 1 - 1e-4, 2000))[:, None]).mean())
    assert np.mean(np.array(rates) > 0.05) <= 0.13
    assert np.mean(rates) > 0.025


def test_too_little_ham_is_reported_in_the_bound():
    model = NeymanPearsonClassifier(LogisticRegression(), max_fpr=0.002).fit(*blobs(200))
    assert model.fpr_bound_ == pytest.approx(1 - 0.05 ** (1 / 100))


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_text_pipeline_with_named_classes_can_be_wrapped(wrapper):
    texts, labels = ["lunch at noon", "cheap pills now"] * 10, ["ham", "spam"] * 10
    model = wrapper(make_pipeline(CountVectorizer(), MultinomialNB())).fit(texts, labels)
    assert model.predict(["cheap pills now", "lunch at noon"]).tolist() == ["spam", "ham"]


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_certain_probabilities_give_finite_scores(wrapper):
    X, y = blobs()
    assert np.isfinite(wrapper(DecisionTreeClassifier(random_state=0)).fit(X, y).decision_function(X)).all()


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_sparse_and_dense_rows_score_alike(wrapper):
    X, y = word_counts()
    dense = wrapper(MultinomialNB()).fit(X, y).decision_function(X)
    X = sparse.coo_array(X)
    np.testing.assert_allclose(wrapper(MultinomialNB()).fit(X, y).decision_function(X), dense, atol=1e-8)


@pytest.mark.parametrize(
    ("wrapper", "name", "value"),
    [
        (UtilityClassifier, "utility", 0),
        (TwoStageClassifier, "theta", 20),
        (TwoStageClassifier, "theta", float("nan")),
        (NeymanPearsonClassifier, "max_fpr", -0.1),
        (NeymanPearsonClassifier, "delta", 0),
    ],
)
def test_a_setting_out_of_range_is_named(wrapper, name, value):
    with pytest.raises(ValueError, match=name):
        wrapper(LogisticRegression(), **{name: value}).fit(*blobs())
