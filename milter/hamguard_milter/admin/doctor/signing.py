"""Whether DNS has the public half of each signing key."""

import asyncio
import os
from collections.abc import Iterator
from pathlib import Path

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.dkim import stored_key
from hamguard_milter.admin.doctor.finding import Finding
from hamguard_milter.admin.doctor.own_records import AT_ONCE
from hamguard_milter.checks.network.keys import Signature, fetch_key
from hamguard_milter.checks.network.resolver import Resolver
from hamguard_milter.checks.together import NotKnown
from hamguard_milter.figures.rates import some
from hamguard_milter.home import Home
from hamguard_milter.live.options import Options
from hamguard_milter.signing.keys import Key, key_files, keys_for

_PUBLISH = "Publish the record that hamguard dkim list shows."


def examine_signing(home: Home, options: Options) -> Iterator[Finding]:
    folders = [home.keys, *home.keys.glob("*/")] if home.keys.exists() else []
    if closed := [each for each in folders if not os.access(each, os.R_OK | os.X_OK)]:
        yield Finding(
            "dkim", "failed", f"This user cannot read {closed[0]}.", f"Give {home.keys} to hamguard's user."
        )
    elif not (files := key_files(home.keys)):
        yield Finding("dkim", "skipped", "There is no key, so no mail is signed.")
    else:
        yield from asyncio.run(_compare_all(files, options))
        if unsigned := [each for each in options.checks.own_domains if not keys_for(home.keys, each)]:
            yield Finding(
                "dkim",
                "warning",
                f"Mail from {some(unsigned)} is not signed.",
                "Run hamguard dkim create DOMAIN.",
            )


async def _compare_all(files: list[Path], options: Options) -> list[Finding]:
    checks, turns = options.checks, asyncio.Semaphore(AT_ONCE)
    resolver = Resolver(checks.resolver, checks.seconds) if checks.resolver else None

    async def examine(path: Path) -> Finding:
        try:
            key = stored_key(path)
        except HamguardError as error:
            return Finding("dkim", "failed", str(error), "Until then, mail is not signed with it.")
        if path.stat().st_mode & 0o077:
            return Finding("dkim", "warning", f"The mode of {path} lets others read it.", f"chmod 600 {path}")
        if resolver is None:
            return Finding(
                "dkim", "skipped", f"Without checks.resolver, {key.name} is not compared with DNS."
            )
        async with turns:
            return await _compare(key, resolver)

    return await asyncio.gather(*map(examine, files))


async def _compare(key: Key, resolver: Resolver) -> Finding:
    """As a receiver would fetch it."""
    tags = f"a={key.algorithm}-sha256; d={key.domain}; s={key.selector}; h=from"
    try:
        texts = await resolver.texts(key.name)
        found = await fetch_key(resolver, Signature.of(b"dkim-signature", tags.encode()))
    except NotKnown as error:
        return Finding("dkim", "warning", f"DNS did not give {key.name}. {error}", "Check its name servers.")
    if not texts:
        return Finding(
            "dkim", "warning", f"DNS has no record {key.name}, so its signatures count for nothing.", _PUBLISH
        )
    if len(texts) > 1 or not found.record.endswith(f"p={key.public}".encode()):
        what = "several records" if len(texts) > 1 else "a record that is broken or for another key"
        return Finding("dkim", "failed", f"DNS has {what} at {key.name}, so its signatures fail.", _PUBLISH)
    if found.testing:
        return Finding(
            "dkim", "warning", f"{key.name} has t=y, so receivers ignore its signatures.", "Remove t=y."
        )
    return Finding("dkim", "ok", f"DNS has the key of {key.name}.")
