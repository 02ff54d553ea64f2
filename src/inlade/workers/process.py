"""Starts a worker in this process, handles its signals, and exits."""

import os
import shutil
import signal
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from multiprocessing.util import get_temp_dir
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from inlade.workers import helper_pool

if TYPE_CHECKING:
    from inlade.workers.worker import MakeTriggers


def usual_slots() -> int:
    return max(2, os.cpu_count() or 1)


def work(
    path: Path,
    slots: int | None = None,
    *,
    make_triggers: "MakeTriggers | None" = None,
    wait_for_name: Callable[[], tuple[str, int]] | None = None,
    log_format: str | None = None,
    beside: Callable[[helper_pool.ProjectVersions], AbstractContextManager[object]] = nullcontext,
) -> None:
    """Be a worker. SIGTERM or SIGINT drains it, and a second signal ends it at once.

    A shared worker is given `make_triggers`. A temporary one is given `wait_for_name`, which returns its name
    and its number of slots. `beside` is entered while the worker works, and may serve the console.
    """
    helper_pool.warm_up()  # first, so that its imports overlap with these
    from inlade.project.fingerprint import code_of, fingerprint
    from inlade.project.reader import read_valid_project
    from inlade.runs.home import home_of
    from inlade.workers import logs
    from inlade.workers.heartbeat import new_worker_name
    from inlade.workers.worker import Worker

    project = read_valid_project(path)
    code = code_of(project)
    name, slots = wait_for_name() if wait_for_name else (new_worker_name(), slots or usual_slots())
    config = helper_pool.WorkerConfig(
        path, project, code, fingerprint(project, code), home_of(project), name, log_format
    )
    if log_format:
        logs.configure(log_format)
        logs.ids = {"worker": name}
    worker = Worker(config, slots, make_triggers)

    def drain(*_: object) -> None:
        worker.drain()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: leave(1))

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, drain)
    with beside(worker.versions):
        worker.work()


def leave(status: int) -> NoReturn:
    """Exit at once, as a normal exit would wait for DBOS's threads. The helpers end with this process."""
    sys.stderr.flush()
    with suppress(OSError):
        shutil.rmtree(get_temp_dir())  # with the socket of the helpers' server
    os._exit(status)
