"""Describes a target table: its columns, types, keys and constraints, as its database reports them."""

import re
from dataclasses import field
from enum import Enum, IntEnum, StrEnum
from functools import cached_property

from inlade.errors import OptionError
from inlade.model.frozen import frozen
from inlade.model.safe_text import shown

UUID = re.compile("(?i)[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_NAME_PART = r'"(?:[^"]|"")+"|[^."]+'


class Field(IntEnum):
    """The parts of a timestamp, from left to right."""

    DAY = 1
    MINUTE = 2
    SECOND = 3
    FRACTION = 4


class Epoch(Enum):
    """A way to store a time as a number."""

    SECONDS = (10**6, 1, 0)
    MILLISECONDS = (1000, 1000, 0)
    JULIAN_DAYS = (86_400 * 10**6, 1000, 210_866_760_000 * 10**6)

    def __init__(self, unit: int, tick: int, start: int) -> None:
        """All three values are in microseconds."""
        self.unit = unit
        self.tick = tick  # its resolution
        self.start = start  # how long before 1970 the count starts

    @classmethod
    def _missing_(cls, value: object) -> "Epoch | None":
        """JSON gives the tuple back as a list."""
        return next((member for member in cls if list(member.value) == value), None)


# As milliseconds, smaller numbers are within three years of 1970. As seconds, larger ones are after 5000.
LEAST_MILLISECONDS = 10**11


@frozen
class TimeStyle:
    """How a column spells its times, in a database that has no such type and compares them as text."""

    shortest: Field = Field.SECOND  # the last field that is written even if it is zero
    digits: int | None = 6  # of a fraction of a second; None for as few as the value needs
    separator: str = " "  # between the date and the time
    suffix: str = ""  # how UTC is written, such as Z
    epoch: Epoch | None = None
    utc: bool = False  # the values are instants, even if the declared type has no zone
    has_offsets: bool = False  # some values are in other zones, so a time without one could be in any
    unreadable: str | None = None  # a stored value, if none of them is in a known spelling


@frozen
class UuidStyle:
    """How a column spells its UUIDs, in a database that has no such type."""

    hyphens: bool = True
    upper: bool = False
    binary: bool = False
    keeps_hex: bool = False  # 32 hex digits stay as they are, since the column may be for other text


class Kind(StrEnum):
    """The families of column types. `inlade.model.values` gives the text form of each."""

    INTEGER = "integer"
    DECIMAL = "decimal"
    FLOAT = "float"
    TEXT = "text"
    BOOLEAN = "boolean"
    DATE = "date"
    TIME = "time"
    TIMESTAMP = "timestamp"
    TIMESTAMPTZ = "timestamptz"
    INTERVAL = "interval"
    UUID = "uuid"
    JSON = "json"
    ENUM = "enum"
    ARRAY = "array"
    BYTES = "bytes"
    OTHER = "other"


class Equality(StrEnum):
    """The rule by which the database treats two texts as the same key."""

    EXACT = "exact"
    ASCII_CASE = "ascii_case"
    ANY_CASE = "any_case"
    TRAILING_SPACES = "trailing_spaces"
    COLLATION = "collation"  # only the database can tell


@frozen
class Folding:
    """An equality that the server works out, such as that of a unique index on `lower(code)`."""

    function: str = ""  # lower or upper
    collation: str | None = None  # as SQL: the one whose case rules the function follows
    compared_by: str | None = None  # as SQL: a collation that takes different results as equal


KeyEquality = Equality | Folding


class Structure(StrEnum):
    """The types of kind OTHER whose parts are cast in the same way as columns."""

    RANGE = "range"
    MULTIRANGE = "multirange"
    COMPOSITE = "composite"
    ZONED_TIME = "zoned time"


@frozen
class ColumnType:
    kind: Kind
    name: str  # as the database spells it
    bits: int = 64  # of an integer or float
    unsigned: bool = False  # of an integer
    length: int | None = None  # most characters of a text
    padded: bool = False  # char(n): trailing spaces are no part of the value
    precision: int | None = None  # most digits of a decimal
    scale: int | None = None  # most digits after the point, of a decimal or of seconds
    held_as_float: bool = False  # a decimal that the database keeps as a 64-bit integer or float
    holds_numbers: bool = False  # a text or JSON column in which the database may keep 42 as a number
    has_nan: bool = True
    labels: tuple[str, ...] = ()  # of an enum
    element: "ColumnType | None" = None  # of an array
    structure: Structure | None = None
    parts: "tuple[tuple[str, ColumnType], ...]" = ()  # a composite's named fields, or a range's bound
    respelled: bool = False  # the database has the last word: see `Target.respell`
    takes_integers: bool = False  # a boolean that is an integer of `bits` underneath, as tinyint(1) is
    # How SQLite's rows spell its values. It follows the data, so it is no part of the definition.
    style: TimeStyle | UuidStyle | None = field(default=None, compare=False)


@frozen
class Column:
    name: str
    type: ColumnType
    nullable: bool = True
    has_default: bool = False
    constant_default: str | None = None  # the default's text, where it is a plain literal
    generated_id: bool = False  # identity, serial, rowid, or a primary key with a computed default
    sequence_max: int | None = None  # where its sequence ends before its type does
    computed: bool = False  # GENERATED ALWAYS AS (...): never written
    follows_updates: bool = False  # ON UPDATE CURRENT_TIMESTAMP
    equality: KeyEquality = Equality.EXACT
    collation: str | None = None  # as SQL, where it is not the database's default


@frozen
class TableName:
    name: str
    schema: str | None = None

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


Place = tuple[str, TableName]  # a database, and a table in it


@frozen
class UniqueKey:
    """A primary key, unique constraint or unique index that covers every row."""

    columns: tuple[str, ...]
    equalities: tuple[KeyEquality, ...]  # the index's own, which may differ from the columns'
    primary: bool = False
    nulls_equal: bool = False


@frozen
class ForeignKey:
    child: TableName
    columns: tuple[str, ...]
    parent: TableName
    parent_columns: tuple[str, ...]
    on_delete: str = "no action"  # or restrict, cascade, set null, set default
    on_update: str = "no action"
    exact: bool = True  # each child needs a parent with equal values: false for NOT ENFORCED and PERIOD
    # Where it refers to only some partitions of the parent: how their rows' handles start, in hex.
    handle_prefixes: tuple[str, ...] = ()

    def cascades(self, is_update: bool) -> bool:
        """Whether an update, or else a delete, of a parent changes its children."""
        return (self.on_update if is_update else self.on_delete) not in ("no action", "restrict")


@frozen
class Inheritor:
    """A table whose rows are also read, updated and deleted through the table that it inherits from."""

    name: TableName
    handle_prefix: str  # how its rows' handles start, in hex


@frozen
class Check:
    name: str  # the constraint's name, or its SQL where it has none
    sql: str
    columns: tuple[str, ...]


@frozen
class PartialKey:
    """A unique index that covers only the rows which meet a condition."""

    key: UniqueKey
    condition: Check


@frozen
class Table:
    name: TableName  # in the database's own spelling, so that names of one table are equal
    columns: tuple[Column, ...]
    unique_keys: tuple[UniqueKey, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    referenced_by: tuple[ForeignKey, ...] = ()
    checks: tuple[Check, ...] = ()
    indexes: tuple[tuple[str, ...], ...] = ()  # the columns of every index, unique ones included
    has_triggers: bool = False
    triggers_fill_rows: bool = False  # a trigger may supply a value before NOT NULL is checked
    created_by_inlade: bool = False
    has_stated_key: bool = False  # Inlade created it, and is known not to have guessed its key
    inheritors: tuple[Inheritor, ...] = ()
    partition_columns: tuple[str, ...] = ()  # an update of them may move a row to another partition
    hides_rows: bool = False  # row security may keep some rows from this role
    hidden_columns: tuple[str, ...] = ()  # that the user has no grant on, so that `columns` lacks them
    partial_keys: tuple[PartialKey, ...] = ()
    encoding: str | None = None  # where it lacks some characters: `Target.respell` tells which texts fit

    def column(self, name: str) -> Column:
        return self.columns[self.position(name)]

    def position(self, column_name: str) -> int:
        return self._positions[column_name]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {column.name: place for place, column in enumerate(self.columns)}

    @property
    def primary_key(self) -> tuple[str, ...]:
        return next((key.columns for key in self.unique_keys if key.primary), ())

    @property
    def lock_key(self) -> tuple[str, ...]:
        """The key in whose order rows are locked: the primary key, or else a unique one without NULLs."""
        mandatory = {column.name for column in self.stored_columns if not column.nullable}
        others = (key.columns for key in self.unique_keys if set(key.columns) <= mandatory)
        return self.primary_key or next(others, ())

    @property
    def stored_columns(self) -> tuple[Column, ...]:
        """The columns that make up a whole row: all that can be written."""
        return tuple(column for column in self.columns if not column.computed)


def name_parts(text: str, option: str, form: str, fewest: int) -> list[str]:
    """Split a dotted name into `fewest` parts, or one more if it includes a schema."""
    name = text.strip()
    parts = re.findall(_NAME_PART, name)
    if ".".join(parts) != name or len(parts) not in (fewest, fewest + 1) or "://" in name:
        raise OptionError(option, f"takes {form}, not {shown(name)}. A name with a dot needs double quotes.")
    return [part[1:-1].replace('""', '"') if part.startswith('"') else part for part in parts]


def parse_table_name(text: str, option: str = "table") -> TableName:
    return TableName(*reversed(name_parts(text, option, "[SCHEMA.]TABLE", 1)))
