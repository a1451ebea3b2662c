"""The first schema."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

SEARCH_INDEX = {
    "sqlite": [
        "CREATE VIRTUAL TABLE verdict_search USING"
        " fts5(terms, content=verdicts, content_rowid=seq, tokenize=ascii, detail=none, columnsize=0)",
        "CREATE TRIGGER verdict_search_add AFTER INSERT ON verdicts BEGIN"
        " INSERT INTO verdict_search (rowid, terms) VALUES (new.seq, new.terms); END",
        "CREATE TRIGGER verdict_search_remove AFTER DELETE ON verdicts BEGIN"
        " INSERT INTO verdict_search (verdict_search, rowid, terms)"
        " VALUES ('delete', old.seq, old.terms); END",
    ],
    "postgresql": [
        "CREATE INDEX verdict_search ON verdicts USING gin (string_to_array(terms, ' ') COLLATE \"C\")"
    ],
}


def upgrade() -> None:
    op.create_table(
        "contacts",
        sa.Column("key", sa.BigInteger, autoincrement=False, nullable=False),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("expires_at", sa.DateTime, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_contacts"),
    )
    op.create_index("ix_contacts_owner", "contacts", ["owner"])
    op.create_index("ix_contacts_revision", "contacts", ["revision"])
    op.create_table(
        "leases",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("expires_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_leases"),
    )
    op.create_table(
        "models",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("feature_version", sa.Integer, nullable=False),
        sa.Column("label_revision", sa.BigInteger, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("promoted_at", sa.DateTime),
        sa.Column("replaced", sa.Integer),
        sa.Column("report", sa.JSON, nullable=False),
        sa.Column("checksum", sa.Text, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_models"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "retrains",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("started_at", sa.DateTime, nullable=False),
        sa.Column("finished_at", sa.DateTime),
        sa.Column("cause", sa.Text, nullable=False),
        sa.Column("label_revision", sa.BigInteger, nullable=False),
        sa.Column("step", sa.Text, nullable=False),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("model", sa.Integer),
        sa.Column("error", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_retrains"),
    )
    op.create_table(
        "rules",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("sender", sa.Text, nullable=False),
        sa.Column("recipient", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_rules"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_rules_sender", "rules", ["sender", "recipient"], unique=True)
    op.create_table(
        "samples",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("digest", sa.Text),
        sa.Column("stored_at", sa.DateTime, nullable=False),
        sa.Column("arrived_at", sa.DateTime, nullable=False),
        sa.Column("verdict_id", sa.Text),
        sa.Column("client_address", sa.Text, nullable=False),
        sa.Column("helo", sa.Text, nullable=False),
        sa.Column("recipients", sa.Text, nullable=False),
        sa.Column("sender", sa.Text, nullable=False),
        sa.Column("authenticated", sa.Boolean, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("judged_spam", sa.Boolean),
        sa.Column("raw_score", sa.Double),
        sa.Column("model", sa.Integer),
        sa.Column("audit", sa.Boolean, nullable=False),
        sa.Column("suspicion", sa.Double),
        sa.Column("label", sa.Text),
        sa.Column("labelled_at", sa.DateTime),
        sa.Column("fair", sa.Boolean, nullable=False),
        sa.Column("confirmed", sa.Boolean, nullable=False),
        sa.Column("disputed", sa.Boolean, nullable=False),
        sa.Column("reported", sa.Boolean, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_samples"),
        sa.UniqueConstraint("digest", name="uq_samples_digest"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_samples_audit", "samples", ["audit", "stored_at"])
    op.create_index("ix_samples_label", "samples", ["label", "fair"])
    op.create_index("ix_samples_revision", "samples", ["revision"])
    op.create_table(
        "site",
        sa.Column("id", sa.Integer, autoincrement=False, nullable=False),
        sa.Column("epoch", sa.Text, nullable=False),
        sa.Column("label_revision", sa.BigInteger, nullable=False),
        sa.Column("rule_revision", sa.BigInteger, nullable=False),
        sa.Column("contact_revision", sa.BigInteger, nullable=False),
        sa.Column("live_model", sa.Integer),
        sa.Column("max_fpr", sa.Double),
        sa.Column("max_fpr_setting", sa.Double),
        sa.Column("tightened_at", sa.DateTime),
        sa.Column("retrain_request", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_site"),
    )
    op.create_table(
        "verdicts",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("way_in", sa.Text, nullable=False),
        sa.Column("queue_id", sa.Text, nullable=False),
        sa.Column("client_address", sa.Text, nullable=False),
        sa.Column("helo", sa.Text, nullable=False),
        sa.Column("envelope_sender", sa.Text, nullable=False),
        sa.Column("recipients", sa.Text, nullable=False),
        sa.Column("sender", sa.Text, nullable=False),
        sa.Column("authenticated", sa.Boolean, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("message_id", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Column("spam", sa.Boolean),
        sa.Column("score", sa.Double, nullable=False),
        sa.Column("raw_score", sa.Double),
        sa.Column("model", sa.Integer),
        sa.Column("shadow", sa.Boolean, nullable=False),
        sa.Column("rival_spam", sa.Boolean),
        sa.Column("terms", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("seq", name="pk_verdicts"),
        sa.UniqueConstraint("id", name="uq_verdicts_id"),
    )
    op.create_index("ix_verdicts_at", "verdicts", ["at", "spam"])
    op.create_index("ix_verdicts_digest", "verdicts", ["digest"])
    for statement in SEARCH_INDEX[op.get_bind().dialect.name]:
        op.execute(statement)
    op.create_table(
        "tokens",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_tokens"),
        sa.UniqueConstraint("hash", name="uq_tokens_hash"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "sessions",
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("token", sa.Integer, nullable=False),
        sa.Column("expires_at", sa.DateTime, nullable=False),
        sa.ForeignKeyConstraint(["token"], ["tokens.id"], name="fk_sessions_token", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("hash", name="pk_sessions"),
    )
    op.create_table(
        "labels",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("sample", SERIAL, nullable=False),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("reporter", sa.Text, nullable=False),
        sa.Column("channel", sa.Text, nullable=False),
        sa.Column("label", sa.Text),
        sa.Column("fair", sa.Boolean, nullable=False),
        sa.Column("reported", sa.Boolean, nullable=False),
        sa.Column("correction", sa.Boolean, nullable=False),
        sa.Column("held", sa.Boolean, nullable=False),
        sa.ForeignKeyConstraint(["sample"], ["samples.id"], name="fk_labels_sample", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_labels"),
    )
    op.create_index("ix_labels_held", "labels", ["held"])
    op.create_index("ix_labels_reporter", "labels", ["reporter", "correction", "at"])
    op.create_index("ix_labels_sample", "labels", ["sample"])
    op.create_table(
        "sample_contents",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("feature_version", sa.Integer, nullable=False),
        sa.Column("features", sa.LargeBinary, nullable=False),
        sa.Column("message", sa.LargeBinary),
        sa.ForeignKeyConstraint(["id"], ["samples.id"], name="fk_sample_contents_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_sample_contents"),
    )
    op.create_table(
        "mailboxes",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("location", sa.Text, nullable=False),
        sa.Column("synced_at", sa.DateTime),
        sa.Column("problem", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_mailboxes"),
        sa.UniqueConstraint("location", name="uq_mailboxes_location"),
    )
    op.create_table(
        "mailbox_copies",
        sa.Column("mailbox", sa.Integer, nullable=False),
        sa.Column("place", sa.Text, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("flagged", sa.Boolean, nullable=False),
        sa.Column("judged", sa.Boolean, nullable=False),
        sa.Column("junk", sa.Boolean, nullable=False),
        sa.Column("keyword", sa.Text),
        sa.Column("deed", sa.Text),
        sa.Column("read_at", sa.DateTime),
        sa.Column("label", sa.Text),
        sa.Column("digest", sa.Text),
        sa.Column("unreadable", sa.Boolean, nullable=False),
        sa.Column("gone_at", sa.DateTime),
        sa.ForeignKeyConstraint(
            ["mailbox"], ["mailboxes.id"], name="fk_mailbox_copies_mailbox", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("mailbox", "place", name="pk_mailbox_copies"),
    )
    op.create_table(
        "verdict_features",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("feature_version", sa.Integer, nullable=False),
        sa.Column("features", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(
            ["seq"], ["verdicts.seq"], name="fk_verdict_features_seq", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("seq", name="pk_verdict_features"),
    )
    op.execute(
        sa.text(
            "INSERT INTO site (id, epoch, label_revision, rule_revision, contact_revision)"
            " VALUES (1, :epoch, 0, 0, 0)"
        ).bindparams(epoch=secrets.token_hex(8))
    )
