"""The site's one row: the live model, the budget and the revision counters."""

from typing import Any, Literal, get_args

from sqlalchemy import Connection, select, update

from hamguard_store.queries.rows import columns
from hamguard_store.records import SiteState
from hamguard_store.tables import site

Counter = Literal["label_revision", "rule_revision", "contact_revision", "contact_removals"]

_READ = select(*columns(SiteState, site))
_ADVANCE = {
    name: update(site).values({name: site.c[name] + 1}).returning(site.c[name]) for name in get_args(Counter)
}


def read(db: Connection) -> SiteState:
    return SiteState(*db.execute(_READ).one())


def lock(db: Connection) -> SiteState:
    """Read the row and keep other writers of it waiting until this transaction ends."""
    return SiteState(*db.execute(_READ.with_for_update()).one())


def change(db: Connection, **values: Any) -> None:
    db.execute(update(site), values)


def advance(db: Connection, counter: Counter) -> int:
    revision: int = db.execute(_ADVANCE[counter]).scalar_one()
    return revision
