"""Reads and writes collections and maps, which are stored in one column or as rows of another table."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from inlade.errors import CastError
from inlade.impex.compiler.references import LabelReference, Reference
from inlade.impex.compiler.scalars import attempt
from inlade.impex.compiler.slots import Scope, ValueReader
from inlade.impex.errors import LineError
from inlade.impex.parser.cells import Change, elements, mode_of, pairs
from inlade.impex.parser.syntax import Attribute
from inlade.impex.working_set.rows import Index, Record, Value
from inlade.impex.working_set.tables import WorkingSet
from inlade.mapping.casts.array_literals import array_literal, split_array
from inlade.mapping.casts.json_text import Members, read_json, write_json
from inlade.model.values import KEEP

_EMPTY = "has an empty element, which ignoreNull=true would drop"


class Entry(NamedTuple):
    change: Change
    key: Any  # None in a collection
    value: Any


@dataclass(frozen=True)
class EntryReader:
    """Reads a cell as a list of entries. With `keys`, the cell is a map."""

    attribute: Attribute
    values: ValueReader
    keys: ValueReader | None = None

    def prepare(self, cells: Sequence[str]) -> list[Any]:
        split = [attempt(self._split, cell) for cell in cells]
        texts = [entry for entries in split if not isinstance(entries, LineError) for entry in entries]
        values = _by_text(self.values, (entry.value for entry in texts))
        keys = _by_text(self.keys, (entry.key for entry in texts)) if self.keys else {None: None}
        return [
            entries if isinstance(entries, LineError) else _read(entries, keys, values) for entries in split
        ]

    def clears(self, entries: Sequence[Entry]) -> bool:
        """Whether the entries replace what is stored."""
        return (entries[0].change if entries else mode_of(self.attribute)) is Change.REPLACE

    def resolved(self, entries: Sequence[Entry], is_replay: bool) -> list[Entry]:
        keys, merges = self.keys, is_replay and not self.keys and not self.clears(entries)
        return [
            Entry(
                Change.MERGE if merges and change is Change.APPEND else change,
                keys.value(key) if keys else None,
                self.values.value(value),
            )
            for change, key, value in entries
        ]

    def _split(self, cell: str) -> list[Entry]:
        if self.keys:
            return [Entry(*pair) for pair in pairs(self.attribute, cell)]
        entries = [Entry(change, None, text) for change, text in elements(self.attribute, cell)]
        while len(entries) > 1 and not entries[-1].value:  # a comma after the last element
            entries.pop()
        return entries


@dataclass(frozen=True)
class PackedCollection:
    """A collection or map that is stored in one array or JSON column.

    A cell that opens with a bracket or a brace is a literal for the whole column. Only JSON has `maps`.
    """

    place: int
    whole: ValueReader
    lists: EntryReader
    maps: EntryReader | None

    def prepare(self, cells: Sequence[str]) -> list[Any]:
        readers = [self._reader_of(cell) for cell in cells]
        prepared_by_cell: dict[str, Any] = {}
        kinds: list[ValueReader | EntryReader | None] = [self.whole, self.lists, self.maps]
        for reader in filter(None, kinds):
            chosen_cells = [cell for cell, chosen in zip(cells, readers, strict=True) if chosen is reader]
            for cell, prepared in zip(chosen_cells, reader.prepare(chosen_cells), strict=True):
                prepared_by_cell[cell] = prepared if isinstance(prepared, LineError) else (reader, prepared)
        return [prepared_by_cell[cell] for cell in cells]

    def apply(self, record: Record, prepared: tuple[ValueReader | EntryReader, Any], is_replay: bool) -> None:
        (reader, entries), rows, place = prepared, record.rows, self.place
        if isinstance(reader, ValueReader):
            rows.set(record, place, entries)
            return
        clears, stored = reader.clears(entries), self._unpacked(record[place])
        if not entries:
            if clears and stored != []:
                rows.set(record, place, None if rows.columns[place].nullable else self._packed([], False))
            return
        is_map = bool(reader.keys)
        if (
            stored
            and not clears
            and stored[0].key is not None
            and all(entry.change is Change.REMOVE for entry in entries)
        ):
            entries, is_map = [Entry(change, key or value, None) for change, key, value in entries], True
        else:
            entries = reader.resolved(entries, is_replay)
        if not clears and (stored is None or any((entry.key is not None) != is_map for entry in stored)):
            raise LineError(f"the stored value is not a {'map' if is_map else 'list'} that can be added to")
        identity = (lambda entry: entry.key) if is_map else (lambda entry: write_json(entry.value))
        wanted = _combined(() if clears else stored or (), entries, identity, is_set=is_map)
        if stored is None or _plain(wanted, is_map) != _plain(stored, is_map):
            rows.set(record, place, self._packed(wanted, is_map))

    def _reader_of(self, cell: str) -> ValueReader | EntryReader:
        if cell[:1] in ("[", "{"):
            return self.whole
        arrow = self.lists.attribute.modifiers.get("key2value-delimiter") or "->"
        return self.maps if self.maps and arrow in cell else self.lists

    def _unpacked(self, text: Value) -> list[Entry] | None:
        """Return the stored entries, or None if the value is neither a list nor a map."""
        if text is None or text == KEEP:
            return []
        try:
            parsed = read_json(text) if self.maps else split_array(text, of_json=False)
        except CastError:
            return None
        if isinstance(parsed, Members):
            return [Entry(Change.APPEND, key, value) for key, value in parsed.pairs]
        return [Entry(Change.APPEND, None, value) for value in parsed] if isinstance(parsed, list) else None

    def _packed(self, entries: Sequence[Entry], is_map: bool) -> str:
        content = _plain(entries, is_map)
        if not self.maps:
            return array_literal(content)
        return write_json(Members(list(content.items())) if is_map else content)


class Links:
    """A collection or map with one row of a link table for each element."""

    def __init__(
        self,
        working: WorkingSet,
        scope: Scope,
        reader: EntryReader,
        element: str,
        key: str | None,
        position: str | None,
    ) -> None:
        rows = self._rows = scope.rows
        constraints = self._constraints = working.constraints[rows]
        constraints.expect_inserts()
        self._inverse_order: tuple[int, Index] | None = None
        self.prepare = reader.prepare
        self._reader = reader
        self._scope = scope
        self._scope_places = [constraints.expect_writes(name) for name in scope.names]
        self._element = constraints.expect_writes(element)
        self._key = constraints.expect_writes(key) if key else None
        self._position = constraints.expect_writes(position) if position else None
        identity = [*scope.names, key or element]
        self._by_owner = rows.index_on(scope.names)
        self._by_identity = rows.index_on(identity)
        self._known_by = self._element if self._key is None else self._key
        unique = [set(unique_key.columns) for unique_key in rows.table.unique_keys]
        self._is_set = bool(key) or any(unique_key <= set(identity) for unique_key in unique)
        # Two rows cannot swap their places in one statement, if a place is unique.
        self._can_move = not any(position in unique_key for unique_key in unique)
        self._takes_null = reader.values.expression.resolve is None and rows.columns[self._element].nullable
        rows.key = rows.key or tuple(identity + ([position] if position and not self._is_set else []))

    def append_on_inverse_side(self, position: str, owner: str) -> None:
        """A link that is added from the other side goes to the end of its owner's collection."""
        place = self._constraints.expect_writes(position)
        if place != self._position:
            self._inverse_order = place, self._rows.index_on([owner])

    def apply(self, record: Record, prepared: list[Entry], is_replay: bool) -> None:
        entries, scope = self._reader.resolved(prepared, is_replay), self._scope.of(record)
        if not self._takes_null and any(
            entry.value is None and entry.change is not Change.REMOVE for entry in entries
        ):
            raise LineError(_EMPTY)
        if self._reader.clears(prepared):
            self._replace(scope, _combined((), entries, self._identity, self._is_set))
            return
        for entry in entries:
            links = self._by_identity.find((*scope, entry.value if self._key is None else entry.key))
            if entry.change is Change.REMOVE:
                for link in list(links):
                    self._rows.put(link, None)
            elif not links or not (self._is_set or entry.change is Change.MERGE):
                self._add(scope, entry, _next_position(self._by_owner.find(scope), self._position))
            elif self._key is not None and entry.change is not Change.MERGE:
                self._rows.set(links[0], self._element, entry.value)

    def _replace(self, scope: tuple[Value, ...], wanted: Sequence[Entry]) -> None:
        rows, position = self._rows, self._position
        stored = _in_order(self._by_owner.find(scope), position)
        known = [self._by_identity.normalize_last(link[self._known_by]) for link in stored]
        is_in_order = known == [self._identity(entry) for entry in wanted]
        spare: dict[Hashable, list[Record]] = defaultdict(list)
        for identity, link in zip(reversed(known), reversed(stored), strict=True):
            spare[identity].append(link)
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
        cells = [(self._element, entry.value), (self._key, entry.key), (self._position, str(position))]
        values = [(place, value) for place, value in cells if place is not None]
        if self._inverse_order:
            place, index = self._inverse_order
            values.append((place, str(_next_position(index.find((entry.value,)), place))))
        self._rows.add([*zip(self._scope_places, scope, strict=True), *values])

    def _identity(self, entry: Entry) -> Hashable:
        return self._by_identity.normalize_last(entry.value if self._key is None else entry.key)


class Children:
    """A collection whose elements are rows with a column that points to the owner."""

    def __init__(
        self,
        working: WorkingSet,
        scope: Scope,
        position: str | None,
        reader: EntryReader,
        reference: Reference | LabelReference,
    ) -> None:
        constraints = working.constraints[scope.rows]
        self.prepare = reader.prepare
        self._reader = reader
        self._reference = reference
        self._scope = scope
        self._place = constraints.expect_writes(scope.names[0])
        self._position = constraints.expect_writes(position) if position else None
        self._by_owner = scope.rows.index_on(scope.names)

    def apply(self, record: Record, prepared: list[Entry], is_replay: bool) -> None:
        if any(entry.value is None for entry in prepared):
            raise LineError(_EMPTY)
        rows, position, scope = self._scope.rows, self._position, self._scope.of(record)
        entries = [Entry(change, None, self._reference.record(value)) for change, _, value in prepared]
        stored = _in_order(self._by_owner.find(scope), position)
        kept = (
            () if self._reader.clears(prepared) else (Entry(Change.APPEND, None, child) for child in stored)
        )
        wanted = [entry.value for entry in _combined(kept, entries, lambda entry: entry.value, is_set=True)]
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
    return (
        list(records) if position is None else sorted(records, key=lambda record: _number(record[position]))
    )


def _next_position(records: Sequence[Record], position: int | None) -> int:
    return 0 if position is None else max((_number(record[position]) for record in records), default=-1) + 1


def _number(position: Value) -> int:
    return int(position) if position and position.removeprefix("-").isdecimal() else -1


def _by_text(reader: ValueReader, texts: Iterable[str]) -> dict[Any, Any]:
    distinct = list(dict.fromkeys(texts))
    return dict(zip(distinct, reader.prepare(distinct), strict=True))


def _read(entries: list[Entry], keys: dict[Any, Any], values: dict[Any, Any]) -> list[Entry] | LineError:
    prepared_entries = []
    for change, key, value in entries:
        for text, prepared in ((key, keys[key]), (value, values[value])):
            if isinstance(prepared, LineError):
                return LineError(str(prepared), None, text)
        prepared_entries.append(Entry(change, keys[key], values[value]))
    return prepared_entries


def _plain(entries: Sequence[Entry], is_map: bool) -> Any:
    return {key: value for _, key, value in entries} if is_map else [entry.value for entry in entries]


def _combined(
    stored: Iterable[Entry], entries: Iterable[Entry], identity: Callable[[Entry], Hashable], is_set: bool
) -> list[Entry]:
    """Apply the entries to the stored ones. A map is treated as a set of keys."""
    result = dict(enumerate(stored))
    places: dict[Hashable, list[int]] = {}
    for place, entry in result.items():
        places.setdefault(identity(entry), []).append(place)
    for place, entry in enumerate(entries, len(result)):
        matching = places.setdefault(identity(entry), [])
        if entry.change is Change.REMOVE:
            while matching:
                del result[matching.pop()]
        elif not matching or not (is_set or entry.change is Change.MERGE):
            matching.append(place)
            result[place] = entry
        elif entry.change is not Change.MERGE:
            result[matching[0]] = entry
    return list(result.values())
