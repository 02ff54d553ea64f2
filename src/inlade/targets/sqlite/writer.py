"""Inserts, updates and deletes rows, and evaluates CHECK constraints on rows that are not yet stored."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from inlade.model import arrays
from inlade.model.frozen import frozen
from inlade.model.tables import Check, Equality
from inlade.model.values import KEEP, PENDING
from inlade.targets.protocol import HANDLE, POSITION, RowRefusedError
from inlade.targets.sqlite import values
from inlade.targets.sqlite.connection import Connection
from inlade.targets.sqlite.handles import Handles
from inlade.targets.sqlite.reader import Reader
from inlade.targets.sqlite.schema import Relation
from inlade.targets.sqlite.syntax import quote
from inlade.targets.sqlite.temporary_table import STAGE, stage
from inlade.targets.sqlite.values import BoundColumn

# Near the highest rowid, SQLite picks new ones at random.
_ORDERLY_ROWIDS = 2**62

_DROPPED = "a trigger dropped the row"


@frozen
class _WriteColumn:
    """One column of a write. Where it is KEEP, its values are NULL."""

    bound: BoundColumn
    kept: pa.Array | None  # None if no row is KEEP
    kept_by: str  # the staged column that holds `kept`

    def with_keep(self) -> "_WriteColumn":
        """Put KEEP back for an update's result, which need not read back the values that it left."""
        if not self.kept or self.bound.as_stored is None:
            return self
        texts = pc.if_else(self.kept, arrays.string(KEEP), self.bound.as_stored)
        return _WriteColumn(BoundColumn(self.bound.values, texts), None, self.kept_by)


class Writer:
    def __init__(self, connection: Connection, relation: Relation, handles: Handles) -> None:
        self._connection = connection
        self._relation = relation
        self._table = relation.table
        self._handles = handles
        # Only where needed, since it also overrides the OR IGNORE and OR REPLACE within triggers.
        self._policy = "OR ABORT" if relation.hides_conflicts else ""

    def insert(self, rows: pa.Table, ids_above: int | None) -> pa.Table:
        relation, count = self._relation, rows.num_rows
        sent = self._bind(rows)
        if not relation.rowid:
            handles = self._insert_by_key(sent, count)
        else:
            handles = self._insert_by_rowid(sent, count, ids_above)
        names = [column.name for column in self._table.stored_columns]
        stored = self._as_stored(handles, names, sent, all_there=len(handles) == count)
        if len(handles) < count or stored[HANDLE].null_count:
            raise RowRefusedError(_DROPPED)
        return stored

    def update(self, rows: pa.Table) -> pa.Table:
        handles = arrays.whole(rows[HANDLE], pa.int64())
        names = [name for name in rows.column_names if name != HANDLE]
        sent = self._bind(rows.select(names))
        if self._table.has_triggers:
            ignored = self._update_named_columns(handles.to_pylist(), sent)
            stored = self._as_stored(handles, names, sent, all_there=False)
            return _with_positions(stored, pc.invert(pc.is_in(handles, arrays.integers(ignored))))
        changed = 0
        if sent:
            self._stage(handles.to_pylist(), sent)
            settings = {
                name: f"iif(s.{column.kept_by}, t.{quote(name)}, s.{quote(name)})"
                if column.kept
                else f"s.{quote(name)}"
                for name, column in sent.items()
            }
            self._write(self._update_sql(settings, f"SELECT {POSITION} FROM {STAGE}"))
            changed = self._connection.value("SELECT changes()")
        returned = {name: column.with_keep() for name, column in sent.items()}
        return _with_positions(self._as_stored(handles, names, returned, all_there=changed == len(handles)))

    def delete(self, handles: pa.Array) -> pa.Table:
        before = self._reader([column.name for column in self._table.stored_columns]).rows(handles)
        stage(self._connection, handles.to_pylist(), {})
        chosen = self._handles.within(f"SELECT {POSITION} FROM {STAGE}")
        self._write(f"DELETE FROM {self._relation.sql_name} AS t WHERE {chosen}")
        # Not RETURNING, which misses a row that a cascade from another of these rows deleted first.
        return _with_positions(before, pc.is_null(self._reader([]).rows(handles)[HANDLE]))

    def draw(self, name: str, count: int, sequence: str | None, ids_above: int) -> pa.Array:
        """SQLite has no sequences, so numbers go on from the highest in the column."""
        relation = self._relation
        if name == relation.rowid_column:
            highest = max(self._highest_rowid(), ids_above)
        elif sequence is not None:
            query = f"SELECT max(CAST({quote(name)} AS INTEGER)) FROM {relation.sql_name}"
            highest = self._connection.value(query) or 0
        else:
            default = f"SELECT CAST({relation.defaults.get(name, 'NULL')} AS TEXT)"
            return arrays.strings([self._connection.value(default) for _ in range(count)])
        return pa.arange(highest + 1, highest + 1 + count).cast(pa.string())

    def _bind(self, rows: pa.Table) -> dict[str, _WriteColumn]:
        """The columns of `rows`, without those that are KEEP throughout."""
        sent = {}
        for number, name in enumerate(rows.column_names):
            texts = arrays.whole(rows[name], pa.string())
            kept = arrays.is_kept(texts)
            if kept.true_count < len(texts):
                some = kept.true_count > 0
                bound = values.bind(
                    self._table.column(name), arrays.null_where(kept, texts) if some else texts
                )
                sent[name] = _WriteColumn(bound, kept if some else None, f"_inlade_kept_{number}")
        return sent

    def _stage(self, positions: Sequence[int], sent: Mapping[str, _WriteColumn]) -> None:
        # The driver binds 1 much faster than True.
        flags = {
            column.kept_by: BoundColumn(column.kept.cast(pa.int8()).to_pylist())
            for column in sent.values()
            if column.kept
        }
        columns = {name: column.bound for name, column in sent.items()}
        stage(self._connection, positions, columns | flags)

    def _insert_staged(self, sent: Mapping[str, _WriteColumn], count: int, returning: str = "") -> list[Any]:
        self._stage(range(count), sent)
        for name, column in sent.items():
            if column.kept and name in self._relation.defaults:
                default = self._relation.defaults[name]
                self._write(f"UPDATE {STAGE} SET {quote(name)} = {default} WHERE {column.kept_by}")
        names = ", ".join(map(quote, sent))
        return self._write(f"""
            INSERT {self._policy} INTO {self._relation.sql_name} ({names or self._relation.rowid})
            SELECT {names or "NULL"} FROM {STAGE} ORDER BY {POSITION}
            {returning}
        """)

    def _insert_by_rowid(self, sent: dict[str, _WriteColumn], count: int, ids_above: int | None) -> pa.Array:
        relation = self._relation
        highest = self._highest_rowid()
        if relation.rowid_column is not None:
            ids = sent.pop(relation.rowid_column, None)
            if stated := _explicit_ids(ids.bound.values if ids else None, count, highest, ids_above):
                sent[relation.rowid_column] = _WriteColumn(BoundColumn(stated), None, "")
        if self._table.has_triggers or relation.rowid_column in sent or highest > _ORDERLY_ROWIDS:
            rows = self._insert_staged(sent, count, f"RETURNING {relation.rowid}")
            return arrays.integers([rowid for (rowid,) in rows])
        self._insert_staged(sent, count)
        last = self._connection.value("SELECT last_insert_rowid()")
        return pa.arange(last - count + 1, last + 1)

    def _highest_rowid(self) -> int:
        """The rowid that SQLite counts on from."""
        highest: int = self._connection.value(
            f"SELECT max({self._relation.rowid}) FROM {self._relation.sql_name}"
        )
        if not self._relation.autoincrement:
            return highest or 0
        query = "SELECT seq FROM main.sqlite_sequence WHERE name = ?"
        return max(highest or 0, self._connection.value(query, [self._table.name.name]) or 0)

    def _insert_by_key(self, sent: dict[str, _WriteColumn], count: int) -> pa.Array:
        # The defaults of key columns are worked out in the stage, which then tells each row's key.
        for number, name in enumerate(self._table.primary_key):
            if name not in sent:
                everywhere = pa.repeat(True, count)
                sent[name] = _WriteColumn(BoundColumn([None] * count), everywhere, f"_inlade_unset_{number}")
        self._insert_staged(sent, count)
        if self._connection.value("SELECT changes()") < count:
            raise RowRefusedError(_DROPPED)
        self._handles.assign(f"{STAGE} AS t")
        rows = self._connection.run(f"SELECT {self._handles.of('t')} FROM {STAGE} AS t ORDER BY {POSITION}")
        return arrays.integers([handle for (handle,) in rows])

    def _update_named_columns(self, handles: Sequence[int], sent: Mapping[str, _WriteColumn]) -> set[int]:
        """One statement for each set of columns that rows change, as UPDATE OF triggers fire by name.

        Returns the handles of the rows that were not updated.
        """
        groups = defaultdict(list)
        flags = [
            column.kept.to_pylist() if column.kept else [False] * len(handles) for column in sent.values()
        ]
        for handle, *kept in zip(handles, *flags, strict=True):
            groups[tuple(kept)].append(handle)
        self._stage(handles, sent)
        ignored: set[int] = set()
        for pattern, members in groups.items():
            settings = {
                name: f"s.{quote(name)}" for name, keep in zip(sent, pattern, strict=True) if not keep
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
            UPDATE {self._policy} {self._relation.sql_name} AS t
            SET ({", ".join(map(quote, settings))}) = (
                SELECT {", ".join(settings.values())} FROM {STAGE} AS s
                WHERE s.{POSITION} = {self._handles.of("t")}
            )
            WHERE {self._handles.within(chosen)}
        """

    def _reader(self, names: Sequence[str]) -> Reader:
        return Reader(self._connection, self._relation, self._handles, names)

    def _as_stored(
        self, handles: pa.Array, names: Sequence[str], sent: Mapping[str, _WriteColumn], all_there: bool
    ) -> pa.Table:
        """HANDLE and these columns after a write, read back only where the database had a say."""
        table = self._table
        known = {}
        if (
            all_there
            and not table.has_triggers
            and all(key.child != table.name for key in table.referenced_by)
        ):
            known = {name: column.bound.as_stored for name, column in sent.items() if not column.kept}
            known = {name: texts for name, texts in known.items() if texts is not None} | {HANDLE: handles}
            if self._relation.rowid_column is not None:
                known.setdefault(self._relation.rowid_column, handles.cast(pa.string()))
        if unknown := [name for name in (HANDLE, *names) if name not in known]:
            read = self._reader([name for name in unknown if name != HANDLE]).rows(handles)
            known |= {name: read[name] for name in read.column_names}
        return pa.table({name: known[name] for name in (HANDLE, *names)})

    def _write(self, sql: str, parameters: Mapping[str, str] | None = None) -> list[Any]:
        try:
            return self._connection.run(sql, parameters or ())
        except RowRefusedError as error:
            raise _refusal(self._relation, str(error)) from error


def violations(connection: Connection, relation: Relation, check: Check, rows: pa.Table) -> list[int]:
    """Return the positions of the failing rows. A row with an unknown value is left to the write."""
    texts = {name: arrays.whole(rows[name], pa.string()) for name in check.columns}
    positions = pa.arange(0, rows.num_rows)
    for cells in texts.values():
        unknown = pc.or_(pc.starts_with(cells, KEEP), pc.starts_with(cells, PENDING))
        positions = pc.if_else(pc.is_null(cells), positions, arrays.null_where(unknown, positions))
    positions = positions.drop_null()

    columns = [relation.table.column(name) for name in check.columns]
    if any(column.equality is Equality.COLLATION for column in columns):
        return []
    stage(
        connection,
        positions.to_pylist(),
        {column.name: values.bind(column, texts[column.name].take(positions)) for column in columns},
        {
            column.name: f"{relation.affinities[column.name]} COLLATE {column.collation or 'BINARY'}"
            for column in columns
        },
    )
    query = f"""
        SELECT {POSITION} FROM {STAGE} AS {quote(relation.table.name.name)}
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


def _explicit_ids(
    ids: Sequence[values.Stored] | None, count: int, highest: int, ids_above: int | None
) -> Sequence[values.Stored] | None:
    """Return the rows' ids, with None for SQLite to choose.

    The first None is replaced if SQLite would choose too low an id.
    """
    if ids is not None and None not in ids:
        return ids
    floors = [value for value in (*(ids or ()), ids_above) if isinstance(value, int)]
    floor = max(floors, default=highest)
    if not highest < floor < _ORDERLY_ROWIDS:
        return ids
    stated = list(ids or [None] * count)
    stated[stated.index(None)] = floor + 1
    return stated


def _with_positions(stored: pa.Table, written: pa.Array | None = None) -> pa.Table:
    """Return the rows that were found and written, with POSITION in place of HANDLE."""
    wanted = pc.is_valid(stored[HANDLE])
    wanted = wanted if written is None else pc.and_(wanted, written)
    result = stored.set_column(0, POSITION, pa.arange(0, stored.num_rows))
    return result.filter(wanted) if arrays.any_true(pc.invert(wanted)) else result


def _refusal(relation: Relation, reason: str) -> RowRefusedError:
    """Build the error, with the column that SQLite's message names, if it names just one."""
    table = relation.table
    subject = reason.partition(" constraint failed: ")[2] or reason.partition(" column ")[2]
    names: dict[str, tuple[str, ...]] = {
        f"{table.name}.{column.name}": (column.name,) for column in table.columns
    }
    names |= {check.name: check.columns for check in table.checks}
    indexes = {
        f"index '{index.name}'": tuple(term.column for term in index.terms) for index in relation.indexes
    }
    columns = (names | indexes).get(subject, ())
    ours = subject in indexes or subject.startswith(f"{table.name}.")
    return RowRefusedError(
        reason,
        column=columns[0] if len(columns) == 1 else None,
        collision=ours and reason.startswith("UNIQUE constraint failed"),
    )
