"""Finds where each column of a header is stored: in the type's table, a translation or a link table."""

from dataclasses import replace

from inlade.impex.binding import AttributeBinding
from inlade.impex.compiler.collections import Children, EntryReader, Links, PackedCollection
from inlade.impex.compiler.expressions import Expressions, as_text
from inlade.impex.compiler.schema import (
    ItemType,
    bound_column,
    bound_or_named,
    closest_column,
    column_named,
    key_of,
    only_key,
    owner_key,
    snake_case,
)
from inlade.impex.compiler.slots import OwnColumn, Scope, Slot, Translated, ValueReader
from inlade.impex.errors import HeaderError
from inlade.impex.parser.cells import Change, element_of, map_sides, mode_of
from inlade.impex.parser.syntax import Attribute, Modifiers
from inlade.model.tables import Column, ForeignKey, Kind, Table

_LANGUAGE_COLUMNS = ("language", "language_id", "lang", "locale", "language_code")
_LANGUAGE_CODES = ("isocode", "code")

Placed = tuple[OwnColumn | Slot, Column | None]  # with the column that takes its value, if it is a single one


class Placer:
    def __init__(self, expressions: Expressions, item: ItemType) -> None:
        self._expressions = expressions
        self._schema = expressions.schema
        self._working = expressions.working
        self._item = item

    def place(self, attribute: Attribute) -> Placed:
        """An attribute that is stored only by language, and has no `lang`, takes the locale's language."""
        language = self._expressions.locale.replace("-", "_").partition("_")[0]
        if placed := self._find(attribute):
            return placed
        if not attribute.modifiers.get("lang") and (placed := self._find(_in_language(attribute, language))):
            return placed
        raise self._unplaced(attribute)

    def _find(self, attribute: Attribute) -> Placed | None:
        item, (bound, _) = self._item, self._expressions.binding_of(self._item, attribute)
        if bound.inverse:
            return self._inverse(attribute, bound), None
        if bound.link:
            return self._links(attribute, self._schema.table(bound.link), bound), None
        if column := self._expressions.own_column(item, attribute):
            return self._own(attribute, column, bound), column
        if attribute.modifiers.get("lang") and (translated := self._translated(attribute, bound)):
            return translated
        link = self._schema.beside(item.table, attribute.name)
        if link and (attribute.modifiers.get("lang") or not _is_localized(link)):
            return self._links(attribute, link, bound), None
        return None

    def _own(self, attribute: Attribute, column: Column, bound: AttributeBinding) -> OwnColumn | Slot:
        expressions, table = self._expressions, self._item.table
        if column.type.kind not in (Kind.ARRAY, Kind.JSON) or attribute.is_key:
            return OwnColumn(self._single(table, column, attribute, bound), column.name)
        if bound.type:
            raise HeaderError(f"{column.name} can hold codes, but no references. Use a link table.")

        def texts(side: Attribute) -> ValueReader:
            return ValueReader(side, expressions.scalar(table, as_text(column), side))

        whole = Attribute(attribute.name)
        keys, values = map(texts, map_sides(attribute))
        return PackedCollection(
            self._working.constraints[self._working.rows(table)].expect_writes(column.name),
            ValueReader(whole, expressions.scalar(table, column, whole)),
            EntryReader(attribute, texts(element_of(attribute))),
            EntryReader(attribute, values, keys) if column.type.kind is Kind.JSON else None,
        )

    def _single(
        self, table: Table, column: Column, attribute: Attribute, bound: AttributeBinding
    ) -> ValueReader:
        if (mode := mode_of(attribute)) is not Change.REPLACE:
            raise HeaderError(
                f"{attribute.name} has mode={mode}, but {table.name}.{column.name} holds one value. A "
                "collection needs a link table, or a column of arrays or JSON."
            )
        return self._expressions.single(table, column, attribute, bound.type)

    def _translated(self, attribute: Attribute, bound: AttributeBinding) -> Placed | None:
        located = self._schema.translations(self._item)
        name = bound.column or attribute.name
        column = located and column_named(located[0], name, f"{name}_id")
        if not located or not column:
            return None
        table, translations = located
        scope = self._scope(table, owner_key(table, self._item.table, translations.owner))
        self._localize(scope, attribute, translations.language)
        return Translated(
            self._working, scope, column.name, self._single(table, column, attribute, bound)
        ), column

    def _links(self, attribute: Attribute, table: Table, bound: AttributeBinding) -> Links:
        owner = owner_key(table, self._item.table, bound.owner)
        scope = self._scope(table, owner)
        if attribute.modifiers.get("lang") or bound.language:
            self._localize(scope, attribute, bound.language)
        key = bound_or_named(table, bound.key, "key", "key_id")
        position = bound_or_named(table, bound.position, "position")
        element = _element_column(table, bound.column, [*scope.names, key.name if key else ""])
        single = self._expressions.single
        if key:
            keys, values = map_sides(attribute)
            reader = EntryReader(
                attribute, single(table, element, values, bound.type), single(table, key, keys, None)
            )
        else:
            reader = EntryReader(attribute, single(table, element, element_of(attribute), bound.type))
        key_name, position_name = key.name if key else None, position.name if position else None
        return Links(self._working, scope, reader, element.name, key_name, position_name)

    def _inverse(self, attribute: Attribute, bound: AttributeBinding) -> Slot:
        if not bound.type:
            raise HeaderError(f"{attribute.name} is bound with `inverse`, so it needs a `type` as well.")
        other, back = self._schema.type(bound.type), Attribute(bound.inverse or "")
        if column := self._expressions.own_column(other, back):
            return self._children(attribute, other, column, bound)
        theirs = other.binding_of(back)
        link = self._schema.table(theirs.link) if theirs.link else self._schema.beside(other.table, back.name)
        if link is None:
            raise HeaderError(
                f"{attribute.name} is the inverse of {other.name}.{back.name}, which is not stored."
            )
        their_owner = owner_key(link, other.table, theirs.owner).columns[0]
        their_element = _element_column(link, theirs.column, [their_owner]).name
        scope = self._scope(link, owner_key(link, self._item.table, their_element))
        single = self._expressions.single(link, link.column(their_owner), element_of(attribute), bound.type)
        position = bound_column(link, bound.position).name if bound.position else None
        links = Links(self._working, scope, EntryReader(attribute, single), their_owner, None, position)
        if theirs_in_order := column_named(link, theirs.position or "position"):
            links.append_on_inverse_side(theirs_in_order.name, their_owner)
        return links

    def _children(self, attribute: Attribute, other: ItemType, back: Column, bound: AttributeBinding) -> Slot:
        table, owner_table = other.table, self._item.table
        key = key_of(table, back)
        held = self._working.rows(owner_table).place(key.parent_columns[0] if key else only_key(owner_table))
        element = element_of(attribute)
        reference = self._expressions.reference(other, element, only_key(table))
        return Children(
            self._working,
            Scope(self._working, self._working.rows(table), (back.name, held)),
            bound_column(table, bound.position).name if bound.position else None,
            EntryReader(attribute, ValueReader(element, reference)),
            reference,
        )

    def _scope(self, table: Table, owner: ForeignKey) -> Scope:
        rows = self._working.rows(table)
        rows.is_owned = True
        held = self._working.rows(self._item.table).place(owner.parent_columns[0])
        return Scope(self._working, rows, (owner.columns[0], held))

    def _localize(self, scope: Scope, attribute: Attribute, bound: str | None) -> None:
        table = scope.rows.table
        column = bound_or_named(table, bound, *_LANGUAGE_COLUMNS)
        if column is None:
            raise HeaderError(
                f"{attribute.name} has a language. Name its column of {table.name}, as `language`."
            )
        key = key_of(table, column)
        is_id = key and column.type.kind not in (Kind.TEXT, Kind.ENUM)
        code = column_named(self._schema.table(key.parent), *_LANGUAGE_CODES) if key and is_id else None
        language = Attribute("lang", parts=(Attribute(code.name),) if code else ())
        reader = self._expressions.single(table, column, language, None)
        scope.in_language(column.name, reader, attribute.modifiers.get("lang") or self._expressions.locale)

    def _unplaced(self, attribute: Attribute) -> HeaderError:
        item, table = self._item, self._item.table
        name = self._expressions.binding_of(item, attribute)[0].column or snake_case(attribute.name)
        if language := attribute.modifiers.get("lang"):
            shown = f"{attribute.name}[lang={language}]"
            sought = f"{name}_{language.lower()}, and no translation table has {name}"
        else:
            shown, sought = attribute.name, f"{name}, and there is no link table {table.name}_{name}"
        return HeaderError(
            f"{item.name}.{shown} is not stored: {table.name} has no column {sought}."
            f"{closest_column(name, table)} "
            "A binding can name its place, or `ignore` it."
        )


def _in_language(attribute: Attribute, language: str) -> Attribute:
    return replace(attribute, modifiers=Modifiers((*attribute.modifiers.pairs, ("lang", language))))


def _is_localized(link: Table) -> bool:
    """Whether the links are per language. A table that merely has languages as its elements is not."""
    language = column_named(link, *_LANGUAGE_COLUMNS)
    others = [key for key in link.foreign_keys if language and key.columns != (language.name,)]
    return language is not None and (len(others) > 1 or column_named(link, "value", "value_id") is not None)


def _element_column(table: Table, named: str | None, taken: list[str]) -> Column:
    if column := bound_or_named(table, named, "value", "value_id"):
        return column
    others = [key.columns[0] for key in table.foreign_keys if key.columns[0] not in taken]
    if len(others) == 1:
        return table.column(others[0])
    raise HeaderError(f"Name the column of {table.name} that holds each element, as `column` in a binding.")
