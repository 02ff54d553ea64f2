"""Turns a request to run into a plan: one of the project's, or one made of the named imports."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from inlade.errors import UsageError
from inlade.model.child_imports import levels_of
from inlade.model.definitions import ColumnRule, ImportDefinition
from inlade.model.plans import SOURCE_PREFIX, Group, Member, PlanDefinition, Request, Schedule, SqlHook, Watch
from inlade.model.results import ImportResult, ResultOfTables, Status
from inlade.model.serialization import to_plain
from inlade.model.sources import FileFeed, Load, has_cursor, is_incremental
from inlade.model.urls import Access, is_url
from inlade.project.definitions import (
    ProjectFile,
    ProjectImport,
    Runnable,
    owners_of_children,
    selected_names,
    selectors,
)
from inlade.project.paths import within
from inlade.project.sections.identities import as_identity
from inlade.project.wording import did_you_mean
from inlade.targets.connect import sqlite_path

_MOST_NAMES_SHOWN = 12


def plan_for(project: ProjectFile, request: Request) -> PlanDefinition:
    plan = _named_plan(project, request)
    schedule = next((schedule for schedule in project.schedules if schedule.key == request.schedule), None)
    watch = schedule.rule if schedule and isinstance(schedule.rule, Watch) else None
    left_out = watch.imports - set(request.arrival.imports) if watch and request.arrival else set()
    if request.atomic and len(plan.groups) > 1:
        raise UsageError(f"{plan.name} has several groups, which commit apart. Mark each as `atomic`.")
    load = _load_type(project, plan, request)
    groups = []
    for group in plan.groups:
        kept = (member for member in group.members if member.name not in left_out)
        members = tuple(Member(member.name, load or member.load) for member in kept)
        if members or not left_out:
            groups.append(Group(members, group.name, group.is_atomic or request.atomic))
    when = (schedule.when, *plan.when) if schedule and schedule.when else plan.when
    plan = replace(plan, groups=tuple(groups), when=when)
    _check_staged(project, plan)
    if not request.prune and not request.schedule:  # a run that nobody waits for fails in that import
        _refuse_replacing(project, plan)
    _check_connections(as_identity(project, request.run_as), plan, request)
    return plan


def request_for(schedule: Schedule, parent: Request | None = None) -> Request:
    inherited = parent or Request(())
    return Request(
        (schedule.plan,),
        schedule.alias or inherited.alias,
        prune=inherited.prune or bool(inherited.arrival),
        load=schedule.load,
        run_as=schedule.run_as or inherited.run_as,
        schedule=schedule.key,
    )


def override_files(project: ProjectFile, request: Request, name: str) -> tuple[str, ...]:
    """Return the files that the request loads in place of the import's own feed."""
    if request.arrival and name in request.arrival.imports:
        return (within(project.folder, request.arrival.path),)
    return request.files


def access_for_override_files(project: ProjectFile, request: Request, entry: Runnable) -> Access:
    """Return the credentials for those files: the hot folder's, or those of a source on their server."""
    if request.arrival:
        watches = (schedule.rule for schedule in project.schedules if isinstance(schedule.rule, Watch))
        folder = request.arrival.path.rsplit("/", 2)[0]
        return next((watch.access for watch in watches if watch.folder == folder), Access())
    sources = [entry.source.source] if isinstance(entry.source, FileFeed) else []
    accesses = (source.access for source in (*sources, *project.sources.values()))
    urls = list(filter(is_url, request.files))
    return next((access for access in accesses if all(map(access.reaches, urls))), Access())


def details_of(path: Path, project: ProjectFile, plan: PlanDefinition, request: Request) -> dict[str, Any]:
    """Return what the history keeps with each import, for an undo or a resume."""
    exports = [name for name in plan.names if name in project.exports]
    return {"project": str(path), "alias": request.alias, "exports": exports, "request": to_plain(request)}


def written_urls(project: ProjectFile, plan: PlanDefinition, alias: str | None) -> set[str]:
    names = {project.imports[name].connection for name in plan.names if name in project.imports}
    return {project.connection(name, alias).url for name in names}


def picks_each(entry: Runnable, request: Request) -> bool:
    """Whether files are picked before the import is built. The newest is, if its name gives a value."""
    feed = entry.source
    is_given = request.files or (request.arrival and entry.name in request.arrival.imports)
    if not isinstance(feed, FileFeed) or is_given:
        return False
    if feed.pick == "newest" and not feed.is_incremental and isinstance(entry, ProjectImport):
        return _reads_file_name(entry.definition)
    return feed.pick == "each"


def _reads_file_name(definition: ImportDefinition) -> bool:
    def reads(rule: ColumnRule) -> bool:
        inner = [*dict(rule.lookup.by).values(), *rule.lookup.on_create.values()] if rule.lookup else []
        return bool(rule.name_part) or any(map(reads, inner))

    return any(map(reads, definition.columns.values())) or any(map(_reads_file_name, definition.children))


def pending_results(project: ProjectFile, plan: PlanDefinition) -> list[ImportResult]:
    return [_pending_result(project.runnable[name]) for name in plan.names]


def _pending_result(entry: Runnable) -> ImportResult:
    if not isinstance(entry, ProjectImport):
        return ImportResult(entry.name, entry.file, Status.PENDING)
    levels = tuple(
        ImportResult(level.name, str(level.table), Status.PENDING) for level in levels_of(entry.definition)
    )
    return ResultOfTables(**vars(levels[0]), tables=levels, has_children=True) if levels[1:] else levels[0]


def _named_plan(project: ProjectFile, request: Request) -> PlanDefinition:
    for name in (name for name in request.names if name in project.duties):
        if len(request.names) > 1:
            raise UsageError(f"{name} is a plan. Run it alone, or put the others in it.")
        if request.files:
            raise UsageError(f"--from gives one import another file, and {name} is a plan.")
        if name in project.plans:
            return project.plans[name]
        if request.load == Load.STAGED or request.version:
            raise UsageError(f"{name} is an extract, which is full or incremental.")
        return PlanDefinition(name, (), source=name.removeprefix(SOURCE_PREFIX))
    return _of_imports(project, request.names)


def _of_imports(project: ProjectFile, names: tuple[str, ...]) -> PlanDefinition:
    entries, chosen = project.runnable, set()
    for name in names:
        if not (matches := selected_names(name, entries)):
            if owner := owners_of_children(project.imports.values()).get(name):
                raise UsageError(
                    f"{name} is no import, but a child of {owner.name}, and loads only with it. "
                    f"Name {owner.name} instead."
                )
            known = [*selectors(entries), *project.duties]
            what = "plan or import" if project.plans else "import"
            raise UsageError(f"The project has no {what} {name!r}. {did_you_mean(name, known)}")
        chosen.update(matches)
    if not chosen:
        raise UsageError("Name an import to run.")
    ordered = sorted((name for name in entries if name in chosen), key=lambda name: entries[name].order)
    more = f" and {len(names) - _MOST_NAMES_SHOWN} more" if len(names) > _MOST_NAMES_SHOWN else ""
    return PlanDefinition(", ".join(names[:_MOST_NAMES_SHOWN]) + more, (Group(tuple(map(Member, ordered))),))


def _load_type(project: ProjectFile, plan: PlanDefinition, request: Request) -> Load | None:
    if request.load not in (None, *Load):
        raise UsageError(f"--load takes {', '.join(Load)}, not {request.load!r}.")
    load, entries = Load(request.load) if request.load else None, project.runnable
    if request.since is not None or request.until is not None:
        _check_range(project, plan, request)
    if request.version is not None:
        if load not in (None, Load.STAGED) or request.version < 1:
            raise UsageError("--version takes a number from `inlade lake`, and goes with --load staged.")
        if len({(entries[name].source, entries[name].read) for name in plan.names}) > 1:
            raise UsageError("--version names a version of one feed, and these imports have several.")
        load = Load.STAGED
    if load is Load.STAGED and request.files:
        raise UsageError("--from reads a file, and a staged load reads the lake. Choose one.")
    return load


def _check_range(project: ProjectFile, plan: PlanDefinition, request: Request) -> None:
    if request.since is None:
        raise UsageError("--until ends the range that --since starts. Give --since too.")
    if request.load not in (None, Load.INCREMENTAL) or request.version is not None or request.files:
        raise UsageError(
            "--since reads a range of the source, so it goes with no --load, --version or --from."
        )
    lacking = [name for name in plan.names if not has_cursor(project.runnable[name].source)]
    if len(lacking) == len(plan.names) or (lacking and plan.name not in project.plans):
        name = plan.name if plan.name in project.duties else lacking[0]
        raise UsageError(
            f"--since loads a range of a cursor, and {name} has none. It needs an import of a table, a query "
            "or a function, with a column in `incremental`."
        )


def _check_staged(project: ProjectFile, plan: PlanDefinition) -> None:
    members = (member for group in plan.groups for member in group.members)
    for member in members:
        entry = project.imports.get(member.name)
        if member.load is Load.STAGED and entry and entry.impex:
            raise UsageError(
                f"{member.name} is ImpEx, which the lake does not hold, so it has no staged load."
            )


def _refuse_replacing(project: ProjectFile, plan: PlanDefinition) -> None:
    for name in plan.names:
        if name in project.imports and not project.imports[name].impex:
            project.imports[name].definition.require_keeps_other_rows()


def _check_connections(project: ProjectFile, plan: PlanDefinition, request: Request) -> None:
    for hook in plan.hooks:
        if isinstance(hook, SqlHook):
            project.connection(hook.connection, request.alias)
    for group in plan.groups:
        imports = [project.imports[member.name] for member in group.members if member.name in project.imports]
        for entry in imports:
            connection = project.connection(entry.connection, request.alias)
            if (
                request.run_as
                and not sqlite_path(connection.url)
                and entry.connection not in project.identities[request.run_as]
            ):
                raise UsageError(
                    f"{entry.name} writes to {entry.connection}, for which the identity {request.run_as} has "
                    "no `user` or `role`."
                )
            if project.state and connection.ledger is None and is_incremental(entry.source):
                raise UsageError(
                    f"{entry.name} is incremental, and machines that share a `state` keep its position in "
                    f"the ledger. Switch that on for {entry.connection}."
                )
        is_apart = len({entry.connection for entry in imports}) > 1 or any(
            entry.definition.writers > 1 for entry in imports
        )
        what = "--atomic" if request.atomic else f"The atomic group {group.name}"
        if group.is_atomic and is_apart:
            raise UsageError(f"{what} is one transaction, so it needs one connection and one writer.")
        if group.is_atomic and (
            in_parts := [entry.name for entry in imports if entry.definition.commit_every]
        ):
            raise UsageError(
                f"{what} is one transaction, and the `commit_every` of {in_parts[0]} makes several."
            )
