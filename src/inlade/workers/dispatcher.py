"""Decides a run's next step: which jobs to enqueue, which to cancel, and whether the run has ended."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from inlade.model.results import Status
from inlade.plans.jobs import Kind, Limit, blocked_by
from inlade.state.database import lock_limits
from inlade.state.schema import jobs, plan_runs
from inlade.workers.heartbeat import pool_of, queue_of
from inlade.workers.helper_pool import timeout_message
from inlade.workers.job_endings import end_job, end_run, revoke_attempt
from inlade.workers.job_store import JobRow, JobStore, RunRow, WorkerRow

_URGENT = 1e6
_MOST_SETS = 256  # of a run, that are enqueued at once

# Seconds
_LONGEST_WAIT = 60
_BRIEF_JOB_TIMEOUT = 600  # for an `on_event` hook, and for the clean-up after a stopped job
_STOPPING_EVENT_TIMEOUT = 10  # for an `on_event` hook in a run that is being stopped


@dataclass(frozen=True)
class Attempt:
    workflow: str
    job: str
    queue: str
    urgency: float  # the seconds of work on the longest path from this job
    delay: float
    timeout: float | None


@dataclass(frozen=True)
class NextStep:
    attempts: tuple[Attempt, ...]  # to enqueue
    over: tuple[str, ...]  # the child workflows that are no longer waited for
    cancelled: tuple[str, ...]  # those of them that have not ended by themselves
    is_last: bool
    seen: str  # the current `change_digest`
    wait: float  # the most seconds until the next step
    has_backlog: bool  # every slot has its next job waiting, so the next step is not urgent


def advance(
    store: JobStore,
    number: int,
    root: str,
    children: Collection[str],
    ended: str | None,
    has_timed_out: Callable[[str], bool],
) -> NextStep:
    """Work out the next step of the run's workflow `root`, whose job workflows are `children`.

    The answer follows only from the stored rows and from `children`, so DBOS may repeat the step.
    """
    run, workers, rows = store.run(number), store.workers(), store.jobs_of(number)
    others = None
    if any(row.job.holds for row in rows):
        lock_limits(store.connection)
        others = _other_runs(store, run)  # now, so that a job which ends meanwhile is a change
    finished = {row.workflow for row in rows if not row.queue} | {ended}
    is_current = run.is_open and run.workflow == root and _admit(store, run, workers)
    if is_current:
        for row in (row for row in rows if row.queue):
            if row.workflow == ended and row.ticket and has_timed_out(str(ended)):
                _time_out(store, run, row)
            elif row.workflow in (ended, None) or (  # its workflow has not ended it, or its workers have gone
                not row.ticket and row.queue != queue_of(run, row, workers)
            ):
                revoke_attempt(store, row)
        rows = settle(store, run, rows)
        for row in list(_startable(store, run, rows, workers)):
            workflow = f"{root}-{os.urandom(4).hex()}"
            store.change_job(row, workflow=workflow, queue=queue_of(run, row, workers))
    active = {str(row.workflow): row for row in rows if row.queue}
    over = [child for child in children if child not in active]
    left = _time_left(store, run)
    extra = _extra_jobs(run, workers)
    return NextStep(
        tuple(_attempt(store, run, row) for workflow, row in active.items() if workflow not in children),
        tuple(over),
        tuple(child for child in over if child not in finished),
        not (is_current and run.is_open),
        _digest(store, run, workers, others),
        _LONGEST_WAIT if run.stop or left < 0 else min(_LONGEST_WAIT, left),
        has_backlog=extra > 0 and len(active) >= 2 * extra,
    )


def change_digest(store: JobStore, run: RunRow, is_sharing: bool) -> str:
    """A digest of what a run must react to, apart from the ends of its jobs.

    With `is_sharing`, it has limits in common with other runs, and the digest begins with a plus.
    """
    return _digest(store, run, store.workers(), _other_runs(store, run) if is_sharing else None)


def _other_runs(store: JobStore, run: RunRow) -> list[str]:
    """The other open runs, with their enqueued and running jobs."""
    active = plan_runs.outerjoin(jobs, (jobs.c.run == plan_runs.c.run) & jobs.c.queue.is_not(None))
    query = sa.select(plan_runs.c.run, jobs.c.workflow).select_from(active)
    query = query.where(plan_runs.c.is_open, plan_runs.c.run != run.run)
    return sorted(map(str, store.connection.execute(query)))


def _digest(store: JobStore, run: RunRow, workers: Sequence[WorkerRow], others: list[str] | None) -> str:
    counts = [sa.func.count().filter(jobs.c.kind == Kind.SET)]
    if others is not None:
        counts.append(sa.func.count().filter(jobs.c.not_before > store.now))
    is_waiting = (jobs.c.run == run.run) & (jobs.c.status == Status.PENDING) & jobs.c.queue.is_(None)
    seen: list[object] = [run.is_open, run.workflow, run.stop, [worker.name for worker in workers], others]
    seen += [pool_of(run, workers), pool_of(run, workers, is_for_sets=True)]
    seen += store.connection.execute(sa.select(*counts).where(is_waiting)).one()
    return "+" * (others is not None) + hashlib.sha256(repr(seen).encode()).hexdigest()[:16]


def _admit(store: JobStore, run: RunRow, workers: Sequence[WorkerRow]) -> bool:
    """Admit the run, which sets `turn_at`, unless it has been admitted.

    Returns False if the run must queue again: it has no worker, or a recovered run holds its locks.
    """
    if not run.turn_at and not run.stop:
        lock_limits(store.connection)
        ahead = run_ahead(run, store.open_runs())
        if not pool_of(run, workers) or (ahead and ahead.turn_at):
            return False
        store.change_run(run, turn_at=store.now, status=Status.RUNNING)
    return True


def run_ahead(run: RunRow, open_runs: Collection[RunRow]) -> RunRow | None:
    """The run that a pending run waits for: an earlier one of its tree, or one that wants the same lock."""
    if run.turn_at or run.stop:
        return None
    earlier_in_tree = (
        other for other in open_runs if other.context == run.context and other.spec.path < run.spec.path
    )
    rivals = (
        other
        for other in open_runs
        if (other.turn_at or (other.workflow and other.run < run.run and not other.stop))
        and not set(other.spec.turns).isdisjoint(run.spec.turns)
    )
    first_in_tree = min(earlier_in_tree, key=lambda other: other.spec.path, default=None)
    return first_in_tree or min(rivals, key=lambda other: not other.turn_at, default=None)


def stop_run(store: JobStore, run: RunRow, status: Status, error: str | None = None) -> None:
    store.change_run(run, stop=status, error=error or run.error)
    if not run.turn_at:
        store.change_run(run, workflow=None)  # it can end without being admitted


def settle(store: JobStore, run: RunRow, rows: list[JobRow]) -> list[JobRow]:
    """End the jobs that cannot go on, and the run if none is left. Returns the jobs as they are then."""
    has_work = any(row.job.kind is not Kind.EVENT and not row.status.has_ended for row in rows)
    if has_work and not run.stop and _time_left(store, run) < 0:
        error = f"The run took more than its `timeout` of {run.spec.timeout:g} s."
        stop_run(store, run, Status.FAILED, error)
    while run.is_open and _end_finished(store, run, rows):
        rows = store.jobs_of(run.run)
    return rows


def _time_left(store: JobStore, run: RunRow) -> float:
    return run.spec.timeout - (store.now - (run.turn_at or store.now)).total_seconds()


def _time_out(store: JobStore, run: RunRow, row: JobRow) -> None:
    """Schedule one more attempt to clean up after the job, unless it is the clean-up that timed out."""
    error = timeout_message(_timeout(run, row) or 0)
    if row.stop:
        end_job(store, run, row, Status(row.stop), "\n".join(filter(None, [row.error, error])))
    else:
        revoke_attempt(store, row, stop=Status.FAILED, error=error)


def _end_finished(store: JobStore, run: RunRow, rows: list[JobRow]) -> bool:
    waiting = [row for row in rows if not row.status.has_ended]
    by_name, statuses = {row.name: row for row in rows}, {row.name: row.status for row in rows}
    has_ended_any = False
    for row in (row for row in waiting if row.job.kind is not Kind.EVENT and not row.stop):
        if run.stop and (row.ticket or row.old_tickets) and row.job.kind is not Kind.SET:
            revoke_attempt(store, row, stop=run.stop, error=run.error, not_before=None)
        elif run.stop and row.job.is_due(statuses):
            status = Status.SKIPPED if run.stop == Status.SKIPPED else Status.CANCELLED
            end_job(store, run, row, status, None)
        elif row.job.is_due(statuses) and (blocker := row.job.blocker(statuses)):
            end_job(store, run, row, Status.BLOCKED, blocked_by(by_name[blocker].job))
        elif row.job.kind is Kind.GATE and row.job.is_due(statuses):
            end_job(store, run, row, Status.SUCCEEDED, None)
        statuses[row.name] = row.status
        has_ended_any |= row.status.has_ended
    if not waiting:
        end_run(store, run, rows)
    return has_ended_any or not waiting


def _startable(
    store: JobStore, run: RunRow, rows: list[JobRow], workers: Sequence[WorkerRow]
) -> Iterator[JobRow]:
    """Yield the run's jobs that are ready and within their limits. Older runs get a shared limit first."""
    runs = [(run, rows)]
    if any(row.job.holds for row in rows):
        runs = [
            (other, rows if other.run == run.run else store.jobs_of(other.run)) for other in store.open_runs()
        ]
    used: Counter[str] = Counter()
    for owner, owner_rows in runs:
        for limit in (limit for row in owner_rows if row.queue for limit in limits_of(owner, row)):
            used[limit.name] += limit.units
    for owner, owner_rows in runs:
        statuses = {row.name: row.status for row in owner_rows}
        waiting = (row for row in owner_rows if row.status is Status.PENDING and not row.queue)
        extra = _extra_jobs(owner, workers)
        for row in sorted(waiting, key=lambda row: -row.job.remaining):
            is_wanted = row.stop or row.job.kind is Kind.EVENT or (owner.turn_at and not owner.stop)
            is_due = row.job.is_due(statuses)
            if not is_due or row.job.holds:
                extra = 0  # a less urgent job in the queue could take the slot that this one will need
            if not (is_wanted and is_due):
                continue
            if row.job.holds and row.not_before and row.not_before > store.now:
                continue  # enqueued with a delay, it would keep its limits from other runs meanwhile
            limits = () if row.stop else limits_of(owner, row, extra)
            has_room = all(used[limit.name] + limit.units <= limit.limit for limit in limits)
            if has_room and queue_of(owner, row, workers):
                used.update({limit.name: limit.units for limit in limits})
                yield from [row] if owner.run == run.run else []


def _extra_jobs(run: RunRow, workers: Sequence[WorkerRow]) -> int:
    """How many jobs may be enqueued beyond `threads`, so that a slot need not wait for the next step.

    That is safe only on the worker of an `inlade run` whose slots alone keep the run within `threads`.
    """
    pool = pool_of(run, workers)
    return sum(worker.slots for worker in workers if worker.name == pool and worker.slots <= run.spec.threads)


def limits_of(run: RunRow, row: JobRow, extra: int = 0) -> tuple[Limit, ...]:
    if row.job.kind is Kind.EVENT:
        return (Limit(f"the events of run {run.run}", 1),)
    if row.job.kind is Kind.SET:
        return (Limit(f"the sets of run {run.run}", _MOST_SETS),)
    return (Limit(f"run {run.run}", run.spec.threads + extra), *row.job.holds)


def _attempt(store: JobStore, run: RunRow, row: JobRow) -> Attempt:
    urgency = _URGENT if row.stop or row.job.kind is Kind.EVENT else row.job.remaining
    delay = max(0, ((row.not_before or store.now) - store.now).total_seconds())
    return Attempt(str(row.workflow), row.name, str(row.queue), urgency, delay, _timeout(run, row))


def _timeout(run: RunRow, row: JobRow) -> float | None:
    if row.stop or row.job.kind is Kind.EVENT:
        return _STOPPING_EVENT_TIMEOUT if run.stop and not row.stop else _BRIEF_JOB_TIMEOUT
    limits = [run.spec.timeouts.get(part.name, 0) for part in row.job.parts]
    return sum(limits) if row.job.kind in (Kind.LOAD, Kind.PRUNE, Kind.SET) and all(limits) else None
