import pytest

from tests.milter.web.visitor import Visitor


@pytest.fixture
def stranger(site):
    return Visitor(site)


@pytest.fixture
def api(site):
    return Visitor(site).with_token("script")


@pytest.fixture
def console(site):
    return Visitor(site).logged_in()
