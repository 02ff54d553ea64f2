"""The rows that the files speak of, found by any of their values."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from inlade.impex.language.syntax import Mode
from inlade.impex.scaffold.hierarchy import Hierarchy
from inlade.impex.scaffold.survey import Fact, Key, Line, Place, nested_keys


@dataclass(eq=False, slots=True)
class Item:
    type: str
    key_names: frozenset[str]
    key: Key
    facts: Key
    place: Place
    is_defined: bool  # or else only updated, or referred to


class Items:
    def __init__(self, lines: Sequence[Line], hierarchy: Hierarchy) -> None:
        self.all: list[Item] = []
        self.counts: Counter[str] = Counter()
        self._having: dict[Fact, dict[Item, None]] = defaultdict(dict)
        # An update waits for its row, so the order of the two does not count.
        for line in sorted(lines, key=lambda line: line.mode is Mode.UPDATE):
            if line.mode is Mode.REMOVE:
                continue
            found = [item for item in self.find(line.key) if hierarchy.is_a(item.type, line.type)]
            creates = line.mode is not Mode.UPDATE
            if not found and (creates or line.key):
                found = [self.add(Item(line.type, line.key_names, line.key, (), line.place, creates))]
            for item in found:
                self._note(item, line.facts)

    def add(self, item: Item) -> Item:
        self.all.append(item)
        self.counts[item.type] += 1
        self._note(item, item.key)
        return item

    def find(self, key: Key) -> list[Item]:
        """Rows of any type. They were written with the same attributes as the key, at each level."""
        first, *others = sorted((self._having.get(fact, {}) for fact in key), key=len) or [{}]
        return [item for item in first if all(item in each for each in others)]

    def find_by_any_route(self, key: Key) -> list[Item]:
        """Also rows that name a parent by other attributes than the key does."""
        own = tuple(fact for fact in key if len(fact[0]) == 1)
        parents = {step: set(self.find_by_any_route(nested)) for step, nested in nested_keys(key).items()}
        if not parents or not all(parents.values()):
            return self.find(key)
        return self.find(key) or [
            item
            for item in self.find(own)
            if all(
                each & set(self.find(nested_keys(item.facts).get(step, ()))) for step, each in parents.items()
            )
        ]

    def _note(self, item: Item, facts: Key) -> None:
        for fact in facts:
            if item not in self._having[fact]:
                self._having[fact][item] = None
                item.facts += (fact,)
