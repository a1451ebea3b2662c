"""`hamguard dkim`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hamguard_milter.cli.terminal import AsJson, say, say_json, say_table
from hamguard_milter.home import Home

app = typer.Typer(no_args_is_help=True, help="The keys that sign users' mail.")

Selector = Annotated[str, typer.Option(metavar="NAME", help="The first part of the name of its DNS record.")]


@app.command()
def create(
    domain: str,
    algorithm: Annotated[
        Literal["rsa", "ed25519"], typer.Option(help="Many receivers know only RSA.")
    ] = "rsa",
    selector: Selector = "",
    as_json: AsJson = False,
) -> None:
    """Make a key and print its DNS record. It signs at once, beside any others that the domain has."""
    from hamguard_milter.admin.dkim import create_key

    made = create_key(Home.from_environment(), domain, algorithm, selector)
    if as_json:
        say_json(made)
    else:
        say(f"Made a key for {made.domain}. Add this record to DNS, and then run hamguard doctor:")
        say(made.zone_line)


@app.command("import")
def import_keys(
    paths: Annotated[list[Path], typer.Argument(help="A key, a folder of them, or OpenDKIM's KeyTable.")],
    domain: Annotated[str, typer.Option(metavar="NAME", help="If the file's name does not tell it.")] = "",
    selector: Selector = "",
    as_json: AsJson = False,
) -> None:
    """Take over OpenDKIM's or rspamd's keys. Their DNS records stay as they are."""
    from hamguard_milter.admin.dkim import read_keys, store_keys
    from hamguard_milter.config import load_settings

    home = Home.from_environment()
    own = load_settings(home).policy.own_domains
    stored = store_keys(home, [key for path in paths for key in read_keys(path, domain, selector, own)])
    if as_json:
        say_json(stored)
        return
    for each in stored:
        say(f"Imported the {each.algorithm} key of {each.domain} with the selector {each.selector}.")
    say("hamguard doctor compares them with DNS.")


@app.command("list")
def list_all(as_json: AsJson = False) -> None:
    """List the keys, with their DNS records."""
    from hamguard_milter.admin.dkim import list_keys

    keys = list_keys(Home.from_environment())
    if as_json:
        say_json(keys)
    elif keys:
        say_table(
            ("Domain", "Selector", "Algorithm", "Record"),
            [(k.domain, k.selector, k.algorithm, k.zone_line) for k in keys],
        )
    else:
        say("There are no keys, so no mail is signed.")


@app.command()
def remove(domain: str, selector: str) -> None:
    """Delete a key for good. Leave its record in DNS for a week, for mail that is still on its way."""
    from hamguard_milter.admin.dkim import remove_key

    left = remove_key(Home.from_environment(), domain, selector)
    say("Removed the key." if left else "Removed the key. That domain has no other.")
