"""An installation, put together from its settings. Commands and processes hand its parts to the rest."""

import socket
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from sqlalchemy import URL

from hamguard_learner.features.signals import CONTENT_OFFENCES, SENDER_OFFENCES
from hamguard_milter.checks.options import CheckOptions
from hamguard_milter.checks.runner import Checks
from hamguard_milter.config import Settings, load_settings
from hamguard_milter.config.running import find_running
from hamguard_milter.feedback.record import Recorder
from hamguard_milter.feedback.spool import Spool
from hamguard_milter.feedback.traps import Trapped
from hamguard_milter.filter.checklist import all_checks
from hamguard_milter.filter.ledger import Ledger
from hamguard_milter.filter.pipeline import Pipeline
from hamguard_milter.filter.site_checks.facilities import Facilities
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

    @classmethod
    def as_served(cls, home: Home) -> Self:
        """With the settings of the server, if one is running, whatever the file says now."""
        running = find_running(home)
        return replace(cls.open(home, running.settings), fingerprint="") if running else cls.open(home)

    @cached_property
    def checks(self) -> Checks:
        return all_checks(Facilities(self.options, self.live.senders, self.home.keys, Ledger(self.store)))

    @cached_property
    def options(self) -> Options:
        return options_of(self.settings)

    @cached_property
    def encoder(self) -> InstalledEncoder:
        return InstalledEncoder(self.home.encoder)

    def with_settings(self, settings: Settings) -> Self:
        """The store stays, and so does the encoder, which is slow to load."""
        site = replace(self, settings=settings, fingerprint="")
        vars(site)["encoder"] = self.encoder
        return site

    @property
    def recorder(self) -> Recorder:
        return Recorder(
            self.store, self.live, self.options, self.settings.feedback.reporter_cap, self.encoder
        )

    @property
    def takes_logins(self) -> bool:
        """Whether a recipient may be named by a login, as spamd's clients do."""
        return bool(self.settings.listen.spamd)

    @property
    def spool(self) -> Spool:
        named = self.settings.feedback.spool
        return Spool(named or self.home.spool, required=named is not None)

    @property
    def trapped(self) -> Trapped:
        return Trapped(self.home.trapped)

    def pipeline(self) -> Pipeline:
        """With all that the store holds now."""
        return Pipeline(self.publish(), self.live.senders(), self.options, self.encoder, self.checks)

    def new_publisher(self) -> Publisher:
        """The server scores from what this writes, so an edit that it has not been given must not get in."""
        running = None if self.has_keeper else find_running(self.home)
        options = options_of(running.settings) if running else self.options
        return Publisher(self.store, self.live, options, self.fingerprint if options == self.options else "")

    def publish(self) -> Snapshot:
        """For whoever has changed the store, or needs to see it as the servers do."""
        publisher = self.new_publisher()
        return publisher.wait_for_keeper() if self.has_keeper else publisher.publish()


def options_of(settings: Settings) -> Options:
    policy, limits, checks, domains = settings.policy, settings.limits, settings.checks, settings.domains
    sanctions = {name.value: getattr(policy, name) for name in (*CONTENT_OFFENCES, *SENDER_OFFENCES)}
    outgoing = settings.outgoing
    hourly = {
        "": outgoing.recipients_per_hour,
        **{f"@{name}": each.recipients_per_hour for name, each in domains.items()},
        **{name: each.recipients_per_hour for name, each in settings.accounts.items()},
    }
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
        shadow_until=policy.shadow_until.isoformat() if policy.shadow_until else "",
        sanctions={name: sanction for name, sanction in sanctions.items() if sanction != "off"},
        exempt=policy.exempt,
        aliases=tuple(map(str, policy.aliases)),
        domain_budgets={name: each.max_fpr for name, each in domains.items() if each.max_fpr},
        domain_shadows={name: each.shadow for name, each in domains.items() if each.shadow is not None},
        quote_text=settings.feedback.audit_rate > 0,
        score_outgoing=outgoing.score,
        report_addresses=settings.feedback.spam_addresses + settings.feedback.ham_addresses,
        recipient_delimiter=policy.recipient_delimiter,
        related_domains={name: each.related for name, each in domains.items()},
        bulk_folder=policy.bulk_folder or "",
        forward_spam=policy.forward_spam,
        local_domains=policy.local_domains,
        filter_local=outgoing.filter_local,
        pause_accounts=outgoing.pause,
        hourly_limits={name: limit for name, limit in hourly.items() if limit is not None},
        account_senders={name: each.senders for name, each in settings.accounts.items()},
        contact=outgoing.contact or "",
        results_name=(checks.host_name or socket.gethostname())
        * bool(checks.resolver and checks.write_results),
        checks=CheckOptions(
            own_domains=policy.own_domains,
            resolver=checks.resolver or "",
            ip_lists=checks.ip_lists,
            domain_lists=checks.domain_lists,
            trusted_relays=tuple(map(str, checks.trusted_relays)),
            trusted_forwarders=policy.trusted_forwarders,
            clamd=checks.clamd or "",
            seconds=checks.seconds,
        ),
    )
