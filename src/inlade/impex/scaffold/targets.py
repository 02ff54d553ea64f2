"""Which type a reference points to, and so which types must share a table."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from inlade.impex.language.syntax import Attribute
from inlade.impex.scaffold import platform
from inlade.impex.scaffold.fields import Values, is_translated
from inlade.impex.scaffold.hierarchy import Hierarchy
from inlade.impex.scaffold.rows import Item, Items
from inlade.impex.scaffold.survey import Key, name_of
from inlade.impex.scaffold.words import singular, stems


class Targets:
    def __init__(self, hierarchy: Hierarchy, items: Items, attributes: Mapping[str, set[str]]) -> None:
        """`attributes` has the names that the headers give to each type."""
        self._hierarchy = hierarchy
        self._items = items
        self._attributes = attributes
        self._found: dict[Key, list[Item]] = {}

    def choose(self, owners: Sequence[str], name: str, values: Sequence[Values]) -> str | None:
        """None if the values are plain, or are the codes of an enumeration."""
        parts = [part for each in values for part in each.attribute.parts]
        is_mixed = any(each.leaves and not each.attribute.parts for each in values)
        if not parts or is_mixed or any(is_translated(each.attribute) for each in values):
            return None
        hierarchy, names = self._hierarchy, {name_of(part) for part in parts}
        stated = self._stated(owners, name, parts)
        keys = list(dict.fromkeys(key for each in values for key in each.keys))
        chosen = [stated] if stated else []
        while type := self._next(owners, name, keys, chosen):
            if stated:
                hierarchy.extend(hierarchy.lineage(type)[-1], stated)
            hierarchy.join((chosen or [type])[0], type, name)
            chosen.append(type)
        if chosen or names == {"code"}:
            return chosen[0] if chosen else None
        return self._by_name(name, names, bool(keys)) or self._invented(owners[0], name)

    def _stated(self, owners: Sequence[str], name: str, parts: Sequence[Attribute]) -> str | None:
        """By the brackets, the platform or the attribute's own name."""
        hierarchy, names = self._hierarchy, {name_of(part) for part in parts}
        written = [hierarchy.named(part.type) for part in parts if part.type]
        lineages = [type for owner in owners for type in hierarchy.lineage(owner)]
        if known := platform.target_of(lineages, name.lower(), names):
            written.append(known.lower())
        for other in written[1:]:
            hierarchy.join(written[0], other, name)
        if written:
            return max(written, key=lambda type: len(hierarchy.lineage(type)))
        namesake = singular(name).lower()
        return namesake if 2 * len(names & self._attributes.get(namesake, set())) > len(names) else None

    def _next(self, owners: Sequence[str], name: str, keys: list[Key], chosen: list[str]) -> str | None:
        """The type that best accounts for the keys that the chosen ones do not."""
        hierarchy = self._hierarchy
        family = hierarchy.family(chosen[0]) if chosen else None
        matched: dict[str, dict[Key, Item]] = defaultdict(dict)
        for key in keys:
            if key not in self._found:
                self._found[key] = self._items.find(key)
            if all(hierarchy.family(item.type) != family for item in self._found[key]):
                for item in self._found[key]:
                    matched[item.type][key] = item
        kin = {stem for type in chosen or owners for stem in stems(hierarchy.spelling(type))}

        def rank(type: str) -> tuple[bool, int, int, int]:
            own = stems(hierarchy.spelling(type))
            shared = len(set(own) & set(stems(name)))
            return own[-1:] == stems(name)[-1:], len(matched[type]), shared, len(kin & set(own))

        fitting = [type for type in matched if self._fits(type, name, matched[type], keys, chosen)]
        return max(fitting, key=rank, default=None)

    def _fits(
        self, type: str, name: str, matched: dict[Key, Item], keys: list[Key], chosen: list[str]
    ) -> bool:
        """Whether the matches are more than chance: the code 1, or `default`, can be that of anything."""
        hierarchy = self._hierarchy
        if any(steps[0][0] == "&" for key in matched for steps, _ in key):
            return True
        if chosen and self._is_standard(type) and any(map(self._is_standard, chosen)):
            return False
        own, is_telling = stems(hierarchy.spelling(type)), any(len(key) > 1 for key in matched)
        if not chosen and self._is_enumeration(keys) and own[-2:] != stems(name)[-2:]:
            return False
        if own[-1:] == stems(name)[-1:] or (is_telling and not chosen and 2 * len(matched) >= len(keys)):
            return True
        if not any(item.key_names <= {steps[0] for steps, _ in key} for key, item in matched.items()):
            return False
        if not is_telling and all(value.isdigit() for key in matched for _, value in key):
            return False
        if not chosen:
            return is_telling or 2 * len(matched) >= len(keys)
        # The first word is often a prefix that all of a project's types have.
        is_alike = any(set(own[1:]) & set(stems(hierarchy.spelling(other))) for other in chosen)
        return is_alike or (is_telling and 2 * len(matched) >= min(len(keys), self._items.counts[type]))

    def _is_enumeration(self, keys: list[Key]) -> bool:
        """Bare codes, some of which no row has. A text column holds them with nothing missing."""
        is_bare = all([steps for steps, _ in key] == [("code",)] for key in keys)
        return is_bare and not all(self._found[key] for key in keys)

    def _is_standard(self, type: str) -> bool:
        return self._hierarchy.lineage(type)[-1] in self._hierarchy.standard

    def _by_name(self, name: str, names: set[str], has_values: bool) -> str | None:
        """With no row to go by, the only family that has these attributes and a name like this one."""
        own, is_label = stems(name), any(each[0] == "&" for each in names)
        needed = (
            len(set(own)) if has_values else min(2, len(own))
        )  # A wrong guess would list rows as missing.
        found = []
        for type, attributes in self._attributes.items():
            theirs = stems(self._hierarchy.spelling(type))
            is_alike = theirs[-1:] == own[-1:] and len(set(own) & set(theirs)) >= needed
            if names <= attributes and (is_alike or is_label):
                found.append(type)
        return found[0] if len({self._hierarchy.family(type) for type in found}) == 1 else None

    def _invented(self, owner: str, name: str) -> str:
        """A type that no header has, named after the attribute."""
        written = name[0].upper() + singular(name)[1:]
        if written.lower() in self._attributes or written.lower() in self._hierarchy.standard:
            written = self._hierarchy.spelling(owner) + written
        return self._hierarchy.named(written)
