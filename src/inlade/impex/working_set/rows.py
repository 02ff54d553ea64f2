"""Holds the working set's rows of one table, and their indexes."""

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
    """One row in memory. Its values are replaced whole, and never changed in place."""

    __slots__ = ("handle", "line", "rows", "stored", "values")

    def __init__(self, rows: "Rows", stored: Values | None = None, handle: int = -1) -> None:
        self.rows = rows
        self.stored = stored  # None for a new row
        self.values = stored  # None for a removed row
        self.handle = handle  # its position among the rows that `rows` has fetched
        self.line = 0  # the serial number of the last line that changed it

    def __getitem__(self, place: int) -> Value:
        assert self.values is not None
        return self.values[place]


def text_table(names: Sequence[str], rows: Iterable[Values]) -> pa.Table:
    """Turn one or more rows of values into the form that a target takes."""
    return pa.table(dict(zip(names, map(arrays.strings, zip(*rows, strict=True)), strict=True)))


def picker(places: Sequence[int]) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    if len(places) > 1:
        return itemgetter(*places)
    if not places:
        return lambda _: ()
    [place] = places
    return lambda values: (values[place],)


class Index:
    """Finds records by some columns, and is built on first use. Unlike in SQL, NULL matches NULL."""

    def __init__(
        self,
        rows: "Rows",
        places: Sequence[int],
        normalizers: Sequence[Normalizer | None],
        is_searchable: Sequence[bool],
    ) -> None:
        self.places = places
        self.is_searchable = is_searchable  # the database compares that column as this index does
        self.pick = picker(places)
        self.asked: set[tuple[Value, ...]] = set()
        self.unverified: set[tuple[Value, ...]] = set()
        self._rows = rows
        self._normalizers = normalizers if any(normalizers) else ()
        self._by_key: dict[Hashable, list[Record]] | None = None

    def find(self, sought: tuple[Value, ...]) -> Sequence[Record]:
        """The result is live: copy it before changing what it holds."""
        by_key = self._by_key
        if by_key is None:
            records = self._rows.opened(self)
            by_key = self._by_key = {}
            for record in records:
                self.move(record, None, record.values)
        if not self._rows.is_whole and sought not in self.asked:
            self.unverified.add(sought)
        return by_key.get(self._normalized(sought) if self._normalizers else sought, ())

    def move(self, record: Record, old: Values | None, new: Values | None) -> None:
        by_key = self._by_key
        assert by_key is not None
        before = None if old is None else self.pick(old)
        after = None if new is None else self.pick(new)
        if before == after:
            return
        if before is not None and KEEP not in before:
            by_key[self._normalized(before) if self._normalizers else before].remove(record)
        if after is not None and KEEP not in after:
            by_key.setdefault(self._normalized(after) if self._normalizers else after, []).append(record)

    def normalize_last(self, value: Value) -> Hashable:
        """Normalize a value of the index's last column, so that equal values give one result."""
        normalize = self._normalizers[-1] if self._normalizers else None
        return normalize(value) if normalize and value is not None else value

    def drop(self) -> None:
        self._by_key = None

    def _normalized(self, values: tuple[Value, ...]) -> Hashable:
        return tuple(
            [
                normalize(value) if normalize and value is not None else value
                for normalize, value in zip(self._normalizers, values, strict=True)
            ]
        )


Journal = list[tuple[Record, Values | None]]  # each change, with the values before it


class RowContext(Protocol):
    """What the rows of a table need from the working set."""

    journal: Journal
    is_dry: bool

    @property
    def target(self) -> Target: ...

    def is_worth_holding(self, table: Table) -> bool: ...

    def fetch(
        self, table: Table, columns: Sequence[str], among: pa.Table | None
    ) -> Iterator[pa.RecordBatch]: ...


class Rows:
    """The records of one table. A record has only the columns that have been given a `place`."""

    def __init__(self, table: Table, context: RowContext) -> None:
        self.table = table
        self.columns: list[Column] = []
        self.normalizers: list[Normalizer | None] = []
        self.initial: list[Value] = []  # the values of a new row
        self.written: set[int] = set()
        self.key: tuple[str, ...] = ()  # the business key that change sets show
        self.is_owned = False  # true for links and translations, which belong to other rows
        self.is_whole = False
        self.touched: dict[Record, None] = {}
        # For each ON UPDATE column, the records to which a line has given a value, if only the stored one.
        self.stated: dict[int, set[Record]] = defaultdict(set)
        self._context = context
        self._journal = context.journal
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
        names = [column.name for column in table.columns]
        for key in (*delete_cascades(table), *update_cascades(table, names)):
            for name in key.parent_columns:
                self.place(name)
        # A dry run cannot fetch its own rows again, so it must never need another column.
        for column in table.columns if context.is_dry else ():
            self.place(column.name)

    def place(self, name: str) -> int:
        """Return the column's position in a record.

        Adding a column drops the fetched records, so call this only while no change is unwritten.
        """
        if name not in self._places:
            column = self.table.column(name)
            self.forget()
            self._places[name] = len(self.columns)
            self.columns.append(column)
            self.normalizers.append(value_normalizer(column.type))
            is_unknown = column.computed or (column.has_default and column.constant_default is None)
            self.initial.append(KEEP if is_unknown else default_of(column) if column.has_default else None)
        return self._places[name]

    def index(self, parts: Iterable[tuple[int, KeyEquality]]) -> Index:
        signature = tuple(parts)
        if signature not in self._indexes:
            normalizers = [self._normalizer(*part) for part in signature]
            searchable = [equality == self.columns[place].equality for place, equality in signature]
            self._indexes[signature] = Index(self, [place for place, _ in signature], normalizers, searchable)
        return self._indexes[signature]

    def index_on(self, names: Iterable[str]) -> Index:
        return self.index((self.place(name), self.table.column(name).equality) for name in names)

    @property
    def identity(self) -> tuple[str, ...]:
        return self.table.primary_key or self.key

    def anchor(self, record: Record) -> Hashable:
        """Return an identifier for a written record that stays valid when the row is fetched again."""
        held = record.values or record.stored or ()
        values = tuple(held[self._places[name]] for name in self.identity) if held else ()
        return (self, values) if values and KEEP not in values and not self._context.is_dry else record

    def current(self, record: Record) -> Record | None:
        """Return the record that now stands for one from before the last write."""
        if record.values is None or not self.identity:
            return None
        if self._context.is_dry:
            return record
        index = self.index_on(self.identity)
        records = index.find(index.pick(record.values))
        return records[0] if len(records) == 1 else None

    def is_same(self, place: int, one: Value, other: Value) -> bool:
        if one == other:
            return True
        normalize = self.normalizers[place]
        return (
            normalize is not None
            and one is not None
            and other is not None
            and normalize(one) == normalize(other)
        )

    def meets(self, condition: Check, record: Record) -> bool:
        """Whether the record meets the condition.

        The database is asked about all fetched rows at once. A value that it has yet to fill in passes.
        """
        places, verdicts = [self._places[name] for name in condition.columns], self._verdicts[condition]
        checked = tuple(record[place] for place in places)
        if checked not in verdicts:
            fetched = (other.stored for other in self._records[self._judged.get(condition, 0) :])
            self._judged[condition] = len(self._records)
            new = {checked, *(tuple(values[place] for place in places) for values in fetched if values)}
            verdicts |= dict.fromkeys(new, True)
            if known := [row for row in new if not any(v and v.startswith((KEEP, PENDING)) for v in row)]:
                candidates = text_table(condition.columns, known)
                for position in self._context.target.violations(self.table, condition, candidates):
                    verdicts[known[position]] = False
        return verdicts[checked]

    def put(self, record: Record, values: Values | None) -> None:
        self._journal.append((record, record.values))
        self.move(record, values)

    def set(self, record: Record, place: int, value: Value) -> None:
        assert record.values is not None
        if not self.is_same(place, record.values[place], value):
            self.put(record, [*record.values[:place], value, *record.values[place + 1 :]])

    def add(self, cells: Iterable[tuple[int, Value]]) -> Record:
        values, record = self.initial.copy(), Record(self)
        for place, value in cells:
            values[place] = value
        self.put(record, values)
        return record

    def move(self, record: Record, values: Values | None) -> None:
        """Set the record's values and update the indexes, without a journal entry."""
        for index in self._built:
            index.move(record, record.values, values)
        record.values = values
        self.touched[record] = None

    def opened(self, index: Index) -> Iterable[Record]:
        """Return all records for building the index, and keep the index up to date from now on."""
        self._choose()
        self._built.append(index)
        return chain(self._records, (record for record in self.touched if record.stored is None))

    def fetch_ahead(self, index: Index, keys: Iterable[tuple[Value, ...]]) -> None:
        """Fetch the rows that lines are about to seek, which saves running those lines twice."""
        self._choose()
        # A row that arrived now would hide that an earlier look-up was wrong to assume it absent.
        if self.is_whole or any(other.unverified for other in self._indexes.values()):
            return
        known, index.unverified = len(self._records), set(keys) - index.asked
        self._ask(index)
        for built in self._built:
            for record in self._records[known:]:
                built.move(record, None, record.values)

    def _choose(self) -> None:
        if not self._has_chosen:
            self._has_chosen = True
            if not self.is_whole and self._context.is_worth_holding(self.table):
                self._fetch(None)

    def handles_of(self, records: Iterable[Record]) -> pa.Array:
        return pa.concat_arrays(self._handles).take(arrays.integers(record.handle for record in records))

    def verify_assumptions(self) -> bool:
        """Fetch the keys that look-ups assumed absent. Returns whether every look-up had the right answer."""
        known = len(self._records)
        for index in self._indexes.values():
            self._ask(index)
        verdicts = [keys.verify(self._context.target) for keys in self._collations.values()]
        if len(self._records) == known and all(verdicts):
            return True
        self._drop_indexes()
        return False

    def net_changes(self) -> list[Record]:
        """Return the records that differ from what is stored. Only a write, or `reset`, may follow."""
        self._revive()
        pick = picker(sorted(self.written))
        has_normalizers = any(self.normalizers[place] for place in self.written)
        return [
            record
            for record in self.touched
            if (
                record.stored is not record.values
                if record.stored is None or record.values is None
                else pick(record.stored) != pick(record.values)
                and not (has_normalizers and self._is_respelt(record.stored, record.values))
            )
        ]

    def _is_respelt(self, stored: Values, values: Values) -> bool:
        return all(self.is_same(place, stored[place], values[place]) for place in self.written)

    def _revive(self) -> None:
        """Cancel out each link or translation that was removed and then added again."""
        pick, gone = picker(sorted(self.written)), defaultdict(list)
        for record in self.touched if self.is_owned else ():
            if record.stored and record.values is None:
                gone[pick(record.stored)].append(record)
        for record in self.touched if gone else ():
            if record.stored is None and record.values and (equals := gone.get(pick(record.values))):
                removed = equals.pop()
                removed.values, record.values = removed.stored, None

    def reset(self) -> None:
        """Take back what has not been written."""
        if self.touched:
            self._drop_indexes()
        for record in self.touched:
            record.values = record.stored
        self.touched = {}
        self.stated.clear()

    def keep(self) -> None:
        """Treat the changes as stored, for a dry run, which stores them nowhere else."""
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
            index.unverified.clear()
        for collation in self._collations.values():
            collation.forget()

    def _normalizer(self, place: int, equality: KeyEquality) -> Normalizer | None:
        column = self.columns[place]
        require_readable(column)
        if is_decided_by_server(column, equality):
            return self._collations.setdefault((place, equality), ServerKeys(column, equality)).normalize
        return key_normalizer(column.type, equality)

    def _drop_indexes(self) -> None:
        while self._built:
            self._built.pop().drop()

    def _ask(self, index: Index) -> None:
        """Fetch the index's unverified keys.

        The database can only search by a column's own equality, and for values that are not NULL.
        """
        by_parts: dict[tuple[int, ...], set[tuple[Value, ...]]] = defaultdict(set)
        values = list(chain.from_iterable(index.unverified))
        if values and all(index.is_searchable) and None not in values and PENDING not in "".join(values):  # type: ignore[arg-type]
            by_parts[tuple(range(len(index.places)))] = index.unverified.copy()
        for sought in () if by_parts else index.unverified:
            if not any(value and value.startswith(PENDING) for value in sought):
                parts = tuple(
                    part
                    for part, value in enumerate(sought)
                    if value is not None and index.is_searchable[part]
                )
                by_parts[parts].add(tuple([sought[part] for part in parts]))
        index.asked |= index.unverified
        index.unverified.clear()
        for parts, keys in sorted(by_parts.items()):
            names = [self.columns[index.places[part]].name for part in parts]
            if not self.is_whole:
                self._fetch(text_table(names, keys) if parts else None)

    def _fetch(self, among: pa.Table | None) -> None:
        names = [column.name for column in self.columns]
        may_repeat, count = bool(self._records), sum(map(len, self._handles))
        for batch in self._context.fetch(self.table, names, among):
            fetched = zip(*(batch[name].to_pylist() for name in names), strict=True)
            records = [Record(self, values, handle) for handle, values in enumerate(fetched, count)]
            if may_repeat or among is not None:
                handles = batch[HANDLE].to_pylist()
                records = [
                    record
                    for record, handle in zip(records, handles, strict=True)
                    if handle not in self._seen
                ]
                self._seen.update(handles)
            self._records += records
            self._handles.append(batch[HANDLE])
            count += len(batch)
        self.is_whole = among is None
