import json
from dataclasses import replace

import joblib
import numpy as np
import pytest

from hamguard_learner.errors import HamguardError
from hamguard_learner.model.interval import fpr_bound
from hamguard_learner.training import learners
from hamguard_learner.training.candidates import CANDIDATES, DEFAULT
from hamguard_learner.training.selection import Trial, choose
from hamguard_learner.training.train import train
from tests.learner.labelled import drifting, example, junked, mixed, near_copy, serving

MAIL = mixed(900)
HAM = [example(key, False) for key in range(10_000, 11_000)]
SPAM = [example(key, True) for key in range(11_000, 11_300)]


@pytest.fixture(scope="module")
def training():
    return train(MAIL, 0.01)


def assert_filters(model):
    scorer = serving(model)
    assert junked(scorer, HAM) <= 0.01
    assert junked(scorer, SPAM) > 0.9


def test_the_first_model_keeps_its_budget_and_is_promoted(training):
    assert_filters(training.model)
    assert training.promote
    assert training.suspects == {}


def test_the_report_is_json_and_covers_every_candidate(training):
    report = json.loads(json.dumps(training.report, allow_nan=False))
    assert [row["name"] for row in report["candidates"]] == [candidate.name for candidate in CANDIDATES]
    assert (report["ham"], report["spam"]) == (600, 300)
    assert 0.01 < report["calibration"]["bound"] == fpr_bound(3, report["calibration"]["ham"])
    assert report["calibration"]["threshold"] == serving(training.model).layer.calibration.threshold


def test_mail_that_chose_the_candidate_does_not_calibrate_it(training):
    assert sorted(training.model.held_out["key"]) == list(range(181, 900))


def test_the_order_of_the_examples_does_not_matter(training):
    assert train(MAIL[::-1], 0.01).model.to_bytes() == training.model.to_bytes()


def test_a_dask_cluster_trains_the_same_model(training):
    distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")
    cluster = distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    )
    with (
        cluster,
        distributed.Client(cluster),
        distributed.get_task_stream() as tasks,
        joblib.parallel_config("dask"),
    ):
        spread = train(MAIL, 0.01, jobs=-1)
    assert tasks.data
    assert spread.report == training.report
    assert spread.model.to_bytes() == training.model.to_bytes()


def test_too_few_labels_are_refused_with_the_counts():
    with pytest.raises(HamguardError, match="has 18 ham and 9 spam"):
        train(mixed(27), 0.01)


def test_ten_of_each_class_are_enough_and_progress_runs_to_the_end():
    shares = []
    few = [example(key, key % 2 == 0, telling=200) for key in range(20)]
    training = train(few, 0.002, progress=lambda step, share: shares.append(share))
    assert training.promote
    assert training.report["calibration"]["bound"] > 0.2
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_copies_of_just_two_messages_can_be_trained_on():
    copies = [near_copy(MAIL[key % 2], key, differing=0, time=0) for key in range(60)]
    assert junked(serving(train(copies, 0.01).model), MAIL[:2]) == 0.5


def test_wrong_labels_are_listed_and_spare_the_catch_rate():
    wrong = set(np.random.default_rng(0).choice(2400, 72, replace=False).tolist())
    training = train([replace(e, spam=e.spam ^ (e.key in wrong)) for e in mixed(2400)], 0.01)
    assert_filters(training.model)
    assert len(wrong & set(training.suspects)) > 60
    assert len(set(training.suspects) - wrong) < 5


def test_a_single_wrong_label_is_listed_unless_it_was_confirmed():
    wrong = replace(example(5000, True, telling=24), spam=False, time=150)
    assert list(train([*MAIL[:300], wrong], 0.01).suspects) == [5000]
    assert not train([*MAIL[:300], replace(wrong, confirmed=True)], 0.01).suspects


def test_drifting_mail_is_calibrated_without_a_look_ahead():
    mail = drifting(900)
    training = train(mail, 0.01)
    altered = train(mail[:-30] + drifting(30, start=5001), 0.01)
    assert "forward in time" in training.report["validation"]
    np.testing.assert_array_equal(training.model.held_out[:50], altered.model.held_out[:50])


def test_more_mail_than_fits_in_one_chunk_is_streamed(monkeypatch):
    monkeypatch.setattr(learners, "CHUNK", 400)
    assert_filters(train(MAIL, 0.01).model)


@pytest.mark.parametrize(("separation", "wins"), [(3.1, False), (5, True)])
def test_a_candidate_must_be_clearly_better_to_displace_the_default(separation, wins):
    rng, spam = np.random.default_rng(0), np.arange(900) % 3 == 0
    trials = [Trial(DEFAULT, rng.normal(3 * spam)), Trial(CANDIDATES[3], rng.normal(separation * spam))]
    assert choose(trials, spam, np.ones(900, bool), 0.01) is trials[wins]
