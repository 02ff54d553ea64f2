"""Index runs by status and imports by name, so that a long history is not read whole."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_COUNTS = [
    "read",
    "inserted",
    "updated",
    "deleted",
    "unchanged",
    "superseded",
    "skipped",
    "rejected",
    "pruned",
]


def upgrade() -> None:
    is_unfinished = sa.text("finished_at IS NULL")
    op.create_index("runs_status_idx", "runs", ["status", "number"])
    op.create_index(
        "runs_unfinished_idx", "runs", ["number"], sqlite_where=is_unfinished, postgresql_where=is_unfinished
    )
    op.create_index("imports_name_idx", "imports", ["name", "run", *_COUNTS])
