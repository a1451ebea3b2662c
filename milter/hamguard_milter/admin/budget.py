"""Changing the budget, and seeing first what others would have done."""

from typing import TYPE_CHECKING

from hamguard_learner.errors import HamguardError
from hamguard_learner.model.threshold.calibration import Calibration
from hamguard_milter.admin.status.concern import in_view_of
from hamguard_milter.config import MIN_BUDGET, Policy
from hamguard_milter.live.options import Options
from hamguard_milter.live.publisher import Publisher
from hamguard_store.database import Store
from hamguard_store.queries.site import budgets, state

if TYPE_CHECKING:
    from hamguard_milter.admin.status.summary import Status

USUAL_BUDGETS = 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02


def check_budget(max_fpr: float) -> float:
    if not MIN_BUDGET <= max_fpr <= 0.5:
        raise HamguardError(
            f"A budget is a rate from {MIN_BUDGET:f} to 0.5, such as 0.005 for 0.5%; not {max_fpr}."
        )
    return max_fpr


def set_budget(store: Store, max_fpr: float, policy: Policy) -> None:
    """The live model's threshold follows at once, with no retrain."""
    check_budget(max_fpr)
    if (reject_fpr := policy.reject_fpr) and max_fpr <= reject_fpr:
        raise HamguardError(f"The budget must be above policy.reject_fpr, which is {reject_fpr}.")
    with store.writing() as db:
        for each in state.lock(db).budget(policy.max_fpr), max_fpr:
            budgets.note(db, each, None, store.now())
        state.change(db, max_fpr=max_fpr, max_fpr_setting=policy.max_fpr)


def note_budgets(store: Store, options: Options) -> None:
    """For a server that has started or been reloaded, since its settings may have changed them."""
    with store.writing() as db:
        current = state.lock(db)
        if current.max_fpr is not None and current.max_fpr_setting != options.max_fpr:
            # Otherwise it would come back if the setting did.
            state.change(db, max_fpr=None, max_fpr_setting=None)
        budgets.note(db, current.budget(options.max_fpr), options.domain_budgets, store.now())


def preview_budgets(publisher: Publisher, status: "Status", *wanted: float) -> dict[float, Calibration]:
    """The budget in force, those given and the usual ones, tightest first; nothing if no model is live."""
    found = publisher.calibrations(sorted({*USUAL_BUDGETS, status.max_fpr, *map(check_budget, wanted)}))
    # That this budget is broken says nothing of another.
    lasting = [each for each in status.warnings if each.code != "budget_broken"]
    return {
        budget: in_view_of(
            status.warnings if budget == status.max_fpr else lasting, pair[not status.encoder.in_use]
        )
        for budget, pair in found.items()
    }
