"""A cell that holds a collection or a map, and what its modes make of the stored one."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from inlade.impex.compiling.slots import Single, attempt
from inlade.impex.faults import LineError
from inlade.impex.language.cells import Change, elements, mode_of, pairs
from inlade.impex.language.syntax import Attribute, Modifiers


class Entry(NamedTuple):
    change: Change
    key: Any  # None in a collection
    value: Any


@dataclass(frozen=True)
class Entries:
    """Reads a cell to a list of entries. With `keys`, it is a map."""

    attribute: Attribute
    values: Single
    keys: Single | None = None

    def prepare(self, cells: Sequence[str]) -> list[Any]:
        split = [attempt(self._split, cell) for cell in cells]
        texts = [entry for own in split if not isinstance(own, LineError) for entry in own]
        values = _by_text(self.values, (entry.value for entry in texts))
        keys = _by_text(self.keys, (entry.key for entry in texts)) if self.keys else {None: None}
        return [own if isinstance(own, LineError) else _read(own, keys, values) for own in split]

    def clears(self, entries: Sequence[Entry]) -> bool:
        """Whether the entries take the place of what is stored."""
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
            return [Entry(*each) for each in pairs(self.attribute, cell)]
        found = [Entry(change, None, text) for change, text in elements(self.attribute, cell)]
        while len(found) > 1 and not found[-1].value:  # a comma after the last element
            found.pop()
        return found


def element_of(attribute: Attribute) -> Attribute:
    """The column's default stands for a whole cell, and not for an element."""
    kept = tuple(pair for pair in attribute.modifiers.pairs if pair[0] != "default")
    return replace(attribute, modifiers=Modifiers(kept))


def combined(
    stored: Iterable[Entry], entries: Iterable[Entry], identity: Callable[[Entry], Hashable], is_set: bool
) -> list[Entry]:
    """A map is a set, whose entries are known by their keys."""
    found = dict(enumerate(stored))
    places: dict[Hashable, list[int]] = {}
    for place, entry in found.items():
        places.setdefault(identity(entry), []).append(place)
    for place, entry in enumerate(entries, len(found)):
        own = places.setdefault(identity(entry), [])
        if entry.change is Change.REMOVE:
            while own:
                del found[own.pop()]
        elif not own or not (is_set or entry.change is Change.MERGE):
            own.append(place)
            found[place] = entry
        elif entry.change is not Change.MERGE:
            found[own[0]] = entry
    return list(found.values())


def _by_text(reader: Single, texts: Iterable[str]) -> dict[Any, Any]:
    distinct = list(dict.fromkeys(texts))
    return dict(zip(distinct, reader.prepare(distinct), strict=True))


def _read(entries: list[Entry], keys: dict[Any, Any], values: dict[Any, Any]) -> list[Entry] | LineError:
    found = []
    for change, key, value in entries:
        for text, prepared in ((key, keys[key]), (value, values[value])):
            if isinstance(prepared, LineError):
                return LineError(str(prepared), None, text)
        found.append(Entry(change, keys[key], values[value]))
    return found
