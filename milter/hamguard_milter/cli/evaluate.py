"""`hamguard evaluate`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hamguard_learner.errors import HamguardError
from hamguard_milter.cli.terminal import AsJson, complain, progress_bar, say, say_json, say_table
from hamguard_milter.home import Home

if TYPE_CHECKING:
    from hamguard_learner.mail.mailboxes import Entry, Index
    from hamguard_milter.evaluation.plan import Plan
    from hamguard_milter.evaluation.run import Run
    from hamguard_milter.evaluation.sandbox import Sandbox


def evaluate(
    index: Annotated[Path, typer.Option(metavar="FILE", help="Lines of `ham|spam PATH`, oldest first.")],
    replay: Annotated[
        bool, typer.Option("--replay", help="Score, learn and retrain in index order, as a server would.")
    ] = False,
    max_fpr: Annotated[
        float | None, typer.Option(metavar="RATE", help="The budget. Default: policy.max_fpr.")
    ] = None,
    train: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Start by training on the first N messages. "
            "Default: two thirds; none in a replay; a third with --corrections-only or --rescue.",
        ),
    ] = None,
    judge_from: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="The first message that counts. Default: after --train; in a replay, past half way.",
        ),
    ] = None,
    delay: Annotated[int, typer.Option(metavar="N", help="Replay: labels come N messages late.")] = 0,
    share: Annotated[float, typer.Option(metavar="RATE", help="Replay: the share of labels given.")] = 1.0,
    corrections_only: Annotated[
        bool, typer.Option("--corrections-only", help="Replay: label only mistakes and the audit sample.")
    ] = False,
    rescue: Annotated[
        float | None,
        typer.Option(
            metavar="RATE",
            help="Replay: the share of junked good mail that is rescued. No other junk is labelled.",
        ),
    ] = None,
    noise: Annotated[float, typer.Option(metavar="RATE", help="The share of labels that are wrong.")] = 0.0,
    seed: Annotated[
        int, typer.Option(metavar="N", help="For --share, --rescue, --noise and the audit sample.")
    ] = 0,
    scores: Annotated[Path | None, typer.Option(metavar="OUT", help="Write `score --json` lines.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="OUT.html", help="Write a page of charts.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure the filter on labelled mail. The site's labels, models and verdicts are not touched."""
    from hamguard_learner.mail.mailboxes import read_index
    from hamguard_milter.config import load_settings
    from hamguard_milter.evaluation.plan import Feedback, Plan

    home = Home.from_environment()
    settings = load_settings(home)
    mail = read_index(index, settings.limits.message_bytes)
    feedback = Feedback(delay, share, corrections_only, noise, seed, rescue)
    labels = [label for label, _ in mail.lines]
    plan = Plan.of(labels, feedback, replay=replay, train=train, judge_from=judge_from)
    _check_outputs(index, [path for path in (scores, report) if path])

    from hamguard_milter.evaluation.report import render_report
    from hamguard_milter.evaluation.sandbox import open_sandbox

    with open_sandbox(settings, max_fpr, home.encoder) as sandbox:
        result = _run(sandbox, mail, plan)
        _describe(result, as_json)
        if scores:
            _write_scores(scores, result)
        if report:
            report.touch(0o600)  # It has senders and subjects.
            report.write_text(render_report(sandbox, mail, result, index), "utf-8", "replace")


def _check_outputs(index: Path, outputs: list[Path]) -> None:
    """Fail now and not after minutes of work, and leave an earlier result whole until there is a new one."""
    for path in outputs:
        try:
            existed = path.exists()
            path.open("a").close()
        except OSError as error:
            raise HamguardError(f"Cannot write {path}: {error.strerror}.") from None
        if not existed:
            path.resolve().unlink()
    if len({path.resolve() for path in (index, *outputs)}) <= len(outputs):
        raise HamguardError("--index, --scores and --report must name different files.")


def _run(sandbox: "Sandbox", mail: "Index", plan: "Plan") -> "Run":
    from hamguard_milter.evaluation.run import run

    with progress_bar() as bar:
        task = bar.add_task("Evaluating", total=len(mail))

        def seen(entry: "Entry") -> None:
            bar.advance(task)
            if entry.raw is None:
                complain(f"Skipped {entry.name}: {entry.problem}")

        return run(sandbox, mail, plan, seen)


def _write_scores(path: Path, result: "Run") -> None:
    from hamguard_milter.cli.score import score_line

    with path.open("w") as file:
        for message in result.scored:
            print(json.dumps(score_line(message.path, message.verdict)), file=file)


def _describe(result: "Run", as_json: bool) -> None:
    from hamguard_milter.evaluation.measures import in_words, measure

    measures = measure(result)
    retrains = [
        {
            "after": retrain.after,
            "cause": retrain.cause,
            "model": retrain.version.id,
            **{key: retrain.version.report[key] for key in ("ham", "spam", "winner")},
            "promoted": retrain.version.live,
        }
        for retrain in result.retrains
    ]
    if as_json:
        say_json({"plan": result.plan, **asdict(measures), "retrains": retrains})
        return
    say(f"{result.plan.describe()}.")
    say()
    say_table(
        ("After message", "Cause", "Model", "Ham", "Spam", "Winner", "Promoted"),
        [list((row | {"promoted": "yes" if row["promoted"] else "no"}).values()) for row in retrains],
    )
    say()
    say_table((), in_words(measures))
    say()
    say(measures.conclusion)
