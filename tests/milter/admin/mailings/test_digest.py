import re

import pytest

from hamguard_learner.errors import HamguardError
from hamguard_learner.mail.body import GTUBE
from hamguard_milter.admin.mailings.digest import choose, send_digests, why_not
from hamguard_milter.admin.mailings.schedule import Post
from hamguard_milter.admin.sender_rules import add_rule, list_rules
from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.feedback.reporters import forget
from hamguard_store import copying
from tests.letters import PROGRAM, letter
from tests.mail import make_message
from tests.milter.acts import BOB, deliver, folders, judge, later, relay, report, sample
from tests.milter.admin.mailings.letters import ANN, SETTINGS, letters, link_for, text_of
from tests.milter.web.visitor import Visitor, with_subject, words
from tests.peers import NextHop
from tests.server import free_address


@pytest.fixture
def site(trained, open_either):
    return open_either(**SETTINGS, feedback={"audit_rate": 1})


def test_it_lists_a_users_few_most_doubtful_messages_once(site):
    spam = [relay(site, make_message("spam", n)) for n in range(900, 906)]
    lowest, *others = sorted(spam, key=lambda verdict: verdict.score)
    report(site, lowest.id, "spam")
    add_rule(site.store, "block", "", ANN, {"header": ["Subject"]})
    relay(site, make_message("ham", 900), recipients=(BOB, ANN))
    relay(site, make_message("spam", 906) + GTUBE.encode(), recipients=("cy@example.com",))
    relay(site, make_message("spam", 907), recipients=("list@example.com", "far@example.net"))
    deliver(site, make_message("spam", 908), way_in="spamd", recipients=("forged@example.com",))
    assert {user: [row.id for row in rows] for user, rows in choose(site).items()} == {
        BOB: [verdict.id for verdict in others[:3]]
    }
    assert (send_digests(site).taken, send_digests(site).taken) == ([BOB], [])


def test_a_spammers_words_stay_inert_and_the_digest_is_not_itself_filtered(site):
    subject = "=?utf-8?q?Win_at_http://prize.test/now=0D=0ABcc:_x=E2=80=AE_<b>_f=C3=BCr?="
    relay(site, with_subject(make_message("spam", 900), subject))
    path = link_for(site)
    (raw,) = letters(site)
    assert "Subject: Win at http[:]//prize[.]test/now Bcc: x <b> für\n" in text_of(raw).replace("\r", "")
    assert "&lt;b&gt;" in Visitor(site).get(path).text
    assert judge(site, b"Received: by mx\r\n" + raw).reason == "outgoing"
    assert judge(site, raw + b"Buy pills\r\n").reason != "outgoing"


def test_a_link_opens_one_users_list_changes_nothing_and_runs_out(site):
    mine = relay(site, with_subject(make_message("spam", 900), "For both"), recipients=(BOB, ANN))
    hers = relay(site, with_subject(make_message("spam", 901), "Hers alone"), recipients=(ANN,))
    path, visitor = link_for(site), Visitor(site)
    with site.store.reading() as db:
        before = copying.row_counts(db)
    page = visitor.get(path)
    assert ("For both" in page.text, bool(re.search(f"Hers|{ANN}", page.text))) == (True, False)
    assert all(
        each.startswith(("/my/", "#")) for each in re.findall(r'(?:href|src|action)="(.*?)"', page.text)
    )
    assert visitor.head(path).status_code == 200
    assert visitor.get(f"{path}/answer", params={"id": mine.id, "choice": "release"}).status_code == 405
    with site.store.reading() as db:
        assert copying.row_counts(db) == before
    for action in "answer", "rest":
        assert visitor.post(f"{path}/{action}", data={"id": hers.id, "choice": "release"}).status_code == 404

    number, signature = path.removeprefix("/my/").split("-")
    for forged in f"{3 - int(number)}-{signature}", f"{number}-{signature[::-1]}", number, "é":
        assert visitor.get(f"/my/{forged}").status_code == 404
    expired = Visitor(later(site, days=7, seconds=1)).post(
        f"{path}/answer", data={"id": mine.id, "choice": "block"}
    )
    assert (expired.status_code, "has expired" in expired.text) == (404, True)
    forget(site.store, BOB, erase_mail=True)
    assert visitor.get(path).status_code == 404


def test_answers_act_for_that_user_alone_and_answer_the_audit(site):
    messages = [make_message("spam", n) for n in range(900, 903)]
    ids = [relay(site, each, recipients=(BOB, ANN)).id for each in messages]
    path, visitor = link_for(site), Visitor(site)

    def answer(verdict_id, choice):
        return words(visitor.post(f"{path}/answer", data={"id": verdict_id, "choice": choice}))

    assert (read_status(site).review["audit"], read_status(site).false_positives) == (3, None)
    assert re.search(
        "Moved to your inbox.*only for mail that proves to be from them", answer(ids[0], "allow")
    )
    assert "sender blocked" in answer(ids[1], "block")
    assert [(rule.kind, rule.recipient) for rule in list_rules(site.store)] == [
        ("allow", BOB),
        ("block", BOB),
    ]
    assert "sender blocked" not in answer(ids[1], "remove_rule")
    assert "Marked 2 messages as spam" in words(visitor.post(f"{path}/rest", data={"id": ids}))
    assert [sample(site, each).label for each in messages] == ["ham", "spam", "spam"]
    assert [[folder for folder, _ in folders(site, user)].count("junk") for user in (BOB, ANN)] == [2, 3]
    assert (read_status(site).review["audit"], read_status(site).false_positives) == (3, None)
    visitor.post(f"{link_for(site, ANN)}/rest", data={"id": ids})
    status = read_status(site)
    assert (status.review["audit"], status.false_positives.count) == (0, 1)

    visitor.post(f"{path}/subscription", data={"wanted": False})
    assert relay(site, messages[2] + b"P.S.", recipients=(BOB, ANN)).action == "junk"
    assert list(choose(site)) == [ANN]


def test_the_schedule_sends_once_on_any_number_of_nodes_and_again_after_a_failure(trained, open_site):
    def node(url, **span):
        mailer, readers = (
            {"sender": "filter@example.com", "url": url},
            {"to": ["boss@example.com"], "cron": "0 8 * * *"},
        )
        return later(open_site(**SETTINGS | {"mailer": mailer}, report=readers), **span)

    with NextHop() as hop:
        relay(node(hop.url), make_message("spam", 900))
        Post().send_due(node(hop.url))
        Post().send_due(node("smtp://{}:{}".format(*free_address()), days=1))
        assert not hop.received
        for _ in range(2):
            Post().send_due(node(hop.url, days=1))
        digest, weekly = (each.message for each in hop.received)
    assert f"To: {BOB}".encode() in digest
    assert re.search(r"Messages judged +1\b", text_of(weekly))
    assert b"text/html" in weekly


def test_an_address_in_another_script_gets_its_digest_and_whoever_gets_none_is_told_why(site):
    relay(site, make_message("spam", 900), recipients=("jörg@example.com",))
    assert send_digests(site).taken == ["jörg@example.com"]
    assert "To: jörg@example.com".encode() in letters(site, "j%C3%B6rg@example.com")[0]
    for user, why in ("ann", "not a whole address"), ("list@example.com", "skip"), ("a@b.test", "digest.to"):
        assert why in why_not(site, user)


def test_a_milter_with_no_mailer_says_so_and_sends_into_no_folder(trained, open_site):
    site = open_site(**SETTINGS | {"listen": {"milter": "10030"}})
    deliver(site, make_message("spam", 900), way_in="milter")
    with pytest.raises(HamguardError, match=r"Set mailer\.url"):
        send_digests(site)


@pytest.mark.parametrize("choice", ["release", "allow"])
def test_a_user_cannot_release_a_program_that_the_policy_let_through(trained, open_site, choice):
    site = open_site(**SETTINGS, policy={"executable": "off"})
    text = make_message("spam", 900).decode().partition("\r\n\r\n")[2]
    message = letter(text=text, files={"a.exe": PROGRAM})
    report(site, message, "spam", ANN)
    verdict, user = relay(site, message), Visitor(site)
    link = link_for(site)
    page = user.read(link)
    assert ("a virus or a program" in page, "Move to inbox" in page) == (True, False)
    answered = user.post(f"{link}/answer", data={"id": verdict.id, "choice": choice, "force": "true"})
    assert "It stays in Junk" in words(answered)
    assert [folder for folder, raw in folders(site) if raw.endswith(message)] == ["junk"]
