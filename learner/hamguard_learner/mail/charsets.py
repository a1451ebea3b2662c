"""From bytes to text, by the charset that a part or an encoded word declares."""

import binascii
import re
from itertools import groupby

import webencodings

_OUTSIDE_THE_WEB = {
    **dict.fromkeys(("utf-7", "utf7", "unicode-1-1-utf-7", "unicode-2-0-utf-7", "csunicode11utf7"), "utf-7"),
    **dict.fromkeys(("iso-2022-jp", "csiso2022jp", "iso-2022-jp-1", "cp50220", "cp50221"), "iso2022_jp_ext"),
    "iso-2022-jp-2": "iso2022_jp_2",
    "iso-2022-jp-3": "iso2022_jp_3",
    "iso-2022-jp-2004": "iso2022_jp_2004",
    "iso-2022-kr": "iso2022_kr",
    "hz-gb-2312": "hz",
    **{name: name for name in ("cp850", "cp932", "cp936", "cp949", "cp950", "latin-1")},
}
"""Mail clients read these, though browsers refuse them or read less of them."""
JIS = b"\x1b$B"
"""With this escape, ISO-2022-JP declares itself."""

_MAY_DIFFER = re.compile(rb"[\n\x1b]|=\?")
_FOLD = re.compile(rb"\n[ \t]*+")
_ENCODED = rb"=\?([\w.:-]{1,40}+)(?:\*[\w-]*+)?\?([bq])\?([^?]*+)\?="
_WORD = re.compile(_ENCODED, re.IGNORECASE)
_RUN = re.compile(rb"%b(?>\s*+%b)*+" % (_ENCODED, _ENCODED), re.IGNORECASE)
_META = re.compile(rb"""<meta\s[^<>]{0,200}?charset\s*+=[\s"']*+([\w-]{1,40})""", re.IGNORECASE)
_NOT_BASE64 = bytes(
    set(range(256)) - set(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=")
)
_UNJOINABLE = ("utf-7", "utf-16")
"""Each word of these has a state or a byte order mark of its own."""
_AS_LATIN_1 = {0xDC00 + byte: byte for byte in range(128, 256)}
CODECS = {*_OUTSIDE_THE_WEB, *webencodings.LABELS.values()}


def to_text(content: bytes, charset: str) -> str:
    """Decode by the WHATWG label. Without a usable one, bytes that are not UTF-8 stay distinct."""
    unlabelled = charset in ("", "us-ascii") and not content.startswith((b"\xff\xfe", b"\xfe\xff"))
    if codec := _OUTSIDE_THE_WEB.get("iso-2022-jp" if unlabelled and JIS in content else charset):
        return content.decode(codec, "replace")
    encoding = None if unlabelled else webencodings.lookup(charset or "utf-16")
    if encoding is None or encoding.name == "replacement":
        return content.decode("utf-8", "surrogateescape")
    return str(webencodings.decode(content, encoding)[0])


def declared_in(page: bytes) -> str:
    """The charset in a meta element. A page in which that can be read is not UTF-16, whatever it says."""
    charset = found[1].decode().lower() if (found := _META.search(page, 0, 1024)) else ""
    return "" if _usual_name(charset).startswith("utf-16") else charset


def from_base64(encoded: bytes) -> bytes:
    """As mail clients do, this skips what is not base64, and goes on after padding."""
    pieces = filter(None, encoded.translate(None, _NOT_BASE64).split(b"="))
    return b"".join(
        [binascii.a2b_base64(each + (b"A==" if len(each) % 4 == 1 else b"==")) for each in pieces]
    )


def decode_text(value: bytes) -> str:
    """A field's value on one line, with its encoded words decoded (RFC 2047)."""
    if value.isascii() and not _MAY_DIFFER.search(value):
        return value.decode()
    value, pieces, end = _FOLD.sub(b" ", value), list[str](), 0
    for run in _RUN.finditer(value) if b"=?" in value else ():
        pieces += to_text(value[end : run.start()], ""), _joined(run[0])
        end = run.end()
    text = "".join([*pieces, to_text(value[end:], "")])
    return text if text.isascii() else text.translate(_AS_LATIN_1).encode(errors="replace").decode()


def _joined(run: bytes) -> str:
    """Senders cut a character in two between words."""
    texts = []
    for charset, words in groupby(_WORD.findall(run), lambda word: _usual_name(word[0].decode().lower())):
        pieces = [
            from_base64(content) if kind in b"bB" else binascii.a2b_qp(content, header=True)
            for _, kind, content in words
        ]
        for piece in pieces if charset.startswith(_UNJOINABLE) else [b"".join(pieces)]:
            texts.append(to_text(piece, charset))
    return "".join(texts)


def _usual_name(charset: str) -> str:
    encoding = None if charset in _OUTSIDE_THE_WEB else webencodings.lookup(charset)
    return str(encoding.name) if encoding else charset
