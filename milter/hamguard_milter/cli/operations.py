"""`hamguard backup`, `restore`, `move`, `expire`, `doctor` and `config`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hamguard_milter.cli.terminal import AsJson, complain, open_site, say, say_json, say_table, served_site

if TYPE_CHECKING:
    from hamguard_milter.admin.doctor.finding import Finding

Force = Annotated[bool, typer.Option("--force", help="Replace a store that has labels.")]

config = typer.Typer(no_args_is_help=True, help="Check the settings.")


@config.command()
def check() -> None:
    """Name every mistake in the settings, and the nearest valid name for one that is mistyped."""
    from hamguard_milter.rules.aliases import entries

    site = open_site()
    for table in site.settings.policy.aliases:
        entries(table)
    path = site.home.settings
    say(f"{path} is valid." if path.exists() else f"There is no {path}; the defaults apply.")


def expire(
    force: Annotated[
        bool, typer.Option("--force", help="Even if the date has jumped and many labels go.")
    ] = False,
) -> None:
    """Delete what has outlived its retention setting, as a running server does every hour."""
    from hamguard_milter.admin import expiry

    expiry.expire_site(served_site(), force=force)
    say("What had expired is deleted.")


def backup(file: Path) -> None:
    """Write a consistent copy of the store to a file. Servers may keep running."""
    from hamguard_milter.admin.backup import back_up

    site = open_site()
    say(f"Wrote {file}: {_contents(back_up(site.store, file, site.home))}.")


def restore(file: Path, force: Force = False) -> None:
    """Replace the store's contents with a backup. Running servers follow."""
    from hamguard_milter.admin import backup

    site = open_site()
    say(f"Restored {_contents(backup.restore(site.store, file, site.home, force=force))}.")
    live = site.publish()
    say(live.lacking or f"Model {live.model_id} is live.")


def move(
    url: Annotated[str, typer.Argument(help="postgresql://USER@HOST/DATABASE, or sqlite:///PATH.")],
    force: Force = False,
) -> None:
    """Copy the store into another database, such as from SQLite to PostgreSQL. Stop the servers first."""
    from hamguard_milter.admin import backup

    site = open_site()
    moved = backup.move(site.store, url, force=force)
    say_table(("Table", "Rows in both"), moved.rows.items())
    if not moved.complete:
        complain("The store was written to during the copy. Stop the servers, and move again with --force.")
        raise typer.Exit(1)
    say()
    say(f"{site.store} is unchanged. To switch, put this in {site.home.settings} and start the servers:")
    say()
    say("[store]")
    say(f'url = "{moved.target}"')
    if ":***@" in moved.target or "?" in url:
        say("# Add the password and the options that you gave.")


def doctor(
    postfix_config: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Postfix's settings, if they are not in the usual place."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check the settings, the disk, the store, the model and the connections, and say how to fix each."""
    from hamguard_milter.admin.doctor.examination import examine

    findings = []
    for finding in examine(postfix_config):
        findings.append(finding)
        if not as_json:
            say_finding(finding)
    if as_json:
        say_json(findings)
    raise typer.Exit(int(any(finding.state == "failed" for finding in findings)))


def say_finding(finding: "Finding") -> None:
    first, *rest = [*finding.message.split("\n"), *([f"Fix: {finding.fix}"] if finding.fix else [])]
    say(f"{finding.state:8}{finding.check:11}{first}")
    for line in rest:
        say(" " * 19 + line.strip())


def _contents(rows: dict[str, int]) -> str:
    return ", ".join(
        f"{rows[table]:,} {table[:-1] if rows[table] == 1 else table}"
        for table in ("labels", "models", "rules", "verdicts")
    )
