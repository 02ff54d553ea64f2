"""Tells a live run from one whose process has died, by a file lock that ends with the process."""

from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout


class RunLocks:
    """One lock file for each live run or worker."""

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
        """Whether its lock file is left with no holder. False for one that never had a lock here."""
        return self._path(run).exists() and not self.is_alive(run)

    def ask_to_stop(self, run: int) -> None:
        self._path(run).with_suffix(".cancel").touch()

    def is_asked_to_stop(self, run: int) -> bool:
        return self._path(run).with_suffix(".cancel").exists()

    def _path(self, run: int | str) -> Path:
        return self._folder / f"{run}.lock"
