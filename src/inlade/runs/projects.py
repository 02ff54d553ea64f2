"""Running the imports of a project."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from inlade.errors import UsageError
from inlade.lake.versions import Lake
from inlade.loading.database import Database
from inlade.loading.feeds import HeaderTest, SharedFeed
from inlade.loading.importing import Import
from inlade.mapping.names import listed
from inlade.model.feeds import Feed, ReadOptions
from inlade.model.options import parse_size
from inlade.model.results import Progress, RunResult
from inlade.project.definitions import FileSource, ProjectFile, ProjectImport
from inlade.project.option_keys import with_project_keys
from inlade.project.reading import read_project
from inlade.project.wording import advice
from inlade.runs.home import home_folder
from inlade.runs.local import run_imports
from inlade.runs.recording import RunSettings
from inlade.sources.files import find_files, open_files


def run_project(
    path: Path,
    names: Sequence[str],
    *,
    dry_run: bool,
    alias: str | None,
    atomic: bool,
    files: Sequence[str],
    prune: bool,
    progress: Callable[[Progress], None] | None,
) -> RunResult:
    project, home = read_project(path), home_folder(path)
    project.raise_for_problems()
    chosen = sorted(select(project, names), key=lambda each: each.order)
    if files:
        chosen = [replace(each, source=FileSource(tuple(files))) for each in chosen]
    if not prune:
        chosen = [replace(each, definition=replace(each.definition, prune=None)) for each in chosen]
    if atomic and (
        len({each.connection for each in chosen}) > 1 or any(each.definition.writers > 1 for each in chosen)
    ):
        raise UsageError("--atomic is one transaction, so it needs one connection and one writer.")
    details = {"project": str(path), "alias": alias}
    settings = RunSettings(
        home,
        listed(names),
        "run",
        dry_run,
        progress=progress,
        alias=alias,
        urls=project.urls(alias),
        details=details,
        reword=with_project_keys,
    )
    try:
        return run_imports(imports_of(project, chosen, alias, Lake(home / "lake")), settings, atomic)
    except UsageError as error:
        error.args = (with_project_keys(str(error)),)
        raise


def select(project: ProjectFile, names: Sequence[str]) -> list[ProjectImport]:
    """The imports that these names, patterns and tags mean, in the order of the file."""
    chosen = set()
    for name in names:
        tag = name.removeprefix("tag:") if name.startswith("tag:") else None
        found = {own for own, each in project.imports.items() if tag in each.tags or fnmatchcase(own, name)}
        if not found:
            known = [
                *project.imports,
                *sorted({f"tag:{tag}" for each in project.imports.values() for tag in each.tags}),
            ]
            raise UsageError(f"The project has no import {name!r}. {advice(name, known)}")
        chosen |= found
    if not chosen:
        raise UsageError("Name an import to run.")
    return [each for name, each in project.imports.items() if name in chosen]


def imports_of(
    project: ProjectFile, chosen: Sequence[ProjectImport], alias: str | None, lake: Lake
) -> list[Import]:
    """Imports that read the same files in the same way share one feed."""
    databases = {each.connection: Database(project.connection(each.connection, alias)) for each in chosen}
    feeds: dict[tuple[FileSource, ReadOptions], SharedFeed] = {}
    imports = []
    for each in chosen:
        definition = each.definition
        # The rest of the options bear on casts, not on how a file is cut into cells.
        read = replace(
            definition.read, nulls=(), decimal=None, thousands=None, date_format=None, timezone=None
        )
        limit = parse_size(each.memory_limit) if each.memory_limit else None
        for source in _one_for_each_feed(each.source):
            feed = feeds.setdefault(
                (source, read), SharedFeed(definition.name, partial(_open, source, read), lake)
            )
            imports.append(Import(definition, databases[each.connection], feed, limit))
    return imports


def _one_for_each_feed(source: FileSource) -> Iterator[FileSource]:
    if source.pick == "each":
        yield from (FileSource((file,)) for file in find_files(source.paths))
    else:
        yield source


def _open(source: FileSource, read: ReadOptions, is_known: HeaderTest) -> AbstractContextManager[Feed]:
    """Only now are the files looked for, as a `before` hook may fetch them."""
    files = [_shortened(file) for file in find_files(source.paths)]
    if source.pick == "newest":
        files = [max(reversed(files), key=lambda file: Path(file).stat().st_mtime_ns)]
    return open_files(files, read, is_known)


def _shortened(file: str) -> str:
    return os.path.relpath(file) if Path(file).is_relative_to(Path.cwd()) else file
