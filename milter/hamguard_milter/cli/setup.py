"""`hamguard setup`."""

import re
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hamguard_learner.errors import HamguardError
from hamguard_milter.cli.operations import say_finding
from hamguard_milter.cli.terminal import say

if TYPE_CHECKING:
    from hamguard_milter.admin.setup.steps import Setup


def setup(
    domain: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="One of your domains. Without it, those that Postfix has."),
    ] = None,
    shadow: Annotated[bool | None, typer.Option(help="Only record verdicts for the first week.")] = None,
    sign: Annotated[bool | None, typer.Option(help="Make a DKIM key for each domain that has none.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Undo the setup. Its data stays.")] = False,
    apply: Annotated[
        bool | None,
        typer.Option("--apply/--print", help="Change Postfix and Dovecot, or print the commands."),
    ] = None,
    mailbox: Annotated[str, typer.Option(metavar="ADDRESS", help="Send the GTUBE test to this user.")] = "",
    resolver: Annotated[
        str, typer.Option(metavar="system|ADDRESS|none", help="For the sender checks.")
    ] = "system",
    encoder: Annotated[bool, typer.Option(help="Fetch the encoder, 23 MB, from the model hub.")] = True,
    milter: Annotated[str, typer.Option(metavar="H:P", help="Where the milter listens.")] = "127.0.0.1:10030",
    http: Annotated[str, typer.Option(metavar="H:P", help="Where the console listens.")] = "127.0.0.1:8025",
    spool: Annotated[Path, typer.Option(metavar="DIR", help="For users' reports.")] = Path(
        "/var/spool/hamguard"
    ),
    postfix_config: Annotated[Path, typer.Option(metavar="DIR")] = Path("/etc/postfix"),
    dovecot_config: Annotated[Path, typer.Option(metavar="FILE")] = Path("/etc/dovecot/dovecot.conf"),
) -> None:
    """Take a host with Postfix and Dovecot to filtering. At a terminal, it asks what no option has said."""
    from hamguard_milter.admin.setup.dovecot import Dovecot
    from hamguard_milter.admin.setup.postfix import Postfix
    from hamguard_milter.admin.setup.steps import Setup, Wishes
    from hamguard_milter.figures.rates import some

    if mailbox and not re.fullmatch(r"[^\s@<>]+@[^\s@<>]+", mailbox):
        raise HamguardError(f"{mailbox[:80]!a} is not an address, such as ann@example.com.")
    postfix, dovecot = Postfix(postfix_config.absolute()), Dovecot(dovecot_config.absolute())
    if remove:
        from hamguard_milter.admin.setup import removal

        agreed = True if apply is None and not sys.stdin.isatty() else apply
        removal.remove(postfix, dovecot, milter, say, partial(_show_and_decide, "undo the setup", agreed))
        return
    steps = Setup(postfix, dovecot, say)
    if apply and steps.obstacle:
        raise HamguardError(f"The mail server cannot be changed. {steps.obstacle}")
    found = [] if steps.obstacle or domain else postfix.domains
    for table in [] if steps.obstacle or domain else postfix.unlisted_tables:
        say(f"The domains in {table} cannot be listed. Name them yourself.")
    if steps.service.home.settings.exists():
        new = steps.lacking_domains(found)
        steps.add_to_settings(
            steps.lacking_domains(_domains(domain, new, "New domains") if domain or new else [])
        )
    else:
        domains = _domains(domain, found, "Your domains")
        trial = _decided(shadow, "Only record verdicts for the first week, and junk nothing?")
        steps.write_settings(Wishes(domains, trial, resolver, milter, http, spool.absolute()))
    if (unsigned := steps.unsigned_domains) and _decided(
        sign, f"Sign mail from {some(unsigned)} with new DKIM keys?"
    ):
        steps.make_keys()
    elif unsigned:
        say(f"Mail from {some(unsigned)} is not signed. Use --sign, or hamguard dkim import.")
    if encoder:
        steps.fetch_encoder()
    connected = steps.connect(partial(_show_and_decide, "connect Dovecot and Postfix", apply))
    if connected and not mailbox and apply is None and sys.stdin.isatty():
        mailbox = typer.prompt(
            "A user's address to send a test spam to, or nothing", "", show_default=False
        ).strip()
    steps.open_console()
    failed = _finish(steps, mailbox, connected=connected)
    raise typer.Exit(int(failed or steps.unfinished or bool(apply and not connected)))


def _show_and_decide(purpose: str, apply: bool | None, commands: Sequence[str]) -> bool:
    say(f"These commands {purpose}:")
    for command in commands:
        say(f"  {command}")
    return _decided(apply, "Run them now?")


def _domains(named: list[str] | None, found: Sequence[str], question: str) -> list[str]:
    if not named and sys.stdin.isatty():
        named = [typer.prompt(question, " ".join(found))]
    return re.findall(r"[^\s,;]+", " ".join(named or found))


def _decided(option: bool | None, question: str) -> bool:
    return (sys.stdin.isatty() and typer.confirm(question, default=True)) if option is None else option


def _finish(steps: "Setup", mailbox: str, *, connected: bool) -> bool:
    """Returns whether a check failed."""
    say()
    findings = steps.examine(connected=connected)
    for finding in findings:
        say_finding(finding)
    say()
    say(steps.try_gtube(mailbox if connected else ""))
    return any(finding.state == "failed" for finding in findings)
