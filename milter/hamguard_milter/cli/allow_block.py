"""`hamguard rules`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

import typer

from hamguard_learner.errors import HamguardError
from hamguard_milter.cli.terminal import AsJson, complain, open_site, say, say_json, say_table

if TYPE_CHECKING:
    from hamguard_store.records import RuleKind

app = typer.Typer(
    no_args_is_help=True, help="Allow, block or reject mail, for the site, a domain or one user."
)

Values = list[str] | None
# These are lists so that a second one is refused, and does not silently replace the first.
User = Annotated[
    Values, typer.Option(metavar="ADDRESS", help="Only for mail to this recipient and their aliases.")
]
Domain = Annotated[Values, typer.Option(metavar="NAME", help="Only for mail to this hosted domain.")]


def add(
    context: typer.Context,
    sender: Annotated[
        str,
        typer.Argument(
            help="A From address, a domain with all below it, a pattern with * and ?, or a network."
        ),
    ] = "",
    user: User = None,
    domain: Domain = None,
    network: Annotated[Values, typer.Option(metavar="CIDR", help="The client's address or network.")] = None,
    envelope: Annotated[
        Values, typer.Option(metavar="SENDER", help="The envelope sender; <> for bounces.")
    ] = None,
    list_id: Annotated[Values, typer.Option(metavar="ID", help="The identifier in List-Id.")] = None,
    subject: Annotated[Values, typer.Option(metavar="TEXT", help="Text in the subject.")] = None,
    header: Annotated[Values, typer.Option(metavar="NAME[: TEXT]", help="A header, and text in it.")] = None,
    link: Annotated[Values, typer.Option(metavar="DOMAIN", help="A domain that a link leads to.")] = None,
    attachment: Annotated[
        Values, typer.Option(metavar="TYPE", help="An extension, file name or media type.")
    ] = None,
    signal: Annotated[
        Values, typer.Option(metavar="NAME", help="Such as ip_listed, or 'not authenticated'.")
    ] = None,
    old_filter: Annotated[
        Values, typer.Option(metavar="ham|spam", help="The verdict of the filter before.")
    ] = None,
) -> None:
    from hamguard_milter.admin.sender_rules import add_rule, remarks, why_idle
    from hamguard_milter.rules.terms import CONDITIONS, in_words

    site, conditions = open_site(), {name: context.params[name] or () for name in CONDITIONS}
    kind = cast("RuleKind", context.command.name)
    rule = add_rule(site.store, kind, sender, _owner(user, domain), conditions, logins=site.takes_logins)
    site.publish()
    say(f"Rule {rule.id}: {kind} {in_words(rule)} for {rule.recipient or 'everyone'}.")
    for remark in remarks(rule):
        say(remark)
    if idle := why_idle(rule, site.options):
        complain(idle)


app.command("allow", help="Deliver mail that meets every condition. Its sender must be authenticated.")(add)
app.command("block", help="Junk mail that meets every condition.")(add)
app.command("reject", help="Refuse it during SMTP. Where that would make a bounce, junk it.")(add)


@app.command("import")
def import_file(
    file: Annotated[
        Path, typer.Argument(help="SpamAssassin's lists, an rspamd map, an access table, contacts or a list.")
    ],
    allow: Annotated[
        bool | None, typer.Option("--allow/--block", help="For entries that do not say, nor the file's name.")
    ] = None,
    match: Annotated[
        Literal["sender", "envelope", "network", "link", "list_id", "subject", "attachment"] | None,
        typer.Option(help="What the entries of a map, table or list are compared with."),
    ] = None,
    subdomains: Annotated[
        bool | None,
        typer.Option(help="Whether a sender's domain in a map, table or list covers those below it."),
    ] = None,
    user: User = None,
    domain: Domain = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be imported.")] = False,
) -> None:
    """Read another filter's allow and block lists, and name each line that does not keep its meaning."""
    from hamguard_milter.admin.sender_rules import import_rules, why_idle

    site, owner = open_site(), _owner(user, domain)
    kind: Literal["allow", "block"] | None = None if allow is None else "allow" if allow else "block"
    found = import_rules(
        site.store,
        file,
        kind,
        match,
        owner,
        logins=site.takes_logins,
        own_domains=site.options.checks.own_domains,
        dry_run=dry_run,
        subdomains=subdomains,
    )
    site.publish()
    for each in found.remarks:
        fate = "is carried over with a difference" if each.carried else "is not carried over"
        say(f"Line {each.line.number} {fate}: {each.line.text.strip()[:100]}")
        say(f"  {each.reason}")
    if not found.rules:
        raise HamguardError(f"{file} has no entry that can be imported.")
    allowed = sum(rule.kind == "allow" for rule in found.rules)
    counts = f"{allowed:,} allow and {len(found.rules) - allowed:,} block rules for {owner or 'everyone'}"
    say(f"{'Would import' if dry_run else 'Imported'} {counts}.")
    if found.assumed:
        say(found.assumed)
    if found.known:
        say(f"{found.known:,} of them were there already.")
    if found.replaced:
        say(f"{found.replaced:,} of them replace a rule that said the opposite.")
    for idle in {why_idle(rule, site.options) for rule in found.rules} - {""}:
        complain(f"For some of them: {idle}")


@app.command()
def remove(rule: int) -> None:
    """Remove a rule by its number."""
    from hamguard_milter.admin.sender_rules import remove_rule

    site = open_site()
    remove_rule(site.store, rule)
    site.publish()
    say(f"Removed rule {rule}.")


@app.command("list")
def list_all(
    domain: Annotated[str, typer.Option(metavar="NAME", help="Only those of a domain and its users.")] = "",
    as_json: AsJson = False,
) -> None:
    """List the rules."""
    from hamguard_milter.admin.sender_rules import list_rules
    from hamguard_milter.admin.status.domain import hosted_domain
    from hamguard_milter.rules.terms import in_words

    rules = list_rules(open_site().store, domain and hosted_domain(domain))
    if as_json:
        say_json(rules)
    else:
        rows = [(rule.id, rule.kind, in_words(rule), rule.recipient or "everyone") for rule in rules]
        say_table(("Rule", "Kind", "Matches", "For"), rows)


def _owner(users: Values, domains: Values) -> str:
    (user, *more_users), (domain, *more_domains) = users or [""], domains or [""]
    if more_users or more_domains:
        raise HamguardError("A rule is for one user or one domain. Run the command for each.")
    if user and domain:
        raise HamguardError("Give --user or --domain, not both.")
    return user or (domain and f"@{domain.strip().removeprefix('@')}")
