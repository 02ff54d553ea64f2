"""Runs the statements that only read: snapshots, and questions about values that are not stored yet."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

import pyarrow as pa
import pyarrow.compute as pc

from inlade.model.arrays import whole
from inlade.model.tables import Check, Column, Folding, Kind
from inlade.targets.postgres.catalog import SIZES, Relation
from inlade.targets.postgres.session import DatabaseError, Session
from inlade.targets.postgres.wire import array_literal, pack_sql, quoted, text_sql, unpack

_BATCH_BYTES = 8 << 20
_BATCH_PAGES = 1000

_UNTRANSLATABLE = "22P05"


def fetch(
    session: Session,
    relation: Relation,
    names: Sequence[str],
    among: pa.Table | None,
    lock: bool,
    where: str = "",
) -> Iterator[pa.RecordBatch]:
    columns = [relation.table.column(name) for name in names]
    query = None
    parameters: list[object] = []
    if among is None and not lock and not where:
        query = _page_scan(session, relation, columns)
    if query is None:
        condition, parameters = _among_sql(relation, among)
        condition = f"({where}\n)" if where else condition
        tag, rows = relation.handles.sql("stored"), f"from {relation.sql} as stored where {condition}"
        if lock and relation.has_policies:
            # FOR UPDATE silently leaves out the rows that the UPDATE policy hides, so they are read apart.
            session.run(f"select count(*) from (select {rows} for update) as locked", parameters)
            tag = _tag_if_lockable(relation, tag)
        elif lock:
            rows += " for update"
        query = f"""
            with found as (
                select {tag} as tag {texts_sql(columns)} {rows}
            )
            {sized_batches_sql(columns, "tag")}
        """
    yield relation.handles.batch(columns, [None] * (len(columns) + 1))
    for packed in session.stream(query, parameters):
        if packed[0] is not None:
            yield relation.handles.batch(columns, packed)


def sorted_keys(session: Session, relation: Relation, among: pa.Table | None) -> Iterator[pa.Table]:
    names = relation.table.lock_key
    columns = [relation.table.column(name) for name in names]
    condition, parameters = _among_sql(relation, among)
    order = ", ".join(f"stored.{quoted(name)}" for name in names)
    query = f"""
        with found as (
            select row_number() over (order by {order}) as place {texts_sql(columns)}
            from {relation.sql} as stored where {condition} order by place
        )
        {sized_batches_sql(columns, "int8send(place)")} order by batch
    """
    yield pa.table([pa.nulls(0, pa.string())] * len(names), names)
    for places, *packed in session.stream(query, parameters):
        keys = pa.table(list(map(unpack, columns, packed)), names)
        # An aggregate promises no order. The places are big-endian, so they sort as bytes.
        order_of_rows = pa.Array.from_buffers(pa.binary(8), len(keys), [None, pa.py_buffer(places)])
        yield keys.take(pc.sort_indices(order_of_rows))


def _among_sql(relation: Relation, among: pa.Table | None) -> tuple[str, list[object]]:
    """The condition that `stored` equals one of these rows, and its parameters."""
    if among is None:
        return "true", []
    stored = ", ".join(f"stored.{quoted(name)}" for name in among.column_names)
    wanted = ", ".join(
        typed_sql(relation, name, f"unnest(${number})", root=True)
        for number, name in enumerate(among.column_names, 1)
    )
    return f"({stored}) in (select {wanted})", [array_literal(values) for values in among.columns]


def _tag_if_lockable(relation: Relation, tag: str) -> str:
    """The handle of a row that cannot be locked ends in transaction 0, which no visible row has."""
    return f"""
        case when exists (select from {relation.sql} as own
                          where own.tableoid = stored.tableoid and own.ctid = stored.ctid for update)
             then {tag} else overlay({tag} placing int4send(0) from length({tag}) - 3) end
    """


def _page_scan(session: Session, relation: Relation, columns: Sequence[Column]) -> str | None:
    """The whole table, a range of pages to a batch. None if large values make a page's size unknown."""
    [(pages, relations, _, outside_pages)] = session.run(SIZES, [relation.oid])
    if outside_pages > _BATCH_BYTES:
        return None
    step = max(1, _BATCH_PAGES // relations)
    packs = "".join(", " + pack_sql(column, text_sql(column, quoted(column.name))) for column in columns)
    # One statement, so that a row which moves meanwhile is seen once. The last range has no end.
    return f"""
        select packed.*
        from (select format('(%s,0)', page)::tid,
                     format('(%s,0)', case when page + {step} > {pages} then 4294967295
                                           else page + {step} end)::tid
              from generate_series(0, {pages}::bigint, {step}) as page
              offset 0) as pages (first, next),
        lateral (select string_agg({relation.handles.sql("stored")}, '') {packs}
                 from {relation.sql} as stored
                 where stored.ctid >= pages.first and stored.ctid < pages.next) as packed
    """


def texts_sql(columns: Sequence[Column]) -> str:
    """The tail of a select list: each column of `stored` as text, named c0, c1 and so on."""
    return "".join(
        f", {text_sql(column, 'stored.' + quoted(column.name))} as c{number}"
        for number, column in enumerate(columns)
    )


def packs_sql(columns: Sequence[Column]) -> str:
    return "".join(", " + pack_sql(column, f"c{number}") for number, column in enumerate(columns))


def sized_batches_sql(columns: Sequence[Column], tag: str) -> str:
    """Pack the rows of `found`, and the bytes that `tag` gives for each, into batches of bounded size."""
    size = "".join(f" + coalesce(octet_length(c{number}), 0) + 4" for number in range(len(columns)))
    return f"""
        select string_agg({tag}, '') {packs_sql(columns)}
        from (select *, sum(16 {size}) over (rows unbounded preceding) / {_BATCH_BYTES} as batch
              from found) as sized
        group by batch
    """


def typed_sql(relation: Relation, name: str, text: str, root: bool = False) -> str:
    attribute = relation.attributes[name]
    if attribute.root_type_sql == "money":
        text += "::numeric"  # read as money, the text would follow the server's locale
    return f"{text}::{attribute.root_type_sql if root else attribute.type_sql}"


def respell(
    session: Session, relation: Relation, column: Column, values: pa.Array
) -> tuple[pa.Array, pa.Array]:
    """Return each value as it would be stored. Every value must cast: `refusals` finds those that do not."""
    unbounded = typed_sql(relation, column.name, "value", root=True)
    stored = f"{unbounded}::{column.type.name}::{relation.attributes[column.name].type_sql}"
    # Lengths and scales of the other kinds have been checked already.
    unchecked = (column.type.element or column.type).kind in (Kind.OTHER, Kind.INTERVAL)
    [(packed, altered)] = session.run(
        f"""
        select {pack_sql(column, "text")}, array_agg(position) filter (where altered)
        from (select position - 1 as position, {text_sql(column, stored)} as text,
                     {f"{stored}::text <> {unbounded}::text" if unchecked else "false"} as altered
              from unnest($1) with ordinality as given (value, position)) as cast_values
        """,
        [array_literal(values)],
    )
    texts = unpack(column, packed)
    reasons: list[str | None] = [None] * len(values)
    if column.type.kind is Kind.TEXT:
        altered = pc.indices_nonzero(pc.not_equal(texts, values)).to_pylist()
    for position in altered or ():
        reasons[position] = f"would be cut or rounded to fit {column.type.name}"
    return texts, pa.array(reasons, pa.string())


def refusals(session: Session, relation: Relation, column: Column, values: pa.Array) -> pa.Array:
    """Why each value cannot be cast, or null. The loop runs in the server and needs no right to write."""
    unbounded = typed_sql(relation, column.name, "value", root=True)
    body = f"""
        declare
            value text;
            problem text;
            reasons text[] := '{{}}';
        begin
            foreach value in array current_setting('inlade.values')::text[] loop
                begin
                    perform {unbounded}::{column.type.name}::{relation.attributes[column.name].type_sql};
                    problem := null;
                exception when data_exception or integrity_constraint_violation or syntax_error
                               or program_limit_exceeded or internal_error or raise_exception then
                    problem := split_part(sqlerrm, ': "', 1);
                end;
                reasons := array_append(reasons, problem);
            end loop;
            perform set_config('inlade.values', reasons::text, true);
        end
    """
    session.run("select from set_config('inlade.values', $1::text, true)", [array_literal(values)])
    session.script(session.value("select format('do %L', $1::text)", [body]))
    return pa.array(session.value("select current_setting('inlade.values')::text[]"), pa.string())


def fold(session: Session, column: Column, folding: Folding, values: pa.Array) -> pa.Array:
    value = f"value collate {folding.collation}" if folding.collation else "value"
    folded = f"{folding.function}({value})"
    if folding.compared_by:
        folded = f'min({folded} collate "C") over (partition by {folded} collate {folding.compared_by})'
    [(packed,)] = session.run(
        f"""
        select {pack_sql(column, "folded")}
        from (select {folded} as folded
              from unnest($1) with ordinality as given (value, position) order by position) as grouped
        """,
        [array_literal(values)],
    )
    return unpack(column, packed)


def violations(session: Session, relation: Relation, check: Check, rows: pa.Table) -> list[int]:
    select_list = ""
    for number, name in enumerate(rows.column_names, 1):
        column = relation.table.column(name)
        collation = f"collate {column.collation}" if column.collation else ""
        select_list += (
            f", {typed_sql(relation, name, f'unnest(${number})', root=True)} {collation} as {quoted(name)}"
        )
    [(positions,)] = session.run(
        f"""
        select array_agg(_inlade_position)
        from (select generate_series(0, {len(rows) - 1}) as _inlade_position {select_list}) as given
        where not ({check.sql})
        """,
        [array_literal(values) for values in rows.columns],
        writes=True,
    )
    return list(positions or ())


class Repertoire:
    """Finds the characters that a database's encoding lacks, as one of them fails a whole statement."""

    def __init__(self, session: Session, savepoint: Callable[[], AbstractContextManager[None]]) -> None:
        self._session = session
        self._savepoint = savepoint
        self._asked: set[str] = set()
        self._lacking: set[str] = set()

    def lacks(self, values: pa.Array | pa.ChunkedArray) -> pa.Array:
        """For each value, whether it has a character that the database cannot hold."""
        if self._session.encoding == "UTF8":
            return pa.repeat(False, len(values))
        texts = whole(values, pa.string())
        characters = set("".join(texts.filter(pc.invert(pc.string_is_ascii(texts))).to_pylist()))
        if new := sorted(character for character in characters - self._asked if not character.isascii()):
            self._ask(new)
            self._asked.update(new)
        if not (lacking := characters & self._lacking):
            return pa.repeat(False, len(texts))
        return pc.match_substring_regex(texts, f"[{''.join(lacking)}]").fill_null(False)

    def _ask(self, characters: Sequence[str]) -> None:
        try:
            with self._savepoint():
                self._session.run("select length($1::text)", [" ".join(characters)])
        except DatabaseError as error:
            if error.state != _UNTRANSLATABLE:
                raise
            if len(characters) == 1:
                self._lacking.add(characters[0])
            else:
                self._ask(characters[: len(characters) // 2])
                self._ask(characters[len(characters) // 2 :])
