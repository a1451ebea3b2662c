"""Keys, signatures, Authentication-Results and seals, as dkimpy verifies them."""

import base64
import random
import re

import dkim
import pytest
from cryptography.hazmat.primitives import serialization as form
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.dkim import create_key, list_keys, read_keys, remove_key, store_keys
from hamguard_milter.admin.doctor.signing import examine_signing
from hamguard_milter.admin.mailings.mailer import Mailer
from tests.letters import letter
from tests.milter.server.serving import serve
from tests.name_server import PARTNER, key_record, name_server, sealed, signed
from tests.peers import MilterClient, NextHop

__all__ = ["serve"]

ANN, FAR = "ann@north.example", "dan@far.example"
POLICY = {"own_domains": ["north.example", "south.example"]}


def lookup(site):
    records = {f"{each.name}.".encode(): each.value.encode() for each in list_keys(site.home)}
    return lambda name, timeout=5: records.get(name)


def signers(site, message):
    """The domain and the algorithm of each signature. All must verify."""
    found = re.findall(rb"DKIM-Signature: v=1; a=(\w+)-sha256;\s+d=(\S+);", message)
    assert all(dkim.DKIM(message).verify(n, lookup(site)) for n in range(len(found)))
    return [(domain.decode(), algorithm.decode()) for algorithm, domain in found]


def test_mail_is_signed_with_each_key_so_that_rotation_has_no_gap(open_site, serve):
    with NextHop() as hop:
        served = serve(site := open_site(policy=POLICY, relay={"url": hop.url}))
        old = create_key(site.home, "North.example")
        create_key(site.home, "north.example", "ed25519")
        assert served.by_proxy(letter(ANN), FAR, "zed@south.example", login=ANN).code == 250
    both = [("north.example", "rsa"), ("north.example", "ed25519")]
    assert [signers(site, each.message) for each in hop.received] == [both, both]
    create_key(site.home, "north.example")
    assert signers(site, served.by_milter(letter(ANN), FAR, login=ANN).message) == [*both, both[0]]
    remove_key(site.home, "north.example", old.selector)
    message = served.by_milter(letter(ANN), FAR, login=ANN).message
    assert signers(site, message) == both[::-1]
    assert not dkim.verify(b"From: boss@north.example\r\n" + message, dnsfunc=lookup(site))


def test_only_a_from_that_the_account_may_use_is_signed(open_site, serve, tmp_path):
    (tmp_path / "virtual").write_text(f"team@north.example {ANN}, bob@north.example\n")
    policy, accounts = (
        POLICY | {"aliases": [tmp_path / "virtual"], "local_domains": ["north.example"]},
        {ANN: {"senders": ["@news.north.example"]}},
    )
    served = serve(site := open_site(policy=policy, accounts=accounts))
    for domain in POLICY["own_domains"]:
        create_key(site.home, domain, "ed25519")

    def is_signed(sender, login=ANN, before=b""):
        return bool(
            signers(site, served.by_milter(before + letter(sender), FAR, login=login, sender=ANN).message)
        )

    assert all(map(is_signed, ["Ann <Ann+x@North.example>", "team@north.example", "x@news.north.example"]))
    assert not any(
        map(is_signed, ["bob@north.example", "ann@south.example", f"{ANN}, zed@south.example", "ann@../x"])
    )
    assert (is_signed(ANN, "ann"), is_signed(ANN, "bob"), is_signed(ANN, "")) == (True, False, False)
    assert not is_signed("ann@south.example", "ann")
    assert not is_signed(ANN, before=b"From: zed@south.example\r\n")


def test_our_own_letters_are_signed(open_site):
    site = open_site(mailer={"sender": "postmaster@north.example", "url": "maildir:"})
    create_key(site.home, "north.example")
    assert signers(site, Mailer(site).write(FAR, "Grüße", "Text").message) == [("north.example", "rsa")]


def test_any_header_and_body_verifies(open_site, serve):
    served, chance = serve(site := open_site()), random.Random(0)
    create_key(site.home, "north.example", "ed25519")
    for _ in range(40):
        subject = b"".join(
            chance.choices([b"a", b" ", b"\t", b"\r\n x", "é".encode()], k=chance.randrange(8))
        )
        body = (
            b"".join(chance.choices([b"a", b" ", b"\t", b"\r\n", b"\xff"], k=chance.randrange(12))) + b"\r\n"
        )
        message = b"To: a@b\r\nFROM:%b\r\nSubject:%b\r\nTo: c@d\r\n\r\n%b" % (ANN.encode(), subject, body)
        assert signers(site, served.by_milter(message, FAR, login=ANN).message)


def test_results_are_written_forged_ones_removed_and_forwarded_mail_sealed(open_site, serve, tmp_path):
    (tmp_path / "virtual").write_text(f"away@north.example {FAR}\n")
    forged = [
        b"MX.north.example; dkim=pass",
        b'(a (b\\))) "mx.north.example" 1;\r\n spf=pass',
        b"(" * 9 + b"; x=y",
    ]
    claims = b"".join(b"Authentication-Results: %b\r\n" % each for each in [*forged, b"other.example; none"])
    original = signed(letter(), "partner.example")
    with name_server() as resolver, NextHop() as hop:
        checks = {"resolver": resolver, "host_name": "mx.north.example", "seconds": 30}
        site = open_site(
            policy=POLICY | {"aliases": [tmp_path / "virtual"]}, checks=checks, relay={"url": hop.url}
        )
        served, keys = serve(site), lookup(site) if create_key(site.home, "north.example") else None

        def arrive(message, recipient):
            with MilterClient(served.milter) as client:
                client.introduce(PARTNER, "mail.partner.example")
                return client.send(message, "dana@partner.example", [recipient]).message

        served.by_proxy(claims + original, ANN)
        for kept in arrive(claims + original, ANN), hop.received[0].message:
            assert re.findall(rb"Authentication-Results: (\S+)", kept) == [
                b"mx.north.example;",
                b"other.example;",
            ]
            assert b"dmarc=pass header.from=partner.example" in kept
            assert b"ARC-" not in kept
        forwarded = arrive(original, "away@north.example")
        assert b"i=1; mx.north.example;\r\n\tspf=pass smtp.mailfrom=partner.example" in forwarded
        assert dkim.arc_verify(forwarded, dnsfunc=keys)[0] == dkim.CV_Pass

        chained = sealed(original, "alumni.example")
        theirs = {b"s._domainkey.alumni.example.": key_record().encode()}
        verdict, sets, _ = dkim.arc_verify(
            arrive(chained, "away@north.example"),
            dnsfunc=lambda name, timeout=5: theirs.get(name) or keys(name),
        )
        assert (verdict, len(sets)) == (dkim.CV_Pass, 2)
        assert b"i=2" not in arrive(chained + b"Changed.\r\n", "away@north.example")


RSA, ED = rsa.generate_private_key(65537, 1024), Ed25519PrivateKey.generate()
PKCS1 = RSA.private_bytes(form.Encoding.PEM, form.PrivateFormat.TraditionalOpenSSL, form.NoEncryption())
SODIUM = base64.b64encode(ED.private_bytes_raw() + ED.public_key().public_bytes_raw())


@pytest.mark.parametrize(
    ("files", "given", "name"),
    [
        ({"north.example/mail.private": PKCS1}, "", "mail._domainkey.north.example"),
        ({"north.example.2024.key": PKCS1.replace(b"\n", b"\r\n")}, "", "2024._domainkey.north.example"),
        ({"shop.co.uk.dkim.key": SODIUM + b"\n"}, "", "dkim._domainkey.shop.co.uk"),
        (
            {"k/a": PKCS1, "KeyTable": b"# Keys\r\nname\tnorth.example:s1:k/a\r\n"},
            "KeyTable",
            "s1._domainkey.north.example",
        ),
    ],
)
def test_opendkims_and_rspamds_keys_are_imported_once_and_stay_private(site, tmp_path, files, given, name):
    for path, content in files.items():
        (tmp_path / "old" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "old" / path).write_bytes(content)
    for _ in range(2):
        store_keys(site.home, list(read_keys(tmp_path / "old" / given, "", "", POLICY["own_domains"])))
    assert [each.name for each in list_keys(site.home)] == [name]
    assert not any(each.stat().st_mode & 0o077 for each in (site.home.keys, *site.home.keys.rglob("*")))


@pytest.mark.parametrize(
    ("name", "content", "why"),
    [
        ("north.example.key", PKCS1, "does not tell"),
        ("mail.private", PKCS1, "does not tell"),
        ("example.co.uk.key", PKCS1, "does not tell"),
        ("north.example.s.key", b's._domainkey IN TXT ( "v=DKIM1; p=MIGf" )', "not a private"),
        ("north.example.s.key", b"", "not a private"),
        ("north.example.taken.key", PKCS1, "another key"),
    ],
)
def test_what_cannot_be_imported_is_named_with_the_cause(site, tmp_path, name, content, why):
    create_key(site.home, "north.example", "ed25519", "taken")
    (tmp_path / name).write_bytes(content)
    with pytest.raises(HamguardError, match=why):
        store_keys(site.home, list(read_keys(tmp_path / name, "", "", POLICY["own_domains"])))
    assert len(list_keys(site.home)) == 1


def test_doctor_compares_dns_with_each_key_and_no_backup_has_one(open_site, installation, tmp_path):
    made = installation.json("dkim", "create", "north.example", "--selector", "right")
    assert (made["name"], made["value"][:18]) == ("right._domainkey.north.example", "v=DKIM1; k=rsa; p=")
    home = open_site().home
    wrong, _ = (create_key(home, "north.example", "ed25519", each) for each in ("wrong", "absent"))
    zone = [list_keys(home)[0].zone_line, f'{wrong.name}. TXT "{key_record()}"']
    with name_server("\n".join(zone)) as resolver:
        options = open_site(policy=POLICY, checks={"resolver": resolver, "seconds": 30}).options
        assert [each.state for each in examine_signing(home, options)] == [
            "ok",
            "failed",
            "warning",
            "warning",
        ]
    installation.run("backup", tmp_path / "backup")
    assert (
        b"PRIVATE"
        not in (tmp_path / "backup").read_bytes() + installation.run("dkim", "list").stdout.encode()
    )
