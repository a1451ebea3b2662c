"""What is junked with no labels, and counted apart from the model's verdicts."""

import pytest

from hamguard_learner.mail.body import GTUBE
from hamguard_milter.admin.sender_rules import add_rule
from hamguard_milter.admin.status.observations import Ruled
from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.checks.own_domains import imitated_domain, is_hosted, misspelt_domain
from tests.letters import PROGRAM, letter
from tests.milter.acts import BOB, deliver, judge, report

POLICY = {"own_domains": ["northwind.example"], "authserv_id": "mx"}
PASSED = "mx; dmarc=pass"
OFFENDING = {
    "gtube": letter(text=GTUBE),
    "executable": letter(files={"drawings.pdf.exe": PROGRAM}, Authentication_Results=PASSED),
    "excessive": b"X-Junk: a\r\n" * 20_000 + letter(),
    "dmarc_reject": letter(Authentication_Results="mx; dmarc=fail (p=reject)"),
    "forgery": letter(
        "boss@northwind.example", Authentication_Results="mx; spf=fail smtp.mailfrom=northwind.example"
    ),
    "lookalike": letter("boss@northwlnd.example", Authentication_Results=PASSED),
}


@pytest.mark.parametrize("offence", OFFENDING)
def test_each_offence_is_junked_by_default_and_can_be_refused_or_let_through(open_site, offence):
    def outcome(may_reject=True, **policy):
        site = open_site(policy=POLICY | policy, model={"starter": False})
        verdict = judge(site, OFFENDING[offence], may_reject=may_reject)
        return verdict.action, verdict.reason

    assert outcome() == ("junk", "policy")
    assert outcome(**{offence: "reject"}) == ("reject", "policy")
    assert outcome(may_reject=False, **{offence: "reject"}) == ("junk", "policy")
    assert outcome(**{offence: "off"}) == ("deliver", "untrained")
    assert outcome(shadow=True, **{offence: "reject"}) == ("deliver", "policy")


@pytest.mark.parametrize(
    "host",
    [
        *("northwlnd.com", "n0rthwind.net", "northvvind.com", "northwind-com.net"),
        *("northwind.corn", "northwind.com-login.example", "northwind.c\u03bfm".encode("idna").decode()),
        *("northwind.com.login.example", "n\u043erthwind.com".encode("idna").decode()),
    ],
)
def test_a_look_alike_is_known(host):
    assert imitated_domain(host, ("northwind.com",)) == "northwind.com"


@pytest.mark.parametrize(
    "host",
    [
        "northwind.com",
        "mail.northwind.com",
        "northwind.de",
        "northwind.com.au",
        "southwind.com",
        "abd.com",
        "",
    ],
)
def test_namesakes_and_short_names_are_no_look_alikes(host):
    ours = "northwind.com", "abc.com"
    assert is_hosted(host, ours) or imitated_domain(host, ours) == misspelt_domain(host, ours) == ""


@pytest.mark.parametrize("host", ["nortwhind.com", "north-wind.com", "northwind.co", "muller.com"])
def test_a_domain_one_letter_from_ours_is_junked_only_if_more_speaks_against_it(open_site, host):
    site = open_site(policy=POLICY | {"own_domains": ["northwind.com", "miller.com"]})
    deliver(site, letter("Ann Berg <ann@northwind.com>"), sender="ann@northwind.com", login="ann")

    def outcome(name, results):
        verdict = judge(site, letter(f"{name} <post@{host}>", Authentication_Results=results))
        assert "HG_SIMILAR_DOMAIN" in verdict.tests
        return verdict.action, verdict.reason

    assert outcome("Ole Lund", PASSED) == outcome("Ole Lund", "mx; none") == ("deliver", "starter")
    assert outcome("Ann Berg", PASSED) == outcome("Ole Lund", "mx; spf=fail") == ("junk", "policy")


@pytest.mark.parametrize(
    "results",
    [
        "spf=permerror smtp.mailfrom=northwind.example; dkim=none; dmarc=none",
        "spf=none smtp.mailfrom=northwind.example",
        "spf=softfail smtp.mailfrom=northwind.example",
        "spf=tempfail smtp.mailfrom=northwind.example",
        "spf=fail smtp.mailfrom=northwind.example; dmarc=fail (p=none)",
        "spf=pass smtp.mailfrom=calendar.example; dkim=pass header.d=calendar.example; dmarc=fail (p=none)",
        "spf=fail smtp.mailfrom=forms.example; dmarc=none",
    ],
)
def test_mail_in_our_name_is_no_forgery_unless_our_own_records_disown_it(open_site, results):
    message = letter("ann@northwind.example", Authentication_Results=f"mx; {results}")
    verdict = judge(open_site(policy=POLICY), message)
    assert (verdict.action, "HG_FORGERY" in verdict.tests) == ("deliver", False)
    assert ("HG_UNVERIFIED_OWN" in verdict.tests) == ("tempfail" not in results)


def test_a_domain_that_asks_for_quarantine_is_never_refused(open_site):
    site = open_site(policy=POLICY | {"dmarc_reject": "reject"})
    verdict = judge(site, letter(Authentication_Results="mx; dmarc=fail (p=quarantine)"), may_reject=True)
    assert (verdict.action, verdict.reason, "quarantined" in verdict.detail) == ("junk", "policy", True)


def test_our_own_domain_is_no_forgery_while_nothing_verifies_it(open_site):
    assert judge(open_site(policy=POLICY), letter("boss@northwind.example")).action == "deliver"


def test_allowing_a_sender_lifts_a_look_alike_but_not_a_program(open_site):
    site = open_site(policy=POLICY)
    for sender in "northwlnd.example", "partner.example":
        add_rule(site.store, "allow", sender)
    assert judge(site, OFFENDING["lookalike"]).reason == "allowed"
    assert judge(site, OFFENDING["executable"]).reason == "policy"
    add_rule(site.store, "allow", "partner.example", "", {"signal": ["executable"]})
    assert judge(site, OFFENDING["executable"]).reason == "allowed"


def test_an_exempt_recipient_gets_everything(open_site):
    site = open_site(policy={"exempt": ["Postmaster@"], "gtube": "reject"})
    verdict = judge(
        site, OFFENDING["gtube"], recipients=("postmaster@example.com", BOB), way_in="smtp", may_reject=True
    )
    assert (verdict.for_recipient("postmaster@example.com").action, verdict.for_recipient(BOB).action) == (
        "deliver",
        "junk",
    )


def test_a_rescue_from_the_policy_does_not_count_against_the_budget(trained, site):
    for n in range(10):
        message = letter(text=f"Build {n}.", files={"tool.exe": PROGRAM})
        assert deliver(site, message).reason == "policy"
        report(site, message, "ham")
    status = read_status(site)
    assert (status.ruled, status.rescued) == (Ruled(junked=10, rescued=10), 0)
    assert "budget_broken" not in {each.code for each in status.warnings}


@pytest.mark.parametrize("policy", ["none", "reject"])
def test_rules_can_junk_all_unverified_mail_in_our_name_but_the_scanners(open_site, policy):
    site = open_site(policy=POLICY)
    add_rule(site.store, "block", "northwind.example", "", {"signal": ["not authenticated"]})
    add_rule(site.store, "allow", "northwind.example", "", {"network": ["198.51.100.0/24"]})
    message = letter("ann@northwind.example", Authentication_Results=f"mx; dmarc=fail (p={policy})")
    actions = [judge(site, message, client_address=each).action for each in ("198.51.100.9", "203.0.113.9")]
    assert actions == ["deliver", "junk"]
