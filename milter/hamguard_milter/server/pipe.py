"""One message through the service with no server running, for procmail and fetchmail."""

import asyncio
import logging
from contextlib import closing

from hamguard_learner.errors import HamguardError
from hamguard_milter.envelope import Envelope
from hamguard_milter.filter.verdict import Verdict
from hamguard_milter.server.gateway import Gateway
from hamguard_milter.site import Site
from hamguard_store import StoreError

log = logging.getLogger(__name__)


def judge_once(site: Site, message: bytes, envelope: Envelope) -> Verdict:
    try:
        site.publish()
    except (HamguardError, StoreError, OSError) as error:
        log.warning("Using the last published model, if any: %s", error)
    with closing(Gateway(lambda: site)) as gateway:
        return asyncio.run(gateway.check(message, envelope))
