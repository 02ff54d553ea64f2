"""Record which guard stopped an import, and how far retention has been applied."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("imports", sa.Column("guard", sa.Text))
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
