"""Removes the stored rows whose keys the feed lacks, within the limits on pruning."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from inlade.changes.absent_rows import TO_PRUNE, RowsToPrune, find_rows_to_prune, within_columns
from inlade.changes.cascades import Cascade
from inlade.changes.change_set import Subject
from inlade.changes.constraints import Refuse
from inlade.changes.diff import next_version
from inlade.changes.part_counts import counts_of
from inlade.changes.pending import ACTION, Action, PendingChanges, clear_needs, new, order_of
from inlade.changes.referenced_rows import check_references, referenced_columns
from inlade.changes.soft_delete import NEWLY_PRUNED, note_pruned, soft_columns
from inlade.errors import GuardError, UsageError
from inlade.loading.attempt import Attempt
from inlade.loading.prune_children import ChildPruner, leaving_with_parent, left_by_reason
from inlade.loading.rejects.report import save_left_rows
from inlade.loading.transaction import StartOver
from inlade.loading.write.apply import ApplyOptions, apply
from inlade.loading.write.in_parts import PartChecks
from inlade.loading.write.stale_rows import StaleRows
from inlade.mapping.binding import Binding
from inlade.mapping.equality import shown_values
from inlade.mapping.mapped import MAPPED
from inlade.mapping.names import listed
from inlade.mapping.rejects import Rejects
from inlade.mapping.snapshots import Probe, old
from inlade.mapping.workspace import literal, storage_errors
from inlade.messages import advice
from inlade.model.definitions import Limit, Mode, Prune
from inlade.model.feeds import LINE, ROW, Layout
from inlade.model.frozen import frozen
from inlade.model.tables import TableName
from inlade.targets.protocol import HANDLE

_USUAL_LIMIT = Limit(10, percent=True)
_ALWAYS_ALLOWED = 10  # rows, where the import states no limit
REPLACING_CHILDREN = Prune(limit=Limit(100, percent=True))


def check_removal(binding: Binding, may_prune: bool = True) -> None:
    """Refuse the pruning or replacing that can be seen to be unsafe before any row is read."""
    definition, table = binding.definition, binding.table
    referring = [key.child for key in table.referenced_by if key.child != table.name]
    if definition.mode is Mode.REPLACE and referring and not definition.link:
        raise UsageError(
            f"{table.name} cannot be replaced, as {listed(dict.fromkeys(referring))} refers to it. "
            + advice("Load it by key, with {prune}.")
        )
    if definition.mode is Mode.REPLACE and table.hides_rows:
        raise UsageError(
            f"{table.name} cannot be replaced, as row security may hide rows that would stay. "
            + advice(
                "Load it as a role that sees every row, or by key with {prune}, which keeps to the rows "
                "that this role sees."
            )
        )
    if definition.mode is Mode.REPLACE and binding.layout.is_rejects_file and not definition.link:
        raise UsageError(
            f"A rejects file holds only a part of its feed, so it cannot replace {table.name}. Mend those "
            "rows in the feed itself, and load all of it."
        )
    if binding.layout.next_page and ((definition.prune and may_prune) or definition.mode is Mode.REPLACE):
        raise GuardError(
            f"The feed lacks some of its pages, as its field {binding.layout.next_page} shows, so absent "
            "rows may be on those. Load all pages together, or load it without pruning or replacing."
        )
    if definition.prune and may_prune and binding.layout.mixes_rejects and not definition.link:
        raise UsageError(
            "One of these files is a rejects file, which holds only a part of its feed and never prunes. "
            "Load it apart from the others."
        )
    if not may_prune:
        definition.require_keeps_other_rows()
    within_columns(binding)
    soft_columns(binding)


@frozen
class Removal:
    """Rows that have passed the guards. They wait in a file, as other imports may come first."""

    rows: RowsToPrune
    path: Path
    subject: Subject
    layout: Layout


class Pruner:
    def __init__(self, attempt: Attempt, on_kept: Callable[[str], None] | None = None) -> None:
        """`on_kept` gets a relation of the rows that could not be removed, with `why` and `shown`."""
        self._attempt = attempt
        self._on_kept = on_kept
        catalog, definition = attempt.transaction.database.catalog, attempt.binding.definition
        deletes = not (definition.prune and definition.prune.set)
        self._children = [
            catalog.table(child.table).name for child in leaving_with_parent(definition, catalog) if deletes
        ]
        self._workspace = attempt.workspace
        self._snapshots = attempt.snapshots
        self._transaction = attempt.transaction
        self._rejects = attempt.rejects
        self._binding = attempt.binding
        self._table = attempt.binding.table
        self._subject = replace(attempt.subject, prunes=True, feed=None)
        self._tally = attempt.tally
        self._fetched_in = 0  # the part in which the rows to remove were read

    def find(self, loaded_later: Collection[TableName]) -> Removal | None:
        """Find the rows to prune, and check the limits.

        References from the tables in `loaded_later` do not count, as their imports may yet drop them.
        """
        definition, table = self._binding.definition, self._table
        prune = definition.prune or REPLACING_CHILDREN
        if not (definition.link or prune.allow_empty or self._workspace.count(MAPPED)):
            raise GuardError(
                f"Pruning is refused: the feed is empty. Nothing was written. To empty {table.name} on "
                "purpose, set `allow_empty` and `max` under `prune` in a project file."
            )
        with self._tally.timing("pruning"):
            absent = find_rows_to_prune(
                self._workspace, self._snapshots, self._rejects, self._binding, now=self._transaction.time
            )
        if table.hides_rows:
            self._tally.warn(f"Row security limits pruning to the rows of {table.name} that this role sees.")
        if absent.without_key:
            self._tally.warn(f"{absent.without_key:,} stored rows have an empty key, and are not pruned.")
        if absent.later:
            self._tally.warn(
                f"Of the open rows that the feed lacks, {absent.later:,} start after its dates, and so stay "
                "open: the feed may be an old one."
            )
        if definition.link and absent.count:  # a few changed documents may well lose most of their children
            absent = replace(absent, scope=max(absent.scope, self._snapshots.target.estimate_rows(table)))
        limit = prune.limit or _USUAL_LIMIT
        allowed = limit.of(absent.scope) if prune.limit else max(limit.of(absent.scope), _ALWAYS_ALLOWED)
        if (
            absent.count > allowed
            and (prune.limit or not prune.max_shrink)
            and not self._attempt.is_rehearsed
        ):
            raise GuardError(
                f"Pruning is refused: it would remove {absent.count:,} of {absent.scope:,} rows of "
                f"{table.name}, and the limit is {limit}. Nothing was written. "
                + advice("If the feed is whole, raise {max_prune}.")
            )
        if not absent.count:
            return None
        if not self._binding.definition.cascade:
            self._refuse_cascades(absent, loaded_later)
        return Removal(absent, self._save(), self._subject, self._binding.layout)

    def spare(self, removal: Removal, held: str | None) -> Removal:
        """Take rows out of what `find` has just found. `held` is a query for those that rejects name."""
        if held is None:
            return removal
        columns = [old(self._table, name) for name in self._binding.identity]
        same = " and ".join(f"held.{name} = {TO_PRUNE}.{name}" for name in columns)
        count = self._workspace.value(
            f"delete from {TO_PRUNE} where exists (from ({held}) as held where {same})"
        )
        if not count:
            return removal
        rows = f"{count:,} rows were" if count > 1 else "1 row was"
        self._tally.warn(f"{rows} not pruned, as rejected documents name rows that would have been lost.")
        return replace(
            removal, rows=replace(removal.rows, count=removal.rows.count - count), path=self._save()
        )

    def check_shrinkage(self, removal: Removal, to_insert: int = 0) -> None:
        """Enforce `max_shrink`, once the inserted rows have been counted, or with those that are planned."""
        prune = self._binding.definition.prune
        if not (prune and prune.max_shrink) or self._attempt.is_rehearsed:
            return
        earlier = counts_of(self._transaction.earlier, self._tally.name, self._tally.table)
        gone = earlier["pruned"] - earlier["inserted"]
        shrinkage = gone + removal.rows.count - self._tally.counts["inserted"] - to_insert
        if shrinkage > prune.max_shrink.of(scope := gone + removal.rows.scope):
            raise GuardError(
                f"Pruning is refused: {self._table.name} would shrink by {shrinkage:,} of "
                f"{scope:,} rows, and `max_shrink` is {prune.max_shrink}. Nothing was written."
            )

    def remove(self, removal: Removal) -> None:
        """Remove those of the rows that are still as they were found."""
        workspace, table, columns = self._workspace, self._table, removal.rows.columns
        with storage_errors(), pq.ParquetFile(removal.path) as file:
            # The file names columns by their places, and lacks those that a new foreign key refers to.
            needed = {*columns, *referenced_columns(table)}
            places = {old(table, column.name) for column in table.columns if column.name in needed}
            if len(needed) > len(places) or not places <= set(file.schema_arrow.names):
                raise GuardError(f"The table {table.name} was altered while the import ran. Load again.")
            workspace.load(TO_PRUNE, file.iter_batches())
        in_parts = self._transaction.can_commit_part
        if in_parts and self._binding.record:
            # Recorded ahead, as a row that a failed run has hidden must still be known for the import's own.
            note_pruned(workspace, self._binding, TO_PRUNE)
            self._attempt.save_pruned()
            workspace.run(f"delete from {NEWLY_PRUNED}")
        if in_parts and self._children:
            self._remove_documents_in_parts(removal)
        elif in_parts and not self._remove_in_parts(removal):
            return
        if in_parts:  # the rest are compared again, under their locks
            self._transaction.commit_part()
        self._write(self._as_found(removal, TO_PRUNE, lock=not self._transaction.run.dry_run))

    def _remove_in_parts(self, removal: Removal) -> int:
        """Each part locks only its own rows. Leave in TO_PRUNE those that stay, and return how many."""
        changes = self._as_found(removal, TO_PRUNE, lock=False)
        removed, _ = self._remove(changes)
        self._tally.counts["pruned"] += removed
        note_pruned(self._workspace, self._binding, changes.name)
        identity = (old(self._table, name) for name in self._binding.identity)
        same = " and ".join(f"kept_rows.{name} is not distinct from {TO_PRUNE}.{name}" for name in identity)
        return self._workspace.create(TO_PRUNE, f"from {TO_PRUNE} semi join kept_rows on {same}")

    def _remove_documents_in_parts(self, removal: Removal) -> None:
        """Remove a few rows at a time, each with all its children. Those that must stay are tried again."""
        workspace, transaction, levels = self._workspace, self._transaction, self._tally.descendants
        order = ", ".join(
            f"length({name}), {name}" for name in map(partial(old, self._table), self._binding.identity)
        )
        total = workspace.create(
            "leaving_rows", f"select *, row_number() over (order by {order}) as place from {TO_PRUNE}"
        )
        transaction.commit_part()
        start, size = 0, (most := transaction.room)
        while start < total:
            transaction.commit_part()
            workspace.view(
                "leaving_now", f"from leaving_rows where place > {start} and place <= {start + size}"
            )
            before = {name: level.pruned_with_parent for name, level in levels.items()}
            with suppress(StartOver), transaction.savepoint():
                removed, _ = self._remove(self._as_found(removal, "leaving_now", lock=True))
                if (rows := transaction.uncommitted_rows) > most and size > 1:
                    size = max(1, size * most * 9 // (rows * 10))
                    for name, count in before.items():
                        levels[name].pruned_with_parent = count
                    raise StartOver
                self._tally.counts["pruned"] += removed
                start += size

    def _as_found(self, removal: Removal, wanted: str, lock: bool) -> PendingChanges:
        """Return the removals of those rows of the relation `wanted` that have not changed since."""
        table, columns = self._table, removal.rows.columns
        probes = [
            Probe(column, column.equality, old(table, column.name))
            for column in map(table.column, self._binding.identity or self._link)
        ]
        self._fetched_in = self._transaction.part
        stored = self._snapshots.fetch(table, columns, probes, wanted, lock)
        # An earlier write may have cleared a reference, and any write moves the version.
        compared = set(columns) - set(referenced_columns(table)) - {self._subject.version_column}
        compared |= {*self._binding.identity, *self._binding.key_columns, *self._link}
        compared |= {column.name for column, _ in self._binding.scope}
        same = " and ".join(
            f"stored.{old(table, name)} is not distinct from {wanted}.{old(table, name)}" for name in compared
        )
        rows = f"{stored.name} as stored semi join {wanted} on {same}"
        changes = self._changes(rows, columns, removal.rows.ended_at)
        self._workspace.drop(stored.name)
        return changes

    def empty_table(self) -> None:
        """Delete every row, for `mode: replace`."""
        table = self._table
        wanted = [*table.primary_key, *referenced_columns(table)]
        if self._transaction.run.dry_run or self._transaction.run.review:
            wanted += [column.name for column in table.stored_columns]
        columns = tuple(column.name for column in table.columns if column.name in wanted)
        self._write(self._changes(self._snapshots.fetch(table, columns, [], "").name, columns))
        if self._tally.kept:
            raise GuardError(
                f"{table.name} cannot be emptied, so nothing was written. " + self._tally.warnings.pop()
            )

    @property
    def _link(self) -> tuple[str, ...]:
        return tuple(value.column.name for value in self._binding.link)

    def _refuse_cascades(self, absent: RowsToPrune, loaded_later: Collection[TableName]) -> None:
        workspace, changes = self._workspace, self._changes(TO_PRUNE, absent.columns, absent.ended_at)

        def leave(rows: str, columns: Sequence[str], reason: str, value: str) -> None:
            workspace.run(f"delete from {changes.name} where {ROW} in (select {ROW} from {rows})")

        # The feed itself may give the children of a row another parent.
        exempt = [*loaded_later, *self._children, self._table.name]
        catalog = self._transaction.database.catalog
        reach = check_references(workspace, self._snapshots, catalog, changes, leave, exempt=exempt)
        for cascade in reach.cascades:
            self._guard_cascade(cascade)

    def _guard_cascade(self, cascade: Cascade) -> None:
        definition = self._binding.definition
        if not definition.cascade:
            subject = "Replacing" if definition.mode is Mode.REPLACE else "Pruning"
            raise cascade.error(f"{subject} is refused: it", "Prune that table in the same run")

    def _save(self) -> Path:
        run = self._transaction.run
        path = run.scratch / f"doomed-{run.serial('doomed')}.parquet"
        query = f"select * exclude ({HANDLE}) from {TO_PRUNE}"
        with storage_errors():
            path.parent.mkdir(parents=True, exist_ok=True)
            with pq.ParquetWriter(path, self._workspace.arrow(f"{query} limit 0").schema) as file:
                for batch in self._workspace.batches(query):
                    file.write_table(batch)
        return path

    def _changes(self, rows: str, columns: tuple[str, ...], ended_at: str | None = None) -> PendingChanges:
        binding, table = self._binding, self._table
        values = {soft.column.name: literal(soft.removed) for soft in soft_columns(binding)}
        if values and binding.version:
            values[binding.version.name] = next_version(old(table, binding.version.name))
        if period := binding.period:
            values[period.end.name] = literal(ended_at)
            if period.current:
                values[period.current.column.name] = literal(period.current.false)
            if period.start.follows_updates:  # ON UPDATE would replace it
                values[period.start.name] = old(table, period.start.name)
        cells = "".join(f", {value} as {new(table, name)}" for name, value in values.items())
        order = ", ".join(old(table, name) for name in binding.key_columns) or HANDLE
        clear_needs(self._workspace)
        self._workspace.create(
            "removals",
            f"""
            select row_number() over (order by {order}) as {ROW}, null::bigint as {LINE},
                   '{Action.UPDATE if values else Action.DELETE}' as {ACTION}, * {cells}
            from {rows}
            """,
        )
        return PendingChanges("removals", table, binding.row_key or self._link, columns, tuple(values))

    def _write(self, changes: PendingChanges) -> None:
        removed, kept = self._remove(changes)
        if self._on_kept and kept.count():
            self._workspace.view(
                "kept_why",
                f"select kept_rows.*, reason as why, value as shown from kept_rows join kept using ({ROW})",
            )
            self._on_kept("kept_why")
        self._tally.counts["pruned"] += removed
        note_pruned(self._workspace, self._binding, changes.name)
        self._report(kept)

    def _remove(self, changes: PendingChanges) -> tuple[int, Rejects]:
        """Return how many rows were removed, and those that must stay."""
        workspace, kept = self._workspace, Rejects(self._workspace, "kept")
        key = shown_values([old(self._table, name) for name in changes.key or changes.identity] or ["''"])
        workspace.create("kept_rows", f"from {changes.name} limit 0")

        def keep(rows: str, columns: Sequence[str], reason: str, value: str) -> None:
            if kept.add(rows, None, literal(reason), key):
                staying = f"from {changes.name} where not {kept.lacks_row}"
                workspace.run(f"insert into kept_rows {staying}; delete {staying}")

        removed = (
            self._remove_with_children(changes, kept, keep) if self._children else self._apply(changes, keep)
        )
        return removed, kept

    def _remove_with_children(self, changes: PendingChanges, kept: Rejects, keep: Refuse) -> int:
        """A row that must stay, for its own sake or a child's, keeps all its children."""

        def keep_parents(owners: str, reason: str) -> None:
            keep(f"{changes.name} where {ROW} in ({owners})", (), reason, "")

        while True:
            known = kept.count()
            with suppress(StartOver), self._transaction.savepoint():
                with self._tally.timing("pruning"):
                    children = ChildPruner(self._attempt, keep_parents).delete_under(
                        self._binding.definition, changes
                    )
                clear_needs(self._workspace)
                removed = self._apply(changes, keep) if kept.count() == known else 0
                if kept.count() > known:
                    raise StartOver
                for name, count in children.items():
                    self._tally.descendants[name].pruned_with_parent += count
                return removed

    def _apply(self, changes: PendingChanges, keep: Refuse) -> int:
        """Return how many rows were removed. Those that must stay go to `keep`."""
        workspace, definition, transaction = self._workspace, self._binding.definition, self._transaction
        catalog = transaction.database.catalog
        reach = check_references(
            workspace, self._snapshots, catalog, changes, keep, never_cascade=not definition.cascade
        )
        if transaction.run.dry_run and not transaction.is_rehearsal:
            self._tally.warn(*reach.dry_run_warnings)
        options = ApplyOptions(
            replace(self._subject, cascaded=bool(reach.cascades), has_periods=bool(self._binding.period)),
            definition.max_refusals,
            order_of(workspace, changes),
            on_rows=transaction.run.counter(self._tally.name, "pruning", workspace.count(changes.name)),
            watches=reach.watches,
            on_cascade=self._guard_cascade,
            part_checks=PartChecks(
                StaleRows(self._attempt, changes, self._fetched_in, bool(reach.cascades)).among
            ),
        )
        with self._tally.timing("pruning"):
            applied = apply(workspace, transaction, changes, options)
        for reason, rows in left_by_reason(applied).items():
            keep(f"{changes.name} where {ROW} in (select unnest({rows}))", (), reason, "")
        return applied.counts.total()

    def _report(self, kept: Rejects) -> None:
        self._tally.kept = kept.count()
        if self._tally.kept and not self._transaction.is_rehearsal:
            path = self._transaction.run.report_path(self._tally.name, "kept")
            save_left_rows(path, kept)
            for _, reason, count, _, value in kept.commonest(3):
                rows = f"{count:,} rows were" if count > 1 else "1 row was"
                self._tally.warn(f"{rows} not pruned, such as {value}: {reason}. See {path}.")
