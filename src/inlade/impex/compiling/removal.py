"""Removing a row with its links and translations, unless anything else still refers to it."""

from dataclasses import dataclass

from inlade.impex.compiling.schema import Schema
from inlade.impex.faults import UnresolvedError
from inlade.impex.working.records import Index, Record
from inlade.impex.working.rows import Rows
from inlade.impex.working.working_set import WorkingSet


@dataclass(frozen=True)
class _Dependent:
    rows: Rows
    index: Index
    held: tuple[int, ...]  # the places, in the parent, of what it points to
    is_owned: bool


class Remover:
    def __init__(self, working: WorkingSet, schema: Schema, rows: Rows) -> None:
        self._working = working
        self._dependents: dict[Rows, list[_Dependent]] = {}
        self._describe(schema, rows)

    @property
    def tables(self) -> list[Rows]:
        """All that it may remove from."""
        return list(self._dependents)

    def remove(self, records: list[Record]) -> None:
        """Rows that go together may refer to each other."""
        held = [
            (each, self._held(each, record)) for record in records for each in self._dependents[record.rows]
        ]
        for record in records:
            record.rows.put(record, None)
        for dependent, sought in sorted(held, key=lambda each: not each[0].is_owned):
            if None not in sought and (found := dependent.index.find(sought)):
                if not dependent.is_owned:
                    raise _still_needed(dependent, sought, records)
                self.remove(list(found))

    def _held(self, dependent: _Dependent, record: Record) -> tuple[str | None, ...]:
        return tuple(self._working.referable(record, place) for place in dependent.held)

    def _describe(self, schema: Schema, rows: Rows) -> None:
        own = self._dependents[rows] = []
        for key, is_owned in schema.dependents(rows.table):
            child = self._working.rows(schema.table(key.child))
            held = tuple(map(rows.place, key.parent_columns))
            own.append(_Dependent(child, child.index_on(key.columns), held, is_owned))
            if is_owned and child not in self._dependents:
                child.is_owned = True
                self._describe(schema, child)


def _still_needed(
    dependent: _Dependent, sought: tuple[str | None, ...], going: list[Record]
) -> UnresolvedError:
    return UnresolvedError(
        f"rows of {dependent.rows.table.name} still refer to it",
        None,
        lambda: all(record in going for record in dependent.index.find(sought)),
    )
