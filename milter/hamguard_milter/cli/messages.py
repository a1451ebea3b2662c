"""`hamguard search`, `hamguard release` and `hamguard recall`."""

from typing import TYPE_CHECKING, Annotated, Literal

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

if TYPE_CHECKING:
    from hamguard_milter.admin.messages.recall import Recall

_TERMS = "Addresses, domains, words of the subject, an id, link:DOMAIN, file:NAME, client:ADDRESS or like:ID."
Domain = Annotated[str, typer.Option(metavar="NAME", help="Only mail to this hosted domain.")]


def search(
    terms: Annotated[list[str] | None, typer.Argument(help=_TERMS)] = None,
    verdict: Annotated[
        Literal["ham", "spam"] | None, typer.Option(help="Only mail that was judged so.")
    ] = None,
    domain: Domain = "",
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="How many to list.")] = 50,
    as_json: AsJson = False,
) -> None:
    """Find logged messages that match every term, newest first."""
    from hamguard_milter.admin.messages.search import Listed, find_verdicts
    from hamguard_milter.filter.headers import printed_score

    found = find_verdicts(open_site().store, _query(terms or []), verdict, None, _scope(domain), limit)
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


def recall(
    terms: Annotated[list[str], typer.Argument(help=_TERMS)],
    yes: Annotated[bool, typer.Option("--yes", help="Do not list them and ask first.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Put recalled copies back where they were.")] = False,
    domain: Domain = "",
    as_json: AsJson = False,
) -> None:
    """Move every delivered copy that a search finds to Junk. With --json, only --yes moves anything."""
    from hamguard_milter.admin.messages.labelling import Speaker
    from hamguard_milter.admin.messages.recall import State, Wave, carry_out, preview

    site, speaker, wave = served_site(), Speaker(scope=_scope(domain)), Wave(_query(terms), undo=undo)
    found = (carry_out if yes else preview)(site, wave, speaker)
    if as_json:
        say_json(found)
    else:
        _say_copies(found)
    if found.count(State.WOULD_MOVE) and not as_json:
        if not _agrees("Put them back?" if undo else "Move them to Junk?"):
            complain("Nothing was moved. To move them without being asked, add --yes.")
            raise typer.Exit(1)
        found = carry_out(site, Wave(wave.query, found.before, undo), speaker)
        say(found.summary)
    if found.count(State.FAILED) or found.count(State.OUT_OF_REACH):
        raise typer.Exit(1)


def _agrees(question: str) -> bool:
    try:
        return typer.confirm(question)
    except typer.Abort:
        return False


def _say_copies(found: "Recall") -> None:
    rows = [
        (
            each.id,
            each.mailbox,
            each.state.replace("_", " "),
            each.folder,
            {True: "read", False: "unread", None: ""}[each.read],
            each.sender[:40],
            each.subject[:60],
        )
        for each in found.copies
    ]
    if rows:
        say_table(("Id", "Mailbox", "State", "Folder", "Read", "From", "Subject"), rows)
    say(found.summary)


def _query(terms: list[str]) -> str:
    """The shell has taken the quotes off a file's name."""
    quoted = (
        f'file:"{each[5:]}"' if each.lower().startswith("file:") and '"' not in each else each
        for each in terms
    )
    return " ".join(quoted)


def _scope(domain: str) -> str:
    from hamguard_milter.admin.status.domain import hosted_domain

    return domain and f"@{hosted_domain(domain)}"
