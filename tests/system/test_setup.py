"""The README's route: `hamguard setup` on Postfix and Dovecot, with no labels and no other filter."""

import os
import re
import subprocess
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, Request, build_opener

import psutil
import pytest

from hamguard_learner.mail.body import GTUBE
from hamguard_milter.config.running import find_running
from hamguard_milter.home import Home
from tests.letters import PROGRAM, bounce, letter, zipped
from tests.name_server import FORWARDER, PARTNER, STRANGER, name_server, needs_nsd, signed
from tests.peers import SmtpClient, wait_until
from tests.server import COMMAND, Installation, free_address
from tests.system.dovecot import Dovecot, needs_dovecot, needs_dovecot_24
from tests.system.mail_system import MailSystem, header, new_user
from tests.system.postfix import Postfix, needs_postfix

pytestmark = [needs_postfix, needs_dovecot, needs_nsd]

INVOICE = """Dear Bob,

Please find attached invoice 2291 for the survey in November. The total is 1,480.00 EUR, and payment
is due within 30 days to the usual account. Let me know if anything is unclear.

Kind regards,
Dana
"""


@contextmanager
def new_host(folder, **kind):
    """Gives the mail system, and the arguments that point `setup` at it."""
    with (
        name_server() as resolver,
        Dovecot(connected=False, **kind) as dovecot,
        Postfix(
            dovecot, [], {}, ["smtpd_authorized_xclient_hosts = 127.0.0.1", "recipient_delimiter ="]
        ) as postfix,
    ):
        system = MailSystem(postfix, dovecot, Installation(folder))
        system.installation.environment["PATH"] = dovecot.environment["PATH"]
        (folder / "hamguard.toml").unlink()
        places = {
            "--resolver": resolver,
            "--milter": free_address()[1],
            "--http": "{}:{}".format(*free_address()),
            "--spool": dovecot.spool,
            "--postfix-config": postfix.settings,
            "--dovecot-config": dovecot.settings,
        }
        try:
            yield system, ["setup", "--no-encoder", *(f"{name}={value}" for name, value in places.items())]
        finally:
            system.site.store.close()
            if running := find_running(Home(folder)):
                with suppress(psutil.NoSuchProcess):
                    psutil.Process(running.pid).terminate()
                wait_until(lambda: not find_running(Home(folder)))


def at_a_terminal(installation, arguments, *answers):
    keyboard, terminal = os.openpty()
    os.write(keyboard, "".join(f"{answer}\n" for answer in answers).encode())
    done = subprocess.run(
        [*COMMAND, *arguments],
        env=installation.environment,
        stdin=terminal,
        capture_output=True,
        text=True,
        timeout=300,
    )
    os.close(keyboard)
    os.close(terminal)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with new_host(tmp_path_factory.mktemp("setup")) as (system, arguments):
        # The domains that it found; no week in shadow; signing; apply the changes; the test's mailbox.
        yield system, arguments, at_a_terminal(system.installation, arguments, "", "n", "y", "y", new_user())


def arrive(system, message, client, sender):
    user = new_user()
    with SmtpClient(system.postfix.smtp) as smtp:
        assert smtp.command(f"XCLIENT ADDR={client} NAME=[UNAVAILABLE]").code == 220
        smtp.command("EHLO mail.partner.example")
        assert smtp.send(message, sender, [user]).code == 250
    ((folder, copy),) = system.delivered(user)
    assert copy.endswith(message)
    return folder, header(copy, "X-Spam-Status")[0], user


def test_setup_ends_with_a_console_a_clean_doctor_and_gtube_in_junk(host):
    _, _, output = host
    assert "GTUBE went through Postfix and Dovecot into the Junk folder" in output
    assert "failed" not in output
    assert "is set to pass its mail through the milter" in output
    address, token = re.search(r"(http://\S+/)\. Log in.*\n +(\S+)", output).groups()
    request = Request(f"{address}api/v1/status", headers={"Authorization": f"Bearer {token}"})
    assert b'"serving":true' in build_opener(ProxyHandler({})).open(request).read()


@pytest.mark.parametrize(
    ("sender", "client", "content", "test"),
    [
        ("dana@partner.example", PARTNER, {"files": {"drawings.pdf.exe": PROGRAM}}, "HG_EXECUTABLE"),
        (
            "dana@partner.example",
            PARTNER,
            {"files": {"drawings.zip": zipped({"a.exe": PROGRAM})}},
            "HG_EXECUTABLE",
        ),
        ("boss@examp1e.com", STRANGER, {}, "HG_LOOKALIKE"),
        ("boss@example.com", STRANGER, {}, "HG_DMARC_REJECT,HG_FORGERY"),
        ("dana@partner.example", STRANGER, {"List_Id": "<club.alumni.example>"}, "HG_DMARC_REJECT"),
        ("dana@partner.example", PARTNER, {"text": GTUBE}, "HG_GTUBE"),
    ],
)
def test_what_needs_no_labels_goes_to_junk(host, sender, client, content, test):
    folder, status, _ = arrive(host[0], letter(sender, **content), client, sender)
    assert folder == "Junk"
    assert test in re.sub(r"\s", "", status)


def test_a_verified_invoice_a_forwarded_mail_and_a_bounce_reach_the_inbox(host):
    invoice = signed(
        letter(text=INVOICE, files={"2291.pdf": b"%PDF-1.7"}, Subject="Invoice 2291"), "partner.example"
    )
    forwarded = signed(letter(), "partner.example")
    for message, client, sender, test in [
        (invoice, PARTNER, "dana@partner.example", "HG_AUTHENTICATED"),
        (forwarded, FORWARDER, "dana@partner.example", "HG_SPF_FAIL"),
        (bounce("MAILER-DAEMON@partner.example", letter("bob@example.com")), PARTNER, "", "HG_DMARC_FAIL"),
    ]:
        folder, status, _ = arrive(host[0], message, client, sender)
        assert (folder, test in status) == ("INBOX", True), status


def test_a_move_is_learned(host):
    system = host[0]
    _, _, user = arrive(system, letter(text="Cheap watches."), PARTNER, "dana@partner.example")
    system.dovecot.move(user, "INBOX", "Junk")
    assert wait_until(lambda: system.labels(user)) == [("spam", "move")]


def test_a_junked_message_is_released(host):
    system = host[0]
    _, _, user = arrive(system, letter(text=f"{GTUBE} again"), PARTNER, "dana@partner.example")
    (found,) = wait_until(lambda: system.installation.json("search", user))
    assert f"Moved to the inbox of {user}" in system.installation.run("release", found["id"]).stdout
    assert [folder for folder, _ in system.delivered(user)] == ["INBOX"]


def test_running_it_again_changes_nothing(host):
    system, arguments, _ = host
    files = (
        system.installation.path / "hamguard.toml",
        system.postfix.settings / "main.cf",
        system.dovecot.settings,
    )
    before = [path.read_bytes() for path in files]
    output = system.installation.run(
        *arguments, "--apply", "--shadow", "--sign", "--domain", "example.com"
    ).stdout
    assert "were already connected" in output
    assert [path.read_bytes() for path in files] == before


@needs_dovecot_24
def test_the_printed_commands_connect_the_mail_server_for_a_week_in_shadow(tmp_path):
    """With Dovecot 2.4, since the other tests have 2.3."""
    with new_host(tmp_path, version="2.4", prefix="INBOX.") as (system, arguments):
        output = system.installation.run(*arguments, "--print", "--shadow").stdout
        assert "milter" not in system.postfix.run("postconf", "-n").stdout
        commands = re.search(r"Dovecot and Postfix:\n((?:  .*\n)+)", output)[1]
        with system.installation.serving():
            subprocess.run(["sh", "-ec", commands], check=True, env=system.dovecot.environment)
            output = system.installation.run(*arguments, "--mailbox", new_user()).stdout
        assert "because of shadow mode" in output
