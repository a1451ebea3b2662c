import pytest

from hamguard_store.database import Store
from tests.stores import KINDS


@pytest.fixture(params=KINDS)
def store_url(request, tmp_path):
    """With no tables yet, unlike the stores of other folders' tests."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgresql_url")


@pytest.fixture
def store(store_url):
    store = Store(store_url)
    yield store
    store.close()
