from dataclasses import fields, replace

import pytest

from hamguard_milter.live.revision import Revision

NOW = Revision("epoch", model=3, labels=10, max_fpr=0.01, reject_fpr=0.001, rules=4, contacts=7, starter=True)
COUNTERS = {"labels", "rules", "contacts"}


@pytest.mark.parametrize("name", [field.name for field in fields(Revision)])
def test_each_change_outdates_a_file_and_only_later_counts_include_earlier_ones(name):
    changed = replace(NOW, **{name: getattr(NOW, name) * 2})
    assert (changed.scoring, changed.senders) != (NOW.scoring, NOW.senders)
    assert Revision.from_stamps(changed.scoring, changed.senders) == changed
    assert changed.includes(NOW) == (name in COUNTERS)
    assert not NOW.includes(changed)


def test_files_from_either_side_of_a_restore_have_no_revision():
    assert Revision.from_stamps(NOW.scoring, replace(NOW, epoch="restored").senders) is None
