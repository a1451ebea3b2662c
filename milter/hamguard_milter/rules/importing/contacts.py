"""Address books: a table with headings, vCards (RFC 6350) or LDIF (RFC 2849). Only addresses are read."""

import base64
import csv
import quopri
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hamguard_milter.rules.importing.entries import NO_KIND, Entry, Found, Line, Reading, Remark, kind_named

MAX_TITLE_LINES = 20

_ADDRESS_HEADING = re.compile(
    r"(?i)e[- _]?mail|\bmail(?!ing)|courriel|correo|e-?post|messagerie|电子邮|メール|почт"
)
_OTHER_HEADING = re.compile(r"(?i)display|anzeige|domain|owner|assistant|manager")
"""Such a column repeats the address, or has somebody else's."""
_KIND_HEADING = re.compile(r"(?i)action|kind|list|policy|rule|status|type|verdict")
_ADDRESS = re.compile(r"[^\s@*?]+@[^\s@*?]+")
_CARD = re.compile(r"(?i)begin:vcard|dn::? ")
_PROPERTY = re.compile(
    r"(?i)(?:(?:[\w-]+\.)?email|mail|mozillaSecondEmail)(?:;[^:]*)?:(?P<base64>:)?(?P<value>.*)"
)
_QUOTED_PRINTABLE = re.compile(r"(?i)[^:]*quoted-printable")


@dataclass(frozen=True)
class Headings:
    at: int
    """Their place among the lines."""
    delimiter: str
    names: list[str]
    columns: list[int]
    """Those that speak of email."""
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


def _cards(lines: Sequence[Line]) -> Iterator[tuple[Line, list[str]] | Remark]:
    unfolded: list[tuple[Line, list[str]]] = []
    for line in lines:
        if unfolded and unfolded[-1][1][-1].endswith("=") and _QUOTED_PRINTABLE.match(unfolded[-1][0].text):
            # In vCard 2.1, such a value goes on after a final = with no indentation.
            unfolded[-1][1][-1:] = unfolded[-1][1][-1][:-1], line.text
        elif unfolded and line.text.startswith((" ", "\t")):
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
            try:
                yield line, [_decoded(address)]
            except ValueError:
                yield Remark(line, "The address cannot be decoded as UTF-8 text.")
    yield from [(bare_card, [])] if bare_card else ()


def _decoded(address: re.Match[str]) -> str:
    if address["base64"]:
        return base64.b64decode(address["value"]).decode()
    if _QUOTED_PRINTABLE.match(address.string):
        return quopri.decodestring(address["value"].encode()).decode()
    return address["value"]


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
            found = Headings(at, delimiter, cells, columns, kinds)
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
    contacts: list[tuple[Line, dict[int, str]]] = []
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
            contacts.append((line, {column: cell for column, cell in enumerate(cells) if cell}))
    yield from _in_columns(contacts, headings, lines[headings.at])


def _in_columns(
    contacts: list[tuple[Line, dict[int, str]]], headings: Headings, top: Line
) -> Iterator[tuple[Line, list[str]] | Remark]:
    """The cells tell "Verified email" from "Email verified", which the headings do not."""
    filled = {column for _, cells in contacts for column, cell in cells.items() if "@" in cell}
    columns, unread = filled.intersection(headings.columns), dict[int, Line]()
    for line, cells in contacts:
        taken = [cell for column, cell in cells.items() if column in columns]
        yield line, taken
        for column, cell in cells.items():
            if "@" in cell and cell not in taken and all(map(_ADDRESS.fullmatch, _addresses(cell))):
                unread.setdefault(column, line)
    for column, line in unread.items():
        name = dict(enumerate(headings.names)).get(column, "")
        why = (
            f"Column {column + 1}, {name[:80]!a}, is not read, but has an address on line {line.number}. "
            "To import that column, head it Email."
        )
        yield Remark(top, why)
