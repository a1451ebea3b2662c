"""Two servers, each with its own state folder, sharing one PostgreSQL database."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from sqlalchemy import select

from hamguard_milter.config import Settings
from hamguard_milter.home import Home
from hamguard_milter.retrain.versions import request_retrain, roll_back
from hamguard_milter.site import Site
from hamguard_store import tables
from tests.mail import make_message
from tests.milter.acts import learn
from tests.peers import spamd_send, wait_until
from tests.server import Installation
from tests.system.test_faults import SPAM, logged, model_of, tell


@pytest.fixture(scope="module")
def cluster(postgresql, tmp_path_factory):
    with ExitStack() as stack:
        url = stack.enter_context(postgresql.database())
        settings = {"store": {"url": url}, "retrain": {"lease_seconds": 3}}
        site = Site.open(Home(tmp_path_factory.mktemp("observer")), Settings(**settings))
        stack.callback(site.store.close)
        installations = [Installation(tmp_path_factory.mktemp("node"), **settings) for _ in range(2)]
        nodes = [stack.enter_context(installation.serving("spamd")) for installation in installations]
        learn(site, range(100))
        wait_until(lambda: [model_of(node) for node in nodes] == ["1", "1"], 120)
        yield SimpleNamespace(site=site, nodes=nodes)


def runs(site):
    with site.store.reading() as db:
        return db.execute(select(tables.retrains).order_by(tables.retrains.c.id)).all()


def junks(node, message):
    return b"X-Spam-Flag" in spamd_send(node.spamd, "PROCESS", message).body


def test_a_retrain_that_is_due_on_both_nodes_runs_once(cluster):
    assert [run.cause for run in runs(cluster.site)].count("new labels") == 1


def test_a_report_to_one_node_changes_the_verdict_on_the_other(cluster):
    message = make_message("ham", 901)
    assert not junks(cluster.nodes[1], message)
    assert tell(cluster.nodes[0], message)
    wait_until(lambda: junks(cluster.nodes[1], message))


def test_mail_is_scored_on_the_last_model_while_the_database_is_down(cluster, postgresql):
    message = make_message("ham", 902)
    before = logged(cluster.site)
    with postgresql.down():
        assert all(junks(node, SPAM) for node in cluster.nodes)
        assert not tell(cluster.nodes[0], message)
    wait_until(lambda: logged(cluster.site) >= before + 2)
    assert tell(cluster.nodes[0], message)
    wait_until(lambda: all(junks(node, message) for node in cluster.nodes))


def test_the_lease_is_taken_over_when_its_holder_dies_and_promotions_reach_both(cluster):
    site, earlier = cluster.site, len(runs(cluster.site))

    def holder():
        with site.store.reading() as db:
            held = len(runs(site)) > earlier and db.scalar(select(tables.leases.c.holder))
        return held and int(held.split()[1])

    request_retrain(site.store)
    pid = wait_until(holder, 120)
    (retrainer,) = [process for node in cluster.nodes for process in node.processes() if process.pid == pid]
    retrainer.kill()

    wait_until(lambda: [model_of(node) for node in cluster.nodes] == ["2", "2"], 120)
    died, successor = runs(site)[earlier:]
    assert (died.error, successor.cause) == ("Its process died.", "takeover")
    roll_back(site.store)
    wait_until(lambda: [model_of(node) for node in cluster.nodes] == ["1", "1"])
