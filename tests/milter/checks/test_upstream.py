"""Results that a verifier before us wrote."""

import pytest

from tests.letters import letter
from tests.milter.checks.arriving import fired, signals

SIGNED = "mx; dkim=pass header.d=partner.example"


def checked(*results):
    return "".join(f"Authentication-Results: {each}\r\n" for each in results).encode() + letter()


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
    ("policy", "rejects"),
    [
        ("(p=reject dis=none)", True),
        ("(policy=reject)", True),
        ("(p=quarantine sp=reject)", False),
        ("", False),
    ],
)
async def test_the_domains_policy_is_read_from_a_failure(policy, rejects):
    found = await fired(checked(f"mx; dmarc=fail {policy} header.from=partner.example"))
    assert ("dmarc_fail" in found, "dmarc_reject" in found) == (True, rejects)
