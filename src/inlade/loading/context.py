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
from inlade.mapping.snapshots import Rehearsed
from inlade.mapping.workspace import Workspace, storage_errors
from inlade.model.definitions import DEFAULT_LEDGER, Connection
from inlade.model.results import Progress
from inlade.model.tables import TableName
from inlade.targets.connect import connect
from inlade.targets.protocol import Target

if TYPE_CHECKING:
    from inlade.loading.preview import Review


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
    # A plan's jobs have these. Each attempt at a job has a number of its own in the run.
    attempt: int | None = None
    execution_context: int | None = None
    review: "Review | None" = None  # of an upload
    _serials: dict[str, Iterator[int]] = field(default_factory=lambda: defaultdict(itertools.count))

    @property
    def run_folder(self) -> Path:
        return self.run_files.folder_of(self.number)

    @property
    def folder(self) -> Path:
        """For change sets and rejects. Sorted by path, those of a run are in the order of their beginning."""
        return self.run_folder / f"job-{self.attempt:07}" if self.attempt else self.run_folder

    @property
    def scratch(self) -> Path:
        """For files that are of no use once the run, or the job, has ended."""
        return self.home / "work" / (f"{self.uuid}.{self.attempt}" if self.attempt else self.uuid)

    def relative_path(self, path: Path) -> str:
        """Name a file of the run as every machine does."""
        return path.relative_to(self.run_folder).as_posix()

    def fetch(self, relative_path: str) -> Path:
        """Return a file or folder of the run, downloading it first if the lake is remote."""
        return self.run_files.pull(self.run_folder / relative_path)

    def serial(self, of: str) -> int:
        """0, 1, 2 and so on, for each name."""
        return next(self._serials[of])

    def report_path(self, name: str, kind: str) -> Path:
        """A file in the run's folder that no other import uses."""
        stem = "".join(each if each.isalnum() or each in "-." else "_" for each in name)[:60]
        serial = self.serial(f"{stem.lower()}.{kind}")
        return self.folder / f"{stem}{f'~{serial + 1}' if serial else ''}.{kind}.csv"

    @contextmanager
    def workspace(self, memory_limit: int | None = None, is_small: bool = False) -> Iterator[Workspace]:
        with storage_errors():
            self.scratch.mkdir(parents=True, exist_ok=True)
        folder = self.scratch / f"spill-{self.serial('spill')}"
        with closing(Workspace(folder, memory_limit or self.memory_limit, is_small)) as opened:
            yield opened

    def counter(self, name: str, step: str, total: int | None = None) -> Callable[[int], None]:
        """Report that a step has begun. The function that is returned takes the size of each batch."""
        sizes: list[int] = []

        def advance(rows: int) -> None:
            sizes.append(rows)
            if self.progress:
                self.progress(Progress(name, step, sum(sizes), total))

        advance(0)
        return advance


class Database:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.catalog = Catalog(lambda: self.target)
        self.rehearsed: list[Rehearsed] = []  # what a dry run would have written so far
        self.unsaved: dict[Path, dict[str, Any]] = {}  # with no ledger, the states that wait for COMMIT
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

    def ledger(self) -> TableName | None:
        """The table for commit markers, created if need be. Call it outside a transaction."""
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
