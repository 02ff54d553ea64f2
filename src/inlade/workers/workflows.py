"""Runs as DBOS workflows, with their jobs as children. No other module imports DBOS.

    turn    holds one lock of a run that needs several, by its place in a partitioned queue
    run     holds the last lock, enqueues the jobs that are ready, and waits for the first to end
    job     makes one attempt at a job
    watch   ends when something other than the end of a job needs the run's attention

The id of each begins with that of its run's first workflow, such as `run-12-3f9a`.
"""

import logging
import math
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSConfig, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowStatus
from filelock import FileLock

from inlade.errors import StorageError
from inlade.model.serialization import from_plain, to_plain
from inlade.runs.home import Home
from inlade.state.database import SCHEMA, server_engine, server_errors
from inlade.state.store import History
from inlade.targets.connect import for_libpq
from inlade.workers.dispatcher import Attempt, NextStep, advance, change_digest
from inlade.workers.job_store import autocommit, retry_on_outage, transaction

RUNS = "runs"  # the queue, with a partition for each plan and each `exclusive` name

_APPLICATION = "inlade"
_VERSION = "2"  # by default a hash of the code, which would strand runs at an upgrade
_LAST_PRIORITY = 2**31 - 1
_KEPT = timedelta(hours=1)
_MOST_DELETED = 5000  # at a time
_FAST_RUNS = 2  # a worker that carries more runs than this polls less often for each

# Seconds
_POLL_JOBS, _POLL_CHANGES, _POLL_LOCK = 0.04, 0.15, 0.1
_TIME_TO_BEGIN = 5

# `worker_concurrency` is one number for all machines. So a worker wakes a queue for each slot that it has
# free, and this limit, whose period is below the clock's resolution, gives it one job each time.
_JOB_QUEUE: dict[str, Any] = {"limiter": {"limit": 1, "period": 0.0001}, "polling_interval_sec": 600}


@dataclass
class Workflows:
    """A process can have only one."""

    home: Home
    history: History
    worker: str
    attempt: Callable[[int, str, str], None]  # is called with the run, id and queue of a job's workflow
    nudge: Callable[[], None]
    _executing: list[str] = field(default_factory=list)
    _runs: list[str] = field(default_factory=list)  # those of them that are a `run` or a `turn`
    _silent_since: dict[str, float] = field(default_factory=dict)

    def launch(self, queues: Collection[str]) -> None:
        logging.getLogger("dbos").setLevel(logging.CRITICAL)  # its migration logs before it has `config`
        database = self._database()
        config: DBOSConfig = {
            "name": _APPLICATION,
            "executor_id": self.worker,
            "application_version": _VERSION,
            "enable_otlp": False,
            "serializer": DBOSPortableJSONSerializer(),
            "log_level": "CRITICAL",
            "use_listen_notify": False,
            "notification_listener_polling_interval_sec": 60,
            **database,  # type: ignore[typeddict-item]
        }
        DBOS(config=config)
        logging.getLogger("dbos").propagate = False
        self._define()
        try:
            with server_errors(self.home.state) if self.home.state else nullcontext():
                # DBOS takes a second to notice a queue that is registered after its launch.
                with suppress(sa.exc.ProgrammingError):  # its tables are yet to be made
                    client = DBOSClient(application_name=_APPLICATION, lazy=True, **database)
                    _register(client.register_queue, [RUNS, *queues])
                    client.destroy()
                DBOS.launch()
        except StorageError:
            DBOS.destroy(destroy_registry=True)  # so that the process may try again
            raise

    def _database(self) -> dict[str, Any]:
        if state := self.home.state:
            engine = server_engine(for_libpq(state), max_overflow=-1, pool_pre_ping=True)
            return {
                "system_database_engine": engine,
                "system_database_url": "postgresql://state/state",  # only says which kind it is
                "dbos_system_schema": f"{SCHEMA}_dbos",
            }
        file = self.home.folder / "queues.db"
        with FileLock(file.with_suffix(".lock")), closing(sqlite3.connect(file)) as connection:
            connection.execute("pragma journal_mode = wal")
        url = f"sqlite:///{quote(str(file))}"  # SQLAlchemy ends a URL's path at ?, and decodes its %2F
        DBOS.migrate(url)
        return {"system_database_url": url}

    def _define(self) -> None:
        @DBOS.workflow(name="turn", max_recovery_attempts=None)
        def turn(number: int, root: str, locks: list[str]) -> None:
            with self._tracked(self._runs):
                rest = _enqueue_run(number, root, locks)
                DBOS.wait_first([rest], polling_interval_sec=self._paced(_POLL_LOCK))

        @DBOS.workflow(name="run", max_recovery_attempts=None)
        def run(number: int, root: str) -> None:
            children: dict[str, Any] = {}
            watcher, seen, ended = None, None, None
            with self._tracked(self._runs):
                while True:
                    moves = from_plain(NextStep, next_moves(number, root, list(children), ended))
                    if moves.is_last and watcher:
                        DBOS.cancel_workflow(watcher.workflow_id)
                    if moves.cancelled:
                        DBOS.cancel_workflows(list(moves.cancelled))
                    if moves.is_last:
                        return
                    children = {name: child for name, child in children.items() if name not in moves.over}
                    children |= {
                        attempt.workflow: _enqueue_job(number, attempt) for attempt in moves.attempts
                    }
                    self.nudge()
                    if watcher is None or watcher.workflow_id == ended or moves.seen != seen:
                        watcher, seen = DBOS.start_workflow(watch, number, moves.seen, moves.wait), moves.seen
                    if moves.has_backlog:
                        time.sleep(_POLL_CHANGES)  # so that one step handles several ended jobs
                    handles = [watcher, *children.values()]
                    ended = DBOS.wait_first(handles, polling_interval_sec=self._paced(_POLL_JOBS)).workflow_id

        @DBOS.step(name="advance")
        def next_moves(number: int, root: str, children: list[str], ended: str | None) -> Any:
            def work() -> NextStep:
                with transaction(self.history, number) as store:
                    return advance(store, number, root, children, ended, _has_timed_out)

            return to_plain(retry_on_outage(work, math.inf))

        @DBOS.workflow(name="job", max_recovery_attempts=None)
        def job(number: int, name: str, queue: str) -> None:
            """This has no DBOS steps: a worker that recovers it goes on from the job's own checkpoint."""
            with self._tracked() as workflow:
                self.attempt(number, workflow, queue)

        @DBOS.workflow(name="watch", max_recovery_attempts=None)
        def watch(number: int, seen: str, seconds: float) -> None:
            def has_changed() -> bool:
                with autocommit(self.history) as store:
                    return change_digest(store, store.run(number), is_sharing=seen.startswith("+")) != seen

            deadline = time.monotonic() + seconds
            with self._tracked():
                while time.monotonic() < deadline:
                    time.sleep(self._paced(_POLL_CHANGES))
                    if retry_on_outage(has_changed, math.inf):
                        return

    def _paced(self, seconds: float) -> float:
        """Thirty runs that each polled at full speed would leave the worker no time for their jobs."""
        return seconds * max(1, len(self._runs) / _FAST_RUNS)

    @contextmanager
    def _tracked(self, *lists: list[str]) -> Iterator[str]:
        workflow = str(DBOS.workflow_id)
        for running in (self._executing, *lists):
            running.append(workflow)
        try:
            yield workflow
        except Exception:
            logging.getLogger("inlade").exception("The workflow %s has failed, and is replaced.", workflow)
            raise
        finally:
            for running in (self._executing, *lists):
                running.remove(workflow)
            self.nudge()

    def start_run(self, number: int, root: str, locks: Collection[str]) -> None:
        """All runs take their locks in one order, so that no two wait for each other."""
        _enqueue_run(number, root, sorted(locks, reverse=True) or [root])

    def wake(self, queue: str) -> None:
        DBOS.wake_queue(queue)

    def keep_queues(self, served: Collection[str], wanted: Collection[str]) -> None:
        """Register this worker's queues, and delete those of no worker."""
        registered = {queue.name for queue in DBOS.list_queues()}
        _register(DBOS.register_queue, {RUNS, *served} - registered)
        for name in registered - {RUNS, *served, *wanted}:
            DBOS.delete_queue(name)

    def recover(self, workers: Collection[str], roots: Collection[str | None]) -> set[str]:
        """Requeue the workflows of workers other than these. Returns the ids of the runs' live workflows."""
        pending, now = _listed(status="PENDING"), time.monotonic()
        if gone := {str(workflow.executor_id) for workflow in pending} - set(workers):
            DBOS.recover_workflows(list(gone))
        # DBOS may fail to record that a workflow has ended, as on a full disk.
        pending_here = {workflow.workflow_id for workflow in pending if workflow.executor_id == self.worker}
        self._silent_since = {
            name: self._silent_since.get(name, now) for name in pending_here - {*self._executing}
        }
        dead = {name for name, since in self._silent_since.items() if now - since > _TIME_TO_BEGIN}
        live = {run.workflow_id for run in _listed(queue_name=RUNS, status=["ENQUEUED", "PENDING"])}
        waiting = live - {workflow.workflow_id for workflow in pending}
        if dead := dead | {name for name in waiting if name.partition(".")[0] not in roots}:
            DBOS.cancel_workflows(list(dead))
        return live - dead

    def wait_for_ends(self, open_runs: Collection[int]) -> None:
        """Give DBOS up to a second to record ended workflows before exit. Other workers recover the rest."""
        deadline = time.monotonic() + 1
        while time.monotonic() < deadline and any(
            workflow.name == "job" or (workflow.name != "watch" and _run_of(workflow) not in open_runs)
            for workflow in _listed(status="PENDING", executor_id=self.worker)
        ):
            time.sleep(0.01)

    def delete_old(self, open_runs: Collection[int]) -> bool:
        """Delete old workflows, which DBOS would keep for ever. Returns True if more may be left."""
        old = _listed(end_time=(datetime.now(UTC) - _KEPT).isoformat(), limit=_MOST_DELETED)
        if unneeded := [workflow.workflow_id for workflow in old if _run_of(workflow) not in open_runs]:
            DBOS.delete_workflows(unneeded)
        return bool(unneeded) and len(old) == _MOST_DELETED


def _register(register: Callable[..., object], names: Collection[str]) -> None:
    for name in names:
        options = {"partition_concurrency": 1} if name == RUNS else _JOB_QUEUE
        register(name, on_conflict="never_update", **options)


def _enqueue_run(number: int, root: str, locks: list[str]) -> Any:
    first, *others = locks
    options: EnqueueOptions = {
        "workflow_name": "turn" if others else "run",
        "workflow_id": f"{root}.{len(locks)}" if DBOS.workflow_id else root,
        "queue_name": RUNS,
        "queue_partition_key": first,
        "priority": number,
        "app_version": _VERSION,
    }
    return DBOS.enqueue_workflow_with_options(options, number, root, *([others] if others else []))


def _enqueue_job(number: int, attempt: Attempt) -> Any:
    options: EnqueueOptions = {
        "workflow_name": "job",
        "workflow_id": attempt.workflow,
        "queue_name": attempt.queue,
        "priority": max(1, _LAST_PRIORITY - int(attempt.urgency * 1000)),
        "app_version": _VERSION,
    }
    if attempt.delay:
        options["delay_seconds"] = attempt.delay
    if attempt.timeout:
        options["workflow_timeout"] = attempt.timeout
    return DBOS.enqueue_workflow_with_options(options, number, attempt.job, attempt.queue)


def _has_timed_out(workflow: str) -> bool:
    """A workflow that was recovered keeps its first deadline, so it has not had its full time."""
    cancelled = _listed(workflow_ids=[workflow], status="CANCELLED")
    return any(status.recovery_attempts == 1 for status in cancelled)


def _listed(**filters: Any) -> list[WorkflowStatus]:
    return DBOS.list_workflows(load_input=False, load_output=False, **filters)


def _run_of(workflow: WorkflowStatus) -> int | None:
    kind, *parts = workflow.workflow_id.split("-")
    return int(parts[0]) if kind == "run" else None
