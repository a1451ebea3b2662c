import pytest

from hamguard_learner.errors import HamguardError
from hamguard_milter.evaluation.plan import Feedback, Plan

MIXED = ["ham", "spam"] * 150


@pytest.mark.parametrize(
    ("feedback", "options", "train", "judge_from"),
    [
        (Feedback(), {}, 200, 201),
        (Feedback(), {"train": 50}, 50, 51),
        (Feedback(), {"replay": True}, 0, 151),
        (Feedback(), {"replay": True, "train": 250}, 250, 251),
        (Feedback(corrections_only=True), {"replay": True}, 100, 151),
        (Feedback(corrections_only=True), {"replay": True, "train": 0, "judge_from": 1}, 0, 1),
    ],
)
def test_defaults_follow_the_size_of_the_index(feedback, options, train, judge_from):
    plan = Plan.of(MIXED, feedback, **options)
    assert (plan.train, plan.judge_from) == (train, judge_from)


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        ([], {}, "The index has 0 ham and 0 spam"),
        (["spam"] * 100, {"replay": True}, "The index has 0 ham and 100 spam"),
        (MIXED[:24], {}, "The 16 messages to train on have 8 ham and 8 spam"),
        (sorted(MIXED), {}, "to judge have 0 ham and 100 spam.*Mix ham and spam"),
        (MIXED, {"train": 0}, "The 0 messages to train on"),
        (MIXED, {"train": 300}, "--train must leave some of the index's 300 messages"),
        (MIXED, {"train": -1}, "--train must"),
        (MIXED, {"judge_from": 200}, "--judge-from must be from 201 to 300"),
        (MIXED, {"replay": True, "judge_from": 301}, "--judge-from must be from 1 to 300"),
    ],
)
def test_a_plan_that_can_measure_nothing_is_refused_with_the_cause(labels, options, cause):
    with pytest.raises(HamguardError, match=cause):
        Plan.of(labels, Feedback(), **options)


@pytest.mark.parametrize(
    "feedback", [Feedback(delay=1), Feedback(share=0.5), Feedback(corrections_only=True)]
)
def test_feedback_options_are_not_silently_ignored_in_a_hold_out(feedback):
    with pytest.raises(HamguardError, match="need --replay"):
        Plan.of(MIXED, feedback)


@pytest.mark.parametrize(
    ("name", "value"), [("delay", -1), ("delay", 10**9), ("share", 20), ("noise", 3), ("noise", float("nan"))]
)
def test_feedback_out_of_range_is_refused(name, value):
    with pytest.raises(HamguardError, match=f"--{name} is a"):
        Feedback(**{name: value})
