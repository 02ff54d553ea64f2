"""Being a worker, from this process's start to its end."""

import os
import shutil
import signal
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from multiprocessing.util import get_temp_dir
from pathlib import Path
from typing import NoReturn

from inlade.workers import helper_pool


def usual_slots() -> int:
    return max(2, os.cpu_count() or 1)


def work(
    path: Path,
    slots: int | None,
    hired: Callable[[], tuple[str, int]] | None = None,
    log_format: str | None = None,
    beside: Callable[[helper_pool.ProjectVersions], AbstractContextManager[object]] = nullcontext,
) -> None:
    """`hired` gives the worker of an `inlade run` its name and slots. SIGTERM drains; a second ends it."""
    helper_pool.warm_up()  # first, so that its imports overlap with these
    from inlade.project.fingerprint import code_of, fingerprint
    from inlade.project.reader import read_sound_project
    from inlade.runs.home import home_of
    from inlade.workers import logs
    from inlade.workers.heartbeat import new_worker_name
    from inlade.workers.worker import Worker

    read_at, project = time.time(), read_sound_project(path)
    code = code_of(project)
    name, slots = hired() if hired else (new_worker_name(), slots or usual_slots())
    config = helper_pool.WorkerConfig(
        path, project, code, fingerprint(project, code), home_of(project), name, log_format
    )
    worker = Worker(config, slots)
    if log_format:
        logs.configure(log_format)
        logs.ids = {"worker": name}
    if not hired:
        worker.share(read_at)

    def drain(*_: object) -> None:
        worker.drain()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: leave(1))

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, drain)
    with beside(worker.versions):
        worker.work()


def leave(status: int) -> NoReturn:
    """At once: DBOS's threads would be waited for, and the helpers end when this process has."""
    sys.stderr.flush()
    with suppress(OSError):
        shutil.rmtree(get_temp_dir())  # with the socket of the helpers' server
    os._exit(status)
