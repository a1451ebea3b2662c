"""A row for each recipient of a verdict or a sample, signals and meaning, and how a label came to be seen."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

# Each line of `recipients` as a row of (key, position, recipient).
LINES = {
    "sqlite": """
        WITH RECURSIVE lines (key, position, recipient, rest) AS (
            SELECT {key}, -1, '', recipients || char(10) FROM {table}
            UNION ALL
            SELECT key, position + 1, substr(rest, 1, instr(rest, char(10)) - 1),
                substr(rest, instr(rest, char(10)) + 1)
            FROM lines WHERE rest != ''
        )
        SELECT key, position, recipient FROM lines WHERE recipient != ''
    """,
    "postgresql": """
        SELECT {key} AS key, number - 1 AS position, recipient
        FROM {table}, unnest(string_to_array(recipients, chr(10))) WITH ORDINALITY AS line (recipient, number)
        WHERE recipient != ''
    """,
}


def upgrade() -> None:
    dialect = op.get_bind().dialect.name
    if dialect == "postgresql":
        # A row that another node added after the copy below would lose its recipients.
        op.execute("LOCK TABLE verdicts, site, samples IN EXCLUSIVE MODE")
    op.create_table(
        "deliveries",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("recipient", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(["seq"], ["verdicts.seq"], name="fk_deliveries_seq", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("seq", "position", name="pk_deliveries"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "sample_recipients",
        sa.Column("sample", SERIAL, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("recipient", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(
            ["sample"], ["samples.id"], name="fk_sample_recipients_sample", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("sample", "position", name="pk_sample_recipients"),
        sqlite_with_rowid=False,
    )
    op.execute(
        "INSERT INTO deliveries (seq, position, recipient, action, reason)"
        " SELECT seq, position, recipient, action, reason"
        f" FROM ({LINES[dialect].format(key='seq', table='verdicts')}) AS lines JOIN verdicts ON seq = key"
    )
    op.execute(
        "INSERT INTO sample_recipients (sample, position, recipient)"
        f" SELECT * FROM ({LINES[dialect].format(key='id', table='samples')}) AS lines"
    )
    op.create_index("ix_deliveries_recipient", "deliveries", ["recipient"])
    op.create_index("ix_sample_recipients_recipient", "sample_recipients", ["recipient"])
    for table in "verdict_features", "sample_contents":
        op.add_column(table, sa.Column("signals", sa.JSON, nullable=False, server_default="{}"))
        op.add_column(table, sa.Column("meaning", sa.LargeBinary))
    op.add_column("samples", sa.Column("audit_odds", sa.Double, nullable=False, server_default="1"))
    for name in "hideable", "overruled":
        op.add_column("samples", sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false()))
    op.execute(
        "UPDATE samples SET hideable = TRUE"
        " WHERE verdict_id IS NOT NULL AND judged_spam IS NOT NULL AND NOT (audit AND confirmed)"
    )
    # Not in batch mode: that drops and recreates the table, which would delete every row that refers to it.
    op.drop_column("verdicts", "recipients")
    op.drop_column("samples", "recipients")
