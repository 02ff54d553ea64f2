"""Add who started each run, and the state of schedules, hot folders and notices."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("runs", sa.Column("trigger", sa.Text, nullable=False, server_default="manual"))
    op.add_column("runs", sa.Column("started_by", sa.Text))
    op.add_column("runs", sa.Column("run_as", sa.Text))
    op.add_column("runs", sa.Column("due_at", _MOMENT))
    op.add_column("workers", sa.Column("former", sa.JSON))
    op.create_table(
        "ticks",
        sa.Column("schedule", sa.Text, primary_key=True),
        sa.Column("done_until", _MOMENT, nullable=False),
    )
    op.create_table(
        "pauses",
        sa.Column("plan", sa.Text, primary_key=True),
        sa.Column("is_paused", sa.Boolean, nullable=False),
        sa.Column("since", _MOMENT, nullable=False),
        sa.Column("changed_by", sa.Text),
    )
    op.create_table(
        "arrivals",
        sa.Column("folder", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("run", sa.Integer, nullable=False),
    )
    op.create_table(
        "alerts",
        sa.Column("topic", sa.Text, primary_key=True),
        sa.Column("item", sa.Text, primary_key=True),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("since", _MOMENT, nullable=False),
    )
    op.create_table(
        "notices",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("channel", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("not_before", _MOMENT, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
    )
