"""The small file in a home that says when retention is next due."""

import hashlib
import json
import time
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from inlade.errors import StorageError
from inlade.formats.atomic_files import atomic_write
from inlade.model.sources import DEFAULT_RETENTION
from inlade.runs.home import Home

_FORMAT = 1
_FILE = "retention.json"
_ROUNDS = 4  # in each period of retention


@dataclass
class RetentionSchedule:
    """When a home was last cleaned, and how long its projects keep things. Times are Unix seconds."""

    since: float  # when automatic retention began in this home
    cleaned_at: dict[str, float] = field(default_factory=dict)  # for each history that the home is used with
    retentions: dict[str, float] = field(default_factory=dict)  # of each project that uses the home
    seen_at: dict[str, float] = field(default_factory=dict)  # when each of those was last known to exist

    @classmethod
    def read(cls, home: Home) -> Self | None:
        """Return None if the file is missing or damaged, which only delays the next round."""
        try:
            stored = json.loads((home.folder / _FILE).read_bytes())
            if (version := stored.pop("format")) > _FORMAT:
                raise StorageError(f"{home.folder / _FILE} has format {version}. Upgrade Inlade.")
            return cls(**stored)
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            return None

    @classmethod
    def begin(cls, home: Home) -> Self:
        """A new machine, such as a container, goes on where those that share its `state` are."""
        if not home.state:
            return cls(time.time())
        from inlade.state.expired_runs import cleaning_record

        with home.history() as history:
            record = cleaning_record(history, datetime.now(UTC))
        cleaned_at = {_history_of(home): record.cleaned_at.timestamp()} if record.cleaned_at else {}
        return cls(record.since.timestamp(), cleaned_at)

    def save(self, home: Home) -> None:
        with atomic_write(home.folder / _FILE) as file:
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


def _history_of(home: Home) -> str:
    return hashlib.sha256(home.state.encode()).hexdigest()[:12] if home.state else "own"
