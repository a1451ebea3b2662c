"""A whole sync: every account of every source, under a lease, whatever happens to one of them."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from hamguard_learner.errors import HamguardError
from hamguard_milter.config import ImapAccount, Settings
from hamguard_milter.feedback.record import Recorder, reporter_name
from hamguard_milter.feedback.sync.account import Reader
from hamguard_milter.feedback.sync.credentials import each_user
from hamguard_milter.feedback.sync.doubts import Ask
from hamguard_milter.feedback.sync.imap import ImapReader
from hamguard_milter.feedback.sync.maildir import MaildirReader, find_maildirs, owner
from hamguard_milter.feedback.sync.staleness import location
from hamguard_milter.feedback.sync.survey import Run, Survey, Synced
from hamguard_milter.retrain.lease import Lease
from hamguard_store import StoreError
from hamguard_store.database import Store
from hamguard_store.queries.learning import mailboxes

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
    ask: Ask = lambda doubt: None,
    tell: Callable[[str], None] = log.info,
) -> list[Synced]:
    """Sync, after any sync under way. `password` is one that was typed. The caller publishes the result."""
    lease = Lease(recorder.store, SYNC_LEASE, settings.retrain.lease_seconds)
    while not lease.take():
        waiting()
        time.sleep(0.5)
    results: list[Synced] = []
    with lease:
        with recorder.store.reading() as db:
            if not mailboxes.any_known(db):
                tell(what_is_kept(settings))
        kept = (*settings.sync.ham_folders, *filter(None, [settings.policy.bulk_folder]))
        run = Run(
            recorder,
            settings.sync.model_copy(update={"ham_folders": kept}),
            lease,
            recorder.baseline(),
            progress,
            ask,
        )
        for source in sources:
            if isinstance(source, Path):
                results += _sync_tree(run, source)
            elif source.users_file:
                results += _sync_server(run, source, password)
            else:
                results.append(_sync_imap(run, source, password))
    return results


def what_is_kept(settings: Settings) -> str:
    store = settings.store
    return (
        f"A sync stores the header and the text of each message that it learns for {store.message_days:g} "
        "days (store.message_days), so that an upgrade can learn them again. It stores no attachments. "
        f"Senders, subjects and hashed words stay for {store.label_days:g} days (store.label_days). "
        "Tell your users; hamguard forget ADDRESS --erase deletes one's mail."
    )


def _sync_imap(run: Run, account: ImapAccount, password: str | None) -> Synced:
    # Dovecot's master users log in as user*master.
    user = account.user.partition("*")[0]
    connect = partial(ImapReader, account, run.settings, password)
    return _sync_account(run, location(account), user, connect, run.settings.daily_bytes)


def _sync_server(run: Run, master: ImapAccount, password: str | None) -> list[Synced]:
    try:
        accounts = each_user(master)
    except HamguardError as error:
        _note(run.recorder.store, location(master), False, [str(error)])
        return [Synced(master.user, problems=[str(error)])]
    results = [_sync_imap(run, account, password) for account in accounts]
    _note(run.recorder.store, location(master), not all(each.problems for each in results), _remarks(results))
    return results


def _remarks(results: Sequence[Synced]) -> list[str]:
    """Of a source with many accounts: what failed, and then what was left out."""
    problems = [f"{each.account}: {problem}" for each in results for problem in each.problems]
    return problems + [f"{each.account}: {notice}" for each in results for notice in each.notices]


def _sync_tree(run: Run, tree: Path) -> Iterator[Synced]:
    whole, top = Synced(str(tree)), tree.expanduser().resolve()
    try:
        roots = find_maildirs(top, whole.problems)
    except (HamguardError, OSError) as error:
        roots = []
        whole.problems.append(str(error))
    results = [
        _sync_account(run, location(root), owner(root), partial(_open_maildir, root, run)) for root in roots
    ]
    yield from results
    if top not in roots:
        _note(run.recorder.store, location(top), bool(roots), whole.problems + _remarks(results))
    if whole.problems:
        yield whole


def _open_maildir(root: Path, run: Run) -> AbstractContextManager[Reader]:
    return nullcontext(MaildirReader(root, run.settings, run.recorder.options.message_bytes))


def _sync_account(
    run: Run,
    where: str,
    user: str,
    connect: Callable[[], AbstractContextManager[Reader]],
    daily_bytes: int | None = None,
) -> Synced:
    synced, completed = Synced(reporter_name(user)), False
    try:
        with connect() as reader:
            finished = Survey(run, where, reader, synced, daily_bytes).run()
        synced.problems += dict.fromkeys(reader.problems)
        completed = finished
    except StoreError:
        raise
    except (HamguardError, OSError) as error:
        synced.problems.append(str(error))
    except Exception as error:
        log.exception("A fault stopped the sync of %a", where)
        synced.problems.append(f"A fault in hamguard: {type(error).__name__}")
    _note(run.recorder.store, where, completed, synced.problems + synced.notices)
    return synced


def _note(store: Store, where: str, completed: bool, problems: list[str]) -> None:
    values = {"problem": problems[0] if problems else None} | (
        {"synced_at": store.now()} if completed else {}
    )
    with store.writing() as db:
        mailboxes.change(db, mailboxes.find_or_add(db, where).id, values)
