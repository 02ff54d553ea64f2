"""Defines the state database's tables. Each change to them needs a migration and a new `HEAD`."""

from datetime import UTC, datetime

import sqlalchemy as sa

from inlade.model.results import COUNTS
from inlade.state.rows import storable


class Timestamp(sa.TypeDecorator[datetime]):
    """A time in UTC. SQLite keeps no zone, so it is put back on reading."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class AnyText(sa.TypeDecorator[str]):
    """Text from any source, in which what the database would refuse is escaped."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and storable(value)


def _of_a_run(table: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(["run"], ["runs.number"], name=f"{table}_run_fkey", ondelete="CASCADE")


def _serial() -> sa.Column[int]:
    return sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


_IS_UNFINISHED = sa.text("finished_at IS NULL")

metadata = sa.MetaData()

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("uuid", sa.Text, nullable=False),
    sa.Column("name", AnyText, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("dry_run", sa.Boolean, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("started_at", Timestamp, nullable=False),
    sa.Column("finished_at", Timestamp),
    sa.Column("error", AnyText),
    sa.Column("machine", AnyText),  # has the run's lock file; null for a run on workers
    sa.Column("trigger", sa.Text, nullable=False, server_default="manual"),
    sa.Column("started_by", AnyText),
    sa.Column("run_as", sa.Text),
    sa.Column("due_at", Timestamp),
    sa.Column("alias", AnyText),
    sa.UniqueConstraint("uuid", name="runs_uuid_key"),
    sa.Index("runs_name_idx", "name", "number"),
    sa.Index("runs_status_idx", "status", "number"),
    sa.Index("runs_unfinished_idx", "number", sqlite_where=_IS_UNFINISHED, postgresql_where=_IS_UNFINISHED),
    sqlite_autoincrement=True,  # the number of a removed run is never given out again
)

imports = sa.Table(
    "imports",
    metadata,
    sa.Column("run", sa.Integer, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("name", AnyText, nullable=False),
    sa.Column("table_name", AnyText, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    *(sa.Column(count, sa.BigInteger, nullable=False) for count in COUNTS),
    sa.Column("rejects_file", AnyText),
    sa.Column("error", AnyText),
    sa.Column("started_at", Timestamp),
    sa.Column("finished_at", Timestamp),
    # The two large columns come last, where a listing need not read past them.
    sa.Column("report", sa.JSON, nullable=False),  # warnings, reject reasons, changes, timings and sets
    sa.Column("details", sa.JSON, nullable=False),
    sa.Column("guard", sa.Text),
    sa.Column("open_rejects", sa.BigInteger),
    _of_a_run("imports"),
    sa.Index("imports_name_idx", "name", "run", *COUNTS),  # with the counts, which metrics add up
)


plan_runs = sa.Table(
    "plan_runs",
    metadata,
    sa.Column("run", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("context", sa.Integer, nullable=False),  # the first run of its tree
    sa.Column("parent", sa.Integer),
    sa.Column("is_open", sa.Boolean, nullable=False),
    sa.Column("fingerprint", sa.Text, nullable=False),  # of the project
    sa.Column("host", sa.Text),  # the worker that an `inlade run` has started for it
    sa.Column("turn_at", Timestamp),  # when the run was admitted
    sa.Column("stop", sa.Text),  # if the run must stop now, the status that it ends with
    sa.Column("is_wrong_usage", sa.Boolean, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("request", sa.JSON, nullable=False),
    sa.Column("workflow", sa.Text),  # the id of the DBOS workflow that carries it
    _of_a_run("plan_runs"),
    sa.Index("plan_runs_is_open_idx", "is_open"),
    sa.Index("plan_runs_context_idx", "context"),
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("run", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("ticket", sa.Text),  # the id of the one attempt that may go on
    sa.Column("queue", sa.Text),  # from when an attempt is enqueued until it ends
    sa.Column("worker", sa.Text),
    sa.Column("old_tickets", sa.JSON, nullable=False),  # ids of attempts that may have left sessions
    sa.Column("stop", sa.Text),  # the status that it ends with, once those are cleared up
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("losses", sa.Integer, nullable=False),  # how often its worker was lost
    sa.Column("not_before", Timestamp),
    sa.Column("started_at", Timestamp),
    sa.Column("finished_at", Timestamp),
    sa.Column("error", AnyText),
    sa.Column("progress", sa.JSON),
    sa.Column("definition", sa.JSON, nullable=False),
    sa.Column("checkpoint", sa.JSON),
    sa.Column("output", sa.JSON),
    sa.Column("workflow", sa.Text),  # of its latest attempt, unless that was taken back
    _of_a_run("jobs"),
    sa.Index("jobs_workflow_idx", "workflow"),
    sa.Index("jobs_ticket_idx", "ticket"),
)

events = sa.Table(
    "events",
    metadata,
    _serial(),
    sa.Column("run", sa.Integer, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("name", AnyText, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("at", Timestamp, nullable=False),
    _of_a_run("events"),
    sa.Index("events_run_idx", "run"),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("slots", sa.Integer, nullable=False),
    sa.Column("is_shared", sa.Boolean, nullable=False),
    sa.Column("is_draining", sa.Boolean, nullable=False),
    sa.Column("expires_at", Timestamp, nullable=False),
    sa.Column("former", sa.JSON),  # the fingerprints of its project before edits, while runs need them
)

ticks = sa.Table(
    "ticks",
    metadata,
    sa.Column("schedule", sa.Text, primary_key=True),
    sa.Column("done_until", Timestamp, nullable=False),
)

pauses = sa.Table(
    "pauses",
    metadata,
    sa.Column("plan", sa.Text, primary_key=True),  # * for those that have no row
    sa.Column("is_paused", sa.Boolean, nullable=False),
    sa.Column("since", Timestamp, nullable=False),
    sa.Column("changed_by", AnyText),
    sa.Column("renamed_from", sa.Text),  # the plan that this one has its pause from
)

# The one file that each hot folder is loading.
arrivals = sa.Table(
    "arrivals",
    metadata,
    sa.Column("folder", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("run", sa.Integer, nullable=False),
)

# The files that hot folders have put away lately, as a sender that has stalled may still write to one.
past_arrivals = sa.Table(
    "past_arrivals",
    metadata,
    sa.Column("run", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("folder", sa.Text, nullable=False),
    sa.Column("place", sa.Text, nullable=False),  # its path from the folder
    sa.Column("size", sa.BigInteger, nullable=False),  # when it was taken
    sa.Column("ending", sa.Text, nullable=False),  # a digest of its last bytes then
    sa.Column("at", Timestamp, nullable=False),
)

# The problems that exist now, so that each is reported once.
alerts = sa.Table(
    "alerts",
    metadata,
    sa.Column("topic", AnyText, primary_key=True),
    sa.Column("item", AnyText, primary_key=True),
    sa.Column("message", AnyText, nullable=False),
    sa.Column("since", Timestamp, nullable=False),
)

# The notices that are yet to be delivered.
notices = sa.Table(
    "notices",
    metadata,
    _serial(),
    sa.Column("channel", sa.Text, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("not_before", Timestamp, nullable=False),
    sa.Column("body", sa.JSON, nullable=False),
)

logs = sa.Table(
    "logs",
    metadata,
    _serial(),
    sa.Column("run", sa.Integer, nullable=False),
    sa.Column("at", Timestamp, nullable=False),
    sa.Column("level", sa.Text, nullable=False),
    sa.Column("job", sa.Text),
    sa.Column("message", AnyText, nullable=False),
    sa.Index("logs_run_idx", "run", "id"),
)

users = sa.Table(
    "users",
    metadata,
    sa.Column("name", AnyText, primary_key=True),
    sa.Column("roles", sa.JSON, nullable=False),
    sa.Column("password", sa.Text),  # as Argon2 encodes its hash
    sa.Column("created_at", Timestamp, nullable=False),
)

# Sessions, API tokens and one-time links, each by the SHA-256 of its secret.
credentials = sa.Table(
    "credentials",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("owner", AnyText),  # none for the link that makes the first admin
    sa.Column("label", AnyText, nullable=False),
    sa.Column("created_at", Timestamp, nullable=False),
    sa.Column("expires_at", Timestamp),
)

# Recent tries at a password that were wrong, or are still being checked.
guesses = sa.Table(
    "guesses",
    metadata,
    _serial(),
    sa.Column("name", sa.Text, nullable=False),  # its SHA-256, as it may be a password in the wrong field
    sa.Column("address", AnyText, nullable=False),
    sa.Column("at", Timestamp, nullable=False),
)

audit = sa.Table(
    "audit",
    metadata,
    _serial(),
    sa.Column("at", Timestamp, nullable=False),
    sa.Column("actor", AnyText, nullable=False),
    sa.Column("via", sa.Text, nullable=False),
    sa.Column("address", AnyText),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("subject", AnyText, nullable=False),
    sa.Column("run", sa.Integer),
    sa.Index("audit_run_idx", "run"),
)

# The matters on the console's overview that someone has dismissed.
dismissals = sa.Table(
    "dismissals",
    metadata,
    sa.Column("matter", sa.Text, primary_key=True),
    sa.Column("at", Timestamp, nullable=False),
)

# How the senders of uploads have said that their files are to be read.
upload_answers = sa.Table(
    "upload_answers",
    metadata,
    sa.Column("name", AnyText, primary_key=True),  # of the import
    sa.Column("headers", sa.Text, primary_key=True),  # their digest
    sa.Column("answers", sa.JSON, nullable=False),
    sa.Column("at", Timestamp, nullable=False),
)

# One row, shared by all machines that apply retention.
cleaning = sa.Table(
    "cleaning",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("since", Timestamp, nullable=False),  # the first run of an Inlade that applies it by itself
    sa.Column("cleaned_at", Timestamp),
    sa.Column("machine", AnyText),  # the one that is cleaning now
    sa.Column("held_until", Timestamp),
    sa.Column("readers", sa.JSON, nullable=False),  # the positions at which expired runs left their imports
)

# Alembic's own table, so that a new database is stamped without importing Alembic.
revision = sa.Table(
    "alembic_version",
    metadata,
    sa.Column("version_num", sa.String(32), nullable=False),
    sa.PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)
