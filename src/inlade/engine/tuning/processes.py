"""The processes of one trial. Like a worker's helpers, they are forked when needed and used again."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import parent_process
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from inlade.engine.helpers import PROCESSES
from inlade.errors import InladeError

Result = TypeVar("Result")
Ask = Callable[..., Any]  # from a process to whoever has given it its work

_LOOK_FOR_DEATH = 1  # seconds


class Processes:
    """Any thread may call any method."""

    def __init__(self) -> None:
        self._all: list[tuple[BaseProcess, Connection]] = []
        self._idle: list[tuple[BaseProcess, Connection]] = []
        self._turn = threading.Lock()
        self._is_closed = False

    def call(self, work: Callable[[Ask], Result], answer: Ask | None = None) -> Result:
        """`work` is pickled. What it asks meanwhile goes to `answer`, in this thread."""
        process, pipe = own = self._take()
        try:
            pipe.send(work)
            while True:
                while not pipe.poll(_LOOK_FOR_DEATH):
                    if wait([process.sentinel], 0):  # a process that a hook has forked may hold the pipe
                        raise EOFError
                is_question, value = pipe.recv()
                if not is_question:
                    break
                assert answer is not None
                pipe.send(answer(*value))
        except (EOFError, OSError):
            raise InladeError("A helper process has died. Look at the hooks, and at free memory.") from None
        with self._turn:
            self._idle.append(own)
        if isinstance(value, InladeError):
            raise value
        result: Result = value
        return result

    def close(self) -> None:
        """Kill them, along with whatever their hooks have started."""
        with self._turn:
            self._is_closed = True
        for process, _ in self._all:
            assert process.pid is not None
            process.kill()
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            wait([process.sentinel])

    def _take(self) -> tuple[BaseProcess, Connection]:
        with self._turn:
            if self._is_closed:
                raise InladeError("The trial has ended.")
            if self._idle:
                return self._idle.pop()
            ours, theirs = PROCESSES.Pipe()
            with theirs:
                (process := PROCESSES.Process(target=_serve, args=(theirs,))).start()
            self._all.append((process, ours))
            return process, ours


def _serve(pipe: Connection) -> None:
    def watch() -> None:
        command = parent_process()
        assert command is not None
        wait([command.sentinel])
        os.killpg(0, signal.SIGKILL)

    def ask(*question: object) -> object:
        pipe.send((True, question))
        return pipe.recv()

    os.setsid()
    sys.stdout = sys.stderr
    os.dup2(2, 1)
    threading.Thread(target=watch, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            work = pipe.recv()
            try:
                value = work(ask)
            except InladeError as error:
                value = InladeError(str(error))  # its own class and cause may not bear pickling
            sys.stdout.flush()
            pipe.send((False, value))
