"""The files in deploy/ that no test can run: checked by their own tools, and against each other."""

import re
import subprocess
import tomllib

import pytest

from hamguard_milter.config import Address, Settings
from tests.server import COMMAND
from tests.system.private import DEPLOY, install, needs

ROOT = DEPLOY.parent
needs_systemd = needs("/usr/bin/systemd-analyze", "/bin/systemd-sysusers", "/bin/systemd-tmpfiles")


def run(*command):
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def unit(tmp_path):
    return install("systemd/hamguard.service", tmp_path, {"/opt/hamguard/bin/hamguard": " ".join(COMMAND)})


@needs_systemd
def test_systemd_finds_nothing_wrong_with_the_unit(unit):
    done = run("systemd-analyze", "verify", "--recursive-errors=no", unit)
    assert (done.returncode, done.stderr) == (0, "")


@needs_systemd
def test_systemd_rates_the_units_exposure_at_2_of_10_or_less(unit):
    done = run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
    assert done.returncode == 0, done.stdout


@needs_systemd
def test_systemd_makes_the_user_and_a_spool_that_only_its_group_can_add_to(tmp_path):
    (tmp_path / "etc").mkdir()
    for tool, *options in ("sysusers",), ("tmpfiles", "--create"):
        done = run(f"systemd-{tool}", f"--root={tmp_path}", *options, DEPLOY / f"systemd/{tool}.conf")
        assert done.returncode == 0, done.stderr
    _, _, user, group, *_ = (tmp_path / "etc/passwd").read_text().split(":")
    spool = (tmp_path / "var/spool/hamguard").stat()
    assert (spool.st_uid, spool.st_gid, spool.st_mode & 0o7777) == (int(user), int(group), 0o3730)


@pytest.mark.parametrize("path", sorted(DEPLOY.rglob("hamguard.toml")), ids=lambda path: path.parent.name)
def test_shipped_settings_listen_on_loopback_and_trust_no_header(path):
    settings = Settings(**tomllib.loads(path.read_text()))
    listeners = [value for value in dict(settings.listen).values() if isinstance(value, str)]
    assert {Address.parse(listener).host for listener in listeners} == {"127.0.0.1"}
    assert settings.policy.authserv_id == ""


def test_the_compose_file_publishes_its_listeners_to_loopback_only(monkeypatch):
    compose = (DEPLOY / "container/compose.yaml").read_text()
    for name, value in re.findall(r"(HAMGUARD_\w+): (.*)", compose):
        monkeypatch.setenv(name, value.strip("\"'"))
    listen = Settings().listen
    published = re.findall(r'- "(.*):\d+:(\d+)"', compose)
    addresses = map(Address.parse, (listen.milter, listen.spamd, listen.http))
    assert published == [("127.0.0.1", str(address.port)) for address in addresses]
    assert re.search(r"subnet: (.*)", compose)[1] in map(str, listen.networks)


def test_the_image_gets_all_that_the_wheel_needs_and_does_not_run_as_root():
    dockerfile = (DEPLOY / "container/Dockerfile").read_text()
    copied = {name for line in re.findall(r"(?m)^COPY ([^-].*) \S+$", dockerfile) for name in line.split()}
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert {package.partition("/")[0] for package in wheel["packages"]} < copied
    assert copied == set(re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()))
    assert all((ROOT / name).exists() for name in copied)
    assert re.search(r"(?m)^USER [1-9]", dockerfile)


def test_the_postfix_how_tos_feedback_table_keeps_what_the_shipped_one_has():
    """A reader puts the block in place of the table, since TOML refuses a second one."""
    blocks = re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs/how-to/postfix.md").read_text())
    (feedback,) = (each["feedback"] for each in map(tomllib.loads, blocks) if "feedback" in each)
    for path in DEPLOY.glob("postfix/*/hamguard.toml"):
        settings = tomllib.loads(path.read_text())
        assert settings["feedback"].items() <= feedback.items()
        assert Settings(**settings | {"feedback": feedback}).feedback.spam_addresses
