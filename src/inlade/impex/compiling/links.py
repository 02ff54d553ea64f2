"""Collections and maps whose elements are rows: of a link table, or of a type that points back."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from inlade.impex.compiling.entries import Entries, Entry, combined
from inlade.impex.compiling.references import LabelReference, Reference
from inlade.impex.compiling.slots import Scope
from inlade.impex.faults import LineError
from inlade.impex.language.cells import Change
from inlade.impex.working.records import Index, Record, Value
from inlade.impex.working.working_set import WorkingSet

_EMPTY = "has an empty element, which ignoreNull=true would drop"


@dataclass(frozen=True)
class LinkColumns:
    element: str
    key: str | None
    position: str | None


class Links:
    def __init__(self, working: WorkingSet, scope: Scope, columns: LinkColumns, reader: Entries) -> None:
        rows = self._rows = scope.rows
        constraints = self._constraints = working.constraints[rows]
        constraints.expect_inserts()
        self._theirs: tuple[int, Index] | None = None
        self.prepare = reader.prepare
        self._reader = reader
        self._scope = scope
        self._scope_places = [constraints.expect_writes(name) for name in scope.names]
        self._element = constraints.expect_writes(columns.element)
        self._key = constraints.expect_writes(columns.key) if columns.key else None
        self._position = constraints.expect_writes(columns.position) if columns.position else None
        identity = [*scope.names, columns.key or columns.element]
        self._all = rows.index_on(scope.names)
        self._each = rows.index_on(identity)
        self._known_by = self._element if self._key is None else self._key
        unique = [set(key.columns) for key in rows.table.unique_keys]
        self._is_set = bool(columns.key) or any(own <= set(identity) for own in unique)
        # Two rows cannot swap their places in one statement, if a place is unique.
        self._can_move = not any(columns.position in own for own in unique)
        self._takes_null = reader.values.expression.resolve is None and rows.columns[self._element].nullable
        rows.key = rows.key or tuple(
            identity + ([columns.position] if columns.position and not self._is_set else [])
        )

    def come_last_in(self, position: str, owner: str) -> None:
        """A link that is added from the other side goes to the end of its owner's collection."""
        place = self._constraints.expect_writes(position)
        if place != self._position:
            self._theirs = place, self._rows.index_on([owner])

    def apply(self, record: Record, prepared: list[Entry], is_replay: bool) -> None:
        entries, scope = self._reader.resolved(prepared, is_replay), self._scope.of(record)
        if not self._takes_null and any(e.value is None and e.change is not Change.REMOVE for e in entries):
            raise LineError(_EMPTY)
        if self._reader.clears(prepared):
            self._replace(scope, combined((), entries, self._identity, self._is_set))
            return
        for entry in entries:
            found = self._each.find((*scope, entry.value if self._key is None else entry.key))
            if entry.change is Change.REMOVE:
                for link in list(found):
                    self._rows.put(link, None)
            elif not found or not (self._is_set or entry.change is Change.MERGE):
                self._add(scope, entry, _next_position(self._all.find(scope), self._position))
            elif self._key is not None and entry.change is not Change.MERGE:
                self._rows.set(found[0], self._element, entry.value)

    def _replace(self, scope: tuple[Value, ...], wanted: Sequence[Entry]) -> None:
        rows, position = self._rows, self._position
        stored = _in_order(self._all.find(scope), position)
        known = [self._fold(link[self._known_by]) for link in stored]
        is_in_order = known == [self._identity(entry) for entry in wanted]
        spare: dict[Hashable, list[Record]] = defaultdict(list)
        for own, link in zip(reversed(known), reversed(stored), strict=True):
            spare[own].append(link)
        for place, entry in enumerate(wanted):
            links = spare[self._identity(entry)]
            moves = (
                position is not None and not is_in_order and bool(links) and links[-1][position] != str(place)
            )
            if not links or (moves and not self._can_move):
                self._add(scope, entry, place)
                continue
            link = links.pop()
            rows.set(link, self._element, entry.value)
            if moves and position is not None:
                rows.set(link, position, str(place))
        for links in spare.values():
            for link in links:
                rows.put(link, None)

    def _add(self, scope: tuple[Value, ...], entry: Entry, position: int) -> None:
        given = [(self._element, entry.value), (self._key, entry.key), (self._position, str(position))]
        own = [(place, value) for place, value in given if place is not None]
        if self._theirs:
            place, index = self._theirs
            own.append((place, str(_next_position(index.find((entry.value,)), place))))
        self._rows.add([*zip(self._scope_places, scope, strict=True), *own])

    def _identity(self, entry: Entry) -> Hashable:
        return self._fold(entry.value if self._key is None else entry.key)

    def _fold(self, value: Value) -> Hashable:
        return self._each.fold_last(value)


class Children:
    """Each element is a row with a column that points to the owner."""

    def __init__(
        self,
        working: WorkingSet,
        scope: Scope,
        position: str | None,
        reader: Entries,
        reference: Reference | LabelReference,
    ) -> None:
        constraints = working.constraints[scope.rows]
        self.prepare = reader.prepare
        self._reader = reader
        self._reference = reference
        self._scope = scope
        self._place = constraints.expect_writes(scope.names[0])
        self._position = constraints.expect_writes(position) if position else None
        self._all = scope.rows.index_on(scope.names)

    def apply(self, record: Record, prepared: list[Entry], is_replay: bool) -> None:
        if any(entry.value is None for entry in prepared):
            raise LineError(_EMPTY)
        rows, position, scope = self._scope.rows, self._position, self._scope.of(record)
        entries = [Entry(change, None, self._reference.record(value)) for change, _, value in prepared]
        stored = _in_order(self._all.find(scope), position)
        kept = () if self._reader.clears(prepared) else (Entry(Change.APPEND, None, each) for each in stored)
        wanted = [entry.value for entry in combined(kept, entries, lambda entry: entry.value, is_set=True)]
        if wanted == stored:
            return
        staying = set(wanted)
        for child in stored:
            if child not in staying:
                rows.set(child, self._place, None)
        for place, child in enumerate(wanted):
            rows.set(child, self._place, scope[0])
            if position is not None:
                rows.set(child, position, str(place))


def _in_order(records: Sequence[Record], position: int | None) -> list[Record]:
    return list(records) if position is None else sorted(records, key=lambda own: _number(own[position]))


def _next_position(records: Sequence[Record], position: int | None) -> int:
    return 0 if position is None else max((_number(own[position]) for own in records), default=-1) + 1


def _number(position: Value) -> int:
    return int(position) if position and position.removeprefix("-").isdecimal() else -1
