"""Plans a run's jobs, asking the databases how its imports depend on each other."""

from collections.abc import Iterator, Mapping
from contextlib import closing, nullcontext
from fnmatch import fnmatchcase
from functools import cache
from typing import TYPE_CHECKING

from inlade.errors import InladeError, TransientError, UsageError
from inlade.loading import hooks
from inlade.loading.context import Database
from inlade.messages import for_project
from inlade.model.plans import Member, PlanDefinition, Request, SqlHook
from inlade.model.sources import FileFeed, Load, SqlFeed, inputs_of
from inlade.model.tables import Place, TableName
from inlade.plans.builder import jobs_of, jobs_of_source
from inlade.plans.graph import Extraction, Node, Reference
from inlade.plans.jobs import Job
from inlade.project.definitions import ProjectExport, ProjectFile, ProjectImport, Runnable, needed_by
from inlade.project.run_requests import override_files, picks_each
from inlade.runs.assembler import Databases, feed_of, under_alias
from inlade.runs.lakes import name_in_lake
from inlade.runs.referenced_tables import Tables
from inlade.targets.connect import database_identity, dialect_of

if TYPE_CHECKING:
    from inlade.impex.interpreter.script import Script

_FILES = "files"  # stands for a database, in the place that an export writes


def resolve_hooks(plan: PlanDefinition) -> None:
    """Raise if one of the plan's hooks cannot be imported."""
    for hook in plan.hooks:
        if not isinstance(hook, SqlHook):
            hooks.resolved(hook)


def plan_jobs(
    project: ProjectFile,
    plan: PlanDefinition,
    request: Request,
    seconds: Mapping[str, float],
    raises_outages: bool = False,
    databases: Databases | None = None,
) -> list[Job]:
    """Return the plan's jobs, running none of the project's code.

    If a database does not answer, its imports are planned to fail. With `raises_outages` the error is raised
    instead, so that the caller can try again.
    """
    limits = job_limits(project)
    if plan.source:
        return jobs_of_source(plan, project.sources[plan.source], limits)
    with nullcontext(databases) if databases else closing(Databases(project, request.alias)) as opened:
        nodes = DependencyFinder(project, plan, request, opened, raises_outages).nodes()
    return jobs_of(plan, nodes, limits, seconds)


def job_limits(project: ProjectFile) -> dict[str, int]:
    return {
        name: connection.max_jobs for name, connection in project.connections.items() if connection.max_jobs
    }


class DependencyFinder:
    """Finds what each import of a plan writes, refers to and reads, as the nodes of the plan's graph."""

    def __init__(
        self,
        project: ProjectFile,
        plan: PlanDefinition,
        request: Request,
        databases: Databases,
        raises_outages: bool,
    ) -> None:
        self._project = project
        self._plan = plan
        self._request = request
        self._entries = project.runnable
        self._is_by_name = plan.name not in project.duties
        self._databases: dict[str, Database] = {}  # by their places
        self._faults: dict[str, str] = {}
        self._functions_in = cache(lambda place: self._databases[place].target.function_names())
        self._places: dict[str, str] = {}  # of the connections that are written to
        for name in dict.fromkeys(project.imports[n].connection for n in plan.names if n in project.imports):
            database = databases.of(name)
            place = self._places[name] = database_identity(database.connection.url)
            try:
                database.target.table_names()
                self._databases.setdefault(place, database)
            except InladeError as error:
                is_wrong_usage = self._is_by_name and isinstance(error, UsageError)
                if is_wrong_usage or (raises_outages and isinstance(error, TransientError)):
                    raise
                self._faults[name] = for_project(str(error))
        self._scripts = {
            name: script for name in plan.names if (script := self._script_of(self._entries[name]))
        }
        self._writes = {name: self._written_by(self._entries[name]) for name in plan.names}
        self._children = {
            name: self._tables(self._places[entry.connection]).children(entry.definition)
            for name in plan.names
            if (entry := project.imports.get(name))
        }
        self._written = [place for places in self._writes.values() for place in places]
        self._written += [place for children in self._children.values() for _, place in children]

    def nodes(self) -> list[Node]:
        return [
            self._node(member, number)
            for number, group in enumerate(self._plan.groups)
            for member in group.members
        ]

    def _node(self, member: Member, group: int) -> Node:
        entry = self._entries[member.name]
        has_named_files = bool(override_files(self._project, self._request, entry.name))
        readings = [] if has_named_files or len(self._writes) == 1 else list(self._readings(entry))
        is_derived = any(reading.place in self._written for reading in readings)
        if is_derived and self._is_by_name and self._request.atomic and isinstance(entry, ProjectImport):
            raise UsageError(
                f"{entry.name} reads what the run writes, and would not see the rows of an open transaction. "
                "Run it after the others, without --atomic."
            )
        needs = tuple(name for name in needed_by(entry, self._entries) if name in self._writes)
        before = entry.hooks.before if isinstance(entry, ProjectExport) else entry.definition.hooks.before
        imported = entry if isinstance(entry, ProjectImport) else None
        return Node(
            name=entry.name,
            group=group,
            writes=self._writes[entry.name][0],
            mode=imported.definition.mode if imported else None,
            connection=imported.connection if imported else None,
            references=(*(self._references(imported) if imported else ()), *readings),
            needs=needs,
            prunes=bool(imported and imported.definition.prune and self._request.prune),
            load=member.load,
            extractions=()
            if has_named_files or (imported and imported.impex)
            else tuple(self._extractions(entry, member.load)),
            is_extracted_ahead=not (is_derived or before or needs or picks_each(entry, self._request)),
            fault=self._faults.get(imported.connection) if imported else None,
            also_writes=self._writes[entry.name][1:],
            children=self._children.get(entry.name, ()),
        )

    def _script_of(self, entry: Runnable) -> "Script | None":
        if not isinstance(entry, ProjectImport) or not entry.impex or entry.connection in self._faults:
            return None
        from inlade.runs.impex_scripts import script_for_planning

        files = feed_of(self._project, self._request, entry)
        return script_for_planning(
            entry.impex, entry.read, files, self._databases[self._places[entry.connection]]
        )

    def _written_by(self, entry: Runnable) -> tuple[Place, ...]:
        if isinstance(entry, ProjectExport):
            return ((_FILES, TableName(entry.file)),)
        database, script = self._places[entry.connection], self._scripts.get(entry.name)
        if script and script.tables:
            return tuple(dict.fromkeys((database, table.name) for table in (*script.tables, *script.written)))
        return (self._tables(database).place(entry.definition.table),)

    def _tables(self, database: str) -> Tables:
        return Tables(database, self._databases[database].catalog if database in self._databases else None)

    def _references(self, entry: ProjectImport) -> Iterator[Reference]:
        database = self._places[entry.connection]
        if script := self._scripts.get(entry.name):
            for table in script.read:
                yield Reference(
                    (database, table.name), f"its lines refer to {table.name}", cost_of_breaking=1
                )
        else:
            yield from self._tables(database).references(
                entry.definition, not picks_each(entry, self._request)
            )

    def _readings(self, entry: Runnable) -> Iterator[Reference]:
        for feed, _ in inputs_of(entry.source, entry.read):
            if feed.source.is_scheduled:
                continue
            if isinstance(feed, FileFeed):
                for kind, file in self._written:
                    if kind == _FILES and any(
                        file.name == path or fnmatchcase(file.name, path) for path in feed.paths
                    ):
                        yield Reference((kind, file), "it reads the exported file", is_reading=True)
            elif isinstance(feed, SqlFeed):
                url = self._project.connection_to_read(str(feed.source.connection), self._request.alias).url
                if (database := database_identity(url)) in self._places.values():
                    yield from self._queried(feed, database, dialect_of(url))

    def _queried(self, feed: SqlFeed, database: str, dialect: str) -> Iterator[Reference]:
        from inlade.plans.sql_tables import calls_any, tables_in  # sqlglot is slow to load

        target = self._databases[database].target if database in self._databases else None
        queries, seen = [] if feed.table else [str(feed.query)], set()

        def through_views(names: list[TableName], way: str) -> Iterator[Reference]:
            for name in (name for name in names if name not in seen):
                seen.add(name)
                lower = TableName(name.name.lower(), name.schema and name.schema.lower())
                if query := target and (target.view_query(name) or target.view_query(lower)):
                    queries.append(query)
                    yield from through_views(tables_in(query, dialect), way or f", through the view {name}")
                    continue
                yield Reference(self._tables(database).place(name), f"it reads {name}{way}", is_reading=True)
                for other in target.relatives(name) if target else ():
                    reason = f"it reads {name}{way}, which shares rows with {other}"
                    yield Reference((database, other), reason, is_reading=True)

        yield from through_views([feed.table] if feed.table else tables_in(queries[0], dialect), "")
        if target and queries and calls_any("\n".join(queries), self._functions_in(database)):
            for place in dict.fromkeys(place for place in self._written if place[0] == database):
                reason = f"a function in its query may read {place[1]}"
                yield Reference(place, reason, is_reading=True, cost_of_breaking=0, blocks=False)

    def _extractions(self, entry: Runnable, load: Load | None) -> Iterator[Extraction]:
        feeds = inputs_of(under_alias(entry.source, self._project, self._request.alias), entry.read)
        has_timeout = isinstance(entry, ProjectImport) and entry.timeout  # it covers only its own job
        for feed, read in () if load is Load.STAGED else feeds:
            if not (source := feed.source).is_scheduled:
                name = name_in_lake(self._project, feed, read, self._request.alias)
                # A plan loads one table while it extracts the next, unless a source names both.
                shares = (
                    self._is_by_name and isinstance(feed, SqlFeed) and not source.name and not has_timeout
                )
                yield Extraction(
                    name, source.name, source.connection, source.threads, isinstance(feed, FileFeed), shares
                )
