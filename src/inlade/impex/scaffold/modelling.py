"""The families of types, and their fields, that would account for all that the files say."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, reduce

from inlade.impex.language.syntax import ImpexFile
from inlade.impex.scaffold import platform
from inlade.impex.scaffold.fields import Field, Shape, Side, Values, has_lists, read, shape_of
from inlade.impex.scaffold.hierarchy import Hierarchy
from inlade.impex.scaffold.rows import Items
from inlade.impex.scaffold.survey import Line, Survey, Use, is_key, name_of, step_of, survey
from inlade.impex.scaffold.targets import Targets
from inlade.impex.scaffold.words import better_spelt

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
    found = survey(files, hierarchy)
    inference = _Inference(found, hierarchy)
    nested: _Nested = []
    for _ in range(_MOST_ROUNDS):
        before = hierarchy.changes, set(nested)
        inference.note_subtypes()
        fields = inference.fields(nested)
        sides = [side for _, each in fields for side in each.sides]
        nested = [
            (side.target, part)
            for side in sides
            if side.target
            for values in side.values
            for part in values.parts
            if part.attribute.sigil != "&"
        ]
        if before == (hierarchy.changes, set(nested)):
            break
    return _model(found, hierarchy, fields)


class _Inference:
    def __init__(self, found: Survey, hierarchy: Hierarchy) -> None:
        self._survey = found
        self._hierarchy = hierarchy
        self._items = Items(found.lines, hierarchy)
        self._read = cache(read)
        attributes: dict[str, set[str]] = defaultdict(set)
        for use in found.uses:
            attributes[use.type].add(name_of(use.attribute))
        self._targets = Targets(hierarchy, self._items, dict(attributes))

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
        """Each with one of the types that have it."""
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
            reduce(better_spelt, (each.sigil + each.name for each in attributes))
        )
        is_collection = f"{self._hierarchy.lineage(owners[0])[-1]}.{name}" in platform.COLLECTIONS
        shape = shape_of(uses, self._items, is_collection)
        sought = [
            *(use.attribute for use in uses if is_key(use.attribute)),
            *(each.attribute for _, each in nested),
        ]
        # Rows are found only by their own columns, so a collection in a key is kept as it is written.
        is_verbatim = bool(sought) and shape is not Shape.ONE and (shape is Shape.MAP or has_lists(uses))
        shape = Shape.ONE if sought else shape
        readings = [self._read(use, shape) for use in uses]
        value = Side([*(each[0] for each in readings), *(values for _, values in nested)])
        key = Side([each[1] for each in readings]) if shape is Shape.MAP else None
        value.target = None if is_verbatim else self._targets.choose(owners, spelling, value.values)
        if key:
            is_language = all(
                leaf.name.lower() == "isocode" for each in key.values for leaf in each.attribute.leaves
            )
            key.target = self._targets.choose(
                owners, "language" if is_language else f"{spelling}Key", key.values
            )
        return owners[0], Field(
            spelling, attributes, sought, shape, value, key, any(each[2] for each in readings)
        )


def _model(found: Survey, hierarchy: Hierarchy, fields: list[tuple[str, Field]]) -> Model:
    references = [
        (side.target, each) for _, own in fields for side in own.sides if side.target for each in side.values
    ]
    written = [part.type.lower() for _, each in references for part in each.attribute.parts if part.type]
    used = list(dict.fromkeys([*found.types, *(target for target, _ in references), *written, *dict(fields)]))
    hierarchy.give_roots(used)
    families: dict[str, Family] = {}
    for type in used:
        root, *others = reversed(hierarchy.lineage(type))
        family = families.setdefault(root, Family(root))
        family.types += [other for other in others if other not in family.types]
    model = Model(hierarchy, families, found.lines)
    for type, own in fields:
        model.family(type).fields[own.name.lower()] = own
    brackets = [(target, tuple(map(step_of, each.attribute.parts))) for target, each in references]
    for type, steps in dict.fromkeys([*found.keys, *brackets]):
        model.family(type).keys.append(steps)
    return model
