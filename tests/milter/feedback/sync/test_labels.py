"""What a user's handling of a message teaches."""

from datetime import UTC, datetime
from email.utils import format_datetime

import pytest

from hamguard_milter.envelope import Envelope
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.record import Outcome, Report
from hamguard_milter.server.pipe import judge_once
from hamguard_store.queries.learning import labels
from tests.mail import make_message
from tests.mailboxes import JUNKED_BY_ANOTHER, JUNKED_BY_US, PASSED_BY_US, Maildir, label_of
from tests.milter.acts import later, sample, sync

HAM, SPAM = make_message("ham", 900), make_message("spam", 900)


@pytest.fixture
def box(tmp_path):
    return Maildir(tmp_path / "alice")


def run(site, box):
    (synced,) = sync(site, [box.path])
    assert not synced.problems
    return synced


@pytest.mark.parametrize(
    ("headers", "folder", "flags", "label"),
    [
        (b"", "INBOX", "S", "ham"),
        (b"", "INBOX", "R", "ham"),
        (b"", "INBOX", "", None),
        (b"", "INBOX", "ST", None),
        (b"", "INBOX", "DS", None),
        (b"", "Projects.Garden", "S", "ham"),
        (b"", "Junk", "", "spam"),
        (b"", "Junk", "S", "spam"),
        (b"", "Trash", "S", None),
        (b"", "Sent", "S", None),
        (b"", "Drafts", "S", None),
        (b"", "INBOX", "Sa", "spam"),
        (b"", "Junk", "b", "ham"),
        (b"", "INBOX", "ab", None),
        (JUNKED_BY_US, "Junk", "", None),
        (JUNKED_BY_US, "Junk", "a", None),
        (JUNKED_BY_US, "Junk", "S", "spam"),
        (JUNKED_BY_US, "INBOX", "", None),
        (JUNKED_BY_US, "INBOX", "S", "ham"),
        (PASSED_BY_US, "Junk", "", "spam"),
        (JUNKED_BY_ANOTHER, "Junk", "", "spam"),
        (JUNKED_BY_ANOTHER + b"X-Hamguard: id=a; model=none; reason=untrained\r\n", "Junk", "", "spam"),
        (JUNKED_BY_ANOTHER + b"X-Hamguard: id=a; model=1; reason=model; shadow=ham\r\n", "Junk", "", None),
    ],
)
def test_the_first_sync_reads_folders_flags_and_filters_headers(site, box, headers, folder, flags, label):
    box.add(headers + HAM, folder, flags)
    run(site, box)
    assert label_of(site, HAM) == label


def test_mail_only_just_read_is_not_yet_kept(site, box):
    file = box.add(HAM)
    run(site, box)
    box.mark(file, "S")
    assert run(site, box).waiting == 1
    run(later(site, hours=23), box)
    assert label_of(site, HAM) is None
    assert run(later(site, hours=25), box).waiting == 0
    assert label_of(site, HAM) == "ham"


def test_mail_that_has_only_just_arrived_is_not_yet_kept(site, box):
    box.add(f"Received: by mx; {format_datetime(datetime.now(UTC))}\r\n".encode() + HAM, flags="S")
    assert (run(site, box).waiting, label_of(site, HAM)) == (1, None)


def test_spam_that_is_read_and_then_moved_is_never_ham(site, box):
    file = box.add(SPAM)
    run(site, box)
    file = box.mark(file, "S")
    run(site, box)
    box.move(file, "Junk")
    assert run(site, box).outcomes == {Outcome.NEW: 1}
    assert label_of(site, SPAM) == "spam"


def test_our_junk_is_a_label_once_it_has_been_read_and_left(site, box):
    file = box.add(JUNKED_BY_US + SPAM, "Junk")
    assert run(later(site, days=9), box).downloaded == 0
    box.mark(file, "S")
    run(later(site, days=9), box)
    assert label_of(site, SPAM) is None
    run(later(site, days=11), box)
    assert label_of(site, SPAM) == "spam"


def test_the_verdict_log_knows_our_junk_when_the_headers_do_not(trained, site, box):
    assert judge_once(site, SPAM, Envelope("spamd")).label == "spam"
    box.add(SPAM, "Junk")
    run(site, box)
    assert (run(site, box).downloaded, label_of(site, SPAM)) == (0, None)


def test_a_mail_clients_rule_that_obeys_our_headers_is_no_label(site, box):
    file = box.add(JUNKED_BY_US + SPAM)
    run(site, box)
    box.move(file, "Junk")
    run(site, box)
    assert label_of(site, SPAM) is None


def test_another_filters_unread_junk_counts_only_at_the_start(trained, site, box):
    box.add(JUNKED_BY_ANOTHER + SPAM, "Junk")
    run(site, box)
    box.add(JUNKED_BY_ANOTHER + HAM, "Junk")
    run(site, box)
    assert (label_of(site, SPAM), label_of(site, HAM)) == ("spam", None)


def test_rescued_mail_joins_kept_mail_in_the_fair_sample(trained, site, box):
    file = box.add(JUNKED_BY_US + HAM, "Junk")
    run(site, box)
    site.recorder.record([Report(HAM, "ham", "alice", Channel.MOVE)])
    assert not sample(site, HAM).fair
    box.move(file, "Archive")
    run(site, box)
    assert (label_of(site, HAM), sample(site, HAM).fair) == ("ham", True)


def test_missed_spam_does_not_pass_for_a_fair_sample_of_spam(trained, site, box):
    run(site, box)
    box.add(PASSED_BY_US + SPAM, "Junk")
    run(site, box)
    assert (label_of(site, SPAM), sample(site, SPAM).fair) == ("spam", False)


def test_moving_junk_to_trash_neither_labels_nor_withdraws(site, box):
    files = box.add(SPAM, "Junk"), box.add(JUNKED_BY_US + HAM, "Junk")
    run(site, box)
    for file in files:
        box.mark(box.move(file, "Trash"), "S")
    run(later(site, days=2), box)
    assert (label_of(site, SPAM), label_of(site, HAM)) == ("spam", None)


def test_a_rescue_by_way_of_trash_is_ham(site, box):
    file = box.add(HAM, "Junk")
    for folder in "Trash", "INBOX":
        run(site, box)
        file = box.move(file, folder)
    run(site, box)
    assert label_of(site, HAM) == "ham"


def test_each_move_changes_the_label_without_a_second_download(store_url, open_site, box):
    site = open_site(store={"url": store_url})
    file = box.add(HAM, flags="S")
    assert run(site, box).downloaded == 1
    for folder, label in ("Junk", "spam"), ("Archive", "ham"), ("INBOX", "ham"), ("Junk", "spam"):
        file = box.move(file, folder)
        assert (run(site, box).downloaded, label_of(site, HAM)) == (0, label)
    with site.store.reading() as db:
        events = labels.of_sample(db, sample(site, HAM).id)
    assert [(event.reporter, event.channel) for event in events] == [("alice", "mailbox")] + [
        ("alice", "sync")
    ] * 3


def test_our_junk_that_is_rescued_and_put_back_is_spam(site, box):
    file = box.add(JUNKED_BY_US + SPAM, "Junk")
    for folder in "INBOX", "Junk":
        run(site, box)
        file = box.move(file, folder)
    run(site, box)
    assert label_of(site, SPAM) == "spam"


def test_a_move_outranks_a_keyword_that_was_left_behind(site, box):
    file = box.add(SPAM, flags="Sb")
    run(site, box)
    file = box.move(file, "Junk")
    for _ in range(2):
        run(site, box)
        assert label_of(site, SPAM) == "spam"


def test_a_changed_keyword_changes_the_label(site, box):
    file = box.add(HAM, flags="S")
    for flags, label in ("S", "ham"), ("Sa", "spam"), ("Sb", "ham"), ("Sa", "spam"), ("S", "ham"):
        file = box.mark(file, flags)
        run(site, box)
        assert label_of(site, HAM) == label


def test_a_message_both_in_junk_and_kept_is_ham_and_stays_so(site, box):
    box.add(HAM, flags="S")
    box.add(HAM, "Junk")
    run(site, box)
    assert (run(site, box).outcomes, label_of(site, HAM)) == ({}, "ham")


def test_leaving_mail_in_the_inbox_does_not_take_back_a_report(site, box):
    site.recorder.record([Report(SPAM, "spam", "alice", Channel.ADDRESS)])
    box.add(SPAM, flags="S")
    run(site, box)
    assert label_of(site, SPAM) == "spam"


def test_messages_that_differ_only_in_their_bodies_are_two(site, box):
    for letter in b"a", b"b":
        box.add(HAM + letter, flags="S")
    assert run(site, box).outcomes == {Outcome.NEW: 2}
