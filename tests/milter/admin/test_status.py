"""The rates that `status` has observed, and when it withdraws the bound."""

import pytest

from hamguard_milter.admin.budget import set_budget
from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.figures.rates import percent
from tests.mail import make_message
from tests.milter.acts import deliver, learn, report

pytestmark = pytest.mark.usefixtures("trained")


def warnings(site):
    return {concern.code for concern in read_status(site).warnings}


def rescue(site, delivered, rescued):
    for n in range(delivered):
        deliver(site, make_message("ham", 1000 + n))
    for verdict in [deliver(site, make_message("spam", 1000 + n)) for n in range(rescued)]:
        report(site, verdict.id, "ham")


def test_rescues_are_counted_against_all_delivered_mail_and_not_the_part_that_is_labelled(site):
    set_budget(site.store, 0.02, site.settings.policy)
    rescue(site, delivered=100, rescued=3)
    status = read_status(site)
    assert (status.false_positives.count, status.false_positives.of, status.rescued) == (3, 103, 3)
    assert "budget_broken" not in warnings(site)


def test_a_broken_budget_withdraws_the_bound_and_tightening_does_not_restore_it(site):
    rescue(site, delivered=20, rescued=5)
    assert "budget_broken" in warnings(site)
    assert read_status(site).calibration.not_shown == "more good mail was judged spam than the budget allows"
    set_budget(site.store, 0.001, site.settings.policy)
    assert "budget_broken" not in warnings(site)
    assert "an earlier budget" in read_status(site).calibration.not_shown


def test_imported_mail_is_neither_junked_nor_caught(site):
    learn(site, range(1000, 1020))
    status = read_status(site)
    assert (status.false_positives, status.caught) == (None, None)


def test_junk_that_nobody_has_looked_at_leaves_the_rate_unknown_until_some_is_audited(open_site):
    site = open_site(feedback={"audit_rate": 1})
    for n in range(1000, 1010):
        deliver(site, make_message("ham", n))
        deliver(site, make_message("spam", n))
    assert read_status(site).false_positives is None
    for n in range(1000, 1005):
        report(site, make_message("spam", n), "spam", "admin", Channel.AUDIT)
    rate = read_status(site).false_positives
    assert (rate.rate, rate.estimated) == (0, True)
    assert rate.high > 0.2


def test_labels_for_few_of_the_recipients_withdraw_the_bound(site):
    people = [f"user-{n}@example.com" for n in range(10)]
    verdicts = [
        deliver(site, make_message("ham", 1000 + n), recipients=(people[n % 10],)) for n in range(100)
    ]
    report(site, verdicts[0].id, "ham", people[0], Channel.SYNC)
    assert "few_recipients" in warnings(site)
    assert read_status(site).calibration.bound == 1
    for person, verdict in zip(people[:6], verdicts, strict=False):
        report(site, verdict.id, "ham", person, Channel.SYNC)
    assert "few_recipients" not in warnings(site)


def test_no_warning_quotes_a_bound_that_is_withdrawn_and_the_reason_comes_first(site):
    bound = percent(read_status(site).calibration.bound)
    rescue(site, delivered=20, rescued=5)
    status = read_status(site)
    assert status.warnings[0].code == "budget_broken"
    assert not any(bound in concern.message for concern in status.warnings)
