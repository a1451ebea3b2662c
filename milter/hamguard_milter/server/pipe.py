"""One message through the service with no server running, for procmail and fetchmail."""

import asyncio
import logging
from contextlib import closing
from dataclasses import replace

from hamguard_learner.errors import HamguardError
from hamguard_milter.envelope import Envelope
from hamguard_milter.filter.verdict import Verdict
from hamguard_milter.live.folder import LiveFolder
from hamguard_milter.server.gateway import Gateway
from hamguard_milter.site import Site
from hamguard_store import StoreError, StoreLocked
from hamguard_store.database import Store

log = logging.getLogger(__name__)

WAIT_SECONDS = 1
"""For a store or a live folder that is locked. The mail is held up meanwhile, and needs nothing from them."""


def judge_once(site: Site, message: bytes, envelope: Envelope) -> Verdict:
    folder = LiveFolder(site.live.path, WAIT_SECONDS)
    if folder.current():  # Otherwise it must be built first, and another process may be doing so.
        site = replace(site, store=Store(site.store.engine.url, wait_seconds=WAIT_SECONDS), live=folder)
    try:
        site.publish()
    except (HamguardError, StoreError, OSError) as error:
        if isinstance(error, StoreLocked) and not folder.current():
            raise
        log.warning("Using the last published model, if any: %s", error)
    with closing(Gateway(lambda: site)) as gateway:
        verdict = asyncio.run(gateway.check(message, envelope))
    try:
        site.trapped.collect(site.recorder, after_seconds=0)
    except (StoreError, OSError) as error:
        log.warning("Trapped mail waits to be learned: %s", error)
    return verdict
