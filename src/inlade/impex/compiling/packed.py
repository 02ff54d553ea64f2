"""Collections and maps that one column holds, as an array or as JSON."""

from collections.abc import Sequence
from typing import Any

from inlade.impex.compiling.entries import Entries, Entry, combined
from inlade.impex.compiling.slots import Single
from inlade.impex.faults import LineError
from inlade.impex.language.cells import Change
from inlade.impex.working.records import Record, Value
from inlade.mapping.casts.array_literals import array_literal, split_array
from inlade.mapping.casts.documents import Members, read_json, write_json
from inlade.mapping.casts.misfit import Misfit
from inlade.model.values import KEEP


class Packed:
    """A cell that opens with a bracket or a brace is the column's own literal. `maps` is for JSON alone."""

    def __init__(self, place: int, whole: Single, lists: Entries, maps: Entries | None) -> None:
        self._place = place
        self._whole = whole
        self._lists = lists
        self._maps = maps
        self._arrow = lists.attribute.modifiers.get("key2value-delimiter") or "->"

    def prepare(self, cells: Sequence[str]) -> list[Any]:
        readers = [self._reader_of(cell) for cell in cells]
        found: dict[str, Any] = {}
        kinds: list[Single | Entries | None] = [self._whole, self._lists, self._maps]
        for reader in filter(None, kinds):
            own = [cell for cell, chosen in zip(cells, readers, strict=True) if chosen is reader]
            for cell, prepared in zip(own, reader.prepare(own), strict=True):
                found[cell] = prepared if isinstance(prepared, LineError) else (reader, prepared)
        return [found[cell] for cell in cells]

    def apply(self, record: Record, prepared: tuple[Single | Entries, Any], is_replay: bool) -> None:
        (reader, given), rows, place = prepared, record.rows, self._place
        if isinstance(reader, Single):
            rows.set(record, place, given)
            return
        clears, stored = reader.clears(given), self._unpacked(record[place])
        if not given:
            if clears and stored != []:
                rows.set(record, place, None if rows.columns[place].nullable else self._packed([], False))
            return
        is_map = bool(reader.keys)
        if (
            stored
            and not clears
            and stored[0].key is not None
            and all(e.change is Change.REMOVE for e in given)
        ):
            given, is_map = [Entry(change, key or value, None) for change, key, value in given], True
        else:
            given = reader.resolved(given, is_replay)
        if not clears and (stored is None or any((entry.key is not None) != is_map for entry in stored)):
            raise LineError(f"the stored value is not a {'map' if is_map else 'list'} that can be added to")
        identity = (lambda entry: entry.key) if is_map else (lambda entry: write_json(entry.value))
        wanted = combined(() if clears else stored or (), given, identity, is_set=is_map)
        if stored is None or _plain(wanted, is_map) != _plain(stored, is_map):
            rows.set(record, place, self._packed(wanted, is_map))

    def _reader_of(self, cell: str) -> Single | Entries:
        if cell[:1] in ("[", "{"):
            return self._whole
        return self._maps if self._maps and self._arrow in cell else self._lists

    def _unpacked(self, text: Value) -> list[Entry] | None:
        """None if it is neither a list nor a map."""
        if text is None or text == KEEP:
            return []
        try:
            found = read_json(text) if self._maps else split_array(text, of_json=False)
        except Misfit:
            return None
        if isinstance(found, Members):
            return [Entry(Change.APPEND, key, value) for key, value in found.pairs]
        return [Entry(Change.APPEND, None, value) for value in found] if isinstance(found, list) else None

    def _packed(self, entries: Sequence[Entry], is_map: bool) -> str:
        found = _plain(entries, is_map)
        if not self._maps:
            return array_literal(found)
        return write_json(Members(list(found.items())) if is_map else found)


def _plain(entries: Sequence[Entry], is_map: bool) -> Any:
    return {key: value for _, key, value in entries} if is_map else [entry.value for entry in entries]
