"""Which record speaks for a domain, and that a sender cannot make its own result unknown."""

import pytest

from hamguard_milter.admin.doctor.checks import examine_checks
from hamguard_milter.envelope import Envelope
from tests.letters import letter
from tests.milter.acts import judge
from tests.milter.checks.arriving import by_milter, fired
from tests.name_server import BROKEN, PARTNER, STRANGER, name_server, needs_nsd

pytestmark = needs_nsd

POLICIES = {
    "held.example": "p=quarantine",
    "sampled.example": "p=reject; pct=10",
    "trial.example": "p=reject; t=y",
    "early.example": "p=quarantine; t=y",
    "garbled.example": "p=reject; sp=maybe",
    "lenient.example": "p=reject; sp=none",
    "strict.example": "p=reject; aspf=s",
    "flaky.example": "p=reject",
    "named.example": "p=reject",
    "dual.example": "p=reject",
    "long.example": "p=reject",
    "unused.example": "p=none; np=reject",
    "dept.plain.example": "p=reject",
    "bank": "p=reject; psd=y",
    "open.bank": "p=none",
    "host.example": "p=reject; psd=y",
    "uni.example": "p=none",
    "law.uni.example": "p=reject; psd=n",
    "github.io": "p=reject",
    "watching.example": "p=none",
}
SENDING = "mail.strict.example", "eve.host.example", "mail.ada.host.example", "art.uni.example"
SENDING += "mail.law.uni.example", "eve.github.io", "stranger.example", "anyone.example"
RECORDS = f"""
shop.unused.example. MX 10 mail.partner.example.
loop.example. TXT "v=spf1 include:loop.example -all"
flaky.example. TXT "v=spf1 include:{BROKEN} -all"
named.example. TXT "v=spf1 ptr:partner.example -all"
long.example. TXT "v=spf1 a:x.example a:y.example a:z.example -all"
dual.example. TXT "v=spf1 mx ip6:2001:db8::/32 -all"
dual.example. MX 1 mail.partner.example.
dual.example. MX 2 mail.alumni.example.
dual.example. MX 3 mx.dual.example.
mx.dual.example. A 192.0.2.99
68.113.0.203.in-addr.arpa. PTR {BROKEN}.
_dmarc.twice.example. TXT "v=DMARC1; p=reject"
_dmarc.twice.example. TXT "v=DMARC1; p=quarantine"
watching.example. TXT "v=spf1 -all"
spf-only.example. TXT "v=spf1 -all"
"""
PASSES, JUNKED, LEFT = {"authenticated"}, {"dmarc_reject"}, set()


@pytest.fixture(scope="module")
def dns():
    policies = [f'_dmarc.{name}. TXT "v=DMARC1; {tags}"' for name, tags in POLICIES.items()]
    with name_server(
        "\n".join([RECORDS, *policies, *(f'{name}. TXT "v=spf1 +all"' for name in SENDING)])
    ) as address:
        yield {"resolver": address, "seconds": 30}


async def outcome(message, envelope, dns):
    return (PASSES | JUNKED) & await fired(message, envelope, **dns)


@pytest.mark.parametrize(
    ("author", "sender", "expected"),
    [
        ("news.partner.example", "stranger.example", JUNKED),
        ("a.b.c.d.e.f.g.h.i.j.partner.example", "stranger.example", JUNKED),
        ("held.example", "stranger.example", JUNKED),
        ("trial.example", "stranger.example", JUNKED),
        ("early.example", "stranger.example", LEFT),
        ("sampled.example", "stranger.example", LEFT),
        ("garbled.example", "stranger.example", LEFT),
        ("news.lenient.example", "lenient.example", LEFT),
        ("strict.example", "mail.strict.example", JUNKED),
        ("loop.example", "loop.example", LEFT),
        ("long.example", "long.example", JUNKED),
        ("flaky.example", "flaky.example", LEFT),
        (BROKEN, BROKEN, LEFT),
        ("partner.example", BROKEN, JUNKED),
        # np is for names that do not exist.
        ("made-up.unused.example", "stranger.example", JUNKED),
        ("shop.unused.example", "stranger.example", LEFT),
        ("unused.example", "stranger.example", LEFT),
        # The walk finds records between a domain and its organisation, and above that.
        ("mail.dept.plain.example", "stranger.example", JUNKED),
        ("first.bank", "stranger.example", JUNKED),
        ("mail.open.bank", "stranger.example", LEFT),
        # psd says where one organisation ends.
        ("ada.host.example", "eve.host.example", JUNKED),
        ("ada.host.example", "mail.ada.host.example", PASSES),
        ("exams.law.uni.example", "art.uni.example", JUNKED),
        ("exams.law.uni.example", "mail.law.uni.example", PASSES),
        ("uni.example", "art.uni.example", PASSES),
        ("ada.github.io", "eve.github.io", LEFT),
        ("ada.github.io", "stranger.example", JUNKED),
    ],
)
async def test_only_a_sure_failure_of_an_enforced_policy_is_an_offence(dns, author, sender, expected):
    assert await outcome(letter(f"a@{author}"), by_milter(STRANGER, f"a@{sender}"), dns) == expected


@pytest.mark.parametrize("helo", [BROKEN, "lame.partner.example", "[203.0.113.66]", ""])
async def test_a_helo_name_whose_dns_fails_spares_no_forgery(dns, helo):
    assert await outcome(letter(), Envelope("milter", "", (), STRANGER, helo), dns) == JUNKED


@pytest.mark.parametrize(
    ("client", "expected"), [(PARTNER, PASSES), ("203.0.113.67", JUNKED), ("203.0.113.68", JUNKED)]
)
async def test_nor_does_a_reverse_name_whose_dns_fails(dns, client, expected):
    assert await outcome(letter("a@named.example"), by_milter(client, "a@named.example"), dns) == expected


async def test_an_ipv6_client_passes_spf_behind_mail_hosts_that_have_only_ipv4(dns):
    assert await outcome(letter("a@dual.example"), by_milter("2001:db8::5", "a@dual.example"), dns) == PASSES


@pytest.mark.parametrize(
    "written",
    [
        "dana@partner.example\nFrom: x@stranger.example",
        "x@stranger.example\nfrom : dana@partner.example",
        "x@stranger.example, Dana <dana@partner.example>",
        "<x@stranger.example> <dana@partner.example>",
        f"x@{BROKEN}, dana@partner.example",
        "a@a.example, b@b.example, c@c.example, d@d.example, dana@partner.example",
        "x@stranger.example" + "\nX-Padding: and more" * 5000 + "\nFrom: dana@partner.example",
        f"({'x' * 9000}) <dana@partner.example> ({'x' * 9000})",
    ],
    ids=range(8),
)
async def test_every_domain_in_from_must_pass(dns, written):
    found = await fired(f"From: {written}\n\nHi".encode(), by_milter(STRANGER, "x@stranger.example"), **dns)
    assert found & {"dmarc_reject", "dmarc_pass", "authenticated"} == JUNKED


@pytest.mark.parametrize(
    "written",
    [
        *(f"Dana <dana@partner.example{each}>" for each in "\u200e\u2062\u2800\u3164\u202c\u0085!"),
        *("<dana@part\u00adner\u3002example>", "<dana@partner .example>", "<dana@partner.\n example>"),
        *("dana@partner .example", "x@stranger.example, dana@partner.example\u200e"),
    ],
    ids=ascii,
)
async def test_what_a_reader_does_not_see_makes_no_other_domain(dns, written):
    assert (
        await outcome(f"From: {written}\n\nHi".encode(), by_milter(STRANGER, "x@stranger.example"), dns)
        == JUNKED
    )


@pytest.mark.parametrize(
    "written",
    [
        "no@stranger.example (dana@partner.example (Dana))",
        f'"Dana, dana@partner.example, {"and more " * 40}" <no@stranger.example>',
        "dana@partner.example via Acme, Inc. <no@stranger.example>",
    ],
    ids=range(3),
)
async def test_an_address_in_a_name_or_a_comment_is_no_author(dns, written):
    found = await fired(f"From: {written}\n\nHi".encode(), by_milter(STRANGER, "no@stranger.example"), **dns)
    assert found & {"spf_pass", "dmarc_fail"} == {"spf_pass"}


async def test_a_broken_subdomain_of_the_senders_choice_is_a_failure_but_no_certainty(dns):
    found = await fired(letter(), by_milter(STRANGER, "x@lame.partner.example"), **dns)
    assert found & {"dmarc_fail", "dmarc_reject"} == {"dmarc_fail"}


@pytest.mark.parametrize("domain", ["made-up.unused.example", "partner.example"])
async def test_a_verifier_that_found_no_record_is_not_believed(dns, domain):
    message = letter(f"a@{domain}", Authentication_Results=f"mx; dmarc=none header.from={domain}")
    assert await outcome(message, by_milter(STRANGER, "x@stranger.example"), dns) == JUNKED


async def test_two_authors_whose_domains_do_not_object_are_left_to_the_model(dns):
    message = letter("x@stranger.example, y@watching.example")
    assert await outcome(message, by_milter(STRANGER, "x@stranger.example"), dns) == LEFT


async def test_the_policy_is_looked_up_if_a_verifier_does_not_state_it(dns):
    for domain, expected in ("partner.example", JUNKED), ("watching.example", LEFT):
        message = letter(f"a@{domain}", Authentication_Results=f"mx; dmarc=fail header.from={domain}")
        assert await outcome(message, by_milter(STRANGER), dns) == expected


@pytest.mark.parametrize(
    ("domain", "state", "words", "forgery"),
    [
        ("example.com", "ok", "policy in force is reject", True),
        ("held.example", "warning", "unless it seems forwarded. Your own mail may fail", True),
        ("spf-only.example", "warning", "unless its envelope sender is ours", True),
        ("watching.example", "warning", "Anyone may use the domain", False),
        ("loop.example", "warning", "the SPF record is broken", False),
        ("plain.example", "warning", "there is no SPF record. It has no DMARC record", False),
        ("lenient.example", "warning", "Anyone may use a subdomain", True),
        ("sampled.example", "warning", "in force is none, by 'v=DMARC1; p=reject; pct=10'", False),
        ("twice.example", "warning", "exactly one valid record", False),
        ("anyone.example", "warning", "SPF lets anyone send", False),
        ("flaky.example", "warning", "DNS did not give", False),
    ],
)
def test_doctor_says_what_our_own_records_allow_and_verdicts_agree(
    open_site, dns, domain, state, words, forgery
):
    site = open_site(checks=dns, policy={"own_domains": [domain]})
    _, finding = examine_checks(site.options)
    assert (finding.state, words in finding.message) == (state, True), finding
    verdict = judge(site, letter(f"ann@{domain}"), sender=f"ann@{domain}", client_address=STRANGER)
    assert (verdict.action == "junk", "HG_FORGERY" in verdict.tests) == (forgery, forgery)
