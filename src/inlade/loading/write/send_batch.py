"""Sends a batch of changes to a table, or pretends to in a dry run. Feeds and ImpEx both write this way."""

from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import field
from functools import partial
from typing import Protocol
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc

from inlade.changes.cascades import Cascade, CascadeMeter, WatchedCascade
from inlade.changes.change_set import ChangeSetWriter, Part
from inlade.changes.pending import Action
from inlade.loading.transaction import Transaction
from inlade.loading.write.locking import lock_parents, mode_of_update
from inlade.mapping.constants import default_of
from inlade.model import arrays
from inlade.model.feeds import LINE, ROW
from inlade.model.frozen import frozen
from inlade.model.tables import Column, Table
from inlade.model.values import KEEP, PENDING
from inlade.targets.protocol import HANDLE, POSITION, ChecksInBulk, Target
from inlade.targets.row_locks import LockMode, row_locks_of

Values = dict[str, pa.Array | pa.ChunkedArray]


@frozen(kw_only=True)
class Batch:
    """Changes of one kind to one table."""

    table: Table
    action: Action
    origins: pa.Table  # the ROW and LINE behind each change
    handles: pa.Array | None = None  # of the stored rows; a dry run needs none
    old: Values = field(default_factory=dict)  # an update records these columns; a dry run, a delete too
    new: Values = field(default_factory=dict)  # KEEP leaves a stored value, or takes the default
    read_back: Sequence[str] = ()  # columns that an update records as stored, even if it does not set them
    watches: Sequence[WatchedCascade] = ()
    # Equal for batches whose rows are in key order, each after those of the one before. Otherwise None.
    of_pass: Hashable = None


@frozen
class Written:
    """What a batch did. Rows that another session had changed were not written, and are left out."""

    table: Table
    action: Action
    origins: pa.Table
    before: Values
    after: Values
    cascade: Cascade | None = None  # a watched cascade that the write has set off

    @property
    def columns(self) -> tuple[str, ...]:
        known = self.after or self.before
        return tuple(column.name for column in self.table.columns if column.name in known)

    def record(self, recorder: ChangeSetWriter, identity: tuple[str, ...], key: tuple[str, ...]) -> None:
        """Add the rows to a change set."""
        part = Part(self.action, self.columns, identity, key)
        values = {"row": self.origins[ROW], "line": self.origins[LINE]}
        for side, cells in ((part.before, self.before), (part.after, self.after)):
            if cells:
                values |= {side(name): cells[name] for name in part.columns}
        recorder.add(part, pa.table(values))


class Writer(Protocol):
    def savepoint(self) -> AbstractContextManager[None]: ...

    def draw(self, table: Table, column: Column, count: int, sequence: str | None) -> pa.Array: ...

    def write(self, batch: Batch) -> Written: ...


def writer_for(transaction: Transaction, bulk_fk_check: bool | None = False) -> Writer:
    if transaction.run.dry_run:
        return _DryRunWriter()
    return _TargetWriter(transaction.target, bulk_fk_check, transaction.can_commit_part)


def repeated(text: str | None, count: int) -> pa.Array:
    return pa.repeat(arrays.strings([text])[0], count)


class _TargetWriter:
    def __init__(self, target: Target, bulk_fk_check: bool | None, is_in_parts: bool) -> None:
        self._target = target
        self._is_in_parts = is_in_parts
        self._locks = row_locks_of(target)
        self._in_bulk = target if bulk_fk_check is not False and isinstance(target, ChecksInBulk) else None
        self._is_asked = bool(bulk_fk_check)

    def savepoint(self) -> AbstractContextManager[None]:
        return self._target.savepoint()

    def draw(self, table: Table, column: Column, count: int, sequence: str | None) -> pa.Array:
        return self._target.draw(table, column, count, sequence)

    def write(self, batch: Batch) -> Written:
        table, action = batch.table, batch.action
        if self._locks:
            lock_parents(self._locks, table, batch.old, batch.new)
        if action is Action.INSERT:
            if self._locks:
                self._locks.note_write()
            stored = self._insert(table, pa.table(batch.new))
            return Written(table, action, batch.origins, {}, _whole_rows(table, stored))
        meter = CascadeMeter(self._target, table, batch.watches)
        stored = self._change(batch)
        cascade = meter.cascade(len(stored))
        origins, old = batch.origins, batch.old
        if not stored[POSITION].equals(pa.chunked_array([pa.arange(0, len(origins))])):
            stored = stored.sort_by(POSITION)
        if len(stored) < len(origins):
            origins = origins.take(stored[POSITION])
            old = {name: cells.take(stored[POSITION]) for name, cells in old.items()}
        if action is Action.DELETE:
            return Written(table, action, origins, _whole_rows(table, stored), {}, cascade)
        before = {name: stored[name] for name in batch.read_back} | old
        after = _overlaid(before, dict(zip(stored.column_names, stored.columns, strict=True)))
        return Written(table, action, origins, before, after, cascade)

    def _insert(self, table: Table, rows: pa.Table) -> pa.Table:
        if self._in_bulk and table.foreign_keys:
            return self._in_bulk.insert_checked_in_bulk(table, rows, self._is_asked)
        return self._target.insert(table, rows)

    def _change(self, batch: Batch) -> pa.Table:
        """Update or delete the rows, and lock them in key order."""
        table, locks, is_update = batch.table, self._locks, batch.action is Action.UPDATE
        values = {name: cells for name, cells in batch.new.items() if not _is_all_kept(cells)}
        write = (
            partial(self._update, batch, values)
            if is_update
            else partial(self._target.delete, table, batch.handles)
        )
        if locks is None:
            return write()
        if not table.lock_key or not set(table.lock_key) <= set(batch.old):
            locks.note_write()
            return write()
        keys = pa.table({name: batch.old[name] for name in table.lock_key})
        mode = mode_of_update(table, values) if is_update else LockMode.EXCLUSIVE
        if batch.of_pass is None:
            locks.lock(table, keys, mode)
            return write()
        # The meter of cascades would also count a write that was rolled back.
        may_repeat = is_update and not batch.watches
        return locks.write(table, keys, mode, batch.of_pass, write, may_repeat, self._is_in_parts)

    def _update(self, batch: Batch, values: Values) -> pa.Table:
        # A column that is named and kept comes back as stored.
        kept = {name: repeated(KEEP, len(batch.origins)) for name in batch.read_back if name not in values}
        return self._target.update(batch.table, pa.table({HANDLE: batch.handles} | values | kept))


class _DryRunWriter:
    """Answers as the database would, as far as that can be known without writing."""

    def savepoint(self) -> AbstractContextManager[None]:
        return nullcontext()

    def draw(self, table: Table, column: Column, count: int, sequence: str | None) -> pa.Array:
        prefix, numbers = arrays.string(PENDING + uuid4().hex), pa.arange(0, count).cast(pa.string())
        return pc.binary_join_element_wise(prefix, numbers, arrays.string(":"))

    def write(self, batch: Batch) -> Written:
        table, action, origins = batch.table, batch.action, batch.origins
        if action is Action.INSERT:
            defaults = {
                column.name: self._defaults(table, column, len(origins)) for column in table.stored_columns
            }
            return Written(table, action, origins, {}, _overlaid(defaults, batch.new))
        after = _overlaid(batch.old, batch.new) if action is Action.UPDATE else {}
        return Written(table, action, origins, batch.old, after)

    def _defaults(self, table: Table, column: Column, count: int) -> pa.Array:
        if column.has_default and column.constant_default is None:
            return self.draw(table, column, count, None)
        return repeated(default_of(column), count)


def _whole_rows(table: Table, stored: pa.Table) -> Values:
    return {column.name: stored[column.name] for column in table.stored_columns}


def _is_all_kept(cells: pa.Array | pa.ChunkedArray) -> bool:
    return bool(pc.all(pc.equal(cells, arrays.string(KEEP)), skip_nulls=False).as_py())


def _overlaid(base: Values, changes: Values) -> Values:
    """The columns of `base`, with the values of `changes` wherever those are not KEEP."""
    overlaid = dict(base)
    for name in base.keys() & changes.keys():
        cells = changes[name]
        is_kept = pc.equal(cells, arrays.string(KEEP))  # null for a null cell, which `if_else` leaves null
        overlaid[name] = pc.if_else(is_kept, base[name], cells) if pc.any(is_kept).as_py() else cells
    return overlaid
