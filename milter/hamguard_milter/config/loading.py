"""Reading the settings, and putting their mistakes in words."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any, get_origin

from pydantic import (
    BaseModel,
    ValidationError,
)
from pydantic_settings import SettingsError

from hamguard_learner.errors import HamguardError
from hamguard_milter.config.sections import Settings
from hamguard_milter.home import Home

_THRESHOLD = "Spam always starts at a score of 5.0. To junk more or less, change the budget: policy.max_fpr."
_RULES = "Use hamguard rules allow, block or import."
_FROM_OTHER_FILTERS = {
    **dict.fromkeys(
        ("required_score", "required_hits", "threshold", "spam_cutoff", "add_header"), _THRESHOLD
    ),
    **dict.fromkeys(("whitelist_from", "welcomelist_from", "blacklist_from", "blocklist_from"), _RULES),
    "trusted_networks": "Name your own relays in checks.trusted_relays.",
}


def read_written(home: Home) -> dict[str, Any]:
    """The file's contents, unchecked."""
    try:
        return tomllib.loads(home.settings.read_text("utf-8-sig")) if home.settings.exists() else {}
    except (OSError, ValueError) as error:
        raise HamguardError(f"Cannot read {home.settings}: {error}") from None


def load_settings(home: Home, written: dict[str, Any] | None = None) -> Settings:
    """Read and check the settings, naming every mistake at once."""
    path = home.settings
    try:
        return Settings(**(read_written(home) if written is None else written) | _unknown_sections())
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
    name = ".".join(part for part in mistake["loc"] if isinstance(part, str) and part != "[key]")
    if mistake["type"] != "extra_forbidden":
        return f"{name}: {mistake['msg'].removeprefix('Value error, ')}"

    if advice := _FROM_OTHER_FILTERS.get(name.rpartition(".")[2].lower()):
        return f"{name}: no such setting. {advice}"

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
                key = "DOMAIN." if get_origin(field.annotation) is dict else ""
                yield from setting_names(kind, f"{prefix}{name}.{key}")
