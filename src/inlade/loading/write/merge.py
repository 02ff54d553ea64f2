"""Plans and applies mapped rows, and retries the unwritten ones until each has an outcome."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pyarrow as pa

from inlade.changes.cascades import Cascade
from inlade.changes.duplicates import SUPERSEDED
from inlade.changes.find_changes import PENDING_IDS, Plan, Planner
from inlade.changes.history import unchanged_after
from inlade.changes.parent_rows import note_stored
from inlade.changes.pending import ACTION, Action, PendingChanges, WriteOrder, order_of
from inlade.changes.referenced_rows import could_cascade
from inlade.changes.soft_delete import note_updated
from inlade.loading.attempt import Attempt
from inlade.loading.write.apply import Applied, ApplyOptions, Refusal, apply
from inlade.loading.write.conflict_retries import RetryRounds, reject_refusals
from inlade.loading.write.in_parts import PartChecks
from inlade.loading.write.missing_parents import ParentCreator, pending_ids_for, references_of
from inlade.loading.write.stale_rows import StaleRows
from inlade.mapping.mapped import MAPPED
from inlade.model.definitions import Mode
from inlade.model.feeds import ROW
from inlade.model.frozen import frozen
from inlade.model.tables import TableName
from inlade.targets.protocol import ChecksInBulk

_WORTH_SHARING = 100  # changes; for fewer, a second connection costs more than it saves


@frozen
class MergeSteps:
    """Which rows a merge takes, and what it does besides if it commits in parts."""

    rows: str = MAPPED  # without those that earlier attempts have appended, or the feed has not changed
    # Called when the first plan has passed its guards, with the number of its inserts.
    before_writing: Callable[[int], None] | None = None
    guard: Callable[[int], None] = lambda _: None  # see `PartChecks`


class Merger:
    def __init__(self, attempt: Attempt, steps: MergeSteps | None = None) -> None:
        self._attempt = attempt
        self._steps = steps or MergeSteps()
        self._planned_in = 0
        self._workspace = attempt.workspace
        self._transaction = attempt.transaction
        self._rejects = attempt.rejects
        self._binding = attempt.binding
        self._subject = attempt.subject
        self._tally = attempt.tally
        self._guards = attempt.guards
        catalog = attempt.transaction.database.catalog
        self._planner = Planner(
            self._workspace,
            attempt.snapshots,
            catalog,
            self._rejects,
            self._binding,
            attempt.transaction.time,
        )
        self._parents = ParentCreator(attempt)

    def merge(self, guard: Callable[[], None], reject_more: Callable[[], int] = lambda: 0) -> None:
        """`guard` is called whenever more rejects are known, and may stop the import.

        `reject_more` may reject further rows before any is written, and returns how many.
        """
        tally, run = self._tally, self._transaction.run
        definition = self._binding.definition
        rounds, rows = RetryRounds(definition.max_refusals), self._steps.rows
        # A child that came between the check and the delete would go unnoticed.
        must_lock = definition.mode is Mode.DELETE and could_cascade(self._binding.table)
        in_parts = self._transaction.can_commit_part  # each part then locks and checks its own rows
        while True:
            if in_parts and not rounds.is_first:
                self._transaction.commit_part()  # so that no row is held while others are waited for
            self._planned_in = self._transaction.part
            run.counter(tally.name, "comparing")
            with tally.timing("comparing"):
                plan = self._planner.plan(
                    rows, (must_lock and not in_parts) or not rounds.is_first, run.dry_run
                )
            if rounds.is_first and reject_more():
                continue
            tally.warn(*plan.warnings)
            tally.counts.update(unchanged=plan.unchanged, skipped=plan.skipped)
            guard()
            if rounds.is_first and not self._attempt.is_rehearsed:
                self._guards.check_changes(self._workspace, self._binding, plan.records)
            with tally.timing("writing"):
                applied = self._apply(plan, rounds, definition.writers if rounds.is_first else 1)
            refused, again = rounds.settle(applied)
            if again or (refused and self._workspace.count(SUPERSEDED)):
                again = again | self._take_from_other_writers(applied)
            if self._binding.period:
                again = again | self._count_records(plan.records, refused, again)
            else:
                tally.count_actions(applied.counts)
            reject_refusals(self._rejects, refused, self._binding.label)
            self._note_updates(plan.changes, again)
            if not self._queue(refused, again):
                break
            rows = "retried"
        guard()
        for table, count in self._parents.created.items():
            is_real = not run.dry_run or self._transaction.is_rehearsal
            verb = "would be" if not is_real else "was" if count == 1 else "were"
            tally.warn(
                f"{count:,} row{'s' * (count != 1)} of {table} {verb} created for unknown look-up values."
            )

    def _apply(self, plan: Plan, rounds: RetryRounds, writers: int) -> Applied:
        workspace, binding, changes = self._workspace, self._binding, plan.changes
        for cascade in plan.reach.cascades:
            self._guard_cascade(cascade)
        if self._transaction.run.dry_run and not self._transaction.is_rehearsal:
            self._tally.warn(*plan.reach.dry_run_warnings)
        order = None if changes.in_cycles else order_of(workspace, changes)
        if rounds.is_first and self._steps.before_writing:
            self._steps.before_writing(
                workspace.count(f"{plan.records.name} where {ACTION} = '{Action.INSERT}'")
            )
        total = workspace.count(changes.name)
        if not total:
            return Applied()
        values = {assignment.column.name: assignment.value for assignment in binding.assignments}
        pending_ids = pending_ids_for(binding.table, values)
        for stand_in, row, name in workspace.run(f"from {PENDING_IDS}"):
            pending_ids.provided_by[row].append((stand_in, name))
        self._parents.create(plan, pending_ids)
        if writers > 1 and (obstacle := self._obstacle_to_writers(plan, order)):
            self._tally.warn(f"One writer was used, as {obstacle}.")
            writers = 1
        options = ApplyOptions(
            subject=replace(self._subject, cascaded=bool(plan.reach.cascades), has_periods=changes.in_cycles),
            most_refusals=rounds.refusals_left,
            order=order,
            pending_ids=pending_ids,
            writers=writers if total >= _WORTH_SHARING and not self._transaction.run.dry_run else 1,
            expects_races=rounds.is_first and bool(binding.key),
            on_rows=self._transaction.run.counter(self._tally.name, "writing", total),
            on_written=partial(note_stored, workspace, binding) if binding.referenced else None,
            bulk_fk_check=self._checks_in_bulk(changes),
            watches=plan.reach.watches,
            on_cascade=self._guard_cascade,
            references=references_of(values) | self._link_references(),
            part_checks=PartChecks(
                StaleRows(self._attempt, changes, self._planned_in, bool(plan.reach.cascades)).among,
                self._steps.guard,
            ),
        )
        return apply(workspace, self._transaction, changes, options)

    def _link_references(self) -> dict[str, tuple[TableName, str]]:
        if not (link := self._binding.definition.link):
            return {}
        parent = self._transaction.database.catalog.table(link.parent).name
        return {value.column.name: (parent, str(value.rule.parent_column)) for value in self._binding.link}

    def _count_records(self, records: PendingChanges, refused: list[Refusal], again: set[int]) -> set[int]:
        """Count each record once, though it may write two rows. Return more records to compare again."""
        workspace, unwritten = self._workspace, [*again, *(refusal.row for refusal in refused)]
        workspace.load("unwritten", [pa.table({ROW: pa.array(unwritten, pa.int64())})])
        written = f"{records.name} where {ROW} not in (from unwritten)"
        counts = workspace.run(f"select {ACTION}, count(*) from {written} group by all")
        self._tally.count_actions({Action(action): count for action, count in counts})
        doubtful = unchanged_after(workspace, self._rejects, records, "unwritten") if unwritten else set()
        self._tally.counts["unchanged"] -= len(doubtful)
        return doubtful

    def _note_updates(self, changes: PendingChanges, unwritten: set[int]) -> None:
        if self._binding.record:
            self._workspace.load("unwritten", [pa.table({ROW: pa.array(unwritten, pa.int64())})])
            is_written = f"{self._rejects.lacks_row} and {ROW} not in (from unwritten)"
            rows = f"from {changes.name} where {ACTION} = '{Action.UPDATE}' and {is_written}"
            note_updated(self._workspace, self._binding, rows)

    def _guard_cascade(self, cascade: Cascade) -> None:
        definition = self._binding.definition
        if not definition.cascade:
            verb = "Deleting" if definition.mode is Mode.DELETE else "Updating"
            raise cascade.error(f"{verb} these rows")

    def _take_from_other_writers(self, applied: Applied) -> set[int]:
        """Roll back the other writers, whose locks may block a retry. Returns the rows that they wrote."""
        transaction, rows = self._transaction, set()
        if transaction.writers and not transaction.target.savepoints_free_rows:
            for change_set in (written for writer in transaction.writers for written in writer.change_sets):
                for part in change_set.parts:
                    applied.counts[part.action] -= part.rows
                    for batch in change_set.batches(part):
                        rows.update(batch["row"].to_pylist())
            transaction.drop_writers()
        return rows

    def _checks_in_bulk(self, changes: PendingChanges) -> bool | None:
        """Return the import's choice, or False with a warning if it asks for what cannot be done."""
        table, target = changes.table, self._transaction.target
        if not ((choice := self._binding.definition.bulk_fk_check) and table.foreign_keys):
            return choice
        if not self._workspace.count(f"{changes.name} where {ACTION} = '{Action.INSERT}'"):
            return False
        obstacle: str | None = "only PostgreSQL can do otherwise"
        if isinstance(target, ChecksInBulk):
            obstacle = target.obstacle_to_bulk_check(table)
        if obstacle:
            self._tally.warn(f"Foreign keys were checked row by row, as {obstacle}.")
        return not obstacle

    def _obstacle_to_writers(self, plan: Plan, order: WriteOrder | None) -> str | None:
        binding, table, locks = self._binding, self._binding.table, self._transaction.database.row_locks
        obstacles = {
            "the database takes one writer at a time": not self._transaction.target.concurrent_writers,
            "`history` keeps other writers off the table": binding.period is not None,
            "no unique index covers the key": bool(binding.key) and not binding.key_is_unique,
            f"{table.name} has triggers": table.has_triggers,
            f"{table.name} refers to itself": any(key.parent == table.name for key in table.foreign_keys),
            "some rows must be written before others": order is not None,
            "the rows to delete are locked": binding.definition.mode is Mode.DELETE and could_cascade(table),
            "the rows whose referenced columns change are locked": plan.reach.has_locked_rows,
            "another session was holding some of the rows": bool(locks and locks.has_given_way),
            "the transaction holds other changes": self._transaction.has_written
            or self._transaction.has_altered,
        }
        return next((reason for reason, applies in obstacles.items() if applies), None)

    def _queue(self, refused: list[Refusal], again: set[int]) -> bool:
        """Create `retried`, of the unwritten rows and the duplicates that were merged into them."""
        workspace = self._workspace
        if not refused and not again:
            self._tally.counts["superseded"] += workspace.count(SUPERSEDED)
            return False
        unwritten = [*again, *(refusal.row for refusal in refused)]
        workspace.load("unwritten", [pa.table({ROW: pa.array(unwritten, pa.int64())})])
        self._tally.counts["superseded"] += workspace.count(
            f"{SUPERSEDED} where winner not in (from unwritten)"
        )
        rows = f"""
            select * from {MAPPED}
            where {ROW} in (from unwritten
                            union all select {ROW} from {SUPERSEDED} where winner in (from unwritten))
              and {self._rejects.lacks_row}
        """
        return workspace.create("retried", rows) > 0
