"""Applies retention unasked. Most runs only read one small file, which says that it is not yet due."""

import hashlib
import json
import logging
import sys
import time
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from inlade.errors import InladeError, StorageError
from inlade.formats.atomic_files import replacing
from inlade.model.results import Interrupted, RunResult
from inlade.model.sources import DEFAULT_RETENTION
from inlade.runs.home import Home, find_home

logger = logging.getLogger("inlade")

_FORMAT = 1
_FILE = "retention.json"
_ROUNDS = 4  # in each period of retention
_LEAST_SECONDS = 2  # that a round may take after a run
_SHARE_OF_RUN = 0.05
_WORKER_SECONDS = 60


@dataclass
class Upkeep:
    """What a home knows of retention. Times are in seconds since 1970."""

    since: float  # the first run of an Inlade that applies it by itself
    cleaned_at: dict[str, float] = field(default_factory=dict)  # for each history that the home is used with
    retentions: dict[str, float] = field(default_factory=dict)  # of each project that uses the home
    seen_at: dict[str, float] = field(default_factory=dict)  # when each of those was last known to exist

    @classmethod
    def read(cls, home: Home) -> Self | None:
        """A damaged file only puts the next round off."""
        try:
            stored = json.loads((home.folder / _FILE).read_bytes())
            if (found := stored.pop("format")) > _FORMAT:
                raise StorageError(f"{home.folder / _FILE} has format {found}. Upgrade Inlade.")
            return cls(**stored)
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            return None

    @classmethod
    def begin(cls, home: Home) -> Self:
        """A new machine, such as a container, goes on where those that share its `state` are."""
        if not home.state:
            return cls(time.time())
        from inlade.state.retention import cleaning_record

        with home.history() as history:
            record = cleaning_record(history, datetime.now(UTC))
        cleaned_at = {_history_of(home): record.cleaned_at.timestamp()} if record.cleaned_at else {}
        return cls(record.since.timestamp(), cleaned_at)

    def save(self, home: Home) -> None:
        with replacing(home.folder / _FILE) as file:
            file.write(json.dumps({"format": _FORMAT, **asdict(self)}).encode())

    @property
    def retention(self) -> timedelta:
        """Projects that share a home share its runs, so the longest counts."""
        return timedelta(seconds=max(self.retentions.values(), default=DEFAULT_RETENTION.total_seconds()))

    def note_project(self, file: Path, retention: timedelta) -> None:
        self.retentions[str(file)], self.seen_at[str(file)] = retention.total_seconds(), time.time()

    def note_cleaned(self, home: Home) -> None:
        self.cleaned_at[_history_of(home)] = time.time()

    def has_cleaned(self, home: Home) -> bool:
        return _history_of(home) in self.cleaned_at

    def is_due(self, home: Home) -> bool:
        period, cleaned_at = self.retention.total_seconds(), self.cleaned_at.get(_history_of(home), 0)
        return time.time() >= max(self.since + period, cleaned_at + period / _ROUNDS)


def is_due(home: Home) -> bool:
    """The first call starts the count, and makes the home's project known to others that use the home."""
    known = Upkeep.read(home)
    upkeep = known or Upkeep.begin(home)
    noted = upkeep.retentions.get(str(home.project))
    if home.project and home.retention is not None and noted != home.retention.total_seconds():
        upkeep.note_project(home.project, home.retention)
        known = None
    if not known:
        upkeep.save(home)
    return upkeep.is_due(home)


def clean_after_run(home: Home, result: RunResult, seconds: float, into: str | None = None) -> None:
    """For a run that took so many seconds. `into` is its target's URL, if no project has that."""
    if not result.dry_run and result.status.has_ended:
        try:
            _clean_if_due(home, max(_LEAST_SECONDS, seconds * _SHARE_OF_RUN), into)
        except KeyboardInterrupt:
            raise Interrupted(result) from None


def clean_in_own_process(project: Path) -> None:
    """For a worker, which is spared the libraries and their memory."""
    import subprocess

    command = [sys.executable, "-P", "-m", __name__, str(project)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.stderr:
        logger.warning("%s", done.stderr.strip())


def _clean_if_due(home: Home, seconds: float, into: str | None = None) -> None:
    try:
        if is_due(home):
            from inlade.runs.retention.clean import clean_for

            clean_for(home, seconds, into)
    except (InladeError, OSError) as error:
        logger.warning("Retention could not be applied in full. %s", error)
    except Exception:  # the run's rows have committed, and its caller must learn of that
        logger.exception("Applying retention met a fault in Inlade. Please report it.")


def _history_of(home: Home) -> str:
    return hashlib.sha256(home.state.encode()).hexdigest()[:12] if home.state else "own"


if __name__ == "__main__":
    _clean_if_due(find_home(Path(sys.argv[1])), _WORKER_SECONDS)
