"""Whether the sources in the settings are being synced."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from hamguard_milter.config import ImapAccount, Sync
from hamguard_milter.feedback.sync.maildir import owner
from hamguard_store.database import Store
from hamguard_store.queries.learning import mailboxes

MISSED_SYNCS = 4


def location(source: Path | ImapAccount) -> str:
    """The name under which the store knows a source, however that was spelled."""
    if isinstance(source, Path):
        return f"maildir:{source.expanduser().resolve()}"
    return f"imap:{source.user}@{source.host}:{source.port}"


def owner_of(where: str) -> str:
    """The user whose account has this location."""
    kind, _, rest = where.partition(":")
    if kind == "imap":
        return rest.rpartition("@")[0].partition("*")[0].lower()
    with suppress(ValueError):  # The path has no name in it.
        return owner(Path(rest)) if kind == "maildir" else ""
    return ""


def stale_sources(store: Store, settings: Sync) -> Iterator[str]:
    """A sentence on each source whose last sync went wrong or is long ago."""
    recent = store.now() - max(timedelta(minutes=MISSED_SYNCS * settings.every_minutes), timedelta(hours=1))
    for where in map(location, settings.sources):
        with store.reading() as db:
            known = mailboxes.find(db, where)
        synced_at, problem = (known.synced_at, known.problem) if known else (None, None)
        if synced_at is None or synced_at < recent:
            since = f"since {synced_at:%Y-%m-%d %H:%M} UTC" if synced_at else "yet"
            advice = problem or "Run hamguard sync, or start the server."
            yield f"{where} has not been synced {since}. {advice}"
        elif problem:
            yield f"The last sync of {where} was incomplete. {problem}"
