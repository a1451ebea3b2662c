"""One connection as bytes in and out, with bounded buffers and a time limit on every wait."""

import asyncio
import math
import socket
import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import cast

from hamguard_milter.protocols.room import Room, Share

PIECE = 1 << 18
"""The most bytes that one connection buffers or works on before the others get a turn."""

LONGEST_LINE = 1 << 13


class HangupError(ConnectionResetError):
    """The conversation cannot go on. The text says why, and is fit to tell the peer."""


class Stream(asyncio.Protocol):
    """asyncio's own streams cannot give back bytes read too far, nor forget plaintext at STARTTLS."""

    transport: asyncio.Transport

    def __init__(self, patience: float, share: Share | None = None) -> None:
        self.share = share or Share(Room(), sys.maxsize)
        self.patience = patience
        """How many seconds the peer may keep us waiting."""
        self.busy = False
        """Whether a message is under way, which a shutdown lets finish."""
        self.encrypted = False
        self._loop = asyncio.get_running_loop()
        self._buffer = bytearray()
        self._waiter: asyncio.Future[bool] | None = None
        self._ended = self._stopping = self._reading_paused = self._writing_paused = False
        self._unanswered = self._dropped = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        self._unanswered = True
        if len(self._buffer) >= PIECE and not self._reading_paused:
            self._reading_paused = True
            self.transport.pause_reading()
        self._wake()

    def eof_received(self) -> bool:
        self._ended = True
        self._wake()
        # spamc and Exim close their half and then wait for the answer. TLS has no half-close.
        return not self.encrypted

    def connection_lost(self, exc: Exception | None) -> None:
        self._ended = True
        self._wake()

    def pause_writing(self) -> None:
        self._writing_paused = True

    def resume_writing(self) -> None:
        self._writing_paused = False
        self._wake()

    async def read(self, deadline: float = math.inf) -> bytes:
        """All that has arrived, or nothing if the peer has finished. The deadline is in the loop's time."""
        while not self._buffer and not self._ended:
            await self._wait_for_input(deadline)
        data = bytes(self._buffer)
        self._buffer.clear()
        return data

    def unread(self, data: bytes) -> None:
        self._buffer[:0] = data

    async def readuntil(self) -> bytes:
        """The next line. The time limit is for all of it, so dripping bytes does not extend it."""
        deadline = self.deadline(self.patience)
        while not (length := self._buffer.find(b"\n", 0, LONGEST_LINE) + 1):
            if len(self._buffer) >= LONGEST_LINE:
                raise HangupError("Line too long")
            if self._ended:
                raise HangupError("Connection closed")
            await self._wait_for_input(deadline)
        line = bytes(self._buffer[:length])
        del self._buffer[:length]
        return line

    def deadline(self, seconds: float) -> float:
        return self._loop.time() + seconds

    async def send(self, data: bytes) -> None:
        for start in range(0, len(data), PIECE):
            if self.transport.is_closing():
                raise HangupError("Connection closed")
            self.transport.write(data[start : start + PIECE])
            self._unanswered = False
            await self._drain()

    async def start_tls(self, context: ssl.SSLContext, server_name: str | None = None) -> None:
        """Encrypt from here on: as the client of `server_name`, or else as the server."""
        # Plaintext sent ahead of the handshake must not pass for encrypted (RFC 3207 section 4.2).
        self._buffer.clear()
        self._resume_reading()
        self.encrypted = True
        try:
            with self._peers_turn():
                transport = await self._loop.start_tls(
                    self.transport,
                    self,
                    context,
                    server_side=server_name is None,
                    server_hostname=server_name,
                    ssl_handshake_timeout=self.patience,
                )
        except OSError as error:
            self.transport.abort()
            raise HangupError(f"TLS failed: {error}") from error
        self.transport = cast(asyncio.Transport, transport)

    def stop_when_idle(self) -> None:
        self._stopping = True
        self._wake()

    def drop(self) -> None:
        """Hang up on a peer that we are waiting for. What it has sent is not acted on."""
        self._dropped, self.share.waiting = True, False
        self.transport.abort()
        self._wake()

    async def close(self) -> None:
        """Close once the operating system has the last bytes, or the peer has stopped taking them."""
        try:
            if not self.transport.is_closing() and self.transport.get_write_buffer_size():
                self.transport.set_write_buffer_limits(0)
                await self._drain()
        except HangupError:
            self.transport.abort()
        finally:
            self.transport.close()

    async def _drain(self) -> None:
        while self._writing_paused and not self.transport.is_closing():
            await self._wait(self.deadline(self.patience))

    async def _wait_for_input(self, deadline: float) -> None:
        if self._stopping and not self.busy:
            raise HangupError("Shutting down")
        if self._loop.time() > deadline:
            raise HangupError("Timed out")
        self._resume_reading()
        if self._unanswered:
            self._acknowledge()
        await self._wait(min(deadline, self.deadline(self.patience)))

    def _acknowledge(self) -> None:
        """Postfix holds back a short write until the last is acknowledged, which Linux delays by 40 ms."""
        self._unanswered = False
        if hasattr(socket, "TCP_QUICKACK") and (connection := self.transport.get_extra_info("socket")):
            with suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def _resume_reading(self) -> None:
        if self._reading_paused:
            self._reading_paused = False
            self.transport.resume_reading()

    async def _wait(self, deadline: float) -> None:
        self._waiter = self._loop.create_future()
        timer = self._loop.call_at(deadline, self._wake, False)
        try:
            with self._peers_turn():
                if not await self._waiter:
                    raise HangupError("Timed out")
        finally:
            timer.cancel()

    @contextmanager
    def _peers_turn(self) -> Iterator[None]:
        self.share.waiting = True
        try:
            yield
        finally:
            self.share.waiting = False
        if self._dropped:
            raise HangupError("Too slow")

    def _wake(self, in_time: bool = True) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(in_time)
