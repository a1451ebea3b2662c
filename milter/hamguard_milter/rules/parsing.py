"""From a rule as somebody typed it to the one that is stored. One that could never match is refused."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from ipaddress import ip_network
from itertools import combinations

from hamguard_learner.errors import HamguardError
from hamguard_learner.features.signals import YES_OR_NO, Signal
from hamguard_learner.labels import parse_label
from hamguard_milter.envelope import in_ascii, mailbox, parse_domain
from hamguard_milter.rules.facts import BOUNCE, folded, list_id
from hamguard_milter.rules.terms import CONDITIONS, WILDCARD
from hamguard_store.records import Conditions, NewRule, RuleKind

MAX_PATTERN, MAX_ALL = 320, 1000
"""Characters of one condition, and of all of a rule's with those outside ASCII counted as six."""

_REPEATABLE = "subject", "header", "link", "attachment", "signal"
_LOCAL = r"[^\s@<>]{1,64}"
_HOST = r"(?:[\w*?-]{1,63}(?:\.[\w*?-]{1,63}){1,16}|[\w?-]*\*[\w*?-]*)"
_SENDER, _USER = re.compile(f"(?:{_LOCAL}@)?{_HOST}"), re.compile(r"[^\s@<>*?,;]{1,64}(?:@[\w.-]{1,253})?")
_NUMERIC = re.compile(r"[\d.*?]*\d[\d.*?]*(?:/\d+)?|\[?[0-9a-f]*:[0-9a-f:.]*\]?(?:/\d+)?")
_REGEX_IN_NAME = re.compile(r"^/|^\.\*|\.\+|\$$|[\^\[\]()|\\]")
_REGEX_IN_TEXT = re.compile(r"/.+/[a-z]{0,4}|\^.+|.+\.\*.*")
_HEADER_NAME = re.compile(r"[a-z0-9][\w.-]{0,99}")
_EVERYONE = "everyone", "everybody", "all", "any", "anyone", "*"
_UNVERIFIED = f"not {Signal.AUTHENTICATED}", Signal.DMARC_FAIL, Signal.DMARC_REJECT, Signal.FORGERY
_EXCLUSIVE = [
    *({name, f"not {name}"} for name in YES_OR_NO),
    *({f"{method}_pass", f"{method}_fail"} for method in ("spf", "dkim", "dmarc")),
    *({Signal.AUTHENTICATED.value, each} for each in _UNVERIFIED),
]


def parse_rule(
    kind: RuleKind, sender: str, recipient: str = "", conditions: Mapping[str, Iterable[str]] | None = None
) -> NewRule:
    given = {name: list(values) for name, values in (conditions or {}).items() if values}
    sender = sender.strip().lower()
    if _NUMERIC.fullmatch(sender):
        sender, given["network"] = "", [sender, *given.get("network", ())]
    if kind == "allow":
        # As a wildcard, the star in *example.com would also let evilexample.com in.
        sender = re.sub(r"^\*(?=[\w-]+\.[\w.-]+$)", "", sender)
    parsed = {name: _condition(name, values) for name, values in given.items()}
    rule = NewRule(kind, _sender(sender) if sender or not parsed else "", parse_owner(recipient), parsed)
    _check_together(rule.kind, rule.sender, parsed)
    return rule


def parse_owner(text: str) -> str:
    """A user, @ and a domain, or nothing for the whole site."""
    owner = mailbox(text).removeprefix("*") if "@" in text else mailbox(text)
    if owner in _EVERYONE:
        raise HamguardError(f"{owner!a} is nobody's address. For everyone, name no recipient.")
    if owner.startswith("@"):
        try:
            return f"@{parse_domain(owner)}"
        except ValueError as error:
            raise HamguardError(f"{error}.") from None
    if owner and not (_USER.fullmatch(owner) and owner.isprintable()):
        raise HamguardError(f"{owner[:80]!a} is not a recipient's address.")
    return owner


def _condition(name: str, values: list[str]) -> list[str]:
    if name not in CONDITIONS:
        raise HamguardError(f"There is no condition {name[:40]!a}. There are {', '.join(CONDITIONS)}.")
    if any(not value.strip() or len(value) > MAX_PATTERN for value in values):
        raise HamguardError(f"A condition has from 1 to {MAX_PATTERN} characters, and {name} does not.")
    parsed = sorted({_PARSERS[name](value.strip().lower()) for value in values})
    if len(parsed) > 1 and name not in _REPEATABLE:
        raise HamguardError(f"A message has one {name}, and all conditions must hold. Make a rule for each.")
    return parsed


def _check_together(kind: RuleKind, sender: str, conditions: Conditions) -> None:
    if len(ascii([sender, conditions])) > MAX_ALL:
        raise HamguardError(f"A rule's conditions can have up to {MAX_ALL:,} characters together.")
    signals = conditions.get("signal", ())
    for one, other in combinations(signals, 2):
        if {one, other} in _EXCLUSIVE:
            raise HamguardError(f"No message has both {one} and {other}.")
    by_sender_alone = (
        kind == "allow" and sender and conditions.keys().isdisjoint(("network", "envelope", "list_id"))
    )
    if by_sender_alone and (unverified := next((each for each in signals if each in _UNVERIFIED), None)):
        raise HamguardError(
            f"An allowed sender must be authenticated, and mail with {unverified} is not. Name its network."
        )


def _sender(text: str) -> str:
    _refuse_regex(_REGEX_IN_NAME.search(text), text)
    pattern = re.sub(r"^\*?@", "", text).removesuffix(".")
    pattern = "*" * pattern.startswith(".") + pattern + "*" * pattern.endswith("@")
    host = pattern.rpartition("@")[2]
    if not (_SENDER.fullmatch(pattern) and pattern.isprintable() and pattern.strip("*?@.")):
        raise HamguardError(
            f"{text[:80]!a} is neither an address nor a domain, nor a pattern such as *@*.ru."
        )
    _refuse_wildcard_in_idn(host)
    return in_ascii(f"*@{pattern}" if WILDCARD.search(pattern) and "@" not in pattern else pattern)


def _network(text: str) -> str:
    with suppress(ValueError):
        network = ip_network(re.sub(r"[\[\]]", "", text), strict=False)
        if network.is_loopback:
            raise HamguardError(f"{network} is this machine. Rules see the client that came before it.")
        return str(network)
    raise HamguardError(f"{text[:80]!a} is not an IP address or a network, such as 192.0.2.0/24.")


def _envelope(text: str) -> str:
    return text if text == BOUNCE else _sender(text)


def _list_id(text: str) -> str:
    if not re.fullmatch(r"[!-?A-~]+", identifier := list_id(text)) or not identifier.strip("*?"):
        raise HamguardError(f"{text[:80]!a} is not a List-Id, such as users.lists.example.org.")
    return identifier


def _text(text: str) -> str:
    _refuse_regex(_REGEX_IN_TEXT.fullmatch(text), text)
    if not (words := folded(text).strip("* ")):
        raise HamguardError(f"{text[:80]!a} would match every message.")
    return words


def _header(text: str) -> str:
    name, _, value = (part.strip() for part in text.partition(":"))
    if not (name.isascii() and _HEADER_NAME.fullmatch(name)):
        raise HamguardError(f"{text[:80]!a} is not a header's name, or a name, a colon and some text.")
    return f"{name}: {_text(value)}" if value.strip("*") else name


def _link(text: str) -> str:
    host = re.sub(r"^\w+://|[/.]$", "", text)
    host = "*" * host.startswith(".") + host
    if not (re.fullmatch(_HOST, host) and host.strip("*?.")):
        raise HamguardError(
            f"{text[:80]!a} is not a domain. A link is matched by its host, and not its path."
        )
    _refuse_wildcard_in_idn(host)
    return in_ascii(host)


def _attachment(text: str) -> str:
    _refuse_regex(re.search(r"^/|\\|\||\$$", text), text)
    if re.search(r"[,;]", text) or not text.isprintable():
        raise HamguardError(
            f"{text[:80]!a} is not one extension, file name or media type. Make a rule for each."
        )
    return f"*.{text.lstrip('.')}" if re.fullmatch(r"\.[\w.]+|\w+", text) else text


def _signal(text: str) -> str:
    name, negations = re.subn(r"^(?:not[ _-]+|! *)", "", text)
    if (name := name.removeprefix("hg_")) not in YES_OR_NO:
        nearest = get_close_matches(name, YES_OR_NO, 1, 0)[0]
        raise HamguardError(f"There is no signal {name[:40]!a}. Did you mean {nearest}?")
    return "not " * negations + name


def _old_filter(text: str) -> str:
    if label := parse_label(text):
        return label
    raise HamguardError(f"The old filter's verdict is ham or spam, not {text[:40]!a}.")


def _refuse_regex(sign: object, text: str) -> None:
    if sign:
        raise HamguardError(f"{text[:80]!a} looks like a regular expression. A pattern has only * and ?.")


def _refuse_wildcard_in_idn(host: str) -> None:
    if any(WILDCARD.search(label) and not label.isascii() for label in host.split(".")):
        raise HamguardError(
            f"In {host[:80]!a}, a part with letters outside ASCII cannot have a wildcard too."
        )


_PARSERS: Mapping[str, Callable[[str], str]] = {
    "network": _network,
    "envelope": _envelope,
    "list_id": _list_id,
    "subject": _text,
    "header": _header,
    "link": _link,
    "attachment": _attachment,
    "signal": _signal,
    "old_filter": _old_filter,
}
