"""Encodes values: as one packed text for each row from the server, and as VALUES lists to it."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import TargetError
from inlade.model.arrays import concat, is_kept, whole
from inlade.model.tables import Column, Kind
from inlade.model.values import FOREIGN, MARKER
from inlade.targets.mysql.catalog import base_of

# UTF-8 has neither of these bytes, so nothing needs escaping.
_SEPARATOR, _NULL = b"\xff", b"\xfe"
_RAW = FOREIGN + "t"  # before a stored text that starts as a marker does
_ZERO_TIME = "0000-00-00 00:00:00"
_FRACTIONS = (Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMPTZ)
_NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT, Kind.BOOLEAN)


def text_sql(column: Column, value: str) -> str:
    kind, name = column.type.kind, column.type.name
    if kind is Kind.TIMESTAMPTZ:
        return f"unix_timestamp({value})"  # the same in any zone
    if kind is Kind.BYTES:
        return f"hex({value})"
    if kind is Kind.FLOAT:
        return f"{value} + 0e0" if "(" not in name else value  # a float alone is shown with six digits
    if kind in _NUMBERS:
        return f"{value} + 0" if "zerofill" in name or base_of(name) in ("bit", "year") else value
    is_narrow = column.collation and not column.collation.startswith("utf8")
    if is_narrow or kind in (Kind.UUID, Kind.OTHER) or name == "json":
        return f"convert({value} using utf8mb4)"
    return value


def packed_sql(texts: Sequence[str]) -> str:
    cells = ", ".join(f"ifnull(cast({text} as binary), x'{_NULL.hex()}')" for text in texts)
    return f"concat_ws(x'{_SEPARATOR.hex()}', {cells})"


def hash_sql(value: str, digits: int = 32) -> str:
    """SQL for a digest. It uses SHA-2, as MySQL has no MD5 from 9.6 on."""
    return f"left(sha2({value}, 256), {digits})"


def unpack(rows: Sequence[bytes | None], width: int) -> list[pa.Array]:
    if None in rows:
        raise TargetError("A stored row is larger than the server's max_allowed_packet. Raise that.")
    if not rows:
        return [pa.nulls(0, pa.string())] * width
    joined = pa.array([_SEPARATOR.join(rows)], pa.large_binary())  # type: ignore[arg-type]
    cells = pc.split_pattern(joined, _SEPARATOR).flatten()
    if len(cells) != len(rows) * width:
        raise TargetError("The table holds text that is not valid in its column's character set.")
    columns = (cells.take(pa.arange(at, len(cells), width)) for at in range(width))
    return [pc.if_else(pc.equal(column, _NULL), None, column).cast(pa.string()) for column in columns]


def as_text_form(column: Column, texts: pa.Array) -> pa.Array:
    """Convert what `text_sql` selects to Inlade's text form."""
    kind = column.type.kind
    if kind is Kind.TIMESTAMPTZ:
        micros = pc.multiply(texts.cast(pa.decimal128(18, 6)), pa.scalar(10**6, pa.decimal128(7)))
        stamps = _without_zeros(micros.cast(pa.int64()).cast(pa.timestamp("us")).cast(pa.string()))
        return pc.if_else(pc.equal(stamps, "1970-01-01 00:00:00"), _ZERO_TIME, concat(stamps, "+00"))
    if kind in _FRACTIONS and column.type.scale:
        return _without_zeros(texts)
    if kind is Kind.BYTES:
        return concat("\\x", pc.ascii_lower(texts))
    if kind is Kind.BOOLEAN:
        return _renamed(texts, {"0": "false", "1": "true"})
    if kind is Kind.FLOAT and column.type.bits == 32:
        return texts.cast(pa.float64()).cast(pa.float32()).cast(pa.string())
    if kind is Kind.TEXT and (marked := pc.starts_with(texts, MARKER)).true_count:
        return pc.if_else(marked, concat(_RAW, texts), texts)
    return texts


def epochs(texts: pa.Array) -> pa.Array:
    """Seconds from 1970, with their fraction, for times with a zone."""
    stamps = _renamed(texts, {_ZERO_TIME: "1970-01-01 00:00:00+00"}).cast(pa.timestamp("us", "UTC"))
    micros = pc.ascii_lpad(stamps.cast(pa.int64()).cast(pa.string()), 7, "0")
    return pc.binary_replace_slice(micros, -6, -6, ".")


def literals(column: Column, cells: pa.Array | pa.ChunkedArray, keep: str = "default") -> pa.Array:
    """The SQL of each cell. A time with a zone is for a session in UTC."""
    cells = whole(cells)
    kept, kind = is_kept(cells), column.type.kind
    texts = pc.if_else(kept, None, cells) if kept.true_count else cells
    if kind is Kind.BOOLEAN:
        texts = _renamed(texts, {"false": "0", "true": "1"})
    elif kind is Kind.TIMESTAMPTZ:
        texts = pc.replace_substring(texts, "+00", "")
    elif kind is Kind.TEXT:
        texts = pc.if_else(pc.starts_with(texts, _RAW), pc.utf8_slice_codeunits(texts, len(_RAW)), texts)
    if kind is Kind.BYTES and not pc.match_substring_regex(texts, r"^\\x[0-9a-f]*$").false_count:
        written = concat("x'", pc.utf8_slice_codeunits(texts, 2), "'")
    else:
        written = quoted_texts(texts)
    if kind in (Kind.INTEGER, Kind.BOOLEAN):  # in quotes, a bit or a year would mean something else
        written = pc.if_else(pc.ascii_is_decimal(texts), texts, written)
    written = written.fill_null("null")
    return pc.if_else(kept, keep, written) if kept.true_count else written


def quoted_texts(texts: pa.Array) -> pa.Array:
    return concat("'", pc.replace_substring(pc.replace_substring(texts, "\\", "\\\\"), "'", "''"), "'")


def value_lists(columns: Sequence[pa.Array], most_bytes: int) -> Iterator[tuple[int, bytes]]:
    """The rows as VALUES lists of about `most_bytes` at most, each with its number of rows."""
    rows = concat("(", pc.binary_join_element_wise(*columns, ","), ")")
    pieces = [rows]
    while pieces:
        piece = pieces.pop()
        if len(piece) > 1 and pc.sum(pc.binary_length(piece)).as_py() + len(piece) > most_bytes:
            pieces += [piece[len(piece) // 2 :], piece[: len(piece) // 2]]
        elif len(piece):
            one_list = pa.ListArray.from_arrays([0, len(piece)], piece)
            yield len(piece), pc.binary_join(one_list, ",")[0].as_buffer().to_pybytes()


def _renamed(texts: pa.Array, names: dict[str, str]) -> pa.Array:
    for old, new in names.items():
        texts = pc.if_else(pc.equal(texts, old), new, texts)
    return texts


def _without_zeros(texts: pa.Array) -> pa.Array:
    return pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")
