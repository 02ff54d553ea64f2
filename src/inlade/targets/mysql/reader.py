"""Runs the statements that only read: snapshots, and questions about values that are not stored yet."""

import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from inlade.model.tables import Check, Column, Kind
from inlade.targets.mysql.catalog import Relation, base_of, is_padding, quoted
from inlade.targets.mysql.session import DatabaseError, Session
from inlade.targets.mysql.temporary_table import STAGE, Staged, stage, type_sql, typed
from inlade.targets.mysql.wire import (
    as_text_form,
    hash_sql,
    literals,
    packed_sql,
    quoted_texts,
    text_sql,
    unpack,
)
from inlade.targets.protocol import HANDLE, POSITION

DIGEST = "_inlade_digest"
_DIGITS = 20  # numbers are padded, so that handles sort as the table does

_BATCH_BYTES = 4 << 20

# Among printable ASCII, these equate only the two cases of a letter.
PLAIN_COLLATIONS = re.compile(
    r"(?:utf8(?:mb[34])?|latin1|ascii)_(?:general|unicode|unicode_520|0900_ai|uca1400_ai)_ci"
)


class Handles:
    """Builds handles: a row's key, then a digest of all its values, as InnoDB shows no row version.

    In their SQL the table is `t` and the stage is `s`. Without a key, equal rows are numbered.
    """

    def __init__(self, relation: Relation) -> None:
        self._key = [relation.table.column(name) for name in relation.identity]
        self._columns = relation.table.stored_columns
        self.digest_sql = self.digest_of("t.")

    def digest_of(self, alias: str) -> str:
        texts = [_digested(column, alias + quoted(column.name)) for column in self._columns]
        return hash_sql(packed_sql(texts), 16 if self._key else 32)

    @property
    def sql(self) -> str:
        if not self._key:
            return f"concat(row_number() over (partition by {self.digest_sql}), ' ', {self.digest_sql})"
        return f"concat_ws(' ', {', '.join(map(_part_sql, self._key))}, {self.digest_sql})"

    @property
    def same_row_sql(self) -> str:
        pairs = (f"t.{quoted(column.name)} = s._inlade_key_{at}" for at, column in enumerate(self._key))
        return " and ".join(pairs) or self.unchanged_sql

    @property
    def unchanged_sql(self) -> str:
        return f"s.{DIGEST} = cast({self.digest_sql} as binary)"

    def staged(self, handles: pa.Array) -> Staged:
        parts = pc.split_pattern(handles, " ")
        columns = {DIGEST: ("varbinary(32)", quoted_texts(pc.list_element(parts, max(1, len(self._key)))))}
        for at, column in enumerate(self._key):
            columns[f"_inlade_key_{at}"] = type_sql(column), literals(column, self.key_part(handles, column))
        return columns

    def key_part(self, handles: pa.Array, column: Column) -> pa.Array:
        cells = pc.list_element(pc.split_pattern(handles, " "), self._key.index(column))
        if column.type.kind is Kind.INTEGER:
            return pc.ascii_ltrim(cells, "!")
        return as_text_form(
            column, pa.array([bytes.fromhex(digits).decode() for digits in cells.to_pylist()], pa.string())
        )


def fetch(
    session: Session,
    relation: Relation,
    names: Sequence[str],
    among: pa.Table | None,
    locking: str,
    where: str = "",
) -> Iterator[pa.RecordBatch]:
    condition = f"({where}\n)" if where else _among_sql(session, relation, among)
    columns = [relation.table.column(name) for name in names]
    row = row_sql(Handles(relation).sql, columns)
    query = f"select {row} from {relation.sql} as t where {condition} {locking}"
    for rows in session.stream(query, _BATCH_BYTES):
        yield pa.record_batch(unpacked(rows, columns), names=[HANDLE, *names])


def sorted_keys(session: Session, relation: Relation, among: pa.Table | None) -> Iterator[pa.Table]:
    names = relation.table.lock_key
    columns = [relation.table.column(name) for name in names]
    query = f"""
        select {row_sql("0", columns)} from {relation.sql} as t where {_among_sql(session, relation, among)}
        order by {", ".join(f"t.{quoted(name)}" for name in names)}
    """
    for rows in session.stream(query, _BATCH_BYTES):
        yield pa.table(unpacked(rows, columns)[1:], names)


def _among_sql(session: Session, relation: Relation, among: pa.Table | None) -> str:
    """Stage the values, and return a condition that at least the rows which equal one of them meet."""
    if among is not None and not len(among):
        return "false"
    if among is None or relation.searchable.isdisjoint(among.column_names):
        return "true"
    stage(session, typed(relation.table, among), is_lenient=True)
    listed = ", ".join(map(quoted, among.column_names))
    return f"({listed}) in (select {listed} from {STAGE})"


def row_sql(first: str, columns: Sequence[Column], alias: str = "t.") -> str:
    return packed_sql([first, *(text_sql(column, alias + quoted(column.name)) for column in columns)])


def unpacked(rows: Sequence[bytes | None], columns: Sequence[Column]) -> list[pa.Array]:
    """Split the rows that `row_sql` selects into columns of text forms."""
    first, *rest = unpack(rows, len(columns) + 1)
    return [first, *map(as_text_form, columns, rest)]


def respell(session: Session, column: Column, values: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Store the values in the stage leniently, and compare what the server has made of them."""
    stage(session, {quoted(column.name): (type_sql(column), literals(column, values))}, is_lenient=True)
    rows = session.values(f"select {row_sql(POSITION, [column])} from {STAGE} as t order by {POSITION}")
    texts = unpacked(rows, [column])[1]
    charset = f" in {column.collation.partition('_')[0]}" if column.collation else ""
    reasons = [
        None
        if sent == kept or _means_same(column, sent, kept)
        else f"does not fit {column.type.name}{charset}"
        for sent, kept in zip(values.to_pylist(), texts.to_pylist(), strict=True)
    ]
    return texts, pa.array(reasons, pa.string())


def equivalents(session: Session, column: Column, values: pa.Array) -> pa.Array:
    collation = str(column.collation)
    trimmed = pc.ascii_rtrim(values, " ") if is_padding(collation) else values
    if PLAIN_COLLATIONS.fullmatch(collation) and not pc.ascii_is_printable(values).false_count:
        return pc.ascii_lower(trimmed)
    cells = quoted_texts(trimmed).fill_null("null")
    stage(session, {"value": (f"longtext collate {collation}", cells)}, is_lenient=True)
    query = f"select cast({hash_sql('weight_string(value)')} as binary) from {STAGE} order by {POSITION}"
    return pa.concat_arrays([pa.array(rows, pa.string()) for rows in session.stream(query, _BATCH_BYTES)])


def violations(session: Session, relation: Relation, check: Check, rows: pa.Table) -> list[int]:
    stage(session, typed(relation.table, rows), is_lenient=True)
    try:
        return session.values(f"select {POSITION} from {STAGE} where not ({check.sql})")
    except DatabaseError:
        return []  # the check itself failed on some row, which the write will find


def _part_sql(column: Column) -> str:
    text = text_sql(column, f"t.{quoted(column.name)}")
    if column.type.kind is Kind.INTEGER:
        return f"lpad({text}, {_DIGITS}, '!')"
    return f"hex(cast({text} as binary))"


def _digested(column: Column, value: str) -> str:
    if column.type.kind is Kind.BYTES or column.type.name.endswith(("text", "json")):
        return hash_sql(value)  # together, large values could pass the limit of a string
    return text_sql(column, value)


def _means_same(column: Column, sent: str, kept: str | None) -> bool:
    kind, base = column.type.kind, base_of(column.type.name)
    if kept is None:
        return False
    if kind in (Kind.DECIMAL, Kind.FLOAT):
        return Decimal(sent) == Decimal(kept)
    if kind is Kind.JSON:
        one, other = (
            json.loads(text, parse_float=Decimal, object_pairs_hook=_sorted) for text in (sent, kept)
        )
        return bool(one == other)
    if base == "set":
        return set(sent.casefold().split(",")) == set(kept.casefold().split(","))
    return kind is Kind.OTHER


def _sorted(pairs: list[tuple[str, object]]) -> tuple[tuple[str, object], ...]:
    return tuple(sorted(pairs, key=lambda pair: pair[0]))
