"""A row's handle: its key, then a digest of all its values, as InnoDB shows no version of a row."""

import pyarrow as pa
import pyarrow.compute as pc

from inlade.model.tables import Column, Kind
from inlade.targets.mysql.catalog import Relation, quoted
from inlade.targets.mysql.staging import Staged, type_sql
from inlade.targets.mysql.wire import as_text_form, hash_sql, literals, packed_sql, quoted_texts, text_sql

DIGEST = "_inlade_digest"
_DIGITS = 20  # numbers are padded, so that handles sort as the table does


class Handles:
    """The table is `t` in their SQL, and the stage is `s`. Without a key, equal rows are numbered."""

    def __init__(self, relation: Relation) -> None:
        self._key = [relation.table.column(name) for name in relation.identity]
        self._columns = relation.table.stored_columns
        self.digest_sql = self.digest_of("t.")

    def digest_of(self, alias: str) -> str:
        texts = [_digested(each, alias + quoted(each.name)) for each in self._columns]
        return hash_sql(packed_sql(texts), 16 if self._key else 32)

    @property
    def sql(self) -> str:
        if not self._key:
            return f"concat(row_number() over (partition by {self.digest_sql}), ' ', {self.digest_sql})"
        return f"concat_ws(' ', {', '.join(map(_part_sql, self._key))}, {self.digest_sql})"

    @property
    def same_row_sql(self) -> str:
        pairs = (f"t.{quoted(each.name)} = s._inlade_key_{at}" for at, each in enumerate(self._key))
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
            column, pa.array([bytes.fromhex(each).decode() for each in cells.to_pylist()], pa.string())
        )


def _part_sql(column: Column) -> str:
    text = text_sql(column, f"t.{quoted(column.name)}")
    return (
        f"lpad({text}, {_DIGITS}, '!')"
        if column.type.kind is Kind.INTEGER
        else f"hex(cast({text} as binary))"
    )


def _digested(column: Column, value: str) -> str:
    if column.type.kind is Kind.BYTES or column.type.name.endswith(("text", "json")):
        return hash_sql(value)  # together, large values could pass the limit of a string
    return text_sql(column, value)
