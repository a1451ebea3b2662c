"""An installation, put together from its settings. Commands and processes hand its parts to the rest."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from sqlalchemy import URL

from hamguard_milter.config import Settings, load_settings
from hamguard_milter.feedback.record import Recorder
from hamguard_milter.feedback.spool import Spool
from hamguard_milter.filter.pipeline import Pipeline
from hamguard_milter.home import Home
from hamguard_milter.live.encoder import InstalledEncoder
from hamguard_milter.live.folder import LiveFolder
from hamguard_milter.live.options import Options
from hamguard_milter.live.publisher import Publisher
from hamguard_milter.live.snapshot import Snapshot
from hamguard_store.database import Store


@dataclass(frozen=True)
class Site:
    home: Home
    settings: Settings
    store: Store
    live: LiveFolder
    fingerprint: str = ""
    """Of the settings as they were read. Empty unless the store is the state folder's own SQLite file."""
    has_keeper: bool = False
    """Another process keeps the live folder up to date, so this one need only wait for it."""

    @classmethod
    def open(cls, home: Home, settings: Settings | None = None) -> Self:
        """Nothing is asked of the database yet, so this works while that is down."""
        fingerprint = home.settings_fingerprint()
        settings = settings or load_settings(home)
        store = Store(settings.store.url or URL.create("sqlite", database=str(home.database)))
        return cls(home, settings, store, LiveFolder(home.live), "" if settings.store.url else fingerprint)

    @cached_property
    def options(self) -> Options:
        return options_of(self.settings)

    @cached_property
    def encoder(self) -> InstalledEncoder:
        return InstalledEncoder(self.home.encoder)

    @property
    def recorder(self) -> Recorder:
        return Recorder(
            self.store, self.live, self.options, self.settings.feedback.reporter_cap, self.encoder
        )

    @property
    def spool(self) -> Spool:
        named = self.settings.feedback.spool
        return Spool(named or self.home.spool, required=named is not None)

    def pipeline(self) -> Pipeline:
        """With all that the store holds now."""
        return Pipeline(self.publish(), self.live.senders(), self.options, self.encoder)

    def new_publisher(self) -> Publisher:
        return Publisher(self.store, self.live, self.options, self.fingerprint)

    def publish(self) -> Snapshot:
        """For whoever has changed the store, or needs to see it as the servers do."""
        publisher = self.new_publisher()
        return publisher.wait_for_keeper() if self.has_keeper else publisher.publish()


def options_of(settings: Settings) -> Options:
    policy, limits = settings.policy, settings.limits
    return Options(
        scan_bytes=limits.scan_bytes,
        message_bytes=limits.message_bytes,
        authserv_id=policy.authserv_id,
        max_fpr=policy.max_fpr,
        reject_fpr=policy.reject_fpr,
        shadow=policy.shadow,
        defer_on_error=policy.on_error == "defer",
        traps=settings.feedback.traps,
        starter=settings.model.starter,
    )
