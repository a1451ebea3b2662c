import socket
from pathlib import Path

import pytest

from hamguard_learner.errors import HamguardError
from hamguard_milter.config import Address, Settings
from hamguard_milter.home import Home
from hamguard_milter.protocols.listening import check_next_hop, listen
from tests.peers import Connection, NextHop


def test_a_port_in_use_is_named():
    with listen(Address("127.0.0.1", 0)) as first:
        port = first.getsockname()[1]
        with pytest.raises(HamguardError, match=f"127.0.0.1:{port}: Address already in use$"):
            listen(Address("127.0.0.1", port))


def test_a_stale_socket_file_is_replaced_and_a_live_one_is_not(tmp_path):
    address = Address(str(tmp_path / "s"), None)
    listen(address).close()
    with listen(address):
        assert (tmp_path / "s").stat().st_mode & 0o777 == 0o666
        with pytest.raises(HamguardError, match="already in use"):
            listen(address)
        Connection(address.host).close()


@pytest.mark.parametrize("name", ["precious", "absent/s", "x" * 200])
def test_a_path_that_cannot_be_a_socket_is_named_and_left_alone(tmp_path, name):
    (tmp_path / "precious").write_text("kept")
    with pytest.raises(HamguardError, match=name):
        listen(Address(str(tmp_path / name), None))
    assert (tmp_path / "precious").read_text() == "kept"


def test_stopping_leaves_the_socket_file_to_the_other_workers(start):
    rig = start(unix=True)
    rig.close()
    assert Path(rig.milter).is_socket()


def test_a_refused_smtp_client_is_told_why_and_bounces_nothing(start):
    with Connection(start(listen={"networks": []}).smtp) as client:
        assert client.rest() == b"421 4.7.0 Client is not in listen.networks\r\n"


async def test_checking_a_sound_destination_delivers_nothing(tmp_path):
    await check_next_hop(Settings(), Home(tmp_path))
    assert not list(Home(tmp_path).mail.iterdir())
    with NextHop() as hop:
        await check_next_hop(Settings(relay={"url": hop.url}), Home(tmp_path))
    assert [line[:4] for line in hop.commands] == ["EHLO", "QUIT"]


async def test_checking_a_broken_destination_says_what_is_wrong(tmp_path):
    (tmp_path / "file").touch()
    with NextHop() as hop, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for relay, cause in [
            ({"url": f"maildir:{tmp_path}/file/mail"}, "Cannot write mail under"),
            ({"url": f"smtp://127.0.0.1:{deaf.getsockname()[1]}"}, "Cannot connect to smtp://127.0.0.1"),
            ({"url": hop.url.replace("smtp", "lmtp")}, "refused LHLO"),
            ({"url": hop.url, "tls": "verify"}, "no STARTTLS"),
        ]:
            with pytest.raises(HamguardError, match=cause):
                await check_next_hop(Settings(relay=relay), Home(tmp_path))
