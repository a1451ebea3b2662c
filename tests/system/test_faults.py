"""Whatever breaks, no acknowledged message or report is lost, and none is delivered in part."""

import os
import re
import resource
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil
import pytest
from sqlalchemy import func, select

from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.retrain.versions import list_versions, request_retrain
from hamguard_store import tables
from tests.mail import make_message
from tests.milter.acts import label_counts, learn, retrain
from tests.peers import STALL, NextHop, SmtpClient, smtp_send, spamd_send, wait_until

pytestmark = pytest.mark.usefixtures("trained")

HAM, SPAM = make_message("ham", 900), make_message("spam", 900)
TELL_SPAM = {"Message-class": "spam", "Set": "local", "User": "bob"}


def model_of(server, message=SPAM):
    return re.search(rb"model=(\w+)", spamd_send(server.spamd, "PROCESS", message).body)[1].decode()


def tell(server, message):
    """Whether the report was acknowledged."""
    return spamd_send(server.spamd, "TELL", message, TELL_SPAM).code == 0


def logged(site):
    with site.store.reading() as db:
        return db.scalar(select(func.count()).select_from(tables.verdicts))


def maildir(installation):
    return [path.read_bytes() for path in installation.path.glob("mail/**/new/*")]


def run_until(installation, statement, code):
    """Run service code in a process that is killed right after it has executed an SQL statement."""
    script = f"""
import os, sqlalchemy
from hamguard_milter.home import Home
from hamguard_milter.site import Site
site = Site.open(Home.from_environment())
@sqlalchemy.event.listens_for(site.store.engine, "after_cursor_execute")
def die(connection, cursor, statement, *_):
    if {statement!r} in statement:
        os.kill(os.getpid(), 9)
{code}
"""
    assert subprocess.run([sys.executable, "-c", script], env=installation.environment).returncode == -9


def test_kill_9_during_data_keeps_what_was_acknowledged_and_nothing_else(installation, site):
    with installation.serving("smtp", "spamd") as server, SmtpClient(server.smtp) as client:
        assert client.send(HAM).code == 250
        assert tell(server, SPAM)
        assert client.begin().code == 354
        client.write(SPAM[:200])
        server.kill()
    (delivered,) = maildir(installation)
    assert delivered.replace(b"\r", b"").endswith(HAM.replace(b"\r", b""))
    assert label_counts(site)["spam"] == 151


def test_kill_9_during_a_promotion_leaves_the_old_model_live(installation, site):
    retrain(site, "command")
    run_until(
        installation,
        "UPDATE site SET live_model",
        "from hamguard_milter.retrain import versions\nversions.promote(site.store, 1)",
    )
    assert site.publish().model_id == 2
    assert [version.state for version in list_versions(site.store)] == ["live", "retired"]


def test_kill_9_during_a_retrain_saves_no_model_and_a_server_takes_it_over(installation, site):
    installation.configure(retrain={"automatic": False, "lease_seconds": 2})
    learn(site, range(150, 170))
    run_until(
        installation,
        "INSERT INTO models",
        "from hamguard_milter.retrain.job import retrain\n"
        "retrain(site.store, site.settings.retrain, site.options, site.encoder, 'command')",
    )
    assert len(list_versions(site.store)) == 1
    with installation.serving("spamd") as server:
        wait_until(lambda: model_of(server) == "2", 120)
    assert read_status(site).last_retrain.cause == "takeover"


def test_a_dead_worker_and_a_dead_keeper_are_replaced(installation):
    with installation.serving("spamd") as server:
        assert model_of(server) == "1"
        children = server.processes()[1:]
        for child in children:
            child.kill()
        wait_until(lambda: not any(child.is_running() for child in children))
        assert tell(server, HAM)
        wait_until(lambda: b"X-Spam-Flag" in spamd_send(server.spamd, "PROCESS", HAM).body, 120)


def test_no_process_outlives_a_killed_supervisor(installation, site):
    with installation.serving("smtp") as server:
        request_retrain(site.store)
        wait_until(lambda: len(server.processes()) == 4)
        supervisor, *others = server.processes()
        supervisor.kill()

        def gone(process):
            with suppress(psutil.NoSuchProcess):
                return process.status() == psutil.STATUS_ZOMBIE
            return True

        wait_until(lambda: all(map(gone, others)))
        with pytest.raises(ConnectionRefusedError):
            SmtpClient(server.smtp)


def test_sigterm_lets_a_message_under_way_finish_and_logs_it(installation, site):
    with (
        NextHop(script={".": STALL}) as hop,
        installation.serving("smtp", options=["--relay", hop.url]) as server,
        SmtpClient(server.smtp) as idle,
        ThreadPoolExecutor() as pool,
    ):
        sending = pool.submit(smtp_send, server.smtp, HAM)
        assert hop.stalled.wait(60)
        server.process.send_signal(signal.SIGTERM)
        assert idle.reply().code == 421
        hop.release.set()
        assert sending.result().code == 250
        assert server.process.wait(60) == 0
    assert len(hop.received) == logged(site) == 1


def test_mail_is_scored_while_the_database_is_locked_and_logged_afterwards(installation, site):
    with installation.serving("smtp") as server:
        with closing(sqlite3.connect(site.home.database)) as intruder:
            intruder.execute("BEGIN EXCLUSIVE")
            assert [smtp_send(server.smtp, message).code for message in (HAM, SPAM)] == [250, 250]
            assert sum(b"X-Spam-Flag: YES" in message for message in maildir(installation)) == 1
        wait_until(lambda: logged(site) == 2)


def test_without_its_database_a_server_starts_scores_and_refuses_reports(installation):
    installation.configure(store={"url": "sqlite:////nonexistent/hamguard.db"})
    with installation.serving("spamd") as server:
        assert model_of(server) == "1"
        assert not tell(server, HAM)
        assert "Traceback" not in server.log


def test_a_full_disk_defers_mail_and_reports_until_there_is_room(installation, site):
    def limit_file_size(size):
        for process in server.processes():
            process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with installation.serving("smtp", "spamd") as server:
        assert model_of(server) == "1"
        limit_file_size(100)
        assert smtp_send(server.smtp, HAM).code // 100 == 4
        assert not tell(server, HAM)
        assert model_of(server) == "1"
        assert maildir(installation) == []

        limit_file_size(resource.RLIM_INFINITY)
        assert smtp_send(server.smtp, HAM).code == 250
        assert tell(server, HAM)
    assert len(maildir(installation)) == 1
    assert label_counts(site)["spam"] == 151


def test_a_truncated_model_file_is_restored_from_the_store(installation, site):
    (path,) = site.live.path.glob("model-*")
    whole = path.read_bytes()
    os.truncate(path, 1000)
    with installation.serving("spamd") as server:
        assert model_of(server) == "1"
        assert path.read_bytes() == whole

        os.truncate(path, 1000)
        wait_until(lambda: model_of(server) == "1" and path.stat().st_size == len(whole))
        os.truncate(site.live.path / "scoring", 1000)
        wait_until(lambda: model_of(server) == "1")
        assert "worker 1 ended" not in server.log
