"""Maps SQLite's declared types to kinds, and converts its values to and from text forms without loss.

A stored value that plain text would not restore is spelt FOREIGN, a tag, and its text: `i` for an integer,
`r` for a real, `t` for a text, `b` for a blob in hex, and `x` for a text in hex, where it holds a NUL or is
not UTF-8.
"""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from enum import StrEnum

import pyarrow as pa
import pyarrow.compute as pc

from inlade.model import arrays
from inlade.model.frozen import frozen
from inlade.model.tables import Column, ColumnType, Kind
from inlade.model.values import FOREIGN, MARKER
from inlade.targets.protocol import RowRefusedError

Stored = int | float | str | bytes | None

# Kinds that are stored as text, which applications spell in several ways.
MANY_SPELLINGS = frozenset(
    {Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMPTZ, Kind.INTERVAL, Kind.UUID, Kind.JSON}
)
TEXTUAL = MANY_SPELLINGS | {Kind.TEXT}

# The texts that a column of numeric affinity turns into numbers.
_NUMBER = re.compile(r"^[ \t-\r]*[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?[ \t-\r]*$")
_NUL_OR_NOT_UTF8 = re.compile("[\0\udc80-\udcff]")
_BOOLEANS = {"false": 0, "true": 1}
_INT64 = range(-(2**63), 2**63)
_DIGITS_THAT_ANY_FLOAT_HOLDS = 15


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
    """Apply SQLite's own rules for a declared type, in its order."""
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


class RawText(bytes):
    """The bytes of a text that cannot be bound as `str`."""


@frozen
class BoundColumn:
    """One column of a write, ready for the driver."""

    values: Sequence[Stored]
    as_stored: pa.Array | None = None  # what a fetch would give, where that is known without one
    raw_texts: Sequence[int] = ()  # the positions of the RawText values
    is_uniform: bool = False  # all values are the same

    @classmethod
    def of(cls, values: Sequence[Stored]) -> "BoundColumn":
        return cls(values, raw_texts=[at for at, value in enumerate(values) if isinstance(value, RawText)])


def as_number(text: str) -> int | float | None:
    """The number that numeric affinity makes of a text, if any."""
    if not _NUMBER.match(text):
        return None
    if len(text) < 100 and text.strip().lstrip("+-").isdigit() and int(text) in _INT64:
        return int(text)
    real = float(text)
    return int(real) if real.is_integer() and abs(real) < 2**63 else real


def spell(value: Stored, type: ColumnType) -> str | None:
    """The text of a stored value, from which `parse` gets that very value back."""
    if value is None:
        return None
    if isinstance(value, float):
        return _spell_real(value, type)
    if isinstance(value, int):
        if type.kind in (Kind.INTEGER, Kind.DECIMAL) or type.respelled:
            return str(value)
        if type.kind is Kind.BOOLEAN and value in (0, 1):
            return "true" if value else "false"
        return f"{FOREIGN}i{value}"
    if isinstance(value, bytes):
        return ("\\x" if type.kind is Kind.BYTES else FOREIGN + "b") + value.hex()
    if _NUL_OR_NOT_UTF8.search(value):
        return f"{FOREIGN}x{value.encode(errors='surrogateescape').hex()}"
    if type.kind not in TEXTUAL or (type.kind is Kind.TIMESTAMPTZ and value.endswith("+00")):
        return f"{FOREIGN}t{value}"
    return value


def _spell_real(value: float, type: ColumnType) -> str:
    text = repr(value)
    if math.isinf(value):
        text = text.replace("inf", "Infinity")
        return text if type.kind is Kind.FLOAT else f"{FOREIGN}r{text}"
    if type.kind is Kind.DECIMAL:
        return format(Decimal(text), "f") if "e" in text else text
    return text if type.kind is Kind.FLOAT or type.respelled else f"{FOREIGN}r{text}"


def parse(text: str | None, type: ColumnType) -> Stored:
    """The value to store for a text. Raises ValueError, with the reason, if it would not be exact."""
    if text is None:
        return None
    if text.startswith(MARKER):
        return _parse_foreign(text)
    match type.kind:
        case Kind.FLOAT:
            real = float(text)
            if math.isnan(real):
                raise ValueError("SQLite cannot store NaN")
            return real
        case Kind.DECIMAL:
            return _parse_decimal(text, type)
        case Kind.INTEGER:
            if int(text) not in _INT64:
                raise ValueError(f"{text} does not fit in 64 bits")
            return int(text)
        case Kind.BOOLEAN:
            if text not in _BOOLEANS:
                raise ValueError(f"{text!r} is neither true nor false")
            return _BOOLEANS[text]
        case Kind.BYTES:
            return bytes.fromhex(text.removeprefix("\\x"))
        case Kind.TIMESTAMPTZ if text.endswith("+00"):
            return text + ":00"
    number = as_number(text) if _has_numeric_affinity(type) else None
    if number is None:
        return text
    if spell(number, type) == text or (type.kind is Kind.JSON and _same_number(number, text)):
        return number
    raise ValueError(
        f"SQLite would store {text!r} as the number {number}, because the column is declared "
        f"{type.name}; a column declared TEXT would keep it"
    )


def _has_numeric_affinity(type: ColumnType) -> bool:
    return type.respelled or type.kind in MANY_SPELLINGS


def _same_number(number: float, text: str) -> bool:
    try:
        return math.isfinite(number) and Decimal(repr(number)) == Decimal(text)
    except ArithmeticError:  # an exponent beyond Decimal's
        return False


def _parse_decimal(text: str, type: ColumnType) -> int | float:
    if len(text) <= _DIGITS_THAT_ANY_FLOAT_HOLDS and text[-1:].isdigit():
        return float(text)  # affinity makes an integer of a whole one
    number = as_number(text.rstrip("0").rstrip(".") if "." in text else text)
    if number is None or not _same_number(number, text):
        raise ValueError(f"SQLite keeps {type.name} as a 64-bit number, which cannot hold {text} exactly")
    return number


def _parse_foreign(text: str) -> Stored:
    tagged = text.removeprefix(FOREIGN)
    match tagged[:1], tagged[1:]:
        case "i", digits:
            return int(digits)
        case "r", digits:
            return float(digits)
        case "t", characters:
            return characters
        case "b", digits:
            return bytes.fromhex(digits)
        case "x", digits:
            try:
                return bytes.fromhex(digits).decode()
            except UnicodeDecodeError:
                return RawText.fromhex(digits)
    raise ValueError(f"{text!r} is no value that can be stored")


def bind(column: Column, texts: pa.Array) -> BoundColumn:
    """Parse a whole column, in Arrow where its values allow that."""
    if len(texts) > 1 and texts[0] == texts[-1] and texts[1:].equals(texts[:-1]):
        one = bind(column, texts[:1])
        if not one.raw_texts:
            as_stored = None if one.as_stored is None else pa.repeat(one.as_stored[0], len(texts))
            return BoundColumn([*one.values] * len(texts), as_stored, is_uniform=True)
    if plain := _bind_plain(column.type, texts):
        return plain
    try:
        return BoundColumn.of([parse(text, column.type) for text in texts.to_pylist()])
    except ValueError as error:
        raise RowRefusedError(str(error), column.name) from None


def _bind_plain(type: ColumnType, texts: pa.Array) -> BoundColumn | None:
    if type.kind is Kind.INTEGER:
        try:
            numbers = texts.cast(pa.int64())
        except pa.ArrowInvalid:
            return None
        return BoundColumn(numbers.to_pylist(), numbers.cast(pa.string()))
    if type.kind is Kind.BOOLEAN:
        numbers = pc.index_in(texts, arrays.strings(list(_BOOLEANS)))
        return BoundColumn(numbers.to_pylist(), texts) if numbers.null_count == texts.null_count else None
    if (
        type.kind in MANY_SPELLINGS
        and not type.respelled
        and pc.all(pc.starts_with(texts, FOREIGN + "i")).as_py()
    ):
        return BoundColumn(
            pc.utf8_slice_codeunits(texts, len(FOREIGN) + 1).cast(pa.int64()).to_pylist(), texts
        )
    if type.kind not in TEXTUAL or arrays.any_true(pc.starts_with(texts, MARKER)):
        return None
    if _has_numeric_affinity(type) and arrays.any_true(pc.match_substring_regex(texts, _NUMBER.pattern)):
        return None
    if type.kind is Kind.TIMESTAMPTZ:
        texts = pc.if_else(pc.ends_with(texts, "+00"), arrays.concat(texts, ":00"), texts)
    return BoundColumn(texts.to_pylist(), texts)


def respell(type: ColumnType, texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """For each text, what a fetch gives once it is stored, or else why it cannot be stored."""
    if (plain := _bind_plain(type, texts)) is not None:
        return plain.as_stored, pa.nulls(len(texts), pa.string())
    spellings: list[str | None] = []
    reasons: list[str | None] = []
    for text in texts.to_pylist():
        try:
            spellings.append(text if text and text.startswith(MARKER) else spell(parse(text, type), type))
            reasons.append(None)
        except ValueError as error:
            spellings.append(None)
            reasons.append(str(error))
    return arrays.strings(spellings), arrays.strings(reasons)
