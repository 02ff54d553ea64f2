"""Record dismissed matters and the answers about uploads, and find who has acted on a run."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "dismissals",
        sa.Column("matter", sa.Text, primary_key=True),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "upload_answers",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("headers", sa.Text, primary_key=True),
        sa.Column("answers", sa.JSON, nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_index("audit_run_idx", "audit", ["run"])
