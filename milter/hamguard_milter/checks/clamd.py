"""Virus scanning by ClamAV's daemon."""

import asyncio
import re
from contextlib import closing

from hamguard_milter.checks.together import NotKnown

_CHUNK = 1 << 18
_FOUND = re.compile(r"stream: (\S{1,200}) FOUND")
_GUESSES = "Heuristics.", "PUA."
"""clamd also reports encrypted, very large and merely suspicious files. Those are not viruses."""


async def find_signature(address: str, message: bytes) -> str:
    """The name of what it finds in a message or a file, if any. `address` is HOST:PORT or unix:/PATH."""
    try:
        answer = await _scan(address, message)
    except (OSError, EOFError, asyncio.LimitOverrunError) as error:
        raise NotKnown(f"clamd at {address} cannot be used: {error}") from None
    if found := _FOUND.fullmatch(answer):
        return "" if found[1].startswith(_GUESSES) else found[1]
    if answer != "stream: OK":
        raise NotKnown(f"clamd at {address} answered {answer[:200]!a}")
    return ""


async def _scan(address: str, message: bytes) -> str:
    if address.startswith("unix:"):
        reader, writer = await asyncio.open_unix_connection(address.removeprefix("unix:"))
    else:
        host, _, port = address.rpartition(":")
        reader, writer = await asyncio.open_connection(host.strip("[]") or "127.0.0.1", int(port))
    with closing(writer):
        writer.write(b"zINSTREAM\0")
        for start in range(0, len(message), _CHUNK):
            chunk = message[start : start + _CHUNK]
            writer.write(len(chunk).to_bytes(4) + chunk)
            await writer.drain()
        writer.write(bytes(4))
        return (await reader.readuntil(b"\0"))[:-1].decode("latin-1")
