"""Writes the working set's net changes in bulk, in an order that keys are likely to allow.

Where they do not, the database refuses, and the lines are halved. ImpEx never cascades: a delete or an update
that would reach other rows is refused.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

import pyarrow as pa

from inlade.changes.cascades import (
    WatchedCascade,
    cascade_to_children,
    cascade_to_inheritor,
    delete_cascades,
    hidden_cascades,
    require_whole_rows,
    sources_of,
    update_cascades,
)
from inlade.changes.pending import Action
from inlade.impex.working_set.rows import Record, Rows, Value, Values, picker, text_table
from inlade.impex.working_set.tables import WorkingSet
from inlade.loading.write.conflict_retries import NEVER_SETTLED
from inlade.loading.write.send_batch import Batch, Written, repeated, writer_for
from inlade.mapping.equality import is_decided_by_server, key_normalizer
from inlade.model import arrays
from inlade.model.feeds import LINE, ROW
from inlade.model.tables import Column, ForeignKey, Kind
from inlade.model.values import KEEP, MARKER
from inlade.targets.collation import equivalence_classes
from inlade.targets.protocol import HANDLE, RowRefusedError

# A deeper hierarchy is inserted without its references, which an update then sets.
_MOST_ROUNDS = 30


class MovedError(RowRefusedError):
    """Another session has changed a row since it was fetched."""


@dataclass(frozen=True)
class _Lot:
    """Records of one table that are written in one batch."""

    action: Action
    rows: Rows
    records: Sequence[Record]


class Flush:
    """One write of the net changes. Afterwards, each new record has the values that the database gave it."""

    def __init__(self, working: WorkingSet, line_numbers: Mapping[int, int]) -> None:
        """`line_numbers` gives each line's number in its file, by its serial number."""
        self._working = working
        self._writer = writer_for(working.transaction)
        self._line_numbers = line_numbers
        self._written: list[tuple[Rows, Written]] = []
        self._is_dry = working.is_dry
        self._awaited = {text: record for (record, _), text in working.pending_ids.items()}
        self._stored_ids: dict[Value, Value] = {}  # the stored value for each pending id that is written
        # Records that were inserted without their references, each with its values as inserted.
        self._unfinished: dict[Rows, list[tuple[Record, Values]]] = defaultdict(list)

    def write(self, changed: Mapping[Rows, Sequence[Record]]) -> list[tuple[Rows, Written]]:
        """Write all the changes, or none if it raises `RowRefusedError`."""
        if not self._is_dry:
            self._working.transaction.marked()
        with self._writer.savepoint():
            for lot in _ordered_lots(changed, self._awaited):
                if lot.action is Action.INSERT:
                    self._insert(lot)
                elif lot.action is Action.DELETE:
                    self._delete(lot)
                else:
                    handles = None if self._is_dry else lot.rows.handles_of(lot.records)
                    self._update(lot.rows, [(record, record.stored or ()) for record in lot.records], handles)
            for rows, unfinished in self._unfinished.items():
                self._update(rows, unfinished, self._new_handles(rows, unfinished))
        return self._written

    def _send(self, rows: Rows, batch: Batch) -> Written:
        written = self._writer.write(batch)
        if len(written.origins) < len(batch.origins):
            raise MovedError(NEVER_SETTLED)
        if written.cascade:
            raise RowRefusedError(written.cascade.reason)
        self._written.append((rows, written))
        return written

    def _origins(self, records: Sequence[Record]) -> pa.Table:
        serials = [record.line for record in records]
        lines = map(self._line_numbers.__getitem__, serials)
        return pa.table({ROW: arrays.integers(serials), LINE: arrays.integers(lines)})

    def _insert(self, lot: _Lot) -> None:
        rows, records = lot.rows, lot.records
        columns = self._columns([record.values or () for record in records])
        if self._awaited:
            columns = [[None if value in self._awaited else value for value in cells] for cells in columns]
        after = self._send(rows, self._insert_batch(lot, columns)).after
        for place, column in enumerate(rows.columns):
            if KEEP in columns[place] and column.name in after:
                columns[place] = after[column.name].to_pylist()
        inserted = dict(zip(records, zip(*columns, strict=True), strict=True))
        for record, values in inserted.items():
            if self._awaited and not self._awaited.keys().isdisjoint(wanted := record.values or ()):
                self._unfinished[rows].append((record, values))
                record.values = [a if a in self._awaited else b for a, b in zip(wanted, values, strict=True)]
            else:
                record.values = values
        for (record, place), text in self._working.pending_ids.items():
            if record in inserted:
                self._stored_ids[text] = inserted[record][place]
                del self._awaited[text]

    def _insert_batch(self, lot: _Lot, columns: Sequence[Sequence[Value]]) -> Batch:
        rows, target, count = lot.rows, self._working.target, len(lot.records)
        sent = [at for at in sorted(rows.written) if columns[at].count(rows.initial[at]) < count]
        for place in sent:
            column = rows.columns[place]
            if column.generated_id and column.type.kind is Kind.INTEGER and not self._is_dry:
                ids = [int(value) for value in columns[place] if value and value is not KEEP]
                target.advance_sequence(rows.table, column, max(ids, default=0))
        new_values = {rows.columns[place].name: arrays.strings(columns[place]) for place in sent}
        new_values = new_values or {rows.table.stored_columns[0].name: repeated(KEEP, count)}
        return Batch(
            table=rows.table, action=Action.INSERT, origins=self._origins(lot.records), new=new_values
        )

    def _update(self, rows: Rows, pairs: Sequence[tuple[Record, Values]], handles: pa.Array | None) -> None:
        """`pairs` has each record with its stored values."""
        records = [record for record, _ in pairs]
        if self._awaited and any(_awaits(record, self._awaited) for record in records):
            raise RowRefusedError("it refers to a row that has been removed")
        olds = list(zip(*(stored for _, stored in pairs), strict=True))
        news = self._columns([record.values or () for record in records])
        new_values = {}
        # Unless the update names such a column, ON UPDATE replaces the file's value by the present time.
        following = {at for at in rows.written if rows.columns[at].follows_updates}
        for place in sorted(following):
            new_values[rows.columns[place].name] = arrays.strings(
                [
                    new if new != old or record.stored is None or record in rows.stated[place] else KEEP
                    for record, old, new in zip(records, olds[place], news[place], strict=True)
                ]
            )
        for place in sorted(at for at in rows.written - following if olds[at] != news[at]):
            cells = [
                KEEP if old == new or (rows.normalizers[place] and rows.is_same(place, old, new)) else new
                for old, new in zip(olds[place], news[place], strict=True)
            ]
            if cells.count(KEEP) < len(cells):
                new_values[rows.columns[place].name] = arrays.strings(cells)
        names = dict.fromkeys([*rows.identity, *rows.key, *new_values])
        batch = Batch(
            table=rows.table,
            action=Action.UPDATE,
            origins=self._origins(records),
            handles=handles,
            old={name: arrays.strings(olds[rows.place(name)]) for name in names},
            new=new_values,
            read_back=[rows.columns[place].name for place in sorted(following)],
            watches=_guard_update(self._working, rows, [stored for _, stored in pairs], new_values),
        )
        self._send(rows, batch)
        if self._stored_ids:
            for record, values in zip(records, zip(*news, strict=True), strict=True):
                record.values = values

    def _delete(self, lot: _Lot) -> None:
        rows, records = lot.rows, lot.records
        if self._is_dry:
            names = [column.name for column in rows.columns]
            stored = text_table(names, (record.stored or () for record in records))
            old = {column.name: stored[column.name] for column in rows.table.stored_columns}
        else:  # the key, in whose order the rows are locked
            old = {
                name: arrays.strings((record.stored or ())[rows.place(name)] for record in records)
                for name in rows.table.primary_key
            }
        batch = Batch(
            table=rows.table,
            action=Action.DELETE,
            origins=self._origins(records),
            handles=None if self._is_dry else rows.handles_of(records),
            old=old,
            watches=_guard_delete(self._working, rows, records),
        )
        self._send(rows, batch)

    def _columns(self, values: Sequence[Values]) -> list[Sequence[Value]]:
        columns: list[Sequence[Value]] = list(zip(*values, strict=True))
        ids = self._stored_ids
        return [
            cells if ids.keys().isdisjoint(cells) else tuple(map(ids.get, cells, cells)) for cells in columns
        ]

    def _new_handles(self, rows: Rows, inserted: Sequence[tuple[Record, Values]]) -> pa.Array | None:
        if self._is_dry:
            return None
        key = rows.table.primary_key
        sought = [tuple(values[rows.place(name)] for name in key) for _, values in inserted]
        among = text_table(key, sought)
        fetched = pa.Table.from_batches(self._working.target.fetch(rows.table, key, among))
        keys = zip(*(fetched[name].to_pylist() for name in key), strict=True)
        positions = {values: position for position, values in enumerate(keys)}
        if not all(values in positions for values in sought):
            raise RowRefusedError("a trigger has changed the key of the new row")
        return arrays.whole(fetched[HANDLE]).take(arrays.integers(positions[values] for values in sought))


def _ordered_lots(changed: Mapping[Rows, Sequence[Record]], awaited: Mapping[str, Record]) -> Iterator[_Lot]:
    """Yield the changes in the order in which to write them.

    `awaited` has the pending ids whose rows are unwritten. The caller updates it after each lot.
    """
    new, ready, waiting, owned = {}, {}, {}, {}
    removed: list[Record] = []
    for rows, records in changed.items():
        new[rows] = [record for record in records if record.stored is None]
        updated = ready[rows] = [record for record in records if record.stored and record.values]
        updated.sort(key=attrgetter("handle"))  # in the table's physical order
        if awaited:
            waiting[rows] = [record for record in updated if _awaits(record, awaited)]
            ready[rows] = [record for record in updated if not _awaits(record, awaited)]
        gone = [record for record in records if record.values is None]
        if rows.is_owned:
            owned[rows] = gone
        else:
            removed += gone
    removed.sort(key=attrgetter("line"))
    deletes = [_Lot(Action.DELETE, rows, list(group)) for rows, group in groupby(removed, attrgetter("rows"))]
    yield from _lots(Action.DELETE, owned)
    yield from _lots(Action.UPDATE, ready)
    # A row that is yet to be pointed elsewhere may still point to one that goes.
    parents = {key.parent for rows, records in waiting.items() if records for key in rows.table.foreign_keys}
    must_wait = any(lot.rows.table.name in parents for lot in deletes)
    if not must_wait:
        yield from deletes
    yield from _inserts({rows: records for rows, records in new.items() if records}, awaited)
    yield from _lots(Action.UPDATE, waiting)
    if must_wait:
        yield from deletes


def _lots(action: Action, by_table: Mapping[Rows, Sequence[Record]]) -> Iterator[_Lot]:
    return (_Lot(action, rows, records) for rows, records in by_table.items() if records)


def _awaits(record: Record, awaited: Mapping[str, Record]) -> bool:
    return bool(awaited) and not awaited.keys().isdisjoint(record.values or ())


def _inserts(new: dict[Rows, list[Record]], awaited: Mapping[str, Record]) -> Iterator[_Lot]:
    rounds = dict.fromkeys(new, 0)
    while new:
        rows, chosen = _next_insert(new, awaited, [rows for rows in new if rounds[rows] >= _MOST_ROUNDS])
        yield _Lot(Action.INSERT, rows, chosen)
        rounds[rows] += 1
        done = set(chosen)
        new[rows] = [record for record in new[rows] if record not in done]
        if not new[rows]:
            del new[rows]


def _next_insert(
    new: Mapping[Rows, list[Record]], awaited: Mapping[str, Record], too_deep: Collection[Rows]
) -> tuple[Rows, list[Record]]:
    """Choose the rows to insert next: a whole table if possible, so that its ids follow the lines."""
    for rows, records in new.items():
        if not any(_awaits(record, awaited) for record in records) and _has_parents(rows, new):
            return rows, records
    parents_first = sorted(new, key=lambda rows: not _has_parents(rows, new))
    for rows in parents_first:
        can_go = _can_wait if rows in too_deep else lambda record, _: not _awaits(record, awaited)
        if chosen := [record for record in new[rows] if can_go(record, awaited)]:
            return rows, chosen
    for rows in parents_first:
        if chosen := [record for record in new[rows] if _can_wait(record, awaited)]:
            return rows, chosen
    raise RowRefusedError("it is in a circle of mandatory references")


def _has_parents(rows: Rows, new: Collection[Rows]) -> bool:
    """Whether all parent tables are written. A reference by code has no pending id to show that it waits."""
    unwritten = {other.table.name for other in new if other is not rows}
    return not any(key.parent in unwritten for key in rows.table.foreign_keys)


def _can_wait(record: Record, awaited: Mapping[str, Record]) -> bool:
    """Whether the record can be inserted now, and be given its references afterwards."""
    values: Sequence[Value] = record.values or ()
    lacking = [column for column, value in zip(record.rows.columns, values, strict=True) if value in awaited]
    return not lacking or (bool(record.rows.table.primary_key) and all(column.nullable for column in lacking))


def _guard_delete(working: WorkingSet, rows: Rows, records: Sequence[Record]) -> list[WatchedCascade]:
    """Refuse a delete that would cascade. Returns the cascades that only the write itself will show."""
    table = rows.table
    require_whole_rows(table)
    fetched = [record for record in records if record.handle >= 0]  # a dry run's own rows have no handle
    handles = rows.handles_of(fetched).to_pylist() if fetched else []
    for inheritor in table.inheritors:
        prefix = bytes.fromhex(inheritor.handle_prefix)
        if any(handle and handle.startswith(prefix) for handle in handles):
            raise RowRefusedError(cascade_to_inheritor(table, inheritor.name).reason)
    # The lines have checked for children, but another session may have added one since.
    for key in () if working.is_dry else delete_cascades(table):
        going = set(handles) if key.child == table.name else ()
        if _has_children(working, rows, key, [record.stored or () for record in records], going):
            raise RowRefusedError(cascade_to_children(key, is_update=False).reason, collision=True)
    return _watches(working, rows, None)


def _guard_update(
    working: WorkingSet, rows: Rows, stored: Sequence[Values], new_values: Mapping[str, pa.Array]
) -> list[WatchedCascade]:
    """As `_guard_delete`, for an update of the `stored` rows to `new_values`."""
    for key in update_cascades(rows.table, new_values):
        sources = [
            new_values[name].to_pylist()
            for name in sources_of(rows.table, key.parent_columns)
            if name in new_values
        ]
        changing = [values for values, *new in zip(stored, *sources, strict=True) if set(new) != {KEEP}]
        if _has_children(working, rows, key, changing, ()):
            raise RowRefusedError(cascade_to_children(key, is_update=True).reason)
    return _watches(working, rows, list(new_values))


def _watches(working: WorkingSet, rows: Rows, updated: Sequence[str] | None) -> list[WatchedCascade]:
    watches, assumed = hidden_cascades(
        working.target, working.transaction.database.catalog, rows.table, updated
    )
    if assumed:
        raise RowRefusedError(assumed[0].cascade.reason)
    return watches


def _has_children(
    working: WorkingSet, rows: Rows, key: ForeignKey, parents: Sequence[Values], going: Collection[object]
) -> bool:
    """Lock the parents, and tell whether they have children other than those with handles in `going`."""
    pick, target = picker([rows.place(name) for name in key.parent_columns]), working.target
    held = {
        values
        for values in map(pick, parents)
        if not any(value is None or value.startswith(MARKER) for value in values)
    }
    if not held:
        return False
    among = text_table(key.parent_columns, held)
    if not working.is_dry:
        list(target.fetch(rows.table, key.parent_columns, among, lock=True))
    child = working.transaction.database.catalog.table(key.child)
    fetched = pa.Table.from_batches(target.fetch(child, key.columns, among.rename_columns(list(key.columns))))
    children = zip(*(fetched[name].to_pylist() for name in (HANDLE, *key.columns)), strict=True)
    referring = [values for handle, *values in children if handle not in going and None not in values]
    # A child may spell its parent's key in another case, where the column takes the two for equal.
    sides = zip(*held, *referring, strict=True)
    columns = map(rows.table.column, key.parent_columns)
    keys = list(zip(*(_keys(working, *side) for side in zip(columns, sides, strict=True)), strict=True))
    return not set(keys[: len(held)]).isdisjoint(keys[len(held) :])


def _keys(working: WorkingSet, column: Column, values: Sequence[Value]) -> Sequence[object]:
    if is_decided_by_server(column, column.equality):
        texts = arrays.strings(values)
        return list(equivalence_classes(working.target, column, column.equality, texts).to_pylist())
    normalize = key_normalizer(column.type, column.equality)
    return [normalize(value) if normalize and value is not None else value for value in values]
