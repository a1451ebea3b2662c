"""A whole sync: every account of every source, under a lease, whatever happens to one of them."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from hamguard_learner.errors import HamguardError
from hamguard_milter.config import ImapAccount, Settings, Sync
from hamguard_milter.feedback.record import Recorder, reporter_name
from hamguard_milter.feedback.sync.account import Reader
from hamguard_milter.feedback.sync.imap import ImapReader
from hamguard_milter.feedback.sync.maildir import MaildirReader, find_maildirs, owner
from hamguard_milter.feedback.sync.staleness import location
from hamguard_milter.feedback.sync.survey import Run, Survey, Synced
from hamguard_milter.retrain.lease import Lease
from hamguard_store import StoreError
from hamguard_store.database import Store
from hamguard_store.queries import mailboxes

log = logging.getLogger(__name__)

SYNC_LEASE = "sync"


def sync(
    recorder: Recorder,
    settings: Settings,
    sources: Sequence[Path | ImapAccount],
    *,
    password: str | None = None,
    progress: Callable[[Synced], None] = lambda synced: None,
    waiting: Callable[[], None] = lambda: None,
) -> list[Synced]:
    """Sync, after any sync under way. `password` is one that was typed. The caller publishes the result."""
    lease = Lease(recorder.store, SYNC_LEASE, settings.retrain.lease_seconds)
    while not lease.take():
        waiting()
        time.sleep(0.5)
    results: list[Synced] = []
    with lease:
        run = Run(recorder, settings.sync, lease, recorder.baseline(), progress)
        for source in sources:
            if isinstance(source, Path):
                results += _sync_tree(run, source)
            else:
                # Dovecot's master users log in as user*master.
                user = source.user.partition("*")[0]
                connect = partial(ImapReader, source, settings.sync, password)
                results.append(_sync_account(run, location(source), user, connect))
    return results


def _sync_tree(run: Run, tree: Path) -> Iterator[Synced]:
    whole, top = Synced(str(tree)), tree.expanduser().resolve()
    try:
        roots = find_maildirs(top, whole.problems)
    except (HamguardError, OSError) as error:
        roots = []
        whole.problems.append(str(error))
    problems = list(whole.problems)
    for root in roots:
        synced = _sync_account(run, location(root), owner(root), partial(_open_maildir, root, run.settings))
        problems += synced.problems
        yield synced
    if top not in roots:
        _note(run.recorder.store, location(top), bool(roots), problems)
    if whole.problems:
        yield whole


def _open_maildir(root: Path, settings: Sync) -> AbstractContextManager[Reader]:
    return nullcontext(MaildirReader(root, settings))


def _sync_account(
    run: Run, where: str, user: str, connect: Callable[[], AbstractContextManager[Reader]]
) -> Synced:
    synced, completed = Synced(reporter_name(user)), False
    try:
        with connect() as reader:
            Survey(run, where, reader, synced).run()
        synced.problems += dict.fromkeys(reader.problems)
        completed = True
    except StoreError:
        raise
    except (HamguardError, OSError) as error:
        synced.problems.append(str(error))
    except Exception as error:
        log.exception("A fault stopped the sync of %a", where)
        synced.problems.append(f"A fault in hamguard: {type(error).__name__}")
    _note(run.recorder.store, where, completed, synced.problems)
    return synced


def _note(store: Store, where: str, completed: bool, problems: list[str]) -> None:
    values = {"problem": problems[0] if problems else None} | (
        {"synced_at": store.now()} if completed else {}
    )
    with store.writing() as db:
        mailboxes.change(db, mailboxes.find_or_add(db, where).id, values)
