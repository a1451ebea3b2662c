"""Labels from an earlier release get the signals that they lack."""

import pytest
from sqlalchemy import update

from hamguard_learner.features.extractor import Extractor
from hamguard_learner.features.versions import FEATURE_VERSION
from hamguard_milter.retrain.labels import update_features
from hamguard_store import tables
from hamguard_store.queries.learning import samples
from tests.letters import letter
from tests.milter.acts import deliver, report, sample

PASSED = b"Authentication-Results: mx; dkim=pass header.d=partner.example\r\n"
EXTRACTOR = Extractor(authserv_id="mx")


@pytest.fixture
def site(open_site, store_url):
    return open_site(store={"url": store_url})


def store_as_before(site, raw, **values):
    report(site, raw, "ham")
    contents, key = tables.sample_contents, sample(site, raw).id
    with site.store.writing() as db:
        db.execute(update(contents).where(contents.c.id == key).values(**values))


def signals(site, message):
    key = sample(site, message).id
    with site.store.reading() as db:
        return samples.signals(db, key)


@pytest.mark.parametrize("version", [1, FEATURE_VERSION])
def test_missing_signals_are_added_once_and_stored_ones_stay(site, version, monkeypatch):
    imported, delivered, expired = (PASSED + letter() for _ in range(3))
    deliver(site, delivered)
    for message in imported, delivered:
        store_as_before(site, message, signals={"image_only": 1.0}, feature_version=version)
    store_as_before(site, expired, signals={}, message=None)
    update_features(site.store, EXTRACTOR)
    own = {**EXTRACTOR.features(imported).signals, "image_only": 1}
    assert signals(site, imported) == own | {"dkim_pass": 1, "dkim_fail": 0, "authenticated": 1}
    assert (signals(site, delivered), signals(site, expired)) == (own, {})
    assert [sample(site, each).authenticated for each in (imported, delivered)] == [True, False]
    monkeypatch.setattr(samples, "message", lambda db, key: pytest.fail("It was read again."))
    update_features(site.store, EXTRACTOR)


def test_a_sender_that_was_checked_is_not_checked_again(site):
    store_as_before(site, message := PASSED + letter(), signals={"authenticated": 0.0})
    update_features(site.store, EXTRACTOR)
    assert signals(site, message) == {**EXTRACTOR.features(message).signals, "authenticated": 0}
    assert not sample(site, message).authenticated
