import pytest

from hamguard_milter.admin.backup import move
from hamguard_milter.admin.compare import Performance, compare
from hamguard_milter.envelope import Envelope
from hamguard_milter.feedback.record import Report
from hamguard_milter.server.pipe import judge_once
from tests.mail import make_message
from tests.milter.acts import later

YES, NO = b"X-Spam-Flag: YES\r\n", b"X-Spam-Status: No, score=0.1\r\n"
# What hamguard takes it for, the other filter's header, and the label.
MAIL = [
    ("ham", NO, "ham"),
    ("ham", NO, "spam"),
    ("spam", YES, None),
    ("ham", YES, "ham"),
    ("ham", YES, None),
    ("spam", NO, "spam"),
    ("spam", NO, "ham"),
    ("spam", b"", "spam"),
]


def deliver(site):
    messages = [header + make_message(kind, 900 + n) for n, (kind, header, _) in enumerate(MAIL)]
    assert [judge_once(site, m, Envelope("smtp")).label for m in messages] == [kind for kind, _, _ in MAIL]
    site.recorder.record([Report(m, label) for m, (_, _, label) in zip(messages, MAIL, strict=True) if label])


@pytest.fixture
def shadowing(trained, open_site, store_url):
    move(open_site().store, store_url)
    site = open_site(policy={"shadow": True}, store={"url": store_url})
    deliver(site)
    return site


def test_labels_say_who_was_right(shadowing):
    found = compare(shadowing.store, 30, 50)
    assert (found.compared, found.disagreed, found.unmarked) == (7, 4, 1)
    assert found.hamguard == Performance(ham_junked=1, spam_missed=1, right_in_disagreements=2)
    assert found.other == Performance(ham_junked=1, spam_missed=2, right_in_disagreements=1)
    assert [each.right for each in found.disagreements] == ["other", "hamguard", None, "hamguard"]
    assert compare(later(shadowing, days=2).store, 1, 50).compared == 0


def test_no_header_can_be_taken_for_ham(shadowing):
    found = compare(shadowing.store, 30, 1, unmarked_ham=True)
    assert (found.compared, found.disagreed, found.unmarked) == (8, 5, 0)
    assert [(each.hamguard, each.other) for each in found.disagreements] == [("spam", "ham")]


def test_mail_that_was_not_judged_is_not_compared(open_site):
    site = open_site(model={"starter": False})
    judge_once(site, YES + make_message("spam", 0), Envelope("smtp"))
    assert compare(site.store, 30, 50).compared == 0


def test_the_command_lists_disagreements_as_text_and_json(trained, site, installation):
    deliver(site)
    newest = installation.json("compare")["disagreements"][0]
    printed = installation.run("compare").stdout
    assert "disagree on 4 of 7" in printed
    assert newest["id"] in printed
    assert "--unmarked-ham" in printed
