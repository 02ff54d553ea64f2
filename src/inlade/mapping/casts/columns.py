"""Casts a column of cells: the fast path first, then the parser for each distinct cell that is left."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import CastError
from inlade.mapping.casts.amounts import cast_amounts
from inlade.mapping.casts.array_literals import Elements, array_literal
from inlade.mapping.casts.arrow_text import as_text, is_binary, is_list, json_texts, regroup, unwrapped
from inlade.mapping.casts.datetimes import format_of
from inlade.mapping.casts.fast_paths import collapse_words
from inlade.mapping.casts.rules import RULES, element_of, parse
from inlade.mapping.casts.spelling import Spelling
from inlade.mapping.casts.stored_styles import cast_in_style
from inlade.mapping.casts.typed_cells import Outcome, cast_held
from inlade.messages import spell
from inlade.model.arrays import strings
from inlade.model.tables import ColumnType, Kind

_NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)


def cast(values: pa.Array, type: ColumnType, spelling: Spelling) -> Outcome:
    """Return each value's text form, and the reasons why some have none, or None if all fit."""
    if type.style:
        return cast_in_style(values, type, spelling, cast)
    values = unwrapped(values)
    if pa.types.is_string(values.type):
        if spelling.held and type.kind in _NUMBERS:
            return cast_held(values, type, spelling, _cast_cells)
        return _cast_cells(values, type, spelling)
    if is_list(values.type) and type.kind is Kind.ARRAY:
        return _cast_one_by_one(_elements(values, *element_of(type, spelling)), array_literal, spelling)
    by_value = Spelling(
        timezone=spelling.timezone, rounding=spelling.rounding, typed=True, interface=spelling.interface
    )
    if format_of(spelling).serial:
        by_value = replace(by_value, date_format=spelling.date_format)
    if is_binary(values.type) and type.kind is not Kind.BYTES:
        return _cast_one_by_one(
            values.to_pylist(), lambda data: parse(_decoded(data, type), type, by_value), spelling
        )
    if pa.types.is_boolean(values.type) and type.kind in _NUMBERS:
        values = values.cast(pa.int8())
    cells = strings(json_texts(values)) if type.kind is Kind.JSON else as_text(values)
    return _cast_cells(cells, type, by_value)


def _cast_cells(cells: pa.Array, type: ColumnType, spelling: Spelling) -> Outcome:
    if cells.null_count == len(cells):
        return cells, None
    fast = RULES[type.kind].fast
    if fast is None:
        return _parse_distinct(cells, type, spelling)
    has_affixes = spelling.has_affixes and type.kind in _NUMBERS
    if has_affixes and spelling.has_percent_signs:
        return cast_amounts(cells, type, spelling, _cast_cells)
    texts = fast(cells, type, spelling)
    if texts.null_count == cells.null_count:
        return texts, None
    left = pc.and_(texts.is_null(), cells.is_valid())
    odd = cells.filter(left)
    if has_affixes:
        parsed, reasons = cast_amounts(odd, type, spelling, _cast_cells)
    else:
        parsed, reasons = _parse_distinct(
            collapse_words(odd) if type.kind in _NUMBERS else odd, type, spelling
        )
    if reasons is not None:
        reasons = pc.replace_with_mask(pa.nulls(len(cells), pa.string()), left, reasons)
    return pc.replace_with_mask(texts, left, parsed), reasons


def _parse_distinct(cells: pa.Array, type: ColumnType, spelling: Spelling) -> Outcome:
    encoded = cells.dictionary_encode()
    texts, reasons = _cast_one_by_one(
        encoded.dictionary.to_pylist(), lambda cell: parse(cell, type, spelling), spelling
    )
    return texts.take(encoded.indices), None if reasons is None else reasons.take(encoded.indices)


def _cast_one_by_one(values: Iterable[Any], fit: Callable[[Any], str | None], spelling: Spelling) -> Outcome:
    texts: list[str | None] = []
    reasons: list[str | None] = []
    for value in values:
        try:
            texts.append(None if value is None else fit(value))
            reasons.append(None)
        except CastError as error:
            texts.append(None)
            reasons.append(spell(str(error), spelling.interface))
    return strings(texts), strings(reasons) if any(reasons) else None


def _elements(lists: pa.Array, element: ColumnType, spelling: Spelling) -> "list[Elements | None]":
    """Return each list with its items cast. The items of all lists are cast at once."""
    items = unwrapped(lists.flatten())
    if is_list(items.type) and element.kind is not Kind.JSON:
        inner: Elements = [*_elements(items, element, spelling)]
        return regroup(lists, inner)
    texts, reasons = cast(items, element, spelling)
    fitted: Elements = texts.to_pylist()
    if texts.null_count > items.null_count:
        for place in pc.indices_nonzero(pc.and_(texts.is_null(), items.is_valid())).to_pylist():
            fitted[place] = CastError((reasons is not None and reasons[place].as_py()) or "empty; write NULL")
    return regroup(lists, fitted)


def _decoded(data: bytes, type: ColumnType) -> str:
    if type.kind is Kind.UUID and len(data) == 16:
        return data.hex()
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise CastError("bytes that are not UTF-8 text") from None
