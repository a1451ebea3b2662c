"""The service as the protocols see it: classify, log, and take reports, with no fault escaping."""

import asyncio
import json
import logging
import random
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TypeVar

from hamguard_learner.errors import HamguardError
from hamguard_learner.features.origin import Origin
from hamguard_learner.labels import Label
from hamguard_learner.mail.message import attached_messages
from hamguard_milter.aside import by_size
from hamguard_milter.checks.check import Passage
from hamguard_milter.checks.together import Aside
from hamguard_milter.config import Feedback
from hamguard_milter.envelope import Envelope
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.record import Outcome, Report
from hamguard_milter.filter.accounts import with_login
from hamguard_milter.filter.counters import Meter
from hamguard_milter.filter.headers import stamp_aside
from hamguard_milter.filter.lanes import Lanes
from hamguard_milter.filter.pipeline import Classified, Pipeline, unscored
from hamguard_milter.filter.verdict import Action, Reason, ReportError, Verdict
from hamguard_milter.filter.verdict_log import LogEntry, withhold
from hamguard_milter.server.backlog import Backlog
from hamguard_milter.site import Site
from hamguard_store import StoreError

log = logging.getLogger(__name__)
mail_log = logging.getLogger("hamguard.mail")

T = TypeVar("T")

LANE_THREADS = 3
"""Each waits for one reader at a time, so this bounds the readers too."""
WITHHOLD_SECONDS = 10
LINE_SECONDS = 5
"""How long a message's line in the log waits for a silent store, to say whether its verdict is stored."""


class Gateway:
    def __init__(self, site: Callable[[], Site], meter: Meter | None = None) -> None:
        self._site, self._meter = site, meter
        self._backlog = Backlog(site().store, lambda: site().settings.feedback.audit_per_day, meter)
        self._chance = random.Random()
        # Threads of their own, so that a slow store cannot use up those that check large messages.
        self._reporting = ThreadPoolExecutor(2, "reports")
        self._waiting = [ThreadPoolExecutor(LANE_THREADS, f"{name} lane") for name in Lanes._fields]
        self._lanes = Lanes(*map(_lane, self._waiting))

    async def check_sender(self, envelope: Envelope) -> str:
        return (await self._site().checks.sender(envelope)).refusal

    async def check_recipient(self, envelope: Envelope, address: str) -> str:
        return (await self._site().checks.recipient(envelope, address)).refusal

    async def check(self, message: bytes, envelope: Envelope) -> Verdict:
        started, site, envelope = time.perf_counter(), self._site(), with_login(envelope, message)
        classified, feedback = await _classify(site, message, envelope, self._lanes), site.settings.feedback
        if envelope.from_mail_server and classified.verdict.action in (Action.DELIVER, Action.JUNK):
            classified = await _passed_on(site, message, envelope, classified)
        entry = LogEntry.of(
            site.store.now(), message, envelope, classified, feedback.audit_rate, self._chance
        )
        try:
            if not classified.verdict.refusal:
                await self._take_reports(message, envelope, classified, feedback)
                await self._withhold(site, message, entry)
        except ReportError as error:
            classified = _deferred(classified, str(error))
            entry = replace(entry, classified=classified)
        log_it = partial(self._log, entry, len(message), time.perf_counter() - started)
        if envelope.untaken:
            envelope.untaken.add_done_callback(lambda done: log_it(done.result()))
        else:
            log_it({})
        return classified.verdict

    async def report(self, message: bytes, label: Label | None, reporter: str, channel: str) -> bool:
        outcomes = await self._record([Report(message, label, reporter or channel, Channel(channel))])
        return outcomes != [Outcome.REPEATED]

    def close(self) -> None:
        for threads in self._reporting, *self._waiting:
            threads.shutdown()
        self._backlog.close()

    def _log(self, entry: LogEntry, size: int, seconds: float, untaken: Mapping[str, str]) -> None:
        stored, line = (
            self._backlog.add(replace(entry, untaken=untaken)),
            _line(entry, untaken, size, seconds),
        )
        stored.add_done_callback(partial(_write_line, line))
        asyncio.get_running_loop().call_later(LINE_SECONDS, stored.cancel)
        if self._meter:
            self._meter.count(entry.envelope.way_in, entry.classified.logged, size, seconds)

    async def _withhold(self, site: Site, message: bytes, entry: LogEntry) -> None:
        if not entry.classified.diversions:
            return
        unjudged = replace(entry.classified.verdict, reason=Reason.OUTGOING, traced=False)
        try:
            stamped = await stamp_aside(message, unjudged)
            storing = asyncio.wrap_future(self._reporting.submit(withhold, site.store, entry, stamped))
            await asyncio.wait_for(storing, WITHHOLD_SECONDS)
        except (StoreError, TimeoutError) as error:
            log.error("Deferred junk that would have been forwarded: %r", error)
            raise ReportError("It could not be withheld from an alias that forwards it.") from error

    async def _take_reports(
        self, message: bytes, envelope: Envelope, classified: Classified, feedback: Feedback
    ) -> None:
        """Learn from mail to traps alone, and from what a user forwards to a report address."""
        reasons = {verdict.reason for verdict in classified.by_recipient.values()}
        if reasons == {Reason.TRAP} and envelope.sender and not envelope.login and message.strip():
            origin = Origin(envelope.client_address, envelope.helo)
            try:
                await asyncio.to_thread(self._site().trapped.add, classified.verdict.id, message, origin)
            except OSError as error:
                log.error("Could not keep a trapped message: %s", error)
        elif label := _reported_label(envelope, feedback):
            attached = await by_size(len(message), partial(attached_messages, message))
            await self._record(
                [Report(raw, label, envelope.login, Channel.ADDRESS) for raw in attached if raw.strip()]
            )

    async def _record(self, reports: list[Report]) -> list[Outcome]:
        try:
            return await asyncio.wrap_future(self._reporting.submit(self._site().recorder.record, reports))
        except Exception as error:
            log.error(
                "Could not store a report: %s",
                error,
                exc_info=not isinstance(error, StoreError | HamguardError),
            )
            raise ReportError("The report could not be stored.") from error


async def _classify(site: Site, message: bytes, envelope: Envelope, lanes: Lanes) -> Classified:
    try:
        live = site.live.current(), site.live.senders()
        pipeline = Pipeline(*live, site.options, site.encoder, site.checks, lanes=lanes)
        return await pipeline.classify(message, envelope, partial(by_size, len(message)))
    except Exception:
        log.exception("Could not score a message")
        return Classified(unscored("Scoring failed; see the log.", site.options))


async def _passed_on(site: Site, message: bytes, envelope: Envelope, classified: Classified) -> Classified:
    """With what the checks add to it, or their refusal."""
    verdict, options = classified.verdict, site.options
    passage = Passage(
        verdict.id, message, envelope, classified.mail, classified.findings, classified.account_score
    )
    found = await site.checks.judged(passage, partial(by_size, len(message)))
    if found.refusal:
        return _deferred(classified, f"It was refused: {found.refusal}", found.refusal)
    # Under the name of a verifier before us, they are that verifier's. The mail server removes forged ones.
    is_ours = options.results_name.lower() != options.authserv_id.lower() and not options.in_shadow()
    stamped = partial(replace, fields=found.fields, results_name=options.results_name * is_ours)
    apart = {each: stamped(own) for each, own in verdict.apart.items()}
    diverted = {each: way.members for each, way in classified.diversions.items()}
    return replace(classified, verdict=stamped(verdict, apart=apart, diverted=diverted))


def _deferred(classified: Classified, detail: str, refusal: str = "") -> Classified:
    verdict = replace(classified.verdict, action=Action.DEFER, detail=detail, refusal=refusal)
    return replace(classified, verdict=verdict, diversions={})


def _lane(threads: ThreadPoolExecutor) -> Aside:
    async def wait(work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(threads, work)

    return wait


def _reported_label(envelope: Envelope, feedback: Feedback) -> Label | None:
    if envelope.local or not envelope.login:
        return None
    recipients = {address.lower() for address in envelope.recipients}
    if recipients.intersection(feedback.ham_addresses):
        return "ham"
    return "spam" if recipients.intersection(feedback.spam_addresses) else None


def _line(entry: LogEntry, untaken: Mapping[str, str], size: int, seconds: float) -> dict[str, object]:
    classified, envelope = entry.classified, entry.envelope
    verdict = classified.logged
    line: dict[str, object] = {
        "id": verdict.id,
        "way_in": envelope.way_in,
        "queue_id": envelope.queue_id,
        "message_id": classified.mail.message_id if classified.mail else "",
        "from": envelope.sender,
        "to": envelope.recipients,
        "bytes": size,
        "verdict": verdict.label,
        "score": round(verdict.score, 2),
        "action": verdict.action,
        "reason": verdict.reason,
        "model": verdict.model,
        "ms": round(seconds * 1000, 1),
    }
    if apart := {
        each: own.action for each, own in classified.by_recipient.items() if own.action != verdict.action
    }:
        line["apart"] = apart
    if envelope.login:
        line |= {"login": envelope.login, "signed": "DKIM-Signature" in dict(classified.verdict.fields)}
    return line | ({"untaken": untaken} if untaken else {})


def _write_line(line: dict[str, object], stored: Future[bool]) -> None:
    line["stored"] = not stored.cancelled() and stored.result()
    mail_log.info(json.dumps(line))  # As JSON, control characters are escaped.
