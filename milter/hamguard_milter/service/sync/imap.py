"""Reading an IMAP account with EXAMINE and BODY.PEEK, which change nothing in it."""

import logging
import os
import ssl
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from ipaddress import ip_address
from itertools import groupby
from typing import Any

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError

from hamguard_learner.errors import HamguardError
from hamguard_milter.config import ImapAccount, Sync
from hamguard_milter.service.sync.account import HEADER_BYTES, Copy, Head, Marks
from hamguard_milter.service.sync.folders import Role, role_by_name, role_by_use

TIMEOUT_SECONDS = 60
FETCH_FLAGS = 500
"""Messages in one command, which keeps its line under 8,192 bytes (RFC 7162 section 4)."""
FETCH_MESSAGES = 100
FETCH_BYTES = 8 << 20

# At DEBUG it logs the whole conversation.
logging.getLogger("imapclient").setLevel(logging.INFO)


class Dropped(HamguardError):
    """The connection broke after the login, so another may get further."""


def stored_password(account: ImapAccount) -> str | None:
    if account.password_file is None:
        return os.environ.get(account.password_env) or None
    try:
        lines = account.password_file.expanduser().read_text("utf-8-sig").strip("\n").split("\n")
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8 text")
        raise HamguardError(f"Cannot read the password in {account.password_file}: {cause}.") from None
    if len(lines) != 1 or not lines[0]:
        raise HamguardError(f"{account.password_file} must hold the password alone, on one line.")
    return lines[0]


@contextmanager
def open_imap(account: ImapAccount, settings: Sync, password: str | None = None) -> Iterator["ImapReader"]:
    password = password or stored_password(account)
    if password is None:
        raise HamguardError(f"There is no password: name a password file, or set {account.password_env}.")
    with _explained(HamguardError, password):
        client = _connect(account)
    with client:
        with _explained(HamguardError, password):
            if account.url.startswith("imap:") and (account.tls_ca or not _is_loopback(account.host)):
                _start_tls(client, account)
            # LOGIN takes printable ASCII only.
            plain = (account.user + password).isascii() and password.isprintable()
            (client.login if plain else client.plain_login)(account.user, password)
        with _explained(Dropped, password):
            yield ImapReader(client, settings)


def _connect(account: ImapAccount) -> IMAPClient:
    context = _tls(account) if account.url.startswith("imaps:") else None
    client = IMAPClient(
        account.host, account.port, ssl=bool(context), ssl_context=context, timeout=TIMEOUT_SECONDS
    )
    client.normalise_times = False
    return client


def _tls(account: ImapAccount) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=account.tls_ca)
    except OSError as error:
        raise HamguardError(f"Cannot read PEM certificates from {account.tls_ca}: {error}") from None


def _start_tls(client: IMAPClient, account: ImapAccount) -> None:
    if not client.has_capability("STARTTLS"):
        raise HamguardError("The server does not offer STARTTLS, so the password was not sent. Try imaps://.")
    client.starttls(_tls(account))


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


@contextmanager
def _explained(kind: type[HamguardError], password: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        raise HamguardError(
            f"The server's certificate is not trusted: {error.verify_message}. "
            "For a private authority, name its PEM file with tls_ca or --tls-ca."
        ) from None
    except (IMAPClientError, OSError, UnicodeError) as error:
        what = "The login was refused" if isinstance(error, LoginError) else "The IMAP connection failed"
        raise kind(f"{what}: {str(error).replace(password, '***')[:300]}") from None


class ImapReader:
    def __init__(self, client: IMAPClient, settings: Sync) -> None:
        self.problems: list[str] = []
        self._client = client
        self._settings = settings

    def copies(self) -> Iterator[Copy]:
        for folder, role in self._folders():
            validity, count = self._examine(folder)
            for first in range(1, count + 1, FETCH_FLAGS):
                uids = self._client.search([f"{first}:{min(first + FETCH_FLAGS - 1, count)}"])
                for uid, data in self._fetch(folder, uids, ["FLAGS"]):
                    if marks := Marks.of(role is Role.JUNK, map(_text, data.get(b"FLAGS", ()))):
                        yield Copy(folder, f"{validity} {uid}", marks)

    def heads(self, copies: Sequence[Copy]) -> Iterator[tuple[Copy, Head]]:
        items = ["RFC822.SIZE", "INTERNALDATE", f"BODY.PEEK[HEADER]<0.{HEADER_BYTES}>"]
        for copy, header, data in self._download(dict.fromkeys(copies, HEADER_BYTES), items):
            yield (
                copy,
                Head(header, data.get(b"RFC822.SIZE", 0), data.get(b"INTERNALDATE") or datetime.now(UTC)),
            )

    def messages(self, sizes: dict[Copy, int], limit: int) -> Iterator[tuple[Copy, bytes]]:
        for copy, message, _ in self._download(sizes, [f"BODY.PEEK[]<0.{limit}>"]):
            yield copy, message

    def _folders(self) -> Iterator[tuple[str, Role]]:
        listed = [
            ({_text(flag).lower() for flag in flags}, _text(separator or b"/"), name)
            for flags, separator, name in self._client.list_folders()
        ]
        special = {name: role for flags, _, name in listed if (role := role_by_use(flags))}
        foreign = self._foreign_prefixes()
        for flags, separator, name in listed:
            if flags & {"\\noselect", "\\nonexistent"} or (name + separator).startswith(foreign):
                continue
            role = role_by_name(name.split(separator), self._settings, special.get(name))
            below_special = any(name.startswith(other + separator) for other in special)
            if role is Role.JUNK or (role is Role.KEPT and not below_special):
                yield name, role

    def _foreign_prefixes(self) -> tuple[str, ...]:
        """Other users' and shared folders (RFC 2342): their mail is not this user's to judge."""
        if not self._client.has_capability("NAMESPACE"):
            return ()
        spaces = self._client.namespace()
        return tuple(prefix for prefix, _ in (*(spaces.other or ()), *(spaces.shared or ())) if prefix)

    def _examine(self, folder: str) -> tuple[int | None, int]:
        """The folder's UIDVALIDITY, and how many messages it has."""
        with self._going_on(folder):
            status = self._client.select_folder(folder, readonly=True)
            return status.get(b"UIDVALIDITY", 0), status.get(b"EXISTS", 0)
        return None, 0

    def _download(self, sizes: dict[Copy, int], items: list[str]) -> Iterator[tuple[Copy, bytes, Any]]:
        for folder, copies in groupby(sorted(sizes, key=lambda copy: copy.folder), lambda copy: copy.folder):
            # Under another UIDVALIDITY, the same numbers are other messages.
            valid = f"{self._examine(folder)[0]} "
            by_uid = {int(copy.name.split()[1]): copy for copy in copies if copy.name.startswith(valid)}
            for uids in _batches((uid, sizes[copy]) for uid, copy in by_uid.items()):
                for uid, data in self._fetch(folder, uids, items):
                    content = next((data[key] for key in data if key.startswith(b"BODY[")), None)
                    if isinstance(content, bytes):
                        yield by_uid[uid], content, data

    def _fetch(self, folder: str, uids: list[int], items: list[str]) -> list[tuple[int, Any]]:
        if len(uids) > 1:
            try:
                return list(self._client.fetch(uids, items).items())
            except IMAPClientAbortError:
                raise
            except IMAPClientError:  # One damaged message fails the whole command.
                return [fetched for uid in uids for fetched in self._fetch(folder, [uid], items)]
        with self._going_on(f"a message in {folder}"):
            return list(self._client.fetch(uids, items).items())
        return []

    @contextmanager
    def _going_on(self, what: str) -> Iterator[None]:
        try:
            yield
        except IMAPClientAbortError:
            raise
        except IMAPClientError as error:
            self.problems.append(f"Cannot read {what}: {str(error)[:300]}")


def _batches(sizes: Iterable[tuple[int, int]]) -> Iterator[list[int]]:
    uids: list[int] = []
    total = 0
    for uid, size in sizes:
        if uids and (len(uids) == FETCH_MESSAGES or total + size > FETCH_BYTES):
            yield uids
            uids, total = [], 0
        uids.append(uid)
        total += size
    yield uids


def _text(atom: bytes | int) -> str:
    """The parser makes a number of a keyword that looks like one."""
    return atom.decode(errors="replace") if isinstance(atom, bytes) else str(atom)
