"""Holds a confirmed upload to its preview: both note the changes that they plan, and these must be equal."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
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
from inlade.model.child_imports import levels_of
from inlade.model.definitions import ColumnRule, ImportDefinition
from inlade.model.feeds import LINE, ROW
from inlade.model.tables import Table, TableName
from inlade.model.values import PENDING
from inlade.targets.protocol import RowRefusedError

_TABLE_CHANGED = (
    "The table has moved since the preview, or the import has made other values this time. "
    "Nothing was written. Preview the file again."
)
_AFTER_REFUSAL = (
    "Without a document that the database refused, the file makes changes that the preview did not show. "
    "Nothing was written. Mend or remove that document, and send the file again. The reason was: {}"
)
_VOLATILE = re.compile(
    r"\b(?:(?:uuid(?:v\d)?|gen_random_uuid|random|now|today|get_current_\w+|transaction_timestamp)\s*\("
    r"|(?:current_(?:date|time|timestamp|local\w+)|localtime|localtimestamp)\b)",
    re.IGNORECASE,
)


TableColumn = tuple[TableName, str]
OnInserted = Callable[[Mapping[str, pa.Array]], None]


@dataclass
class _Note:
    """One set of pending changes."""

    hashes: pa.Array
    # The keys that its new rows got, as far as they differ from run to run.
    new_keys: dict[TableColumn, list[pa.Array]] = field(default_factory=lambda: defaultdict(list))


class PreviewCheck:
    """A preview writes a file with a hash of each change, and the confirmed load is checked against it.

    The id of a new row is a stand-in in the preview and a number in the load, so both hash it as PENDING.
    """

    def __init__(self, definition: ImportDefinition, file: Path, is_preview: bool) -> None:
        self._file = file
        self._has_children = bool(definition.children)
        self._volatile = {level.name: _uncompared(level) for level in levels_of(definition)}
        with storage_errors():
            self._previewed = None if is_preview else pq.read_table(file)["hash"].combine_chunks()
        self._is_tentative = False
        self.begin()

    def begin(self) -> None:
        """Forget what an earlier attempt has noted."""
        self._notes: list[_Note] = []
        self._references: dict[TableColumn, set[TableColumn]] = defaultdict(set)
        self._may_lack_changes = False
        self._refusal: str | None = None

    def note(
        self,
        workspace: Workspace,
        changes: PendingChanges,
        level: str,
        references: Mapping[str, TableColumn],
        creates_parents: bool,
    ) -> OnInserted:
        """Note changes before they are written. Raise if the preview did not show one of them.

        `references` has what columns refer to, where no foreign key may say so. Call the result with the
        stored values of the rows that get inserted.
        """
        table, volatile = changes.table, self._volatile[level]
        for name, referenced in (*_foreign_columns(table), *references.items()):
            self._references[table.name, name].add(referenced)
        values = [(old(table, name), self._new_keys((table.name, name))) for name in changes.fetched]
        values += [
            (new(table, name), self._new_keys(*self._references[table.name, name]))
            for name in changes.written
            if loose(name) not in volatile
        ]
        # Rows that are not the feed's are numbered anew in each run, and any row may be the first to
        # need a parent.
        place = "null" if creates_parents else f"if({LINE} is null, null, {ROW})::varchar"
        origin = [literal(str(table.name)), literal(None if creates_parents else level), place]
        note = _Note(_hashes(workspace, changes, origin, values))
        self._notes.append(note)
        if not self._is_tentative:
            self._require_previewed([note])
        given = {name: _given(workspace, changes, name, volatile) for name in _key_columns(table)}

        def on_inserted(stored: Mapping[str, pa.Array]) -> None:
            for name in given.keys() & stored.keys():
                made = stored[name].filter(pc.invert(pc.is_in(stored[name], given[name])))
                note.new_keys[table.name, name].append(made)

        return on_inserted

    def note_refusal(self, reason: str | None) -> None:
        """The rest of a refused document is never planned, though the preview showed it.

        There is no `reason` where the database has only left a row unwritten.
        """
        self._may_lack_changes |= self._has_children
        if self._has_children:
            self._refusal = self._refusal or reason

    def allow_missing(self) -> None:
        """Some previewed changes may not be planned again, as other parts have them."""
        self._may_lack_changes = True

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Forget the block's changes if it raises. They are checked once it is known that they stay."""
        known, was_tentative, self._is_tentative = len(self._notes), self._is_tentative, True
        try:
            yield
        except Exception as error:
            del self._notes[known:]
            if isinstance(error, RowRefusedError):  # by a deferred trigger
                self.note_refusal(str(error))
            raise
        finally:
            self._is_tentative = was_tentative
        if not was_tentative:
            self._require_previewed(self._notes[known:])

    def conclude(self) -> None:
        """Before COMMIT, save the preview's hashes, or raise if the load lacks one of its changes."""
        planned = pa.chunked_array([note.hashes for note in self._notes], pa.uint64()).combine_chunks()
        if self._previewed is None:
            with storage_errors(), atomic_write(self._file) as file:
                pq.write_table(pa.table({"hash": planned}), file, use_dictionary=False)
        elif not self._may_lack_changes and pc.is_in(self._previewed, planned).false_count:
            raise GuardError(_TABLE_CHANGED)

    def _require_previewed(self, notes: list[_Note]) -> None:
        planned = pa.chunked_array([note.hashes for note in notes], pa.uint64()).combine_chunks()
        if self._previewed is not None and pc.is_in(planned, self._previewed).false_count:
            raise GuardError(_AFTER_REFUSAL.format(self._refusal) if self._refusal else _TABLE_CHANGED)

    def _new_keys(self, *columns: TableColumn) -> list[pa.Array]:
        """Return the keys that new rows have got in these columns, and in those that they refer to."""
        reached = list(columns)
        for column in reached:
            reached += self._references[column].difference(reached)
        return [keys for note in self._notes for column in reached for keys in note.new_keys.get(column, ())]


def _hashes(
    workspace: Workspace, changes: PendingChanges, origin: list[str], values: list[tuple[str, list[pa.Array]]]
) -> pa.Array:
    """Hash each change. Each value comes with the new keys that it may hold."""
    cells, loaded = [], []
    for value, new_keys in values:
        is_new = f"starts_with({value}, {literal(PENDING)})"
        if new_keys:
            loaded.append(name := workspace.unique_name("new_keys"))
            workspace.load(name, (pa.table({"key": keys}) for keys in new_keys))
            is_new += f" or {value} in (from {name})"
        cells.append(f"if({is_new}, {literal(PENDING)}, {value})")
    change = ", ".join([*origin, f"{ACTION}::varchar", *cells])
    hashed = f"select md5_number_lower([{change}]::varchar) as hash from {changes.name}"
    # A table without a key may hold a row twice.
    numbered = workspace.arrow(
        f"select xor(hash, (row_number() over (partition by hash))::ubigint) from ({hashed})"
    )
    for name in loaded:
        workspace.drop(name)
    return numbered[0].combine_chunks()


def _foreign_columns(table: Table) -> Iterator[tuple[str, TableColumn]]:
    for key in table.foreign_keys:
        for name, referenced in zip(key.columns, key.parent_columns, strict=True):
            yield name, (key.parent, referenced)


def _key_columns(table: Table) -> set[str]:
    """Return the columns by which other rows can refer to a new one."""
    unique = {key.columns[0] for key in table.unique_keys if len(key.columns) == 1}
    return unique | {name for key in table.referenced_by for name in key.parent_columns}


def _given(workspace: Workspace, changes: PendingChanges, name: str, volatile: set[str]) -> pa.Array:
    """Return the values of a column that are the same in each run. All others are made as it is written."""
    values = "select null::varchar"
    if name in changes.written and loose(name) not in volatile:
        values += f" union all select {new(changes.table, name)} from {changes.name}"
    return workspace.arrow(values)[0].combine_chunks()


def _uncompared(level: ImportDefinition) -> set[str]:
    """Return the columns that are volatile, and those that may get the time of the load."""
    period = (level.history.start, level.history.end) if level.history else ()
    return {*volatile_columns(level.columns), *map(loose, period)}


def is_volatile(sql: str) -> bool:
    return _VOLATILE.search(sql) is not None


def volatile_columns(rules: Mapping[str, ColumnRule]) -> Iterator[str]:
    """Yield the columns that are meant to get another value each time, such as `sql: now()`."""
    for name, rule in rules.items():
        if rule.sql and is_volatile(rule.sql):
            yield loose(name)
        if rule.lookup:
            yield from volatile_columns(rule.lookup.on_create)
