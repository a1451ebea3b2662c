"""Deciding a logged message again, so that a confirmation can say what a label or a rule really changed."""

import asyncio
from collections import defaultdict
from dataclasses import replace

from sqlalchemy import Connection

from hamguard_learner.features.extractor import Extractor
from hamguard_learner.features.sender import Sender
from hamguard_learner.features.signals import Signal
from hamguard_learner.features.vector import Features
from hamguard_learner.mail.contents import Contents
from hamguard_milter.admin.messages.search import find_verdict
from hamguard_milter.checks.findings import Arrival, Findings
from hamguard_milter.envelope import Envelope
from hamguard_milter.figures.rates import some
from hamguard_milter.filter.grounds import Grounds
from hamguard_milter.filter.verdict import BY_SCORE, Action, Reason, Verdict
from hamguard_milter.live.examples import features_of, from_stored
from hamguard_milter.site import Site
from hamguard_store.queries.learning import samples
from hamguard_store.queries.log import verdicts
from hamguard_store.queries.people import rules
from hamguard_store.records import LoggedVerdict

_FATES = {
    Action.DELIVER: "reach the inbox",
    Action.JUNK: "go to Junk",
    Action.REJECT: "be rejected",
    Action.DEFER: "be deferred",
}


def decide_again(site: Site, verdict_id: str, scope: str = "") -> dict[str, Verdict]:
    """By recipient, as if it arrived now and its checks came out the same. Empty if too little is kept."""
    with site.store.reading() as db:
        wanted = site.new_publisher().revision(db)
    pipeline, published = site.pipeline(), site.live.revision()
    if not (published and published.includes(wanted)):
        return {}  # The keeper is late, so this would be the answer from before the change.
    row, stored = find_verdict(site.store, verdict_id, scope)
    with site.store.reading() as db:
        features, kept = logged_features(db, row, pipeline.extractor), verdicts.grounds(db, row)
        if features is None or kept is None:
            return {}
        if stored.message is None and rules.any_on_content_since(db, row.at):
            return {}
    grounds, message = Grounds(**kept), stored.message or stand_in(row)
    parsed = pipeline.extractor.parse(message)
    mail = replace(
        parsed.mail,
        digest=row.digest,
        sender=row.sender,
        sender_name=row.sender_name,
        references=(grounds.replies_to,),
    )
    envelope = Envelope(
        "smtp",
        row.envelope_sender,
        tuple(
            dict.fromkeys(
                each.recipient for each in row.copies if each.recipient and each.reason != Reason.OUTGOING
            )
        ),
        row.client_address,
        row.helo,
        may_reject=row.action == Action.REJECT,
    )
    arrival = Arrival(message, envelope, mail, Contents.of(parsed), site.options.checks)
    offences = {Signal(name): why for name, why in grounds.offences.items()}
    findings = Findings(
        offences=offences,
        terms=grounds.terms,
        forwarders=grounds.forwarders,
        bounced=grounds.bounced,
        disowned=grounds.disowned,
    )
    return dict(asyncio.run(pipeline.decide_again(arrival, findings, features)).by_recipient)


def outlook(site: Site, verdict_id: str, scope: str = "") -> str:
    """What would become of the message if it came again, in a sentence or a few. Empty if it is not known."""
    by_fate = defaultdict(list)
    for recipient, verdict in decide_again(site, verdict_id, scope).items():
        by_fate[_fate(verdict)].append(recipient)
    if len(by_fate) == 1:
        return f"If it came again, it would {next(iter(by_fate))}"
    return " ".join(f"If it came again for {some(names)}, it would {fate}" for fate, names in by_fate.items())


def logged_features(db: Connection, row: LoggedVerdict, extractor: Extractor) -> Features | None:
    """None unless they are of the extractor's version, as others would not give the model's real score."""
    if (stored := verdicts.features(db, row)) is None:
        return None
    sample = samples.by_digest(db, row.digest)
    features = features_of(db, sample, stored, extractor) if sample else from_stored(stored)
    if features.version != extractor.version:
        return None
    return replace(features, sender=Sender.of(row.sender, row.authenticated))


def stand_in(row: LoggedVerdict) -> bytes:
    """For a message whose text is not kept."""
    sender, subject = (" ".join(each.split()) for each in (row.sender, row.subject))
    return f"From: {sender}\nSubject: {subject}\n\n".encode(errors="replace")


def _fate(verdict: Verdict) -> str:
    if verdict.shadow and verdict.label == "spam":
        return "be judged spam, but reach the inbox because of shadow mode."
    plain = verdict.reason in BY_SCORE or verdict.reason is Reason.REPORTED
    return f"{_FATES[verdict.action]}." if plain else f"{_FATES[verdict.action]}. {verdict.detail}"
