"""Runs previews, uploads and undos, each in a new process, so hooks and feeds stay out of the console's."""

import logging
import os
import shutil
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from uuid import uuid4

from inlade.errors import InladeError, StorageError, UsageError
from inlade.model.plans import Request
from inlade.project.definitions import ProjectImport
from inlade.project.run_requests import plan_for
from inlade.project.sections.identities import as_identity
from inlade.runs.cancellation import on_cancel
from inlade.runs.recorder import Caller
from inlade.state.killed_runs import IN_DOUBT, NOT_COMMITTED
from inlade.state.schema import runs
from inlade.state.store import History
from inlade.targets.connect import end_sessions, session_name_of
from inlade.workers import logs
from inlade.workers.helper_pool import Cause, HelperLost, HelperPool, Result, TaskContext, WorkerConfig

logger = logging.getLogger("inlade")

ConsoleTask = Callable[[WorkerConfig, Caller], object]  # it is pickled

_LIMITS = (Cause.TIMEOUT, Cause.MEMORY)
_MAX_AT_ONCE = 4
_TIME_TO_START = 120  # seconds
_NOT_BEGUN = "The run did not begin. Look at the worker's log."


class ConsoleTasks:
    def __init__(self, history: History) -> None:
        self._history = history
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()
        self._is_closed = False
        self._computing = threading.Semaphore(_MAX_AT_ONCE)

    def start(
        self, config: WorkerConfig, caller: Caller, task: ConsoleTask, into: ProjectImport | None
    ) -> int:
        """Return the run's number once it has begun, or raise the error that kept it from beginning.

        An upload is held to the `timeout` and `memory_limit` of the import that it goes `into`.
        """
        supervisor = _Supervisor(self._history, config, into)
        with self._lock:
            self._threads = [thread for thread in self._threads if thread.is_alive()]
            if self._is_closed:
                raise UsageError("The console is stopping. Try again when it is back.")
            if len(self._threads) >= _MAX_AT_ONCE:
                raise UsageError(f"{_MAX_AT_ONCE} previews, uploads and undos are going on. Wait for one.")
            thread = threading.Thread(target=supervisor.run, args=(task, caller), daemon=True)
            self._threads.append(thread)
            thread.start()
        try:
            return supervisor.begun.result(_TIME_TO_START)
        except TimeoutError:
            supervisor.stop.set()
            raise InladeError(_NOT_BEGUN) from None

    def compute(
        self, config: WorkerConfig, work: Callable[[WorkerConfig], Result], into: ProjectImport
    ) -> Result:
        """Do what is no run and writes no table, such as an export, and wait for its result."""
        with self._computing, closing(HelperPool(config)) as helpers:
            return helpers.run(partial(_compute, work), timeout=into.timeout, memory_limit=into.memory_limit)

    def close(self) -> None:
        """Refuse new tasks, and wait for those in progress."""
        with self._lock:
            self._is_closed = True
        for thread in self._threads:
            thread.join()


class _Supervisor:
    """Runs one task, and records its run as failed if it exceeds its time or memory limit."""

    def __init__(self, history: History, config: WorkerConfig, into: ProjectImport | None) -> None:
        self.begun = Future[int]()
        self.stop = threading.Event()
        self._history = history
        self._session_name = session_name_of(uuid4().hex)
        self._config = replace(config, project=replace(config.project, session_name=self._session_name))
        self._into = into

    def run(self, task: ConsoleTask, caller: Caller) -> None:
        into = self._into
        try:
            with closing(HelperPool(self._config)) as helpers:
                helpers.run(
                    partial(_run, task, caller),
                    stop=self.stop,
                    timeout=into.timeout if into else None,
                    memory_limit=into.memory_limit if into else None,
                    answer=self.begun.set_result,
                    before_kill=self._note_limit,
                )
            raise InladeError(_NOT_BEGUN)
        except InladeError as error:
            if not self.begun.done():
                self.begun.set_exception(error)
            elif into and isinstance(error, HelperLost) and error.cause in _LIMITS:
                with suppress(InladeError):  # a statement that is left running would keep its locks
                    end_sessions(self._config.project.urls(None)[into.connection], [self._session_name])
                with suppress(StorageError):
                    self._finish(self.begun.result(), str(error))

    def _note_limit(self, lost: HelperLost) -> None:
        """Record the reason before the process is killed, so that whoever then reads the run finds it."""
        if self.begun.done() and lost.cause in _LIMITS:
            is_open = (runs.c.number == self.begun.result()) & runs.c.finished_at.is_(None)
            with suppress(StorageError), self._history.exclusive_transaction() as connection:
                connection.execute(runs.update().where(is_open).values(error=str(lost)))

    def _finish(self, number: int, reason: str) -> None:
        """Record the run's end. Reading the run first checks in the ledger whether a COMMIT took effect."""
        history = self._history
        (result, *_), details = history.run(number).imports, next(iter(history.details(number)), {})
        shutil.rmtree(self._config.home.folder / "work" / history.run_info(number).uuid, ignore_errors=True)
        if result.error == IN_DOUBT:
            return
        if result.error in (reason, NOT_COMMITTED):
            result = replace(result, error=reason, finished_at=datetime.now(UTC))
            history.record_import(number, 0, result, details)
        is_explained = result.error == reason or not result.status.is_loss
        history.finish_run(number, result.status, None if is_explained else reason)


def _compute(work: Callable[[WorkerConfig], Result], helper: TaskContext) -> Result:
    return work(helper.config)


def _run(task: ConsoleTask, caller: Caller, helper: TaskContext) -> None:
    def begun(number: int) -> None:
        logs.ids["run"] = number
        helper.ask(number)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    on_cancel.set(lambda: os.kill(os.getpid(), signal.SIGINT))
    try:
        task(helper.config, replace(caller, on_start=begun))
    except KeyboardInterrupt:
        pass  # it is recorded as cancelled
    except InladeError as error:
        if "run" not in logs.ids:
            raise
        logger.error("%s", error)


def preview(request: Request, config: WorkerConfig, caller: Caller) -> None:
    from inlade.runs.project_run import run_imports

    plan = plan_for(config.project, request)
    run_imports(config.path, as_identity(config.project, request.run_as), plan, request, True, None, caller)


def undo(number: int, dry_run: bool, config: WorkerConfig, caller: Caller) -> None:
    from inlade.runs.undo import undo as undo_run

    undo_run(number, config.path, None, dry_run, None, caller, session_name=config.project.session_name)
