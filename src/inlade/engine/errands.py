"""Runs that one process does, on behalf of a console: previews, uploads and undos."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing import parent_process
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from inlade.engine import logs
from inlade.engine.helpers import PROCESSES, Briefing
from inlade.errors import InladeError, UsageError
from inlade.runs.cancelling import on_cancel
from inlade.runs.recording import Caller

logger = logging.getLogger("inlade")

Errand = Callable[[Briefing, Caller], object]  # it is pickled

MOST_AT_ONCE = 4
_TIME_TO_START = 120  # seconds


class Errands:
    """Each has a process of its own, so that hooks and large feeds stay out of the console's."""

    def __init__(self) -> None:
        self._processes: list[BaseProcess] = []
        self._turn = threading.Lock()
        self._is_closed = False

    def start(self, briefing: Briefing, caller: Caller, errand: Errand) -> int:
        """Returns the run's number once it has begun, or raises what has kept it from beginning."""
        with self._turn:
            self._processes = [each for each in self._processes if each.is_alive()]
            if self._is_closed:
                raise UsageError("The console is stopping. Try again when it is back.")
            if len(self._processes) >= MOST_AT_ONCE:
                raise UsageError(f"{MOST_AT_ONCE} previews, uploads and undos are going on. Wait for one.")
            ours, theirs = PROCESSES.Pipe(duplex=False)
            process = PROCESSES.Process(target=_run, args=(theirs, briefing, caller, errand))
            process.start()
            theirs.close()
            self._processes.append(process)
        with ours, suppress(EOFError):
            if ours.poll(_TIME_TO_START):
                answer: int | InladeError = ours.recv()
                if isinstance(answer, InladeError):
                    raise answer
                return answer
            process.kill()
        raise InladeError("The run did not begin. Look at the worker's log.")

    def close(self) -> None:
        """Wait for those that are going on."""
        with self._turn:
            self._is_closed = True
        for each in self._processes:
            each.join()


def _run(pipe: Connection, briefing: Briefing, caller: Caller, errand: Errand) -> None:
    from inlade.engine.helping import die, settle_in

    keeper = settle_in(briefing)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    on_cancel.set(lambda: os.kill(os.getpid(), signal.SIGINT))

    def watch() -> None:
        console = parent_process()
        assert console is not None
        while not wait([console.sentinel], 1):
            keeper.flush()
        die()

    def begun(number: int) -> None:
        logs.ids = {"worker": briefing.worker, "run": number}
        pipe.send(number)

    threading.Thread(target=watch, daemon=True).start()
    try:
        errand(briefing, replace(caller, on_start=begun))
    except KeyboardInterrupt:
        pass  # it is recorded as cancelled
    except InladeError as error:
        if "run" in logs.ids:
            logger.error("%s", error)
        else:
            pipe.send(error)
    except Exception:
        logger.exception("A run met a fault in Inlade. Please report it.")
    finally:
        sys.stdout.flush()
        keeper.flush()
        die()
