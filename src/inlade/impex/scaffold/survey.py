"""What the files say, gathered by type: the rows that lines name, and the cells of each attribute."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from inlade.impex.language.cells import CellError, leaf_values
from inlade.impex.language.syntax import IGNORE, Attribute, Block, ImpexFile, Mode, blocks_of
from inlade.impex.language.values import moment_text
from inlade.impex.scaffold.hierarchy import Hierarchy

Leaves = tuple[str | None, ...]
Steps = tuple[str, ...]  # from a row to one of its values, as in ("catalogversion", "catalog", "id")
Fact = tuple[Steps, str]
Key = tuple[Fact, ...]


class Place(NamedTuple):
    block: int  # so that places sort in the order of the files
    line: int
    path: str
    locale: str


@dataclass(frozen=True, slots=True)
class Line:
    type: str
    mode: Mode
    key_names: frozenset[str]
    key: Key
    facts: Key  # of all the attributes that anything is found by
    place: Place


@dataclass(frozen=True, eq=False)
class Use:
    """All the columns of a type that are written alike."""

    type: str
    attribute: Attribute
    locale: str
    removes: bool
    cells: dict[str, Place] = field(default_factory=dict)  # each where it is first


@dataclass(frozen=True)
class Survey:
    types: list[str]
    lines: list[Line]
    uses: list[Use]
    keys: list[tuple[str, tuple[str, ...]]]  # each type with the steps that a header finds its rows by


def survey(files: Sequence[ImpexFile], hierarchy: Hierarchy) -> Survey:
    blocks = list(blocks_of(files))
    attributes = {column.attribute for block in blocks for column in block.header.columns}
    sought = {step_of(each) for each in attributes if is_key(each)}
    sought |= {step_of(part) for each in attributes for part in _nested(each)}
    types: dict[str, None] = {}
    uses: dict[tuple[str, Attribute, str, bool], Use] = {}
    keys: dict[tuple[str, tuple[str, ...]], None] = {}
    lines: list[Line] = []
    for number, block in enumerate(blocks):
        type = hierarchy.named(block.header.type)
        columns = []
        for column in block.header.columns:
            alike = (type, column.attribute, block.locale, block.header.mode is Mode.REMOVE)
            columns.append((uses.setdefault(alike, Use(*alike)), column.cell))
        own = list(_lines(block, number, columns, sought, hierarchy))
        types |= dict.fromkeys([type, *(line.type for line in own)])
        keys[type, tuple(step_of(use.attribute) for use, _ in columns if is_key(use.attribute))] = None
        lines += own
    return Survey(list(types), lines, list(uses.values()), list(keys))


def is_key(attribute: Attribute) -> bool:
    return attribute.modifiers.is_on("unique")


def name_of(attribute: Attribute) -> str:
    return attribute.sigil + attribute.name.lower()


def step_of(attribute: Attribute) -> str:
    language = attribute.modifiers.get("lang")
    return name_of(attribute) + (f"[lang={language}]" if language else "")


def key_of(parts: Sequence[Attribute], leaves: Leaves, locale: str) -> Key:
    """What the leaves say of the row that has these attributes. Dates are in ISO 8601."""
    facts = []
    for (steps, leaf), value in zip(_leaves(parts, ()), leaves, strict=True):
        if value and (pattern := leaf.modifiers.get("dateformat")):
            with suppress(CellError):
                value = moment_text(value, pattern, locale)
        if value:
            facts.append((steps, value))
    return tuple(facts)


def nested_keys(key: Key) -> dict[str, Key]:
    """The keys of the rows that a key refers to, by attribute."""
    found: dict[str, Key] = {}
    for steps, value in key:
        if len(steps) > 1:
            found[steps[0]] = (*found.get(steps[0], ()), (steps[1:], value))
    return found


def _lines(
    block: Block, number: int, columns: list[tuple[Use, int | None]], sought: set[str], hierarchy: Hierarchy
) -> Iterator[Line]:
    header = block.header
    names = frozenset(step_of(use.attribute) for use, _ in columns if is_key(use.attribute))
    read: list[dict[str, Key] | None] = [
        {} if step_of(use.attribute) in sought else None for use, _ in columns
    ]
    keyed = [is_key(use.attribute) for use, _ in columns]
    for row in block.rows:
        cells, place = row.cells, Place(number, row.line, block.path, block.locale)
        type = hierarchy.named(cells[0] or header.type)
        if cells[0]:
            hierarchy.extend(type, header.type.lower())
        key: Key = ()
        facts: Key = ()
        for (use, at), known, in_key in zip(columns, read, keyed, strict=True):
            cell = cells[at] if at is not None and at < len(cells) else ""
            if cell.lower() == IGNORE:
                continue
            use.cells.setdefault(cell, place)
            if known is not None:
                if cell not in known:
                    known[cell] = _facts(use, cell)
                facts += known[cell]
                key += known[cell] if in_key else ()
        yield Line(type, header.mode, names, key, facts, place)


def _facts(use: Use, cell: str) -> Key:
    try:
        return key_of([use.attribute], leaf_values(use.attribute, cell), use.locale)
    except CellError:
        return (((step_of(use.attribute),), cell),)


def _leaves(parts: Iterable[Attribute], above: Steps) -> Iterator[tuple[Steps, Attribute]]:
    for part in parts:
        steps = (*above, step_of(part))
        yield from _leaves(part.parts, steps) if part.parts else [(steps, part)]


def _nested(attribute: Attribute) -> Iterator[Attribute]:
    for part in attribute.parts:
        yield part
        yield from _nested(part)
