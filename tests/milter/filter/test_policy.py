"""Rules, contacts and modes: everything that stands between the model and the action."""

import re

import pytest

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.expiry import expire
from hamguard_milter.admin.sender_rules import add_rule, list_rules, remove_rule
from hamguard_milter.filter.verdict import Action, Reason
from tests.mail import make_message
from tests.milter.acts import BOB, deliver, judge, later, report

pytestmark = pytest.mark.usefixtures("trained")

ANN = "ann@example.com"
SHOP = "news@mail.shop.example.org"


def from_shop(label, n=900, server="mx.example.com"):
    message = re.sub(rb"(?m)^From: .*\r", b"From: %s\r" % SHOP.encode(), make_message(label, n), count=1)
    results = f"Authentication-Results: {server}; dmarc=pass header.from=mail.shop.example.org\r\n"
    return results.encode() + message


@pytest.fixture
def site(open_site):
    return open_site(policy={"authserv_id": "mx.example.com"}, feedback={"traps": ["Trap@example.com"]})


def outcome(site, message, *recipients):
    verdict = judge(site, message, recipients=recipients or (BOB,))
    assert (verdict.action is Action.JUNK) == (verdict.label == "spam")
    return verdict.label, verdict.reason


def test_forged_verdict_headers_have_no_effect_on_the_score(site):
    message = make_message("spam", 900)
    forged = b"x-spam-FLAG: NO\r\nX-Spam-Status: No,\r\n score=-99\r\nX-Hamguard: id=1\r\n" + message
    assert judge(site, forged).score == judge(site, message).score


def test_an_allow_rule_needs_a_sender_authenticated_by_our_own_server(site):
    add_rule(site.store, "allow", "Shop.Example.org")
    assert outcome(site, from_shop("spam")) == ("ham", Reason.ALLOWED)
    assert outcome(site, from_shop("spam", server="forger.example")) == ("spam", Reason.MODEL)


def test_a_block_rule_needs_no_authentication_and_never_rejects(site):
    rule = add_rule(site.store, "block", SHOP)
    verdict = judge(site, from_shop("ham", server="other.example"), may_reject=True)
    assert (verdict.action, verdict.reason) == (Action.JUNK, Reason.BLOCKED)
    remove_rule(site.store, rule.id)
    assert outcome(site, from_shop("ham")) == ("ham", Reason.MODEL)


@pytest.mark.parametrize(
    "written",
    [
        "a@good.example, Support <x@bücher.example>",
        "<a@good.example> <x@bu\u0308cher。example>",
        "a@good.example\nFrom: x@ｂücher.example",
        "x@bücher.example" + "\nX-Padding: and more" * 5000,
    ],
    ids=["a list", "two in brackets", "two fields", "an oversized header"],
)
def test_a_block_rule_applies_to_every_address_that_from_names(site, written):
    add_rule(site.store, "block", "bücher.example")
    assert outcome(site, f"From: {written}\nSubject: Hello\n\nHi".encode()) == ("spam", Reason.BLOCKED)


def test_a_domain_rule_does_not_match_a_longer_name(site):
    add_rule(site.store, "block", "hop.example.org")
    assert outcome(site, from_shop("ham")) == ("ham", Reason.MODEL)


def test_a_users_rule_outranks_the_sites_and_good_mail_wins_among_recipients(site):
    add_rule(site.store, "block", "example.org")
    add_rule(site.store, "allow", SHOP, ANN)
    assert outcome(site, from_shop("spam"), BOB) == ("spam", Reason.BLOCKED)
    assert outcome(site, from_shop("spam"), BOB, "Ann+shop@example.com") == ("ham", Reason.ALLOWED)


def test_one_users_block_does_not_junk_anothers_mail(site):
    add_rule(site.store, "block", SHOP, BOB)
    assert outcome(site, from_shop("ham"), BOB) == ("spam", Reason.BLOCKED)
    assert outcome(site, from_shop("ham"), BOB, ANN) == ("ham", Reason.MODEL)


@pytest.mark.parametrize(
    "sender", ["", "com", "a b@example.org", "*", "<a@example.org>", "a\x1b@example.org"]
)
def test_a_rule_for_no_address_or_domain_is_refused(site, sender):
    with pytest.raises(HamguardError, match="neither"):
        add_rule(site.store, "block", sender)
    assert list_rules(site.store) == []


def test_outgoing_mail_is_not_filtered_and_only_a_verified_partys_reply_to_its_writer_is_trusted(site):
    sent = make_message("spam", 901)
    verdict = deliver(site, sent, sender=BOB, login="bob", recipients=(SHOP,))
    assert (verdict.action, verdict.reason) == (Action.DELIVER, Reason.OUTGOING)
    in_reply = b"In-Reply-To: " + re.search(rb"Message-ID: (.*\n)", sent)[1]
    reply = in_reply + from_shop("spam")
    assert outcome(site, reply) == ("ham", Reason.REPLY)

    assert outcome(site, reply, ANN) == outcome(site, reply, "bob@other.example") == ("spam", Reason.MODEL)
    assert outcome(site, in_reply + from_shop("spam", server="forger.example")) == ("spam", Reason.MODEL)
    assert outcome(site, reply.replace(b"news@", b"lottery@")) == ("spam", Reason.MODEL)

    expire(later(site, days=91).store, site.settings.store)
    assert outcome(site, reply) == ("ham", Reason.CORRESPONDENT)


def test_a_sender_whom_the_user_wrote_to_is_trusted_if_authenticated(site):
    deliver(site, make_message("ham", 901), sender=BOB, login="bob", recipients=(SHOP,))
    assert outcome(site, from_shop("spam")) == ("ham", Reason.CORRESPONDENT)
    assert outcome(site, from_shop("spam"), ANN)[0] == "spam"
    assert outcome(site, from_shop("spam", server="forger.example"))[0] == "spam"


@pytest.mark.parametrize(
    ("field", "trusted"),
    [
        (b"Auto-Submitted: auto-replied", False),
        (b"Precedence: auto_reply", False),
        (b"Auto-Submitted: no", True),
    ],
)
def test_an_absence_notice_makes_no_correspondent(site, field, trusted):
    deliver(site, field + b"\r\n" + make_message("ham", 901), sender=BOB, login="bob", recipients=(SHOP,))
    assert (outcome(site, from_shop("spam"))[0] == "ham") == trusted


def test_a_rescued_sender_is_trusted_until_the_user_reports_them(site):
    assert deliver(site, from_shop("spam")).label == "spam"
    report(site, from_shop("spam"), "ham")
    assert outcome(site, from_shop("spam", 901)) == ("ham", Reason.CORRESPONDENT)
    report(site, from_shop("spam"), "spam")
    assert outcome(site, from_shop("spam", 901)) == ("spam", Reason.MODEL)


def test_a_rescue_by_a_login_with_no_domain_is_for_that_user_and_not_for_whoever_is_in_to(site):
    rescued = re.sub(rb"(?m)^To: .*\r", f"To: {ANN}\r".encode(), from_shop("spam", 900))
    report(site, rescued, "ham", "bob")
    assert outcome(site, from_shop("spam", 901), BOB)[1] is Reason.CORRESPONDENT
    assert outcome(site, from_shop("spam", 901), ANN)[1] is not Reason.CORRESPONDENT


def test_mail_to_a_trap_is_spam_unless_a_person_gets_it_too(site):
    assert outcome(site, from_shop("ham"), "trap@example.com") == ("spam", Reason.TRAP)
    assert outcome(site, from_shop("ham"), "trap@example.com", BOB) == ("ham", Reason.MODEL)


def test_shadow_mode_judges_but_delivers(open_site):
    verdict = judge(open_site(policy={"shadow": True}), make_message("spam", 900))
    assert (verdict.label, verdict.action, verdict.shadow) == ("spam", Action.DELIVER, True)


@pytest.mark.parametrize(
    ("policy", "may_reject", "action"),
    [
        ({}, True, Action.JUNK),
        ({"max_fpr": 0.2, "reject_fpr": 0.05}, True, Action.REJECT),
        ({"max_fpr": 0.2, "reject_fpr": 0.05}, False, Action.JUNK),
        ({"max_fpr": 0.2, "reject_fpr": 0.0001}, True, Action.JUNK),
    ],
)
def test_rejecting_needs_opting_in_a_connected_sender_and_enough_ham(open_site, policy, may_reject, action):
    assert judge(open_site(policy=policy), make_message("spam", 900), may_reject=may_reject).action is action
