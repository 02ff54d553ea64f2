"""Finds what spreadsheets, exports and copying leave in cells: formulas, invisible marks and exponents."""

import pyarrow as pa
import pyarrow.compute as pc

from inlade.messages import Interface, advice, spell
from inlade.model.arrays import content, keep_where, rewrite_where, string, strings
from inlade.model.feeds import CellTypes

# Zero-width spaces, the soft hyphen, the byte order mark, and the marks of text direction.
# The joiners U+200C and U+200D are left alone, as they are part of how some scripts spell a word's end.
INVISIBLE = (
    "\u00ad\u061c\u180e\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e"
    "\u2060\u2061\u2062\u2063\u2064\u2066\u2067\u2068\u2069\ufeff"
)
_BLANKS = INVISIBLE + "".join(filter(str.isspace, map(chr, range(0x3001))))

_TEXT_FORMULA = r'^="(?:[^"]|"")*"$'

# Spreadsheets write twelve digits or more with an exponent, and fewer in a narrow column. They always
# write its plus sign, which codes such as 1E5 and 12E345 lack.
_SHORTENED = (
    r"^[1-9](?:[.,][0-9]+)?[eE]\+0?(?:1[1-9]|[23][0-9])$"
    r"|^[1-9][.,][0-9]{2,5}[1-9][eE]\+0{0,2}(?:[7-9]|10)$"
)
_SHORTENED_REASON = advice(
    "a long number, which a spreadsheet may have shortened; send it as text, or see {verbatim}"
)

_NULL_WORDS = (
    *("null", "(null)", "<null>", "\\n", "none", "nil", "nan", "nat", "na", "<na>", "n/a", "#n/a", "n.a."),
    *("-", "--", "\u2013", "\u2014", "?", "."),
)


def is_plain(cells: pa.Array) -> bool:
    """Whether the cells hold only visible ASCII and no formula, so that there is nothing to trim."""
    data = content(cells)
    codes = pa.Array.from_buffers(pa.uint8(), len(data), [None, pa.py_buffer(data)])
    least, most = pc.min_max(codes).as_py().values()
    return not data or (least > ord(" ") and most <= ord("~") and b"=" not in data)


def without_formulas(cells: pa.Array) -> pa.Array:
    """Unwrap and trim cells such as ="0043", which exports write so that a spreadsheet keeps the zeros."""
    if not pc.starts_with(cells, '="').true_count:
        return cells
    wrapped = pc.match_substring_regex(cells, _TEXT_FORMULA)
    inner = pc.replace_substring(pc.utf8_slice_codeunits(cells, 2, -1), '""', '"')
    return pc.if_else(wrapped, pc.utf8_trim_whitespace(inner), cells)


def without_invisible_edges(cells: pa.Array) -> pa.Array:
    return cells if content(cells).isascii() else pc.utf8_trim(cells, _BLANKS)


def shortened_numbers(cells: pa.Array, held: CellTypes, interface: Interface) -> pa.Array | None:
    """Return a reason for each cell that a spreadsheet may have shortened, such as 4.00638E+12, or None."""
    if CellTypes.LONG in held:
        suspect = pc.match_substring_regex(cells, f"{_SHORTENED}|^-?[1-9][0-9]{{15,}}$")
    elif b"+" in (data := content(cells)) and (b"E+" in data or b"e+" in data):
        suspect = pc.match_substring_regex(cells, _SHORTENED)
    else:
        return None
    reason = spell(_SHORTENED_REASON, interface)
    return keep_where(suspect, pa.repeat(string(reason), len(cells))) if suspect.true_count else None


def with_null_hints(reasons: pa.Array, cells: pa.Array, interface: Interface) -> pa.Array:
    """Add a hint at the option `null` to the reason of each cell that is a common word for no value."""
    words = pc.ascii_lower(pc.utf8_trim_whitespace(cells))
    hinted = pc.and_(reasons.is_valid(), pc.is_in(words, strings(_NULL_WORDS)))
    hint = spell(advice("if it means no value, give {null}"), interface)
    return rewrite_where(reasons, hinted, reasons, lambda reason: f"{reason}; {hint}")
