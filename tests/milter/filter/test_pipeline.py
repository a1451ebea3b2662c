"""The steps from a message to its verdict, and what each hands to the next."""

import asyncio
from dataclasses import replace

import pytest

from hamguard_learner.features.signals import Signal
from hamguard_milter.admin.sender_rules import add_rule
from hamguard_milter.envelope import Envelope
from hamguard_milter.filter.verdict import Action, Reason
from hamguard_store.queries import samples, verdicts
from hamguard_store.records import Delivery
from tests.mail import make_message
from tests.milter.acts import BOB, deliver, report, sample

ANN = "ann@example.com"
HAM = b"From: news@shop.example\r\n" + make_message("ham", 900).split(b"\r\n", 2)[2]


async def test_other_mail_is_classified_while_a_check_waits(trained, site):
    answered = asyncio.Event()

    async def lookup(mail, envelope):
        if envelope.helo == "slow":
            await answered.wait()
        return {"age": 2.5}

    pipeline = replace(site.pipeline(), checks=(lookup,))
    slow = asyncio.create_task(pipeline.classify(make_message("spam", 900), Envelope(helo="slow")))
    await asyncio.sleep(0)
    assert (await pipeline.classify(HAM, Envelope())).verdict.label == "ham"
    assert not slow.done()
    answered.set()
    assert ((await slow).verdict.label, (await slow).features.signals["age"]) == ("spam", 2.5)


def test_a_check_can_authenticate_a_sender_for_an_allow_rule(site):
    async def verify(mail, envelope):
        return {Signal.AUTHENTICATED: 1.0}

    add_rule(site.store, "allow", "shop.example")
    pipeline = site.pipeline()
    assert pipeline.classify_now(HAM, Envelope()).verdict.reason is Reason.STARTER
    assert replace(pipeline, checks=(verify,)).classify_now(HAM, Envelope()).verdict.reason is Reason.ALLOWED


def test_outgoing_mail_is_not_checked(site):
    async def lookup(mail, envelope):
        pytest.fail("A check ran.")

    classified = replace(site.pipeline(), checks=(lookup,)).classify_now(HAM, Envelope(login="bob"))
    assert classified.verdict.reason is Reason.OUTGOING


def test_each_recipient_is_decided_apart_and_the_one_copy_goes_where_good_mail_would(trained, site):
    add_rule(site.store, "block", "shop.example", BOB)
    classified = site.pipeline().classify_now(HAM, Envelope(recipients=(BOB, ANN)))
    own = {recipient: (each.action, each.reason) for recipient, each in classified.by_recipient.items()}
    assert own == {BOB: (Action.JUNK, Reason.BLOCKED), ANN: (Action.DELIVER, Reason.MODEL)}
    assert classified.verdict == classified.by_recipient[ANN]


def test_deliveries_and_signals_are_logged_and_a_label_keeps_them(open_site, store_url):
    site = open_site(store={"url": store_url}, policy={"authserv_id": "mx"}, feedback={"audit_rate": 0})
    message = b"Authentication-Results: mx; dmarc=pass\r\n" + HAM
    verdict = deliver(site, message, recipients=("Bob+shop@example.com", ANN, BOB))
    report(site, HAM, "ham")
    with site.store.reading() as db:
        deliveries = verdicts.by_id(db, verdict.id).deliveries
        ((_, features),) = samples.revised(db, 0, 1)
        assert samples.recipients(db, sample(site, HAM).id) == [BOB, ANN]
    assert deliveries == (Delivery(BOB, "deliver", "starter"), Delivery(ANN, "deliver", "starter"))
    assert features.signals.items() >= {"dmarc_pass": 1, "authenticated": 1, "image_only": 0}.items()
    assert "spf_pass" not in features.signals
