"""`hamguard score`."""

import gc
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hamguard_learner.errors import HamguardError
from hamguard_milter.cli.terminal import AsJson, complain, open_site, say, say_json
from hamguard_milter.envelope import Envelope
from hamguard_milter.home import Home

if TYPE_CHECKING:
    from hamguard_learner.mail.mailboxes import Entry
    from hamguard_milter.filter.pipeline import Pipeline
    from hamguard_milter.filter.verdict import Verdict
    from hamguard_milter.live.folder import LiveFolder
    from hamguard_milter.live.options import Options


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
    import asyncio

    from hamguard_milter.filter.checklist import all_checks
    from hamguard_milter.filter.pipeline import Pipeline
    from hamguard_milter.filter.site_checks.facilities import Facilities
    from hamguard_milter.live.encoder import InstalledEncoder

    home = Home.from_environment()
    folder, options = _fresh_folder(home)
    live = folder.current()
    if live is None:
        raise HamguardError(f"Nothing could be published to {folder.path}.")
    if live.lacking:
        complain(f"The starter is judging. {live.lacking}" if live.starter else live.lacking)
    gc.freeze()  # Spares the collector from walking all that was imported, in each pass and at exit.
    entries = _entries(paths or ([] if index else ["-"]), index, options.message_bytes)
    pipeline = Pipeline(
        live,
        folder.senders(),
        options,
        InstalledEncoder(home.encoder),
        all_checks(Facilities(options, folder.senders, home.keys)),
        gives_grounds=False,
    )
    # Not asyncio.run, which would hold back Ctrl-C until the last message.
    with closing(asyncio.new_event_loop()) as loop:
        return loop.run_until_complete(_print_each(pipeline, entries, as_json))


async def _print_each(pipeline: "Pipeline", entries: Iterator["Entry"], as_json: bool) -> int:
    unreadable, entry = False, None
    for entry in entries:
        if entry.raw is None:
            complain(f"{entry.name}: {entry.problem}")
            unreadable = True
            continue
        verdict = (await pipeline.classify(entry.raw, Envelope("score"))).verdict
        if as_json:
            say_json(score_line(entry.name, verdict))
        else:
            say(f"{verdict.label:4} {verdict.score:7.2f}  {entry.name}")
    if entry is None:
        complain("There is no message to score.")
    return int(unreadable)


def score_line(path: str, verdict: "Verdict") -> dict[str, object]:
    return {"path": path, "score": verdict.score, "verdict": verdict.label, "model": verdict.model}


def _entries(paths: list[str], index: Path | None, max_bytes: int) -> Iterator["Entry"]:
    from hamguard_learner.mail.mailboxes import read_index, read_path

    sources = [read_path(path, None, max_bytes) for path in paths]
    return chain(*sources, read_index(index, max_bytes) if index else ())


def _fresh_folder(home: Home) -> tuple["LiveFolder", "Options"]:
    """The settings and the store are slow to open, so that is done only if the live folder may be stale."""
    from hamguard_milter.live.folder import LiveFolder
    from hamguard_milter.live.revision import Revision
    from hamguard_store import StoreError
    from hamguard_store.sqlite_state import read_revisions

    folder = LiveFolder(home.live)
    options, stored = folder.options(home.settings_fingerprint()), read_revisions(home.database)
    if options and (published := folder.revision()):
        # A store that is locked or damaged would only keep us waiting.
        fresh = published == Revision.of(stored, options) if stored else home.database.exists()
        if fresh:
            return folder, options
    site = open_site()
    try:
        site.publish()
    except StoreError as error:
        if folder.current() is None:
            raise
        complain(f"Using the last published model. {error}")
    return folder, site.options
