"""Add what guards, aliases, hot folders and retention record.

- `imports.guard` and `imports.open_rejects`: the guard that stopped an import, and its rejects that are open.
- `runs.alias`: the alias that a run was started with. It is filled in for earlier runs.
- `pauses.renamed_from`: the plan that a renamed one has its pause from.
- `past_arrivals`: the files that hot folders have put away lately.
- `cleaning`: how far retention has been applied, and which machine is applying it.
"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("imports", sa.Column("guard", sa.Text))
    op.add_column("runs", sa.Column("alias", sa.Text))
    _fill_aliases()
    op.add_column("pauses", sa.Column("renamed_from", sa.Text))
    op.create_table(
        "past_arrivals",
        sa.Column("run", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("folder", sa.Text, nullable=False),
        sa.Column("place", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("ending", sa.Text, nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
    )
    op.add_column("imports", sa.Column("open_rejects", sa.BigInteger))
    op.create_table(
        "cleaning",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("since", sa.DateTime(timezone=True), nullable=False),
        sa.Column("cleaned_at", sa.DateTime(timezone=True)),
        sa.Column("machine", sa.Text),
        sa.Column("held_until", sa.DateTime(timezone=True)),
        sa.Column("readers", sa.JSON, nullable=False),
    )


def _fill_aliases() -> None:
    runs = sa.table("runs", sa.column("number"), sa.column("alias"))
    # A skipped run has no imports, and a run in one process has no row of `plan_runs`.
    for name, column, path in (
        ("imports", "details", "alias"),
        ("plan_runs", "request", ("request", "alias")),
    ):
        table = sa.table(name, sa.column("run"), sa.column(column, sa.JSON))
        alias = table.c[column][path].as_string()
        of_run = sa.select(alias).where(table.c.run == runs.c.number).limit(1).scalar_subquery()
        has_one = runs.c.number.in_(sa.select(table.c.run).where(alias.is_not(None)))
        op.execute(runs.update().where(has_one).values(alias=of_run))
