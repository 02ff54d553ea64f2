"""Keeps records that need not have the same fields, and makes batches of them once all fields are known."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from inlade.formats.batches import BATCH_BYTES, CELL_BYTES, Spool, feed_batch
from inlade.formats.list_tree import ListTree
from inlade.formats.rare_fields import PackedBatches, Packer, RareField
from inlade.formats.registry import HeaderTest
from inlade.formats.value_text import value_text
from inlade.model import arrays
from inlade.model.documents import RECORD
from inlade.model.feeds import ABSENT, EMPTY_CONTAINERS, ancestors

# Fields that fill no column are packed if at most one record in eight has them, and there are many.
_RARITY = 8
_FEWEST_RARE_FIELDS = 16
_FEWEST_RARE_CELLS = 2**17  # in their columns, the empty ones included
_MAX_BATCH_CELLS = 2**22  # once unpacked


class Columns(Protocol):
    def column(self, path: str, values: list[Any]) -> pa.Array:
        """Make an array of one path's values."""

    def kind(self, path: str) -> Hashable:
        """Equal for the paths that `column` treats alike, and false if it only copies their text."""


@dataclass
class _Chunk:
    lines: list[int] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    faults: list[str | None] = field(default_factory=list)
    levels: list[str] = field(default_factory=list)
    size: int = 0


class Alike(NamedTuple):
    """Records that have the same fields and no fault, with their text by path."""

    level: str
    lines: pa.Array
    columns: dict[str, pa.Array]


@dataclass(frozen=True)
class Block:
    """Consecutive records, as columns. `order` puts the rows of the groups, end to end, in their order."""

    groups: Sequence[Alike]
    order: pa.Array

    def joined(self, parts: Sequence[pa.Array]) -> pa.Array:
        """Join one array of each group."""
        return parts[0] if len(parts) == 1 else pa.concat_arrays(parts).take(self.order)

    def as_rows(self) -> _Chunk:
        rows = []
        for level, lines, columns in self.groups:
            for line, *cells in zip(*(part.to_pylist() for part in (lines, *columns.values())), strict=True):
                rows.append((line, dict(zip(columns, cells, strict=True)), level))
        numbers, fields, levels = zip(*(rows[at] for at in self.order.to_pylist()), strict=True)
        return _Chunk(list(numbers), list(fields), [None] * len(rows), list(levels))


class RecordSpool:
    """Keeps records, each a dict by path, as the feed's columns are known only after the last."""

    def __init__(self, name: str, contents: str, resources: ExitStack, top: ListTree | None = None) -> None:
        self._top = top or ListTree()
        self.moved: dict[str, str] = {}  # paths whose values belong in the column of another path
        self._name = name
        self._spool: Spool[_Chunk | Block] = Spool(contents, resources)
        self._chunk = _Chunk()
        self._cells: Counter[str] = Counter()  # by path
        self._rows: Counter[str] = Counter()  # by level

    def add(self, line: int, row: dict[str, Any], fault: str | None, size: int, level: str = "") -> None:
        chunk = self._chunk
        chunk.lines.append(line)
        chunk.rows.append(row)
        chunk.faults.append(fault)
        chunk.levels.append(level)
        chunk.size += size
        if chunk.size >= BATCH_BYTES:
            self._flush()

    def add_block(self, block: Block) -> None:
        if self._chunk.rows:
            self._flush()
        for level, lines, columns in block.groups:
            self._rows[level] += len(lines)
            self._cells.update(dict.fromkeys(columns, len(lines)))
        self._spool.add(block)

    def batches(
        self, names: Mapping[str, str], parents: Set[str], columns: Columns, is_known: HeaderTest | None
    ) -> Iterator[pa.RecordBatch]:
        """`names` has the column of each path."""
        if self._chunk.rows or not self._spool:
            self._flush()
        rare = self._rare(names, columns, is_known) if is_known else {}
        batches = _Batches(self._name, self._top, names, rare, parents, columns).of(self._spool, self.moved)
        return PackedBatches(batches) if rare else batches

    def _rare(self, names: Mapping[str, str], columns: Columns, is_known: HeaderTest) -> dict[str, RareField]:
        structure = {RECORD, *(level.path for level in self._top)}
        rare: dict[str, RareField] = {}
        groups: dict[Hashable, int] = {}
        for position, (path, name) in enumerate(names.items()):
            level = self._top.owner_of(path).path
            is_rare = self._cells[path] * _RARITY <= self._rows[level]
            if is_rare and path not in structure and not is_known(name):
                group = groups.setdefault(columns.kind(path), len(groups))
                rare[path] = RareField(name, position, group, level, list(ancestors(path)))
        is_worth_it = (
            len(rare) >= _FEWEST_RARE_FIELDS and len(rare) * self._rows.total() >= _FEWEST_RARE_CELLS
        )
        return rare if is_worth_it else {}

    def _flush(self) -> None:
        self._cells.update(chain.from_iterable(self._chunk.rows))
        self._rows.update(self._chunk.levels)
        self._spool.add(self._chunk)
        self._chunk = _Chunk()


class _Batches:
    def __init__(
        self,
        file: str,
        top: ListTree,
        names: Mapping[str, str],
        rare: Mapping[str, RareField],
        parents: Set[str],
        columns: Columns,
    ) -> None:
        self._file, self._all_names, self._parents, self._column = file, names, parents, columns.column
        self._names = {path: name for path, name in names.items() if path not in rare}
        self._packer = Packer(rare, columns.column) if rare else None
        self._copied = {path for path in self._names if path not in parents and not columns.kind(path)}
        self._lists = lists = {level.path for level in top if level.path}
        self._owned: dict[str, dict[str, str]] = {level.path: {} for level in top}
        for path, name in self._names.items():
            self._owned[top.owner_of(path).path][path] = name
        self._fields = {
            level: {path: own[path] for path in own if path not in lists}
            for level, own in self._owned.items()
        }

    def of(self, spool: Spool[_Chunk | Block], moved: Mapping[str, str]) -> Iterator[pa.RecordBatch]:
        # Records with few fields each may still have many between them.
        most = _MAX_BATCH_CELLS // max(1, len(self._all_names))
        step = max(1, min(most, BATCH_BYTES // (CELL_BYTES * max(1, len(self._names)))))
        for part in spool:
            if isinstance(part, Block):
                is_copied = all(group.columns.keys() <= self._copied for group in part.groups)
                if is_copied and len(part.order) <= most and not self._packer:
                    yield self._of_block(part)
                    continue
            chunk = part.as_rows() if isinstance(part, Block) else part
            if moved:
                chunk.rows = [{moved.get(path, path): row[path] for path in row} for row in chunk.rows]
            for start in range(0, max(1, len(chunk.rows)), step):
                yield self._of_rows(chunk, slice(start, start + step))

    def _of_block(self, block: Block) -> pa.RecordBatch:
        groups = block.groups
        blanks = [pa.nulls(len(group.lines), pa.string()) for group in groups]
        columns = [
            block.joined(
                [group.columns.get(path, blank) for group, blank in zip(groups, blanks, strict=True)]
            )
            for path in self._names
        ]
        lines = block.joined([group.lines for group in groups])
        batch = feed_batch(list(self._names.values()), columns, self._file, lines)
        absent = [_absent(group.columns, self._fields[group.level], frozenset()) for group in groups]
        if not any(absent):
            return batch
        numbers = [pa.repeat(arrays.integer(at), len(group.lines)) for at, group in enumerate(groups)]
        lists = arrays.string_lists(absent).take(block.joined(numbers))
        return batch.set_column(batch.schema.get_field_index(ABSENT), ABSENT, lists)

    def _of_rows(self, chunk: _Chunk, piece: slice) -> pa.RecordBatch:
        rows, levels, faults = chunk.rows[piece], chunk.levels[piece], chunk.faults[piece]
        fields, parents = self._fields, self._parents
        wanted = {level: own.keys() for level, own in fields.items()}
        absent = [
            None if row.keys() >= wanted[level] else _absent(row, fields[level], parents)
            for row, level in zip(rows, levels, strict=True)
        ]
        cells: list[list[str] | None] = []
        if any(faults):
            structure = self._lists | {RECORD} if self._lists else ()  # which even a faulty row keeps
            cells = [None] * len(rows)
            for at, row in enumerate(rows):
                if faults[at]:
                    cells[at], absent[at] = _cells(row, self._all_names), None
                    rows[at] = {path: row.get(path) for path in structure}
        columns = _columns(rows, levels, self._owned, self._column)
        if self._lists:
            columns[RECORD] = arrays.strings([row[RECORD] for row in rows])
        batch = feed_batch(
            list(self._names.values()),
            [columns[path] for path in self._names],
            self._file,
            arrays.integers(chunk.lines[piece]),
            faults if cells else (),
            cells,
            absent if any(absent) else (),
        )
        if not self._packer:
            return batch
        sound = [None if fault else level for level, fault in zip(levels, faults, strict=True)]
        emptied = [_emptied_parents(row, parents) if parents else parents for row in rows]
        return self._packer.with_rare(batch, rows, sound, emptied)


def _columns(
    rows: list[dict[str, Any]],
    levels: list[str],
    owned: Mapping[str, Mapping[str, str]],
    column: Callable[[str, list[Any]], pa.Array],
) -> dict[str, pa.Array]:
    """Build each level's columns from its own rows, and spread them out with nulls between."""
    if len(owned) == 1:
        return {path: column(path, [row.get(path) for row in rows]) for path in owned[""]}
    columns: dict[str, pa.Array] = {}
    level_of_row = arrays.strings(levels)
    for level, paths in owned.items():
        own = [row for row, other in zip(rows, levels, strict=True) if other == level]
        is_own = pc.equal(level_of_row, arrays.string(level))
        places = arrays.keep_where(is_own, pc.cumulative_sum(is_own.cast(pa.int64()), start=-1))
        columns |= {path: column(path, [row.get(path) for row in own]).take(places) for path in paths}
    return columns


def _cells(row: Mapping[str, object], names: Mapping[str, str]) -> list[str]:
    return ["" if row.get(path) is None else value_text(row[path]) for path in names]


def _absent(row: Mapping[str, object], names: Mapping[str, str], parents: Set[str]) -> list[str] | None:
    """The columns that the record lacks. It has cleared, and does not lack, those below an empty parent."""
    emptied = _emptied_parents(row, parents) if parents else None
    return [
        name
        for path, name in names.items()
        if path not in row and (not emptied or emptied.isdisjoint(ancestors(path)))
    ] or None


def _emptied_parents(row: Mapping[str, object], parents: Set[str]) -> frozenset[str]:
    """The paths at which other records have fields, and this one has only null, '', {} or []."""
    return frozenset(
        path
        for path in row.keys() & parents
        if (value := row[path]) is None
        or (
            isinstance(value, str)
            and value.strip() in EMPTY_CONTAINERS
            and not any(other.startswith(f"{path}.") for other in row)
        )
    )
