"""The TLS contexts for STARTTLS, towards clients and towards the next hop."""

import ssl

from hamguard_learner.errors import HamguardError
from hamguard_milter.config import Listen, Relay


def server_context(listen: Listen) -> ssl.SSLContext | None:
    if listen.tls_certificate is None:
        if listen.tls_key:
            raise HamguardError("listen.tls_key is set, but listen.tls_certificate is not.")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # With no password given, OpenSSL would prompt for that of an encrypted key.
        context.load_cert_chain(listen.tls_certificate, listen.tls_key, password="")
    except OSError as error:
        key = listen.tls_key or "the same file"
        raise HamguardError(
            f"Cannot use the certificate in {listen.tls_certificate} with the key in {key}: {error}. "
            "Both must be readable PEM files, and the key must be the certificate's own and have no password."
        ) from None
    return context


def client_context(relay: Relay) -> ssl.SSLContext | None:
    if relay.tls == "none":
        return None
    if relay.tls == "may":
        # Opportunistic TLS (RFC 7435): the alternative to an unverified peer is plaintext.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        return context
    try:
        return ssl.create_default_context(cafile=relay.tls_ca)
    except OSError as error:
        raise HamguardError(f"Cannot read PEM certificates from {relay.tls_ca}: {error}") from None
