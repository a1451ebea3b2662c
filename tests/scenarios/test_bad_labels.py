"""Labels that are hidden, hard, wrong or marked, judged by the verdicts served on fresh mail."""

from pathlib import Path

import pytest

from benchmarks.scenarios import situations
from benchmarks.scenarios.made_up import made_up, of_label, with_hard_ham
from benchmarks.scenarios.site import staged
from benchmarks.scenarios.situations import served
from hamguard_learner.mail.mailboxes import read_path
from hamguard_learner.model.interval import interval
from hamguard_milter.feedback.reporters import discard
from tests.mail import make_message

BUDGET = 0.02
"""Large enough for a few thousand messages to show whether it holds."""
OLD_FILTER = Path(__file__).parents[3] / "shared/data/cases/old-filter"
EASY = [(label, make_message(label, n)) for n in range(200) for label in ("ham", "spam")]


def test_the_threshold_does_not_ratchet_down_when_nobody_looks_in_junk():
    later = of_label(made_up("later", 1000, spam_share=0), "ham")
    with staged(BUDGET) as stage:
        stage.train(made_up("import", 600))
        situations.partial_rescue(stage, 0, rescued=0, days=3, daily=400)
        assert (
            interval(round(1000 * stage.junked(later)), 1000)[0] <= stage.status().calibration.bound <= BUDGET
        )


def test_hard_ham_is_not_discounted_as_wrong_labels():
    with staged(0.01) as stage:
        result = situations.hard_ham(stage, 0, with_hard_ham, labels=1500, judged=1000)
        assert stage.status().calibration.discounted == 0
    assert result.junked <= min(0.01, result.bound)


def test_wrong_labels_are_discounted_by_the_threshold_and_counted_by_the_bound():
    with staged(BUDGET) as stage:
        stage.train(situations.flipped(made_up("labels", 2000), 0.03, seed=0))
        result, status = served(stage, made_up("later", 800)), stage.status()
    assert result.junked <= BUDGET < result.bound
    assert result.missed < 0.25
    assert "suspect_labels" in {concern.code for concern in status.warnings}


def test_a_folder_of_spam_imported_as_ham_is_held_until_it_is_discarded():
    with staged(BUDGET) as stage:
        stage.train(EASY[:200])
        spam = [make_message("spam", n) for n in range(1000, 1600)]
        held, at_once, retrained = situations.flood(stage, spam, EASY[200:])
        assert held == 600
        assert max(at_once.missed, retrained.missed) <= 0.05
        assert discard(stage.sandbox.store, "admin") == 600
        assert (stage.status().held, stage.status().labels) == ({}, {"ham": 100, "spam": 100})


def scores_after(training, later):
    with staged(BUDGET) as stage:
        stage.train(training)
        return [stage.sandbox.classify(message).verdict.score for message in later]


@pytest.mark.parametrize("mark", [situations.tagged, situations.wrapped])
def test_an_old_filters_marks_on_the_training_spam_change_no_score(mark):
    training, later = made_up("labels", 300), of_label(made_up("later", 100), "spam")
    marked = [(label, mark(message) if label == "spam" else message) for label, message in training]
    assert scores_after(marked, later) == pytest.approx(scores_after(training, later), abs=0.01)


@pytest.mark.skipif(not OLD_FILTER.exists(), reason="the old filter's mail is not in ../shared")
def test_real_tagged_spam_teaches_as_much_as_its_twin():
    def mbox(name, label):
        return [(label, entry.raw) for entry in read_path(f"{OLD_FILTER}/{name}.mbox", label)]

    later = of_label(mbox("new-spam", "spam"), "spam")
    tagged, clean = (
        sum(score >= 5 for score in scores_after(mbox("ham", "ham") + mbox(name, "spam"), later))
        for name in ("spam-subject-tagged", "spam.twin")
    )
    assert tagged == clean >= 27
