"""Stalled and trickling clients give way when there is no room, and only then."""

import socket
from contextlib import ExitStack

import pytest

from hamguard_milter.filter.counters import Counters, Trouble
from hamguard_milter.protocols import context, listening, room
from hamguard_milter.protocols.room import SMALL, Room, Share
from tests.milter.protocols.rig import mail, stamped
from tests.milter.protocols.test_conformance import DEFERRED, Milter, Smtp, Spamd, Way
from tests.milter.protocols.test_tls import Certificates
from tests.peers import (
    STALL,
    Connection,
    NextHop,
    SmtpClient,
    smtp_send,
    spamd_request,
    spamd_send,
    wait_until,
)

BODY = (b"x" * 998 + b"\r\n") * 60
MESSAGE = mail(body=BODY)
FITS_ONE = {"message_bytes": 100_000, "buffered_bytes": 100_000}
every_way = pytest.mark.parametrize("client", [Smtp, Milter, Spamd])


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Time passes for the room only when a test says so. It keeps nothing extra for small mail."""
    clock, start = Clock(), Share.__init__
    monkeypatch.setattr(room, "time", clock)
    monkeypatch.setattr(room, "_KEPT_FOR_SMALL", 0)
    monkeypatch.setattr(Share, "__init__", lambda *given: start(*given, progressed=clock.now))
    return clock


@pytest.fixture
def space(monkeypatch):
    space = Room()
    monkeypatch.setattr(listening, "Room", lambda: space)
    return space


@pytest.fixture
def counters(monkeypatch):
    counters = Counters(1)
    monkeypatch.setattr(context, "Meter", lambda: counters.meter(0))
    return counters


def almost_all(client):
    """Send most of MESSAGE. Returns functions that send a byte of it, and all the rest."""
    if isinstance(client, Milter):
        client.begin()
        client.step(b"B", BODY)
        return lambda: client.step(b"B", b"x"), lambda: client.finish(mail())
    if isinstance(client, Smtp):
        assert client.begin().code == 354
        client.write(MESSAGE)
        return lambda: client.write(b"x"), lambda: client.finish(b"1234\r\n")
    client.write(spamd_request("PROCESS", MESSAGE + b"x")[:-1])
    return lambda: None, lambda: client.finish(b"x")


def holds(space, size=60_000):
    wait_until(lambda: space.used >= size and all(each.waiting for each in list(space.holders)))


@every_way
def test_a_client_that_stalls_or_trickles_is_deferred_to_let_small_mail_in(
    start, client, clock, space, counters
):
    way = Way(client, start(NextHop(), limits=FITS_ONE))
    with way.connect() as slow:
        trickle, finish = almost_all(slow)
        holds(space)
        assert way.send(MESSAGE) == DEFERRED
        assert counters.troubles() == [Trouble.NO_ROOM]

        clock.now += 2
        trickle()
        assert way.send(MESSAGE) == stamped(body=BODY)
        assert Trouble.STALLED_CLIENTS in counters.troubles()
        assert finish() == DEFERRED
    assert way.rig.filter.messages == [MESSAGE]
    wait_until(lambda: not space.used)


@every_way
def test_a_slow_client_is_left_alone_while_there_is_room(start, client, clock, space, counters):
    way = Way(client, start(NextHop(), limits=FITS_ONE))
    with way.connect() as slow:
        _, finish = almost_all(slow)
        holds(space)
        clock.now += 200
        assert way.serves()
        assert finish() != DEFERRED
        assert BODY in way.rig.filter.messages[-1]
    assert not counters.troubles()


def test_a_message_that_waits_for_the_next_hop_does_not_give_way(start, clock, space):
    rig = start(NextHop(script={".": STALL}), limits=FITS_ONE)
    with SmtpClient(rig.smtp) as first:
        first.begin()
        first.write(MESSAGE + b".\r\n")
        assert rig.hop.stalled.wait(60)
        clock.now += 200
        assert spamd_send(rig.spamd, "CHECK", MESSAGE).code == 75
        rig.hop.release.set()
        assert first.reply().code == 250


def test_a_client_that_does_not_read_its_answer_gives_way(start, clock, space):
    message = mail(body=BODY * 50)
    rig = start(unix=True, limits={"message_bytes": len(message), "buffered_bytes": 1})
    with Connection(rig.spamd) as deaf:
        deaf.write(spamd_request("PROCESS", message))
        wait_until(lambda: rig.filter.messages)
        holds(space, len(message))
        clock.now += 2
        assert spamd_send(rig.spamd, "CHECK", mail()).code == 0
        assert len(deaf.rest()) < len(message)


def test_a_message_that_is_too_large_holds_no_room_while_it_goes_on(start, space):
    rig = start(NextHop(), limits={"message_bytes": 100_000, "buffered_bytes": 1_000_000})
    with SmtpClient(rig.smtp) as client:
        client.begin()
        client.write(MESSAGE)
        holds(space)
        client.write(BODY)
        wait_until(lambda: not space.used)
        assert client.content(b"\r\n").code == 552


def test_large_mail_displaces_a_large_sender_only_if_that_makes_no_headway(clock):
    space, lost = Room(), []
    steady, other = (Share(space, 10 * SMALL) for _ in range(2))
    steady.waiting = True
    for _ in range(8):
        assert steady.take(SMALL, lambda: lost.append(steady))
        clock.now += 10
    assert not other.take(5 * SMALL, list)
    clock.now += 10
    assert not other.take(11 * SMALL, list)
    assert not lost
    assert other.take(5 * SMALL, list)
    assert (lost, space.used) == ([steady], 5 * SMALL)


def test_those_who_hold_the_most_give_way_before_a_slow_small_sender(clock):
    space = Room()
    modest, greedy, new = (Share(space, 1000) for _ in range(3))
    for share, size in (modest, 10), (greedy, 990):
        share.take(size, list)
        share.waiting = True
        clock.now += 5
    assert new.take(10, list)
    assert space.holders == {modest, new}


@every_way
def test_a_stalled_connection_gives_its_place_to_a_new_one(start, client, clock, counters):
    way = Way(client, start(NextHop(), limits={"connections": 1}))
    with way.connect() as stalled:
        stalled.half(mail("spam"))
        assert not way.serves()
        assert counters.troubles() == [Trouble.NO_ROOM]
        wait_until(lambda: vars(clock).update(now=clock.now + 11) or way.serves())
        assert stalled.rest() == b""
    assert way.rig.filter.messages == [mail()]
    assert Trouble.STALLED_CLIENTS in counters.troubles()


def test_so_does_one_that_stalls_in_the_tls_handshake(start, clock, tmp_path, caplog):
    rig = start(NextHop(), limits={"connections": 1}, listen=Certificates(tmp_path).listen)
    with SmtpClient(rig.smtp) as stalled:
        assert stalled.command("STARTTLS").code == 220
        clock.now += 11
        wait_until(lambda: smtp_send(rig.smtp, mail()).code == 250)
        assert stalled.rest() == b""
    assert "ERROR" not in caplog.text


def test_status_warns_of_stalled_clients_and_small_mail_gets_in(installation):
    installation.configure(limits={"message_bytes": SMALL, "buffered_bytes": SMALL})
    request = spamd_request("CHECK", b"x" * SMALL)[:-1]
    with installation.serving("spamd") as server, ExitStack() as stack:
        for _ in range(33):
            stack.enter_context(socket.create_connection(server.spamd)).sendall(request)
        wait_until(lambda: spamd_send(server.spamd, "CHECK", MESSAGE).code == 0 and "stalled" in server.log)
        wait_until(lambda: "stalled or slow clients" in installation.run("status").stdout)
