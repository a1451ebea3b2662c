"""hamguard's own place on the host: its user, its folders, and the running server."""

import grp
import os
import pwd
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.doctor.probes import is_answering
from hamguard_milter.admin.setup.host import Command, Staging, removing, run, shipped
from hamguard_milter.config import Address
from hamguard_milter.config.running import NEED_A_RESTART, Running, find_running
from hamguard_milter.home import Home

NAME = "hamguard"
SYSTEM_HOME, SYSTEM_SPOOL = Path("/var/lib/hamguard"), Path("/var/spool/hamguard")
START_SECONDS = 90
_MASTER_PASSWORD = Path("/etc/hamguard/master.password")

_PROGRAM = Path(sys.executable).with_name("hamguard")
_COMMAND, _UNIT = Path("/usr/local/bin/hamguard"), Path("/etc/systemd/system/hamguard.service")
_WRAPPER = f"""#!/bin/sh
# Runs hamguard's commands on the service's state folder, and as its user.
[ "${{1-}}" = setup ] && exec {_PROGRAM} "$@"
# Only root can read another program's keys. The copies are given to the service's user.
[ "${{1-}} ${{2-}}" = "dkim import" ] && exec env HAMGUARD_HOME={SYSTEM_HOME} {_PROGRAM} "$@"
exec /usr/sbin/runuser -u {NAME} -- env HAMGUARD_HOME={SYSTEM_HOME} {_PROGRAM} "$@"
"""


@dataclass(frozen=True)
class Service:
    home: Home
    system_wide: bool
    """Run by root with no HAMGUARD_HOME, setup makes a user and a service. Otherwise it uses that folder."""

    @classmethod
    def find(cls) -> Self:
        if os.geteuid() != 0 or os.environ.get("HAMGUARD_HOME", str(SYSTEM_HOME)) != str(SYSTEM_HOME):
            return cls(Home.from_environment(), system_wide=False)
        return cls(Home(SYSTEM_HOME), system_wide=True)

    @classmethod
    def prepare(cls) -> Self:
        if not (service := cls.find()).system_wide:
            return service
        if NAME not in {each.pw_name for each in pwd.getpwall()}:
            run("groupadd", "--system", "--force", NAME)
            run(
                "useradd",
                "--system",
                "--gid",
                NAME,
                "--home-dir",
                SYSTEM_HOME,
                "--shell",
                "/usr/sbin/nologin",
                NAME,
            )
        run("install", "-d", "-o", NAME, "-g", NAME, "-m", "700", SYSTEM_HOME)
        return service

    @property
    def user(self) -> str:
        with suppress(KeyError):
            return self.home.path.owner()
        return str(self.home.path.stat().st_uid)

    def make_spool(self, spool: Path) -> str:
        """Returns the group that may add reports."""
        if not spool.exists():
            run("groupadd", "--system", "--force", NAME)
            run("install", "-d", "-o", str(self.home.path.stat().st_uid), "-g", NAME, "-m", "3730", spool)
        elif self.system_wide and spool.stat().st_uid == 0:
            shutil.chown(spool, NAME)
        with suppress(KeyError):
            return grp.getgrgid(spool.stat().st_gid).gr_name
        return str(spool.stat().st_gid)

    def write_settings(self, text: str) -> None:
        """In one step, and taken up by a server that is running."""
        self.home.write_private(self.home.settings, text.encode())
        if running := find_running(self.home):
            os.kill(running.pid, signal.SIGHUP)
            self._wait_until(lambda now: now is None or set(now.unapplied(self.home)) <= set(NEED_A_RESTART))

    def removal(self) -> list[Command]:
        commands: list[Command] = []
        if self.system_wide and _UNIT.exists():
            by_systemd = [("systemctl", "disable", "--now", NAME)] * Path("/run/systemd/system").is_dir()
            commands += *by_systemd, *removing(_UNIT), *[("systemctl", "daemon-reload")] * len(by_systemd)
        elif running := find_running(self.home):
            commands.append(("sh", "-c", f"kill {running.pid}"))
        if self.system_wide:
            commands += removing(*[_COMMAND, Path(f"{_COMMAND}~")] * _is_our_wrapper(), _MASTER_PASSWORD)
        return commands

    def wait_until_stopped(self) -> None:
        self._wait_until(lambda running: running is None)

    def _wait_until(self, is_so: Callable[[Running | None], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not is_so(find_running(self.home)) and time.monotonic() < deadline:
            time.sleep(0.1)

    def command(self, *arguments: str, message: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        """As the service's user, so that it sees what the server will, and leaves no file that is root's."""
        command = [sys.executable, "-P", "-m", "hamguard_milter", *arguments]
        try:
            return subprocess.run(command, input=message, capture_output=True, **self._as_its_user())
        except PermissionError:
            raise HamguardError(
                f"The owner of {self.home.path} cannot run {sys.executable}. Install hamguard in a place "
                "such as /opt/hamguard, with the system's Python."
            ) from None

    def start(self, staging: Staging, milter: Address, *, in_background: bool) -> str:
        """Returns a sentence on what was done. Without systemd, it is started only `in_background`."""
        if self.system_wide:
            renewing = staging.renew(_WRAPPER, _COMMAND, "dkim import", "755") if _is_our_wrapper() else []
            for command in staging.install(_WRAPPER, _COMMAND, "755") or renewing:
                run(*command)
        if find_running(self.home) or is_answering("milter", milter):
            return "The server is running already."
        if self.system_wide and Path("/run/systemd/system").is_dir():
            unit = shipped("systemd/hamguard.service", {"/opt/hamguard/bin/hamguard": str(_PROGRAM)})
            for command in staging.install(unit, _UNIT):
                run(*command)
            run("systemctl", "daemon-reload")
            run("systemctl", "enable", "--now", NAME)
            _wait_for(milter, "journalctl -u hamguard")
            return "Started the service hamguard, which also starts at boot."
        if not in_background:
            return "The server is not running. Start hamguard serve before you change Postfix."
        server = subprocess.Popen(
            [
                "/bin/sh",
                "-c",
                'exec "$@" >>serve.log 2>&1',
                "sh",
                sys.executable,
                "-P",
                "-m",
                "hamguard_milter",
                "serve",
            ],
            **self._as_its_user(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        _wait_for(milter, str(self.home.path / "serve.log"), server)
        return (
            f"Started the server as process {server.pid}, logging to {self.home.path / 'serve.log'}. "
            "Nothing starts it at boot, and Postfix defers mail while it is down."
        )

    def _as_its_user(self) -> dict[str, Any]:
        owner, environment = self.home.path.stat(), {**os.environ, "HAMGUARD_HOME": str(self.home.path)}
        if os.geteuid() != 0 or owner.st_uid == 0:
            return {"env": environment, "cwd": self.home.path}
        account = {"user": owner.st_uid, "group": owner.st_gid, "extra_groups": []}
        return {"env": environment | {"HOME": str(self.home.path)}, "cwd": self.home.path, **account}


def _is_our_wrapper() -> bool:
    return _COMMAND.is_file() and "runuser -u hamguard" in _COMMAND.read_text(errors="replace")


def _wait_for(milter: Address, log: str, server: subprocess.Popen[bytes] | None = None) -> None:
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline and not (server and server.poll() is not None):
        time.sleep(0.5)
        with suppress(HamguardError):  # It listens before it answers.
            if is_answering("milter", milter):
                return
    raise HamguardError(f"The server did not start, so the mail server was not changed. See {log}.")
