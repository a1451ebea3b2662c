"""The second stage on made-up meanings and signals, some of which mislead."""

from dataclasses import replace

import numpy as np
import pytest

from hamguard_learner.features.meaning import Meaning
from hamguard_learner.model.adapting import REACH
from hamguard_learner.model.cascade.inputs import PRIORS
from hamguard_learner.model.ranking import auc_error
from hamguard_learner.model.scorer import Layer, Scorer
from hamguard_learner.model.trained import Model
from hamguard_learner.training.train import train
from tests.learner.labelled import example, judge, junked, mixed, serving

BUDGET = 0.02


def changed(message, **features):
    return replace(message, features=replace(message.features, **features))


def with_meaning(message):
    """It tells the classes apart about as well as the words do, with heavy tails."""
    vector = np.random.default_rng([message.key, 1]).standard_t(3, 12)
    vector[:4] += 1.5 if message.spam else -1.5
    return changed(message, meaning=Meaning.of("0" * 16, vector.astype(np.float32)))


def hard_mail(count, start=0):
    return [with_meaning(each) for each in mixed(count, start, telling=5)]


def without_meaning(mail):
    return [changed(each, meaning=None) for each in mail]


def of_class(mail, spam):
    return [each for each in mail if each.spam == spam]


LATER = hard_mail(4500, start=10_000)


@pytest.fixture(scope="module")
def model():
    return train(hard_mail(1500), BUDGET).model


def test_meaning_lowers_the_error_and_the_budget_holds_with_it_or_without(model):
    scorer, spam = serving(model, max_fpr=BUDGET), [each.spam for each in LATER]
    full, bare = (
        auc_error([judge(scorer, e).score for e in mail], spam) for mail in (LATER, without_meaning(LATER))
    )
    assert full < 0.7 * bare
    for mail in LATER, without_meaning(LATER):
        assert junked(scorer, of_class(mail, False)) <= BUDGET
    assert (
        junked(scorer, of_class(LATER, True)) > junked(scorer, of_class(without_meaning(LATER), True)) + 0.05
    )


def test_mail_that_stage_one_passes_never_outranks_doubtful_mail(model):
    scorer = serving(model)
    judged = [judge(scorer, e) for e in LATER[:900]]
    doubtful = [each.raw for each in judged if each.doubtful]
    plain = np.array([each.raw for each in judged if not each.doubtful])
    assert len(doubtful) and (plain < 0).any()
    assert ((plain < min(doubtful)) | (plain > max(doubtful))).all()


def test_a_stored_model_and_layer_keep_their_meanings(model):
    scorer = serving(model, LATER[:200])
    loaded = Scorer(Model.from_bytes(model.to_bytes()), Layer.from_bytes(scorer.layer.to_bytes()))
    assert len(loaded.layer.refinements.exemplars)
    assert [judge(loaded, e) for e in LATER[:400]] == [judge(scorer, e) for e in LATER[:400]]


def test_meaning_is_left_out_if_the_ham_that_sets_the_threshold_has_none():
    mail = [each if each.spam or each.key < 200 else changed(each, meaning=None) for each in hard_mail(900)]
    assert train(mail, BUDGET).model.classifier.encoder is None


def test_a_signal_known_only_in_spam_never_counts_against_good_mail():
    """As when ham is imported and spam is reported: only the spam has what is found at delivery."""
    failed = {"dmarc_pass": 0.0, "colleague_name": 1.0, "network_history": 0.9}
    mail = [changed(each, signals=failed) if each.spam else each for each in mixed(900, telling=5)]
    scorer, ham = serving(train(mail, BUDGET).model), of_class(without_meaning(LATER[:600]), False)
    assert [judge(scorer, changed(e, signals=failed)) for e in ham] == [judge(scorer, e) for e in ham]


def test_not_known_lies_between_passing_and_failing():
    def verified(message):
        passed = np.random.default_rng([message.key, 2]).random() < (0.1 if message.spam else 0.9)
        return changed(message, signals={"dmarc_pass": float(passed)})

    scorer = serving(train([verified(each) for each in mixed(900, telling=4)], BUDGET).model)
    doubtful = example(5000, True, telling=2)
    passed, unknown, failed = (
        judge(scorer, changed(doubtful, signals=signals)).raw
        for signals in ({"dmarc_pass": 1}, {}, {"dmarc_pass": 0})
    )
    assert passed < unknown < failed - 1


def test_between_retrains_a_signal_that_starts_to_matter_gains_weight_within_bounds():
    model = train(
        [changed(each, signals={"image_only": 0.0}) for each in mixed(600, telling=4)], BUDGET
    ).model
    wave = [changed(example(key, True, telling=2), signals={"image_only": 1.0}) for key in range(2000, 2150)]
    weights = serving(model, wave).layer.refinements.weights
    assert PRIORS["image_only"] + 0.5 < weights["image_only"] <= PRIORS["image_only"] + REACH
    assert weights["dmarc_pass"] == PRIORS["dmarc_pass"]
