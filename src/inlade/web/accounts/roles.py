"""What each role may do."""

from dataclasses import dataclass
from enum import StrEnum


class Role(StrEnum):
    VIEWER = "viewer"
    OPERATOR = "operator"
    SCHEDULER = "scheduler"
    ADMIN = "admin"


@dataclass(frozen=True)
class Actor:
    """Someone who acts, and by which way."""

    name: str
    via: str  # console, api or command
    address: str | None = None
    roles: frozenset[Role] = frozenset()

    def may(self, role: str) -> bool:
        """Everyone views, and an admin does all. Neither of the two others includes the other."""
        return role == Role.VIEWER or role in self.roles or Role.ADMIN in self.roles
