import numpy as np
import pytest
from scipy import stats

from hamguard_learner.estimators.fitting import np_threshold
from hamguard_learner.model.interval import fpr_bound
from hamguard_learner.model.threshold import calibration as rule
from hamguard_learner.model.threshold.held_out import HELD_OUT

HAM, SPAM = stats.norm(-6, 2.2), stats.norm(6, 2.2)


def calibrate(rows, max_fpr, hidden=None, other_ham=()):
    return rule.calibrate(rows, np.array(other_ham), max_fpr, hidden)


def scored(seed, ham=2000, spam=1000, flipped=0.0):
    rng = np.random.default_rng(seed)
    rows = np.zeros(ham + spam, HELD_OUT)
    truth = rng.permutation(ham + spam) < spam
    rows["score"] = np.where(truth, SPAM.rvs(len(rows), rng), HAM.rvs(len(rows), rng))
    rows["spam"] = truth ^ (rng.random(len(rows)) < flipped)
    rows["key"], rows["fair"] = np.arange(len(rows)) + seed * 10**6, True
    return rows


def test_clean_labels_give_the_textbook_threshold():
    rows = scored(0)
    calibration = calibrate(rows, 0.005)
    assert (calibration.threshold, calibration.bound) == np_threshold(rows["score"][~rows["spam"]], 0.005)
    assert (calibration.ham, calibration.spam, calibration.discounted) == (2000, 1000, 0)


@pytest.mark.parametrize("flipped", [0, 0.03])
def test_the_budget_holds_in_95_runs_of_100_and_spam_is_still_caught(flipped):
    thresholds = np.array([calibrate(scored(seed, flipped=flipped), 0.005).threshold for seed in range(200)])
    assert np.mean(HAM.sf(thresholds) <= 0.005) >= 0.95
    assert SPAM.cdf(thresholds).mean() < 0.02


def test_hard_ham_that_thins_out_towards_spam_is_not_taken_for_noise():
    rows = scored(1)
    hard = np.flatnonzero(~rows["spam"])[:60]
    rows["score"][hard] = np.random.default_rng(1).normal(0, 2, 60)
    assert calibrate(rows, 0.005).discounted == 0


def test_wrong_labels_are_discounted_when_the_classes_lie_far_apart():
    rows = scored(1, flipped=0.01)
    rows["score"] = 6 * np.sign(rows["score"]) + rows["score"] / 10
    assert calibrate(rows, 0.002).catch_rate > 0.97


@pytest.mark.parametrize("ham", [30, 480, 2000, 7000])
def test_a_looser_budget_never_raises_the_threshold(ham):
    rows, other = scored(ham, ham=ham, spam=280, flipped=0.01), HAM.rvs(2000, 0) + 2
    thresholds = [calibrate(rows, each, other_ham=other).threshold for each in np.geomspace(0.002, 0.1, 30)]
    assert thresholds == sorted(thresholds, reverse=True)


@pytest.mark.parametrize("ham", [200, 500, 1000])
def test_the_budget_holds_on_average_at_any_size_that_can_show_it(ham):
    rates = [HAM.sf(calibrate(scored(seed, ham, 0), 0.005).threshold) for seed in range(300)]
    assert 0.003 < np.mean(rates) <= 0.005 + 2 * stats.sem(rates)


def test_the_budget_is_not_spent_where_there_is_no_spam_to_gain():
    rows = scored(1)
    rows["score"] = np.where(rows["spam"], 4, -6)
    assert calibrate(rows, 0.005).threshold == -1


def test_confirmed_labels_are_never_discounted():
    rows = scored(2, flipped=0.03)
    assert calibrate(rows, 0.005).discounted > 15
    rows["confirmed"] = True
    assert calibrate(rows, 0.005).discounted == 0


def test_corrections_do_not_move_the_threshold():
    rows, corrections = scored(3), np.zeros(5000, HELD_OUT)
    corrections["score"] = 3
    assert calibrate(np.concatenate([rows, corrections]), 0.005) == calibrate(rows, 0.005)


def test_without_fair_ham_no_bound_is_claimed():
    rows = scored(4)
    rows["fair"] = False
    calibration = calibrate(rows, 0.005)
    assert calibration.bound == 1
    assert calibration.catch_rate > 0.9


def test_other_ham_speaks_for_a_site_of_few_but_gives_it_no_bound():
    rows, other = scored(0, ham=35, spam=15), HAM.rvs(2000, 0) + 2
    calibration = calibrate(rows, 0.002, other_ham=other)
    assert calibration.threshold == np.sort(other)[-4] > calibrate(rows, 0.002).threshold
    assert calibration.bound == fpr_bound(0, 35)


def test_other_ham_never_lowers_the_threshold():
    rows = scored(0)
    assert calibrate(rows, 0.005, other_ham=np.full(2000, -9.0)) == calibrate(rows, 0.005)


def test_old_scores_leave_the_window():
    old, new = scored(5), scored(6, ham=6000, spam=6000)
    old["score"] += 5
    assert calibrate(np.concatenate([old, new]), 0.005) == calibrate(new, 0.005)


def test_one_stray_ham_in_a_few_hundred_does_not_set_the_threshold_and_the_bound_counts_it():
    rows = scored(5, ham=400, spam=100)
    stray = rows["score"][rows["spam"]].min() + 3
    rows["score"][np.flatnonzero(~rows["spam"])[0]], rows["confirmed"] = stray, True
    calibration = calibrate(rows, 0.005)
    assert calibration.threshold < stray
    assert calibration.bound == fpr_bound(1, 400)


def with_hard_ham(score):
    return 0.99 * HAM.cdf(score) + 0.01 * SPAM.cdf(score)


@pytest.mark.parametrize("cdf", [stats.t(3, -6, 1.6).cdf, with_hard_ham], ids=["heavy tail", "hard ham"])
def test_clean_labels_with_a_heavy_tail_keep_the_budget_and_the_bound(cdf):
    rates, bounds = [], []
    for seed in range(100):
        rows, shares = scored(seed), np.random.default_rng(seed).random(2000)
        grid = np.linspace(-60, 60, 2401)
        rows["score"][~rows["spam"]] = np.interp(shares, cdf(grid), grid)
        calibration = calibrate(rows, 0.005)
        rates.append(1 - cdf(calibration.threshold))
        bounds.append(calibration.bound)
    assert np.mean(np.array(rates) <= 0.005) >= 0.9
    assert np.mean(np.array(rates) > bounds) <= 0.05


def test_the_bound_counts_the_ham_that_the_threshold_discounts():
    rows = scored(2, flipped=0.03)
    calibration, ham = calibrate(rows, 0.005), rows["score"][~rows["spam"]]
    assert calibration.bound == fpr_bound(int(np.sum(ham > calibration.threshold)), len(ham)) > 0.01


def test_a_mailing_is_one_draw():
    rows = scored(0)
    rows["mailing"] = 1 + np.arange(len(rows)) % 100
    calibration = calibrate(rows, 0.005)
    assert (calibration.ham, calibration.mailings) == (2000, 100)
    assert calibration.bound >= fpr_bound(0, 100)


def test_ham_that_was_labelled_only_because_it_was_delivered_cannot_lower_the_threshold():
    imported = scored(0)
    before = calibrate(imported, 0.005)
    synced = scored(1, ham=5000, spam=0)
    synced = synced[synced["score"] < before.threshold - 1]
    synced["hideable"] = True
    rows = np.concatenate([imported, synced])
    assert calibrate(rows, 0.005).threshold == before.threshold
    assert calibrate(rows, 0.005, hidden=0).threshold < before.threshold
    assert calibrate(np.concatenate([imported[imported["spam"]], synced]), 0.005).bound == 1


def test_ham_that_a_report_junked_counts_against_the_bound_whatever_its_score():
    rows = scored(0)
    rows["overruled"][np.flatnonzero(~rows["spam"])[:40]] = True
    assert calibrate(rows, 0.005).bound >= fpr_bound(40, 2000)
