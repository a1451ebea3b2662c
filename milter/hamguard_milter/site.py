"""An installation: its settings, its store, and this machine's copy of the live state."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from sqlalchemy import URL

from hamguard_milter.config import Settings, load_settings
from hamguard_milter.home import Home
from hamguard_milter.live.folder import LiveFolder, Options
from hamguard_store.database import Store
from hamguard_store.records import SiteState


def _now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class Site:
    home: Home
    settings: Settings
    store: Store
    live: LiveFolder
    fingerprint: str = ""
    """Of the settings as they were read. Empty if this machine's live folder can fall behind the store."""
    now: Callable[[], datetime] = _now
    has_keeper: bool = False
    """Another process keeps the live folder up to date, so this one need only wait for it."""

    @classmethod
    def open(cls, home: Home, settings: Settings | None = None) -> Self:
        """Nothing is asked of the database yet, so this works while that is down."""
        fingerprint = home.settings_fingerprint()
        settings = settings or load_settings(home)
        store = Store(settings.store.url or URL.create("sqlite", database=str(home.database)))
        return cls(home, settings, store, LiveFolder(home.live), "" if settings.store.url else fingerprint)

    @property
    def options(self) -> Options:
        policy, limits = self.settings.policy, self.settings.limits
        return Options(
            scan_bytes=limits.scan_bytes,
            message_bytes=limits.message_bytes,
            authserv_id=policy.authserv_id,
            shadow=policy.shadow,
            defer_on_error=policy.on_error == "defer",
            traps=self.settings.feedback.traps,
        )

    def budget(self, current: SiteState) -> float:
        """The budget given by command, unless the setting has been changed since."""
        return current.budget(self.settings.policy.max_fpr)
