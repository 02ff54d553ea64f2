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
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSConfig, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowStatus
from filelock import FileLock

from inlade.engine.board import changing, looking, patiently
from inlade.engine.dispatching import Attempt, Moves, advance, news_for
from inlade.errors import StorageError
from inlade.history.database import SCHEMA, server_engine, server_errors
from inlade.history.store import History
from inlade.model.plain import from_plain, to_plain
from inlade.runs.home import Home
from inlade.targets.connecting import for_libpq

RUNS = "runs"  # the queue, with a partition for each plan and each `exclusive` name

_APPLICATION = "inlade"
_VERSION = "2"  # by default a hash of the code, which would strand runs at an upgrade
_LAST_PRIORITY = 2**31 - 1
_KEPT = timedelta(hours=1)
_MOST_DELETED = 5000  # at a time
_FAST_RUNS = 2  # a worker that carries more runs than this polls less often for each

# Seconds
_POLL_JOBS, _POLL_NEWS, _POLL_TURN = 0.04, 0.15, 0.1
_TIME_TO_BEGIN = 5

# `worker_concurrency` is one number for all machines. So a worker wakes a queue for each slot that it has
# free, and this limit, whose period is below the clock's resolution, gives it one job each time.
_JOB_QUEUE: dict[str, Any] = {"limiter": {"limit": 1, "period": 0.0001}, "polling_interval_sec": 600}


class Workflows:
    """A process can have one. `attempt` is given the run, the id and the queue of a job's workflow."""

    def __init__(
        self,
        home: Home,
        history: History,
        worker: str,
        attempt: Callable[[int, str, str], None],
        nudge: Callable[[], None],
    ) -> None:
        self._home = home
        self._history = history
        self._worker = worker
        self._attempt = attempt
        self._nudge = nudge
        self._executing: list[str] = []
        self._runs: list[str] = []  # those of them that are a `run` or a `turn`
        self._silent_since: dict[str, float] = {}

    def launch(self, queues: Collection[str]) -> None:
        logging.getLogger("dbos").setLevel(logging.CRITICAL)  # its migration logs before it has `config`
        database = self._database()
        config: DBOSConfig = {
            "name": _APPLICATION,
            "executor_id": self._worker,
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
            with server_errors(self._home.state) if self._home.state else nullcontext():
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
        if state := self._home.state:
            engine = server_engine(for_libpq(state), max_overflow=-1, pool_pre_ping=True)
            return {
                "system_database_engine": engine,
                "system_database_url": "postgresql://state/state",  # only says which kind it is
                "dbos_system_schema": f"{SCHEMA}_dbos",
            }
        file = self._home.folder / "queues.db"
        with FileLock(file.with_suffix(".lock")), closing(sqlite3.connect(file)) as connection:
            connection.execute("pragma journal_mode = wal")
        url = f"sqlite:///{quote(str(file))}"  # SQLAlchemy ends a URL's path at ?, and decodes its %2F
        DBOS.migrate(url)
        return {"system_database_url": url}

    def _define(self) -> None:
        history = self._history

        @DBOS.workflow(name="turn", max_recovery_attempts=None)
        def turn(number: int, root: str, turns: list[str]) -> None:
            with self._noted(self._runs):
                rest = _enqueue_run(number, root, turns)
                DBOS.wait_first([rest], polling_interval_sec=self._paced(_POLL_TURN))

        @DBOS.workflow(name="run", max_recovery_attempts=None)
        def run(number: int, root: str) -> None:
            children: dict[str, Any] = {}
            watcher, seen, ended = None, None, None
            with self._noted(self._runs):
                while True:
                    moves = from_plain(Moves, next_moves(number, root, list(children), ended))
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
                    self._nudge()
                    if watcher is None or watcher.workflow_id == ended or moves.seen != seen:
                        watcher, seen = DBOS.start_workflow(watch, number, moves.seen, moves.wait), moves.seen
                    if moves.has_backlog:
                        time.sleep(_POLL_NEWS)  # so that one step sees to several jobs
                    handles = [watcher, *children.values()]
                    ended = DBOS.wait_first(handles, polling_interval_sec=self._paced(_POLL_JOBS)).workflow_id

        @DBOS.step(name="advance")
        def next_moves(number: int, root: str, children: list[str], ended: str | None) -> Any:
            def work() -> Moves:
                with changing(history, number) as board:
                    return advance(board, number, root, children, ended, _has_timed_out)

            return to_plain(patiently(work, math.inf))

        @DBOS.workflow(name="job", max_recovery_attempts=None)
        def job(number: int, name: str, queue: str) -> None:
            """It has no steps: a worker that recovers it goes on from the job's own checkpoint."""
            with self._noted() as workflow:
                self._attempt(number, workflow, queue)

        @DBOS.workflow(name="watch", max_recovery_attempts=None)
        def watch(number: int, seen: str, seconds: float) -> None:
            def has_news() -> bool:
                with looking(history) as board:
                    return news_for(board, board.run(number), is_sharing=seen.startswith("+")) != seen

            deadline = time.monotonic() + seconds
            with self._noted():
                while time.monotonic() < deadline:
                    time.sleep(self._paced(_POLL_NEWS))
                    if patiently(has_news, math.inf):
                        return

    def _paced(self, seconds: float) -> float:
        """Thirty runs that each polled at full speed would leave the worker no time for their jobs."""
        return seconds * max(1, len(self._runs) / _FAST_RUNS)

    @contextmanager
    def _noted(self, *lists: list[str]) -> Iterator[str]:
        workflow = str(DBOS.workflow_id)
        for noted in (self._executing, *lists):
            noted.append(workflow)
        try:
            yield workflow
        except Exception:
            logging.getLogger("inlade").exception("The workflow %s has failed, and is replaced.", workflow)
            raise
        finally:
            for noted in (self._executing, *lists):
                noted.remove(workflow)
            self._nudge()

    def start_run(self, number: int, root: str, turns: Collection[str]) -> None:
        """All runs take their locks in one order, so that no two wait for each other."""
        _enqueue_run(number, root, sorted(turns, reverse=True) or [root])

    def wake(self, queue: str) -> None:
        DBOS.wake_queue(queue)

    def keep_queues(self, own: Collection[str], wanted: Collection[str]) -> None:
        """Register this worker's queues, and delete those of no worker."""
        registered = {queue.name for queue in DBOS.list_queues()}
        _register(DBOS.register_queue, {RUNS, *own} - registered)
        for name in registered - {RUNS, *own, *wanted}:
            DBOS.delete_queue(name)

    def recover(self, workers: Collection[str], roots: Collection[str | None]) -> set[str]:
        """Put back what others than these workers had begun. Returns the ids of the runs' live workflows."""
        pending, now = _listed(status="PENDING"), time.monotonic()
        if gone := {str(workflow.executor_id) for workflow in pending} - set(workers):
            DBOS.recover_workflows(list(gone))
        # DBOS may fail to record that a workflow has ended, as on a full disk.
        own = {workflow.workflow_id for workflow in pending if workflow.executor_id == self._worker}
        self._silent_since = {name: self._silent_since.get(name, now) for name in own - {*self._executing}}
        dead = {name for name, since in self._silent_since.items() if now - since > _TIME_TO_BEGIN}
        live = {run.workflow_id for run in _listed(queue_name=RUNS, status=["ENQUEUED", "PENDING"])}
        waiting = live - {workflow.workflow_id for workflow in pending}
        if dead := dead | {name for name in waiting if name.partition(".")[0] not in roots}:
            DBOS.cancel_workflows(list(dead))
        return live - dead

    def wait_for_ends(self, open_runs: Collection[int]) -> None:
        """As the worker leaves, DBOS has a moment to record what has ended. Others recover the rest."""
        deadline = time.monotonic() + 1
        while time.monotonic() < deadline and any(
            workflow.name == "job" or (workflow.name != "watch" and _run_of(workflow) not in open_runs)
            for workflow in _listed(status="PENDING", executor_id=self._worker)
        ):
            time.sleep(0.01)

    def delete_old(self, open_runs: Collection[int]) -> bool:
        """DBOS keeps every workflow until it is told otherwise. True if there may be more to delete."""
        old = _listed(end_time=(datetime.now(UTC) - _KEPT).isoformat(), limit=_MOST_DELETED)
        if spent := [workflow.workflow_id for workflow in old if _run_of(workflow) not in open_runs]:
            DBOS.delete_workflows(spent)
        return bool(spent) and len(old) == _MOST_DELETED


def _register(register: Callable[..., object], names: Collection[str]) -> None:
    for name in names:
        options = {"partition_concurrency": 1} if name == RUNS else _JOB_QUEUE
        register(name, on_conflict="never_update", **options)


def _enqueue_run(number: int, root: str, turns: list[str]) -> Any:
    first, *others = turns
    options: EnqueueOptions = {
        "workflow_name": "turn" if others else "run",
        "workflow_id": f"{root}.{len(turns)}" if DBOS.workflow_id else root,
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
    found = _listed(workflow_ids=[workflow], status="CANCELLED")
    return any(status.recovery_attempts == 1 for status in found)


def _listed(**filters: Any) -> list[WorkflowStatus]:
    return DBOS.list_workflows(load_input=False, load_output=False, **filters)


def _run_of(workflow: WorkflowStatus) -> int | None:
    kind, *parts = workflow.workflow_id.split("-")
    return int(parts[0]) if kind == "run" else None
