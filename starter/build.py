"""Train the starter: python -m starter.build OUT_FILE INDEX... Each index is one source."""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge

from hamguard_learner.arrays import Flags, Floats
from hamguard_learner.errors import HamguardError
from hamguard_learner.features.hashing import Hashes
from hamguard_learner.features.signals import Signal
from hamguard_learner.features.vector import DIMENSION
from hamguard_learner.features.versions import FEATURE_VERSION
from hamguard_learner.model.stages import TYPICAL_MARGIN, Linear, feature_value
from hamguard_learner.model.starter import Starter
from starter.samples import Sample, read_samples

MIN_SENDERS = 10
"""A feature gets a weight only if this many senders used it, each in a different mailing."""

# Tuned by leaving sources out, and on a quarter of the phishing and of the held-out mail: docs/starter.md.
THRESHOLD = 0.4
PENALTY = 2.0
SMOOTHING = 5.0
HAM_WEIGHT = 3
HTML_HAM_WEIGHT = 9
SPAM_SCALE = 2
"""Signs of spam are fitted more freely than signs of ham, so mail that shows neither scores as ham."""
BOILERPLATE_SHARE = 0.25
BOILERPLATE_RATIO = 5

# Set, not fitted, and checked on the same mail. Contact forms set Reply-To, click trackers
# rewrite links and people send photos, so those signals weigh least.
SIGNALS = {
    Signal.IMITATION: 3.0,
    Signal.COLLEAGUE_NAME: 3.0,
    Signal.NAME_HAS_ADDRESS: 3.0,
    Signal.MIXED_SCRIPTS: 3.0,
    Signal.RISKY_ATTACHMENT: 2.0,
    Signal.IMAGE_ONLY: 1.5,
    Signal.REPLY_TO_ELSEWHERE: 1.0,
    Signal.LINK_MISMATCH: 1.0,
}


def build(indexes: Sequence[Path]) -> Starter:
    samples = list(read_samples(indexes))
    if len({sample.spam for sample in samples}) < 2:
        raise HamguardError("The indexes must hold both ham and spam.")
    vocabulary = widespread(samples) & ~boilerplate(samples)
    if not vocabulary.any():
        raise HamguardError(f"No feature is shared by {MIN_SENDERS} senders. Give more mail.")
    words = fit(samples, vocabulary)
    return Starter(Linear(words.weights, words.bias - THRESHOLD), SIGNALS, FEATURE_VERSION)


def widespread(samples: Sequence[Sample]) -> Flags:
    by_sender: dict[str, list[Hashes]] = defaultdict(list)
    for sample in samples:
        if sample.original:
            by_sender[sample.sender].append(sample.content)
    senders = np.zeros(DIMENSION, np.int32)
    for contents in by_sender.values():
        # An index that is repeated is still raised only once.
        senders[np.concatenate(contents)] += 1
    return senders >= MIN_SENDERS


def boilerplate(samples: Sequence[Sample]) -> Flags:
    """What is common on one list and rare elsewhere, such as its tag and its footer."""
    found = np.zeros(DIMENSION, np.bool_)
    for source in {sample.source for sample in samples if sample.posted}:
        elsewhere = shares([sample for sample in samples if sample.source != source])
        posts = [sample for sample in samples if sample.source == source and sample.posted]
        for spam in (False, True):
            here = shares([post for post in posts if post.spam == spam])
            found |= here > np.maximum(BOILERPLATE_SHARE, BOILERPLATE_RATIO * elsewhere)
    return found


def shares(samples: Sequence[Sample]) -> Floats:
    """The share of the messages that have each feature. It is shrunk, so that a handful says nothing."""
    return counts(samples, np.ones(len(samples))) / (len(samples) + 2 * MIN_SENDERS)


def counts(samples: Sequence[Sample], weights: Floats) -> Floats:
    total = np.zeros(DIMENSION)
    for sample, weight in zip(samples, weights, strict=True):
        total[sample.indices] += weight
    return total


def importance(sample: Sample) -> float:
    """Good HTML mail that is not from a list is scarce, and the most like spam."""
    if sample.spam:
        return 1
    return HTML_HAM_WEIGHT if sample.html and not sample.posted else HAM_WEIGHT


def fit(samples: Sequence[Sample], vocabulary: Flags) -> Linear:
    """Least squares on features scaled by their naive Bayes log-ratios."""
    spam = np.array([sample.spam for sample in samples])
    weights = np.array([importance(sample) for sample in samples], np.float64)
    by_class = np.array([counts(samples, weights * chosen)[vocabulary] for chosen in (~spam, spam)])
    in_ham, in_spam = by_class / by_class.sum(axis=1, keepdims=True) + SMOOTHING / by_class.sum()
    scale = np.log(in_spam / in_ham)
    scale[scale > 0] *= SPAM_SCALE

    rows = matrix(samples)[:, np.flatnonzero(vocabulary)]
    # Messages get length 1 on average, so that the penalty means the same for any mail.
    scale /= np.sqrt(np.mean(rows.power(2) @ scale**2))
    rows.data *= scale[rows.indices]
    targets = np.where(spam, TYPICAL_MARGIN, -TYPICAL_MARGIN)
    ridge = Ridge(PENALTY, solver="sparse_cg", tol=1e-3).fit(rows, targets, weights)

    words = np.zeros(DIMENSION, np.float32)
    words[vocabulary] = ridge.coef_ * scale
    return Linear(words, float(ridge.intercept_))


def matrix(samples: Sequence[Sample]) -> csr_array:
    """As in serving, a feature's value depends on all of a message's features, weighted or not."""
    lengths = [len(sample.indices) for sample in samples]
    values = np.repeat([feature_value(length) for length in lengths], lengths)
    columns = np.concatenate([sample.indices for sample in samples], dtype=np.int32)
    offsets = np.cumsum([0, *lengths], dtype=np.int32)
    return csr_array((values, columns, offsets), shape=(len(samples), DIMENSION))


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the starter and write its weights.")
    parser.add_argument("out", type=Path, metavar="OUT_FILE")
    parser.add_argument(
        "indexes", type=Path, nargs="+", metavar="INDEX", help="the `ham|spam PATH` lines of a source"
    )
    arguments = parser.parse_args()
    try:
        starter = build(arguments.indexes)
    except HamguardError as error:
        raise SystemExit(str(error)) from None
    size = arguments.out.write_bytes(starter.to_bytes())
    print(f"{arguments.out}: {np.count_nonzero(starter.words.weights):,} weights, {size:,} bytes")


if __name__ == "__main__":
    main()
