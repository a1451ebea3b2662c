"""Model versions, as an administrator sees and changes them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError, NotFound
from hamguard_learner.features.versions import FEATURE_VERSION
from hamguard_learner.model.archive import FORMAT_VERSION
from hamguard_milter.live.publisher import load_model
from hamguard_milter.live.snapshot import Snapshot
from hamguard_store.database import Store
from hamguard_store.queries.learning import model_versions
from hamguard_store.queries.site import state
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
    """The version that rolling this one back returns to, unless that has been deleted."""
    refused: bool = False
    """It was made live, but this node cannot load it."""

    @property
    def state(self) -> str:
        if self.refused:
            return "refused"
        return "live" if self.live else "retired" if self.promoted_at else "not promoted"


def list_versions(store: Store, served: Snapshot | None = None) -> list[ModelVersion]:
    """Newest first. Given what is being served, that is the live one, whatever the store calls live."""
    with store.reading() as db:
        return [_version(db, row, *_live(db, served)) for row in model_versions.history(db)]


def find_version(store: Store, model_id: int | None = None, served: Snapshot | None = None) -> ModelVersion:
    """A version by its number, or the live one."""
    with store.reading() as db:
        live, promoted = _live(db, served)
        return _version(db, _find(db, live or promoted if model_id is None else model_id), live, promoted)


def promote(store: Store, model_id: int) -> None:
    with store.writing() as db:
        load_model(db, _find(db, model_id))
        model_versions.promote(db, model_id, store.now())


def roll_back(store: Store, to: int | None = None) -> int:
    """Return to the model that the live one replaced. With `to`, only if that is the one."""
    with store.writing() as db:
        live = _find(db, state.lock(db).live_model)
        if to == live.id:
            return live.id
        if to not in (None, live.replaced):
            raise HamguardError(
                f"Nothing was changed: model {live.id} has gone live, and did not replace {to}."
            )
        earlier = model_versions.by_id(db, live.replaced)
        if earlier is None:
            raise HamguardError("There is no earlier model to return to. See hamguard models list.")
        load_model(db, earlier)
        state.change(db, live_model=earlier.id)
    return earlier.id


def request_retrain(store: Store) -> None:
    """Have a running server retrain, and return at once."""
    with store.writing() as db:
        state.change(db, retrain_request="requested")


def is_from_later_release(version: StoredModel | None) -> bool:
    """While nodes are upgraded one by one, those that come later find such a model live."""
    return version is not None and (
        version.feature_version > FEATURE_VERSION or version.report.get("format", 0) > FORMAT_VERSION
    )


def _find(db: Connection, model_id: int | None) -> StoredModel:
    if version := model_versions.by_id(db, model_id):
        return version
    raise NotFound("No model is live yet." if model_id is None else f"There is no model {model_id}.")


def _live(db: Connection, served: Snapshot | None) -> tuple[int | None, int | None]:
    """The model that judges mail, and the one that was promoted."""
    promoted = state.read(db).live_model
    return served.model_id if served and served.promoted == promoted else promoted, promoted


def _version(db: Connection, row: StoredModel, live: int | None, promoted: int | None) -> ModelVersion:
    refused = row.id == promoted != live
    replaced = row.replaced if model_versions.by_id(db, row.replaced) else None
    return ModelVersion(
        row.id, row.created_at, row.id == live, row.promoted_at, row.reason, row.report, replaced, refused
    )
