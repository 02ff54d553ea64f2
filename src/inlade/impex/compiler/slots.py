"""Defines slots, the places that a column's value is written to: the row itself, or its translation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from inlade.impex.compiler.scalars import Expression, attempt
from inlade.impex.errors import LineError
from inlade.impex.parser.cells import leaf_values
from inlade.impex.parser.syntax import Attribute
from inlade.impex.working_set.rows import Record, Rows, Value
from inlade.impex.working_set.tables import WorkingSet


class Slot(Protocol):
    def prepare(self, cells: Sequence[str]) -> list[Any]:
        """Return for each cell a `LineError`, or the argument for `apply`."""

    def apply(self, record: Record, prepared: Any, is_replay: bool) -> None:
        """Write the value. A replay runs a line again after an earlier one, and must not append twice."""


@dataclass(frozen=True)
class ValueReader:
    """Reads a cell that holds one value."""

    attribute: Attribute
    expression: Expression

    def prepare(self, cells: Sequence[str]) -> list[Any]:
        if not self.attribute.parts:
            return self.expression.prepare([(cell or None,) for cell in cells])
        leaves = [attempt(lambda text: leaf_values(self.attribute, text), cell) for cell in cells]
        prepared = iter(self.expression.prepare([cell for cell in leaves if not isinstance(cell, LineError)]))
        return [cell if isinstance(cell, LineError) else next(prepared) for cell in leaves]

    def value(self, prepared: Any) -> Value:
        resolve = self.expression.resolve
        value: Value = resolve(prepared) if resolve and prepared is not None else prepared
        return value


@dataclass(frozen=True)
class OwnColumn:
    """A column of the row itself. A statement fills all of these at once."""

    reader: ValueReader
    name: str

    def prepare(self, cells: Sequence[str]) -> list[Any]:
        return self.reader.prepare(cells)


class Scope:
    """Selects the rows of a link or translation table that belong to one owner and language."""

    def __init__(self, working: WorkingSet, rows: Rows, owner: tuple[str, int]) -> None:
        """`owner` is the column that points to the owner, with the place of the owner's column."""
        self.rows = rows
        self.names = [owner[0]]
        self._working = working
        self._held = owner[1]
        self._language: tuple[ValueReader, str] | None = None
        self._prepared: list[Any] = []

    def in_language(self, column: str, reader: ValueReader, language: str) -> None:
        self.names.append(column)
        self._language = reader, language

    def of(self, record: Record) -> tuple[Value, ...]:
        owner = self._working.referable(record, self._held)
        if owner is None:
            raise LineError(f"the row has no {record.rows.columns[self._held].name} to be referred to by")
        if not self._language:
            return (owner,)
        reader, language = self._language
        self._prepared = self._prepared or reader.prepare([language])
        if isinstance(self._prepared[0], LineError):
            raise LineError(f"the language is {self._prepared[0]}", None, language)
        return owner, reader.value(self._prepared[0])


class Translated:
    """A localized attribute that is stored in a translation table."""

    def __init__(self, working: WorkingSet, scope: Scope, column: str, reader: ValueReader) -> None:
        rows = scope.rows
        constraints = working.constraints[rows]
        constraints.expect_inserts()
        self.prepare = reader.prepare
        self._reader = reader
        self._scope = scope
        self._scope_places = [constraints.expect_writes(name) for name in scope.names]
        self._place = constraints.expect_writes(column)
        self._index = rows.index_on(scope.names)
        rows.key = rows.key or tuple(scope.names)

    def apply(self, record: Record, prepared: Any, is_replay: bool) -> None:
        rows, value, scope = self._scope.rows, self._reader.value(prepared), self._scope.of(record)
        translations = self._index.find(scope)
        if len(translations) > 1:
            raise LineError(f"{rows.table.name} has more than one row for this language")
        if translations:
            rows.set(translations[0], self._place, value)
        elif value is not None:
            rows.add([*zip(self._scope_places, scope, strict=True), (self._place, value)])
