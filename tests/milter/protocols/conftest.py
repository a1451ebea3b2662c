from contextlib import ExitStack, closing

import pytest

from hamguard_milter.home import Home
from tests.milter.protocols.rig import Rig
from tests.peers import NextHop


@pytest.fixture
def start(tmp_path_factory):
    """Starts the listeners with the given settings. Given a next hop, it relays there and closes it later."""
    with ExitStack() as stack:

        def start(hop=None, relay=None, **options):
            relay = ({"url": hop.url} if hop else {}) | (relay or {})
            rig = stack.enter_context(
                closing(Rig(Home(tmp_path_factory.mktemp("home")), relay=relay, **options))
            )
            rig.hop = hop and stack.enter_context(hop)
            return rig

        yield start


@pytest.fixture
def rig(start):
    return start(NextHop())
