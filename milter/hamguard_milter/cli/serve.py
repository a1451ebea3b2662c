"""`hamguard serve` and `hamguard filter`."""

import sys
from functools import partial
from typing import Annotated

import typer

from hamguard_milter.cli.terminal import complain, open_site
from hamguard_milter.home import Home

EX_TEMPFAIL = 75


def serve(
    smtp: Annotated[str | None, typer.Option(metavar="H:P", help="Listen as an SMTP proxy.")] = None,
    relay: Annotated[
        str | None, typer.Option(metavar="URL", help="smtp://H:P, lmtp://H:P or maildir:DIR.")
    ] = None,
    milter: Annotated[str | None, typer.Option(metavar="H:P", help="Listen as a milter.")] = None,
    spamd: Annotated[str | None, typer.Option(metavar="H:P", help="Listen for spamc and Exim.")] = None,
    http: Annotated[
        str | None, typer.Option(metavar="H:P", help="Serve the console, API and metrics.")
    ] = None,
    workers: Annotated[int | None, typer.Option(metavar="N", help="Processes that handle mail.")] = None,
) -> None:
    """Run the service. When listeners are named, only those; else those in the settings, or SMTP on 10025."""
    from hamguard_milter.config import with_overrides
    from hamguard_milter.server import supervisor

    named = {"smtp": smtp, "milter": milter, "spamd": spamd, "http": http}
    listen: dict[str, object] = {"submission": None, **named} if any(named.values()) else {}
    listen |= {} if workers is None else {"workers": workers}
    configure = partial(with_overrides, listen=listen, relay={} if relay is None else {"url": relay})
    supervisor.serve(Home.from_environment(), configure)


def filter_message(
    recipient: Annotated[list[str] | None, typer.Option(help="Whose rules apply. May be repeated.")] = None,
) -> None:
    """Copy a message from standard input to standard output, with the verdict headers."""
    from hamguard_milter.envelope import Envelope
    from hamguard_milter.filter.headers import stamp
    from hamguard_milter.filter.verdict import Action
    from hamguard_milter.server.pipe import judge_once

    message = sys.stdin.buffer.read()
    try:
        verdict = judge_once(open_site(), message, Envelope("filter", recipients=tuple(recipient or ())))
    except Exception as error:
        # Whoever ignores the exit status must still get the mail.
        sys.stdout.buffer.write(message)
        complain(str(error))
        raise typer.Exit(EX_TEMPFAIL) from None
    sys.stdout.buffer.write(stamp(message, verdict))
    sys.stdout.buffer.flush()
    raise typer.Exit(EX_TEMPFAIL if verdict.action is Action.DEFER else 0)
