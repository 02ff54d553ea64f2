"""Previews, uploads and undos. Each has a new helper, so that hooks and feeds stay out of the console."""

import logging
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from inlade.engine import logs
from inlade.engine.helpers import Briefing, Helpers, TaskContext
from inlade.errors import InladeError, UsageError
from inlade.model.plans import Request
from inlade.model.results import RunResult
from inlade.project.identities import as_identity
from inlade.project.requests import plan_for
from inlade.runs.cancelling import on_cancel
from inlade.runs.recording import Caller

logger = logging.getLogger("inlade")

Errand = Callable[[Briefing, Caller], object]  # it is pickled

_MOST_AT_ONCE = 4
_TIME_TO_START = 120  # seconds
_NOT_BEGUN = "The run did not begin. Look at the worker's log."


class Errands:
    def __init__(self) -> None:
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()
        self._is_closed = False

    def start(self, briefing: Briefing, caller: Caller, errand: Errand) -> int:
        """Returns the run's number once it has begun, or raises what has kept it from beginning."""
        begun, stop = Future[int](), threading.Event()

        def supervise() -> None:
            try:
                with closing(Helpers(briefing)) as helpers:
                    helpers.run(partial(_run, errand, caller), stop=stop, answer=begun.set_result)
                raise InladeError(_NOT_BEGUN)
            except InladeError as error:
                if not begun.done():
                    begun.set_exception(error)

        with self._lock:
            self._threads = [thread for thread in self._threads if thread.is_alive()]
            if self._is_closed:
                raise UsageError("The console is stopping. Try again when it is back.")
            if len(self._threads) >= _MOST_AT_ONCE:
                raise UsageError(f"{_MOST_AT_ONCE} previews, uploads and undos are going on. Wait for one.")
            self._threads.append(thread := threading.Thread(target=supervise, daemon=True))
            thread.start()
        try:
            return begun.result(_TIME_TO_START)
        except TimeoutError:
            stop.set()
            raise InladeError(_NOT_BEGUN) from None

    def close(self) -> None:
        """Wait for those that are going on."""
        with self._lock:
            self._is_closed = True
        for thread in self._threads:
            thread.join()


def _run(errand: Errand, caller: Caller, helper: TaskContext) -> None:
    def begun(number: int) -> None:
        logs.ids["run"] = number
        helper.ask(number)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    on_cancel.set(lambda: os.kill(os.getpid(), signal.SIGINT))
    try:
        errand(helper.briefing, replace(caller, on_start=begun))
    except KeyboardInterrupt:
        pass  # it is recorded as cancelled
    except InladeError as error:
        if "run" not in logs.ids:
            raise
        logger.error("%s", error)


def preview(request: Request, briefing: Briefing, caller: Caller) -> None:
    from inlade.runs.projects import run_imports

    plan = plan_for(briefing.project, request)
    run_imports(
        briefing.path, as_identity(briefing.project, request.run_as), plan, request, True, None, caller
    )


def take_back(number: int, dry_run: bool, briefing: Briefing, caller: Caller) -> None:
    from inlade.runs.undo import undo

    undo(number, briefing.path, None, dry_run, None, caller)


def load_upload(
    request: Request, review: Path, is_preview: bool, briefing: Briefing, caller: Caller
) -> RunResult:
    from inlade.loading.reviewing import Review
    from inlade.runs.projects import run_imports

    (name,), project = request.names, briefing.project
    # The import's own rejects file is that of its feed.
    entry = replace(
        project.imports[name], definition=replace(project.imports[name].definition, rejects_file=None)
    )
    project = replace(project, imports={**project.imports, name: entry})
    caller = replace(caller, review=Review(entry.definition, review, is_preview))
    return run_imports(briefing.path, project, plan_for(project, request), request, is_preview, None, caller)
