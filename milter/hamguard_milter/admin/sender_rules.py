"""Allow and block rules, as an administrator lists and changes them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from ipaddress import ip_network
from pathlib import Path

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError, NotFound
from hamguard_learner.features.signals import Signal
from hamguard_learner.mail.domains import is_public
from hamguard_milter.envelope import domain_of
from hamguard_milter.live.options import Options
from hamguard_milter.rules.importing.entries import Reading, Remark
from hamguard_milter.rules.importing.files import read_rules
from hamguard_milter.rules.parsing import how_read, parse_owner, parse_rule, refuse_encoded_word
from hamguard_milter.rules.terms import IDENTITIES, TEXTS, WILDCARD, in_words
from hamguard_store.database import Store
from hamguard_store.queries.log import copies
from hamguard_store.queries.people import rules
from hamguard_store.queries.site import state
from hamguard_store.records import NewRule, Rule, RuleKind

_VERIFYING = "checks.resolver or policy.authserv_id"
_FROM_VERIFYING = ("spf", "dkim", "dmarc", "arc", Signal.AUTHENTICATED, Signal.FORWARDED, Signal.FORGERY)
_FROM_OWN_DOMAINS = Signal.LOOKALIKE, Signal.SIMILAR_DOMAIN, Signal.UNVERIFIED_OWN


@dataclass(frozen=True)
class Outcome:
    """Of an import."""

    rules: list[NewRule]
    known: int
    """How many of them were stored already."""
    replaced: int
    """Stored rules that said the opposite."""
    remarks: list[Remark]
    assumed: str
    """What the file could not say, and how it was taken."""


@dataclass(frozen=True, slots=True)
class AddedRule(Rule):
    replaced: RuleKind | None
    """The kind of the rule that said the opposite about the same mail, if there was one."""
    outranked_for: list[str] | None
    """The users and domains within its reach whose own rule on this sender says the opposite, and wins."""
    note: str | None
    """How it was read, if what was typed could be meant in two ways."""


def add_rule(
    store: Store,
    kind: RuleKind,
    sender: str,
    recipient: str = "",
    conditions: Mapping[str, Iterable[str]] | None = None,
    *,
    logins: bool = False,
    domain: str = "",
) -> AddedRule:
    """`logins` says that recipients may come without a domain. `domain` confines its administrator."""
    rule = parse_rule(kind, sender, recipient.strip() or (domain and f"@{domain}"), conditions)
    if domain and domain_of(rule.recipient) != domain:
        raise HamguardError(f"You can make rules only for {domain} and the addresses in it.")
    with store.writing() as db:
        _check_owner(db, rule.recipient, logins)
        state.lock(db)
        opposed = rules.opposing(db, rule)
        added = rules.add(db, rule, store.now())
    replaced = next((each.kind for each in opposed if each.recipient == rule.recipient), None)
    narrower = [each.recipient for each in opposed if _is_within(each.recipient, rule.recipient)]
    note = " ".join(how_read(kind, sender, conditions or {}))
    return AddedRule(**asdict(added), replaced=replaced, outranked_for=narrower or None, note=note or None)


def describe(rule: AddedRule, options: Options) -> str:
    added = f"Added a rule that {rule.kind}s {in_words(rule)} for {rule.recipient or 'everyone'}."
    return " ".join([added, *remarks(rule), why_idle(rule, options)]).strip()


def remarks(rule: AddedRule) -> Iterator[str]:
    if rule.note:
        yield rule.note
    if rule.replaced:
        yield f"It replaces the rule that {rule.replaced}ed the same mail."
    if names := rule.outranked_for:
        more = f" and {len(names) - 1:,} more" if names[1:] else ""
        yield f"For {names[0]}{more}, a rule of their own says the opposite, and wins."


def import_rules(
    store: Store,
    path: Path,
    kind: RuleKind | None,
    match: str | None,
    recipient: str,
    *,
    logins: bool,
    dry_run: bool,
    own_domains: Collection[str] = (),
    subdomains: bool | None = None,
) -> Outcome:
    """In one transaction. Importing a file again changes nothing."""
    owner = parse_owner(recipient)
    with store.reading() as db:
        _check_owner(db, owner, logins)
        stored = {in_words(each): each.kind for each in rules.all_rules(db) if each.recipient == owner}
    found = read_rules(path, Reading(kind, match, subdomains), owner, own_domains)
    changed = {key: rule for key, rule in found.rules.items() if stored.get(key) != rule.kind}
    if changed and not dry_run:
        with store.writing() as db:
            rules.add_all(db, list(changed.values()), store.now())
    read = list(found.rules.values())
    return Outcome(read, len(read) - len(changed), len(changed.keys() & stored), found.remarks, found.assumed)


def remove_rule(store: Store, rule_id: int, domain: str = "", kind: RuleKind | None = None) -> None:
    """With a kind, not if the opposite rule has since taken its place and its number."""
    with store.writing() as db:
        if not rules.remove(db, rule_id, domain, kind):
            raise NotFound(f"There is no {f'{kind} ' if kind else ''}rule {rule_id}.")


def list_rules(store: Store, domain: str = "") -> list[Rule]:
    with store.reading() as db:
        return rules.all_rules(db, domain)


def newest_rules(store: Store, domain: str, containing: str, limit: int) -> tuple[list[Rule], int]:
    with store.reading() as db:
        return rules.newest(db, domain, containing.strip().lower(), limit)


def ruled_address(sender: str) -> str:
    """A sender as a rule on that address alone has it. Empty if no rule can."""
    with suppress(HamguardError):
        if "@" in sender[1:] and not WILDCARD.search(sender):
            return parse_rule("block", sender, "").sender
    return ""


def dead_rules(store: Store, *, logins: bool) -> dict[int, str]:
    """Why each can never match, of the rules that an earlier release accepted."""
    dead = {}
    with store.reading() as db:
        for rule in rules.all_rules(db):
            try:
                _check_stored(rule)
                _check_owner(db, rule.recipient, logins)
            except HamguardError as error:
                dead[rule.id] = str(error)
    return dead


def why_idle(rule: NewRule, options: Options) -> str:
    """What the settings lack for a rule to match. It is stored all the same, as they may change."""
    checks, networks = options.checks, list(map(ip_network, rule.conditions.get("network", ())))
    for relays in map(ip_network, checks.trusted_relays):
        if any(each[0] in relays and each[-1] in relays for each in networks):
            return (
                f"This rule is idle while {relays} is in checks.trusted_relays: rules see the client behind."
            )
    lacking: dict[str, str] = {
        Signal.IP_LISTED: "" if checks.resolver and checks.ip_lists else "checks.ip_lists",
        Signal.DOMAIN_LISTED: "" if checks.resolver and checks.domain_lists else "checks.domain_lists",
        Signal.WEAK_LISTING: "" if checks.resolver and checks.domain_lists else "checks.domain_lists",
        Signal.NO_REVERSE_DNS: "" if checks.resolver else "checks.resolver",
        **dict.fromkeys([Signal.VIRUS, Signal.SPAM_SIGNATURE], "" if checks.clamd else "checks.clamd"),
        **dict.fromkeys(_FROM_OWN_DOMAINS, "" if checks.own_domains else "policy.own_domains"),
        **dict.fromkeys(_FROM_VERIFYING, "" if options.verifies_senders else _VERIFYING),
    }
    for signal in rule.conditions.get("signal", ()):
        if setting := next((each for name, each in lacking.items() if name in signal and each), ""):
            return f"No mail has that signal, so this rule is idle, until {setting} is set."
    claims = rule.sender or not rule.conditions.keys().isdisjoint(IDENTITIES)
    if rule.kind == "allow" and claims and not (networks or options.verifies_senders):
        return f"No sender counts as authenticated, so this rule is idle, until {_VERIFYING} is set."
    return ""


def _check_stored(rule: Rule) -> None:
    if rule.sender and parse_rule(rule.kind, rule.sender, rule.recipient).conditions:
        raise HamguardError(f"{rule.sender} is stored as a domain. Add the rule again.")
    if any(each.startswith("mailto:") for each in (rule.sender, *rule.conditions.get("envelope", ()))):
        raise HamguardError("No address begins with mailto:. Add the rule again.")
    for name in TEXTS:
        for text in rule.conditions.get(name, ()):
            refuse_encoded_word(text)
    for name in rule.conditions.keys() & {"envelope", "list_id", "attachment"}:
        parse_rule(rule.kind, "", "", {name: rule.conditions[name]})


def _is_within(owner: str, wider: str) -> bool:
    return owner != wider and wider in ("", f"@{domain_of(owner)}")


def _check_owner(db: Connection, owner: str, logins: bool) -> None:
    """Only spamd's clients and `hamguard filter` can name a recipient by a login."""
    if not owner or "@" in owner or copies.is_recipient(db, owner):
        return
    if "." in owner and (
        is_public(owner) or owner.endswith((".example", ".test", ".local", ".lan")) or not logins
    ):
        raise HamguardError(
            f"{owner!a} is not an address. For all of a domain, use --domain or write @{owner}."
        )
    if not logins:
        raise HamguardError(
            f"{owner!a} has no domain, and no mail has come for that name. Write the whole address, as in "
            f"{owner}@example.com."
        )
