"""What the imports of one run share: its identity, its folders and its limits."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from inlade.mapping.workspace import Workspace, storage_errors
from inlade.model.results import Progress


def run_folder(home: Path, number: int) -> Path:
    """Where a run keeps its change sets and rejects."""
    return home / "runs" / str(number)


@dataclass
class RunContext:
    home: Path
    number: int
    uuid: str
    dry_run: bool
    memory_limit: int
    progress: Callable[[Progress], None] | None = None
    is_undo: bool = False
    alias: str | None = None
    urls: Mapping[str, str] = field(default_factory=dict, repr=False)  # of the project's connections
    _serials: dict[str, Iterator[int]] = field(default_factory=lambda: defaultdict(itertools.count))

    @property
    def folder(self) -> Path:
        return run_folder(self.home, self.number)

    @property
    def scratch(self) -> Path:
        """For files that are of no use once the run has ended."""
        return self.home / "work" / self.uuid

    def serial(self, of: str) -> int:
        """0, 1, 2 and so on, for each name."""
        return next(self._serials[of])

    def report_path(self, name: str, kind: str) -> Path:
        """A file in the run's folder that no other import uses."""
        stem = "".join(each if each.isalnum() or each in "-." else "_" for each in name)[:60]
        serial = self.serial(f"{stem.lower()}.{kind}")
        return self.folder / f"{stem}{f'~{serial + 1}' if serial else ''}.{kind}.csv"

    @contextmanager
    def workspace(self, memory_limit: int | None = None) -> Iterator[Workspace]:
        with storage_errors():
            self.scratch.mkdir(parents=True, exist_ok=True)
        folder = self.scratch / f"spill-{self.serial('spill')}"
        with closing(Workspace(folder, memory_limit or self.memory_limit)) as opened:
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
