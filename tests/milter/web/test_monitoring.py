import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import text

from hamguard_milter.admin.messages.search import find_verdicts
from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.admin.tokens import create_token
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.record import Report
from hamguard_milter.web import monitoring
from hamguard_store import StoreError, database
from tests.mail import make_message
from tests.milter.web.visitor import Visitor, deliver
from tests.peers import spamd_send, wait_until
from tests.server import start_afresh

ALERTS = Path(__file__).parents[3] / "deploy/prometheus/alerts.yml"


def total(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if sample.labels.items() >= labels.items())


def connect(server):
    return httpx2.Client(base_url="http://{}:{}".format(*server.http), timeout=120, trust_env=False)


def test_counts_add_up_over_workers_and_their_replacements(trained, installation, site):
    def send(label, count):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda n: spamd_send(server.spamd, "CHECK", make_message(label, n)), range(count)))

    installation.start = start_afresh  # A forked server would have river in every process.
    with installation.serving("spamd", "http", options=["--workers", 2]) as server, connect(server) as client:
        send("ham", 60)
        wait_until(lambda: total(client, "hamguard_worker_starts_total") == 2)
        _, *children = server.processes()
        workers = [
            child
            for child in children
            if any(link.laddr == server.spamd for link in child.net_connections("tcp"))
        ]
        for worker in workers:
            worker.kill()
        wait_until(lambda: total(client, "hamguard_worker_starts_total") == 4)
        send("spam", 40)
        assert total(client, "hamguard_messages_total", way_in="spamd") == 100
        assert total(client, "hamguard_verdicts_total", verdict="spam") == 40
        assert total(client, "hamguard_verdict_seconds_count") == 100
        assert client.get("/readyz").json() == {"scoring": True, "store": True}

        # The console learns nothing itself: it waits for the keeper, and so reads its own writes.
        client.headers["Authorization"] = f"Bearer {create_token(site.store, 'script', 'admin')}"
        message = make_message("ham", 900)
        client.post("/api/v1/feedback?label=spam", content=message)
        wait_until(lambda: client.post("/api/v1/score", content=message).json()["verdict"] == "spam")
        learning = [p for p in server.processes() if any("/river/" in m.path for m in p.memory_maps())]
        assert len(learning) == 1


def test_the_alerts_and_the_manual_name_only_metrics_that_exist(trained, site, stranger):
    for label in "ham", "spam":
        verdict_id = deliver(site, make_message(label, 900), audit=True)
        site.recorder.record([Report(verdict_id, label, channel=Channel.AUDIT)])
    exported = set(re.findall(r"hamguard_\w+", stranger.get("/metrics").text))
    assert set(re.findall(r"hamguard_\w+", ALERTS.read_text())) <= exported
    documented = set(
        re.findall(r"hamguard_\w+", (ALERTS.parents[2] / "docs/reference/monitoring.md").read_text())
    )
    assert documented == {re.sub("_(bucket|count|sum)$", "", name) for name in exported}


def test_a_silent_store_is_reported_as_down_and_asked_only_once_at_a_time(open_site, monkeypatch):
    monkeypatch.setattr(monitoring, "PROBE_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = Visitor(open_site(store={"url": "postgresql://x@{}:{}/x".format(*silent.getsockname())}))
        assert "hamguard_store_up 0.0" in client.get("/metrics").text
        threads = threading.active_count()
        assert [client.get("/readyz").json()["store"] for _ in range(3)] == [False] * 3
        assert threading.active_count() < threads + 3


@pytest.mark.parametrize("table", ["verdicts", "retrains"])
def test_a_locked_table_is_reported_and_keeps_no_reader_waiting(
    open_site, postgresql_url, monkeypatch, table
):
    site = open_site(store={"url": postgresql_url})
    client = Visitor(site)
    monkeypatch.setattr(database, "READ_WAIT_SECONDS", 0.05)
    with site.store.writing() as other:
        other.execute(text(f"LOCK TABLE {table} IN ACCESS EXCLUSIVE MODE"))
        assert "hamguard_store_up 0.0" in client.get("/metrics").text
        with pytest.raises(StoreError, match="locked by another session"):
            read_status(site), find_verdicts(site.store, "")
    assert "hamguard_store_up 1.0" in client.get("/metrics").text
