"""What each account has sent, and junk that was not forwarded."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0006", "0005"


def upgrade() -> None:
    op.create_table(
        "accounts",
        *(sa.Column(name, sa.Text, nullable=False) for name in ("name", "domain")),
        sa.Column("sent_at", sa.DateTime, nullable=False),
        *(sa.Column(name, sa.JSON, nullable=False) for name in ("minutes", "recent")),
        sa.Column("flagged_at", sa.DateTime),
        sa.Column("why", sa.Text, nullable=False),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in ("paused", "told")),
        sa.PrimaryKeyConstraint("name", name="pk_accounts"),
    )
    op.create_table(
        "withheld",
        *(sa.Column(name, sa.Text, nullable=False) for name in ("verdict_id", "recipient")),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("sender", sa.Text, nullable=False),
        sa.Column("targets", sa.JSON, nullable=False),
        sa.Column("released", sa.Boolean, nullable=False),
        sa.Column("message", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("verdict_id", "recipient", name="pk_withheld"),
    )
    op.create_index("ix_withheld_at", "withheld", ["at"])
    op.drop_index("ix_verdicts_login", "verdicts")
    # Compressed files were once taken for unreadable. Forgetting them makes the next sync read them again.
    op.execute("DELETE FROM mailbox_copies WHERE unreadable")
