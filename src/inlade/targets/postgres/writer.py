"""Writes rows: by COPY where that stores exactly what is sent, and else by one statement a batch."""

import struct
import sys
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from inlade.model.arrays import is_kept, whole
from inlade.model.tables import Column, Kind
from inlade.targets.postgres.catalog import Relation
from inlade.targets.postgres.reader import packs_sql, sized_batches_sql, texts_sql, typed_sql
from inlade.targets.postgres.session import Session
from inlade.targets.postgres.wire import ArrayType, Packed, pack, pack_sql, quoted, text_sql, unpack
from inlade.targets.protocol import HANDLE, POSITION, RowRefusedError

_PIECE_ROWS = 4096  # so that the server starts on one piece while the next is made
_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_NULL = struct.pack(">i", -1)
_MICROSECONDS_TO_2000 = 946_684_800 * 10**6

_INTEGERS = {"smallint": pa.int16(), "integer": pa.int32(), "bigint": pa.int64()}
_ARRAY_TYPES = {
    "smallint": ArrayType(1005, 21),
    "integer": ArrayType(1007, 23),
    "bigint": ArrayType(1016, 20),
    "text": ArrayType(1009, 25),
}
_TEXTS = ("text", "character varying")
_ARRAY_CODES = {2: "h", 4: "i", 8: "q"}

_WORTH_PLANNER_HINTS = 1000  # rows; for fewer, two more round trips cost more than a better plan saves


def insert(session: Session, relation: Relation, rows: pa.Table) -> pa.Table:
    count = len(rows)
    supplied = {name: rows[name] for name in rows.column_names if is_kept(rows[name]).true_count < count}
    if relation.copyable and supplied and _can_copy(relation, supplied):
        return _copy(session, relation, supplied, count)
    stored = relation.table.stored_columns
    parameters: list[object] = []
    selected = [f"generate_series(1, {count})"]
    values = [
        _value_sql(
            relation, name, cells, relation.attributes[name].default_sql or "null", selected, parameters
        )
        for name, cells in supplied.items()
    ]
    names = f"({', '.join(map(quoted, supplied))})" if supplied else ""
    statement = f"""
        insert into {relation.sql} as stored {names} overriding system value
        select {", ".join(values)} from (select {", ".join(selected)}) as given
        returning 0::bigint as position {texts_sql(stored)}
    """
    written = _returned(session, relation, statement, parameters, stored)
    if len(written) != count:
        raise RowRefusedError("a trigger kept the row out of the table")
    return written.drop_columns(POSITION)


def update(session: Session, relation: Relation, rows: pa.Table) -> pa.Table:
    numbered = rows.append_column(POSITION, pa.arange(0, len(rows)))
    watched = [name for name in rows.column_names if name in relation.watched_columns]
    return pa.concat_tables(
        _update(session, relation, group) for group in _by_watched_columns(numbered, watched)
    )


def updates_in_order(relation: Relation, count: int) -> bool:
    """Whether `update` dictates its plan. It does not where triggers or policies would be planned alike."""
    return relation.copyable and not relation.handles.partitioned and count >= _WORTH_PLANNER_HINTS


def delete(session: Session, relation: Relation, handles: pa.Array) -> pa.Table:
    columns = relation.table.stored_columns
    selected, condition, parameters = relation.handles.match(handles)
    statement = f"""
        delete from {relation.sql} as stored
        using (select generate_series(0, {len(handles) - 1}::bigint) as position, {selected}) as given
        where {condition}
        returning given.position {texts_sql(columns)}
    """
    if relation.has_rules:
        return _returned(session, relation, statement, parameters, columns)
    query = f"with found as ({statement}) {sized_batches_sql(columns, 'int8send(position)')}"
    batches = session.run(query, parameters, writes=True)
    return pa.concat_tables(
        _positioned(columns, packed) for packed in batches or [[None] * (len(columns) + 1)]
    )


def defaults(session: Session, relation: Relation, column: Column, count: int) -> pa.Array:
    value = f"({relation.attributes[column.name].default_sql or 'null'})::{column.type.name}"
    packs = pack_sql(column, text_sql(column, value))
    packed = session.value(f"select {packs} from (select generate_series(1, {count})) as series")
    return unpack(column, packed)


def binary_array(cells: pa.Array | pa.ChunkedArray, type: str) -> Packed:
    """An array parameter: of integers for such a type, and else of texts."""
    try:
        values = whole(cells, _INTEGERS.get(type, pa.binary()))
    except pa.ArrowInvalid:  # a version that has outgrown its type, which the database is to refuse
        return binary_array(cells, "text")
    array_type = _ARRAY_TYPES.get(type, _ARRAY_TYPES["text"])
    if type in _INTEGERS and not values.null_count:
        places = range(values.type.byte_width)
        return array_type.from_bytes_at(values, places[::-1] if sys.byteorder == "little" else places)
    elements = pc.binary_join_element_wise(*_length_and_value(values), b"")
    return array_type.from_elements(elements, has_nulls=values.null_count > 0)


def _returned(
    session: Session,
    relation: Relation,
    statement: str,
    parameters: Sequence[object],
    columns: Sequence[Column],
) -> pa.Table:
    """Run a write that returns `position` and the texts of the columns."""
    if not relation.has_rules:
        packs = f"string_agg(int8send(position), '') {packs_sql(columns)}"
        query = f"with written as ({statement}) select {packs} from written"
        return _positioned(columns, session.run(query, parameters, writes=True)[0])
    # PostgreSQL applies no DO ALSO rule within WITH, so the rows come one by one.
    rows = session.run(statement, parameters, writes=True)
    positions = b"".join(row[0].to_bytes(8, "big") for row in rows)
    packed = [pack(column, [row[place] for row in rows]) for place, column in enumerate(columns, 1)]
    return _positioned(columns, [positions, *packed])


def _can_copy(relation: Relation, supplied: dict[str, pa.ChunkedArray]) -> bool:
    """Whether whole rows can be made before the write, as COPY returns nothing."""
    for column in relation.table.stored_columns:
        attribute = relation.attributes[column.name]
        if column.name in supplied:
            if is_kept(supplied[column.name]).true_count:
                return False
        elif column.has_default and column.constant_default is None:
            draws_an_id = (attribute.default_sql or "").startswith("nextval(") and attribute.may_draw_ids
            if not (draws_an_id and column.type.kind is Kind.INTEGER):
                return False
    return not any(attribute.root_type_sql == "money" for attribute in relation.attributes.values())


def _copy(session: Session, relation: Relation, supplied: dict[str, pa.ChunkedArray], count: int) -> pa.Table:
    sent, stored = dict(supplied), {}
    for column in relation.table.stored_columns:
        if column.name in supplied:
            stored[column.name] = supplied[column.name]
        elif not column.has_default:
            stored[column.name] = pa.nulls(count, pa.string())
        elif column.constant_default is not None:
            stored[column.name] = pa.repeat(defaults(session, relation, column, 1)[0], count)
        else:
            stored[column.name] = sent[column.name] = defaults(session, relation, column, count)
    names = ", ".join(map(quoted, sent))
    form, data = _copy_data(pa.table(sent), [relation.attributes[name].root_type_sql for name in sent])
    # For each row's foreign key, the planner would read all of a small parent. Its index is quicker.
    with _planning_without(session, ["seqscan"] if count >= _WORTH_PLANNER_HINTS else []):
        copied = session.copy(f"copy {relation.sql} ({names}) from stdin (format {form})", data)
    if copied != count:
        raise RowRefusedError("the database did not take the row")
    return pa.table(stored)


@contextmanager
def _planning_without(session: Session, methods: Sequence[str]) -> Iterator[None]:
    """Disable these planner methods for the block. After an error, the rollback restores them."""
    if methods:
        session.script(";".join(f"set local enable_{method} = off" for method in methods))
    yield
    if methods:
        session.script(";".join(f"set local enable_{method} to default" for method in methods))


def _by_watched_columns(rows: pa.Table, watched: Sequence[str]) -> Iterator[pa.Table]:
    """Group the rows by the watched columns that they set, as an UPDATE OF trigger fires by name."""
    if not watched:
        yield rows
        return
    kept = is_kept(rows[watched[0]])
    for group in (rows.filter(kept), rows.filter(pc.invert(kept))):
        if len(group):
            yield from _by_watched_columns(group, watched[1:])


def _update(session: Session, relation: Relation, rows: pa.Table) -> pa.Table:
    columns = [relation.table.column(name) for name in rows.column_names if name not in (HANDLE, POSITION)]
    hinted = updates_in_order(relation, len(rows))
    handles, condition, parameters = relation.handles.match(rows[HANDLE], is_bounded=not hinted)
    selected = [f"generate_series(0, {len(rows) - 1}::bigint) as position", handles]
    changed = [column for column in columns if is_kept(rows[column.name]).true_count < len(rows)]
    assignments = [
        f"{quoted(column.name)} = "
        + _value_sql(
            relation, column.name, rows[column.name], f"stored.{quoted(column.name)}", selected, parameters
        )
        for column in changed
    ]
    # Sending values back takes a tenth of the server's time, and tells nothing unless it may alter them.
    known = {column.name for column in changed if _stores_as_sent(relation, column)}
    asked = [column for column in columns if column.name not in known]
    # The planner prices a fetch by place as a read from disk, and would rather hash the whole range.
    # Without these methods, its only way is to fetch each row in turn.
    with _planning_without(session, ["hashjoin", "mergejoin", "seqscan"] if hinted else []):
        statement = f"""
            update {relation.sql} as stored set {", ".join(assignments)}
            from (select {", ".join(selected)}) as given where {condition}
            returning given.position {texts_sql(asked)}
        """
        written = _returned(session, relation, statement, parameters, asked)
    if not written[POSITION].equals(pa.chunked_array([pa.arange(0, len(rows))])):
        rows = rows.take(written[POSITION])
    stored = {column.name: (rows if column.name in known else written)[column.name] for column in columns}
    return pa.table({POSITION: rows[POSITION]} | stored)


def _stores_as_sent(relation: Relation, column: Column) -> bool:
    return relation.copyable and relation.attributes[column.name].root_type_sql != "money"


def _value_sql(
    relation: Relation,
    name: str,
    cells: pa.ChunkedArray,
    instead_of_keep: str,
    selected: list[str],
    parameters: list[object],
) -> str:
    """Add a column to `given` and its parameters, and return the SQL for its typed value."""

    def send(values: pa.ChunkedArray | pa.Array, type: str = "text") -> str:
        parameters.append(binary_array(values, type))
        selected.append(f"unnest(${len(parameters)}) as p{len(parameters)}")
        return f"given.p{len(parameters)}"

    kept, root = is_kept(cells), relation.attributes[name].root_type_sql
    if kept.true_count:
        sent = send(pc.if_else(kept, None, cells), root)
        # Unless some value is NULL, NULL itself can say KEEP.
        is_set = f"{send(pc.if_else(kept, 'k', None))} is null" if cells.null_count else f"{sent} is not null"
        return f"case when {is_set} then {typed_sql(relation, name, sent)} else {instead_of_keep} end"
    if not cells.null_count and pc.all(pc.equal(cells, cells[0])).as_py():
        parameters.append(cells[0].as_py())
        return f"(select {typed_sql(relation, name, f'${len(parameters)}::text')})"
    return typed_sql(relation, name, send(cells, root))


def _positioned(columns: Sequence[Column], packed: Sequence[bytes | None]) -> pa.Table:
    positions = array("q", packed[0] or b"")
    if sys.byteorder == "little":
        positions.byteswap()
    arrays = {column.name: unpack(column, data) for column, data in zip(columns, packed[1:], strict=True)}
    numbers = pa.Array.from_buffers(pa.int64(), len(positions), [None, pa.py_buffer(positions)])
    return pa.table({POSITION: numbers} | arrays)


def _copy_data(rows: pa.Table, types: Sequence[str]) -> tuple[str, Iterator[bytes | memoryview]]:
    """The format's name, and the data in pieces. `types` are the columns' types, below any domains."""
    try:
        typed = [_typed(cells, type) for cells, type in zip(rows.columns, types, strict=True)]
    except pa.ArrowInvalid:  # such as infinity, which Arrow cannot read
        typed = [None]
    if any(cells is None for cells in typed):
        return "csv", _csv(rows)
    return "binary", _binary(pa.table(typed, rows.column_names))


def _typed(cells: pa.ChunkedArray, type: str) -> pa.ChunkedArray | None:
    if type in _INTEGERS:
        return cells.cast(_INTEGERS[type])
    if type == "timestamp with time zone":
        return pc.subtract(cells.cast(pa.timestamp("us", "UTC")).cast(pa.int64()), _MICROSECONDS_TO_2000)
    return cells.cast(pa.binary()) if type in _TEXTS else None


def _csv(rows: pa.Table) -> Iterator[memoryview]:
    """A quoted cell is never NULL or the end of the data."""
    from pyarrow import csv

    for piece in rows.to_batches(_PIECE_ROWS):
        sink = pa.BufferOutputStream()
        csv.write_csv(piece, sink, csv.WriteOptions(include_header=False, batch_size=_PIECE_ROWS))
        yield memoryview(sink.getvalue()).cast("B")


def _binary(rows: pa.Table) -> Iterator[bytes | memoryview]:
    yield _HEADER
    for piece in filter(len, rows.to_batches(_PIECE_ROWS)):
        parts = [part for cells in piece.columns for part in _length_and_value(cells)]
        joined = pc.binary_join_element_wise(struct.pack(">h", piece.num_columns), *parts, b"")
        yield memoryview(joined.buffers()[2]).cast("B")[: pc.sum(pc.binary_length(joined)).as_py()]
    yield struct.pack(">h", -1)


def _length_and_value(cells: pa.Array) -> tuple[pa.Array | bytes, pa.Array]:
    length: pa.Array | bytes
    if cells.type == pa.binary():
        length, value = _big_endian(pc.binary_length(cells)), cells
    else:
        length, value = struct.pack(">i", cells.type.byte_width), _big_endian(cells)
    if not cells.null_count:
        return length, value
    return pc.if_else(cells.is_valid(), length, _NULL), pc.if_else(cells.is_valid(), value, b"")


def _big_endian(numbers: pa.Array) -> pa.Array:
    """Each number's bytes. Those of a null are arbitrary."""
    width = numbers.type.byte_width
    swapped = array(_ARRAY_CODES[width])
    swapped.frombytes(
        memoryview(numbers.buffers()[1].slice(numbers.offset * width, len(numbers) * width)).cast("B")
    )
    if sys.byteorder == "little":
        swapped.byteswap()
    return pa.Array.from_buffers(pa.binary(width), len(numbers), [None, pa.py_buffer(swapped)]).cast(
        pa.binary()
    )
