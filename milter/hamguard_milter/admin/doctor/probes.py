"""Whether hamguard could listen at an address, or already does."""

import errno
import os
import socket
from contextlib import suppress
from pathlib import Path

from hamguard_learner.errors import HamguardError
from hamguard_milter.config import Address

SECONDS = 5

# What to send, and what the answer has in it. None of them starts a message.
_SMTP = b"QUIT\r\n", b"hamguard"
_HANDSHAKES = {
    "smtp": _SMTP,
    "submission": _SMTP,
    "milter": (b"\0\0\0\x0dO\0\0\0\x06\0\0\x01\xff\0\x1f\xff\xff" + b"\0\0\0\x01Q", b"O\0\0\0\x06"),
    "spamd": (b"PING SPAMC/1.5\r\n\r\n", b" 0 PONG"),
    "http": (b"GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n", b" 200 "),
}
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def is_answering(name: str, address: Address) -> bool:
    """False if the address is free. Raises HamguardError if it is neither free nor answers as it should."""
    try:
        if _is_free(address):
            return False
    except (OSError, ValueError, TypeError) as error:
        raise HamguardError(f"cannot listen there: {getattr(error, 'strerror', None) or error}.") from None
    request, expected = _HANDSHAKES[name]
    answer = b""
    with suppress(OSError), _connect(address) as connection:
        connection.sendall(request)
        while expected not in answer and len(answer) < 1024 and (more := connection.recv(1024)):
            answer += more
    if expected not in answer:
        said = f"it said {answer[:80].decode('latin-1').strip()!a}" if answer else "it does not answer"
        raise HamguardError(f"it is in use, but {said}.")
    return True


def _is_free(address: Address) -> bool:
    if address.port is None:
        return _is_free_path(address)
    with socket.socket(socket.AF_INET6 if ":" in address.host else socket.AF_INET) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(address)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return False
    return True


def _is_free_path(address: Address) -> bool:
    path = Path(address.host)
    if path.is_socket():
        with suppress(ConnectionRefusedError), _connect(address):
            return False
    elif path.exists():
        raise OSError("that file is not a socket")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK | os.X_OK)):
        raise OSError(f"{path.parent} is not a folder that this user can write to")
    return True


def _connect(address: Address) -> socket.socket:
    if address.port is not None:
        return socket.create_connection((_WILDCARDS.get(address.host, address.host), address.port), SECONDS)
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(SECONDS)
    try:
        connection.connect(address.host)
    except OSError:
        connection.close()
        raise
    return connection
