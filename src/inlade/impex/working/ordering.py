"""The working set's net changes, in an order that keys and foreign keys are likely to allow.

Where they do not, the database refuses, and the lines are written in smaller lots.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from inlade.changes.table import Action
from inlade.impex.working.records import Record, Value
from inlade.impex.working.rows import Rows
from inlade.targets.protocol import RowRefusedError

# A deeper hierarchy is inserted without its references, which an update then sets.
_MOST_ROUNDS = 30


@dataclass(frozen=True)
class Lot:
    action: Action
    rows: Rows
    records: Sequence[Record]


def lots(changed: Mapping[Rows, Sequence[Record]], awaited: Mapping[str, Record]) -> Iterator[Lot]:
    """`awaited` has the stand-ins whose rows are unwritten. The caller keeps it up as it writes each lot."""
    new = {rows: [each for each in own if each.stored is None] for rows, own in changed.items()}
    updated = {rows: [each for each in own if each.stored and each.values] for rows, own in changed.items()}
    for own in updated.values():
        own.sort(key=attrgetter("handle"))  # as they lie in the table
    gone = {rows: [each for each in own if each.values is None] for rows, own in changed.items()}
    yield from _lots(Action.DELETE, {rows: own for rows, own in gone.items() if rows.is_owned})
    removed = sorted(
        (e for rows, own in gone.items() if not rows.is_owned for e in own), key=lambda e: e.line
    )
    deletes = [Lot(Action.DELETE, rows, list(own)) for rows, own in groupby(removed, lambda each: each.rows)]
    ready, waiting = updated, {}
    if awaited:
        waiting = {rows: [each for each in own if _awaits(each, awaited)] for rows, own in updated.items()}
        ready = {rows: [each for each in own if not _awaits(each, awaited)] for rows, own in updated.items()}
    yield from _lots(Action.UPDATE, ready)
    # A row that is yet to be pointed elsewhere may still point to one that goes.
    parents = {key.parent for rows, own in waiting.items() if own for key in rows.table.foreign_keys}
    must_wait = any(lot.rows.table.name in parents for lot in deletes)
    if not must_wait:
        yield from deletes
    yield from _inserts({rows: own for rows, own in new.items() if own}, awaited)
    yield from _lots(Action.UPDATE, waiting)
    if must_wait:
        yield from deletes


def _lots(action: Action, records: Mapping[Rows, Sequence[Record]]) -> Iterator[Lot]:
    return (Lot(action, rows, own) for rows, own in records.items() if own)


def _awaits(record: Record, awaited: Mapping[str, Record]) -> bool:
    return bool(awaited) and not awaited.keys().isdisjoint(record.values or ())


def _inserts(new: dict[Rows, list[Record]], awaited: Mapping[str, Record]) -> Iterator[Lot]:
    rounds = dict.fromkeys(new, 0)
    while new:
        rows, chosen = _next_insert(new, awaited, [rows for rows in new if rounds[rows] >= _MOST_ROUNDS])
        yield Lot(Action.INSERT, rows, chosen)
        rounds[rows] += 1
        done = set(chosen)
        new[rows] = [record for record in new[rows] if record not in done]
        if not new[rows]:
            del new[rows]


def _next_insert(
    new: Mapping[Rows, list[Record]], awaited: Mapping[str, Record], impatient: Collection[Rows]
) -> tuple[Rows, list[Record]]:
    """A whole table at once where that can be, so that its ids follow the lines."""
    for rows, own in new.items():
        if not any(_awaits(record, awaited) for record in own) and _has_parents(rows, new):
            return rows, own
    parents_first = sorted(new, key=lambda rows: not _has_parents(rows, new))
    for rows in parents_first:
        can_go = _can_wait if rows in impatient else lambda record, _: not _awaits(record, awaited)
        if chosen := [record for record in new[rows] if can_go(record, awaited)]:
            return rows, chosen
    for rows in parents_first:
        if chosen := [record for record in new[rows] if _can_wait(record, awaited)]:
            return rows, chosen
    raise RowRefusedError("it is in a circle of mandatory references")


def _has_parents(rows: Rows, new: Collection[Rows]) -> bool:
    """A reference to a parent's own code has no stand-in to show that it must wait."""
    unwritten = {other.table.name for other in new if other is not rows}
    return not any(key.parent in unwritten for key in rows.table.foreign_keys)


def _can_wait(record: Record, awaited: Mapping[str, Record]) -> bool:
    """Whether it can be inserted now, and be given its references afterwards."""
    values: Sequence[Value] = record.values or ()
    lacking = [column for column, value in zip(record.rows.columns, values, strict=True) if value in awaited]
    return not lacking or (bool(record.rows.table.primary_key) and all(each.nullable for each in lacking))
