"""Defines a plan, with its groups, schedules and notices, and a request to run one."""

from collections.abc import Callable, Mapping
from dataclasses import field
from datetime import datetime
from enum import StrEnum
from typing import Any

from inlade.model.frozen import frozen
from inlade.model.options import DEFAULT_MEMORY
from inlade.model.schedule_times import Timing
from inlade.model.sources import Load
from inlade.model.urls import Access

DEFAULT_LEASE = 10.0  # seconds

SOURCE_PREFIX = "source:"  # source:NAME can be used wherever a plan's name can
STILL_RUNNING = "was still going on."  # ends the reason of a tick that was skipped for that


@frozen
class SqlHook:
    sql: str
    connection: str


PlanHook = Callable[..., Any] | SqlHook


@frozen
class Member:
    """An import, as one plan runs it."""

    name: str
    load: Load | None = None


@frozen
class Group:
    members: tuple[Member, ...]
    name: str = "1"
    is_atomic: bool = False


@frozen
class PlanDefinition:
    name: str
    groups: tuple[Group, ...]
    threads: int = 4
    timeout: float = 24 * 3600
    retries: int = 2
    exclusive: tuple[str, ...] = ()
    memory_limit: str = DEFAULT_MEMORY
    when: tuple[PlanHook, ...] = ()  # the conditions of its schedule and of the plan itself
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


@frozen
class Arrival:
    """A file that has arrived in a hot folder."""

    path: str  # from the project's folder, if it lies within that
    imports: tuple[str, ...]
    pattern: str
    grown_from: int | None = None  # the run that took the file before it had grown
    was_cut_in_line: bool = False  # in that run


@frozen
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
    prune_children: bool = False  # even without `prune`: the feed has only some documents, but each whole


class CatchUp(StrEnum):
    ONE = "one"
    ALL = "all"
    NONE = "none"


class Completion(StrEnum):
    """How a hot folder tells that the sender has finished writing a file."""

    SETTLED = "settled"
    MARKER = "marker"
    RENAMED = "renamed"


@frozen
class After:
    plan: str
    is_always: bool = False


@frozen
class Route:
    pattern: str
    imports: tuple[str, ...]
    priority: int = 0
    is_implied: bool = False  # by the `from` of its imports


@frozen
class Watch:
    folder: str  # an absolute path, or a public URL
    routes: tuple[Route, ...]
    completion: Completion = Completion.SETTLED
    marker: str = ".done"
    settle: float = 5
    wait: float = 600  # how long an unfinished file that no longer grows holds up later ones
    access: Access = field(default_factory=Access)

    @property
    def imports(self) -> set[str]:
        return {name for route in self.routes for name in route.imports}


@frozen
class Schedule:
    plan: str
    rule: Timing | After | Watch
    text: str  # the rule, in words
    timezone: str = "UTC"
    is_active: bool = True
    load: Load | None = None
    alias: str | None = None
    when: PlanHook | None = None
    run_as: str | None = None
    catch_up: CatchUp = CatchUp.ONE

    @property
    def key(self) -> str:
        """A schedule whose key changes counts as a new one."""
        alias = self.alias and f"alias {self.alias}"
        return ", ".join(filter(None, [f"{self.plan}: {self.text}", self.load, alias]))


@frozen
class Login:
    """The credentials of one identity on one connection."""

    user: str | None = None
    password: str | None = field(default=None, repr=False)
    role: str | None = None


class Occasion(StrEnum):
    FAILURE = "failure"
    REJECTS = "rejects"
    RECOVERY = "recovery"
    LATE = "late"
    TROUBLE = "trouble"  # a broken edit of the project, or a hot folder that needs a look


@frozen
class Webhook:
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


@frozen
class Email:
    server: str = field(repr=False)
    sender: str
    recipients: tuple[str, ...]
