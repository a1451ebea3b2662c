"""Labels, from report to erasure, on both databases."""

import pytest
from sqlalchemy import func, select

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.expiry import expire
from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.record import Outcome
from hamguard_milter.feedback.reporters import forget, trust
from hamguard_milter.feedback.review import stored_message, waiting
from hamguard_milter.filter.headers import stamp
from hamguard_store import tables
from tests.mail import make_message
from tests.milter.acts import BOB, deliver, label_counts, later, learn, report, sample

MESSAGE = make_message("ham", 1)


@pytest.fixture
def site(open_site, store_url):
    return open_site(store={"url": store_url}, feedback={"reporter_cap": 5, "audit_rate": 0})


def rows(site, table):
    with site.store.reading() as db:
        return db.scalar(select(func.count()).select_from(table))


def test_a_message_reported_twice_has_one_label_and_the_latest_wins(site):
    outcomes = [report(site, MESSAGE, label) for label in ("spam", "spam", "ham")]
    assert outcomes == [Outcome.NEW, Outcome.REPEATED, Outcome.CHANGED]
    assert label_counts(site) == {"ham": 1, "spam": 0}


def test_a_copy_from_a_mailbox_is_the_delivered_message(site):
    verdict = deliver(site, MESSAGE)
    added = b"From a@b Thu Jan  1 00:00:00 2026\nDelivered-To: bob\nReceived: by mx\nStatus: RO\n"
    assert report(site, added + stamp(MESSAGE, verdict).replace(b"\r\n", b"\n"), "spam") is Outcome.NEW
    assert report(site, verdict.id, "spam") is Outcome.REPEATED
    assert sample(site, MESSAGE).verdict_id == verdict.id


def test_messages_that_share_a_message_id_are_two(site):
    report(site, MESSAGE, "ham")
    assert report(site, MESSAGE + b"And one more thing.\r\n", "ham") is Outcome.NEW


def test_a_withdrawn_label_is_gone(site):
    report(site, MESSAGE, "spam")
    assert report(site, MESSAGE, None) is Outcome.CHANGED
    assert label_counts(site) == {"ham": 0, "spam": 0}


def test_users_who_disagree_leave_it_ham_and_disputed_until_reviewed(site):
    report(site, MESSAGE, "ham", "ann")
    assert report(site, MESSAGE, "spam", "ben") is Outcome.OUTVOTED
    (disputed,) = waiting(site.store, "disputed", 10)
    assert disputed.label == "ham"

    report(site, disputed.sample, "spam", "admin", Channel.REVIEW)
    assert report(site, MESSAGE, "ham", "cat") is Outcome.OUTVOTED
    assert waiting(site.store, "disputed", 10) == []
    assert sample(site, MESSAGE).confirmed


def test_undoing_a_review_brings_back_the_label_imported_under_the_same_name(site):
    learn(site, [1], ["ham"])
    report(site, MESSAGE, "spam", "admin", Channel.REVIEW)
    assert report(site, MESSAGE, None, "admin", Channel.REVIEW) is Outcome.CHANGED
    assert (sample(site, MESSAGE).label, sample(site, MESSAGE).confirmed) == ("ham", False)


def test_a_user_can_correct_an_import_and_the_administrator_can_insist(site):
    learn(site, [1], ["ham"])
    assert report(site, MESSAGE, "spam") is Outcome.CHANGED
    assert learn(site, [1], ["ham"]) == [Outcome.CHANGED]


def test_a_reporter_over_the_cap_is_held_whole_until_trusted(site):
    learn(site, range(8), ["ham"])
    outcomes = [report(site, make_message("ham", n), "spam", "Mallory") for n in range(8)]
    assert outcomes == [Outcome.CHANGED] * 5 + [Outcome.HELD] * 3
    assert label_counts(site) == {"ham": 8, "spam": 0}
    assert read_status(site).held == {"mallory": 8}
    assert report(later(site, days=8), make_message("spam", 1), "spam", "mallory") is Outcome.NEW

    assert trust(site.store, "mallory") == 8
    assert label_counts(site) == {"ham": 0, "spam": 9}


def test_forgetting_a_reporter_restores_what_others_said(site):
    learn(site, [1], ["ham"])
    report(site, MESSAGE, "spam")
    report(site, make_message("spam", 2), "spam")
    assert forget(site.store, BOB.upper()).labels == 2
    assert label_counts(site) == {"ham": 1, "spam": 0}


def test_erasing_a_user_leaves_none_of_their_mail_and_all_of_the_others(site):
    other = make_message("ham", 2)
    deliver(site, MESSAGE, recipients=("B_b+lists@example.com",))
    deliver(site, other)
    for message in MESSAGE, other:
        report(site, message, "ham", "admin", Channel.IMPORT)
    key = sample(site, MESSAGE).id

    gone = forget(site.store, "b_b@example.com", erase_mail=True)
    assert (gone.verdicts, gone.samples) == (1, 1)
    assert sample(site, MESSAGE) is None
    assert rows(site, tables.verdict_features) == rows(site, tables.sample_contents) == 1
    assert stored_message(site.store, sample(site, other).id) == other
    with pytest.raises(HamguardError, match="no sample"):
        report(site, key, "ham")


def test_each_kind_of_data_expires_in_its_own_time(site):
    verdict = deliver(site, MESSAGE)
    report(site, MESSAGE, "ham")
    expire(later(site, days=29).store, site.settings.store)
    assert rows(site, tables.verdicts) == 1

    expire(later(site, days=31).store, site.settings.store)
    assert rows(site, tables.verdicts) == rows(site, tables.verdict_features) == 0
    with pytest.raises(HamguardError, match="expired"):
        report(site, verdict.id, "spam")
    assert stored_message(site.store, sample(site, MESSAGE).id) == MESSAGE

    expire(later(site, days=366).store, site.settings.store)
    with pytest.raises(HamguardError, match="No message is stored"):
        stored_message(site.store, sample(site, MESSAGE).id)
    assert label_counts(site)["ham"] == 1

    expire(later(site, days=731).store, site.settings.store)
    assert rows(site, tables.samples) == rows(site, tables.labels) == 0


def test_only_labelled_and_audited_mail_is_stored_and_the_audit_has_a_daily_limit(site, open_site, store_url):
    deliver(site, MESSAGE)
    assert rows(site, tables.samples) == 0

    auditing = open_site(store={"url": store_url}, feedback={"audit_rate": 1, "audit_per_day": 2})
    deliver(auditing, make_message("ham", 9), login=BOB, recipients=("dan@far.example",))
    for n in range(2, 6):
        deliver(auditing, make_message("ham", n))
    drawn = [stored_message(site.store, row.sample) for row in waiting(site.store, "audit", 10)]
    assert drawn == [make_message("ham", 3), make_message("ham", 2)]
    assert label_counts(site) == {"ham": 0, "spam": 0}


def test_a_name_that_is_not_utf_8_can_be_forgotten(site):
    assert forget(site.store, "j\udcf6rg@example.com", erase_mail=True).samples == 0
