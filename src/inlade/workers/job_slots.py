"""Supervises one attempt at a job: claims the job, watches its helper, and stores the outcome."""

import logging
import math
import os
import shutil
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from uuid import uuid4

from inlade.model.options import parse_size
from inlade.model.plans import PlanDefinition
from inlade.model.results import Status
from inlade.plans.jobs import Kind
from inlade.project.definitions import ProjectFile
from inlade.state.schema import jobs
from inlade.state.store import History
from inlade.workers.heartbeat import is_for_sets
from inlade.workers.helper_pool import Cause, HelperLost, ProjectVersions
from inlade.workers.job_attempt import attempt_job
from inlade.workers.job_endings import Outcome, end_attempt, log_ids
from inlade.workers.job_store import JobRow, RunRow, retry_on_outage, transaction

_TIME_TO_DEQUEUE = 0.15  # seconds


@dataclass(eq=False)
class Slot:
    workflow: str
    is_for_sets: bool
    attempt_id: str | None = None  # once the job is claimed
    stop: threading.Event = field(default_factory=threading.Event)


@dataclass
class Supervisor:
    versions: ProjectVersions
    history: History
    slot_count: int
    takes: Callable[[str], bool]  # whether the worker takes jobs from a queue now
    nudge: Callable[[], None]
    slots: list[Slot] = field(default_factory=list)  # those that are busy
    _offered_at: dict[str, float] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def claimed(self) -> dict[str, threading.Event]:
        """Map the id of each running attempt to the event that kills its helper."""
        return {slot.attempt_id: slot.stop for slot in list(self.slots) if slot.attempt_id}

    def offer_slot(self, queue: str) -> bool:
        """True if the queue should be asked for a job. Only one request is under way at a time."""
        with self._lock:
            now = time.monotonic()
            if not self._has_room(queue) or now < self._offered_at.get(queue, 0) + _TIME_TO_DEQUEUE:
                return False
            self._offered_at[queue] = now
            return True

    def attempt(self, number: int, workflow: str, queue: str) -> None:
        """If this returns without claiming the job, the run's workflow enqueues the job again."""
        with self._lock:
            self._offered_at.pop(queue, None)
            if not self._has_room(queue):
                return
            self.slots.append(slot := Slot(workflow, is_for_sets(queue)))
        self.nudge()
        try:
            attempt_id = uuid4().hex
            if claimed := retry_on_outage(partial(self._claim, number, workflow, attempt_id), math.inf):
                slot.attempt_id = attempt_id
                outcome = self._supervise(*claimed, slot.stop)
                retry_on_outage(partial(self._end, number, attempt_id, outcome), math.inf)
        finally:
            with self._lock:
                self.slots.remove(slot)

    def _has_room(self, queue: str) -> bool:
        busy = sum(slot.is_for_sets == is_for_sets(queue) for slot in self.slots)
        return busy < self.slot_count and self.takes(queue)

    def _claim(self, number: int, workflow: str, attempt_id: str) -> tuple[RunRow, JobRow] | None:
        name = self.versions.current.worker
        with transaction(self.history, number) as store:
            row = next(iter(store.jobs(jobs.c.workflow == workflow, jobs.c.queue.is_not(None))), None)
            if not row or row.ticket not in (None, attempt_id):
                return None
            # A worker that was declared dead may claim nothing, as its real death would go unnoticed.
            if all(worker.name != name for worker in store.workers()):
                return None
            run = store.run(number)
            store.change_run(run, attempts=run.attempts + 1)
            started_at = row.started_at if row.stop else store.now
            store.change_job(
                row,
                status=Status.RUNNING,
                ticket=attempt_id,
                worker=name,
                started_at=started_at,
                progress=None,
            )
            store.log(logging.INFO, "The job has started.", **log_ids(run, row))
            return run, row

    def _end(self, number: int, attempt_id: str, outcome: Outcome) -> None:
        with transaction(self.history, number) as store:
            end_attempt(store, attempt_id, outcome)

    def _supervise(self, run: RunRow, row: JobRow, stop: threading.Event) -> Outcome:
        versions = self.versions.helpers
        helpers = versions.get(run.fingerprint) or next(reversed(versions.values()))
        memory = _memory_limit(helpers.config.project, run, row)
        threads = min(run.spec.threads, len(run.spec.imports), os.cpu_count() or 1)
        spares = threads - 1 if row.job.kind is Kind.PLAN else 0
        task = partial(attempt_job, str(row.ticket), run.attempts)
        try:
            return helpers.run(task, stop=stop, memory_limit=memory, spares=spares)
        except HelperLost as lost:
            scratch = helpers.config.home.folder / "work" / f"{run.uuid}.{run.attempts}"
            shutil.rmtree(scratch, ignore_errors=True)
            was_cut_off = lost.cause is not Cause.NO_START
            return Outcome(Status.FAILED, str(lost), is_transient=lost.is_transient, was_cut_off=was_cut_off)


def _memory_limit(project: ProjectFile, run: RunRow, row: JobRow) -> str:
    plan = project.plans.get(run.spec.name)
    usual = plan.memory_limit if plan else PlanDefinition.memory_limit
    if row.stop or row.job.kind not in (Kind.LOAD, Kind.PRUNE, Kind.SET):
        return usual
    entries = [project.imports.get(part.name) for part in row.job.parts]
    return max(((entry and entry.memory_limit) or usual for entry in entries), key=parse_size)
