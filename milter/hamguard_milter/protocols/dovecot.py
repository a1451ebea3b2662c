"""Asking Dovecot to find or move a delivered copy, through its `script` service."""

import socket
from pathlib import Path

from hamguard_milter.protocols.delivery import DeliveryError
from hamguard_milter.protocols.mailboxes import INBOX, Filed, NoSuchUser, Unreachable

SECONDS = 30
NOBODY = ""
"""A user that no server has, for finding out whether it answers."""

_MOST_BYTES = 4000
_ESCAPES = str.maketrans({"\1": "\0011", "\t": "\1t", "\r": "\1r", "\n": "\1n", "\0": ""})


class DovecotMailboxes:
    def __init__(self, service: Path) -> None:
        """`service` is the socket of deploy/dovecot/96-hamguard-release.conf."""
        self._service = service

    def find(self, user: str, verdict_id: str) -> Filed | None:
        return self._ask(user, verdict_id, "find")

    def recall(self, user: str, verdict_id: str) -> Filed | None:
        return self._ask(user, verdict_id, "recall")

    def restore(self, user: str, verdict_id: str, folder: str) -> bool:
        return self._ask(user, verdict_id, *(() if folder == INBOX else ("restore", folder))) is not None

    def _ask(self, user: str, *arguments: str) -> Filed | None:
        lines = "".join(f"{each.translate(_ESCAPES) or '-'}\n" for each in (user, *arguments))
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(SECONDS)
                connection.connect(str(self._service))
                connection.sendall(f"VERSION\tscript\t4\t0\n-\n{lines}\n".encode(errors="replace"))
                answer = connection.makefile("rb").read(_MOST_BYTES).decode(errors="replace")
        except OSError as error:
            raise Unreachable(f"Cannot ask Dovecot at {self._service}: {error.strerror or error}.") from None
        match answer.partition("\n")[0].split(" ", 2):
            case ["moved"]:
                return Filed(INBOX, junk=False, read=False)
            case ["absent"]:
                return None
            case ["unknown"]:
                raise NoSuchUser(user)
            case ["junk" | "kept" as place, "read" | "unread" as state, folder]:
                return Filed(folder, place == "junk", state == "read")
            case ["usage:", *_]:
                raise Unreachable(
                    "Dovecot has an earlier hamguard-release. Run hamguard setup, or install the new one."
                )
        # After what the script printed, Dovecot adds a sign for its exit status.
        said = " ".join(answer.split()).rstrip("+- ")
        raise DeliveryError(f"Dovecot at {self._service} failed: {said or 'it gave no answer. See its log.'}")
