"""Listening sockets, who may connect to them, and an orderly end."""

import asyncio
import errno
import logging
import resource
import socket
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from hamguard_learner.errors import HamguardError
from hamguard_milter.config import Address, Settings
from hamguard_milter.filter.counters import Trouble
from hamguard_milter.home import Home
from hamguard_milter.protocols import milter, smtp, spamd
from hamguard_milter.protocols.context import Context, destination
from hamguard_milter.protocols.delivery import DeliveryError
from hamguard_milter.protocols.maildir import make_folder
from hamguard_milter.protocols.room import CONNECTION_WAITS_SECONDS, Room, Share
from hamguard_milter.protocols.smtp_client import Client
from hamguard_milter.protocols.stream import HangupError, Stream
from hamguard_milter.protocols.tls import client_context, server_context

log = logging.getLogger(__name__)

LISTENERS = "smtp", "submission", "milter", "spamd", "http"
DEFAULT_SMTP = "127.0.0.1:10025"

_BACKLOG = 4096
_SPARE_FILES = 256
_PROTOCOLS = {
    "smtp": smtp.converse,
    "submission": smtp.converse,
    "milter": milter.converse,
    "spamd": spamd.converse,
}
# Always temporary: a mistake in listen.networks must not bounce mail.
_REFUSALS = {
    "smtp": "421 4.7.0 {}\r\n",
    "submission": "421 4.7.0 {}\r\n",
    "spamd": "SPAMD/1.0 75 EX_TEMPFAIL {}\r\n",
}


def listeners(settings: Settings) -> dict[str, str]:
    named = {name: address for name in LISTENERS if (address := getattr(settings.listen, name))}
    return named or {"smtp": DEFAULT_SMTP}


def listen(address: Address) -> socket.socket:
    """A bound and listening socket, which several processes may share."""
    host, port = address
    try:
        if port is None:
            return _listen_on_path(Path(host))
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server(
            (host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=host == "::"
        )
    except (OSError, ValueError, TypeError) as error:
        where = f"unix:{host}" if port is None else f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise HamguardError(f"Cannot listen on {where}: {cause}") from None


def _listen_on_path(path: Path) -> socket.socket:
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            if probe.connect_ex(str(path)) == errno.ECONNREFUSED:
                path.unlink()
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(str(path))
        # The mail server is another user. As with its own sockets, the folder decides who gets in.
        path.chmod(0o666)
        listener.listen(_BACKLOG)
    except OSError:
        listener.close()
        raise
    return listener


def check_tls(settings: Settings) -> None:
    """Raise HamguardError if a certificate or key that the settings name cannot be used."""
    server_context(settings.listen)
    client_context(settings.relay)


async def check_next_hop(settings: Settings, home: Home) -> None:
    """Raise HamguardError if the proxy could not deliver now. No mail is sent."""
    target = destination(settings, home)
    try:
        if isinstance(target, Path):
            make_folder(target)
            with tempfile.TemporaryFile(dir=target, buffering=0) as probe:
                probe.write(b"\n")
        else:
            await (await Client.connect(target)).close()
    except OSError as error:
        raise HamguardError(f"Cannot write mail under {target}: {error.strerror}") from None
    except DeliveryError as error:
        raise HamguardError(str(error)) from None


async def serve(
    sockets: Mapping[str, socket.socket], current: Callable[[], Context], stop: asyncio.Event
) -> None:
    """Serve until `stop`, then let the messages under way finish. A connection keeps its first context."""
    context = current()
    settings = context.settings
    if "milter" in sockets and settings.relay.junk == "address" and isinstance(context.destination, Path):
        log.warning(
            "The milter cannot use +Junk addresses until relay.url names a server that can confirm them"
        )
    _allow_open_files(2 * settings.limits.connections + _SPARE_FILES)
    loop = asyncio.get_running_loop()
    connections = Connections(current)
    for way_in, listener in sockets.items():
        listener.setblocking(False)
        connections.watch(listener, way_in)
    try:
        await stop.wait()
    finally:
        for listener in sockets.values():
            loop.remove_reader(listener.fileno())
            listener.close()
        await connections.drain()


def _allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = count if hard == resource.RLIM_INFINITY else min(count, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class Connections:
    def __init__(self, current: Callable[[], Context]) -> None:
        self._current = current
        self._loop = asyncio.get_running_loop()
        self._open: dict[asyncio.Task[None], Stream] = {}
        self._room = Room()

    def watch(self, listener: socket.socket, way_in: str) -> None:
        if listener.fileno() >= 0:
            self._loop.add_reader(listener.fileno(), self._accept, listener, way_in)

    async def drain(self) -> None:
        for stream in self._open.values():
            stream.stop_when_idle()
        if self._open:
            _, late = await asyncio.wait(self._open, timeout=self._current().settings.limits.drain_seconds)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)

    def _accept(self, listener: socket.socket, way_in: str) -> None:
        """Take one connection at a time, which leaves the next to whichever process is free."""
        try:
            connection, peer = listener.accept()
        except (BlockingIOError, ConnectionError):
            return
        except OSError as error:
            log.error("Cannot accept connections: %s", error)
            self._loop.remove_reader(listener.fileno())
            self._loop.call_later(1, self.watch, listener, way_in)
            return
        host = peer[0] if isinstance(peer, tuple) else None
        context, client = self._current(), f"{way_in} from {host or 'this machine'}"
        if objection := self._objection(host, context):
            log.warning("Refused a connection to %s: %s", client, objection)
            with connection, suppress(OSError):
                connection.send(_REFUSALS.get(way_in, "").format(objection).encode(), socket.MSG_DONTWAIT)
            return
        limits = context.settings.limits
        share = Share(self._room, max(limits.buffered_bytes, limits.message_bytes), client, context.meter)
        stream = Stream(limits.idle_seconds, share)
        task = self._loop.create_task(_converse(connection, stream, context, way_in))
        self._open[task] = stream
        task.add_done_callback(self._open.pop)

    def _objection(self, host: str | None, context: Context) -> str:
        if host is not None and not context.settings.listen.admits(host):
            return "Client is not in listen.networks"
        if len(self._open) < context.settings.limits.connections or self._drop_the_most_stalled():
            return ""
        context.meter.note(Trouble.NO_ROOM)
        return "Too many connections"

    def _drop_the_most_stalled(self) -> bool:
        stream = max(self._open.values(), key=lambda each: each.share.stalled_seconds())
        if stream.share.stalled_seconds() <= CONNECTION_WAITS_SECONDS:
            return False
        stream.share.note_giving_way("limits.connections")
        stream.drop()
        return True


async def _converse(connection: socket.socket, stream: Stream, context: Context, way_in: str) -> None:
    try:
        await asyncio.get_running_loop().connect_accepted_socket(lambda: stream, connection)
    except OSError:
        connection.close()
        return
    try:
        await _PROTOCOLS[way_in](stream, context, way_in)
    except HangupError as reason:
        log.debug("A connection to %s ended: %s", way_in, reason)
    except asyncio.CancelledError:
        stream.transport.abort()
        raise
    except Exception:
        log.exception("A fault closed a connection to %s", way_in)
    finally:
        stream.share.give_back()
    await stream.close()
