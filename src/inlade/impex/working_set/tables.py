"""Holds all tables of the working set, their constraints, and the changes of the line that is running."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from uuid import uuid4

import pyarrow as pa

from inlade.changes.constraints import sequence_limit_reason
from inlade.impex.errors import LineError
from inlade.impex.working_set.rows import Index, Journal, Record, Rows, Value, Values, picker, text_table
from inlade.loading.transaction import Transaction
from inlade.mapping.snapshots import Snapshots, old
from inlade.model.tables import Check, Table, TableName, UniqueKey
from inlade.model.values import KEEP, MARKER, PENDING, display_value
from inlade.targets.protocol import HANDLE, Target

_Picked = tuple[Value, ...]

# Fetching a whole table saves running the lines twice. That pays up to about this many rows for each line.
_ROWS_FOR_A_LINE = 2
_SMALL_TABLE = 300


@dataclass
class _Condition:
    pick: Callable[[Values], _Picked]
    fails: dict[_Picked, bool] = field(default_factory=dict)
    unverified: set[_Picked] = field(default_factory=set)


class Constraints:
    """Checks a table's constraints after each line, so a bad line fails even if a later one mends it."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._table = rows.table
        self._mandatory: dict[int, None] = {}  # an ordered set
        self._fixed: list[int] = []
        self._sequence_ends: dict[int, int] = {}
        self._unique: dict[UniqueKey, Index] = {}
        self._conditions: dict[Check, _Condition] = {}

    def expect_inserts(self) -> None:
        for column in self._table.stored_columns:
            if not column.nullable and not column.has_default:
                self._mandatory[self._rows.place(column.name)] = None

    def expect_writes(self, name: str) -> int:
        """Note that lines write the column, and return its place."""
        rows, table = self._rows, self._table
        place = rows.place(name)
        if place in rows.written:
            return place
        rows.written.add(place)
        if not table.column(name).nullable:
            self._mandatory[place] = None
        if name in table.primary_key:
            self._fixed.append(place)
        if (most := table.column(name).sequence_max) is not None:
            self._sequence_ends[place] = most
        for key in table.unique_keys:
            if name in key.columns:
                parts = zip(map(rows.place, key.columns), key.equalities, strict=True)
                self._unique[key] = rows.index(sorted(parts, key=lambda part: part[0]))
        # A trigger may mend a row before the database checks it.
        for check in () if table.triggers_fill_rows else table.checks:
            if name in check.columns and check not in self._conditions:
                self._conditions[check] = _Condition(picker([rows.place(other) for other in check.columns]))
        return place

    def verify(self, old: Values | None, new: Values) -> None:
        if None in new and (old is not None or not self._table.triggers_fill_rows):
            for place in self._mandatory:
                if new[place] is None and (old is None or old[place] is not None):
                    raise LineError(
                        "has no value, and the column is mandatory", self._rows.columns[place].name
                    )
        for place in self._fixed if old is not None else ():
            if old and old[place] != new[place]:
                reason = "differs from the stored primary key, which is never updated"
                raise LineError(reason, self._rows.columns[place].name, display_value(new[place]))
        for place, most in self._sequence_ends.items():
            value = new[place]
            if value and value.isdigit() and int(value) > most and (old is None or old[place] != value):
                raise LineError(sequence_limit_reason(most), self._rows.columns[place].name, value)
        for key, index in self._unique.items():
            claimed = index.pick(new)
            if old is not None and claimed == index.pick(old):
                continue
            is_free = KEEP in claimed or (None in claimed and not key.nulls_equal)
            if not is_free and len(index.find(claimed)) > 1:
                names = ", ".join(key.columns)
                raise LineError(f"another row of {self._table.name} has this {names}", names, _shown(claimed))
        for check, condition in self._conditions.items():
            cells = condition.pick(new)
            if old is None or cells != condition.pick(old):
                if cells not in condition.fails:
                    condition.unverified.add(cells)
                elif condition.fails[cells]:
                    raise LineError(f"fails the check {check.name}", ", ".join(check.columns), _shown(cells))

    def verify_assumptions(self, target: Target) -> bool:
        """Ask the database about the rows that were assumed to pass the checks. Returns whether all do."""
        has_held = True
        for check, condition in self._conditions.items():
            known = [cells for cells in condition.unverified if not any(v and v[0] == MARKER for v in cells)]
            condition.fails |= dict.fromkeys(condition.unverified, False)
            condition.unverified.clear()
            if known:
                for position in target.violations(self._table, check, text_table(check.columns, known)):
                    condition.fails[known[position]] = True
                    has_held = False
        return has_held

    def forget(self) -> None:
        for condition in self._conditions.values():
            condition.fails.clear()


def _shown(values: _Picked) -> str:
    return ", ".join(display_value(value) or "" for value in values)


class WorkingSet:
    """The tables of one run. Without a transaction, a working set only serves to compile headers."""

    def __init__(self, transaction: Transaction | None) -> None:
        self._transaction = transaction
        self.is_dry = bool(transaction and transaction.run.dry_run)
        self.journal: Journal = []
        self.expected_lines = 0
        self.pending_ids: dict[tuple[Record, int], str] = {}  # for values that a write will generate
        self.constraints: dict[Rows, Constraints] = {}
        self._tables: dict[TableName, Rows] = {}
        self._sizes: dict[TableName, int] = {}
        self._dry_run_writes = list(transaction.database.rehearsed) if transaction else []

    @property
    def transaction(self) -> Transaction:
        assert self._transaction is not None
        return self._transaction

    @property
    def target(self) -> Target:
        return self.transaction.target

    @property
    def tables(self) -> list[Rows]:
        return list(self._tables.values())

    def rows(self, table: Table) -> Rows:
        if table.name not in self._tables:
            rows = self._tables[table.name] = Rows(table, self)
            self.constraints[rows] = Constraints(rows)
        return self._tables[table.name]

    def referable(self, record: Record, place: int) -> Value:
        """Return a value for another row to point to: a pending id, if the database has yet to make it."""
        value = record[place]
        if value is not KEEP:
            return value
        if (record, place) not in self.pending_ids:
            self.pending_ids[record, place] = PENDING + uuid4().hex
        return self.pending_ids[record, place]

    def conclude_line(self, serial: int) -> list[Record]:
        """Return the records that the line changed, or raise `LineError` if it broke a constraint."""
        changes = []
        for record, before in self.journal:
            if record.values is not None:
                self.constraints[record.rows].verify(before, record.values)
            changes.append(record)
        self.journal.clear()
        for record in changes:
            record.line = serial
        return changes

    def take_back_line(self) -> None:
        while self.journal:
            record, before = self.journal.pop()
            record.rows.move(record, before)

    def verify_assumptions(self) -> bool:
        """Whether all that the lines assumed is true. If not, `reset` and run them again."""
        # Checks are asked about only once the rows are right.
        return all([rows.verify_assumptions() for rows in self.tables]) and all(  # noqa: C419
            [constraints.verify_assumptions(self.target) for constraints in self.constraints.values()]  # noqa: C419
        )

    def reset(self) -> None:
        self.pending_ids.clear()
        for rows in self.tables:
            rows.reset()

    def removed(self) -> set[Hashable]:
        """Return the anchors of the stored rows that are removed. The database may reuse their ids."""
        return {
            rows.anchor(record)
            for rows in self.tables
            for record in rows.touched
            if record.stored and not record.values
        }

    def note_written(self) -> None:
        """Drop what a write has outdated: written rows have new handles, and triggers change any table."""
        self.pending_ids.clear()
        has_triggers = any(rows.touched and rows.table.has_triggers for rows in self.tables)
        for rows in self.tables:
            self.constraints[rows].forget()
            if rows.table.name in self._sizes:
                self._sizes[rows.table.name] += sum(record.stored is None for record in rows.touched)
            if self.is_dry:
                rows.keep()
            elif rows.touched or has_triggers or not rows.is_whole:
                rows.forget()

    def forget(self) -> None:
        """Drop all fetched rows, as they may be out of date.

        A dry run has no other copy, so it keeps them.
        """
        for rows in () if self.is_dry else self.tables:
            rows.forget()

    def is_worth_holding(self, table: Table) -> bool:
        if table.name not in self._sizes:
            self._sizes[table.name] = self.target.estimate_rows(table)
        is_small = self._sizes[table.name] <= _SMALL_TABLE + _ROWS_FOR_A_LINE * self.expected_lines
        return is_small or self._is_written_by_dry_run(table)

    def fetch(self, table: Table, columns: Sequence[str], among: pa.Table | None) -> Iterator[pa.RecordBatch]:
        if not self._is_written_by_dry_run(table):
            yield from self.target.fetch(table, columns, among)
            return
        with self.transaction.run.workspace() as workspace:
            snapshot = Snapshots(workspace, lambda: self.target, self._dry_run_writes).fetch(
                table, columns, [], ""
            )
            cells = ", ".join([HANDLE, *(old(table, name) for name in columns)])
            for batch in workspace.batches(f"select {cells} from {snapshot.name}"):
                yield from batch.rename_columns([HANDLE, *columns]).to_batches()

    def _is_written_by_dry_run(self, table: Table) -> bool:
        """Whether an earlier import of this dry run has pretended to write it."""
        return any(part.table == table.name for part in self._dry_run_writes)
