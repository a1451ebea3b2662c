from dataclasses import replace

import numpy as np

from hamguard_learner.features.extractor import Extractor
from hamguard_learner.features.vector import DIMENSION
from hamguard_learner.mail.mailboxes import read_index
from hamguard_learner.model.stages import Linear, TwoStage
from hamguard_milter.config import Settings
from hamguard_milter.evaluation.sandbox import open_sandbox
from hamguard_milter.evaluation.stages import Shift, stage_changes
from tests.server import write_index


def test_changes_come_from_the_winner_or_else_from_a_candidate_fitted_for_the_purpose(tmp_path):
    index = read_index(write_index(tmp_path / "mail", range(30)))
    names = Extractor().names(next(iter(index)).raw)
    up, further, down, unseen = sorted(names)[:4]
    first, second = np.zeros((2, DIMENSION), np.float32)
    first[[up, further, down, unseen]], second[[up, further, down]] = [1, -1, 2, 9], [2, 3, -1]
    stages = TwoStage(Linear(first, 0), Linear(second, 0), 0)
    with open_sandbox(Settings()) as sandbox:
        sandbox.learn(index, lambda entry: None)
        sandbox.retrain("command")
        model, report = sandbox.live.model, sandbox.retrains[0].version.report
        own = stage_changes(sandbox, replace(model, classifier=stages), report, index)
        fitted = stage_changes(sandbox, replace(model, classifier=stages.first), report, index)
    assert own.served
    assert own.towards_spam == [Shift(names[further], -1, 3), Shift(names[up], 1, 2)]
    assert own.towards_ham == [Shift(names[down], 2, -1)]
    assert not fitted.served
    assert "two stages" in fitted.candidate
    assert {shift.second > shift.first for shift in fitted.towards_spam} == {True}
