"""`hamguard retrain` and `hamguard models`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from hamguard_milter.cli.terminal import AsJson, open_site, progress_bar, say, say_json, say_table, when

if TYPE_CHECKING:
    from hamguard_milter.retrain.versions import ModelVersion
    from hamguard_milter.site import Site

app = typer.Typer(no_args_is_help=True, help="List, show, promote and roll back model versions.")


def retrain(
    max_fpr: Annotated[
        float | None, typer.Option(metavar="RATE", help="Set the site's budget, such as 0.005 for 0.5%.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Train on all labels, validate, and promote the result if it is no worse than the live model."""
    from hamguard_milter.admin.budget import set_budget
    from hamguard_milter.config.running import find_running

    site = open_site()
    if max_fpr is not None:
        running = find_running(site.home)
        set_budget(site.store, max_fpr, (running or site).settings.policy)
    describe(retrain_with_progress(site, "command"), as_json)


def retrain_with_progress(site: "Site", cause: str) -> "ModelVersion":
    from hamguard_milter.retrain import job as service

    try:
        with progress_bar() as bar:
            task = bar.add_task("Retraining", total=1)
            return service.retrain(
                site.store,
                site.settings.retrain,
                site.options,
                site.encoder,
                cause,
                lambda step, done: bar.update(task, description=step, completed=done),
            )
    finally:
        site.publish()


@app.command("list")
def list_models(as_json: AsJson = False) -> None:
    """List the stored versions, newest first."""
    from hamguard_milter.retrain.versions import list_versions

    site = open_site()
    versions = list_versions(site.store, site.publish())
    if as_json:
        say_json(versions)
    elif versions:
        say_table(
            ("Model", "State", "Trained", "Ham", "Spam", "Winner"),
            [
                (v.id, v.state, when(v.created_at), v.report["ham"], v.report["spam"], v.report["winner"])
                for v in versions
            ],
        )
    else:
        say("No model has been trained yet.")


@app.command()
def show(
    model: Annotated[int | None, typer.Argument(help="The live one if left out.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a version's candidates and validation results."""
    from hamguard_milter.retrain.versions import find_version

    site = open_site()
    describe(find_version(site.store, model, site.publish()), as_json)


@app.command()
def promote(model: int) -> None:
    """Make a version live."""
    from hamguard_milter.retrain import versions

    site = open_site()
    versions.promote(site.store, model)
    say(f"Model {site.publish().model_id} is live.")


@app.command()
def rollback() -> None:
    """Return to the version that the live one replaced."""
    from hamguard_milter.retrain.versions import roll_back

    site = open_site()
    roll_back(site.store)
    say(f"Model {site.publish().model_id} is live.")


def describe(version: "ModelVersion", as_json: bool) -> None:
    from hamguard_milter.figures.rates import percent

    report = version.report
    if as_json:
        fields = {key: value for key, value in asdict(version).items() if key not in ("id", "report")}
        say_json({"model": version.id, "promoted": version.promoted_at is not None, **fields, **report})
        return
    say_table(
        ("", "Candidate", "Missed spam", "1-AUC"),
        [
            (
                "*" if row["name"] == report["winner"] else "",
                row["name"],
                percent(row["missed"]),
                percent(row["auc_error"]),
            )
            for row in report["candidates"]
        ],
    )
    say()
    say(report["validation"])
    say()
    sum_up(version)


def sum_up(version: "ModelVersion") -> None:
    from hamguard_milter.figures.rates import bound_in_words, percent

    report, calibration = version.report, version.report["calibration"]
    bound = bound_in_words(calibration["bound"], calibration["ham"], calibration.get("not_shown", ""))
    condition = ", on a node that has the encoder" if report.get("encoder") else ""
    rows = [
        ("Winner", f"{report['winner']}, trained on {report['ham']:,} ham and {report['spam']:,} spam"),
        ("Budget", percent(calibration["max_fpr"])),
        ("False-positive bound", bound),
        ("Expected catch rate", percent(calibration["catch_rate"]) + condition),
        (f"Model {version.id}", f"{version.state}. {version.reason}"),
    ]
    say_table((), rows)
