"""Being a worker, from this process's start to its end."""

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from inlade.engine import helpers


def usual_slots() -> int:
    return max(2, os.cpu_count() or 1)


def work(path: Path, slots: int | None, hired: Callable[[], tuple[str, int]] | None = None) -> None:
    """`hired` gives the worker of an `inlade run` its name and slots. SIGTERM drains; a second ends it."""
    helpers.warm_up()  # first, so that its imports overlap with these
    from inlade.engine.roster import new_worker_name
    from inlade.engine.worker import Worker
    from inlade.project.fingerprint import fingerprint
    from inlade.project.reading import read_sound_project
    from inlade.runs.home import home_of

    project = read_sound_project(path)
    name, slots = hired() if hired else (new_worker_name(), slots or usual_slots())
    briefing = helpers.Briefing(project, fingerprint(project), home_of(project), name)
    worker = Worker(briefing, slots, is_shared=hired is None)

    def drain(*_: object) -> None:
        worker.drain()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: leave(1))

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, drain)
    worker.work()


def leave(status: int) -> NoReturn:
    """At once: DBOS's threads would be waited for, and the helpers end when this process has."""
    sys.stderr.flush()
    os._exit(status)
