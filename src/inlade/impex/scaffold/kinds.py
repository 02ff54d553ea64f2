"""The type of column that holds all of an attribute's values, and gives each back as it was meant."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from inlade.impex.language.cells import CellError
from inlade.impex.language.date_patterns import Field, pieces_of
from inlade.impex.language.values import moment_text, number_text
from inlade.impex.scaffold.fields import Values, is_translated
from inlade.impex.scaffold.words import stems
from inlade.model.tables import Kind

# The last words of names whose values may be all digits today, and yet are no numbers.
_TEXTS = re.compile(
    "(iso|postal)?code|u?id|aid|qualifier|identifier|name|version|(street)?number|ean|(cell)?phone.*|fax|description"
)
# And of those whose values may be whole today, but need not stay so.
_FRACTIONS = re.compile("price|value|amount|conversion|factor|weight|rate|latitude|longitude")
_SPELT_AS_TEXT = re.compile(r"[-+]?0\d|\+|.*[eE]")  # 007, +49 and 12E3 would not come back
_MOST_INTEGER_DIGITS = 18


@dataclass(frozen=True)
class ValueType:
    kind: Kind
    size: int = 0  # the most characters of a text, or digits before a decimal's point
    scale: int = 0


def value_type(name: str, values: Sequence[Values]) -> ValueType:
    cells = [(each, ":".join(leaf or "" for leaf in leaves)) for each in values for leaves in each.leaves]
    text = ValueType(Kind.TEXT, max((len(cell) for _, cell in cells), default=0))
    if any(each.attribute.parts or is_translated(each.attribute) for each in values):
        return text
    moments = set(_moment_kinds(values))
    if moments and Kind.TEXT not in moments:
        moments -= {Kind.DATE} if Kind.TIMESTAMP in moments else set()
        return ValueType(moments.pop()) if len(moments) == 1 else text
    last = "".join(stems(name)[-1:])
    is_stated = any(each.attribute.modifiers.get("numberformat") for each in values)
    if not is_stated and (not cells or _TEXTS.fullmatch(last)):
        return text
    if not is_stated and all(cell.lower() in ("true", "false") for _, cell in cells):
        return ValueType(Kind.BOOLEAN)
    try:
        numbers = [_number(each, cell).lstrip("-").partition(".") for each, cell in cells]
    except CellError:
        return text
    size = max((len(whole) for whole, _, _ in numbers), default=0)
    scale = max((len(fraction) for _, _, fraction in numbers), default=0)
    is_whole = not (scale or is_stated or _FRACTIONS.fullmatch(last)) and size <= _MOST_INTEGER_DIGITS
    return ValueType(Kind.INTEGER) if is_whole else ValueType(Kind.DECIMAL, size, scale)


def _number(values: Values, cell: str) -> str:
    pattern = values.attribute.modifiers.get("numberformat")
    number = number_text(cell, pattern, values.locale)
    may_be_list = "," in cell and "." not in number  # as is 100,200
    if not pattern and (may_be_list or _SPELT_AS_TEXT.match(cell)):
        raise CellError("not surely a number")
    return number


def _moment_kinds(values: Sequence[Values]) -> Iterator[Kind]:
    """A `dateformat` settles it, whatever the cells hold. A cell that is no moment gives TEXT."""
    for each in values:
        if pattern := each.attribute.modifiers.get("dateformat"):
            with suppress(CellError):
                has = {piece.meaning for piece in pieces_of(pattern) if isinstance(piece, Field)}
                yield _moment_kind("year" in has, "hour" in has, "zone" in has)
            continue
        for (cell,) in each.leaves:
            try:
                text = moment_text(cell or "", None, None)
            except CellError:
                yield Kind.TEXT
                return
            yield _moment_kind(text[4] == "-", ":" in text, bool(re.search(r"[-+]\d\d:\d\d$", text)))


def _moment_kind(has_date: bool, has_time: bool, has_zone: bool) -> Kind:
    if has_date and has_time:
        return Kind.TIMESTAMPTZ if has_zone else Kind.TIMESTAMP
    return Kind.TEXT if has_zone else Kind.DATE if has_date else Kind.TIME
