"""Whose mail an address gets, by the mail server's own tables: Postfix's virtual(5) and aliases(5)."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import webencodings

from hamguard_learner.errors import HamguardError
from hamguard_milter.envelope import domain_of, in_ascii, without_extension

MAX_STEPS = 10

_CONTINUATION = re.compile(r"\n[ \t]+(?=\S)")
_COMMENT = re.compile(r"(?m)^[ \t]*#.*\n?")
_ENTRY = re.compile(r"(?m)^([^\s:]+)[ \t]*[: \t][ \t]*(\S.*)")
_NO_MAILBOX = '"', "|", "/", ":"
"""How a command, a file and an :include: begin."""


@dataclass(frozen=True)
class Aliases:
    targets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By alias, with its domain in ASCII."""
    delimiters: str = "+"

    def names(self, recipient: str) -> list[str]:
        """The recipient, and each address that it leads to. An alias for several people is nobody's."""
        names, address = list[str](), recipient.strip().lower()
        for _ in range(MAX_STEPS):
            names += [address, self._mailbox(address)]
            targets = self._expand(address) if self.targets else []
            if len(targets) != 1 or targets[0] in names or targets[0].startswith(_NO_MAILBOX):
                break
            address = targets[0]
        return list(dict.fromkeys(names))

    def mailboxes(self, recipient: str, own_domains: Sequence[str]) -> list[str]:
        """Where the recipient's mail ends. Empty if some goes to a command, a file or another domain."""
        inside, level = {domain_of(recipient), *own_domains}, [recipient.strip().lower()]
        ends: dict[str, None] = {}
        for _ in range(MAX_STEPS):
            reached = [each for name in level for each in self._expand(name)]
            if any(each.startswith(_NO_MAILBOX) or domain_of(each) not in inside for each in reached):
                break
            if not level:
                return list(ends)
            # A catch-all is not followed: the address may have an entry in a table that we do not read.
            steps = [(self._mailbox(name), self._expand(name, catch_all=False)) for name in level]
            ends |= dict.fromkeys(
                name for name, each in steps if not each or name in map(self._mailbox, each)
            )
            level = [each for _, targets in steps for each in targets if self._mailbox(each) not in ends]
        return []

    def _mailbox(self, address: str) -> str:
        """An address with an extension is a name of its own if it has an entry."""
        return address if self._lookup(address) else without_extension(address, self.delimiters)

    def _lookup(self, address: str) -> Sequence[str]:
        return self.targets.get(in_ascii(address)) or self.targets.get(address.rpartition("@")[0], ())

    def _expand(self, address: str, *, catch_all: bool = True) -> list[str]:
        local, at, domain = self._mailbox(address).rpartition("@")
        found = self._lookup(local + at + domain) or (self._lookup(at + domain) if at and catch_all else ())
        return [
            local + each if each.startswith("@") else each if "@" in each else each + at + domain * bool(at)
            for each in found
        ]


def read_aliases(paths: Sequence[str], delimiters: str) -> Aliases:
    """As the files are now. One that cannot be read has no aliases, and `doctor` says so."""
    versions = []
    for path in map(Path, paths):
        with suppress(OSError):
            versions.append((path, path.stat().st_mtime_ns))
    return Aliases(_read(tuple(versions)), delimiters)


@lru_cache(maxsize=2)
def _read(versions: tuple[tuple[Path, int], ...]) -> dict[str, Sequence[str]]:
    targets: dict[str, Sequence[str]] = {}
    for path, _ in versions:
        with suppress(HamguardError):
            for alias, each in entries(path):
                targets.setdefault(in_ascii(alias) if "@" in alias else alias, each)
    return targets


def entries(path: Path) -> list[tuple[str, list[str]]]:
    try:
        text = "\n".join(webencodings.decode(path.read_bytes(), "utf-8")[0].lower().splitlines())
    except OSError as error:
        raise HamguardError(f"Cannot read {path}: {error.strerror}.") from None
    if "\0" in text:
        raise HamguardError(f"{path} is not text: it may be a compiled table, or UTF-16 with no BOM.")
    text = _CONTINUATION.sub(" ", _COMMENT.sub("", text))
    if not (found := _ENTRY.findall(text)) and text.strip():
        raise HamguardError(f"No line of {path} is an alias, then a space or a colon, and then its targets.")
    if any(alias.startswith("/") or targets.startswith("=") for alias, targets in found):
        raise HamguardError(
            f"{path} has patterns or the settings of a database. Only plain aliases are read."
        )
    return [
        (alias, [each.lstrip("\\") for each in re.findall(r"[^\s,]+", targets)]) for alias, targets in found
    ]
