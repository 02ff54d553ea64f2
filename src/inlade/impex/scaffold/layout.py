"""Lays the inferred model out in tables, and builds the binding from its types to them."""

from typing import Any

from inlade.impex.parser.syntax import Attribute
from inlade.impex.scaffold import platform
from inlade.impex.scaffold.fields import Field, Shape, Side, ValueType, value_type
from inlade.impex.scaffold.model import Family, Model
from inlade.impex.scaffold.platform import sql_name
from inlade.impex.scaffold.survey import step_of
from inlade.impex.scaffold.tables import ID, Names, NewColumn, NewIndex, NewTable
from inlade.mapping.names import loose
from inlade.model.tables import Kind

_CODE = ValueType(Kind.TEXT)


class Layout:
    """The `tables` for a model, and the `types` of their binding."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._spelling = model.hierarchy.spelling
        self._names = Names()  # of tables and indexes, which PostgreSQL and SQLite keep together
        self.tables: list[NewTable] = []
        self.types: dict[str, dict[str, Any]] = {}  # as in a binding's file
        self._relations = {
            root: link for root, family in model.families.items() if (link := self._link_of(family))
        }
        self._tables = {
            root: NewTable(self._names.claim(sql_name(self._spelling(root))))
            for root in sorted(model.families)
            if root not in self._relations
        }
        for root, table in self._tables.items():
            self._family(self._model.families[root], table)
        for root, (owner, relation) in self._relations.items():
            bound = self.types[self._spelling(owner.root)]["attributes"]
            link = bound[owner.fields[relation.collection].name]
            attributes = {relation.owner: link["owner"], relation.element: link["column"]}
            self.types[self._spelling(root)] = {"table": link["link"], "attributes": attributes}

    def _family(self, family: Family, table: NewTable) -> None:
        self.tables.append(table)
        names, attributes = Names(), dict[str, Any]()
        implied = {"pk", "itemtype"} if family.types else {"pk"}
        fields = [member for name, member in family.fields.items() if name not in implied]
        for member in fields:
            if inverse := self._inverse(family, member):
                attributes[member.name] = inverse
            elif member.shape is not Shape.ONE:
                attributes[member.name] = self._link(table, member)
        singles = [member for member in fields if member.name not in attributes]
        # Plain attributes claim their names first, so that those which must be bound are few.
        claims = sorted(singles, key=lambda member: (member.name[0] == "@", bool(member.value.target)))
        stems = {member.name: names.claim(_wanted(member)) for member in claims}
        places: dict[str, str] = {}
        translated = []
        for member in singles:
            column = self._column(stems[member.name], member.name, member.value)
            if _needs_binding(member, column.name, family, stems):
                attributes[member.name] = column.name
            for step, attribute in _own_steps(member).items():
                name = column.name
                if language := attribute.modifiers.get("lang"):
                    name = names.claim(f"{name}_{sql_name(language)}")
                    attributes[f"{member.name}[lang={language}]"] = name
                places[step] = name
                table.columns.append(NewColumn(name, column.type, column.parent))
            if any(
                step_of(attribute) not in places and _has_language(attribute)
                for attribute in member.attributes
            ):
                translated.append(column)
        table.primary_key = names.claim("id", "pk")
        bound: dict[str, Any] = {}
        if loose(table.name) != loose(family.root):
            bound["table"] = table.name
        if family.types:
            bound["discriminator"] = names.claim("item_type")
            table.columns.insert(0, NewColumn(bound["discriminator"], _CODE, is_required=True))
        if translated:
            bound["translations"] = self._translations(table, translated, names)
        if attributes:
            bound["attributes"] = attributes
        if bound:
            self.types[self._spelling(family.root)] = bound
        for type in family.types:
            parent = self._model.hierarchy.lineage(type)[1]
            self.types[self._spelling(type)] = {"extends": self._spelling(parent)}
        self._index(table, [[places[step] for step in key if step in places] for key in family.keys])

    def _column(self, name: str, attribute: str, side: Side, is_required: bool = False) -> NewColumn:
        if side.target:
            return NewColumn(name, ID, self._tables[self._model.family(side.target).root], is_required)
        return NewColumn(name, value_type(attribute, side.values), None, is_required)

    def _link(self, owner: NewTable, member: Field) -> dict[str, str]:
        table = self._child(owner, sql_name(member.name), "owner_id")
        bound = {"link": table.name, "owner": "owner_id"}
        if any(map(_has_language, member.attributes)):
            bound["language"] = "language"
            table.columns.append(NewColumn("language", _CODE, is_required=True))
        if member.key:
            bound["key"] = "key_id" if member.key.target else "key"
            table.columns.append(self._column(bound["key"], "code", member.key, is_required=True))
        bound["column"] = "value_id" if member.value.target else "value"
        is_required = not member.key and bool(member.value.target)
        table.columns.append(self._column(bound["column"], member.name, member.value, is_required))
        # A unique index makes it a set, so that `mode=append` adds nothing when a file is run again.
        identity = tuple(column.name for column in table.columns[: -1 if member.key else None])
        self._add_index(table, identity, is_unique=not member.repeats)
        if not member.key:
            bound["position"] = "position"
            table.columns.append(NewColumn("position", ID))
        return bound

    def _translations(self, owner: NewTable, columns: list[NewColumn], names: Names) -> dict[str, str]:
        table = self._child(owner, "translation", names.claim("owner_id", "item_id"))
        table.primary_key = owner.primary_key
        table.columns += [NewColumn(names.claim("language", "lang"), _CODE, is_required=True), *columns]
        key = (table.columns[0].name, table.columns[1].name)
        self._add_index(table, key, is_unique=True)
        return {"table": table.name, "owner": key[0], "language": key[1]}

    def _child(self, owner: NewTable, suffix: str, column: str) -> NewTable:
        table = NewTable(self._names.claim(f"{owner.name}_{suffix}"))
        table.columns.append(NewColumn(column, ID, owner, is_required=True))
        self.tables.append(table)
        return table

    def _index(self, table: NewTable, keys: list[list[str]]) -> None:
        """Index the keys. No index is unique, since headers may use several keys, with NULL in them."""
        references = {column.name for column in table.columns if column.parent}
        wanted = {tuple(sorted(set(key), key=lambda name: (name in references, name))) for key in keys if key}
        for key in sorted(wanted):
            if not any(other != key and other[: len(key)] == key for other in wanted):
                self._add_index(table, key, is_unique=False)

    def _add_index(self, table: NewTable, columns: tuple[str, ...], is_unique: bool) -> None:
        name = self._names.claim(f"{'uq' if is_unique else 'ix'}_{table.name}")
        table.indexes.append(NewIndex(name, columns, is_unique))

    def _inverse(self, family: Family, member: Field) -> dict[str, str] | None:
        back = platform.INVERSES.get(f"{family.root}.{member.name.lower()}")
        if not back or not member.value.target or member.shape is not Shape.MANY:
            return None
        other = self._model.family(member.value.target)
        theirs = other.fields.get(back)
        if not theirs or not theirs.value.target or self._model.family(theirs.value.target) is not family:
            return None
        return {"type": self._spelling(other.root), "inverse": theirs.name}

    def _link_of(self, family: Family) -> tuple[Family, platform.Relation] | None:
        """If the type's rows are the elements of a collection that the files also fill, return its owner."""
        relation = platform.RELATIONS.get(family.root)
        if not relation or family.types or set(family.fields) != {relation.owner, relation.element}:
            return None
        owner, element = (family.fields[name].value.target for name in (relation.owner, relation.element))
        collection = self._model.family(owner).fields.get(relation.collection) if owner else None
        if not (
            owner and element and collection and collection.shape is Shape.MANY and collection.value.target
        ):
            return None
        is_same = self._model.family(collection.value.target) is self._model.family(element)
        return (self._model.family(owner), relation) if is_same else None


def _wanted(member: Field) -> str:
    return sql_name(member.name) + ("_id" if member.value.target else "")


def _has_language(attribute: Attribute) -> bool:
    return bool(attribute.modifiers.get("lang"))


def _own_steps(member: Field) -> dict[str, Attribute]:
    """Return what needs a column in the type's own table. Of a localized attribute, only keys do."""
    attributes = member.sought if any(map(_has_language, member.attributes)) else member.attributes
    return {step_of(attribute): attribute for attribute in attributes}


def _needs_binding(member: Field, column: str, family: Family, stems: dict[str, str]) -> bool:
    """Whether the attribute's name alone might match another column, or none."""
    bare = member.name.removeprefix("@")
    by_name = {loose(bare), loose(f"{bare}_id")}
    has_rival = any(loose(other) in by_name for name, other in stems.items() if name != member.name)
    has_twin = member.name != bare and bare.lower() in family.fields
    return has_rival or has_twin or loose(column) not in by_name
