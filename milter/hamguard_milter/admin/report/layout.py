"""A report in words. The terminal, the console and the mailed page all show these same lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from jinja2 import Environment, PackageLoader, StrictUndefined

from hamguard_milter.admin.report.figures import Budget, Figures, Report
from hamguard_milter.admin.status.observations import BudgetOutcome
from hamguard_milter.figures.rates import Rate, percent

_OUTCOMES = {
    BudgetOutcome.BROKEN: "was broken",
    BudgetOutcome.ABOVE: "was exceeded, though it may be chance",
    BudgetOutcome.UNKNOWN: "is not known to have held",
    BudgetOutcome.WITHIN: "was kept, as far as the labels show",
    BudgetOutcome.HELD: "held",
}
HEADINGS = "Domain", "Messages", "Spam", "Rescued", "Caught", "Budget"


@dataclass(frozen=True)
class Layout:
    title: str
    outcome: BudgetOutcome
    headline: list[str]
    rows: list[tuple[str, str]]
    domains: list[Sequence[str]]
    """A row under HEADINGS for each."""
    notes: list[str]

    @classmethod
    def of(cls, report: Report) -> Self:
        rows = [
            ("Messages judged", f"{report.messages:,}"),
            ("Spam by the model", f"{report.junked:,}"),
            ("Good mail found in that", f"{report.found_good:,}, of which {report.rescued:,} rescued"),
            ("Spam reported as missed, or recalled", f"{report.missed:,}"),
            (
                "Good mail judged spam" if report.in_shadow else "Good mail junked",
                _rate(report.false_positives, at_least=report.found_good),
            ),
            ("Spam caught", _rate(report.caught)),
            ("Spam by policy and rules", str(report.ruled)),
        ]
        if report.answered_by_users:
            rows.append(("Answered in digests", f"{report.answered_by_users:,}"))
        days = f"{_day(report.start)} to {_day(report.end - timedelta(microseconds=1))}"
        return cls(
            f"{report.domain or 'All mail'}, {days}",
            report.budget_outcome,
            [_sentence(each, dated=len(report.budgets) > 1) for each in report.budgets],
            rows,
            list(map(_row, report.domains)),
            report.notes,
        )

    def as_text(self) -> str:
        table = [HEADINGS, *self.domains] if self.domains else []
        blocks = [self.title], self.headline, _columns(self.rows), _columns(table), self.notes
        return "\n\n".join("\n".join(lines) for lines in blocks if lines) + "\n"

    def as_page(self) -> str:
        """It needs no other file, and has its styles where mail clients keep them."""
        templates = Environment(
            loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
        )
        return templates.get_template("page.html").render(vars(self), headings=HEADINGS)


def _sentence(budget: Budget, dated: bool) -> str:
    start, end = (f"{each.astimezone():%-d %b %H:%M}" for each in (budget.start, budget.end))
    amount = f" of {percent(budget.max_fpr)}" if budget.max_fpr else ""
    return f"{f'From {start} to {end}, the' if dated else 'The'} budget{amount} {_OUTCOMES[budget.outcome]}."


def _row(figures: Figures) -> Sequence[str]:
    counts = figures.messages, figures.junked + figures.ruled.junked, figures.rescued + figures.ruled.rescued
    caught = percent(figures.caught.rate) if figures.caught else "not known"
    worst = next(each for each in figures.budgets if each.outcome is figures.budget_outcome)
    budget = f"{percent(worst.max_fpr)}: {worst.outcome}" if worst.max_fpr else worst.outcome
    return figures.domain, *(f"{count:,}" for count in counts), caught, budget


def _rate(rate: Rate | None, at_least: int = 0) -> str:
    return str(rate or (f"not known, but at least {at_least:,}" if at_least else "not known"))


def _day(moment: datetime) -> str:
    return f"{moment.astimezone():%-d %b %Y}"


def _columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
