"""`hamguard report` and `hamguard digest`."""

from typing import TYPE_CHECKING, Annotated

import typer

from hamguard_learner.errors import HamguardError
from hamguard_milter.cli.terminal import AsJson, complain, say, say_json, say_table, served_site

if TYPE_CHECKING:
    from hamguard_milter.admin.mailings.mailer import Sent


def report(
    days: Annotated[int | None, typer.Option(metavar="N", help="How many days. The default is 7.")] = None,
    first: Annotated[str, typer.Option("--from", metavar="DAY", help="The first day, as YYYY-MM-DD.")] = "",
    last: Annotated[str, typer.Option("--to", metavar="DAY", help="The last day.")] = "",
    domain: Annotated[str, typer.Option(metavar="NAME", help="Only for one hosted domain.")] = "",
    as_json: AsJson = False,
    as_page: Annotated[bool, typer.Option("--html", help="Print a page that needs no other file.")] = False,
    mail: Annotated[
        list[str] | None, typer.Option(metavar="ADDRESS", help="Mail it. May be repeated.")
    ] = None,
) -> None:
    """Show how the filter did: volume, catch rate, rescues, and whether the budget held."""
    from hamguard_milter.admin.mailings.schedule import mail_report
    from hamguard_milter.admin.report.figures import Span, read_report
    from hamguard_milter.admin.report.layout import Layout
    from hamguard_milter.config import with_overrides

    if as_json + as_page + bool(mail) > 1:
        raise HamguardError("Give only one of --json, --html and --mail.")
    site = served_site()
    found = read_report(site, Span.of(site.store.now(), days, first, last), domain)
    if mail:
        recipients = with_overrides(site.settings, report={"to": mail}).report.to
        _say_sent(mail_report(site, found, recipients), "the report")
    elif as_json:
        say_json(found)
    elif as_page:
        print(Layout.of(found).as_page())
    else:
        for line in Layout.of(found).as_text().splitlines():
            say(line)


def digest(
    user: Annotated[list[str] | None, typer.Option(metavar="ADDRESS", help="Only to this user.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would be sent.")] = False,
    resume: Annotated[str, typer.Option(metavar="ADDRESS", help="Undo this user's unsubscribing.")] = "",
) -> None:
    """Mail each user their most doubtful junk now, without waiting for digest.cron."""
    from hamguard_milter.admin.mailings.digest import choose, send_digests, subscribe, user_at, why_not
    from hamguard_milter.admin.mailings.schedule import sending
    from hamguard_milter.filter.headers import printed_score

    site = served_site()
    only = [user_at(site, each) for each in user or ()]
    if excluded := [why for each in only if (why := why_not(site, each))]:
        raise HamguardError("\n".join(excluded))
    if resume:
        changed = subscribe(site.store, user_at(site, resume), wanted=True)
        say(f"{resume} {'is subscribed again' if changed else 'had not unsubscribed'}.")
    elif not (chosen := choose(site, only)):
        say(f"{'There is no' if only else 'No user who gets digests has'} new doubtful mail in Junk.")
    elif dry_run:
        say_table(
            ("User", "Id", "Score", "From", "Subject"),
            [
                (name, row.id, printed_score(row.score), row.sender[:40], row.subject[:60])
                for name, rows in chosen.items()
                for row in rows
            ],
        )
    else:
        with sending(site):
            _say_sent(send_digests(site, only), "a digest")


def _say_sent(sent: "Sent", what: str) -> None:
    say(f"Sent {what} to {len(sent.taken):,} recipient{'s' * (len(sent.taken) != 1)}.")
    for recipient, answer in sent.refused.items():
        complain(f"The mail server refused {recipient}: {answer}")
    if sent.refused:
        raise typer.Exit(1)
