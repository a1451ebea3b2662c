"""The second stage on made-up meanings and signals, some of which mislead."""

import numpy as np
import pytest

from hamguard_learner.features.meaning import Meaning
from hamguard_learner.model.adapting import REACH
from hamguard_learner.model.evidence import STARTING_WEIGHTS, WITHOUT_STARTER
from hamguard_learner.model.layer import Layer
from hamguard_learner.model.ranking import auc_error
from hamguard_learner.model.scorer import Scorer
from hamguard_learner.stored import open_model
from hamguard_learner.training.train import train
from tests.learner.labelled import example, judge, junked, mixed, serving

BUDGET = 0.02


def with_meaning(message):
    """It tells the classes apart about as well as the words do, with heavy tails."""
    vector = np.random.default_rng([message.key, 1]).standard_t(3, 12)
    vector[:4] += 1.5 if message.spam else -1.5
    return message.having(meaning=Meaning.of("0" * 16, vector.astype(np.float32)))


def hard_mail(count, start=0):
    return [with_meaning(each) for each in mixed(count, start, telling=5)]


def without_meaning(mail):
    return [each.having(meaning=None) for each in mail]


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


def test_only_doubtful_mail_waits_for_the_encoder_and_all_mail_has_its_signals_weighed(model):
    scorer = serving(model)
    plain = min(without_meaning(LATER[:300]), key=lambda e: judge(scorer, e).raw)
    listed = plain.having(signals={"ip_listed": 1.0})
    assert not judge(scorer, plain).doubtful
    assert judge(scorer, listed).raw == judge(scorer, plain).raw + STARTING_WEIGHTS["ip_listed"]
    assert judge(scorer, listed).stage == "stage 2"
    assert 0.1 < np.mean([judge(scorer, e).doubtful for e in LATER[:300]]) < 0.6


def test_a_stored_model_and_layer_keep_their_meanings(model):
    scorer = serving(model, LATER[:200])
    loaded = Scorer(open_model(model.to_bytes()), Layer.from_bytes(scorer.layer.to_bytes()))
    assert len(loaded.layer.refinements.exemplars)
    assert [judge(loaded, e) for e in LATER[:400]] == [judge(scorer, e) for e in LATER[:400]]


def test_meaning_is_left_out_if_the_ham_that_sets_the_threshold_has_none():
    mail = [each if each.spam or each.key < 200 else each.having(meaning=None) for each in hard_mail(900)]
    assert train(mail, BUDGET).model.cascade.encoder is None


def test_a_signal_that_only_spam_was_checked_for_keeps_its_starting_weight():
    """As when ham is imported and spam is reported: only the spam has what is found at delivery."""
    failed = {"authenticated": 0.0, "colleague_name": 1.0, "network_history": 0.9}
    mail = [each.having(signals=failed) if each.spam else each for each in mixed(900, telling=5)]
    assert train(mail, BUDGET).model.cascade.weights == WITHOUT_STARTER


def test_a_signal_that_good_mail_often_has_weakens_but_still_counts_against():
    mail = [each.having(signals={"ip_listed": float(not each.spam)}) for each in mixed(900, telling=3)]
    weight, start = train(mail, BUDGET).model.cascade.weights["ip_listed"], STARTING_WEIGHTS["ip_listed"]
    assert start / REACH <= weight < start


def test_not_known_lies_between_passing_and_failing():
    def verified(message):
        passed = np.random.default_rng([message.key, 2]).random() < (0.1 if message.spam else 0.9)
        return message.having(signals={"authenticated": float(passed)})

    scorer = serving(train([verified(each) for each in mixed(900, telling=4)], BUDGET).model)
    doubtful = example(5000, True, telling=2)
    passed, unknown, failed = (
        judge(scorer, doubtful.having(signals=signals)).raw
        for signals in ({"authenticated": 1}, {}, {"authenticated": 0})
    )
    assert passed < unknown < failed - 1


def test_between_retrains_a_signal_that_starts_to_matter_gains_weight_within_bounds():
    model = train([each.having(signals={"image_only": 0.0}) for each in mixed(600, telling=4)], BUDGET).model
    wave = [example(key, True, telling=2).having(signals={"image_only": 1.0}) for key in range(2000, 2150)]
    weights = serving(model, wave).layer.refinements.weights
    assert (
        STARTING_WEIGHTS["image_only"] + 0.5 < weights["image_only"] <= STARTING_WEIGHTS["image_only"] * REACH
    )
    assert weights["authenticated"] == STARTING_WEIGHTS["authenticated"]


def test_the_budget_holds_when_only_some_of_the_labelled_mail_has_its_meaning():
    """As at a site that reports by id, and so keeps no text."""
    mail = [each if each.key % 2 else each.having(meaning=None) for each in hard_mail(1500)]
    scorer = serving(train(mail, BUDGET).model, max_fpr=BUDGET)
    assert scorer.model.cascade.encoder
    assert junked(scorer, of_class(LATER, False)) <= BUDGET
