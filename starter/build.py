"""Train the starter: python -m starter.build OUT_FILE INDEX... Each index is one source."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hamguard_learner.features.extractor import Extractor
from hamguard_learner.features.hashing import Unhashed
from hamguard_learner.features.origin import Origin
from hamguard_learner.features.vector import DIMENSION
from hamguard_learner.features.versions import FEATURE_VERSION, recipe_for
from hamguard_learner.mail.mailboxes import read_index
from hamguard_learner.mail.message import parse
from hamguard_learner.model.stages import Linear
from hamguard_learner.model.starter import Starter
from hamguard_learner.training.learners import TrainingSet, fit_linear

MIN_SENDERS = 10
THRESHOLD = 3.0


def build(indexes: Sequence[Path]) -> Starter:
    rows, spam, senders, seen = [], [], np.zeros(DIMENSION), set()
    for index in indexes:
        for entry in read_index(index):
            mail, features = Extractor().read(entry.raw)
            if mail.sender in seen:
                continue
            seen.add(mail.sender)
            found = recipe_for(FEATURE_VERSION)(parse(entry.raw), Origin())
            worded = [piece for piece in found.worded if piece[0] in ("subject word", "word")]
            senders[Unhashed([], worded, found.spelled[-2:]).hashed()[0]] += 1
            rows.append(features.indices)
            spam.append(entry.label == "spam")
    rows = [row[senders[row] >= MIN_SENDERS] for row in rows]
    kept = [n for n, row in enumerate(rows) if len(row)]
    data = TrainingSet(np.arange(len(rows)), rows, np.array(spam), np.ones(len(rows))).take(np.array(kept))
    linear = fit_linear("ridge", data)
    return Starter(Linear(linear.weights, linear.bias - THRESHOLD), {}, FEATURE_VERSION)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the starter and write its weights.")
    parser.add_argument("out", type=Path, metavar="OUT_FILE")
    parser.add_argument("indexes", type=Path, nargs="+", metavar="INDEX")
    arguments = parser.parse_args()
    arguments.out.write_bytes(build(arguments.indexes).to_bytes())


if __name__ == "__main__":
    main()
