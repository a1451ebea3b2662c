"""What it takes to run a system's server from a private folder, with the files in deploy/."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
import trustme

from tests.peers import wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"
LIFETIME_SECONDS = 900
"""A server stops by itself after this long, should its test be killed."""


def needs(*paths):
    """A mark that skips unless the tests run as root and these files are installed."""
    missing = [path for path in paths if not Path(path).exists()]
    reason = f"{missing[0]} is not installed" if missing else "only root can start mail servers"
    return pytest.mark.skipif(bool(missing) or os.geteuid() != 0, reason=reason)


def needs_to_mount(*arguments, reason):
    """A mark that skips unless `mount` takes these arguments in a namespace of its own."""
    command = ["unshare", "--mount", "mount", *arguments]
    works = shutil.which("unshare") and subprocess.run(command, capture_output=True).returncode == 0
    return pytest.mark.skipif(not works, reason=reason)


def require(*marks):
    """Skip as the marks would. Whatever starts a program calls this, so that no test can forget its mark."""
    for mark in marks:
        if mark.args[0]:
            pytest.skip(mark.kwargs["reason"])


def private_folder(name):
    """Unlike tmp_path, one that the servers' own users can enter, and short enough to hold sockets."""
    folder = Path(tempfile.mkdtemp(prefix=f"hamguard-{name}-"))
    folder.chmod(0o755)
    return folder


def shipped(name, substitutions):
    """The text of a file in deploy/, with this machine's ports and paths."""
    pattern = "|".join(map(re.escape, substitutions))
    return re.sub(pattern, lambda found: str(substitutions[found[0]]), (DEPLOY / name).read_text())


def install(name, folder, substitutions):
    target = folder / Path(name).name
    target.write_text(shipped(name, substitutions))
    shutil.copymode(DEPLOY / name, target)
    return target


def write_certificate(folder):
    """Writes server.pem (key and certificate for 127.0.0.1), and returns the path of its authority."""
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1", "localhost").private_key_and_cert_chain_pem.write_to_path(
        folder / "server.pem"
    )
    authority.cert_pem.write_to_path(folder / "ca.pem")
    return folder / "ca.pem"


def wait_until_listening(address, process):
    def listening():
        assert process.poll() is None, f"{process.args} ended with status {process.returncode}"
        with socket.socket() as probe:
            return probe.connect_ex(address) == 0

    wait_until(listening)
