"""One pass over one account: see what has changed, then report what that teaches.

Each step is saved as it goes, so a pass that is cut short is taken up by the next.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import islice

from hamguard_learner.labels import Label
from hamguard_learner.mail import headers
from hamguard_learner.mail.message import read_mail
from hamguard_milter.config import Sync
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.importing import batched
from hamguard_milter.feedback.record import Outcome, Recorder, Report
from hamguard_milter.feedback.sync.account import Copy, Head, Reader
from hamguard_milter.feedback.sync.allowance import Allowance
from hamguard_milter.feedback.sync.doubts import FEWEST, SAMPLE, Answer, Ask, Doubts, is_junked
from hamguard_milter.feedback.sync.judging import label_of, observe
from hamguard_milter.feedback.sync.notes import Notes
from hamguard_milter.live.snapshot import Snapshot
from hamguard_milter.retrain.lease import Lease
from hamguard_store.queries.learning import labels, mailboxes, samples
from hamguard_store.records import History

BATCH = 500
HEADS = 100
"""Headers read between two looks at the cap on downloads."""
REMEMBERED = timedelta(days=30)
"""How long a message that has gone, perhaps to Trash, is still known if it comes back."""

_SYNCS = {Channel.MAILBOX, Channel.SYNC}


@dataclass
class Synced:
    """What one account taught."""

    account: str
    messages: int = 0
    downloaded: int = 0
    ham: int = 0
    spam: int = 0
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    waiting: int = 0
    """Read too lately to count as kept."""
    unreadable: int = 0
    deferred: int = 0
    """Left for a later sync by the cap on downloads."""
    problems: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    """What was left out although nothing failed."""


@dataclass(frozen=True)
class Run:
    """What all the accounts of one sync share."""

    recorder: Recorder
    settings: Sync
    lease: Lease
    live: Snapshot
    """The filter as it was before the sync, so that its verdicts on the mail are a fair test."""
    progress: Callable[[Synced], None]
    ask: Ask


class Survey:
    def __init__(
        self, run: Run, location: str, reader: Reader, synced: Synced, daily_bytes: int | None
    ) -> None:
        self._run, self._store, self._reader, self._synced = run, run.recorder.store, reader, synced
        self._now = self._store.now()
        with self._store.writing() as db:
            self._mailbox = mailboxes.find_or_add(db, location)
            mailboxes.forget_gone(db, self._mailbox.id, self._now - REMEMBERED)
        with self._store.reading() as db:
            self._known = mailboxes.copies(db, self._mailbox.id)
        self._first = self._mailbox.synced_at is None
        self._present: dict[str, Copy] = {}
        self._notes = Notes(self._store, self._mailbox.id)
        self._allowance = Allowance(self._notes, daily_bytes, self._now)
        self._limit = run.recorder.options.message_bytes

    def run(self) -> bool:
        """False while the account's first sync has more to download."""
        self._present = {_place(copy): copy for copy in self._reader.copies()}
        doubts = Doubts(
            self._synced.account, self._reader.paths, self._run.settings, self._notes, self._run.ask
        )
        folders = dict.fromkeys(copy.folder for copy in self._present.values())
        self._apply({folder: doubts.by_name(folder) for folder in folders})
        try:
            self._note_arrivals()
            if doubted := {folder: answer for folder, answer in self._vet(doubts) if answer != "ham"}:
                self._apply(doubted)
            self._teach_both()
        finally:
            self._allowance.save()
        self._sum_up(doubts)
        return not (self._first and self._synced.deferred)

    def _sum_up(self, doubts: Doubts) -> None:
        synced = self._synced
        synced.notices += doubts.notices
        if synced.deferred:
            synced.notices.append(
                f"{synced.deferred:,} messages wait for a later sync, to keep within sync.daily_bytes. "
                f"That is renewed at {self._allowance.renewed_at:%Y-%m-%d %H:%M} UTC."
            )
        if self._first and synced.unreadable and not (synced.ham or synced.spam or synced.deferred):
            synced.problems.append(
                f"Nothing was learned: {synced.unreadable:,} messages are empty, are not mail, or are over "
                "limits.message_bytes."
            )
        present = (self._known[place] for place in self._present if place in self._known)
        self._synced.waiting = sum(bool(h.read_at and not h.label and not self._label(h)) for h in present)

    def _label(self, history: History) -> Label | None:
        read_by = self._now - timedelta(hours=self._run.settings.keep_hours)
        return label_of(history, kept_if_read_by=read_by, cold=self._first or self._run.live.model_id is None)

    def _apply(self, answers: Mapping[str, Answer]) -> None:
        """Take folders for what they were said to be, and note what has changed."""
        for place, copy in list(self._present.items()):
            if (answer := answers.get(copy.folder)) == "skip":
                del self._present[place]
            elif answer == "spam":
                self._present[place] = replace(copy, marks=replace(copy.marks, junk=True))
        self._synced.messages = len(self._present)
        self._run.progress(self._synced)
        self._note_changes()

    def _vet(self, doubts: Doubts) -> Iterator[tuple[str, Answer]]:
        """Judge a sample of each folder that is about to give most of its ham. Rescues are not doubted."""
        learned = Counter(
            copy.folder
            for place, copy in self._present.items()
            if place in self._known and self._known[place].label == "ham"
        )
        due: dict[str, list[str]] = {}
        for place in self._due("ham"):
            folder, history = self._present[place].folder, self._known[place]
            if doubts.is_open(folder) and not history.deed and history.size <= self._limit:
                due.setdefault(folder, []).append(place)
        for folder, places in due.items():
            if len(places) >= FEWEST and len(places) > learned[folder]:
                yield folder, doubts.by_mail(folder, list(self._judge(places)))

    def _judge(self, places: Sequence[str]) -> Iterator[bool]:
        spread = places[:: -(-len(places) // SAMPLE)]
        sample = {
            self._present[place]: self._known[place].size
            for place in self._affordable(spread, self._allowance.left)
        }
        for _, raw in self._reader.messages(sample, self._limit):
            self._allowance.spend(len(raw))
            yield is_junked(raw, self._run.live, self._run.recorder.options)

    def _note_changes(self) -> None:
        changed = {}
        for place, before in self._known.items():
            if copy := self._present.get(place):
                after = observe(before, copy.marks, self._now)
            else:
                after = replace(before, gone_at=before.gone_at or self._now)
            if after != before:
                changed[place] = after
        for places in _chunks(changed):
            self._save({place: changed[place] for place in places})

    def _note_arrivals(self) -> None:
        """A new copy of a known message has been moved or renumbered, and takes over its history."""
        places: dict[str, list[str]] = {}
        for place, history in self._known.items():
            places.setdefault(history.fingerprint, []).append(place)
        earlier = dict(self._known)
        unseen = [place for place in self._present if place not in earlier]
        # Headers leave half of the downloads to the messages that they lead to.
        reserve = self._allowance.left / 2 if self._allowance.left < math.inf else 0
        for new in _chunks(unseen, HEADS if reserve else None):
            if self._allowance.left <= max(reserve, 0):
                self._synced.deferred += len(new)
                continue
            arrived, left = {}, set()
            for copy, head in self._reader.heads([self._present[place] for place in new]):
                self._allowance.spend(len(head.header))
                header = headers.canonical(head.header).partition(b"\n\n")[0]
                fingerprint = _hash(b"%d %b" % (head.size, header))
                if twins := places.get(fingerprint):
                    origin = max(twins, key=lambda place: _origin_rank(earlier[place], copy))
                    arrived[_place(copy)] = observe(earlier[origin], copy.marks, self._now)
                    left |= {origin} - self._present.keys()
                else:
                    arrived[_place(copy)] = _first_sight(copy, head, header, fingerprint, self._now)
            self._save(arrived, left)

    def _due(self, label: Label) -> list[str]:
        return [
            place
            for place in self._present
            if (history := self._known.get(place))
            and label == self._label(history) != history.label
            and not history.unreadable
        ]

    def _cost(self, place: str) -> int:
        history = self._known[place]
        return 0 if history.digest or history.size > self._limit else history.size

    def _affordable(self, places: Sequence[str], allowed: float) -> list[str]:
        """The last may go over, or a message larger than the cap would wait for ever."""
        chosen = []
        for place in places:
            if allowed > 0 or not self._cost(place):
                chosen.append(place)
                allowed -= self._cost(place)
        return chosen

    def _teach_both(self) -> None:
        spam, ham = self._due("spam"), self._due("ham")
        # Ham last: a message that is both in Junk and kept is then ham. So its spam must not be deferred.
        kept = {self._known[place].fingerprint for place in ham}
        spam.sort(key=lambda place: self._known[place].fingerprint not in kept)
        # A model needs both classes, so spam leaves up to half of the downloads to ham.
        for_ham = min(sum(map(self._cost, ham)), max(self._allowance.left, 0) / 2)
        self._teach("spam", spam, self._allowance.left - for_ham)
        self._teach("ham", ham, self._allowance.left)

    def _teach(self, label: Label, wanted: Sequence[str], allowed: float) -> None:
        due = self._affordable(wanted, allowed)
        self._synced.deferred += len(wanted) - len(due)
        for places in _chunks(due):
            learned: dict[str, History] = {}
            for batch in batched(self._reports(places, label, learned)):
                outcomes = self._run.recorder.record(batch, self._run.live)
                self._save(learned)
                self._count(label, outcomes)
                learned.clear()
            self._save(learned)

    def _reports(self, places: Sequence[str], label: Label, learned: dict[str, History]) -> Iterator[Report]:
        """Adds to `learned` what is to be remembered once the reports so far are stored."""
        channel = Channel.MAILBOX if self._first else Channel.SYNC
        for place, history, about in self._contents(places):
            if about is None:
                self._synced.unreadable += 1
                learned[place] = replace(history, unreadable=True)
                continue
            history, said = self._with_stored_facts(history)
            if self._label(history) is None:
                learned[place] = history
                continue
            learned[place] = replace(history, label=label)
            # Leaving a message where it is does not take back a report made in another way.
            if history.deed or said in (None, label):
                yield Report(about, label, self._synced.account, channel)

    def _contents(self, places: Sequence[str]) -> Iterator[tuple[str, History, bytes | int | None]]:
        """Each message's number if the store has it, else the message itself, or None if that is no use."""
        limit = self._limit
        with self._store.reading() as db:
            digests = {place: digest for place in places if (digest := self._known[place].digest)}
            stored = {place: samples.by_digest(db, digest) for place, digest in digests.items()}
        wanted = {}
        for place in places:
            history, sample = self._known[place], stored.get(place)
            if sample or history.size > limit:
                yield place, history, sample.id if sample else None
            else:
                wanted[self._present[place]] = history.size
        for copy, raw in self._reader.messages(wanted, limit + 1):
            self._synced.downloaded += 1
            self._allowance.spend(len(raw))
            message, place = headers.split_message(headers.canonical(raw)), _place(copy)
            history = replace(self._known[place], digest=headers.digest(message))
            yield place, history, raw if message.fields and len(raw) <= limit else None

    def _with_stored_facts(self, history: History) -> tuple[History, Label | None]:
        """Add what the verdict log knows, and say what this user has reported outside a sync."""
        digest = history.digest or ""
        with self._store.reading() as db:
            flagged, judged = mailboxes.delivered(db, digest)
            sample = samples.by_digest(db, digest)
            events = labels.of_sample(db, sample.id) if sample else ()
        own = [event for event in events if event.reporter == self._synced.account]
        said = own[-1].label if own and own[-1].channel not in _SYNCS else None
        return replace(history, flagged=history.flagged or flagged, judged=history.judged or judged), said

    def _count(self, label: Label, outcomes: list[Outcome]) -> None:
        self._synced.outcomes.update(outcomes)
        self._synced.ham += len(outcomes) * (label == "ham")
        self._synced.spam += len(outcomes) * (label == "spam")
        self._run.progress(self._synced)

    def _save(self, histories: dict[str, History], left: Iterable[str] = ()) -> None:
        if histories:
            with self._store.writing() as db:
                self._run.lease.confirm(db)
                mailboxes.remove_copies(db, self._mailbox.id, left)
                mailboxes.save_copies(db, self._mailbox.id, histories)
            self._known.update(histories)
            self._allowance.save()


def _first_sight(copy: Copy, head: Head, header: bytes, fingerprint: str, now: datetime) -> History:
    mail = read_mail(header + b"\n\n")
    # rival_spam is read from X-Spam-Flag and its kin, which in delivered mail may be our own.
    history = History(fingerprint, head.size, bool(mail.rival_spam), mail.judged, copy.marks.junk)
    # When it was read is not recorded, so its earliest date is taken. Copying a mailbox resets `stored_at`.
    dated = now if mail.date is None else datetime.fromtimestamp(mail.date, UTC)
    return observe(history, copy.marks, min(head.stored_at, dated, now))


def _origin_rank(history: History, copy: Copy) -> tuple[float, bool]:
    """How likely it is that a new copy is this one, moved: the last to go, then the same kind of folder."""
    return history.gone_at.timestamp() if history.gone_at else 0, history.junk == copy.marks.junk


def _place(copy: Copy) -> str:
    """Hashed, so that the names of users' folders stay out of the store."""
    return _hash(f"{copy.folder}/{copy.name}".encode(errors="backslashreplace"))


def _hash(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()


def _chunks(places: Iterable[str], size: int | None = None) -> Iterator[list[str]]:
    remaining = iter(places)
    while chunk := list(islice(remaining, size or BATCH)):
        yield chunk
