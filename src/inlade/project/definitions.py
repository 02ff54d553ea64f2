"""Defines what a project file holds, and the problems that reading it can find."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from fnmatch import fnmatchcase
from pathlib import Path

from inlade.errors import UsageError
from inlade.model.child_imports import levels_of
from inlade.model.definitions import Connection, Hooks, ImpexDefinition, ImportDefinition
from inlade.model.feeds import ReadOptions
from inlade.model.guards import Guard
from inlade.model.plans import DEFAULT_LEASE, After, Email, Login, Occasion, PlanDefinition, Schedule, Webhook
from inlade.model.sources import DEFAULT_RETENTION, Cursor, FeedDefinition, Source
from inlade.model.tables import TableName
from inlade.model.urls import Access
from inlade.project.hooks import HookReference
from inlade.project.wording import did_you_mean, quoted_name

Keys = tuple[str, ...]  # the path to a nested value; an item of a list has its index, as text

_MOST_PROBLEMS_SHOWN = 20


@dataclass(frozen=True, order=True)
class Place:
    file: str  # relative to the project's folder
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Problem:
    place: Place
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


def problems_text(subject: str, problems: Sequence[Problem], about_the_rest: str = "") -> str:
    if len(problems) == 1:
        return str(problems[0])
    lines = [f"The {subject} has {len(problems):,} problems:", *map(str, problems[:_MOST_PROBLEMS_SHOWN])]
    if (more := len(problems) - _MOST_PROBLEMS_SHOWN) > 0:
        lines.append(f"and {more:,} more{about_the_rest}.")
    return "\n  ".join(lines)


@dataclass(frozen=True)
class ProjectExport:
    name: str
    source: FeedDefinition
    read: ReadOptions
    file: str  # an absolute path, or a public URL
    access: Access
    hooks: Hooks
    tags: tuple[str, ...]
    order: int
    place: Place
    needs: tuple[str, ...] = ()
    timeout: float | None = None
    guards_off: frozenset[Guard] = frozenset()


@dataclass(frozen=True)
class ProjectImport:
    definition: ImportDefinition
    source: FeedDefinition
    connection: str
    tags: tuple[str, ...]
    order: int
    memory_limit: str | None
    place: Place
    places: Mapping[Keys, Place]
    needs: tuple[str, ...] = ()
    timeout: float | None = None
    impex: ImpexDefinition | None = None  # if set, the files say what is written, not `definition`

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def read(self) -> ReadOptions:
        return self.definition.read

    def place_of(self, *keys: str) -> Place:
        """Return the line of a nested key or, if the file lacks it, of the nearest enclosing key."""
        while keys and keys not in self.places:
            keys = keys[:-1]
        return self.places.get(keys, self.place)


Runnable = ProjectImport | ProjectExport


@dataclass(frozen=True)
class ProjectConnection:
    # By alias, and under None the connection's own. A problem stands for a URL whose variable is unset.
    urls: Mapping[str | None, str | Problem] = field(repr=False)
    ledger: TableName | None
    lock_timeout: float
    place: Place
    max_jobs: int | None = None

    @property
    def aliases(self) -> tuple[str, ...]:
        return tuple(alias for alias in self.urls if alias is not None)


@dataclass(frozen=True)
class Scheduling:
    """The schedules of a plan or a source, and when it counts as late."""

    schedules: tuple[Schedule, ...]
    late_after: float | None
    place: Place


@dataclass(frozen=True)
class Channel:
    """An entry of `notices`: where to send notices, and about what."""

    way: Webhook | Email | Problem  # a problem if a variable that it needs is unset
    occasions: frozenset[Occasion]
    plans: tuple[str, ...]  # patterns


@dataclass(frozen=True)
class ProjectFile:
    """A project as it was read. Entries that have a problem are left out."""

    folder: Path
    connections: Mapping[str, ProjectConnection]
    imports: Mapping[str, ProjectImport]
    problems: tuple[Problem, ...]
    faulty_connections: frozenset[str] = field(default=frozenset(), repr=False)
    sources: Mapping[str, Source] = field(default_factory=dict)
    source_places: Mapping[str, Place] = field(default_factory=dict)
    exports: Mapping[str, ProjectExport] = field(default_factory=dict)
    cursors: Mapping[FeedDefinition, Cursor] = field(default_factory=dict)  # by each feed without its cursor
    lake: str | None = field(default=None, repr=False)  # an absolute folder or a URL
    retention: timedelta = DEFAULT_RETENTION
    plans: Mapping[str, PlanDefinition] = field(default_factory=dict)
    state: str | None = field(default=None, repr=False)
    lease: float = DEFAULT_LEASE
    digest: str = field(default="", compare=False)  # of its files, and of the values of their variables
    hooks: frozenset[HookReference] = frozenset()
    duties: Mapping[str, Scheduling] = field(default_factory=dict)  # of each plan, and each source:NAME
    identities: Mapping[str, Mapping[str, Login | Problem]] = field(default_factory=dict)
    channels: Mapping[str, Channel] = field(default_factory=dict)
    warnings: tuple[Problem, ...] = field(default=(), compare=False)  # values that may be misread
    file_patterns: tuple[str, ...] = field(default=(), compare=False, repr=False)  # of the project's files
    file: Path | None = field(default=None, compare=False, repr=False)
    session_name: str | None = field(default=None, compare=False)  # set by a job, for all its connections

    @property
    def runnable(self) -> dict[str, Runnable]:
        return {**self.imports, **self.exports}

    @property
    def schedules(self) -> list[Schedule]:
        return [schedule for duty in self.duties.values() for schedule in duty.schedules]

    def children_of(self, plan: str, alias: str | None) -> list[Schedule]:
        """Return the schedules that follow a run of the plan under this alias.

        A run on a test database must not start one that its schedule sends to another database.
        """
        is_own = alias in self.own_aliases(plan)
        active = (
            schedule
            for schedule in self.schedules
            if schedule.is_active and (is_own or schedule.alias in (None, alias))
        )
        return [
            schedule for schedule in active if isinstance(schedule.rule, After) and schedule.rule.plan == plan
        ]

    def own_aliases(self, plan: str) -> set[str | None]:
        """Return the aliases whose runs show the plan's health: just None, unless all schedules have one."""
        schedules = self.duties[plan].schedules if plan in self.duties else ()
        aliases: set[str | None] = set()
        for schedule in schedules:
            parent = schedule.rule.plan if isinstance(schedule.rule, After) else None
            inherits = schedule.is_active and not schedule.alias and not self.problems  # there is no cycle
            aliases |= self.own_aliases(parent) if parent and inherits else {schedule.alias}
        return aliases if aliases and None not in aliases else {None}

    def audience(self, occasion: Occasion, *plans: str) -> tuple[str, ...]:
        """Return the channels to notify. With no plan named, the occasion concerns all plans."""
        return tuple(
            name
            for name, channel in self.channels.items()
            if occasion in channel.occasions
            and (not plans or any(fnmatchcase(plan, pattern) for plan in plans for pattern in channel.plans))
        )

    @property
    def unset_urls(self) -> tuple[Problem, ...]:
        """The URLs whose variables are unset. Only a run that needs one fails, so they are no `problems`."""
        urls = (url for connection in self.connections.values() for url in connection.urls.values())
        return tuple(url for url in urls if isinstance(url, Problem))

    def raise_for_problems(self) -> None:
        if self.problems:
            raise UsageError(problems_text("project", self.problems, ", which `inlade check` lists"))

    def urls(self, alias: str | None) -> dict[str, str]:
        """Each connection's URL under the alias, where it has one."""
        urls = {name: connection.urls.get(alias) for name, connection in self.connections.items()}
        return {name: url for name, url in urls.items() if isinstance(url, str)}

    def reading_alias(self, name: str, alias: str | None) -> str | None:
        """A connection that lacks the alias may still be read, at its own URL."""
        return alias if name in self.connections and alias in self.connections[name].aliases else None

    def connection_to_read(self, name: str, alias: str | None) -> Connection:
        return self.connection(name, self.reading_alias(name, alias))

    def connection(self, name: str, alias: str | None = None) -> Connection:
        if name in self.faulty_connections:
            raise UsageError(
                f"The connection {quoted_name(name)} cannot be used until its definition is mended."
            )
        if name not in self.connections:
            raise UsageError(
                f"The project has no connection {quoted_name(name)}. {did_you_mean(name, self.connections)}"
            )
        connection = self.connections[name]
        if alias is not None and alias not in connection.aliases:
            what_to_try = (
                did_you_mean(alias, connection.aliases) if connection.aliases else "Add it under `aliases`."
            )
            raise UsageError(
                f"{connection.place}: The connection {name} has no alias {quoted_name(alias)}. {what_to_try}"
            )
        url = connection.urls[alias]
        if isinstance(url, Problem):
            raise UsageError(str(url))
        return Connection(url, name, connection.ledger, connection.lock_timeout, self.session_name)


def owners_of_children(imports: Iterable[ProjectImport]) -> dict[str, ProjectImport]:
    """Map the name of each child, such as `orders.lines`, to its import."""
    return {level.name: entry for entry in imports for level in levels_of(entry.definition) if level.link}


def selected_names(selector: str, entries: Mapping[str, Runnable]) -> list[str]:
    """Return the names that a name, pattern or tag selects, in the order of the file."""
    if selector in entries:
        return [selector]
    tag = selector.removeprefix("tag:") if selector.startswith("tag:") else None
    return [name for name, entry in entries.items() if tag in entry.tags or fnmatchcase(name, selector)]


def selectors(entries: Mapping[str, Runnable]) -> list[str]:
    return [*entries, *sorted({f"tag:{tag}" for entry in entries.values() for tag in entry.tags})]


def needed_by(entry: Runnable, entries: Mapping[str, Runnable]) -> tuple[str, ...]:
    """Return the entries that `needs` selects. A tag or pattern does not select the entry itself."""
    names = (
        name
        for need in entry.needs
        for name in selected_names(need, entries)
        if name != entry.name or name == need
    )
    return tuple(dict.fromkeys(names))
