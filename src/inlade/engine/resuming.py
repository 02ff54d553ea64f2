"""Opening a run again that has failed, was cancelled, or has lost its workers."""

import logging
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from inlade.engine.board import Board, RunRow, looking
from inlade.engine.ending import give_up, take_back
from inlade.engine.helpers import Briefing
from inlade.engine.orders import Order, order_for
from inlade.engine.replanning import AFRESH
from inlade.engine.roster import live_workers, pool_of
from inlade.errors import TargetError, UsageError
from inlade.history.retention import resumable_runs
from inlade.history.schema import imports, plan_runs, runs
from inlade.history.store import PLAN, History
from inlade.model.definitions import Mode
from inlade.model.file_stamps import stamp_of
from inlade.model.guards import Guard
from inlade.model.plain import from_plain, to_plain
from inlade.model.plans import Arrival, Request
from inlade.model.results import HELD_BACK, ImportResult, Status
from inlade.model.schedules import SOURCE_PREFIX
from inlade.plans.jobs import Kind
from inlade.project.definitions import ProjectFile
from inlade.runs.home import Home

_RESUMABLE = (Status.FAILED, Status.CANCELLED)
_LOADED = (Status.SUCCEEDED, Status.PARTIAL)
_NOT_BEGUN: dict[str, Any] = {"status": Status.PENDING, "trips": ()}
_NOT_BEGUN |= dict.fromkeys(("error", "guard", "started_at", "finished_at"))


def request_of(history: History, home: Home, project: ProjectFile, number: int) -> Request:
    """Refuses a run that cannot be resumed. It accepts only the trips that have been accepted in the run."""
    run, kind = history.run(number), history.about(number).kind
    details = next(iter(history.details(number)), {})
    with looking(history) as board:
        is_resumable = run.status in _RESUMABLE or is_stranded(board, history, number)
    if not is_resumable:
        child = next((each for each in run.tree if each.status in _RESUMABLE), None)
        advice = f" Its child, run {child.run}, can be." if child else ""
        raise UsageError(
            f"Run {number} is {run.status}, and only a failed or cancelled one is resumed, or one that "
            f"has no worker.{advice}"
        )
    if run.name.startswith(SOURCE_PREFIX):
        raise UsageError(f"Run {number} was an extract, which starts afresh: `inlade run {run.name}`.")
    if run.dry_run or kind not in (PLAN, "run") or "request" not in details:
        raise UsageError(f"Run {number} is no run of a project's imports that wrote. Give its command again.")
    request, unfinished = from_plain(Request, details["request"]), _unfinished(run.imports)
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
    if request.arrival:
        unfinished -= _safe_out_of_turn(project, request.arrival, run.imports)
    if overtaken := loaded_since(history, number, unfinished):
        advice = "Move the file from error/ back into the folder" if request.arrival else "Start a new run"
        raise UsageError(
            f"Run {overtaken[0]} has loaded {overtaken[1]} since, and resuming run {number} could repeat or "
            f"undo its work. {advice}."
        )
    if kind == PLAN and number not in resumable_runs(history):
        raise UsageError(f"Run {number} cannot be resumed, as its jobs are past retention. Start a new run.")
    shelf = home.shelf()
    folder = shelf.pull(shelf.folder_of(number), ".json")
    if not folder.exists() and any(each.written for each in run.imports):
        raise UsageError(
            f"Run {number} cannot be resumed, as its files are no longer in {folder}. Start a new run."
        )
    _check_databases(shelf.pull(folder, "committed"), project, request, number)
    if kind != PLAN:
        from inlade.changes.store import ChangeSet

        written = {each.subject.name for each in ChangeSet.all_in(folder) if each.parts}
        for name in (
            {each.name for each in run.imports if each.status.is_loss} & written & project.imports.keys()
        ):
            if project.imports[name].definition.mode is Mode.APPEND:
                raise UsageError(
                    f"{name} may have appended rows in run {number}. Undo the run, and start a new one."
                )
    given = (name for own in history.details(number) for name in own.get("request", {}).get("accept", ()))
    passed = (trip.id for result in run.imports for trip in result.trips if trip.is_accepted)
    return replace(request, accept=tuple(sorted({*given, *passed} - set(Guard))))


def _safe_out_of_turn(project: ProjectFile, arrival: Arrival, results: Iterable[ImportResult]) -> set[str]:
    """The imports to which later files make no difference, or which the guard `order` looks after."""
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
    from inlade.changes.store import ChangeSet
    from inlade.loading.database import Database
    from inlade.project.identities import as_identity
    from inlade.runs.origins import destinations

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


def _unfinished(results: Iterable[ImportResult]) -> set[str]:
    return {each.name for each in results if each.status not in _LOADED or _awaits_pruning(each)}


def _awaits_pruning(result: ImportResult) -> bool:
    return any(each.startswith(HELD_BACK) for each in result.warnings)


def loaded_since(history: History, number: int, names: set[str]) -> tuple[int, str] | None:
    about = history.about(number)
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


def is_stranded(board: Board, history: History, number: int) -> bool:
    """Whether the run is open, and has no worker. That of a hot folder is left for the folder's worker."""
    alive = live_workers(board, history.locks)
    return any(
        not run.order.request.arrival and not pool_of(run, alive, is_for_sets=True)
        for run in board.runs(plan_runs.c.run == number, plan_runs.c.is_open)
    )


def abandon(board: Board, run: RunRow) -> None:
    """Close a run that has no worker, so that it can be opened again."""
    for row in (row for row in board.jobs_of(run.run) if not row.status.has_ended):
        take_back(board, row, stop=None)
        board.change_job(row, status=Status.CANCELLED)
    board.change_run(run, is_open=False)


def resume_run(board: Board, project: ProjectFile, number: int, order: Order, fingerprint: str) -> int:
    reopen(board, number, order, fingerprint)
    if arrival := order.request.arrival:
        from inlade.engine.unattended.returns import return_file

        return_file(board, project, number, arrival)
    return number


def reopen(board: Board, number: int, order: Order, fingerprint: str) -> None:
    """It is planned anew, from the project as it is now."""
    if not (is_plan := bool(board.runs(plan_runs.c.run == number))):
        board.open_run(number, order, fingerprint)
        board.change_run(board.run(number), is_open=False, attempts=1)
    run = board.run(number)
    if run.is_open:
        raise UsageError(f"Run {number} has just been resumed by someone else.")
    order = _placed(order, run.order.path)
    unset = dict.fromkeys(("host", "turn_at", "workflow", "stop", "error", "finished_at", "machine"))
    board.change_run(
        run,
        request=to_plain(order),
        fingerprint=fingerprint,
        is_open=True,
        is_wrong_usage=False,
        kind=PLAN,
        status=Status.PENDING,
        **unset,
    )
    for row in board.jobs_of(number):
        if row.job.kind is Kind.PLAN:
            board.change_job(row, **AFRESH)
        elif row.job.kind is Kind.EVENT:
            board.remove_job(row)
    wanted, seen = {each.name: each for each in order.imports}, set()
    results = board.results(number)
    gone = {each.name for each in results.values() if each.read} - wanted.keys()
    if gone and (new := wanted.keys() - {each.name for each in results.values()}):
        raise UsageError(
            f"{min(gone)} has left the plan and {min(new)} has come, which may load the same "
            "rows again. Start a new run."
        )
    for position, result in results.items():
        # A run in one process has not kept the rows to prune, so they are found again.
        if result.status not in _LOADED or (not is_plan and _awaits_pruning(result)):
            if (result.name in seen and is_plan) or result.name not in wanted:
                board.remove_result(number, position)
            else:
                board.record(run, replace(result, **_NOT_BEGUN), position)
        seen.add(result.name)
    for name in wanted.keys() - seen:
        board.record(run, wanted[name], None)


def _placed(order: Order, path: tuple[int, ...]) -> Order:
    children = tuple(_placed(child, (*path, place)) for place, child in enumerate(order.children))
    return replace(order, path=path, children=children)


def adopt_orphans(board: Board, briefing: Briefing) -> None:
    """For scheduled runs whose workers have gone, and whose project has been edited or upgraded since.

    Each is resumed under the worker's project, as nobody is there to do that.
    """
    workers = board.workers()
    for run in board.open_runs():
        if not run.order.request.schedule or run.fingerprint == briefing.fingerprint:
            continue
        if pool_of(run, workers, is_for_sets=True):
            continue
        if run.stop or (order := _same_order(run, briefing)) is None:
            give_up(board, run, briefing.fingerprint, None)
            continue
        abandon(board, run)
        reopen(board, run.run, order, briefing.fingerprint)
        board.say(logging.INFO, "It goes on with the project as it is now.", plan=order.name, run=run.run)


def _same_order(run: RunRow, briefing: Briefing) -> Order | None:
    """None if its schedule has gone, or its plan has other imports."""
    with suppress(UsageError):
        if any(each.key == run.order.request.schedule for each in briefing.project.schedules):
            order = order_for(briefing.path, briefing.project, run.order.request)
            if {each.name for each in order.imports} == {each.name for each in run.order.imports}:
                return order
    return None
