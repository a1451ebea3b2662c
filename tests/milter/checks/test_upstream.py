import pytest

from hamguard_learner.mail.message import read_mail
from hamguard_milter.checks.upstream import upstream_results
from hamguard_milter.envelope import Envelope


@pytest.mark.parametrize(
    ("results", "signals"),
    [
        ("mx; dmarc=pass header.from=example.org", {"dmarc_pass": 1, "authenticated": 1}),
        (
            "mx; spf=pass smtp.mailfrom=other.test; dmarc=fail",
            {"spf_pass": 1, "dmarc_pass": 0, "authenticated": 0},
        ),
        (
            "mx; dkim=pass header.d=example.org; dkim=fail header.d=a.test",
            {"dkim_pass": 1, "authenticated": 1},
        ),
        ("mx; spf=softfail; dkim=temperror", {"spf_pass": 0, "authenticated": 0}),
        ("mx; spf=temperror", {}),
        ("mx; none", {}),
        ("forger; dmarc=pass header.from=example.org", {}),
    ],
)
async def test_a_result_that_is_not_known_is_absent_and_not_zero(results, signals):
    mail = read_mail(f"Authentication-Results: {results}\nFrom: ada@example.org\n\n".encode(), "mx")
    assert await upstream_results(mail, Envelope()) == signals
