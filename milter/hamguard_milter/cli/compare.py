"""`hamguard compare`."""

from typing import TYPE_CHECKING, Annotated

import typer

from hamguard_milter.cli.terminal import AsJson, open_site, say, say_json, say_table, when

if TYPE_CHECKING:
    from hamguard_milter.admin.compare import Comparison


def compare(
    days: Annotated[int, typer.Option(min=1, max=36_500, help="How far back to look.")] = 30,
    limit: Annotated[int, typer.Option(min=0, max=100_000, help="Disagreements to list.")] = 50,
    unmarked_ham: Annotated[
        bool, typer.Option("--unmarked-ham", help="The other filter marks only spam: no header means ham.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show where hamguard and another filter's headers disagree, and who was right."""
    from hamguard_milter.admin import compare as service

    found = service.compare(open_site().store, days, limit, unmarked_ham=unmarked_ham)
    if as_json:
        say_json(found)
        return
    if found.compared:
        _summarise(found)
    else:
        say("Nothing to compare yet. It takes a live model, and mail that another filter has marked first.")
    if found.unmarked:
        say(
            f"Left out, with no header from another filter: {found.unmarked:,}. "
            "If that filter marks only spam, add --unmarked-ham."
        )
    if found.disagreements:
        _list(found)


def _summarise(found: "Comparison") -> None:
    say(f"The filters disagree on {found.disagreed:,} of {found.compared:,} messages.")
    say()
    say_table(
        ("hamguard", "Other filter", "Messages", "Labelled ham", "Labelled spam"),
        [(group.hamguard, group.other, group.messages, group.ham, group.spam) for group in found.groups],
    )
    say()
    say_table(
        ("By the labels", "Ham junked", "Spam missed", "Right in a disagreement"),
        [
            (name, record.ham_junked, record.spam_missed, record.right_in_disagreements)
            for name, record in (("hamguard", found.hamguard), ("Other filter", found.other))
        ],
    )


def _list(found: "Comparison") -> None:
    say()
    say_table(
        ("Verdict", "Time", "hamguard", "Other", "Right", "Sender", "Subject"),
        [
            (d.id, when(d.at), d.hamguard, d.other, d.right or "?", d.sender[:40], d.subject[:60])
            for d in found.disagreements
        ],
    )
    if len(found.disagreements) < found.disagreed:
        say(f"These are the newest {len(found.disagreements):,}. --limit lists more.")
    say("See why with hamguard explain ID, and settle one with hamguard review --ham ID or --spam ID.")
