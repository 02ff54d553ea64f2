"""Runs `inlade load`, deciding which files and sheets go into which tables."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from inlade.errors import FeedError, InladeError, OptionError, UsageError
from inlade.formats.registry import options_for, refuse_file_options
from inlade.lake.versions import Lake
from inlade.loading.context import Database
from inlade.loading.feeds import FeedSource, SharedFeed, Source
from inlade.loading.guards.baseline import GuardSettings
from inlade.loading.import_context import ImportContext
from inlade.loading.pipeline import Import
from inlade.mapping.names import Catalog, listed, loose
from inlade.mapping.stamps import names_table
from inlade.messages import advice
from inlade.model.definitions import ImportDefinition
from inlade.model.feeds import ALL_SHEETS, STAMP, ReadOptions
from inlade.model.frozen import frozen
from inlade.model.guards import parse_guards
from inlade.model.options import DEFAULT_MEMORY, LoadOptions, parse_size
from inlade.model.results import RunResult
from inlade.model.tables import TableName, parse_table_name
from inlade.model.urls import file_name, without_secrets
from inlade.runs.ad_hoc.jobs import run_without_project
from inlade.runs.ad_hoc.options import access_of, check_names, connection_of, definition_of, read_options
from inlade.runs.home import find_home
from inlade.runs.recorder import RunSettings
from inlade.sources.files import open_files, sheets_of
from inlade.sources.paths import find_files, table_name_of
from inlade.sources.remote import Remote
from inlade.sources.streams import STANDARD_INPUT, can_reopen
from inlade.targets.connect import is_database

logger = logging.getLogger("inlade")

_Route = tuple[TableName, str | None]  # a table, and the sheet that fills it if that is chosen here


@frozen
class _TableChooser:
    tables: Mapping[str, str]  # by file or sheet, as --table gives them
    read: ReadOptions
    creates: bool
    catalog: Catalog
    remote: Remote

    def files_by_table(self, files: Sequence[str]) -> dict[_Route, list[str]]:
        unused = dict(self.tables)
        spellings: dict[tuple[str | None, str], TableName] = {}
        groups: dict[_Route, list[str]] = {}
        for file in files:
            for name, sheet in self._routes(file, unused):
                spelt = spellings.setdefault((name.schema, loose(name.name)), name)
                groups.setdefault((spelt, sheet), []).append(file)
        if unused:
            raise OptionError("table", f"names {listed(unused)}, but the files are {listed(files)}.")
        tables = [table for table, _ in groups]
        if twice := next((table for table in tables if tables.count(table) > 1), None):
            raise UsageError(f"Files and sheets of different names would go into {twice}. Load them in turn.")
        return groups

    def _routes(self, file: str, unused: dict[str, str]) -> Iterator[_Route]:
        if (named := next((name for name in self.tables if _means(name, file)), None)) is not None:
            unused.pop(named, None)
            yield parse_table_name(self.tables[named]), None
            return
        if file == STANDARD_INPUT:
            raise UsageError(advice("Name the table for standard input, with {table}."))
        file_table = TableName(table_name_of(file))
        try:
            sheets = sheets_of(file, options=self.read, remote=self.remote) or []
        except FeedError:  # its import will meet that too, and report it
            sheets = []
        stated = {sheet: name for name in self.tables for sheet in sheets if loose(sheet) == loose(str(name))}
        matching = [sheet for sheet in sheets if sheet in stated or self.catalog.get(TableName(sheet))]
        is_by_sheet = self.read.sheet == ALL_SHEETS or stated or len(matching) > 1
        if sheets and not is_by_sheet and not self.catalog.get(file_table):
            is_by_sheet = bool(matching) or (self.creates and len(sheets) > 1)
        if not sheets or not is_by_sheet:
            yield self._table_of(file, file_table), None
            return
        taken = sheets if self.creates or self.read.sheet == ALL_SHEETS else matching
        if others := [sheet for sheet in sheets if sheet not in taken]:
            logger.warning(
                "Not loaded, as no table has their name: the sheets %s of %s.", listed(others), file
            )
        for sheet in taken:
            unused.pop(stated.get(sheet, ""), None)
            yield parse_table_name(self.tables[stated[sheet]]) if sheet in stated else TableName(sheet), sheet

    def _table_of(self, file: str, by_name: TableName) -> TableName:
        """An export whose name is no table's goes into the table that its stamps name."""
        with suppress(InladeError):  # its import will meet that too, and report it
            if self.creates or self.catalog.get(by_name) or not can_reopen(file):
                return by_name
            with open_files([file], self.read, STAMP.__eq__, self.remote) as feed:
                stamps = next(feed.batches)[STAMP].to_pylist() if feed.layout.is_stamped else []
            stamp = str(next(filter(None, stamps), ""))
            tables = self.catalog.target.table_names()
            return next((name for name in tables if names_table(stamp, name)), by_name)
        return by_name


def _means(named: str | os.PathLike[str], file: str) -> bool:
    """Whether the FILE of `--table FILE=NAME` is this one: its path, its name, or its stem."""
    names = (file, file_name(file), table_name_of(file))
    return os.fspath(named) in names or os.path.realpath(named) == os.path.realpath(file)


def load(source: object, into: str | os.PathLike[str] | None, options: LoadOptions) -> RunResult:
    check_names(options)
    with ExitStack() as stack:
        database = stack.enter_context(closing(Database(connection_of(into, options))))
        home, memory_limit = find_home(), parse_size(options.get("memory_limit", DEFAULT_MEMORY))
        lake = Lake(home.folder / "lake")
        feeds = _feeds(source, options, home.folder, lake, database.catalog, stack)
        if len(feeds) > 1 and "rejects" in options:
            tables = listed(definition.table for definition, _ in feeds)
            raise OptionError("rejects", f"names one file, and {tables} each have their own. Leave it out.")
        if len(feeds) > 1 and options.get("child"):
            tables = listed(definition.table for definition, _ in feeds)
            raise OptionError("child", advice("needs one parent, not {}. Name it with {table}.", tables))
        is_of_files = bool(_paths_of(source)) and not (options.get("from_table") or options.get("query"))
        guards = GuardSettings(accepted=parse_guards(options.get("accept", ())), is_of_files=is_of_files)
        for _, feed in feeds:
            stack.callback(feed.close)
        imports = [
            Import(ImportContext(definition=definition, database=database, feed=feed, guard_settings=guards))
            for definition, feed in feeds
        ]
        settings = RunSettings(
            home=home,
            name=listed(definition.name for definition, _ in feeds),
            kind="load",
            dry_run=options.get("dry_run", False),
            memory_limit=memory_limit,
            progress=options.get("progress"),
            into=database.connection.url,
        )
        return run_without_project(imports, settings, options.get("atomic", False))


def _paths_of(source: object) -> list[str]:
    items = source if isinstance(source, list | tuple) else [source]
    return [os.fspath(path) for path in items if isinstance(path, str | os.PathLike)]


def _feeds(
    source: object, options: LoadOptions, home: Path, lake: Lake, catalog: Catalog, stack: ExitStack
) -> list[tuple[ImportDefinition, FeedSource]]:
    items = source if isinstance(source, list | tuple) else [source]
    paths = _paths_of(source)
    if options.get("from_table") or options.get("query"):
        from inlade.runs.ad_hoc.databases import database_feeds

        refuse_file_options(read_options(options), "a database")
        if len(paths) != 1 or len(items) != 1:
            raise UsageError(
                advice("{from_table} and {query} read one database. Give its URL as the only source.")
            )
        # A database's NULL is a value, and no cell that was left empty.
        options = options if "duplicates" in options else {**options, "duplicates": "last"}
        return [
            (definition_of(table, options), feed)
            for table, feed in database_feeds(paths[0], options, home, lake)
        ]
    if any(map(is_database, paths)):
        raise UsageError(advice("To read a database, say which rows: with {from_table} or {query}."))
    if options.get("select") or options.get("exclude"):
        raise UsageError(
            advice("{select} and {exclude} are for a database, read with {from_table} or {query}.")
        )
    remote = stack.enter_context(closing(Remote(access_of(paths, options))))
    sources = _sources(source, paths if len(paths) == len(items) else [], options, catalog, remote)
    return [
        (definition, SharedFeed(f"load/{definition.name}", opener, lake)) for definition, opener in sources
    ]


def _sources(
    source: object, paths: list[str], options: LoadOptions, catalog: Catalog, remote: Remote
) -> list[tuple[ImportDefinition, Source]]:
    table, read = options.get("table"), read_options(options)
    if not paths:
        from inlade.formats.frames import open_frame

        refuse_file_options(read, "rows from Python")
        if not isinstance(table, str):
            raise UsageError("Name the table for these rows, with table=NAME.")
        definition = definition_of(parse_table_name(table), options)
        return [(definition, lambda is_known: open_frame(source, None, is_known))]
    others: list[str] = []
    files = find_files(list(map(without_secrets, paths)), remote, others)
    if others:
        logger.warning("Not loaded, as their format is unknown: %s.", listed(others))
    groups: dict[_Route, list[str]]
    if isinstance(table, str):
        groups = {(parse_table_name(table), None): files}
    else:
        chooser = _TableChooser(table or {}, read, options.get("create", False), catalog, remote)
        groups = chooser.files_by_table(files)
    sources: list[tuple[ImportDefinition, Source]] = []
    for (name, sheet), table_files in groups.items():
        table_read = replace(options_for(read, table_files, files), sheet=sheet or read.sheet)
        definition = definition_of(name, options, table_read)
        _refuse_overwriting(definition, table_files)
        sources.append((definition, partial(open_files, table_files, definition.read, remote=remote)))
    return sources


def _refuse_overwriting(definition: ImportDefinition, files: Sequence[str]) -> None:
    if definition.rejects_file and os.path.realpath(definition.rejects_file) in map(os.path.realpath, files):
        raise OptionError(
            "rejects", f"would overwrite the feed {definition.rejects_file}. Name another file."
        )
