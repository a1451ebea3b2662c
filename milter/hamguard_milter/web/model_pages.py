"""Model versions, retraining and the budget."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from markupsafe import Markup

from hamguard_learner.errors import HamguardError
from hamguard_learner.model.example import MIN_LABELS
from hamguard_milter.admin import budget as budgets
from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.figures.charts import roc_chart
from hamguard_milter.retrain import versions
from hamguard_milter.web.access import OUR_FORM, SITE_ADMINISTRATORS, ThisSite, ThisStore
from hamguard_milter.web.rendering import go_to, page

router = APIRouter(prefix="/models", dependencies=SITE_ADMINISTRATORS)


@router.get("")
def history(request: Request, site: ThisSite, budget: str = "") -> Response:
    status = read_status(site)
    tried = _rate(budget) if budget.strip() else status.max_fpr
    return page(
        request,
        "models",
        status=status,
        versions=versions.list_versions(site.store),
        previews=budgets.preview_budgets(site.new_publisher(), status.encoder.in_use, status.max_fpr, tried),
        tried=tried,
        min_labels=MIN_LABELS,
    )


@router.get("/progress")
def progress(site: ThisSite) -> dict[str, object]:
    status = read_status(site)
    if (run := status.last_retrain) and run.running:
        return {"busy": True, "step": run.step, "progress": run.progress}
    return {"busy": status.retrain_requested, "step": "waiting to start", "progress": 0}


@router.get("/{model}")
def version(request: Request, store: ThisStore, model: int) -> Response:
    found = versions.find_version(store, model)
    calibration = found.report["calibration"]
    roc = roc_chart(found.report["roc"], calibration["max_fpr"], calibration["bound"])
    return page(request, "model", version=found, roc=Markup(roc))


@router.post("/retrain", dependencies=OUR_FORM)
def retrain(store: ThisStore) -> Response:
    versions.request_retrain(store)
    return go_to("/models")


@router.post("/rollback", dependencies=OUR_FORM)
def roll_back(store: ThisStore) -> Response:
    versions.roll_back(store)
    return go_to("/models", done="rollback")


@router.post("/budget", dependencies=OUR_FORM)
def set_budget(site: ThisSite, max_fpr: Annotated[float, Form()]) -> Response:
    budgets.set_budget(site.store, max_fpr, site.settings.policy)
    return go_to("/models", done="budget")


@router.post("/{model}/promote", dependencies=OUR_FORM)
def promote(store: ThisStore, model: int) -> Response:
    versions.promote(store, model)
    return go_to("/models", done="promote")


def _rate(typed: str) -> float:
    """A percentage as people type it: 0.5, 0,5 or 0.5 %."""
    try:
        return budgets.check_budget(round(float(typed.replace(",", ".").strip("% ")) / 100, 8))
    except (ValueError, HamguardError):
        raise HamguardError("A budget is a percentage from 0.0001 to 50, such as 0.5.") from None
