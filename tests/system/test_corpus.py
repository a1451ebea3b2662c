"""The headline promise, on real mail through the real commands."""

import json
import os
from collections import Counter
from pathlib import Path

import pytest

CORPUS = Path(os.environ.get("HAMGUARD_TEST_CORPUS", ""))


@pytest.mark.skipif(
    not (CORPUS / "train.index").exists(), reason="set HAMGUARD_TEST_CORPUS: python -m demo.corpus"
)
def test_a_budget_of_half_a_percent_holds_on_the_shuffled_split(installation):
    installation.run("learn", "--index", CORPUS / "train.index")
    assert installation.json("retrain", "--max-fpr", 0.005)["calibration"]["bound"] <= 0.005
    scored = installation.run("score", "--json", "--index", CORPUS / "test.index").stdout.splitlines()
    truth = [line.split()[0] for line in (CORPUS / "test.index").read_text().splitlines()]
    outcomes = Counter(zip(truth, (json.loads(line)["verdict"] for line in scored), strict=True))
    assert outcomes["ham", "spam"] <= 11
    assert outcomes["spam", "ham"] <= 0.05 * truth.count("spam")
