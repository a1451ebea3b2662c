"""Whether the Postfix on this machine is set to pass its incoming mail through hamguard."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from hamguard_learner.errors import HamguardError
from hamguard_learner.mail.domains import is_within
from hamguard_milter.admin.doctor.finding import Finding
from hamguard_milter.admin.doctor.smtpd import BrokenTable, Smtpd, items, smtp_services
from hamguard_milter.admin.setup.postfix import Postfix, default_folder
from hamguard_milter.config import Address, Settings
from hamguard_milter.figures.rates import some
from hamguard_milter.home import Home
from hamguard_milter.protocols.listening import DEFAULT_SMTP, listeners

Ways = Mapping[str, Address]
"""The listeners that can score Postfix's mail: milter and smtp."""

_FIX = "Correct that as docs/how-to/postfix.md shows, and run postfix reload."


def examine_postfix(home: Home, settings: Settings, folder: Path | None) -> Iterator[Finding]:
    named = listeners(settings)
    ways = {name: Address.parse(address) for name, address in named.items() if name in _OBSTACLES}
    if not ways:
        yield Finding("postfix", "skipped", "hamguard has no milter or SMTP proxy here for Postfix to use.")
    elif (folder := folder or _usual_folder(home)) is None:
        yield Finding("postfix", "skipped", "No Postfix is set up on this machine.")
    else:
        yield from _findings(Postfix(folder), settings, ways)


def _usual_folder(home: Home) -> Path | None:
    if named := os.environ.get("MAIL_CONFIG"):
        return Path(named)
    folders = [home.postfix.resolve()]
    with suppress(HamguardError):  # Postfix is not installed.
        folders.append(default_folder())
    return next((folder for folder in folders if os.path.lexists(folder / "main.cf")), None)


def _findings(first: Postfix, settings: Settings, ways: Ways) -> Iterator[Finding]:
    instances = [first, *(Postfix(Path(each)) for each in items(first.values["multi_instance_directories"]))]
    found = [list(smtp_services(each)) for each in instances]
    using = [services for services in found if any(_names_us(each, ways) for each in services)]
    if not using and (why := _not_for_this_postfix(settings, ways)):
        yield Finding("postfix", "skipped", f"The Postfix in {first.folder} does not use hamguard. {why}")
        return
    # spamd's clients, or those of a proxy with its own Maildirs, may be all that hamguard is there for.
    other_uses = settings.listen.spamd or ("milter" not in ways and settings.relay.url.startswith("maildir:"))
    for services in using or [next(filter(None, found), [])]:
        yield from _instance(first, services, ways, "warning" if other_uses and not using else "failed")
    if using:
        yield from _new_domains(first, settings)
        yield from _unfiled_spam(first, settings, ways)
    yield from _loops([each for services in found for each in services], settings)


def _unfiled_spam(postfix: Postfix, settings: Settings, ways: Ways) -> Iterator[Finding]:
    if settings.release.socket and postfix.delivers_by_itself and not postfix.delivers_by_dovecot:
        said = "Postfix delivers to mailboxes by itself, so spam is marked but Dovecot does not file it."
        yield Finding("postfix", "warning", said, "Run hamguard setup, or see docs/how-to/postfix.md.")
    if "milter" in ways and postfix.hands_over_system_users and postfix.forwards_junk:
        said = "Spam that the milter sends to user+Junk reaches the inbox of a user who has a .forward."
        fix = "Run hamguard setup, or set forward_path as docs/how-to/postfix.md shows."
        yield Finding("postfix", "warning", said, fix)


def _new_domains(postfix: Postfix, settings: Settings) -> Iterator[Finding]:
    own = settings.policy.own_domains
    if new := [
        each for each in (postfix.domains if own else ()) if not any(is_within(each, one) for one in own)
    ]:
        said = f"Postfix takes mail for {some(new)}, which policy.own_domains lacks."
        yield Finding("postfix", "warning", said, "Run hamguard setup again, or add them there.")
    for name, lacking in postfix.beyond(settings.policy).items() if own else ():
        said = f"policy.{name} lacks Postfix's {some(lacking)}, so junk may leave through an alias."
        yield Finding("postfix", "warning", said, "Run hamguard setup again, or add that there.")


def _loops(services: Sequence[Smtpd], settings: Settings) -> Iterator[Finding]:
    """The service that takes mail back from the proxy must not pass it there again."""
    url = urlsplit(settings.relay.url)
    if url.scheme != "smtp" or not url.hostname:
        return
    proxies = [
        Address.parse(at) for name, at in listeners(settings).items() if name in ("smtp", "submission")
    ]
    for service in (each for each in services if each.listens_at(Address(url.hostname, url.port or 25))):
        for setting, endpoint in _filters(service).items():
            if any(service.reaches(endpoint, each) for each in proxies):
                said = (
                    f"{_title(service)} takes mail back from hamguard and passes it there again, in a loop."
                )
                yield Finding("postfix", "failed", f"{said} It has {service.where(setting)}.", _FIX)


def _instance(
    first: Postfix, services: Sequence[Smtpd], ways: Ways, state: Literal["warning", "failed"]
) -> Iterator[Finding]:
    public = [each for each in services if not each.is_for_insiders]
    entries = [each for each in public if not each.is_on_loopback] or public
    if not entries:
        postfix = services[0].postfix if services else first
        said = f"{postfix.folder}/master.cf has no SMTP service for incoming mail"
        if disabled := postfix.values["master_service_disable"]:
            said += f" that master_service_disable = {disabled} leaves on"
        yield Finding("postfix", state, f"{said}.", _FIX)
    returns = [each for each in services if each.is_on_loopback and each not in entries]
    for service in entries:
        where = _title(service)
        if service.lacking:
            said = f"{where} takes no mail. Its postscreen needs the service {service.lacking}."
            yield Finding("postfix", state, said, _FIX)
            continue
        way = _way_in(service, ways)
        if not way and _uses_another_filter(service, ways):
            way = next(
                (f"another filter, then {way}" for each in returns if (way := _way_in(each, ways))), ""
            )
        if way:
            yield Finding("postfix", "ok", f"{where} is set to pass its mail through {way}.")
        else:
            causes = " ".join(filter(None, (_OBSTACLES[name](service, at) for name, at in ways.items())))
            yield Finding("postfix", state, f"{where} does not have all mail filtered. {causes}", _FIX)


def _title(service: Smtpd) -> str:
    return f"Service {service.name} in {service.postfix.folder}"


def _filters(service: Smtpd) -> dict[str, str]:
    """By setting, the address that it passes its mail to."""
    return {
        "smtpd_proxy_filter": service.values["smtpd_proxy_filter"],
        "content_filter": service.values["content_filter"].partition(":")[2],
    }


def _uses_another_filter(service: Smtpd, ways: Ways) -> bool:
    """One that may hand mail back to a port. A pipe's mail comes back through the sendmail command."""
    if "smtp" in ways and service.reaches(_filters(service)["content_filter"], ways["smtp"]):
        return bool(service.values["smtpd_proxy_filter"])
    command = service.postfix.command(service.values["content_filter"].partition(":")[0], "unix")
    return bool(service.values["smtpd_proxy_filter"]) or command in ("smtp", "lmtp")


def _way_in(service: Smtpd, ways: Ways) -> str:
    """How its mail gets to hamguard, if it does."""
    working = (name for name, address in ways.items() if not _OBSTACLES[name](service, address))
    return {"milter": "the milter", "smtp": "the proxy", "": ""}[next(working, "")]


def _milter_obstacle(service: Smtpd, milter: Address) -> str:
    try:
        for setting, milters in service.milters_for_strangers():
            if not any(service.reaches_milter(each, milter) for each in items(milters)):
                at = f"{'' if milter.port is None else 'inet:'}{_spelled(service, milter)}"
                return f"It has {service.where(setting)}, and hamguard's milter is at {at}."
    except BrokenTable as table:
        return f"Postfix cannot open {table}, which is in smtpd_milter_maps."
    if "no_milters" in items(service.values["receive_override_options"].lower()):
        return f"It has {service.where('receive_override_options')}."
    if service.values["smtpd_proxy_filter"]:
        return f"It has {service.where('smtpd_proxy_filter')}, so its milters see no message."
    return ""


def _proxy_obstacle(service: Smtpd, proxy: Address) -> str:
    if service.reaches(service.values["smtpd_proxy_filter"], proxy):
        return ""
    transport, _, hop = service.values["content_filter"].partition(":")
    if not service.reaches(hop, proxy):
        settings = " and ".join(map(service.where, ("smtpd_proxy_filter", "content_filter")))
        return f"It has {settings}, and hamguard's proxy is at {_spelled(service, proxy)}."
    if service.values["smtpd_proxy_filter"]:
        return f"It has {service.where('smtpd_proxy_filter')}, so its content_filter is not used."
    if not (command := service.postfix.command(transport, "unix")):
        return f"Its content_filter needs the service {transport}, which master.cf lacks."
    if command != "smtp":
        return f"Its content_filter uses the service {transport}, which runs {command} and not smtp."
    for table, transport, hop in service.filter_actions():
        if service.postfix.command(transport, "unix") != "smtp" or not service.reaches(hop, proxy):
            return (
                f"FILTER {transport}:{hop} in {table} replaces its content_filter for the mail that matches."
            )
    return ""


_OBSTACLES = {"milter": _milter_obstacle, "smtp": _proxy_obstacle}


def _names_us(service: Smtpd, ways: Ways) -> bool:
    """Whether hamguard is meant to have its mail, even if something is in the way."""
    endpoints = [
        *items(service.postfix.values["smtpd_milters"]),
        *items(service.values["smtpd_milters"]),
        *_filters(service).values(),
    ]
    named = any(service.reaches(each, address) for each in endpoints for address in ways.values())
    return named or bool(_way_in(service, ways))


def _not_for_this_postfix(settings: Settings, ways: Ways) -> str:
    if not (settings.listen.smtp or settings.listen.milter or "url" in settings.relay.model_fields_set):
        return f"The settings name no listener or next hop; the default is {DEFAULT_SMTP}."
    admits_others = not all(network.is_loopback for network in settings.listen.networks)
    if admits_others and not all(map(_is_local_only, ways.values())):
        return "hamguard takes mail from other machines, whose settings cannot be seen from here."
    return ""


def _is_local_only(address: Address) -> bool:
    with suppress(ValueError):
        return ip_address(address.host).is_loopback
    return address.port is None or address.host == "localhost"


def _spelled(service: Smtpd, address: Address) -> str:
    if address.port is not None:
        return f"[{address.host}]:{address.port}" if ":" in address.host else f"{address.host}:{address.port}"
    jail = (
        f". The service is chrooted, so its paths start at {service.resolve('/')}" if service.chrooted else ""
    )
    return f"unix:{address.host}{jail}"
