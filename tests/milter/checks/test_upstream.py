"""Results that a verifier before us wrote."""

import pytest

from tests.letters import letter
from tests.milter.checks.arriving import by_milter, fired, signals
from tests.name_server import PARTNER, STRANGER

SIGNED = "mx; dkim=pass header.d=partner.example"


def checked(*results, author="dana@partner.example"):
    return "".join(f"Authentication-Results: {each}\r\n" for each in results).encode() + letter(author)


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        (
            "mx; dmarc=pass header.from=partner.example",
            {"dmarc_pass": 1, "dmarc_fail": 0, "authenticated": 1},
        ),
        (
            "mx; spf=softfail; dkim=none",
            dict.fromkeys(["spf_pass", "spf_fail", "dkim_pass", "dkim_fail", "authenticated"], 0),
        ),
        ("mx; spf=softfail; dkim=temperror", {"spf_pass": 0, "spf_fail": 0}),
        ("mx; spf=temperror", {}),
        ("mx; none", {}),
        ("forger; dmarc=pass header.from=partner.example", {}),
    ],
)
async def test_a_result_that_is_not_known_is_absent_and_not_zero(results, expected):
    assert await signals(checked(results)) == expected


@pytest.mark.parametrize("server", ["mx", "MX/4F2A19"])
async def test_every_field_with_our_id_counts(server):
    message = checked(f"{server}; dmarc=none header.from=partner.example", SIGNED.replace("mx", server))
    assert await fired(message) == {"dkim_pass", "authenticated"}


async def test_a_lower_field_cannot_overrule_our_verifier():
    assert await fired(checked("mx; dkim=fail header.d=partner.example", SIGNED)) == {"dkim_fail"}


@pytest.mark.parametrize(
    ("domain", "policy", "junked"),
    [
        ("partner.example", "(p=reject dis=none)", True),
        ("partner.example", "(policy=reject)", True),
        ("partner.example", "(p=QUARANTINE sp=NONE dis=NONE)", True),
        ("partner.example", "action=oreject", True),
        ("partner.example", "policy.dmarc=quarantine", True),
        ("partner.example", "(p=none sp=reject)", False),
        ("partner.example", "(p=reject pct=10)", False),
        ("partner.example", "action=pct.reject", False),
        ("partner.example", "", False),
        ("news.partner.example", "(p=REJECT sp=NONE dis=NONE)", False),
        ("news.partner.example", "(p=REJECT,sp=NONE)", False),
        ("news.partner.example", "(p=NONE sp=REJECT dis=REJECT)", True),
        ("news.partner.example", "(p=reject)", True),
    ],
)
async def test_the_domains_policy_is_read_from_a_failure(domain, policy, junked):
    found = await fired(checked(f"mx; dmarc=fail {policy} header.from={domain}", author=f"dana@{domain}"))
    assert ("dmarc_fail" in found, "dmarc_reject" in found) == (True, junked)


@pytest.mark.parametrize(
    ("spf", "sender", "junked"),
    [
        ("tempfail smtp.mailfrom=partner.example", "dana@partner.example", False),
        ("temperror", "dana@partner.example", False),
        ("tempfail smtp.mailfrom=stranger.example", "x@stranger.example", True),
        ("tempfail", "x@stranger.example", True),
        ("tempfail smtp.helo=mail.partner.example", "", True),
    ],
)
async def test_a_lookup_that_did_not_finish_spares_mail_only_if_it_could_have_passed(spf, sender, junked):
    message = checked(f"mx; spf={spf}; dmarc=fail (p=reject) header.from=partner.example")
    assert ("dmarc_reject" in await fired(message, by_milter(STRANGER, sender))) == junked


@pytest.mark.parametrize("empty", ["", "smtp.mailfrom=<> ", 'smtp.mailfrom="" ', "smtp.mailfrom= "])
async def test_a_helo_name_vouches_only_for_mail_with_no_envelope_sender(empty):
    message = checked(f"mx; spf=pass {empty}smtp.helo=mail.partner.example")
    assert "authenticated" in await fired(message, by_milter(PARTNER, ""))
    assert "authenticated" not in await fired(message, by_milter(PARTNER, "x@stranger.example"))


async def test_a_result_for_the_helo_name_does_not_hide_the_one_for_the_sender():
    message = checked("mx; spf=none smtp.helo=mail.example", "mx; spf=pass smtp.mailfrom=partner.example")
    assert "authenticated" in await fired(message, by_milter(PARTNER))


@pytest.mark.parametrize("stated", ["bücher.example", "BÜCHER.example", "xn--bcher-kva.example"])
@pytest.mark.parametrize("author", ["bücher.example", "xn--bcher-kva.example"])
async def test_a_domain_is_the_same_in_either_spelling(stated, author):
    message = f"Authentication-Results: mx; dkim=pass header.d={stated}\nFrom: ann@{author}\n\nHi".encode()
    assert "authenticated" in await fired(message)


async def test_a_pass_by_sha1_authenticates_nobody():
    assert await fired(checked(f"{SIGNED} header.a=rsa-sha1; dmarc=pass")) == set()


@pytest.mark.parametrize(
    ("domain", "junked"),
    [("part\u00adner.example", True), ("partner。example", True), ("bücher.example", False)],
)
async def test_a_domain_that_is_disguised_from_the_verifier_has_not_been_checked(domain, junked):
    message = f"Authentication-Results: mx; dmarc=none header.from={domain}\nFrom: ann@{domain}\n\nHi"
    assert ("dmarc_reject" in await fired(message.encode())) == junked


async def test_many_signatures_do_not_push_the_verdict_out():
    padding = "".join(f"dkim=fail header.d=d{n}.example; " for n in range(50))
    assert "dmarc_reject" in await fired(checked(f"mx; {padding}dmarc=fail (p=reject)"))


@pytest.mark.parametrize(
    ("written", "junked"),
    [
        ("x@stranger.example\nFrom: accounts@bank.example", True),
        ("accounts@bank.example, x@stranger.example", True),
        ("x@stranger.example <accounts@bank.example>", True),
        ("x@stranger.example\n" + "From: x@stranger.example\n" * 30 + "From: accounts@bank.example", True),
        ("accounts@bank.example via Forms <x@stranger.example>", False),
        ('"Berg, Ann (ann@bank.example)" <x@stranger.example>', False),
        ("x@stranger.example, y@stranger.example", False),
    ],
    ids=range(7),
)
async def test_having_another_domain_checked_instead_is_no_way_round_dmarc(written, junked):
    results = "mx; spf=pass smtp.mailfrom=stranger.example; dmarc=pass header.from=stranger.example"
    found = await fired(f"Authentication-Results: {results}\nFrom: {written}\n\nHello".encode())
    assert ("dmarc_reject" in found, "dmarc_pass" in found) == (junked, not junked)
