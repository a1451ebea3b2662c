"""Settings: `hamguard.toml` in the state folder, overridden by HAMGUARD_SECTION__NAME variables."""

from hamguard_milter.config.loading import (
    describe_mistakes,
    load_settings,
    setting_names,
    with_overrides,
)
from hamguard_milter.config.sections import (
    DEFAULT_ENCODER,
    MB,
    Checks,
    Digest,
    Domain,
    Feedback,
    ImapAccount,
    Limits,
    Listen,
    Model,
    Policy,
    Relay,
    Retrain,
    Settings,
    Store,
    Sync,
)
from hamguard_milter.config.values import MIN_BUDGET, Address

__all__ = [
    "DEFAULT_ENCODER",
    "MB",
    "MIN_BUDGET",
    "Address",
    "Checks",
    "Digest",
    "Domain",
    "Feedback",
    "ImapAccount",
    "Limits",
    "Listen",
    "Model",
    "Policy",
    "Relay",
    "Retrain",
    "Settings",
    "Store",
    "Sync",
    "describe_mistakes",
    "load_settings",
    "setting_names",
    "with_overrides",
]
