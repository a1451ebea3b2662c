"""What other budgets would have done to mail that was scored before its label was known."""

import numpy as np

from hamguard_learner.model.calibration import HELD_OUT, MAX_HELD_OUT, Calibration, calibrate
from hamguard_milter.retrain.versions import check_budget
from hamguard_milter.site import Site
from hamguard_store.queries import outcomes

USUAL_BUDGETS = 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02


def preview_budgets(site: Site, *budgets: float) -> dict[float, Calibration]:
    """The budgets given and the usual ones, tightest first; nothing if no model is live.

    The mail is that which the live model was validated on, and that which it has delivered since.
    """
    wanted = sorted({*USUAL_BUDGETS, *map(check_budget, budgets)})
    live = site.live.current()
    if live is None or live.model is None or live.model_id is None:
        return {}
    with site.store.reading() as db:
        scored = outcomes.scored_by(db, live.model_id, MAX_HELD_OUT)
    since = np.array([(s.id, s.raw_score, s.label == "spam", s.fair, s.confirmed) for s in scored], HELD_OUT)
    rows = np.concatenate([live.model.held_out, since])
    return {budget: calibrate(rows, budget) for budget in wanted}
