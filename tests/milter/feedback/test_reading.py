"""What is known of the sender of mail that is labelled without a verdict."""

import socket
import time
from dataclasses import replace

import dkim
import pytest

from hamguard_learner.features.extractor import Extractor
from hamguard_learner.features.signals import HISTORIES, SENDER_OFFENCES
from hamguard_learner.model.scorer import Scorer
from hamguard_milter.checks.network import keyring
from hamguard_milter.checks.network.resolver import Resolver
from hamguard_milter.envelope import Envelope
from hamguard_milter.evaluation.sandbox import open_sandbox
from hamguard_milter.feedback.record import Report
from hamguard_milter.live.examples import from_stored
from hamguard_store.queries.learning import samples
from tests.letters import letter
from tests.milter.acts import deliver, report, sample
from tests.name_server import BROKEN, key_record, name_server, signed

SIGNED = {"dkim_pass": 1, "dkim_fail": 0, "authenticated": 1}
PASS = "dkim=pass header.d=partner.example"
FAIL = "spf=fail smtp.mailfrom=partner.example; dkim=none; dmarc=fail (p=reject) header.from=partner.example"


def stated(server, results=PASS):
    return f"Authentication-Results: {server}; {results}\r\n".encode()


def stored(site, message):
    with site.store.reading() as db:
        key = sample(site, message).id
        return next(features for each, features in samples.revised(db, 0, 10_000) if each.id == key)


def checked(site, message):
    """The stored signals, without those that the message gives by itself."""
    signals, own = stored(site, message).signals, Extractor().features(message).signals
    assert sample(site, message).authenticated == bool(signals.get("authenticated"))
    return {name: value for name, value in signals.items() if name not in own}


def imported(site, message, earlier=""):
    replace(site.recorder, earlier_verifier=earlier).record([Report(message, "ham")])
    return checked(site, message)


@pytest.fixture
def site(open_site):
    return open_site(policy={"authserv_id": "mx"})


@pytest.fixture(scope="module")
def dns():
    records = [
        'revoked._domainkey.partner.example. TXT "v=DKIM1; p="',
        f'testing._domainkey.partner.example. TXT "{key_record()}" "; t=y"',
        f'brief._domainkey.partner.example. 0 TXT "{key_record()}"',
    ]
    with name_server("\n".join(records)) as address:
        yield address


@pytest.fixture
def resolving(open_site, dns):
    return open_site(policy={"authserv_id": "mx"}, checks={"resolver": dns, "seconds": 30})


@pytest.fixture
def asked(monkeypatch):
    names, ask = [], Resolver._ask
    monkeypatch.setattr(
        Resolver, "_ask", lambda self, *question: names.append(question[0]) or ask(self, *question)
    )
    return names


@pytest.mark.parametrize(
    "fields",
    [
        stated("mx", f"spf=pass smtp.mailfrom=partner.example; {PASS}; dmarc=pass"),
        stated("mx", "dkim=pass header.d=stranger.example"),
        stated("mx", "dkim=temperror header.d=partner.example; dmarc=fail"),
        stated("mx", FAIL),
        stated("mx", FAIL.replace("reject", "quarantine") + "; arc=pass"),
        stated("mx", FAIL) + b"List-Post: <mailto:all@lists.example>\r\n",
    ],
)
def test_evaluate_trains_on_the_signals_that_delivery_gives(site, fields):
    message = fields + letter()
    with open_sandbox(site.settings) as sandbox:
        delivered = sandbox.pipeline.classify_now(message, Envelope()).features.signals
        sandbox.report([Report(message, "ham")])
        (example,) = sandbox.examples()
    assert example.features.signals == {
        k: v for k, v in delivered.items() if k not in (*SENDER_OFFENCES, *HISTORIES)
    }
    assert example.features.sender.verified == bool(delivered.get("authenticated"))


def test_the_judgement_at_import_sees_the_sender(site, monkeypatch):
    seen, judge = [], Scorer.judge
    monkeypatch.setattr(Scorer, "judge", lambda *given: seen.append(given[1]) or judge(*given))
    site.recorder.record([Report(stated("mx") + letter(), "ham")], site.recorder.baseline())
    assert seen[0].signals["authenticated"] == 1
    assert seen[0].sender.verified


def test_results_under_another_id_earn_nothing(site):
    assert imported(site, stated("elsewhere") + letter()) == {}
    assert imported(site, stated("elsewhere") + letter(), earlier="old") == {}


def test_results_inside_a_report_that_came_from_outside_earn_nothing(site):
    def wrapped(original):
        return (
            b"From: dana@partner.example\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n"
            b"Content-Type: message/rfc822; x-spam-type=original\r\n\r\n" + original + b"\r\n--b--\r\n"
        )

    genuine, forged = stated("mx") + letter(), stated("mx") + letter()
    report(site, wrapped(genuine), "spam")
    report(site, stated("mx", FAIL) + wrapped(forged), "spam")
    assert (checked(site, genuine), checked(site, forged)) == (SIGNED, {})


def test_an_earlier_verifier_gives_signals_and_no_word_features(site, installation):
    message, later = stated("old") + letter(), stated("old") + letter()
    assert not installation.run("learn", "--authserv-id", "old", "--ham", "-", input=message).stderr
    mistyped = installation.run("learn", "--authserv-id", "odl", "--ham", "-", input=later)
    assert "No message has Authentication-Results from 'odl'" in mistyped.stderr
    assert (checked(site, message), checked(site, later)) == (SIGNED, {})
    words = list(from_stored(stored(site, message)).indices)
    assert words == list(Extractor().features(message).indices)
    assert words != list(Extractor(authserv_id="old").features(message).indices)


@pytest.mark.parametrize(("top", "below"), [("mx", "old"), ("old", "mx")])
def test_of_two_trusted_verifiers_only_the_last_is_believed(site, top, below):
    message = stated(top, "spf=none smtp.mailfrom=partner.example") + stated(below) + letter()
    assert imported(site, message, earlier="old")["authenticated"] == 0


def test_only_an_import_adds_to_a_sender_that_was_not_checked(site):
    message, delivered = letter(), letter()
    assert imported(site, message) == {}
    report(site, stated("mx") + message, "ham")
    assert checked(site, message) == {}
    assert imported(site, stated("old") + message, earlier="old") == SIGNED
    assert imported(site, stated("mx", FAIL) + message) == SIGNED
    deliver(site, delivered)
    report(site, delivered, "ham")
    assert "authenticated" not in imported(site, stated("mx") + delivered)


@pytest.mark.parametrize("line_end", [b"\r\n", b"\n"])
@pytest.mark.parametrize("sender", ["dana@partner.example", "dana@news.partner.example"])
def test_the_authors_signature_authenticates(resolving, sender, line_end):
    message = signed(signed(letter(sender), "partner.example"), "partner.example", "gone")
    assert imported(resolving, message.replace(b"\r\n", line_end)) == SIGNED


def test_a_signature_that_has_expired_counts_for_an_import_and_not_on_delivery(resolving, monkeypatch):
    write = dkim.DKIM.gen_header

    def expired(self, fields, *rest):
        tags = [each for each in fields if each[0] != b"t"]
        return write(self, [tags[0], (b"t", b"1000000000"), (b"x", b"1000086400"), *tags[1:]], *rest)

    monkeypatch.setattr(dkim.DKIM, "gen_header", expired)
    message, altered = (signed(letter(), "partner.example") for _ in range(2))
    assert not resolving.pipeline().classify_now(message, Envelope()).authenticated
    assert imported(resolving, message) == SIGNED
    assert imported(resolving, altered.replace(b"x=1000086400", b"x=1000086401")) == {}


@pytest.mark.parametrize(
    "spoil",
    [
        lambda message: signed(message, "plain.example"),
        lambda message: signed(message, "partner.example") + b"Pay here.\r\n",
        lambda message: signed(message, "partner.example", length=True) + b"Pay here.\r\n",
        lambda message: signed(message, "partner.example").replace(b"Notes from", b"Bill for"),
        lambda message: b"From: boss@partner.example\r\n" + signed(message, "partner.example"),
        lambda message: signed(message, "partner.example", "gone"),
        lambda message: signed(message, "partner.example", "revoked"),
        lambda message: signed(message, "partner.example", "testing"),
        lambda message: signed(message, "partner.example", signature_algorithm=b"rsa-sha1"),
        lambda message: signed(message, "lame.partner.example"),
        lambda message: b"DKIM-Signature: a=rsa-sha256; h=from; d=partner.example; s=..\xff\r\n" + message,
    ],
)
def test_any_other_signature_leaves_the_sender_not_checked(resolving, spoil):
    assert imported(resolving, spoil(letter())) == {}


def test_no_key_is_looked_up_without_need(resolving, site, asked):
    delivered = signed(letter(), "partner.example")
    deliver(site, delivered)
    imported(resolving, delivered)
    imported(resolving, signed(letter(), "plain.example"))
    assert imported(resolving, stated("mx", FAIL) + signed(letter(), "partner.example"))["authenticated"] == 0
    assert imported(site, signed(letter(), "partner.example")) == {}
    assert asked == []


def test_an_import_asks_for_a_key_once_and_goes_on_past_broken_domains(resolving, asked):
    recorder = resolving.recorder
    for n in range(5):
        recorder.record([Report(signed(letter(f"a@{BROKEN}"), BROKEN, f"s{n}"), "spam")])
    messages = [signed(letter(), "partner.example", "brief") for _ in range(4)]
    for batch in messages[:2], messages[2:]:
        recorder.record([Report(message, "ham") for message in batch])
    assert [checked(resolving, message) for message in messages] == [SIGNED] * 4
    assert asked[5:] == ["brief._domainkey.partner.example"]


def test_a_silent_resolver_is_given_a_rest_and_then_asked_again(open_site, asked, caplog):
    def unsigned(n):
        return b"DKIM-Signature: a=rsa-sha256; h=from; d=partner.example; s=s%d\r\n" % n + letter()

    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        site = open_site(checks={"resolver": address, "seconds": 0.5})
        for start in range(0, 200, 10):
            site.recorder.record([Report(unsigned(start + n), "ham") for n in range(10)])
        assert 10 <= len(asked) <= 30
        assert "checks.resolver does not answer" in caplog.text
        keyring._SILENCES[address].rest_until = time.monotonic()
        asked.clear()
        assert [imported(site, unsigned(n)) for n in (1, 2)] == [{}, {}]
        assert len(asked) == 1
        del keyring._SILENCES[address]
