"""Whether a domain is made to be mistaken for one of the site's own."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from hamguard_learner.mail.domains import registered_domain
from hamguard_learner.mail.lookalikes import in_latin

MIN_SKELETON, MIN_MISSPELT = 4, 6
"""Shorter names resemble too many honest ones."""
_SHAPES = {"rn": "m", "vv": "w", "cl": "d", "0": "o", "1": "l", "i": "l", "ı": "l", "5": "s"}
_SHAPE = re.compile("|".join(_SHAPES))
_REWRITTEN_BY_LISTS = ".invalid", ".dmarc.fail"
"""Some mailing lists add one of these to an author's domain, to get round its DMARC policy."""


@lru_cache(maxsize=4096)
def imitated_domain(host: str, own_domains: Sequence[str]) -> str:
    """The own domain that a host is made to look like, if any. The same name elsewhere is only a namesake."""
    domain = registered_domain(host)
    for own in own_domains:
        in_front = any(f".{own}{sign}" in f".{host}" for sign in ".-") and not domain.startswith(f"{own}.")
        if (in_front and not host.endswith(_REWRITTEN_BY_LISTS)) or _looks_like(
            domain, registered_domain(own)
        ):
            return own
    return ""


@lru_cache(maxsize=4096)
def misspelt_domain(host: str, own_domains: Sequence[str]) -> str:
    """The own domain that is one slip of the keyboard from a host's, if any."""
    domain = registered_domain(host)
    return next((own for own in own_domains if _misspells(domain, registered_domain(own))), "")


def is_hosted(host: str, own_domains: tuple[str, ...]) -> bool:
    """One of our domains imitates no other."""
    return registered_domain(host) in _registered(own_domains)


@lru_cache(maxsize=2)
def _registered(domains: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(registered_domain, domains))


def _looks_like(domain: str, own: str) -> bool:
    name, own_name = domain.partition(".")[0], own.partition(".")[0]
    if name == own.replace(".", "-"):
        return True
    if name == own_name:
        # Two suffixes of two letters are two countries, however alike.
        return len(domain) > len(name) + 3 and list(map(_skeleton, domain.split("."))) == list(
            map(_skeleton, own.split("."))
        )
    alike = _skeleton(name) == _skeleton(own_name)
    return alike and (len(_skeleton(own_name)) >= MIN_SKELETON or name.startswith("xn--"))


def _misspells(domain: str, own: str) -> bool:
    (name, _, suffix), (own_name, _, own_suffix) = domain.partition("."), own.partition(".")
    if name == own_name:
        # .co for .com, but not .dk for .de.
        return len(own_suffix) > 2 and _one_slip_apart(suffix, own_suffix)
    return suffix == own_suffix and len(own_name) >= MIN_MISSPELT and _one_slip_apart(name, own_name)


@lru_cache(maxsize=4096)
def _skeleton(label: str) -> str:
    """What is left when all that looks alike is made the same."""
    if label.startswith("xn--"):
        with suppress(UnicodeError):
            label = label[4:].encode().decode("punycode")
    letters = (each for each in unicodedata.normalize("NFKD", label) if not unicodedata.combining(each))
    return _SHAPE.sub(lambda found: _SHAPES[found[0]], in_latin("".join(letters)).lower())


def _one_slip_apart(one: str, other: str) -> bool:
    """By one letter added, dropped or changed, or two swapped."""
    at = next(
        (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other))
    )
    one, other = one[at:], other[at:]
    swapped = one[1:2] + one[:1] + one[2:]
    return one != other and (other in (one[1:], swapped) or other[1:] in (one, one[1:]))
