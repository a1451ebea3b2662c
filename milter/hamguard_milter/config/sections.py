"""Every setting, with its default. The manual says what each means."""

from datetime import date
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    IPvAnyNetwork,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from hamguard_milter.config.values import (
    Budget,
    Cron,
    Days,
    Delimiters,
    DomainName,
    Exemption,
    FolderName,
    ImapUrl,
    Listener,
    Mailbox,
    NextHopUrl,
    PublicUrl,
    ResolverAddress,
    Sanction,
    Span,
    TokenUrl,
    WholeAddress,
    join_dotted,
)

Language = Literal["en", "de", "fr", "es"]

MB = 1 << 20
DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class Listen(Section):
    smtp: Listener | None = None
    submission: Listener | None = None
    milter: Listener | None = None
    spamd: Listener | None = None
    http: Listener | None = None
    networks: tuple[IPvAnyNetwork, ...] = (ip_network("127.0.0.0/8"), ip_network("::1/128"))
    workers: int = Field(default=1, ge=1, le=256)
    tls_certificate: FilePath | None = None
    tls_key: FilePath | None = None

    def admits(self, host: str) -> bool:
        address = ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        return any(address in network for network in self.networks)


class Relay(Section):
    url: NextHopUrl = "maildir:"
    """`maildir:` with no folder means `mail` in the state folder."""
    junk: Literal["header", "address"] = "header"
    tls: Literal["none", "may", "verify"] = "may"
    tls_ca: FilePath | None = None
    before_queue: bool = False
    """The proxy's client holds no copy of the mail, so a refusal reaches the sender and not a bounce."""


class Limits(Section):
    message_bytes: int = Field(default=64 * MB, gt=0, le=2048 * MB)
    buffered_bytes: int = Field(default=72 * MB, gt=0, le=1 << 40)
    scan_bytes: int = Field(default=8 * MB, ge=1 << 14, le=64 * MB)
    recipients: PositiveInt = 1000
    connections: int = Field(default=2000, gt=0, le=1_000_000)
    idle_seconds: Span = 300
    data_seconds: Span = 600
    next_hop_seconds: Span = 90
    drain_seconds: Span = 20


class Policy(Section):
    max_fpr: Budget = 0.002
    reject_fpr: Budget | None = None
    shadow: bool = False
    shadow_until: date | None = None
    on_error: Literal["pass", "defer"] = "pass"
    authserv_id: str = ""
    own_domains: tuple[DomainName, ...] = ()
    exempt: tuple[Exemption, ...] = ()
    aliases: tuple[Path, ...] = ()
    recipient_delimiter: Delimiters = "+"
    local_domains: tuple[DomainName, ...] = ()
    trusted_forwarders: tuple[DomainName, ...] = ()
    bulk_folder: FolderName | None = None
    forward_spam: bool = False
    gtube: Sanction = "junk"
    executable: Sanction = "junk"
    excessive: Sanction = "junk"
    virus: Sanction = "junk"
    dmarc_reject: Sanction = "junk"
    forgery: Sanction = "junk"
    lookalike: Sanction = "junk"

    @model_validator(mode="after")
    def _rejecting_is_stricter(self) -> Self:
        if self.reject_fpr is not None and self.reject_fpr >= self.max_fpr:
            raise ValueError("reject_fpr must be lower than max_fpr")
        return self


class Checks(Section):
    resolver: ResolverAddress | None = None
    ip_lists: tuple[DomainName, ...] = Field(default=(), max_length=10)
    domain_lists: tuple[DomainName, ...] = Field(default=(), max_length=10)
    trusted_relays: tuple[IPvAnyNetwork, ...] = ()
    clamd: Listener | None = None
    write_results: bool = True
    host_name: str = Field(default="", pattern=r"^[A-Za-z0-9._-]{0,253}$")
    """In the Authentication-Results that we write. Empty is this machine's."""
    seconds: float = Field(default=3, gt=0, le=60)


class Domain(Section):
    """What one hosted domain has of its own. None means as for the site."""

    max_fpr: Budget | None = None
    shadow: bool | None = None
    report_to: tuple[WholeAddress, ...] = ()
    related: tuple[DomainName, ...] = ()
    recipients_per_hour: NonNegativeInt | None = None


class Account(Section):
    """What one login has of its own."""

    recipients_per_hour: NonNegativeInt | None = None
    senders: tuple[Exemption, ...] = ()
    """What it may have in From, besides its own addresses."""


class Outgoing(Section):
    score: bool = True
    pause: bool = True
    recipients_per_hour: NonNegativeInt = 1000
    """0 is no limit."""
    contact: WholeAddress | None = None
    filter_local: bool = True


class Model(Section):
    starter: bool = True
    encoder: str = Field(default=DEFAULT_ENCODER, pattern=r"^\w[\w.-]*(/\w[\w.-]*)?$")
    """The repository on the model hub that `hamguard encoder fetch` takes it from."""


class Feedback(Section):
    audit_rate: float = Field(default=0.01, ge=0, le=1)
    audit_per_day: NonNegativeInt = 100
    reporter_cap: PositiveInt = 100
    spam_addresses: tuple[Mailbox, ...] = ()
    ham_addresses: tuple[Mailbox, ...] = ()
    traps: tuple[Mailbox, ...] = ()
    spool: Path | None = None


class Retrain(Section):
    automatic: bool = True
    every_hours: Span = 24
    cron: Cron | None = None
    after_labels: PositiveInt = 500
    jobs: int = Field(default=1, ge=1, le=256)
    dask: str | None = None
    lease_seconds: float = Field(default=30, ge=1, le=1_000_000)


class Store(Section):
    url: str | None = None
    verdict_days: Days = 30
    message_days: Days = 365
    label_days: Days = 730
    keep_models: int = Field(default=10, ge=2, le=1_000_000)


class Release(Section):
    socket: Path | None = None
    """Of Dovecot's service in deploy/dovecot/96-hamguard-release.conf."""


class Mailer(Section):
    """For the mail that hamguard writes itself."""

    sender: WholeAddress | None = None
    url: NextHopUrl | None = None
    """None means the proxy's next hop."""


class Digest(Section):
    to: tuple[Exemption, ...] = ()
    skip: tuple[Exemption, ...] = ()
    url: PublicUrl | None = None
    cron: Cron = "0 8 * * *"
    messages: int = Field(default=5, ge=1, le=50)
    language: Language = "en"
    link_days: float = Field(default=7, gt=0, le=365)

    @model_validator(mode="after")
    def _links_lead_somewhere(self) -> Self:
        if self.to and not self.url:
            raise ValueError("url is needed too: the address at which users reach hamguard's pages")
        return self


class Report(Section):
    to: tuple[WholeAddress, ...] = ()
    cron: Cron = "0 8 * * mon"
    days: int = Field(default=7, ge=1, le=3660)


class OAuth2(Section):
    token_url: TokenUrl
    client_id: str
    scope: str = ""
    client_secret_file: Path | None = None
    refresh_token_file: Path | None = None

    @model_validator(mode="after")
    def _has_a_grant(self) -> Self:
        if not (self.client_secret_file or self.refresh_token_file):
            raise ValueError("needs client_secret_file, refresh_token_file or both")
        return self


class ImapAccount(Section):
    url: ImapUrl
    password_file: Path | None = None
    password_env: str = "HAMGUARD_IMAP_PASSWORD"
    token_file: Path | None = None
    oauth2: OAuth2 | None = None
    users_file: Path | None = None
    """The users to sync, if the URL's is a Dovecot master user."""
    tls_ca: Path | None = None

    @model_validator(mode="after")
    def _has_one_way_in(self) -> Self:
        if sum(way is not None for way in (self.password_file, self.token_file, self.oauth2)) > 1:
            raise ValueError("takes only one of password_file, token_file and oauth2")
        return self

    @property
    def user(self) -> str:
        return unquote(urlsplit(self.url).username or "")

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        return urlsplit(self.url).port or (993 if self.url.startswith("imaps:") else 143)


class Sync(Section):
    every_minutes: float = Field(default=15, gt=0, le=1e6)
    keep_hours: float = Field(default=24, ge=0, le=1e6)
    """How long mail must stay where it is, once read, to count as kept."""
    maildirs: tuple[Path, ...] = ()
    imap: tuple[ImapAccount, ...] = ()
    daily_bytes: NonNegativeInt = 500 * MB
    """Downloaded from one IMAP account. Gmail allows 2,500 MB a day to all of an account's clients."""
    junk_folders: tuple[str, ...] = ()
    ham_folders: tuple[str, ...] = ()
    skip_folders: tuple[str, ...] = ()

    @property
    def sources(self) -> tuple[Path | ImapAccount, ...]:
        return *self.maildirs, *self.imap


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="HAMGUARD_", env_nested_delimiter="__", extra="forbid", frozen=True
    )

    listen: Listen = Listen()
    relay: Relay = Relay()
    limits: Limits = Limits()
    policy: Policy = Policy()
    checks: Checks = Checks()
    domains: Annotated[dict[DomainName, Domain], BeforeValidator(join_dotted)] = {}
    outgoing: Outgoing = Outgoing()
    accounts: dict[Annotated[str, AfterValidator(str.lower)], Account] = {}
    model: Model = Model()
    feedback: Feedback = Feedback()
    retrain: Retrain = Retrain()
    store: Store = Store()
    sync: Sync = Sync()
    release: Release = Release()
    mailer: Mailer = Mailer()
    digest: Digest = Digest()
    report: Report = Report()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings
