"""The history's tables as they are today. Each change to them needs a migration and a new `HEAD`."""

from datetime import UTC, datetime

import sqlalchemy as sa

from inlade.model.results import OUTCOMES

HEAD = "0001"
COUNTS = ("read", *OUTCOMES, "pruned")


class Moment(sa.TypeDecorator[datetime]):
    """A time in UTC. SQLite keeps no zone, so it is put back on reading."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class AnyText(sa.TypeDecorator[str]):
    """Text from anywhere. What a database would refuse, such as a file name's stray byte, is escaped."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.encode(errors="backslashreplace").decode().replace("\0", r"\x00")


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
    sa.UniqueConstraint("uuid", name="runs_uuid_key"),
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
    sa.Column("report", sa.JSON, nullable=False),  # warnings, reject reasons, changes and timings
    sa.Column("details", sa.JSON, nullable=False),
    sa.ForeignKeyConstraint(["run"], ["runs.number"], name="imports_run_fkey", ondelete="CASCADE"),
)

# As Alembic makes it, so that a fresh history is stamped without importing Alembic.
revision = sa.Table(
    "alembic_version",
    metadata,
    sa.Column("version_num", sa.String(32), nullable=False),
    sa.PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)
