"""`hamguard accounts`."""

from typing import Annotated

import typer

from hamguard_milter.cli.terminal import AsJson, say, say_json, say_table, served_site, when

app = typer.Typer(no_args_is_help=True, help="Accounts whose sending is paused.")


@app.command("list")
def list_all(
    domain: Annotated[str, typer.Option(metavar="NAME", help="Only those of a hosted domain.")] = "",
    as_json: AsJson = False,
) -> None:
    """List the accounts that are paused, each with its last messages."""
    from hamguard_milter.admin.accounts import list_accounts
    from hamguard_milter.admin.status.domain import hosted_domain

    found = list_accounts(served_site(), domain and hosted_domain(domain))
    if as_json:
        say_json(found)
        return
    for account in found:
        say(account.in_words)
        say_table(
            ("Sent", "Id", "Verdict", "Recipients", "Client", "Subject"),
            [
                (
                    when(each.at),
                    each.id,
                    "spam" if each.spam else "ham",
                    each.recipients,
                    each.client_address,
                    each.subject,
                )
                for each in account.messages
            ],
        )
    if not found:
        say("No account is paused.")


@app.command()
def resume(name: str) -> None:
    """Let an account send again. Its counts start afresh."""
    from hamguard_milter.admin import accounts

    say(accounts.resume(served_site(), name))
