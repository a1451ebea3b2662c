"""In a real browser, the console says what is so, and acts on what it showed."""

import re
import shutil
import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from sqlalchemy import delete, update

from hamguard_milter.admin.budget import set_budget
from hamguard_milter.admin.sender_rules import add_rule, list_rules
from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.admin.tokens import create_token, find_session, revoke_tokens
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.figures.rates import percent
from hamguard_milter.filter.counters import Counters
from hamguard_milter.retrain import versions
from hamguard_milter.web.access import COOKIE
from hamguard_milter.web.application import create_app
from hamguard_store import tables
from hamguard_store.queries.learning import model_versions, samples
from tests.mail import make_message
from tests.milter import acts
from tests.milter.acts import BOB
from tests.milter.web.visitor import Visitor, deliver, with_subject
from tests.peers import wait_until

SHOP = "news@shop.example"

one_database = pytest.mark.parametrize("open_either", ["sqlite"], indirect=True)
"""For what the page does by itself. Figures, undoing, rollbacks and sessions are tried on both."""


@pytest.fixture
def site(trained, open_either):
    return open_either(policy={"authserv_id": "mx"})


@contextmanager
def console_of(site, browser):
    """The console alone, in this process, with the browser logged in. Gives a function that opens a page."""
    config = uvicorn.Config(create_app(lambda: site, Counters(1)), lifespan="off", log_config=None, ws="none")
    server, listener = uvicorn.Server(config), socket.create_server(("127.0.0.1", 0))
    browser.root = "http://{}:{}".format(*listener.getsockname())
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()

    def visit(path, words=""):
        browser.get(browser.root + path)
        return browser.expect(words)

    try:
        visit("/login")
        log_in(browser, site)
        yield visit
        assert not browser.errors()
    finally:
        server.should_exit = server.force_exit = True
        thread.join()


@pytest.fixture
def visit(site, browser):
    with console_of(site, browser) as visit:
        yield visit


def log_in(browser, site):
    browser.type("[name=token]", create_token(site.store, "alice", "admin") + "\n")
    browser.expect("Log out")


def notice(browser, button, words):
    browser.press(button)
    browser.expect(words)
    return browser.find_element(By.CSS_SELECTOR, "main > .note").text


def verified(label, n, sender=SHOP):
    results = f"Authentication-Results: mx; dmarc=pass header.from={sender.partition('@')[2]}\r\n"
    return results.encode() + re.sub(rb"From: .*", f"From: {sender}\r".encode(), make_message(label, n))


def add_models(site, count):
    """Copies of model 1, each promoted in turn."""
    with site.store.writing() as db:
        first = model_versions.by_id(db, 1)
        same = {
            name: getattr(first, name)
            for name in ("created_at", "feature_version", "label_revision", "reason", "report")
        }
        for _ in range(count):
            model_versions.promote(
                db, model_versions.add(db, model_versions.data(db, 1), **same), first.created_at
            )


def drawn(site, subject, label="ham", n=900):
    message = with_subject(make_message(label, n), subject)
    return deliver(site, message, audit=True), message


def test_pages_show_the_figures_of_the_code_that_decides(site, visit, browser):
    set_budget(site.store, 0.4, site.settings.policy)
    for n in range(900, 920):
        deliver(site, make_message("ham", n))
    for n in range(900, 903):
        acts.report(site, deliver(site, make_message("spam", n)), "ham")
    visit("/", "The budget of 40% holds")
    visit("/models")
    browser.find_element(By.CSS_SELECTOR, "[aria-label='Apply 0.2%']").click()
    browser.expect("is in force")
    page = visit("/", "Filtering with a budget of 0.2%")
    assert ("broken" in page, "3 rescued" in page, "A looser budget" in page) == (False, True, True)
    assert "budget_broken" not in [each.code for each in read_status(site).warnings]

    def previews():
        rows = visit("/models").partition("Supported bound")[2]
        return dict(re.findall(r"(?m)^([\d.]+)% 1 in.*\t(\d+ of \d+)", rows))

    before = previews()
    acts.learn(site, range(1000, 1020))
    after = previews()
    assert after["2"] != before["2"]
    for budget in "0.05", "2":
        set_budget(site.store, float(budget) / 100, site.settings.policy)
        served = read_status(site).calibration
        assert after[budget] == f"{round((1 - served.catch_rate) * served.spam)} of {served.spam}"
    page = visit("/models/1")
    assert (
        re.findall(r"[\d.]+% of spam", page + browser.page_source)[0]
        == f"{percent(served.catch_rate)} of spam"
    )
    assert len(set(re.findall(r"[\d.]+% of spam", browser.page_source))) == 1
    assert f"{percent(served.catch_rate)} of spam" in visit("/")

    add_models(site, 1)
    with site.store.writing() as db:
        db.execute(update(tables.models).where(tables.models.c.id == 2).values(data=b"damaged"))
    shutil.rmtree(site.live.path)
    page = visit("/models", "Model 1 is live")
    assert re.findall(r"Model (\d)\t(\w+)", page) == [("2", "refused"), ("1", "live")]


@one_database
def test_a_confirmation_says_what_would_really_happen(site, visit, browser):
    def act(message, button, words="If it came again", **envelope):
        visit(f"/messages/{deliver(site, message, **envelope)}")
        return notice(browser, button, words)

    assert "would reach the inbox." in act(make_message("spam", 900), "Mark as ham")
    add_rule(site.store, "block", "", "", {"header": ["X-Bulk"]})
    assert "would go to Junk. A rule blocks" in act(
        b"X-Bulk: 1\r\n" + make_message("ham", 901), "Mark as ham"
    )
    add_rule(site.store, "allow", SHOP, BOB)
    assert "would reach the inbox. A rule allows" in act(verified("spam", 902), "Mark as spam")
    visit(f"/messages/{deliver(site, verified('spam', 903), recipients=(BOB, 'ann@example.com'))}")
    browser.type("[name=owner]", "for everyone")
    said = notice(browser, "Block sender", "If it came again")
    assert f"For {BOB}, a rule of their own says the opposite, and wins" in said
    assert re.search(f"for {BOB}, it would reach the inbox.*for ann@example.com, it would go to Junk", said)
    said = act(make_message("spam", 904), "Allow sender")
    assert re.search("only when the sender is verified.*it would go to Junk", said)

    asked, friend = b"Message-ID: <asked@example.com>\r\n\r\nWell?", "dana@partner.example"
    deliver(site, asked, login="bob", sender=BOB, recipients=(friend,))
    reply = b"In-Reply-To: <asked@example.com>\r\n" + verified("ham", 905, friend)
    assert "reply to the recipient's own mail" in act(reply, "Mark as ham")
    assert "would go to Junk" in act(reply.replace(b"Subject:", b"Subject: Re:"), "Mark as spam")

    visit("/rules")
    browser.type("[name=sender]", SHOP + "\n")
    browser.expect("It replaces the rule that blocked the same mail")


@one_database
def test_with_no_model_and_no_verifier_nothing_is_promised(open_either, browser):
    site = open_either(model={"starter": False})
    with console_of(site, browser) as visit:
        visit(f"/messages/{deliver(site, make_message('spam', 900))}")
        assert "would reach the inbox. No model yet" in notice(browser, "Mark as spam", "Marked as spam")
        assert "this rule is idle" in notice(browser, "Allow sender", "Added a rule")


def test_a_rollback_goes_to_the_model_that_it_names_or_nowhere(site, visit, browser):
    add_models(site, 2)
    visit("/models", "to model 2")
    first = browser.open_tab(browser.current_url)
    stale = browser.open_tab(browser.current_url)
    ActionChains(browser).double_click(browser.find_element(By.NAME, "to")).perform()
    browser.expect("Rolled back to model 2")
    browser.switch_to.window(stale)
    notice(browser, "Roll back", "Rolled back to model 2")
    assert read_status(site).model == 2
    versions.promote(site.store, 1)
    add_models(site, 1)
    browser.switch_to.window(first)
    assert "model 4 has gone live" in notice(browser, "Roll back", "Nothing was changed")
    assert read_status(site).model == 4


@one_database
def test_review_keeps_to_the_message_that_it_showed(site, visit, browser):
    messages = {
        subject: drawn(site, subject, n=n)[1] for n, subject in enumerate(("One", "Two", "Three"), 900)
    }
    visit("/review?queue=audit", "Three")
    for key, words in ("j", "2 of 3"), ("s", "You marked “Two” as spam. The filter had said ham"):
        browser.type("body", key)
        browser.expect(words)
    drawn(site, "Four", n=904)
    browser.type("body", "u")
    browser.expect("3 of 4")
    assert browser.find_element(By.CSS_SELECTOR, ".subject").text == "Two"

    press = "document.body.dispatchEvent(new KeyboardEvent('keydown', {{key: '{}', bubbles: true}}));"
    browser.execute_script(press.format("h") + press.format("s"))
    browser.expect("You marked “Two” as ham")
    assert [acts.sample(site, each).label for each in messages.values()] == [None, "ham", None]

    one = acts.sample(site, messages["One"]).id
    Visitor(site).logged_in("carol").submit("/review/label", sample=one, label="ham", queue="audit")
    browser.type("body", "s")
    page = browser.expect("carol had already marked that message as ham. Your answer, spam, was not recorded")
    assert ("carol marked “One” as ham" in page, "You marked" in page) == (True, False)
    assert acts.sample(site, messages["One"]).label == "ham"


def test_undo_restores_the_rates_the_contacts_and_the_queue(site, visit, browser):
    def answer_and_undo(queue, key):
        visit(f"/review?queue={queue}", "1 of 1")
        browser.type("body", key)
        browser.expect("You marked")
        during = read_status(site)
        browser.type("body", "u")
        assert "1 of 1" in browser.expect("withdrawn")
        return during

    _, reported = drawn(site, "Reported", "spam")
    deliver(site, make_message("spam", 901))
    acts.report(site, reported, "ham")
    before = acts.sample(site, reported)
    assert answer_and_undo("audit", "h").false_positives
    assert read_status(site).false_positives is None
    after = acts.sample(site, reported)
    assert (after.label, after.fair, after.hideable) == ("ham", before.fair, before.hideable)
    acts.report(site, before.id, "ham", "admin", Channel.AUDIT)

    deliver(site, make_message("ham", 902), (SHOP,), login="bob", sender=BOB)
    deliver(site, verified("ham", 903), audit=True)
    for key in "sh":
        answer_and_undo("audit", key)
        assert acts.judge(site, verified("spam", 904), recipients=(BOB,)).reason == "correspondent"

    with site.store.writing() as db:
        samples.mark_suspects(db, {1: 0.9})
    assert answer_and_undo("suspect", "s").review["suspect"] == 0


@one_database
def test_a_label_from_a_page_that_shows_the_verdict_is_no_answer_to_the_audit(site, visit, browser):
    verdict_id, message = drawn(site, "Seen", "spam")
    deliver(site, make_message("spam", 901))
    visit(f"/messages/{verdict_id}")
    notice(browser, "Mark as ham", "Marked as ham")
    status = read_status(site)
    assert (status.false_positives, status.found_good, status.review["audit"]) == (None, 1, 1)
    assert not acts.sample(site, message).fair
    assert "had said" not in visit("/review?queue=audit", "Seen")


@one_database
def test_a_mistake_keeps_the_page(site, visit, browser):
    visit("/models")
    browser.type("[name=budget]", "abc\n")
    assert "Model 1 is live" in browser.expect("A budget is a percentage")
    visit("/report")
    browser.type("[name=domain]", "not a domain\n")
    browser.expect("is not a domain")
    visit("/rules")
    browser.type("[name=sender]", "two words@@\n")
    wait_until(lambda: browser.find_elements(By.CSS_SELECTOR, "[role=alert]"))
    assert browser.find_element(By.NAME, "sender").get_attribute("value") == "two words@@"

    add_rule(site.store, "block", SHOP)
    visit("/rules")
    add_rule(site.store, "allow", SHOP)
    assert notice(browser, "Remove", "There is no block rule") and len(list_rules(site.store)) == 1

    first = browser.open_tab(browser.root + "/login")
    log_in(browser, site)
    browser.switch_to.window(first)
    assert notice(browser, "Remove", "That form was out of date")
    revoke_tokens(site.store, "alice")
    assert notice(browser, "Remove", "Your session had ended")
    log_in(browser, site)
    assert (browser.current_url, len(list_rules(site.store))) == (browser.root + "/rules", 1)

    with site.store.writing() as db:
        db.execute(delete(tables.sessions))
    browser.delete_all_cookies()
    assert notice(browser, "Log out", "You are logged out")


def test_no_session_or_notice_outlives_its_time(site, visit, browser):
    add_models(site, 1)
    visit("/models")
    assert notice(browser, "Promote", "Promoted model 1")
    browser.refresh()
    assert "Promoted" not in browser.expect("Model 1 is live")

    visit("/login")
    first, sessions = browser.open_tab(browser.root + "/login"), [browser.get_cookie(COOKIE)["value"]]
    for _ in range(2):
        log_in(browser, site)
        sessions.append(browser.get_cookie(COOKIE)["value"])
        browser.switch_to.window(first)
    notice(browser, "Log out", "You are logged out")
    assert [find_session(site.store, each) for each in sessions] == [None] * 3


@one_database
def test_every_page_fits_a_phone(site, visit, browser):
    verdict_id, _ = drawn(site, "w" * 200, "spam")
    browser.set_width(360)
    for path in "", "messages", f"messages/{verdict_id}", "review", "report", "models", "models/1", "rules":
        visit(f"/{path}", "Log out")
        browser.execute_script("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 360, path
