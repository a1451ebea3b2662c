import zlib

import numpy as np
import pytest

from hamguard_learner.features.extractor import Extractor
from hamguard_learner.features.vector import DIMENSION, SKETCH_SIZE, Features
from tests.learner.messages import multipart


@pytest.mark.parametrize("indices", [[], [0, 65535, 65536, DIMENSION - 1], range(0, DIMENSION, 7)])
def test_features_survive_storage(indices):
    features = Features(np.array(indices, np.uint32), np.arange(SKETCH_SIZE, dtype=np.uint32) << 27, 1)
    restored = Features.from_bytes(features.to_bytes(), 1, {})
    assert restored.indices.dtype == np.uint32
    assert restored.indices.tolist() == list(indices)
    assert restored.sketch.tolist() == features.sketch.tolist()


def test_the_features_of_a_released_version_stay_as_they_are():
    """Stored models and labels hold these numbers. A change belongs in a new version: see versions.py."""
    html = '<p style="color:red">Grüße, 你好 <a href="https://www.example.org/a">see</a></p>'.encode()
    mail, features = Extractor(version=1).read(
        multipart([b"\n" + b"so it goes " * 9, b"Content-Type: text/html\n\n" + html])
    )
    assert zlib.crc32(features.to_bytes()) == 2086451087
    assert mail.digest == "2fc7e06e339d6b99e6315dc3129771cd"
