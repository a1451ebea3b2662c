"""What reading a part of a message, or a file that it carries, turns up."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

MAX_HOSTS = 1000
MAX_NAMES = 20_000
_FEW_LINKS = 200


class Mark(StrEnum):
    """Each is the signal of the same name."""

    UNREADABLE = "unreadable"
    ENCRYPTED_ARCHIVE = "encrypted_archive"
    MACRO = "macro"
    SCRIPT = "script"
    PASSWORD_FORM = "password_form"
    QR_CODE = "qr_code"
    EXECUTABLE = "executable"
    EXCESSIVE = "excessive"
    GTUBE = "gtube"

    def __reduce_ex__(self, protocol: object) -> tuple[type["Mark"], tuple[str]]:
        """Debian 12's Python 3.11.2 would pickle a call of `getattr`, which no reader's answer may name."""
        return Mark, (self.value,)


class Link(NamedTuple):
    host: str
    """As DNS has it. Empty for a link such as `mailto:`."""
    target: str
    shown: str = ""
    """Its text, if that has a dot and so may name a site."""
    file: str = ""
    """The attachment that has it."""
    in_qr_code: bool = False


class File(NamedTuple):
    name: str
    kind: str
    """Which of the readers opens it."""
    content: bytes
    charset: str = ""
    is_guess: bool = False
    """It is more likely of another kind, so it is no fault if it cannot be read as this one."""
    depth: int = 0
    """How many archives and messages it lies in."""
    part: int = -1
    """The number of the message's own part that is it, or holds it."""


class Text(NamedTuple):
    """Without blank or repeated lines."""

    short: str
    """Its start and its end, which become features."""
    long: str
    """More of each, which is searched for a passage of spam."""


@dataclass(slots=True)
class Found:
    texts: list[Text] = field(default_factory=list)
    unhidden: list[Text] = field(default_factory=list)
    """Each page that hides much, as if it hid nothing."""
    links: list[Link] = field(default_factory=list)
    pictures: list[str] = field(default_factory=list)
    """Where a page gets its pictures, and whatever else is loaded and not followed."""
    markup: list[str] = field(default_factory=list)
    """A page's first and last tags."""
    oddities: set[str] = field(default_factory=set)
    marks: dict[Mark, str] = field(default_factory=dict)
    """With the first cause of each."""
    names: list[str] = field(default_factory=list)
    """Of files, in lower case and without folders."""
    files: list[File] = field(default_factory=list)
    """Those that are still to be read."""

    def mark(self, mark: Mark, cause: str = "") -> None:
        self.marks.setdefault(mark, cause)
        if mark is Mark.EXCESSIVE:
            self.mark(Mark.UNREADABLE, cause)

    def add(self, other: "Found") -> None:
        self.texts += other.texts
        self.unhidden += other.unhidden
        self.pictures += other.pictures
        self.markup += other.markup
        self.oddities |= other.oddities
        self.marks = other.marks | self.marks
        self.files += other.files
        self.add_links(other.links)
        self.add_names(other.names)

    def add_links(self, links: Iterable[Link]) -> None:
        """Past the first few, only one for each further host."""
        self.links += links
        if len(self.links) > _FEW_LINKS:
            kept = self.links[:_FEW_LINKS]
            known = {each.host for each in kept}
            others = {each.host: each for each in self.links[_FEW_LINKS:] if each.host not in known}
            if len(others) > MAX_HOSTS:
                self.mark(Mark.UNREADABLE, f"it links to over {MAX_HOSTS:,} sites")
            self.links = kept + list(others.values())[:MAX_HOSTS]

    def add_names(self, names: Iterable[str]) -> None:
        self.names += names
        if len(self.names) > MAX_NAMES:
            self.mark(Mark.UNREADABLE, f"it carries over {MAX_NAMES:,} files")
            del self.names[MAX_NAMES:]
