"""Address books: a table with headings, vCards (RFC 6350) or LDIF (RFC 2849). Only addresses are read."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hamguard_milter.rules.importing.entries import NO_KIND, Entry, Found, Line, Reading, Remark, kind_named

MAX_TITLE_LINES = 20

_ADDRESS_HEADING = re.compile(r"(?i)e[- _]?mail|\bmail|courriel|correo|e-?post|messagerie|电子邮|メール|почт")
_OTHER_HEADING = re.compile(r"(?i)typ|label|display|name|anzeige|format|mailing|domain|status|opt|verif")
"""Outlook and Google describe each address in columns beside it."""
_KIND_HEADING = re.compile(r"(?i)action|kind|list|policy|rule|status|type|verdict")
_ADDRESS = re.compile(r"[^\s@*?]+@[^\s@*?]+")
_CARD = re.compile(r"(?i)begin:vcard|dn::? ")
_PROPERTY = re.compile(r"(?i)(?:(?:[\w-]+\.)?email(?:;[^:]*)?|mail|mozillaSecondEmail):(.*)")


@dataclass(frozen=True)
class Headings:
    at: int
    """Their place among the lines."""
    delimiter: str
    columns: list[int]
    """Those with addresses."""
    kinds: list[int]
    """Those that may say allow or block. In any other, Block is a surname."""


def recognises(lines: Sequence[Line]) -> bool:
    return _has_cards(lines) or _headings(lines) is not None


def read(lines: Sequence[Line], reading: Reading) -> Found:
    headings = None if _has_cards(lines) else _headings(lines)
    for found in _rows(lines, headings, reading) if headings else _cards(lines):
        if isinstance(found, Remark):
            yield found
            continue
        line, cells = found
        addresses = [each for cell in cells for each in _addresses(cell)]
        if not addresses:
            yield Remark(line, "This contact has no address.")
        for address in addresses:
            if not _ADDRESS.fullmatch(address):
                yield Remark(line, f"{address[:80]!a} is not one person's address.")
            elif reading.kind:
                yield Entry(line, reading.kind, reading.match or "sender", address)
            else:
                yield Remark(line, NO_KIND)


def _addresses(cell: str) -> list[str]:
    # Google joins a contact's addresses with three colons.
    parts = re.split(r":::|[,;\n]", cell)
    if "<" in cell:
        parts = [each.rpartition("<")[2].partition(">")[0] for each in parts if "@" in each]
    return [each.strip().strip("'") for each in parts if each.strip()]


def _has_cards(lines: Sequence[Line]) -> bool:
    return any(_CARD.match(line.text) for line in lines[:MAX_TITLE_LINES])


def _cards(lines: Sequence[Line]) -> Iterator[tuple[Line, list[str]]]:
    unfolded: list[tuple[Line, list[str]]] = []
    for line in lines:
        if unfolded and line.text.startswith((" ", "\t")):
            unfolded[-1][1].append(line.text[1:])
        else:
            unfolded.append((line, [line.text]))
    bare_card = None
    for line, parts in unfolded:
        if _CARD.match(line.text):
            yield from [(bare_card, [])] if bare_card else ()
            bare_card = line
        elif address := _PROPERTY.fullmatch("".join(parts)):
            bare_card = None
            yield line, [address[1]]
    yield from [(bare_card, [])] if bare_card else ()


def _headings(lines: Sequence[Line]) -> Headings | None:
    """The last row that has them before the first address, as a title can speak of email too."""
    found = None
    for at, line in enumerate(lines[:MAX_TITLE_LINES]):
        if line.text.startswith("#") or len(line.text) > csv.field_size_limit():
            continue
        if found and "@" in line.text:
            break
        delimiter = max(",;\t|", key=line.text.count)
        cells = next(csv.reader([line.text], delimiter=delimiter), [])
        columns = [
            column
            for column, cell in enumerate(cells)
            if _ADDRESS_HEADING.search(cell) and not _OTHER_HEADING.search(cell)
        ]
        is_data = re.search(r"@|\w\.[A-Za-z]{2}", line.text)
        if columns and sum(map(bool, cells)) > 1 and not is_data:
            kinds = [column for column, cell in enumerate(cells) if _KIND_HEADING.search(cell)]
            found = Headings(at, delimiter, columns, kinds)
    return found


def _rows(
    lines: Sequence[Line], headings: Headings, reading: Reading
) -> Iterator[tuple[Line, list[str]] | Remark]:
    for line in lines[: headings.at]:
        if line.text.strip(' \t,;"'):
            yield Remark(line, "It stands above the headings.")
    body = lines[headings.at + 1 :]
    texts = (f"{line.text}\n" for line in body)
    rows = csv.reader(texts, delimiter=headings.delimiter, skipinitialspace=True, strict=True)
    while rows.line_num < len(body):
        line = body[rows.line_num]
        try:
            cells = next(rows)
        except csv.Error as error:
            last = body[rows.line_num - 1].number
            yield Remark(line, f"From here to line {last}, the table cannot be read: {error}.")
            continue
        said = {kind_named(cells[column]) for column in headings.kinds if column < len(cells)}
        if reading.kind and said - {None, reading.kind}:
            yield Remark(line, f"The list is to {reading.kind}, and this line says the opposite.")
        elif any(map(str.strip, cells)) and not line.text.startswith("#"):
            yield line, [cells[column] for column in headings.columns if column < len(cells)]
