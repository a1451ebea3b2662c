"""Making, importing and removing DKIM keys."""

import base64
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from string import ascii_lowercase
from typing import Self

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from hamguard_learner.errors import HamguardError, NotFound
from hamguard_learner.mail.domains import registered_domain
from hamguard_milter.admin.status.domain import hosted_domain
from hamguard_milter.checks.network.keys import MAX_KEY_BITS, MIN_KEY_BITS
from hamguard_milter.home import Home
from hamguard_milter.signing.keys import BAD_KEY, Algorithm, Key, Secret, key_files, read_key

KEYS_A_DOMAIN = 4
"""One of each algorithm, and their successors. Each signs every message."""
LARGEST_FILE = 1 << 20
_SELECTOR = re.compile(r"[a-z0-9_][a-z0-9_-]{0,62}(?:\.[a-z0-9_-]{1,63}){0,3}")
_KEY_TABLE_LINE = re.compile(r"(?m)^[ \t]*[^#\s]\S*[ \t]+([^:\s]+):([^:\s]+):(\S+)")
_SUFFIXES = ".key", ".private", ".pem"
_IN_ONE_STRING = 255


@dataclass(frozen=True)
class Published:
    """What may be shown of a key. The fields are public."""

    domain: str
    selector: str
    algorithm: Algorithm
    name: str
    value: str

    @classmethod
    def of(cls, key: Key) -> Self:
        return cls(key.domain, key.selector, key.algorithm, key.name, key.record)

    @property
    def zone_line(self) -> str:
        strings = (self.value[at : at + _IN_ONE_STRING] for at in range(0, len(self.value), _IN_ONE_STRING))
        return f"{self.name}. IN TXT " + " ".join(f'"{each}"' for each in strings)


def create_key(home: Home, domain: str, algorithm: Algorithm = "rsa", selector: str = "") -> Published:
    domain, stem = hosted_domain(domain), time.strftime("hg%Y%m%d")
    taken = {path.stem for path in key_files(home.keys, domain)}
    selector = selector or next(
        each for letter in ("", *ascii_lowercase) if (each := stem + letter) not in taken
    )
    secret = rsa.generate_private_key(65537, 2048) if algorithm == "rsa" else Ed25519PrivateKey.generate()
    (made,) = store_keys(home, [Key(domain, _selector(selector), secret)])
    return made


def list_keys(home: Home) -> list[Published]:
    return sorted(
        (Published.of(stored_key(path)) for path in key_files(home.keys)), key=lambda each: each.domain
    )


def stored_key(path: Path) -> Key:
    try:
        return read_key(path)
    except OSError as error:
        raise HamguardError(f"Cannot read {path}: {error.strerror}.") from None
    except BAD_KEY:
        raise HamguardError(f"{path} is not a private key. Remove it, or import it again.") from None


def remove_key(home: Home, domain: str, selector: str) -> int:
    """Returns how many keys the domain has left."""
    domain = hosted_domain(domain)
    try:
        (home.keys / domain / f"{_selector(selector)}.pem").unlink()
    except FileNotFoundError:
        raise NotFound(f"{domain} has no key {selector!a}. See hamguard dkim list.") from None
    return len(key_files(home.keys, domain))


def store_keys(home: Home, keys: Sequence[Key]) -> list[Published]:
    """All are checked before any is stored. One that is there already is left as it is."""
    known = {(path.parent.name, path.stem): path for path in key_files(home.keys)}
    new: dict[tuple[str, str], Key] = {}
    for key in keys:
        place = key.domain, key.selector
        other = stored_key(known[place]) if place in known else new.setdefault(place, key)
        if other.public != key.public:
            raise HamguardError(f"There is another key for {key.name} already. Choose another selector.")
        if sum(domain == key.domain for domain, _ in chain(known, new)) > KEYS_A_DOMAIN:
            raise HamguardError(f"{key.domain} can have up to {KEYS_A_DOMAIN} keys. Remove an old one first.")
    for key in new.values():
        _write(home, key)
    return list(dict.fromkeys(map(Published.of, keys)))


def read_keys(path: Path, domain: str, selector: str, own_domains: Sequence[str]) -> Iterator[Key]:
    """From a key's file, a folder of them, or OpenDKIM's KeyTable."""
    if path.is_dir():
        if not (
            files := sorted(each for each in path.rglob("*") if each.suffix in _SUFFIXES and each.is_file())
        ):
            raise HamguardError(f"{path} has no file that ends in {', '.join(_SUFFIXES)}, or cannot be read.")
        for each in files:
            yield from read_keys(each, domain, selector, own_domains)
    elif lines := _KEY_TABLE_LINE.findall((text := _contents(path)).decode("utf-8-sig", "replace")):
        for named, chosen, file in lines:
            if named == "%" and not domain:
                raise HamguardError(f"{path} has one key for any domain. Import it with --domain for each.")
            owner = hosted_domain(domain if named == "%" else named)
            source = path.parent / file.replace("%", owner)
            yield Key(owner, _selector(chosen), parse_secret(_contents(source), source))
    else:
        secret = parse_secret(text, path)
        yield Key(*_named(path, domain, selector, own_domains), secret)


def parse_secret(text: bytes, source: object) -> Secret:
    """PEM or DER; or, as rspamd writes Ed25519, the seed and perhaps the public key, in base64."""
    secret = None
    with suppress(*BAD_KEY):
        if b"-----BEGIN" in text:
            secret = serialization.load_pem_private_key(text.removeprefix(b"\xef\xbb\xbf"), None)
        else:
            raw = base64.b64decode(b"".join(text.split()), validate=True) if text.isascii() else text
            is_seed = len(raw) in (32, 64)
            secret = (
                Ed25519PrivateKey.from_private_bytes(raw[:32])
                if is_seed
                else serialization.load_der_private_key(raw, None)
            )
    if not isinstance(secret, Secret):
        raise HamguardError(f"{source} is not a private RSA or Ed25519 key, or it needs a passphrase.")
    if isinstance(secret, rsa.RSAPrivateKey) and not MIN_KEY_BITS <= secret.key_size <= MAX_KEY_BITS:
        raise HamguardError(
            f"{source} has {secret.key_size} bits. Verifiers take {MIN_KEY_BITS:,} to {MAX_KEY_BITS:,}."
        )
    return secret


def _named(path: Path, domain: str, selector: str, own_domains: Sequence[str]) -> tuple[str, str]:
    """OpenDKIM's are DOMAIN/SELECTOR.private, and rspamd's DOMAIN.SELECTOR.key."""
    stem, folder = path.stem.lower(), path.absolute().parent.name.lower()
    if domain and selector:
        return hosted_domain(domain), _selector(selector)
    guesses = [
        (folder, stem),
        *((stem[:at], stem[at + 1 :]) for at in range(len(stem))[::-1] if stem[at] == "."),
        (stem, ""),
    ]
    known = [hosted_domain(domain)] if domain else own_domains
    found = next((each for each in guesses if each[0] in known), None)
    if found is None and domain and "." not in stem and path.suffix in _SUFFIXES:
        found = known[0], stem
    if found is None and not domain and stem not in (*known, registered_domain(stem)):
        found = next(
            (each for each in guesses[:2] if registered_domain(each[0]) == each[0] and "." in each[0]), None
        )
    if not (found and (selector or found[1])):
        raise HamguardError(
            f"The name of {path} does not tell its domain and selector. Give --domain and --selector."
        )
    return hosted_domain(found[0]), _selector(selector or found[1])


def _selector(typed: str) -> str:
    if not _SELECTOR.fullmatch(selector := typed.strip().lower()):
        raise HamguardError(
            f"{typed[:80]!a} is not a selector. It has letters, digits and hyphens, as in mail2030."
        )
    return selector


def _contents(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(LARGEST_FILE)
    except OSError as error:
        raise HamguardError(f"Cannot read {path}: {error.strerror}.") from None


def _write(home: Home, key: Key) -> None:
    """For the service's user alone, even if root runs this."""
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    folder, owner = home.keys / key.domain, home.path.stat()
    for each in home.keys, folder:
        each.mkdir(0o700, exist_ok=True)
        if os.geteuid() == 0:
            os.lchown(each, owner.st_uid, owner.st_gid)
    home.write_private(folder / f"{key.selector}.pem", key.secret.private_bytes(*form))
