from dataclasses import fields, replace

import pytest

from hamguard_milter.live.revision import Revision

NOW = Revision(
    "epoch", 3, 10, 0.01, 0.001, domain_budgets=(0.02,), rules=4, contacts=7, removals=2, starter=True
)
COUNTERS = {"labels", "rules", "contacts", "removals"}


def stamps(revision):
    return revision.of_scoring, revision.of_rules, revision.of_contacts


@pytest.mark.parametrize("name", [field.name for field in fields(Revision)])
def test_each_change_outdates_a_file_and_only_later_counts_include_earlier_ones(name):
    changed = replace(NOW, **{name: getattr(NOW, name) * 2})
    assert stamps(changed) != stamps(NOW)
    assert Revision.from_stamps(*stamps(changed)) == changed
    assert changed.includes(NOW) == (name in COUNTERS)
    assert not NOW.includes(changed)


def test_files_from_either_side_of_a_restore_have_no_revision():
    assert (
        Revision.from_stamps(NOW.of_scoring, replace(NOW, epoch="restored").of_rules, NOW.of_contacts) is None
    )
