"""Debian's OpenDKIM and OpenDMARC as milters, which ask only a name server of ours."""

import random
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager

from tests.name_server import name_server
from tests.server import free_address
from tests.system.private import (
    LIFETIME_SECONDS,
    needs,
    needs_to_mount,
    private_folder,
    require,
    wait_until_listening,
)

needs_verifiers = needs("/usr/sbin/opendkim", "/usr/sbin/opendmarc", "/usr/sbin/nsd")

_BOTH = "Socket inet:{port}@127.0.0.1\nAuthservID mx.example.com\nBackground false\n"
_SETTINGS = {
    "opendkim": "Mode v\nAuthservIDWithJobID true\nNameservers {resolver}\n",
    "opendmarc": "IgnoreHosts {folder}/nobody\n",
}
# OpenDMARC has no setting for its resolver, so each program sees an /etc/resolv.conf of its own.
_ISOLATED = "unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/resolv.conf && exec "$@"'


@contextmanager
def verifiers(records=""):
    """Gives their addresses, as smtpd_milters takes them. `records` are for their name server."""
    isolation = "--bind", "/dev/null", "/etc/resolv.conf"
    require(needs_verifiers, needs_to_mount(*isolation, reason="cannot give OpenDMARC its own resolv.conf"))
    folder, resolver = private_folder("verifiers"), "127.53.{}.{}".format(*random.sample(range(1, 255), 2))
    (folder / "resolv.conf").write_text(f"nameserver {resolver}\n")
    (folder / "nobody").write_text("192.0.2.255\n")
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder)
        stack.enter_context(name_server(records, address=(resolver, 53)))
        addresses = {name: free_address() for name in _SETTINGS}
        for name, (_, port) in addresses.items():
            (folder / name).write_text(
                (_BOTH + _SETTINGS[name]).format(port=port, resolver=resolver, folder=folder)
            )
            # They take five seconds to end on SIGTERM, so `timeout` is told that their time is up.
            command = "timeout", "-s", "KILL", str(LIFETIME_SECONDS), f"/usr/sbin/{name}", "-f"
            options = "-x" if name == "opendkim" else "-c", folder / name
            process = stack.enter_context(
                subprocess.Popen([*_ISOLATED, folder / "resolv.conf", *command, *options])
            )
            stack.callback(process.send_signal, signal.SIGALRM)
            wait_until_listening(addresses[name], process)
        yield ["inet:{}:{}".format(*address) for address in addresses.values()]
