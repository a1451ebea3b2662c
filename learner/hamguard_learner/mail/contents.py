"""What checks, rules and the fixed policy look at in a message. None of it becomes a feature."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from hamguard_learner.mail.attachments import Attachments, read_attachments
from hamguard_learner.mail.body import Body
from hamguard_learner.mail.domains import ascii_domain
from hamguard_learner.mail.headers import Fields
from hamguard_learner.mail.links import implied_links, target_hosts
from hamguard_learner.mail.message import Parsed
from hamguard_learner.mail.padding import ends

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
"""The string that every spam filter takes for spam, so that an installation can be tested."""
MAX_HOSTS = 200

_LEADS_SOMEWHERE = re.compile(r"(?:a|area|form)[\s/]")
_HOST = re.compile(r"(?:[\w-]{1,63}+\.){1,10}[\w-]{1,63}+")
_LINK_HOST = re.compile(rf"""://(?:[^\s/?#@"'<>\\]{{1,200}}+@)?({_HOST.pattern})""")


@dataclass(frozen=True, slots=True)
class Contents:
    fields: Fields = field(default_factory=dict)
    attachments: Attachments = field(default_factory=Attachments)
    link_hosts: tuple[str, ...] = ()
    gtube: bool = False
    texts: Sequence[str] = ()
    """What a reader sees of each part."""

    @classmethod
    def of(cls, raw: bytes, parsed: Parsed, *, with_links: bool) -> Self:
        gtube = GTUBE.encode() in raw or any(GTUBE in text for text in parsed.body.long_texts)
        hosts = _link_hosts(parsed.body) if with_links else ()
        return cls(parsed.fields, read_attachments(parsed.parts), hosts, gtube, parsed.body.long_texts)


def _link_hosts(body: Body) -> tuple[str, ...]:
    """Of the links that can be followed, and not of pictures or style sheets."""
    markup, text = " ".join(filter(_LEADS_SOMEWHERE.match, body.tags)), " ".join(body.long_texts)
    hosts = _LINK_HOST.findall(f"{markup} {text}") + [host for host, _ in implied_links(text, markup)]
    hosts += filter(_HOST.fullmatch, map(ascii_domain, target_hosts(markup)))
    return tuple(dict.fromkeys(map(ascii_domain, ends(list(dict.fromkeys(hosts)), MAX_HOSTS))))
