import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from hamguard_learner.model import trained as model_module
from hamguard_learner.model.adapting import Adapting
from hamguard_learner.model.archive import CorruptArchive
from hamguard_learner.model.evidence import STARTING_WEIGHTS
from hamguard_learner.model.layer import Layer
from hamguard_learner.model.scorer import Scorer
from hamguard_learner.model.threshold.held_out import held_out
from hamguard_learner.model.trained import Model
from hamguard_learner.model.words import RiskArea
from hamguard_learner.stored import open_model
from hamguard_learner.training.candidates import CANDIDATES
from hamguard_learner.training.prequential import fit_rows
from hamguard_learner.training.screening import with_screening
from hamguard_learner.training.timeline import arrange
from tests.learner.labelled import example, judge, junked, mixed, serving

LATER = mixed(300, start=5000)
DOUBTFUL = mixed(60, start=6000, telling=2)


def model_of(candidate):
    timeline = with_screening(arrange(mixed(600)))
    cascade, frequencies = fit_rows(candidate, timeline, np.arange(600), np.full(600, np.nan))
    frozen, later = Adapting(cascade, frequencies), mixed(900, start=1000)
    decided = [frozen.decide(e.features) for e in later]
    rows = held_out((e, each.raw, each.bare, 0) for e, each in zip(later, decided, strict=True))
    typical = tuple(float(np.median(rows["score"][rows["spam"] == spam])) for spam in (False, True))
    return Model(cascade, frequencies, rows, np.empty(0), typical)


@pytest.fixture(scope="module", params=CANDIDATES, ids=lambda candidate: candidate.name)
def model(request):
    return model_of(request.param)


def test_every_candidate_filters_mail_on_spamassassins_scale(model):
    scorer = serving(model)
    ham, spam = ([judge(scorer, e).score for e in LATER if e.spam == label] for label in (False, True))
    assert np.mean(np.array(ham) >= 5) <= 0.02
    assert np.mean(np.array(spam) >= 5) > 0.8
    assert -3 < np.median(ham) < 1
    assert 10 < np.median(spam) < 30


def test_the_score_follows_the_raw_score_and_reaches_five_above_the_threshold(model):
    scorer = serving(model)
    raw, score = np.transpose(sorted((j.raw, j.score) for j in (judge(scorer, e) for e in LATER + DOUBTFUL)))
    assert (np.diff(score) >= 0).all()
    assert ((score >= 5) == (raw > scorer.layer.calibration.threshold)).all()


def test_a_stored_model_and_layer_judge_as_the_originals_do(model):
    scorer = serving(model, [replace(e, reported=True) for e in DOUBTFUL[:20]])
    loaded = Scorer(open_model(model.to_bytes()), Layer.from_bytes(scorer.layer.to_bytes()))
    assert [judge(loaded, e) for e in DOUBTFUL] == [judge(scorer, e) for e in DOUBTFUL]


def test_explanations_name_the_stage_the_evidence_and_any_voters(model):
    scorer = serving(model)
    explanations = [scorer.explain(e.features, e.digest) for e in LATER[:30] + DOUBTFUL]
    assert {x.judgement.stage for x in explanations} == {"stage 1", "stage 2"}
    assert any(x.neighbours for x in explanations) == isinstance(model.cascade.first, RiskArea)
    for message, explanation in zip(LATER[:30] + DOUBTFUL, explanations, strict=True):
        indices, shares = np.transpose(explanation.evidence)
        assert explanation.judgement == judge(scorer, message)
        assert sorted(indices) == message.features.indices.tolist()
        assert (np.diff(np.abs(shares)) <= 0).all()


def test_every_candidate_has_the_same_second_stage(model):
    scorer, plain = serving(model), LATER[0]
    fraud = plain.having(signals={"colleague_name": 1.0, "free_mail": 1.0})
    named = {"free_mail", "free_colleague"}
    assert scorer.explain(fraud.features, fraud.digest).additions.keys() == named
    assert judge(scorer, fraud).raw == pytest.approx(
        judge(scorer, plain).raw + sum(map(STARTING_WEIGHTS.get, named))
    )


def test_a_message_without_features_gets_a_finite_score(model):
    empty = replace(LATER[0].features, indices=np.zeros(0, np.uint32))
    assert np.isfinite(serving(model).judge(empty, "").score)


def test_the_nearest_voter_to_a_support_vector_is_itself():
    risk_area = model_of(CANDIDATES[-1]).cascade.first
    key = int(risk_area.keys[7])
    assert risk_area.nearest(example(key, key % 3 == 0).features.indices)[0] == 7


def test_a_score_equal_to_the_threshold_is_not_junk():
    scorer = serving(model_of(CANDIDATES[0]))
    calibration = replace(scorer.layer.calibration, threshold=judge(scorer, LATER[0]).raw)
    assert junked(Scorer(scorer.model, replace(scorer.layer, bare=calibration)), LATER[:1]) == 0


def test_a_layer_or_a_model_of_later_features_is_refused(monkeypatch):
    scorer = serving(model_of(CANDIDATES[0]))
    stored = scorer.model.to_bytes()
    with pytest.raises(CorruptArchive, match="not hold a model"):
        open_model(scorer.layer.to_bytes())
    monkeypatch.setattr(model_module, "FEATURE_VERSION", -1)
    with pytest.raises(CorruptArchive, match="feature version"):
        open_model(stored)


def test_scoring_and_setting_the_starters_threshold_need_numpy_alone():
    code = (
        "import sys; from hamguard_learner.model import scorer, starter;"
        "starter.shipped().model.calibrations(0.002); print({'sklearn', 'scipy', 'river'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
