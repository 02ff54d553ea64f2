"""Writes one chunk of changes, or pretends to in a dry run, and fills in the ids of rows just written."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Protocol
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc

from inlade.changes.cascades import Cascade, CascadeMeter, WatchedCascade
from inlade.changes.pending import ACTION, Action, PendingChanges, new
from inlade.mapping.constants import default_of
from inlade.mapping.lookups import NUMBER_TO_DRAW, PARENT_TO_CREATE, ROW_OF_THIS_FEED
from inlade.mapping.snapshots import old
from inlade.model.feeds import ROW
from inlade.model.tables import Column, Table
from inlade.model.values import KEEP, PENDING
from inlade.targets.protocol import HANDLE, POSITION, ChecksInBulk, Target

Values = dict[str, pa.Array | pa.ChunkedArray]

Promise = tuple[str, str]  # the stand-in for a parent, and the column of that parent which is wanted


@dataclass(frozen=True)
class Written:
    action: Action
    rows: pa.Table  # of the chunk, less those that had moved
    before: Values
    after: Values
    cascade: Cascade | None = None  # a watched one that the write has set off


class Writer(Protocol):
    def savepoint(self) -> AbstractContextManager[None]: ...

    def draw(self, column: Column, count: int, sequence: str | None) -> pa.Array: ...

    def write(self, action: Action, chunk: pa.Table) -> Written: ...


class TargetWriter:
    def __init__(
        self,
        target: Target,
        changes: PendingChanges,
        stamps: Mapping[str, str],
        bulk_fk_check: bool,
        watches: Sequence[WatchedCascade],
    ) -> None:
        self._watches = watches
        self._target = target
        in_bulk = target if bulk_fk_check and isinstance(target, ChecksInBulk) else None
        self._insert = in_bulk.insert_checked_in_bulk if in_bulk else target.insert
        self._changes = changes
        self._table = changes.table
        self._stamps = stamps

    def savepoint(self) -> AbstractContextManager[None]:
        return self._target.savepoint()

    def draw(self, column: Column, count: int, sequence: str | None) -> pa.Array:
        return self._target.draw(self._table, column, count, sequence)

    def write(self, action: Action, chunk: pa.Table) -> Written:
        meter = CascadeMeter(self._target, self._table, () if action is Action.INSERT else self._watches)
        written = self._write(action, chunk)
        return replace(written, cascade=meter.cascade(len(written.rows)))

    def _write(self, action: Action, chunk: pa.Table) -> Written:
        if action is Action.DELETE:
            gone = self._target.delete(self._table, chunk[HANDLE].combine_chunks())
            return Written(action, chunk.take(gone[POSITION]), self._whole_rows(gone), {})
        given = _new_values(self._changes, chunk) | _repeated(self._stamps, len(chunk))
        if action is Action.UPDATE:
            return self._update(chunk, given)
        return Written(action, chunk, {}, self._whole_rows(self._insert(self._table, pa.table(given))))

    def _update(self, chunk: pa.Table, given: Values) -> Written:
        before = _old_values(self._changes, chunk)
        # A column that is named and kept comes back as stored.
        asked = [name for name in self._changes.identity if name not in before]
        table = self._table
        asked += [name for name in before if table.has_triggers or table.column(name).follows_updates]
        given = {name: cells for name, cells in given.items() if not _is_all_kept(cells)}
        kept = _repeated({name: KEEP for name in asked if name not in given}, len(chunk))
        stored = self._target.update(self._table, pa.table({HANDLE: chunk[HANDLE]} | given | kept))
        if not stored[POSITION].equals(pa.chunked_array([pa.arange(0, len(chunk))])):
            chunk = chunk.take(stored[POSITION])
        before = {name: stored[name] for name in asked} | _old_values(self._changes, chunk)
        after = before | {
            name: _unless_kept(stored[name], before[name]) for name in stored.column_names if name in before
        }
        return Written(Action.UPDATE, chunk, before, after)

    def _whole_rows(self, stored: pa.Table) -> Values:
        return {column.name: stored[column.name] for column in self._table.stored_columns}


class Rehearsal:
    """Answers as the database would, as far as that can be known without writing."""

    def __init__(self, changes: PendingChanges, stamps: Mapping[str, str]) -> None:
        self._changes = changes
        self._stamps = stamps

    def savepoint(self) -> AbstractContextManager[None]:
        return nullcontext()

    def draw(self, column: Column, count: int, sequence: str | None) -> pa.Array:
        return pc.binary_join_element_wise(PENDING + uuid4().hex, pa.arange(0, count).cast(pa.string()), ":")

    def write(self, action: Action, chunk: pa.Table) -> Written:
        given = _new_values(self._changes, chunk)
        if action is Action.INSERT:
            given |= _repeated(self._stamps, len(chunk))
            defaults = {c.name: self._defaults(c, len(chunk)) for c in self._changes.table.stored_columns}
            return Written(action, chunk, {}, _overlaid(defaults, given))
        before = _old_values(self._changes, chunk)
        return Written(action, chunk, before, _overlaid(before, given) if action is Action.UPDATE else {})

    def _defaults(self, column: Column, count: int) -> pa.Array:
        if column.has_default and column.constant_default is None:
            return self.draw(column, count, None)
        return pa.repeat(pa.scalar(default_of(column), pa.string()), count)


def _new_values(changes: PendingChanges, chunk: pa.Table) -> Values:
    names = {column.name: new(changes.table, column.name) for column in changes.table.stored_columns}
    present = set(chunk.column_names)
    return {name: chunk[own] for name, own in names.items() if own in present}


def _old_values(changes: PendingChanges, chunk: pa.Table) -> Values:
    table = changes.table
    return {name: chunk[old(table, name)] for name in changes.fetched if not table.column(name).computed}


def _repeated(texts: Mapping[str, str], count: int) -> Values:
    return {name: pa.repeat(pa.scalar(text, pa.string()), count) for name, text in texts.items()}


def _unless_kept(cells: pa.ChunkedArray, before: pa.Array) -> pa.ChunkedArray:
    kept = pc.equal(cells, KEEP).fill_null(False)
    return pc.if_else(kept, before, cells) if pc.any(kept).as_py() else cells


def _is_all_kept(cells: pa.Array | pa.ChunkedArray) -> bool:
    return bool(pc.all(pc.equal(cells, KEEP), skip_nulls=False).as_py())


def _overlaid(base: Values, given: Values) -> Values:
    return {
        name: pc.if_else(pc.equal(given[name], KEEP).fill_null(False), cells, given[name])
        if name in given
        else cells
        for name, cells in base.items()
    }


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
        numbers = writer.draw(self.table.column(name), mask.true_count, sequence)
        return _replaced(chunk, own, pc.replace_with_mask(chunk[own].combine_chunks(), mask, numbers))


def _replaced(chunk: pa.Table, name: str, cells: pa.Array) -> pa.Table:
    return chunk.set_column(chunk.column_names.index(name), name, cells)
