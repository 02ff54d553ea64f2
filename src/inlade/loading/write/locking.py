"""Works out which rows a write will lock: its own, and the parents that its foreign keys refer to."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from inlade.changes.pending import PendingChanges
from inlade.loading.transaction import Transaction
from inlade.loading.write.key_order import STORED, has_lock_key, stored_keys
from inlade.mapping.equality import is_marker
from inlade.mapping.workspace import Workspace
from inlade.model.arrays import is_kept
from inlade.model.tables import ColumnType, ForeignKey, Kind, Table
from inlade.model.values import MARKER
from inlade.targets.protocol import MOST_KEYS_SENT, GiveWayError
from inlade.targets.row_locks import LockMode, RowLocks, distinct

_Values = Mapping[str, pa.Array | pa.ChunkedArray]


def mode_of_update(table: Table, columns: Collection[str]) -> LockMode:
    sets_a_key = any(name in columns for key in table.unique_keys for name in key.columns)
    return LockMode.EXCLUSIVE if sets_a_key else LockMode.UPDATE


def lock_parents(locks: RowLocks, table: Table, old: _Values, new: _Values) -> None:
    """Lock the parents in key order, as the database's own checks would take them in the rows' order."""
    for key in table.foreign_keys:
        is_set = [pc.invert(is_kept(new[name])) for name in key.columns if name in new]
        if not is_set or not all(name in new or name in old for name in key.columns):
            continue
        values = pa.table([_after(name, old, new) for name in key.columns], key.parent_columns)
        among = distinct(values.filter(reduce(pc.or_, is_set)).drop_null())
        for name in among.column_names:
            among = among.filter(pc.invert(pc.starts_with(among[name], MARKER)))
        if len(among) and (parent := _parent(locks, table, key)):
            locks.lock(parent, among, LockMode.SHARE)


@contextmanager
def noting_needs(workspace: Workspace, transaction: Transaction, changes: PendingChanges) -> Iterator[None]:
    """If the block gives way, tell the next attempt also of the rows that it did not reach."""
    try:
        yield
    except GiveWayError:
        if (locks := transaction.database.row_locks) and not transaction.parts:
            _note_needs(locks, workspace, changes)
        raise


def _note_needs(locks: RowLocks, workspace: Workspace, changes: PendingChanges) -> None:
    if has_lock_key(changes) and (count := workspace.count(f"{changes.name} where {STORED}")):
        keys = stored_keys(workspace, changes) if count <= MOST_KEYS_SENT else None
        locks.need(changes.table, keys, LockMode.UPDATE)
    for key, parent in _locked_parents(locks, changes.table):
        values = [f"({changes.after(name)})::varchar" for name in key.columns]
        known = " and ".join(f"{value} is not null and not {is_marker(value)}" for value in values)
        among = workspace.arrow(f"""
            select distinct {", ".join(values)} from {changes.name}
            where {changes.sets(key.columns)} and {known} limit {MOST_KEYS_SENT + 1}
        """).rename_columns(key.parent_columns)
        if len(among):
            keys = among.select(parent.lock_key) if len(among) <= MOST_KEYS_SENT else None
            locks.need(parent, keys, LockMode.SHARE)


def _locked_parents(locks: RowLocks, table: Table) -> Iterator[tuple[ForeignKey, Table]]:
    """Yield the foreign keys that refer to the `lock_key` of a parent which has been locked."""
    for key in table.foreign_keys:
        parent = locks.needed_table(key.parent)
        if parent and set(key.parent_columns) == set(parent.lock_key) and _fits(table, key, parent):
            yield key, parent


def _after(name: str, old: _Values, new: _Values) -> pa.Array | pa.ChunkedArray:
    if name in old and name in new:
        return pc.if_else(is_kept(new[name]), old[name], new[name])
    return new[name] if name in new else old[name]


def _parent(locks: RowLocks, table: Table, key: ForeignKey) -> Table | None:
    parent = locks.lockable(key.parent, LockMode.SHARE) if key.exact else None
    return parent if parent and _fits(table, key, parent) else None


def _fits(table: Table, key: ForeignKey, parent: Table) -> bool:
    """Whether each value of the key's columns can be sought in the parent's, with no error from a cast."""
    types = {column.name: column.type for column in parent.columns}
    pairs = zip(key.columns, key.parent_columns, strict=True)
    return all(name in types and _holds(types[name], table.column(own).type) for own, name in pairs)


def _holds(outer: ColumnType, inner: ColumnType) -> bool:
    if outer.kind is inner.kind is Kind.INTEGER:
        return outer.bits >= inner.bits and outer.unsigned == inner.unsigned
    return outer.name == inner.name or outer.kind is inner.kind is Kind.TEXT
