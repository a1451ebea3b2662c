"""Whose mail an address gets, by the mail server's own tables: Postfix's virtual(5) and aliases(5)."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import webencodings

from hamguard_learner.errors import HamguardError
from hamguard_learner.mail.domains import is_within
from hamguard_milter.envelope import domain_of, in_ascii, without_extension

MAX_STEPS = 10

_CONTINUATION = re.compile(r"\n[ \t]+(?=\S)")
_COMMENT = re.compile(r"(?m)^[ \t]*#.*\n?")
_ENTRY = re.compile(r"(?m)^([^\s:]+)[ \t]*[: \t][ \t]*(\S.*)")
_NO_MAILBOX = '"', "|", "/", ":"
"""How a command, a file and an :include: begin."""


class Diversion(NamedTuple):
    """How junk is kept from leaving the site through an alias."""

    members: Sequence[str]
    """They get it all the same, in the alias's place."""
    targets: Sequence[str]
    """Where it is sent if it is released."""


@dataclass(frozen=True)
class Aliases:
    targets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By alias, with its domain in ASCII."""
    delimiters: str = "+"
    own_domains: Sequence[str] = ()
    local_domains: Sequence[str] = ()
    """Those in which a name with no domain is one and the same user. Postfix completes it with the first."""

    @property
    def addresses(self) -> list[str]:
        """Each alias. One with no domain is given the first that may be meant."""
        first = (self.local_domains or self.own_domains)[:1]
        return [each if "@" in each else f"{each}@{own}" for each in self.targets for own in first]

    @property
    def ambiguous(self) -> list[str]:
        """The aliases that are left out, as a name in them has no domain and might be in any of several."""
        if self.local_domains or len(self.own_domains) < 2:
            return []
        return [alias for alias, targets in self.targets.items() if any(map(_is_bare, (alias, *targets)))]

    @property
    def login_domains(self) -> Sequence[str]:
        """Those in which a login with no domain is known to have its address."""
        return self.local_domains or (self.own_domains if len(self.own_domains) == 1 else ())

    def is_local(self, domain: str) -> bool:
        """Whether a name with no domain means its user of that name."""
        if self.local_domains or len(self.own_domains) > 1:
            return domain in ("", *self.local_domains)
        return not domain or all(is_within(domain, each) for each in self.own_domains)

    def names(self, recipient: str) -> list[str]:
        """The recipient, and each address that it leads to. An alias for several people is nobody's."""
        names, address = list[str](), recipient.strip().lower()
        for _ in range(MAX_STEPS):
            names += [address, self.plain(address)]
            targets = self._expand(address) if self.targets else []
            if len(targets) != 1 or targets[0] in names or targets[0].startswith(_NO_MAILBOX):
                break
            address = targets[0]
        return list(dict.fromkeys(names))

    def mailboxes(self, recipient: str) -> list[str]:
        """Who here gets the recipient's mail, with the domain in ASCII. If nobody is known, the recipient."""
        ends = self._ends(recipient)[0] if self.targets else []
        return list(dict.fromkeys(map(in_ascii, ends or [self.plain(recipient)])))

    def addresses_of(self, user: str) -> list[str]:
        """Their own, and each alias that leads to them alone."""
        whole = (each if "@" in each else f"{each}@{domain_of(user)}" for each in self.targets if "@" in user)
        theirs = (each for each in whole if each[0] != "@" and self.mailboxes(each) == [in_ascii(user)])
        return list(dict.fromkeys([user, *theirs]))

    def by_extension(self, recipient: str) -> list[str]:
        """The addresses that, with an extension, bring that extension to all of the recipient's mailboxes.

        Empty if some of the mail goes to a command, a file or another domain. Postfix hands an extension on
        through virtual(5), and not through aliases(5), whose names have no domain.
        """
        ends, all_here = self._ends(recipient)
        if not all_here or any(each.rpartition("@")[0] in self.targets for each in ends):
            return []
        return [own] if (own := self.plain(recipient)) in ends else ends

    def leaving(self, recipient: str) -> list[str]:
        """The addresses at other sites that the recipient's mail is forwarded to."""
        reached = (each for each in self._reached(recipient) if not each.startswith(_NO_MAILBOX))
        return [each for each in reached if not self._is_here(each, recipient)]

    def diversion(self, recipient: str) -> Diversion | None:
        """A member who has it forwarded too, or a command, can be reached only through the whole alias."""
        if not (targets := self.leaving(recipient)):
            return None
        members = self._ends(recipient)[0]
        has_command = any(each.startswith(_NO_MAILBOX) for each in self._reached(recipient))
        if has_command or not members or any(map(self.leaving, members)):
            return Diversion((), (recipient,))
        return Diversion(members, targets)

    def plain(self, address: str) -> str:
        """In lower case and without its extension. With an entry of its own, that is part of the name."""
        address = address.strip().lower()
        return address if self._lookup(address) else without_extension(address, self.delimiters)

    def _is_here(self, name: str, recipient: str) -> bool:
        domain = domain_of(name)
        return not name.startswith(_NO_MAILBOX) and (
            domain in (domain_of(recipient), *self.local_domains, "localhost")
            or any(is_within(domain, own) for own in self.own_domains)
        )

    def _ends(self, recipient: str) -> tuple[list[str], bool]:
        """The mailboxes here where the recipient's mail ends, and whether all of it does."""
        is_here = partial(self._is_here, recipient=recipient)
        level, all_here = [recipient.strip().lower()], True
        ends: dict[str, None] = {}
        for _ in range(MAX_STEPS):
            if not level:
                return list(ends), all_here
            all_here &= all(is_here(each) for name in level for each in self._expand(name))
            # A catch-all is not followed: the address may have an entry in a table that we do not read.
            steps = [(self.plain(name), self._expand(name, catch_all=False)) for name in level]
            ends |= dict.fromkeys(name for name, each in steps if not each or name in map(self.plain, each))
            reached = dict.fromkeys(each for _, targets in steps for each in targets)
            level = [each for each in reached if is_here(each) and self.plain(each) not in ends]
        return list(ends), False

    def _reached(self, recipient: str) -> list[str]:
        """Every name on the way. Without the site's own domains, any might be one of them."""
        reached: dict[str, None] = {}
        level = [recipient.strip().lower()] if self.targets and self.own_domains and "@" in recipient else []
        for _ in range(MAX_STEPS):
            here = (each for each in level if self._is_here(each, recipient))
            level = [each for name in here for each in self._expand(name) if each not in reached]
            reached |= dict.fromkeys(level)
        return list(reached)

    def _lookup(self, address: str) -> Sequence[str]:
        if found := self.targets.get(in_ascii(address)):
            return found
        found = self.targets.get(address.rpartition("@")[0], ())
        return found if found and self.is_local(domain_of(address)) else ()

    def _expand(self, address: str, *, catch_all: bool = True) -> list[str]:
        local, at, domain = self.plain(address).rpartition("@")
        found = self._lookup(local + at + domain) or (self._lookup(at + domain) if at and catch_all else ())
        if any(map(_is_bare, found)) and not self.is_local(domain_of(address)):
            if not self.local_domains:
                return []
            domain = self.local_domains[0]
        return [
            local + each if each.startswith("@") else each if "@" in each else each + at + domain * bool(at)
            for each in found
        ]


def _is_bare(name: str) -> bool:
    return "@" not in name and not name.startswith(_NO_MAILBOX)


def read_aliases(
    paths: Sequence[str], delimiters: str, own_domains: Sequence[str] = (), local_domains: Sequence[str] = ()
) -> Aliases:
    """As the files are now. One that cannot be read has no aliases, and `doctor` says so."""
    versions = []
    for path in map(Path, paths):
        with suppress(OSError):
            versions.append((path, path.stat().st_mtime_ns))
    return Aliases(_read(tuple(versions)), delimiters, own_domains, local_domains)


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
