import sys
from dataclasses import replace

import pytest

from benchmarks import accuracy
from hamguard_learner.mail.mailboxes import read_index
from hamguard_milter.evaluation.measures import Measures
from hamguard_milter.figures.rates import rate
from tests.server import write_index


def test_a_row_of_several_seeds_gives_the_mean_and_the_worst():
    good = Measures(0.005, 0.004, 0.0002, {0.005: 0.01}, rate(2, 1000), rate(1, 100), 0, 0)
    row = accuracy.table_row(accuracy.TRIALS["noise"], [good, replace(good, false_positives=rate(12, 1000))])
    assert "| 7 (worst 12) | 1% (worst 1%) |" in row


def test_a_small_start_is_judged_on_the_whole_test_part(tmp_path):
    index = read_index(write_index(tmp_path / "mail", range(60)))
    measures = accuracy.measured(
        accuracy.TRIALS["labels-50"], accuracy.Corpus(index, index, train=80), seed=0
    )
    assert (measures.false_positives.of, measures.missed.of, measures.max_fpr) == (20, 20, 0.005)


def test_an_unknown_row_is_refused_with_the_names_of_the_rows(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["accuracy", "shufled"])
    with pytest.raises(SystemExit):
        accuracy.main()
    assert "no row 'shufled'; choose from shuffled, starter" in capsys.readouterr().err
