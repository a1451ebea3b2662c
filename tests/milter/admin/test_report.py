from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.budget import note_budgets, set_budget
from hamguard_milter.admin.report.figures import Span, read_report
from hamguard_milter.admin.report.layout import Layout
from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.retrain.observed import Judged
from hamguard_store.records import Labelled, Tally
from tests.mail import make_message
from tests.milter.acts import BOB, deliver, later, report

ZED = "zed@two.example"


def week(site, domain=""):
    return read_report(site, Span.of(site.store.now()), domain)


def traffic(site, user, first, *, ham, rescued):
    for n in range(first, first + ham):
        deliver(site, make_message("ham", n), recipients=(user,))
    for n in range(first, first + rescued):
        report(site, deliver(site, make_message("spam", n), recipients=(user,)).id, "ham", user)


def test_it_counts_each_domain_in_the_range_and_gives_rescues_without_a_rate(trained, open_either):
    site = open_either(domains={"two.example": {"max_fpr": 0.4}})
    traffic(later(site, days=-9), BOB, 1000, ham=2, rescued=0)
    deliver(site, make_message("spam", 990))
    traffic(site, ZED, 900, ham=4, rescued=1)
    traffic(site, BOB, 950, ham=2, rescued=1)
    deliver(site, b"Subject: Out\r\n\r\nHello", login="bob")
    found = week(site)
    assert (found.messages, found.junked, found.rescued, found.false_positives) == (9, 3, 2, None)
    assert [(each.domain, each.messages, each.rescued, each.budget_outcome) for each in found.domains] == [
        ("two.example", 5, 1, "unknown"),
        ("example.com", 4, 1, "broken"),
    ]
    assert week(site, "TWO.example").messages == 5
    assert read_report(site, Span.of(site.store.now(), 10)).messages == 11
    layout = Layout.of(found)
    assert all("The budget of 0.2% was broken." in each for each in (layout.as_text(), layout.as_page()))


def test_mail_is_held_to_the_budget_that_it_was_judged_under(trained, open_either):
    site = open_either()
    note_budgets(later(site, days=-5).store, site.options)
    traffic(later(site, days=-4), BOB, 900, ham=4, rescued=2)
    set_budget(later(site, days=-3).store, 0.5, site.settings.policy)
    traffic(later(site, days=-2), BOB, 950, ham=4, rescued=1)
    assert [(each.max_fpr, each.outcome) for each in week(site).budgets] == [
        (0.002, "broken"),
        (0.5, "unknown"),
    ]
    edited = open_either(policy={"max_fpr": 0.001})
    note_budgets(edited.store, edited.options)
    assert read_status(edited).budget_outcome == "unknown"
    assert week(edited).budget_outcome == "broken"


def test_the_command_gives_text_json_or_a_page(trained, site, installation):
    traffic(site, "x@<b>.example", 900, ham=1, rescued=0)
    today = site.store.now().astimezone().date()
    assert installation.json("report", "--from", today, "--to", today)["messages"] == 1
    assert "kept for 30 days" in installation.run("report", "--days", 90).stdout
    assert "&lt;b&gt;.example" in installation.run("report", "--html").stdout


@pytest.mark.parametrize(
    "typed",
    [
        (0, "", ""),
        (10**9, "", ""),
        (None, "31/01/2030", ""),
        (None, "2030-02-02", "2030-02-01"),
        (None, "", "0001-01-01"),
    ],
)
def test_a_range_that_makes_no_sense_is_refused(typed):
    with pytest.raises(HamguardError):
        Span.of(datetime(2030, 6, 1, tzinfo=UTC), *typed)


def test_the_last_day_is_included():
    span = Span.of(datetime(2030, 6, 1, tzinfo=UTC), None, "2030-01-01", "2030-01-31")
    assert span.end - span.start == timedelta(31)


@pytest.mark.parametrize("confirming", [0, 0.05, 0.9])
def test_users_who_answer_only_to_rescue_do_not_bias_the_estimate(confirming):
    chance, estimates, covered = np.random.default_rng(0), [], 0
    for _ in range(60):
        ham = np.arange(2000) < 60
        by_user = chance.random(2000) < np.where(ham, 0.6, confirming)
        by_audit = (chance.random(2000) < 0.1) & ~by_user
        groups = [
            Labelled(Tally.SPAM, "ham" if ham[n] else "spam", False, channel, 1.0, n, 1)
            for channel, answered in (("digest", by_user), ("audit", by_audit))
            for n in np.flatnonzero(answered)
        ]
        estimates.append(found := Judged(2000, groups).estimate("ham"))
        covered += found.low <= 60 <= found.high
    assert covered >= 55
    assert np.mean([each.point for each in estimates]) == pytest.approx(60, rel=0.1)
