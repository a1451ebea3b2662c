import json

import pytest

from tests.server import Installation, write_index


def test_a_hold_out_gives_the_scores_of_learn_retrain_and_score(installation, tmp_path):
    index = write_index(tmp_path / "mail", range(30))
    lines = index.read_text().splitlines()
    for name, part in {"train": lines[:40], "test": lines[40:]}.items():
        index.with_name(name).write_text("\n".join(part))
    installation.run("learn", "--index", index.with_name("train"))
    installation.run("retrain", "--max-fpr", 0.05)
    served = installation.run("score", "--index", index.with_name("test"), "--json").stdout

    scores = tmp_path / "scores"
    figures = installation.json("evaluate", "--index", index, "--max-fpr", 0.05, "--scores", scores)
    assert scores.read_text() == served
    assert list(figures["missed_at"]) == ["0.005", "0.01", "0.05"]
    assert figures["false_positives"]["of"] == figures["missed"]["of"] == 10
    assert [retrain["after"] for retrain in figures["retrains"]] == [40]


def test_a_replay_names_unreadable_mail_and_leaves_the_site_alone(tmp_path):
    database = tmp_path / "site.db"
    installation = Installation(
        tmp_path / "home",
        store={"url": f"sqlite:///{database}"},
        retrain={"dask": "tcp://127.0.0.1:0"},
        policy={"max_fpr": 0.02, "shadow": True},
    )
    index = write_index(tmp_path / "mail", range(14))
    index.write_text(f"ham gone.eml\n{index.read_text()}")
    scores, report = tmp_path / "scores", tmp_path / "report.html"
    done = installation.run("evaluate", "--index", index, "--replay", "--scores", scores, "--report", report)

    assert "gone.eml: No such file" in done.stderr
    for figure in "2% of good mail", "1-AUC", "Missed at 2% FP (the budget)", "95% interval", "new labels":
        assert figure in done.stdout
    paths = [json.loads(line)["path"] for line in scores.read_text().splitlines()]
    assert paths == [
        str(index.parent / line.split(maxsplit=1)[1]) for line in index.read_text().splitlines()[1:]
    ]
    assert "Errors over time" in report.read_text()
    assert [path.name for path in installation.path.iterdir()] == ["hamguard.toml"]
    assert not database.exists()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent/report.html", "Cannot write"),
        (".", "Cannot write"),
        ("index", "different files"),
    ],
)
def test_a_bad_output_is_refused_before_any_mail_is_read(installation, tmp_path, name, cause):
    index, earlier, lines = tmp_path / "index", tmp_path / "earlier", "ham a\nspam b\n" * 30
    index.write_text(lines)
    earlier.write_text("kept")
    done = installation.run(
        "evaluate", "--index", index, "--scores", earlier, "--report", tmp_path / name, check=False
    )
    assert done.returncode == 1
    assert cause in done.stderr
    assert "Skipped" not in done.stderr
    assert (index.read_text(), earlier.read_text()) == (lines, "kept")
