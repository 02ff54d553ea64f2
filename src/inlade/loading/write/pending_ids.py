"""Fills in the ids of new rows, once they are known, for the rows that refer to them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from inlade.changes.pending import ACTION, Action, new
from inlade.loading.write.writers import Values, Writer
from inlade.mapping.lookups import NUMBER_TO_DRAW, PARENT_TO_CREATE, ROW_OF_THIS_FEED
from inlade.model.feeds import ROW
from inlade.model.tables import Table
from inlade.model.values import KEEP

Promise = tuple[str, str]  # the stand-in for a parent, and the column of that parent which is wanted


@dataclass
class PendingIds:
    table: Table
    takes: Mapping[str, str] = field(default_factory=dict)  # a column that may hold stand-ins: the parent's
    sequences: Mapping[str, str] = field(default_factory=dict)  # a column that draws numbers: from where
    made_by: dict[int, list[Promise]] = field(default_factory=lambda: defaultdict(list))
    kept: dict[Promise, str] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)  # a parent that cannot be created: why

    def keep(self, rows: pa.ChunkedArray, stored: Values) -> None:
        """Take the promised values from rows that now have them."""
        if not self.made_by:
            return
        texts: dict[str, list[str | None]] = {}
        for place, row in enumerate(rows.to_pylist()):
            for stand_in, name in self.made_by.get(row, ()):
                if name not in texts:
                    texts[name] = stored[name].to_pylist()
                if (text := texts[name][place]) is not None:
                    self.kept[stand_in, name] = text

    def with_numbers(self, chunk: pa.Table, writer: Writer) -> pa.Table:
        for name, sequence in self.sequences.items():
            if new(self.table, name) in chunk.column_names:
                wanted = pc.equal(chunk[new(self.table, name)], NUMBER_TO_DRAW)
                chunk = self._drawn(chunk, writer, name, wanted, sequence)
        return chunk

    def with_ids_ahead(self, circles: pa.Table, writer: Writer) -> pa.Table:
        """New rows that refer to each other get their ids before they are written."""
        names = {name for row in circles[ROW].to_pylist() for _, name in self.made_by.get(row, ())}
        for name in names:
            if new(self.table, name) not in circles.column_names:
                circles = circles.append_column(new(self.table, name), pa.repeat(KEEP, len(circles)))
            unsaid = pc.equal(circles[new(self.table, name)], KEEP)
            wanted = pc.and_(unsaid, pc.equal(circles[ACTION], str(Action.INSERT)))
            circles = self._drawn(circles, writer, name, wanted, None)
        self.keep(circles[ROW], {name: circles[new(self.table, name)] for name in names})
        return circles

    def fulfilled(self, chunk: pa.Table) -> tuple[pa.Table, dict[int, tuple[str, str]]]:
        """The chunk with values for its stand-ins, and the column and stand-in of each row that lacks one."""
        lacking: dict[int, tuple[str, str]] = {}
        for name, parents in self.takes.items():
            own = new(self.table, name)
            if own not in chunk.column_names:
                continue
            cells = chunk[own].combine_chunks()
            waiting = pc.or_(pc.starts_with(cells, ROW_OF_THIS_FEED), pc.starts_with(cells, PARENT_TO_CREATE))
            if not waiting.true_count:
                continue
            waiting = waiting.fill_null(False)
            encoded = cells.filter(waiting).dictionary_encode()
            known = [self.kept.get((stand_in, parents)) for stand_in in encoded.dictionary.to_pylist()]
            values = pa.array(known, pa.string()).take(encoded.indices)
            rows, stand_ins = (
                each.filter(values.is_null()) for each in (chunk[ROW].filter(waiting), encoded)
            )
            lacking |= {
                row: (name, text) for row, text in zip(rows.to_pylist(), stand_ins.to_pylist(), strict=True)
            }
            chunk = _replaced(chunk, own, pc.replace_with_mask(cells, waiting, values))
        return chunk, lacking

    def _drawn(
        self, chunk: pa.Table, writer: Writer, name: str, wanted: pa.ChunkedArray, sequence: str | None
    ) -> pa.Table:
        mask = wanted.fill_null(False).combine_chunks()
        if not mask.true_count:
            return chunk
        own = new(self.table, name)
        numbers = writer.draw(self.table, self.table.column(name), mask.true_count, sequence)
        return _replaced(chunk, own, pc.replace_with_mask(chunk[own].combine_chunks(), mask, numbers))


def _replaced(chunk: pa.Table, name: str, cells: pa.Array) -> pa.Table:
    return chunk.set_column(chunk.column_names.index(name), name, cells)
