"""When digests and reports go out. The store has the last run, so a restart or a second node adds none."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.mailings.digest import send_digests
from hamguard_milter.admin.mailings.mailer import Mailer, Sent
from hamguard_milter.admin.report.figures import Report, Span, read_report
from hamguard_milter.admin.report.layout import Layout
from hamguard_milter.config.cron import next_time
from hamguard_milter.retrain.lease import Lease
from hamguard_milter.retrain.observed import TICK
from hamguard_milter.site import Site
from hamguard_store.queries.site import schedules

log = logging.getLogger(__name__)

RETRY_SECONDS = 600
_CLOCK_ERROR = timedelta(hours=2)
"""A run that is dated further ahead is not waited for. After a smaller step back, nothing is sent twice."""
_LEASE_SECONDS = 60

Send = Callable[[datetime], Sent]
"""Given the time at which it fell due, it sends to those who have not had it."""


class Busy(HamguardError):
    pass


@contextmanager
def sending(site: Site) -> Iterator[None]:
    lease = Lease(site.store, "mailing", _LEASE_SECONDS)
    if not lease.take():
        raise Busy("Another process is sending digests or reports. Try again in a minute.")
    with lease:
        yield


def mail_report(
    site: Site, report: Report, recipients: Sequence[str], settled: Callable[[str], None] = lambda _: None
) -> Sent:
    mailer, layout = Mailer(site), Layout.of(report)
    subject, text, page = f"Spam filter report: {layout.title}", layout.as_text(), layout.as_page()
    stop = f"mailto:{site.settings.mailer.sender}?subject=unsubscribe"  # Only the settings can end it.
    return mailer.send([mailer.write(each, subject, text, page, stop) for each in recipients], settled)


class Post:
    """For the keeper. A run that fails, for anybody, is tried again for those who lack their mail."""

    def __init__(self) -> None:
        self._not_before: dict[str, float] = {}

    def send_due(self, site: Site) -> None:
        with site.store.reading() as db:
            runs = schedules.last_runs(db)
        for name, cron, send in _scheduled(site):
            if time.monotonic() < self._not_before.get(name, 0) or not _due(site, name, cron, runs.get(name)):
                continue
            try:
                with sending(site):
                    finished = _run(site, name, cron, send)
            except Busy:
                return
            except HamguardError as error:
                finished = False
                log.error("Could not send the %s: %s", name, error)
            self._not_before[name] = 0 if finished else time.monotonic() + RETRY_SECONDS


def _scheduled(site: Site) -> Iterator[tuple[str, str, Send]]:
    settings = site.settings
    if settings.digest.to:
        yield "digests", settings.digest.cron, partial(send_digests, site, ())
    readers = {"": settings.report.to} | {name: each.report_to for name, each in settings.domains.items()}
    for domain, recipients in readers.items():
        if recipients:
            name = f"report on {domain or 'the site'}"
            yield name, settings.report.cron, partial(_send_report, site, name, domain, recipients)


def _send_report(site: Site, name: str, domain: str, recipients: Sequence[str], due: datetime) -> Sent:
    with site.store.reading() as db:
        last = {each: schedules.last_run(db, f"{name} to {each}") for each in recipients}

    def settled(recipient: str) -> None:
        _note_run(site, f"{name} to {recipient}", due)

    report = read_report(site, Span.of(site.store.now(), site.settings.report.days), domain)
    return mail_report(site, report, [each for each in last if last[each] != due], settled)


def _due(site: Site, name: str, cron: str, last: datetime | None) -> datetime | None:
    """The latest of its times that has come since the last run. A new schedule waits for its first."""
    now, due = site.store.now(), None
    if last is None or last > now + _CLOCK_ERROR:
        _note_run(site, name, now)
        return None
    while (fires := next_time(cron, due or last)) <= now:
        due = fires
    return due


def _run(site: Site, name: str, cron: str, send: Send) -> bool:
    """Returns whether it is finished."""
    with site.store.reading() as db:
        last = schedules.last_run(db, name)
    if not (due := _due(site, name, cron, last)):
        return True  # Another node was quicker.
    sent = send(due)
    _note_run(site, name, due - TICK if sent.unfinished else due)
    log.info("Sent the %s. Recipients: %d", name, len(sent.taken))
    for recipient, answer in sent.refused.items():
        log.warning("The mail server refused the %s for %a: %a", name, recipient, answer)
    return not sent.unfinished


def _note_run(site: Site, name: str, at: datetime) -> None:
    with site.store.writing() as db:
        schedules.note_run(db, name, at)
