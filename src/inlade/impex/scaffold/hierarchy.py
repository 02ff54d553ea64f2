"""Which types extend which, as it comes to light. A family is the types that share a table."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from inlade.impex.scaffold import platform
from inlade.impex.scaffold.words import better_spelt, singular, words


class Hierarchy:
    """Types go by their names in lower case."""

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
        """`catalogversion` as `catalogVersion`, after the type."""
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
        if own := [type for type in self.lineage(child) if type not in above]:
            if self.is_a(child, parent):
                return
            self._parents[own[-1]] = parent
            self.changes += 1
            self.join(parent, child)

    def join(self, one: str, other: str, attribute: str = "") -> None:
        """They have some ancestor in common, as `attribute` refers to both."""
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
        for family, own in tops.items():
            if len(own) > 1:
                name = _common_name([self.spelling(top) for top in own], self._hints[family])
                while name.lower() not in own and (name.lower() in used or name.lower() in self._spellings):
                    name = f"Any{name}"
                root = self.named(name)
                self._parents |= {top: root for top in own if top != root}
                self.join(family, root)


def _common_name(names: list[str], attribute: str) -> str:
    """The words that most of the names have, such as PolicyCondition."""
    counts = Counter(word for name in names for word in set(words(name)))
    choices = [[word for word in words(name) if 2 * counts[word] > len(names)] for name in names]
    common = max(choices, key=len)
    is_only_prefix = len(common) == 1 and all(words(name)[-1:] != common for name in names)
    own = singular(attribute) or "Item"
    return "".join(common) + (own[0].upper() + own[1:] if is_only_prefix or not common else "")
