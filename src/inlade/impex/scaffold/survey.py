"""Collects the types that the files name, their rows, and the cells of each attribute."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from inlade.impex.parser.cells import CellError, leaf_values
from inlade.impex.parser.syntax import IGNORE, Attribute, Block, ImpexFile, Mode, blocks_of
from inlade.impex.parser.values import iso_text
from inlade.impex.scaffold import platform
from inlade.impex.scaffold.platform import better_spelt, singular, words

Leaves = tuple[str | None, ...]
Steps = tuple[str, ...]  # from a row to one of its values, as in ("catalogversion", "catalog", "id")
Fact = tuple[Steps, str]
Key = tuple[Fact, ...]


class Hierarchy:
    """Which types extend which, as far as is known yet. Types go by their names in lower case."""

    def __init__(self) -> None:
        self.changes = 0
        self._spellings: dict[str, str] = {}
        self._parents: dict[str, str] = {}
        self._joined: dict[str, str] = {}  # from a family to the one that it became part of
        self._hints: dict[str, str] = {}
        self.standard = frozenset(map(self.named, platform.TYPES))
        for child, parent in platform.PARENTS.items():
            self.extend(child.lower(), parent.lower())

    def named(self, written: str) -> str:
        type = written.lower()
        self._spellings[type] = better_spelt(self._spellings.get(type, written), written)
        return type

    def spelling(self, type: str) -> str:
        return self._spellings[type]

    def respelt(self, attribute: str) -> str:
        """Spell an attribute like the type of that name: `catalogversion` becomes `catalogVersion`."""
        return better_spelt(attribute, attribute[0] + self._spellings.get(attribute.lower(), attribute)[1:])

    def lineage(self, type: str) -> list[str]:
        line = [type]
        while parent := self._parents.get(line[-1]):
            line.append(parent)
        return line

    def is_a(self, type: str, other: str) -> bool:
        return type == other or other in self.lineage(type)

    def family(self, type: str) -> str:
        while type in self._joined:
            type = self._joined[type]
        return type

    def extend(self, child: str, parent: str) -> None:
        """If the child has a parent already, the new one goes into its lineage where it fits."""
        above = self.lineage(parent)
        if below := [type for type in self.lineage(child) if type not in above]:
            if self.is_a(child, parent):
                return
            self._parents[below[-1]] = parent
            self.changes += 1
            self.join(parent, child)

    def join(self, one: str, other: str, attribute: str = "") -> None:
        """Put two types in one family, since `attribute` refers to both."""
        one, other = self.family(one), self.family(other)
        if one != other:
            self._joined[other] = one
            self._hints[one] = self._hints.get(one) or self._hints.get(other) or attribute
            self.changes += 1

    def give_roots(self, used: Iterable[str]) -> None:
        """Give each family one type that all of its others extend."""
        used = list(used)
        tops: dict[str, dict[str, None]] = defaultdict(dict)
        for type in used:
            tops[self.family(type)][self.lineage(type)[-1]] = None
        for family, family_tops in tops.items():
            if len(family_tops) > 1:
                name = _common_name([self.spelling(top) for top in family_tops], self._hints[family])
                while name.lower() not in family_tops and (
                    name.lower() in used or name.lower() in self._spellings
                ):
                    name = f"Any{name}"
                root = self.named(name)
                self._parents |= {top: root for top in family_tops if top != root}
                self.join(family, root)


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
    cells: dict[str, Place] = field(default_factory=dict)  # each with its first occurrence


@dataclass(frozen=True)
class Survey:
    types: list[str]
    lines: list[Line]
    uses: list[Use]
    keys: list[tuple[str, tuple[str, ...]]]  # each type with the steps that a header finds its rows by


def survey(files: Sequence[ImpexFile], hierarchy: Hierarchy) -> Survey:
    blocks = list(blocks_of(files))
    attributes = {column.attribute for block in blocks for column in block.header.columns}
    sought = {step_of(attribute) for attribute in attributes if attribute.is_key}
    sought |= {step_of(part) for attribute in attributes for part in attribute.nested}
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
        block_lines = list(_lines(block, number, columns, sought, hierarchy))
        types |= dict.fromkeys([type, *(line.type for line in block_lines)])
        keys[type, tuple(step_of(use.attribute) for use, _ in columns if use.attribute.is_key)] = None
        lines += block_lines
    return Survey(list(types), lines, list(uses.values()), list(keys))


def name_of(attribute: Attribute) -> str:
    return attribute.sigil + attribute.name.lower()


def step_of(attribute: Attribute) -> str:
    language = attribute.modifiers.get("lang")
    return name_of(attribute) + (f"[lang={language}]" if language else "")


def key_of(parts: Sequence[Attribute], leaves: Leaves, locale: str) -> Key:
    """Return the key that the leaves give for these attributes. Dates are in ISO 8601."""
    facts = []
    for (steps, leaf), value in zip(_leaves(parts, ()), leaves, strict=True):
        if value and (pattern := leaf.modifiers.get("dateformat")):
            with suppress(CellError):
                value = iso_text(value, pattern, locale)
        if value:
            facts.append((steps, value))
    return tuple(facts)


def _nested_keys(key: Key) -> dict[str, Key]:
    """Return, by attribute, the keys of the rows that a key refers to."""
    keys: dict[str, Key] = {}
    for steps, value in key:
        if len(steps) > 1:
            keys[steps[0]] = (*keys.get(steps[0], ()), (steps[1:], value))
    return keys


@dataclass(eq=False, slots=True)
class Item:
    type: str
    key_names: frozenset[str]
    key: Key
    facts: Key
    place: Place
    is_defined: bool  # false if lines only update it or refer to it


class Items:
    """The rows that the files mention, indexed by each of their values."""

    def __init__(self, lines: Sequence[Line], hierarchy: Hierarchy) -> None:
        self.all: list[Item] = []
        self.counts: Counter[str] = Counter()
        self._having: dict[Fact, dict[Item, None]] = defaultdict(dict)
        # An update waits for its row, so the order of the two does not count.
        for line in sorted(lines, key=lambda line: line.mode is Mode.UPDATE):
            if line.mode is Mode.REMOVE:
                continue
            matches = [item for item in self.find(line.key) if hierarchy.is_a(item.type, line.type)]
            creates = line.mode is not Mode.UPDATE
            if not matches and (creates or line.key):
                matches = [self.add(Item(line.type, line.key_names, line.key, (), line.place, creates))]
            for item in matches:
                self._note(item, line.facts)

    def add(self, item: Item) -> Item:
        self.all.append(item)
        self.counts[item.type] += 1
        self._note(item, item.key)
        return item

    def find(self, key: Key) -> list[Item]:
        """Find rows of any type that were written with the same attributes as the key, at each level."""
        first, *others = sorted((self._having.get(fact, {}) for fact in key), key=len) or [{}]
        return [item for item in first if all(item in having for having in others)]

    def find_by_any_route(self, key: Key) -> list[Item]:
        """Like `find`, but also finds rows that name a parent by other attributes than the key does."""
        plain = tuple(fact for fact in key if len(fact[0]) == 1)
        parents = {step: set(self.find_by_any_route(nested)) for step, nested in _nested_keys(key).items()}
        if not parents or not all(parents.values()):
            return self.find(key)
        return self.find(key) or [
            item
            for item in self.find(plain)
            if all(
                candidates & set(self.find(_nested_keys(item.facts).get(step, ())))
                for step, candidates in parents.items()
            )
        ]

    def _note(self, item: Item, facts: Key) -> None:
        for fact in facts:
            if item not in self._having[fact]:
                self._having[fact][item] = None
                item.facts += (fact,)


def _lines(
    block: Block, number: int, columns: list[tuple[Use, int | None]], sought: set[str], hierarchy: Hierarchy
) -> Iterator[Line]:
    header = block.header
    names = frozenset(step_of(use.attribute) for use, _ in columns if use.attribute.is_key)
    read: list[dict[str, Key] | None] = [
        {} if step_of(use.attribute) in sought else None for use, _ in columns
    ]
    keyed = [use.attribute.is_key for use, _ in columns]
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


def _common_name(names: list[str], attribute: str) -> str:
    """Make a name from the words that most of the names have, such as PolicyCondition."""
    counts = Counter(word for name in names for word in set(words(name)))
    choices = [[word for word in words(name) if 2 * counts[word] > len(names)] for name in names]
    common = max(choices, key=len)
    is_only_prefix = len(common) == 1 and all(words(name)[-1:] != common for name in names)
    noun = singular(attribute) or "Item"
    return "".join(common) + (noun[0].upper() + noun[1:] if is_only_prefix or not common else "")
