"""Reopens a run that has failed, was cancelled, or has lost its workers."""

import logging
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from inlade.errors import TargetError, UsageError
from inlade.model.definitions import Mode
from inlade.model.file_names import stamp_of
from inlade.model.guards import Guard
from inlade.model.plans import SOURCE_PREFIX, Arrival, Request
from inlade.model.results import HELD_BACK, ImportResult, Status
from inlade.model.serialization import from_plain, to_plain
from inlade.plans.jobs import Kind
from inlade.project.definitions import ProjectFile
from inlade.runs.home import Home
from inlade.state.expired_runs import resumable_runs
from inlade.state.schema import imports, plan_runs, runs
from inlade.state.store import PLAN, History
from inlade.workers.heartbeat import live_workers, pool_of
from inlade.workers.helper_pool import WorkerConfig
from inlade.workers.job_endings import RESET_JOB, give_up, revoke_attempt
from inlade.workers.job_store import JobStore, RunRow, autocommit
from inlade.workers.run_spec import RunSpec, spec_for

_RESUMABLE = (Status.FAILED, Status.CANCELLED)
_LOADED = (Status.SUCCEEDED, Status.PARTIAL)
_NOT_BEGUN: dict[str, Any] = {"status": Status.PENDING, "trips": ()}
_NOT_BEGUN |= dict.fromkeys(("error", "guard", "started_at", "finished_at"))


def request_of(history: History, home: Home, project: ProjectFile, number: int) -> Request:
    """The request to resume the run with, or a UsageError that says why it cannot be resumed.

    The request accepts only the guard trips that were already accepted in the run.
    """
    run, kind = history.run(number), history.run_info(number).kind
    details = next(iter(history.details(number)), {})
    with autocommit(history) as store:
        is_resumable = run.status in _RESUMABLE or is_stranded(store, history, number)
    if not is_resumable:
        child = next((child for child in run.tree if child.status in _RESUMABLE), None)
        advice = f" Its child, run {child.run}, can be." if child else ""
        raise UsageError(
            f"Run {number} is {run.status}, and only a failed or cancelled one is resumed, or one that "
            f"has no worker.{advice}"
        )
    if run.name.startswith(SOURCE_PREFIX):
        raise UsageError(f"Run {number} was an extract, which starts afresh: `inlade run {run.name}`.")
    if run.dry_run or kind not in (PLAN, "run") or "request" not in details:
        raise UsageError(f"Run {number} is no run of a project's imports that wrote. Give its command again.")
    request = from_plain(Request, details["request"])
    if request.arrival and not any(result.guard for result in run.imports):
        raise UsageError(
            f"Run {number} loaded a file of a hot folder. Undo what it has appended, if anything, and move "
            "the file from error/ back into the folder."
        )
    if request.upload:
        raise UsageError(
            f"Run {number} loaded an upload, which is applied only as previewed. Preview it again."
        )
    if history.was_undone(number):
        raise UsageError(f"Run {number} has been undone. Start a new run.")
    unfinished = {
        result.name for result in run.imports if result.status not in _LOADED or _awaits_pruning(result)
    }
    if request.arrival:
        unfinished -= _safe_out_of_order(project, request.arrival, run.imports)
    if overtaken := loaded_since(history, number, unfinished):
        advice = "Move the file from error/ back into the folder" if request.arrival else "Start a new run"
        raise UsageError(
            f"Run {overtaken[0]} has loaded {overtaken[1]} since, and resuming run {number} could repeat or "
            f"undo its work. {advice}."
        )
    if kind == PLAN and number not in resumable_runs(history):
        raise UsageError(f"Run {number} cannot be resumed, as its jobs are past retention. Start a new run.")
    run_files = home.run_files()
    folder = run_files.pull(run_files.folder_of(number), ".json")
    if not folder.exists() and any(result.written for result in run.imports):
        raise UsageError(
            f"Run {number} cannot be resumed, as its files are no longer in {folder}. Start a new run."
        )
    _check_databases(run_files.pull(folder, "committed"), project, request, number)
    if kind != PLAN:
        from inlade.changes.change_set import ChangeSet

        in_parts = {name for name, entry in project.imports.items() if entry.definition.commit_every}
        written = {
            change_set.subject.name
            for change_set in ChangeSet.all_in(folder)
            # An append in parts knows which of its rows it has committed.
            if change_set.parts
            and not (change_set.folder.parent != folder and change_set.subject.name in in_parts)
        }
        lost = {result.name for result in run.imports if result.status.is_loss}
        for name in lost & written & project.imports.keys():
            if project.imports[name].definition.mode is Mode.APPEND:
                raise UsageError(
                    f"{name} may have appended rows in run {number}. Undo the run, and start a new one."
                )
    requested = (
        name for stored in history.details(number) for name in stored.get("request", {}).get("accept", ())
    )
    accepted = (trip.id for result in run.imports for trip in result.trips if trip.is_accepted)
    return replace(request, accept=tuple(sorted({*requested, *accepted} - set(Guard))))


def _safe_out_of_order(project: ProjectFile, arrival: Arrival, results: Iterable[ImportResult]) -> set[str]:
    """The imports to which later files make no difference, or which the guard `order` protects."""
    is_ordered = stamp_of(arrival.path.rpartition("/")[2], [arrival.pattern]) is not None
    return {
        result.name
        for result in results
        if (entry := project.imports.get(result.name))
        and (
            is_ordered or entry.definition.newer or (entry.definition.mode is Mode.APPEND and not entry.impex)
        )
    }


def _check_databases(folder: Path, project: ProjectFile, request: Request, number: int) -> None:
    """The imports that have ended are not repeated, so the rest must go where they went."""
    from inlade.changes.change_set import ChangeSet
    from inlade.loading.context import Database
    from inlade.project.sections.identities import as_identity
    from inlade.runs.target_identity import destinations

    project = as_identity(project, request.run_as)
    committed = [change_set for change_set in ChangeSet.all_in(folder) if change_set.is_confirmed]
    for destination in destinations(committed, ()).values():
        if (name := destination.origins[0].connection) not in project.urls(request.alias):
            continue
        reason = None
        # Only the workers may be able to reach it.
        with suppress(TargetError), closing(Database(project.connection(name, request.alias))) as database:
            reason = destination.mismatch(database.target, is_named=True)
        if reason:
            raise UsageError(
                f"Run {number} wrote to {destination.address}. It cannot be resumed with the connection "
                f"{name}, as {reason} Point the connection there again, or start a new run."
            )


def _awaits_pruning(result: ImportResult) -> bool:
    return any(warning.startswith(HELD_BACK) for warning in result.warnings)


def loaded_since(history: History, number: int, names: set[str]) -> tuple[int, str] | None:
    """A later run that has loaded one of these imports, and that import's name."""
    about = history.run_info(number)
    query = (
        sa.select(imports.c.run, imports.c.name)
        .join(runs)
        .where(
            imports.c.name.in_(names),
            runs.c.alias == history.run(number).start.alias,
            imports.c.status.in_(_LOADED),
            imports.c.finished_at > (about.finished_at or about.started_at),
            runs.c.kind.in_([PLAN, "run"]) & ~runs.c.dry_run & (runs.c.number != number),
        )
    )
    with history.connect() as connection:
        return next(((run, name) for run, name in connection.execute(query.limit(1))), None)


def is_stranded(store: JobStore, history: History, number: int) -> bool:
    """Whether the run is open and has no worker. A hot folder's run is left for the folder's worker."""
    alive = live_workers(store, history.locks)
    return any(
        not run.spec.request.arrival and not pool_of(run, alive, is_for_sets=True)
        for run in store.runs(plan_runs.c.run == number, plan_runs.c.is_open)
    )


def abandon(store: JobStore, run: RunRow) -> None:
    """Close a run that has no worker, so that it can be opened again."""
    for row in (row for row in store.jobs_of(run.run) if not row.status.has_ended):
        revoke_attempt(store, row, stop=None)
        store.change_job(row, status=Status.CANCELLED)
    store.change_run(run, is_open=False)


def reopen(store: JobStore, number: int, spec: RunSpec, fingerprint: str) -> None:
    """Make the run pending again. Its jobs are planned anew, from the project as it is now."""
    if not (is_plan := bool(store.runs(plan_runs.c.run == number))):
        store.open_run(number, spec, fingerprint)
        store.change_run(store.run(number), is_open=False, attempts=1)
    run = store.run(number)
    if run.is_open:
        raise UsageError(f"Run {number} has just been resumed by someone else.")
    spec = _at_path(spec, run.spec.path)
    unset = dict.fromkeys(("host", "turn_at", "workflow", "stop", "error", "finished_at", "machine"))
    store.change_run(
        run,
        request=to_plain(spec),
        fingerprint=fingerprint,
        is_open=True,
        is_wrong_usage=False,
        kind=PLAN,
        status=Status.PENDING,
        **unset,
    )
    for row in store.jobs_of(number):
        if row.job.kind is Kind.PLAN:
            store.change_job(row, **RESET_JOB)
        elif row.job.kind is Kind.EVENT:
            store.remove_job(row)
    wanted, seen = {result.name: result for result in spec.imports}, set()
    results = store.results(number)
    gone = {result.name for result in results.values() if result.read} - wanted.keys()
    if gone and (new := wanted.keys() - {result.name for result in results.values()}):
        raise UsageError(
            f"{min(gone)} has left the plan and {min(new)} has come, which may load the same "
            "rows again. Start a new run."
        )
    for position, result in results.items():
        # A run in one process has not kept the rows to prune, so they are found again.
        if result.status not in _LOADED or (not is_plan and _awaits_pruning(result)):
            if (result.name in seen and is_plan) or result.name not in wanted:
                store.remove_result(number, position)
            else:
                store.record(run, replace(result, **_NOT_BEGUN), position)
        seen.add(result.name)
    for name in wanted.keys() - seen:
        store.record(run, wanted[name], None)


def _at_path(spec: RunSpec, path: tuple[int, ...]) -> RunSpec:
    children = tuple(_at_path(child, (*path, place)) for place, child in enumerate(spec.children))
    return replace(spec, path=path, children=children)


def adopt_orphans(store: JobStore, config: WorkerConfig) -> None:
    """Resume the scheduled runs whose workers have gone, and whose project has changed since.

    Nobody is there to resume them by hand, so they go on under this worker's version of the project.
    """
    workers = store.workers()
    for run in store.open_runs():
        is_outdated = run.spec.request.schedule and run.fingerprint != config.fingerprint
        if not is_outdated or pool_of(run, workers, is_for_sets=True):
            continue
        if run.stop or (spec := _same_spec(run, config)) is None:
            give_up(store, run, config.fingerprint, None)
            continue
        abandon(store, run)
        reopen(store, run.run, spec, config.fingerprint)
        store.log(logging.INFO, "The run goes on with the edited project.", plan=spec.name, run=run.run)


def _same_spec(run: RunRow, config: WorkerConfig) -> RunSpec | None:
    """The run's settings under the new project. None if its schedule has gone or its imports differ."""
    with suppress(UsageError):
        if any(schedule.key == run.spec.request.schedule for schedule in config.project.schedules):
            spec = spec_for(config.path, config.project, run.spec.request)
            if {result.name for result in spec.imports} == {result.name for result in run.spec.imports}:
                return spec
    return None
