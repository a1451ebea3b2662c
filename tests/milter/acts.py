"""Things that mail and people do to a site, in the test's own process."""

import asyncio
import random
from copy import copy
from dataclasses import replace
from datetime import timedelta

from hamguard_learner.mail.message import read_mail
from hamguard_milter.envelope import Envelope
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.record import Report
from hamguard_milter.feedback.sync import sources as mailbox_sources
from hamguard_milter.filter import verdict_log
from hamguard_milter.protocols.maildir import Maildirs
from hamguard_milter.protocols.smtp_codec import MailPath
from hamguard_milter.retrain import job
from hamguard_store.queries.learning import samples
from tests.mail import make_message

BOB = "bob@example.com"


def judge(site, message, **envelope):
    return _classify(site, message, Envelope(**envelope)).verdict


def deliver(site, message, **envelope):
    """Judge and log a message, as a server does."""
    envelope = Envelope(**{"recipients": (BOB,), **envelope})
    classified = _classify(site, message, envelope)
    feedback, now = site.settings.feedback, site.store.now()
    entry = verdict_log.LogEntry.of(now, message, envelope, classified, feedback.audit_rate, random.Random(0))
    verdict_log.write(site.store, [entry], feedback.audit_per_day)
    return classified.verdict


def relay(site, message, recipients=(BOB,), **envelope):
    """Also put it in the recipients' Maildirs, as the proxy does."""
    verdict = deliver(site, message, way_in="smtp", recipients=recipients, **envelope)

    async def write(maildirs):
        for each in recipients:
            await maildirs.add(MailPath(each))
        await maildirs.commit(message, verdict)

    asyncio.run(write(Maildirs(site.home.mail)))
    return verdict


def folders(site, user=BOB):
    """Each message in a Maildir of the relay, and where it is. The inbox comes first, and then the oldest."""
    places = {"inbox": "[nc]*/*", "junk": ".Junk/[nc]*/*"}
    home = site.home.mail / user
    return [(name, path.read_bytes()) for name, place in places.items() for path in sorted(home.glob(place))]


def report(site, about, label, reporter=BOB, channel=Channel.MOVE):
    (outcome,) = site.recorder.record([Report(about, label, reporter, channel)])
    return outcome


def learn(site, numbers, labels=("ham", "spam")):
    return site.recorder.record([Report(make_message(label, n), label) for n in numbers for label in labels])


def retrain(site, cause="command", *progress):
    return job.retrain(site.store, site.settings.retrain, site.options, site.encoder, cause, *progress)


def sync(site, *sources, **options):
    return mailbox_sources.sync(site.recorder, site.settings, *sources, **options)


def sample(site, message):
    with site.store.reading() as db:
        return samples.by_digest(db, read_mail(message).digest)


def label_counts(site):
    with site.store.reading() as db:
        return samples.label_counts(db)


def with_clock(site, clock):
    store = copy(site.store)
    store.now = clock
    return replace(site, store=store)


def later(site, **span):
    return with_clock(site, lambda: site.store.now() + timedelta(**span))


def _classify(site, message, envelope):
    return site.pipeline().classify_now(message, envelope)
