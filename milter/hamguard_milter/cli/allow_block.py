"""`hamguard rules`."""

from typing import TYPE_CHECKING, Annotated

import typer

from hamguard_milter.cli.terminal import AsJson, complain, open_site, say, say_json, say_table

if TYPE_CHECKING:
    from hamguard_store.records import RuleKind

app = typer.Typer(no_args_is_help=True, help="Allow or block senders, for the site or for one user.")

Sender = Annotated[str, typer.Argument(help="A From address, or a domain with all below it.")]
User = Annotated[str, typer.Option(metavar="ADDRESS", help="Only for mail to this recipient.")]


@app.command()
def allow(sender: Sender, user: User = "") -> None:
    """Never junk mail from a sender who passes DMARC, DKIM or SPF."""
    _add("allow", sender, user)


@app.command()
def block(sender: Sender, user: User = "") -> None:
    """Always junk mail from a sender."""
    _add("block", sender, user)


@app.command()
def remove(rule: int) -> None:
    """Remove a rule by its number."""
    from hamguard_milter.admin.sender_rules import remove_rule

    site = open_site()
    remove_rule(site.store, rule)
    site.publish()
    say(f"Removed rule {rule}.")


@app.command("list")
def list_all(as_json: AsJson = False) -> None:
    """List the rules."""
    from hamguard_milter.admin.sender_rules import list_rules

    rules = list_rules(open_site().store)
    if as_json:
        say_json(rules)
    else:
        say_table(
            ("Rule", "Kind", "Sender", "For"),
            [(r.id, r.kind, r.sender, r.recipient or "everyone") for r in rules],
        )


def _add(kind: "RuleKind", sender: str, user: str) -> None:
    from hamguard_milter.admin.sender_rules import add_rule

    site = open_site()
    rule = add_rule(site.store, kind, sender, user)
    site.publish()
    say(f"Rule {rule.id}: {kind} {rule.sender} for {rule.recipient or 'everyone'}.")
    if kind == "allow" and not site.settings.policy.authserv_id:
        complain("No sender counts as authenticated, so this rule is idle, until policy.authserv_id is set.")
