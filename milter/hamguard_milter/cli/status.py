"""`hamguard status`."""

from typing import TYPE_CHECKING, Annotated

import typer

from hamguard_milter.cli.terminal import AsJson, say, say_json, say_table, served_site, when

if TYPE_CHECKING:
    from hamguard_milter.admin.status.domain import DomainStatus
    from hamguard_milter.admin.status.summary import RetrainRun, Status
    from hamguard_milter.figures.rates import Rate

Rows = list[tuple[str, str]]


def status(
    domain: Annotated[str, typer.Option(metavar="NAME", help="Only for one hosted domain.")] = "",
    as_json: AsJson = False,
) -> None:
    """Show what the server is running, the budget, whether it is being held, and what needs attention."""
    from hamguard_milter.admin.status.domain import DomainStatus, read_domain_status
    from hamguard_milter.admin.status.summary import read_status

    site = served_site()
    found = read_domain_status(site, domain) if domain else read_status(site)
    if as_json:
        say_json(found)
        return
    say_table((), _of_domain(found) if isinstance(found, DomainStatus) else _of_site(found))
    for concern in found.warnings:
        say(f"Warning: {concern.message}")


def _of_site(found: "Status") -> Rows:
    from hamguard_milter.figures.rates import percent, some

    outranked = f", set in the console or the API; policy.max_fpr is {percent(found.max_fpr_setting)}"
    until = f", until {found.shadow_until}" if found.shadow_until else ""
    rows = [
        ("Server", "running" if found.serving else "not running; this is what it would start with"),
        ("Model", f"{found.model} ({found.winner})" if found.model else "none"),
        ("Starter", "in use" if found.starter_weight else "not in use"),
        ("Encoder", "see the warning" if found.encoder.needs_attention else found.encoder.note),
        ("Mode", _mode(found.shadow) + until),
        ("Labels", f"{found.labels['ham']:,} ham, {found.labels['spam']:,} spam"),
        *_figures(found, outranked * (found.max_fpr != found.max_fpr_setting)),
        ("Last retrain", _run(found.last_retrain)),
    ]
    if found.next_retrain:
        rows.append(("Next retrain", f"{when(found.next_retrain)}, if there are new labels"))
    rows.append(
        ("Waiting for review", ", ".join(f"{count} {queue}" for queue, count in found.review.items()))
    )
    if found.domains:
        rows.append(("With their own settings", f"{some(found.domains, 10)}; see --domain"))
    return rows


def _of_domain(found: "DomainStatus") -> Rows:
    from hamguard_milter.retrain.observed import OBSERVED_DAYS

    return [
        ("Domain", found.domain),
        ("Mode", _mode(found.shadow)),
        (
            f"Messages, {OBSERVED_DAYS} days",
            f"{found.messages:,}, of which the model judged {found.junked:,} spam",
        ),
        *_figures(found),
    ]


def _figures(found: "Status | DomainStatus", source: str = "") -> Rows:
    from hamguard_milter.figures.rates import bound_in_words, percent
    from hamguard_milter.retrain.observed import OBSERVED_DAYS

    rows = [("Budget", f"{percent(found.max_fpr)} of good mail{source}")]
    if calibration := found.calibration:
        rows += [
            ("Supported bound", bound_in_words(calibration.bound, calibration.ham, calibration.not_shown)),
            ("Expected catch rate", percent(calibration.catch_rate)),
            (f"Observed false positives, {OBSERVED_DAYS} days", _rate(found.false_positives)),
            (f"Observed catch rate, {OBSERVED_DAYS} days", _rate(found.caught)),
        ]
    good = f"{found.found_good:,}, of which {found.rescued:,} rescued"
    rows.append((f"Good mail known to be judged spam, {OBSERVED_DAYS} days", good))
    return [*rows, (f"Spam by policy and rules, {OBSERVED_DAYS} days", str(found.ruled))]


def _mode(shadow: bool) -> str:
    return "shadow: verdicts are only recorded" if shadow else "filtering"


def _rate(rate: "Rate | None") -> str:
    return str(rate or "unknown until some of the audit sample is answered")


def _run(run: "RetrainRun | None") -> str:
    if run is None:
        return "never"
    ended = (
        f"made model {run.model}" if run.model else "failed" if run.error else "interrupted; it starts again"
    )
    outcome = f"running, {run.step}" if run.running else ended
    return f"{when(run.started_at)} ({run.cause}): {outcome}"
