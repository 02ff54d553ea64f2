"""Defines a compiled header, which runs each of its lines on the working set."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

from inlade.impex.compiler.expressions import Translation
from inlade.impex.compiler.references import Finder, Label, Labelled, Labels
from inlade.impex.compiler.scalars import Resolve, attempt
from inlade.impex.compiler.schema import ItemType, Schema
from inlade.impex.compiler.slots import OwnColumn, Slot
from inlade.impex.errors import LineError, UnresolvedError
from inlade.impex.parser.lines import cells_by_column
from inlade.impex.parser.syntax import IGNORE, Header, HeaderColumn, Mode, Row
from inlade.impex.working_set.rows import Index, Record, Rows, Value, Values
from inlade.impex.working_set.tables import WorkingSet
from inlade.model.values import KEEP, display_value

SKIP = object()  # what `<ignore>` is prepared as

# What a line's cells were prepared as: one for each compiled column, and then the labels.
Prepared = tuple[Any, ...]
# A column of the row itself: its place in `Prepared` and in a record, and what resolves it.
Cell = tuple[int, int, Resolve | None]


@dataclass(frozen=True)
class CompiledColumn:
    source: HeaderColumn
    slot: OwnColumn | Slot
    translation: Translation
    holds_bytes: bool

    @cached_property
    def label(self) -> str:
        attribute = self.source.attribute
        language = attribute.modifiers.get("lang")
        return attribute.sigil + attribute.name + (f"[lang={language}]" if language else "")

    @cached_property
    def is_key(self) -> bool:
        return self.source.attribute.is_key

    def prepare(self, cells: Sequence[str]) -> tuple[list[Any], bool]:
        """Return for each cell SKIP, a `LineError` or the slot's argument, and whether any is an error."""
        default = self.source.attribute.modifiers.get("default") or ""
        prepared: dict[str, Any] = {cell: cell or default for cell in dict.fromkeys(cells)}
        for cell, text in prepared.items():
            if text[:1] == "<" and text.lower() == IGNORE:
                prepared[cell] = LineError(f"a key cannot be {IGNORE}") if self.is_key else SKIP
            elif self.translation.steps:
                prepared[cell] = attempt(lambda raw: self.translation.cell(raw, self.holds_bytes), text)
        pending = [cell for cell, text in prepared.items() if isinstance(text, str)]
        prepared.update(zip(pending, self.slot.prepare([prepared[cell] for cell in pending]), strict=True))
        faulty = {cell: error for cell, error in prepared.items() if isinstance(error, LineError)}
        for cell, error in faulty.items():
            prepared[cell] = LineError(str(error), self.label, error.value or cell or default)
        return list(map(prepared.__getitem__, cells)), bool(faulty)


@dataclass(frozen=True)
class _Dependent:
    rows: Rows
    index: Index
    held: tuple[int, ...]  # the places of the parent's columns that are referred to
    is_owned: bool


class Remover:
    """Removes rows with their links and translations, unless something else still refers to them."""

    def __init__(self, working: WorkingSet, schema: Schema, rows: Rows) -> None:
        self._working = working
        self._dependents: dict[Rows, list[_Dependent]] = {}
        self._describe(schema, rows)

    @property
    def tables(self) -> list[Rows]:
        """The tables that rows may be removed from."""
        return list(self._dependents)

    def remove(self, records: list[Record]) -> None:
        """Remove the records together, since they may refer to each other."""
        held = [
            (dependent, tuple(self._working.referable(record, place) for place in dependent.held))
            for record in records
            for dependent in self._dependents[record.rows]
        ]
        for record in records:
            record.rows.put(record, None)
        for dependent, sought in sorted(held, key=lambda pair: not pair[0].is_owned):
            if None not in sought and (children := dependent.index.find(sought)):
                if not dependent.is_owned:
                    raise _still_needed(dependent, sought, records)
                self.remove(list(children))

    def _describe(self, schema: Schema, rows: Rows) -> None:
        dependents = self._dependents[rows] = []
        for key, is_owned in schema.dependents(rows.table):
            child = self._working.rows(schema.table(key.child))
            held = tuple(map(rows.place, key.parent_columns))
            dependents.append(_Dependent(child, child.index_on(key.columns), held, is_owned))
            if is_owned and child not in self._dependents:
                child.is_owned = True
                self._describe(schema, child)


@dataclass(eq=False)
class Statement:
    header: Header
    item: ItemType
    rows: Rows
    columns: Sequence[CompiledColumn]
    finder: Finder | None  # None if the header has no key
    keys: Sequence[Cell]  # in the finder's order
    cells: Sequence[Cell]
    repeats: Sequence[Cell]  # cells for a column that the header has already named
    slots: Sequence[tuple[int, Slot]]
    labels: Labels
    label_cells: Sequence[tuple[str, int]]  # the name of each `&` column, with its cell
    path: str  # of the file that its labels belong to
    remover: Remover | None

    def __post_init__(self) -> None:
        rows, item = self.rows, self.item
        self._mode = self.header.mode
        self._takes_all = self.header.modifiers.is_on("batchmode") and not self.inserts
        self._kind = rows.place(item.discriminator.name) if item.discriminator else None
        filled = [(place, rows.columns[place]) for _, place, _ in (*self.keys, *self.cells)]
        self._defaulted = [place for place, column in filled if column.has_default and not column.nullable]
        self._on_update = [
            (at, place) for at, place, _ in (*self.keys, *self.cells) if rows.columns[place].follows_updates
        ]
        self._names = ", ".join(self.columns[at].label for at, _, _ in sorted(self.keys))
        self.reads_files = any(column.translation.reads_files for column in self.columns)

    @property
    def inserts(self) -> bool:
        return self._mode in (Mode.INSERT, Mode.INSERT_UPDATE)

    @property
    def only_fills_its_row(self) -> bool:
        """Whether a line does no more than find or create one row, and copy its cells into it."""
        finds_its_type = self.finder.item is self.item if self.finder else self._mode is Mode.INSERT
        others = (self.slots, self.label_cells, self.repeats, self.remover, self._on_update)
        return finds_its_type and not any(others)

    def has_default(self, place: int) -> bool:
        """Whether an empty cell leaves the column at its default."""
        return place in self._defaulted

    def initial_values(self) -> list[Value]:
        values = self.rows.initial.copy()
        if self._kind is not None:
            values[self._kind] = self.item.value
        return values

    def prepare(self, lines: Sequence[Row]) -> list[Prepared | LineError]:
        width, count = self.header.width, len(lines)
        cells = cells_by_column(lines, width)
        cells += repeat([""] * count, width + 1 - len(cells))  # the last is for virtual columns
        prepared = [
            column.prepare(cells[width if column.source.cell is None else column.source.cell])
            for column in self.columns
        ]
        columns = [values for values, _ in prepared]
        for at, place, _ in self.keys:
            if place in self._defaulted and (default := self.rows.initial[place]) is not KEEP:
                columns[at] = [default if value is None else value for value in columns[at]]
        for name, cell in self.label_cells:
            columns.append(
                [Label(self.path, name, text) if text and text != IGNORE else None for text in cells[cell]]
            )
        results: list[Prepared | LineError] = list(zip(*columns, strict=True)) if columns else [()] * count
        for values in reversed([values for values, has_errors in prepared if has_errors]):
            for position, value in enumerate(values):
                if isinstance(value, LineError):
                    results[position] = value
        return results

    def match(self, prepared: Prepared) -> tuple[tuple[Value, ...], Sequence[Record]]:
        """Return the line's key, and the rows that have it."""
        if self.finder is None:
            return (), self._labelled(prepared)
        sought: list[Value] = []
        try:
            for at, _, resolve in self.keys:
                value = prepared[at]
                sought.append(resolve(value) if resolve and value is not None else value)
        except LineError as error:
            if self._mode is Mode.REMOVE and isinstance(error, UnresolvedError) and not error.may_be_hidden:
                return (), ()
            error.column = self.columns[at].label
            raise
        key = tuple(sought)
        records = self.finder.find(key)
        if not records:
            if self._mode is Mode.UPDATE:
                raise self._unmatched(self.finder, key, prepared)
            return key, ()
        if self._mode is Mode.INSERT:
            raise LineError(f"a {self.item.name} has this key already", self._names, self._shown(prepared))
        if len(records) > 1 and not self._takes_all:
            raise LineError(
                f"more than one {self.item.name} has this key", self._names, self._shown(prepared)
            )
        if self.item is not self.finder.item:
            self._check_subtype(records)
        return key, tuple(records)

    def create(self, key: tuple[Value, ...], prepared: Prepared, is_shell: bool = False) -> Record:
        """Add a row. A shell, which breaks a cycle, lacks its collections and unresolved references."""
        rows, values = self.rows, self.initial_values()
        for (_, place, _), value in zip(self.keys, key, strict=True):
            values[place] = value
        if is_shell:
            for cell in self.cells:
                with suppress(UnresolvedError):
                    self._fill(values, prepared, [cell])
        else:
            self._fill(values, prepared, self.cells)
        self._finish(values, rows.initial, None if is_shell else prepared)
        record = Record(rows)
        rows.put(record, values)
        if self.slots and not is_shell:
            self._apply_slots(record, prepared, is_replay=False)
        return record

    def assign(self, record: Record, prepared: Prepared, is_replay: bool = False) -> None:
        assert record.values is not None
        old = list(record.values)
        values = old.copy()
        self._fill(values, prepared, self.cells)
        if self.repeats or self._defaulted:
            self._finish(values, old, prepared)
        if values != old:
            self.rows.put(record, values)
        if self.slots:
            self._apply_slots(record, prepared, is_replay)
        for at, place in self._on_update:
            if prepared[at] is not SKIP:
                self.rows.stated[place].add(record)

    def check_labels(self, records: Sequence[Record], prepared: Prepared) -> None:
        for label in filter(None, prepared[len(self.columns) :]):
            if len(records) > 1:
                raise LineError("cannot label more than one row", f"&{label.name}", label.text)
            self.labels.check(label, records[0])

    def give_labels(self, record: Record, prepared: Prepared) -> None:
        for label in filter(None, prepared[len(self.columns) :]):
            self.labels.give(label, Labelled(self.item.name, record))

    def _fill(self, values: list[Value], prepared: Prepared, cells: Sequence[Cell]) -> None:
        try:
            for at, place, resolve in cells:
                value = prepared[at]
                if value is not SKIP:
                    values[place] = resolve(value) if resolve and value is not None else value
        except LineError as error:
            error.column = self.columns[at].label
            raise

    def _finish(self, values: list[Value], old: Values, prepared: Prepared | None) -> None:
        """An empty cell cannot write NULL to a mandatory column, but it can leave that at its default."""
        rows = self.rows
        for cell in self.repeats if prepared else ():
            self._fill_repeat(values, prepared or (), cell)
        for place in self._defaulted:
            default = rows.initial[place]
            if values[place] is None and (default is KEEP or rows.is_same(place, old[place], default)):
                values[place] = old[place]

    def _fill_repeat(self, values: list[Value], prepared: Prepared, cell: Cell) -> None:
        at, place, _ = cell
        first = values[place]
        self._fill(values, prepared, [cell])
        earlier = (
            other
            for other, same, _ in (*self.keys, *self.cells, *self.repeats)
            if same == place and other != at
        )
        is_given = any(
            prepared[other] is not SKIP for other in earlier if other < at or self.columns[other].is_key
        )
        if is_given and not self.rows.is_same(place, first, values[place]):
            reason = "the header has this attribute twice, and the cells differ"
            raise LineError(reason, self.columns[at].label, display_value(values[place]))
        if is_given:
            values[place] = first

    def _apply_slots(self, record: Record, prepared: Prepared, is_replay: bool) -> None:
        try:
            for at, slot in self.slots:
                if prepared[at] is not SKIP:
                    slot.apply(record, prepared[at], is_replay)
        except LineError as error:
            error.column = self.columns[at].label
            raise

    def _labelled(self, prepared: Prepared) -> Sequence[Record]:
        """Without a key, a line can still name its row by a label that an earlier line gave."""
        if self._mode is Mode.INSERT:
            return ()
        labels, label = self.labels, next(filter(None, prepared[len(self.columns) :]), None)
        if label is None:
            raise LineError("has neither a key nor a label to find its row by")
        record = labels.find(label)
        if record and record.rows is not self.rows:
            raise LineError(f"labels a row of {record.rows.table.name}", f"&{label.name}", label.text)
        if not record and self._mode is Mode.UPDATE:
            raise UnresolvedError(f"no row has this &{label.name}", label.text, lambda: labels.find(label))
        return (record,) if record else ()

    def _check_subtype(self, records: Sequence[Record]) -> None:
        accepted = self.item.accepted
        for record in records if accepted and self._kind is not None else ():
            if (kind := record[self._kind or 0]) not in (accepted or ()):
                raise LineError(
                    f"the stored row is no {self.item.name}, and a row keeps its type", None, kind
                )

    def _unmatched(self, finder: Finder, key: tuple[Value, ...], prepared: Prepared) -> UnresolvedError:
        reason = f"no {self.item.name} has this key, and UPDATE creates none"
        error = UnresolvedError(reason, self._shown(prepared), lambda: finder.find(key))
        error.column = self._names
        return error

    def _shown(self, prepared: Prepared) -> str:
        return ", ".join(_text_of(prepared[at]) for at, _, _ in sorted(self.keys))


def _still_needed(
    dependent: _Dependent, sought: tuple[str | None, ...], going: list[Record]
) -> UnresolvedError:
    return UnresolvedError(
        f"rows of {dependent.rows.table.name} still refer to it",
        None,
        lambda: all(record in going for record in dependent.index.find(sought)),
    )


def _text_of(prepared: Any) -> str:
    if isinstance(prepared, tuple):
        return ":".join(leaf or "" for leaf in prepared[0])
    return prepared.text if isinstance(prepared, Label) else prepared or ""
