"""Takes change sets back, the last first, through the same checks and writes as a load."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import pyarrow as pa

from inlade.changes.change_set import ChangeSet, Subject, rejoined
from inlade.changes.constraints import Constraints
from inlade.changes.history_undo import check_periods
from inlade.changes.inverse import RECORDED, Inverse
from inlade.changes.pending import ACTION, Action, PendingChanges, order_after_parents, order_of
from inlade.changes.referenced_rows import SideEffects, check_references, could_cascade
from inlade.loading.rejects.report import MOST_REASONS, save_left_rows
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction
from inlade.loading.write.apply import ApplyOptions, apply
from inlade.loading.write.conflict_retries import RetryRounds, reject_refusals
from inlade.mapping.large_cells import long_columns
from inlade.mapping.rejects import Rejects
from inlade.mapping.snapshots import Snapshots
from inlade.mapping.workspace import Workspace, literal
from inlade.model.definitions import DEFAULT_MOST_REFUSALS
from inlade.model.feeds import ROW
from inlade.model.results import RejectReason
from inlade.model.tables import Table, TableName


def undo_change_sets(
    transaction: Transaction,
    change_sets: Sequence[ChangeSet],
    tallies: Mapping[str, Tally],
    managed: Mapping[TableName, Collection[str]],
    since: datetime,
) -> None:
    """Undo the change sets, and count the rows in the tally of each import.

    `managed` has each table's version and touch columns, and `since` is when the run began.
    """
    catalog = transaction.database.catalog
    histories = {change_set.subject.table for change_set in change_sets if change_set.subject.has_periods}
    names = sorted({change_set.subject.table for change_set in change_sets}, key=str)
    for table_name in names:
        transaction.lock(catalog.table(table_name), block_writers=table_name in histories)
    with transaction.run.workspace(long_columns=long_columns(map(catalog.table, names))) as workspace:
        snapshots = Snapshots(workspace, lambda: transaction.target, transaction.database.rehearsed)
        left: dict[tuple[str, str | None], Rejects] = {}
        for change_set in reversed(list(rejoined(change_sets))):
            subject, known = change_set.subject, len(transaction.change_sets)
            table = _without_styles(catalog.table(subject.table), managed[subject.table])
            inverse = Inverse(workspace, change_set, table, managed[subject.table], since)
            tally, key = _tally_of(subject, tallies), (subject.name, subject.counted_in)
            if key not in left:
                left[key] = Rejects(workspace, f"left_{len(left)}")
            with tally.timing("undoing"):
                _Undoer(workspace, snapshots, transaction, left[key], tally).undo(inverse)
            tally.add_change_sets(transaction.change_sets[known:])
            if subject.counted_in:
                tallies[subject.name].add_change_sets(transaction.change_sets[known:])
        for (name, counted_in), rejects in left.items():
            _report(transaction, rejects, tallies[name].tables[counted_in] if counted_in else tallies[name])
    for tally in tallies.values():
        tally.name_codes(catalog)
        tally.add_up()


def _tally_of(subject: Subject, tallies: Mapping[str, Tally]) -> Tally:
    whole, table = tallies[subject.name], subject.counted_in
    return whole.tables.setdefault(table, Tally(whole.name, table)) if table else whole


def _without_styles(table: Table, managed: Collection[str]) -> Table:
    """Compare values as stored: under a style, one that the run respelt would equal the original."""
    columns = (
        column if column.name in managed else replace(column, type=replace(column.type, style=None))
        for column in table.columns
    )
    return replace(table, columns=tuple(columns))


def _report(transaction: Transaction, left: Rejects, tally: Tally) -> None:
    tally.counts["rejected"] = left.count()
    tally.check_sum()
    if tally.counts["rejected"]:
        path = transaction.run.report_path(tally.name, "left")
        tally.rejects_file = transaction.run.run_files.address_of(path)
        save_left_rows(path, left)
        tally.reject_reasons = tuple(
            RejectReason(label, reason, count, None, None, value)
            for label, reason, count, _, value in left.commonest(MOST_REASONS)
        )


@dataclass(frozen=True)
class _Undoer:
    workspace: Workspace
    snapshots: Snapshots
    transaction: Transaction
    left: Rejects
    tally: Tally

    def undo(self, inverse: Inverse) -> None:
        workspace, tally, run = self.workspace, self.tally, self.transaction.run
        tally.counts["read"] += inverse.load(first_row=tally.counts["read"])
        rounds = RetryRounds(DEFAULT_MOST_REFUSALS)
        while True:
            lock = (not rounds.is_first or could_cascade(inverse.table)) and not run.dry_run
            changes, unchanged = inverse.changes(self.snapshots, self.left, lock)
            tally.counts["unchanged"] += unchanged
            reach = self._check(inverse, changes)
            if run.dry_run:
                tally.warn(*reach.dry_run_warnings)
            options = ApplyOptions(
                replace(inverse.change_set.subject, files=(), memory_limit=workspace.memory_limit),
                rounds.refusals_left,
                order_of(workspace, changes),
                on_rows=run.counter(tally.name, "undoing", workspace.count(changes.name)),
                watches=reach.watches,
            )
            applied = apply(workspace, self.transaction, changes, options)
            tally.count_actions(applied.counts)
            refused, again = rounds.settle(applied)
            rows = [refusal.row for refusal in refused]
            query = f"select {ROW}, label from {RECORDED} where {ROW} in (select unnest(?))"
            labels = dict(workspace.run(query, [rows]))
            labelled = [replace(refusal, value=labels[refusal.row]) for refusal in refused]
            reject_refusals(self.left, labelled, str)
            workspace.load("again", [pa.table({ROW: pa.array(again, pa.int64())})])
            if not run.dry_run:
                restored = f"""
                    select {ROW} from {changes.name} where {ACTION} <> '{Action.DELETE}'
                    and {self.left.lacks_row} and {ROW} not in (from again)
                """
                altered = inverse.check_restored(self.snapshots, self.left, restored)
                tally.count_actions({action: -count for action, count in altered.items()})
            if not again:
                return
            workspace.run(f"delete from {RECORDED} where {ROW} not in (from again)")

    def _check(self, inverse: Inverse, changes: PendingChanges) -> SideEffects:
        workspace = self.workspace

        def leave(rows: str, columns: Sequence[str], reason: str, value: str) -> None:
            self.left.add(
                f"{changes.name} where {ROW} in (select {ROW} from {rows})", None, literal(reason), "label"
            )
            workspace.run(f"delete from {changes.name} where not {self.left.lacks_row}")

        constraints = Constraints(workspace, self.snapshots, changes, leave)
        catalog = self.transaction.database.catalog
        lock = not self.transaction.run.dry_run
        reach = check_references(
            workspace, self.snapshots, catalog, changes, leave, never_cascade=True, lock=lock
        )
        constraints.check_unique_keys(())
        order_after_parents(workspace, changes)
        if inverse.change_set.subject.has_periods:
            check_periods(inverse, self.snapshots, changes, self.left, leave)
        return reach
