from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hamguard_learner.features.sender import Sender
from hamguard_learner.model import memory
from hamguard_learner.model.memory import Memory
from tests.learner.labelled import example, mixed, near_copy

REPORT = example(1000, True)
MEMORY = Memory().extended(mixed(200)).extended([REPORT])


def recall(reports, message):
    return reports.recall(message.features, message.digest).report


@settings(derandomize=True, deadline=None)
@given(st.integers(2000, 9000), st.integers(0, 32))
def test_a_copy_is_found_exactly_when_three_quarters_of_its_sketch_agree(key, differing):
    assert recall(MEMORY, near_copy(REPORT, key, differing)) == ((1000, True) if differing <= 8 else None)


def test_the_same_digest_is_found_whatever_the_sketch():
    assert recall(MEMORY, replace(example(5000, False), digest=REPORT.digest)) == (1000, True)


def test_the_latest_report_on_a_message_wins():
    assert recall(MEMORY.extended([replace(REPORT, spam=False)]), REPORT) == (1000, False)


def test_a_later_ham_report_rescues_look_alikes_but_not_the_reported_spam():
    reports = MEMORY.extended([near_copy(REPORT, 2000, differing=5, spam=False)])
    assert recall(reports, near_copy(REPORT, 2001, differing=1)) == (2000, False)
    assert recall(reports, REPORT) == (1000, True)


def test_only_the_latest_reports_are_kept(monkeypatch):
    monkeypatch.setattr(memory, "CAPACITY", 50)
    reports = mixed(90)
    kept = Memory().extended(reports[:60]).extended(reports[60:])
    assert [recall(kept, report) for report in reports] == [None] * 40 + [
        (r.key, r.spam) for r in reports[40:]
    ]


def sent_by(domain, verified, key, spam=False):
    copy = near_copy(REPORT, key, differing=2, spam=spam)
    return replace(copy, features=replace(copy.features, sender=Sender.of(f"a@{domain}", verified)))


def test_a_spam_report_reaches_unverified_copies_and_its_own_sender_but_no_other_verified_one():
    reports = Memory().extended([sent_by("phish.test", True, 1, spam=True)])
    assert recall(reports, sent_by("phish.test", True, 2)) == (1, True)
    assert recall(reports, sent_by("bank.example", False, 3)) == (1, True)
    assert recall(reports, sent_by("bank.example", True, 4)) is None


@pytest.mark.parametrize(("domain", "verified"), [("bank.example", False), ("phish.test", True)])
def test_a_copy_of_verified_good_mail_from_elsewhere_is_an_imitation_and_is_not_rescued(domain, verified):
    reports, copy = Memory().extended([sent_by("bank.example", True, 1)]), sent_by(domain, verified, 2)
    assert reports.recall(copy.features, copy.digest) == (None, None, True, False)
    genuine = sent_by("mail.bank.example", True, 3)
    assert reports.recall(genuine.features, genuine.digest) == ((1, False), None, False, False)
