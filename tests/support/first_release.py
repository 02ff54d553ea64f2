"""Creates the state database as the first release did, so that tests can migrate it."""

import sqlalchemy as sa
from alembic import op
from alembic.migration import MigrationContext
from alembic.operations import Operations

from inlade.state import schema

_TIMESTAMP = sa.DateTime(timezone=True)
_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_COUNTS = (
    "read",
    "inserted",
    "updated",
    "deleted",
    "unchanged",
    "superseded",
    "skipped",
    "rejected",
    "pruned",
)


def create_first_release(connection: sa.Connection) -> None:
    with Operations.context(MigrationContext.configure(connection)):
        _create_runs()
        _create_jobs()
        _create_schedules()
        _create_console()
    schema.revision.create(connection)
    connection.execute(schema.revision.insert(), {"version_num": "0005"})


def _of_a_run(table: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(["run"], ["runs.number"], name=f"{table}_run_fkey", ondelete="CASCADE")


def _create_runs() -> None:
    is_unfinished = sa.text("finished_at IS NULL")
    op.create_table(
        "runs",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("uuid", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("dry_run", sa.Boolean, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("started_at", _TIMESTAMP, nullable=False),
        sa.Column("finished_at", _TIMESTAMP),
        sa.Column("error", sa.Text),
        sa.Column("machine", sa.Text),
        sa.Column("trigger", sa.Text, nullable=False, server_default="manual"),
        sa.Column("started_by", sa.Text),
        sa.Column("run_as", sa.Text),
        sa.Column("due_at", _TIMESTAMP),
        sa.UniqueConstraint("uuid", name="runs_uuid_key"),
        sa.Index("runs_name_idx", "name", "number"),
        sa.Index("runs_status_idx", "status", "number"),
        sa.Index("runs_unfinished_idx", "number", sqlite_where=is_unfinished, postgresql_where=is_unfinished),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "imports",
        sa.Column("run", sa.Integer, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        *(sa.Column(count, sa.BigInteger, nullable=False) for count in _COUNTS),
        sa.Column("rejects_file", sa.Text),
        sa.Column("error", sa.Text),
        sa.Column("started_at", _TIMESTAMP),
        sa.Column("finished_at", _TIMESTAMP),
        sa.Column("report", sa.JSON, nullable=False),
        sa.Column("details", sa.JSON, nullable=False),
        _of_a_run("imports"),
        sa.Index("imports_name_idx", "name", "run", *_COUNTS),
    )


def _create_jobs() -> None:
    op.create_table(
        "plan_runs",
        sa.Column("run", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("context", sa.Integer, nullable=False),
        sa.Column("parent", sa.Integer),
        sa.Column("is_open", sa.Boolean, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("host", sa.Text),
        sa.Column("turn_at", _TIMESTAMP),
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
        sa.Column("not_before", _TIMESTAMP),
        sa.Column("started_at", _TIMESTAMP),
        sa.Column("finished_at", _TIMESTAMP),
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
        sa.Column("id", _ID, primary_key=True),
        sa.Column("run", sa.Integer, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("at", _TIMESTAMP, nullable=False),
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
        sa.Column("expires_at", _TIMESTAMP, nullable=False),
        sa.Column("former", sa.JSON),
    )


def _create_schedules() -> None:
    op.create_table(
        "ticks",
        sa.Column("schedule", sa.Text, primary_key=True),
        sa.Column("done_until", _TIMESTAMP, nullable=False),
    )
    op.create_table(
        "pauses",
        sa.Column("plan", sa.Text, primary_key=True),
        sa.Column("is_paused", sa.Boolean, nullable=False),
        sa.Column("since", _TIMESTAMP, nullable=False),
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
        sa.Column("since", _TIMESTAMP, nullable=False),
    )
    op.create_table(
        "notices",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("channel", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("not_before", _TIMESTAMP, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
    )


def _create_console() -> None:
    op.create_table(
        "logs",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("run", sa.Integer, nullable=False),
        sa.Column("at", _TIMESTAMP, nullable=False),
        sa.Column("level", sa.Text, nullable=False),
        sa.Column("job", sa.Text),
        sa.Column("message", sa.Text, nullable=False),
    )
    op.create_index("logs_run_idx", "logs", ["run", "id"])
    op.create_table(
        "users",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("roles", sa.JSON, nullable=False),
        sa.Column("password", sa.Text),
        sa.Column("created_at", _TIMESTAMP, nullable=False),
    )
    op.create_table(
        "credentials",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("owner", sa.Text),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("created_at", _TIMESTAMP, nullable=False),
        sa.Column("expires_at", _TIMESTAMP),
    )
    op.create_table(
        "guesses",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("address", sa.Text, nullable=False),
        sa.Column("at", _TIMESTAMP, nullable=False),
    )
    op.create_table(
        "audit",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("at", _TIMESTAMP, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("via", sa.Text, nullable=False),
        sa.Column("address", sa.Text),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("run", sa.Integer),
    )
