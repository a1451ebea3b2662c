"""The terms that a verdict is found by, worked out here so that both databases agree on them.

A term is stored as its CRC-32: short, free of any database's query syntax, and not the text itself.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from ipaddress import ip_address
from zlib import crc32

from hamguard_store.records import Copy, NewVerdict

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: no spaces mark off the words that people search for.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
)
_RUN = re.compile(f"[{_UNSPACED}]+")
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+")
_DOTTED = re.compile(r"(?<![a-z0-9-])[a-z0-9-]++(?>\.[a-z0-9-]++)++")
_ACCENTS = re.compile("[\u0300-\u036f]")
_AROUND_ADDRESS = "<>()[]\"',;:."
_DOMAIN_LEVELS = 6
LINK, FILE, CLIENT = "link:", "file:", "client:"
_CHUNK = re.compile(rf'{FILE}"[^"]+"|\S+')
_MAX_CLUES = 100
"""Of each kind."""


def of_verdict(verdict: NewVerdict, clues: Sequence[str] = ()) -> str:
    return " ".join(of_message(verdict).union(hashed(clues), *map(of_copy, verdict.copies)))


def of_message(verdict: NewVerdict) -> set[str]:
    """Those that all its copies share, but for the clues."""
    parts = [verdict.subject, verdict.sender, verdict.sender_name, verdict.envelope_sender, verdict.queue_id]
    terms = {verdict.id}
    if _is_address(message_id := _fold(verdict.message_id)):
        terms.add(message_id.strip(_AROUND_ADDRESS))
    else:
        parts.append(message_id)
    return hashed(terms | _in_text(" ".join(parts)))


def of_copy(copy: Copy) -> set[str]:
    return hashed(
        {copy.domain, verdict_term(copy.spam), *_in_text(f"{copy.recipient} {copy.mailbox}")} - {""}
    )


def clues(
    link_hosts: Sequence[str], file_names: Sequence[str], clients: Iterable[str], bands: Iterable[int]
) -> list[str]:
    """What a message is found by that the log has in no other form."""
    links = [LINK + name for host in link_hosts[:_MAX_CLUES] for name in _with_parents(host)]
    names = [_fold(name).replace("\\", "/").rpartition("/")[2][-200:] for name in file_names[:_MAX_CLUES]]
    files = [FILE + each for name in names for each in (" ".join(name.split()), *_WORD.findall(name)[-10:])]
    return [*links, *files, *(_client(each) for each in clients if each), *map(band_term, bands)]


def of_query(query: str) -> set[str]:
    """The terms that a verdict must all have. An address, a Message-ID or a domain is one term."""
    terms = set()
    for chunk in _CHUNK.findall(_fold(query)):
        if chunk.startswith(FILE):
            terms.update(_file(chunk.removeprefix(FILE).strip('"*')) or [chunk])
        elif chunk.startswith(CLIENT):
            terms.add(_client(chunk.removeprefix(CLIENT)))
        elif _is_address(chunk) or chunk.startswith(LINK):
            terms.add(chunk.strip(_AROUND_ADDRESS))
        else:
            terms.update(_DOTTED.findall(chunk), _WORD.findall(_DOTTED.sub(" ", chunk)))
            terms.update(pair for run in _RUN.findall(chunk) for pair in _pairs(run) or [run])
    return hashed(terms or query.split())  # Punctuation alone finds nothing, rather than everything.


def verdict_term(spam: bool | None) -> str:
    return f"spam is {spam}"


def band_term(band: int) -> str:
    """Near copies share a band of their sketches."""
    return f"band {band}"


def hashed(terms: Iterable[str]) -> set[str]:
    return {f"{crc32(term.encode(errors='replace')):x}" for term in terms}


def _in_text(text: str) -> set[str]:
    terms = set(_WORD.findall(text := _fold(text)))
    terms.update(chunk.strip(_AROUND_ADDRESS) for chunk in text.split() if "@" in chunk)
    for name in set(_DOTTED.findall(text)):
        terms.update(_with_parents(name))
    for run in () if text.isascii() else _RUN.findall(text):
        terms.update(run, _pairs(run))
    return terms


def _file(name: str) -> list[str]:
    """A name with an extension is taken whole. Anything else is words of a name, or an extension."""
    return [FILE + each for each in ([" ".join(name.split())] if "." in name[1:] else _WORD.findall(name))]


def _client(name: str) -> str:
    """An address in any of its spellings, or the name that the client gave."""
    with suppress(ValueError):
        return f"{CLIENT}{ip_address(name.strip('[]').removeprefix('ipv6:'))}"
    return CLIENT + name.lower().rstrip(".")


def _with_parents(name: str) -> list[str]:
    parts = name.split(".")[-_DOMAIN_LEVELS:]
    return [name, *(".".join(parts[start:]) for start in range(len(parts) - 1))]


def _is_address(text: str) -> bool:
    return "@" in text.strip(_AROUND_ADDRESS)[1:-1] and " " not in text


def _pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(len(run) - 1)]


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text))).casefold()
