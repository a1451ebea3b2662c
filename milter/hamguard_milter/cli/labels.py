"""`hamguard learn`, `review` and `forget`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hamguard_learner.errors import HamguardError
from hamguard_learner.labels import Label
from hamguard_milter.cli.terminal import (
    AsJson,
    complain,
    open_site,
    progress_bar,
    say,
    say_json,
    say_table,
    when,
)

if TYPE_CHECKING:
    from hamguard_learner.mail.mailboxes import Entry
    from hamguard_milter.feedback.record import Recorder
    from hamguard_store.database import Store

PROGRESS_EVERY = 1000


def learn(
    ham: Annotated[list[str] | None, typer.Option(metavar="PATH", help="Good mail. May be repeated.")] = None,
    spam: Annotated[list[str] | None, typer.Option(metavar="PATH", help="Spam. May be repeated.")] = None,
    index: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Lines of `ham|spam PATH`, oldest first.")
    ] = None,
    reporter: Annotated[str, typer.Option(metavar="NAME", help="The name that `forget` takes.")] = "admin",
    authserv_id: Annotated[
        str, typer.Option(metavar="ID", help="Trust this earlier server's Authentication-Results too.")
    ] = "",
) -> None:
    """Record labels. A PATH is a message, an mbox, a Maildir, a folder of messages, or -."""
    from hamguard_learner.mail.mailboxes import read_index
    from hamguard_learner.mail.message import read_mail
    from hamguard_milter.feedback.importing import ImportCounts, import_labels
    from hamguard_milter.feedback.record import Outcome, reporter_name

    if not (ham or spam or index):
        raise HamguardError("Name something to learn: --ham PATH, --spam PATH or --index FILE.")
    site, counts = open_site(), ImportCounts()
    recorder = replace(site.recorder, earlier_verifier=authserv_id.strip())
    unseen_id, limit = recorder.earlier_verifier, site.settings.limits.message_bytes
    indexed = read_index(index, limit) if index else ()
    if index and not indexed:
        complain(f"{index} lists no messages.")
    # Ham last: a message that is in both lists is then kept.
    named = [_read(path, "spam", limit) for path in spam or ()]
    named += [_read(path, "ham", limit) for path in ham or ()]
    with progress_bar() as bar:
        task = bar.add_task("Learning", total=None if named else len(indexed))

        def seen(entry: "Entry") -> None:
            nonlocal unseen_id
            bar.advance(task)
            if unseen_id and entry.raw and read_mail(entry.raw, unseen_id).authentication:
                unseen_id = ""
            _say_faults(entry)
            if bar.disable and (count := int(bar.tasks[0].completed)) % PROGRESS_EVERY == 0:
                complain(f"Read {count:,} messages")

        try:
            import_labels(recorder, indexed, counts, reporter=reporter, in_order=True, seen=seen)
            import_labels(recorder, chain(*named), counts, reporter=reporter, in_order=False, seen=seen)
        finally:
            live = site.publish()
    said = [f"{counts.outcomes[kind]} {kind}" for kind in (Outcome.NEW, Outcome.CHANGED, Outcome.REPEATED)]
    said += [f"{held} held"] if (held := counts.outcomes[Outcome.HELD]) else []
    say(f"{', '.join(said)}, {counts.unreadable} unreadable")
    if unseen_id and counts.outcomes:
        complain(
            f"No message has Authentication-Results from {unseen_id!r}, so --authserv-id did nothing. "
            "The id is the first word of that field."
        )
    if held:
        _say_held(site.store, only=reporter_name(reporter))
    if live.lacking:
        say(live.lacking)
    if not counts.outcomes:
        raise HamguardError("No readable message was found.")


def _say_faults(entry: "Entry") -> None:
    from hamguard_learner.mail.containers import buried_separators

    if entry.raw is None:
        complain(f"Skipped {entry.name}: {entry.problem}")
    elif more := len(buried_separators(entry.raw)):
        complain(f"Read {entry.name} as one message, though it quotes or has run into {more:,} more.")


def _read(path: str, label: Label, limit: int) -> Iterator["Entry"]:
    """As read_path, but says what was left out, and why a path gave nothing."""
    from hamguard_learner.mail.mailboxes import DELETED, STRAYS, SUB_FOLDERS, read_path

    def explained(entries: Iterable["Entry"]) -> Iterator["Entry"]:
        found = False
        for entry in entries:
            found = True
            yield entry
        reasons = {
            DELETED: "marked as deleted",
            SUB_FOLDERS: "of its folders. A Maildir's sub-folders are not read: name each one, or use "
            "hamguard sync --maildir",
            STRAYS: "of its files. Only cur and new are read in a Maildir: name each other file",
        }
        for kind, count in (+left_out).items():
            complain(f"{path}: left out {count:,} {reasons[kind]}.")
        if not found and not left_out.total():
            complain(f"{path} holds no messages.")

    left_out: Counter[str] = Counter()
    return explained(read_path(path, label, limit, left_out))


def review(
    ham: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Confirm a sample or verdict as ham.")
    ] = None,
    spam: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Confirm a sample or verdict as spam.")
    ] = None,
    show: Annotated[int | None, typer.Option(metavar="SAMPLE", help="Print a sample's message.")] = None,
    trust: Annotated[
        str | None, typer.Option(metavar="REPORTER", help="Count a reporter's held labels.")
    ] = None,
    discard: Annotated[
        str | None, typer.Option(metavar="REPORTER", help="Delete a reporter's held labels.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="Rows of each list.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List held and suspect labels, disputed messages and the audit sample, or settle them."""
    from hamguard_milter.feedback import reporters

    site = open_site()
    if show is not None:
        _show(site.store, show)
    elif trust and discard:
        raise HamguardError("Give --trust or --discard, not both.")
    elif ham or spam or trust or discard:
        if discard:
            say(f"Deleted {discard}'s held labels on {reporters.discard(site.store, discard)} messages.")
        if trust:
            say(f"Counting {trust}'s labels on {reporters.trust(site.store, trust)} more messages.")
        if ham or spam:
            _confirm(site.recorder, ham or [], spam or [])
        site.publish()
    else:
        _list_waiting(site.store, limit, as_json)


def forget(
    name: Annotated[str, typer.Argument(help="A reporter's name, a user's address, or @DOMAIN.")],
    erase: Annotated[
        bool, typer.Option("--erase", help="Also erase all stored mail to or from them.")
    ] = False,
) -> None:
    """Withdraw all of a reporter's labels."""
    from hamguard_milter.feedback import reporters

    site = open_site()
    gone = reporters.forget(site.store, name, erase_mail=erase, aliases=site.options.alias_table)
    trained = site.publish().model_id is not None
    say(f"Withdrew labels on {gone.labels} messages.")
    if erase:
        say(f"Erased {gone.verdicts} verdicts and {gone.samples} stored messages.")
    if "@" not in name and not (gone.labels or gone.verdicts or gone.samples):
        if "." in name:
            raise HamguardError(
                f"Nothing is stored under {name[:80]!a}. For a whole domain, put @ before it."
            )
        complain(f"Nothing is stored under {name[:80]!a}. For a user's mail, name their address.")
    if trained and (gone.labels or gone.samples):
        say("A running server now retrains without them; otherwise run hamguard retrain.")
    if gone.in_the_log:
        raise HamguardError(
            "A long read kept SQLite's log from being emptied, so that still has them. Run this again."
        )


def _confirm(recorder: "Recorder", ham: list[str], spam: list[str]) -> None:
    from hamguard_milter.feedback.record import Report
    from hamguard_milter.feedback.review import channel_for

    def report(name: str, label: Label) -> Report:
        about = int(name) if name.isdecimal() and len(name) < 19 else name
        return Report(about, label, channel=channel_for(recorder.store, about))

    reports = [report(name, "spam") for name in spam] + [report(name, "ham") for name in ham]
    count = len(recorder.record(reports))
    say(f"Labelled {count} message{'s' * (count != 1)}.")


def _say_held(store: "Store", only: str | None = None) -> None:
    from hamguard_milter.feedback.reporters import held_in_words
    from hamguard_store.queries.learning import labels

    with store.reading() as db:
        counts = labels.held_counts(db)
    for reporter, count in counts.items():
        if only in (None, reporter):
            say(held_in_words(reporter, count))


def _show(store: "Store", key: int) -> None:
    from hamguard_milter.feedback.review import stored_message

    for line in stored_message(store, key).decode(errors="replace").expandtabs().splitlines():
        say(line)


def _list_waiting(store: "Store", limit: int, as_json: bool) -> None:
    from hamguard_milter.feedback.review import QUEUES, held, waiting

    rows = [row for queue in QUEUES for row in waiting(store, queue, limit)] + held(store, limit)
    if as_json:
        say_json(rows)
    elif rows:
        say_table(
            ("List", "Sample", "Arrived", "Label", "Sender", "Subject"),
            [
                (r.queue, r.sample, when(r.arrived_at), r.label or "?", r.sender[:40], r.subject[:60])
                for r in rows
            ],
        )
        say("Read one with --show SAMPLE, and settle it with --ham SAMPLE or --spam SAMPLE.")
        _say_held(store)
    else:
        say("Nothing waits for review.")
