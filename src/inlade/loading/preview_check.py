"""Holds a confirmed upload to its preview: both note the changes that they plan, and these must be equal."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from inlade.changes.pending import ACTION, PendingChanges, new
from inlade.errors import GuardError
from inlade.formats.atomic_files import atomic_write
from inlade.mapping.names import loose
from inlade.mapping.snapshots import old
from inlade.mapping.workspace import Workspace, literal, storage_errors
from inlade.model.definitions import ColumnRule, ImportDefinition
from inlade.model.feeds import LINE, ROW
from inlade.model.values import PENDING

_TABLE_CHANGED = (
    "The table has moved since the preview, or the import has made other values this time. "
    "Nothing was written. Preview the file again."
)
_VOLATILE = re.compile(
    r"\b(?:(?:uuid(?:v\d)?|gen_random_uuid|random|now|today|get_current_\w+|transaction_timestamp)\s*\("
    r"|(?:current_(?:date|time|timestamp|local\w+)|localtime|localtimestamp)\b)",
    re.IGNORECASE,
)


class PreviewCheck:
    """A preview writes a file with a hash of each change, and the confirmed load is checked against it."""

    def __init__(self, definition: ImportDefinition, file: Path, is_preview: bool) -> None:
        self._file = file
        self._volatile = set(volatile_columns(definition.columns))
        self._volatile.update(_period_columns(definition))
        with storage_errors():
            self._previewed = None if is_preview else pq.read_table(file)["hash"].combine_chunks()
        self._planned: list[pa.Array] = []

    def begin(self) -> None:
        """Forget what an earlier attempt has noted."""
        self._planned = []

    def note(self, workspace: Workspace, changes: PendingChanges) -> None:
        """Note changes before they are written. Raise if the preview did not show one of them."""
        table = changes.table
        values = [old(table, name) for name in changes.fetched]
        values += [new(table, name) for name in changes.written if loose(name) not in self._volatile]
        # Stand-ins for ids, and the rows that are not the feed's, are numbered anew in each run.
        cells = [
            f"if(starts_with({value}, {literal(PENDING)}), {literal(PENDING)}, {value})" for value in values
        ]
        place = f"if({LINE} is null, null, {ROW})::varchar"
        change = ", ".join([literal(str(table.name)), f"{ACTION}::varchar", place, *cells])
        hashed = f"select md5_number_lower([{change}]::varchar) as hash from {changes.name}"
        # A table without a key may hold a row twice.
        numbered = workspace.arrow(
            f"select xor(hash, (row_number() over (partition by hash))::ubigint) from ({hashed})"
        )
        self._planned.append(hashes := numbered[0].combine_chunks())
        if self._previewed is not None:
            _require_within(hashes, self._previewed)

    def conclude(self) -> None:
        """Before COMMIT, save the preview's hashes, or raise if the load lacks one of its changes."""
        planned = pa.chunked_array(self._planned, pa.uint64()).combine_chunks()
        if self._previewed is not None:
            _require_within(self._previewed, planned)
            return
        with storage_errors(), atomic_write(self._file) as file:
            pq.write_table(pa.table({"hash": planned}), file, use_dictionary=False)


def _period_columns(definition: ImportDefinition) -> Iterator[str]:
    """Yield the columns that may get the time of the load, at any level."""
    if history := definition.history:
        yield from map(loose, (history.start, history.end))
    for child in definition.children:
        yield from _period_columns(child)


def _require_within(some: pa.Array, others: pa.Array) -> None:
    if pc.is_in(some, others).false_count:
        raise GuardError(_TABLE_CHANGED)


def is_volatile(sql: str) -> bool:
    return _VOLATILE.search(sql) is not None


def volatile_columns(rules: Mapping[str, ColumnRule]) -> Iterator[str]:
    """Yield the columns that are meant to get another value each time, such as `sql: now()`."""
    for name, rule in rules.items():
        if rule.sql and is_volatile(rule.sql):
            yield loose(name)
        if rule.lookup:
            yield from volatile_columns(rule.lookup.on_create)
