"""Fills in the ids of new rows, once they are known, for the rows that refer to them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from inlade.changes.pending import ACTION, Action, new
from inlade.loading.write.send_batch import Values, Writer
from inlade.mapping.lookups import NUMBER_TO_DRAW, PARENT_TO_CREATE, ROW_OF_THIS_FEED
from inlade.model.feeds import ROW
from inlade.model.tables import Table
from inlade.model.values import KEEP

_ParentColumn = tuple[str, str]  # the stand-in for a parent, and the column of that parent which is wanted


@dataclass
class PendingIds:
    """Until a new parent is written, the rows that refer to it hold a stand-in for its id."""

    table: Table
    references: Mapping[str, str] = field(default_factory=dict)  # the parent's column, by referring column
    sequences: Mapping[str, str] = field(default_factory=dict)  # the sequence, by column that draws numbers
    provided_by: dict[int, list[_ParentColumn]] = field(default_factory=lambda: defaultdict(list))  # by ROW
    known: dict[_ParentColumn, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)  # why a parent cannot be created, by its stand-in

    def collect(self, rows: pa.ChunkedArray, stored: Values) -> None:
        """Take the awaited values from rows that now have them."""
        if not self.provided_by:
            return
        texts: dict[str, list[str | None]] = {}
        for place, row in enumerate(rows.to_pylist()):
            for stand_in, name in self.provided_by.get(row, ()):
                if name not in texts:
                    texts[name] = stored[name].to_pylist()
                if (text := texts[name][place]) is not None:
                    self.known[stand_in, name] = text

    def with_numbers(self, chunk: pa.Table, writer: Writer) -> pa.Table:
        for name, sequence in self.sequences.items():
            if new(self.table, name) in chunk.column_names:
                wanted = pc.equal(chunk[new(self.table, name)], NUMBER_TO_DRAW)
                chunk = self._drawn(chunk, writer, name, wanted, sequence)
        return chunk

    def with_ids_ahead(self, cycles: pa.Table, writer: Writer) -> pa.Table:
        """New rows that refer to each other get their ids before they are written."""
        names = {name for row in cycles[ROW].to_pylist() for _, name in self.provided_by.get(row, ())}
        for name in names:
            if new(self.table, name) not in cycles.column_names:
                cycles = cycles.append_column(new(self.table, name), pa.repeat(KEEP, len(cycles)))
            is_unset = pc.equal(cycles[new(self.table, name)], KEEP)
            wanted = pc.and_(is_unset, pc.equal(cycles[ACTION], str(Action.INSERT)))
            cycles = self._drawn(cycles, writer, name, wanted, None)
        self.collect(cycles[ROW], {name: cycles[new(self.table, name)] for name in names})
        return cycles

    def resolved(self, chunk: pa.Table) -> tuple[pa.Table, dict[int, tuple[str, str]]]:
        """Replace the stand-ins. Also returns the column and stand-in of each row that lacks a value."""
        lacking: dict[int, tuple[str, str]] = {}
        for name, parent_column in self.references.items():
            column = new(self.table, name)
            if column not in chunk.column_names:
                continue
            cells = chunk[column].combine_chunks()
            pending = pc.or_(pc.starts_with(cells, ROW_OF_THIS_FEED), pc.starts_with(cells, PARENT_TO_CREATE))
            if not pending.true_count:
                continue
            pending = pending.fill_null(False)
            encoded = cells.filter(pending).dictionary_encode()
            texts = [self.known.get((stand_in, parent_column)) for stand_in in encoded.dictionary.to_pylist()]
            values = pa.array(texts, pa.string()).take(encoded.indices)
            rows = chunk[ROW].filter(pending).filter(values.is_null()).to_pylist()
            stand_ins = encoded.filter(values.is_null()).to_pylist()
            lacking |= {row: (name, text) for row, text in zip(rows, stand_ins, strict=True)}
            chunk = _replaced(chunk, column, pc.replace_with_mask(cells, pending, values))
        return chunk, lacking

    def _drawn(
        self, chunk: pa.Table, writer: Writer, name: str, wanted: pa.ChunkedArray, sequence: str | None
    ) -> pa.Table:
        mask = wanted.fill_null(False).combine_chunks()
        if not mask.true_count:
            return chunk
        column = new(self.table, name)
        numbers = writer.draw(self.table, self.table.column(name), mask.true_count, sequence)
        return _replaced(chunk, column, pc.replace_with_mask(chunk[column].combine_chunks(), mask, numbers))


def _replaced(chunk: pa.Table, name: str, cells: pa.Array) -> pa.Table:
    return chunk.set_column(chunk.column_names.index(name), name, cells)
