"""The revision of the first release, which is the oldest that a state database can have."""

revision = "0005"
down_revision = None


def upgrade() -> None:
    raise NotImplementedError("A new state database is created from its schema, not by migrations.")
