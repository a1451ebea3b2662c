"""`hamguard token`."""

from typing import Annotated, Literal

import typer

from hamguard_milter.cli.terminal import AsJson, open_site, say, say_json, say_table, when

app = typer.Typer(no_args_is_help=True, help="Create, list and revoke tokens for the API and the console.")


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="Who or what will use it. Its labels are recorded under this.")],
    role: Annotated[
        Literal["admin", "feedback"], typer.Option(help="A feedback token can only report mail.")
    ] = "admin",
    domain: Annotated[
        str, typer.Option(metavar="NAME", help="For the administrator of one domain, who sees only its mail.")
    ] = "",
) -> None:
    """Print a new token. Only its hash is stored, so it cannot be shown again."""
    from hamguard_milter.admin.status.domain import hosted_domain
    from hamguard_milter.admin.tokens import create_token

    domain = domain and hosted_domain(domain)
    say(create_token(open_site().store, name, "domain" if domain and role == "admin" else role, domain))


@app.command("list")
def list_all(as_json: AsJson = False) -> None:
    """List the tokens."""
    from hamguard_milter.admin.tokens import list_tokens

    tokens = list_tokens(open_site().store)
    if as_json:
        say_json(tokens)
    else:
        rows = [
            (token.id, token.name, f"{token.role} {token.domain}".strip(), when(token.created_at))
            for token in tokens
        ]
        say_table(("Token", "Name", "Role", "Created"), rows)


@app.command()
def revoke(which: Annotated[str, typer.Argument(metavar="NAME|NUMBER")]) -> None:
    """Revoke a token, or all that have a name, and end their console sessions."""
    from hamguard_milter.admin.tokens import revoke_tokens

    count = revoke_tokens(open_site().store, which)
    say(f"Revoked {count} token{'s' * (count != 1)}.")
