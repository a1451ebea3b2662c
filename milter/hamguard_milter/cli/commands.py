"""The list of commands.

Each command imports the service inside its function. `hamguard score` may run once for every message, and
SQLAlchemy, pydantic and scikit-learn each take longer to import than it takes to run.
"""

from typing import Annotated

import typer

from hamguard_milter import __version__
from hamguard_milter.cli import (
    accounts,
    allow_block,
    compare,
    dkim,
    encoder,
    evaluate,
    explain,
    labels,
    mailings,
    messages,
    models,
    operations,
    score,
    serve,
    setup,
    status,
    sync,
    tokens,
)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        print("hamguard", __version__)
        raise typer.Exit


@app.callback()
def _hamguard(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """A spam filter that keeps to a false-positive budget. HAMGUARD_HOME names its state folder."""


app.command()(setup.setup)
app.command()(serve.serve)
app.command("filter")(serve.filter_message)
app.command()(labels.learn)
app.command()(sync.sync)
app.command()(models.retrain)
app.command()(score.score)
app.command()(messages.search)
app.command()(explain.explain)
app.command()(messages.release)
app.command()(messages.recall)
app.command()(evaluate.evaluate)
app.command()(status.status)
app.command()(mailings.report)
app.command()(mailings.digest)
app.command()(labels.review)
app.command()(labels.forget)
app.command()(compare.compare)
app.command()(operations.doctor)
app.command()(operations.backup)
app.command()(operations.restore)
app.command()(operations.move)
app.command()(operations.expire)
app.add_typer(models.app, name="models")
app.add_typer(encoder.app, name="encoder")
app.add_typer(allow_block.app, name="rules")
app.add_typer(accounts.app, name="accounts")
app.add_typer(dkim.app, name="dkim")
app.add_typer(tokens.app, name="token")
app.add_typer(operations.config, name="config")
