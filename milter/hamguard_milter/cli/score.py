"""`hamguard score`."""

import gc
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hamguard_learner.errors import HamguardError
from hamguard_milter.cli.terminal import AsJson, complain, open_site, say, say_json
from hamguard_milter.home import Home

if TYPE_CHECKING:
    from hamguard_learner.mail.mailboxes import Entry
    from hamguard_milter.filter.verdict import Verdict
    from hamguard_milter.live.folder import LiveFolder


def score(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="PATH...", help="A message, mbox, Maildir, folder or -.")
    ] = None,
    index: Annotated[Path | None, typer.Option(metavar="FILE", help="Lines of `ham|spam PATH`.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print one verdict a message, in input order. Nothing is logged or learned."""
    raise typer.Exit(print_verdicts(paths or [], index, as_json))


def print_verdicts(paths: list[str], index: Path | None, as_json: bool) -> int:
    """Returns the exit status: 1 if any message could not be read."""
    from hamguard_milter.filter.pipeline import classify
    from hamguard_milter.filter.verdict import Envelope
    from hamguard_milter.live.folder import Options

    folder = _live_folder()
    live, senders = folder.current(), folder.senders()
    if live is None:
        raise HamguardError(f"Nothing could be published to {folder.path}.")
    options = Options(**live.stamp["options"])
    if live.lacking:
        complain(live.lacking)
    gc.freeze()  # Or the collector walks all that was imported, again and again and once more at exit.
    unreadable = False
    for entry in _entries(paths or ([] if index else ["-"]), index, options.message_bytes):
        if entry.raw is None:
            complain(f"{entry.name}: {entry.problem}")
            unreadable = True
            continue
        verdict = classify(entry.raw, Envelope("score"), live, senders, options).verdict
        if as_json:
            say_json(score_line(entry.name, verdict))
        else:
            say(f"{verdict.label:4} {verdict.score:7.2f}  {entry.name}")
    return int(unreadable)


def score_line(path: str, verdict: "Verdict") -> dict[str, object]:
    return {"path": path, "score": verdict.score, "verdict": verdict.label, "model": verdict.model}


def _entries(paths: list[str], index: Path | None, max_bytes: int) -> Iterator["Entry"]:
    from hamguard_learner.mail.mailboxes import read_index, read_path

    sources = [read_path(path, None, max_bytes) for path in paths]
    return chain(*sources, read_index(index, max_bytes) if index else ())


def _live_folder() -> "LiveFolder":
    """Open the store only if the live folder may be behind it, as when a writer died before publishing."""
    from hamguard_milter.live.folder import LiveFolder
    from hamguard_store import StoreError
    from hamguard_store.sqlite_state import has_moved_on

    home = Home.from_environment()
    folder = LiveFolder(home.live)
    scoring, senders = folder.stamps()
    if scoring and senders and scoring["settings"] == home.settings_fingerprint():
        published = scoring["epoch"], scoring["model"], scoring["labels"], scoring.get("max_fpr")
        if not has_moved_on(home.database, (*published, senders["rules"][1], senders["contacts"])):
            return folder
    from hamguard_milter.live.publisher import publish

    try:
        publish(open_site())
    except StoreError as error:
        if scoring is None:
            raise
        complain(f"Using the last published model. {error}")
    return folder
