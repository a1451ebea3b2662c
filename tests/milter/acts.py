"""Things that mail and people do to a site, in the test's own process."""

import random
from dataclasses import replace
from datetime import timedelta

from hamguard_learner.mail import read_mail
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.record import Report, record
from hamguard_milter.filter import verdict_log
from hamguard_milter.filter.pipeline import classify
from hamguard_milter.filter.verdict import Envelope
from hamguard_milter.live.publisher import publish
from hamguard_store.queries import samples
from tests.mail import make_message

BOB = "bob@example.com"


def judge(site, message, **envelope):
    return _classify(site, message, Envelope(**envelope)).verdict


def deliver(site, message, **envelope):
    """Judge and log a message, as a server does."""
    envelope = Envelope(**{"recipients": (BOB,), **envelope})
    classified = _classify(site, message, envelope)
    verdict_log.write(site, [verdict_log.Logged.draw(site, message, envelope, classified, random.Random(0))])
    return classified.verdict


def report(site, about, label, reporter=BOB, channel=Channel.MOVE):
    (outcome,) = record(site, [Report(about, label, reporter, channel)])
    return outcome


def learn(site, numbers, labels=("ham", "spam")):
    return record(site, [Report(make_message(label, n), label) for n in numbers for label in labels])


def sample(site, message):
    with site.store.reading() as db:
        return samples.by_digest(db, read_mail(message).digest)


def label_counts(site):
    with site.store.reading() as db:
        return samples.label_counts(db)


def later(site, **span):
    return replace(site, now=lambda: site.now() + timedelta(**span))


def _classify(site, message, envelope):
    return classify(message, envelope, publish(site), site.live.senders(), site.options)
