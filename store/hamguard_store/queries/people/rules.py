"""Allow and block rules."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Insert, Text, delete, func, or_, select, true, type_coerce

from hamguard_store.database import upsert
from hamguard_store.queries.domains import Party, is_at
from hamguard_store.queries.rows import columns, every
from hamguard_store.queries.site import state
from hamguard_store.records import NewRule, Rule, RuleKind
from hamguard_store.tables import rules

_RULE = columns(Rule, rules)
_ON_CONTENT = "list_id", "header", "link", "attachment", "old_filter"


def add(db: Connection, rule: NewRule, now: datetime) -> Rule:
    """It replaces the rule that has the same conditions and recipient."""
    state.advance(db, "rule_revision")
    return Rule(*db.execute(_setting(db).returning(*_RULE), _row(rule, now)).one())


def add_all(db: Connection, new: Sequence[NewRule], now: datetime) -> None:
    state.advance(db, "rule_revision")
    db.execute(_setting(db), [_row(rule, now) for rule in new])


def remove(db: Connection, rule_id: int, domain: str = "", kind: RuleKind | None = None) -> bool:
    state.advance(db, "rule_revision")
    statement = delete(rules).where(
        rules.c.id == rule_id, _among(domain), rules.c.kind == kind if kind else true()
    )
    return 0 <= rule_id < 1 << 31 and db.execute(statement).rowcount == 1


def all_rules(db: Connection, domain: str = "") -> list[Rule]:
    """With a domain, those for it and for its users."""
    return every(Rule, db.execute(select(*_RULE).where(_among(domain)).order_by(rules.c.id)))


def newest(db: Connection, domain: str, containing: str, limit: int) -> tuple[list[Rule], int]:
    """Also how many there are in all."""
    wanted = _among(domain, containing)
    found = every(Rule, db.execute(select(*_RULE).where(wanted).order_by(rules.c.id.desc()).limit(limit)))
    return found, db.execute(select(func.count()).select_from(rules).where(wanted)).scalar_one()


def owned_by(db: Connection, party: Party, delimiters: str) -> list[Rule]:
    query = select(*_RULE).where(party.has_extended(rules.c.recipient, delimiters))
    return every(Rule, db.execute(query.order_by(rules.c.id.desc())))


def on_sender(db: Connection, sender: str, domain: str = "") -> list[Rule]:
    """Anybody's that name this very address and nothing else."""
    query = select(*_RULE).where(rules.c.sender == sender, rules.c.conditions == {}, _among(domain))
    return every(Rule, db.execute(query.order_by(rules.c.id)))


def opposing(db: Connection, rule: NewRule) -> list[Rule]:
    """Anyone's rules that match the same mail, and say the opposite."""
    same = rules.c.sender == rule.sender, rules.c.conditions == rule.conditions
    return every(
        Rule, db.execute(select(*_RULE).where(*same, rules.c.kind != rule.kind).order_by(rules.c.id))
    )


def any_on_content_since(db: Connection, since: datetime) -> bool:
    """Whether a rule has been made that asks for more of a message than the log has."""
    conditions = type_coerce(rules.c.conditions, Text)
    on_content = or_(*(conditions.contains(f'"{name}"', autoescape=True) for name in _ON_CONTENT))
    return db.scalar(select(rules.c.id).where(rules.c.created_at >= since, on_content).limit(1)) is not None


def _among(domain: str, containing: str = "") -> ColumnElement[bool]:
    text = rules.c.sender + " " + rules.c.recipient + " " + type_coerce(rules.c.conditions, Text)
    spelt = containing, json.dumps(containing)[1:-1]  # Conditions are stored as JSON, in ASCII.
    return (is_at(rules.c.recipient, domain) if domain else true()) & (
        or_(*(text.contains(each, autoescape=True) for each in spelt)) if containing else true()
    )


def _setting(db: Connection) -> Insert:
    statement = upsert(db, rules)
    newer = {name: statement.excluded[name] for name in ("kind", "created_at")}
    return statement.on_conflict_do_update(index_elements=["sender", "recipient", "conditions"], set_=newer)


def _row(rule: NewRule, now: datetime) -> dict[str, Any]:
    return {name: getattr(rule, name) for name in ("kind", "sender", "recipient", "conditions")} | {
        "created_at": now
    }
