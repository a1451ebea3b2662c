"""mypy believes a record's types, so they must be those of its columns."""

from dataclasses import fields
from typing import get_args

import pytest

from hamguard_store import records, tables

SOURCES = {
    records.SiteState: tables.site,
    records.StoredFeatures: tables.sample_contents,
    records.Copy: tables.copies,
    records.Move: tables.moves,
    records.Opinion: tables.opinions,
    records.Preferences: tables.preferences,
    records.NewVerdict: tables.verdicts,
    records.Sample: tables.samples,
    records.LabelEvent: tables.labels,
    records.StoredModel: tables.models,
    records.LoggedRetrain: tables.retrains,
    records.Rule: tables.rules,
    records.Contact: tables.contacts,
    records.Digest: tables.digests,
    records.Token: tables.tokens,
    records.Mailbox: tables.mailboxes,
    records.History: tables.mailbox_copies,
}


@pytest.mark.parametrize("record", SOURCES, ids=lambda record: record.__name__)
def test_a_field_may_be_none_exactly_if_its_column_may_be_null(record):
    own = [field for field in fields(record) if field.name != "copies"]
    optional = {field.name for field in own if type(None) in get_args(field.type)}
    assert optional == {field.name for field in own if SOURCES[record].c[field.name].nullable}
