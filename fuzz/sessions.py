"""Plays bytes to a protocol's real session, with no socket. Any fault that the session logs is a finding."""

import asyncio
import logging
from contextlib import suppress
from logging.handlers import BufferingHandler
from pathlib import Path

from hamguard_milter.config import Settings
from hamguard_milter.filter.verdict import Action, Reason, Verdict
from hamguard_milter.protocols.context import Context
from hamguard_milter.protocols.smtp_codec import OK
from hamguard_milter.protocols.stream import HangupError, Stream

LIMIT = 2000
_SETTINGS = Settings(limits={"message_bytes": LIMIT})
_LOOP = asyncio.new_event_loop()
_faults = BufferingHandler(capacity=1000)
_faults.setLevel(logging.ERROR)
logging.getLogger().addHandler(_faults)


class _Service:
    """The filter and the delivery."""

    def __init__(self):
        self.checked = []

    async def check_sender(self, envelope):
        return "451 4.7.1 Paused" * envelope.sender.startswith("p")

    async def check_recipient(self, envelope, address):
        return "550 5.7.1 Refused" * address.startswith("r")

    async def check(self, message, envelope):
        assert len(message) <= LIMIT
        "".join((envelope.sender, *envelope.recipients, envelope.helo, envelope.login)).encode()
        self.checked.append((message, envelope))
        return Verdict("m1", Action.JUNK, Reason.MODEL, 8.3, 7)

    async def report(self, message, label, reporter, channel):
        return bool(reporter.encode())

    async def add(self, path, forwarded=None):
        assert not {"\r", "\n", "\0"} & set(f"{path}{''.join((forwarded or {}).values())}")
        return OK

    begin = add

    async def commit(self, message, stamped, junk):
        return OK

    async def close(self):
        pass


class _Transport(asyncio.Transport):
    written, closed = b"", False

    def write(self, data):
        self.written += data

    def close(self):
        self.closed = True

    def is_closing(self):
        return self.closed

    def write_eof(self):
        pass


class _Wiring(Context):
    def new_delivery(self):
        return self.filter


async def _play(converse, data, size):
    service, transport, stream = _Service(), _Transport(), Stream(60)
    stream.connection_made(transport)
    session = asyncio.create_task(converse(stream, _Wiring(service, _SETTINGS, Path(), None), "fuzz"))
    for start in range(0, len(data), size):
        stream.data_received(data[start : start + size])
        await asyncio.sleep(0)
    stream.eof_received()
    with suppress(HangupError):
        await session
    return transport.written, service.checked


def play(converse, data):
    """The session must not fail, nor depend on how its input is cut."""
    whole, pieces = (_LOOP.run_until_complete(_play(converse, data, size)) for size in (len(data) + 1, 7))
    assert not _faults.buffer, _faults.buffer[0].exc_info
    assert whole[1] == pieces[1]
    return whole[0]
