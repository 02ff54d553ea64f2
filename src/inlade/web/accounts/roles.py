"""Defines the roles, and what each may do."""

from enum import StrEnum

from inlade.model.frozen import frozen


class Role(StrEnum):
    VIEWER = "viewer"
    OPERATOR = "operator"
    SCHEDULER = "scheduler"
    ADMIN = "admin"


@frozen
class Actor:
    """A user who does something, and the interface that they use."""

    name: str
    via: str  # console, api or command
    address: str | None = None
    roles: frozenset[Role] = frozenset()

    def may(self, role: str) -> bool:
        """Everyone may view, and an admin may do anything. Operator and scheduler are independent."""
        return role == Role.VIEWER or role in self.roles or Role.ADMIN in self.roles
