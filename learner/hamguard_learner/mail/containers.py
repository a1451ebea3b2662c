"""What mail clients wrap around messages in a file: mbox in its dialects (RFC 4155), and Apple's emlx."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

_LOOK_AHEAD = 1 << 13
"""Enough to hold a From line and the fields that show it to be one."""

_SEVERAL = 3
"""So many known fields make a header. A ticket or an agenda may well have a Date and a Subject."""

_OPENING = re.compile(rb"From(?![ \t]*:)[ \t\r\n]")
_CR_ONLY = re.compile(rb"[^\r\n]*+\r++[^\n]")
_FROM_LINE = re.compile(rb"\n(?:\xef\xbb\xbf)?(From(?![ \t]*:)(?:[ \t][^\n]{0,300}+|\r*+))\n(\r*+\n)?")
_CTIME = rb"[A-Z][a-z]{2} [A-Z][a-z]{2} ++\d\d? \d?\d:\d\d"
_DATED = re.compile(rb"From\s.*" + _CTIME)
_ENVELOPE = re.compile(rb"From\s*+(?:$|-(?!\S)|MAILER-DAEMON|[^\s@]++@|.*" + _CTIME + rb")")
_FIELDS = re.compile(rb"(?>(?:[!-9;-~]++:(?!//)|>From )[^\n]*+\n(?>[ \t][^\n]*+\n)*+)++")
_KNOWN_FIELD = re.compile(
    rb"^(?:from|date|subject|message-id|mime-version|content-type|received|return-path|delivered-to"
    rb"|authentication-results|dkim-signature|x-mozilla-status):",
    re.IGNORECASE | re.MULTILINE,
)
_BURIED = re.compile(rb"From \S++ ++%b[^\n]{0,30}+\n(%b)" % (_CTIME, _FIELDS.pattern))
_QUOTING = re.compile(rb"\n[> \t]+\Z")
_BLANK_LINE = re.compile(rb"\n\r*+\n")
_CONTENT_LENGTH = re.compile(rb"\ncontent-length:[ \t]*(\d{1,10})\s", re.IGNORECASE)
_LINE_ENDS = re.compile(rb"[\r\n]{0,8}")
_ESCAPED_FROM = re.compile(rb"\n>(?=>*+From )")

# Thunderbird's Expunged and IMAPDeleted, and Evolution's deleted flag.
_DELETED_BITS = (
    (re.compile(rb"\nX-Mozilla-Status:[ \t]*([0-9a-f]{1,8})\b", re.IGNORECASE), 0x8),
    (re.compile(rb"\nX-Mozilla-Status2:[ \t]*([0-9a-f]{1,8})\b", re.IGNORECASE), 0x200000),
    (re.compile(rb"\nX-Evolution:[ \t]*[0-9a-f]{8}-([0-9a-f]{4})\b", re.IGNORECASE), 0x2),
)
_DELETED_STATUS = re.compile(rb"\nX-Status:[ \t]*[AFT]*D[AFT]*\s*$", re.MULTILINE)
_FOLDER_DATA = re.compile(rb"\nSubject: DON'T DELETE THIS MESSAGE -- FOLDER INTERNAL DATA")

_EMLX_COUNT = re.compile(rb"[ \t]*(\d{1,10})[ \t]*\r?\n(?=From |[!-9;-~]+:)")
_EMLX_FLAGS = re.compile(rb"<key>flags</key>\s*<integer>(\d{1,20})<")
_EMLX_DELETED = 0x2


def is_mbox(head: bytes) -> bool:
    return bool(_OPENING.match(head))


def split_mbox(head: bytes, rest: Iterable[bytes], max_bytes: int) -> Iterator[bytes]:
    """Each message with its From line. Of one that is over `max_bytes`, only a little more than that."""
    blocks = iter(rest)
    if _CR_ONLY.match(head):
        head, blocks = head.replace(b"\r", b"\n"), (block.replace(b"\r", b"\n") for block in blocks)
    buffer = bytearray(head)
    while buffer:
        end = _declared_end(buffer, blocks, max_bytes) or _next_separator(buffer, blocks, max_bytes)
        message = bytes(buffer[:end])
        del buffer[:end]
        if len(message) > max_bytes:
            yield message
        else:
            yield from (_ESCAPED_FROM.sub(b"\n", _without_gap(part)) for part in _unglued(message))


def buried_separators(message: bytes) -> list[int]:
    """Where more messages seem to start inside this one. It may be quoting them."""
    return [
        found.start()
        for found in _BURIED.finditer(message, 1)
        if len(_KNOWN_FIELD.findall(found[1])) >= _SEVERAL
        and not _QUOTING.search(message, max(found.start() - 20, 0), found.start())
    ]


def is_only_separators(message: bytes) -> bool:
    lines = re.finditer(rb"\S[^\r\n]*", message)
    return all(_ENVELOPE.match(line[0][:300]) for line in lines)


def is_deleted(message: bytes) -> bool:
    """A deleted message stays in its mbox, with a mark, until the folder is compacted."""
    header = _header(message)
    # Only the first of each counts: clients write theirs above any that the sender wrote.
    marked = ((found := field.search(header)) and int(found[1], 16) & bit for field, bit in _DELETED_BITS)
    return any(marked) or bool(_DELETED_STATUS.search(header))


def is_folder_data(message: bytes) -> bool:
    """Pine, UW IMAP and Dovecot keep a folder's state in a first message that no client shows."""
    header = _header(message)
    return b"\nX-IMAP" in header and bool(_FOLDER_DATA.search(header))


def unwrap_emlx(raw: bytes) -> tuple[bytes, bool]:
    """The message between an emlx's byte count and its property list, and whether it is deleted.

    Anything else is returned as it is.
    """
    if not (count := _EMLX_COUNT.match(raw)):
        return raw, False
    end = count.end() + int(count[1])
    if raw[end : end + 20].lstrip()[:5] != b"<?xml" and raw.rstrip().endswith(b"</plist>"):
        end = raw.rfind(b"<?xml")  # The count is off, as when a copy has changed the line ends.
    flags = _EMLX_FLAGS.search(raw, end)
    return raw[count.end() : end], bool(flags and int(flags[1]) & _EMLX_DELETED)


def _header(message: bytes | bytearray) -> bytes:
    blank = _BLANK_LINE.search(message, 0, 1 << 16)
    return bytes(message[: blank.end() if blank else 1 << 16])


def _unglued(message: bytes) -> list[bytes]:
    """Files that were joined without a last line end leave their separators in the middle of a line.

    A sender can write such a line too, so it counts only if the mbox itself lacks its last line end.
    """
    if message.endswith(b"\n"):
        return [message]
    glued = [at for at in buried_separators(message) if not message.endswith(b"\n", 0, at)]
    return [message[start:end] for start, end in pairwise([0, *glued, len(message)])]


def _without_gap(message: bytes) -> bytes:
    """Some exporters leave a blank line below the From line."""
    if not is_mbox(message.removeprefix(codecs.BOM_UTF8)):
        return message
    gap = _BLANK_LINE.match(message, line_end := message.find(b"\n"))
    return message[: line_end + 1] + message[gap.end() :] if gap else message


def _fill(buffer: bytearray, blocks: Iterator[bytes], size: int) -> bool:
    """False if the file ends before the buffer is that long."""
    while len(buffer) < size:
        if (block := next(blocks, None)) is None:
            return False
        buffer += block
    return True


def _declared_end(buffer: bytearray, blocks: Iterator[bytes], max_bytes: int) -> int | None:
    """mboxcl2 gives lengths and does not escape From lines. A length counts only if a message ends there."""
    _fill(buffer, blocks, _LOOK_AHEAD)
    header = _header(buffer)
    length = _CONTENT_LENGTH.search(header)
    if not length or (end := len(header) + int(length[1])) > max_bytes:
        return None
    _fill(buffer, blocks, end + _LOOK_AHEAD)
    if end > len(buffer) or not (gap := _LINE_ENDS.match(buffer, end)):
        return None
    line = _FROM_LINE.match(buffer, gap.end() - 1)
    return gap.end() if gap.end() == len(buffer) or (line and _separates(line, buffer)) else None


def _next_separator(buffer: bytearray, blocks: Iterator[bytes], max_bytes: int) -> int:
    """Where the buffer's first message ends. Its middle is dropped once it is too long to be of use."""
    searched = 0
    while True:
        more = _fill(buffer, blocks, searched + 2 * _LOOK_AHEAD)
        sure = len(buffer) - _LOOK_AHEAD if more else len(buffer)
        while (line := _FROM_LINE.search(buffer, searched)) and line.start() < sure:
            if _separates(line, buffer):
                return line.start() + 1
            searched = line.end(1)
        if not more:
            return len(buffer)
        searched = min(sure, max_bytes + 1)
        del buffer[searched:sure]


def _separates(line: re.Match[bytes], buffer: bytearray) -> bool:
    """Not every writer escapes a body's From lines, so the less usual the line, the more must follow it."""
    if not (fields := _FIELDS.match(buffer, line.end(), line.end() + _LOOK_AHEAD)):
        return False
    text, gap, known = line[1].rstrip(), line[2], len(_KNOWN_FIELD.findall(fields[0]))
    if _ENVELOPE.match(text):
        return bool(known or (_DATED.match(text) and not gap))
    # A colon or a blank line is how a sentence leads up to a header that it quotes.
    return known >= _SEVERAL and not gap and not text.endswith(b":")
