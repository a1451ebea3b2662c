"""`hamguard search` and `hamguard release`."""

from typing import Annotated, Literal

import typer

from hamguard_milter.cli.terminal import (
    AsJson,
    complain,
    open_site,
    say,
    say_json,
    say_table,
    served_site,
    when,
)


def search(
    terms: Annotated[
        list[str] | None,
        typer.Argument(help="An address, a domain, a name, words of the subject, an id, or a header's line."),
    ] = None,
    verdict: Annotated[
        Literal["ham", "spam"] | None, typer.Option(help="Only mail that was judged so.")
    ] = None,
    domain: Annotated[str, typer.Option(metavar="NAME", help="Only mail to this hosted domain.")] = "",
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="How many to list.")] = 50,
    as_json: AsJson = False,
) -> None:
    """Find logged messages that match every term, newest first."""
    from hamguard_milter.admin.messages.search import Listed, find_verdicts
    from hamguard_milter.admin.status.domain import hosted_domain
    from hamguard_milter.filter.headers import printed_score

    query, domain = " ".join(terms or ()), domain and hosted_domain(domain)
    found = find_verdicts(open_site().store, query, verdict, None, domain, limit)
    rows = list(map(Listed.of, found.verdicts))
    if as_json:
        say_json(rows)
    elif rows:
        say_table(
            ("Id", "Arrived", "Action", "Score", "From", "To", "Subject"),
            [
                (
                    row.id,
                    when(row.at),
                    row.action,
                    printed_score(row.score) if row.verdict else "",
                    row.sender[:40],
                    ",".join(row.recipients)[:40],
                    row.subject[:60],
                )
                for row in rows
            ],
        )
    else:
        say("Nothing matches.")
    if found.older:
        complain(f"These are the newest {limit:,}. Add a term, or raise --limit.")


def release(
    name: Annotated[str, typer.Argument(metavar="ID", help="From search or X-Hamguard, or a queue id.")],
    recipient: Annotated[str, typer.Option(metavar="ADDRESS", help="Only this recipient's copy.")] = "",
    force: Annotated[bool, typer.Option("--force", help="Even if it has a virus or a program.")] = False,
    as_json: AsJson = False,
) -> None:
    """Move a delivered message from Junk to the inbox, and label it ham."""
    from hamguard_milter.admin.messages import release as service
    from hamguard_milter.admin.messages.labelling import Speaker
    from hamguard_milter.admin.messages.search import verdict_id

    site = served_site()
    try:
        released = service.release(site, verdict_id(site.store, name), Speaker(), recipient, force=force)
    except service.Dangerous as error:
        complain(f"{error} To release it all the same, add --force.")
        raise typer.Exit(1) from None
    if as_json:
        say_json(released)
    else:
        say(released.summary)
    if set(released.copies.values()) == {service.Fate.NOT_IN_JUNK}:
        raise typer.Exit(1)
