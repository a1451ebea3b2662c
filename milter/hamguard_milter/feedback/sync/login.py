"""Logging in to an IMAP server, without the password ever being seen on the way or in a log."""

import logging
import os
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import ip_address

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientError, LoginError

from hamguard_learner.errors import HamguardError
from hamguard_milter.config import ImapAccount

TIMEOUT_SECONDS = 60

# At DEBUG it logs the whole conversation.
logging.getLogger("imapclient").setLevel(logging.INFO)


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


def log_in(account: ImapAccount, password: str | None = None) -> IMAPClient:
    password = password or stored_password(account)
    if password is None:
        raise HamguardError(f"There is no password: name a password file, or set {account.password_env}.")
    tls = _tls(account) if account.url.startswith("imaps:") else None
    with _explained(password), ExitStack() as unless_done:
        client = IMAPClient(
            account.host, account.port, ssl=bool(tls), ssl_context=tls, timeout=TIMEOUT_SECONDS
        )
        unless_done.callback(hang_up, client)
        client.normalise_times = False
        if not tls and (account.tls_ca or not _is_loopback(account.host)):
            _start_tls(client, account)
        # LOGIN takes printable ASCII only.
        simple = (account.user + password).isascii() and password.isprintable()
        (client.login if simple else client.plain_login)(account.user, password)
        unless_done.pop_all()
    return client


def hang_up(client: IMAPClient) -> None:
    with suppress(OSError):
        client.shutdown()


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
def _explained(password: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        raise HamguardError(
            f"The server's certificate is not trusted: {error.verify_message}. "
            "For a private authority, name its PEM file with tls_ca or --tls-ca."
        ) from None
    except (IMAPClientError, OSError, UnicodeError) as error:
        what = "The login was refused" if isinstance(error, LoginError) else "The IMAP connection failed"
        raise HamguardError(f"{what}: {str(error).replace(password, '***')[:300]}") from None
