"""What a file is, by its name and its first bytes."""

import binascii
import re
from collections.abc import Iterator

from hamguard_learner.mail.body import visible
from hamguard_learner.mail.found import File, Found, Mark
from hamguard_learner.mail.mime import MESSAGE_TYPES, Part

HEAD = 1024
MAX_NAME = 200
CONTAINERS = set("zip tar packed rar disk archive embedded ole tnef signed message".split())  # noqa: SIM905
"""The kinds that hold other files."""

_BY_HEAD = re.compile(
    rb"""(?P<zip>PK\x03\x04|PK\x07\x08|PK00PK) | (?P<rar>Rar!\x1a\x07) | (?P<tar>.{257}ustar[\0\ ])
      | (?P<packed>\x1f\x8b\x08|\xfd7zXZ\0|BZh[1-9]1AY|\x28\xb5\x2f\xfd)
      | (?P<archive>7z\xbc\xaf|MSCF\0|xar!\0|..-l[hz][0-7ds]-|\x1f\x9d[\x89-\x90]|LZIP\x01)
      | (?P<closed>.{7}\*\*ACE\*\*|conectix|vhdxfile|MSWIM\0)
      | (?P<ole>\xd0\xcf\x11\xe0\xa1\xb1) | (?P<tnef>\x78\x9f\x3e\x22)
      | (?P<picture>\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|II\*\0|MM\0\*|....ftypavi)
      | (?P<rtf>\{\\rt) | (?P<pdf>%PDF-)
      | (?:\xef\xbb\xbf)?\s*+(?i:(?P<calendar>BEGIN:VCALENDAR) | (?P<page><(?:!doctype\ )?html|<svg))""",
    re.VERBOSE | re.DOTALL,
)
_BY_NAME = re.compile(
    r"""\.(?:(?P<zip>zipx?|(?:doc|xls|ppt)[xm]|od[tsp]) | (?P<rar>rar) | (?P<tar>tar) | (?P<packed>lzma)
      | (?P<disk>iso|img|udf) | (?P<archive>7z|cab|lzh|cpio) | (?P<closed>vhdx?|dmg|ace|arj)
      | (?P<page>[sx]?html?|xht|svg) | (?P<message>eml|mht|mhtml) | (?P<calendar>ics) | (?P<text>url))$""",
    re.VERBOSE,
)
_BY_TYPE = {
    **dict.fromkeys(("text/html", "application/xhtml+xml", "image/svg+xml"), "page"),
    **dict.fromkeys(("application/pkcs7-mime", "application/x-pkcs7-mime"), "signed"),
    **dict.fromkeys(MESSAGE_TYPES, "message"),
    "text/calendar": "calendar",
}
_ISO = 32769
_APPLE_DOUBLE = b"\0\x05\x16\x07"
"""macOS puts such a file beside each one in an archive, under the same name after `._`."""
_UUENCODED = re.compile(rb"\nbegin [0-7]{3,4} ([^\n]++)((?>\n[ -`]++)++)\nend\b")

_PROGRAM_NAME = re.compile(
    r"""\.(?:exe|scr|pif|cpl|ms[ciptu]|dll|ocx|[wx]ll|jar|jnlp|apk|bat|cmd|ps1|vb[es]|jse|ws[cfh]|sct
      |hta|chm|lnk|scf|sh[bs]|reg|gadget|diagcab|(?:msix|appx)(?:bundle)?|appinstaller|application
      |appref-ms|hlp|settingcontent-ms)$""",
    re.VERBOSE,
)
# Windows and DOS, ELF, Mach-O and Java, shortcuts, help files. A text may begin with "MZ", but has no NUL.
_PROGRAM_HEAD = re.compile(
    rb"""MZ.{0,61}\0 | \x7fELF | [\xce\xcf]\xfa\xed\xfe | \xfe\xed\xfa[\xce\xcf] | \xca\xfe\xba\xbe
      | L\0\0\0\x01\x14\x02\0 | ITSF\x03\0""",
    re.VERBOSE | re.DOTALL,
)
_TEXT = re.compile(rb"(?:\xff\xfe|\xfe\xff).*+|[^\0-\x08\x0e-\x1a\x1c-\x1f]++", re.DOTALL)


def plain_name(path: str) -> str:
    """As Windows would save it, which drops final dots and spaces."""
    name = visible(path.partition("\0")[0], set()).replace("\\", "/").rpartition("/")[2]
    return name.rstrip(". \t").lower()[-MAX_NAME:].encode(errors="replace").decode()


def readings(name: str, content: bytes, media_type: str = "") -> list[File]:
    """One for each kind that it may be. Some programs go by its first bytes, and others by its name."""
    if not content or (name.startswith("._") and content.startswith(_APPLE_DOUBLE)):
        return []
    by_head, by_name = _BY_HEAD.match(content, 0, HEAD), _BY_NAME.search(name)
    stated = by_head and by_head.lastgroup, by_name and by_name.lastgroup, _BY_TYPE.get(media_type)
    # These can follow any bytes.
    possible = {
        "pdf": b"%PDF-" in content[:HEAD],
        "disk": content.startswith(b"CD001", _ISO),
        "zip": content.rfind(b"PK\x05\x06", -(1 << 16)) > 0,
    }
    is_text = media_type == "text/plain" or (media_type and name.endswith(".txt"))  # Not inside archives.
    usual = "pdf" if possible["pdf"] and name.endswith(".pdf") else "text" if is_text else ""
    sure = next(filter(None, stated), usual)
    kinds = dict.fromkeys(filter(None, (sure, *stated, *filter(possible.get, possible))))
    return [File(name, kind, content, is_guess=kind != sure) for kind in kinds]


def is_program(name: str, head: bytes) -> bool:
    """`head` is empty if it could not be read."""
    if _PROGRAM_NAME.search(name) or _PROGRAM_HEAD.match(head):
        return True
    # A DOS program has no mark of its own, and other files are named after domains.
    may_be_for_dos = bool(head) and name.endswith(".com") and "@" not in name and not name.startswith("._")
    return may_be_for_dos and not (_TEXT.fullmatch(head, 0, HEAD) or _BY_HEAD.match(head, 0, HEAD))


def add_files(parts: list[Part], found: Found) -> dict[int, int]:
    """Note the names and programs among them, and the files to read. Returns each file's size by its part."""
    sizes = {}
    for number, part in enumerate(parts):
        content = part.content() if part.is_file else part.body
        found.files += [each._replace(part=number) for each in _uuencoded(content)]
        if not part.is_file:
            continue
        names, sizes[number] = list(filter(None, dict.fromkeys(map(plain_name, part.names)))), len(content)
        found.add_names(names)
        for name in names or [""]:
            if is_program(name, content) or name.endswith(".js"):
                found.mark(Mark.EXECUTABLE, name or "an unnamed file")
        files = {
            each.kind: each
            for name in names[::-1] or [""]
            for each in readings(name, content, part.media_type)
        }
        found.files += [each._replace(charset=part.charset, part=number) for each in files.values()]
    return sizes


def _uuencoded(text: bytes) -> Iterator[File]:
    """Outlook shows these as attachments. A line's first character gives its length."""
    for path, lines in _UUENCODED.findall(b"\n" + text) if b"begin " in text else ():
        pieces = [
            binascii.a2b_uu(b"M" + line[1:61].ljust(60))[: (line[0] - 32) % 64]
            for line in lines[1:].split(b"\n")
        ]
        yield File(plain_name(path.decode("latin-1")), "embedded", b"".join(pieces))


def described(name: str) -> str:
    return ascii(name[-60:]) if name else "a file"
