"""`hamguard sync`."""

import sys
from dataclasses import asdict
from getpass import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hamguard_learner.errors import HamguardError
from hamguard_milter.cli import models
from hamguard_milter.cli.terminal import AsJson, complain, open_site, progress_bar, say, say_json, say_table

if TYPE_CHECKING:
    from hamguard_milter.config import ImapAccount, Settings
    from hamguard_milter.feedback.sync.doubts import Answer, Doubt
    from hamguard_milter.feedback.sync.survey import Synced
    from hamguard_milter.site import Site

PROBLEMS_SHOWN = 5


def sync(
    maildir: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="A Maildir, or a tree of users' Maildirs. May be repeated."),
    ] = None,
    imap: Annotated[
        str | None, typer.Option(metavar="URL", help="imaps://USER@HOST, or imap:// for STARTTLS.")
    ] = None,
    password_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Else the password is HAMGUARD_IMAP_PASSWORD, or is asked for."),
    ] = None,
    token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An OAuth2 access token, in place of a password.")
    ] = None,
    tls_ca: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The authority of the IMAP server's certificate.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Learn from mailboxes: those named, or else those in the settings. Trains a first model if it can."""
    from hamguard_learner.model.example import MIN_LABELS
    from hamguard_store.queries.learning import samples

    site = open_site()
    account, password = _account(
        site.settings, imap, password_file=password_file, token_file=token_file, tls_ca=tls_ca
    )
    named = [*(maildir or ()), *([account] if account else ())]
    try:
        results = _sync(site, named or list(site.settings.sync.sources), password)
    finally:
        live = site.publish()
    _complain(results)
    if not as_json:
        _describe(results, site.settings.sync.keep_hours)
    with site.store.reading() as db:
        trainable = min(samples.label_counts(db).values()) >= MIN_LABELS
    if live.model_id is None and trainable:
        version = models.retrain_with_progress(site, "first sync")
        if not as_json:
            say()
            models.sum_up(version)
    elif live.lacking and not as_json:
        say(live.lacking)
    if as_json:
        accounts = [{**asdict(synced), "outcomes": dict(synced.outcomes)} for synced in results]
        say_json({"accounts": accounts, "model": site.publish().model_id})
    raise typer.Exit(int(any(synced.problems for synced in results)))


def _account(
    settings: "Settings", url: str | None, **files: Path | None
) -> tuple["ImapAccount | None", str | None]:
    """The account that the options name, and its password if that had to be typed."""
    from hamguard_milter.config import with_overrides
    from hamguard_milter.feedback.sync.credentials import stored_secret

    if url is None:
        if any(files.values()):
            raise HamguardError("--password-file, --token-file and --tls-ca go with --imap URL.")
        return None, None
    options = {"url": url, **files}
    account = with_overrides(settings, sync={"imap": [options]}).sync.imap[0]
    # A file is read only once: it may be a pipe.
    password = stored_secret(account)
    if password is None and sys.stdin.isatty():
        password = getpass(f"Password for {account.user} on {account.host}: ")
    return account, password


def _sync(site: "Site", sources: "list[Path | ImapAccount]", password: str | None) -> "list[Synced]":
    from rich.markup import escape

    from hamguard_milter.cli.terminal import printable
    from hamguard_milter.feedback.sync import sources as service

    if not sources:
        raise HamguardError(
            "Name a mailbox with --maildir DIR or --imap URL, or under [sync] in the settings."
        )
    with progress_bar() as bar:
        task = bar.add_task("Syncing", total=None)

        def progress(synced: "Synced") -> None:
            account, learned = escape(printable(synced.account)), synced.ham + synced.spam
            bar.update(task, description=f"{account}: {synced.messages:,} messages, {learned:,} learned")

        def waiting() -> None:
            bar.update(task, description="Waiting for another sync")

        def ask(doubt: "Doubt") -> "Answer | None":
            if not sys.stdin.isatty():
                return None
            bar.stop()
            answer = _ask(doubt)
            bar.start()
            return answer

        return service.sync(
            site.recorder,
            site.settings,
            sources,
            password=password,
            progress=progress,
            waiting=waiting,
            ask=ask,
            tell=complain,
        )


def _ask(doubt: "Doubt") -> "Answer | None":
    answers: dict[str, Answer] = {"spam": "spam", "junk": "spam", "ham": "ham", "skip": "skip"}
    complain(f"{doubt.account}: the folder {doubt.folder} may not be good mail: {doubt.reason}.")
    while True:
        # On standard error, since standard output may be JSON.
        print(
            "Learn it as spam or ham, or skip it? Enter decides later: ", end="", file=sys.stderr, flush=True
        )
        typed = sys.stdin.buffer.readline().decode(errors="replace").strip().lower()
        if not typed or typed in answers:
            return answers.get(typed)


def _complain(results: "list[Synced]") -> None:
    for synced in results:
        for problem in synced.problems[:PROBLEMS_SHOWN]:
            complain(f"{synced.account}: {problem}")
        if (more := len(synced.problems) - PROBLEMS_SHOWN) > 0:
            complain(f"{synced.account}: and {more:,} more problems.")
        for notice in synced.notices:
            complain(f"{synced.account}: {notice}")


def _describe(results: "list[Synced]", keep_hours: float) -> None:
    from hamguard_milter.feedback.record import Outcome

    say_table(
        ("Account", "Messages", "Learned ham", "Learned spam", "Waiting", "Unreadable"),
        [(s.account, s.messages, s.ham, s.spam, s.waiting, s.unreadable) for s in results],
    )
    if any(synced.waiting for synced in results):
        say(f"Read mail waits {keep_hours:g} hours (sync.keep_hours) to count as kept.")
    for synced in results:
        if synced.outcomes[Outcome.HELD]:
            say(f"Labels from {synced.account} are held, as many contradict the filter. See hamguard review.")
