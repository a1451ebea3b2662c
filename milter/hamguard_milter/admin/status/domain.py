"""One hosted domain's budget, mode and figures. They name nothing of another domain's."""

from dataclasses import dataclass, replace
from datetime import timedelta

from hamguard_learner.errors import HamguardError
from hamguard_learner.model.threshold.calibration import Calibration
from hamguard_milter.admin.accounts import flagged_accounts
from hamguard_milter.admin.status.concern import Concern, in_view_of
from hamguard_milter.admin.status.observations import BudgetOutcome, Record, Ruled, stretches
from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.envelope import parse_domain
from hamguard_milter.figures.rates import Rate, caught, false_positives
from hamguard_milter.retrain.observed import OBSERVED_DAYS
from hamguard_milter.site import Site
from hamguard_store.queries.site.budgets import BudgetHistory
from hamguard_store.records import Scope


@dataclass(frozen=True)
class DomainStatus:
    domain: str
    max_fpr: float
    shadow: bool
    calibration: Calibration | None
    """At the domain's budget, on the labelled mail of the whole site."""
    budget_outcome: BudgetOutcome
    messages: int
    junked: int
    """By the model."""
    false_positives: Rate | None
    caught: Rate | None
    rescued: int
    found_good: int
    ruled: Ruled
    warnings: tuple[Concern, ...]


def hosted_domain(text: str) -> str:
    try:
        return parse_domain(text)
    except ValueError as error:
        raise HamguardError(f"{error}.") from None


def read_domain_status(site: Site, domain: str) -> DomainStatus:
    domain, whole, live = hosted_domain(domain), read_status(site), site.publish()
    max_fpr, now = site.options.domain_budgets.get(domain, whole.max_fpr), site.store.now()
    since = now - timedelta(OBSERVED_DAYS)
    with site.store.reading() as db:
        periods = BudgetHistory(db).periods(domain, since, now, max_fpr)
        record = Record(max_fpr, stretches(db, periods, Scope(domain)))
        paused = [Concern("outgoing_spam", each.in_words) for each in flagged_accounts(site, db, domain)]
    observed, warnings = record.observed, tuple(record.broken(domain))
    calibration = live.layer.calibrations(max_fpr)[not whole.encoder.in_use] if live.layer else None
    doubts = [*whole.warnings, *(replace(each, voids_bound="its budget is broken") for each in warnings)]
    return DomainStatus(
        domain=domain,
        max_fpr=max_fpr,
        shadow=site.options.in_shadow(domain),
        calibration=calibration and in_view_of(doubts, calibration),
        budget_outcome=record.outcome,
        messages=observed.judged,
        junked=observed.junked.total,
        false_positives=false_positives(observed),
        caught=caught(observed),
        rescued=observed.junked.rescued,
        found_good=observed.junked.known("ham"),
        ruled=Ruled.of(observed),
        warnings=(*warnings, *paused),
    )
