import zlib

import numpy as np
import pytest

from hamguard_learner.features.vector import DIMENSION, FEATURE_VERSION, SKETCH_SIZE, Features
from hamguard_learner.mail import read_mail
from tests.learner.messages import multipart


@pytest.mark.parametrize("indices", [[], [0, 65535, 65536, DIMENSION - 1], range(0, DIMENSION, 7)])
def test_features_survive_storage(indices):
    features = Features(np.array(indices, np.uint32), np.arange(SKETCH_SIZE, dtype=np.uint32) << 27)
    restored = Features.from_bytes(features.to_bytes())
    assert restored.indices.dtype == np.uint32
    assert restored.indices.tolist() == list(indices)
    assert restored.sketch.tolist() == features.sketch.tolist()


def test_features_change_only_with_their_version():
    """Stored models and labels hold these numbers. If this fails, raise FEATURE_VERSION; keep the digest."""
    html = '<p style="color:red">Grüße, 你好 <a href="https://www.example.org/a">see</a></p>'.encode()
    mail = read_mail(multipart([b"\n" + b"so it goes " * 9, b"Content-Type: text/html\n\n" + html]))
    assert (FEATURE_VERSION, zlib.crc32(mail.features.to_bytes())) == (1, 2086451087)
    assert mail.digest == "2fc7e06e339d6b99e6315dc3129771cd"
