"""Casts whole arrays of numbers, text, UUIDs and bytes in their common spellings.

Each function gives null for a cell that it leaves to the parser, and never rejects one itself.
"""

import re

import pyarrow as pa
import pyarrow.compute as pc

from inlade.mapping.casts.numbers import decimal_mark, other_mark
from inlade.mapping.casts.spelling import GROUP_MARKS, Spelling
from inlade.model.arrays import content, integer, keep_where, string
from inlade.model.tables import ColumnType

_DOUBLE_DIGITS = 15  # a double gives back any number of this many digits
_REAL_CHARACTERS = 7  # a real gives back any whole number of seven digits, and any other of six
_DECIMAL128_DIGITS = 38


def matching(cells: pa.Array, pattern: str) -> pa.Array:
    return keep_where(pc.match_substring_regex(cells, f"^(?:{pattern})$"), cells)


def integers(cells: pa.Array, type: ColumnType, spelling: Spelling) -> pa.Array:
    if type.unsigned:
        cells = keep_where(pc.invert(pc.starts_with(cells, "-")), cells)
    data = content(cells)
    if b"," in data or b"." in data:
        cells = _with_plain_marks(cells, spelling)
        if b"." in content(cells):  # as pandas writes an integer column that has gaps
            cells = pc.if_else(pc.ends_with(cells, ".0"), pc.utf8_slice_codeunits(cells, 0, -2), cells)
    digits = pc.ascii_ltrim(cells, "-") if b"-" in data else cells
    fits = pc.ascii_is_decimal(digits)
    if digits is not cells:
        fits = pc.and_not(fits, pc.starts_with(cells, "--"))
    zero_first = pc.starts_with(digits, "0")
    if zero_first.true_count:
        fits = pc.and_not(fits, pc.and_(zero_first, pc.not_equal(cells, string("0"))))
    largest = str((1 << (type.bits - 1)) - 1)
    lengths = pc.binary_length(digits)
    if (pc.max(lengths).as_py() or 0) >= len(largest):
        as_long = pc.and_(pc.equal(lengths, integer(len(largest))), pc.less_equal(digits, string(largest)))
        fits = pc.and_(fits, pc.or_(pc.less(lengths, integer(len(largest))), as_long))
    return keep_where(fits, cells)


def decimals(cells: pa.Array, type: ColumnType, spelling: Spelling) -> pa.Array:
    cells = _with_plain_marks(cells, spelling)
    if type.held_as_float:
        cells = _no_longer_than(cells, _DOUBLE_DIGITS)
    if type.scale is None:
        fraction = r"\.\d{0,99}[1-9]" if type.held_as_float else r"\.\d{1,100}"
        cells = matching(cells, rf"(?:-?[1-9]\d{{0,99}}|0)(?:{fraction})?|-0\.\d{{0,99}}[1-9]")
        return cells if type.precision is None else _no_longer_than(cells, type.precision)
    whole = min(type.precision or _DECIMAL128_DIGITS, _DECIMAL128_DIGITS) - type.scale
    if type.scale < 0 or whole < 1:
        return pa.nulls(len(cells), pa.string())
    fraction = rf"(?:\.\d{{1,{type.scale}}})?" if type.scale else ""
    cells = matching(cells, rf"-?\d{{1,{whole}}}{fraction}")
    padded = cells.cast(pa.decimal128(_DECIMAL128_DIGITS, type.scale)).cast(pa.string())
    # Arrow writes 0.0000001 with an exponent.
    return keep_where(pc.invert(pc.match_substring(padded, "E")), padded) if type.scale > 6 else padded


def floats(cells: pa.Array, type: ColumnType, spelling: Spelling) -> pa.Array:
    cells = _with_plain_marks(cells, spelling)
    plain = rf"-?\d{{1,{_DOUBLE_DIGITS}}}(?:\.\d{{1,36}})?"
    if type.bits != 32:
        return matching(cells, rf"{plain}|-?\d(?:\.\d{{1,40}})?[eE](?:-\d\d?|\+?0?\d)")
    cells = matching(cells, plain)
    if (pc.max(pc.binary_length(cells)).as_py() or 0) <= _REAL_CHARACTERS:
        return cells
    if not spelling.rounding:
        cells = _no_longer_than(cells, _DOUBLE_DIGITS)
    reals = cells.cast(pa.float32())
    shortest = reals.cast(pa.string())
    if spelling.rounding:
        return shortest  # the pattern admits nothing that overflows a real, or that it takes for zero
    return keep_where(pc.equal(shortest.cast(pa.float64()), cells.cast(pa.float64())), cells)


def collapse_words(cells: pa.Array) -> pa.Array:
    """Replace all cells that are plainly no number by one word, which the parser rejects only once."""
    # A letter that no exponent, NaN or Infinity has, and no sign that would get a reason of its own.
    others = r"[0-9A-Za-z _.,:/+-]{0,50}"
    is_word = pc.match_substring_regex(cells, rf"^{others}[b-dghj-mo-su-xzB-DGHJ-MO-SU-XZ]{others}$")
    return pc.if_else(is_word, string("word"), cells) if is_word.true_count else cells


def texts(cells: pa.Array, type: ColumnType, spelling: Spelling) -> pa.Array:
    if b"\0" in content(cells):
        cells = keep_where(pc.invert(pc.match_substring(cells, "\0")), cells)
    if type.padded:
        cells = pc.ascii_rtrim(cells, " ")
    if type.length is not None and (pc.max(pc.binary_length(cells)).as_py() or 0) > type.length:
        cells = keep_where(pc.less_equal(pc.utf8_length(cells), integer(type.length)), cells)
    return cells


def uuids(cells: pa.Array, type: ColumnType, spelling: Spelling) -> pa.Array:
    cells = pc.ascii_lower(cells)
    hyphened = matching(cells, r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
    if hyphened.null_count == cells.null_count:
        return hyphened
    return pc.coalesce(hyphened, with_hyphens(matching(cells, "[0-9a-f]{32}")))


def with_hyphens(digits: pa.Array) -> pa.Array:
    for place in (20, 16, 12, 8):
        digits = pc.binary_replace_slice(digits, place, place, "-")
    return digits


def hex_bytes(cells: pa.Array, type: ColumnType, spelling: Spelling) -> pa.Array:
    return matching(cells, r"\\x(?:[0-9a-f][0-9a-f])*")


def _no_longer_than(cells: pa.Array, length: int) -> pa.Array:
    return keep_where(pc.less_equal(pc.binary_length(cells), integer(length)), cells)


def _with_plain_marks(cells: pa.Array, spelling: Spelling) -> pa.Array:
    """Remove grouping and use a decimal point. A cell that still has another mark is no plain number."""
    if spelling.doubted:
        ambiguous = pc.match_substring_regex(cells, rf"^-?[1-9]\d{{0,2}}[{spelling.doubted}]\d{{3}}$")
        cells = keep_where(pc.invert(ambiguous), cells)
    decimal = decimal_mark(spelling)
    if decimal is None:
        return cells
    group = other_mark(decimal) if spelling.thousands is None else GROUP_MARKS.get(spelling.thousands)
    data = content(cells)
    if group and group.encode() in data:
        grouped = rf"[1-9]\d{{0,2}}(?:{re.escape(group)}\d{{3}})+"
        cells = matching(cells, rf"-?(?:\d+|{grouped})(?:[{decimal}]\d+)?")
        cells = pc.replace_substring(cells, group, "")
    elif decimal == "," and b"." in data:
        cells = keep_where(pc.invert(pc.match_substring(cells, ".")), cells)
    return pc.replace_substring(cells, ",", ".") if decimal == "," else cells
