"""No limit hides a program or makes a message look better, and honest mail stays within them."""

import io
import random
import zipfile

import pytest

from hamguard_learner.mail.found import MAX_HOSTS, Mark
from hamguard_learner.mail.headers import MAX_FIELDS, MAX_HEADER
from hamguard_learner.mail.mime import MAX_DEPTH, MAX_PARTS
from hamguard_learner.reading.parse import parse
from tests import files
from tests.learner.mail.hostile import encoded, nested, numbered
from tests.learner.messages import HEADER, message, multipart, page, words
from tests.letters import letter, zipped


def attached(name, content=b"x", before=b""):
    return encoded(content, b"application/octet-stream; %bname=%b" % (before, name))


def stored_zip(name):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", b"PK\1\2" * 20_001)
        archive.writestr(name.decode(), b"x")
    return out.getvalue()


UNUSUAL = {
    "many marks of entries in a zip's data": lambda name: multipart([attached(b"a.zip", stored_zip(name))]),
    "many lines of dashes": lambda name: multipart(
        [b"\n" + (half := numbered(b"-- #\n", 200_000)), attached(name), b"\n" + half]
    ),
    "a long header": lambda name: (
        numbered(b"X-#: " + b"a" * 80 + b"\n", 300_000) + multipart([attached(name)])
    ),
    "long parameters": lambda name: multipart(
        [attached(name + b"; " + (half := numbered(b"a#=b; ", 9000)), before=half)]
    ),
    "a line of dashes in a part's header": lambda name: multipart([b"--x: y\n" + attached(name)]),
    "a second type": lambda name: multipart([b"Content-Type: text/plain\n" + attached(name)]),
    "a comment after the name": lambda name: multipart([attached(name + b" (a.pdf)")]),
    "1,001 attachments": lambda name: multipart(
        [attached(name if n == 500 else b"%d.txt" % n) for n in range(1001)]
    ),
    "a fourth level of zips": lambda name: letter(
        files={
            "a.zip": zipped({"b.zip": zipped({"c.zip": zipped({"d.zip": zipped({name.decode(): b"x"})})})})
        }
    ),
}


@pytest.mark.parametrize("shape", UNUSUAL)
def test_an_unusual_message_is_read_whole(shape):
    assert parse(UNUSUAL[shape](b"run.exe")).marks == {Mark.EXECUTABLE: "run.exe"}
    assert parse(UNUSUAL[shape](b"notes.txt")).marks == {}


def test_a_field_after_a_long_header_is_read():
    raw = HEADER + numbered(b"X-#: " + b"a" * 80 + b"\n", 300_000) + b"List-Id: <a.example>\n\nHi"
    assert parse(raw).fields[b"list-id"] == [b"<a.example>"]


@pytest.mark.parametrize(
    "build",
    [
        lambda past: multipart([b"\n%d" % n for n in range(MAX_PARTS - 1 + past)]),
        lambda past: nested(b"Hi", MAX_DEPTH - 1 + past),
        lambda past: b"X: a\n" * (MAX_FIELDS - 6 + past) + message("Hi"),
        lambda past: b"X: %b\n" % (b"a" * (MAX_HEADER - 1000 + 1000 * past)) + message("Hi"),
    ],
    ids=["parts", "depth", "fields", "header"],
)
def test_past_what_any_honest_mail_has_a_message_is_excessive(build):
    assert parse(build(0)).marks == {}
    assert parse(build(1)).marks.keys() == {Mark.EXCESSIVE, Mark.UNREADABLE}


@pytest.mark.parametrize(
    "raw",
    [
        message(numbered(b"word# ", 200_000)),
        message(b" ".join(b"http://%d.example" % n for n in range(MAX_HOSTS + 300))),
        message("Hi", extra=b"List-Id: %b <a.example> %b\n" % (b"a" * 9000, b"b" * 9000)),
    ],
    ids=["text", "links", "field"],
)
def test_past_a_limit_that_honest_mail_could_reach_a_message_is_only_unreadable(raw):
    assert parse(raw, scan_bytes=100_000).marks.keys() == {Mark.UNREADABLE}


def test_many_style_rules_do_not_make_padding_count():
    sheet = numbered(b".a#{color:red}", 30_000)
    assert words(page(b"<style>%b.x{display:none}%b</style><p class=x>agenda<p>pills" % (sheet, sheet))) == {
        "pills"
    }


@pytest.fixture
def little_time(monkeypatch):
    limits = {
        "files.FILE": 0.2,
        "files.SLACK": 60,
        "parse.TEXT": 0.05,
        "parse.OUTLINE": 0.3,
        "parse.MESSAGE": 0.6,
    }
    for name, seconds in limits.items():
        monkeypatch.setattr(f"hamguard_learner.reading.{name}_SECONDS", seconds)


@pytest.mark.usefixtures("little_time")
class TestTimeOuts:
    def test_it_costs_only_that_attachment(self):
        others = {"b.zip": zipped({"invoice.exe": b"x"}), "c.pdf": files.pdf("parcel", "http://lure.example")}
        parsed = parse(letter(files={"slow.zip": files.slow_zip(), **others}))
        assert parsed.marks == {
            Mark.EXECUTABLE: "invoice.exe",
            Mark.UNREADABLE: "'slow.zip' took too long to read",
        }
        assert [text.short[:6] for text in parsed.texts] == ["Hello ", "parcel"]

    def test_a_slow_archive_inside_another_hides_no_program_beside_it(self):
        inner = {"a.zip": files.slow_zip(), "b.zip": zipped({"run.exe": random.Random(0).randbytes(99_000)})}
        assert parse(letter(files={"c.zip": zipped(inner)})).marks[Mark.EXECUTABLE] == "run.exe"

    def test_the_names_in_a_slow_zip_are_still_judged(self):
        assert parse(letter(files={"a.zip": files.slow_zip(last=b"a.exe")})).marks[Mark.EXECUTABLE] == "a.exe"

    def test_many_slow_archives_leave_a_larger_one_its_turn(self):
        slow = dict.fromkeys((f"{n}.zip" for n in range(12)), files.slow_zip(400, 400_000))
        assert (
            parse(letter(files={**slow, "z.zip": bytes(300_000) + zipped({"run.exe": b"x"})})).marks[
                Mark.EXECUTABLE
            ]
            == "run.exe"
        )

    def test_a_page_that_takes_too_long_is_read_without_its_markup(self):
        parsed = parse(page(b"<a href='http://lure.example/'>pills</a>" + b"<table><td>" * 400_000))
        assert parsed.marks.keys() == {Mark.UNREADABLE}
        assert "pills" in parsed.texts[0].short
        assert parsed.body.links[0].host == "lure.example"

    def test_a_structure_that_takes_too_long_is_excessive_and_keeps_its_header(self):
        parsed = parse(multipart([b"\n--" * 8_000_000]))
        assert (parsed.mail.sender, Mark.EXCESSIVE in parsed.marks) == ("ada@example.org", True)
