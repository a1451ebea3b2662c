"""The live folder follows the store, whoever else has written to either."""

import os

import pytest

from hamguard_milter.home import Home
from hamguard_milter.live.publisher import Publisher, publish


@pytest.mark.parametrize("section", ["store", "policy"])
def test_the_keeper_undoes_what_a_command_with_other_settings_published(
    trained, open_site, tmp_path, section
):
    site = open_site()
    keeper = Publisher(site)
    keeper.refresh()
    served = site.live.current().stamp
    other = {"store": {"url": f"sqlite:///{tmp_path}/other.db"}, "policy": {"max_fpr": 0.5}}
    publish(open_site(**{section: other[section]}))
    assert site.live.current().stamp != served
    keeper.refresh()
    assert (site.live.current().model_id, site.live.current().stamp) == (1, served)


def test_the_keeper_leaves_alone_a_publication_that_scores_the_same(trained, open_site):
    site = open_site()
    keeper = Publisher(site)
    keeper.refresh()
    written = publish(open_site(policy={"shadow": True})).stamp
    keeper.refresh()
    assert site.live.current().stamp == written


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_command_run_as_root_leaves_the_folders_owner_able_to_write(installation):
    os.chown(installation.path, 12345, 12345)
    installation.run("status")
    home = Home(installation.path)
    assert [path.stat().st_uid for path in (home.database, home.live)] == [12345, 12345]
