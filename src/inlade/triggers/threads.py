"""Each of a shared worker's duties, in a thread of its own, so that none can hold up another."""

import logging
import threading
import time
from collections.abc import Callable

from inlade.project.definitions import ProjectFile
from inlade.runs.home import home_of
from inlade.runs.retention import automatic
from inlade.state.database import StateUnreachableError
from inlade.state.store import History
from inlade.triggers.hot_folders.watcher import Intakes
from inlade.triggers.project_edits import Reloader
from inlade.triggers.scheduler import Timekeeper
from inlade.workers.helper_pool import ProjectVersions
from inlade.workers.job_store import JobStore, transaction
from inlade.workers.notices.delivery import deliver
from inlade.workers.pauses import carry_pauses_over, pause_warnings

logger = logging.getLogger("inlade")

Duty = Callable[[], float]  # returns the seconds until it is next due

# Seconds
_AFTER_OUTAGE = 1
_AFTER_FAULT = 30
_LOOK_FOR_NOTICES = 3
_LOOK_AT_RETENTION = 60
_BETWEEN_CLEANINGS = 5


class TriggerThreads:
    def __init__(
        self, versions: ProjectVersions, history: History, read_at: float, nudge: Callable[[], None]
    ) -> None:
        self._versions = versions
        self._history = history
        self._is_draining = False
        self._may_clean_at = 0.0
        self._wakers: list[threading.Event] = []

        def notify() -> float:
            deliver(history, versions.current.project)
            return _LOOK_FOR_NOTICES

        def apply_retention() -> float:
            config = versions.current
            if automatic.is_due(home_of(config.project)) and time.monotonic() >= self._may_clean_at:
                automatic.clean_in_own_process(config.path)
                self._may_clean_at = time.monotonic() + _BETWEEN_CLEANINGS
            return min(_LOOK_AT_RETENTION, max(1, config.project.retention.total_seconds()))

        self._duties: list[Duty] = [
            Timekeeper(versions, history, nudge).look,
            Intakes(versions, history, nudge).look,
            notify,
            apply_retention,
            Reloader(versions, history, nudge, read_at).look,
        ]

    def review(self, store: JobStore, project: ProjectFile) -> None:
        """Before any schedule of this version of the project can fire."""
        carry_pauses_over(store, project)
        for warning in (*project.warnings, *(text for _, text in pause_warnings(store, project))):
            store.say(logging.WARNING, str(warning))

    def start(self) -> None:
        with transaction(self._history) as store:
            self.review(store, self._versions.current.project)
        for duty in self._duties:
            self._wakers.append(threading.Event())
            threading.Thread(target=self._repeat, args=(duty, self._wakers[-1]), daemon=True).start()

    def wake(self) -> None:
        """A run has ended, or the project has changed."""
        for each in self._wakers:
            each.set()

    def stop(self) -> None:
        self._is_draining = True

    def _repeat(self, duty: Duty, waker: threading.Event) -> None:
        while not self._is_draining:
            waker.clear()
            try:
                seconds = duty()
            except StateUnreachableError:  # the worker has said so
                seconds = _AFTER_OUTAGE
            except Exception:
                logger.exception("A duty of the worker has failed, and will be tried again.")
                seconds = _AFTER_FAULT
            waker.wait(seconds)
