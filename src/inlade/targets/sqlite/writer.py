"""Inserts, updates and deletes chunks of rows, and evaluates CHECK constraints on rows that are not yet
stored.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from inlade.model import arrays
from inlade.model.tables import Check, Equality
from inlade.model.values import KEEP, PENDING
from inlade.targets.protocol import HANDLE, POSITION, RowRefusedError
from inlade.targets.sqlite import values
from inlade.targets.sqlite.connection import Connection
from inlade.targets.sqlite.handles import Handles
from inlade.targets.sqlite.reader import Reader
from inlade.targets.sqlite.schema import Layout
from inlade.targets.sqlite.syntax import quote
from inlade.targets.sqlite.temporary_table import STAGE, stage
from inlade.targets.sqlite.values import Bound

# Near the highest rowid, SQLite picks new ones at random.
_ORDERLY_ROWIDS = 2**62

_DROPPED = "a trigger dropped the row"


def violations(connection: Connection, layout: Layout, check: Check, rows: pa.Table) -> list[int]:
    """Rows with a value that is not known yet pass; the write itself will judge them."""
    texts = {name: arrays.whole(rows[name], pa.string()) for name in check.columns}
    positions = pa.arange(0, rows.num_rows)
    for of in texts.values():
        unknown = pc.or_(pc.starts_with(of, KEEP), pc.starts_with(of, PENDING))
        positions = pc.if_else(pc.is_null(of), positions, arrays.null_where(unknown, positions))
    positions = positions.drop_null()

    columns = [layout.table.column(name) for name in check.columns]
    if any(column.equality is Equality.COLLATION for column in columns):
        return []
    stage(
        connection,
        positions.to_pylist(),
        {column.name: values.bind(column, texts[column.name].take(positions)) for column in columns},
        {
            column.name: f"{layout.affinities[column.name]} COLLATE {column.collation or 'BINARY'}"
            for column in columns
        },
    )
    query = f"""
        SELECT {POSITION} FROM {STAGE} AS {quote(layout.table.name.name)}
        WHERE {POSITION} BETWEEN ? AND ? AND NOT ({check.sql})
        ORDER BY 1
    """

    def failing(first: int, last: int) -> list[int]:
        try:
            return [position for (position,) in connection.run(query, [first, last])]
        except RowRefusedError:  # the expression raises for some row, as it would in a write
            middle = (first + last) // 2
            return [first] if first == last else failing(first, middle) + failing(middle + 1, last)

    return failing(0, rows.num_rows - 1)


@dataclass(frozen=True)
class _Given:
    """One column of a write. Where it is KEEP, its values are NULL."""

    bound: Bound
    kept: pa.Array | None  # None if no row is KEEP
    kept_by: str  # the staged column that holds `kept`

    def saying_keep(self) -> "_Given":
        """For an update's answer, which need not read back the values that it left."""
        if not self.kept or self.bound.as_stored is None:
            return self
        texts = pc.if_else(self.kept, arrays.string(KEEP), self.bound.as_stored)
        return _Given(Bound(self.bound.values, texts), None, self.kept_by)


class Writer:
    def __init__(self, connection: Connection, layout: Layout, handles: Handles) -> None:
        self._connection = connection
        self._layout = layout
        self._table = layout.table
        self._handles = handles
        # Only where needed, since it also overrides the OR IGNORE and OR REPLACE within triggers.
        self._policy = "OR ABORT" if layout.hides_conflicts else ""

    def insert(self, rows: pa.Table, ids_above: int | None) -> pa.Table:
        layout, count = self._layout, rows.num_rows
        given = self._given(rows)
        if not layout.rowid:
            handles = self._insert_by_key(given, count)
        else:
            handles = self._insert_by_rowid(given, count, ids_above)
        names = [column.name for column in self._table.stored_columns]
        stored = self._as_stored(handles, names, given, all_there=len(handles) == count)
        if len(handles) < count or stored[HANDLE].null_count:
            raise RowRefusedError(_DROPPED)
        return stored

    def update(self, rows: pa.Table) -> pa.Table:
        handles = arrays.whole(rows[HANDLE], pa.int64())
        names = [name for name in rows.column_names if name != HANDLE]
        given = self._given(rows.select(names))
        if self._table.has_triggers:
            ignored = self._update_named_columns(handles.to_pylist(), given)
            stored = self._as_stored(handles, names, given, all_there=False)
            return _answered(stored, pc.invert(pc.is_in(handles, arrays.integers(ignored))))
        changed = 0
        if given:
            self._stage(handles.to_pylist(), given)
            settings = {
                name: f"iif(s.{column.kept_by}, t.{quote(name)}, s.{quote(name)})"
                if column.kept
                else f"s.{quote(name)}"
                for name, column in given.items()
            }
            self._write(self._update_sql(settings, f"SELECT {POSITION} FROM {STAGE}"))
            changed = self._connection.value("SELECT changes()")
        told = {name: column.saying_keep() for name, column in given.items()}
        return _answered(self._as_stored(handles, names, told, all_there=changed == len(handles)))

    def delete(self, handles: pa.Array) -> pa.Table:
        before = self._reader([column.name for column in self._table.stored_columns]).rows(handles)
        stage(self._connection, handles.to_pylist(), {})
        chosen = self._handles.within(f"SELECT {POSITION} FROM {STAGE}")
        self._write(f"DELETE FROM {self._layout.sql_name} AS t WHERE {chosen}")
        # Not RETURNING, which misses a row that a cascade from another of these rows deleted first.
        return _answered(before, pc.is_null(self._reader([]).rows(handles)[HANDLE]))

    def draw(self, name: str, count: int, sequence: str | None, ids_above: int) -> pa.Array:
        """SQLite has no sequences, so numbers go on from the highest in the column."""
        layout = self._layout
        if name == layout.rowid_column:
            highest = max(self._highest_rowid(), ids_above)
        elif sequence is not None:
            query = f"SELECT max(CAST({quote(name)} AS INTEGER)) FROM {layout.sql_name}"
            highest = self._connection.value(query) or 0
        else:
            default = f"SELECT CAST({layout.defaults.get(name, 'NULL')} AS TEXT)"
            return arrays.strings([self._connection.value(default) for _ in range(count)])
        return pa.arange(highest + 1, highest + 1 + count).cast(pa.string())

    def _given(self, rows: pa.Table) -> dict[str, _Given]:
        """The columns of `rows`, without those that are KEEP throughout."""
        given = {}
        for number, name in enumerate(rows.column_names):
            texts = arrays.whole(rows[name], pa.string())
            kept = pc.is_in(texts, arrays.strings([KEEP]))
            if kept.true_count < len(texts):
                some = kept.true_count > 0
                bound = values.bind(
                    self._table.column(name), arrays.null_where(kept, texts) if some else texts
                )
                given[name] = _Given(bound, kept if some else None, f"_inlade_kept_{number}")
        return given

    def _stage(self, positions: Sequence[int], given: Mapping[str, _Given]) -> None:
        # The driver binds 1 much faster than True.
        flags = {
            each.kept_by: Bound(each.kept.cast(pa.int8()).to_pylist()) for each in given.values() if each.kept
        }
        columns = {name: column.bound for name, column in given.items()}
        stage(self._connection, positions, columns | flags)

    def _insert_staged(self, given: Mapping[str, _Given], count: int, returning: str = "") -> list[Any]:
        self._stage(range(count), given)
        for name, column in given.items():
            if column.kept and name in self._layout.defaults:
                default = self._layout.defaults[name]
                self._write(f"UPDATE {STAGE} SET {quote(name)} = {default} WHERE {column.kept_by}")
        names = ", ".join(map(quote, given))
        return self._write(f"""
            INSERT {self._policy} INTO {self._layout.sql_name} ({names or self._layout.rowid})
            SELECT {names or "NULL"} FROM {STAGE} ORDER BY {POSITION}
            {returning}
        """)

    def _insert_by_rowid(self, given: dict[str, _Given], count: int, ids_above: int | None) -> pa.Array:
        layout = self._layout
        highest = self._highest_rowid()
        if layout.rowid_column is not None:
            ids = given.pop(layout.rowid_column, None)
            if stated := _ids_to_state(ids.bound.values if ids else None, count, highest, ids_above):
                given[layout.rowid_column] = _Given(Bound(stated), None, "")
        if self._table.has_triggers or layout.rowid_column in given or highest > _ORDERLY_ROWIDS:
            rows = self._insert_staged(given, count, f"RETURNING {layout.rowid}")
            return arrays.integers([rowid for (rowid,) in rows])
        self._insert_staged(given, count)
        last = self._connection.value("SELECT last_insert_rowid()")
        return pa.arange(last - count + 1, last + 1)

    def _highest_rowid(self) -> int:
        """The rowid that SQLite counts on from."""
        highest: int = self._connection.value(
            f"SELECT max({self._layout.rowid}) FROM {self._layout.sql_name}"
        )
        if not self._layout.autoincrement:
            return highest or 0
        query = "SELECT seq FROM main.sqlite_sequence WHERE name = ?"
        return max(highest or 0, self._connection.value(query, [self._table.name.name]) or 0)

    def _insert_by_key(self, given: dict[str, _Given], count: int) -> pa.Array:
        # The defaults of key columns are worked out in the stage, which then tells each row's key.
        for number, name in enumerate(self._table.primary_key):
            if name not in given:
                everywhere = pa.nulls(count).is_null()
                given[name] = _Given(Bound([None] * count), everywhere, f"_inlade_unset_{number}")
        self._insert_staged(given, count)
        if self._connection.value("SELECT changes()") < count:
            raise RowRefusedError(_DROPPED)
        self._handles.assign(f"{STAGE} AS t")
        rows = self._connection.run(f"SELECT {self._handles.of('t')} FROM {STAGE} AS t ORDER BY {POSITION}")
        return arrays.integers([handle for (handle,) in rows])

    def _update_named_columns(self, handles: Sequence[int], given: Mapping[str, _Given]) -> set[int]:
        """One statement for each set of columns that rows change, as UPDATE OF triggers fire by name.

        Returns the handles of the rows that were not updated.
        """
        groups = defaultdict(list)
        flags = [each.kept.to_pylist() if each.kept else [False] * len(handles) for each in given.values()]
        for handle, *kept in zip(handles, *flags, strict=True):
            groups[tuple(kept)].append(handle)
        self._stage(handles, given)
        ignored: set[int] = set()
        for pattern, members in groups.items():
            settings = {
                name: f"s.{quote(name)}" for name, keep in zip(given, pattern, strict=True) if not keep
            }
            if settings:
                update = self._update_sql(settings, "SELECT value FROM json_each(:handles)")
                returning = self._handles.of(quote(self._table.name.name))  # RETURNING knows no alias
                updated = self._write(f"{update} RETURNING {returning}", {"handles": str(members)})
                ignored |= set(members) - {handle for (handle,) in updated}
        return ignored

    def _update_sql(self, settings: Mapping[str, str], chosen: str) -> str:
        # A subquery is faster than UPDATE FROM, which first copies all the values once more.
        return f"""
            UPDATE {self._policy} {self._layout.sql_name} AS t
            SET ({", ".join(map(quote, settings))}) = (
                SELECT {", ".join(settings.values())} FROM {STAGE} AS s
                WHERE s.{POSITION} = {self._handles.of("t")}
            )
            WHERE {self._handles.within(chosen)}
        """

    def _reader(self, names: Sequence[str]) -> Reader:
        return Reader(self._connection, self._layout, self._handles, names)

    def _as_stored(
        self, handles: pa.Array, names: Sequence[str], given: Mapping[str, _Given], all_there: bool
    ) -> pa.Table:
        """HANDLE and these columns after a write, read back only where the database had a say."""
        table = self._table
        known = {}
        if (
            all_there
            and not table.has_triggers
            and all(key.child != table.name for key in table.referenced_by)
        ):
            known = {name: column.bound.as_stored for name, column in given.items() if not column.kept}
            known = {name: texts for name, texts in known.items() if texts is not None} | {HANDLE: handles}
            if self._layout.rowid_column is not None:
                known.setdefault(self._layout.rowid_column, handles.cast(pa.string()))
        if unknown := [name for name in (HANDLE, *names) if name not in known]:
            read = self._reader([name for name in unknown if name != HANDLE]).rows(handles)
            known |= {name: read[name] for name in read.column_names}
        return pa.table({name: known[name] for name in (HANDLE, *names)})

    def _write(self, sql: str, parameters: Mapping[str, str] | None = None) -> list[Any]:
        try:
            return self._connection.run(sql, parameters or ())
        except RowRefusedError as error:
            raise _located(self._layout, str(error)) from error


def _ids_to_state(
    ids: Sequence[values.Stored] | None, count: int, highest: int, ids_above: int | None
) -> Sequence[values.Stored] | None:
    """The rows' ids, None for SQLite to choose. The first such is stated if SQLite would choose too low."""
    if ids is not None and None not in ids:
        return ids
    floors = [value for value in (*(ids or ()), ids_above) if isinstance(value, int)]
    floor = max(floors, default=highest)
    if not highest < floor < _ORDERLY_ROWIDS:
        return ids
    stated = list(ids or [None] * count)
    stated[stated.index(None)] = floor + 1
    return stated


def _answered(stored: pa.Table, written: pa.Array | None = None) -> pa.Table:
    """POSITION instead of HANDLE, for the rows that were found and written."""
    wanted = pc.is_valid(stored[HANDLE])
    wanted = wanted if written is None else pc.and_(wanted, written)
    answer = stored.set_column(0, POSITION, pa.arange(0, stored.num_rows))
    return answer.filter(wanted) if arrays.any_true(pc.invert(wanted)) else answer


def _located(layout: Layout, reason: str) -> RowRefusedError:
    """The refusal, with the column that SQLite's message names, if it names just one."""
    table = layout.table
    subject = reason.partition(" constraint failed: ")[2] or reason.partition(" column ")[2]
    names: dict[str, tuple[str, ...]] = {
        f"{table.name}.{column.name}": (column.name,) for column in table.columns
    }
    names |= {check.name: check.columns for check in table.checks}
    indexes = {
        f"index '{index.name}'": tuple(term.column for term in index.terms) for index in layout.indexes
    }
    columns = (names | indexes).get(subject, ())
    ours = subject in indexes or subject.startswith(f"{table.name}.")
    return RowRefusedError(
        reason,
        column=columns[0] if len(columns) == 1 else None,
        collision=ours and reason.startswith("UNIQUE constraint failed"),
    )
