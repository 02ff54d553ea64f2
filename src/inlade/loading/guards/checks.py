"""Runs the guards at each step of a load, as more becomes known about it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

from inlade.changes.change_set import ChangeSet
from inlade.changes.pending import Action, PendingChanges
from inlade.loading.feeds import Delivery
from inlade.loading.guards import measures
from inlade.loading.guards.baseline import (
    Baseline,
    GuardSettings,
    NewLoad,
    file_fingerprint,
    is_repeat,
    next_baseline,
    reload_warnings,
)
from inlade.loading.guards.rules import enforce, find_trips, record_trips
from inlade.loading.superseded_rows import replacing_key
from inlade.loading.tally import Tally
from inlade.mapping.binding import Binding, Input
from inlade.mapping.casts import Spelling
from inlade.mapping.mapped import MAPPED
from inlade.mapping.mapper import LIVE
from inlade.mapping.snapshots import Snapshots
from inlade.mapping.workspace import Workspace
from inlade.model.definitions import ImportDefinition, Mode
from inlade.model.feeds import Layout
from inlade.model.file_names import holds_rejected_lines, sent_name
from inlade.model.guards import Guard
from inlade.model.tables import Table
from inlade.model.urls import file_name
from inlade.sources.archives import split_member

_GROWTH = {Action.INSERT: 1, Action.UPDATE: 0, Action.DELETE: -1}


class Guards:
    """The guards of one attempt at an import. Each check raises `GuardError` if a guard trips."""

    def __init__(
        self,
        definition: ImportDefinition,
        settings: GuardSettings,
        tally: Tally,
        baseline: Baseline | None,
        former: tuple[str, Baseline] | None = None,
    ) -> None:
        self.is_repeat = False  # a hot folder's file has come again, and must not be loaded
        self.goes_on = settings.goes_on
        self._definition = definition
        self._settings = settings
        self._tally = tally
        self._baseline = baseline
        self._files_digest: Callable[[], str] = str
        settings = replace(settings, later_files=tuple(map(self._short_name, settings.later_files)))
        self._load = NewLoad(
            table=tally.table,
            mode=definition.mode,
            has_newer=definition.newer is not None,
            has_max_rejects=definition.max_rejects is not None,
            former=former,
            **vars(settings),
        )

    def check_delivery(
        self, workspace: Workspace, snapshots: Snapshots, table: Table | None, delivery: Delivery
    ) -> None:
        files = (file for origin in delivery.origins for file in origin) if self._settings.is_of_files else ()
        load = replace(
            self._load,
            is_whole=delivery.is_whole,
            is_rejects_file=any(version.layout.is_excerpt for version in delivery.versions),
            is_chosen=delivery.is_chosen,
            files=tuple(dict.fromkeys(map(self._short_name, files))),
            went_back=delivery.went_back,
            failed_extract=delivery.failed_extract,
            starts_again=delivery.starts_again,
        )
        if load.is_of_files:
            self._files_digest = cache(lambda: f"{load.files} {measures.rows_digest(workspace, delivery)}")
        if load.mode is Mode.APPEND and load.feed and not load.is_rejects_file:
            load = self._with_appended(workspace, load, delivery)
            load = replace(load, stored=snapshots.target.count_rows(table, 1) if table else 0)
        elif self._watches_size:
            left = self._baseline.left if self._baseline and (load.skips_rows or not load.is_whole) else None
            load = replace(
                load, stored=measures.rows_before_increment(snapshots.target, table, left) if table else 0
            )
        elif delivery.checksum:
            load = replace(load, stored=snapshots.target.count_rows(table, 1) if table else 0)
        self._check_files(load, delivery.origin, lambda: delivery.checksum)

    def check_script(self, paths: Sequence[str], mode: Mode, digest: Callable[[], str]) -> None:
        """Check the files of an ImpEx script, which has no delivery."""
        is_rejects_file = all(map(holds_rejected_lines, paths))
        files = tuple(dict.fromkeys(map(self._short_name, paths)))
        self._files_digest = cache(lambda: f"{files} {digest()}")
        load = replace(self._load, mode=mode, is_whole=True, is_rejects_file=is_rejects_file, files=files)
        self._check_files(load, paths, digest)

    def check_lines(self, read: int, rejected: int, run: int) -> Baseline | None:
        """Check the counts of an ImpEx script that has run, and return the next baseline."""
        self._check(replace(self._load, read=read, rejected=rejected, run=run))
        return next_baseline(self._baseline, self._load)

    def check_columns(self, binding: Binding, layouts: Sequence[Layout]) -> None:
        if self._settings.is_own_feed and layouts:
            columns = measures.columns_of(binding, layouts[0], layouts[-1])
            load = replace(self._load, key=replacing_key(binding) if self._settings.is_incremental else ())
            self._check(replace(load, columns=columns, is_rejects_file=layouts[-1].is_excerpt))

    def check_currencies(self, spellings: Mapping[Input, Spelling]) -> None:
        found, stated = measures.currencies_of(spellings)
        if self._settings.is_own_feed and (found or stated):
            self._check(replace(self._load, currencies=found, stated_currencies=stated))

    def check_rejects(self, read: int, rejected: int) -> None:
        """Neither number counts the rows that an earlier run has rejected."""
        self._check(replace(self._load, read=read, rejected=rejected))

    def check_replacing(self, workspace: Workspace, snapshots: Snapshots, binding: Binding) -> None:
        load = replace(self._load, cleared=measures.cleared_by_replacing(workspace, snapshots, binding))
        if load.is_of_files:
            stored = snapshots.target.count_rows(binding.table, None)
            load = replace(load, stored=stored, left=workspace.count(f"{MAPPED} where {LIVE}"))
        self._check(load)

    def check_changes(self, workspace: Workspace, binding: Binding, changes: PendingChanges) -> None:
        if self._load.is_whole and self._load.mode.keyed:
            self._check(replace(self._load, cleared=measures.cleared_by_updates(workspace, binding, changes)))

    def conclude(
        self, baseline: Baseline | None, run: int, table: Table, written: Sequence[ChangeSet], to_delete: int
    ) -> Baseline | None:
        """Return the next baseline.

        `baseline` was read under the lock, so another run may have changed it.
        """
        if baseline != self._baseline:
            self._baseline = baseline
            self._check(self._load)
        left = None
        if self._watches_size and self._load.stored is not None:
            of_table = (change_set for change_set in written if change_set.subject.table == table.name)
            parts = (part for change_set in of_table for part in change_set.parts)
            left = self._load.stored + sum(_GROWTH[part.action] * part.rows for part in parts) - to_delete
        updated = next_baseline(baseline, replace(self._load, run=run, left=left))
        if updated and self._watches_size and self._settings.is_incremental:
            self._tally.warn(*reload_warnings(updated, self._load.mapping))
        return updated

    @property
    def _watches_size(self) -> bool:
        settings, mode = self._settings, self._definition.mode
        is_watched = settings.is_incremental or self._definition.spares_edits
        return settings.is_own_feed and is_watched and mode.keyed and mode is not Mode.DELETE

    def _check_files(self, load: NewLoad, paths: Sequence[str], checksum: Callable[[], str]) -> None:
        if self._settings.is_arrival:
            name = file_name(split_member(paths[0])[0])
            load = replace(load, fingerprint=file_fingerprint(name, checksum()))
            guard = Guard.REPEAT if load.mode is Mode.APPEND else Guard.ORDER
            is_off = guard in self._definition.guards_off
            if self._baseline and not is_off and is_repeat(self._baseline, load):
                self._tally.warn(
                    f"{name} is a repeat of a file that has been loaded, so nothing was written."
                )
                self.is_repeat, load = True, replace(self._load, is_own_feed=False)
        self._check(load)

    def _with_appended(self, workspace: Workspace, load: NewLoad, delivery: Delivery) -> NewLoad:
        if load.is_incremental and not load.is_of_files:  # the position says which rows are new
            return load
        files = [
            replace(file, name=self._short_name(file.name))
            for file in measures.appended_files(workspace, delivery)
        ]
        if load.is_incremental or not files:
            return replace(load, appended=tuple(files))
        last = (load.former[1] if load.former else self._baseline or Baseline()).content
        return replace(
            load,
            appended=tuple(files),
            content=measures.content_of(workspace, sum(file.rows for file in files)),
            starts_with_last_load=last is not None
            and last[0] > 1
            and measures.content_of(workspace, last[0]) == last,
        )

    def _short_name(self, path: str) -> str:
        parts = split_member(path)[0].replace("\\", "/").split("/")
        return sent_name("/".join(parts[-self._settings.name_depth :]), self._definition.name)

    def _check(self, load: NewLoad) -> None:
        self._load = load
        trips, settings = find_trips(self._baseline, load), self._settings
        record_trips(self._tally, trips, self._definition.guards_off, settings.accepted, self._files_digest)
        if not settings.goes_on:
            enforce(self._tally)
