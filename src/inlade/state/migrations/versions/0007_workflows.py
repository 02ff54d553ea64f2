"""Record the DBOS workflow of each run and job. Which run another waits for is no longer stored."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.drop_column("plan_runs", "waits_for")
    op.add_column("plan_runs", sa.Column("workflow", sa.Text))
    op.add_column("jobs", sa.Column("workflow", sa.Text))
    op.create_index("jobs_workflow_idx", "jobs", ["workflow"])
