"""The parsers give the same result however the network cuts their input."""

import re
import zlib
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from hamguard_milter.protocols import smtp_codec
from hamguard_milter.protocols.milter_codec import PacketReader
from hamguard_milter.protocols.smtp_codec import DataReader, stuffed
from hamguard_milter.protocols.spamd_codec import RequestReader
from tests.peers import spamd_request

quickly = settings(derandomize=True, max_examples=300, deadline=None)
awkward = st.lists(st.sampled_from([b"\r\n", b"\r", b"\n", b".", b"a"]), max_size=12).map(b"".join)
sizes = st.integers(1, 9)


def cut(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


@quickly
@given(awkward, sizes)
def test_data_ends_only_at_crlf_dot_crlf_and_loses_only_its_stuffing(text, size):
    lines = text.split(b"\r\n") if text else []
    wire = b"".join(b"." * line.startswith(b".") + line + b"\r\n" for line in lines) + b".\r\n"
    reader = DataReader(1000)
    *before, last = [reader.feed(piece) for piece in cut(wire, size)]
    assert (set(before) | {None}, last) == ({None}, b"")
    assert reader.message == b"".join(line + b"\r\n" for line in lines)


@quickly
@given(awkward, sizes)
def test_stuffing_leaves_no_false_end_and_changes_nothing_else(text, size):
    message = text + b"\r\n"
    with patch.object(smtp_codec, "PIECE", size):
        wire = b"".join(stuffed(message))
    assert re.search(rb"[\r\n]\.[\r\n]", b"\n" + wire).end() == len(wire)
    reader = DataReader(1000)
    assert reader.feed(wire) == b""
    assert reader.message == re.sub(rb"(?<=[\r\n])(?<!\r\n)\.(?=[\r\n])", b"..", message)


@quickly
@given(st.lists(st.binary(min_size=1, max_size=9), max_size=4), sizes)
def test_milter_packets_are_found_wherever_they_are_cut(packets, size):
    reader, wire = PacketReader(), b"".join(len(each).to_bytes(4) + each for each in packets)
    assert [b"".join(found) for piece in cut(wire, size) for found in reader.feed(piece)] == packets


@quickly
@given(awkward, sizes, st.booleans())
def test_a_spamd_request_is_found_wherever_it_is_cut(message, size, compress):
    body, fields = (zlib.compress(message), {"Compress": "zlib"}) if compress else (message, {})
    reader = RequestReader(1000)
    *before, last = [reader.feed(piece) for piece in cut(spamd_request("CHECK", body, fields), size)]
    assert (set(before), last.message) == ({None}, message)
