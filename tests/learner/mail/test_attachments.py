import random

import pytest

from hamguard_learner.mail import attachments
from hamguard_learner.mail.attachments import read_attachments
from hamguard_learner.mail.headers import canonical, split_message
from hamguard_learner.mail.mime import read_parts
from tests.letters import PROGRAM, bounce, letter, zipped


def program_in(message):
    return read_attachments(read_parts(split_message(canonical(message)))).executable


def nested(depth):
    return zipped({"inner.zip": nested(depth - 1)} if depth > 1 else {"run.exe": b"x"})


@pytest.mark.parametrize(
    ("name", "content", "found"),
    [
        ("drawings.pdf.exe", b"x", "drawings.pdf.exe"),
        ("Rechnung März.SCR. ", b"x", "rechnung märz.scr"),
        ("invoice\u202efdp.exe", b"x", "invoicefdp.exe"),
        ("drawings.pdf", PROGRAM, "drawings.pdf"),
        ("tool", b"\x7fELF\x02\x01", "tool"),
        ("a.zip", zipped({"docs/run.exe": b"x"}), "run.exe"),
        ("a.dat", zipped({"notes.txt": PROGRAM}), "notes.txt"),
        ("a.zip", zipped({"invoice.js": b"x"}), "invoice.js"),
        ("a.zip", nested(attachments.MAX_DEPTH), "run.exe"),
        ("a.eml", letter(files={"run.bat": b"x"}), "run.bat"),
        ("a.zip", nested(attachments.MAX_DEPTH + 1), ""),
        ("drawings.exe.pdf", b"%PDF-1.7", ""),
        ("Report for partner.com", b"%PDF-1.7", ""),
        ("notes.txt", b"MZ Architects wrote:", ""),
        ("page.zip", zipped({f"page_files/{n}.js": b"x" for n in range(9)}), ""),
        ("report.docx", zipped({"[Content_Types].xml": b"<", "word/document.xml": b"<"}), ""),
        ("a.zip", b"PK\x03\x04 cut short", ""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_program_is_known_by_its_name_or_its_first_bytes(name, content, found):
    assert program_in(letter(files={name: content})) == found


def test_a_program_inside_an_attached_message_is_found():
    assert program_in(bounce("a@example.org", letter(files={"run.exe": b"x"}))) == "run.exe"


def test_an_encrypted_zip_still_shows_its_names():
    archive = bytearray(zipped({"run.exe": b"x" * 100}))
    archive[6] |= 1
    archive[archive.index(b"PK\x01\x02") + 8] |= 1
    assert program_in(letter(files={"a.zip": bytes(archive)})) == "run.exe"


def test_an_archive_that_would_unpack_past_the_limit_is_left_closed(monkeypatch):
    message = letter(files={"a.zip": nested(2)})
    monkeypatch.setattr(attachments, "MAX_UNPACKED", len(nested(1)) - 1)
    assert program_in(message) == ""


def test_a_damaged_archive_hides_no_program_beside_it():
    rng, sound = random.Random(0), zipped({"a.txt": b"a" * 300, "b.zip": zipped({"c.txt": b"c"})})
    for _ in range(100):
        archive = bytes(rng.randrange(256) if rng.random() < 0.03 else byte for byte in sound)
        assert program_in(letter(files={"a.zip": archive, "run.exe": b"x"})) == "run.exe"
