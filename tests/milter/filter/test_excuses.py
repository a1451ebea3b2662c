"""What spares mail that fails a domain's DMARC policy, and what a forger writes in vain."""

import pytest

from hamguard_milter.admin.messages.again import outlook
from hamguard_milter.feedback.consensus import Channel
from tests.letters import TEXT, bounce, letter
from tests.milter.acts import BOB, deliver, judge, report
from tests.name_server import FORWARDER, PARTNER, STRANGER, name_server, needs_nsd, sealed, signed

pytestmark = needs_nsd

ANN, ELSEWHERE = "ann@example.com", "bob@other.example"
BY_LIST = {"way_in": "smtp", "client_address": FORWARDER, "sender": "club-bounces@alumni.example"}
BY_STRANGER = {"way_in": "smtp", "client_address": STRANGER, "sender": "x@plain.example"}
BOUNCED = BY_STRANGER | {"sender": ""}
SIGNS = [
    {"List_Id": "<club.plain.example>"},
    {"X_Forwarded_For": "bob@alumni.example"},
    {"Delivered_To": "bob@alumni.example"},
    {"Received": "from a by b for <bob@alumni.example>; date"},
]


@pytest.fixture(scope="module")
def dns():
    with name_server('_dmarc.held.example. TXT "v=DMARC1; p=quarantine"') as address:
        yield {"resolver": address, "seconds": 30}


@pytest.fixture
def site(open_site, dns):
    return open_site(checks=dns, policy={"own_domains": ["example.com"]})


def posted(author="dana@partner.example", text=TEXT):
    return letter(author, text, List_Id="<club.alumni.example>")


def junked_for(site, message, envelope, recipients=(BOB,)):
    verdict = judge(site, message, recipients=recipients, **envelope)
    verdicts = {each: verdict.for_recipient(each) for each in recipients}
    assert all((each.action == "junk") == (each.reason == "policy") for each in verdicts.values())
    return [each for each in recipients if verdicts[each].action == "junk"]


@pytest.mark.parametrize("fields", SIGNS)
def test_seeming_forwarded_spares_nothing_under_reject_and_leaves_a_signal_under_quarantine(site, fields):
    for author in "dana@partner.example", ANN:
        assert junked_for(site, letter(author, **fields), BY_STRANGER)
    held, unprotected = (
        judge(site, letter(f"a@{each}.example", **fields), recipients=(BOB,), **BY_STRANGER)
        for each in ("held", "calm")
    )
    assert (held.action, "HG_DMARC_QUARANTINE" in held.tests) == ("deliver", True)
    assert held.score > unprotected.score + 0.5


def test_a_list_that_keeps_the_signature_or_rewrites_from_needs_no_excuse(site):
    assert not junked_for(site, signed(posted(), "partner.example"), BY_LIST)
    assert not junked_for(site, posted("Dana via Club <club@alumni.example>"), BY_LIST)


def test_a_named_forwarder_excuses_what_it_sealed_signed_or_sent(open_site, dns, site):
    naming = open_site(
        checks=dns, policy={"own_domains": ["example.com"], "trusted_forwarders": ["alumni.example"]}
    )
    for message, envelope in [
        (sealed(letter(ANN), "alumni.example"), BY_STRANGER),
        (signed(letter(), "alumni.example"), BY_STRANGER),
        (letter(), BY_LIST),
    ]:
        assert (junked_for(naming, message, envelope), junked_for(site, message, envelope)) == ([], [BOB])


def test_a_forger_cannot_borrow_a_named_forwarders_word(open_site, dns):
    site = open_site(checks=dns, policy={"trusted_forwarders": ["alumni.example"], "authserv_id": "mx"})
    altered = sealed(letter(), "alumni.example") + b"Pay here.\r\n"
    resealed = sealed(altered, "plain.example")
    chain_passed = b"Authentication-Results: mx; arc=pass\r\n"
    assert not junked_for(site, chain_passed + sealed(letter(), "alumni.example"), BY_STRANGER)
    own_set, _, rest = resealed.partition(b"Authentication-Results: plain.example")
    own_set_last = rest.partition(b"\r\n")[2].replace(b"\r\nFrom:", b"\r\n" + own_set + b"From:", 1)
    for message in sealed(letter(), "plain.example"), altered, resealed, chain_passed + own_set_last:
        assert junked_for(site, message, BY_STRANGER)
    assert junked_for(site, posted(), BY_LIST | {"client_address": STRANGER})


def test_a_rescue_trusts_the_forwarder_for_that_user_until_it_is_undone(site):
    everyone, first = (BOB, ANN, ELSEWHERE), posted(text="Lunch is on Friday.")
    verdict = deliver(site, first, **BY_LIST)
    assert verdict.reason == "policy"
    report(site, first, "ham")
    assert outlook(site, verdict.id) == "If it came again, it would reach the inbox."
    assert junked_for(site, posted(), BY_LIST, everyone) == [ANN, ELSEWHERE]
    assert junked_for(site, signed(posted(), "plain.example"), BY_STRANGER)
    report(site, first, None)
    assert junked_for(site, posted(), BY_LIST, everyone) == list(everyone)


def test_trust_in_a_forwarder_ends_with_spam_that_it_spared_and_not_with_any_that_it_passed_on(site):
    def deliver_and_report(message, label, channel=Channel.MOVE):
        deliver(site, message, **BY_LIST)
        report(site, message, label, channel=channel)
        return not junked_for(site, posted(), BY_LIST)

    assert not deliver_and_report(posted("a@calm.example", "See you at six."), "ham", Channel.SYNC)
    assert deliver_and_report(posted(text="Lunch is on Friday."), "ham", Channel.SYNC)
    assert deliver_and_report(posted("a@calm.example", "Cheap watches."), "spam")
    assert not deliver_and_report(posted(text="Our bank details have changed."), "spam")


def test_a_forwarder_whose_own_mail_has_been_good_excuses_a_failure(trained, site):
    def excused():
        return judge(site, posted(), **BY_LIST).reason != "policy"

    for n in range(5):
        assert not excused()
        message = letter("office@alumni.example", f"Reunion number {n} is on the first of the month.")
        deliver(site, message, **BY_LIST)
        report(site, message, "ham", "admin", Channel.IMPORT)
    assert excused()
    assert judge(site, posted(ANN), **BY_LIST).reason == judge(site, letter(), **BY_LIST).reason == "policy"
    assert judge(site, signed(posted(), "plain.example"), **BY_STRANGER).reason == "policy"


def test_a_users_own_post_comes_back_but_its_message_id_excuses_no_other_text(site):
    sent = letter(ANN, Message_ID="<post@example.com>")
    deliver(site, sent, sender=ANN, login="ann", recipients=("club@alumni.example",))
    returned = (
        sent.replace(b"Subject: ", b"List-Id: <club.alumni.example>\r\nSubject: [club] ")
        + b"-- \r\nLeave\r\n"
    )
    assert not junked_for(site, returned, BY_LIST, (ANN, BOB))
    assert junked_for(
        site, letter(ANN, "Hello Bob, pay this today.", Message_ID="<post@example.com>"), BY_LIST
    )
    assert junked_for(site, returned.replace(b"ann@", b"boss@"), BY_LIST)
    assert junked_for(site, returned.replace(b"[club] ", b"Pay today: "), BY_LIST)


@pytest.mark.parametrize("text", ["", "Thanks!"])
def test_a_short_post_excuses_a_footer_but_not_text_that_goes_on_from_it(site, text):
    def post(author, added=""):
        return letter(author, f"{text}\n{added}", Message_ID="<post@example.com>")

    for author in ANN, "dana@partner.example":
        deliver(site, post(author), sender=ANN, login="ann", recipients=("x@plain.example",))
    assert not junked_for(site, post(ANN, "____________\nThe club's list"), BY_LIST)
    assert junked_for(site, post(ANN, "Please pay the attached invoice."), BY_STRANGER)
    assert junked_for(site, post("dana@partner.example"), BY_STRANGER)


def test_rescuing_what_a_sending_service_sent_directly_trusts_no_forwarder(site):
    message = letter(text="Your parcel has left.")
    deliver(site, message, **BY_LIST)
    report(site, message, "ham")
    assert junked_for(site, posted(), BY_LIST)


@pytest.mark.parametrize("as_report", [True, False])
def test_a_bounce_reaches_the_user_whose_mail_it_quotes(site, as_report):
    def bounced(about, author="MAILER-DAEMON@partner.example"):
        text = f"I could not deliver your message.\n\n--- Below this line is a copy.\n\n{about.decode()}"
        return bounce(author, about) if as_report else letter(author, text, Subject="failure notice")

    sent = letter(BOB)
    deliver(site, sent, sender=BOB, login="bob", recipients=("dan@partner.example", ANN))
    assert junked_for(site, bounced(sent), BOUNCED, (BOB, ANN, ELSEWHERE)) == [ANN, ELSEWHERE]
    assert "HG_DMARC_REJECT" not in judge(site, bounced(sent), recipients=(BOB,), **BOUNCED).tests
    assert junked_for(site, bounced(letter(BOB)), BOUNCED)
    assert not junked_for(
        site, bounced(sent, "postmaster@held.example"), BOUNCED | {"sender": "mailer-daemon@held.example"}
    )
    assert not junked_for(site, bounced(sent, "noreply@partner.example"), BOUNCED)
    for forged in "accounts@held.example", ANN, "mailer-daemon.ann@example.com":
        assert junked_for(site, bounced(sent, forged), BOUNCED)
    assert junked_for(site, bounced(sent), BY_STRANGER)
    assert not junked_for(site, bounced(letter(BOB)), BOUNCED | {"client_address": PARTNER})
