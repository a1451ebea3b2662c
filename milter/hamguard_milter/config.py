"""Settings: `hamguard.toml` in the state folder, overridden by HAMGUARD_SECTION__NAME variables."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import unquote, urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    IPvAnyNetwork,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from hamguard_learner.errors import HamguardError
from hamguard_milter.home import Home

MB = 1 << 20
DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"


class Address(NamedTuple):
    """Where to listen or connect: a host and port, or the path of a Unix socket with no port."""

    host: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> Self:
        if text.startswith("unix:/"):
            return cls(text.removeprefix("unix:"), None)
        host, _, port = text.rpartition(":")
        if not (port.isdecimal() and int(port) < 1 << 16):
            raise ValueError(f"{text!r} is not HOST:PORT, PORT or unix:/PATH")
        return cls(host.strip("[]") or "127.0.0.1", int(port))


def _check_address(text: str) -> str:
    Address.parse(text)
    return text


def _check_next_hop(url: str) -> str:
    parts = urlsplit(url)
    networked = parts.scheme in ("smtp", "lmtp") and (parts.port or (not parts.netloc and parts.path))
    if not (networked or parts.scheme == "maildir"):
        raise ValueError(f"{url!r} is not smtp://HOST:PORT, lmtp://HOST:PORT, lmtp:/SOCKET or maildir:DIR")
    return url


def _check_cron(expression: str) -> str:
    from apscheduler.triggers.cron import CronTrigger

    CronTrigger.from_crontab(expression)
    if any(character.isdigit() for character in expression.split()[-1]):
        # APScheduler counts weekdays from Monday, and cron from Sunday.
        raise ValueError("write the day of the week as a name, such as sun or mon-fri")
    return expression


Listener = Annotated[str, AfterValidator(_check_address)]
MIN_BUDGET = 1e-6
Budget = Annotated[float, Field(ge=MIN_BUDGET, le=0.5)]
# Bounded, so that no date or timer worked out from them overflows.
Span = Annotated[float, Field(gt=0, le=1_000_000)]
Days = Annotated[float, Field(gt=0, le=100_000)]
Mailbox = Annotated[str, AfterValidator(str.lower)]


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
    url: Annotated[str, AfterValidator(_check_next_hop)] = "maildir:"
    """`maildir:` with no folder means `mail` in the state folder."""
    junk: Literal["header", "address"] = "header"
    tls: Literal["none", "may", "verify"] = "may"
    tls_ca: FilePath | None = None
    before_queue: bool = False
    """The proxy's client holds no copy of the mail, so a refusal reaches the sender and not a bounce."""


class Limits(Section):
    message_bytes: int = Field(default=64 * MB, gt=0, le=2048 * MB)
    scan_bytes: int = Field(default=MB, ge=1 << 14, le=8 * MB)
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
    on_error: Literal["pass", "defer"] = "pass"
    authserv_id: str = ""

    @model_validator(mode="after")
    def _rejecting_is_stricter(self) -> Self:
        if self.reject_fpr is not None and self.reject_fpr >= self.max_fpr:
            raise ValueError("reject_fpr must be lower than max_fpr")
        return self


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
    cron: Annotated[str, AfterValidator(_check_cron)] | None = None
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


def _check_imap(url: str) -> str:
    # The error does not quote the URL, which may hold a password.
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        named = parts.username and parts.hostname and parts.port != 0 and parts.path in ("", "/")
        if parts.scheme in ("imap", "imaps") and named and not (parts.password or parts.query):
            return parts.geturl()
    raise ValueError(
        "must be imaps://USER@HOST[:PORT] or imap://USER@HOST[:PORT], with no folder and no password. "
        "The password goes in a file or in HAMGUARD_IMAP_PASSWORD"
    )


class ImapAccount(Section):
    url: Annotated[str, AfterValidator(_check_imap)]
    password_file: Path | None = None
    password_env: str = "HAMGUARD_IMAP_PASSWORD"
    tls_ca: Path | None = None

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
    junk_folders: tuple[str, ...] = ()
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
    model: Model = Model()
    feedback: Feedback = Feedback()
    retrain: Retrain = Retrain()
    store: Store = Store()
    sync: Sync = Sync()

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


def load_settings(home: Home) -> Settings:
    """Read and check the settings, naming every mistake at once."""
    path = home.settings
    try:
        written = tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
        return Settings(**written | _unknown_sections())
    except SettingsError as error:
        raise HamguardError(
            f'A HAMGUARD_ variable is malformed ({error}). Write a list as JSON: ["one", "two"]'
        ) from None
    except ValidationError as error:
        raise HamguardError(f"Mistakes in {path} or the environment:\n{describe_mistakes(error)}") from None
    except (OSError, ValueError) as error:
        raise HamguardError(f"Cannot read {path}: {error}") from None


def _unknown_sections() -> dict[str, Any]:
    """Sections that a variable names and that do not exist. pydantic-settings would ignore them."""
    variables = (re.match(r"hamguard_([a-z]+)__", name.lower()) for name in os.environ)
    return {found[1]: {} for found in variables if found and found[1] not in Settings.model_fields}


def with_overrides(settings: Settings, **sections: Mapping[str, object]) -> Settings:
    """Apply command-line options, which are checked as settings are and outrank them."""
    changed = {}
    for name, values in sections.items():
        section = getattr(settings, name)
        try:
            changed[name] = section.model_validate({**dict(section), **values})
        except ValidationError as error:
            raise HamguardError(f"Mistakes in the options:\n{describe_mistakes(error)}") from None
    return settings.model_copy(update=changed)


def describe_mistakes(error: ValidationError) -> str:
    return "\n".join(f"  {_describe(mistake)}" for mistake in error.errors())


def _describe(mistake: Mapping[str, Any]) -> str:
    name = ".".join(part for part in mistake["loc"] if isinstance(part, str))
    if mistake["type"] != "extra_forbidden":
        return f"{name}: {mistake['msg'].removeprefix('Value error, ')}"

    def likeness(valid: str) -> float:
        # The last parts count too: a right name under the wrong section is the commonest slip.
        pairs = (name, valid), (name.rpartition(".")[2], valid.rpartition(".")[2])
        return sum(difflib.SequenceMatcher(None, typed.lower(), known).ratio() for typed, known in pairs)

    return f"{name}: no such setting. Did you mean {max(setting_names(), key=likeness)}?"


def setting_names(model: type[BaseModel] = Settings, prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield prefix + name
        for kind in (field.annotation, *getattr(field.annotation, "__args__", ())):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from setting_names(kind, f"{prefix}{name}.")
