"""The service's side of a protocol: no fault escapes, and what is acknowledged is stored."""

import json
import logging
from contextlib import closing
from dataclasses import replace

import pytest

from hamguard_learner.features.extractor import Extractor
from hamguard_learner.mail.message import read_mail
from hamguard_milter.admin.sender_rules import add_rule
from hamguard_milter.envelope import Envelope
from hamguard_milter.filter.verdict import Action, Reason, ReportError
from hamguard_milter.server.gateway import Gateway
from hamguard_store import StoreError
from hamguard_store.queries.log import verdicts
from tests.mail import make_message
from tests.milter.acts import BOB, label_counts, sample

SPAM = make_message("spam", 900)
FORWARD = (
    b'Subject: Fwd\r\nContent-Type: multipart/mixed; boundary="b"\r\n\r\n--b\r\n\r\nSee this.\r\n'
    b"--b\r\nContent-Type: message/rfc822\r\n\r\n" + SPAM + b"\r\n--b--\r\n"
)
ADDRESSES = {"spam_addresses": ["spam@example.com"], "traps": ["trap@example.com"]}
ABSENT = {"url": "sqlite:////nonexistent/hamguard.db"}


async def check(site, message, **envelope):
    with closing(Gateway(lambda: site)) as service:
        return await service.check(message, Envelope(**envelope))


@pytest.mark.parametrize(("on_error", "action"), [("pass", Action.DELIVER), ("defer", Action.DEFER)])
async def test_a_fault_in_scoring_passes_or_defers_by_setting(open_site, monkeypatch, on_error, action):
    site = open_site(policy={"on_error": on_error})
    site.publish()
    monkeypatch.setattr(Extractor, "with_source", lambda *_: 1 / 0)
    verdict = await check(site, SPAM)
    assert (verdict.action, verdict.reason) == (action, Reason.UNSCORED)


async def test_a_large_message_gets_the_same_verdict_from_a_process_of_its_own(trained, site, monkeypatch):
    message = SPAM + b"Act now.\r\n" * 200_000
    apart = await check(site, message)
    monkeypatch.setattr("hamguard_milter.aside.THREAD_BYTES", len(message))
    assert replace(await check(site, message), id=apart.id) == apart
    assert apart.reason is Reason.MODEL
    with site.store.reading() as db:
        assert verdicts.features(db, verdicts.by_id(db, apart.id))


@pytest.mark.parametrize("missing", ["scoring", "rules", "contacts"])
async def test_with_no_store_and_half_a_live_folder_mail_passes_or_waits_by_setting(open_site, missing):
    site = open_site()
    site.publish()
    (site.live.path / missing).unlink()
    for on_error, action in ("pass", Action.DELIVER), ("defer", Action.DEFER):
        verdict = await check(open_site(store=ABSENT, policy={"on_error": on_error}), SPAM)
        assert (verdict.action, verdict.reason) == (action, Reason.UNSCORED)


async def test_with_no_store_the_last_model_still_scores(trained, open_site):
    assert (await check(open_site(store=ABSENT), SPAM)).action is Action.JUNK


async def test_each_message_gets_a_row_and_one_log_line_without_control_characters(trained, site, caplog):
    caplog.set_level(logging.INFO, "hamguard.mail")
    verdict = await check(site, SPAM, sender="a\x1b[2J\n\x9b@example.org", queue_id="4F2")
    (line,) = caplog.messages
    assert line.isprintable()
    assert json.loads(line)["id"] == verdict.id
    with site.store.reading() as db:
        assert verdicts.by_id(db, verdict.id).queue_id == "4F2"


async def test_only_the_attachment_of_a_forward_is_learned_and_only_from_a_user(open_site):
    site = open_site(feedback=ADDRESSES)
    site.publish()
    await check(site, FORWARD, sender=BOB, recipients=("spam@example.com",))
    assert label_counts(site) == {"ham": 0, "spam": 0}
    await check(site, FORWARD, sender=BOB, recipients=("Spam@example.com",), login=BOB)
    assert label_counts(site) == {"ham": 0, "spam": 1}
    assert sample(site, SPAM).label == "spam"


async def test_a_trap_learns_spam_but_not_bounces(open_site):
    site = open_site(feedback=ADDRESSES)
    site.publish()
    await check(site, make_message("ham", 1), recipients=("trap@example.com",))
    await check(site, SPAM, sender="x@example.org", recipients=("trap@example.com",))
    site.trapped.collect(site.recorder, after_seconds=0)
    assert label_counts(site) == {"ham": 0, "spam": 1}


async def test_trapped_mail_needs_no_store_and_is_learned_later_with_its_client(trained, open_site):
    down, site = open_site(feedback=ADDRESSES, store=ABSENT), open_site()
    envelope = {"sender": "x@example.org", "recipients": ("trap@example.com",), "client_address": "192.0.2.7"}
    assert (await check(down, SPAM, **envelope)).reason is Reason.TRAP
    with pytest.raises(StoreError):
        down.trapped.collect(down.recorder, after_seconds=0)
    site.trapped.collect(site.recorder, after_seconds=0)
    assert (sample(site, SPAM).label, sample(site, SPAM).client_address) == ("spam", "192.0.2.7")
    assert not any(site.home.trapped.iterdir())


async def test_mail_to_a_trap_and_to_a_user_who_blocks_its_sender_is_not_learned(open_site):
    site = open_site(feedback=ADDRESSES)
    add_rule(site.store, "block", read_mail(SPAM).sender, BOB)
    site.publish()
    verdict = await check(site, SPAM, sender="x@example.org", recipients=("trap@example.com", BOB))
    assert verdict.action is Action.JUNK
    site.trapped.collect(site.recorder, after_seconds=0)
    assert label_counts(site) == {"ham": 0, "spam": 0}


async def test_a_report_that_cannot_be_stored_is_not_acknowledged(open_site):
    site = open_site(feedback=ADDRESSES, store=ABSENT)
    assert (await check(site, FORWARD, recipients=("spam@example.com",), login=BOB)).action is Action.DEFER
    with closing(Gateway(lambda: site)) as service, pytest.raises(ReportError):
        await service.report(SPAM, "spam", BOB, "spamd")
