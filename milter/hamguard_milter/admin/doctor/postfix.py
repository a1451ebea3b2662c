"""Whether the Postfix on this machine is set to pass its incoming mail through hamguard."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Literal

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.doctor.finding import Finding
from hamguard_milter.admin.doctor.smtpd import Smtpd, items, smtp_services
from hamguard_milter.admin.setup.host import run
from hamguard_milter.admin.setup.postfix import Postfix
from hamguard_milter.config import Address, Settings
from hamguard_milter.home import Home
from hamguard_milter.protocols.listening import DEFAULT_SMTP, listeners

Ways = Mapping[str, Address]
"""The listeners that can score Postfix's mail: milter and smtp."""

_FIX = "Correct that as docs/postfix.md shows, and run postfix reload."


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
        folders.append(Path(run("postconf", "-dh", "config_directory").strip()))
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


def _instance(
    first: Postfix, services: Sequence[Smtpd], ways: Ways, state: Literal["warning", "failed"]
) -> Iterator[Finding]:
    public = [each for each in services if not each.is_for_insiders]
    entries = [each for each in public if not each.is_on_loopback] or public
    if not entries:
        folder = services[0].postfix.folder if services else first.folder
        yield Finding("postfix", state, f"{folder}/master.cf has no SMTP service for incoming mail.", _FIX)
    returns = [each for each in services if each.is_on_loopback and each not in entries]
    for service in entries:
        where = f"Service {service.name} in {service.postfix.folder}"
        way = _way_in(service, ways)
        if not way and (service.values["content_filter"] or service.values["smtpd_proxy_filter"]):
            way = next(
                (f"another filter, then {way}" for each in returns if (way := _way_in(each, ways))), ""
            )
        if way:
            yield Finding("postfix", "ok", f"{where} is set to pass its mail through {way}.")
        else:
            causes = " ".join(filter(None, (_OBSTACLES[name](service, at) for name, at in ways.items())))
            yield Finding("postfix", state, f"{where} does not have its mail filtered. {causes}", _FIX)


def _way_in(service: Smtpd, ways: Ways) -> str:
    """How its mail gets to hamguard, if it does."""
    working = (name for name, address in ways.items() if not _OBSTACLES[name](service, address))
    return {"milter": "the milter", "smtp": "the proxy", "": ""}[next(working, "")]


def _milter_obstacle(service: Smtpd, milter: Address) -> str:
    mapped = service.milters_for_strangers()
    milters = items(service.values["smtpd_milters"] if mapped is None else mapped)
    if not any(service.reaches(each, milter) for each in milters):
        setting = service.where("smtpd_milters" if mapped is None else "smtpd_milter_maps")
        return f"It has {setting}, and hamguard's milter is at {_spelled(service, milter)}."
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
    if [transport, "unix"] not in [each[:2] for each in service.postfix.services]:
        return f"Its content_filter needs the service {transport}, which master.cf lacks."
    return ""


_OBSTACLES = {"milter": _milter_obstacle, "smtp": _proxy_obstacle}


def _names_us(service: Smtpd, ways: Ways) -> bool:
    """Whether hamguard is meant to have its mail, even if something is in the way."""
    endpoints = [
        *items(service.postfix.values["smtpd_milters"]),
        *items(service.values["smtpd_milters"]),
        service.values["smtpd_proxy_filter"],
        service.values["content_filter"].partition(":")[2],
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
