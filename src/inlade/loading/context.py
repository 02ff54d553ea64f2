"""What the imports of one run share: its identity, folders, limits and connections."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inlade.errors import TargetError
from inlade.lake.run_files import RunFiles
from inlade.mapping.names import Catalog
from inlade.mapping.snapshots import DryRunWrite
from inlade.mapping.workspace import Workspace, storage_errors
from inlade.model.definitions import DEFAULT_LEDGER, Connection
from inlade.model.results import Progress
from inlade.model.tables import TableName
from inlade.targets.connect import connect
from inlade.targets.protocol import Target
from inlade.targets.row_locks import RowLocks, row_locks_of

if TYPE_CHECKING:
    from inlade.loading.preview_check import PreviewCheck


@dataclass(kw_only=True)
class RunContext:
    home: Path
    run_files: RunFiles
    number: int
    uuid: str
    dry_run: bool
    memory_limit: int
    progress: Callable[[Progress], None] | None = None
    is_undo: bool = False
    alias: str | None = None
    urls: Mapping[str, str] = field(default_factory=dict, repr=False)  # of the project's connections
    # Only a worker's jobs have these. Each attempt at a job has a number of its own in the run.
    attempt: int | None = None
    execution_context: int | None = None
    review: "PreviewCheck | None" = None  # holds an upload to its preview
    _serials: dict[str, Iterator[int]] = field(default_factory=lambda: defaultdict(itertools.count))

    @property
    def run_folder(self) -> Path:
        return self.run_files.folder_of(self.number)

    @property
    def folder(self) -> Path:
        """The folder for change sets and rejects. Those of a run's jobs sort by when the jobs began."""
        return self.run_folder / f"job-{self.attempt:07}" if self.attempt else self.run_folder

    @property
    def scratch(self) -> Path:
        """The folder for files that are of no use once the run, or the job, has ended."""
        return self.home / "work" / (f"{self.uuid}.{self.attempt}" if self.attempt else self.uuid)

    def relative_path(self, path: Path) -> str:
        """Name a file of the run as every machine does."""
        return path.relative_to(self.run_folder).as_posix()

    def fetch(self, relative_path: str) -> Path:
        """Return a file or folder of the run, downloading it first if the lake is remote."""
        return self.run_files.pull(self.run_folder / relative_path)

    def serial(self, of: str) -> int:
        """Return 0, 1, 2 and so on, counting apart for each name."""
        return next(self._serials[of])

    def report_path(self, name: str, kind: str) -> Path:
        """Return a file in the run's folder that no other import uses."""
        stem = "".join(char if char.isalnum() or char in "-." else "_" for char in name)[:60]
        serial = self.serial(f"{stem.lower()}.{kind}")
        return self.folder / f"{stem}{f'~{serial + 1}' if serial else ''}.{kind}.csv"

    @contextmanager
    def workspace(
        self, memory_limit: int | None = None, is_small: bool = False, long_columns: int = 0
    ) -> Iterator[Workspace]:
        with storage_errors():
            self.scratch.mkdir(parents=True, exist_ok=True)
        folder = self.scratch / f"spill-{self.serial('spill')}"
        with closing(Workspace(folder, memory_limit or self.memory_limit, is_small, long_columns)) as opened:
            yield opened

    def counter(self, name: str, step: str, total: int | None = None) -> Callable[[int], None]:
        """Report that a step has begun. The function that is returned takes the size of each batch."""
        done = 0

        def advance(rows: int) -> None:
            nonlocal done
            done += rows
            if self.progress:
                self.progress(Progress(name, step, done, total))

        advance(0)
        return advance


class Database:
    """A target that is connected on first use, with what a run has learnt of it."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.catalog = Catalog(lambda: self.target)
        self.rehearsed: list[DryRunWrite] = []  # what a dry run would have written so far
        self.unsaved: dict[Path, dict[str, Any]] = {}  # without a ledger: import states that wait for COMMIT
        self.ledger_is_forbidden = False
        self._ledger_is_prepared = False
        self._target: Target | None = None

    @property
    def target(self) -> Target:
        if self._target is None:
            self._target = connect(
                self.connection.url, self.connection.lock_timeout, self.connection.session_name
            )
        return self._target

    @property
    def row_locks(self) -> RowLocks | None:
        """Those of the open connection, if its database locks rows."""
        return row_locks_of(self._target)

    def ledger(self) -> TableName | None:
        """Return the table for commit markers, creating it if need be. Call this outside a transaction."""
        name = self.connection.ledger
        if name is not None and not self._ledger_is_prepared:
            self.ledger_is_forbidden = not self.target.prepare_ledger(name)
            if self.ledger_is_forbidden and name != DEFAULT_LEDGER:
                raise TargetError(f"The ledger {name} may not be created or written. Name another.")
            self._ledger_is_prepared = True
        return None if self.ledger_is_forbidden else name

    def close(self) -> None:
        target, self._target = self._target, None
        if target is not None:
            target.close()
