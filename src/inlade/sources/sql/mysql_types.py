"""Says how a source selects, decodes and compares each type of MySQL and MariaDB."""

from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from pymysql.constants import FIELD_TYPE

from inlade.model.tables import ColumnType, Kind
from inlade.sources.sql import cursors
from inlade.sources.sql.results import DATETIMES, NUMBERS, SourceColumn

# By information_schema's name.
_KINDS = {
    **dict.fromkeys(("tinyint", "smallint", "mediumint", "int", "bigint", "year", "bit"), Kind.INTEGER),
    **dict.fromkeys(("char", "varchar", "tinytext", "text", "mediumtext", "longtext", "set"), Kind.TEXT),
    **dict.fromkeys(("binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob"), Kind.BYTES),
    **dict.fromkeys(("float", "double"), Kind.FLOAT),
    "decimal": Kind.DECIMAL,
    "date": Kind.DATE,
    "datetime": Kind.TIMESTAMP,
    "timestamp": Kind.TIMESTAMPTZ,
    "time": Kind.TIME,
    "enum": Kind.ENUM,
    "json": Kind.JSON,
    "uuid": Kind.UUID,
}


def _or_text(parse: Callable[[str], object]) -> Callable[[str], object]:
    def decode(text: str) -> object:
        try:
            return parse(text)
        except ValueError:  # such as 0000-00-00 or 2027-02-30
            return text

    return decode


_INTEGERS = (FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG)

# By a result's type code. What has no decoder arrives as text, or as bytes if it has no character set.
_SENT: dict[int, tuple[str, Callable[[str], object] | None]] = {
    **dict.fromkeys((*_INTEGERS, FIELD_TYPE.YEAR), ("int", int)),
    **dict.fromkeys((FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL), ("decimal", Decimal)),
    FIELD_TYPE.FLOAT: ("float", float),
    FIELD_TYPE.DOUBLE: ("double", float),
    FIELD_TYPE.DATE: ("date", _or_text(date.fromisoformat)),
    FIELD_TYPE.DATETIME: ("datetime", _or_text(datetime.fromisoformat)),
    FIELD_TYPE.TIMESTAMP: (
        "timestamp",
        _or_text(lambda text: datetime.fromisoformat(text).replace(tzinfo=UTC)),
    ),
    FIELD_TYPE.TIME: ("time", None),
    FIELD_TYPE.BIT: ("bit", None),
    FIELD_TYPE.JSON: ("json", None),
}
DECODERS: dict[Any, Any] = {code: decode for code, (_, decode) in _SENT.items() if decode}


def declared_type(family: str, name: str, precision: int | None, scale: int | None) -> ColumnType:
    if (family == "bigint" and "unsigned" in name) or name == "bit(64)":
        return ColumnType(Kind.DECIMAL, name, precision=20, scale=0)
    if family == "decimal":
        return ColumnType(Kind.DECIMAL, name, precision=precision, scale=scale)
    return ColumnType(_KINDS.get(family, Kind.OTHER), name, bits=32 if family == "float" else 64)


def result_type(code: int) -> ColumnType:
    """The type of a query's column, of which only the family is known."""
    family = _SENT.get(code, ("", None))[0]
    name = family if family in ("float", "bit") else ""
    return ColumnType(_KINDS.get(family, Kind.TEXT), name, bits=32 if family == "float" else 64)


def sent_as(declared: ColumnType, value: str) -> str:
    if declared.name.startswith(("float", "double")):
        return f"{value} * 1e0"  # a FLOAT is sent with six digits
    if declared.name.startswith("bit"):
        value = f"cast({value} as unsigned)"  # or it is sent now as bytes, now as digits
    if declared.kind is Kind.DECIMAL and declared.name.startswith(("bigint", "bit")):
        return f"cast({value} as decimal(20, 0))"
    return value


def since(cursor: SourceColumn, column: str, value: str) -> str:
    """The condition for rows at or after `value`.

    Its literal has the column's type, as MySQL would compare text with numbers as floats.
    """
    assert cursor.type
    declared = cursor.type
    number, timestamp = cursors.parse_number(value), cursors.parse_timestamp(value)
    if declared.kind is Kind.FLOAT and number is not None:
        least = float(number) - abs(float(number)) * float(cursors.FLOAT32_ERROR) * (declared.bits == 32)
        test = f"{column} * 1e0 >= {least:.17e}"
    elif declared.kind in NUMBERS and number is not None:
        # Beside a YEAR, 69 would mean 2069.
        test = f"{column}{' + 0' * declared.name.startswith('year')} >= {number:f}"
    elif declared.kind in DATETIMES and timestamp:
        start = (
            timestamp.start.date().isoformat()
            if declared.kind is Kind.DATE
            else timestamp.start.isoformat(" ")
        )
        # A zero date counts as NULL. MySQL finds none below a bound that the type cannot hold.
        earliest = "1970-01-01 00:00:01" if declared.kind is Kind.TIMESTAMPTZ else "1000-01-01"
        test = f"{column} >= '{start}' or {column} < '{earliest}'"
    elif declared.kind in (*NUMBERS, *DATETIMES):
        raise cursors.incomparable(value, cursor.name, declared.name)
    elif (data := cursors.parse_binary(value)) is not None:
        test = f"cast({column} as binary) >= x'{data.hex()}'"
    elif declared.kind is Kind.BYTES:
        raise cursors.incomparable(value, cursor.name, declared.name)
    else:
        # The watermark is the highest by its bytes, and the collation may have another order: either will do.
        bound, shape = cursors.text_bound(value)
        text, literal = f"convert({column} using utf8mb4)", f"x'{bound.encode().hex()}'"
        test = f"cast({text} as binary) >= {literal} or {text} not like '{shape}'"
        if declared.kind is Kind.TEXT and bound.isascii():  # which every character set can hold
            test += f" or {column} >= _utf8mb4 {literal}"
    return f"{column} is null or {test}"
