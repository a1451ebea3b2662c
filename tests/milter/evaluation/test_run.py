import re
from dataclasses import replace
from pathlib import Path

import pytest

from hamguard_learner.errors import HamguardError
from hamguard_learner.mail.mailboxes import read_index
from hamguard_milter.config import Settings
from hamguard_milter.evaluation.measures import Measures, measure
from hamguard_milter.evaluation.plan import Feedback, Plan
from hamguard_milter.evaluation.report import render_report
from hamguard_milter.evaluation.run import run
from hamguard_milter.evaluation.sandbox import open_sandbox
from hamguard_milter.figures.rates import rate
from hamguard_store.queries.learning import labels
from tests.server import write_index


@pytest.fixture
def index(tmp_path):
    """40 ham and 40 spam, in turn."""
    return read_index(write_index(tmp_path / "mail", range(40)))


def plan_for(index, feedback=None, **options):
    return Plan.of([label for label, _ in index.lines], feedback or Feedback(), **options)


def rewrite(lines, change):
    for _, name in lines:
        Path(name).write_bytes(change(Path(name).read_bytes()))


def test_a_hold_out_learns_nothing_from_the_mail_it_judges(index):
    with open_sandbox(Settings()) as sandbox:
        result = run(sandbox, index, plan_for(index, train=60))
        assert len(sandbox.examples()) == 60
        folder = Path(sandbox.store.engine.url.database).parent
    assert [message.position for message in result.judged] == list(range(61, 81))
    assert measure(result).auc_error < 0.05
    assert not folder.exists()


def test_noise_flips_the_training_labels_and_not_the_truth(index):
    with open_sandbox(Settings()) as sandbox:
        result = run(sandbox, index, plan_for(index, Feedback(noise=0.05), train=60))
        learned = ["spam" if example.spam else "ham" for example in sandbox.examples()]
    truths = [label for label, _ in index.lines]
    assert 1 <= sum(a != b for a, b in zip(learned, truths[:60], strict=True)) <= 8
    assert [message.truth for message in result.judged] == truths[60:]


def test_a_replay_starts_untrained_and_retrains_by_the_schedule_even_without_dates(index):
    rewrite(index.lines, lambda raw: re.sub(rb"^Date:.*\n", b"", raw))
    index = replace(index, lines=index.lines[:44])
    with open_sandbox(Settings(retrain={"automatic": False})) as sandbox:
        result = run(sandbox, index, plan_for(index, replay=True, judge_from=11))
    assert [(retrain.after, retrain.cause) for retrain in result.retrains] == [
        (20, "new labels"),
        (30, "new labels"),
    ]
    assert [message.verdict.model for message in result.scored[:30]] == [None] * 20 + [1] * 10
    assert measure(result).untrained == 10


@pytest.mark.parametrize(("delay", "second"), [(0, "spam"), (1, "ham")])
def test_a_label_counts_only_once_it_has_arrived(index, delay, second):
    unwanted = "spam", next(name for label, name in index.lines[70:] if label == "ham")
    index = replace(index, lines=[*index.lines[:64], unwanted, unwanted])
    with open_sandbox(Settings()) as sandbox:
        first, copy = run(sandbox, index, plan_for(index, Feedback(delay), replay=True, train=60)).scored[-2:]
    assert (first.verdict.label, copy.verdict.label) == ("ham", second)


def test_corrections_are_not_fair_and_the_audit_sample_is(index):
    lines = index.lines[:60] + [("spam", name) for _, name in index.lines[60:78]] + index.lines[78:]
    index = replace(index, lines=lines)
    settings = Settings(feedback={"audit_rate": 1, "audit_per_day": 4, "reporter_cap": 1})
    with open_sandbox(settings) as sandbox:
        run(sandbox, index, plan_for(index, Feedback(corrections_only=True), replay=True, train=60))
        kinds = [(example.fair, example.confirmed) for example in sandbox.examples()[60:]]
        with sandbox.store.reading() as db:
            assert labels.held_counts(db) == {}
    assert kinds[:4] == [(True, True)] * 4
    assert set(kinds[4:]) == {(False, False)}


@pytest.mark.parametrize(
    ("emptied", "feedback", "options", "cause"),
    [
        (slice(50), Feedback(), {"train": 60}, "readable messages to train on have 5 ham and 5 spam"),
        (slice(24, None), Feedback(), {"train": 24}, "readable messages to judge have 0 ham and 0 spam"),
        (slice(0), Feedback(noise=0.5), {}, "No model was promoted"),
        (slice(0), Feedback(share=0.01), {"replay": True}, "No model was trained.*--train N"),
    ],
)
def test_a_run_that_is_left_with_too_little_says_why(index, emptied, feedback, options, cause):
    rewrite(index.lines[emptied], lambda raw: b"")
    with open_sandbox(Settings()) as sandbox, pytest.raises(HamguardError, match=cause):
        run(sandbox, index, plan_for(index, feedback, **options))


def test_the_report_is_self_contained_and_shows_mail_as_text(index):
    rewrite(index.lines[70:], lambda raw: raw.replace(b"Subject: ", b"Subject: <img src=x> {{ 7*7 }} "))
    swapped = [("spam" if label == "ham" else "ham", name) for label, name in index.lines[70:]]
    index = replace(index, lines=index.lines[:70] + swapped)
    with open_sandbox(Settings(), 0.01) as sandbox:
        result = run(sandbox, index, plan_for(index, train=60))
        page = render_report(sandbox, index, result, Path("<b>/index"))
    assert page.count('<article class="mistake">') == sum(message.wrong for message in result.judged) > 0
    assert "&lt;img src=x&gt; {{ 7*7 }}" in page
    assert not re.search(r"<(img|script|link|a|iframe)\b|url\(|<b>/index", page)
    assert page.count('<svg class="chart"') == 3
    assert "budget 1%" in page
    assert all(row["name"] in page for row in result.retrains[0].version.report["candidates"])
    assert "The budget was broken." in page


def test_a_rate_above_the_budget_by_chance_is_not_called_broken():
    measures = Measures(0.005, 0.005, 0, {}, rate(5, 1000), rate(0, 1), 0, 0)
    assert "within the budget" in measures.conclusion
    assert "chance" in replace(measures, false_positives=rate(7, 1000)).conclusion
    assert "broken" in replace(measures, false_positives=rate(20, 1000)).conclusion
