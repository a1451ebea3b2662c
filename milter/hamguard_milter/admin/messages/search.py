"""Finding a logged verdict, and what is known of its message."""

import heapq
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from functools import partial
from itertools import chain, groupby, islice
from typing import Self

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError, NotFound
from hamguard_learner.labels import Label, label_for
from hamguard_learner.mail.links import links_to
from hamguard_learner.mail.message import read_mail
from hamguard_milter.admin.messages.likeness import Original
from hamguard_milter.envelope import in_ascii, in_unicode, mailbox
from hamguard_milter.feedback.scopes import by_outcome, narrowed, of_copies, within
from hamguard_milter.filter.verdict import Action
from hamguard_store.database import Store
from hamguard_store.queries.learning import labels, samples
from hamguard_store.queries.log import copies, search, terms, verdicts
from hamguard_store.queries.log.terms import CLIENT, FILE, LINK
from hamguard_store.records import Copy, LabelEvent, LoggedVerdict, Sample

LIKE = "like:"
_IDN = in_ascii, in_unicode
PAGE = 50
QUERY_LENGTH = 400
PASTED_LENGTH = 2000

_ID = re.compile(r"(?i)(?:id=)?([a-z0-9][a-z0-9-]{0,60})[;:]?|<([^<>\s]{1,250})>")
_OUR_HEADER = re.compile(r"(?i)(?:^|\s)id=(\w+)(?:;.*)?")
_LOG_LINE = re.compile(r'postfix[\w/.-]*\[\d+\]: (?!NOQUEUE|warning)([0-9A-Za-z]{6,}):|\{"id": "(\w+)"')
_FROM_LINE = re.compile(r"(?i)(?:from|to|cc|sender|reply-to)\s*:.*<([^<>\s]+@[^<>\s]+)>\s*")
_FIELD_NAME = re.compile(
    r"(?i)(?<!\S)(?:(?:from|to|cc|sender|reply-to|return-path|subject|message-id|mailto|x-hamguard):"
    r"|(?:from|to|orig_to|message-id)=)"
)
_BRACKET = re.compile(r"(?<=\S)<(?=[^<>\s]+@)")
_REPLY_MARKS = re.compile(r"(?i)(?<!\S)(?:re|fwd?|aw|wg|tr|rv|sv|vs|antw|odp|回复|转发) ?(?:\[\d+\])?[:：]")
_LIKE = re.compile(rf"(?i)(?<!\S){LIKE}( <\S+>|\S*)")


@dataclass(frozen=True)
class Found:
    verdicts: Sequence[LoggedVerdict]
    """Newest first, each with the copies that match. If those fared differently, it is here for each way."""
    older: int | None
    """The `before` that gives the next page, if there is one."""


@dataclass(frozen=True)
class Listed:
    """A result, as the API and `hamguard search` give it. The fields are public."""

    id: str
    at: datetime
    verdict: Label | None
    """None if it was not judged."""
    score: float
    action: str
    reason: str
    label: Label | None
    sender: str
    sender_name: str
    envelope_sender: str
    recipients: list[str]
    subject: str
    message_id: str
    queue_id: str

    @classmethod
    def of(cls, row: LoggedVerdict) -> Self:
        same = {each.name: getattr(row, each.name) for each in fields(cls) if each.name != "verdict"}
        return cls(verdict=None if row.spam is None else label_for(row.spam), **same)


@dataclass(frozen=True)
class Stored:
    """What is kept of a message that is labelled or drawn for audit. Of any other, nothing."""

    sample: Sample | None = None
    reports: Sequence[LabelEvent] = ()
    message: bytes | None = None


def find_verdicts(
    store: Store,
    query: str,
    verdict: Label | None = None,
    before: int | None = None,
    scope: str = "",
    limit: int = PAGE,
) -> Found:
    with store.reading() as db:
        rows = list(islice(matching(db, query, scope, verdict, before), limit + 1))
    listed = [each for row in rows[:limit] for each in by_outcome(row)]
    return Found(listed, rows[limit - 1].seq if len(rows) > limit else None)


def matching(
    db: Connection, query: str, scope: str = "", verdict: Label | None = None, before: int | None = None
) -> Iterator[LoggedVerdict]:
    """Newest first, each with only the copies that match. Nothing outside the scope has a part in that."""
    if len(query) > PASTED_LENGTH or len(query := _unpasted(query)) > QUERY_LENGTH:
        raise HamguardError(f"A search can have up to {QUERY_LENGTH} characters.")
    before = search.LAST if before is None else min(max(before, 0), search.LAST)
    originals = [
        Original.of(db, _by_id(db, _resolved(db, each, scope), scope)) for each in _LIKE.findall(query)
    ]
    for spellings in _spellings(_LIKE.sub("", query).strip()):
        found = (_matching(db, each, scope, verdict, before, originals) for each in spellings)
        merged = groupby(heapq.merge(*found, key=lambda row: -row.seq), lambda row: row.seq)
        rows = (max(same, key=lambda row: len(row.copies)) for _, same in merged)
        if first := next(rows, None):
            return chain([first], rows)
    return iter(())


def is_id(typed: str) -> bool:
    return _ID.fullmatch(typed.strip()) is not None


def verdict_id(store: Store, typed: str, scope: str = "") -> str:
    """From a verdict's id, the id that the mail server's queue gave its message, or a <Message-ID>."""
    with store.reading() as db:
        return _resolved(db, typed, scope)


def _resolved(db: Connection, typed: str, scope: str) -> str:
    name = (found[1] or found[2]) if (found := _ID.fullmatch(typed.strip())) else ""
    rows = list(islice(matching(db, name, scope), PAGE)) if name else []
    rows = [row for row in rows if name.lower() in (row.id, row.queue_id.lower(), row.message_id.lower())]
    # Postfix's long queue ids differ by case.
    rows = [row for row in rows if name.lower() == row.id or name == row.queue_id] or rows
    if not rows:
        raise NotFound(f"There is no verdict {typed[:40]!a}, and no such queue id. It may have expired.")
    if len({row.digest for row in rows}) > 1:
        ids = ", ".join(list(dict.fromkeys(row.id for row in rows))[:5])
        raise HamguardError(f"The id {name!a} was used for several messages. Name one of them: {ids}.")
    return rows[0].id


def find_verdict(store: Store, verdict_id: str, scope: str = "") -> tuple[LoggedVerdict, Stored]:
    """With only the copies in the scope."""
    with store.reading() as db:
        verdict = _by_id(db, verdict_id, scope)
        return verdict, _stored(db, samples.by_digest(db, verdict.digest))


def find_sample(store: Store, key: int) -> Stored:
    with store.reading() as db:
        return _stored(db, samples.by_id(db, key))


def recipients_of(store: Store, about: bytes | str) -> set[str]:
    """By the log, whom a message was sent to, or the one with this verdict id."""
    digest = read_mail(about).digest if isinstance(about, bytes) else find_verdict(store, about)[0].digest
    with store.reading() as db:
        return copies.names_for(db, digest)


def was_recipient(store: Store, user: str, about: bytes | str) -> bool:
    return not recipients_of(store, about).isdisjoint({mailbox(user), in_ascii(mailbox(user))})


def _by_id(db: Connection, verdict_id: str, scope: str) -> LoggedVerdict:
    if (logged := verdicts.by_id(db, verdict_id)) and (verdict := narrowed(logged, scope)):
        return verdict
    to = f" on mail to {scope.removeprefix('@')[:80]!a}" if scope else ""
    raise NotFound(f"There is no verdict {verdict_id[:40]!a}{to}. It may have expired.")


def _matching(
    db: Connection, query: str, scope: str, verdict: Label | None, before: int, originals: Sequence[Original]
) -> Iterator[LoggedVerdict]:
    typed, words = terms.of_query(query), query.lower().split()
    spam = None if verdict is None else verdict == "spam"
    implied = [scope.removeprefix("@")] * bool(scope) + [terms.verdict_term(spam)] * bool(verdict)
    for row in search.find(
        db, typed | terms.hashed(implied), before, originals[0].terms if originals else ()
    ):
        # An attempt that was deferred and made again is no message of its own.
        named = row.id in words or row.queue_id.lower() in words
        own = [
            each
            for each in _named_by(typed, row, within(row.copies, scope))
            if spam in (None, each.spam) and (named or not (each.retried and each.action == Action.DEFER))
        ]
        if own and all(each.is_like(db, row) for each in originals):
            yield of_copies(row, own)


def _named_by(typed: set[str], row: LoggedVerdict, visible: list[Copy]) -> list[Copy]:
    """Terms that match by a recipient pick that recipient's copy."""
    if not typed or len(row.copies) == 1:
        return visible
    theirs = {each.position: terms.of_copy(each) & typed for each in row.copies}
    needed = set().union(*theirs.values()) - terms.of_message(row)
    if not needed.issubset(set().union(*(theirs[each.position] for each in visible))):
        return []
    exact = [each for each in visible if needed <= theirs[each.position]]
    common = set.intersection(*(theirs[each.position] for each in visible)) if visible else set()
    return exact or [each for each in visible if theirs[each.position] & needed - common]


def _unpasted(query: str) -> str:
    """What to look for, given a line from a message's header or from the mail server's log."""
    query = " ".join(query.split())
    if line := _LOG_LINE.search(query):
        return line[1] or line[2]
    if line := _FROM_LINE.fullmatch(query):
        return line[1]  # The name may be encoded, or as a mail client has rewritten it.
    bare = _FIELD_NAME.sub("", _OUR_HEADER.sub(r" \1", query))
    return _BRACKET.sub(" <", _REPLY_MARKS.sub("", bare)).strip() or query


def _spellings(query: str) -> list[list[str]]:
    """Recipients are logged without their +extension, and a domain in punycode or not, as it was written.

    Each group is tried only if those before it find nothing.
    """

    def is_name(word: str) -> bool:
        return ("@" in word or "." in word) and not word.lower().startswith((FILE, CLIENT))

    def with_each(change: Callable[[str], str], text: str = query) -> str:
        return " ".join(change(word) if is_name(word) else word for word in text.split())

    forms = dict.fromkeys([query, with_each(mailbox), with_each(_as_link)])
    return [
        list({each.lower() for each in (form, *map(partial(with_each, text=form), _IDN))}) for form in forms
    ]


def _as_link(word: str) -> str:
    """A domain that no sender, recipient or subject has may be a link's, and so may a pasted address."""
    target = word[len(LINK) :] if word.lower().startswith(LINK) else word
    host = next(links_to(target if "//" in target else f"//{target}")).host
    return LINK + host if host and ("@" not in word or "//" in word) else word


def _stored(db: Connection, sample: Sample | None) -> Stored:
    if sample is None:
        return Stored()
    return Stored(sample, labels.of_sample(db, sample.id), samples.message(db, sample.id))
