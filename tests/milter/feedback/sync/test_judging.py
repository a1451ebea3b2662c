"""What holds for every sequence of things done to a message."""

from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from hamguard_milter.feedback.sync.account import Marks
from hamguard_milter.feedback.sync.judging import label_of, observe
from hamguard_store.records import History

NOW = datetime(2024, 3, 4, tzinfo=UTC)
any_marks = st.builds(Marks, st.booleans(), st.booleans(), st.sampled_from([None, "ham", "spam"]))


def after(steps, flagged):
    history = History("fingerprint", 1, flagged, judged=True, junk=steps[0].junk)
    for marks in steps:
        history = observe(history, marks, NOW)
    return history


@settings(derandomize=True, deadline=None)
@given(st.lists(any_marks, min_size=1, max_size=6), st.booleans())
def test_seeing_the_same_again_changes_nothing(steps, flagged):
    history = after(steps, flagged)
    assert observe(history, steps[-1], NOW + timedelta(days=1)) == history


@settings(derandomize=True, deadline=None)
@given(st.lists(any_marks, min_size=1, max_size=6), st.booleans())
def test_our_own_junk_is_never_spam_while_unread(steps, cold):
    history = after([Marks(marks.junk, False, marks.keyword) for marks in steps], flagged=True)
    assert label_of(history, kept_if_read_by=NOW + timedelta(days=99), cold=cold) != "spam"
