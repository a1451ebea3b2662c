"""Folders that are imported under the wrong label."""

from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.feedback.record import Outcome, Report
from hamguard_milter.feedback.reporters import trust
from tests.mail import make_message
from tests.milter.acts import label_counts, retrain

HAM, SPAM = ([make_message(label, n) for n in range(1000, 1060)] for label in ("ham", "spam"))


def learn(site, messages, label):
    return site.recorder.record([Report(message, label) for message in messages])


def test_a_wrong_folder_is_held_up_to_its_edges_where_the_filter_missed_some(trained, site):
    assert set(learn(site, HAM[:3] + SPAM + HAM[3:6], "ham")) == {Outcome.HELD}
    assert label_counts(site) == {"ham": 150, "spam": 150}


def test_a_few_false_positives_are_not_held(trained, site):
    assert set(learn(site, HAM + SPAM[:20], "ham")) == {Outcome.NEW}


def test_importing_a_held_folder_again_the_right_way_ends_the_hold(trained, site):
    learn(site, SPAM, "ham")
    learn(site, SPAM, "spam")
    assert (read_status(site).held, label_counts(site)) == ({}, {"ham": 150, "spam": 210})


def test_a_model_of_swapped_folders_claims_no_bound_and_says_why(site):
    learn(site, HAM, "spam")
    learn(site, SPAM, "ham")
    trust(site.store, "admin")
    retrain(site)
    status = read_status(site)
    assert (status.warnings[0].code, status.calibration.not_shown) == ("mixed_up", "the labels look swapped")
