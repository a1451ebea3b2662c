"""A user's own page."""

import re
from pathlib import Path
from string import Formatter

import pytest
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po

import hamguard_milter
from hamguard_milter.admin.mailings.digest import LINKS_AN_HOUR
from hamguard_milter.admin.messages.labelling import Speaker
from hamguard_milter.admin.messages.recall import Wave, carry_out
from hamguard_milter.admin.sender_rules import list_rules
from hamguard_milter.admin.users.junk import PAGE
from hamguard_milter.admin.users.words import CATALOGUES, LANGUAGES
from hamguard_milter.config.sections import Language
from hamguard_store.queries.people import senders
from tests.letters import letter
from tests.mail import make_message
from tests.milter.acts import BOB, deliver, folders, judge, later, relay, report
from tests.milter.admin.mailings.letters import ANN, SETTINGS, letters, link_for, text_of
from tests.milter.web.visitor import Visitor, with_subject, words

VERIFIED = b"Authentication-Results: mx; dmarc=pass\r\n"


@pytest.fixture
def site(trained, open_either):
    return open_either(**SETTINGS, policy={"authserv_id": "mx", "bulk_folder": "News"})


def spam_from(sender, n):
    return VERIFIED + re.sub(rb"From: [^\r]*", f"From: {sender}".encode(), make_message("spam", n), count=1)


def asked_link(site, user=BOB):
    Visitor(site).post("/my/", data={"address": user})
    return re.search(r"/my/\S+", text_of(letters(site, user)[-1]))[0]


def test_an_expired_link_leads_to_a_new_one_and_the_answer_tells_nothing_of_the_address(site):
    relay(site, make_message("spam", 900))
    old, user = link_for(site), Visitor(site := later(site, days=8))
    assert (user.get(old).status_code, "Send me a link" in user.get(old).text) == (404, True)
    typed = (
        " Bob+x@Example.com ",
        "nobody@example.com",
        "list@example.com",
        "a@far.example",
        "a\r\nb@example.com",
    )
    answers = [user.post("/my/", data={"address": each}) for each in typed]
    assert len({(each.status_code, each.text) for each in answers}) == 1
    assert [each.name for each in site.home.mail.iterdir()] == [BOB]
    new = re.search(r"/my/\S+", next(text_of(each) for each in letters(site) if b"asked for" in each))[0]
    assert "Move to inbox" in user.read(new)
    for _ in range(LINKS_AN_HOUR):
        user.post("/my/", data={"address": BOB})
    assert len(letters(site)) == 1 + LINKS_AN_HOUR


def test_it_lists_all_their_junk_and_nobody_elses(site):
    for n in range(PAGE + 2):
        relay(site, with_subject(make_message("spam", 900) + b"%d" % n, "Same"))
    relay(site, with_subject(make_message("spam", 901), "Hers"), recipients=(ANN,))
    carry_out(site, Wave(relay(site, make_message("ham", 900)).id), Speaker())
    user = Visitor(site)
    first = user.get(link_for(site)).text
    second = user.get(re.search(r'href="(\S+before=\d+)"', first)[1]).text
    assert len(set(re.findall(r'id="m(\w{22})"', first + second))) == PAGE + 3
    assert ("Hers" in first + second, "Your administrator moved it" in first) == (False, True)


@pytest.mark.parametrize("sender", ["news@shop.example", "news@bücher.example", "news@xn--bcher-kva.example"])
@pytest.mark.parametrize("choice", ["allow", "block"])
def test_stopping_a_rule_leaves_nothing_that_decides(site, sender, choice):
    verdict = relay(site, spam_from(sender, 900), recipients=(BOB, ANN))
    report(site, verdict.id, "spam" if choice == "allow" else "ham", ANN)
    user, link = Visitor(site), asked_link(site)
    page = user.post(f"{link}/answer", data={"id": verdict.id, "choice": choice})
    assert f"Stop {choice}ing" in words(page)
    assert judge(site, spam_from(sender, 901), recipients=(BOB,)).reason == f"{choice}ed"
    (rule,) = list_rules(site.store)
    assert "Undo" not in words(user.post(f"{link}/senders", data={"rule": rule.id}))
    assert judge(site, spam_from(sender, 901), recipients=(BOB,)).reason == "model"
    with site.store.reading() as db:
        assert senders.latest_opinions(db, owner=BOB) == []


def test_a_rescue_a_choice_and_a_correspondent_are_shown_and_undone_for_that_user_alone(site):
    rescued, reported, friend = (f"{name}@far.example" for name in ("rescued", "reported", "friend"))
    for n, user in (910, BOB), (911, ANN):
        report(site, relay(site, spam_from(rescued, n), recipients=(user,)).id, "ham", user)
        deliver(site, letter(sender=user), sender=user, login=user, recipients=(friend,))
        relay(site, spam_from(friend, 901), recipients=(user,))
    disputed = relay(site, spam_from(reported, 902), recipients=(BOB, ANN)).id
    report(site, disputed, "spam", BOB)
    report(site, disputed, "ham", ANN)

    def reasons(user):
        return [
            judge(site, spam_from(each, 903), recipients=(user,)).reason
            for each in (rescued, reported, friend)
        ]

    assert reasons(BOB) == ["correspondent", "choice", "correspondent"]
    user, link = Visitor(site), asked_link(site)
    assert re.findall(r'name="sender" value="(.*?)"', user.get(link).text) == [friend, reported, rescued]
    for sender in rescued, reported, friend:
        user.post(f"{link}/senders", data={"sender": sender})
    assert (reasons(BOB), reasons(ANN)) == (["model"] * 3, ["correspondent"] * 3)


def test_newsletters_are_filed_for_the_user_who_asks_until_they_take_that_back(site):
    def newsletter(n):
        relay(
            site,
            b"List-Unsubscribe: <https://shop.example/u>\r\n" + make_message("ham", n),
            recipients=(BOB, ANN),
        )
        return [len(list(site.home.mail.glob(f"{each}/.News/new/*"))) for each in (BOB, ANN)]

    assert newsletter(900) == [0, 0]
    user, link = Visitor(site), asked_link(site)
    assert "go to your folder News" in words(user.post(f"{link}/bulk", data={"wanted": True}))
    relay(site, make_message("ham", 905))
    assert newsletter(901) == [1, 0]
    user.post(f"{link}/bulk", data={"wanted": False})
    assert newsletter(902) == [1, 0]


def test_what_did_not_work_is_not_green(site):
    verdict, user = relay(site, make_message("spam", 900)), Visitor(site)
    link = link_for(site)
    next(site.home.mail.glob("*/.Junk/new/*")).unlink()
    page = user.post(f"{link}/answer", data={"id": verdict.id, "choice": "release"}).text
    assert re.findall(r'class="note (\w+)"[^>]*>([^.]*)', page) == [("warn", "It is not in your Junk folder")]
    assert 'class="note bad"' in user.post(f"{link}/answer", data={"id": verdict.id, "choice": "x"}).text


def test_the_page_follows_the_browser_until_the_user_chooses_and_then_the_mail_does_too(site):
    relay(site, make_message("spam", 900))
    user, link = Visitor(site), asked_link(site)
    user.headers["Accept-Language"] = "nl, de-CH;q=0.8, en;q=0.5"
    assert "In den Posteingang" in user.read(link)
    assert "abgelaufen" in words(user.get("/my/1-x"))
    assert "traduite par un modèle" in words(user.post(f"{link}/language", data={"language": "fr"}))
    link_for(site)
    assert sum("boîte de réception" in " ".join(text_of(each).split()) for each in letters(site)) == 1
    assert [folder for folder, _ in folders(site)].count("junk") == 1


@pytest.mark.parametrize("language", LANGUAGES[1:])
def test_every_sentence_is_translated_with_its_placeholders(language):
    assert set(LANGUAGES) == set(Language.__args__)
    sources = [("admin/**.py", "python"), ("web/user_pages.py", "python"), ("web/templates/*.html", "jinja2")]
    used = {found[2] for found in extract_from_dir(Path(hamguard_milter.__file__).parent, sources)}
    with (CATALOGUES / f"{language}.po").open("rb") as file:
        catalogue = {each.id: each.string for each in read_po(file) if each.id}
    assert catalogue.keys() == used

    def placeholders(texts):
        forms = [texts] if isinstance(texts, str) else texts
        assert all(forms)
        return [{name for _, name, *_ in Formatter().parse(each)} - {None} for each in forms]

    assert all(placeholders(source) == placeholders(translated) for source, translated in catalogue.items())
