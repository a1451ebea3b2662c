"""With default settings no process tries to reach anything, or leaves anything outside the state folder.

All runs in a network namespace with only loopback, where strace sees an attempt even though it must fail.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.encoder import NAME, SYNONYMS, write_encoder
from tests.system.everyday import LISTENERS

ROOT = Path(__file__).parents[2]
PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
AS_ROOT = ["--map-root-user"] if os.geteuid() else []
# When the first process of a PID namespace ends, so do all the others.
NAMESPACE = "unshare", *AS_ROOT, "--net", "--pid", "--kill-child", "--mount-proc"
LOOPBACK = "sh", "-c", 'ip link set lo up && exec "$@"', "sh"
SENDING = "connect", "sendto", "sendmsg", "sendmmsg"
CREATING = "creat", "mkdir", "mkdirat", "mknodat", "rename", "renameat", "renameat2", "symlink", "symlinkat"
NAME_LOOKUP = "/etc/hosts", "/etc/resolv.conf"
"""The C library opens these for any lookup, even one that it can answer without DNS."""
USER_LOOKUP = "/var/run/nscd/", "/run/systemd/userdb/"

CONTROL = """
import pathlib, socket, tempfile, threading
with socket.create_server(("127.0.0.1", 4001)), socket.socket(type=socket.SOCK_DGRAM) as datagrams:
    datagrams.bind(("127.0.0.1", 4002))
    datagrams.sendto(b"hello", datagrams.getsockname())
    (thread := threading.Thread(target=socket.socket().connect, args=[("127.0.0.1", 4001)])).start()
    thread.join()
socket.gethostbyname("localhost")
(pathlib.Path.home() / "device-id").touch()
(pathlib.Path.home() / "device-id").unlink()
"""


@pytest.fixture
def home(tmp_path):
    (tmp_path / "user").mkdir()
    return tmp_path / "user"


@pytest.fixture
def leaks(home, tmp_path, tmp_path_factory):
    """Runs Python with the arguments, and gives what it or any process below it reached for or wrote."""
    for program in "unshare", "ip", "strace":
        if not shutil.which(program, path=PATH):
            pytest.skip(f"{program} is not installed")
    # A socket's path would be too long under tmp_path.
    log, scratch = tmp_path / "calls", tmp_path_factory.mktemp("tmp")
    calls = ",".join(f"?{name}" for name in (*SENDING, *CREATING, "open", "openat", "openat2"))
    strace = "strace", "--follow-forks", "--seccomp-bpf", "--decode-fds=path", f"--trace={calls}", "-o", log
    # Nothing is inherited: onnxruntime also keeps quiet for variables that CI services set.
    environment = {"PATH": PATH, "HOME": str(home), "TMPDIR": str(scratch), "PYTHONPATH": str(ROOT)}

    def run(*command):
        command = [*NAMESPACE, *LOOPBACK, *strace, *command]
        return subprocess.run(command, env=environment, cwd=home, capture_output=True, text=True)

    if (trial := run("true")).returncode:
        pytest.skip(f"cannot trace a process in a network namespace: {trial.stderr.strip()}")

    def watch(*arguments):
        done = run(sys.executable, *arguments)
        assert done.returncode == 0, done.stderr
        own = f"{home}/.hamguard/", f"{scratch}/", "/dev/"
        return {leak for line in log.read_text().splitlines() for leak in leaks_in(line, own)}

    return watch


def leaks_in(line, own):
    """`own` are the folders that may have files and sockets."""
    call = re.match(r"\d+ +(\w*)", line)[1]
    if call in SENDING:
        for port, host in re.findall(r'sin6?_port=htons\((\d+)\)[^}]*?"([^"]*)"', line):
            if (host, int(port)) not in LISTENERS.values():
                yield f"reached for {host}:{port}"
        for path in re.findall(r'sun_path="([^"]*)"', line):
            if not path.startswith((*own, *USER_LOOKUP)):
                yield f"reached for {path}"
    elif call:
        writes = call in CREATING or re.search("O_WRONLY|O_RDWR|O_CREAT", line)
        for folder, name in re.findall(r'(?:<([^>]*)>, )?"([^"]*)"', line):
            path = os.path.normpath(Path(folder, name))
            if path in NAME_LOOKUP:
                yield "looked up a name"
            elif writes and not f"{path}/".startswith(own) and "__pycache__" not in path:
                yield f"wrote {path}"


def test_a_connection_a_datagram_a_lookup_and_a_file_are_noticed_in_a_child_process(leaks, home):
    parent = "import subprocess, sys; subprocess.run([sys.executable, '-c', sys.argv[1]], check=True)"
    assert leaks("-c", parent, CONTROL) == {
        "reached for 127.0.0.1:4001",
        "reached for 127.0.0.1:4002",
        "looked up a name",
        f"wrote {home}/device-id",
    }


def test_an_ordinary_day_with_the_encoder_leaks_nothing(leaks, home, trained_home, tmp_path):
    shutil.copytree(trained_home, home / ".hamguard")
    source = write_encoder(tmp_path / "encoder")
    assert leaks("-m", "tests.system.everyday", NAME, source, SYNONYMS["spam"]) == set()
    assert [path.name for path in home.iterdir()] == [".hamguard"]
