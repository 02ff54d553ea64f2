"""A worker's helper processes. Each does one job at a time, and waits for the next."""

import multiprocessing
import multiprocessing.forkserver
import os
import signal
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from inlade.errors import UsageError

if TYPE_CHECKING:
    from inlade.engine.ending import Outcome
    from inlade.project.definitions import ProjectFile
    from inlade.runs.home import Home

PROCESSES = multiprocessing.get_context("forkserver")
_MOST_IDLE_BYTES = 350 << 20


@dataclass(frozen=True)
class Briefing:
    """A helper works from the project as its worker has read it."""

    path: Path
    project: "ProjectFile"
    code: Mapping[str, bytes] = field(repr=False)  # of its hooks
    fingerprint: str
    home: "Home"
    worker: str
    log_format: str | None = None  # none for the worker of a command, which reports for itself


def warm_up() -> None:
    """Start the process that helpers are forked from. It imports the engine once for them all."""
    PROCESSES.set_forkserver_preload(["inlade.engine.warming"])
    multiprocessing.forkserver.ensure_running()


class Helper:
    def __init__(self, briefing: Briefing) -> None:
        self._pipe, theirs = PROCESSES.Pipe()
        process = PROCESSES.Process(target=_serve, args=(theirs, briefing))
        process.start()
        theirs.close()
        self._process = psutil.Process(process.pid)

    def begin(self, ticket: str | None, attempt: int = 0) -> None:
        """With no ticket, it only imports the hooks."""
        with suppress(OSError):  # it has died, which `outcome` tells
            self._pipe.send((ticket, attempt))

    def outcome(self, seconds: float) -> "Outcome | None":
        """Raises EOFError if the helper has died."""
        try:
            if self._pipe.poll(seconds):
                outcome: Outcome = self._pipe.recv()
                return outcome
        except OSError as error:
            raise EOFError from error
        if not self.memory:  # a process that a hook has forked may hold the pipe open
            raise EOFError
        return None

    @property
    def memory(self) -> int:
        """In bytes; none once it has died."""
        try:
            return int(self._process.memory_info().rss)
        except psutil.Error:
            return 0

    def kill(self) -> None:
        """Along with whatever its hooks have started."""
        with suppress(OSError, psutil.Error):
            if self._process.is_running():
                self._process.kill()
                os.killpg(self._process.pid, signal.SIGKILL)
        self._pipe.close()


class Helpers:
    def __init__(self, briefing: Briefing) -> None:
        self.briefing = briefing
        self._is_closed = False
        self._idle: list[Helper] = []
        self._turn = threading.Lock()

    def take(self) -> Helper:
        with self._turn:
            while self._idle:
                if (helper := self._idle.pop()).memory:
                    return helper
        return Helper(self.briefing)

    def start(self, count: int) -> None:
        """Ahead of need. Each gets ready by itself."""
        with suppress(OSError, EOFError):
            for _ in range(count - len(self._idle)):
                self._idle.append(Helper(self.briefing))

    def give_back(self, helper: Helper) -> None:
        with self._turn:
            if self._is_closed or helper.memory > _MOST_IDLE_BYTES:
                helper.kill()
            else:
                self._idle.append(helper)

    def try_hooks(self, seconds: float) -> None:
        """Raises if one cannot be imported."""
        (helper := self.take()).begin(None)
        try:
            outcome = helper.outcome(seconds)
            error = outcome.error if outcome else f"Importing the hooks took more than {seconds:g} s."
        except EOFError:
            error = "Importing the hooks has ended the process."
        if error:
            helper.kill()
            raise UsageError(error)
        self.give_back(helper)

    def close(self) -> None:
        with self._turn:
            self._is_closed = True
            while self._idle:
                self._idle.pop().kill()


def _serve(pipe: Connection, briefing: Briefing) -> None:
    from inlade.engine.helping import serve

    serve(pipe, briefing)
