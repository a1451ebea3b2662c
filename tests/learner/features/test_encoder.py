"""The default encoder itself. Other tests use a tiny one."""

import os
from pathlib import Path

import numpy as np
import pytest

from hamguard_learner.features.encoder import MANIFEST, Encoder, read_folder

FOLDER = Path(os.environ.get("HAMGUARD_TEST_ENCODER", ""))

pytestmark = pytest.mark.skipif(
    not (FOLDER / MANIFEST).exists(),
    reason="set HAMGUARD_TEST_ENCODER to a folder from hamguard encoder fetch",
)


@pytest.fixture(scope="module")
def encoder():
    return Encoder(*read_folder(FOLDER))


def test_a_paraphrase_is_nearer_than_a_text_that_shares_words(encoder):
    lure, paraphrase, other = (
        encoder.read(text).unit
        for text in (
            "Your account is locked. Confirm your password now.",
            "We suspended access to the profile; verify login credentials immediately.",
            "Your bicycle is locked by the shed. Confirm lunch now.",
        )
    )
    assert lure @ paraphrase > lure @ other


@pytest.mark.parametrize("text", ["", "\0", "\udca1\udcff", "会議" * 5000, "a" * 100_000], ids=len)
def test_any_text_has_a_direction(encoder, text):
    assert np.linalg.norm(encoder.read(text).unit) == pytest.approx(1)
