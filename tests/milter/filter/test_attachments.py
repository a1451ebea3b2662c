"""What attachments and hidden text say reaches the score, rules, search, review and the reasons."""

import pytest

from hamguard_learner.features.extractor import Extractor
from hamguard_learner.reading.parse import parse
from hamguard_learner.reading.pool import Readers
from hamguard_milter.admin.doctor.readers import examine_readers
from hamguard_milter.admin.messages.explain import explain_verdict
from hamguard_milter.admin.messages.search import find_verdicts
from hamguard_milter.admin.messages.text import readable
from hamguard_milter.admin.sender_rules import add_rule
from hamguard_milter.filter.lanes import Lanes
from tests import files
from tests.learner.messages import page
from tests.letters import TEXT, letter, zipped
from tests.milter.acts import BOB, deliver, judge

LURE = "https://login.lure.example/a"
SCAM = """Dear beneficiary, I am the barrister of my late client, who left the sum of ten million dollars
in a bank. I seek your consent to present you as his next of kin, so that this fund can be transferred
to your account. This transaction is 100% risk free. Kindly send me your full name, address and
telephone number urgently."""
CARRIERS = {
    "code.png": (files.qr_code(LURE), "The QR code leads to login.lure.example."),
    "notes.pdf": (files.pdf(link=LURE), "The attachment 'notes.pdf' links to login.lure.example."),
}


def invitation(text):
    return ("BEGIN:VCALENDAR\nDESCRIPTION:" + text.replace("\n", "\\n")).encode()


@pytest.mark.parametrize(
    ("name", "write"), [("a.pdf", files.pdf), ("a.docx", files.docx), ("a.ics", invitation)]
)
def test_a_scam_is_caught_in_an_attachment_and_not_saved_by_one(site, name, write):
    def document(text):
        return {name: write(text)}

    assert judge(site, letter(files=document("The plan of the second floor"))).action == "deliver"
    assert judge(site, letter(files=document(SCAM))).action == "junk"
    assert judge(site, letter(text=SCAM, files=document(TEXT * 9))).action == "junk"


def test_text_that_is_wrongly_taken_for_hidden_counts_all_the_same(site):
    shown, mistaken = (page(f'<p>Hello<p style="{style}">{SCAM}') for style in ("", "left:-999px"))
    assert judge(site, mistaken).score >= judge(site, shown).score - 1 > 5


def test_good_text_that_is_hidden_helps_no_spam(site):
    padded = page(f'<p>{SCAM}<p style="display:none">{TEXT}')
    assert judge(site, padded).score >= judge(site, page(f"<p>{SCAM}")).score - 1 > 5


@pytest.mark.parametrize("name", CARRIERS)
def test_a_link_in_an_attachment_reaches_rules_reasons_search_and_review(site, name):
    content, sentence = CARRIERS[name]
    message = letter(files={"a.pdf": files.pdf(link="https://shop.example/"), name: content})
    assert deliver(site, letter(), recipients=("ann@other.example",)).action == "deliver"
    assert judge(site, message).action == "deliver"
    add_rule(site.store, "block", "", "", {"link": ["lure.example"]})
    verdict = deliver(site, message)
    assert verdict.reason == "blocked"
    assert sentence in explain_verdict(site.store, site.pipeline(), verdict.id).summary
    for query in "link:lure.example", "LINK:login.lure.example notes", "lure.example", LURE:
        for domain, found in ("", [verdict.id]), (BOB.partition("@")[2], [verdict.id]), ("other.example", []):
            assert [
                each.id for each in find_verdicts(site.store, query, scope=domain and f"@{domain}").verdicts
            ] == found
    assert not find_verdicts(site.store, "link:partner.example").verdicts
    assert any(
        link.site == "login.lure.example" and name in link.found_in for link in readable(message).links
    )


def test_what_could_not_be_read_raises_the_score_and_a_rule_can_name_it(site):
    sound, damaged = (letter(files={"a.pdf": content}) for content in (files.pdf(), b"%PDF-"))
    assert judge(site, damaged).score > judge(site, sound).score
    add_rule(site.store, "block", "", "", {"signal": ["unreadable"]})
    assert [judge(site, each).action for each in (sound, damaged)] == ["deliver", "junk"]
    assert (
        "as 'a.pdf' is damaged."
        in explain_verdict(site.store, site.pipeline(), deliver(site, damaged).id).summary
    )


async def test_only_what_is_slow_waits_in_the_slow_lane(monkeypatch):
    async def lanes_of(message):
        def lane(name):
            async def run(work):
                taken.append(name)
                return work()

            return run

        taken = []
        parsed = await Lanes(*map(lane, Lanes._fields)).parse(message, Extractor())
        assert parsed.marks == parse(message).marks
        return taken

    monkeypatch.setattr("hamguard_learner.reading.files.FILE_SECONDS", 0.3)
    assert await lanes_of(letter()) == []
    assert await lanes_of(page("<p>Hello")) == ["text"]
    assert await lanes_of(letter(files={"a.zip": zipped({"run.exe": b"x"})})) == ["files"]
    assert await lanes_of(letter(files={"a.zip": zipped({"b.zip": files.slow_zip(), "c.exe": b"x"})})) == [
        "files",
        "slow",
    ]


def test_doctor_says_what_the_readers_lack(monkeypatch):
    def findings(module="hamguard_learner.attachments.opening"):
        monkeypatch.setattr("hamguard_milter.admin.doctor.readers.FILE_READERS", readers := Readers(module))
        found = list(examine_readers())
        readers.close()
        return found

    monkeypatch.setenv("LIBARCHIVE", "/nowhere/libarchive.so")
    assert any(each.state == "warning" and "libarchive" in each.message for each in findings())
    ((state, message),) = [(each.state, each.message) for each in findings("no_such_library")]
    assert (state, "no_such_library" in message) == ("failed", True)
