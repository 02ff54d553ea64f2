"""Sorts the stored rows that pending changes reach as their database sorts the primary key."""

from collections.abc import Iterator

import pyarrow as pa

from inlade.changes.pending import ACTION, Action, PendingChanges
from inlade.mapping.snapshots import old
from inlade.mapping.workspace import Workspace
from inlade.model.tables import Column, Kind
from inlade.targets.protocol import HANDLE, MOST_KEYS_SENT, POSITION, SortsKeys, Target

STORED = f"{ACTION} <> '{Action.INSERT}'"  # true for the changes of stored rows
_RANKS = "key_ranks"


def has_lock_key(changes: PendingChanges) -> bool:
    key = changes.table.lock_key
    return bool(key) and set(key) <= set(changes.fetched)


def key_order(workspace: Workspace, target: Target, changes: PendingChanges) -> str:
    """Return an ORDER BY list for the updates and deletes in `changes.name`, which must have no alias.

    It holds until the next call. The rows of a table without a key take the order in which they are stored.
    """
    if not has_lock_key(changes):
        return HANDLE
    table = changes.table
    columns = [table.column(name) for name in table.lock_key]
    if not isinstance(target, SortsKeys) or all(map(target.sorts_plainly, columns)):
        return ", ".join(_plain_order(column, old(table, column.name)) for column in columns)
    count = workspace.count(f"{changes.name} where {STORED}")
    if count <= 1:
        return HANDLE
    among = stored_keys(workspace, changes) if count <= MOST_KEYS_SENT else None
    workspace.load(_RANKS, _numbered(target.sorted_keys(table, among)))
    same = " and ".join(
        f"{_RANKS}.part_{number} = {changes.name}.{old(table, column.name)}"
        for number, column in enumerate(columns)
    )
    return f"(select min({POSITION}) from {_RANKS} where {same})"


def stored_keys(workspace: Workspace, changes: PendingChanges) -> pa.Table:
    key = changes.table.lock_key
    cells = ", ".join(old(changes.table, name) for name in key)
    return workspace.arrow(f"select distinct {cells} from {changes.name} where {STORED}").rename_columns(key)


def _plain_order(column: Column, value: str) -> str:
    if column.type.kind is Kind.INTEGER:
        return f"try_cast({value} as {'ubigint' if column.type.unsigned else 'bigint'})"
    return f"try_cast({value} as double)" if column.type.kind in (Kind.DECIMAL, Kind.FLOAT) else value


def _numbered(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    start = 0
    for keys in batches:
        parts = keys.rename_columns([f"part_{number}" for number in range(keys.num_columns)])
        yield parts.append_column(POSITION, pa.arange(start, start + len(keys)))
        start += len(keys)
