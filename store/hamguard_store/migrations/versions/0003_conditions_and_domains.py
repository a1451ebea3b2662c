"""Rules with conditions, a verdict for each recipient, users' choices, and a domain's administrators."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        # In the order in which writers take them.
        op.execute("LOCK TABLE verdicts, site IN ACCESS EXCLUSIVE MODE")
    op.add_column("site", sa.Column("contact_removals", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("tokens", sa.Column("domain", sa.Text, nullable=False, server_default=""))

    op.add_column("rules", sa.Column("conditions", sa.Text, nullable=False, server_default="{}"))
    op.drop_index("ix_rules_sender", "rules")
    op.create_index("ix_rules_sender", "rules", ["sender", "recipient", "conditions"], unique=True)

    op.add_column("verdicts", sa.Column("ruled", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("verdicts", sa.Column("login", sa.Text, nullable=False, server_default=""))
    op.execute("UPDATE verdicts SET ruled = TRUE WHERE spam AND reason IN ('blocked', 'trap')")
    for name, rows in ("ruled", sa.text("ruled")), ("login", sa.text("login != ''")):
        op.create_index(f"ix_verdicts_{name}", "verdicts", ["at"], sqlite_where=rows, postgresql_where=rows)

    for name in "spam", "shadow", "ruled":
        op.add_column("deliveries", sa.Column(name, sa.Boolean))
    op.add_column("deliveries", sa.Column("score", sa.Double))
    op.add_column("deliveries", sa.Column("detail", sa.Text))

    op.create_table(
        "choices",
        sa.Column("sender", sa.Text, nullable=False),
        sa.Column("verified", sa.Boolean, nullable=False),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("expires_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("sender", "verified", "owner", name="pk_choices"),
    )
