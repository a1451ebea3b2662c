"""Where links lead, as a mail client and then a browser read them."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from hamguard_learner.mail.charsets import from_base64
from hamguard_learner.mail.domains import ascii_domain, is_public
from hamguard_learner.mail.found import Link

MAX_TARGET = 300

_HOST = r"(?>[\w-]{1,63}+\.(?=\w)){1,10}+[^\W\d_](?>[^\W_]|-){1,62}+"
_REST = r"[^\s\"'<>]*+"
# A search is many times quicker for a pattern that starts with one fixed character.
_WITH_SCHEME = re.compile(r"://[^\s\"'<>]++")
_WWW = re.compile(rf"\.(?<=[wW]{{3}}\.)(?<![a-zA-Z0-9/@-]....)(?<!\w\.....){_HOST}{_REST}")
_BEFORE_A_PATH = re.compile(r"\.[a-zA-Z]{2,20}+(?>:\d{1,5})?+(?:/|\?(?=\w{1,50}+=))")
_PATH = re.compile(_REST)
_NAME_SO_FAR = re.compile(r"(?<![\w./@%\\=-])((?>[\w-]{1,63}+\.){1,10}+[a-zA-Z]{2,20}+)(?::\d++)?[/?]\Z")
_TOUCHING = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af](?:(?<=[a-zA-Z/].)|(?=[a-zA-Z]))")
"""Thai, Japanese, Chinese and Korean words touch a link with no space between."""
_AUTHORITY = re.compile(r"(?:https?:/*+|(?:[a-z]{3,8}+:)?//++)(?:[^/?#]*@)?(\[[^\]/]*+\]|[^/?#:\s]*+)", re.I)
_NAME = re.compile(r"[\w.-]*\w|\[[\da-f:.]++\]")
_BARE_TARGET = re.compile(rf"({_HOST})(?:[/?]|\Z)")
_MAY_REDIRECT = re.compile(r"/(?:/|amp/)|:/|%2[fF5]|-3A__|aHR0c|=[\w-]++\.[\w.-]++/")
_INNER = re.compile(
    rf"(?:(?<=[sSpP]:)/++|(?<==)//|/amp/(?:s/)?|=(?={_HOST}/))(?:[^\s/@]{{1,200}}+@)?({_HOST}[^\s&]{{0,40}})"
)
_PROOFPOINT = re.compile(r"-3A__[\w.-]++")
_FROM_PROOFPOINT = str.maketrans("-_", "%/")
_IN_BASE64 = re.compile(r"aHR0c[\w+-]{11,200}+")


def written_in(text: str) -> list[str]:
    """The targets of the links that a client makes of plain text."""
    if not text.isascii():
        text = _TOUCHING.sub(" ", text)
    targets = ["http" + each for each in _WITH_SCHEME.findall(text)]
    text = text.replace("...", " ")
    targets += ["http://www" + each for each in _WWW.findall(text)]
    end = 0
    while found := _BEFORE_A_PATH.search(text, end):
        name, end = _NAME_SO_FAR.search(text, max(found.start() - 60, 0), found.end()), found.end()
        if name and is_public(name[1]) and (path := _PATH.match(text, end)):
            targets.append(f"http://{name[0]}{path[0]}")
            end = path.end()
    return [each.rstrip(".,;:!?)]_*") for each in dict.fromkeys(targets)]


def links_to(target: str, shown: str = "") -> Iterator[Link]:
    """The link itself, and each that it names for a redirector to go on to."""
    target = target.strip().replace("\\", "/").replace("\n", "").replace("\t", "")
    if (bare := _BARE_TARGET.match(target)) and is_public(bare[1]):
        target = f"http://{target}"
    authority = _AUTHORITY.match(target)
    name = authority and _NAME.match(ascii_domain(unquote(authority[1])[-1000:]))
    yield Link(name[0][-253:] if name else "", target[:MAX_TARGET], shown)
    if authority and _MAY_REDIRECT.search(target, authority.end()):
        rest = _PROOFPOINT.sub(lambda found: found[0].translate(_FROM_PROOFPOINT), target[authority.end() :])
        rest = _IN_BASE64.sub(_decoded, unquote(unquote(rest)))
        for inner in _INNER.findall(rest):
            if name := _NAME.match(ascii_domain(inner.partition("/")[0].replace("__", " "))):
                yield Link(name[0], f"http://{inner}")


def _decoded(found: re.Match[str]) -> str:
    return from_base64(found[0].replace("-", "+").replace("_", "/").encode()).decode("latin-1") + " "
