"""Which budget was in force when."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from itertools import groupby, pairwise

from sqlalchemy import Connection, insert, select

from hamguard_store.queries.site import state
from hamguard_store.records import BudgetPeriod
from hamguard_store.tables import budgets

SITE = ""


def note(db: Connection, max_fpr: float, domains: Mapping[str, float] | None, now: datetime) -> None:
    """The site's budget and, unless None, all that domains have of their own. Only changes are added."""
    state.lock(db)
    latest = dict(db.execute(select(budgets.c.domain, budgets.c.max_fpr).order_by(budgets.c.id)).all())
    in_force = {SITE: max_fpr} if domains is None else dict.fromkeys(latest) | {SITE: max_fpr, **domains}
    changes = [(domain, each) for domain, each in in_force.items() if latest.get(domain) != each]
    if changes:
        db.execute(insert(budgets), [{"domain": d, "since": now, "max_fpr": each} for d, each in changes])


class BudgetHistory:
    """Read at once, as a site may have a thousand domains."""

    def __init__(self, db: Connection) -> None:
        rows = db.execute(select(budgets).order_by(budgets.c.id)).all()
        self._notes: dict[str, list[tuple[datetime, float | None]]] = defaultdict(list)
        self._first = rows[0].since if rows else None
        for row in rows:
            self._notes[row.domain].append((row.since, row.max_fpr))

    def periods(self, domain: str, start: datetime, end: datetime, current: float) -> list[BudgetPeriod]:
        """The time between, cut where the budget changed. With no record, `current` is all there was."""
        if not (notes := [*self._notes[SITE], *self._notes[domain]]):
            return [BudgetPeriod(start, end, current)]

        def budget_at(moment: datetime) -> float | None:
            return self._noted(domain, moment) or self._noted(SITE, moment)

        moments = sorted({start, *(since for since, _ in notes if start < since < end)})
        starts = [next(same) for _, same in groupby(moments, budget_at)]
        return [BudgetPeriod(since, until, budget_at(since)) for since, until in pairwise([*starts, end])]

    def _noted(self, domain: str, moment: datetime) -> float | None:
        """The first notes also stand for the time before them."""
        notes = self._notes[domain]
        first = [max_fpr for since, max_fpr in notes[:1] if since == self._first]
        return [None, *first, *(max_fpr for since, max_fpr in notes if since <= moment)][-1]
