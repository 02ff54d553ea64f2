"""Keeps each bulk write as a change set, for `show` and `undo`."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

import pyarrow as pa

from inlade.changes.store import Part, Subject
from inlade.formats import arrays
from inlade.impex.running.lines import Line
from inlade.impex.working.writing import Written
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction
from inlade.model.tables import Table


class Recording:
    def __init__(
        self,
        transaction: Transaction,
        lines: Sequence[Line],
        tally_of: Callable[[Table], Tally],
        timezone: str | None,
    ) -> None:
        self._transaction = transaction
        self._lines = lines
        self._tally_of = tally_of
        self._timezone = timezone
        self._numbers = {line.serial: line.row.line for line in lines}
        starts: list[tuple[int, str]] = []
        for line in lines:
            if not starts or starts[-1][1] != line.block.path:
                starts.append((line.serial, line.block.path))
        self._files = tuple(starts)

    def record(self, written: Written) -> None:
        """Links and translations are kept with the type of the first line that wrote them."""
        rows, table = written.rows, written.rows.table
        first = self._lines[bisect_left(self._lines, written.serials[0], key=lambda line: line.serial)]
        tally = self._tally_of(first.statement.rows.table)
        subject = Subject(
            tally.name,
            table.name,
            timezone=self._timezone,
            written_columns=tuple(rows.columns[place].name for place in sorted(rows.written)),
            files=self._files,
            by_lines=True,
            counted_in=tally.table,
        )
        with self._transaction.recording(subject) as recorder:
            recorder.add(*self._as_part(written))
        tally.add_change_sets(self._transaction.change_sets[-1:])

    def _as_part(self, written: Written) -> tuple[Part, pa.Table]:
        rows, known = written.rows, written.after or written.before
        columns = tuple(column.name for column in rows.table.columns if column.name in known)
        identity, key = (own if set(own) <= set(columns) else () for own in (rows.identity, rows.key))
        values = {
            f"{side}_{place}": cells[name]
            for side, cells in (("before", written.before), ("after", written.after))
            if cells
            for place, name in enumerate(columns)
        }
        lines = arrays.integers(map(self._numbers.__getitem__, written.serials))
        origin = {"row": arrays.integers(written.serials), "line": lines}
        return Part(written.action, columns, identity, key), pa.table(origin | values)
