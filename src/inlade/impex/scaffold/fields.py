"""An attribute of a family: whether it holds one value, a collection or a map, and which values."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from inlade.impex.language.cells import CellError, Change, elements, leaf_values, map_sides, pairs
from inlade.impex.language.syntax import IGNORE, Attribute, Modifiers
from inlade.impex.scaffold.rows import Items
from inlade.impex.scaffold.survey import Key, Leaves, Place, Use, key_of
from inlade.impex.scaffold.words import is_plural

_PREFIXED = re.compile(r"\((\+\??|-)\)")
_ENTRY = re.compile(r"(\((\+\??|-)\))?\s*[\w.:-]+?\s*->")


class Shape(Enum):
    ONE = auto()
    MANY = auto()
    MAP = auto()


@dataclass(frozen=True, eq=False)
class Values:
    """What one expression reads, each value where it is first."""

    attribute: Attribute
    locale: str
    removes: bool
    leaves: dict[Leaves, Place] = field(default_factory=dict)

    @cached_property
    def keys(self) -> dict[Key, Place]:
        return {key_of(self.attribute.parts, own, self.locale): at for own, at in self.leaves.items()}

    @cached_property
    def parts(self) -> "list[Values]":
        """The values that the brackets give to the attributes of the other type."""
        found, start = [], 0
        for part in self.attribute.parts:
            own, end = Values(part, self.locale, self.removes), start + len(part.leaves)
            for leaves, place in self.leaves.items():
                if any(leaves[start:end]):
                    own.leaves.setdefault(leaves[start:end], place)
            found.append(own)
            start = end
        return found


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
    def sides(self) -> list[Side]:
        return [self.value, self.key] if self.key else [self.value]


def is_translated(attribute: Attribute) -> bool:
    """Only its Java class knows what such a cell means."""
    return any(map(attribute.modifiers.get, ("translator", "celldecorator"))) or attribute.sigil == "@"


def shape_of(uses: Sequence[Use], items: Items, is_known_collection: bool) -> Shape:
    attributes = [use.attribute for use in uses]
    cells = [cell for use in uses for cell in _texts(use)]
    if any(map(is_translated, attributes)):
        return Shape.ONE
    has_sides = any(
        part.name.lower() == "key" for each in attributes for part in each.parts[:1] if part.parts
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
    """The values, the keys of a map, and whether an element repeats. Malformed cells are left out."""
    whole = use.attribute
    kept = Modifiers(tuple(pair for pair in whole.modifiers.pairs if pair[0] != "default"))
    element = whole if shape is Shape.ONE else Attribute(whole.name, kept, whole.parts, whole.type)
    key, value = map_sides(whole) if shape is Shape.MAP else (element, element)
    values, keys = Values(value, use.locale, use.removes), Values(key, use.locale, use.removes)
    repeats = False
    for cell, place in use.cells.items():
        with suppress(CellError):
            if shape is Shape.ONE:
                _add(values, [cell], place)
            elif shape is Shape.MANY:
                found = [(change, text) for change, text in elements(whole, cell) if text]
                repeats |= len(set(found)) < len(found) and found[0][0] is Change.REPLACE
                _add(values, [text for _, text in found], place)
            else:
                entries = pairs(whole, cell)
                _add(keys, [text for _, text, _ in entries], place)
                _add(values, [text for _, _, text in entries if text], place)
    return values, keys, repeats


def _add(values: Values, texts: Iterable[str], place: Place) -> None:
    for text in texts:
        if any(leaves := leaf_values(values.attribute, text)) and (leaves[0] or "").lower() != IGNORE:
            values.leaves.setdefault(leaves, place)


def _texts(use: Use) -> Iterator[str]:
    return filter(None, (cell or use.attribute.modifiers.get("default") for cell in use.cells))


def _any_has(attributes: Iterable[Attribute], *modifiers: str) -> bool:
    return any(each.modifiers.get(name) for each in attributes for name in modifiers)


def _is_list(use: Use, cell: str, items: Items) -> bool:
    """A comma may be part of a name, as in `Smith, Jones`."""
    try:
        if items.find(key_of(use.attribute.parts, leaf_values(use.attribute, cell), use.locale)):
            return False
    except CellError:
        return True
    return len(elements(use.attribute, cell)) > 1
