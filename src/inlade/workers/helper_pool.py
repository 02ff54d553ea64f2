"""The pool of helper processes, in which jobs, the console's runs and the trials of `inlade tune` are done.

This module is imported before the engine is, so it loads what a helper needs only in that helper.
"""

import logging
import math
import multiprocessing
import multiprocessing.forkserver
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TextIO, TypeVar, cast

import psutil

from inlade.errors import InladeError, StorageError
from inlade.model.options import parse_size

if TYPE_CHECKING:
    from inlade.project.definitions import ProjectFile
    from inlade.runs.home import Home

logger = logging.getLogger("inlade")

Result = TypeVar("Result")
Task = Callable[["TaskContext"], Result]  # it is pickled, and so is its result

_PROCESSES = multiprocessing.get_context("forkserver")
_MOST_IDLE_BYTES = 350 << 20
_HEADROOM = 1.5  # the limit is what Inlade keeps to; a helper is killed only well past it

# Seconds
_WATCH_INTERVAL = 0.1
_HEARTBEAT = 1
_TIME_TO_DIE = 5


@dataclass(frozen=True)
class WorkerConfig:
    """What a helper is given: the project as its worker has read it, and where to work."""

    path: Path
    project: "ProjectFile"
    code: Mapping[str, bytes] = field(repr=False)  # of its hooks
    fingerprint: str
    home: "Home"
    worker: str
    log_format: str | None = None  # None for a temporary worker, as its command does the reporting


class Cause(Enum):
    """Why a helper ended before its task did."""

    NO_START = auto()
    DEATH = auto()
    STOP = auto()
    TIMEOUT = auto()
    MEMORY = auto()
    FAULT = auto()


class HelperLost(InladeError):
    """A task has no result, and its helper has gone, perhaps in the middle of a COMMIT."""

    def __init__(self, message: str, cause: Cause = Cause.FAULT) -> None:
        super().__init__(message)
        self.cause = cause

    @property
    def is_transient(self) -> bool:
        return self.cause in (Cause.NO_START, Cause.DEATH, Cause.STOP)


def timeout_message(seconds: float) -> str:
    return f"The job took more than its `timeout` of {seconds:g} s, and was stopped."


def warm_up() -> None:
    """Start the process that helpers are forked from. It imports the engine once for them all."""
    _PROCESSES.set_forkserver_preload(["inlade.workers.preload"])
    multiprocessing.forkserver.ensure_running()


class HelperPool:
    """The helpers of one version of the project. Each does one task at a time. Any thread may call."""

    def __init__(self, config: WorkerConfig) -> None:
        self.config = config
        self._is_closed = False
        self._idle: list[_Helper] = []
        self._lock = threading.Lock()

    def run(
        self,
        task: Task[Result],
        *,
        stop: threading.Event | None = None,
        timeout: float | None = None,
        memory_limit: str | None = None,
        answer: Callable[..., object] | None = None,
        before_kill: Callable[[HelperLost], None] = lambda _: None,
        spares: int = 0,
    ) -> Result:
        """Do the task in a helper, and return its result or raise its InladeError.

        The helper is killed, and HelperLost is raised, once `stop` is set or a limit is passed. What the
        task asks meanwhile goes to `answer`, in this thread; such a task is timed from its first question.
        `spares` helpers are started ahead of need.
        """
        helper = self._take()
        try:
            helper.send(task)
            with suppress(HelperLost):
                for _ in range(spares - len(self._idle)):
                    self._idle.append(_Helper(self.config))
            result: Result | InladeError = helper.watch(stop, timeout, memory_limit, answer)
        except BaseException as error:
            try:
                if isinstance(error, HelperLost):
                    before_kill(error)
            finally:
                helper.kill(_TIME_TO_DIE)
            raise
        self._give_back(helper)
        if isinstance(result, InladeError):
            raise result
        return result

    def close(self) -> None:
        """Kill the idle helpers. The others are killed when their tasks end."""
        with self._lock:
            self._is_closed = True
            while self._idle:
                if (helper := self._idle.pop()).memory:  # the id of one that has died may be another's by now
                    helper.kill()

    def _take(self) -> "_Helper":
        with self._lock:
            while self._idle:
                if (helper := self._idle.pop()).memory:
                    return helper
        return _Helper(self.config)

    def _give_back(self, helper: "_Helper") -> None:
        with self._lock:
            if self._is_closed or helper.memory > _MOST_IDLE_BYTES:
                helper.kill()
            else:
                self._idle.append(helper)


class _Helper:
    def __init__(self, config: WorkerConfig) -> None:
        try:
            self._pipe, theirs = _PROCESSES.Pipe()
            with theirs:
                self._child = _PROCESSES.Process(target=_serve, args=(theirs, config))
                self._child.start()
            self._process = psutil.Process(self._child.pid)
        except (OSError, EOFError, psutil.Error) as error:
            raise HelperLost(f"No helper process could be started: {error}", Cause.NO_START) from None

    def send(self, message: object) -> None:
        with suppress(OSError):  # the helper has died, which `watch` reports
            self._pipe.send(message)

    def watch(
        self,
        stop: threading.Event | None,
        timeout: float | None,
        memory_limit: str | None,
        answer: Callable[..., object] | None,
    ) -> Any:
        began = math.inf if answer else time.monotonic()
        while not (stop and stop.is_set()):
            if message := self._receive():
                is_question, value = message
                if isinstance(value, HelperLost):
                    raise value
                if not is_question:
                    return value
                assert answer is not None
                self.send(answer(*value))
                began = min(began, time.monotonic())
            if memory_limit and self.memory > parse_size(memory_limit) * _HEADROOM:
                text = f"The job went well past its `memory_limit` of {memory_limit}, and was stopped."
                raise HelperLost(text, Cause.MEMORY)
            if timeout and time.monotonic() - began > timeout:
                raise HelperLost(timeout_message(timeout), Cause.TIMEOUT)
        raise HelperLost("The job was stopped.", Cause.STOP)

    def _receive(self) -> tuple[bool, Any] | None:
        with suppress(OSError, EOFError):
            if self._pipe.poll(_WATCH_INTERVAL):
                return cast(tuple[bool, Any], self._pipe.recv())
            if self.memory:  # the pipe cannot tell, as a process that a hook has forked may hold it open
                return None
        raise HelperLost("The job's helper process died. Was it killed, or out of memory?", Cause.DEATH)

    @property
    def memory(self) -> int:
        """Resident memory in bytes, or 0 once the helper has died."""
        try:
            return int(self._process.memory_info().rss)
        except psutil.Error:
            return 0

    def kill(self, timeout: float = 0) -> None:
        """Kill the helper and whatever its hooks have started. Wait up to `timeout` seconds for its end."""
        with suppress(psutil.Error):
            self._process.kill()
        with suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        wait([self._child.sentinel], timeout)
        self._pipe.close()


class TaskContext:
    """What a task can use inside its helper."""

    def __init__(self, pipe: Connection, config: WorkerConfig) -> None:
        from inlade.workers.logs import RunLogHandler

        self.config = config
        self.history = config.home.history()
        self.log_handler = RunLogHandler(self.history)
        # This is called every second while the task runs. The helper kills itself if it returns False.
        self.heartbeat: Callable[[], bool] | None = None
        self._pipe = pipe

    def ask(self, *question: object) -> Any:
        """Call the `answer` that the parent process passed to `run`, and return its result."""
        try:
            self._pipe.send((True, question))
            return self._pipe.recv()
        except (OSError, EOFError):  # the parent has gone
            die()


def die() -> NoReturn:
    """End this helper, and whatever its hooks have started."""
    os.killpg(0, signal.SIGKILL)
    raise SystemExit


def _serve(pipe: Connection, config: WorkerConfig) -> NoReturn:
    from inlade.project.hooks import pin
    from inlade.workers import logs

    os.setsid()
    for number in (signal.SIGINT, signal.SIGTERM):  # its parent decides when it stops
        signal.signal(number, lambda *_: None)
    sys.stdout = sys.stderr
    os.dup2(2, 1)
    context = TaskContext(pipe, config)
    if config.log_format:
        logs.configure(config.log_format)
        logging.getLogger().addHandler(context.log_handler)
        sys.stdout = sys.stderr = cast(TextIO, logs.PrintLogger())
    pin(config.code)
    threading.Thread(target=_watch_parent, args=(context,), daemon=True).start()
    try:
        if not pipe.poll(0.01):
            _fill_caches(context)
        while True:
            logs.ids = {"worker": config.worker}
            pipe.send((False, _result_of(pipe.recv(), context)))
    finally:
        die()


def _fill_caches(context: TaskContext) -> None:
    """Do what is slow only the first time, while a new helper has no task."""
    from inlade.mapping.workspace import Workspace
    from inlade.model.plans import PlanDefinition
    from inlade.model.serialization import from_plain
    from inlade.runs.jobs.assignments import Checkpoint, JobOutput
    from inlade.workers.job_store import autocommit

    with suppress(InladeError), autocommit(context.history) as store:
        store.job_of_attempt("")
        store.open_runs()
    for kind in (Checkpoint, JobOutput):
        from_plain(kind, {})
    unused = context.config.home.folder / "work" / "unused"
    Workspace(unused, parse_size(PlanDefinition.memory_limit)).close()


def _result_of(task: Task[object], context: TaskContext) -> object:
    try:
        return task(context)
    except InladeError as error:
        # The classes of other modules may not survive pickling.
        kind = next(kind for kind in type(error).__mro__ if kind.__module__ == InladeError.__module__)
        return error if kind is type(error) else kind(str(error))
    except Exception as error:
        logger.exception("A job met a fault in Inlade. Please report it.")
        return HelperLost(f"Unexpected {type(error).__name__}.")
    finally:
        context.heartbeat = None
        sys.stdout.flush()
        context.log_handler.flush()


def _watch_parent(context: TaskContext) -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    while not wait([parent.sentinel], _HEARTBEAT):
        context.log_handler.flush()
        with suppress(StorageError):
            if (heartbeat := context.heartbeat) and not heartbeat() and heartbeat is context.heartbeat:
                break
    die()


class ProjectVersions:
    """A worker's project as it is now, and as it was before edits, for as long as runs need that.

    Any thread may read them. Only the worker's main thread changes them, under the state's lock.
    """

    def __init__(self, config: WorkerConfig) -> None:
        self.current = config
        self.helpers = {config.fingerprint: HelperPool(config)}  # the oldest first
        self.offered: HelperPool | None = None  # an edited version that is waiting to become current

    @property
    def former(self) -> list[str]:
        return [fingerprint for fingerprint in self.helpers if fingerprint != self.current.fingerprint]

    def renew(self, needed: Container[str]) -> None:
        """Make the offered version current, and drop the versions that no open run needs."""
        before, offered = self.helpers, self.offered
        self.current = offered.config if offered else self.current
        current = self.current.fingerprint
        kept = {name: pool for name, pool in before.items() if name in needed and name != current}
        self.helpers = kept | {current: offered or before[current]}
        if offered:
            self.offered = None
        for pool in set(before.values()) - set(self.helpers.values()):
            pool.close()
