"""Describes the project's plans, imports and tables, without revealing any SQL or connection address."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from inlade.errors import InladeError, NotFoundError
from inlade.model.child_imports import levels_of
from inlade.model.definitions import ImportDefinition, Mode
from inlade.model.plans import Watch
from inlade.model.results import Status
from inlade.model.sources import FeedDefinition, FileFeed, QueryFeed, SqlFeed, is_incremental
from inlade.plans.jobs import Edge, Kind
from inlade.project.definitions import ProjectExport, ProjectFile, Runnable
from inlade.project.paths import from_project
from inlade.project.wording import did_you_mean, quoted_name
from inlade.runs.open_rejects import incremental_imports
from inlade.state.schema import imports, runs
from inlade.tools.explain import explain
from inlade.web.services.actions import request_to_run, require_plan
from inlade.web.services.context import ConsoleContext
from inlade.web.services.overview import PlanState, plan_states
from inlade.web.services.run_list import IS_A_LOAD, RunSummary, is_own_run, summaries

_VOLUME_RUNS = 60


@dataclass(frozen=True)
class LastLoad:
    run: int
    status: Status
    finished_at: datetime


@dataclass(frozen=True)
class Writer:
    """An import, or an export."""

    name: str
    into: str  # CONNECTION.TABLE, a file or, for ImpEx, the connection
    feed: str
    mode: str
    key: list[str]  # if the project states it
    prunes: bool
    is_incremental: bool
    plans: list[str]
    defined_at: str
    last: LastLoad | None
    open_rejects: int | None  # according to the last run that counted them
    waits_for_files: bool = False  # its feed is a hot folder
    has_history: bool = False  # it keeps a row for each period
    part_of: str | None = None  # for a child: the top-level import, which is the one to run
    children: list["Writer"] = field(default_factory=list)  # of a top-level import: all its descendants


@dataclass(frozen=True)
class WrittenTable:
    name: str
    table: str  # without its connection
    writers: list[Writer]


def writers_of(console: ConsoleContext) -> list[Writer]:
    project = console.project
    is_done = (imports.c.name == sa.bindparam("name")) & imports.c.finished_at.is_not(None)
    latest = sa.select(imports.c.run).join(runs).where(is_done, IS_A_LOAD, is_own_run(project))
    latest = latest.order_by(imports.c.run.desc())
    query = sa.select(imports.c.run, imports.c.status, imports.c.finished_at).order_by(imports.c.position)
    query = query.where(is_done, imports.c.run == latest.limit(1).correlate(None).scalar_subquery())
    counted = sa.select(imports.c.open_rejects).join(runs).order_by(imports.c.run.desc()).limit(1)
    counted = counted.where(is_done, is_own_run(project), imports.c.open_rejects.is_not(None))
    with console.history.connect() as connection:
        counts = {name: connection.scalar(counted, {"name": name}) for name in incremental_imports(project)}
        last = {
            name: LastLoad(run, Status(status), at)
            for name in project.runnable
            for run, status, at in connection.execute(query, {"name": name})
        }
    return [
        _writer(project, entry, last.get(name), counts.get(name)) for name, entry in project.runnable.items()
    ]


def tables_of(console: ConsoleContext) -> list[WrittenTable]:
    tables: dict[str, WrittenTable] = {}
    for top in writers_of(console):
        if (entry := console.project.imports.get(top.name)) and not entry.impex:
            for writer, level in zip((top, *top.children), levels_of(entry.definition), strict=True):
                table = WrittenTable(writer.into, str(level.table), [])
                tables.setdefault(writer.into, table).writers.append(writer)
    return [tables[name] for name in sorted(tables)]


def table_named(console: ConsoleContext, name: str) -> WrittenTable:
    tables = {table.name: table for table in tables_of(console)}
    if name not in tables:
        raise NotFoundError(f"No import writes a table {quoted_name(name)}. {did_you_mean(name, tables)}")
    return tables[name]


def loads_of(console: ConsoleContext, table: WrittenTable, limit: int) -> list[RunSummary]:
    """Return the latest runs that wrote the table, each with only the imports that write it."""
    names = [writer.name for writer in table.writers]
    tops = {*names, *(writer.part_of for writer in table.writers if writer.part_of)}  # an undo records levels
    query = sa.select(imports.c.run).distinct().join(runs).where(~runs.c.dry_run)
    query = query.order_by(imports.c.run.desc()).limit(limit)
    with console.history.connect() as connection:
        numbers = {run for name in tops for run in connection.scalars(query.where(imports.c.name == name))}
    loads = summaries(console.history, limit, runs.c.number.in_(numbers))
    for run in loads:
        run.imports[:] = [result for result in run.imports if result.name in names]
    return loads


def _writer(project: ProjectFile, entry: Runnable, last: LastLoad | None, open_rejects: int | None) -> Writer:
    key: list[str] = []
    if isinstance(entry, ProjectExport):
        into, mode, prunes = from_project(project.folder, entry.file), "export", False
    elif entry.impex:
        into, mode, prunes = entry.connection, "impex", False
    else:
        definition = entry.definition
        into, mode = f"{entry.connection}.{definition.table}", definition.mode
        key, prunes = list(definition.key), bool(definition.prune)
    watches = (schedule.rule for schedule in project.schedules if isinstance(schedule.rule, Watch))
    routes = (route for watch in watches for route in watch.routes)
    writer = Writer(
        name=entry.name,
        into=into,
        feed=_describe_feed(project, entry.source),
        mode=mode,
        key=key,
        prunes=prunes,
        is_incremental=is_incremental(entry.source),
        plans=[name for name, plan in project.plans.items() if entry.name in plan.names],
        defined_at=str(entry.place),
        last=last,
        open_rejects=open_rejects,
        waits_for_files=any(route.is_implied and entry.name in route.imports for route in routes),
    )
    if isinstance(entry, ProjectExport) or entry.impex:
        return writer
    top, *below = levels_of(entry.definition)
    children = [_child_writer(writer, entry.connection, level) for level in below]
    return replace(writer, has_history=bool(top.history), children=children)


def _child_writer(top: Writer, connection: str, level: ImportDefinition) -> Writer:
    return replace(
        top,
        name=level.name,
        into=f"{connection}.{level.table}",
        mode=level.mode,
        key=list(level.key),
        prunes=bool(level.prune) or level.mode is Mode.REPLACE,
        open_rejects=None,
        has_history=bool(level.history),
        part_of=top.name,
    )


def _describe_feed(project: ProjectFile, feed: FeedDefinition) -> str:
    source = feed.source.name or feed.source.connection
    if isinstance(feed, FileFeed):
        return ", ".join(from_project(project.folder, path) for path in feed.paths)
    if isinstance(feed, QueryFeed):
        return "a query over " + " and ".join(_describe_feed(project, inner) for _, inner, _ in feed.feeds)
    if isinstance(feed, SqlFeed):
        return f"the table {feed.table} of {source}" if feed.table else f"a query on {source}"
    return "a Python function" + (f" of {source}" if source else "")


@dataclass(frozen=True)
class PlannedJob:
    name: str
    kind: Kind
    group: str | None
    imports: list[str]
    seconds: float | None  # in its latest runs
    is_critical: bool
    after: list[Edge]


@dataclass(frozen=True)
class Volume:
    """The rows of one run, over all its imports."""

    run: int
    started_at: datetime
    status: Status
    read: int
    written: int
    rejected: int


@dataclass(frozen=True, kw_only=True)
class PlanGraph(PlanState):
    volumes: list[Volume]  # the oldest first
    jobs: list[PlannedJob]
    children: list[str]
    problem: str | None  # why the order of the jobs cannot be worked out


def _volumes(console: ConsoleContext, name: str) -> list[Volume]:
    has_loaded = runs.c.finished_at.is_not(None) & (runs.c.status != Status.SKIPPED) & IS_A_LOAD
    latest = summaries(
        console.history, _VOLUME_RUNS, runs.c.name == name, has_loaded, is_own_run(console.project)
    )
    return [
        Volume(
            run.run,
            run.started_at,
            run.status,
            *(
                sum(getattr(result, count) for result in run.imports)
                for count in ("read", "written", "rejected")
            ),
        )
        for run in reversed(latest)
    ]


def graph_of(console: ConsoleContext, name: str) -> PlanGraph:
    require_plan(project := console.project, name)
    states = {plan.name: plan for plan in plan_states(console)}
    state: dict[str, Any] = vars(states.get(name) or PlanState(name, [], [], None, False, None, [])) | {
        "volumes": _volumes(console, name)
    }
    try:
        explanation = explain(project, console.history, request_to_run(project, name))
    except InladeError as error:
        return PlanGraph(**state, jobs=[], children=[], problem=str(error))
    critical = {job.name for job in explanation.critical_path}
    jobs = [
        PlannedJob(
            name=job.name,
            kind=job.kind,
            group=job.group,
            imports=list(dict.fromkeys(part.name for part in job.parts)),
            seconds=job.seconds if job.name in explanation.measured else None,
            is_critical=job.name in critical,
            after=list(job.after),
        )
        for job in explanation.jobs
    ]
    return PlanGraph(**state, jobs=jobs, children=explanation.children, problem=None)
