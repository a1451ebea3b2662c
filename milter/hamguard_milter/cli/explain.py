"""`hamguard explain`."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from hamguard_learner.errors import HamguardError
from hamguard_learner.labels import JUNK_SCORE
from hamguard_milter.cli.terminal import AsJson, open_site, say, say_json, say_table

if TYPE_CHECKING:
    from hamguard_milter.admin.messages.explain import Explained, Relative


def explain(
    what: Annotated[
        str,
        typer.Argument(
            metavar="PATH|ID", help="A message, the id in its X-Hamguard header, a queue id or <Message-ID>."
        ),
    ],
    recipient: Annotated[list[str] | None, typer.Option(help="Whose rules apply, or whose copy.")] = None,
    as_json: AsJson = False,
) -> None:
    """Say what decided a verdict, and on which evidence."""
    from hamguard_learner.mail.mailboxes import read_path
    from hamguard_milter.admin.messages.explain import explain_message, explain_verdict
    from hamguard_milter.admin.messages.search import is_id, verdict_id
    from hamguard_milter.envelope import Envelope
    from hamguard_milter.feedback.scopes import scope_of

    site, show = open_site(), say_json if as_json else _describe
    if is_id(what) and not os.path.lexists(what):
        key = verdict_id(site.store, what)
        for scope in dict.fromkeys(map(scope_of, recipient or [""])):
            show(explain_verdict(site.store, site.pipeline(), key, scope))
        return
    for entry in read_path(what, None, site.settings.limits.message_bytes):
        if entry.raw is None:
            raise HamguardError(f"{entry.name}: {entry.problem}")
        if not as_json and entry.name != what:
            say()
            say(entry.name)
        show(
            explain_message(
                site.store,
                site.pipeline(),
                entry.raw,
                Envelope("explain", recipients=tuple(recipient or ())),
            )
        )


def _describe(found: "Explained") -> None:
    say(found.summary)
    say()
    score = f"score {found.score:.2f} (junk from {JUNK_SCORE:g})"
    rows = [
        ("Verdict", f"{found.verdict}, {score}, model {found.model or 'none'}"),
        ("Reason", f"{found.reason}. {found.detail}"),
    ]
    rows += [
        (f"For {each.recipient}", f"{each.action}, {each.reason}. {each.detail}") for each in found.apart
    ]
    if found.stage:
        rows.append(
            (
                "Model now",
                f"{found.current_model or 'none'}: {found.stage} gives it {found.current_score:.2f}",
            )
        )
    if found.report:
        rows.append(("Report", _relative(found.report)))
    rows += [("Neighbour", _relative(neighbour)) for neighbour in found.neighbours]
    say_table((), rows)
    for heading, parts in (
        ("Details of the verdict", found.grounds),
        ("Strongest evidence now", found.evidence),
    ):
        if parts:
            say()
            say_table(
                ("Points", "Towards", heading),
                [(f"{e.points:+.2f}", "spam" if e.points > 0 else "ham", e.feature) for e in parts],
            )
    if found.unnamed_points:
        say(f"{found.unnamed_points:+.2f} from text that is not kept. Explain the message's file to see it.")


def _relative(relative: "Relative") -> str:
    return f"sample {relative.sample}, {relative.label}, from {relative.sender}: {relative.subject}"
