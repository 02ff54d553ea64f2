"""The form in which each DuckDB type is read, so that nothing of a value is lost on its way to Arrow."""

import re

from inlade.model.tables import ColumnType, Kind

_TEXT = "{}::VARCHAR"

# By the type's name without its arguments. Arrow has no room for 128-bit integers or a time's zone, and
# infinity has one count only in microseconds.
_FORMS = {
    "BOOLEAN": (Kind.BOOLEAN, "{}"),
    **dict.fromkeys(("SMALLINT", "INTEGER", "BIGINT"), (Kind.INTEGER, "{}")),
    **dict.fromkeys(("TINYINT", "UTINYINT"), (Kind.INTEGER, "{}::SMALLINT")),
    **dict.fromkeys(("USMALLINT", "UINTEGER"), (Kind.INTEGER, "{}::BIGINT")),
    "UBIGINT": (Kind.DECIMAL, "{}::DECIMAL(20, 0)"),
    **dict.fromkeys(("HUGEINT", "UHUGEINT", "BIGNUM", "VARINT"), (Kind.DECIMAL, _TEXT)),
    "DECIMAL": (Kind.DECIMAL, "{}"),
    **dict.fromkeys(("FLOAT", "DOUBLE"), (Kind.FLOAT, "{}")),
    "DATE": (Kind.DATE, "{}"),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS"), (Kind.TIMESTAMP, "{}::TIMESTAMP")),
    "TIMESTAMP_NS": (Kind.TIMESTAMP, _TEXT),
    "TIMESTAMP WITH TIME ZONE": (Kind.TIMESTAMPTZ, "{}"),
    "TIMESTAMPTZ_NS": (Kind.TIMESTAMPTZ, _TEXT),
    **dict.fromkeys(("TIME", "TIME_NS"), (Kind.TIME, _TEXT)),
    "INTERVAL": (Kind.INTERVAL, _TEXT),
    "BLOB": (Kind.BYTES, "{}"),
    "VARCHAR": (Kind.TEXT, _TEXT),
    "UUID": (Kind.UUID, _TEXT),
    "ENUM": (Kind.ENUM, _TEXT),
    "JSON": (Kind.JSON, _TEXT),
    "VARIANT": (Kind.JSON, "{}::JSON::VARCHAR"),
}
_NESTED = re.compile(r"(?s)(?:STRUCT|MAP|UNION|TUPLE)\b.*|.*\]")


def column_type(name: str) -> ColumnType:
    return ColumnType(Kind.JSON if _NESTED.fullmatch(name) else _form(name)[0], name)


def sent_as(of: ColumnType, value: str) -> str:
    if not _NESTED.fullmatch(of.name):
        return _form(of.name)[1].format(value)
    # to_json would read the numbers of a JSON or VARIANT member as floats, so that becomes a string.
    name = of.name
    for member, plainer in (("VARIANT", "JSON"), ("JSON", "VARCHAR")):
        if (changed := _with_members(name, member, plainer)) != name:
            name, value = changed, f"{value}::{changed}"
    return f"to_json({value})::VARCHAR"


def _with_members(name: str, old: str, new: str) -> str:
    return re.sub(rf"""("[^"]*"|'[^']*')|\b{old}(?=[,)\[])""", lambda found: found[1] or new, name)


def _form(name: str) -> tuple[Kind, str]:
    return _FORMS.get(name.partition("(")[0], (Kind.OTHER, _TEXT))
