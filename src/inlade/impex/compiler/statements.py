"""A compiled header, which runs each of its lines on the working set."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, repeat, zip_longest
from typing import Any

from inlade.impex.compiler.expressions import Translation
from inlade.impex.compiler.references import Finder, Label, Labelled, Labels
from inlade.impex.compiler.scalars import Resolve
from inlade.impex.compiler.schema import ItemType, Schema
from inlade.impex.compiler.slots import Own, Slot, attempt
from inlade.impex.errors import LineError, UnresolvedError
from inlade.impex.parser.syntax import IGNORE, Header, HeaderColumn, Mode, Row
from inlade.impex.working_set.rows import Index, Record, Rows, Value, Values
from inlade.impex.working_set.tables import WorkingSet
from inlade.model.values import KEEP, shown

SKIP = object()  # what `<ignore>` is prepared as

# What a line's cells were prepared as: one for each compiled column, and then the labels.
Given = tuple[Any, ...]
# A column of the row itself: its place in `Given` and in a record, and what resolves it.
Cell = tuple[int, int, Resolve | None]


@dataclass(frozen=True)
class CompiledColumn:
    source: HeaderColumn
    slot: Own | Slot
    translation: Translation
    holds_bytes: bool

    @cached_property
    def label(self) -> str:
        attribute = self.source.attribute
        language = attribute.modifiers.get("lang")
        return attribute.sigil + attribute.name + (f"[lang={language}]" if language else "")

    @cached_property
    def is_key(self) -> bool:
        return self.source.attribute.modifiers.is_on("unique")

    def prepare(self, cells: Sequence[str]) -> tuple[list[Any], bool]:
        """For each cell, SKIP, a `LineError` or what the slot takes; and whether there is any error."""
        default = self.source.attribute.modifiers.get("default") or ""
        found: dict[str, Any] = {cell: cell or default for cell in dict.fromkeys(cells)}
        for cell, text in found.items():
            if text[:1] == "<" and text.lower() == IGNORE:
                found[cell] = LineError(f"a key cannot be {IGNORE}") if self.is_key else SKIP
            elif self.translation:
                found[cell] = attempt(lambda own: self.translation.cell(own, self.holds_bytes), text)
        pending = [cell for cell, text in found.items() if isinstance(text, str)]
        found.update(zip(pending, self.slot.prepare([found[cell] for cell in pending]), strict=True))
        faulty = {cell: error for cell, error in found.items() if isinstance(error, LineError)}
        for cell, error in faulty.items():
            found[cell] = LineError(str(error), self.label, error.value or cell or default)
        return list(map(found.__getitem__, cells)), bool(faulty)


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


@dataclass(frozen=True)
class Labelling:
    labels: Labels
    path: str
    columns: Sequence[tuple[str, int]]  # each name, with its cell


@dataclass(eq=False)
class Statement:
    header: Header
    item: ItemType
    rows: Rows
    columns: Sequence[CompiledColumn]
    finder: Finder | None  # None if it has no key
    keys: Sequence[Cell]  # in the finder's order
    cells: Sequence[Cell]
    twins: Sequence[Cell]  # those whose column the header has named before
    slots: Sequence[tuple[int, Slot]]
    labelling: Labelling
    remover: Remover | None

    def __post_init__(self) -> None:
        rows, item = self.rows, self.item
        self._mode = self.header.mode
        self._takes_all = self.header.modifiers.is_on("batchmode") and self._mode in (
            Mode.UPDATE,
            Mode.REMOVE,
        )
        self._kind = rows.place(item.discriminator.name) if item.discriminator else None
        own = [(place, rows.columns[place]) for _, place, _ in (*self.keys, *self.cells)]
        self._defaulted = [place for place, column in own if column.has_default and not column.nullable]
        self._on_update = [
            (at, place) for at, place, _ in (*self.keys, *self.cells) if rows.columns[place].follows_updates
        ]
        self._names = ", ".join(self.columns[at].label for at, _, _ in sorted(self.keys))
        self.reads_files = any(column.translation.reads_files for column in self.columns)

    @property
    def inserts(self) -> bool:
        return self._mode in (Mode.INSERT, Mode.INSERT_UPDATE)

    def prepare(self, lines: Sequence[Row]) -> list[Given | LineError]:
        width, count = self.header.width, len(lines)
        cells: list[Sequence[str]] = [
            *islice(zip_longest(*(line.cells for line in lines), fillvalue=""), width)
        ]
        cells += repeat([""] * count, width + 1 - len(cells))  # the last is for virtual columns
        prepared = [
            own.prepare(cells[width if own.source.cell is None else own.source.cell]) for own in self.columns
        ]
        columns = [values for values, _ in prepared]
        for at, place, _ in self.keys:
            if place in self._defaulted and (default := self.rows.initial[place]) is not KEEP:
                columns[at] = [default if value is None else value for value in columns[at]]
        path = self.labelling.path
        for name, cell in self.labelling.columns:
            columns.append(
                [Label(path, name, text) if text and text != IGNORE else None for text in cells[cell]]
            )
        found: list[Given | LineError] = list(zip(*columns, strict=True)) if columns else [()] * count
        for values in reversed([values for values, has_errors in prepared if has_errors]):
            for position, value in enumerate(values):
                if isinstance(value, LineError):
                    found[position] = value
        return found

    def match(self, given: Given) -> tuple[tuple[Value, ...], Sequence[Record]]:
        """The line's key, and the rows that have it."""
        if self.finder is None:
            return (), self._labelled(given)
        sought: list[Value] = []
        try:
            for at, _, resolve in self.keys:
                value = given[at]
                sought.append(resolve(value) if resolve and value is not None else value)
        except LineError as error:
            if self._mode is Mode.REMOVE and isinstance(error, UnresolvedError) and not error.may_be_hidden:
                return (), ()
            error.column = self.columns[at].label
            raise
        key = tuple(sought)
        found = self.finder.find(key)
        if not found:
            if self._mode is Mode.UPDATE:
                raise self._unmatched(self.finder, key, given)
            return key, ()
        if self._mode is Mode.INSERT:
            raise LineError(f"a {self.item.name} has this key already", self._names, self._shown(given))
        if len(found) > 1 and not self._takes_all:
            raise LineError(f"more than one {self.item.name} has this key", self._names, self._shown(given))
        if self.item is not self.finder.item:
            self._check_subtype(found)
        return key, tuple(found)

    def create(self, key: tuple[Value, ...], given: Given, is_shell: bool = False) -> Record:
        """A shell lacks its collections, and those references that cannot be resolved yet."""
        rows = self.rows
        values = rows.initial.copy()
        if self._kind is not None:
            values[self._kind] = self.item.value
        for (_, place, _), value in zip(self.keys, key, strict=True):
            values[place] = value
        if is_shell:
            for cell in self.cells:
                with suppress(UnresolvedError):
                    self._fill(values, given, [cell])
        else:
            self._fill(values, given, self.cells)
        self._finish(values, rows.initial, None if is_shell else given)
        record = Record(rows)
        rows.put(record, values)
        if self.slots and not is_shell:
            self._apply_slots(record, given, is_replay=False)
        return record

    def assign(self, record: Record, given: Given, is_replay: bool = False) -> None:
        assert record.values is not None
        old = list(record.values)
        values = old.copy()
        self._fill(values, given, self.cells)
        if self.twins or self._defaulted:
            self._finish(values, old, given)
        if values != old:
            self.rows.put(record, values)
        if self.slots:
            self._apply_slots(record, given, is_replay)
        for at, place in self._on_update:
            if given[at] is not SKIP:
                self.rows.stated[place].add(record)

    def check_labels(self, records: Sequence[Record], given: Given) -> None:
        for label in filter(None, given[len(self.columns) :]):
            if len(records) > 1:
                raise LineError("cannot label more than one row", f"&{label.name}", label.text)
            self.labelling.labels.check(label, records[0])

    def give_labels(self, record: Record, given: Given) -> None:
        for label in filter(None, given[len(self.columns) :]):
            self.labelling.labels.give(label, Labelled(self.item.name, record))

    def _fill(self, values: list[Value], given: Given, cells: Sequence[Cell]) -> None:
        try:
            for at, place, resolve in cells:
                value = given[at]
                if value is not SKIP:
                    values[place] = resolve(value) if resolve and value is not None else value
        except LineError as error:
            error.column = self.columns[at].label
            raise

    def _finish(self, values: list[Value], old: Values, given: Given | None) -> None:
        """An empty cell cannot write NULL to a mandatory column, but it can leave that at its default."""
        rows = self.rows
        for twin in self.twins if given else ():
            self._add_twin(values, given or (), twin)
        for place in self._defaulted:
            default = rows.initial[place]
            if values[place] is None and (default is KEEP or rows.is_same(place, old[place], default)):
                values[place] = old[place]

    def _add_twin(self, values: list[Value], given: Given, twin: Cell) -> None:
        at, place, _ = twin
        first = values[place]
        self._fill(values, given, [twin])
        earlier = (
            own for own, same, _ in (*self.keys, *self.cells, *self.twins) if same == place and own != at
        )
        is_given = any(given[own] is not SKIP for own in earlier if own < at or self.columns[own].is_key)
        if is_given and not self.rows.is_same(place, first, values[place]):
            reason = "the header has this attribute twice, and the cells differ"
            raise LineError(reason, self.columns[at].label, shown(values[place]))
        if is_given:
            values[place] = first

    def _apply_slots(self, record: Record, given: Given, is_replay: bool) -> None:
        try:
            for at, slot in self.slots:
                if given[at] is not SKIP:
                    slot.apply(record, given[at], is_replay)
        except LineError as error:
            error.column = self.columns[at].label
            raise

    def _labelled(self, given: Given) -> Sequence[Record]:
        """Without a key, a line can still name its row by a label that an earlier line gave."""
        if self._mode is Mode.INSERT:
            return ()
        labels, own = self.labelling.labels, next(filter(None, given[len(self.columns) :]), None)
        if own is None:
            raise LineError("has neither a key nor a label to find its row by")
        record = labels.find(own)
        if record and record.rows is not self.rows:
            raise LineError(f"labels a row of {record.rows.table.name}", f"&{own.name}", own.text)
        if not record and self._mode is Mode.UPDATE:
            raise UnresolvedError(f"no row has this &{own.name}", own.text, lambda: labels.find(own))
        return (record,) if record else ()

    def _check_subtype(self, found: Sequence[Record]) -> None:
        accepted = self.item.accepted
        for record in found if accepted and self._kind is not None else ():
            if (kind := record[self._kind or 0]) not in (accepted or ()):
                raise LineError(
                    f"the stored row is no {self.item.name}, and a row keeps its type", None, kind
                )

    def _unmatched(self, finder: Finder, key: tuple[Value, ...], given: Given) -> UnresolvedError:
        reason = f"no {self.item.name} has this key, and UPDATE creates none"
        error = UnresolvedError(reason, self._shown(given), lambda: finder.find(key))
        error.column = self._names
        return error

    def _shown(self, given: Given) -> str:
        return ", ".join(_text_of(given[at]) for at, _, _ in sorted(self.keys))


def _text_of(prepared: Any) -> str:
    if isinstance(prepared, tuple):
        return ":".join(leaf or "" for leaf in prepared[0])
    return prepared.text if isinstance(prepared, Label) else prepared or ""
