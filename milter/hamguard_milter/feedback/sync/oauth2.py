"""Getting an access token from an OAuth2 token endpoint (RFC 6749 sections 4.4 and 6)."""

import json
import logging
import os
import ssl
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from hamguard_learner.errors import HamguardError
from hamguard_milter.config.sections import OAuth2
from hamguard_milter.feedback.sync.credentials import read_secret

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30
REPLY_BYTES = 1 << 16


def fetch_token(client: OAuth2, tls: ssl.SSLContext) -> str:
    """With the user's refresh token if there is one, and otherwise as the application itself."""
    secrets = {
        name: read_secret(file, name.replace("_", " "))
        for name, file in [
            ("client_secret", client.client_secret_file),
            ("refresh_token", client.refresh_token_file),
        ]
        if file
    }
    grant = "refresh_token" if client.refresh_token_file else "client_credentials"
    scope = {"scope": client.scope} if client.scope else {}
    status, reply = _post(
        client.token_url, {"grant_type": grant, "client_id": client.client_id} | scope | secrets, tls
    )
    token, renewed = reply.get("access_token"), reply.get("refresh_token")
    if status != 200 or not token or not isinstance(token, str):
        said = [str(reply[key]) for key in ("error", "error_description") if key in reply]
        cause = ": ".join(said) or f"HTTP status {status}"
        for secret in secrets.values():
            cause = cause.replace(secret, "***")
        raise HamguardError(f"{client.token_url} gave no token: {' '.join(cause.split())[:300]}")
    if (
        client.refresh_token_file
        and isinstance(renewed, str)
        and renewed not in ("", secrets["refresh_token"])
    ):
        _replace(client.refresh_token_file.expanduser().resolve(), renewed)
    return token


def _post(url: str, form: dict[str, str], tls: ssl.SSLContext) -> tuple[int, dict[str, Any]]:
    import httpx2  # Few sites need it.

    headers = {"Accept": "application/json"}
    try:
        # With no proxy and no redirect, the secrets go only where the settings say.
        with httpx2.stream(
            "POST", url, data=form, headers=headers, verify=tls, timeout=TIMEOUT_SECONDS, trust_env=False
        ) as answer:
            body = next(answer.iter_bytes(REPLY_BYTES), b"")
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise HamguardError(f"Cannot get a token from {url}: {str(error)[:300]}") from None
    with suppress(ValueError, RecursionError):
        if isinstance(reply := json.loads(body), dict):
            return answer.status_code, reply
    return answer.status_code, {}


def _replace(file: Path, token: str) -> None:
    """A provider may issue a new refresh token with each use, and let the old one lapse."""
    try:
        before = file.stat()
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder, file.name)
            draft.write_text(token + "\n")
            draft.chmod(before.st_mode)
            if os.geteuid() == 0:
                os.chown(draft, before.st_uid, before.st_gid)
            draft.replace(file)
    except OSError as error:
        log.warning(
            "Cannot save the new refresh token in %s: %s. The old one may lapse.", file, error.strerror
        )
