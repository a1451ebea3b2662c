import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks import papers
from hamguard_learner.estimators import BiasShiftSVC, CostSensitiveSVC, RiskAreaSVC
from hamguard_learner.estimators.risk_area import AREAS
from tests.learner.estimators.datasets import blobs


def test_shared_fits_predict_what_the_public_estimators_do():
    X, y = blobs(400)
    train, test = np.arange(150), np.arange(150, 400)
    models = {"bias shifting": BiasShiftSVC(), "cost-sensitive": CostSensitiveSVC()}
    models |= {area: RiskAreaSVC(area=area) for area in AREAS}
    models |= {f"{area}, fast": RiskAreaSVC(area=area, support_only=True) for area in AREAS}
    verdicts = papers.svm_verdicts(rbf_kernel(X, gamma=0.2), 3, y == 1, train, test)
    shared = {method: predicted for alpha, method, predicted in verdicts if alpha == 0.1}
    for method, model in models.items():
        model.set_params(C=3, gamma=0.2, max_fpr=0.1).fit(X[train], y[train])
        np.testing.assert_array_equal(shared[method], model.predict(X[test]), err_msg=method)


def test_the_report_gives_the_spread_and_names_what_does_not_help(capsys):
    figures = {"plain": [1, 3, 4, 4], "shift": [1] * 4, "good": [0] * 4, "fair": [2] * 4, "bad": [3] * 4}
    papers.report("Title", {method: {"mail": row} for method, row in figures.items()}, ["plain", "shift"], 1)
    printed = capsys.readouterr().out
    assert "| plain | 3.0 ± 1.4 |" in printed
    assert printed.endswith("- mail, no better than plain: bad\n- mail, no better than shift: fair\n")
