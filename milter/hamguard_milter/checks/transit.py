"""Signs that a message did not come straight from its author, so that failing DMARC says little."""

import re
from collections.abc import Sequence

from hamguard_learner.mail.authentication import AuthResult
from hamguard_learner.mail.domains import registered_domain
from hamguard_learner.mail.headers import Fields, first
from hamguard_milter.envelope import domain_of

_LIST_FIELDS = b"list-id", b"list-post", b"mailing-list"
_FORWARDING_FIELDS = b"resent-from", b"resent-to", b"x-forwarded-to", b"x-forwarded-for"
_REWRITTEN_SENDER = re.compile(r"srs[01][=+-]|[^@]*\+(?:srs|caf_)=")
_RECEIVED_FOR = re.compile(rb"\sfor\s++<?[^\s<>@]{1,64}+@([\w.-]{1,253}+)")


def is_forwarded(
    fields: Fields, sender: str | None, recipients: Sequence[str], author: str, results: Sequence[AuthResult]
) -> bool:
    """Any sender can write most of these signs. They only ever spare mail a penalty, and earn it nothing."""
    passed = {
        registered_domain(each.domain) for each in results if (each.method, each.result) == ("arc", "pass")
    }
    # A newsletter has a List-Id too, but comes from its own domain.
    listed = any(name in fields for name in _LIST_FIELDS) and (
        registered_domain(domain_of(sender or "")) != registered_domain(author) or b"list-post" in fields
    )
    return bool(
        passed
        or listed
        or _REWRITTEN_SENDER.match(sender or "")
        or any(name in fields for name in _FORWARDING_FIELDS)
        or _was_delivered_before(fields, recipients)
    )


def is_bounce(fields: Fields, sender: str | None) -> bool:
    """A mail server's report often comes from a host name that its domain's SPF and DKIM do not cover."""
    return sender == "" and first(fields, b"content-type").lower().startswith(b"multipart/report")


def _was_delivered_before(fields: Fields, recipients: Sequence[str]) -> bool:
    """Whether it has been addressed to some other domain than it is now."""
    domains = [
        found.decode() for value in fields.get(b"received", ())[:30] for found in _RECEIVED_FOR.findall(value)
    ]
    domains += [
        domain_of(value.decode("latin-1").strip("<> ")) for value in fields.get(b"delivered-to", ())[:30]
    ]
    earlier = list(map(registered_domain, filter(None, domains)))
    ours = {registered_domain(domain) for domain in map(domain_of, recipients) if domain} or set(earlier[:1])
    return not ours.issuperset(earlier)
