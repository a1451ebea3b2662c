"""A hamguard installation driven from outside, as an administrator would: commands and real processes."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.mail import make_message
from tests.peers import wait_until

COMMAND = [sys.executable, "-m", "hamguard_milter"]


def free_address():
    """Left in TIME_WAIT: for a minute the kernel gives the port to nobody else, yet a server can bind it."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return probe.getsockname()


def start_afresh(arguments, environment, log):
    with log.open("wb") as errors:
        return subprocess.Popen([*COMMAND, *arguments], env=environment, stderr=errors)


class Installation:
    """A state folder. Settings are given by section: `Installation(path, policy={"shadow": True})`."""

    start = staticmethod(start_afresh)
    """How a server starts. The tests replace this with `start_forked`."""

    def __init__(self, path, **settings):
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("HAMGUARD_")}
        self.environment = {**inherited, "HAMGUARD_HOME": str(self.path)}
        self.configure(**settings)

    @staticmethod
    def execute(arguments, environment, input):
        """The tests replace this with `run_forked`. Benchmarks pay for a whole start."""
        return subprocess.run([*COMMAND, *arguments], env=environment, input=input, capture_output=True)

    def configure(self, **sections):
        lines = []
        for section, values in sections.items():
            lines += [f"[{section}]", *(f"{name} = {json.dumps(value)}" for name, value in values.items())]
        (self.path / "hamguard.toml").write_text("\n".join(lines))

    def run(self, *arguments, input=b"", check=True):
        """The finished command, with its output as text that keeps its line ends."""
        done = self.execute(list(map(str, arguments)), self.environment, input)
        done.stdout, done.stderr = (output.decode(errors="replace") for output in (done.stdout, done.stderr))
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == 0 or not check, done.stderr
        return done

    def json(self, *arguments, input=b""):
        return json.loads(self.run(*arguments, "--json", input=input).stdout)

    def learn(self, numbers):
        """Import one made-up ham and one spam for each number."""
        return self.run("learn", "--index", write_index(self.path / "imported", numbers))

    @contextmanager
    def serving(self, *listeners, options=(), **addresses):
        """Run `hamguard serve` with the named listeners on free ports, or at the addresses given."""
        server = Server(self, {name: free_address() for name in listeners} | addresses, options)
        try:
            server.wait_until_listening()
            yield server
        finally:
            server.stop()


class Server:
    """Each listener's address is an attribute: `server.smtp`, `server.milter` and so on."""

    def __init__(self, installation, addresses, options):
        self.__dict__.update(addresses)
        self._log = installation.path / "serve.log"
        listen = {f"HAMGUARD_LISTEN__{name.upper()}": "{}:{}".format(*at) for name, at in addresses.items()}
        arguments = ["serve", *map(str, options)]
        self.process = installation.start(arguments, installation.environment | listen, self._log)

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def wait_until_listening(self):
        wait_until(lambda: "Listening:" in self.log or self.process.poll() is not None, 120)
        assert self.process.poll() is None, self.log

    def processes(self):
        """The supervisor and all below it."""
        with suppress(psutil.NoSuchProcess):
            supervisor = psutil.Process(self.process.pid)
            return [supervisor, *supervisor.children(recursive=True)]
        return []

    def kill(self):
        """As a power cut would."""
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(100)
        except subprocess.TimeoutExpired:
            self.kill()
            raise


def write_index(folder, numbers):
    folder.mkdir(exist_ok=True)
    messages = [(label, n) for n in numbers for label in ("ham", "spam")]
    for label, n in messages:
        (folder / f"{label}-{n}.eml").write_bytes(make_message(label, n))
    index = folder / "index"
    index.write_text("".join(f"{label} {label}-{n}.eml\n" for label, n in messages))
    return index
