"""Reloads the project when its files change. A broken edit is reported, and the last good version stays."""

import logging
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from inlade.errors import InladeError, UsageError
from inlade.model.plans import Occasion
from inlade.project.definitions import Problem, ProjectFile
from inlade.project.fingerprint import code_files, code_of, fingerprint
from inlade.project.reader import read_project
from inlade.project.run_requests import request_for
from inlade.project.sections.root import files_matching
from inlade.runs.home import home_of
from inlade.state.store import History
from inlade.workers.helper_pool import (
    Cause,
    HelperLost,
    HelperPool,
    ProjectVersions,
    TaskContext,
    WorkerConfig,
)
from inlade.workers.job_store import transaction
from inlade.workers.notices.alerts import PROJECT, clear_alert, post, raise_alert
from inlade.workers.run_spec import spec_for

logger = logging.getLogger("inlade")

Stamp = dict[str, tuple[int, ...]]

_ESSENTIALS = attrgetter("fingerprint", "project.identities", "project.channels", "project.connections")

# Seconds
_POLL_INTERVAL = 0.5
_TRY_AGAIN = 30  # what is broken may be mended elsewhere, as by installing a package
_TIME_TO_IMPORT = 60


class ProjectReloader:
    def __init__(
        self, versions: ProjectVersions, history: History, nudge: Callable[[], None], read_at: float
    ) -> None:
        """`read_at` is from just before the project was read."""
        config = versions.current
        _check_schedules(config.path, config.project)
        for channel in config.project.channels.values():
            if isinstance(channel.way, Problem):
                logger.warning("%s This worker cannot deliver those notices.", channel.way)
        self._versions = versions
        self._history = history
        self._nudge = nudge
        self._patterns = set(config.project.file_patterns)
        self._code = set(code_files(config.project))
        self._seen = self._stamp()
        self._loaded = self._seen if all(stat[0] < read_at * 1e9 for stat in self._seen.values()) else {}
        self._seen_at = time.monotonic()
        self._retry_at = float("inf")
        self._unreported: list[str | None] = [None]  # the latest error, or None for a sound project

    def poll(self) -> float:
        now, versions = time.monotonic(), self._versions
        if (stamp := self._stamp()) != self._seen:
            self._seen, self._seen_at = stamp, now  # an editor, or Git, may not have finished
        elif (
            now - self._seen_at >= _POLL_INTERVAL
            and not versions.offered
            and (stamp != self._loaded or now >= self._retry_at)
        ):
            self._loaded, self._retry_at, self._unreported = stamp, float("inf"), [None]
            try:
                versions.offered = self._read(versions.current)
                self._nudge()
            except (InladeError, OSError) as error:
                self._retry_at, self._unreported = now + _TRY_AGAIN, [str(error)]
        if self._unreported:
            _report(self._history, versions.current.project, self._unreported[0])
            self._unreported = []
        return _POLL_INTERVAL

    def _read(self, current: WorkerConfig) -> HelperPool | None:
        """Helpers for the edited project, or None if nothing that matters to a worker has changed."""
        project = read_project(current.path)
        self._patterns |= set(project.file_patterns)
        self._code |= set(code_files(project))
        project.raise_for_problems()
        if project.state != current.project.state:
            raise UsageError("`state` has changed, which takes a restart of the worker.")
        code = code_of(project)
        edited = replace(
            current, project=project, fingerprint=fingerprint(project, code), code=code, home=home_of(project)
        )
        if _ESSENTIALS(edited) == _ESSENTIALS(current):
            return None
        _check_schedules(current.path, project)
        helpers = HelperPool(edited)
        if project.hooks:
            _try_hooks(helpers)
        return helpers

    def _stamp(self) -> Stamp:
        stamp: Stamp = {}
        for file in set(map(Path, self._code)).union(*map(files_matching, self._patterns)):
            with suppress(OSError):
                stat = file.stat()
                stamp[str(file)] = (stat.st_ctime_ns, stat.st_mtime_ns, stat.st_size, stat.st_ino)
        return stamp


def _check_schedules(path: Path, project: ProjectFile) -> None:
    """Raise a UsageError if an active schedule could not start a run."""
    for schedule in (schedule for schedule in project.schedules if schedule.is_active):
        try:
            spec_for(path, project, request_for(schedule))
        except UsageError as error:
            place = project.duties[schedule.plan].place
            raise UsageError(f"{place}: The schedule {schedule.key} cannot run. {error}") from None


def _try_hooks(helpers: HelperPool) -> None:
    """Import the hooks in a helper, and raise if one cannot be imported."""
    try:
        helpers.run(_import_hooks, timeout=_TIME_TO_IMPORT)
    except InladeError as error:
        helpers.close()
        cause = error.cause if isinstance(error, HelperLost) else None
        if cause is Cause.TIMEOUT:
            raise UsageError(f"Importing the hooks took more than {_TIME_TO_IMPORT} s.") from None
        if cause is Cause.DEATH:
            raise UsageError("Importing the hooks has ended the process.") from None
        raise


def _import_hooks(helper: TaskContext) -> None:
    for hook in sorted(helper.config.project.hooks, key=str):
        hook.resolve()


def _report(history: History, project: ProjectFile, fault: str | None) -> None:
    machine = socket.gethostname()
    with transaction(history) as store:
        if fault is None:
            if clear_alert(store, PROJECT, machine):
                store.log(logging.INFO, "The project is sound again.")
            return
        text = f"An edit of the project on {machine} is broken, so its workers keep the last good one."
        if raise_alert(store, PROJECT, machine, f"{text}\n{fault}"):
            store.log(logging.ERROR, f"{text}\n{fault}")
            post(store, project.audience(Occasion.TROUBLE), Occasion.TROUBLE, None, text, fault)
