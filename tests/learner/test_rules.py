import subprocess
import sys

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hamguard_learner.rules import in_risk_area, risk_area_score, two_stage_score

scores = st.integers(-10_000_000, 10_000_000).map(lambda n: n / 1000)
near = st.integers(-24, 24).map(lambda n: n / 8)
widths = st.integers(0, 16).map(lambda n: n / 8)
seeded = settings(derandomize=True, deadline=None)


@seeded
@given(scores, scores, scores)
def test_a_passed_message_never_outranks_one_that_reached_the_second_stage(threshold, second, other):
    assert two_stage_score(threshold - 0.001, other, threshold) < two_stage_score(
        threshold, second, threshold
    )


@seeded
@given(scores)
def test_each_stage_keeps_its_own_order(score):
    assert two_stage_score(0.0, score, -1.0) < two_stage_score(0.0, score + 0.001, -1.0)
    assert two_stage_score(score, 0.0, 1e5) < two_stage_score(score + 0.001, 0.0, 1e5)


@seeded
@given(scores)
def test_the_second_stage_keeps_its_verdict_and_its_junk_scores(second):
    assert max(two_stage_score(1.0, second, 0.0), 0) == max(second, 0)


@seeded
@given(near, st.booleans(), widths, st.booleans())
def test_neighbours_decide_inside_the_risk_area_and_the_svm_outside(decision, unanimous, width, two_sided):
    inside = abs(decision) < width if two_sided else 0 < decision < width
    assert in_risk_area(decision, width, two_sided) == inside
    positive = risk_area_score(decision, unanimous, width, two_sided) > 0
    assert positive == (unanimous if inside else decision > 0)


@seeded
@given(near, st.booleans(), widths, st.booleans())
def test_the_veto_keeps_the_svms_order_among_like_votes(decision, unanimous, width, two_sided):
    lower, higher = (risk_area_score(d, unanimous, width, two_sided) for d in (decision, decision + 0.125))
    assert lower < higher


def test_arrays_give_the_same_scores_as_floats():
    first, second = np.random.default_rng(0).normal(size=(2, 50))
    pairs = list(zip(first.tolist(), second.tolist(), strict=True))
    assert two_stage_score(first, second, 0.1).tolist() == [two_stage_score(a, b, 0.1) for a, b in pairs]
    assert risk_area_score(first, second > 0, 1, True).tolist() == [
        risk_area_score(a, b > 0, 1, True) for a, b in pairs
    ]


def test_the_rules_load_neither_scikit_learn_nor_scipy():
    code = "import sys, hamguard_learner.rules; print({'sklearn', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
