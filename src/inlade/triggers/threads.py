"""Runs each of a shared worker's triggers in its own thread, so that none can hold up another."""

import logging
import threading
import time
from collections.abc import Callable

from inlade.project.definitions import ProjectFile
from inlade.runs.home import home_of
from inlade.runs.retention import automatic
from inlade.state.database import StateUnreachableError
from inlade.state.store import History
from inlade.triggers.hot_folders.watcher import HotFolderWatchers
from inlade.triggers.project_edits import ProjectReloader
from inlade.triggers.scheduler import Scheduler
from inlade.workers.helper_pool import ProjectVersions
from inlade.workers.job_store import JobStore, transaction
from inlade.workers.notices.delivery import deliver
from inlade.workers.pauses import carry_pauses_over, pause_warnings

logger = logging.getLogger("inlade")

Poll = Callable[[], float]  # returns the seconds until it is next due

# Seconds
_AFTER_OUTAGE = 1
_AFTER_FAULT = 30
_NOTICES_EVERY = 3
_RETENTION_EVERY = 60
_BETWEEN_CLEANINGS = 5


class TriggerThreads:
    def __init__(
        self, versions: ProjectVersions, history: History, read_at: float, nudge: Callable[[], None]
    ) -> None:
        self._versions = versions
        self._history = history
        self._is_draining = False
        self._may_clean_at = 0.0

        def notify() -> float:
            deliver(history, versions.current.project)
            return _NOTICES_EVERY

        def apply_retention() -> float:
            config = versions.current
            if automatic.is_due(home_of(config.project)) and time.monotonic() >= self._may_clean_at:
                automatic.clean_in_own_process(config.path)
                self._may_clean_at = time.monotonic() + _BETWEEN_CLEANINGS
            return min(_RETENTION_EVERY, max(1, config.project.retention.total_seconds()))

        polls: list[Poll] = [
            Scheduler(versions, history, nudge).poll,
            HotFolderWatchers(versions, history, nudge).poll,
            notify,
            apply_retention,
            ProjectReloader(versions, history, nudge, read_at).poll,
        ]
        self._wakers = {poll: threading.Event() for poll in polls}

    def review(self, store: JobStore, project: ProjectFile) -> None:
        """Carry pauses over and log warnings, before any schedule of this project version can fire."""
        carry_pauses_over(store, project)
        for warning in (*project.warnings, *(text for _, text in pause_warnings(store, project))):
            store.log(logging.WARNING, str(warning))

    def start(self) -> None:
        with transaction(self._history) as store:
            self.review(store, self._versions.current.project)
        for poll, waker in self._wakers.items():
            threading.Thread(target=self._repeat, args=(poll, waker), daemon=True).start()

    def wake(self) -> None:
        for waker in self._wakers.values():
            waker.set()

    def stop(self) -> None:
        self._is_draining = True

    def _repeat(self, poll: Poll, waker: threading.Event) -> None:
        while not self._is_draining:
            waker.clear()
            try:
                seconds = poll()
            except StateUnreachableError:  # the worker's main loop has logged it
                seconds = _AFTER_OUTAGE
            except Exception:
                logger.exception("A background task of the worker has failed, and will be tried again.")
                seconds = _AFTER_FAULT
            waker.wait(seconds)
