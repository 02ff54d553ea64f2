"""Starts, waits for, cancels and resumes the runs that workers do."""

import logging
import subprocess
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from inlade.errors import InladeError, StorageError, UsageError
from inlade.model.plans import Arrival, Request
from inlade.model.results import Interrupted, Progress, RunResult, Status
from inlade.plans.jobs import Kind
from inlade.project.definitions import ProjectFile
from inlade.project.fingerprint import fingerprint
from inlade.project.location import find_project
from inlade.project.reader import read_valid_project
from inlade.runs.home import find_home, home_of
from inlade.state.run_writer import started_here
from inlade.state.schema import audit, jobs, plan_runs
from inlade.state.store import PLAN, History
from inlade.workers import heartbeat
from inlade.workers.dispatcher import run_ahead, settle, stop_run
from inlade.workers.job_endings import end_job, give_up, revoke_attempt
from inlade.workers.job_store import JobRow, JobStore, RunRow, autocommit, retry_on_outage, transaction
from inlade.workers.notices.delivery import deliver
from inlade.workers.process import usual_slots
from inlade.workers.resume import abandon, is_stranded, reopen, request_of
from inlade.workers.run_spec import spec_for
from inlade.workers.temporary_worker import TemporaryWorker

logger = logging.getLogger("inlade")

OnProgress = Callable[[Progress], None] | None

_END_CHECKS_PER_POLL = 10
_MOST_STARTS = 5
_MOST_SILENT_POLLS = 4

# Seconds
_POLL_INTERVAL = 1
_TIME_TO_START = 60
_TIME_TO_LEAVE = 2
_TIME_TO_STOP = 10  # for a run in one process


def start(
    path: Path,
    project: ProjectFile,
    request: Request,
    detach: bool,
    progress: OnProgress,
    early_worker: TemporaryWorker | None,
) -> RunResult:
    spec, version = spec_for(path, project, request), fingerprint(project)
    open_run = partial(JobStore.add_run, spec=spec, fingerprint=version, start=started_here(request.run_as))
    with home_of(project).history() as history:
        result = _open_and_wait(history, path, version, open_run, detach, progress, early_worker)
        return _deliver_notices(history, project, result)


def resume(
    path: Path,
    number: int,
    detach: bool,
    progress: OnProgress,
    accept: tuple[str, ...],
    return_file: Callable[[JobStore, ProjectFile, int, Arrival], None],
) -> RunResult:
    """`return_file` moves a hot folder's file back from error/, if the run was for one."""
    project = read_valid_project(path)
    home, version = home_of(project), fingerprint(project)
    with home.history() as history:
        request = request_of(history, home, project, number)
        spec = spec_for(path, project, replace(request, accept=(*request.accept, *accept)))

        def open_run(store: JobStore) -> int:
            if accept:  # the run's `started_by` may be someone else
                guards = ", ".join(f"`{name}`" for name in accept)
                text = f"{spec.name} is resumed by {started_here().started_by}, who accepts {guards}."
                store.log(logging.INFO, text, plan=spec.name, run=number)
            deed = {
                "actor": started_here().started_by,
                "via": "command",
                "action": "resume",
                "subject": spec.name,
            }
            store.connection.execute(audit.insert().values(at=store.now, run=number, **deed))
            if is_stranded(store, history, number):
                abandon(store, store.run(number))
            reopen(store, number, spec, version)
            if request.arrival:
                return_file(store, project, number, request.arrival)
            return number

        result = _open_and_wait(history, path, version, open_run, detach, progress)
        return _deliver_notices(history, project, result)


def _deliver_notices(history: History, project: ProjectFile, result: RunResult) -> RunResult:
    """There may be no shared worker to deliver the run's notices."""
    if project.channels and result.status.has_ended:
        with suppress(StorageError):
            deliver(history, project)
    return result


def cancel(path: Path | None, number: int) -> RunResult:
    """Returns once the run, and its children, have stopped."""
    with find_home(path).history() as history:
        has_work_to_stop = ask_to_cancel(history, number)
        if history.run_info(number).kind != PLAN:
            return _stopped_in_one_process(history, number)
        if has_work_to_stop:
            file = find_project(path)
            with closing(_RunWaiter(history, file, fingerprint(read_valid_project(file)))) as waiter:
                waiter.wait_for(number, None)
        return history.run(number)


def ask_to_cancel(history: History, number: int) -> bool:
    """Ask without waiting. Returns True if something has yet to be stopped."""
    result = history.run(number)
    if all(run.status.has_ended for run in result.tree):
        raise UsageError(f"Run {number} has ended already: it is {result.status}.")
    if history.run_info(number).kind == PLAN:
        return _ask_to_stop(history, number)
    if not history.locks.is_alive(number):
        raise _out_of_reach(history, number)
    history.locks.ask_to_stop(number)
    return True


def _stopped_in_one_process(history: History, number: int) -> RunResult:
    deadline = time.monotonic() + _TIME_TO_STOP
    while time.monotonic() < deadline:
        if not history.is_alive(number):
            return history.run(number)
        time.sleep(0.05)
    raise _out_of_reach(history, number)


def _out_of_reach(history: History, number: int) -> UsageError:
    return UsageError(
        f"Run {number} has not stopped. It is done by one process, in {history.run_info(number).machine}, "
        "which may be a Python program. Interrupt that."
    )


def _ask_to_stop(history: History, number: int) -> bool:
    """True if a worker has yet to stop something."""
    with transaction(history) as store:
        for run in store.open_tree(number):
            # The `on_event` hook still hears of a cancel. A second cancel drops those calls too.
            for row in store.jobs(jobs.c.run == run.run, jobs.c.kind == Kind.EVENT):
                if row.status is Status.RUNNING or (run.stop and row.status is Status.PENDING):
                    end_job(store, run, row, Status.CANCELLED, None)
                elif row.queue:
                    revoke_attempt(store, row)  # to be enqueued with less time
            if not run.stop:
                stop_run(store, run, Status.CANCELLED)
            settle(store, run, store.jobs_of(run.run))
        return bool(store.open_tree(number))


def _open_and_wait(
    history: History,
    path: Path,
    version: str,
    open_run: Callable[[JobStore], int],
    detach: bool,
    progress: OnProgress,
    early_worker: TemporaryWorker | None = None,
) -> RunResult:
    with closing(_RunWaiter(history, path, version, early_worker)) as waiter:
        if detach:
            with transaction(history) as store:
                number = open_run(store)
                if not waiter.has_shared_workers(store, version):
                    logger.warning("No worker has this project as it is now. Run %d waits for one.", number)
            return history.run(number)
        number = waiter.open_with_worker(open_run)
        try:
            waiter.wait_for(number, progress)
        except KeyboardInterrupt:
            with suppress(KeyboardInterrupt):
                if _ask_to_stop(history, number):
                    waiter.wait_for(number, None)
            raise Interrupted(history.run(number)) from None
        with suppress(KeyboardInterrupt):
            retry_on_outage(waiter.wait_for_others)
    result = retry_on_outage(partial(history.run, number))
    _report(result, *retry_on_outage(partial(_usage_and_event_errors, history, number)))
    return result


def _usage_and_event_errors(history: History, number: int) -> tuple[bool, list[JobRow]]:
    """Whether the run was wrongly asked for, and the `on_event` calls of its tree that have failed."""
    with autocommit(history) as store:
        usage = sa.select(plan_runs.c.is_wrong_usage).where(plan_runs.c.run == number)
        tree = sa.select(plan_runs.c.run).where(plan_runs.c.context == store.run(number).context)
        failed = store.jobs(jobs.c.run.in_(tree), jobs.c.kind == Kind.EVENT, jobs.c.status == Status.FAILED)
        return bool(store.connection.scalar(usage)), failed


def _report(result: RunResult, is_wrong_usage: bool, failed: list[JobRow]) -> None:
    """Log the warnings and errors, and raise the UsageError, as a run in this process would have."""
    if is_wrong_usage:
        errors = (outcome.error for outcome in result.imports if outcome.error)
        raise UsageError(result.error or next(errors, ""))
    for run in result.tree:
        for outcome in run.imports:
            prefix = f"{outcome.name}: " if len(run.imports) > 1 or result.children else ""
            for warning in outcome.warnings:
                logger.warning("%s", prefix + warning)
            if outcome.error:
                logger.error("%s", prefix + outcome.error)
        for error in dict.fromkeys(row.error for row in failed if row.run == run.run):
            logger.warning("%s", error)


class _RunWaiter:
    """Waits for a run and its children, and starts a temporary worker if no shared one can do them."""

    def __init__(
        self, history: History, path: Path, fingerprint: str, early_worker: TemporaryWorker | None = None
    ) -> None:
        self._early_worker = early_worker
        self._history = history
        self._path = path
        self._fingerprint = fingerprint
        self._name: str | None = None
        self._worker: TemporaryWorker | None = None
        self._starts = 0
        self._watched = 0
        self._silent_polls = 0
        self._reported_waits: set[tuple[int, int]] = set()

    def has_shared_workers(self, store: JobStore, fingerprint: str) -> bool:
        alive = heartbeat.live_workers(store, self._history.locks)
        return any(fingerprint in worker.pools and not worker.is_draining for worker in alive)

    def open_with_worker(self, open_run: Callable[[JobStore], int]) -> int:
        """Open the run and assign its worker together, or another command's worker would adopt it."""
        with transaction(self._history) as store:
            runs = store.open_tree(number := open_run(store))
            if not runs or self.has_shared_workers(store, runs[0].fingerprint):
                return number
            self._name, slots = self._register_worker(store, runs)
        self._starts, self._silent_polls = self._starts + 1, 0
        self._worker, self._early_worker = self._early_worker or TemporaryWorker(self._path), None
        self._worker.begin(self._name, slots)
        return number

    def wait_for(self, number: int, progress: OnProgress) -> None:
        while retry_on_outage(lambda: self._poll(number, progress)):
            retry_on_outage(self._pause)

    def wait_for_others(self) -> None:
        """Wait for the runs that the temporary worker has adopted because they had no worker."""
        while self._worker:
            with autocommit(self._history) as store:
                hosted = store.runs(plan_runs.c.is_open, plan_runs.c.host == self._name)
            if not hosted:
                with suppress(subprocess.TimeoutExpired):
                    self._worker.process.wait(_TIME_TO_LEAVE)
                return
            run = hosted[0]
            logger.warning("Finishing run %d, of %s, which had no worker.", run.run, run.spec.name)
            self.wait_for(run.run, None)

    def close(self) -> None:
        if self._worker:
            self._worker.close()
            # A lock that is free, and still there, tells the next worker that this one has gone.
            self._history.locks.release(str(self._name), leaves_file=self._worker.process.returncode != 0)
            self._worker = None

    def _pause(self) -> None:
        """Sleep until the next poll is due, or until the watched run has ended."""
        query = sa.select(plan_runs.c.is_open).where(plan_runs.c.run == self._watched)
        with autocommit(self._history) as store:
            for _ in range(_END_CHECKS_PER_POLL):
                time.sleep(_POLL_INTERVAL / _END_CHECKS_PER_POLL)
                if not store.connection.scalar(query):
                    return

    def _poll(self, number: int, progress: OnProgress) -> bool:
        """Report progress, and start a worker if the run has none. Returns False once all has ended."""
        with autocommit(self._history) as store:
            runs = sorted(store.open_tree(number), key=lambda run: run.spec.path)
            self._watched = runs[0].run if runs else number
            has_worker = not runs or self._has_worker(store, runs[0])
            self._report_waits(store, runs)
            if progress and runs:
                is_running = (jobs.c.run == runs[0].run) & jobs.c.ticket.is_not(None)
                query = sa.select(jobs.c.progress).where(is_running).order_by(jobs.c.started_at)
                if latest := next(filter(None, store.connection.scalars(query)), None):
                    progress(Progress(**latest))
        if not has_worker:
            self._start_worker(number)
        return bool(runs)

    def _has_worker(self, store: JobStore, run: RunRow) -> bool:
        if self._worker and run.host == self._name:
            # One silent poll proves nothing, as it may follow an outage of the state database.
            is_silent = all(
                worker.name != self._name or worker.expires_at < store.now for worker in store.workers()
            )
            self._silent_polls = self._silent_polls + 1 if is_silent else 0
            return self._worker.process.poll() is None and self._silent_polls < _MOST_SILENT_POLLS
        return heartbeat.pool_of(run, heartbeat.live_workers(store, self._history.locks)) is not None

    def _report_waits(self, store: JobStore, runs: list[RunRow]) -> None:
        for run in (run for run in runs if not run.turn_at):
            ahead = run_ahead(run, store.open_runs())
            if ahead and ahead.context != run.context and (run.run, ahead.run) not in self._reported_waits:
                self._reported_waits.add((run.run, ahead.run))
                logger.warning("Run %d is waiting for run %d, of %s.", run.run, ahead.run, ahead.spec.name)

    def _start_worker(self, number: int) -> None:
        self.close()
        if self._starts >= _MOST_STARTS:
            raise InladeError(
                f"The worker keeps ending. Run {number} stays open, for the next worker or `inlade cancel`."
            )
        self.open_with_worker(lambda _: number)

    def _register_worker(self, store: JobStore, runs: list[RunRow]) -> tuple[str, int]:
        name = heartbeat.new_worker_name()
        slots = max(usual_slots(), *(run.spec.most_threads for run in runs))
        self._history.locks.hold(name)
        heartbeat.renew(store, name, self._fingerprint, slots, False, _TIME_TO_START)
        for run in runs:
            if run.fingerprint != self._fingerprint:
                give_up(store, run, self._fingerprint, name)
            store.change_run(run, host=name)
        return name, slots
