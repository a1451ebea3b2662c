"""The welcome and block lists of Mail::SpamAssassin::Conf, and the conditions around them."""

import re
from collections.abc import Iterator, Sequence

from hamguard_learner.errors import HamguardError
from hamguard_learner.features.signals import Signal
from hamguard_learner.mail.domains import registered_domain
from hamguard_milter.rules.importing.entries import ADDRESSES, Entry, Found, Line, Remark, network_in
from hamguard_milter.rules.regexes import on_address
from hamguard_store.records import RuleKind

_COMMENT = re.compile(r"(?<!\\)#.*")
_LIST = re.compile(r"(def_)?(un)?(?:(white|welcome)|black|block)list_(\w+)")
_ONLY_HERE = re.compile(
    r"(?i)\s*(?:(?:def[_-])?(?:un)?(?:white|welcome|black|block)list[_-][\w-]+|(?:en|de)list_\w+"
    r"|(?:all|more)_spam_to|required_(?:score|hits)|ifplugin|loadplugin|(?:trusted|internal)_networks)\s+\S"
)
_SETTING = re.compile(r"\s*(?:[A-Za-z][\w-]*(?:[\s(#]|$)|#|$)")
_EXEMPTING = re.compile(r"(?:white|welcome)list_to|(?:all|more)_spam_to")
_SYNONYMS = (
    (re.compile(r"(?i)^enlist_addrlist\s+\(([a-z]+list_from)\)"), r"\1"),
    (re.compile(r"(?i)^enlist_uri_host\s+\((white|welcome|black|block)\)"), r"\1list_uri_host"),
    (re.compile(r"(?i)^delist_uri_host\s+\((white|welcome|black|block)\)"), r"un\1list_uri_host"),
)
_LIST_PLUGIN = re.compile(
    r"plugin\(?Mail::SpamAssassin::Plugin::(?:SPF|DKIM|WLBLEval|W(?:hite|elcome)ListSubject)"
)
"""A stock installation loads these, and the lists do nothing without them."""
_PAIRS = "from_rcvd", "from_dkim"

_Lists = dict[tuple[RuleKind, str, str], list[Entry | Remark]]
"""By kind, list and entry as written, which is how a later line takes one back."""


def recognises(lines: Sequence[Line]) -> bool:
    return any(_ONLY_HERE.match(line.text) for line in lines)


def read(lines: Sequence[Line], foreign: list[Line]) -> Found:
    """Lines that are no settings go to `foreign`, as lists are sometimes joined into one file."""
    lists: _Lists = {}
    for each in _in_force(lines):
        if isinstance(each, Remark):
            yield each
        elif not _SETTING.match(each.text):
            foreign.append(each)
        else:
            try:
                yield from _apply(each, lists)
            except HamguardError as error:
                yield Remark(each, str(error))
    for found in lists.values():
        yield from found


def _in_force(lines: Sequence[Line]) -> Iterator[Line | Remark]:
    # For each open `if`: its line, and whether the branch counts, or None if the file cannot tell.
    branches: list[tuple[int, bool | None]] = []
    for line in lines:
        text = _COMMENT.sub("", line.text).strip()
        if condition := re.match(r"(?i)if(?=plugin\s|[\s(])(.*)", text):
            branches.append((line.number, _truth(condition[1])))
            if _LIST_PLUGIN.search("".join(text.split())):
                yield Remark(line, "The plugin is taken to be loaded, as it is by default.", carried=True)
        elif branches and text.lower() == "endif":
            branches.pop()
        elif branches and text.lower() == "else":
            number, holds = branches.pop()
            branches.append((number, None if holds is None else not holds))
        elif text:
            why = _why_not(branches)
            yield Remark(line, why) if why else line


def _truth(condition: str) -> bool | None:
    parts = re.fullmatch(r"([!(]*+)([^)]*)\)*", "".join(condition.split()))
    if parts and (parts[2].isdecimal() or _LIST_PLUGIN.fullmatch(parts[2])):
        return bool(parts[2].strip("0")) != bool(parts[1].count("!") % 2)
    return None


def _why_not(branches: list[tuple[int, bool | None]]) -> str:
    for number, holds in branches:
        if holds is False:
            return f"The condition on line {number} switches it off."
        if holds is None:
            return f"It depends on the condition on line {number}. If that holds, import it from outside it."
    return ""


def _apply(line: Line, lists: _Lists) -> Iterator[Remark]:
    text = _COMMENT.sub("", line.text).replace(r"\#", "#").strip()
    for synonym, name in _SYNONYMS:
        text = synonym.sub(name, text)
    setting, *words = text.lower().split()
    setting = setting.replace("-", "_")
    if not (directive := _LIST.fullmatch(setting)) or _EXEMPTING.fullmatch(setting):
        raise HamguardError(_advice(setting))
    is_default, withdraws, allows, name = directive.groups()
    kind: RuleKind = "allow" if allows else "block"
    if not words or name not in ("from", "auth", "from_spf", "subject", "uri_host", *_PAIRS):
        raise HamguardError("No rule does what this entry does.")
    for entry in [" ".join(words)] if name in ("subject", *_PAIRS) else words:
        if not withdraws:
            lists.setdefault((kind, name, entry), list(_entries(line, kind, name, entry)))
        elif lists.pop((kind, name, entry), None) is None:
            yield Remark(line, f"It takes back {entry[:80]!a}, which is not in that list in this file.")
    if is_default:
        yield Remark(line, "A def_ entry only lowered the score. A rule decides.", carried=True)


def _advice(setting: str) -> str:
    if _EXEMPTING.fullmatch(setting):
        return "Name this recipient in policy.exempt."
    if setting == "include":
        return "Import that file too."
    if setting == "delist_uri_host":
        return "It names no list, so the host's rule stays. Remove that rule."
    return "It is not an entry of an allow or block list."


def _entries(line: Line, kind: RuleKind, name: str, entry: str) -> Found:
    if name == "subject":
        yield Entry(line, kind, "subject", f"*{entry}*", is_glob=True, overlap="cancel")
        if "**" in entry or "\\" in entry:
            why = r"As in SpamAssassin, each * stands for any text. For stars, add the rule with --subject."
            yield Remark(line, why, carried=True)
    elif name == "uri_host":
        yield _host(line, kind, entry)
    elif name == "from_rcvd":
        glob, _, relay = entry.partition(" ")
        if not (network := network_in(re.sub(r"[\[\]]", "", relay))):
            raise HamguardError("A relay cannot be named by its host name. Allow the sender with --network.")
        if glob.strip("*@"):
            yield from _senders(line, kind, glob, ADDRESSES, ("network", network))
        else:
            yield Entry(line, kind, "network", network)
    elif name == "from_dkim":
        glob, _, signer = entry.partition(" ")
        if signer and registered_domain(signer) != registered_domain(glob.rpartition("@")[2]):
            raise HamguardError("A signature counts only if it is from the sender's own domain.")
        yield from _senders(line, kind, glob, ["sender"], ("signal", Signal.DKIM_PASS))
    elif name == "from_spf":
        yield from _senders(line, kind, entry, ["envelope"], ("signal", Signal.SPF_PASS))
    else:
        yield from _senders(line, kind, entry, ADDRESSES, None)


def _host(line: Line, kind: RuleKind, host: str) -> Entry | Remark:
    if host.startswith("!"):
        return Remark(line, f"No rule makes an exception, so a wider entry now covers {host[1:80]!a}.")
    if re.search(r"[*?]", host):
        return Remark(line, "This list has no wildcards, so SpamAssassin never matched that.")
    return Entry(line, kind, "link", host if "." in host else f".{host}", overlap="cancel")


def _senders(
    line: Line, kind: RuleKind, written: str, fields: Sequence[str], also: tuple[str, str] | None
) -> Found:
    """SpamAssassin compares a glob with the whole address."""
    for glob in re.findall(r'[^,;"<>]+', written) or [written]:
        patterns = on_address(re.sub(r"\*+", "*", re.sub("^@", "*@", glob)))
        if glob.startswith(("/", "^")):
            yield Remark(line, "SpamAssassin's lists have no regular expressions, so it never matched that.")
            continue
        if glob != written or not patterns or glob.startswith("@") or glob.endswith("@"):
            why = f"SpamAssassin never matched {written[:80]!a}, as it is no whole address. The rule does."
            yield Remark(line, why, carried=True)
        elif kind == "allow" and re.fullmatch(r"\*[\w-]+\.[\w.-]+", glob):
            patterns = [glob[1:]]
            yield Remark(line, f"The star is dropped, as it also let in evil{glob[1:80]}.", carried=True)
        for pattern in patterns or [glob]:
            yield from (Entry(line, kind, each, pattern, also, overlap="cancel") for each in fields)
