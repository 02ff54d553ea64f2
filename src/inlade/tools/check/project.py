"""Checks a project as a whole: its files, connections and plans, and tables that several imports write."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

from inlade.errors import InladeError, UsageError
from inlade.loading import hooks
from inlade.loading.context import Database
from inlade.mapping.names import listed
from inlade.messages import for_project
from inlade.model.definitions import Mode
from inlade.model.guards import Guard
from inlade.model.plans import PlanDefinition, Request, Schedule, SqlHook, Watch
from inlade.model.sources import Load, Source, inputs_of, is_incremental
from inlade.project.definitions import Place, Problem, ProjectFile
from inlade.project.reader import read_project
from inlade.project.run_requests import plan_for, request_for, written_urls
from inlade.project.sections.identities import as_identity
from inlade.runs.home import home_of
from inlade.runs.planner import plan_jobs, resolve_hooks
from inlade.sources.sql import SqlSource, open_source
from inlade.state.database import is_up_to_date
from inlade.targets.connect import address_of, connect, for_libpq, sqlite_path
from inlade.tools.check.feeds import NoFeedError, layouts_of
from inlade.tools.check.findings import Finding, Report, Severity
from inlade.tools.check.imports import ImportCheck, check_baseline
from inlade.workers.job_store import autocommit
from inlade.workers.pauses import pause_warnings


def check_project(path: Path, alias: str | None = None) -> Report:
    """`path` is the project's file. Hooks' modules are imported, but no hook is called."""
    project = read_project(path)
    findings = [Finding("error", problem.place, problem.message) for problem in project.problems]
    findings += [Finding("warning", problem.place, problem.message) for problem in project.warnings]
    with ExitStack() as stack:
        databases = _connect(project, alias, stack, findings)
        sources = _open_sources(project, alias, stack, findings)
        findings += _check_exports(project, sources)
        findings += _check_impex(project, databases)
        plain = (entry for entry in project.imports.values() if not entry.impex)
        checks = [ImportCheck(entry, databases.get(entry.connection)) for entry in plain]
        for check in checks:
            # As in a run, the imports of one feed together say which line holds the headers.
            sharing = [other for other in checks if other.subject.source == check.subject.source]
            check.run([other.header_test() for other in sharing], sources)
            findings += check.findings()
            findings += check_baseline(project, check)
        findings += _shared_tables(checks)
        findings += _check_state(project, Place(path.name, 1))
        if not any(finding.severity == "error" for finding in findings):
            findings += _check_plans(project, alias)
    findings.sort(key=lambda finding: (finding.place.file != path.name, finding.place))
    spelt = (replace(finding, message=for_project(finding.message)) for finding in findings)
    return Report(tuple(project.runnable), tuple(dict.fromkeys(spelt)))


def _connect(
    project: ProjectFile, alias: str | None, stack: ExitStack, findings: list[Finding]
) -> dict[str, Database]:
    """The databases that answer. A fault is an error only where a run under this alias would meet it."""
    used = {entry.connection for entry in project.imports.values()}
    read = _read_connections(project)
    databases = {}
    for name, connection in project.connections.items():
        severity: Severity = "error" if name in used or name in read else "warning"
        for url_alias, url in connection.urls.items():
            if isinstance(url, Problem):
                url_severity: Severity = severity if url_alias == alias else "warning"
                findings.append(Finding(url_severity, url.place, url.message))
        chosen = connection.urls.get(alias)
        if isinstance(chosen, Problem):
            continue
        try:
            # One that only hooks use may be of any kind.
            if name in used or (name not in read and chosen and (sqlite_path(chosen) or address_of(chosen))):
                database = stack.enter_context(closing(Database(project.connection(name, alias))))
                database.target.table_names()
                databases[name] = database
        except InladeError as error:
            message = for_project(str(error)).removeprefix(f"{connection.place}: ")
            findings.append(Finding(severity, connection.place, message))
    return databases


def _read_connections(project: ProjectFile) -> dict[str, Source]:
    entries = project.runnable.values()
    sources = [feed.source for entry in entries for feed, _ in inputs_of(entry.source, entry.read)]
    return {
        source.connection: source for source in (*sources, *project.sources.values()) if source.connection
    }


def _open_sources(
    project: ProjectFile, alias: str | None, stack: ExitStack, findings: list[Finding]
) -> dict[str, SqlSource]:
    opened = {}
    for name, source in _read_connections(project).items():
        if (declared := project.connections.get(name)) is None:
            continue
        try:
            url = project.connection_to_read(name, alias).url
            opened[name] = stack.enter_context(open_source(url, connect_timeout=source.connect_timeout))
        except InladeError as error:
            reported = (finding.place for finding in findings if finding.severity == "error")
            if declared.place not in reported:
                findings.append(Finding("error", declared.place, str(error)))
    for name, source in project.sources.items():
        for pattern in source.tables if source.connection in opened else ():
            try:
                opened[str(source.connection)].matching(pattern)
            except InladeError as error:
                findings.append(Finding("error", project.source_places[name], str(error)))
    return opened


def _check_exports(project: ProjectFile, sources: Mapping[str, SqlSource]) -> Iterator[Finding]:
    for export in project.exports.values():
        try:
            hooks.resolve_all(export.hooks)
            list(layouts_of(export.source, export.read, lambda _: False, sources))
        except NoFeedError as absence:
            yield Finding("warning", export.place, str(absence), export.name)
        except InladeError as error:
            yield Finding("error", export.place, str(error), export.name)


def _check_impex(project: ProjectFile, databases: Mapping[str, Database]) -> Iterator[Finding]:
    for entry in project.imports.values():
        if entry.impex:
            from inlade.tools.check.impex import check_impex

            yield from check_impex(entry, entry.impex, databases.get(entry.connection))


def _check_state(project: ProjectFile, place: Place) -> Iterator[Finding]:
    try:
        if project.state:
            connect(project.state, 1).close()
    except InladeError as error:
        yield Finding("error", place, f"The `state` cannot be used. {error}")


def _check_plans(project: ProjectFile, alias: str | None) -> Iterator[Finding]:
    for name, duty in project.duties.items():
        request = Request((name,), alias)
        try:
            resolve_hooks(plan := plan_for(project, request))
            plan_jobs(project, plan, request, {})
            _refuse_appending_again(project, plan)
        except InladeError as error:
            yield Finding("error", duty.place, f"The plan {name}: " + str(error))
        for schedule in (schedule for schedule in duty.schedules if schedule.is_active):
            try:
                _try_schedule(project, schedule)
            except InladeError as error:
                yield Finding("error", duty.place, f"The schedule {schedule.key}: " + str(error))
    for channel in project.channels.values():
        if isinstance(channel.way, Problem):
            yield Finding("warning", channel.way.place, channel.way.message)


def _try_schedule(project: ProjectFile, schedule: Schedule) -> None:
    plan = plan_for(project, request_for(schedule))
    if schedule.load:
        fed_by_folder = schedule.rule.imports if isinstance(schedule.rule, Watch) else ()
        _refuse_appending_again(project, plan, fed_by_folder)
    for hook in (hook for hook in plan.when if not isinstance(hook, SqlHook)):
        hooks.resolved(hook)
    if schedule.run_as:
        for url in written_urls(as_identity(project, schedule.run_as), plan, schedule.alias):
            connect(url, 1).close()


def _refuse_appending_again(
    project: ProjectFile, plan: PlanDefinition, fed_by_folder: Collection[str] = ()
) -> None:
    """The imports in `fed_by_folder` read a hot folder's file in place of their own feed."""
    for member in (member for group in plan.groups for member in group.members):
        entry = project.imports.get(member.name)
        if not entry or member.name in fed_by_folder or member.load not in (Load.FULL, Load.STAGED):
            continue
        definition = entry.definition
        if (
            definition.mode is Mode.APPEND
            and is_incremental(entry.source)
            and Guard.REPEAT not in definition.guards_off
        ):
            raise UsageError(
                f"{member.name} appends incrementally, so `load: {member.load}` would add its rows again. "
                "Remove that, or put the import into a plan without it."
            )


def _shared_tables(checks: Sequence[ImportCheck]) -> Iterator[Finding]:
    writers = defaultdict(list)
    for check in (level for top in checks for level in top.levels()):
        # Two connections may lead to one database.
        address = check.database.target.address if check.database else check.subject.connection
        writers[address, check.table.name if check.table else check.definition.table].append(check)
    for (_, table), levels in writers.items():
        for check in levels:
            entry, definition = check.subject, check.definition
            others = [other.definition.name for other in levels if other.subject is not entry]
            if not others or definition.link:  # a child removes rows only within its parents
                continue
            loss = f"would remove the rows that other imports write to {table}: {listed(others)}."
            if definition.mode is Mode.REPLACE:
                message = f"Replacing {loss} Load it by key, and prune with a `scope`."
                yield Finding("error", entry.place_of("mode"), message, definition.name)
            elif definition.prune and not (definition.prune.scope or definition.prune.within):
                message = f"Pruning {loss} Say which rows are this import's, with `scope` or `within`."
                yield Finding("error", entry.place_of("prune"), message, definition.name)


def check_pauses(path: Path) -> list[Finding]:
    """Warn of paused plans that were renamed or removed. A shared state is never created or migrated."""
    project, start = read_project(path), Place(path.name, 1)
    # Another check reports a wrong `state`.
    with suppress(InladeError), home_of(project).history() as history:
        if history.exists() and (not project.state or is_up_to_date(for_libpq(project.state))):
            with autocommit(history) as store:
                return [
                    Finding("warning", project.duties[plan].place if plan else start, text)
                    for plan, text in pause_warnings(store, project)
                ]
    return []
