"""Releasing from the Maildir relay's own folders."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import update

from hamguard_learner.errors import HamguardError
from hamguard_learner.mail.body import GTUBE
from hamguard_milter.admin.messages.labelling import Speaker
from hamguard_milter.admin.messages.release import Dangerous, release
from hamguard_milter.admin.sender_rules import add_rule
from hamguard_milter.admin.tokens import create_token
from hamguard_store.tables import verdict_features
from tests.letters import PROGRAM, letter, zipped
from tests.mail import make_message
from tests.milter.acts import BOB, deliver, folders, relay, sample
from tests.milter.checks.test_clamd import INFECTED, clamd
from tests.milter.web.visitor import Visitor

__all__ = ["clamd"]

pytestmark = pytest.mark.usefixtures("trained")

ZED, SPAM = "zed@two.example", make_message("spam", 900)
WITH_PROGRAM = letter(files={"notes.zip": zipped({"notes.exe": PROGRAM})})


def places(site, user=BOB):
    return [folder for folder, _ in folders(site, user)]


def test_the_command_moves_the_copy_unchanged_and_once_and_labels_it(site, installation):
    verdict = relay(site, SPAM, queue_id="4XyZ12")
    relay(site, make_message("spam", 901))
    ((_, copy), other) = sorted(folders(site), key=lambda each: verdict.id.encode() not in each[1])
    assert installation.json("explain", "4XyZ12")["id"] == verdict.id
    (found,) = installation.json("search", f"id={verdict.id};")
    assert installation.json("release", found["id"])["copies"] == {BOB: "moved"}
    assert "already been released" in installation.run("release", "4XyZ12").stdout
    assert folders(site) == [("inbox", copy), other]
    assert (sample(site, SPAM).label, sample(site, SPAM).confirmed) == ("ham", True)


def test_a_read_copy_under_an_extension_is_found_and_releases_at_once_make_one(site):
    verdict = relay(site, SPAM, recipients=("Bob+shop@example.com",))
    (path,) = site.home.mail.glob("*/.Junk/new/*")
    path.rename(path.parent.with_name("cur") / f"{path.name}:2,S")
    with ThreadPoolExecutor(4) as pool:
        done = list(pool.map(lambda _: release(site, verdict.id, Speaker()).copies[BOB], range(4)))
    assert done.count("moved") == 1
    assert [folder for folder, _ in folders(site, "bob+shop@example.com")] == ["inbox"]


@pytest.mark.parametrize("queue_id", ["4XyZ12", ""])
def test_the_copies_of_every_attempt_are_released(open_either, queue_id):
    site = open_either()
    for _ in range(2):
        relay(site, SPAM, queue_id=queue_id)
    relay(site, SPAM, queue_id="Other1")
    relay(site, SPAM, recipients=(ZED,))
    last = deliver(site, SPAM, way_in="smtp", queue_id=queue_id)  # It was deferred, and left no copy.
    assert [release(site, last.id, Speaker()).copies for _ in range(2)] == [
        {BOB: "moved"},
        {BOB: "released_before"},
    ]
    assert (places(site), places(site, ZED)) == (["inbox", "inbox", "junk"], ["junk"])


def test_a_recipient_whom_the_last_attempt_left_out_is_released_but_not_by_another_domain(site):
    relay(site, SPAM, recipients=(BOB, ZED), queue_id="Q1")
    last = deliver(site, SPAM, way_in="smtp", recipients=(ZED,), queue_id="Q1")
    assert release(site, last.id, Speaker(scope="@two.example")).copies == {ZED: "moved"}
    assert release(site, last.id, Speaker()).copies == {BOB: "moved", ZED: "released_before"}


def test_a_virus_that_only_an_earlier_attempt_found_needs_force(open_site, site, clamd):
    relay(open_site(checks={"clamd": clamd["tcp"], "seconds": 30}), INFECTED, queue_id="Q1")
    unscanned = deliver(site, INFECTED, way_in="smtp", queue_id="Q1")
    with pytest.raises(Dangerous):
        release(site, unscanned.id, Speaker())


def test_a_message_that_quotes_anothers_id_is_not_taken_for_it(site):
    verdict = relay(site, SPAM)
    next(site.home.mail.glob("*/.Junk/new/*")).unlink()
    relay(site, make_message("spam", 901) + f"X-Hamguard: id={verdict.id}; model=1\r\n".encode())
    assert release(site, verdict.id, Speaker()).copies == {BOB: "not_in_junk"}
    assert [folder for folder, _ in folders(site)] == ["junk"]


def test_a_domains_token_finds_explains_and_releases_only_its_own_copies(site):
    shared, other = (
        relay(site, SPAM, recipients=(BOB, ZED)),
        relay(site, make_message("spam", 901), queue_id="Q1"),
    )
    api = Visitor(site)
    api.headers["Authorization"] = f"Bearer {create_token(site.store, 'ola', 'domain', 'two.example')}"
    (found,) = api.get("/api/v1/messages").json()["messages"]
    assert (found["id"], found["recipients"]) == (shared.id, [ZED])
    assert "took it for spam" in api.get(f"/api/v1/messages/{shared.id}").json()["summary"]
    for path in f"{other.id}/release", "Q1/release", f"{shared.id}/release?recipient={BOB}":
        assert api.post(f"/api/v1/messages/{path}").status_code == 404
    released = api.post(f"/api/v1/messages/{shared.id}/release")
    assert (released.json()["copies"], BOB in released.text) == ({ZED: "moved"}, False)
    assert [[folder for folder, _ in folders(site, each)] for each in (BOB, ZED)] == [["junk"] * 2, ["inbox"]]
    assert api.get("/api/v1/report?domain=example.com").status_code == 403
    assert api.get("/api/v1/report").json()["messages"] == 1


def test_a_release_under_a_block_rule_says_that_the_next_copy_is_junked_too(site):
    add_rule(site.store, "block", "", "", {"header": ["MIME-Version"]})
    assert "it would go to Junk. A rule blocks" in release(site, relay(site, SPAM).id, Speaker()).summary


def test_what_cannot_be_released_is_refused_and_not_labelled(site, open_site, tmp_path, installation):
    good = make_message("ham", 900)
    by_milter = deliver(site, SPAM, way_in="milter", queue_id="Q1")
    deliver(site, make_message("spam", 901), queue_id="Q1")
    down = open_site(release={"socket": tmp_path / "absent"})
    for where, verdict, words in (
        (site, relay(site, good), "did not go to Junk"),
        (site, by_milter, "Set release.socket"),
        (down, by_milter, "Cannot ask Dovecot"),
    ):
        with pytest.raises(HamguardError, match=words):
            release(where, verdict.id, Speaker())
    assert not any(each and each.label for each in (sample(site, good), sample(site, SPAM)))
    for name, words in ("Q1", "used for several messages"), ("nope", "no verdict"), ("../x y", "no verdict"):
        assert words in installation.run("release", name, check=False).stderr


def test_the_command_releases_a_program_only_with_force(site, installation):
    relay(site, WITH_PROGRAM, queue_id="Q1")
    refused = installation.run("release", "Q1", "--json", check=False)
    assert (refused.returncode, "notes.exe" in refused.stderr, "--force" in refused.stderr) == (1, True, True)
    assert places(site) == ["junk"]
    assert not getattr(sample(site, WITH_PROGRAM), "label", None)
    installation.run("release", "Q1", "--force")
    assert places(site) == ["inbox"]


def test_a_virus_is_released_only_by_force(open_site, clamd):
    site = open_site(checks={"clamd": clamd["tcp"], "seconds": 30})
    verdict = relay(site, INFECTED)
    with pytest.raises(Dangerous, match=r"Hamguard\.Trial"):
        release(site, verdict.id, Speaker())
    assert release(site, verdict.id, Speaker(), force=True).copies == {BOB: "moved"}


@pytest.mark.parametrize(
    ("reason", "settings"),
    [("trap", {"feedback": {"traps": [BOB]}}), ("blocked", {"policy": {"executable": "off"}})],
)
def test_a_program_needs_force_whatever_reason_is_logged(open_site, reason, settings):
    site = open_site(**settings)
    add_rule(site.store, "block", "partner.example", "")
    verdict = relay(site, WITH_PROGRAM)
    assert verdict.reason == reason
    with pytest.raises(Dangerous, match="program"):
        release(site, verdict.id, Speaker())


def test_a_program_that_was_logged_before_grounds_were_needs_force(site):
    verdict = relay(site, WITH_PROGRAM)
    with site.store.writing() as db:
        db.execute(update(verdict_features).values(grounds=None))
    with pytest.raises(Dangerous, match="program"):
        release(site, verdict.id, Speaker())


def test_what_else_the_fixed_policy_junked_needs_no_force(site):
    assert release(site, relay(site, letter(text=GTUBE)).id, Speaker()).copies == {BOB: "moved"}


def test_each_domain_must_force_its_own_copy_of_a_program_that_an_exempt_user_got(open_site):
    site = open_site(policy={"exempt": ["postmaster@"]})
    verdict = relay(site, WITH_PROGRAM, recipients=("postmaster@two.example", BOB, ZED))
    path, api, admin = (
        f"/api/v1/messages/{verdict.id}/release",
        Visitor(site),
        Visitor(site).with_token("ops"),
    )
    api.headers["Authorization"] = f"Bearer {create_token(site.store, 'ola', 'domain', 'two.example')}"
    for query in "", "?force=false", f"?recipient={ZED}":
        refused = api.post(path + query)
        assert (refused.status_code, "force=true" in refused.text) == (409, True)
    assert api.post(f"{path}?force=true&recipient={BOB}").status_code == 404
    assert api.post(f"{path}?force=true").json()["copies"] == {ZED: "moved"}
    assert admin.post(f"{path}?recipient={BOB}").status_code == 409
    assert (places(site), places(site, ZED)) == (["junk"], ["inbox"])


def test_the_console_releases_a_program_only_when_the_box_is_ticked(open_site):
    site = open_site(feedback={"traps": [BOB]})
    path, console = f"/messages/{relay(site, WITH_PROGRAM).id}", Visitor(site).logged_in()
    assert "I accept the risk" in console.read(path)
    assert "It was not released. It carries a program" in console.submit(f"{path}/release").text
    assert places(site) == ["junk"]
    console.submit(f"{path}/release", force="true")
    assert places(site) == ["inbox"]
