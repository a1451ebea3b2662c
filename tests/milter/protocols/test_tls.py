import ssl

import pytest
import trustme

from hamguard_learner.errors import HamguardError
from hamguard_milter.config import Settings
from hamguard_milter.protocols.listening import check_tls
from tests.milter.protocols.rig import mail, stamped
from tests.peers import NextHop, SmtpClient, smtp_send


class Certificates:
    def __init__(self, folder, name="127.0.0.1"):
        authority = trustme.CA()
        issued = authority.issue_cert(name)
        self.ca, self.chain, self.key = (folder / f"{name}.{part}" for part in ("ca", "chain", "key"))
        authority.cert_pem.write_to_path(self.ca)
        issued.cert_chain_pems[0].write_to_path(self.chain)
        issued.private_key_pem.write_to_path(self.key)
        self.listen = {"tls_certificate": self.chain, "tls_key": self.key}
        self.client = ssl.create_default_context(cafile=self.ca)
        self.server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        issued.configure_cert(self.server)


@pytest.fixture
def ours(tmp_path):
    return Certificates(tmp_path)


def test_a_large_message_is_encrypted_both_ways(start, ours):
    rig = start(NextHop(tls=ours.server), relay={"tls": "verify", "tls_ca": ours.ca}, listen=ours.listen)
    body = b"line\r\n" * 1_000_000
    with SmtpClient(rig.smtp) as client:
        assert "STARTTLS" in client.offers
        assert client.command("STARTTLS").code == 220
        client.encrypt(ours.client)
        assert "STARTTLS" not in client.command("EHLO again").text
        assert client.send(mail(body=body)).code == 250
        assert client.command("QUIT").code == 221
    assert [(each.encrypted, each.message) for each in rig.hop.received] == [(True, stamped(body=body))]


def test_nothing_said_in_plaintext_survives_the_handshake(start, ours):
    with SmtpClient(start(NextHop(), listen=ours.listen).smtp) as client:
        client.command("MAIL FROM:<>")
        assert client.command("STARTTLS\r\nEHLO injected\r\nMAIL FROM:<injected@x>").code == 220
        client.encrypt(ours.client)
        assert client.command("RCPT TO:<a@x>").code == 503
        assert client.command("MAIL FROM:<>").code == 503


def test_replies_injected_ahead_of_the_next_hops_handshake_are_ignored(start, ours):
    script = {"STARTTLS": "220 Go ahead\r\n250 injected\r\n550 injected"}
    assert smtp_send(start(NextHop(tls=ours.server, script=script)).smtp, mail()).code == 250


def test_a_failed_handshake_closes_that_connection_only(start, ours):
    rig = start(NextHop(), listen=ours.listen)
    with SmtpClient(rig.smtp) as client:
        client.command("STARTTLS")
        client.write(b"MAIL FROM:<>\r\n")
        assert b"250" not in client.rest()
    assert smtp_send(rig.smtp, mail()).code == 250


@pytest.mark.parametrize(
    ("level", "script", "encrypted"),
    [("may", {}, True), ("may", {"STARTTLS": "454 No"}, False), ("none", {}, False)],
)
def test_without_verify_mail_goes_by_what_the_next_hop_can_do(start, ours, level, script, encrypted):
    rig = start(NextHop(tls=ours.server, script=script), relay={"tls": level})
    smtp_send(rig.smtp, mail())
    assert rig.hop.received[0].encrypted is encrypted


@pytest.mark.parametrize("flaw", ["no TLS", "other authority", "other name"])
def test_with_verify_an_unproven_next_hop_gets_nothing(start, ours, tmp_path, flaw):
    other = Certificates(tmp_path, "other.example")
    hop = NextHop(tls={"no TLS": None, "other authority": ours.server, "other name": other.server}[flaw])
    assert smtp_send(start(hop, relay={"tls": "verify", "tls_ca": other.ca}).smtp, mail()).code == 451
    assert not any(line.startswith("MAIL") for line in hop.commands)


def test_unusable_certificates_are_named_before_serving(ours, tmp_path):
    other = Certificates(tmp_path, "other.example")
    check_tls(Settings(listen=ours.listen))
    for sections, named in [
        ({"listen": ours.listen | {"tls_key": other.key}}, other.key.name),
        ({"listen": {"tls_certificate": ours.chain}}, ours.chain.name),
        ({"listen": {"tls_key": ours.key}}, "tls_certificate"),
        ({"relay": {"tls": "verify", "tls_ca": ours.key}}, ours.key.name),
    ]:
        with pytest.raises(HamguardError, match=named):
            check_tls(Settings(**sections))
