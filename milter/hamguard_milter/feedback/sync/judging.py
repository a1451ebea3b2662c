"""From what has been seen of a message, sync after sync, to a label. No I/O."""

from dataclasses import replace
from datetime import datetime

from hamguard_learner.labels import Label
from hamguard_milter.feedback.sync.account import Marks
from hamguard_store.records import History


def observe(history: History, marks: Marks, read_at: datetime) -> History:
    """Note a change. Of a folder and a keyword that disagree, the one that changed last counts."""
    deed = history.deed
    if marks.keyword and marks.keyword != history.keyword:
        deed = marks.keyword
    elif marks.junk != history.junk:
        deed = "spam" if marks.junk else "ham"
    elif history.keyword == deed and not marks.keyword:
        deed = None
    return replace(
        history,
        junk=marks.junk,
        keyword=marks.keyword,
        deed=deed,
        read_at=history.read_at or (read_at if marks.read else None),
        gone_at=None,
    )


def label_of(history: History, *, kept_if_read_by: datetime, cold: bool) -> Label | None:
    """What the user's handling says, if anything. `cold` is for a site or an account with no history."""
    kept = history.read_at is not None and history.read_at <= kept_if_read_by
    if (history.deed or ("spam" if history.junk else "ham")) == "ham":
        return "ham" if history.deed or kept else None
    if not history.flagged or kept:
        return "spam"
    # A mail client's own rules may have moved or marked flagged mail, so it must also have been read.
    if history.deed and (history.read_at or history.label):
        return "spam"
    return "spam" if cold and not history.judged else None
