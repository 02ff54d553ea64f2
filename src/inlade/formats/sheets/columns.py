"""Turns a column of a sheet's cells into text, and tells their types."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from inlade.formats.sheets.cells import TEXT_OF, Number, Padded, Percentage
from inlade.model import arrays
from inlade.model.feeds import LOOKS_GROUPED, CellTypes

_NUMERIC = CellTypes.NUMBER | CellTypes.FLOAT
_FLAGS: dict[type, CellTypes] = {
    str: CellTypes.TEXT,
    bool: CellTypes.BOOLEAN,
    Padded: _NUMERIC | CellTypes.PADDED,
    Percentage: _NUMERIC | CellTypes.PERCENT,
    **dict.fromkeys((Number, float, int), _NUMERIC),
}
_SMALLEST_PLAIN, _LARGEST_PLAIN = 1e-4, 1e9  # between these, Arrow writes a float as `TEXT_OF` does


def texts_of(cells: Sequence[Any]) -> list[str]:
    return [cell if type(cell) is str else TEXT_OF[type(cell)](cell) for cell in cells]


def column_of(cells: Sequence[Any]) -> tuple[pa.Array, CellTypes]:
    """At least one of the cells must be filled."""
    kinds = set(map(type, cells))
    if str in kinds and len(kinds) > 1 and not any(cell for cell in cells if type(cell) is str):
        kinds.remove(str)
        filled = [None if type(cell) is str else cell for cell in cells]
    else:
        filled = list(cells)
    if kinds == {float}:
        texts = _float_texts(pa.array(filled, pa.float64())).fill_null(arrays.string(""))
    else:
        texts = arrays.strings(cells if kinds == {str} else texts_of(cells))
    held = CellTypes(0)
    for kind in kinds:
        held |= _FLAGS.get(kind, CellTypes(0))
    if str in kinds and any(
        type(cells[at]) is str and LOOKS_GROUPED.match(cells[at]) for at in rows_with(texts, r"\.[0-9]{3}")
    ):
        held |= CellTypes.GROUPED
    return texts, held


def rows_with(texts: pa.Array, pattern: str) -> list[int]:
    rows: list[int] = pc.indices_nonzero(pc.match_substring_regex(texts, pattern)).to_pylist()
    return rows


def _float_texts(numbers: pa.Array) -> pa.Array:
    sizes = pc.abs(numbers)
    is_whole = pc.and_(pc.equal(numbers, pc.floor(numbers)), pc.less(sizes, 2.0**53))
    texts = arrays.keep_where(is_whole, numbers).cast(pa.int64()).cast(pa.string())
    if texts.null_count == numbers.null_count:
        return texts
    is_plain = pc.and_(pc.greater(sizes, _SMALLEST_PLAIN), pc.less(sizes, _LARGEST_PLAIN))
    texts = pc.coalesce(texts, numbers.cast(pa.string()))
    others = pc.invert(pc.or_(is_whole, is_plain)).fill_null(False)
    return arrays.rewrite_where(texts, others, numbers, TEXT_OF[float])
