"""Finds the home: where the history, the lake and the change sets live."""

import os
from dataclasses import field
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inlade.model.frozen import frozen
from inlade.project.location import find_project, nearest_project

if TYPE_CHECKING:
    from inlade.lake.run_files import RunFiles
    from inlade.model.results import ImportResult
    from inlade.project.definitions import ProjectFile
    from inlade.state.run_writer import Recorder
    from inlade.state.store import History


@frozen
class Home:
    """With `state`, the history is there and runs' files are in the lake; else both are in `folder`."""

    folder: Path
    state: str | None = field(default=None, repr=False)
    lake: str | None = field(default=None, repr=False)
    project: Path | None = field(default=None, compare=False)
    retention: timedelta | None = field(default=None, compare=False)  # the project's, if that has been read

    def history(self, into: str | None = None) -> "History":
        """`into` is a URL by which the ledger of a killed run may be read."""
        from inlade.state.store import History

        def ask_ledger(*arguments: Any) -> "ImportResult | None":
            from inlade.runs.crash_recovery import LedgerReader

            reader = LedgerReader(
                run_files=self.run_files(), project=self.project, is_shared=bool(self.state), into=into
            )
            return reader.outcome(*arguments)

        return History(self.folder, self.state, ask_ledger)

    def recorder(self) -> "Recorder":
        from inlade.state.run_writer import Recorder

        return self.history() if self.state else Recorder(self.folder)

    def run_files(self) -> "RunFiles":
        from inlade.lake.run_files import RunFiles

        if not self.state:
            return RunFiles(self.folder)
        if self.lake and "://" in self.lake:
            return RunFiles(self.folder / "copies", self.lake)
        return RunFiles(Path(self.lake or self.folder / "lake"))


def home_folder(project: Path | None = None) -> Path:
    """Return $INLADE_HOME, or else .inlade beside the project file or, with none, in the working folder."""
    if folder := _from_environment():
        return folder
    if project is not None:
        return find_project(project).parent / ".inlade"
    nearest = nearest_project()
    return (nearest.parent if nearest else Path.cwd()) / ".inlade"


def _from_environment() -> Path | None:
    return Path(folder).absolute() if (folder := os.environ.get("INLADE_HOME")) else None


def home_of(project: "ProjectFile") -> Home:
    folder = _from_environment() or project.folder / ".inlade"
    return Home(folder, project.state, project.lake, project.file, project.retention)


def find_home(project: Path | None = None) -> Home:
    """Every command in a project uses its `state`, so that a run's number means one run."""
    if (path := nearest_project() if project is None else find_project(project)) is None:
        return Home(home_folder())
    from inlade.project.storage import read_storage

    return Home(home_folder(path), *read_storage(path), path)
