"""The speed benchmarks' own parts. Nothing here is timed."""

import numpy as np
import pytest

from benchmarks import filters, generated, peers
from benchmarks.measuring import MB, Labelled
from hamguard_learner.features.extractor import Extractor
from hamguard_learner.features.vector import DIMENSION
from tests.milter.acts import retrain
from tests.server import write_index


@pytest.fixture
def mail(tmp_path):
    lines = write_index(tmp_path / "mail", range(30)).read_text().splitlines()
    return [Labelled(label, tmp_path / "mail" / name) for label, name in map(str.split, lines)]


def test_only_filters_that_were_measured_are_compared():
    costs = {filters.MILTER: 0.002, filters.SCORE: 0.001, filters.RSPAMD: 0.01}
    results = {name: filters.Result(name, [], seconds, MB) for name, seconds in costs.items()}
    assert [figure.value for figure in peers.ratios(results)] == [0.2]


def test_no_peer_is_started_in_a_namespace_with_a_network(monkeypatch):
    monkeypatch.setattr(peers.os, "geteuid", lambda: 0)
    monkeypatch.setattr(peers.os, "getppid", peers.os.getpid)
    monkeypatch.setattr(peers.os, "execvp", lambda *command: None)
    monkeypatch.setattr(peers.socket, "if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    with pytest.raises(SystemExit, match="more than loopback"):
        peers.leave_the_network()


def test_generated_samples_differ_and_are_as_large_as_real_ones(mail):
    made = [features.indices for _, features in generated.generate(mail, 300)]
    real = np.mean([len(Extractor().features(each.sent()).indices) for each in mail])
    assert 0.8 * real < np.mean([len(indices) for indices in made]) < 1.2 * real
    assert len({indices.tobytes() for indices in made}) == 300
    assert all((indices[1:] > indices[:-1]).all() and indices[-1] < DIMENSION for indices in made)


def test_a_retrain_reads_every_generated_sample(mail, site):
    generated.store(site, generated.generate(mail, 120))
    report = retrain(site, "command").report
    assert report["ham"] + report["spam"] == 120
