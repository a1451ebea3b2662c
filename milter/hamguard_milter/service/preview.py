"""What other budgets would have done to the mail that the live model was validated on."""

from hamguard_learner.calibration import Calibration, calibrate
from hamguard_milter.service.models import check_budget
from hamguard_milter.service.site import Site

USUAL_BUDGETS = 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02


def preview_budgets(site: Site, *budgets: float) -> dict[float, Calibration]:
    """The budgets given and the usual ones, tightest first; nothing if no model is live."""
    wanted = sorted({*USUAL_BUDGETS, *map(check_budget, budgets)})
    live = site.live.current()
    if live is None or live.model is None:
        return {}
    return {budget: calibrate(live.model.held_out, budget) for budget in wanted}
