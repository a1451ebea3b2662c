import fcntl
import gc
import os
import re
import shutil
from functools import partial
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest

from hamguard_milter.config import Settings
from hamguard_milter.home import Home
from hamguard_milter.site import Site
from tests.forked import run_forked, start_forked
from tests.milter.acts import learn, retrain
from tests.server import Installation

pytest_plugins = ["tests.postgresql", "tests.stores"]

MAY_SKIP = re.compile(r"not in \.\./shared$|pandas|array.api|right to mount", re.IGNORECASE)
"""Data that only the maintainers have, checks of libraries that we do not use, and what containers forbid."""

TESTS = Path(__file__).parent
LONGEST = [
    TESTS / name
    for name in ("system/test_corpus.py", "scenarios/test_bad_labels.py", "scenarios/test_narrow_labels.py")
]

TRAINED_ON = 150
"""`trained` has seen make_message's ham and spam below this number."""


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that lacks a server or the corpus")


def pytest_configure():
    Installation.execute, Installation.start = staticmethod(run_forked), staticmethod(start_forked)
    # A server retrains at low priority, and the other tests would starve it.
    os.nice(19)
    # At Python's usual pace, the libraries would be searched for garbage again and again.
    gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.collect()
    gc.freeze()


def pytest_collection_modifyitems(items):
    """So that no core is idle, the longest files go first and the learner's short ones last.

    The system tests often wait for a server, so they are spread among the others.
    """
    paths = list(dict.fromkeys(item.path for item in items))
    last = [path for path in paths if path.is_relative_to(TESTS / "learner")]
    waiting = [path for path in paths if path.is_relative_to(TESTS / "system")]
    busy = [path for path in paths if path not in last + waiting]
    places = {path: n / len(group) for group in (waiting, busy) for n, path in enumerate(group)}
    items.sort(key=lambda item: (item.path not in LONGEST, places.get(item.path, 1), item.path))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and item.config.getoption("--no-skips") and not MAY_SKIP.search(report.longrepr[2]):
        report.outcome, report.longrepr = "failed", f"Not run: {report.longrepr[2]}"
    return report


@pytest.fixture
def open_site(tmp_path, write_sqlite):
    """Opens the test's state folder with the given settings: `open_site(policy={"shadow": True})`."""
    opened = []

    def open_with(**settings):
        home = Home(tmp_path / "home")
        home.path.mkdir(exist_ok=True)
        if "store" not in settings and not home.database.exists():
            write_sqlite(home.database)
        opened.append(Site.open(home, Settings(**settings)))
        return opened[-1]

    yield open_with
    for site in opened:
        site.store.close()


@pytest.fixture
def site(open_site):
    """An empty site, for calling the service in the test's own process."""
    return open_site()


@pytest.fixture(params=["sqlite", "postgresql"])
def open_either(request, open_site):
    """As `open_site`, on each kind of database. It has what `trained` gave, if the test asks for that."""
    if is_trained := "trained" in request.fixturenames:
        request.getfixturevalue("trained")
    if request.param == "sqlite":
        return open_site
    original = "trained_postgresql" if is_trained else "migrated_postgresql"
    return partial(open_site, store={"url": request.getfixturevalue("copy_postgresql")(original)})


@pytest.fixture
def installation(tmp_path):
    """An empty installation in the same folder as `site`. It retrains only when told to."""
    return Installation(tmp_path / "home", retrain={"automatic": False})


@pytest.fixture(scope="session")
def trained_home(request, tmp_path_factory):
    """Built by the first worker that needs it."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if hasattr(request.config, "workerinput") else own) / "trained"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            site = Site.open(Home(tmp_path_factory.mktemp("training")), Settings())
            learn(site, range(TRAINED_ON))
            retrain(site)
            site.publish()
            site.store.close()
            site.home.path.rename(folder)
    return folder


@pytest.fixture
def trained(trained_home, tmp_path):
    """Gives `site` and `installation` model 1. Ask for it before using either."""
    shutil.copytree(trained_home, tmp_path / "home", dirs_exist_ok=True)
