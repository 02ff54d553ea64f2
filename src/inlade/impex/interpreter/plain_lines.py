"""Works out column by column what many lines of one header give, if they only fill columns of their row."""

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Any

from inlade.impex.compiler.references import Reference
from inlade.impex.compiler.slots import OwnColumn
from inlade.impex.compiler.statements import SKIP, Cell, Prepared, Statement
from inlade.impex.errors import LineError
from inlade.impex.working_set.rows import Value, Values, picker

Picked = tuple[Value, ...]

_UNRESOLVED = object()


class PlainLines:
    """A line's own row is all that it changes, so each reference is resolved once for all the lines."""

    def __init__(self, statement: Statement, references: dict[int, Reference]) -> None:
        self._statement, self._references = statement, references
        self._initial = tuple(statement.initial_values())
        self.cells_of = picker([place for _, place, _ in statement.cells])
        self._with_cells = self._placer(statement.cells)
        self._with_all = self._placer([*statement.keys, *statement.cells])

    @classmethod
    def of(cls, statement: Statement) -> "PlainLines | None":
        if not statement.only_fills_its_row:
            return None
        references = {}
        for at, _, resolve in (*statement.keys, *statement.cells):
            slot = statement.columns[at].slot
            if resolve and isinstance(slot, OwnColumn):
                reference = slot.reader.expression
                if not isinstance(reference, Reference) or reference.may_read(statement.rows):
                    return None
                references[at] = reference
        return cls(statement, references)

    def resolved(self, lines: Sequence[Prepared]) -> Iterator[tuple[Picked, Picked] | None]:
        """Each line's key and other values, or None if it needs a closer look. Fetches the keys' rows."""
        statement, odd = self._statement, set[int]()
        columns: list[Sequence[Any]] = list(zip(*lines, strict=True))
        for at, reference in self._references.items():
            columns[at] = _resolved(reference, columns[at])
        for at, place, _ in (*statement.keys, *statement.cells):
            marks = {SKIP, _UNRESOLVED, *([None] if statement.has_default(place) else [])}
            if not marks.isdisjoint(columns[at]):
                odd.update(line for line, value in enumerate(columns[at]) if value in marks)
        keys, cells = (
            list(zip(*(columns[at] for at, _, _ in own), strict=True) if own else repeat((), len(lines)))
            for own in (statement.keys, statement.cells)
        )
        if statement.finder:
            statement.finder.expect([key for key in keys if _UNRESOLVED not in key] if odd else keys)
        pairs = zip(keys, cells, strict=True)
        return (None if line in odd else pair for line, pair in enumerate(pairs)) if odd else pairs

    def created(self, key: Picked, cells: Picked) -> Values:
        return self._with_all(self._initial + key + cells)

    def assigned(self, values: Values, cells: Picked) -> Values:
        return self._with_cells((*values, *cells))

    def _placer(self, cells: Sequence[Cell]) -> Callable[[Picked], Picked]:
        """The function takes a row's values followed by those of the cells, and puts these in place."""
        width = len(self._initial)
        sources = {place: width + at for at, (_, place, _) in enumerate(cells)}
        return picker([sources.get(place, place) for place in range(width)])


def _resolved(reference: Reference, cells: Sequence[Any]) -> list[Any]:
    distinct = dict(zip(map(id, cells), cells, strict=True))  # equal cells were prepared as one object
    sought = {at: cell for at, cell in distinct.items() if cell is not None and cell is not SKIP}
    reference.expect(sought.values())
    for at, cell in sought.items():
        try:
            distinct[at] = reference.resolve(cell)
        except LineError:
            distinct[at] = _UNRESOLVED
    return list(map(distinct.__getitem__, map(id, cells)))
