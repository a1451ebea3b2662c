"""No mailing is lost or doubled, and each is one that mail servers and clients take."""

from email import message_from_bytes, policy

import pytest

from hamguard_milter.admin.mailings.digest import choose, send_digests
from hamguard_milter.admin.mailings.schedule import Post, mail_report
from hamguard_milter.admin.report.figures import Span, read_report
from tests.mail import make_message
from tests.milter.acts import BOB, later, relay
from tests.milter.admin.mailings.letters import SETTINGS, letters, text_of
from tests.milter.web.visitor import Visitor, with_subject
from tests.peers import DROP, NextHop

pytestmark = pytest.mark.usefixtures("trained")

USERS = [f"{name}@example.com" for name in "abcd"]
READERS = [f"{name}@example.net" for name in "abcd"]


@pytest.mark.parametrize("fault", ["450 4.2.0 Later", DROP], ids=["450", "drop"])
@pytest.mark.parametrize("third", [USERS[2], READERS[2]], ids=["digest", "report"])
def test_whoever_was_put_off_gets_theirs_later_and_nobody_gets_two(trained, open_either, third, fault):
    with NextHop(script={f"RCPT {third}": fault}) as hop:
        mailer = {"sender": "filter@example.com", "url": hop.url}
        site = open_either(**SETTINGS | {"mailer": mailer}, report={"to": READERS, "cron": "0 8 * * *"})

        def got(**span):
            Post().send_due(later(site, **span))
            return sorted(message_from_bytes(each.message)["To"] for each in hop.received)

        relay(site, make_message("spam", 900), recipients=USERS)
        assert got() == []
        assert got(days=1) == sorted({*USERS, *READERS} - {third})
        relay(later(site, days=1), make_message("spam", 901), recipients=USERS)
        hop.script.clear()
        assert got(days=1) == got(days=1) == sorted([*USERS, *READERS])


def test_one_who_is_refused_for_good_is_not_tried_again(open_site):
    with NextHop(script={f"RCPT {READERS[0]}": "550 5.1.1 Unknown"}) as hop:
        site = open_site(mailer={"sender": "f@example.com", "url": hop.url}, report={"to": READERS[:1]})
        for days in 0, 7, 7:
            Post().send_due(later(site, days=days))
    assert sum(line.startswith("RCPT") for line in hop.commands) == 1


def test_lines_are_short_and_one_click_unsubscribes_even_with_an_old_link(open_site):
    site = open_site(**SETTINGS)
    relay(site, with_subject(make_message("spam", 900), "Grüße " + "long " * 40))
    send_digests(site)
    mail_report(site, read_report(site, Span.of(site.store.now())), [BOB])
    assert max(len(line) for raw in letters(site) for line in raw.splitlines()) <= 76
    mail = [message_from_bytes(raw, policy=policy.default) for raw in letters(site)]
    weekly, digest = sorted(mail, key=lambda each: each.get_content_maintype())
    assert weekly["List-Unsubscribe"].strip().startswith("<mailto:filter@example.com")
    assert digest["List-Unsubscribe-Post"] == "List-Unsubscribe=One-Click"
    path = digest["List-Unsubscribe"].strip("<> ").removeprefix("https://mail.example.com")

    relay(site := later(site, days=8), make_message("spam", 901))
    assert (Visitor(site).get(path).status_code, list(choose(site))) == (200, [BOB])
    assert Visitor(site).post(path, data={"List-Unsubscribe": "One-Click"}).status_code == 200
    assert choose(site) == {}


def test_a_user_gets_one_digest_for_all_their_aliases_with_each_different_message(open_site, tmp_path):
    (tmp_path / "aliases").write_text("sales: bob\nlist: bob\n")
    site = open_site(**SETTINGS, policy={"aliases": [tmp_path / "aliases"]})
    first = with_subject(make_message("spam", 900), "Same")
    for message, recipient in (
        (first, BOB),
        (first + b"P.S.", "sales@example.com"),
        (first + b"!", "list@example.com"),
    ):
        relay(site, message, recipients=(recipient,))
    assert send_digests(site).taken == [BOB]
    assert text_of(letters(site)[0]).count("Subject: Same") == 2
