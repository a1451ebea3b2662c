"""Changing the budget, and seeing first what others would have done."""

from hamguard_learner.errors import HamguardError
from hamguard_learner.model.threshold.calibration import Calibration
from hamguard_milter.config import MIN_BUDGET, Policy
from hamguard_milter.live.publisher import Publisher
from hamguard_store.database import Store
from hamguard_store.queries import state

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
        if max_fpr < state.lock(db).budget(policy.max_fpr):
            state.change(db, tightened_at=store.now())
        state.change(db, max_fpr=max_fpr, max_fpr_setting=policy.max_fpr)


def preview_budgets(publisher: Publisher, encoded: bool, *budgets: float) -> dict[float, Calibration]:
    """The budgets given and the usual ones, tightest first; nothing if no model is live.

    `encoded` says whether this node has the live model's encoder.
    """
    found = publisher.calibrations(sorted({*USUAL_BUDGETS, *map(check_budget, budgets)}))
    return {budget: full if encoded else bare for budget, (full, bare) in found.items()}
