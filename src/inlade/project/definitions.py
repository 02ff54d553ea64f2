"""What a project file defines, and what is wrong with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from fnmatch import fnmatchcase
from pathlib import Path

from inlade.errors import UsageError
from inlade.model.definitions import Connection, Hooks, ImpexDefinition, ImportDefinition
from inlade.model.feeds import ReadOptions
from inlade.model.guards import Guard
from inlade.model.plans import DEFAULT_LEASE, After, Email, Login, Occasion, PlanDefinition, Schedule, Webhook
from inlade.model.sources import DEFAULT_RETENTION, Cursor, FeedDefinition, Source
from inlade.model.tables import TableName
from inlade.project.hooks import HookReference
from inlade.project.wording import advice, named

Keys = tuple[str, ...]  # the way to a nested value; an item of a list has its index, as text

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


@dataclass(frozen=True)
class ProjectExport:
    name: str
    source: FeedDefinition
    read: ReadOptions
    file: Path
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
    impex: ImpexDefinition | None = (
        None  # with these, the files say what is written, and `definition` does not
    )

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def read(self) -> ReadOptions:
        return self.definition.read

    def place_of(self, *keys: str) -> Place:
        """The line of a nested key or, if the file does not have it, of the nearest one that holds it."""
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
class Duty:
    """What workers do for a plan or a source without being asked."""

    schedules: tuple[Schedule, ...]
    late_after: float | None
    place: Place


@dataclass(frozen=True)
class Channel:
    way: Webhook | Email | Problem  # a problem stands for one whose variable is unset
    occasions: frozenset[Occasion]
    plans: tuple[str, ...]  # patterns


@dataclass(frozen=True)
class ProjectFile:
    """Holds only the entries that have no problem of their own."""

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
    duties: Mapping[str, Duty] = field(default_factory=dict)  # of each plan, and each source:NAME
    identities: Mapping[str, Mapping[str, Login | Problem]] = field(default_factory=dict)
    channels: Mapping[str, Channel] = field(default_factory=dict)
    warnings: tuple[Problem, ...] = field(default=(), compare=False)  # what may not be meant as it is read
    file_patterns: tuple[str, ...] = field(default=(), compare=False, repr=False)  # those it is read from
    file: Path | None = field(default=None, compare=False, repr=False)
    session_name: str | None = field(default=None, compare=False)  # set by a job, for all its connections

    @property
    def runnable(self) -> dict[str, Runnable]:
        return {**self.imports, **self.exports}

    @property
    def schedules(self) -> list[Schedule]:
        return [each for duty in self.duties.values() for each in duty.schedules]

    def children_of(self, plan: str, alias: str | None) -> list[Schedule]:
        """A run on a test database must not start one that its schedule sends to another database."""
        is_own = alias in self.own_aliases(plan)
        active = (
            each for each in self.schedules if each.is_active and (is_own or each.alias in (None, alias))
        )
        return [each for each in active if isinstance(each.rule, After) and each.rule.plan == plan]

    def own_aliases(self, plan: str) -> set[str | None]:
        """Those whose runs say how the plan is doing: none, unless all its schedules have one."""
        schedules = self.duties[plan].schedules if plan in self.duties else ()
        aliases: set[str | None] = set()
        for schedule in schedules:
            parent = schedule.rule.plan if isinstance(schedule.rule, After) else None
            inherits = schedule.is_active and not schedule.alias and not self.problems  # there is no cycle
            aliases |= self.own_aliases(parent) if parent and inherits else {schedule.alias}
        return aliases if aliases and None not in aliases else {None}

    def audience(self, occasion: Occasion, *plans: str) -> tuple[str, ...]:
        """The channels to tell. With no plan named, it concerns them all."""
        return tuple(
            name
            for name, each in self.channels.items()
            if occasion in each.occasions
            and (not plans or any(fnmatchcase(plan, pattern) for plan in plans for pattern in each.plans))
        )

    @property
    def unset_urls(self) -> tuple[Problem, ...]:
        """These are not among `problems`, as they matter only to a run that needs the URL."""
        urls = (url for connection in self.connections.values() for url in connection.urls.values())
        return tuple(url for url in urls if isinstance(url, Problem))

    def raise_for_problems(self) -> None:
        count = len(self.problems)
        if count == 1:
            raise UsageError(str(self.problems[0]))
        if count:
            lines = [str(problem) for problem in self.problems[:_MOST_PROBLEMS_SHOWN]]
            if count > len(lines):
                lines.append(f"and {count - len(lines):,} more, which `inlade check` lists.")
            raise UsageError("\n  ".join([f"The project has {count:,} problems:", *lines]))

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
            raise UsageError(f"The connection {named(name)} cannot be used until its definition is mended.")
        if name not in self.connections:
            raise UsageError(f"The project has no connection {named(name)}. {advice(name, self.connections)}")
        found = self.connections[name]
        if alias is not None and alias not in found.aliases:
            what_to_try = advice(alias, found.aliases) if found.aliases else "Add it under `aliases`."
            raise UsageError(
                f"{found.place}: The connection {name} has no alias {named(alias)}. {what_to_try}"
            )
        url = found.urls[alias]
        if isinstance(url, Problem):
            raise UsageError(str(url))
        return Connection(url, name, found.ledger, found.lock_timeout, self.session_name)


def meant_by(selector: str, entries: Mapping[str, Runnable]) -> list[str]:
    """In the order of the file."""
    if selector in entries:
        return [selector]
    tag = selector.removeprefix("tag:") if selector.startswith("tag:") else None
    return [name for name, each in entries.items() if tag in each.tags or fnmatchcase(name, selector)]


def selectors(entries: Mapping[str, Runnable]) -> list[str]:
    return [*entries, *sorted({f"tag:{tag}" for each in entries.values() for tag in each.tags})]


def needed_by(entry: Runnable, entries: Mapping[str, Runnable]) -> tuple[str, ...]:
    """A tag may also mean the import itself."""
    names = (
        name for need in entry.needs for name in meant_by(need, entries) if name != entry.name or name == need
    )
    return tuple(dict.fromkeys(names))
