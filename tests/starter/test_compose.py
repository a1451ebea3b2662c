import re
from email import message_from_bytes, policy
from pathlib import Path

import pytest

from starter.compose import WRITTEN, Draft, Entry, compose


def test_every_written_entry_becomes_a_well_formed_message(tmp_path: Path) -> None:
    count = compose(WRITTEN, tmp_path, copies=1)
    lines = (tmp_path / "written.index").read_text().splitlines()
    assert len(lines) == count > 0
    for line in lines:
        message = message_from_bytes((tmp_path / line.split()[1]).read_bytes(), policy=policy.default)
        assert all(message[name] for name in ("From", "To", "Date", "Message-ID")), line
        assert not any(part.defects for part in message.walk()), line
        words = f"{message.items()} {message.get_body(('html', 'plain')).get_content()}"
        assert not re.search(r"\{\w+\}|\w\.example\b", words), line


@pytest.mark.parametrize("style", ["service", "bulk", "person", "machine"])
def test_the_seed_decides_the_form_and_the_label_does_not(style: str) -> None:
    ham, spam = (Entry(style, "Zoë <z@a.example>", "Grüße", "Hi {name}", label) for label in ("ham", "spam"))
    assert Draft(ham, "1").message() == Draft(spam, "1").message() != Draft(ham, "2").message()


def test_a_bad_entry_is_refused_with_the_name_of_its_file(tmp_path: Path) -> None:
    (tmp_path / "bad.toml").write_text('[[mail]]\nstyle = "fax"\nfrom = "a@b"\nsubject = "s"\nbody = "b"')
    with pytest.raises(ValueError, match=r"bad\.toml: unknown label or style"):
        compose(tmp_path, tmp_path / "out", copies=1)
