"""What `import inlade` offers. The engine is imported when it is first used."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, Unpack, cast

from inlade.model.options import LoadOptions
from inlade.model.results import Progress, RunResult
from inlade.project.finding import find_project
from inlade.runs.home import home_folder

PathLike = str | os.PathLike[str]


def load(source: object, into: PathLike | None = None, **options: Unpack[LoadOptions]) -> RunResult:
    """Load a path, several paths, a database's URL, an Arrow-compatible frame or an iterable of dicts.

    The options are those of `inlade load`. Wrong ones raise `UsageError`. A run that fails is returned like
    any other, and `raise_for_status` turns it into an error.
    """
    from inlade.runs import ad_hoc

    given = {name: value for name, value in options.items() if value is not None}
    return ad_hoc.load(source, into, cast(LoadOptions, given))


def undo(
    run: int,
    *,
    into: PathLike | None = None,
    dry_run: bool = False,
    progress: Callable[[Progress], None] | None = None,
) -> RunResult:
    """Take a run back. `into` is needed only for a password, which is never kept."""
    from inlade.runs.undo import undo

    return undo(run, home_folder(), into, dry_run, progress)


@dataclass(frozen=True)
class Project:
    """An inlade.yaml. It is read anew for each run."""

    path: Path

    @classmethod
    def open(cls, folder: PathLike | None = None) -> Self:
        """The project in this folder or file, or else the nearest one upward."""
        return cls(find_project(None if folder is None else Path(folder)))

    def run(
        self,
        *names: str,
        dry_run: bool = False,
        alias: str | None = None,
        atomic: bool = False,
        files: Sequence[PathLike] = (),
        prune: bool = True,
        load: Literal["full", "incremental", "staged"] | None = None,
        version: int | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> RunResult:
        """Run imports, by name, pattern or `tag:NAME`, as `inlade run` does."""
        from inlade.runs.projects import Request, run_project

        paths = [os.fspath(file) for file in files]
        request = Request(names, dry_run, alias, atomic, paths, prune, load, version, progress)
        return run_project(self.path, request)

    def ingest(
        self,
        *sources: str,
        load: str = "incremental",
        alias: str | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> RunResult:
        """Extract sources into the lake, as `inlade ingest` does. `load` may also be "full"."""
        from inlade.runs.ingesting import ingest

        return ingest(self.path, sources, load, alias, progress)

    def undo(
        self, run: int, *, dry_run: bool = False, progress: Callable[[Progress], None] | None = None
    ) -> RunResult:
        from inlade.runs.undo import undo

        return undo(run, home_folder(self.path), None, dry_run, progress)
