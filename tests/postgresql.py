"""A private PostgreSQL server on loopback, from Debian's package."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.server import free_address
from tests.system.private import wait_until_listening

SETTINGS = "fsync=off", "full_page_writes=off", "wal_level=minimal", "max_wal_senders=0", "autovacuum=off"
"""The data need not outlive a power cut, or the test."""


class PostgreSQL:
    def __init__(self, programs, folder):
        self._programs, self._data = programs, folder / "data"
        self._user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        self.port = free_address()[1]
        if self._user:
            shutil.chown(folder, self._user)
        self._run(
            "initdb", "--no-sync", "--auth=trust", "--username=hamguard", "--encoding=UTF8", "--locale=C"
        )

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' " + " ".join(f"-c {each}" for each in SETTINGS)
        self._run("pg_ctl", "start", "--wait", "--log", self._data / "log", "--options", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    @contextmanager
    def down(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def database(self, encoding="UTF8", copy_of="template0"):
        """The URL of a new database. `copy_of` can be the URL of another, to which nobody is connected."""
        name, template = f"test_{secrets.token_hex(4)}", copy_of.rpartition("/")[2]
        self._execute(f"CREATE DATABASE {name} ENCODING {encoding} TEMPLATE {template}")
        yield self._url(name)
        self._execute(f"DROP DATABASE {name} WITH (FORCE)")

    @contextmanager
    def pooled(self, url):
        """The same database behind PgBouncer, which gives each transaction the other of two sessions."""
        if not (program := shutil.which("pgbouncer", path="/usr/sbin:/usr/bin")):
            pytest.skip("needs Debian's pgbouncer")
        address, settings = free_address(), self._data.with_name("pgbouncer.ini")
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port} user=hamguard\n[pgbouncer]\nauth_type = any\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {address[1]}\nunix_socket_dir =\n"
            "pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 2\n"
        )
        process = subprocess.Popen(["timeout", "300", program, "-q", settings], user=self._user, cwd="/")
        try:
            wait_until_listening(address, process)
            yield url.replace(f":{self.port}/", f":{address[1]}/")
        finally:
            process.terminate()
            process.wait()

    def _url(self, database):
        return f"postgresql://hamguard@127.0.0.1:{self.port}/{database}"

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments, "--pgdata", self._data]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)


@pytest.fixture(scope="session")
def postgresql():
    pytest.importorskip("psycopg", reason="needs the postgresql extra")
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    if not installed:
        pytest.skip("needs Debian's postgresql")
    with tempfile.TemporaryDirectory() as folder:
        server = PostgreSQL(installed[-1].parent, Path(folder))
        server.start()
        yield server
        server.stop()


@pytest.fixture
def postgresql_url(postgresql):
    """A database with no tables."""
    with postgresql.database() as url:
        yield url
