"""How the server's processes take up reloaded settings."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from hamguard_learner.errors import HamguardError
from hamguard_milter.config.running import Running
from hamguard_milter.live.watched import file_version
from hamguard_milter.site import Site

log = logging.getLogger(__name__)
T = TypeVar("T")


class Following:
    """Call it for the site as the supervisor last posted it. That costs one `stat`, so no message is late."""

    def __init__(self, site: Site, notice: Path) -> None:
        self._site, self._notice, self._version = site, notice, file_version(notice)

    def __call__(self) -> Site:
        if (version := file_version(self._notice)) and version != self._version:
            try:
                settings = Running.read(self._notice).settings
                if self._version or settings.model_dump() != self._site.settings.model_dump():
                    self._site = self._site.with_settings(settings)
            except (OSError, ValueError) as error:
                log.error("Could not take up the reloaded settings: %s", error)
            self._version = version
        return self._site


class Derived(Generic[T]):
    """Something that is made from the site, and made again when its settings have been reloaded."""

    def __init__(self, site: Callable[[], Site], make: Callable[[Site], T]) -> None:
        self._site, self._make = site, make
        self._from = site()
        self._made = make(self._from)

    def __call__(self) -> T:
        if (site := self._site()) is not self._from:
            self._from = site
            try:
                self._made = self._make(site)
            except HamguardError as error:
                log.error("Could not take up the reloaded settings: %s", error)
        return self._made
