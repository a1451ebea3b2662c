"""What an administrator can do about a person or a domain: trust them, forget them, erase their mail."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError
from hamguard_milter.envelope import domain_of, parse_domain, spellings
from hamguard_milter.feedback import opinions
from hamguard_milter.feedback.consensus import BY_LOGIN
from hamguard_milter.feedback.record import reporter_name, settle
from hamguard_milter.feedback.sync.staleness import owner_of
from hamguard_milter.rules.aliases import Aliases
from hamguard_store.database import Store
from hamguard_store.queries.deleting import erasure
from hamguard_store.queries.domains import Party
from hamguard_store.queries.learning import labels, mailboxes
from hamguard_store.queries.people import senders
from hamguard_store.queries.site import state

_NO_ALIASES = Aliases()


@dataclass(frozen=True)
class Forgotten:
    labels: int
    verdicts: int = 0
    samples: int = 0
    in_the_log: bool = False
    """A long reader kept SQLite from emptying its log, which still has what was erased."""


def trust(store: Store, reporter: str) -> int:
    """Count the labels that were held back from a reporter. Returns on how many messages."""
    return _end_hold(store, reporter, labels.release)


def discard(store: Store, reporter: str) -> int:
    """Delete the labels that were held back from a reporter, and no others. Returns on how many messages."""
    return _end_hold(store, reporter, labels.remove_held)


def forget(store: Store, name: str, *, erase_mail: bool = False, aliases: Aliases = _NO_ALIASES) -> Forgotten:
    """Withdraw the labels of a reporter or of @domain, and ask for a model that never saw them."""
    with store.writing() as db:
        trained = state.lock(db).live_model is not None
        party = _party(db, reporter_name(name), aliases, with_aliases=erase_mail)
        labelled = labels.remove(db, party)
        opinions.publish(db, senders.remove_opinions_of(db, party, about_them_too=erase_mail))
        forgotten, about_them = Forgotten(len(labelled)), set()
        if erase_mail:
            about_them, verdicts = erasure.erase_labels_about(db, party), erasure.erase_copies(db, party)
            forgotten = Forgotten(
                len(labelled), verdicts, erasure.erase_samples(db, party, labelled, store.now())
            )
            erasure.erase_settings(db, party, aliases.delimiters)
            _erase_accounts(db, party)
        else:
            # Only these labels tied it to them, so a later erasure would not find it.
            erasure.erase_samples(db, Party(), labelled, store.now())
        settle(db, labelled | about_them, store.now())
        if trained and (forgotten.labels or forgotten.samples):
            state.change(db, retrain_request="labels withdrawn")
    return replace(forgotten, in_the_log=erase_mail and not store.empty_log())


def held_in_words(reporter: str, count: int) -> str:
    return (
        f"Labels from {reporter!a} on {count:,} messages are held and not learned, as so many contradict the "
        "filter. Any earlier labels on them still count. Look at them with hamguard review. If they are "
        "right, as with a new kind of mail or a correction, use its --trust; if not, its --discard."
    )


def _party(db: Connection, name: str, aliases: Aliases, *, with_aliases: bool) -> Party:
    """`with_aliases`, a user also has all the addresses that lead to them alone."""
    if not name:
        raise HamguardError("Name the reporter or user to forget.")
    is_login = labels.reporters_without_domain(db, BY_LOGIN)
    if name.startswith("@"):
        try:
            domain = parse_domain(name)
        except ValueError as error:
            raise HamguardError(f"{error}.") from None
        return Party(tuple(filter(is_login.get, is_login)) if domain in aliases.login_domains else (), domain)
    if with_aliases and aliases.plain(name) != name:
        raise HamguardError(
            f"Mail is kept by mailbox, so that would erase all of {aliases.plain(name)!a}. To do so, name it."
        )
    names = _same_user(name, aliases.login_domains, is_login)
    if with_aliases:
        names = [alias for each in names for alias in aliases.addresses_of(each)]
    return Party(tuple(form for each in names for form in spellings(each)))


def _same_user(name: str, domains: Sequence[str], is_login: Mapping[str, bool]) -> list[str]:
    """A system user gets mail under an address, and reports it under a login with no domain.

    An import or a token has such a name too, and `admin` is not admin@example.com.
    """
    local, at, _ = name.partition("@")
    addresses = [f"{local}@{each}" for each in domains]
    if not at:
        return [name, *addresses] if is_login.get(name) else [name]
    if domain_of(name) not in domains:
        return [name]
    return [*addresses, local] if is_login.get(local, True) else addresses


def _erase_accounts(db: Connection, party: Party) -> None:
    for key, location in mailboxes.locations(db).items():
        if (owner := owner_of(location)) in party.names or (
            party.domain and domain_of(owner) == party.domain
        ):
            mailboxes.erase(db, key, location)


def _end_hold(store: Store, reporter: str, change: Callable[[Connection, str], set[int]]) -> int:
    with store.writing() as db:
        state.lock(db)
        affected = change(db, reporter_name(reporter))
        settle(db, affected, store.now())
    return len(affected)
