"""Defines the Python API that `import inlade` offers. The engine is imported only when it is first used."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Literal, Self, Unpack, cast

from inlade.errors import UsageError
from inlade.model.guards import parse_guards
from inlade.model.options import LoadOptions, parse_names
from inlade.model.results import ExportResult, OpenReject, Progress, RunResult, Verification
from inlade.project.location import find_project

PathLike = str | os.PathLike[str]
CursorValue = str | int | float | Decimal | date


def load(source: object, into: PathLike | None = None, **options: Unpack[LoadOptions]) -> RunResult:
    """Load a path, several paths, a database's URL, an Arrow-compatible frame or an iterable of dicts.

    The options are those of `inlade load`. Wrong ones raise `UsageError`. A run that fails is returned like
    any other, and `raise_for_status` turns it into an error.
    """
    from inlade.runs.ad_hoc import files as ad_hoc

    stated = {name: value for name, value in options.items() if value is not None}
    return ad_hoc.load(source, into, cast(LoadOptions, stated))


def export(
    table: str,
    source: PathLike | None,
    output: PathLike,
    *,
    where: str | None = None,
    columns: str | Sequence[str] = (),
    template: bool = False,
) -> ExportResult:
    """Write a table of the database `source` as a file that `load` takes back, as `inlade export` does."""
    from inlade.loading.context import Database
    from inlade.model.definitions import Connection, ImportDefinition
    from inlade.model.tables import parse_table_name
    from inlade.tools.export.table import export_table, write_template

    if not (url := os.environ.get("INLADE_INTO") if source is None else os.fspath(source)):
        raise UsageError("Name the database with --from, or in $INLADE_INTO.")
    if template and where:
        raise UsageError("A template has no rows, so --where does not go with it.")
    definition = ImportDefinition(table, parse_table_name(table))
    names = parse_names(columns, "columns") if columns else ()
    with closing(Database(Connection(url))) as database:
        if template:
            return write_template(database, definition, Path(output), names)
        return export_table(database, definition, Path(output), where, names)


def undo(
    run: int,
    *,
    into: PathLike | None = None,
    dry_run: bool = False,
    memory_limit: str | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> RunResult:
    """Take a run back. `into` is needed only for a password, which is never kept."""
    from inlade.runs.undo import undo

    return undo(run, None, into, dry_run, progress, memory_limit=memory_limit)


def _stored_path(path: str) -> str:
    """Return a `--from` path in a form that another process can open and the history can keep."""
    from inlade.model.urls import is_url, without_secrets

    if not is_url(path):
        return str(Path(path).absolute())
    try:
        address = without_secrets(path)
    except ValueError as error:
        raise UsageError(f"The URL of --from {error}") from None
    if address.partition(":")[2] != path.partition(":")[2]:
        raise UsageError(
            "--from is kept in the history, so its URL can hold no password or token. Give them to the "
            "import's `from`, or to a source on that server."
        )
    return address


@dataclass(frozen=True, init=False)
class Project:
    """A project, given by its file or its folder. The file is read anew for each run."""

    path: Path

    def __init__(self, path: PathLike) -> None:
        object.__setattr__(self, "path", find_project(Path(path)))

    @classmethod
    def open(cls, folder: PathLike | None = None) -> Self:
        """Open the project in this folder or file, or else the nearest one upward."""
        return cls(find_project(None) if folder is None else folder)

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
        detach: bool = False,
        run_as: str | None = None,
        accept: str | Sequence[str] = (),
        since: CursorValue | None = None,
        until: CursorValue | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> RunResult:
        """Run a plan, or imports by name, pattern or `tag:NAME`, as `inlade run` does."""
        from inlade.model.plans import Request
        from inlade.workers.executor_choice import run

        paths = tuple(_stored_path(os.fspath(file)) for file in files)
        request = Request(
            names=names,
            alias=alias,
            atomic=atomic,
            files=paths,
            prune=prune,
            load=load,
            version=version,
            run_as=run_as,
            accept=parse_guards(accept),
            since=None if since is None else str(since),
            until=None if until is None else str(until),
        )
        return run(self.path, request, dry_run, detach, progress)

    def verify(
        self,
        *names: str,
        alias: str | None = None,
        files: Sequence[PathLike] = (),
        run_as: str | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> Verification:
        """Compare the tables of a plan, or of imports, with their whole sources, as `inlade verify` does."""
        from inlade.model.plans import Request
        from inlade.tools.verify import verify

        paths = tuple(_stored_path(os.fspath(file)) for file in files)
        return verify(self.path, Request(names, alias, files=paths, run_as=run_as), progress)

    def cancel(self, run: int) -> RunResult:
        """Stop a run, and return it once it has stopped."""
        from inlade.workers.control import cancel

        return cancel(self.path, run)

    def resume(
        self,
        run: int,
        *,
        detach: bool = False,
        accept: str | Sequence[str] = (),
        progress: Callable[[Progress], None] | None = None,
    ) -> RunResult:
        """Continue a failed or cancelled run."""
        from inlade.triggers.hot_folders.failed_files import return_file
        from inlade.workers.control import resume

        return resume(self.path, run, detach, progress, parse_guards(accept), return_file)

    def ingest(
        self,
        *sources: str,
        load: str = "incremental",
        alias: str | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> RunResult:
        """Extract sources into the lake, as `inlade ingest` does. `load` may also be "full"."""
        from inlade.runs.ingest import ingest

        return ingest(self.path, sources, load, alias, progress)

    def open_rejects(self, name: str, *, alias: str | None = None) -> list[OpenReject]:
        """Return the rows that an incremental import has rejected and that are still open."""
        from inlade.project.reader import read_valid_project
        from inlade.runs.open_rejects import list_rejects

        return list_rejects(read_valid_project(self.path), name, alias).rejects

    def save_rejects(self, name: str, file: PathLike, *, alias: str | None = None) -> int:
        """Write the open rejects as a rejects file, if there are any. Returns how many there are."""
        from inlade.project.reader import read_valid_project
        from inlade.runs.open_rejects import save_rejects_file

        return save_rejects_file(read_valid_project(self.path), name, alias, Path(file))

    def dismiss_rejects(
        self, name: str, *ids: str, everything: bool = False, alias: str | None = None
    ) -> RunResult:
        """Take these open rejects off the list, or with `everything` all of them."""
        from inlade.project.reader import read_valid_project
        from inlade.runs.open_rejects import dismiss

        if everything == bool(ids):
            raise UsageError("Give either the ids of the rejects to dismiss, or everything=True.")
        return dismiss(self.path, read_valid_project(self.path), name, alias, ids or None)

    def undo(
        self, run: int, *, dry_run: bool = False, progress: Callable[[Progress], None] | None = None
    ) -> RunResult:
        """Take a run of this project back, as `inlade undo` does."""
        from inlade.runs.undo import undo

        return undo(run, self.path, None, dry_run, progress)
