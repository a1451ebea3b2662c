"""`hamguard status`."""

from typing import TYPE_CHECKING

from hamguard_milter.cli.terminal import AsJson, open_site, say, say_json, say_table, when

if TYPE_CHECKING:
    from hamguard_milter.admin.status.summary import RetrainRun
    from hamguard_milter.figures.rates import Rate


def status(as_json: AsJson = False) -> None:
    """Show the live model, the budget, whether it is being held, and what needs attention."""
    from hamguard_milter.admin.status.summary import read_status
    from hamguard_milter.figures.rates import bound_in_words, percent
    from hamguard_milter.retrain.observed import OBSERVED_DAYS

    found = read_status(open_site())
    if as_json:
        say_json(found)
        return
    rows = [
        ("Model", f"{found.model} ({found.winner})" if found.model else "none"),
        ("Starter", f"weight {found.starter_weight:.2f}" if found.starter_weight else "not in use"),
        ("Encoder", "see the warning" if found.encoder.needs_attention else found.encoder.note),
        ("Mode", "shadow: verdicts are only recorded" if found.shadow else "filtering"),
        ("Labels", f"{found.labels['ham']:,} ham, {found.labels['spam']:,} spam"),
        ("Budget", f"{percent(found.max_fpr)} of good mail"),
    ]
    if calibration := found.calibration:
        rows += [
            ("Supported bound", bound_in_words(calibration.bound, calibration.ham, calibration.not_shown)),
            ("Expected catch rate", percent(calibration.catch_rate)),
            (f"Observed false positives, {OBSERVED_DAYS} days", _rate(found.false_positives)),
            (f"Good mail found in Junk, {OBSERVED_DAYS} days", f"{found.rescued:,}"),
            (f"Observed catch rate, {OBSERVED_DAYS} days", _rate(found.caught)),
        ]
    rows.append(("Last retrain", _run(found.last_retrain)))
    if found.next_retrain:
        rows.append(("Next retrain", f"{when(found.next_retrain)}, if there are new labels"))
    rows.append(
        ("Waiting for review", ", ".join(f"{count} {queue}" for queue, count in found.review.items()))
    )
    say_table((), rows)
    for concern in found.warnings:
        say(f"Warning: {concern.message}")


def _rate(rate: "Rate | None") -> str:
    return str(rate or "unknown until some of the audit sample is answered")


def _run(run: "RetrainRun | None") -> str:
    if run is None:
        return "never"
    outcome = f"running, {run.step}" if run.running else "failed" if run.error else f"made model {run.model}"
    return f"{when(run.started_at)} ({run.cause}): {outcome}"
