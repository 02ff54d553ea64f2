"""Compares each import's whole source with its table, in a dry run that leaves no trace."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from uuid import uuid4

from inlade.errors import InladeError, UsageError, in_project_terms
from inlade.ingest.files import in_order_of_arrival, pick_files
from inlade.loading.compare_table import VerifiedLevel, verify_import
from inlade.loading.context import Database, RunContext
from inlade.loading.guards.baseline import Baseline
from inlade.loading.guards.checks import Guards
from inlade.loading.incremental.positions import state_of
from inlade.loading.pipeline import Import
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction
from inlade.mapping.binding import Binding
from inlade.mapping.names import listed
from inlade.messages import for_project
from inlade.model.child_imports import levels_of
from inlade.model.definitions import ImportDefinition, NewColumns
from inlade.model.plans import Request, Watch
from inlade.model.results import ImportVerification, Progress, Verdict, Verification
from inlade.model.sources import FeedDefinition, FileFeed, QueryFeed, Source
from inlade.project.definitions import ProjectImport
from inlade.project.reader import read_valid_project
from inlade.project.run_requests import access_for_override_files, plan_for
from inlade.project.sections.hot_folders import name_part
from inlade.project.sections.identities import as_identity
from inlade.runs.assembler import (
    Assembler,
    Databases,
    export_file,
    guard_settings,
    under_alias,
    unrecorded_run,
)
from inlade.runs.feeds import FeedSupplier
from inlade.runs.home import home_of
from inlade.runs.lakes import open_lake
from inlade.runs.transaction_retry import in_transaction
from inlade.sources.remote import Remote
from inlade.state.sqlite_file import prepare_home


def verify(path: Path, request: Request, progress: Callable[[Progress], None] | None) -> Verification:
    project = read_valid_project(path)
    plan = plan_for(project, request)
    if plan.source:
        raise UsageError(f"{plan.name} is an extract, which fills no table. Name the imports that read it.")
    project, alias = as_identity(project, request.run_as), request.alias
    run = unrecorded_run(home_of(project).folder, project, plan, alias, str(uuid4()))
    run.progress = progress
    with in_project_terms(), ExitStack() as stack:
        prepare_home(run.home)
        stack.callback(shutil.rmtree, run.scratch, ignore_errors=True)
        lake = stack.enter_context(open_lake(run.home, project.lake, dry_run=True))
        # With a home of its own for locks, it neither waits for a run's extracts nor holds them up.
        supplier = stack.enter_context(closing(FeedSupplier(project, run.scratch, lake, alias, progress)))
        databases = stack.enter_context(closing(Databases(project, alias)))
        assembler = Assembler(project, home_of(project).run_files(), request, supplier, databases)
        return Verification(plan.name, _Verifier(run, assembler).verify(list(dict.fromkeys(plan.names))))


class _NotCheckedError(InladeError):
    """An import has nothing that its table could be compared with."""


class _Verifier:
    def __init__(self, run: RunContext, assembler: Assembler) -> None:
        self._run = run
        self._assembler = assembler
        self._project = assembler.project
        self._request = assembler.request
        self._supplier = assembler.supplier
        self._results: dict[str, list[ImportVerification]] = {}  # an import's, and then its children's

    def verify(self, names: list[str]) -> tuple[ImportVerification, ...]:
        imports = {}
        for name in names:
            with self._noting_errors(name):
                imports[name] = self._import(name)
        # Extracted together, so that a source gives one snapshot.
        self._supplier.extractor.run(list(self._supplier.extracts.values()))
        for name, built in imports.items():
            with self._noting_errors(name):
                in_transaction(self._run, built.database, name, partial(self._compare, built), lambda: None)
        return tuple(result for name in names for result in self._results[name])

    @contextmanager
    def _noting_errors(self, name: str) -> Iterator[None]:
        """One import's fault does not keep the others from being verified."""
        try:
            yield
        except InladeError as error:
            entry = self._project.runnable[name]
            alias = self._request.alias
            table = entry.definition.table if isinstance(entry, ProjectImport) else export_file(entry, alias)
            status = Verdict.UNCHECKED if isinstance(error, _NotCheckedError) else Verdict.FAILED
            self._results[name] = [
                ImportVerification(name, str(table), status, error=for_project(str(error)))
            ]

    def _import(self, name: str) -> Import:
        project, request, entry = self._project, self._request, self._project.imports.get(name)
        if entry is None:
            raise _NotCheckedError("It is an export, which fills no table.")
        if entry.impex:
            raise _NotCheckedError("It is ImpEx. A dry run shows what its lines would change.")
        feed, files = _whole(under_alias(entry.source, project, request.alias)), request.files
        if files:
            feed = FileFeed(files, source=Source(access=access_for_override_files(project, request, entry)))
        elif isinstance(feed, FileFeed):
            files = self._files(entry, feed)
            feed = replace(feed, paths=files)
        built = self._assembler.assemble_read_only(entry, feed, files)
        built.find_table()
        return built

    def _files(self, entry: ProjectImport, feed: FileFeed) -> tuple[str, ...]:
        """Files that have been loaded may be gone, and a hot folder's never were at the import's `from`."""
        assert isinstance(entry.source, FileFeed)
        may_be_gone = entry.source.is_incremental or self._has_hot_folder(entry)
        with closing(Remote(feed.source.access)) as remote:
            files = pick_files(feed, remote, may_be_gone)
            if entry.source.is_incremental:
                chain = self._supplier.lake.chain(self._supplier.name_of(entry.source, entry.read))
                files = in_order_of_arrival(files, chain, self._project.folder, remote)
        if not files:
            raise _NotCheckedError("None of its files is there now. Name the ones to compare with --from.")
        return tuple(files)

    def _has_hot_folder(self, entry: ProjectImport) -> bool:
        rules = (schedule.rule for schedule in self._project.schedules)
        return any(isinstance(rule, Watch) and entry.name in rule.imports for rule in rules)

    def _compare(self, built: Import, transaction: Transaction) -> None:
        project, entry = self._project, self._project.imports[built.definition.name]
        feed = entry.source
        is_series = isinstance(feed, FileFeed) and (feed.is_incremental or feed.pick == "each")
        is_series = is_series or bool(self._request.files) or self._has_hot_folder(entry)
        series = partial(name_part, project, entry, None) if is_series else None
        levels = zip(levels_of(entry.definition), verify_import(built, transaction, series), strict=True)
        self._results[entry.name] = [
            self._with_notes(entry, definition, built.database, level) for definition, level in levels
        ]

    def _with_notes(
        self, entry: ProjectImport, definition: ImportDefinition, database: Database, level: VerifiedLevel
    ) -> ImportVerification:
        result, binding = level.result, level.binding
        notes = list(result.warnings)
        baseline = state_of(self._assembler.run_files, database, definition, level.table).baseline
        filled = baseline.filled if baseline else {}
        if dropped := [name for name in filled if binding and not binding.assignment(name)]:
            notes.append(f"Not compared, as the feed no longer fills them: {listed(dropped)}.")
        if binding and baseline and self._has_lost_column(entry, definition, binding, baseline):
            result = replace(result, status=Verdict.DIFFERS)  # the stored values may be stale
        if definition.hooks.before:
            notes.append("Its `before` hook was not called, so the source was read as it stands.")
        lacking = binding.unknown_headers if binding else ()
        if lacking and definition.new_columns is NewColumns.ADD:
            notes.append(f"{result.table} has no column yet for {listed(lacking)}, so no row matches.")
            differing = result.differing + result.matching
            result = replace(result, status=Verdict.DIFFERS, matching=0, differing=differing)
        return replace(result, warnings=tuple(for_project(note) for note in notes))

    def _has_lost_column(
        self, entry: ProjectImport, definition: ImportDefinition, binding: Binding, baseline: Baseline
    ) -> bool:
        """Ask the guard `columns`, so that a column which the user has left out does not count."""
        settings = guard_settings(self._project, self._request, entry, "", ())
        tally = Tally(definition.name, str(binding.table.name))
        guards = Guards(definition, replace(settings, is_own_feed=True, goes_on=True), tally, baseline)
        guards.check_columns(binding, [binding.layout])
        return bool(tally.trips)


def _whole(feed: FeedDefinition) -> FeedDefinition:
    """Return the feed as the source has it now, whatever the lake holds."""
    if isinstance(feed, QueryFeed):
        return replace(feed, feeds=tuple((name, _whole(inner), read) for name, inner, read in feed.feeds))
    feed = replace(feed, source=replace(feed.source, is_scheduled=False))
    if isinstance(feed, FileFeed):
        return replace(feed, is_incremental=False, pick="all" if feed.pick == "each" else feed.pick)
    return feed
