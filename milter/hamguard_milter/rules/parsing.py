"""From a rule as somebody typed it to the one that is stored.

One that could never match, or would not match what was typed, is refused.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from ipaddress import ip_network
from itertools import combinations
from urllib.parse import unquote

from hamguard_learner.errors import HamguardError
from hamguard_learner.features.signals import YES_OR_NO, Signal
from hamguard_learner.labels import parse_label
from hamguard_milter.envelope import in_ascii, parse_domain
from hamguard_milter.rules.facts import BOUNCE, folded, list_id
from hamguard_milter.rules.regexes import REGEX, globs, on_sender
from hamguard_milter.rules.terms import CONDITIONS, END, LITERAL, START, TEXTS, WILDCARD
from hamguard_store.records import Conditions, NewRule, RuleKind

MAX_PATTERN, MAX_ALL = 320, 1000
"""Characters of one condition, and of all of a rule's with those outside ASCII counted as six."""

_REPEATABLE = "subject", "header", "link", "attachment", "signal"
_LOCAL = r'(?:"[^\s@<>"]{1,62}"|(?![‘“„«])[^\s@<>,;:"]{1,64})'
_HOST = r"(?:[\w*?-]{1,63}(?:\.[\w*?-]{1,63}){1,16}|[\w-]*[*?][\w*?-]*)"
_SENDER, _USER = re.compile(f"(?:{_LOCAL}@)?{_HOST}"), re.compile(r"[^\s@<>*?,;]{1,64}(?:@[\w.-]{1,253})?")
_NUMERIC = re.compile(r"[\d.*?]*\d[\d.*?]*(?:/\d+)?|\[?[0-9a-f]*:[0-9a-f:.]*\]?(?:/\d+)?")
_REGEX_IN_NAME = re.compile(r"^/|^\.\*|\.\+|\$$|[\^\[\]()|\\]")
_REGEX_IN_TEXT = re.compile(r"^/.+/[a-z]{0,4}$|^\^.|.\.\*|\w\|\w|(?<![\w:\\])\\[bdsw]|\\[dsw][+*]|\(\?i\)")
_REGEX_OR_TEXT = re.compile(r"\w\$$|\.\+|\\\.|\[\w-\w")
"""A price can end in US$, so these are accepted as text."""
_ENCODED_WORD = re.compile(r"(?i)(?<!\w)=[?？][\w*]|(?:-\w|\d)[?？][bq][?？]")
_SIGN_ITSELF = re.compile(r"\\[*?]|\*{2,}")
_STAR_BEFORE_DOMAIN = re.compile(r"\*[\w-]+\.[\w.-]+")
_QUOTES = "\"'`‘’“”„«»"
_MEDIA_TYPE = re.compile(
    r"(?:application|audio|font|image|message|model|multipart|text|video|x-[\w-]+|\w*[*?][\w*?]*)/[\w.+*?-]+"
)
_SEVERAL_FILES = re.compile(r"[,;]|\.[a-z0-9]?[a-z][a-z0-9*?]*(?: |[+&]\*?\.)|\s\.\w+$|^\w+(?:[ +&]+\w+)+$")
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
    sender = _without_regex("sender", sender.strip()).lower()
    if _NUMERIC.fullmatch(sender):
        sender, given["network"] = "", [sender, *given.get("network", ())]
    if "attachment" in given and re.fullmatch(r"\*?\.\w+", sender):
        # This is how a shell passes on `--attachment .docm .xlsm`.
        raise HamguardError(
            f"{sender[:80]!a} stands where the sender does. For two extensions, make a rule for each. "
            f"For senders under that suffix, write *@*{sender.lstrip('*')[:80]}."
        )
    if kind == "allow" and _STAR_BEFORE_DOMAIN.fullmatch(sender):
        # As a wildcard, the star in *example.com would also let evilexample.com in.
        sender = sender[1:]
    parsed = {name: _condition(name, values) for name, values in given.items()}
    rule = NewRule(kind, _sender(sender) if sender or not parsed else "", parse_owner(recipient), parsed)
    _check_together(rule.kind, rule.sender, parsed)
    return rule


def how_read(kind: RuleKind, sender: str, conditions: Mapping[str, Iterable[str]]) -> Iterator[str]:
    """Where an accepted rule could have been meant in two ways, which was taken."""
    sender = sender.strip()
    if kind == "allow" and _STAR_BEFORE_DOMAIN.fullmatch(sender):
        yield f"The star is dropped, as it would also let in evil{sender[1:]}."
    elif "@" not in sender and WILDCARD.search(sender) and not REGEX.fullmatch(sender):
        yield "A pattern with no @ is compared with the sender's domain."
    for typed in filter(_NUMERIC.fullmatch, map(str.lower, [sender, *conditions.get("network", ())])):
        if "/" in typed and not _network(typed).startswith(typed.strip("[").partition("/")[0].strip("]")):
            yield f"{typed} is read as all of {_network(typed)}."
    texts = [*conditions.get("subject", ())]
    texts += [_name_and_text(each)[1] for each in conditions.get("header", ())]
    texts = [each for each in texts if each.strip() and not REGEX.fullmatch(each.strip())]
    if any(each != each.strip() for each in texts):
        yield "A space before or after the text must match too, and a subject or header has none at its ends."
    texts = [each.strip() for each in texts]
    if any(map(_REGEX_OR_TEXT.search, texts)):
        yield "Signs such as $ and [ stand for themselves. Write a regular expression as /invoice$/."
    if any(WILDCARD.search(_SIGN_ITSELF.sub("", each)) for each in texts):
        yield r"Here * stands for any text and ? for any character. For the sign itself, write \* or \?."
    if any(each[0] in _QUOTES and each[-1] in _QUOTES for each in texts):
        yield "The quotation marks are part of the text that must match."
    if len(list(conditions.get("attachment", ()))) > 1:
        yield "A message must have all of these attachments. For any one of them, make a rule for each."


def text_pattern(glob: str) -> str:
    """What is stored for a glob that is compared with all of a text."""
    refuse_encoded_word(glob)
    pieces = re.split(r"([*?]+)", glob)
    # The bars keep a space at the end of a piece.
    pieces[::2] = [folded(f"|{each}|")[1:-1] for each in pieces[::2]]
    pattern = re.sub(r"\*+", "*", f"{START}{''.join(pieces)}{END}")
    pattern = pattern.removeprefix(f"{START}*").removesuffix(f"*{END}")
    if not pattern.strip(f"*? {START}{END}"):
        raise HamguardError(r"That text would match every message. For a * or ? itself, write \* or \?.")
    if len(pattern) > MAX_PATTERN:
        raise HamguardError(f"A condition has up to {MAX_PATTERN} characters.")
    return pattern


def refuse_encoded_word(pattern: str) -> None:
    if _ENCODED_WORD.search(pattern):
        raise HamguardError(
            "Text is compared after it is decoded, so an encoded word such as =?big5? never matches. "
            "Give the text as a reader sees it."
        )


def parse_owner(text: str) -> str:
    """A user, one of their addresses with an extension, @ and a domain, or nothing for the whole site."""
    owner = text.strip().lower().removeprefix("mailto:").removeprefix("*" if "@" in text else "")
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
    # A text keeps its case until it is folded, because \S is not \s.
    typed = [each if name in TEXTS else _without_regex(name, each.strip()).lower() for each in values]
    parsed = sorted(set(map(_PARSERS[name], typed)))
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


def _without_regex(name: str, text: str) -> str:
    if not (regex := REGEX.fullmatch(text)):
        return text
    found = globs(regex, name)
    if name in ("sender", "envelope"):
        found = [each for glob in found for each in on_sender(glob)]
    if len(found) != 1:
        raise HamguardError(
            f"That regular expression needs a rule for each of {', '.join(found)[:200]!a}. "
            "`hamguard rules import` makes them."
        )
    return found[0]


def _sender(text: str) -> str:
    if text.startswith("mailto:"):
        # RFC 6068: the address is percent-encoded, and fields such as the subject can follow it.
        text = unquote(re.sub(r"\?\w+=.*", "", text.removeprefix("mailto:"))).strip().lower()
    _refuse_regex(_REGEX_IN_NAME.search(text), text)
    if re.search(r"^%|%@", text):
        raise HamguardError(f"In {text[:80]!a}, % is no wildcard. Write * for any text.")
    pattern = re.sub(r"^\*?@", "", text).removesuffix(".")
    pattern = "*" * pattern.startswith(".") + pattern + "*" * pattern.endswith("@")
    host = pattern.rpartition("@")[2]
    if not (_SENDER.fullmatch(pattern) and pattern.isprintable() and pattern.strip("*?@.")):
        raise HamguardError(
            f"{text[:80]!a} is neither an address nor a domain, nor a pattern such as *@*.ru."
            + _advice_on_sender(text[:80])
        )
    if re.fullmatch(r"[\d.-]+", pattern):
        raise HamguardError(f"{text[:80]!a} is no domain. Write a range as a network, such as 192.0.2.0/24.")
    _refuse_wildcard_in_idn(host)
    return in_ascii(f"*@{pattern}" if WILDCARD.search(pattern) and "@" not in pattern else pattern)


def _advice_on_sender(text: str) -> str:
    if re.fullmatch(r"[a-z][a-z0-9-]*", text):
        # amazon, info and news are all top-level domains, so a word alone could be meant in three ways.
        return f" Write .{text} for a suffix, {text}@ for a name, or *{text}* for part of a domain."
    return " Give one, with no name, brackets or quotes." if re.search(r"[\s,;<\"]", text) else ""


def _network(text: str) -> str:
    with suppress(ValueError):
        network = ip_network(re.sub(r"[\[\]]", "", text), strict=False)
        if mapped := getattr(network.network_address, "ipv4_mapped", None):
            network = ip_network((mapped, network.prefixlen - 96))
        if network.is_loopback:
            raise HamguardError(f"{network} is this machine. Rules see the client that came before it.")
        return str(network)
    raise HamguardError(f"{text[:80]!a} is not an IP address or a network, such as 192.0.2.0/24.")


def _envelope(text: str) -> str:
    return text if text == BOUNCE else _sender(text)


def _list_id(text: str) -> str:
    identifier = list_id(text)
    is_one = re.fullmatch(r"[^<>]*<[^<>]*>|[^<>]*", text) and not re.search(r"[,;:\"\\|]|^['`]", identifier)
    if not (is_one and re.fullmatch(r"[!-?A-~]+", identifier) and identifier.strip("*?")):
        raise HamguardError(f"{text[:80]!a} is not one List-Id, such as users.lists.example.org.")
    _refuse_regex(_REGEX_IN_NAME.search(identifier), text)
    return identifier


def _text(text: str) -> str:
    if REGEX.fullmatch(text.strip()):
        return text_pattern(_without_regex("subject", text.strip()))
    # As wildcards, stars in a row would say no more than one does. So ***SPAM*** means the stars.
    glob = _SIGN_ITSELF.sub(lambda signs: signs[0].removeprefix("\\").translate(LITERAL), text)
    _refuse_regex(_REGEX_IN_TEXT.search(glob.strip()), text)
    return text_pattern(f"*{glob}*")


def _name_and_text(header: str) -> tuple[str, str]:
    name, _, text = header.partition(":")
    return name.strip(), re.sub(r"^\s", "", text)


def _header(text: str) -> str:
    name, value = _name_and_text(text)
    if not (name.isascii() and _HEADER_NAME.fullmatch(name := name.lower())):
        raise HamguardError(f"{text[:80]!a} is not a header's name, or a name, a colon and some text.")
    return name if value.strip() in ("", "*") else f"{name}: {_text(value)}"


def _link(text: str) -> str:
    host = re.sub(r"^\w+://|[/.]$", "", text)
    host = "*" * host.startswith(".") + host
    has_query = "://" in text and "?" in host
    if has_query or not (re.fullmatch(_HOST, host) and host.strip("*?.")):
        raise HamguardError(
            f"{text[:80]!a} is not one domain. A link is matched by its host, and not its path."
        )
    _refuse_wildcard_in_idn(host)
    return in_ascii(host)


def _attachment(text: str) -> str:
    _refuse_regex(re.search(r"^/|^\.\*|\\|\||\$$|\.\w*[\[({][^.]*$", text), text)
    is_wrapped = text[0] in _QUOTES and text[-1] in _QUOTES
    # Names are compared without their folders, so only a media type has a slash.
    is_path = "/" in text and not _MEDIA_TYPE.fullmatch(text)
    if _SEVERAL_FILES.search(text) or is_wrapped or is_path or not text.isprintable():
        raise HamguardError(
            f"{text[:80]!a} is not one extension, file name or media type. Make a rule for each, with no "
            "quotes. In a file's name, ? can stand for a space or a comma."
        )
    is_extension = re.fullmatch(r"\.[\w.*?-]+|\w+|tar\.\w+", text)
    return f"*.{text.lstrip('.')}" if is_extension else text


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
