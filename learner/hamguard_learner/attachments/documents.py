"""The text, links and files of web pages, invitations, plain text and RTF."""

import re
from collections.abc import Iterator

from hamguard_learner.attachments.archives import Entry
from hamguard_learner.attachments.office import MAX_CHARACTERS
from hamguard_learner.mail.body import add_text
from hamguard_learner.mail.charsets import from_base64, to_text
from hamguard_learner.mail.found import File, Found, Mark
from hamguard_learner.mail.html.page import parse_page, read_html, read_page
from hamguard_learner.mail.links import links_to, written_in

_FOLD = re.compile(r"\r?\n[ \t]")
_CALENDAR_LINE = re.compile(
    r'(?im)^(?:SUMMARY|DESCRIPTION|LOCATION|URL|ATTACH|X-ALT-DESC)(;(?>[^":\n]++|"[^"\n]*+")*+)?:(.*)'
)
_FILE_NAME = re.compile(r'(?i)(?:FILENAME|LABEL)="?([^";]*+)')
_ESCAPED = re.compile(r"\\(.)")
_RTF_MARKUP = re.compile(rb"\\'([\da-f]{2})|(\\(?:par|line|cell)\b ?)|\\[a-z]++-?\d*+ ?|[{}\r\n]")
_RTF_OBJECT = re.compile(rb"\\objdata\b([\da-fA-F\s]++)")
_LEGIBLE = re.compile(rb"((?>[ -~\xa0-\xff]\0){12,}+)|[ -~\xc0-\xfe]{20,}+")
_PACKAGE = re.compile(rb".{6}([^\0]*+)\0[^\0]*+\0.{8}[^\0]*+\0.{4}", re.DOTALL)
"""What precedes a file that is embedded in a document: its name, and two paths."""
_OBJECT = re.compile(rb".{12}([^\0]*+)\0.{8}", re.DOTALL)
"""MS-OLEDS, 2.2.5: the class of an object, before its size."""


def read_web_page(file: File, found: Found) -> None:
    """HTML or SVG. A browser opens it, so its scripts run, as they do not in a message."""
    page, scripts, targets = parse_page(file.content, file.charset), list[str](), list[str]()
    for element in page.iter_elements():
        scripts += [str(value) for name, value in element.attrs.items() if name.startswith("on")]
        targets += [str(value) for name, value in element.attrs.items() if name.endswith(":href")]
        if element.tag.rpartition(":")[2] == "script" and not (element.attr("type") or "").endswith("json"):
            scripts.append(f"{element.text} {element.attr('src') or ''}")
    targets += written_in("\n".join(scripts))
    found.add(read_page(page))
    found.add_links({link: None for each in targets for link in links_to(each) if link not in found.links})
    if scripts or any(link.target.lower().startswith("javascript:") for link in found.links):
        found.mark(Mark.SCRIPT, file.name)


def read_calendar(file: File, found: Found) -> Iterator[Entry]:
    """RFC 5545, 3.1."""
    lines = []
    for parameters, written in _CALENDAR_LINE.findall(_FOLD.sub("", to_text(file.content, file.charset))):
        value = _ESCAPED.sub(lambda escape: "\n" if escape[1] in "nN" else escape[1], written)
        if "BASE64" in parameters.upper():
            yield Entry.of(
                "".join(_FILE_NAME.findall(parameters)[:1]), from_base64(value.encode(errors="ignore"))
            )
        elif "</" in value:
            page = read_html(value.encode(errors="replace"), "")
            found.add_links(page.links)
            lines += [text.long for text in page.texts]
        else:
            lines.append(value)
    add_text(found, "\n".join(lines))


def read_text(file: File, found: Found) -> None:
    add_text(found, to_text(file.content[:MAX_CHARACTERS], file.charset))


def read_rtf(file: File, found: Found) -> Iterator[Entry]:
    def plain(markup: re.Match[bytes]) -> bytes:
        return bytes.fromhex(markup[1].decode()) if markup[1] else b"\n" if markup[2] else b""

    add_legible(found, _RTF_MARKUP.sub(plain, file.content))
    for digits in _RTF_OBJECT.findall(file.content):
        if header := _OBJECT.match(data := bytes.fromhex(b"".join(digits.split()).decode())):
            rest = data[header.end() :]
            yield embedded(rest) if header[1].lower() == b"package" else Entry.of("", rest[4:])


def embedded(data: bytes) -> Entry:
    package = _PACKAGE.match(data)
    return Entry.of(package[1].decode("latin-1"), data[package.end() :]) if package else Entry.of("", data)


def add_legible(found: Found, content: bytes) -> None:
    """The sentences and links in a format that we do not parse, which keeps them as Latin-1 or UTF-16."""
    runs = (each[0].decode("utf-16-le" if each[1] else "latin-1") for each in _LEGIBLE.finditer(content))
    add_text(found, "\n".join([run for run in runs if run.count(" ") > 2 or "://" in run])[:MAX_CHARACTERS])
