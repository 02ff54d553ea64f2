"""Tells a run that is going on from one whose process died, by a lock that ends with the process."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from inlade.model.results import ImportResult, RunResult, Status

CUT_OFF = (
    "The run was cut off: its process ended before it could record the outcome, so rows may or may "
    "not have been written. Running it again is safe for keyed loads; before you repeat an append, "
    "look at the table."
)


class RunLocks:
    """One lock file for each run, or worker, that is going on."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: dict[int | str, FileLock] = {}

    def hold(self, run: int | str) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._path(run), thread_local=False)
        lock.acquire(timeout=10)
        self._held[run] = lock

    def release(self, run: int | str, leaves_file: bool = False) -> None:
        if lock := self._held.pop(run, None):
            lock.release()
            if not leaves_file:
                self.clear_away(run)

    def clear_away(self, run: int | str) -> None:
        with suppress(OSError):
            self._path(run).unlink()
            self._path(run).with_suffix(".cancel").unlink()

    def release_all(self) -> None:
        for run in list(self._held):
            self.release(run)

    def is_alive(self, run: int | str) -> bool:
        if run in self._held:
            return True
        if not self._path(run).exists():
            return False
        try:
            # A short wait, as another reader may hold the lock for a moment to ask the same.
            with FileLock(self._path(run)).acquire(timeout=0.05, poll_interval=0.005):
                return False
        except Timeout:
            return True

    def has_died(self, run: int | str) -> bool:
        """False also for one that never had a lock here."""
        return self._path(run).exists() and not self.is_alive(run)

    def ask_to_stop(self, run: int) -> None:
        self._path(run).with_suffix(".cancel").touch()

    def is_asked_to_stop(self, run: int) -> bool:
        return self._path(run).with_suffix(".cancel").exists()

    def _path(self, run: int | str) -> Path:
        return self._folder / f"{run}.lock"


def cut_off(run: RunResult, name: str, is_explained: bool = False) -> RunResult:
    """The run as it reads once its process has died. Imports that had ended keep their outcome.

    The run has an error if Inlade itself has killed the process, and that says why.
    """
    imports = tuple(
        replace(result, status=Status.FAILED, error=run.error or CUT_OFF)
        if result.status in (Status.PENDING, Status.RUNNING)
        else result
        for result in run.imports
    )
    if imports == run.imports and not is_explained:
        imports += (ImportResult(name, table="", status=Status.FAILED, error=run.error or CUT_OFF),)
    return replace(run, status=Status.FAILED, imports=imports)
