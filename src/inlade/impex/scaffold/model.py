"""Infers the types, fields and references that account for all that the files say.

A family is the set of types that share one table.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, reduce

from inlade.impex.parser.syntax import Attribute, ImpexFile
from inlade.impex.scaffold import platform
from inlade.impex.scaffold.fields import Field, Shape, Side, Values, has_lists, is_translated, read, shape_of
from inlade.impex.scaffold.platform import better_spelt, singular, stems
from inlade.impex.scaffold.survey import (
    Hierarchy,
    Item,
    Items,
    Key,
    Line,
    Survey,
    Use,
    name_of,
    step_of,
    survey,
)

_MOST_ROUNDS = 50  # Each round learns of one more level of brackets, or of one more subtype's attributes.

_Nested = list[tuple[str, Values]]


@dataclass
class Family:
    root: str
    types: list[str] = field(default_factory=list)  # the others, each after its parent
    fields: dict[str, Field] = field(default_factory=dict)  # by name in lower case
    keys: list[tuple[str, ...]] = field(default_factory=list)  # the steps that its rows are found by


@dataclass(frozen=True)
class Model:
    hierarchy: Hierarchy
    families: dict[str, Family]  # by root
    lines: list[Line]

    def family(self, type: str) -> Family:
        return self.families[self.hierarchy.lineage(type)[-1]]


def model_of(files: Sequence[ImpexFile]) -> Model:
    hierarchy = Hierarchy()
    surveyed = survey(files, hierarchy)
    inference = _Inference(surveyed, hierarchy)
    nested: _Nested = []
    for _ in range(_MOST_ROUNDS):
        before = hierarchy.changes, set(nested)
        inference.note_subtypes()
        fields = inference.fields(nested)
        nested = [
            (target, part)
            for _, member in fields
            for target, values in member.references
            for part in values.parts
            if part.attribute.sigil != "&"
        ]
        if before == (hierarchy.changes, set(nested)):
            break
    return _model(surveyed, hierarchy, fields)


class _Inference:
    def __init__(self, surveyed: Survey, hierarchy: Hierarchy) -> None:
        self._survey = surveyed
        self._hierarchy = hierarchy
        self._items = Items(surveyed.lines, hierarchy)
        self._read = cache(read)
        attributes: dict[str, set[str]] = defaultdict(set)
        for use in surveyed.uses:
            attributes[use.type].add(name_of(use.attribute))
        self._targets = _Targets(hierarchy, self._items, dict(attributes))

    def note_subtypes(self) -> None:
        """A line that names a row of another type shows that type to be a subtype of its own."""
        hierarchy = self._hierarchy
        for item in self._items.all:
            others = [
                other
                for other in self._items.find(item.key)
                if other.is_defined and other.type != item.type and other.key_names == item.key_names
            ]
            kin = [other for other in others if hierarchy.family(other.type) == hierarchy.family(item.type)]
            if kin and (not item.is_defined or kin[0].place < item.place):
                hierarchy.extend(kin[0].type, item.type)
            elif others and not item.is_defined and self._is_abstract(item.type, others[0].type):
                hierarchy.extend(others[0].type, item.type)

    def _is_abstract(self, updated: str, defined: str) -> bool:
        hierarchy = self._hierarchy
        if hierarchy.lineage(defined)[-1] in hierarchy.standard:
            return False
        return updated in hierarchy.standard or defined.endswith(updated.removeprefix("abstract"))

    def fields(self, nested: _Nested) -> list[tuple[str, Field]]:
        """Return each field with one of the types that have it."""
        groups: dict[tuple[str, str], tuple[list[Use], _Nested]] = defaultdict(lambda: ([], []))
        family = self._hierarchy.family
        for use in self._survey.uses:
            if use.attribute.sigil != "&":
                groups[family(use.type), name_of(use.attribute)][0].append(use)
        for type, values in nested:
            groups[family(type), name_of(values.attribute)][1].append((type, values))
        return [self._field(name, *group) for (_, name), group in groups.items()]

    def _field(self, name: str, uses: list[Use], nested: _Nested) -> tuple[str, Field]:
        owners = list(dict.fromkeys([*(use.type for use in uses), *(type for type, _ in nested)]))
        attributes = [*(use.attribute for use in uses), *(values.attribute for _, values in nested)]
        spelling = self._hierarchy.respelt(
            reduce(better_spelt, (attribute.sigil + attribute.name for attribute in attributes))
        )
        is_collection = f"{self._hierarchy.lineage(owners[0])[-1]}.{name}" in platform.COLLECTIONS
        shape = shape_of(uses, self._items, is_collection)
        sought = [
            *(use.attribute for use in uses if use.attribute.is_key),
            *(values.attribute for _, values in nested),
        ]
        # Rows are found only by their own columns, so a collection in a key is kept as it is written.
        is_verbatim = bool(sought) and shape is not Shape.ONE and (shape is Shape.MAP or has_lists(uses))
        shape = Shape.ONE if sought else shape
        readings = [self._read(use, shape) for use in uses]
        value = Side([*(reading[0] for reading in readings), *(values for _, values in nested)])
        key = Side([reading[1] for reading in readings]) if shape is Shape.MAP else None
        value.target = None if is_verbatim else self._targets.choose(owners, spelling, value.values)
        if key:
            is_language = all(
                leaf.name.lower() == "isocode" for group in key.values for leaf in group.attribute.leaves
            )
            key.target = self._targets.choose(
                owners, "language" if is_language else f"{spelling}Key", key.values
            )
        return owners[0], Field(
            name=spelling,
            attributes=attributes,
            sought=sought,
            shape=shape,
            value=value,
            key=key,
            repeats=any(reading[2] for reading in readings),
        )


class _Targets:
    """Chooses which type a reference points to, and so which types must share a table."""

    def __init__(self, hierarchy: Hierarchy, items: Items, attributes: Mapping[str, set[str]]) -> None:
        """`attributes` has the names that the headers give to each type."""
        self._hierarchy = hierarchy
        self._items = items
        self._attributes = attributes
        self._found: dict[Key, list[Item]] = {}

    def choose(self, owners: Sequence[str], name: str, values: Sequence[Values]) -> str | None:
        """Return the type referred to, or None for plain values and the codes of an enumeration."""
        parts = [part for group in values for part in group.attribute.parts]
        is_mixed = any(group.leaves and not group.attribute.parts for group in values)
        if not parts or is_mixed or any(is_translated(group.attribute) for group in values):
            return None
        hierarchy, names = self._hierarchy, {name_of(part) for part in parts}
        stated = self._stated(owners, name, parts)
        keys = list(dict.fromkeys(key for group in values for key in group.keys))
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
        """Return the type that the brackets, the platform or the attribute's own name indicate."""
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
        """Return the type that best accounts for the keys that the chosen types do not."""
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
            type_stems = stems(hierarchy.spelling(type))
            shared = len(set(type_stems) & set(stems(name)))
            return type_stems[-1:] == stems(name)[-1:], len(matched[type]), shared, len(kin & set(type_stems))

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
        type_stems, is_telling = stems(hierarchy.spelling(type)), any(len(key) > 1 for key in matched)
        if not chosen and self._is_enumeration(keys) and type_stems[-2:] != stems(name)[-2:]:
            return False
        if type_stems[-1:] == stems(name)[-1:] or (
            is_telling and not chosen and 2 * len(matched) >= len(keys)
        ):
            return True
        if not any(item.key_names <= {steps[0] for steps, _ in key} for key, item in matched.items()):
            return False
        if not is_telling and all(value.isdigit() for key in matched for _, value in key):
            return False
        if not chosen:
            return is_telling or 2 * len(matched) >= len(keys)
        # The first word is often a prefix that all of a project's types have.
        is_alike = any(set(type_stems[1:]) & set(stems(hierarchy.spelling(other))) for other in chosen)
        return is_alike or (is_telling and 2 * len(matched) >= min(len(keys), self._items.counts[type]))

    def _is_enumeration(self, keys: list[Key]) -> bool:
        """Whether the keys are bare codes, some of which no row has. A text column suits those."""
        is_bare = all([steps for steps, _ in key] == [("code",)] for key in keys)
        return is_bare and not all(self._found[key] for key in keys)

    def _is_standard(self, type: str) -> bool:
        return self._hierarchy.lineage(type)[-1] in self._hierarchy.standard

    def _by_name(self, name: str, names: set[str], has_values: bool) -> str | None:
        """Where no row matches, return the only family that has these attributes and a similar name."""
        name_stems, is_label = stems(name), any(part[0] == "&" for part in names)
        # With values, a wrong guess would list rows as missing, so all words must match.
        needed = len(set(name_stems)) if has_values else min(2, len(name_stems))
        candidates = []
        for type, attributes in self._attributes.items():
            theirs = stems(self._hierarchy.spelling(type))
            is_alike = theirs[-1:] == name_stems[-1:] and len(set(name_stems) & set(theirs)) >= needed
            if names <= attributes and (is_alike or is_label):
                candidates.append(type)
        return candidates[0] if len({self._hierarchy.family(type) for type in candidates}) == 1 else None

    def _invented(self, owner: str, name: str) -> str:
        """Make up a type that no header has, named after the attribute."""
        written = name[0].upper() + singular(name)[1:]
        if written.lower() in self._attributes or written.lower() in self._hierarchy.standard:
            written = self._hierarchy.spelling(owner) + written
        return self._hierarchy.named(written)


def _model(surveyed: Survey, hierarchy: Hierarchy, fields: list[tuple[str, Field]]) -> Model:
    references = [reference for _, member in fields for reference in member.references]
    written = [part.type.lower() for _, values in references for part in values.attribute.parts if part.type]
    used = list(
        dict.fromkeys([*surveyed.types, *(target for target, _ in references), *written, *dict(fields)])
    )
    hierarchy.give_roots(used)
    families: dict[str, Family] = {}
    for type in used:
        root, *others = reversed(hierarchy.lineage(type))
        family = families.setdefault(root, Family(root))
        family.types += [other for other in others if other not in family.types]
    model = Model(hierarchy, families, surveyed.lines)
    for type, member in fields:
        model.family(type).fields[member.name.lower()] = member
    brackets = [(target, tuple(map(step_of, values.attribute.parts))) for target, values in references]
    for type, steps in dict.fromkeys([*surveyed.keys, *brackets]):
        model.family(type).keys.append(steps)
    return model
