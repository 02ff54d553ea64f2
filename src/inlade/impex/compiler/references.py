"""Finds rows by the values of some columns, or by the document id of an `&name` column."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from inlade.impex.compiler.scalars import Expression, Leaves
from inlade.impex.compiler.schema import ItemType
from inlade.impex.errors import LineError, UnresolvedError
from inlade.impex.working_set.rows import Record, Rows, Value
from inlade.impex.working_set.tables import WorkingSet
from inlade.mapping.keys import key_condition
from inlade.mapping.names import unless_hidden
from inlade.model.tables import KeyEquality
from inlade.model.values import KEEP


@dataclass(frozen=True)
class Label:
    path: str
    name: str  # of the column, in lower case
    text: str


@dataclass(frozen=True)
class Labelled:
    type: str
    record: Record


class Labels:
    """The document ids that `&name` columns have given to rows in this run.

    A label is looked up in its own file first, and then in the file that defined it last.
    """

    def __init__(self) -> None:
        self._written: dict[Label, Labelled] = {}
        self._fresh: dict[Label, Labelled] = {}

    def find(self, label: Label) -> Record | None:
        anywhere = Label("", label.name, label.text)
        return self._current(label if label in self._fresh or label in self._written else anywhere)

    def check(self, label: Label, record: Record) -> None:
        if (known := self._current(label)) and known is not record:
            raise LineError("labels another row of this file already", f"&{label.name}", label.text)

    def give(self, label: Label, labelled: Labelled) -> None:
        self._fresh[label] = self._fresh[Label("", label.name, label.text)] = labelled

    def latest(self) -> Iterator[tuple[Label, Labelled]]:
        return ((label, labelled) for label, labelled in self._written.items() if not label.path)

    def reset(self) -> None:
        self._fresh = {}

    def note_written(self, removed: Collection[Hashable]) -> None:
        if removed:
            self._written = {
                label: replace(labelled, record=Record(labelled.record.rows))
                if labelled.record.rows.anchor(labelled.record) in removed
                else labelled
                for label, labelled in self._written.items()
            }
        self._written |= self._fresh
        self._fresh = {}

    def _current(self, label: Label) -> Record | None:
        if fresh := self._fresh.get(label):
            return fresh.record if fresh.record.values is not None else None
        written = self._written.get(label)
        return written.record.rows.current(written.record) if written else None


class Finder:
    """Finds the rows of a type, and of its subtypes."""

    def __init__(self, rows: Rows, item: ItemType, parts: Sequence[tuple[int, KeyEquality]]) -> None:
        self.rows = rows
        self.item = item
        self._index = rows.index(parts)
        self._accepted = item.accepted or frozenset()
        self._kind = rows.place(item.discriminator.name) if item.discriminator else 0
        self.find = self._find_all = self._find_kin if self._accepted else self._index.find
        names = [rows.columns[place].name for place, _ in parts]
        if condition := key_condition(rows.table, names):
            self._condition = condition
            self._others = [rows.place(name) for name in condition.columns if name not in names]
            self.find = self._find_covered

    def expect(self, keys: Iterable[tuple[Value, ...]]) -> None:
        self.rows.fetch_ahead(self._index, keys)

    def _find_kin(self, sought: tuple[Value, ...]) -> Sequence[Record]:
        return [record for record in self._index.find(sought) if record[self._kind] in self._accepted]

    def _find_covered(self, sought: tuple[Value, ...]) -> Sequence[Record]:
        """Prefer the rows that a partial unique index covers, as `inlade.mapping.partial_keys` does."""
        records = self._find_all(sought)
        covered = [record for record in records if self.rows.meets(self._condition, record)]
        return covered or [record for record in records if not self._is_altered(record)]

    def _is_altered(self, record: Record) -> bool:
        rows = self.rows
        return any(
            place not in rows.written and not rows.is_same(place, record[place], rows.initial[place])
            for place in self._others
        )


@dataclass(frozen=True)
class Part:
    """One attribute between a reference's brackets."""

    expression: Expression
    leaves: slice


class Reference:
    def __init__(
        self, working: WorkingSet, finder: Finder, parts: Sequence[Part], names: str, place: int
    ) -> None:
        """`parts` are in the finder's order. `place` is that of the parent's column that is referred to."""
        self._working = working
        self._finder = finder
        self._parts = parts
        self._resolves = [part.expression.resolve for part in parts]
        self._is_nested = any(self._resolves)
        self._place = place
        self._missing = f"no {finder.item.name} with this {names}{unless_hidden(finder.rows.table)}"
        self._several = f"more than one {finder.item.name} with this {names}"

    def prepare(self, cells: Sequence[Leaves]) -> list[Any]:
        columns = [part.expression.prepare([cell[part.leaves] for cell in cells]) for part in self._parts]
        prepared: list[Any] = []
        for leaves, parts in zip(cells, zip(*columns, strict=True), strict=True):
            error = next((part for part in parts if isinstance(part, LineError)), None)
            prepared.append(error or ((leaves, parts) if any(leaves) else None))
        return prepared

    def may_read(self, rows: Rows) -> bool:
        inner = (part.expression for part in self._parts if part.expression.resolve)
        return self._finder.rows is rows or any(
            not isinstance(expression, Reference) or expression.may_read(rows) for expression in inner
        )

    def expect(self, cells: Iterable[tuple[Leaves, tuple[Any, ...]]]) -> None:
        if not self._is_nested:
            self._finder.expect(sought for _, sought in cells)

    def record(self, prepared: tuple[Leaves, tuple[Any, ...]]) -> Record:
        leaves, sought = prepared
        if self._is_nested:
            sought = tuple(
                [
                    resolve(part) if resolve and part is not None else part
                    for resolve, part in zip(self._resolves, sought, strict=True)
                ]
            )
        find = self._finder.find
        records = find(sought)
        if len(records) == 1:
            return records[0]
        text = ":".join(leaf or "" for leaf in leaves)
        if records:
            raise LineError(self._several, None, text)
        raise UnresolvedError(self._missing, text, lambda: find(sought), self._finder.rows.table.hides_rows)

    def resolve(self, prepared: tuple[Leaves, tuple[Any, ...]]) -> Value:
        return _held(self._working, self.record(prepared), self._place)


@dataclass(frozen=True)
class LabelReference:
    working: WorkingSet
    labels: Labels
    path: str
    name: str
    parent: tuple[Rows, int] | None  # the table and column referred to; by default any row's primary key

    def prepare(self, cells: Sequence[Leaves]) -> list[Any]:
        return [text and Label(self.path, self.name.lower(), text) for (text,) in cells]

    def record(self, label: Label) -> Record:
        record = self.labels.find(label)
        if record is None:
            reason = f"no row has this &{self.name}"
            raise UnresolvedError(reason, label.text, lambda: self.labels.find(label))
        table = record.rows.table
        if self.parent and record.rows is not self.parent[0]:
            reason = f"labels a row of {table.name}, not of {self.parent[0].table.name}"
            raise LineError(reason, None, label.text)
        if not self.parent and len(table.primary_key) != 1:
            reason = f"labels a row of {table.name}, which has no primary key of one column"
            raise LineError(reason, None, label.text)
        return record

    def resolve(self, label: Label) -> Value:
        record = self.record(label)
        place = self.parent[1] if self.parent else record.rows.place(record.rows.table.primary_key[0])
        return _held(self.working, record, place)


def _held(working: WorkingSet, record: Record, place: int) -> str:
    value = record[place]
    if value is KEEP:
        value = working.referable(record, place)
    if value is None:
        rows = record.rows
        raise LineError(f"the row of {rows.table.name} has no {rows.columns[place].name} to refer to")
    return value
