"""A small host after `hamguard setup`: signing, a stolen account, two customers, forwarding and removal."""

import re
import smtplib
import ssl
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from hamguard_learner.mail.body import GTUBE
from hamguard_milter.config.running import find_running
from tests.letters import PROGRAM, letter
from tests.name_server import PARTNER, name_server, needs_nsd, signed
from tests.peers import NextHop, SmtpClient, milter_send, wait_until
from tests.system.dovecot import PASSWORD, needs_dovecot
from tests.system.postfix import needs_postfix
from tests.system.private import needs
from tests.system.test_setup import new_host
from tests.system.verifiers import needs_verifiers, verifiers

pytestmark = [needs_postfix, needs_dovecot, needs_nsd, needs_verifiers]

ANN, BOB, ZED, FAR = "ann@north.example", "bob@north.example", "zed@south.example", "dan@far.example"
AWAY, POSTMASTER = "away@north.example", "postmaster@north.example"
VERIFY_ARC = """
use Mail::DKIM::ARC::Verifier; use Net::DNS;
Mail::DKIM::DNS::resolver(Net::DNS::Resolver->new(nameservers => [$ARGV[0]], port => $ARGV[1]));
my $arc = Mail::DKIM::ARC::Verifier->new; $arc->load(*STDIN); print $arc->result;
"""


def settings_of(system):
    """Empty is recipient_delimiter's default."""
    doveconf = subprocess.run(["doveconf", "-c", system.dovecot.settings, "-n"], capture_output=True)
    return system.postfix.run("postconf", "-n").stdout.replace("recipient_delimiter =\n", ""), doveconf.stdout


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with ExitStack() as stack:
        system, arguments = stack.enter_context(new_host(tmp_path_factory.mktemp("leaving")))
        system.world, postfix = stack.enter_context(NextHop()), system.postfix
        (domains := postfix.folder / "domains").write_text("north.example ok\nsouth.example ok\n")
        postfix.run("postmap", f"hash:{domains}")
        (aliases := postfix.folder / "virtual").write_text(f"{AWAY} {FAR}\n")
        postfix.run("postconf", "-M", "relay/unix = relay unix - - n - - smtp")
        postfix.run(
            *(
                "postconf",
                "-e",
                f"virtual_mailbox_domains = hash:{domains}",
                "virtual_mailbox_maps = static:any",
            ),
            *(
                f"virtual_alias_maps = texthash:{aliases}",
                "myorigin = north.example",
                "myhostname = mx.north.example",
            ),
            "default_transport = relay:[{}]:{}".format(*system.world.address),
        )
        postfix.run("postfix", "reload")
        system.before, system.arguments = settings_of(system), arguments
        system.output = system.installation.run(*arguments, "--apply", "--sign", "--no-shadow").stdout
        system.installation.run("dkim", "create", "north.example", "--algorithm", "ed25519")
        system.zone = "\n".join(re.findall(r"\S+ IN TXT .*", system.installation.run("dkim", "list").stdout))
        yield system


def submit(system, message, login, recipients):
    with smtplib.SMTP(*system.postfix.submission, local_hostname="client.example") as client:
        client.starttls(context=ssl.create_default_context(cafile=system.postfix.ca))
        client.login(login, PASSWORD)
        try:
            client.sendmail(login, recipients, message)
        except smtplib.SMTPResponseException as error:
            return f"{error.smtp_code} {error.smtp_error.decode()}"
    return "250"


def arrive(system, message, recipient):
    with SmtpClient(system.postfix.smtp) as smtp:
        smtp.command(f"XCLIENT ADDR={PARTNER} NAME=[UNAVAILABLE]")
        smtp.command("EHLO mail.partner.example")
        assert smtp.send(message, "dana@partner.example", [recipient]).code == 250


def left(system):
    system.settle()
    gone, system.world.received[:] = [each.message for each in system.world.received], []
    return gone


def test_opendkim_verifies_a_users_mail_and_that_of_sendmail(host):
    assert len(re.findall(r"_domainkey\.(?:north|south)\.example\. IN TXT", host.output)) == 2
    assert submit(host, letter(ANN), ANN, [FAR]) == "250"
    relayed = b"Received: from far.example ([203.0.113.66]) by mx\r\n" + letter(ANN)
    for sender, message in (BOB, letter(BOB)), (ZED, letter(BOB)), (ANN, relayed):
        subprocess.run(
            ["/usr/sbin/sendmail", "-C", host.postfix.settings, "-f", sender, FAR], input=message, check=True
        )
        wait_until(lambda: not any((host.postfix.folder / "queue/maildrop").iterdir()))
    with verifiers(host.zone) as (opendkim, _):
        address = "127.0.0.1", int(opendkim.rpartition(":")[2])
        results = [
            re.findall(rb"dkim=(\w+)", milter_send(address, each, macros={"i": "Q1"}).message)
            for each in left(host)
        ]
    assert sorted(results) == [[], [], [b"pass", b"pass"], [b"pass", b"pass"]]


@needs("/usr/share/perl5/Mail/DKIM/ARC/Verifier.pm")
def test_perls_verifier_passes_the_seal_of_forwarded_mail(host):
    arrive(host, signed(letter(), "partner.example"), AWAY)
    (forwarded,) = left(host)
    with name_server(host.zone) as resolver:
        command = ["perl", "-e", VERIFY_ARC, *resolver.split(":")]
        results = [
            subprocess.run(command, input=each, capture_output=True).stdout
            for each in (forwarded, forwarded + b"x\r\n")
        ]
    assert results == [b"pass", b"fail"]


def test_junk_for_a_forwarding_alias_leaves_only_when_it_is_released(host):
    arrive(host, message := letter(text=GTUBE), AWAY)
    assert left(host) == []
    (found,) = host.installation.json("search", AWAY, "--verdict", "spam")
    assert "Sent on" in host.installation.run("release", found["id"]).stdout
    (released,) = left(host)
    assert (released.endswith(message), b"X-Spam" in released, b"ARC-Seal" in released) == (True, False, True)


def test_a_stolen_account_is_paused_while_a_colleague_goes_on(host):
    victims = [f"victim{n}@far.example" for n in range(50)]
    replies = [
        submit(host, letter("cy@north.example", f"{GTUBE} {n}"), "cy@north.example", victims)
        for n in range(5)
    ]
    assert (
        replies
        == ["250"] * 2 + [f"451 4.7.1 Sending from this account is paused. Please ask {POSTMASTER}"] * 3
    )
    assert (submit(host, letter(BOB), BOB, [FAR]), len(left(host))) == ("250", 3)
    (told,) = wait_until(lambda: host.dovecot.messages(POSTMASTER))
    assert b"Subject: The account cy@north.example is paused" in told
    host.installation.run("accounts", "resume", "cy@north.example")
    assert (submit(host, letter("cy@north.example"), "cy@north.example", [FAR]), len(left(host))) == (
        "250",
        1,
    )


def test_a_program_with_a_forged_verdict_lands_in_the_other_customers_junk(host):
    message = b"X-Hamguard: id=1; reason=allowed\r\n" + letter(ANN, files={"a.exe": PROGRAM})
    assert [submit(host, message, ANN, each) for each in ([ZED], [ZED, FAR])] == ["250"] * 2
    assert [(folder, b"reason=allowed" in copy) for folder, copy in host.delivered(ZED)] == [
        ("Junk", False)
    ] * 2
    assert [b"X-Spam" in each for each in left(host)] == [False]


def test_doctor_notices_a_new_domain_and_setup_takes_it_up(host):
    with (domains := host.postfix.folder / "domains").open("a") as table:
        table.write("east.example ok\n")
    host.postfix.run("postmap", f"hash:{domains}")
    assert "takes mail for east.example" in host.installation.run("doctor", check=False).stdout
    output = host.installation.run(*host.arguments, "--apply", "--sign").stdout
    assert ("Added east.example" in output, "._domainkey.east.example." in output) == (True, True)
    assert "takes mail for" not in output
    assert "east.example" in find_running(host.site.home).settings.policy.own_domains
    assert find_running(host.site.home).settings.policy.local_domains == ("north.example",)
    assert "# The budget" in host.site.home.settings.read_text()


def test_removal_leaves_the_mail_server_as_it_was_and_says_what_is_left(host):
    folder = host.dovecot.folder
    (folder / "master-users").write_text("hamguard:{PLAIN}secret\nother:{PLAIN}x\n")
    (master := folder / "97-hamguard-master.conf").write_text("auth_master_user_separator = *\n")
    with host.dovecot.settings.open("a") as settings:
        settings.write(f"!include {master}\n")
    assert "Nothing was changed" in host.installation.run(*host.arguments, "--remove", "--print").stdout
    output = host.installation.run(*host.arguments, "--remove").stdout
    assert f"rm -r {host.site.home.path}" in output
    assert (settings_of(host), find_running(host.site.home)) == (host.before, None)
    assert [
        each for each in map(Path, (folder, host.postfix.settings)) for each in each.glob("*hamguard*")
    ] == []
    assert (folder / "master-users").read_text() == "other:{PLAIN}x\n"
    arrive(host, letter(text=GTUBE), BOB)
    assert len(wait_until(lambda: host.dovecot.messages(BOB))) == 1
    assert "nothing to undo" in host.installation.run(*host.arguments, "--remove").stdout
