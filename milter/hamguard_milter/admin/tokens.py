"""Who may use the API and the console."""

import hashlib
import re
import secrets
from datetime import timedelta

from hamguard_learner.errors import HamguardError, NotFound
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.record import ADMINISTRATOR
from hamguard_store.database import Store
from hamguard_store.queries.people import tokens
from hamguard_store.records import Role, Token

SESSION_LIFE = timedelta(hours=12)
_NAME = re.compile(r"(?!\d+$)\w[\w .@+-]{0,63}")
_OUR_REPORTERS = {ADMINISTRATOR, Channel.TRAP, Channel.SPAMD}


def create_token(store: Store, name: str, role: Role, domain: str = "") -> str:
    """Returns the secret, which cannot be read again."""
    name, secret = name.strip().lower(), "hg_" + new_secret()
    if not _NAME.fullmatch(name):
        raise HamguardError("A token's name is up to 64 letters, digits, spaces and ._@+-, and not a number.")
    if bool(domain) != (role == "domain"):
        raise HamguardError("A domain's token is that of its administrator, and takes no other role.")
    with store.writing() as db:
        others = {(row.role, row.domain) for row in tokens.all_tokens(db) if row.name == name}
        if others - {(role, domain)} or (role != "admin" and name in _OUR_REPORTERS):
            raise HamguardError(f"The name {name!r} is in use with another role or domain. Choose another.")
        tokens.add(db, name, role, hashed(secret), store.now(), domain)
    return secret


def list_tokens(store: Store) -> list[Token]:
    with store.reading() as db:
        return tokens.all_tokens(db)


def revoke_tokens(store: Store, which: str) -> int:
    """Revoke one token by its number, or all of a name, and end their sessions. Returns how many."""
    with store.writing() as db:
        keys = [row.id for row in tokens.all_tokens(db) if which.strip().lower() in (row.name, str(row.id))]
        if not keys:
            raise NotFound(f"There is no token {which!a}. See hamguard token list.")
        tokens.remove(db, keys)
    return len(keys)


def find_token(store: Store, secret: str) -> Token | None:
    with store.reading() as db:
        return tokens.by_hash(db, hashed(secret))


def open_session(store: Store, token: Token) -> str:
    """Returns the session's secret. It is kept in the store, so every node accepts it."""
    secret, now = new_secret(), store.now()
    with store.writing() as db:
        tokens.add_session(db, token.id, hashed(secret), now, now + SESSION_LIFE)
    return secret


def find_session(store: Store, secret: str) -> Token | None:
    with store.reading() as db:
        return tokens.by_session(db, hashed(secret), store.now())


def close_session(store: Store, secret: str) -> None:
    with store.writing() as db:
        tokens.remove_session(db, hashed(secret))


def new_secret() -> str:
    return secrets.token_hex(24)


def hashed(secret: str) -> str:
    """A fast hash will do: secrets are random, so there is no dictionary to try."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
