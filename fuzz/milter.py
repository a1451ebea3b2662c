"""Fuzz the milter session: python -m fuzz.milter -max_total_time=60"""

import struct
import sys

import atheris

with atheris.instrument_imports(include=["hamguard_milter.protocols"]):
    from fuzz.sessions import play
    from hamguard_milter.protocols import milter


def check(data):
    play(milter.converse, data)
    # Chance seldom gets a length right, so the same bytes are also played as well-framed packets.
    offer = b"O" + struct.pack("!III", 6, 0x1FF, 0x1FFFFF * (len(data) % 2))
    packets = [offer, *data.replace(b"\1", b"X-Spam-Flag\0").split(b"\n"), b"E"]
    play(milter.converse, b"".join(len(packet).to_bytes(4) + packet for packet in packets))


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
