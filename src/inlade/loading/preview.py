"""Holding a load to its preview: both note the changes that they decide on, and these must be the same."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from inlade.changes.pending import ACTION, PendingChanges, new
from inlade.errors import GuardError
from inlade.formats.atomic_files import replacing
from inlade.mapping.names import loose
from inlade.mapping.snapshots import old
from inlade.mapping.workspace import Workspace, literal, storage_errors
from inlade.model.definitions import ColumnRule, ImportDefinition
from inlade.model.feeds import LINE, ROW
from inlade.model.values import PENDING

MOVED = (
    "The table has moved since the preview, or the import has made other values this time. "
    "Nothing was written. Preview the file again."
)
_VOLATILE = re.compile(
    r"\b(?:(?:uuid(?:v\d)?|gen_random_uuid|random|now|today|get_current_\w+|transaction_timestamp)\s*\("
    r"|(?:current_(?:date|time|timestamp|local\w+)|localtime|localtimestamp)\b)",
    re.IGNORECASE,
)


class Review:
    """The file has a hash of each change. A preview writes it, and the load that is confirmed reads it."""

    def __init__(self, definition: ImportDefinition, file: Path, is_preview: bool) -> None:
        self._file = file
        self._volatile = set(volatile_columns(definition.columns))
        with storage_errors():
            self._shown = None if is_preview else pq.read_table(file)["hash"].combine_chunks()
        self._decided: list[pa.Array] = []

    def begin(self) -> None:
        """An attempt."""
        self._decided = []

    def note(self, workspace: Workspace, changes: PendingChanges) -> None:
        """Before they are written."""
        table = changes.table
        values = [old(table, name) for name in changes.fetched]
        values += [new(table, name) for name in changes.written if loose(name) not in self._volatile]
        # Stand-ins for ids, and the rows that are not the feed's, are numbered anew in each run.
        cells = [
            f"if(starts_with({each}, {literal(PENDING)}), {literal(PENDING)}, {each})" for each in values
        ]
        place = f"if({LINE} is null, null, {ROW})::varchar"
        change = ", ".join([literal(str(table.name)), f"{ACTION}::varchar", place, *cells])
        hashed = f"select md5_number_lower([{change}]::varchar) as own from {changes.name}"
        # A table without a key may hold a row twice.
        found = workspace.arrow(
            f"select xor(own, (row_number() over (partition by own))::ubigint) from ({hashed})"
        )
        self._decided.append(hashes := found[0].combine_chunks())
        if self._shown is not None:
            _require_within(hashes, self._shown)

    def conclude(self) -> None:
        """Before COMMIT."""
        decided = pa.chunked_array(self._decided, pa.uint64()).combine_chunks()
        if self._shown is not None:
            _require_within(self._shown, decided)
            return
        with storage_errors(), replacing(self._file) as file:
            pq.write_table(pa.table({"hash": decided}), file, use_dictionary=False)


def _require_within(some: pa.Array, others: pa.Array) -> None:
    if pc.is_in(some, others).false_count:
        raise GuardError(MOVED)


def volatile_columns(rules: Mapping[str, ColumnRule]) -> Iterator[str]:
    """The columns that are meant to get another value each time."""
    for name, rule in rules.items():
        if rule.sql and _VOLATILE.search(rule.sql):
            yield loose(name)
        if rule.lookup:
            yield from volatile_columns(rule.lookup.on_create)
