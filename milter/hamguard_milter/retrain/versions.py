"""Model versions and the budget, as an administrator sees and changes them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError, NotFound
from hamguard_milter.config import MIN_BUDGET
from hamguard_milter.live.publisher import load_model
from hamguard_milter.site import Site
from hamguard_store.queries import model_versions, state
from hamguard_store.records import StoredModel

RETRAIN_LEASE = "retrain"


@dataclass(frozen=True)
class ModelVersion:
    id: int
    created_at: datetime
    live: bool
    promoted_at: datetime | None
    reason: str
    """Why its retrain promoted it, or did not."""
    report: dict[str, Any]
    replaced: int | None = None
    """The version that rolling this one back returns to."""

    @property
    def state(self) -> str:
        return "live" if self.live else "retired" if self.promoted_at else "not promoted"


def list_versions(site: Site) -> list[ModelVersion]:
    """Newest first."""
    with site.store.reading() as db:
        live = state.read(db).live_model
        return [_version(row, live) for row in model_versions.history(db)]


def find_version(site: Site, model_id: int | None = None) -> ModelVersion:
    """A version by its number, or the live one."""
    with site.store.reading() as db:
        live = state.read(db).live_model
        return _version(_find(db, live if model_id is None else model_id), live)


def promote(site: Site, model_id: int) -> None:
    with site.store.writing() as db:
        load_model(db, _find(db, model_id))
        model_versions.promote(db, model_id, site.now())


def roll_back(site: Site) -> int:
    """Return to the model that the live one replaced."""
    with site.store.writing() as db:
        earlier = model_versions.by_id(db, _find(db, state.lock(db).live_model).replaced)
        if earlier is None:
            raise HamguardError("There is no earlier model to return to. See hamguard models list.")
        load_model(db, earlier)
        state.change(db, live_model=earlier.id)
    return earlier.id


def check_budget(max_fpr: float) -> float:
    if not MIN_BUDGET <= max_fpr <= 0.5:
        raise HamguardError(
            f"A budget is a rate from {MIN_BUDGET:f} to 0.5, such as 0.005 for 0.5%; not {max_fpr}."
        )
    return max_fpr


def set_budget(site: Site, max_fpr: float) -> None:
    """The live model's threshold follows at once, with no retrain."""
    check_budget(max_fpr)
    if (reject_fpr := site.settings.policy.reject_fpr) and max_fpr <= reject_fpr:
        raise HamguardError(f"The budget must be above policy.reject_fpr, which is {reject_fpr}.")
    with site.store.writing() as db:
        if max_fpr < state.lock(db).budget(site.settings.policy.max_fpr):
            state.change(db, tightened_at=site.now())
        state.change(db, max_fpr=max_fpr, max_fpr_setting=site.settings.policy.max_fpr)


def request_retrain(site: Site) -> None:
    """Have a running server retrain, and return at once."""
    with site.store.writing() as db:
        state.change(db, retrain_request="requested")


def _find(db: Connection, model_id: int | None) -> StoredModel:
    if version := model_versions.by_id(db, model_id):
        return version
    raise NotFound("No model is live yet." if model_id is None else f"There is no model {model_id}.")


def _version(row: StoredModel, live: int | None) -> ModelVersion:
    return ModelVersion(
        row.id, row.created_at, row.id == live, row.promoted_at, row.reason, row.report, row.replaced
    )
