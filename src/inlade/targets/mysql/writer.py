"""Inserts, updates and deletes rows."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import TargetError
from inlade.messages import advice, on_insert_option
from inlade.model.arrays import concat, is_kept
from inlade.model.frozen import frozen
from inlade.model.tables import Column, ForeignKey, Kind, Table
from inlade.model.values import KEEP
from inlade.targets.mysql.catalog import Relation, quoted
from inlade.targets.mysql.reader import DIGEST, Handles, row_sql, unpacked
from inlade.targets.mysql.session import Session
from inlade.targets.mysql.temporary_table import (
    STAGE,
    STATEMENT_BYTES,
    UTC,
    Staged,
    at_offset,
    current_offset,
    stage,
    type_sql,
    typed,
)
from inlade.targets.mysql.wire import epochs, literals, value_lists
from inlade.targets.protocol import HANDLE, POSITION, RowRefusedError

_Cells = Mapping[str, pa.Array]

_REPEATED_HOUR = "a time falls in the hour that the server's time zone repeats, and would be stored wrongly"


def insert(session: Session, relation: Relation, rows: pa.Table, ids_above: int | None) -> pa.Table:
    table = relation.table
    supplied = {name: rows[name].combine_chunks() for name in rows.column_names}
    if ids_above is not None and relation.auto_id in supplied:
        supplied[relation.auto_id] = _with_first_id(session, relation, supplied[relation.auto_id], ids_above)
    supplied = {name: cells for name, cells in supplied.items() if is_kept(cells).true_count < len(cells)}
    links = _forward_references(relation, supplied)
    sent = supplied | {
        name: pc.if_else(ahead, interim, supplied[name]) for name, (ahead, interim) in links.items()
    }
    stored = _Insert(session, relation, len(rows)).run(
        sent or {table.stored_columns[0].name: pa.repeat(KEEP, len(rows))}
    )
    for name, (ahead, _) in links.items():
        column, key = table.column(name), list(map(table.column, relation.identity))
        staged = {
            f"k{at}": (type_sql(part), literals(part, stored[part.name].filter(ahead)))
            for at, part in enumerate(key)
        }
        stage(session, staged | {"link": (type_sql(column), literals(column, supplied[name].filter(ahead)))})
        same = " and ".join(f"t.{quoted(part.name)} = s.k{at}" for at, part in enumerate(key))
        settings = ", ".join([f"t.{quoted(name)} = s.link", *_self_assignments(table, stored)])
        session.write(f"update {STAGE} as s straight_join {relation.sql} as t on {same} set {settings}")
        stored[name] = pc.if_else(ahead, supplied[name], stored[name])
    return pa.table(stored)


def next_id(session: Session, relation: Relation) -> int:
    """Return the next generated id. A transaction can move the counter only by inserting a higher id."""
    query = "select auto_increment from information_schema.tables where table_schema = %s and table_name = %s"
    highest = session.value(f"select max({quoted(str(relation.auto_id))}) from {relation.sql}")
    counter = session.value(query, session.place(relation.table.name))
    return int(max((highest or 0) + 1, counter or 1))


class RowChanger:
    def __init__(self, session: Session, relation: Relation) -> None:
        self._session, self._relation, self._table = session, relation, relation.table
        self._handles = Handles(relation)
        target, same = f"{relation.sql} as t", self._handles.same_row_sql
        first, second = (f"{STAGE} as s", target) if relation.identity else (target, f"{STAGE} as s")
        self._join = f"{first} straight_join {second} on {same}"

    def update(self, rows: pa.Table) -> pa.Table:
        """Rows that keep different timestamps are updated apart, so that no statement names a kept one.

        Assigning a column its own value would stop its ON UPDATE, and an IF() passes a timestamp through
        the session's zone, which moves it by an hour when the clocks go back.
        """
        groups = [pa.arange(0, len(rows))]
        for column in self._table.columns:
            is_zoned = column.type.kind is Kind.TIMESTAMPTZ and self._relation.reads_clock
            if column.name in rows.column_names and (is_zoned or column.follows_updates):
                kept = is_kept(rows[column.name])
                sides = (
                    group.filter(side.take(group)) for side in (kept, pc.invert(kept)) for group in groups
                )
                groups = [group for group in sides if len(group)]
        if len(groups) <= 1:
            return self._update(rows)
        results = []
        for group in groups:
            result = self._update(rows.take(group))
            results.append(result.set_column(0, POSITION, group.take(result[POSITION])))
        return pa.concat_tables(results).sort_by(POSITION)

    def _update(self, rows: pa.Table) -> pa.Table:
        supplied = {name: rows[name].combine_chunks() for name in rows.column_names}
        handles, identity = supplied.pop(HANDLE), set(self._relation.identity)
        columns = list(map(self._table.column, supplied))
        changed = [column for column in columns if is_kept(supplied[column.name]).true_count < len(rows)]
        staged, settings = self._settings(changed, supplied)
        settings += _self_assignments(
            self._table, set(self._table.primary_key) - {column.name for column in changed}
        )
        offset = self._offset(
            [supplied[column.name] for column in changed if column.type.kind is Kind.TIMESTAMPTZ]
        )
        self._stage(handles, staged)
        update = f"update {self._join} set {', '.join(settings)} where {self._handles.unchanged_sql}"
        # On MySQL, triggers are hidden from a user who may not create them.
        may_differ = self._table.has_triggers or not self._session.is_mariadb
        may_differ |= any(column.follows_updates and column not in changed for column in columns)
        asked = columns if may_differ else [column for column in columns if column not in changed]
        is_known = not may_differ and {column.name for column in asked} <= identity
        with at_offset(self._session, offset):
            if is_known and changed and self._writes_all(update, len(rows)):
                keys = {column.name: self._handles.key_part(handles, column) for column in asked}
                return pa.table({POSITION: pa.arange(0, len(rows))} | supplied | keys)
            before = self._locked(columns)
            if changed:
                self._session.write(update)
        positions = before[POSITION]
        if may_differ and identity and identity.isdisjoint(column.name for column in changed):
            after = self._read(columns, "")
            return after.filter(pc.is_in(after[POSITION], positions))
        sent = {name: cells.take(positions) for name, cells in supplied.items()}
        return pa.table(
            {POSITION: positions} | {n: pc.if_else(is_kept(c), before[n], c) for n, c in sent.items()}
        )

    def delete(self, handles: pa.Array) -> pa.Table:
        self._stage(handles, {})
        if not self._relation.identity:
            return self._delete_equal_rows(handles)
        before = self._locked(self._table.stored_columns)
        if len(before) < len(handles):
            self._stage(handles.take(before[POSITION].combine_chunks()), {})
        self._cut_links(before)
        self._session.write(f"delete t from {self._join}")
        return before

    def _offset(self, timestamps: Sequence[pa.Array]) -> str | None:
        """The offset at which these are written exactly. None if the server's own zone will do."""
        if not self._relation.reads_clock:
            return UTC if timestamps else None
        if not any(_has_repeated_time(self._session, cells) for cells in timestamps):
            return None
        # These may turn a timestamp into local time, which takes the real zone.
        if self._relation.may_have_triggers or any(column.computed for column in self._table.columns):
            raise RowRefusedError(_REPEATED_HOUR)
        return current_offset(self._session)

    def _settings(self, columns: Sequence[Column], supplied: dict[str, pa.Array]) -> tuple[Staged, list[str]]:
        staged, settings = {}, []
        for at, column in enumerate(columns):
            cells, name, value = supplied[column.name], f"t.{quoted(column.name)}", f"s.v{at}"
            staged[f"v{at}"] = type_sql(column), literals(column, cells, "null")
            if (kept := is_kept(cells)).true_count:
                staged[f"k{at}"] = "tinyint", pc.if_else(kept, "1", "0")
                value = f"if(s.k{at}, {name}, {value})"
            elif (
                not cells.null_count and len(cells.unique()) == 1 and column.type.kind is not Kind.TIMESTAMPTZ
            ):
                value = staged.pop(f"v{at}")[1][0].as_py()
            settings.append(f"{name} = {value}")
        return staged, settings

    def _stage(self, handles: pa.Array, values: Staged) -> None:
        index = None if self._relation.identity else DIGEST
        stage(self._session, {**self._handles.staged(handles), **values}, index=index)

    def _writes_all(self, statement: str, count: int) -> bool:
        """Try the update on all rows. If some have changed, roll it back, as the count does not say which."""
        self._session.run("savepoint inlade_all")
        if self._session.write(statement)[0] == count:
            return True
        self._session.run("rollback to inlade_all")
        return False

    def _locked(self, columns: Sequence[Column]) -> pa.Table:
        return self._read(columns, f"where {self._handles.unchanged_sql}", "for update")

    def _read(self, columns: Sequence[Column], condition: str, locking: str = "") -> pa.Table:
        query = f"select {row_sql(f's.{POSITION}', columns)} from {self._join} {condition} {locking}"
        positions, *cells = unpacked(self._session.values(query), columns)
        names = [POSITION, *(column.name for column in columns)]
        return pa.table([positions.cast(pa.int64()), *cells], names=names).sort_by(POSITION)

    def _cut_links(self, rows: pa.Table) -> None:
        """Clear references among the rows to delete, as InnoDB checks each row as it goes."""
        for key in _self_references(self._table):
            name, referenced = key.columns[-1], key.parent_columns[-1]
            if not self._table.column(name).nullable or not {name, referenced} <= set(rows.column_names):
                continue
            if pc.any(pc.is_in(rows[name], rows[referenced].drop_null())).as_py():
                self._session.write(f"update {self._join} set t.{quoted(name)} = null")

    def _delete_equal_rows(self, handles: pa.Array) -> pa.Table:
        """Without a key, equal rows stand for each other: as many of them go as have handles here."""
        session, digest, columns = self._session, self._handles.digest_sql, self._table.stored_columns
        digests: list[str] = pc.list_element(pc.split_pattern(handles, " "), 1).to_pylist()
        among = (
            f"from {self._relation.sql} as t where cast({digest} as binary) in (select {DIGEST} from {STAGE})"
        )
        rows = session.values(f"select {row_sql(digest, columns)} {among} for update")
        stored_digests, *cells = unpacked(rows, columns)
        wanted, stored = Counter(digests), Counter(stored_digests.to_pylist())
        for row_digest in stored - wanted:
            session.run(f"delete from {STAGE} where {DIGEST} = '{row_digest}'")
            alone = self._handles.digest_of(f"{self._relation.sql}.")
            session.write(
                f"delete from {self._relation.sql} where {alone} = '{row_digest}' limit {wanted[row_digest]}"
            )
        session.write(f"delete t {among}")
        positions = []
        for position, row_digest in enumerate(digests):
            stored[row_digest] -= 1
            positions += [position] if stored[row_digest] >= 0 else []
        places = pc.index_in(pa.array([digests[index] for index in positions], pa.string()), stored_digests)
        values = {column.name: texts.take(places) for column, texts in zip(columns, cells, strict=True)}
        return pa.table({POSITION: pa.array(positions, pa.int64())} | values)


def _self_assignments(table: Table, names: Collection[str]) -> list[str]:
    """Assignments that keep ON UPDATE CURRENT_TIMESTAMP off these columns."""
    following = (column.name for column in table.columns if column.follows_updates)
    return [f"t.{quoted(name)} = t.{quoted(name)}" for name in following if name in names]


def _has_repeated_time(session: Session, cells: pa.Array) -> bool:
    """Whether the session's zone would take one of them for the other time of the repeated hour."""
    seconds = epochs(pc.if_else(is_kept(cells), None, cells))
    stage(session, {"epoch": ("decimal(18, 6)", seconds.unique().fill_null("null"))})
    altered = "epoch and unix_timestamp(from_unixtime(epoch)) <> epoch"
    return bool(session.value(f"select count(*) from {STAGE} where {altered}"))


def _zoned_literals(session: Session, cells: pa.Array, keep: str) -> pa.Array:
    """Return the SQL of times with a zone, for a session that is in the server's zone."""
    if _has_repeated_time(session, cells):
        raise RowRefusedError(_REPEATED_HOUR)
    kept = is_kept(cells)
    seconds = epochs(pc.if_else(kept, None, cells))
    written = pc.if_else(pc.equal(seconds, "0.000000"), "0", concat("from_unixtime(", seconds, ")"))
    return pc.if_else(kept, keep, written.fill_null("null"))


def _with_first_id(session: Session, relation: Relation, ids: pa.Array, above: int) -> pa.Array:
    """Give the first row without an id one above the feed's ids, so that none of those is generated."""
    first = pc.index(pc.or_(is_kept(ids), ids.is_null()), True).as_py()
    if first < 0 or next_id(session, relation) > above:
        return ids
    return pc.if_else(pc.equal(pa.arange(0, len(ids)), first), str(above + 1), ids)


def _self_references(table: Table) -> list[ForeignKey]:
    return [key for key in table.foreign_keys if key.parent == table.name]


def _forward_references(relation: Relation, supplied: _Cells) -> dict[str, tuple[pa.Array, pa.Array | None]]:
    """Find the rows that refer to later rows, and what they refer to until those exist.

    InnoDB checks each row as it is inserted, so they first refer to nothing or to themselves.
    """
    table = relation.table
    links: dict[str, tuple[pa.Array, pa.Array | None]] = {}
    for key in _self_references(table) if relation.identity else ():
        name, referenced = key.columns[-1], key.parent_columns[-1]
        if name in supplied and referenced in supplied:
            places = pc.index_in(supplied[name], supplied[referenced])
            ahead = pc.and_not(
                pc.greater(places, pa.arange(0, len(places))).fill_null(False), is_kept(supplied[name])
            )
            interim = None if table.column(name).nullable else supplied[referenced]
            links |= {name: (ahead, interim)} if ahead.true_count else {}
    return links


@frozen
class _Insert:
    session: Session
    relation: Relation
    count: int

    def run(self, supplied: _Cells) -> dict[str, pa.Array]:
        session, table = self.session, self.relation.table
        columns, stored = list(map(table.column, supplied)), table.stored_columns
        values = [self._literals(column, supplied[column.name]) for column in columns]
        start = f"insert into {self.relation.sql} ({', '.join(map(quoted, supplied))}) values ".encode()
        end = f" returning {row_sql('0', stored, '')}".encode() if session.is_mariadb else b""
        key = () if end else self._supplied_key(supplied)
        is_one_by_one = not end and not key and self.relation.auto_id in supplied
        returned: list[bytes | None] = []
        ids: list[int] = []
        has_zones = any(column.type.kind is Kind.TIMESTAMPTZ for column in columns)
        with at_offset(session, UTC if has_zones and not self.relation.reads_clock else None):
            for count, rows in value_lists(values, 0 if is_one_by_one else STATEMENT_BYTES):
                written, rows_back = session.write(start + rows + end)
                if written != count:
                    raise RowRefusedError("a trigger kept the row out of the table")
                returned += [row for (row,) in rows_back]
                ids += [] if end or key or not self.relation.auto_id else session.last_ids(count)
        if ids:
            key = (str(self.relation.auto_id),)
            supplied = {key[0]: pa.array(list(map(str, ids)))}
        if not end and not key:
            return {column.name: self._as_sent(column, supplied.get(column.name)) for column in stored}
        cells = unpacked(returned if end else self._read_back(key, supplied), stored)[1:]
        return {column.name: texts for column, texts in zip(stored, cells, strict=True)}

    def _literals(self, column: Column, cells: pa.Array) -> pa.Array:
        # As DEFAULT, an id would be 0, and a mandatory enum its first label.
        keep = "default" if column.has_default and column.name != self.relation.auto_id else "null"
        if column.type.kind is Kind.TIMESTAMPTZ and self.relation.reads_clock:
            return _zoned_literals(self.session, cells, keep)
        return literals(column, cells, keep)

    def _supplied_key(self, supplied: _Cells) -> tuple[str, ...]:
        whole = {
            name for name, cells in supplied.items() if not cells.null_count and not is_kept(cells).true_count
        }
        keys = (key.columns for key in self.relation.table.unique_keys if set(key.columns) <= whole)
        return next((key for key in keys if key[0] in self.relation.searchable), ())

    def _read_back(self, key: tuple[str, ...], supplied: _Cells) -> list[bytes | None]:
        """Fetch the inserted rows by their key, as MySQL has no RETURNING."""
        table = self.relation.table
        stage(self.session, typed(table, pa.table({name: supplied[name] for name in key})))
        same = " and ".join(f"t.{quoted(name)} = s.{quoted(name)}" for name in key)
        rows = self.session.values(f"""
            select {row_sql("0", table.stored_columns)}
            from {STAGE} as s straight_join {self.relation.sql} as t on {same} order by s.{POSITION}
        """)
        if len(rows) != self.count:
            raise RowRefusedError("a trigger altered the row's key, so that it cannot be found again")
        return rows

    def _as_sent(self, column: Column, cells: pa.Array | None) -> pa.Array:
        cells = pa.repeat(KEEP, self.count) if cells is None else cells
        is_unknown = is_kept(cells).true_count and column.name in self.relation.defaults
        if self.relation.table.has_triggers or (is_unknown and column.name in self.relation.identity):
            raise TargetError(
                f"MySQL does not say what it has stored in {self.relation.table.name}, which the feed fills "
                "no unique key of. " + advice("Fill one, as with {}.", on_insert_option("id", "uuid()"))
            )
        return pc.if_else(is_kept(cells), pa.scalar(column.constant_default, pa.string()), cells)
