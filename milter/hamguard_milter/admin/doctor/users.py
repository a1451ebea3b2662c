"""Whether junked mail can be given back, and hamguard's own mail can be sent."""

from collections.abc import Iterator
from contextlib import suppress

from hamguard_milter.admin.doctor.finding import Finding
from hamguard_milter.admin.mailings.mailer import Mailer
from hamguard_milter.admin.messages.forwarding import NO_WAY, mail_server
from hamguard_milter.config import Settings
from hamguard_milter.figures.rates import some
from hamguard_milter.protocols import dovecot
from hamguard_milter.protocols.delivery import DeliveryError
from hamguard_milter.protocols.mailboxes import NoSuchUser
from hamguard_milter.site import Site


def examine_release(settings: Settings) -> Iterator[Finding]:
    if not (service := settings.release.socket):
        yield Finding(
            "release", "skipped", "release.socket is not set, so only the Maildir relay can release."
        )
        return
    try:
        with suppress(NoSuchUser):
            dovecot.DovecotMailboxes(service).find(dovecot.NOBODY, "0")
    except DeliveryError as error:
        fix = "Run hamguard setup or follow docs/how-to/dovecot.md, and run this as hamguard's user."
        yield Finding("release", "warning", f"Mail cannot be released or recalled. {error}", fix)
    else:
        yield Finding("release", "ok", f"Dovecot answers at {service}.")


def examine_mailer(site: Site) -> Iterator[Finding]:
    settings = site.settings
    if settings.digest.to or settings.report.to or any(each.report_to for each in settings.domains.values()):
        Mailer(site).check()
        yield Finding("mailer", "ok", f"Mail from {settings.mailer.sender} can be handed over.")
    aliases = site.options.alias_table
    if aliases.ambiguous:
        said = f"A name has no domain in the aliases {some(aliases.ambiguous)}, so they are not followed."
        yield Finding("aliases", "warning", said, "Set policy.local_domains, or run hamguard setup again.")
    forwards = not site.options.forward_spam and any(aliases.leaving(each) for each in aliases.addresses)
    if forwards and not mail_server(site):
        yield Finding(
            "mailer", "warning", "Junk that is withheld from a forwarding alias cannot be released.", NO_WAY
        )
    if settings.digest.to and not settings.listen.http:
        yield Finding("mailer", "warning", "Nothing here serves the digests' links.", "Set listen.http.")
