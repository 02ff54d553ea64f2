"""A load without a project: which files go into which tables."""

import logging
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from inlade.errors import UsageError
from inlade.lake.versions import Lake
from inlade.loading.database import Database
from inlade.loading.feeds import SharedFeed, Source, Supply
from inlade.loading.importing import Import
from inlade.mapping.names import listed, loose
from inlade.model.definitions import ImportDefinition
from inlade.model.options import LoadOptions, parse_size
from inlade.model.results import RunResult
from inlade.model.tables import TableName
from inlade.runs.home import find_home
from inlade.runs.local import run_work
from inlade.runs.options import check_names, connection_of, definition_of, table_name
from inlade.runs.recording import RunSettings
from inlade.runs.work import Work
from inlade.sources.files import find_files, open_files, passed_over, table_name_of
from inlade.sources.streams import STANDARD_INPUT
from inlade.targets.connecting import sqlite_path

logger = logging.getLogger("inlade")


def load(source: object, into: str | os.PathLike[str] | None, options: LoadOptions) -> RunResult:
    check_names(options)
    database, home = Database(connection_of(into, options)), find_home()
    lake, work = Lake(home.folder / "lake"), Work()
    feeds = _feeds(source, options, home.folder, lake)
    if len(feeds) > 1:
        _refuse_shared_options(options, [definition for definition, _ in feeds])
    for definition, feed in feeds:
        work.add(Import(definition, database, feed))
    settings = RunSettings(
        home,
        name=listed(each.definition.name for each in work.imports),
        kind="load",
        dry_run=options.get("dry_run", False),
        memory_limit=parse_size(options.get("memory_limit", "1GB")),
        progress=options.get("progress"),
    )
    return run_work(work, settings, atomic=options.get("atomic", False))


def _feeds(
    source: object, options: LoadOptions, home: Path, lake: Lake
) -> list[tuple[ImportDefinition, Supply]]:
    given = source if isinstance(source, list | tuple) else [source]
    paths = [os.fspath(path) for path in given if isinstance(path, str | os.PathLike)]
    if options.get("from_table") or options.get("query"):
        from inlade.runs.copying import database_feeds

        if len(paths) != 1 or len(given) != 1:
            raise UsageError("--from-table and --query read one database. Give its URL as the only source.")
        return [
            (definition_of(t, options), feed) for t, feed in database_feeds(paths[0], options, home, lake)
        ]
    if any("://" in path or sqlite_path(path) for path in paths):
        raise UsageError("A source is a local file or, with --from-table or --query, a database.")
    sources = _sources(source, paths if len(paths) == len(given) else [], options)
    return [(definition, SharedFeed(f"load/{definition.name}", each, lake)) for definition, each in sources]


def _sources(source: object, paths: list[str], options: LoadOptions) -> list[tuple[ImportDefinition, Source]]:
    table = options.get("table")
    if not paths:
        from inlade.sources.frames import open_frame

        if not isinstance(table, str):
            raise UsageError("Name the table for these rows, with table=NAME.")
        return [(definition_of(table_name(table), options), lambda _: open_frame(source))]
    for path in paths:
        if Path(path).is_dir() and (others := passed_over(path)):
            logger.warning("Not loaded, as their format is unknown: %s.", listed(others))
    found: list[tuple[ImportDefinition, Source]] = []
    for name, files in _files_by_table(find_files(paths), table).items():
        definition = definition_of(name, options)
        _refuse_overwriting(definition, files)
        found.append((definition, partial(open_files, files, definition.read)))
    return found


def _files_by_table(
    files: Sequence[str], table: str | Mapping[str, str] | None
) -> dict[TableName, list[str]]:
    if isinstance(table, str):
        return {table_name(table): list(files)}
    unused = dict(table or {})
    spellings: dict[tuple[str | None, str], TableName] = {}
    groups: dict[TableName, list[str]] = {}
    for file in files:
        given = next((name for name in table or () if _means(name, file)), None)
        if table and given is not None:
            name = table_name(table[given])
            unused.pop(given, None)
        elif file == STANDARD_INPUT:
            raise UsageError("Name the table for standard input, with --table.")
        else:
            name = TableName(table_name_of(file))
        groups.setdefault(spellings.setdefault((name.schema, loose(name.name)), name), []).append(file)
    if unused:
        raise UsageError(f"--table names {listed(unused)}, but the files are {listed(files)}.")
    return groups


def _means(given: str | os.PathLike[str], file: str) -> bool:
    """Whether the FILE of `--table FILE=NAME` is this one: its path, its name, or its stem."""
    names = (file, Path(file).name, table_name_of(file))
    return os.fspath(given) in names or os.path.realpath(given) == os.path.realpath(file)


def _refuse_overwriting(definition: ImportDefinition, files: Sequence[str]) -> None:
    if definition.rejects_file and os.path.realpath(definition.rejects_file) in map(os.path.realpath, files):
        raise UsageError(f"--rejects would overwrite the feed {definition.rejects_file}. Name another file.")


def _refuse_shared_options(options: LoadOptions, definitions: Sequence[ImportDefinition]) -> None:
    if "rejects" in options:
        tables = listed(definition.table for definition in definitions)
        raise UsageError(f"--rejects names one file, and {tables} each have their own. Leave it out.")
