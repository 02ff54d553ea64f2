"""Finds the table of a type, and the column, translation table or link table of an attribute."""

import re
from dataclasses import dataclass
from itertools import chain

from inlade.impex.binding import AttributeBinding, Binding, Translations, TypeBinding
from inlade.impex.errors import HeaderError
from inlade.impex.parser.syntax import Attribute
from inlade.mapping.names import Catalog, listed, matches, nearest
from inlade.model.tables import Column, ForeignKey, Table, TableName

_LINK_COLUMNS = frozenset({"id", "value", "key", "position", "language"})


@dataclass(frozen=True)
class ItemType:
    name: str
    table: Table
    lineage: tuple[TypeBinding, ...]
    discriminator: Column | None = None
    value: str | None = None  # the discriminator's value in a new row
    accepted: frozenset[str] | None = None  # the values of the type and its subtypes; None for any

    def bound(self, key: str) -> AttributeBinding | None:
        return next(
            (ancestor.attributes[key] for ancestor in self.lineage if key in ancestor.attributes), None
        )

    def binding_of(self, attribute: Attribute) -> AttributeBinding:
        name = attribute.name.lower()
        return self.bound(attribute.sigil + name) or self.bound(name) or AttributeBinding()


class Schema:
    def __init__(self, catalog: Catalog, binding: Binding) -> None:
        self.catalog = catalog
        self.binding = binding
        self._types: dict[str, ItemType | None] = {}

    def get(self, name: str) -> ItemType | None:
        if name.lower() not in self._types:
            self._types[name.lower()] = self._describe(name)
        return self._types[name.lower()]

    def type(self, name: str) -> ItemType:
        if item := self.get(name):
            return item
        root = [*self.binding.lineage(name)][-1].name
        raise HeaderError(
            f"The type {name} has no table {snake_case(root)}. Name its `table`, or the type that it "
            "`extends`, in a binding. `inlade impex --scaffold` proposes tables."
        )

    def table(self, name: TableName) -> Table:
        if table := self.catalog.get(name):
            return table
        raise HeaderError(f"The binding names the table {name}, which does not exist.")

    def type_of(self, name: TableName) -> ItemType:
        """Return the most general type that the table holds."""
        items = [item for item in map(self.get, self.binding.types) if item and item.table.name == name]
        if len(roots := [item for item in items if item.accepted is None]) == 1 or len(items) == 1:
            return (roots or items)[0]
        return ItemType(
            name.name, self.table(name), tuple(chain.from_iterable(item.lineage for item in items))
        )

    def beside(self, table: Table, suffix: str) -> Table | None:
        """Return the table that is named like this one plus the suffix, if it exists."""
        return self.catalog.get(TableName(f"{table.name.name}_{snake_case(suffix)}", table.name.schema))

    def translations(self, item: ItemType) -> tuple[Table, Translations] | None:
        if bound := next((ancestor.translations for ancestor in item.lineage if ancestor.translations), None):
            return self.table(bound.table), bound
        table = self.beside(item.table, "translation")
        return (table, Translations(table.name)) if table else None

    def dependents(self, table: Table) -> list[tuple[ForeignKey, bool]]:
        """List the foreign keys to the table, each with whether its rows are removed with their parent.

        That holds for links and translations.
        """
        keys, owned = list(table.referenced_by), set()
        for item in filter(None, map(self.get, self.binding.types)):
            bound_type = item.lineage[0]
            bound = [
                (attribute.link, attribute.owner)
                for attribute in bound_type.attributes.values()
                if attribute.link
            ]
            if texts := bound_type.translations:
                bound.append((texts.table, texts.owner))
            for name, owner in bound:
                if child := self.catalog.get(name):
                    owned.add(child.name)
                    if item.table.name == table.name:
                        keys.append(owner_key(child, table, owner))
        if translations := self.beside(table, "translation"):
            owned.add(translations.name)
        distinct = {(key.child, key.columns): key for key in keys}.values()
        return [(key, key.child in owned or _is_bare_link(self.table(key.child), table)) for key in distinct]

    def _describe(self, name: str) -> ItemType | None:
        lineage = tuple(self.binding.lineage(name))
        table_name = next((ancestor.table for ancestor in lineage if ancestor.table), None)
        table = self.catalog.get(table_name or TableName(snake_case(lineage[-1].name)))
        if table is None:
            return None
        bound = lineage[0]
        discriminator = next((ancestor.discriminator for ancestor in lineage if ancestor.discriminator), None)
        if discriminator is None:
            return ItemType(bound.name, table, lineage)
        kin = (other for other in self.binding.types.values() if bound in self.binding.lineage(other.name))
        values = frozenset(other.value or other.name for other in kin)
        accepted = values if bound.extends or bound.value else None
        column = bound_column(table, discriminator)
        return ItemType(bound.name, table, lineage, column, bound.value or bound.name, accepted)


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def column_named(table: Table, *names: str) -> Column | None:
    """Return the first of the named columns that the table has, ignoring case and punctuation."""
    for name in names:
        candidates = matches(name, [column.name for column in table.columns])
        if len(candidates) > 1:
            raise HeaderError(f"{name} could be any of {listed(candidates)} in {table.name}. Bind it to one.")
        if candidates:
            return table.column(candidates[0])
    return None


def bound_column(table: Table, name: str) -> Column:
    if column := column_named(table, name):
        return column
    raise HeaderError(f"The table {table.name} has no column {name}.{closest_column(name, table)}")


def bound_or_named(table: Table, bound: str | None, *usual_names: str) -> Column | None:
    return bound_column(table, bound) if bound else column_named(table, *usual_names)


def closest_column(name: str, table: Table) -> str:
    near = nearest(name, [column.name for column in table.columns])
    return f" Did you mean {near}?" if near else ""


def key_of(table: Table, column: Column) -> ForeignKey | None:
    return next((key for key in table.foreign_keys if key.columns == (column.name,)), None)


def only_key(table: Table) -> str:
    """Return the primary key's one column, which a reference holds if no foreign key names another."""
    if len(table.primary_key) != 1:
        raise HeaderError(f"{table.name} has no primary key of one column, so nothing can refer to it.")
    return table.primary_key[0]


def owner_key(child: Table, parent: Table, named: str | None) -> ForeignKey:
    """Return the key by which the rows of a link or translation table point to their owner."""
    keys = [key for key in child.foreign_keys if key.parent == parent.name and len(key.columns) == 1]
    if not named and len(keys) == 1:
        return keys[0]
    column = bound_or_named(child, named, "owner_id", f"{parent.name.name}_id")
    if column is None:
        raise HeaderError(f"Name the column of {child.name} that points to {parent.name}, as `owner`.")
    return key_of(child, column) or ForeignKey(child.name, (column.name,), parent.name, (only_key(parent),))


def _is_bare_link(table: Table, parent: Table) -> bool:
    """Whether the table only links rows to other rows or values, and has no data of its own."""
    references = {name for key in table.foreign_keys for name in key.columns}
    others = {column.name.lower() for column in table.columns if column.name not in references}
    has_elements = len(table.foreign_keys) == 2 or "value" in others
    is_named_so = any(table.name.name.startswith(f"{key.parent.name}_") for key in table.foreign_keys)
    is_apart = table.name != parent.name and not table.referenced_by
    return is_apart and is_named_so and has_elements and others <= _LINK_COLUMNS
