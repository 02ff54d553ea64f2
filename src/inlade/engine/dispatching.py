"""Deciding which runs have their turn and which jobs start. Any worker does this, for all runs."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import timedelta
from uuid import uuid4

from inlade.engine.board import Board, JobRow, RunRow, WorkerRow
from inlade.engine.ending import end_job, end_run, give_up, take_back
from inlade.model.results import Status
from inlade.plans.jobs import Hold, Kind
from inlade.plans.losses import blocked_by

Send = Callable[[str, str, float], None]  # a ticket, its queue, and the seconds that hang on it

_MOST_AT_A_TIME = 50  # so that the transaction stays short
_URGENT = 1e6


def queue_name(pool: str, is_for_sets: bool) -> str:
    """An import waits for its sets, so they have slots of their own."""
    return f"{'sets' if is_for_sets else 'jobs'}-{pool}"


def pool_of(run: RunRow, workers: Sequence[WorkerRow], is_for_sets: bool = False) -> str | None:
    """The shared workers that have the run's project or, failing those, the worker of an `inlade run`."""
    shared = [each for each in workers if each.serves(run.fingerprint)]
    if any(not each.is_draining for each in shared):
        return run.fingerprint
    if any(each.name == run.host for each in workers):
        return run.host
    return run.fingerprint if shared and is_for_sets else None


def dispatch(board: Board, send: Send) -> bool:
    """True if more jobs are ready."""
    workers, open_runs = board.workers(), settle(board)
    used: Counter[str] = Counter()
    ready: list[tuple[RunRow, JobRow, str]] = []
    for run, rows in open_runs:
        statuses = {row.name: row.status for row in rows}
        for row in (each for each in rows if not each.status.has_ended):
            is_set = row.job.kind is Kind.SET
            queue = (pool := pool_of(run, workers, is_set)) and queue_name(pool, is_set)
            if row.ticket and row.status is Status.PENDING and row.queue != queue:
                take_back(board, row)
            if row.ticket:
                used.update({hold.name: hold.units for hold in holds_of(run, row)})
            elif queue and _may_start(board, run, row) and row.job.is_due(statuses):
                ready.append((run, row, queue))
    sent = 0
    for run, row, queue in sorted(ready, key=lambda each: (each[0].run, -each[1].job.remaining)):
        holds = () if row.stop else holds_of(run, row)
        if all(used[hold.name] + hold.units <= hold.limit for hold in holds):
            if (sent := sent + 1) > _MOST_AT_A_TIME:
                return True
            used.update({hold.name: hold.units for hold in holds})
            board.change_job(row, ticket=(ticket := uuid4().hex), queue=queue)
            # Before COMMIT, so that no job is left with a ticket that no queue has.
            send(ticket, queue, _URGENT if row.stop or row.job.kind is Kind.EVENT else row.job.remaining)
    return False


def settle(board: Board) -> list[tuple[RunRow, list[JobRow]]]:
    """Give turns, and end what cannot go on. Returns the runs that are still open, with their jobs."""
    while True:
        runs = board.open_runs()
        _give_turns(board, runs, board.workers())
        found = [(run, board.jobs_of(run.run)) for run in runs]
        if not [run for run, rows in found if _end_what_is_over(board, run, rows)]:
            return found


def _give_turns(board: Board, runs: Sequence[RunRow], workers: Sequence[WorkerRow]) -> None:
    for run in (each for each in runs if not pool_of(each, workers)):
        own = (each.name for each in workers if each.fingerprint == run.fingerprint and not each.is_shared)
        if host := next(own, None):
            board.change_run(run, host=host)
    holders = {turn: run for run in runs if run.turn_at for turn in run.order.turns}
    for run in (each for each in runs if not each.turn_at and not each.stop):
        before = (each for each in runs if each.context == run.context and each.order.path < run.order.path)
        elder = min(before, key=lambda each: each.order.path, default=None)
        ahead = elder or next((holders[turn] for turn in run.order.turns if turn in holders), None)
        if not elder and pool_of(run, workers):
            holders = dict.fromkeys(run.order.turns, run) | holders
            if ahead is None:
                board.change_run(run, turn_at=board.now, status=Status.RUNNING)
            elif not pool_of(ahead, workers, is_for_sets=True):
                give_up(board, ahead, run.fingerprint, run.host)
        if run.waits_for != (ahead and ahead.run):
            board.change_run(run, waits_for=ahead and ahead.run)


def _end_what_is_over(board: Board, run: RunRow, rows: list[JobRow]) -> bool:
    waiting = [row for row in rows if not row.status.has_ended]
    has_work = any(row.job.kind is not Kind.EVENT for row in waiting)
    if (
        has_work
        and run.turn_at
        and not run.stop
        and board.now - run.turn_at > timedelta(seconds=run.order.timeout)
    ):
        board.change_run(
            run, stop=Status.FAILED, error=f"The run took more than its `timeout` of {run.order.timeout:g} s."
        )
    by_name, statuses = {row.name: row for row in rows}, {row.name: row.status for row in rows}
    has_ended_any = False
    for row in (each for each in waiting if each.job.kind is not Kind.EVENT):
        if row.stop or (row.status is Status.RUNNING and row.job.kind is not Kind.SET):
            continue  # its worker sees to it
        if run.stop and row.old_tickets and row.job.kind is not Kind.SET:
            take_back(board, row, stop=run.stop, error=run.error, not_before=None)
        elif run.stop and row.job.is_due(statuses):
            status = Status.SKIPPED if run.stop == Status.SKIPPED else Status.CANCELLED
            end_job(board, run, row, status, None)
        elif row.job.is_due(statuses) and (blocker := row.job.blocker(statuses)):
            end_job(board, run, row, Status.BLOCKED, blocked_by(by_name[blocker].job))
        statuses[row.name] = row.status
        has_ended_any |= row.status.has_ended
    if not waiting:
        end_run(board, run, rows)
    return has_ended_any or not waiting


def _may_start(board: Board, run: RunRow, row: JobRow) -> bool:
    is_wanted = row.stop or row.job.kind is Kind.EVENT or (run.turn_at and not run.stop)
    return bool(is_wanted) and (not row.not_before or row.not_before <= board.now)


def holds_of(run: RunRow, row: JobRow) -> tuple[Hold, ...]:
    if row.job.kind is Kind.EVENT:
        return (Hold(f"the events of run {run.run}", 1),)
    return () if row.job.kind is Kind.SET else (Hold(f"run {run.run}", run.order.threads), *row.job.holds)
