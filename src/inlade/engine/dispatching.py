"""What a run's workflow does next: which jobs it enqueues, which it cancels, and whether it has ended."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from inlade.engine.board import Board, JobRow, RunRow, WorkerRow
from inlade.engine.ending import end_job, end_run, take_back
from inlade.engine.helpers import timeout_message
from inlade.engine.roster import pool_of, queue_of
from inlade.history.database import lock_limits
from inlade.history.schema import jobs, plan_runs
from inlade.model.results import Status
from inlade.plans.jobs import Hold, Kind, blocked_by

_URGENT = 1e6
_MOST_SETS = 256  # of a run, that are enqueued at once

# Seconds
_LONGEST_WAIT = 60
_BRIEF_JOB = 600  # the time-out of an event's hook, and of clearing up
_LAST_WORD = 10  # that of an event's hook in a run that is being stopped


@dataclass(frozen=True)
class Attempt:
    workflow: str
    job: str
    queue: str
    urgency: float  # the seconds of the run that hang on it
    delay: float
    timeout: float | None


@dataclass(frozen=True)
class Moves:
    attempts: tuple[Attempt, ...]  # to enqueue
    over: tuple[str, ...]  # the children that are no longer waited for
    cancelled: tuple[str, ...]  # those of them that have not ended by themselves
    is_last: bool
    seen: str  # as `news_for` has it now
    wait: float  # the most seconds until the next look
    has_backlog: bool  # every slot has its next job waiting, so the next step is not urgent


def advance(
    board: Board,
    number: int,
    root: str,
    children: Collection[str],
    ended: str | None,
    has_timed_out: Callable[[str], bool],
) -> Moves:
    """The answer follows from the record and from `children`, so a step that is repeated loses nothing."""
    run, workers, rows = board.run(number), board.workers(), board.jobs_of(number)
    others = None
    if any(row.job.holds for row in rows):
        lock_limits(board.connection)
        others = _others(board, run)  # now, so that a job which ends during this step is news
    finished = {row.workflow for row in rows if not row.queue} | {ended}
    is_carried = run.is_open and run.workflow == root and _take_turn(board, run, workers)
    if is_carried:
        for row in (row for row in rows if row.queue):
            if row.workflow == ended and row.ticket and has_timed_out(str(ended)):
                _time_out(board, run, row)
            elif row.workflow in (ended, None) or (  # its workflow has not ended it, or its workers have gone
                not row.ticket and row.queue != queue_of(run, row, workers)
            ):
                take_back(board, row)
        rows = settle(board, run, rows)
        for row in list(_startable(board, run, rows, workers)):
            workflow = f"{root}-{os.urandom(4).hex()}"
            board.change_job(row, workflow=workflow, queue=queue_of(run, row, workers))
    in_hand = {str(row.workflow): row for row in rows if row.queue}
    over = [child for child in children if child not in in_hand]
    left = _time_left(board, run)
    extra = _extra_jobs(run, workers)
    return Moves(
        attempts=tuple(_attempt(board, run, row) for name, row in in_hand.items() if name not in children),
        over=tuple(over),
        cancelled=tuple(child for child in over if child not in finished),
        is_last=not (is_carried and run.is_open),
        seen=_digest(board, run, workers, others),
        wait=_LONGEST_WAIT if run.stop or left < 0 else min(_LONGEST_WAIT, left),
        has_backlog=extra > 0 and len(in_hand) >= 2 * extra,
    )


def news_for(board: Board, run: RunRow, is_sharing: bool) -> str:
    """A digest of what a run must react to, apart from the ends of its jobs.

    With `is_sharing`, it has limits in common with other runs, and the digest begins with a plus.
    """
    return _digest(board, run, board.workers(), _others(board, run) if is_sharing else None)


def _others(board: Board, run: RunRow) -> list[str]:
    """The other open runs, with the jobs that they have in hand."""
    in_hand = plan_runs.outerjoin(jobs, (jobs.c.run == plan_runs.c.run) & jobs.c.queue.is_not(None))
    query = sa.select(plan_runs.c.run, jobs.c.workflow).select_from(in_hand)
    query = query.where(plan_runs.c.is_open, plan_runs.c.run != run.run)
    return sorted(map(str, board.connection.execute(query)))


def _digest(board: Board, run: RunRow, workers: Sequence[WorkerRow], others: list[str] | None) -> str:
    counts = [sa.func.count().filter(jobs.c.kind == Kind.SET)]
    if others is not None:
        counts.append(sa.func.count().filter(jobs.c.not_before > board.now))
    is_waiting = (jobs.c.run == run.run) & (jobs.c.status == Status.PENDING) & jobs.c.queue.is_(None)
    seen: list[object] = [run.is_open, run.workflow, run.stop, [worker.name for worker in workers], others]
    seen += [pool_of(run, workers), pool_of(run, workers, is_for_sets=True)]
    seen += board.connection.execute(sa.select(*counts).where(is_waiting)).one()
    return "+" * (others is not None) + hashlib.sha256(repr(seen).encode()).hexdigest()[:16]


def _take_turn(board: Board, run: RunRow, workers: Sequence[WorkerRow]) -> bool:
    """False if the run must queue again: it has no worker, or one that was being recovered has its locks."""
    if not run.turn_at and not run.stop:
        lock_limits(board.connection)
        ahead = run_ahead(run, board.open_runs())
        if not pool_of(run, workers) or (ahead and ahead.turn_at):
            return False
        board.change_run(run, turn_at=board.now, status=Status.RUNNING)
    return True


def run_ahead(run: RunRow, open_runs: Collection[RunRow]) -> RunRow | None:
    """The run that a pending one waits for: an earlier one of its tree, or one that wants the same lock."""
    if run.turn_at or run.stop:
        return None
    elders = (
        other for other in open_runs if other.context == run.context and other.order.path < run.order.path
    )
    rivals = (
        other
        for other in open_runs
        if (other.turn_at or (other.workflow and other.run < run.run and not other.stop))
        and not set(other.order.turns).isdisjoint(run.order.turns)
    )
    elder = min(elders, key=lambda other: other.order.path, default=None)
    return elder or min(rivals, key=lambda other: not other.turn_at, default=None)


def stop_run(board: Board, run: RunRow, status: Status, error: str | None = None) -> None:
    board.change_run(run, stop=status, error=error or run.error)
    if not run.turn_at:
        board.change_run(run, workflow=None)  # it need not wait for its turn to end


def settle(board: Board, run: RunRow, rows: list[JobRow]) -> list[JobRow]:
    """End the jobs that cannot go on, and the run if none is left. Returns the jobs as they are then."""
    has_work = any(row.job.kind is not Kind.EVENT and not row.status.has_ended for row in rows)
    if has_work and not run.stop and _time_left(board, run) < 0:
        error = f"The run took more than its `timeout` of {run.order.timeout:g} s."
        stop_run(board, run, Status.FAILED, error)
    while run.is_open and _end_what_is_over(board, run, rows):
        rows = board.jobs_of(run.run)
    return rows


def _time_left(board: Board, run: RunRow) -> float:
    return run.order.timeout - (board.now - (run.turn_at or board.now)).total_seconds()


def _time_out(board: Board, run: RunRow, row: JobRow) -> None:
    """One more attempt clears up after the job, unless that is what has taken too long."""
    error = timeout_message(_timeout(run, row) or 0)
    if row.stop:
        end_job(board, run, row, Status(row.stop), "\n".join(filter(None, [row.error, error])))
    else:
        take_back(board, row, stop=Status.FAILED, error=error)


def _end_what_is_over(board: Board, run: RunRow, rows: list[JobRow]) -> bool:
    waiting = [row for row in rows if not row.status.has_ended]
    by_name, statuses = {row.name: row for row in rows}, {row.name: row.status for row in rows}
    has_ended_any = False
    for row in (row for row in waiting if row.job.kind is not Kind.EVENT and not row.stop):
        if run.stop and (row.ticket or row.old_tickets) and row.job.kind is not Kind.SET:
            take_back(board, row, stop=run.stop, error=run.error, not_before=None)
        elif run.stop and row.job.is_due(statuses):
            status = Status.SKIPPED if run.stop == Status.SKIPPED else Status.CANCELLED
            end_job(board, run, row, status, None)
        elif row.job.is_due(statuses) and (blocker := row.job.blocker(statuses)):
            end_job(board, run, row, Status.BLOCKED, blocked_by(by_name[blocker].job))
        elif row.job.kind is Kind.GATE and row.job.is_due(statuses):
            end_job(board, run, row, Status.SUCCEEDED, None)
        statuses[row.name] = row.status
        has_ended_any |= row.status.has_ended
    if not waiting:
        end_run(board, run, rows)
    return has_ended_any or not waiting


def _startable(
    board: Board, run: RunRow, rows: list[JobRow], workers: Sequence[WorkerRow]
) -> Iterator[JobRow]:
    """The run's jobs that are ready and within their limits. Older runs come first to a shared limit."""
    runs = [(run, rows)]
    if any(row.job.holds for row in rows):
        runs = [
            (other, rows if other.run == run.run else board.jobs_of(other.run)) for other in board.open_runs()
        ]
    used: Counter[str] = Counter()
    for owner, own in runs:
        for hold in (hold for row in own if row.queue for hold in holds_of(owner, row)):
            used[hold.name] += hold.units
    for owner, own in runs:
        statuses = {row.name: row.status for row in own}
        waiting = (row for row in own if row.status is Status.PENDING and not row.queue)
        extra = _extra_jobs(owner, workers)
        for row in sorted(waiting, key=lambda row: -row.job.remaining):
            is_wanted = row.stop or row.job.kind is Kind.EVENT or (owner.turn_at and not owner.stop)
            is_due = row.job.is_due(statuses)
            if not is_due or row.job.holds:
                extra = 0  # a less urgent job in the queue could take the slot that this one will need
            if not (is_wanted and is_due):
                continue
            if row.job.holds and row.not_before and row.not_before > board.now:
                continue  # enqueued with a delay, it would keep its limits from other runs meanwhile
            holds = () if row.stop else holds_of(owner, row, extra)
            has_room = all(used[hold.name] + hold.units <= hold.limit for hold in holds)
            if has_room and queue_of(owner, row, workers):
                used.update({hold.name: hold.units for hold in holds})
                yield from [row] if owner.run == run.run else []


def _extra_jobs(run: RunRow, workers: Sequence[WorkerRow]) -> int:
    """How many jobs may be enqueued beyond `threads`, so that a slot need not wait for the next step.

    That is safe only on the worker of an `inlade run` whose slots alone keep the run within `threads`.
    """
    pool = pool_of(run, workers)
    return sum(
        worker.slots for worker in workers if worker.name == pool and worker.slots <= run.order.threads
    )


def holds_of(run: RunRow, row: JobRow, extra: int = 0) -> tuple[Hold, ...]:
    if row.job.kind is Kind.EVENT:
        return (Hold(f"the events of run {run.run}", 1),)
    if row.job.kind is Kind.SET:
        return (Hold(f"the sets of run {run.run}", _MOST_SETS),)
    return (Hold(f"run {run.run}", run.order.threads + extra), *row.job.holds)


def _attempt(board: Board, run: RunRow, row: JobRow) -> Attempt:
    urgency = _URGENT if row.stop or row.job.kind is Kind.EVENT else row.job.remaining
    delay = max(0, ((row.not_before or board.now) - board.now).total_seconds())
    return Attempt(str(row.workflow), row.name, str(row.queue), urgency, delay, _timeout(run, row))


def _timeout(run: RunRow, row: JobRow) -> float | None:
    if row.stop or row.job.kind is Kind.EVENT:
        return _LAST_WORD if run.stop and not row.stop else _BRIEF_JOB
    limits = [run.order.timeouts.get(part.name, 0) for part in row.job.parts]
    return sum(limits) if row.job.kind in (Kind.LOAD, Kind.PRUNE, Kind.SET) and all(limits) else None
