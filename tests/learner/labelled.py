"""Seeded examples whose difficulty, topic and copies a test can set."""

from dataclasses import replace

import numpy as np

from hamguard_learner.features.vector import SKETCH_SIZE, Features
from hamguard_learner.features.versions import FEATURE_VERSION
from hamguard_learner.model.example import Example
from hamguard_learner.model.online import OnlineLearner
from hamguard_learner.model.scorer import Scorer

VOCABULARY = 400


def example(key, spam, *, looks_like_spam=None, topic=0, telling=12, **fields):
    """Words that all mail has, words of its class and topic, a few of the other class's, and its own."""
    rng = np.random.default_rng(key)
    look = spam if looks_like_spam is None else looks_like_spam
    words = [
        rng.integers(100, size=30),
        (1 + 2 * topic + look) * VOCABULARY + rng.integers(VOCABULARY, size=telling),
        (2 + 2 * topic - look) * VOCABULARY + rng.integers(VOCABULARY, size=2),
        rng.integers(100_000, 1_000_000, size=10),
    ]
    sketch = rng.integers(2**32, size=SKETCH_SIZE, dtype=np.uint32)
    features = Features(np.unique(np.concatenate(words)).astype(np.uint32), sketch, FEATURE_VERSION)
    return Example(key, f"{key:032x}", features, spam, **{"time": key} | fields)


def mixed(count, start=0, **options):
    """Every third is spam."""
    return [example(key, key % 3 == 0, **options) for key in range(start, start + count)]


def drifting(count, start=0):
    """Mail whose vocabulary is replaced every 150 messages."""
    return [example(key, key % 3 == 0, topic=key // 150) for key in range(start, start + count)]


def near_copy(original, key, differing=4, **fields):
    sketch = original.features.sketch.copy()
    sketch[np.random.default_rng(key).permutation(SKETCH_SIZE)[:differing]] ^= np.uint32(key + 1)
    features = replace(original.features, sketch=sketch)
    return replace(original, key=key, digest=f"{key:032x}", features=features, **fields)


def serving(model, labels=(), max_fpr=0.01, reject_fpr=None):
    learner = OnlineLearner(model)
    for label in labels:
        learner.learn(label)
    return Scorer(model, learner.layer(max_fpr, reject_fpr))


def judge(scorer, message):
    return scorer.judge(message.features, message.digest)


def junked(scorer, messages):
    return np.mean([judge(scorer, message).score >= 5 for message in messages])
