"""Builds imports and exports that are ready to run from a project's entries."""

import glob
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from urllib.parse import quote

from inlade.errors import InladeError
from inlade.ingest.feed_names import digest_of
from inlade.ingest.files import pick_files
from inlade.lake.run_files import RunFiles
from inlade.loading.context import Database, RunContext
from inlade.loading.export import Export
from inlade.loading.feeds import FeedSource
from inlade.loading.guards.baseline import UPLOAD, GuardSettings
from inlade.loading.import_context import ImportContext
from inlade.loading.incremental.import_state import StateTracker
from inlade.loading.pipeline import Import, Loadable
from inlade.loading.two_passes import for_first_pass
from inlade.model.definitions import Duplicates, Hooks, ImportDefinition, NewColumns
from inlade.model.guards import Guard
from inlade.model.options import parse_size
from inlade.model.plans import PlanDefinition, Request, Watch
from inlade.model.sources import (
    CursorRange,
    FeedDefinition,
    FileFeed,
    Load,
    PythonFeed,
    QueryFeed,
    Source,
    SqlFeed,
    has_cursor,
    inputs_of,
    is_incremental,
)
from inlade.project.definitions import ProjectExport, ProjectFile, ProjectImport, Runnable
from inlade.project.paths import from_project, within
from inlade.project.run_requests import access_for_override_files, override_files, picks_each
from inlade.project.sections.hot_folders import with_name_parts
from inlade.runs.feeds import FeedSupplier
from inlade.runs.impex_import import ImpexImport
from inlade.sources.archives import split_member
from inlade.sources.paths import find_files
from inlade.sources.remote import Remote

# What decides which rows are written, and with which values.
_MAPPING = (
    "mode",
    "key",
    "key_ignores_case",
    "key_nulls_match",
    "columns",
    "empty",
    "where",
    "checks",
    "fill_down",
    "unpivot",
    "split",
    "history",
    "group_by",
)
_CASTING = (
    "nulls",
    "decimal",
    "thousands",
    "date_format",
    "timezone",
    "percent",
    "currency",
    "verbatim",
    "escape",
)


@dataclass(frozen=True)
class Assembler:
    project: ProjectFile
    run_files: RunFiles
    request: Request
    supplier: FeedSupplier
    databases: "Databases"
    picked: dict[str, list[str | None]] = field(default_factory=dict)  # the files found for `pick: each`

    def files_of(self, entry: Runnable) -> list[str | None]:
        """Return the files to load one by one, as every machine names them. None is the whole feed."""
        if isinstance(entry.source, FileFeed) and picks_each(entry, self.request):
            with closing(Remote(entry.source.source.access)) as remote:
                if entry.source.pick == "newest":
                    files = pick_files(entry.source, remote)
                else:
                    files = find_files(entry.source.paths, remote)
            self.picked[entry.name] = [from_project(self.project.folder, file) for file in files]
            return self.picked[entry.name]
        return [None]

    def assemble(
        self, entry: Runnable, load: Load | None, file: str | None = None, without: Collection[str] = ()
    ) -> Loadable | Export:
        """`file` is one of `files_of`. With `without`, build a first pass that lacks those columns."""
        request, picked = self.request, self.picked.get(entry.name, [])
        later_files = list(filter(None, picked[picked.index(file) + 1 :])) if file in picked else []
        if isinstance(entry, ProjectImport) and entry.impex:
            from inlade.runs.impex_scripts import script_of

            files = feed_of(self.project, request, entry, file)
            database = self.databases.of(entry.connection)
            read_script = partial(script_of, entry.impex, entry.definition.read, files, database)
            settings = guard_settings(self.project, request, entry, "", later_files)
            return ImpexImport(
                definition=entry.definition,
                database=database,
                read_script=read_script,
                guard_settings=settings,
            )
        if isinstance(entry, ProjectExport):
            return Export(
                name=entry.name,
                feed=self._feed(entry, load, file),
                file=export_file(entry, request.alias),
                access=entry.access,
                export_hooks=entry.hooks,
                guards_off=entry.guards_off,
                accepted=request.accept,
            )

        def is_first_run() -> bool:
            """Called just before an extract starts, when the import has been built."""
            tracker = context.tracker
            try:
                return bool(tracker and tracker.is_incremental and tracker.position(built.table) is None)
            except InladeError:
                return False  # the import will meet it too, and report it

        feed = self._feed(entry, load, file, is_first_run)
        named_files = override_files(self.project, request, entry.name)
        definition = with_name_parts(
            self.project, entry, request.arrival, named_files or tuple(filter(None, [file]))
        )
        definition = for_first_pass(definition, without) if without else definition
        if not named_files and _has_row_states(entry):
            definition = replace(definition, duplicates=definition.duplicates or Duplicates.LAST)
        feed_name = self.supplier.name_of(entry.source, entry.read)
        context = replace(
            self._context(
                entry, definition, feed, is_incremental(entry.source), reads_other_files=bool(named_files)
            ),
            may_prune=request.prune and not without,
            may_prune_children=request.prune_children and not without,
            is_first_pass=bool(without),
            compares_all=load in (Load.FULL, Load.STAGED),
            guard_settings=guard_settings(self.project, request, entry, feed_name, later_files),
        )
        built = Import(context)
        return built

    def assemble_read_only(
        self, entry: ProjectImport, feed: FeedDefinition, files: tuple[str, ...]
    ) -> Import:
        """Build an import that only maps the whole of `feed`. The last of `files` gives the name parts."""
        definition = _read_only(with_name_parts(self.project, entry, None, files[-1:]))
        source = self.supplier.supply(feed, entry.read, Load.FULL)
        return Import(self._context(entry, definition, source, follows_feed=False, reads_other_files=False))

    def _context(
        self,
        entry: ProjectImport,
        definition: ImportDefinition,
        feed: FeedSource,
        follows_feed: bool,
        reads_other_files: bool,
    ) -> ImportContext:
        database = self.databases.of(entry.connection)
        tracker = StateTracker(
            run_files=self.run_files,
            lake=self.supplier.lake,
            database=database,
            definition=definition,
            is_incremental=follows_feed,
            reads_other_files=reads_other_files,
            project_names=self.project.imports.keys(),
        )
        limit = parse_size(entry.memory_limit) if entry.memory_limit else None
        return ImportContext(
            definition=definition, database=database, feed=feed, tracker=tracker, memory_limit=limit
        )

    def _feed(
        self, entry: Runnable, load: Load | None, file: str | None, full_if: Callable[[], bool] | None = None
    ) -> FeedSource:
        request, feed = self.request, feed_of(self.project, self.request, entry, file)
        if isinstance(feed, FileFeed) and override_files(self.project, request, entry.name):
            # Under a name of its own, or a staged load would take it for the import's feed.
            return self.supplier.streamed(
                feed, entry.read, f"given/{entry.name}", with_checksum=bool(request.arrival)
            )
        if request.since is not None and has_cursor(feed):
            asked = CursorRange(request.since, request.until)
            return self.supplier.supply(feed, entry.read, Load.INCREMENTAL, full_if, cursor_range=asked)
        return self.supplier.supply(feed, entry.read, load, full_if, request.version)


def guard_settings(
    project: ProjectFile, request: Request, entry: ProjectImport, feed_name: str, later_files: Sequence[str]
) -> GuardSettings:
    """Return what the guards must know of an import, and of the request that runs it."""
    feed, has_named_files = entry.source, bool(override_files(project, request, entry.name))
    reads_whole_files = isinstance(feed, FileFeed) and not feed.is_incremental
    is_whole_upload = bool(request.upload) and request.prune and reads_whole_files
    watches = (schedule.rule for schedule in project.schedules if isinstance(schedule.rule, Watch))
    arrival = request.arrival if has_named_files else None
    return GuardSettings(
        accepted=request.accept,
        is_own_feed=not request.files or is_whole_upload,
        is_incremental=is_incremental(feed) and not has_named_files,
        is_of_files=has_named_files or isinstance(feed, FileFeed),
        feed=feed_name,
        selection=UPLOAD if request.upload else "" if has_named_files else _selection(feed),
        mapping=mapping_digest(entry.definition),
        patterns=tuple(
            route.pattern for watch in watches for route in watch.routes if entry.name in route.imports
        ),
        later_files=tuple(later_files),
        is_arrival=bool(arrival),
        grown_from=arrival.grown_from if arrival else None,
        name_depth=_name_depth(feed.paths) if isinstance(feed, FileFeed) and not has_named_files else 1,
    )


def mapping_digest(definition: ImportDefinition) -> str:
    stated = {name: getattr(definition, name) for name in _MAPPING}
    stated |= {name: getattr(definition.read, name) for name in _CASTING}
    stated |= {name: str(getattr(definition.hooks, name) or "") for name in ("transform", "transform_batch")}
    if definition.children:
        stated["reject_unit"] = definition.reject_unit
        stated["children"] = {
            child.link.name: (str(child.table), child.link.columns, mapping_digest(child))
            for child in definition.children
            if child.link
        }
    return digest_of(_without_defaults(stated))


class Databases:
    """One connection for each of a project's databases that is asked for."""

    def __init__(self, project: ProjectFile, alias: str | None) -> None:
        self._project = project
        self._alias = alias
        self._open: dict[str, Database] = {}

    def of(self, name: str) -> Database:
        if name not in self._open:
            self._open[name] = Database(self._project.connection(name, self._alias))
        return self._open[name]

    def close(self) -> None:
        for database in self._open.values():
            database.close()


def unrecorded_run(
    home: Path, project: ProjectFile, plan: PlanDefinition, alias: str | None, uuid: str
) -> RunContext:
    """Return a dry run that has no number and no place in the history, and keeps only scratch files."""
    return RunContext(
        home=home,
        run_files=RunFiles(home / "work" / uuid),
        number=0,
        uuid=uuid,
        dry_run=True,
        memory_limit=parse_size(plan.memory_limit),
        alias=alias,
        urls=project.urls(alias),
    )


def feed_of(
    project: ProjectFile, request: Request, entry: Runnable, file: str | None = None
) -> FeedDefinition:
    """Return the files that the request names, or the one file of `pick: each`, or the import's own feed."""
    if named_files := override_files(project, request, entry.name):
        return FileFeed(named_files, source=Source(access=access_for_override_files(project, request, entry)))
    feed = under_alias(entry.source, project, request.alias)
    if file is not None and isinstance(feed, FileFeed):
        return replace(feed, paths=(within(project.folder, file),), pick=None)
    return feed


def export_file(entry: ProjectExport, alias: str | None) -> str:
    """Add the alias to the file's name, so that a test database's rows do not replace the real ones."""
    stem, _, suffix = entry.file.rpartition(".")
    return entry.file if alias is None else f"{stem}.{quote(alias, safe='')}.{suffix}"


def under_alias(feed: FeedDefinition, project: ProjectFile, alias: str | None) -> FeedDefinition:
    """Point a feed that reads an export at the export of the same alias."""
    if isinstance(feed, QueryFeed):
        return replace(
            feed,
            feeds=tuple((name, under_alias(inner, project, alias), read) for name, inner, read in feed.feeds),
        )
    if not isinstance(feed, FileFeed):
        return feed
    moved = {export.file: export_file(export, alias) for export in project.exports.values()}
    return replace(feed, paths=tuple(moved.get(path, path) for path in feed.paths))


def _read_only(definition: ImportDefinition) -> ImportDefinition:
    """Drop whatever alters the table, acts on the outcome, or would stop the import."""
    is_whole_or_nothing = definition.link or definition.group_by  # a repeat is then a reject, as in a load
    return replace(
        definition,
        create=False,
        new_columns=NewColumns.IGNORE if definition.new_columns is NewColumns.IGNORE else NewColumns.WARN,
        duplicates=definition.duplicates or (None if is_whole_or_nothing else Duplicates.LAST),
        children=tuple(map(_read_only, definition.children)),
        max_rejects=None,
        hooks=Hooks(definition.hooks.transform, definition.hooks.transform_batch),
        guards_off=frozenset(Guard),
    )


def _has_row_states(entry: ProjectImport) -> bool:
    """Whether each record is a row as a database or a cursor had it, so that a later NULL is meant."""
    return any(
        isinstance(feed, SqlFeed) or (isinstance(feed, PythonFeed) and feed.cursor is not None)
        for feed, _ in inputs_of(entry.source, entry.read)
    )


def _without_defaults(value: object) -> object:
    """Normalise a value, so that neither key order nor a later release's options change its digest."""
    if is_dataclass(value):
        value = {member.name: getattr(value, member.name) for member in fields(value)}
    if isinstance(value, Mapping):
        stated = ((name, item) for name, item in value.items() if item not in (None, False, (), {}))
        return sorted((name, _without_defaults(item)) for name, item in stated)
    return list(map(_without_defaults, value)) if isinstance(value, tuple) else value


def _selection(feed: FeedDefinition) -> str:
    stated: list[object] = [feed.query] if isinstance(feed, QueryFeed) else []
    if isinstance(feed, SqlFeed):
        stated = [feed.query, feed.select, feed.exclude]
    return digest_of(*stated) if any(stated) else ""


def _name_depth(paths: Sequence[str]) -> int:
    """Count the last parts of a path that tell a feed's files apart: two for `feeds/*/stock.csv`."""
    split = [split_member(path)[0].rstrip("/").split("/") for path in paths]
    levels = zip(*(parts[:-1] for parts in split), strict=False)
    shared = takewhile(lambda names: len(set(names)) == 1 and glob.escape(names[0]) == names[0], levels)
    return max(map(len, split)) - len(list(shared))
