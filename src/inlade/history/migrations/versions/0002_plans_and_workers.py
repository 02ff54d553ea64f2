"""Add the tables of plans' runs, their jobs and events, and workers."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_MOMENT = sa.DateTime(timezone=True)


def _of_a_run(table: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(["run"], ["runs.number"], name=f"{table}_run_fkey", ondelete="CASCADE")


def upgrade() -> None:
    op.add_column("runs", sa.Column("error", sa.Text))
    op.add_column("runs", sa.Column("machine", sa.Text))
    op.create_index("runs_name_idx", "runs", ["name", "number"])
    op.create_table(
        "plan_runs",
        sa.Column("run", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("context", sa.Integer, nullable=False),
        sa.Column("parent", sa.Integer),
        sa.Column("is_open", sa.Boolean, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("host", sa.Text),
        sa.Column("turn_at", _MOMENT),
        sa.Column("waits_for", sa.Integer),
        sa.Column("stop", sa.Text),
        sa.Column("is_wrong_usage", sa.Boolean, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("request", sa.JSON, nullable=False),
        _of_a_run("plan_runs"),
        sa.Index("plan_runs_is_open_idx", "is_open"),
        sa.Index("plan_runs_context_idx", "context"),
    )
    op.create_table(
        "jobs",
        sa.Column("run", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("ticket", sa.Text),
        sa.Column("queue", sa.Text),
        sa.Column("worker", sa.Text),
        sa.Column("old_tickets", sa.JSON, nullable=False),
        sa.Column("stop", sa.Text),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("losses", sa.Integer, nullable=False),
        sa.Column("not_before", _MOMENT),
        sa.Column("started_at", _MOMENT),
        sa.Column("finished_at", _MOMENT),
        sa.Column("error", sa.Text),
        sa.Column("progress", sa.JSON),
        sa.Column("definition", sa.JSON, nullable=False),
        sa.Column("checkpoint", sa.JSON),
        sa.Column("output", sa.JSON),
        _of_a_run("jobs"),
        sa.Index("jobs_ticket_idx", "ticket"),
    )
    op.create_table(
        "events",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("run", sa.Integer, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("at", _MOMENT, nullable=False),
        _of_a_run("events"),
        sa.Index("events_run_idx", "run"),
    )
    op.create_table(
        "workers",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("slots", sa.Integer, nullable=False),
        sa.Column("is_shared", sa.Boolean, nullable=False),
        sa.Column("is_draining", sa.Boolean, nullable=False),
        sa.Column("expires_at", _MOMENT, nullable=False),
    )
