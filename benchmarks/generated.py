"""Labelled samples in any number, generated from the corpus. They are for timing only.

Each takes 70% of its features from one corpus message and 20% from another of the same class, and the rest
are new. The first message is drawn from about the same date, so the mail still changes with time.
"""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import islice

import numpy as np
from sqlalchemy import func, insert, select

from benchmarks.measuring import Labelled
from hamguard_learner.features.extractor import Extractor
from hamguard_learner.features.vector import DIMENSION, SKETCH_SIZE, Features
from hamguard_learner.features.versions import FEATURE_VERSION
from hamguard_milter.site import Site
from hamguard_store import tables
from hamguard_store.queries.site import state

OWN, BORROWED, NEW = 0.7, 0.2, 0.1
NEAR_COPIES = 0.2
WRONG_LABELS = 0.01
NEARBY = 100
BATCH = 2000

_UNKNOWN = dict.fromkeys(("client_address", "helo", "sender", "subject"), "")


def generate(by_date: Sequence[Labelled], count: int, seed: int = 0) -> Iterator[tuple[str, Features]]:
    random = np.random.default_rng(seed)
    features = [Extractor().features(each.path.read_bytes()) for each in by_date]
    classes = {
        label: [known.indices for known, each in zip(features, by_date, strict=True) if each.label == label]
        for label in ("ham", "spam")
    }
    dates = np.linspace(0, len(by_date), count) + random.normal(0, NEARBY, count)
    for row in (dates.astype(int) % len(by_date)).tolist():
        label, own = by_date[row].label, features[row]
        other = classes[label][random.integers(len(classes[label]))]
        indices = np.concatenate(
            [
                own.indices[random.random(len(own.indices)) < OWN],
                other[random.random(len(other)) < BORROWED],
                random.integers(DIMENSION, size=int(NEW * len(own.indices)), dtype=np.uint32),
            ]
        )
        indices.sort()
        fresh = random.integers(1 << 32, size=SKETCH_SIZE, dtype=np.uint32)
        sketch = own.sketch if random.random() < NEAR_COPIES else fresh
        if random.random() < WRONG_LABELS:
            label = "ham" if label == "spam" else "spam"
        yield label, Features(indices[np.append(True, indices[1:] != indices[:-1])], sketch, own.version)


def store(site: Site, generated: Iterator[tuple[str, Features]], *, reported: bool = False) -> None:
    """Write samples in bulk, with no message and no label event: training reads neither."""
    began = site.store.now()
    while batch := list(islice(generated, BATCH)):
        with site.store.writing() as db:
            revision = state.lock(db).label_revision
            first = (db.scalar(select(func.max(tables.samples.c.id))) or 0) + 1
            samples, contents = [], []
            for key, (label, features) in enumerate(batch, first):
                revision += 1
                at = began + timedelta(microseconds=key)
                samples.append(
                    {"id": key, "digest": f"{key:032x}", "label": label, "revision": revision, **_UNKNOWN}
                    | {"stored_at": at, "arrived_at": at, "labelled_at": at}
                    | {"fair": True, "reported": reported, "authenticated": False, "audit": False}
                )
                contents.append(
                    {"id": key, "feature_version": FEATURE_VERSION, "features": features.to_bytes()}
                )
            db.execute(insert(tables.samples), samples)
            db.execute(insert(tables.sample_contents), contents)
            state.change(db, label_revision=revision)
