"""All tables of the working set, and the changes of the line that is running."""

from collections.abc import Hashable, Iterator, Sequence
from uuid import uuid4

import pyarrow as pa

from inlade.impex.working.constraints import Constraints
from inlade.impex.working.records import Record, Value
from inlade.impex.working.rows import Journal, Rows
from inlade.loading.transaction import Transaction
from inlade.mapping.snapshots import Snapshots, old
from inlade.model.tables import Table, TableName
from inlade.model.values import KEEP, PENDING
from inlade.targets.protocol import HANDLE, Target

# Holding a table whole spares the lines a second run, and is worth about this many rows for each line.
_ROWS_FOR_A_LINE = 2
_SMALL_TABLE = 300


class WorkingSet:
    """Without a transaction, it serves only to compile headers against."""

    def __init__(self, transaction: Transaction | None) -> None:
        self._transaction = transaction
        self.is_dry = bool(transaction and transaction.run.dry_run)
        self.journal: Journal = []
        self.expected_lines = 0
        self.stand_ins: dict[tuple[Record, int], str] = {}  # for what a new row gets when it is written
        self.constraints: dict[Rows, Constraints] = {}
        self._tables: dict[TableName, Rows] = {}
        self._sizes: dict[TableName, int] = {}
        self._rehearsed = list(transaction.database.rehearsed) if transaction else []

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
        """A value for another row to point to."""
        value = record[place]
        if value is not KEEP:
            return value
        if (record, place) not in self.stand_ins:
            self.stand_ins[record, place] = stand_in()
        return self.stand_ins[record, place]

    def conclude_line(self, serial: int) -> list[Record]:
        """Raises `LineError` if the line has broken a constraint. Returns what it has changed."""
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

    def settle(self) -> bool:
        """Whether all that the lines took for granted is true. If not, `reset` and run them again."""
        # Checks are asked about only once the rows are right.
        return all([rows.settle() for rows in self.tables]) and all(  # noqa: C419
            [each.settle(self.target) for each in self.constraints.values()]  # noqa: C419
        )

    def reset(self) -> None:
        self.stand_ins.clear()
        for rows in self.tables:
            rows.reset()

    def removed(self) -> set[Hashable]:
        """The anchors of the stored rows that are going. The database may give their ids to new ones."""
        return {
            rows.anchor(each)
            for rows in self.tables
            for each in rows.touched
            if each.stored and not each.values
        }

    def note_written(self) -> None:
        """Writing has moved the rows, and a trigger may have changed any table."""
        self.stand_ins.clear()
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
        """What has been fetched may be out of date. A dry run's rows are stored nowhere else, and stay."""
        for rows in () if self.is_dry else self.tables:
            rows.forget()

    def is_worth_holding(self, table: Table) -> bool:
        if table.name not in self._sizes:
            self._sizes[table.name] = self.target.estimate_rows(table)
        is_small = self._sizes[table.name] <= _SMALL_TABLE + _ROWS_FOR_A_LINE * self.expected_lines
        return is_small or self._is_rehearsed(table)

    def fetch(self, table: Table, columns: Sequence[str], among: pa.Table | None) -> Iterator[pa.RecordBatch]:
        if not self._is_rehearsed(table):
            yield from self.target.fetch(table, columns, among)
            return
        with self.transaction.run.workspace() as workspace:
            snapshot = Snapshots(workspace, lambda: self.target, self._rehearsed).fetch(
                table, columns, [], ""
            )
            cells = ", ".join([HANDLE, *(old(table, name) for name in columns)])
            for batch in workspace.batches(f"select {cells} from {snapshot.name}"):
                yield from batch.rename_columns([HANDLE, *columns]).to_batches()

    def _is_rehearsed(self, table: Table) -> bool:
        """Whether an earlier import of this dry run has pretended to write it."""
        return any(part.table == table.name for part in self._rehearsed)


def stand_in() -> str:
    return PENDING + uuid4().hex
