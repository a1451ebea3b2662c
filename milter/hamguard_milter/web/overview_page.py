"""Is it working?"""

from collections.abc import Sequence

from fastapi import APIRouter, Request, Response
from markupsafe import Markup

from hamguard_learner.model.budget import ham_needed
from hamguard_learner.model.example import MIN_LABELS
from hamguard_milter.admin.status.days import Day, read_days
from hamguard_milter.admin.status.domain import read_domain_status
from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.figures.charts import Series, time_chart
from hamguard_milter.figures.rates import Rate, percent
from hamguard_milter.web.access import SIGNED_IN, Administrator, ThisSite, own_domain
from hamguard_milter.web.rendering import page
from hamguard_store.records import Scope

router = APIRouter(dependencies=SIGNED_IN)


@router.get("/")
def overview(request: Request, site: ThisSite, who: Administrator) -> Response:
    if who.domain:
        return domain_overview(request, site, who, who.domain)
    status, days = read_status(site), read_days(site.store, Scope(without=tuple(site.options.domain_budgets)))
    return page(
        request,
        "overview",
        status=status,
        days=days,
        charts=_charts(days, status.max_fpr),
        min_labels=MIN_LABELS,
        ham_needed=ham_needed(status.max_fpr),
    )


@router.get("/domains/{domain}")
def domain_overview(request: Request, site: ThisSite, who: Administrator, domain: str) -> Response:
    status = read_domain_status(site, own_domain(who, domain))
    days = read_days(site.store, Scope(status.domain))
    return page(request, "domain", status=status, days=days, charts=_charts(days, status.max_fpr))


def _charts(days: Sequence[Day], max_fpr: float) -> dict[str, Markup]:
    dates = [f"{day.date.day} {day.date:%b}" for day in days]
    volume = [Series("Ham", [d.messages - d.spam for d in days]), Series("Spam", [d.spam for d in days])]
    junked = _with_interval("Good mail junked", [day.false_positives for day in days])
    missed = _with_interval("Spam missed", [day.missed for day in days])
    budget = max_fpr, f"budget {percent(max_fpr)}"
    charts = {
        "volume": time_chart("Messages a day", dates, volume, bars=True),
        "junked": time_chart("Good mail junked, by day", dates, [junked], level=budget, unit=percent),
        "missed": time_chart("Spam missed, by day", dates, [missed], unit=percent),
    }
    return {name: Markup(svg) for name, svg in charts.items()}


def _with_interval(name: str, rates: Sequence[Rate | None]) -> Series:
    return Series(
        name, [r.rate if r else None for r in rates], [(r.low, r.high) if r else None for r in rates]
    )
