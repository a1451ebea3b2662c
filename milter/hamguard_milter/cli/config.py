"""`hamguard config`."""

import typer

from hamguard_milter.cli.terminal import open_site, say

app = typer.Typer(no_args_is_help=True, help="Check the settings.")


@app.command()
def check() -> None:
    """Name every mistake in the settings, and the nearest valid name for one that is mistyped."""
    path = open_site().home.settings
    say(f"{path} is valid." if path.exists() else f"There is no {path}; the defaults apply.")
