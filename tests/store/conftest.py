import pytest

from hamguard_store.database import Store


@pytest.fixture
def store(store_url):
    store = Store(store_url)
    yield store
    store.close()
