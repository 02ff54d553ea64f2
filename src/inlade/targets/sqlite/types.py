"""Turns a declared type into the kind of value that applications keep under it."""

import re
from enum import StrEnum

from inlade.model.tables import ColumnType, Kind


class Affinity(StrEnum):
    """How SQLite converts a value on its way into a column. Each is also a type name that has it."""

    INTEGER = "INTEGER"
    TEXT = "TEXT"
    BLOB = "BLOB"
    REAL = "REAL"
    NUMERIC = "NUMERIC"


# For types of INTEGER or NUMERIC affinity, which says little: the first that matches the whole name.
_KINDS = (
    (r"(.* )?(U|TINY|SMALL|MEDIUM|BIG)?(INT(EGER)?\d*|SERIAL)([ _].*)?|LONG", Kind.INTEGER),
    (r"(UNSIGNED )?(DECIMAL|DEC|NUMERIC|NUMBER|NUM|(SMALL)?MONEY)( UNSIGNED)?", Kind.DECIMAL),
    (r"BOOL(EAN)?|BIT", Kind.BOOLEAN),
    (r"DATE", Kind.DATE),
    (r"TIME( WITHOUT TIME ZONE)?", Kind.TIME),
    (r"TIMESTAMPTZ|DATETIMEOFFSET|(TIMESTAMP|DATETIME) WITH TIME ?ZONE", Kind.TIMESTAMPTZ),
    (r"(TIMESTAMP|(SMALL)?DATETIME2?)( WITHOUT TIME ?ZONE)?", Kind.TIMESTAMP),
    (r"INTERVAL", Kind.INTERVAL),
    (r"UUID|GUID|UNIQUEIDENTIFIER", Kind.UUID),
    (r"JSONB?", Kind.JSON),
    (r"(VAR)?BINARY|BYTEA", Kind.BYTES),
)
_SIZES = re.compile(r"\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)")


def affinity(declared: str, strict: bool) -> Affinity:
    """SQLite's own rules, in its order."""
    name = declared.upper()
    if "INT" in name:
        return Affinity.INTEGER
    if any(part in name for part in ("CHAR", "CLOB", "TEXT")):
        return Affinity.TEXT
    if not name or "BLOB" in name or (strict and name == "ANY"):
        return Affinity.BLOB
    if any(part in name for part in ("REAL", "FLOA", "DOUB")):
        return Affinity.REAL
    return Affinity.NUMERIC


def column_type(declared: str, strict: bool) -> ColumnType:
    name = " ".join(re.sub(r"\(.*\)", " ", declared).upper().split())
    sizes = _SIZES.search(declared)
    size = (int(sizes[1]) or None) if sizes else None
    match affinity(declared, strict):
        case Affinity.TEXT:
            return ColumnType(Kind.TEXT, declared, length=size if "CHAR" in name else None)
        case Affinity.BLOB:
            kind = Kind.BYTES if "BLOB" in name else Kind.TEXT
            return ColumnType(kind, declared or "ANY", holds_numbers=kind is Kind.TEXT)
        case Affinity.REAL:
            return ColumnType(Kind.FLOAT, declared, has_nan=False)
    kind = next((kind for pattern, kind in _KINDS if re.fullmatch(pattern, name)), Kind.TEXT)
    if kind is Kind.DECIMAL:
        scale = int(sizes[2] or 0) if sizes and size else None
        return ColumnType(kind, declared, precision=size, scale=scale, held_as_float=True, has_nan=False)
    # Only these two kinds have values that look like numbers without being meant as numbers.
    is_text = kind in (Kind.TEXT, Kind.JSON)
    return ColumnType(kind, declared, holds_numbers=is_text, respelled=is_text)
