"""Flattens many JSON objects at once, column by column, if they hold nothing that needs a closer look."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain
from operator import itemgetter
from types import NoneType
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from inlade.formats.json.values import Items, Members, Scope, to_json
from inlade.formats.list_tree import ListTree
from inlade.formats.record_spool import Alike, Block
from inlade.model import arrays
from inlade.model.documents import RECORD
from inlade.model.feeds import LOOKS_GROUPED, CellTypes

_FLAGS = {
    str: CellTypes.TEXT.value,
    bytes: CellTypes.NUMBER.value,
    bool: CellTypes.BOOLEAN.value,
    list: CellTypes.DOCUMENT.value,
    NoneType: 0,
}
_FEWEST_IN_GROUP = 32  # on average; smaller groups are quicker one by one
_LIST_STEP = 2**32  # a child's rank counts its list in these, and then its position


class _IrregularError(Exception):
    """A record has a new key, a fault or an unusual shape."""


class _Rows(NamedTuple):
    lines: pa.Array
    ids: pa.Array | None  # RECORD, in a feed that has children
    ranks: tuple[pa.Array, ...]  # the place of the document, and of each item on the way down

    def take(self, places: pa.Array) -> "_Rows":
        ids = None if self.ids is None else self.ids.take(places)
        return _Rows(self.lines.take(places), ids, tuple(rank.take(places) for rank in self.ranks))


@dataclass
class _Group:
    """Records whose keys are the same, as far as they have been flattened."""

    rows: _Rows
    objects: list[tuple[Scope, Sequence[Members]]]  # still to be flattened
    columns: dict[str, Sequence[Any]] = field(default_factory=dict)
    depths: dict[str, int] = field(default_factory=dict)
    lists: dict[ListTree, Sequence[list[Any]]] = field(default_factory=dict)

    def take(self, places: list[int]) -> "_Group":
        def taken(values: Sequence[Any]) -> list[Any]:
            return list(map(values.__getitem__, places))

        return _Group(
            self.rows.take(arrays.integers(places)),
            [(scope, taken(objects)) for scope, objects in self.objects],
            {path: taken(values) for path, values in self.columns.items()},
            self.depths.copy(),
            {level: taken(lists) for level, lists in self.lists.items()},
        )


def as_block(
    lines: Sequence[int], records: Sequence[Any], scopes: dict[ListTree, Scope], top: ListTree, first: int
) -> tuple[Block, dict[str, int]] | None:
    """The records and the `CellTypes` of their paths, or None. `first` is the first document's number."""
    if len(records) < 2 * _FEWEST_IN_GROUP:
        return None
    numbers = pa.arange(first, first + len(records))
    ids = arrays.concat("#", numbers.cast(pa.string())) if top.lists else None
    flattener = _Flattener(scopes)
    try:
        flattener.add(top, _Rows(arrays.integers(lines), ids, (numbers,)), records)
    except (_IrregularError, UnicodeEncodeError, RecursionError):
        return None
    return flattener.block(), flattener.held


class _Flattener:
    def __init__(self, scopes: dict[ListTree, Scope]) -> None:
        self.held: dict[str, int] = defaultdict(int)
        self._scopes = scopes
        self._groups: list[Alike] = []
        self._ranks: list[tuple[pa.Array, ...]] = []
        self._spare_groups = 4

    def add(self, level: ListTree, rows: _Rows, records: Sequence[Any]) -> None:
        if set(map(type, records)) != {tuple}:
            raise _IrregularError
        self._spare_groups += len(records) // _FEWEST_IN_GROUP
        for group in self._flattened(_Group(rows, [(self._scopes[level], records)])):
            columns = {path: self._texts(path, group) for path in group.columns}
            if group.rows.ids is not None:
                columns[RECORD] = group.rows.ids
            for inner, lists in group.lists.items():
                columns[inner.path] = arrays.integers(list(map(len, lists))).cast(pa.string())
                if any(lists):
                    items = list(chain.from_iterable(lists))
                    self.add(inner, _items(group.rows, lists, inner, level.lists.index(inner)), items)
            self._groups.append(Alike(level.path, group.rows.lines, columns))
            self._ranks.append(group.rows.ranks)

    def block(self) -> Block:
        """A parent comes before its children, as its ranks are theirs with zeros at the end."""
        keys = {
            str(depth): pa.concat_arrays(
                own[depth] if depth < len(own) else pa.repeat(arrays.integer(0), len(own[0]))
                for own in self._ranks
            )
            for depth in range(max(map(len, self._ranks)))
        }
        order = pc.sort_indices(pa.record_batch(keys), [(name, "ascending") for name in keys])
        return Block(self._groups, order)

    def _flattened(self, group: _Group) -> Iterator[_Group]:
        while group.objects:
            scope, objects = group.objects[-1]
            flat, width = list(chain.from_iterable(chain.from_iterable(objects))), len(objects[0])
            keys = flat[: 2 * width : 2]
            if set(map(len, objects)) != {width} or flat[::2] != keys * len(objects):
                for places in self._by_keys(objects):
                    yield from self._flattened(group.take(places))
                return
            if scope.prefix and not keys:  # it clears the fields below it
                raise _IrregularError
            group.objects.pop()
            for at, key in enumerate(keys):
                _add_member(group, scope, key, flat[2 * at + 1 :: 2 * width])
        yield group

    def _by_keys(self, objects: Sequence[Members]) -> list[list[int]]:
        places, key_of = defaultdict(list), itemgetter(0)
        for place, members in enumerate(objects):
            places[tuple(map(key_of, members))].append(place)
        self._spare_groups -= len(places)
        if self._spare_groups < 0:
            raise _IrregularError
        return list(places.values())

    def _texts(self, path: str, group: _Group) -> pa.Array:
        values = group.columns[path]
        kinds = set(map(type, values))
        if not kinds <= _FLAGS.keys():
            raise _IrregularError
        if kinds.isdisjoint((bool, list)):
            texts = arrays.strings(values)
        else:
            depth = group.depths[path]
            texts = arrays.strings([_text(value, depth) for value in values])
        for kind in kinds:
            self.held[path] |= _FLAGS[kind]
        if str in kinds and b"." in arrays.content(texts):
            suspects = pc.indices_nonzero(pc.match_substring_regex(texts, r"\.[0-9]{3}$")).to_pylist()
            if any(type(values[at]) is str and LOOKS_GROUPED.match(values[at]) for at in suspects):
                self.held[path] |= CellTypes.GROUPED.value
        return texts


def _text(value: Any, depth: int) -> Any:
    if type(value) is bool:
        return "true" if value else "false"
    return to_json(value, depth) if type(value) is list else value


def _add_member(group: _Group, scope: Scope, key: str, values: Sequence[Any]) -> None:
    if level := scope.lists.get(key):
        if level in group.lists or not set(map(type, values)) <= {list, Items}:
            raise _IrregularError
        group.lists[level] = values
    elif type(values[0]) is tuple:
        within = scope.objects.get(key)
        if not within or within.only_known or set(map(type, values)) != {tuple}:
            raise _IrregularError
        group.objects.append((within, values))
    else:
        path = scope.columns.get(key)
        if path is None or path in group.columns:
            raise _IrregularError
        group.columns[path], group.depths[path] = values, scope.depth


def _items(parents: _Rows, lists: Sequence[list[Any]], level: ListTree, number: int) -> _Rows:
    """The rows of the items of one list in each parent. `number` is its place among their lists."""
    starts = pa.array(accumulate(map(len, lists), initial=0), pa.int32())
    places = pa.arange(0, starts[-1].as_py())
    owners = pc.list_parent_indices(pa.ListArray.from_arrays(starts, places))
    positions = pc.add(pc.subtract(places, starts.take(owners)), arrays.integer(1))
    lines, ids, ranks = parents.take(owners)
    if Items in map(type, lists):
        own_lines = (
            items.lines if isinstance(items, Items) else [line] * len(items)
            for line, items in zip(parents.lines.to_pylist(), lists, strict=True)
        )
        lines = arrays.integers(chain.from_iterable(own_lines))
    ids = arrays.concat(ids, f"/{level.name}[", positions.cast(pa.string()), "]")
    return _Rows(lines, ids, (*ranks, pc.add(positions, arrays.integer(number * _LIST_STEP))))
