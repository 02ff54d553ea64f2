"""Infers whether an attribute holds one value, a collection or a map, and which column type fits it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from inlade.impex.parser.cells import CellError, Change, element_of, elements, leaf_values, map_sides, pairs
from inlade.impex.parser.datetimes import Field as DateField
from inlade.impex.parser.datetimes import pieces_of
from inlade.impex.parser.syntax import IGNORE, Attribute
from inlade.impex.parser.values import iso_text, number_text
from inlade.impex.scaffold.platform import is_plural, stems
from inlade.impex.scaffold.survey import Items, Key, Leaves, Place, Use, key_of
from inlade.model.tables import Kind

_PREFIXED = re.compile(r"\((\+\??|-)\)")
_ENTRY = re.compile(r"(\((\+\??|-)\))?\s*[\w.:-]+?\s*->")

# The last words of names whose values may be all digits today, and yet are no numbers.
_TEXTS = re.compile(
    "(iso|postal)?code|u?id|aid|qualifier|identifier|name|version|(street)?number|ean|(cell)?phone.*|fax|description"
)
# And of those whose values may be whole today, but need not stay so.
_FRACTIONS = re.compile("price|value|amount|conversion|factor|weight|rate|latitude|longitude")
_SPELT_AS_TEXT = re.compile(r"[-+]?0\d|\+|.*[eE]")  # 007, +49 and 12E3 would not come back
_MOST_INTEGER_DIGITS = 18


class Shape(Enum):
    ONE = auto()
    MANY = auto()
    MAP = auto()


@dataclass(frozen=True, eq=False)
class Values:
    """The values that one expression reads, each with the place where it first occurs."""

    attribute: Attribute
    locale: str
    removes: bool
    leaves: dict[Leaves, Place] = field(default_factory=dict)

    @cached_property
    def keys(self) -> dict[Key, Place]:
        return {key_of(self.attribute.parts, leaves, self.locale): at for leaves, at in self.leaves.items()}

    @cached_property
    def parts(self) -> "list[Values]":
        """The values that the brackets give to the attributes of the other type."""
        parts, start = [], 0
        for part in self.attribute.parts:
            part_values, end = Values(part, self.locale, self.removes), start + len(part.leaves)
            for leaves, place in self.leaves.items():
                if any(leaves[start:end]):
                    part_values.leaves.setdefault(leaves[start:end], place)
            parts.append(part_values)
            start = end
        return parts


@dataclass
class Side:
    """An attribute's values, or a map's keys."""

    values: list[Values]
    target: str | None = None  # the type that they refer to


@dataclass
class Field:
    name: str  # as it is best spelt, with its sigil
    attributes: list[Attribute]
    sought: list[Attribute]  # those of them that rows are found by
    shape: Shape
    value: Side
    key: Side | None
    repeats: bool  # whether a cell holds the same element twice

    @property
    def references(self) -> list[tuple[str, Values]]:
        """The values and keys that refer to rows, each with the type of those rows."""
        sides = [self.value, self.key] if self.key else [self.value]
        return [(side.target, values) for side in sides if side.target for values in side.values]


def is_translated(attribute: Attribute) -> bool:
    """Whether a Java class reads the attribute's cells, so that nothing can be inferred from them."""
    return bool(attribute.java_classes) or attribute.sigil == "@"


def shape_of(uses: Sequence[Use], items: Items, is_known_collection: bool) -> Shape:
    attributes = [use.attribute for use in uses]
    cells = [cell for use in uses for cell in _texts(use)]
    if any(map(is_translated, attributes)):
        return Shape.ONE
    has_sides = any(
        part.name.lower() == "key" for attribute in attributes for part in attribute.parts[:1] if part.parts
    )
    has_entries = bool(cells) and all(map(_ENTRY.match, cells))
    if has_sides or has_entries or _any_has(attributes, "map-delimiter", "key2value-delimiter"):
        return Shape.MAP
    if _any_has(attributes, "mode", "collection-delimiter") or any(map(_PREFIXED.match, cells)):
        return Shape.MANY
    references = [use for use in uses if use.attribute.parts]
    if references and (is_known_collection or is_plural(references[0].attribute.name)):
        return Shape.MANY
    lists = (_is_list(use, cell, items) for use in references for cell in _texts(use) if "," in cell)
    return Shape.MANY if any(lists) else Shape.ONE


def has_lists(uses: Sequence[Use]) -> bool:
    return any(len(elements(use.attribute, cell)) > 1 for use in uses for cell in use.cells)


def read(use: Use, shape: Shape) -> tuple[Values, Values, bool]:
    """Return the values, a map's keys, and whether an element repeats. Malformed cells are left out."""
    whole = use.attribute
    element = whole if shape is Shape.ONE else element_of(whole)
    key, value = map_sides(whole) if shape is Shape.MAP else (element, element)
    values, keys = Values(value, use.locale, use.removes), Values(key, use.locale, use.removes)
    repeats = False
    for cell, place in use.cells.items():
        with suppress(CellError):
            if shape is Shape.ONE:
                _add(values, [cell], place)
            elif shape is Shape.MANY:
                changes = [(change, text) for change, text in elements(whole, cell) if text]
                repeats |= len(set(changes)) < len(changes) and changes[0][0] is Change.REPLACE
                _add(values, [text for _, text in changes], place)
            else:
                entries = pairs(whole, cell)
                _add(keys, [text for _, text, _ in entries], place)
                _add(values, [text for _, _, text in entries if text], place)
    return values, keys, repeats


@dataclass(frozen=True)
class ValueType:
    kind: Kind
    size: int = 0  # the most characters of a text, or digits before a decimal's point
    scale: int = 0


def value_type(name: str, values: Sequence[Values]) -> ValueType:
    cells = [(group, ":".join(leaf or "" for leaf in leaves)) for group in values for leaves in group.leaves]
    text = ValueType(Kind.TEXT, max((len(cell) for _, cell in cells), default=0))
    if any(group.attribute.parts or is_translated(group.attribute) for group in values):
        return text
    time_kinds = set(_time_kinds(values))
    if time_kinds and Kind.TEXT not in time_kinds:
        time_kinds -= {Kind.DATE} if Kind.TIMESTAMP in time_kinds else set()
        return ValueType(time_kinds.pop()) if len(time_kinds) == 1 else text
    last = "".join(stems(name)[-1:])
    is_stated = any(group.attribute.modifiers.get("numberformat") for group in values)
    if not is_stated and (not cells or _TEXTS.fullmatch(last)):
        return text
    if not is_stated and all(cell.lower() in ("true", "false") for _, cell in cells):
        return ValueType(Kind.BOOLEAN)
    try:
        numbers = [_number(group, cell).lstrip("-").partition(".") for group, cell in cells]
    except CellError:
        return text
    size = max((len(whole) for whole, _, _ in numbers), default=0)
    scale = max((len(fraction) for _, _, fraction in numbers), default=0)
    is_whole = not (scale or is_stated or _FRACTIONS.fullmatch(last)) and size <= _MOST_INTEGER_DIGITS
    return ValueType(Kind.INTEGER) if is_whole else ValueType(Kind.DECIMAL, size, scale)


def _add(values: Values, texts: Iterable[str], place: Place) -> None:
    for text in texts:
        if any(leaves := leaf_values(values.attribute, text)) and (leaves[0] or "").lower() != IGNORE:
            values.leaves.setdefault(leaves, place)


def _texts(use: Use) -> Iterator[str]:
    return filter(None, (cell or use.attribute.modifiers.get("default") for cell in use.cells))


def _any_has(attributes: Iterable[Attribute], *modifiers: str) -> bool:
    return any(attribute.modifiers.get(name) for attribute in attributes for name in modifiers)


def _is_list(use: Use, cell: str, items: Items) -> bool:
    """Whether the cell lists several rows. Its comma may instead be part of a name, as in `Smith, Jones`."""
    try:
        if items.find(key_of(use.attribute.parts, leaf_values(use.attribute, cell), use.locale)):
            return False
    except CellError:
        return True
    return len(elements(use.attribute, cell)) > 1


def _number(values: Values, cell: str) -> str:
    pattern = values.attribute.modifiers.get("numberformat")
    number = number_text(cell, pattern, values.locale)
    may_be_list = "," in cell and "." not in number  # as is 100,200
    if not pattern and (may_be_list or _SPELT_AS_TEXT.match(cell)):
        raise CellError("not surely a number")
    return number


def _time_kinds(values: Sequence[Values]) -> Iterator[Kind]:
    """Yield each cell's kind of date or time, or TEXT. A `dateformat` decides, whatever the cells hold."""
    for group in values:
        if pattern := group.attribute.modifiers.get("dateformat"):
            with suppress(CellError):
                has = {piece.meaning for piece in pieces_of(pattern) if isinstance(piece, DateField)}
                yield _time_kind("year" in has, "hour" in has, "zone" in has)
            continue
        for (cell,) in group.leaves:
            try:
                text = iso_text(cell or "", None, None)
            except CellError:
                yield Kind.TEXT
                return
            yield _time_kind(text[4] == "-", ":" in text, bool(re.search(r"[-+]\d\d:\d\d$", text)))


def _time_kind(has_date: bool, has_time: bool, has_zone: bool) -> Kind:
    if has_date and has_time:
        return Kind.TIMESTAMPTZ if has_zone else Kind.TIMESTAMP
    return Kind.TEXT if has_zone else Kind.DATE if has_date else Kind.TIME
