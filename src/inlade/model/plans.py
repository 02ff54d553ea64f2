"""What a user asks of a plan."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from inlade.model.options import DEFAULT_MEMORY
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
    memory_limit: str = DEFAULT_MEMORY
    when: tuple[PlanHook, ...] = ()  # its schedule's, and its own
    before: PlanHook | None = None
    after_group: PlanHook | None = None
    after: PlanHook | None = None
    on_event: PlanHook | None = None
    source: str | None = None  # it only extracts this source, and has no groups

    @property
    def names(self) -> list[str]:
        return [member.name for group in self.groups for member in group.members]

    @property
    def hooks(self) -> list[PlanHook]:
        return list(filter(None, (*self.when, self.before, self.after_group, self.after, self.on_event)))


@dataclass(frozen=True)
class Arrival:
    """A file of a hot folder."""

    path: str  # from the project's folder, if it lies within that
    imports: tuple[str, ...]
    pattern: str
    grown_from: int | None = None  # the run that took the file before it had grown
    was_cut_in_line: bool = False  # in that run


@dataclass(frozen=True)
class Request:
    """The options of `inlade run`, and what a schedule adds to them."""

    names: tuple[str, ...]
    alias: str | None = None
    atomic: bool = False
    files: tuple[str, ...] = ()
    prune: bool = True
    load: str | None = None
    version: int | None = None
    run_as: str | None = None
    schedule: str | None = None  # its key
    due_at: datetime | None = None
    arrival: Arrival | None = None
    upload: str | None = None  # its id; `files` has its path
    accept: tuple[str, ...] = ()  # the guards to let it through, or the ids of single trips
    since: str | None = None  # with `until`, a range of the cursor to load again
    until: str | None = None
