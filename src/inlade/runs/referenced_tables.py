"""Finds the tables that an import's foreign keys and look-ups refer to."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from inlade.errors import InladeError, TransientError
from inlade.mapping.headers import foreign_key_of
from inlade.mapping.names import Catalog, loose
from inlade.model.child_imports import levels_of
from inlade.model.definitions import ColumnRule, ImportDefinition, Mode
from inlade.model.tables import Place, Table, TableName
from inlade.plans.graph import Reference


class Tables(NamedTuple):
    """The tables of one database."""

    database: str  # as `place_of` names it
    catalog: Catalog | None  # None if the database does not answer

    def get(self, name: TableName) -> Table | None:
        try:
            return self.catalog.get(name) if self.catalog else None
        except TransientError:
            raise
        except InladeError:
            return None  # the import will meet it too, and report it

    def place(self, name: TableName) -> Place:
        """A table that is yet to be created is known by its name alone."""
        table = self.get(name)
        schema = None if name.schema in ("public", "main") else name.schema
        return self.database, table.name if table else TableName(name.name.lower(), schema)

    def children(self, definition: ImportDefinition) -> tuple[tuple[str, Place], ...]:
        """Return the name and the table of each level below the top."""
        return tuple((level.name, self.place(level.table)) for level in levels_of(definition) if level.link)

    def references(self, definition: ImportDefinition, is_whole: bool) -> Iterator[Reference]:
        """Only a feed that is loaded whole, and not file by file, can have two passes."""
        yield from self._own_references(definition, is_whole)
        for child in definition.children:
            # A reference's `columns` name columns of the top-level table, so a child's has none.
            yield from (replace(to, columns=()) for to in self.references(child, is_whole=False))

    def _own_references(self, definition: ImportDefinition, is_whole: bool) -> Iterator[Reference]:
        table = self.get(definition.table)
        rules = {loose(name): rule for name, rule in definition.columns.items()}

        def reference(place: Place, reason: str, columns: tuple[str, ...]) -> Reference:
            optional = _optional(definition, table, columns) if table and is_whole else ()
            return Reference(place, reason, columns=columns, optional=optional)

        for key in table.foreign_keys if table else ():
            if not all(rules.get(loose(name), ColumnRule()).ignored for name in key.columns):
                reason = f"the foreign key {key.child}({', '.join(key.columns)}) refers to {key.parent}"
                yield reference((self.database, key.parent), reason, key.columns)
        for name, rule in definition.columns.items():
            columns = _spellings(table, name)
            for parent in self._looked_up(table, columns[0] if columns else name, rule, is_outermost=True):
                yield reference(self.place(parent), f"{name} is looked up in {parent}", columns)

    def _looked_up(
        self, table: Table | None, column: str, rule: ColumnRule, is_outermost: bool = False
    ) -> Iterator[TableName]:
        """Yield the tables that a rule searches, other than the parent of the import's own foreign key."""
        if not (lookup := rule.lookup):
            return
        key = foreign_key_of(table, column) if table else None
        if (name := lookup.table or (key.parent if key else None)) is None:
            return
        if lookup.table or not is_outermost:
            yield name
        parent = self.get(name)
        for inner, inner_rule in (*lookup.by, *lookup.on_create.items()):
            yield from self._looked_up(parent, next(iter(_spellings(parent, inner or "")), ""), inner_rule)


def _spellings(table: Table | None, name: str) -> tuple[str, ...]:
    return tuple(
        column.name for column in (table.columns if table else ()) if loose(column.name) == loose(name)
    )


def _optional(definition: ImportDefinition, table: Table, columns: tuple[str, ...]) -> tuple[str, ...]:
    """Return those of the columns that a first pass could leave empty, for a second pass to fill."""
    rules = {loose(name): rule for name, rule in definition.columns.items()}
    key = set(map(loose, definition.key))
    nullable = tuple(name for name in columns if table.column(name).nullable)
    is_bound = any(
        loose(name) in key or rules.get(loose(name), ColumnRule()).insert_only for name in nullable
    )
    return () if is_bound or definition.mode is Mode.DELETE else nullable
