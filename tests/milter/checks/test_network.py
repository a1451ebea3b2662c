"""The checks that ask DNS, against a real server."""

import asyncio
import socket

import pytest

from hamguard_milter.admin.doctor.checks import examine_checks
from hamguard_milter.checks.authentication import Authentication
from hamguard_milter.checks.runner import Checks
from hamguard_milter.envelope import Envelope
from tests.letters import TEXT, letter
from tests.milter.checks.arriving import arrival, by_milter, fired, signals
from tests.name_server import BROKEN, PARTNER, STRANGER, name_server, needs_nsd, signed

pytestmark = needs_nsd

RECORDS = f"""
2.0.0.127.ips.example. A 127.0.0.2
66.113.0.203.ips.example. A 127.0.0.4
6.{"0." * 23}8.b.d.0.1.0.0.2.ips.example. A 127.0.0.4
test.links.example. A 127.0.1.2
pills.example.links.example. A 127.0.1.2
*.refusing.example. A 127.255.255.254
*.parked.example. A 198.51.100.80
*.everything.example. A 127.0.0.2
66.113.0.203.in-addr.arpa. PTR mail.partner.example.
dbl.example.links.example. A 127.0.1.103
tracker.example.links.example. A 127.0.0.32
tracked-phish.example.links.example. A 127.0.0.40
numeric.example.links.example. A 127.0.1.255
"""
WITH_LINK = letter(text=f"{TEXT}https://www.shop.pills.example/buy\n")


@pytest.fixture(scope="module")
def dns():
    with name_server(RECORDS) as address:
        yield {"resolver": address, "seconds": 30}


@pytest.fixture
def silent():
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        yield "{}:{}".format(*server.getsockname())


async def test_honest_mail_passes_everything(dns):
    found = await fired(signed(letter(), "partner.example"), by_milter(PARTNER), **dns)
    assert found == {"spf_pass", "dkim_pass", "dmarc_pass", "authenticated"}


async def test_a_forgery_fails_everything(dns):
    found = await fired(signed(letter(), "partner.example") + b"Pay here.\r\n", by_milter(STRANGER), **dns)
    assert found == {"spf_fail", "dkim_fail", "dmarc_fail", "dmarc_reject", "no_reverse_dns"}


async def test_a_signature_authenticates_only_its_own_domain_even_without_dmarc(dns):
    envelope = by_milter(STRANGER, "dana@plain.example")
    assert "authenticated" in await fired(
        signed(letter("dana@plain.example"), "plain.example"), envelope, **dns
    )
    assert "authenticated" not in await fired(signed(letter(), "plain.example"), envelope, **dns)


async def test_with_no_envelope_spf_is_checked_from_the_header(dns):
    trace = f"Return-Path: <dana@partner.example>\r\nReceived: from a (a [{PARTNER}]) by mx with ESMTP\r\n"
    assert "spf_pass" in await fired(trace.encode() + letter(), Envelope("spamd"), **dns)
    assert await fired(letter(), Envelope("spamd"), **dns) == set()


@pytest.mark.parametrize(
    ("client", "listed"), [(STRANGER, 1), ("2001:db8::6", 1), (PARTNER, 0), ("10.1.1.1", None)]
)
async def test_a_client_is_looked_up_unless_its_address_is_private(dns, client, listed):
    assert (await signals(letter(), by_milter(client), ip_lists=("ips.example",), **dns)).get(
        "ip_listed"
    ) == listed


async def test_a_links_registered_domain_is_looked_up(dns):
    options = {"domain_lists": (BROKEN, "links.example"), **dns}
    assert (await signals(WITH_LINK, by_milter(PARTNER), **options))["domain_listed"] == 1
    assert (await signals(letter(), by_milter(PARTNER), **options))["domain_listed"] == 0


@pytest.mark.parametrize(
    ("hosts", "listed", "weak"),
    [
        (["dbl.example"], 0, 1),
        (["tracker.example"], 0, 1),
        (["tracked-phish.example"], 1, 0),
        (["tracker.example", "pills.example"], 1, 0),
        (["numeric.example"], None, None),
        (["numeric.example", "pills.example"], 1, 0),
    ],
)
async def test_an_error_code_is_no_listing_and_a_weak_one_is_a_signal_apart(dns, hosts, listed, weak):
    message = letter(text=TEXT + "".join(f"https://{host}/x\n" for host in hosts))
    found = await signals(message, by_milter(PARTNER), domain_lists=("links.example",), **dns)
    assert (found.get("domain_listed"), found.get("weak_listing")) == (listed, weak)


def test_a_weak_listing_adds_less_to_the_score(open_site, dns):
    def score(host, **lists):
        message = letter(text=f"{TEXT}https://{host}/x\n")
        return open_site(checks=dns | lists).pipeline().classify_now(message, Envelope()).verdict.score

    weak, strong = (
        score(host, domain_lists=["links.example"]) - score(host) for host in ("dbl.example", "pills.example")
    )
    assert 0 < 4 * weak < strong


@pytest.mark.parametrize(
    ("zone", "cause"),
    [
        ("refusing.example", "error code"),
        ("parked.example", "outside 127.0.0.0/8"),
        ("everything.example", "lists everything"),
        (BROKEN, "SERVFAIL"),
    ],
)
def test_a_faulty_list_lists_nothing_and_doctor_says_why(open_site, dns, zone, cause):
    found = asyncio.run(
        signals(WITH_LINK, by_milter(STRANGER), ip_lists=(zone,), domain_lists=(zone,), **dns)
    )
    assert found.keys().isdisjoint({"ip_listed", "domain_listed"})
    resolver, sound, faulty = examine_checks(
        open_site(checks={"ip_lists": ["ips.example", zone], **dns}).options
    )
    assert (resolver.state, sound.state, faulty.state) == ("ok", "ok", "failed")
    assert cause in faulty.message


async def test_answers_are_remembered():
    with name_server() as address:
        arrived = arrival(
            signed(letter(), "partner.example"), by_milter(PARTNER), resolver=address, seconds=30
        )
        checks = Checks([Authentication(arrived.options)])
        first = await checks.message(arrived)
    assert first.signals["dmarc_pass"] == 1
    assert await checks.message(arrived) == first


def test_a_silent_resolver_junks_nothing_and_doctor_says_so(open_site, silent):
    checks = {"resolver": silent, "seconds": 0.2, "ip_lists": ["ips.example"]}
    site = open_site(checks=checks, policy={"own_domains": ["example.com"]})
    message = signed(letter("boss@example.com"), "example.com")
    classified = site.pipeline().classify_now(message, by_milter(STRANGER, "boss@example.com"))
    assert (classified.verdict.action, classified.verdict.tests) == ("deliver", ("HG_STARTER",))
    assert [each.state for each in examine_checks(site.options)] == ["failed"]


async def test_other_mail_is_classified_while_a_lookup_waits(open_site, silent):
    pipeline = open_site(checks={"resolver": silent, "seconds": 60}).pipeline()
    slow = asyncio.create_task(pipeline.classify(letter(), by_milter(PARTNER)))
    await asyncio.sleep(0.05)
    assert (await pipeline.classify(letter(), Envelope(login="bob"))).verdict.reason == "outgoing"
    assert (
        await pipeline.classify(b"Subject: Minutes\r\n\r\nSee you.", Envelope())
    ).verdict.reason == "starter"
    assert slow.cancel()
