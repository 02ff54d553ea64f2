"""What a user asks of a plan."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from inlade.model.sources import Load

DEFAULT_LEASE = 10.0  # seconds


@dataclass(frozen=True)
class SqlHook:
    sql: str
    connection: str


PlanHook = Callable[..., Any] | SqlHook


@dataclass(frozen=True)
class Member:
    """An import, as one plan runs it."""

    name: str
    load: Load | None = None


@dataclass(frozen=True)
class Group:
    members: tuple[Member, ...]
    name: str = "1"
    is_atomic: bool = False


@dataclass(frozen=True)
class PlanDefinition:
    name: str
    groups: tuple[Group, ...]
    threads: int = 4
    timeout: float = 24 * 3600
    retries: int = 2
    exclusive: tuple[str, ...] = ()
    memory_limit: str = "1GB"
    when: PlanHook | None = None
    before: PlanHook | None = None
    after_group: PlanHook | None = None
    after: PlanHook | None = None
    on_event: PlanHook | None = None
    parent: str | None = None  # the plan that this one follows

    @property
    def names(self) -> list[str]:
        return [member.name for group in self.groups for member in group.members]

    @property
    def hooks(self) -> list[PlanHook]:
        return list(filter(None, (self.when, self.before, self.after_group, self.after, self.on_event)))


@dataclass(frozen=True)
class Request:
    """The options of `inlade run`."""

    names: tuple[str, ...]
    alias: str | None = None
    atomic: bool = False
    files: tuple[str, ...] = ()
    prune: bool = True
    load: str | None = None
    version: int | None = None
