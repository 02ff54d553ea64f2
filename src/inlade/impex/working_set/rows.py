"""The rows of one table that the working set holds, and their indexes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, Protocol

import pyarrow as pa

from inlade.changes.cascades import delete_cascades, update_cascades
from inlade.mapping.constants import default_of
from inlade.mapping.equality import (
    Normalizer,
    ServerKeys,
    is_decided_by_server,
    key_normalizer,
    require_readable,
    value_normalizer,
)
from inlade.model import arrays
from inlade.model.tables import Check, Column, KeyEquality, Table
from inlade.model.values import KEEP, PENDING
from inlade.targets.protocol import HANDLE, Target

# In the text forms of `inlade.model.values`. In a new row, KEEP is what only the database will know.
Value = str | None
Values = Sequence[Value]


class Record:
    """Its values are replaced whole, and never changed in place."""

    __slots__ = ("handle", "line", "rows", "stored", "values")

    def __init__(self, rows: "Rows", stored: Values | None = None, handle: int = -1) -> None:
        self.rows = rows
        self.stored = stored  # None if it is new
        self.values = stored  # None if it is removed
        self.handle = handle  # its place among those that `rows` has fetched
        self.line = 0  # the serial number of the last line that changed it

    def __getitem__(self, place: int) -> Value:
        assert self.values is not None
        return self.values[place]


def picker(places: Sequence[int]) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    if len(places) > 1:
        return itemgetter(*places)
    if not places:
        return lambda _: ()
    [place] = places
    return lambda values: (values[place],)


class Index:
    """Built when it is first searched. Like ImpEx, and unlike SQL, it lets NULL find NULL."""

    def __init__(
        self,
        rows: "Rows",
        places: Sequence[int],
        folds: Sequence[Normalizer | None],
        is_searchable: Sequence[bool],
    ) -> None:
        self.places = places
        self.is_searchable = is_searchable  # the database compares that column as this index does
        self.pick = picker(places)
        self.asked: set[tuple[Value, ...]] = set()
        self.doubted: set[tuple[Value, ...]] = set()
        self._rows = rows
        self._folds = folds if any(folds) else ()
        self._found: dict[Hashable, list[Record]] | None = None

    def find(self, sought: tuple[Value, ...]) -> Sequence[Record]:
        """The result is live: copy it before changing what it holds."""
        found = self._found
        if found is None:
            found = self._build(self._rows.opened(self))
        if not self._rows.is_whole and sought not in self.asked:
            self.doubted.add(sought)
        return found.get(self._folded(sought) if self._folds else sought, ())

    def move(self, record: Record, old: Values | None, new: Values | None) -> None:
        found = self._found
        assert found is not None
        before = None if old is None else self.pick(old)
        after = None if new is None else self.pick(new)
        if before == after:
            return
        if before is not None and KEEP not in before:
            found[self._folded(before) if self._folds else before].remove(record)
        if after is not None and KEEP not in after:
            found.setdefault(self._folded(after) if self._folds else after, []).append(record)

    def fold_last(self, value: Value) -> Hashable:
        """One thing for all values that are equal in the last of its columns."""
        fold = self._folds[-1] if self._folds else None
        return fold(value) if fold and value is not None else value

    def drop(self) -> None:
        self._found = None

    def _build(self, records: Iterable[Record]) -> dict[Hashable, list[Record]]:
        self._found = {}
        for record in records:
            self.move(record, None, record.values)
        return self._found

    def _folded(self, values: tuple[Value, ...]) -> Hashable:
        return tuple(
            [
                fold(value) if fold and value is not None else value
                for fold, value in zip(self._folds, values, strict=True)
            ]
        )


Journal = list[tuple[Record, Values | None]]  # each change, with the values before it


class Surroundings(Protocol):
    journal: Journal
    is_dry: bool

    @property
    def target(self) -> Target: ...

    def is_worth_holding(self, table: Table) -> bool: ...

    def fetch(
        self, table: Table, columns: Sequence[str], among: pa.Table | None
    ) -> Iterator[pa.RecordBatch]: ...


class Rows:
    """A record has only the columns that have been given a `place`."""

    def __init__(self, table: Table, surroundings: Surroundings) -> None:
        self.table = table
        self.columns: list[Column] = []
        self.folds: list[Normalizer | None] = []
        self.initial: list[Value] = []  # of a new row
        self.written: set[int] = set()
        self.key: tuple[str, ...] = ()  # that people know its rows by
        self.is_owned = False  # its rows are a part of others, as links and translations are
        self.is_whole = False
        self.touched: dict[Record, None] = {}
        # For each ON UPDATE column, the records to which a line has given a value, if only the stored one.
        self.stated: dict[int, set[Record]] = defaultdict(set)
        self._around = surroundings
        self._journal = surroundings.journal
        self._places: dict[str, int] = {}
        self._records: list[Record] = []  # those that are stored
        self._handles: list[pa.Array] = []
        self._seen: set[object] = set()
        self._indexes: dict[tuple[tuple[int, KeyEquality], ...], Index] = {}
        self._built: list[Index] = []
        self._collations: dict[tuple[int, KeyEquality], ServerKeys] = {}
        self._verdicts: dict[Check, dict[tuple[Value, ...], bool]] = defaultdict(dict)
        self._judged: dict[Check, int] = {}  # how many of the stored records have a verdict
        self._has_chosen = False
        for name in table.primary_key:
            self.place(name)
        for key in (
            *delete_cascades(table),
            *update_cascades(table, [column.name for column in table.columns]),
        ):
            for name in key.parent_columns:
                self.place(name)
        # A dry run cannot fetch its own rows again, so it must never need another column.
        for column in table.columns if surroundings.is_dry else ():
            self.place(column.name)

    def place(self, name: str) -> int:
        """Call it only while nothing is unwritten."""
        if name not in self._places:
            column = self.table.column(name)
            self.forget()
            self._places[name] = len(self.columns)
            self.columns.append(column)
            self.folds.append(value_normalizer(column.type))
            is_unknown = column.computed or (column.has_default and column.constant_default is None)
            self.initial.append(KEEP if is_unknown else default_of(column) if column.has_default else None)
        return self._places[name]

    def index(self, parts: Iterable[tuple[int, KeyEquality]]) -> Index:
        own = tuple(parts)
        if own not in self._indexes:
            folds = [self._fold(*part) for part in own]
            searchable = [equality == self.columns[place].equality for place, equality in own]
            self._indexes[own] = Index(self, [place for place, _ in own], folds, searchable)
        return self._indexes[own]

    def index_on(self, names: Iterable[str]) -> Index:
        return self.index((self.place(name), self.table.column(name).equality) for name in names)

    @property
    def identity(self) -> tuple[str, ...]:
        return self.table.primary_key or self.key

    def anchor(self, record: Record) -> Hashable:
        """What a written record is known by, even once it has been fetched anew."""
        held = record.values or record.stored or ()
        values = tuple(held[self._places[name]] for name in self.identity) if held else ()
        return (self, values) if values and KEEP not in values and not self._around.is_dry else record

    def current(self, record: Record) -> Record | None:
        """The record that now stands for one from before the last write."""
        if record.values is None or not self.identity:
            return None
        if self._around.is_dry:
            return record
        index = self.index_on(self.identity)
        found = index.find(index.pick(record.values))
        return found[0] if len(found) == 1 else None

    def is_same(self, place: int, one: Value, other: Value) -> bool:
        if one == other:
            return True
        fold = self.folds[place]
        return fold is not None and one is not None and other is not None and fold(one) == fold(other)

    def meets(self, condition: Check, record: Record) -> bool:
        """The database is asked about all fetched rows at once. What it has yet to fill in is taken to do."""
        places, verdicts = [self._places[name] for name in condition.columns], self._verdicts[condition]
        own = tuple(record[place] for place in places)
        if own not in verdicts:
            fetched = (other.stored for other in self._records[self._judged.get(condition, 0) :])
            self._judged[condition] = len(self._records)
            new = {own, *(tuple(values[place] for place in places) for values in fetched if values)}
            verdicts |= dict.fromkeys(new, True)
            if known := [row for row in new if not any(v and v.startswith((KEEP, PENDING)) for v in row)]:
                cells = map(arrays.strings, zip(*known, strict=True))
                given = pa.table(dict(zip(condition.columns, cells, strict=True)))
                for position in self._around.target.violations(self.table, condition, given):
                    verdicts[known[position]] = False
        return verdicts[own]

    def put(self, record: Record, values: Values | None) -> None:
        self._journal.append((record, record.values))
        self.move(record, values)

    def set(self, record: Record, place: int, value: Value) -> None:
        assert record.values is not None
        if not self.is_same(place, record.values[place], value):
            self.put(record, [*record.values[:place], value, *record.values[place + 1 :]])

    def add(self, given: Iterable[tuple[int, Value]]) -> Record:
        values, record = self.initial.copy(), Record(self)
        for place, value in given:
            values[place] = value
        self.put(record, values)
        return record

    def move(self, record: Record, values: Values | None) -> None:
        """Without a journal entry."""
        for index in self._built:
            index.move(record, record.values, values)
        record.values = values
        self.touched[record] = None

    def opened(self, index: Index) -> Iterable[Record]:
        """All records, for an index that is to be kept up from now on."""
        if not self._has_chosen:
            self._has_chosen = True
            if not self.is_whole and self._around.is_worth_holding(self.table):
                self._fetch(None)
        self._built.append(index)
        return chain(self._records, (record for record in self.touched if record.stored is None))

    def handles_of(self, records: Iterable[Record]) -> pa.Array:
        return pa.concat_arrays(self._handles).take(arrays.integers(record.handle for record in records))

    def settle(self) -> bool:
        """Whether every look-up has had the right answer."""
        known = len(self._records)
        for index in self._indexes.values():
            self._ask(index)
        verdicts = [keys.verify(self._around.target) for keys in self._collations.values()]
        if len(self._records) == known and all(verdicts):
            return True
        self._drop_indexes()
        return False

    def net_changes(self) -> list[Record]:
        """The records that differ from what is stored. Only writing, or a `reset`, may follow."""
        self._revive()
        pick = picker(sorted(self.written))
        has_folds = any(self.folds[place] for place in self.written)
        return [
            each
            for each in self.touched
            if (
                each.stored is not each.values
                if each.stored is None or each.values is None
                else pick(each.stored) != pick(each.values)
                and not (has_folds and self._is_respelt(each.stored, each.values))
            )
        ]

    def _is_respelt(self, stored: Values, values: Values) -> bool:
        return all(self.is_same(place, stored[place], values[place]) for place in self.written)

    def _revive(self) -> None:
        """An owned row that is removed and added again stays as it is."""
        pick, gone = picker(sorted(self.written)), defaultdict(list)
        for record in self.touched if self.is_owned else ():
            if record.stored and record.values is None:
                gone[pick(record.stored)].append(record)
        for record in self.touched if gone else ():
            if record.stored is None and record.values and (twins := gone.get(pick(record.values))):
                twin = twins.pop()
                twin.values, record.values = twin.stored, None

    def reset(self) -> None:
        """Take back what has not been written."""
        if self.touched:
            self._drop_indexes()
        for record in self.touched:
            record.values = record.stored
        self.touched = {}
        self.stated.clear()

    def keep(self) -> None:
        """A dry run's changes are stored nowhere else."""
        self._records += (record for record in self.touched if record.stored is None and record.values)
        for record in self.touched:
            record.stored = record.values
        self.touched = {}
        self.stated.clear()
        self._has_chosen = False
        self._drop_indexes()

    def forget(self) -> None:
        self._drop_indexes()
        self._records, self._handles, self._seen, self.touched = [], [], set(), {}
        self.is_whole = self._has_chosen = False
        self.stated.clear()
        self._judged.clear()
        for index in self._indexes.values():
            index.asked.clear()
            index.doubted.clear()
        for collation in self._collations.values():
            collation.forget()

    def _fold(self, place: int, equality: KeyEquality) -> Normalizer | None:
        column = self.columns[place]
        require_readable(column)
        if is_decided_by_server(column, equality):
            return self._collations.setdefault((place, equality), ServerKeys(column, equality)).normalize
        return key_normalizer(column.type, equality)

    def _drop_indexes(self) -> None:
        while self._built:
            self._built.pop().drop()

    def _ask(self, index: Index) -> None:
        """The database can only search by a column's own equality, and for values that are not NULL."""
        by_parts: dict[tuple[int, ...], set[tuple[Value, ...]]] = defaultdict(set)
        for sought in index.doubted:
            if not any(value and value.startswith(PENDING) for value in sought):
                parts = tuple(
                    part
                    for part, value in enumerate(sought)
                    if value is not None and index.is_searchable[part]
                )
                by_parts[parts].add(tuple([sought[part] for part in parts]))
        index.asked |= index.doubted
        index.doubted.clear()
        for parts, keys in sorted(by_parts.items()):
            names = [self.columns[index.places[part]].name for part in parts]
            cells = map(arrays.strings, zip(*keys, strict=True))
            if not self.is_whole:
                self._fetch(pa.table(dict(zip(names, cells, strict=True))) if parts else None)

    def _fetch(self, among: pa.Table | None) -> None:
        names = [column.name for column in self.columns]
        may_repeat, count = bool(self._records), sum(map(len, self._handles))
        for batch in self._around.fetch(self.table, names, among):
            fetched = zip(*(batch[name].to_pylist() for name in names), strict=True)
            records = [Record(self, values, handle) for handle, values in enumerate(fetched, count)]
            if may_repeat or among is not None:
                handles = batch[HANDLE].to_pylist()
                records = [each for each, own in zip(records, handles, strict=True) if own not in self._seen]
                self._seen.update(handles)
            self._records += records
            self._handles.append(batch[HANDLE])
            count += len(batch)
        self.is_whole = among is None
