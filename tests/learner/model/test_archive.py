import mmap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hamguard_learner.model import archive
from hamguard_learner.model.archive import CorruptArchive, pack, unpack

ARRAYS = {
    "odd": np.arange(3, dtype=np.uint8),
    "none": np.zeros(0),
    "table": np.eye(3, dtype=np.float32)[:, :2],
}
PACKED = pack({"name": "é"}, ARRAYS)


def test_arrays_are_read_in_place_from_a_memory_map(tmp_path):
    (tmp_path / "archive").write_bytes(PACKED)
    with (tmp_path / "archive").open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    meta, arrays = unpack(mapped)
    assert meta == {"name": "é"}
    np.testing.assert_equal(arrays, ARRAYS)
    assert arrays["table"].flags.aligned
    assert np.shares_memory(arrays["table"], np.frombuffer(mapped, np.uint8))


@settings(derandomize=True, deadline=None)
@given(st.integers(0, len(PACKED) - 1), st.integers(1, 255))
def test_any_cut_or_changed_byte_is_refused(position, change):
    damaged = bytearray(PACKED)
    damaged[position] ^= change
    for data in (PACKED[:position], damaged):
        with pytest.raises(CorruptArchive):
            unpack(data)


def test_a_later_format_is_named():
    later = archive.FORMAT_VERSION + 1
    with pytest.raises(CorruptArchive, match=f"format {later}"):
        unpack(pack({}, {}, later))
