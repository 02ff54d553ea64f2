"""The history's tables as they are today. Each change to them needs a migration and a new `HEAD`."""

from datetime import UTC, datetime

import sqlalchemy as sa

from inlade.model.results import COUNTS
from inlade.state.rows import storable


class Moment(sa.TypeDecorator[datetime]):
    """A time in UTC. SQLite keeps no zone, so it is put back on reading."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class AnyText(sa.TypeDecorator[str]):
    """Text from anywhere."""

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
    sa.Column("started_at", Moment, nullable=False),
    sa.Column("finished_at", Moment),
    sa.Column("error", AnyText),
    sa.Column("machine", AnyText),  # whose lock file tells if it is alive; none for a run that workers do
    sa.Column("trigger", sa.Text, nullable=False, server_default="manual"),
    sa.Column("started_by", AnyText),
    sa.Column("run_as", sa.Text),
    sa.Column("due_at", Moment),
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
    sa.Column("started_at", Moment),
    sa.Column("finished_at", Moment),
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
    sa.Column("host", sa.Text),  # the worker of an `inlade run` that sees to it
    sa.Column("turn_at", Moment),
    sa.Column("stop", sa.Text),  # the status that it is to end with, at once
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
    sa.Column("ticket", sa.Text),  # of the one attempt that may go on
    sa.Column("queue", sa.Text),  # from when an attempt is enqueued until it ends
    sa.Column("worker", sa.Text),
    sa.Column("old_tickets", sa.JSON, nullable=False),  # of attempts that may have left sessions
    sa.Column("stop", sa.Text),  # the status that it ends with, once those are cleared up
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("losses", sa.Integer, nullable=False),  # of its worker
    sa.Column("not_before", Moment),
    sa.Column("started_at", Moment),
    sa.Column("finished_at", Moment),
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
    sa.Column("at", Moment, nullable=False),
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
    sa.Column("expires_at", Moment, nullable=False),
    sa.Column("former", sa.JSON),  # the fingerprints of its project before edits, while runs need them
)

ticks = sa.Table(
    "ticks",
    metadata,
    sa.Column("schedule", sa.Text, primary_key=True),
    sa.Column("done_until", Moment, nullable=False),
)

pauses = sa.Table(
    "pauses",
    metadata,
    sa.Column("plan", sa.Text, primary_key=True),  # * for those that have no row
    sa.Column("is_paused", sa.Boolean, nullable=False),
    sa.Column("since", Moment, nullable=False),
    sa.Column("changed_by", AnyText),
    sa.Column("renamed_from", sa.Text),  # the plan that this one has its pause from
)

# The one file that each hot folder has in hand.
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
    sa.Column("at", Moment, nullable=False),
)

# What is wrong now, so that it is told once.
alerts = sa.Table(
    "alerts",
    metadata,
    sa.Column("topic", AnyText, primary_key=True),
    sa.Column("item", AnyText, primary_key=True),
    sa.Column("message", AnyText, nullable=False),
    sa.Column("since", Moment, nullable=False),
)

# Those that are yet to be delivered.
notices = sa.Table(
    "notices",
    metadata,
    _serial(),
    sa.Column("channel", sa.Text, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("not_before", Moment, nullable=False),
    sa.Column("body", sa.JSON, nullable=False),
)

logs = sa.Table(
    "logs",
    metadata,
    _serial(),
    sa.Column("run", sa.Integer, nullable=False),
    sa.Column("at", Moment, nullable=False),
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
    sa.Column("created_at", Moment, nullable=False),
)

# Sessions, API tokens and one-time links, each by the SHA-256 of its secret.
credentials = sa.Table(
    "credentials",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("owner", AnyText),  # none for the link that makes the first admin
    sa.Column("label", AnyText, nullable=False),
    sa.Column("created_at", Moment, nullable=False),
    sa.Column("expires_at", Moment),
)

# Recent tries at a password that were wrong, or are still being checked.
guesses = sa.Table(
    "guesses",
    metadata,
    _serial(),
    sa.Column("name", sa.Text, nullable=False),  # its SHA-256, as it may be a password in the wrong field
    sa.Column("address", AnyText, nullable=False),
    sa.Column("at", Moment, nullable=False),
)

audit = sa.Table(
    "audit",
    metadata,
    _serial(),
    sa.Column("at", Moment, nullable=False),
    sa.Column("actor", AnyText, nullable=False),
    sa.Column("via", sa.Text, nullable=False),
    sa.Column("address", AnyText),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("subject", AnyText, nullable=False),
    sa.Column("run", sa.Integer),
)

# Its one row has what the machines that apply retention must all know.
cleaning = sa.Table(
    "cleaning",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("since", Moment, nullable=False),  # the first run of an Inlade that applies it by itself
    sa.Column("cleaned_at", Moment),
    sa.Column("machine", AnyText),  # that is cleaning
    sa.Column("held_until", Moment),
    sa.Column("readers", sa.JSON, nullable=False),  # the positions at which expired runs left their imports
)

# As Alembic makes it, so that a fresh history is stamped without importing Alembic.
revision = sa.Table(
    "alembic_version",
    metadata,
    sa.Column("version_num", sa.String(32), nullable=False),
    sa.PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)
