"""The settings that bear on a verdict, in a form that needs no settings library."""

from dataclasses import dataclass

from hamguard_learner.features.extractor import Extractor


@dataclass(frozen=True, slots=True)
class Options:
    scan_bytes: int
    message_bytes: int
    authserv_id: str
    max_fpr: float
    """As in the settings. A budget given by command may outrank it: see `SiteRevisions.budget`."""
    reject_fpr: float | None
    shadow: bool
    defer_on_error: bool
    traps: tuple[str, ...]
    starter: bool

    def extractor(self, feature_version: int) -> Extractor:
        return Extractor(feature_version, self.authserv_id, self.scan_bytes)
