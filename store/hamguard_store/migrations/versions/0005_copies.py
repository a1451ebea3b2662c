"""Each recipient's copy with its own history, whom a label is about, and opinions in place of choices."""

import hashlib
import json
from contextlib import suppress
from datetime import datetime
from typing import Any
from zlib import crc32

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
LABELLED = sa.text("label IS NOT NULL")

# A verdict with no recipient gets one copy. Where the recipients may be those of To, only one counts.
COPIES = """
    INSERT INTO copies (seq, position, at, recipient, mailbox, domain, action, reason, spam, shadow, ruled,
        score, detail, tally, retried, place, rescued)
    SELECT seq, position, at, recipient, mailbox, domain, action, reason, spam, shadow, ruled, score, detail,
        CASE WHEN action = 'defer' OR NOT counts THEN NULL
            WHEN ruled THEN 2 WHEN spam THEN 1 WHEN NOT spam THEN 0 END,
        FALSE,
        CASE WHEN action = 'deliver' OR released_at IS NOT NULL THEN 'inbox'
            WHEN action = 'junk' THEN 'junk' END,
        FALSE
    FROM (
        SELECT v.seq, COALESCE(d.position, 0) AS position, v.at, COALESCE(d.recipient, '') AS recipient,
            COALESCE(n.mailbox, '') AS mailbox, COALESCE(n.domain, '') AS domain,
            COALESCE(d.action, v.action) AS action, COALESCE(d.reason, v.reason) AS reason,
            COALESCE(d.spam, v.spam) AS spam, COALESCE(d.shadow, v.shadow) AS shadow,
            COALESCE(d.ruled, v.ruled) AS ruled, COALESCE(d.score, v.score) AS score,
            COALESCE(d.detail, '') AS detail, d.released_at,
            v.way_in IN ('milter', 'smtp', 'submission') OR COALESCE(d.position, 0) = 0 AS counts
        FROM verdicts v LEFT JOIN deliveries d ON d.seq = v.seq LEFT JOIN names n ON n.recipient = d.recipient
    ) AS whole
"""
# A copy has its message's label if some label was about it.
LABELS = """
    UPDATE copies SET label = s.label,
        rescued = copies.action = 'junk' AND s.label = 'ham' AND (copies.place = 'inbox' OR EXISTS (
            SELECT 1 FROM labels l WHERE l.sample = s.id AND l.label = 'ham'
            AND l.scope IN ('', copies.recipient)
            AND l.channel IN ('sync', 'move', 'api', 'spamd', 'address')
        )),
        answered_in = CASE WHEN s.answered_in != 'audit' OR s.verdict_id = v.id THEN s.answered_in END,
        audit_odds = CASE WHEN s.answered_in = 'audit' AND s.verdict_id = v.id THEN s.audit_odds END
    FROM samples s JOIN verdicts v ON v.digest = s.digest
    WHERE copies.seq = v.seq AND s.label IS NOT NULL AND EXISTS (
        SELECT 1 FROM labels l WHERE l.sample = s.id
        AND l.scope IN ('', copies.recipient, '@' || copies.domain)
    )
"""
# A user who labelled mail to an alias spoke for its only copy.
SOLE_COPIES = """
    UPDATE labels SET scope = sole.recipient FROM (
        SELECT sample, MIN(recipient) AS recipient FROM sample_recipients GROUP BY sample HAVING COUNT(*) = 1
    ) AS sole JOIN samples s ON s.id = sole.sample
    WHERE labels.sample = sole.sample AND s.verdict_id IS NOT NULL
        AND labels.scope NOT LIKE '@%' AND labels.scope != ''
"""


def upgrade() -> None:
    db = op.get_bind()
    if db.dialect.name == "postgresql":
        # In the order in which writers take them.
        op.execute("LOCK TABLE verdicts, site IN ACCESS EXCLUSIVE MODE")
    _scopes()
    _reaches(db)
    _copies(db)
    _moves()
    _terms(db)
    _opinions(db)
    op.create_table(
        "preferences",
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("digests", sa.Boolean, nullable=False),
        sa.Column("language", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("owner", name="pk_preferences"),
    )
    for owner in set(map(_in_ascii, db.scalars(sa.text("SELECT recipient FROM unsubscribed")))):
        db.execute(sa.text("INSERT INTO preferences VALUES (:owner, FALSE, '')"), {"owner": owner})
    op.drop_index("ix_verdicts_ruled", "verdicts")
    op.drop_column("labels", "contacts")
    for table in "unsubscribed", "choices", "deliveries", "names":
        op.drop_table(table)


def _scopes() -> None:
    op.add_column("samples", sa.Column("reach", sa.JSON))
    op.add_column("labels", sa.Column("scope", sa.Text, nullable=False, server_default=""))
    op.execute(
        "UPDATE labels SET scope = reporter WHERE channel NOT IN ('review', 'audit', 'trap')"
        " AND (reporter LIKE '%@%' OR (channel NOT IN ('import', 'api') AND reporter != channel))"
    )
    op.execute(
        "UPDATE labels SET scope = '@' || tokens.domain FROM tokens"
        " WHERE tokens.name = labels.reporter AND tokens.domain != '' AND labels.channel = 'api'"
    )
    op.execute(SOLE_COPIES)


def _reaches(db: sa.Connection) -> None:
    """A label that only some domains' people gave decides near copies for those domains alone."""
    query = sa.text(
        "SELECT s.id, s.label, l.scope FROM samples s JOIN labels l ON l.sample = s.id AND l.label = s.label"
        " WHERE NOT EXISTS (SELECT 1 FROM labels o WHERE o.sample = s.id AND o.scope NOT LIKE '%@%')"
    )
    reaches: dict[int, dict[str, str]] = {}
    for key, label, scope in db.execute(query):
        reaches.setdefault(key, {})[_domain(scope)] = label
    samples = sa.table("samples", sa.column("id"), sa.column("reach", sa.JSON))
    if rows := [{"key": key, "reach": reach} for key, reach in reaches.items()]:
        db.execute(sa.update(samples).where(samples.c.id == sa.bindparam("key")), rows)


def _copies(db: sa.Connection) -> None:
    names = op.create_table(
        "names",
        sa.Column("recipient", sa.Text, primary_key=True),
        sa.Column("mailbox", sa.Text),
        sa.Column("domain", sa.Text),
    )
    recipients = db.scalars(sa.text("SELECT DISTINCT recipient FROM deliveries")).all()
    rows = [{"recipient": each, "mailbox": _in_ascii(each), "domain": _domain(each)} for each in recipients]
    op.bulk_insert(names, rows)
    op.create_table(
        "copies",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("at", sa.DateTime, nullable=False),
        *(
            sa.Column(name, sa.Text, nullable=False)
            for name in ("recipient", "mailbox", "domain", "action", "reason")
        ),
        sa.Column("spam", sa.Boolean),
        sa.Column("shadow", sa.Boolean, nullable=False),
        sa.Column("ruled", sa.Boolean, nullable=False),
        sa.Column("score", sa.Double, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Column("tally", sa.Integer),
        sa.Column("grounds", sa.JSON),
        sa.Column("retried", sa.Boolean, nullable=False),
        sa.Column("place", sa.Text),
        sa.Column("label", sa.Text),
        sa.Column("rescued", sa.Boolean, nullable=False),
        sa.Column("answered_in", sa.Text),
        sa.Column("audit_odds", sa.Double),
        sa.ForeignKeyConstraint(["seq"], ["verdicts.seq"], name="fk_copies_seq", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("seq", "position", name="pk_copies"),
        sqlite_with_rowid=False,
    )
    op.execute(COPIES)
    op.execute(LABELS)
    op.create_index("ix_copies_recipient", "copies", ["recipient"])
    op.create_index("ix_copies_mailbox", "copies", ["mailbox"])
    op.create_index("ix_copies_at", "copies", ["at", "tally", "domain"])
    op.create_index("ix_copies_domain", "copies", ["domain", "at", "tally"])
    for name, columns in ("ix_copies_label", ["at"]), ("ix_copies_domain_label", ["domain", "at"]):
        op.create_index(name, "copies", columns, sqlite_where=LABELLED, postgresql_where=LABELLED)


def _moves() -> None:
    op.create_table(
        "moves",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("at", sa.DateTime, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("actor", "deed", "folder")),
        sa.ForeignKeyConstraint(
            ["seq", "position"], ["copies.seq", "copies.position"], name="fk_moves_seq", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_moves"),
    )
    op.create_index("ix_moves_seq", "moves", ["seq", "position"])
    op.execute(
        "INSERT INTO moves (seq, position, at, actor, deed, folder)"
        " SELECT seq, position, released_at, '', 'release', '' FROM deliveries WHERE released_at IS NOT NULL"
    )


def _terms(db: sa.Connection) -> None:
    """A verdict is now found by each of its copies' verdicts, and by their domains in ASCII."""
    query = sa.text(
        "SELECT c.seq, c.spam, c.domain FROM copies c JOIN verdicts v ON v.seq = c.seq"
        " WHERE c.spam != v.spam OR c.recipient != c.mailbox"
    )
    for seq, spam, domain in db.execute(query).all():
        old = db.execute(sa.text("SELECT terms FROM verdicts WHERE seq = :seq"), {"seq": seq}).scalar_one()
        added = (
            f"{crc32(each.encode()):x}"
            for each in (f"spam is {spam if spam is None else bool(spam)}", domain)
        )
        values = {"seq": seq, "old": old, "new": " ".join(dict.fromkeys([*old.split(), *added]))}
        db.execute(sa.text("UPDATE verdicts SET terms = :new WHERE seq = :seq"), values)
        if db.dialect.name == "sqlite":
            unindex = (
                "INSERT INTO verdict_search (verdict_search, rowid, terms) VALUES ('delete', :seq, :old)"
            )
            db.execute(sa.text(unindex), values)
            db.execute(sa.text("INSERT INTO verdict_search (rowid, terms) VALUES (:seq, :new)"), values)


def _opinions(db: sa.Connection) -> None:
    opinions = op.create_table(
        "opinions",
        sa.Column("id", SERIAL, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("owner", "domain", "kind", "sender")),
        sa.Column("verified", sa.Boolean, nullable=False),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("expires_at", sa.DateTime, nullable=False),
        sa.Column("sample", SERIAL),
        sa.Column("reporter", sa.Text, nullable=False),
        sa.Column("channel", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_opinions"),
    )
    op.create_index("ix_opinions_owner", "opinions", ["owner"])
    op.create_index("ix_opinions_sample", "opinions", ["sample"])
    op.create_index("ix_opinions_sender", "opinions", ["sender", "domain"])
    chosen = sa.text("SELECT * FROM choices").columns(expires_at=sa.DateTime, verified=sa.Boolean)
    unknown = {"kind": "choice", "sample": None, "channel": ""}
    rows = [{**row, **unknown, "reporter": row["owner"]} for row in db.execute(chosen).mappings()]
    op.bulk_insert(opinions, [row | {"domain": _domain(row["owner"])} for row in (*rows, *_rescues(db))])


def _rescues(db: sa.Connection) -> list[dict[str, Any]]:
    """A contact that a label made becomes that label's opinion, so that it can still be undone."""
    query = sa.text(
        "SELECT l.sample, l.reporter, l.channel, CAST(l.contacts AS TEXT) AS changes, s.sender FROM labels l"
        " JOIN samples s ON s.id = l.sample WHERE l.label = 'ham' AND s.authenticated"
        " AND CAST(l.contacts AS TEXT) NOT IN ('[]', 'null') ORDER BY l.id"
    )
    contacts = sa.table("contacts", sa.column("key", sa.BigInteger), sa.column("expires_at", sa.DateTime))
    found = []
    for row in db.execute(query).mappings().all():
        for key, owner, before, after in json.loads(row["changes"]):
            if before or not after:
                continue
            until = datetime.fromisoformat(after).replace(tzinfo=None)
            digest = hashlib.blake2b(
                ascii(f"finds {owner} {row['sender'].lower()} ham").encode(), digest_size=8
            )
            renamed = sa.update(contacts).where(contacts.c.key == key, contacts.c.expires_at == until)
            if db.execute(renamed.values(key=int.from_bytes(digest.digest(), signed=True))).rowcount:
                label = {name: row[name] for name in ("sample", "reporter", "channel", "sender")}
                trust = {
                    "owner": owner,
                    "kind": "trust",
                    "verified": True,
                    "label": "ham",
                    "expires_at": until,
                }
                found.append(label | trust)
    if found:
        op.execute("UPDATE site SET contact_removals = contact_removals + 1")
    return found


def _in_ascii(address: str) -> str:
    local, at, domain = address.rpartition("@")
    with suppress(UnicodeError):
        labels = (
            each if each.isascii() else f"xn--{each.encode('punycode').decode()}"
            for each in domain.split(".")
        )
        return local + at + ".".join(labels).rstrip(".") if at else address
    return address


def _domain(address: str) -> str:
    return _in_ascii(address).rpartition("@")[2] if "@" in address else ""
