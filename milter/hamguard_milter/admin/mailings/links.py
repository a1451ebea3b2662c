"""The link to a user's page. It is signed, expires, and does not show the address."""

import base64
import hmac
import re

from hamguard_store.database import Store
from hamguard_store.queries.people import mailings
from hamguard_store.records import Digest

PREFIX = "/my"
_TOKEN = re.compile(r"([0-9]{1,9})-[a-z2-7]{32}")


def token_of(digest: Digest, key: bytes) -> str:
    """In letters and digits, which no mail client takes for the end of a link."""
    signed = ascii((digest.id, digest.recipient, int(digest.expires_at.timestamp())))
    signature = hmac.digest(key, signed.encode(), "sha256")[:20]
    return f"{digest.id}-{base64.b32encode(signature).decode().lower()}"


def signed_digest(store: Store, token: str) -> Digest | None:
    """It may have expired."""
    with store.reading() as db:
        digest = mailings.by_id(db, int(found[1])) if (found := _TOKEN.fullmatch(token)) else None
        return (
            digest if digest and hmac.compare_digest(token, token_of(digest, mailings.link_key(db))) else None
        )
