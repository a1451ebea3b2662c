"""Releasing from real Dovecot mailboxes, and a user who does it from a digest in a real browser."""

import re
from concurrent.futures import ThreadPoolExecutor
from email import message_from_bytes, policy
from functools import partial
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
from selenium.webdriver.common.by import By

from hamguard_milter.admin.messages.labelling import Speaker
from hamguard_milter.admin.messages.reach import MailboxFault
from hamguard_milter.admin.messages.release import release
from hamguard_milter.admin.messages.search import find_verdicts
from hamguard_milter.protocols.delivery import DeliveryError
from hamguard_milter.protocols.dovecot import DovecotMailboxes
from hamguard_milter.protocols.mailboxes import INBOX, NoSuchUser
from tests.milter import acts
from tests.milter.web.visitor import with_subject
from tests.peers import smtp_send, wait_until
from tests.server import free_address
from tests.system.dovecot import Dovecot, needs_dovecot
from tests.system.mail_system import header, new_message, new_user, running
from tests.system.postfix import needs_postfix

pytestmark = [needs_postfix, needs_dovecot]


@pytest.fixture(scope="module")
def system(trained_home, tmp_path_factory):
    http = "{}:{}".format(*free_address())
    settings = {"listen": {"http": http}, "digest": {"to": ["@example.com"], "url": f"http://{http}"}}
    with running("milter", trained_home, tmp_path_factory.mktemp("release"), **settings) as system:
        yield system
        assert "Traceback" not in system.hamguard.log


def junked(system, user, subject="Offer"):
    """The id of a spam that has reached the user's Junk, and the copy there."""
    before = system.dovecot.messages(user, "Junk")
    assert (
        smtp_send(system.postfix.smtp, with_subject(new_message("spam"), subject), recipients=[user]).code
        == 250
    )
    (copy,) = wait_until(lambda: system.dovecot.messages(user, "Junk")[len(before) :])
    verdict_id = re.match(r"id=(\w+)", header(copy, "X-Hamguard")[0])[1]
    wait_until(lambda: find_verdicts(system.site.store, verdict_id).verdicts)
    return verdict_id, copy


def link_in(digest):
    return re.search(r"http\S+", message_from_bytes(digest, policy=policy.default).get_content())[0]


def test_a_user_opens_the_digest_releases_a_message_and_finds_it_in_the_inbox(system, browser):
    ann, bob = new_user(), new_user()
    (wanted_id, wanted), (_, unwanted) = (junked(system, ann, each) for each in ("Your zeppelin", "Pills"))
    junked(system, bob, "Casino chips")
    assert "to 2 recipients" in system.installation.run("digest", "--user", ann, "--user", bob).stdout
    (anns,), (bobs,) = (wait_until(lambda user=user: system.dovecot.messages(user)) for user in (ann, bob))
    assert (b"zeppelin" in anns, b"zeppelin" in bobs) == (True, False)

    browser.set_width(360)
    browser.get(link_in(bobs))
    assert not re.search(f"zeppelin|Pills|{ann}", browser.expect("Casino chips") + browser.page_source)
    with pytest.raises(HTTPError, match="404"):
        form = f"id={wanted_id}&choice=release".encode()
        build_opener(ProxyHandler({})).open(link_in(bobs) + "/answer", form)

    browser.get(link_in(anns))
    browser.expect("Your zeppelin")
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    assert (system.dovecot.messages(ann, "Junk"), system.labels(ann)) == ([wanted, unwanted], [])
    browser.find_element(By.CSS_SELECTOR, f"#m{wanted_id} [value=release]").click()
    browser.expect("Moved to your inbox")
    assert (system.dovecot.messages(ann), system.dovecot.messages(ann, "Junk")) == (
        [anns, wanted],
        [unwanted],
    )
    assert system.labels(ann) == [("ham", "digest")]
    assert not browser.errors()


def test_many_releases_at_once_move_one_copy_and_a_later_one_moves_none(system):
    user = new_user()
    verdict_id, copy = junked(system, user)
    with ThreadPoolExecutor(4) as pool:
        done = list(pool.map(lambda _: release(system.site, verdict_id, Speaker()), range(4)))
    assert [each.copies[user] for each in done].count("moved") == 1
    assert system.delivered(user) == [("INBOX", copy)]
    system.dovecot.move(user, "INBOX", "Junk")
    assert release(system.site, verdict_id, Speaker()).copies == {user: "released_before"}
    assert system.delivered(user) == [("Junk", copy)]


def test_a_message_is_released_by_its_queue_id_and_one_that_was_deleted_stays_so(system):
    user = new_user()
    junked(system, user)
    system.dovecot.move(user, "Junk", "Trash")
    _, copy = junked(system, user)
    deleted, kept = (line["queue_id"] for line in system.verdicts(user, 2))
    failed = system.installation.run("release", deleted, check=False)
    assert (failed.returncode, "not in the Junk folder" in failed.stdout) == (1, True)
    assert system.installation.json("release", kept)["copies"] == {user: "moved"}
    assert system.delivered(user) == [("INBOX", copy)]


def test_the_service_takes_no_wildcard_and_no_id_but_a_whole_one(system):
    user = new_user()
    verdict_id, copy = junked(system, user)
    service = DovecotMailboxes(system.dovecot.release)
    for act in service.find, service.recall, partial(service.restore, folder=INBOX):
        for name in "*", "user*@example.com", "-A", "../" + user, "":
            with pytest.raises(NoSuchUser):
                act(name, verdict_id)
        assert not act(user, verdict_id[:8])
        with pytest.raises(DeliveryError, match="not an id"):
            act(user, "x; all")
    assert system.delivered(user) == [("Junk", copy)]


def test_an_alias_is_followed_to_users_whose_names_have_no_domain(trained, open_site, tmp_path):
    with Dovecot(users=["a", "b"]) as dovecot:
        (tmp_path / "aliases").write_text("team: a, b\n")
        site = open_site(release={"socket": dovecot.release}, policy={"aliases": [tmp_path / "aliases"]})
        message = new_message("spam")
        verdict = acts.deliver(
            site, message, way_in="milter", recipients=("team@example.com", "c@example.com")
        )
        for name in "ab":
            dovecot.deliver(
                name, f"X-Spam-Flag: YES\r\nX-Hamguard: id={verdict.id}; x\r\n".encode() + message
            )
        with pytest.raises(MailboxFault, match=r"c@example\.com did not finish.*Moved to the inbox of team@"):
            release(site, verdict.id, Speaker())
        assert [len(dovecot.messages(name)) for name in "ab"] == [1, 1]
