"""Being a worker, from this process's start to its end."""

import os
import signal
import sys
import threading
from pathlib import Path
from typing import NoReturn

from inlade.engine import helpers


def usual_slots() -> int:
    return max(2, os.cpu_count() or 1)


def work(path: Path, slots: int | None, name: str | None = None) -> None:
    """`name` is given to the worker of an `inlade run`. SIGTERM drains, and a second ends at once."""
    helpers.warm_up()  # first, so that its imports overlap with these
    from inlade.engine.roster import new_worker_name
    from inlade.engine.worker import Worker
    from inlade.project.fingerprint import fingerprint
    from inlade.project.reading import read_sound_project
    from inlade.runs.home import home_of

    project = read_sound_project(path)
    briefing = helpers.Briefing(project, fingerprint(project), home_of(project), name or new_worker_name())
    worker = Worker(briefing, slots or usual_slots(), is_shared=name is None)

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


def leave_with_parent() -> None:
    """The parent holds the other end of standard input."""

    def wait() -> None:
        os.read(0, 1)
        leave(1)

    threading.Thread(target=wait, daemon=True).start()
