"""Recalling a wave from the Maildir relay's own folders."""

import pytest

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.messages import recall
from hamguard_milter.admin.messages.labelling import Speaker
from hamguard_milter.admin.messages.recall import Wave, carry_out, preview
from hamguard_milter.admin.messages.release import release
from hamguard_milter.admin.messages.search import find_verdicts
from hamguard_milter.admin.report.figures import Span, read_report
from tests.letters import TEXT, letter
from tests.milter.acts import BOB, deliver, folders, label_counts, relay, sync
from tests.milter.web.visitor import Visitor, words

pytestmark = pytest.mark.usefixtures("trained")

ANN, ZED = "ann@example.com", "zed@two.example"
LURE = "link:lure.example"


def lure(n=0, **fields):
    return letter(text=f"{TEXT * 3}https://login.lure.example/{n}\n", **fields)


def wave(site, *users):
    verdicts = [relay(site, lure(n), recipients=(user,)) for n, user in enumerate(users)]
    assert {each.action for each in verdicts} == {"deliver"}
    return verdicts


def files(site):
    return sorted(str(each.relative_to(site.home.mail)) for each in site.home.mail.rglob("*.hamguard*"))


def places(site, *users):
    return [folder for user in users for folder, _ in folders(site, user)]


def test_the_command_lists_asks_moves_and_undoes_exactly(site, installation):
    wave(site, BOB, ANN, ZED)
    relay(site, letter())
    (read,) = site.home.mail.glob(f"{ANN}/new/*")
    for part in "new", "cur", "tmp":
        (site.home.mail / ANN / ".Bills" / part).mkdir(parents=True)
    read.rename(site.home.mail / ANN / ".Bills/cur" / f"{read.name}:2,S")
    before, labels = files(site), label_counts(site)

    asked = installation.run("recall", LURE, check=False)
    assert (asked.returncode, files(site)) == (1, before)
    assert "3 copies would move to Junk. 1 of them has been read." in asked.stdout
    listed = installation.json("recall", LURE)["copies"]
    assert [(each["folder"], each["read"]) for each in listed if each["mailbox"] == ANN] == [("Bills", True)]

    assert "Moved 3 copies to Junk" in installation.run("recall", LURE, "--yes").stdout
    assert places(site, BOB, ANN, ZED) == ["inbox", "junk", "junk", "junk"]
    assert (read_report(site, Span.of(site.store.now())).missed, label_counts(site)) == (3, labels)
    assert "finds no copy" in installation.run("recall", LURE, "--yes").stdout

    assert "Moved 3 copies back" in installation.run("recall", LURE, "--undo", "--yes").stdout
    assert (files(site), read_report(site, Span.of(site.store.now())).missed) == (before, 0)


def test_a_domains_administrator_is_offered_its_near_copies_and_moves_no_others(open_either):
    site = open_either()
    first, *_ = wave(site, BOB, ANN, ZED)
    relay(site, lure(9), recipients=(ANN, ZED))
    relay(site, letter(text="Lunch at noon?"), recipients=(ANN,))
    north, south = (Visitor(site).logged_in(each, each) for each in ("example.com", "two.example"))

    def of_south():
        return folders(site, ZED), [
            south.api.get(f"/api/v1/{each}").json() for each in ("messages", "domains/two.example")
        ]

    before, everything = of_south(), files(site)
    assert "not in Junk: 3. Recall them" in words(north.submit(f"/messages/{first.id}/label", label="spam"))
    shown = north.api.get("/api/v1/recall", params={"q": f"like:{first.id}"}).json()
    assert ZED not in north.read("/recall", q=f"like:{first.id}")
    relay(site, lure(10), recipients=("late@example.com",))
    done = north.api.post(
        "/api/v1/recall", params={"q": f"like:{first.id}", "before": shown["before"]}
    ).json()
    assert sorted(each["mailbox"] for each in done["copies"]) == [ANN, ANN, BOB]
    assert south.api.post("/api/v1/recall/undo", params={"q": LURE}).json()["copies"] == []
    assert south.api.get("/api/v1/recall", params={"q": f"like:{first.id}"}).status_code == 404
    assert of_south()[0] == before[0]
    assert of_south()[1][0] == before[1][0]
    north.api.post("/api/v1/recall/undo", params={"q": LURE, "made_at": done["made_at"]})
    assert [each for each in files(site) if "late@" not in each] == everything


def test_an_undo_picks_one_recall_and_a_recipient_picks_one_copy(open_either):
    site = open_either()
    relay(site, lure(), recipients=(BOB, ANN))
    carry_out(site, Wave(f"{LURE} {ANN}"), Speaker())
    assert places(site, BOB, ANN) == ["inbox", "junk"]
    second = carry_out(site, Wave(LURE), Speaker())
    carry_out(site, Wave(LURE, undo=True, made_at=second.made_at), Speaker())
    assert places(site, BOB, ANN) == ["inbox", "junk"]


def test_the_real_mail_that_a_wave_imitates_is_no_near_copy_of_it(open_site):
    site = open_site(policy={"authserv_id": "mx"})
    fake = relay(site, lure(1))
    relay(site, b"Authentication-Results: mx; dmarc=pass\r\n" + lure(2))
    assert [row.id for row in find_verdicts(site.store, f"like:{fake.id}").verdicts] == [fake.id]


def test_a_recalled_copy_can_be_released_and_a_sync_learns_nothing_from_the_recall(site):
    (verdict,) = wave(site, BOB)
    sync(site, [site.home.mail / BOB])
    labels = label_counts(site)
    carry_out(site, Wave(LURE), Speaker())
    sync(site, [site.home.mail / BOB])
    assert label_counts(site) == labels
    assert release(site, verdict.id, Speaker()).copies == {BOB: "moved"}
    assert preview(site, Wave(LURE, undo=True), Speaker()).copies == []


def test_what_cannot_be_moved_is_said_to_be_so(site, open_site):
    wave(site, BOB, ANN)
    next(site.home.mail.glob(f"{ANN}/new/*")).unlink()
    deliver(site, lure(5), way_in="milter", recipients=(ZED,))
    done = carry_out(site, Wave(LURE), Speaker())
    assert [each.state for each in done.copies] == ["out_of_reach", "not_there", "moved"]
    away = carry_out(open_site(release={"socket": site.home.path / "none"}), Wave(ZED), Speaker())
    assert away.summary.startswith("Failed: 1 copy. Cannot ask Dovecot")


def test_no_terms_and_too_many_copies_are_refused(site, monkeypatch):
    wave(site, BOB, ANN)
    monkeypatch.setattr(recall, "MOST", 1)
    for query, why in (" ", "Say which mail"), (LURE, "over 1 copies"):
        with pytest.raises(HamguardError, match=why):
            carry_out(site, Wave(query), Speaker())
    assert places(site, BOB, ANN) == ["inbox", "inbox"]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        *[(each, True) for each in ('file:"Q4 Report.PDF"', "file:report", "file:.pdf", "client:192.0.2.7")],
        *[(each, True) for each in ("client:MX.lure.example", "RE: Fwd: Notes from the site visit")],
        *[(each, False) for each in ("file:report.doc", "client:192.0.2.70", "file:", "client:")],
    ],
)
def test_mail_is_found_by_its_attachment_its_client_and_a_replys_subject(site, query, found):
    deliver(site, letter(files={"Q4 report.pdf": b"x"}), client_address="192.0.2.7", helo="mx.lure.example")
    assert bool(find_verdicts(site.store, query).verdicts) == found
