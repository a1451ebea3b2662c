"""What an administrator can do about one person: trust them, withdraw their labels, erase their mail."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError
from hamguard_milter.envelope import mailbox
from hamguard_milter.feedback import choices
from hamguard_milter.feedback.record import reporter_name, settle
from hamguard_store.database import Store
from hamguard_store.queries import labels, retention, state


@dataclass(frozen=True)
class Forgotten:
    labels: int
    verdicts: int = 0
    samples: int = 0


def trust(store: Store, reporter: str) -> int:
    """Count the labels that were held back from a reporter. Returns on how many messages."""
    return _end_hold(store, reporter, labels.release)


def discard(store: Store, reporter: str) -> int:
    """Delete the labels that were held back from a reporter, and no others. Returns on how many messages."""
    return _end_hold(store, reporter, labels.remove_held)


def forget(store: Store, name: str, *, erase_mail: bool = False) -> Forgotten:
    """Withdraw a reporter's labels, and ask for a model that never saw them."""
    if not name.strip():
        raise HamguardError("Name the reporter or user to forget.")
    if erase_mail and mailbox(name) != name.strip().lower():
        raise HamguardError(
            f"Mail is kept by mailbox, so that would erase all of {mailbox(name)!a}. To do so, name it."
        )
    with store.writing() as db:
        trained = state.lock(db).live_model is not None
        labelled = labels.remove(db, reporter_name(name))
        settle(db, labelled, store.now())
        choices.forget(db, mailbox(name))
        forgotten = Forgotten(len(labelled))
        if erase_mail:
            theirs_alone = [key for key in labelled if not labels.of_sample(db, key)]
            forgotten = Forgotten(
                len(labelled), *retention.erase_user(db, mailbox(name), theirs_alone, store.now())
            )
        if trained and (forgotten.labels or forgotten.samples):
            state.change(db, retrain_request="labels withdrawn")
    return forgotten


def held_in_words(reporter: str, count: int) -> str:
    return (
        f"Labels from {reporter!a} on {count:,} messages are held and not learned, as so many contradict the "
        "filter. Any earlier labels on them still count. Look at them with hamguard review. If they are "
        "right, as with a new kind of mail or a correction, use its --trust; if not, its --discard."
    )


def _end_hold(store: Store, reporter: str, change: Callable[[Connection, str], set[int]]) -> int:
    with store.writing() as db:
        state.lock(db)
        affected = change(db, reporter_name(reporter))
        settle(db, affected, store.now())
    return len(affected)
