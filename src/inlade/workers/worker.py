"""A worker's main loop, which renews its lease, recovers dead workers' jobs and fills its slots."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import sqlalchemy as sa

from inlade.errors import InladeError
from inlade.project.definitions import ProjectFile
from inlade.state.database import StateUnreachableError
from inlade.state.schema import jobs, plan_runs
from inlade.state.store import History
from inlade.workers import heartbeat
from inlade.workers.dispatcher import run_ahead
from inlade.workers.helper_pool import ProjectVersions, WorkerConfig
from inlade.workers.job_endings import give_up
from inlade.workers.job_slots import Supervisor
from inlade.workers.job_store import JobStore, RunRow, WorkerRow, autocommit, retry_on_outage, transaction
from inlade.workers.workflows import RUNS, Workflows

logger = logging.getLogger("inlade")

# Seconds
_SHORTEST_TICK, _LONGEST_TICK = 0.05, 0.3  # it lengthens while nothing happens
_REVIEW_EVERY = 2
_TIDY_EVERY = 3600
_GRACE = 3  # after an outage of the state database every worker looks dead, until each has renewed its lease

_ACTIVE_JOBS = (
    sa.select(plan_runs.c.run, plan_runs.c.host, plan_runs.c.workflow.label("root"), plan_runs.c.turn_at)
    .add_columns(jobs.c.workflow, jobs.c.queue, jobs.c.ticket)
    .select_from(plan_runs.outerjoin(jobs, (jobs.c.run == plan_runs.c.run) & jobs.c.queue.is_not(None)))
    .where(plan_runs.c.is_open)
)


class Triggers(Protocol):
    """What starts runs unasked on a shared worker, such as schedules and hot folders."""

    def start(self) -> None: ...

    def review(self, store: JobStore, project: ProjectFile) -> None:
        """The worker is about to take up this version of the project."""

    def wake(self) -> None:
        """A run has ended, or the project has changed."""

    def stop(self) -> None: ...


# The last argument wakes the worker.
MakeTriggers = Callable[[ProjectVersions, History, Callable[[], None]], Triggers]


class Worker:
    """A worker with triggers is shared: it takes the jobs of all runs of its project.

    One without them is temporary, and ends with the runs that it hosts.
    """

    def __init__(self, config: WorkerConfig, slots: int, make_triggers: MakeTriggers | None) -> None:
        self.name = config.worker
        self.versions = ProjectVersions(config)
        self._slots = slots
        self._history = config.home.history()
        self._nudged = threading.Event()
        self._leaving = threading.Event()
        nudge = self._nudged.set
        self._supervisor = Supervisor(self.versions, self._history, slots, self._takes, nudge)
        self._workflows = Workflows(config.home, self._history, self.name, self._supervisor.attempt, nudge)
        self._is_draining = False
        self._connected_since = float("inf")
        self._runs: set[tuple[int, str | None, str | None]] | None = None  # with their hosts and workflows
        self._last_rows: object = None
        self._pause = _SHORTEST_TICK
        self._review_at = self._tidy_at = 0.0
        self._triggers = make_triggers(self.versions, self._history, nudge) if make_triggers else None
        self._is_shared = make_triggers is not None

    @property
    def _queues(self) -> list[str]:
        return heartbeat.queues_of(self.versions.helpers if self._is_shared else [self.name])

    def _takes(self, queue: str) -> bool:
        """A draining worker still takes sets, which its running imports may be waiting for."""
        return queue in self._queues and (heartbeat.is_for_sets(queue) or not self._is_draining)

    def drain(self) -> None:
        """Finish the running jobs, take no more, and end. A signal handler may call this."""
        self._is_draining = True
        if self._triggers:
            self._triggers.stop()

    def work(self) -> None:
        with autocommit(self._history):  # a wrong `state` shows here, in Inlade's words
            pass
        if self._is_shared:
            self._history.locks.hold(self.name)
        retry_on_outage(self._renew)
        heart = threading.Thread(target=self._keep_lease, daemon=True)
        heart.start()
        retry_on_outage(lambda: self._workflows.launch(self._queues))
        logger.info("The worker %s is ready, with %d slots.", self.name, self._slots)
        if self._triggers:
            retry_on_outage(self._triggers.start)
        while self._step():
            pass
        self._leaving.set()
        heart.join()
        with suppress(StateUnreachableError, sa.exc.DBAPIError):
            if self._runs is not None:
                self._workflows.wait_for_ends({number for number, *_ in self._runs})
            with transaction(self._history) as store:
                heartbeat.lose_worker(store, self.name)
        self._history.close()

    def _step(self) -> bool:
        """Do one round of the main loop. Returns False when the worker should end."""
        if self._is_draining and not self._supervisor.slots:
            return False
        self._nudged.clear()
        try:
            self._tick()
        except (StateUnreachableError, sa.exc.DBAPIError) as error:
            if self._runs is not None:
                logger.warning("The state database does not answer; retrying. (%s)", type(error).__name__)
            self._runs = None
            time.sleep(_LONGEST_TICK)
            return True
        hosts = [host for _, host, _ in self._runs or ()]
        if not self._is_shared and self.name not in hosts and not self._supervisor.slots:
            return False
        self._nudged.wait(self._pause)
        return True

    def _tick(self) -> None:
        claimed, now = self._supervisor.claimed(), time.monotonic()
        with autocommit(self._history) as store:
            rows = set(store.connection.execute(_ACTIVE_JOBS))
        self._pause = min(self._pause * 1.15, _LONGEST_TICK) if rows == self._last_rows else _SHORTEST_TICK
        self._last_rows = rows
        for attempt_id in claimed.keys() - {row.ticket for row in rows}:
            claimed[attempt_id].set()
        runs, config = {(row.run, row.host, row.root) for row in rows}, self.versions.current
        runs_changed, self._runs = runs != self._runs, runs
        if runs_changed or self.versions.offered or now >= self._review_at:
            lease = config.project.lease
            self._review_at = now + (min(_REVIEW_EVERY, lease / 4) if runs else lease)
            with transaction(self._history) as store:
                self._review(store)
            self._workflows.wake(RUNS)
        elif any(not row.turn_at for row in rows):
            self._workflows.wake(RUNS)
        if self._triggers and (runs_changed or config is not self.versions.current):
            self._triggers.wake()
        begun = {slot.workflow for slot in list(self._supervisor.slots)}
        unclaimed = (row for row in rows if row.queue and not row.ticket and row.workflow not in begun)
        for queue in {row.queue for row in unclaimed}:
            if self._supervisor.offer_slot(queue):
                self._workflows.wake(queue)
        # A shared worker tidies when it is idle, or an hour late if it never is.
        if now >= self._tidy_at + (_TIDY_EVERY if self._is_shared and runs else 0):
            has_more = self._workflows.delete_old({row.run for row in rows})
            self._tidy_at = self._tidy_at if has_more else now + _TIDY_EVERY

    def _review(self, store: JobStore) -> None:
        """Make sure that each open run has a worker and a workflow."""
        self._remove_dead_workers(store)
        self._renew_versions(store)
        workers, runs = store.workers(), store.open_runs()
        pools = [pool for worker in workers for pool in worker.pools]
        self._workflows.keep_queues(self._queues, heartbeat.queues_of(pools))
        live = self._workflows.recover([worker.name for worker in workers], [run.workflow for run in runs])
        for run in runs:
            _find_host(store, run, workers)
        # A run that needs several locks queues for one at a time, so a later one could pass it at the next.
        reserved: set[str] = set()
        for run in runs:
            ahead, pool = run_ahead(run, runs), heartbeat.pool_of(run, workers)
            if pool and ahead and ahead.turn_at and not heartbeat.pool_of(ahead, workers, is_for_sets=True):
                give_up(store, ahead, run.fingerprint, run.host)
            is_next = pool and not (ahead and ahead.context == run.context)
            is_behind = not reserved.isdisjoint(run.spec.turns)
            if is_next and not run.turn_at and not run.stop and len(run.spec.turns) > 1:
                reserved.update(run.spec.turns)
            if run.workflow not in live and (run.turn_at or run.stop or (is_next and not is_behind)):
                store.change_run(run, workflow=(root := f"run-{run.run}-{os.urandom(4).hex()}"))
                locks = run.spec.turns if run.turn_at or not run.stop else ()
                # This is safe before COMMIT, as the workflow's first step waits for the state's lock.
                self._workflows.start_run(run.run, root, locks)

    def _renew_versions(self, store: JobStore) -> None:
        versions = self.versions
        if versions.offered:
            store.log(logging.INFO, "The worker has taken up the edited project.")
            if self._triggers:
                self._triggers.review(store, versions.offered.config.project)
        if versions.offered or versions.former:
            versions.renew({run.fingerprint for run in store.open_runs()})
        stored = next((worker for worker in store.workers() if worker.name == self.name), None)
        state = versions.current.fingerprint, versions.former
        if self._is_shared and stored and (stored.fingerprint, stored.former or []) != state:
            heartbeat.note_versions(store, self.name, *state)

    def _remove_dead_workers(self, store: JobStore) -> None:
        trusts_leases, locks = time.monotonic() - self._connected_since >= _GRACE, self._history.locks
        for worker in store.workers():
            if worker.name != self.name and heartbeat.has_gone(worker, store, locks, trusts_leases):
                if worker.is_shared:
                    logger.warning("The worker %s has gone; its jobs go to other workers.", worker.name)
                heartbeat.lose_worker(store, worker.name)
                locks.clear_away(worker.name)

    def _keep_lease(self) -> None:
        while not self._leaving.wait(min(2, self.versions.current.project.lease / 5)):
            try:
                self._renew()
            except InladeError:
                self._connected_since = float("inf")

    def _renew(self) -> None:
        config = self.versions.current
        with autocommit(self._history) as store:
            lease = config.project.lease
            heartbeat.renew(
                store, self.name, config.fingerprint, self._slots, self._is_shared, lease, self._is_draining
            )
        self._connected_since = min(self._connected_since, time.monotonic())


def _find_host(store: JobStore, run: RunRow, workers: list[WorkerRow]) -> None:
    """A temporary worker adopts the runs of its project that have no worker."""
    candidates = (
        worker.name for worker in workers if worker.fingerprint == run.fingerprint and not worker.is_shared
    )
    if not heartbeat.pool_of(run, workers) and (host := next(candidates, None)):
        store.change_run(run, host=host)
