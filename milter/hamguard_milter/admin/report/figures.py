"""The figures of a report, for the site and for each domain."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Self

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError
from hamguard_learner.labels import LABELS
from hamguard_milter.admin.status.domain import hosted_domain
from hamguard_milter.admin.status.observations import BudgetOutcome, Ruled, stretches
from hamguard_milter.figures.rates import Rate, caught, false_positives
from hamguard_milter.retrain.observed import TICK, Observed, observe
from hamguard_milter.site import Site
from hamguard_store.queries.log import outcomes
from hamguard_store.queries.site import state
from hamguard_store.queries.site.budgets import BudgetHistory
from hamguard_store.records import BudgetPeriod, Scope

WEEK = 7
MOST_DAYS = 3660
DOMAINS = 50


@dataclass(frozen=True)
class Span:
    start: datetime
    end: datetime

    @classmethod
    def of(cls, now: datetime, days: int | None = None, first: str = "", last: str = "") -> Self:
        """The days up to now, or from the first to the last in the server's zone. Any two will do."""
        if days is not None and first and last:
            raise HamguardError("Give at most two of the first day, the last day and the number of days.")
        if days is not None and not 1 <= days <= MOST_DAYS:
            raise HamguardError(f"A report covers from 1 to {MOST_DAYS:,} days.")
        length = timedelta(days or WEEK)
        end = _midnight(last, 1) if last else _midnight(first, days) if first and days else now
        start = _midnight(first) if first else min(end, now) - length
        if start >= min(end, now):
            raise HamguardError("The first day must not be after the last, or after today.")
        return cls(start, min(end, now))


@dataclass(frozen=True)
class Budget:
    """One that was in force: from when it first was to when it last was."""

    start: datetime
    end: datetime
    max_fpr: float | None
    outcome: BudgetOutcome


@dataclass(frozen=True)
class Figures:
    domain: str
    """Empty for the site."""
    messages: int
    """The copies that were judged: not outgoing mail, nor mail that came before anything could score it."""
    junked: int
    """Judged spam by the model."""
    ruled: Ruled
    rescued: int
    """Of `junked`, those that were released, or taken out of Junk by their user."""
    found_good: int
    """Of `junked`, those that somebody has labelled good. It is known even when the rates are not."""
    missed: int
    """Delivered copies that were labelled spam, or recalled."""
    answered_by_users: int
    false_positives: Rate | None
    caught: Rate | None
    budgets: list[Budget]
    budget_outcome: BudgetOutcome
    """The worst of them."""


@dataclass(frozen=True)
class Report(Figures):
    start: datetime
    end: datetime
    in_shadow: int
    """Judged spam, and delivered because of shadow mode."""
    domains: list[Figures]
    """The busiest first."""
    notes: list[str]


def read_report(site: Site, span: Span, domain: str = "") -> Report:
    domain, own_budgets = domain and hosted_domain(domain), site.options.domain_budgets
    with site.store.reading() as db:
        max_fpr = state.read(db).budget(site.options.max_fpr)
        names = [] if domain else _busiest(db, span)
        history, apart = BudgetHistory(db), tuple(own_budgets)
        whole, *each = [
            _figures(
                db, name, history.periods(name, span.start, span.end, own_budgets.get(name, max_fpr)), apart
            )
            for name in (domain, *names[:DOMAINS])
        ]
        in_shadow = outcomes.in_shadow(db, span.start, span.end + TICK, domain)
    days = site.settings.store.verdict_days
    notes = {
        f"No mail{domain and f' to {domain}'} was judged in this time.": not whole.messages,
        f"Verdicts are kept for {days:g} days, so earlier mail is not counted.": span.start
        < site.store.now() - timedelta(days),
        f"Shadow mode delivered {in_shadow:,} of the messages that were judged spam.": in_shadow,
        "A rate is known once some of the audit sample is answered.": whole.messages
        and not (whole.false_positives and whole.caught),
        "The site’s budget leaves out the domains that have their own.": own_budgets and not domain,
        f"These are the {DOMAINS} busiest of {len(names):,} domains.": len(names) > DOMAINS,
    }
    said = [note for note, applies in notes.items() if applies]
    return Report(
        **vars(whole), start=span.start, end=span.end, in_shadow=in_shadow, domains=each, notes=said
    )


def _busiest(db: Connection, span: Span) -> list[str]:
    volumes = outcomes.volume_by_domain(db, span.start, span.end + TICK)
    judged = (name for name, volume in volumes.items() if name and any(volume))
    return sorted(judged, key=lambda name: (-sum(volumes[name]), name))


def _figures(db: Connection, domain: str, periods: list[BudgetPeriod], apart: tuple[str, ...]) -> Figures:
    """`apart` are the domains that have budgets of their own."""
    covered = stretches(db, periods, Scope(domain) if domain else Scope(without=apart))
    observed = (
        observe(db, periods[0].start, periods[-1].end)
        if apart and not domain
        else Observed.together(each.observed for each in covered)
    )
    held_to = [
        Budget(each.start, each.end, each.max_fpr, BudgetOutcome.of(each.observed, each.max_fpr))
        for each in [one for one in covered if one.observed.judged] or [max(covered, key=lambda one: one.end)]
    ]
    return Figures(
        domain=domain,
        messages=observed.judged,
        junked=observed.junked.total,
        ruled=Ruled.of(observed),
        rescued=observed.junked.rescued,
        found_good=observed.junked.known("ham"),
        missed=observed.delivered.known("spam"),
        answered_by_users=sum(map(observed.junked.answered_by_users, LABELS)),
        false_positives=false_positives(observed),
        caught=caught(observed),
        budgets=held_to,
        budget_outcome=min((each.outcome for each in held_to), key=list(BudgetOutcome).index),
    )


def _midnight(day: str, later: int = 0) -> datetime:
    with suppress(ValueError):
        if (found := date.fromisoformat(day.strip())).year in range(1971, 3000):
            return datetime.combine(found + timedelta(later), time()).astimezone()
    raise HamguardError(f"{day[:40]!a} is not a day that mail can have come on. Write it as YYYY-MM-DD.")
