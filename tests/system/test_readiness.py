"""A real server whose database answers but takes no verdict says so everywhere, and recovers by itself."""

import json
import resource
from contextlib import contextmanager

from hamguard_milter.admin.status.troubles import trouble_concerns
from hamguard_milter.home import Home
from tests.mail import make_message
from tests.milter.web.test_monitoring import connect, total
from tests.peers import milter_send, wait_until
from tests.store.test_bad_rows import noise


def stored(server):
    """What each whole line of the log says."""
    return [json.loads(line)["stored"] for line in server.log.split("\n")[:-1] if line.startswith("{")]


def said_of_the_store(installation):
    findings = json.loads(installation.run("doctor", "--json", check=False).stdout)
    return [each["state"] for each in findings if each["check"] == "store"]


@contextmanager
def not_ready(installation, server, client):
    """Checks that the node is not ready. The body ends the fault, and nothing must have been lost."""
    before = len(stored(server))
    assert milter_send(server.milter, make_message("ham", 900)).outcome == "accept"
    assert wait_until(lambda: stored(server)[before:]) == [False]
    wait_until(lambda: client.get("/readyz").status_code == 503)
    assert client.get("/readyz").json() == {"scoring": True, "store": False}
    assert client.get("/healthz").status_code == 200
    assert (total(client, "hamguard_store_up"), total(client, "hamguard_verdicts_waiting")) == (0, 1)
    wait_until(lambda: total(client, "hamguard_warning", code="not_storing"))
    yield
    wait_until(
        lambda: client.get("/readyz").status_code == 200 and not total(client, "hamguard_verdicts_waiting")
    )
    wait_until(lambda: not any(trouble_concerns(Home(installation.path))))
    assert total(client, "hamguard_unlogged_verdicts_total") == 0


def test_a_node_is_not_ready_while_postgresql_takes_no_verdict(installation, postgresql_url):
    import psycopg

    role = postgresql_url.rpartition("/")[2]
    installation.configure(store={"url": postgresql_url.replace("hamguard@", f"{role}@")})
    with psycopg.connect(postgresql_url, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {role} LOGIN; GRANT ALL ON SCHEMA public TO {role}")
        with (
            installation.serving("milter", "http", options=["--workers", 2]) as server,
            connect(server) as client,
        ):
            milter_send(server.milter, make_message("spam", 900), recipients=(f"{noise(3000)}@example.com",))
            assert wait_until(lambda: stored(server))
            wait_until(lambda: admin.execute("SELECT count(*) FROM verdicts").fetchone() == (1,))

            admin.execute(f"REVOKE INSERT ON verdicts FROM {role}")
            with not_ready(installation, server, client):
                assert "permission denied" in installation.run("doctor", check=False).stdout
                admin.execute(f"GRANT INSERT ON verdicts TO {role}")

            admin.execute(f"REVOKE INSERT ON contacts FROM {role}")
            assert said_of_the_store(installation) == ["failed"]
            admin.execute(f"GRANT INSERT ON contacts TO {role}")

            admin.execute(f"ALTER ROLE {role} SET default_transaction_read_only = on")
            admin.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{role}'")
            with not_ready(installation, server, client):
                admin.execute(f"ALTER ROLE {role} RESET default_transaction_read_only")
            assert admin.execute("SELECT count(*) FROM verdicts").fetchone() == (3,)
            assert "Traceback" not in server.log


def test_a_node_is_not_ready_while_sqlite_cannot_grow(installation):
    with installation.serving("milter", "http") as server, connect(server) as client:
        wait_until(lambda: client.get("/readyz").status_code == 200)
        worker = next(
            each
            for each in server.processes()[1:]
            if any(link.laddr == server.milter for link in each.net_connections("tcp"))
        )
        # Its log stays below this size, and SQLite's write-ahead log is already past it.
        worker.rlimit(resource.RLIMIT_FSIZE, (4000, resource.RLIM_INFINITY))
        with not_ready(installation, server, client):
            assert "cannot store its verdicts" in installation.run("status").stdout
            assert said_of_the_store(installation) == ["warning"]
            worker.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    assert not any(installation.path.glob("running/*"))
