"""Seeded data for the estimators' tests."""

import numpy as np


def blobs(n=400, seed=0, gap=0.9):
    """Two overlapping Gaussian classes in four dimensions."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % 2)
    return rng.normal(size=(n, 4)) + gap * y[:, None], y


def word_counts(n=300, seed=0):
    """Long documents, on which naive Bayes probabilities round to 0 and 1."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    return rng.poisson(np.where(y[:, None] == np.arange(200) % 2, 9, 3)), y
