import shutil
import socket
from types import SimpleNamespace

import pytest
from sqlalchemy import text

from hamguard_milter.admin.doctor import probes
from hamguard_milter.admin.doctor.examination import examine
from hamguard_milter.config import Settings
from hamguard_milter.config.running import Notice, Running
from hamguard_milter.home import Home
from tests.mailboxes import Maildir
from tests.server import free_address


def address():
    return "{}:{}".format(*free_address())


@pytest.fixture
def doctor(installation, monkeypatch):
    """The worst finding of each check, with the given settings."""
    monkeypatch.setenv("HAMGUARD_HOME", str(installation.path))
    monkeypatch.setenv("MAIL_CONFIG", str(installation.path))  # Not this machine's own Postfix.
    installation.path.chmod(0o700)

    def run(**settings):
        installation.configure(**{"listen": {"smtp": address()}, **settings})
        order = "skipped", "ok", "warning", "failed"
        findings = sorted(examine(), key=lambda finding: order.index(finding.state))
        return {finding.check: finding for finding in findings}

    return run


def failed(findings):
    return {check for check, finding in findings.items() if finding.state == "failed"}


def test_a_new_installation_has_warnings_and_no_failure(doctor):
    findings = doctor()
    assert not failed(findings)
    assert "hamguard learn" in findings["model"].message
    assert "hamguard serve" in findings["listener"].fix


def test_every_fault_is_found_in_one_run(doctor, tmp_path, installation, monkeypatch):
    (installation.path / "hamguard.db").write_bytes(b"not a database" * 100)
    (tmp_path / "broken.pem").write_text("not a certificate")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    findings = doctor(
        listen={"milter": f"unix:{tmp_path}/absent/socket", "tls_certificate": f"{tmp_path}/broken.pem"},
        relay={"url": f"smtp://{address()}"},
        feedback={"spool": f"{tmp_path}/absent"},
        sync={"maildirs": [f"{tmp_path}/absent"]},
    )
    assert failed(findings) == {"disk", "store", "tls", "next hop", "listener", "spool", "sync"}
    assert "hamguard restore" in findings["store"].fix


def test_a_database_that_is_down_is_named_without_its_password(doctor):
    findings = doctor(store={"url": f"postgresql://hamguard:hunter2@{address()}/mail"})
    assert failed(findings) == {"store"}
    assert "hunter2" not in repr(findings)


def test_a_sound_site_passes_on_either_database(doctor, store_url, tmp_path):
    findings = doctor(store={"url": store_url}, sync={"maildirs": [str(Maildir(tmp_path / "alice").path)]})
    assert (failed(findings), findings["store"].state) == (set(), "ok")


def test_a_damaged_model_is_found_although_a_sound_copy_serves(trained, doctor, site):
    with site.store.writing() as db:
        db.execute(text("UPDATE models SET data = substr(data, 1, 100)"))
    assert failed(doctor()) == {"model"}


def test_a_relay_to_our_own_listener_is_a_loop(doctor):
    own = address()
    assert "loop" in doctor(listen={"smtp": own}, relay={"url": f"smtp://{own}"})["next hop"].message


def test_a_port_that_something_else_holds_is_a_failure(doctor, monkeypatch):
    monkeypatch.setattr(probes, "SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as other:
        assert failed(doctor(listen={"spamd": other.getsockname()[1]})) == {"listener"}


def test_the_listeners_and_next_hop_are_those_of_the_running_server(doctor, installation):
    milter, notice = address(), Notice(Home(installation.path))
    notice.post(Running.of(Settings(listen={"milter": milter}), {}))
    with notice._locked:
        findings = doctor()
    assert findings["listener"].message.startswith(f"milter on {milter} ")
    assert findings["next hop"].state == "skipped"


def test_a_mistyped_setting_fails_the_command(installation):
    installation.configure(policy={"max_fp": 0.01})
    done = installation.run("doctor", check=False)
    assert (done.returncode, "Did you mean policy.max_fpr?" in done.stdout) == (1, True)


def test_every_listener_of_a_running_server_answers(trained, installation, tmp_path):
    listen = {name: address() for name in ("smtp", "submission", "spamd", "http")}
    installation.configure(listen={**listen, "milter": f"unix:{tmp_path}/m"}, retrain={"automatic": False})
    with installation.serving() as server:
        findings = installation.json("doctor", "--postfix-config", tmp_path)
        assert [each["state"] for each in findings if each["check"] == "listener"] == ["ok"] * 5
        assert "ERROR" not in server.log
