"""Whether the resolver, the DNS lists, the virus scanner and the alias tables can be used."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.doctor.finding import Finding
from hamguard_milter.admin.doctor.own_records import examine_own_records
from hamguard_milter.checks.clamd import find_signature
from hamguard_milter.checks.network.lists import DOMAIN_TESTS, IP_TESTS, look_up
from hamguard_milter.checks.network.resolver import Resolver
from hamguard_milter.checks.options import CheckOptions
from hamguard_milter.checks.together import NotKnown
from hamguard_milter.live.options import Options
from hamguard_milter.rules.aliases import entries

_USE_OF_LIST = (
    "Read the list's terms: most refuse public and shared resolvers. Or remove it from the settings."
)


def examine_checks(options: Options) -> Iterator[Finding]:
    checks = options.checks
    if checks.resolver:
        yield from asyncio.run(_dns(options))
    elif checks.ip_lists or checks.domain_lists:
        yield Finding("resolver", "warning", "The DNS lists are not asked.", "Set checks.resolver.")
    elif checks.own_domains and not options.verifies_senders:
        message = "No sender is verified, so forgeries of policy.own_domains are not noticed."
        yield Finding("resolver", "warning", message, "Set checks.resolver.")
    else:
        yield Finding("resolver", "skipped", "checks.resolver is not set, so nothing is looked up.")
    if checks.clamd:
        yield asyncio.run(_clamd(checks))
    yield from map(_aliases, map(Path, options.aliases))


async def _dns(options: Options) -> list[Finding]:
    checks = options.checks
    resolver = Resolver(checks.resolver, checks.seconds)
    zones = dict.fromkeys(checks.ip_lists, IP_TESTS), dict.fromkeys(checks.domain_lists, DOMAIN_TESTS)
    names = [*checks.own_domains[:3], *checks.ip_lists, *checks.domain_lists] or ["."]
    answers = await asyncio.gather(*(resolver.records(name, "SOA") for name in names), return_exceptions=True)
    if all(isinstance(answer, Exception) for answer in answers):
        message = (
            f"Asked about {names[0]}, {checks.resolver} gave no result. {answers[0]} No sender is verified."
        )
        return [Finding("resolver", "failed", message, "Start the resolver, or correct checks.resolver.")]
    lists = [_list(resolver, zone, *tests) for kind in zones for zone, tests in kind.items()]
    findings = [
        Finding("resolver", "ok", f"The resolver ({checks.resolver}) answers."),
        *await asyncio.gather(*lists),
    ]
    return findings + await examine_own_records(options, resolver)


async def _list(resolver: Resolver, zone: str, never: str, always: str) -> Finding:
    try:
        if await look_up(resolver, never, zone):
            return Finding(
                "list", "failed", f"{zone} lists everything, so it is ignored (RFC 5782).", _USE_OF_LIST
            )
        if await look_up(resolver, always, zone):
            return Finding("list", "ok", f"{zone} has its test entry, and does not list everything.")
    except NotKnown as error:
        return Finding("list", "failed", f"{zone} is ignored. {error}", _USE_OF_LIST)
    message = (
        f"{zone} lacks the test entry of RFC 5782. It may be mistyped, closed, or the other kind of list."
    )
    return Finding("list", "warning", message, _USE_OF_LIST)


async def _clamd(checks: CheckOptions) -> Finding:
    try:
        await asyncio.wait_for(
            find_signature(checks.clamd, b"Subject: Test\r\n\r\nTest.\r\n"), checks.seconds
        )
    except (NotKnown, TimeoutError) as error:
        message = f"{str(error) or 'clamd did not answer in time'}. Mail passes without a scan."
        return Finding("clamd", "failed", message, "Start clamd, or correct checks.clamd.")
    return Finding("clamd", "ok", f"clamd at {checks.clamd} scans.")


def _aliases(path: Path) -> Finding:
    fix = "In policy.aliases, name the table's text file, and let hamguard's user read it."
    if path.suffix in (".db", ".lmdb", ".cdb"):
        return Finding("aliases", "failed", f"{path} is a compiled table.", fix)
    try:
        return Finding("aliases", "ok", f"Aliases in {path}: {len(entries(path)):,}.")
    except HamguardError as error:
        return Finding("aliases", "failed", str(error), fix)
