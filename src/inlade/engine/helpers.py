"""A worker's helper processes. Each does one job at a time, and waits for the next."""

import multiprocessing
import multiprocessing.forkserver
import os
import signal
import threading
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

import psutil

if TYPE_CHECKING:
    from inlade.engine.ending import Outcome
    from inlade.project.definitions import ProjectFile
    from inlade.runs.home import Home

_CONTEXT = multiprocessing.get_context("forkserver")
_MOST_IDLE_BYTES = 350 << 20


@dataclass(frozen=True)
class Briefing:
    """A helper works from the project as its worker has read it."""

    project: "ProjectFile"
    fingerprint: str
    home: "Home"
    worker: str


def warm_up() -> None:
    """Start the process that helpers are forked from. It imports the engine once for them all."""
    _CONTEXT.set_forkserver_preload(["inlade.engine.warming"])
    multiprocessing.forkserver.ensure_running()


class Helper:
    def __init__(self, briefing: Briefing) -> None:
        self._pipe, theirs = _CONTEXT.Pipe()
        process = _CONTEXT.Process(target=_serve, args=(theirs, briefing))
        process.start()
        theirs.close()
        self._process = psutil.Process(process.pid)

    def begin(self, ticket: str, attempt: int) -> None:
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
        self._briefing = briefing
        self._idle: list[Helper] = []
        self._turn = threading.Lock()

    def take(self) -> Helper:
        with self._turn:
            while self._idle:
                if (helper := self._idle.pop()).memory:
                    return helper
        return Helper(self._briefing)

    def start(self, count: int) -> None:
        """Ahead of need. Each gets ready by itself."""
        with suppress(OSError, EOFError):
            for _ in range(count - len(self._idle)):
                self._idle.append(Helper(self._briefing))

    def give_back(self, helper: Helper) -> None:
        if helper.memory > _MOST_IDLE_BYTES:
            helper.kill()
        else:
            self._idle.append(helper)


def _serve(pipe: Connection, briefing: Briefing) -> None:
    from inlade.engine.helping import serve

    serve(pipe, briefing)
