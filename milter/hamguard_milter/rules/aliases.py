"""Whose mail an address gets, by the mail server's own tables: Postfix's virtual(5) and aliases(5)."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from hamguard_milter.envelope import domain_of, mailbox

MAX_STEPS = 10

_CONTINUATION = re.compile(r"\n[ \t]+(?=\S)")
_COMMENT = re.compile(r"(?m)^[ \t]*#.*\n?")
_ENTRY = re.compile(r"(?m)^([^\s:]+)[ \t]*[: \t][ \t]*(\S.*)")
_NO_MAILBOX = '"', "|", "/", ":"
"""How a command, a file and an :include: begin."""


@dataclass(frozen=True)
class Aliases:
    targets: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def names(self, recipient: str) -> list[str]:
        """The recipient's mailbox, and each that it leads to. An alias for several people is nobody's."""
        names = [mailbox(recipient)]
        while self.targets and len(names) <= MAX_STEPS:
            targets = self._expand(names[-1])
            if len(targets) != 1 or targets[0] in names or targets[0].startswith(_NO_MAILBOX):
                break
            names += targets
        return names

    def mailboxes(self, recipient: str, own_domains: Sequence[str]) -> list[str]:
        """Where the recipient's mail ends. Empty if some goes to a command, a file or another domain."""
        inside, level = {domain_of(recipient), *own_domains}, [mailbox(recipient)]
        ends: dict[str, None] = {}
        for _ in range(MAX_STEPS):
            reached = [each for name in level for each in self._expand(name)]
            if any(each.startswith(_NO_MAILBOX) or domain_of(each) not in inside for each in reached):
                break
            if not level:
                return list(ends)
            # A catch-all is not followed: the address may have an entry in a table that we do not read.
            steps = {name: self._expand(name, catch_all=False) for name in level}
            ends |= dict.fromkeys(name for name, targets in steps.items() if not targets or name in targets)
            level = [each for targets in steps.values() for each in targets if each not in ends]
        return []

    def _expand(self, address: str, *, catch_all: bool = True) -> list[str]:
        local, at, domain = address.rpartition("@")
        keys = [address, local] if at else [address]
        if at and catch_all:
            keys.append(f"@{domain}")
        found = next(filter(None, map(self.targets.get, keys)), ())
        return [
            local + each if each.startswith("@") else each if "@" in each else each + at + domain * bool(at)
            for each in found
        ]


def read_aliases(paths: Sequence[str]) -> Aliases:
    """As the files are now. One that cannot be read has no aliases, and `doctor` says so."""
    versions = []
    for path in map(Path, paths):
        with suppress(OSError):
            versions.append((path, path.stat().st_mtime_ns))
    return _read(tuple(versions))


@lru_cache(maxsize=2)
def _read(versions: tuple[tuple[Path, int], ...]) -> Aliases:
    targets: dict[str, Sequence[str]] = {}
    for path, _ in versions:
        with suppress(OSError):
            for alias, each in entries(path):
                targets.setdefault(alias, each)
    return Aliases(targets)


def entries(path: Path) -> Iterator[tuple[str, list[str]]]:
    text = _CONTINUATION.sub(" ", _COMMENT.sub("", path.read_text("utf-8-sig", "replace").lower()))
    for alias, targets in _ENTRY.findall(text):
        yield alias, [mailbox(each.lstrip("\\")) for each in re.findall(r"[^\s,]+", targets)]
