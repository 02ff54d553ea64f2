"""Defines proposed tables, names them so that every database takes them, and writes their SQL."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from inlade.impex.scaffold.fields import ValueType
from inlade.mapping.names import loose
from inlade.model.tables import Kind
from inlade.targets.ddl import TYPE_NAMES

# MySQL allows 64 and PostgreSQL 63, and MySQL names a foreign key by adding `_ibfk_12` to its table's name.
_MOST_NAME_BYTES = 55

ID = ValueType(Kind.INTEGER)

_MYSQL_INDEX_CHARACTERS = 720  # of 3,072 bytes at four each, with room for the other columns
_MYSQL_INDEX_COLUMNS = 16
_MYSQL_VARCHAR = 255


class Names:
    """Hands out names that stay distinct when case and punctuation are ignored."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return loose(name) in self._taken

    def claim(self, wanted: str, *others: str) -> str:
        """Take the first free name, or else the wanted one with a number."""
        name = next((choice for choice in map(_cut, (wanted, *others)) if choice not in self), _cut(wanted))
        number = 1
        while name in self:
            number += 1
            name = _cut(wanted, f"_{number}")
        self._taken.add(loose(name))
        return name


@dataclass(frozen=True)
class NewColumn:
    name: str
    type: ValueType
    parent: "NewTable | None" = None
    is_required: bool = False


@dataclass(frozen=True)
class NewIndex:
    name: str
    columns: tuple[str, ...]
    is_unique: bool = False


@dataclass(eq=False)
class NewTable:
    name: str
    primary_key: str = "id"
    columns: list[NewColumn] = field(default_factory=list, repr=False)
    indexes: list[NewIndex] = field(default_factory=list)


def _cut(name: str, ending: str = "") -> str:
    return name.encode()[: _MOST_NAME_BYTES - len(ending)].decode(errors="ignore").rstrip("_") + ending


@dataclass(frozen=True)
class Dialect:
    primary_key: str
    types: Mapping[Kind, str]
    most_digits: int  # that a decimal keeps
    quote: str = '"'
    alters: bool = True  # whether a foreign key must wait until its parent exists
    options: str = ""

    def script(self, tables: Sequence[NewTable]) -> str:
        created = [
            "\n".join([self._table(table), *(self._index(table, index) for index in table.indexes)])
            for table in tables
        ]
        keys = [text for table in tables if self.alters and (text := self._foreign_keys(table))]
        return "".join(f"{text}\n\n" for text in (*created, *keys)).removesuffix("\n")

    def _table(self, table: NewTable) -> str:
        indexed = {name for index in table.indexes for name in index.columns}
        lines = [f"{self._quoted(table.primary_key)} {self.primary_key}"]
        for column in table.columns:
            line = f"{self._quoted(column.name)} {self._type(column.type, column.name in indexed)}"
            line += " not null" if column.is_required else ""
            lines.append(
                line + (f" {self._references(column.parent)}" if column.parent and not self.alters else "")
            )
        body = ",\n    ".join(lines)
        return f"create table {self._quoted(table.name)} (\n    {body}\n){self.options};"

    def _type(self, type: ValueType, is_indexed: bool) -> str:
        is_too_long = type.kind is Kind.DECIMAL and type.size + type.scale > self.most_digits
        return self.types[Kind.TEXT if is_too_long else type.kind]

    def _index(self, table: NewTable, index: NewIndex) -> str:
        columns = [next(column for column in table.columns if column.name == name) for name in index.columns]
        parts, is_whole = self._index_parts(columns)
        kind = "unique index" if index.is_unique and is_whole else "index"
        return f"create {kind} {self._quoted(index.name)} on {self._quoted(table.name)} ({', '.join(parts)});"

    def _index_parts(self, columns: list[NewColumn]) -> tuple[list[str], bool]:
        """Return the index's columns as SQL, and whether they cover the whole of each value."""
        return [self._quoted(column.name) for column in columns], True

    def _foreign_keys(self, table: NewTable) -> str:
        keys = ",\n    ".join(
            f"add foreign key ({self._quoted(column.name)}) {self._references(column.parent)}"
            for column in table.columns
            if column.parent
        )
        return keys and f"alter table {self._quoted(table.name)}\n    {keys};"

    def _references(self, parent: NewTable) -> str:
        return f"references {self._quoted(parent.name)} ({self._quoted(parent.primary_key)})"

    def _quoted(self, name: str) -> str:
        return f"{self.quote}{name}{self.quote}"


class _Mysql(Dialect):
    def _type(self, type: ValueType, is_indexed: bool) -> str:
        if type.kind is Kind.DECIMAL and type.size + type.scale <= self.most_digits:
            scale = max(type.scale, 8)
            return f"decimal({max(type.size, 22) + scale},{scale})"
        if type.kind is Kind.TEXT and is_indexed and type.size <= _MYSQL_VARCHAR:
            return f"varchar({_MYSQL_VARCHAR})"
        return super()._type(type, is_indexed)

    def _index_parts(self, columns: list[NewColumn]) -> tuple[list[str], bool]:
        types = {
            self._quoted(column.name): self._type(column.type, True)
            for column in columns[:_MYSQL_INDEX_COLUMNS]
        }
        texts = [name for name, type in types.items() if type.startswith(("varchar", "longtext"))]
        share = _MYSQL_INDEX_CHARACTERS // max(1, len(texts))
        cut = [name for name in texts if share < _MYSQL_VARCHAR or types[name] == "longtext"]
        return [f"{name}({share})" if name in cut else name for name in types], not cut


_MYSQL_TYPES = {Kind.TEXT: "longtext", Kind.TIME: "time(6)", Kind.TIMESTAMP: "datetime(6)"}

DIALECTS = {
    "postgresql": Dialect("bigint generated by default as identity primary key", TYPE_NAMES, 1000),
    "sqlite": Dialect("integer primary key", TYPE_NAMES | {Kind.INTEGER: "integer"}, 15, alters=False),
    "mysql": _Mysql(
        "bigint not null auto_increment primary key",
        TYPE_NAMES | _MYSQL_TYPES | {Kind.TIMESTAMPTZ: "timestamp(6) null"},
        30,
        quote="`",
        options=" default charset = utf8mb4 collate = utf8mb4_bin",  # Codes may differ only in case.
    ),
}
