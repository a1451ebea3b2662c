"""Messages from files, mboxes, Maildirs, folders, standard input and TREC indexes."""

import codecs
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from hamguard_learner.errors import HamguardError
from hamguard_learner.labels import Label, parse_label

MAX_BYTES = 64 << 20

_HEAD_BYTES = 1 << 16
_INDEX_LINE = re.compile(r"""["']?(\w+)["']?[\s,;]+(?:"(.+)"|(.+))""")
_SEPARATOR = re.compile(rb"From (?:\S.*)? \d?\d:\d\d(?::\d\d)? .*\d{4}|From \S+\s*$")
_HEADER = re.compile(rb"[!-9;-~]+:")
_ESCAPED_FROM = re.compile(rb">+From ")
_CONTROL_BYTES = bytes(set(range(32)) - set(b"\t\n\f\r\x0e\x0f\x1b"))
_DOCUMENTS = (b"%PDF-", b"{\\rtf")


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    label: Label | None
    raw: bytes | None
    """None if the message could not be read; `problem` then says why."""
    problem: str = ""


@dataclass(frozen=True, slots=True)
class Index:
    """The lines of an index. Each message is read when its turn comes."""

    lines: list[tuple[Label, str]]
    max_bytes: int

    def __len__(self) -> int:
        return len(self.lines)

    def __iter__(self) -> Iterator[Entry]:
        return (_read_message(name, label, self.max_bytes) for label, name in self.lines)


def read_index(path: Path, max_bytes: int = MAX_BYTES) -> Index:
    """Check every `ham|spam PATH` line of an index. Blank lines and lines starting with # are skipped."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise HamguardError(f"Cannot read the index {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise HamguardError(f"The index {path} is not UTF-8 text. Save it as UTF-8.") from error
    lines = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        parsed = _INDEX_LINE.fullmatch(line)
        if not parsed or not (label := parse_label(parsed[1])) or "\0" in line:
            raise HamguardError(
                f"{path}, line {number}: expected 'ham PATH' or 'spam PATH', not {line[:80]!r}."
            )
        lines.append((label, str(path.parent / (parsed[2] or parsed[3]))))
    return Index(lines, max_bytes)


def read_path(path: str, label: Label | None = None, max_bytes: int = MAX_BYTES) -> Iterator[Entry]:
    """The messages in a file, an mbox, a Maildir, a folder or `-`. A missing path is refused at once."""
    if path == "-":
        return _read_stream(sys.stdin.buffer, path, label, max_bytes)
    try:
        os.stat(path)  # noqa: PTH116 - Path takes "" for "."
    except PermissionError:
        raise HamguardError(f"This user has no permission to read {path}") from None
    except (OSError, ValueError):
        raise HamguardError(f"No such file or folder: {path}") from None
    if Path(path).is_dir():
        return _read_folder(Path(path), label, max_bytes)
    return _read_file(path, label, max_bytes)


def _read_folder(folder: Path, label: Label | None, max_bytes: int) -> Iterator[Entry]:
    try:
        children = sorted(child for child in folder.iterdir() if not child.name.startswith("."))
    except OSError as error:
        yield Entry(str(folder), label, None, error.strerror or str(error))
        return
    maildir = [child for child in children if child.name in ("cur", "new") and child.is_dir()]
    if not (folder / "cur").is_dir() and not (folder / "tmp").is_dir() and len(children) > 1:
        maildir = []  # An ordinary folder may well have a sub-folder called "new".
    for child in maildir or children:
        if child.is_dir():
            if not child.is_symlink():  # As with find and grep -r, since links can loop.
                yield from _read_folder(child, label, max_bytes)
        elif not child.is_file():
            yield Entry(str(child), label, None, "not a regular file")
        elif folder.name in ("cur", "new"):
            yield _read_message(str(child), label, max_bytes)
        else:
            yield from _read_file(str(child), label, max_bytes)


def _read_message(name: str, label: Label | None, max_bytes: int) -> Entry:
    try:
        with open(name, "rb", _HEAD_BYTES) as stream:  # noqa: PTH123 - a Path costs as much as the read
            return _entry(name, label, _read_up_to(stream, max_bytes), max_bytes)
    except OSError as error:
        return Entry(name, label, None, error.strerror or str(error))


def _read_file(name: str, label: Label | None, max_bytes: int) -> Iterator[Entry]:
    try:
        with Path(name).open("rb") as stream:
            yield from _read_stream(stream, name, label, max_bytes)
    except OSError as error:
        yield Entry(name, label, None, error.strerror or str(error))


def _read_up_to(stream: BinaryIO, max_bytes: int) -> bytes:
    # Asking for max_bytes outright would map that much memory for every small message.
    head = stream.read(_HEAD_BYTES)
    return head if len(head) < _HEAD_BYTES else head + stream.read(max(max_bytes + 1 - len(head), 0))


def _read_stream(stream: BinaryIO, name: str, label: Label | None, max_bytes: int) -> Iterator[Entry]:
    lines = iter(partial(stream.readline, 1 << 16), b"")
    opening = next((line for line in lines if line.removeprefix(codecs.BOM_UTF8).strip()), b"")
    if not opening.removeprefix(codecs.BOM_UTF8).startswith(b"From "):
        yield _entry(name, label, opening + _read_up_to(stream, max_bytes), max_bytes)
        return
    messages = _split_mbox(chain([opening], lines), max_bytes)
    head, second = next(messages), next(messages, None)
    if second is None:
        yield _entry(name, label, head, max_bytes)
        return
    for number, raw in enumerate(chain([head, second], messages), 1):
        yield _entry(f"{name}:{number}", label, raw, max_bytes)


def _split_mbox(lines: Iterator[bytes], max_bytes: int) -> Iterator[bytes]:
    """Each message with its From line. One starts where a dated From line is followed by a header."""
    message, held = bytearray(next(lines)), b""
    for line in lines:
        if held and _HEADER.match(line):
            yield bytes(message)
            message.clear()
        if len(message) <= max_bytes:
            message += held
        held = line if line.startswith(b"From ") and _SEPARATOR.match(line[:300]) else b""
        if not held and len(message) <= max_bytes:
            message += line[1:] if line.startswith(b">") and _ESCAPED_FROM.match(line) else line
    yield bytes(message + held)


def _entry(name: str, label: Label | None, raw: bytes, max_bytes: int) -> Entry:
    head = raw[:1024].removeprefix(codecs.BOM_UTF8)
    if len(raw) > max_bytes:
        return Entry(name, label, None, f"larger than the limit of {max_bytes:,} bytes")
    if not head or raw.isspace():
        return Entry(name, label, None, "empty")
    controls = len(head) - len(head.translate(None, _CONTROL_BYTES))
    has_header = re.match(rb"From |[A-Za-z][\w-]+:", head)
    if head.startswith(_DOCUMENTS) or (not has_header and (b"\0" in head or controls * 20 > len(head))):
        return Entry(name, label, None, "binary data, not a mail message")
    return Entry(name, label, raw)
