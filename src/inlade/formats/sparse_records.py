"""Makes a feed of records that need not have the same fields: JSON objects, XML elements or dicts."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from inlade.formats.batches import (
    BATCH_BYTES,
    CELL_BYTES,
    MAX_COLUMNS,
    MAX_ROW_BYTES,
    Spool,
    check_width,
    column_names,
    feed_batch,
)
from inlade.formats.encodings import row_too_long
from inlade.formats.list_tree import ListTree
from inlade.formats.value_text import value_text
from inlade.model import arrays
from inlade.model.documents import RECORD
from inlade.model.feeds import EMPTY_CONTAINERS, CellTypes, Feed, Layout, ancestors

MAX_DEPTH = 100
_ANY_TEXT = (CellTypes.TEXT | CellTypes.GROUPED).value

Fields = dict[str, str | None]  # by dotted path. An empty value also clears all values below its path


class ListText(str):
    """A list, written as JSON text."""

    @classmethod
    def of(cls, items: Sequence[object]) -> "ListText":
        return cls(json.dumps(items, ensure_ascii=False))


@dataclass
class _Chunk:
    lines: list[int] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    faults: list[str | None] = field(default_factory=list)
    levels: list[str] = field(default_factory=list)
    size: int = 0


class RecordSpool:
    """Keeps records, each a dict by path, as the feed's columns are known only after the last."""

    def __init__(self, name: str, contents: str, resources: ExitStack, top: ListTree | None = None) -> None:
        self._top = top or ListTree()
        self.moved: dict[str, str] = {}  # paths whose values belong in the column of another path
        self._name = name
        self._spool: Spool[_Chunk] = Spool(contents, resources)
        self._chunk = _Chunk()

    def add(self, line: int, row: dict[str, Any], fault: str | None, size: int, level: str = "") -> None:
        chunk = self._chunk
        chunk.lines.append(line)
        chunk.rows.append(row)
        chunk.faults.append(fault)
        chunk.levels.append(level)
        chunk.size += size
        if chunk.size >= BATCH_BYTES:
            self._flush()

    def extend(self, lines: Sequence[int], rows: Sequence[dict[str, Any]], size: int, level: str) -> None:
        """Add several rows that have no fault."""
        chunk = self._chunk
        chunk.lines += lines
        chunk.rows += rows
        chunk.faults += [None] * len(rows)
        chunk.levels += [level] * len(rows)
        chunk.size += size
        if chunk.size >= BATCH_BYTES:
            self._flush()

    def batches(
        self, names: Mapping[str, str], parents: Set[str], column: Callable[[str, list[Any]], pa.Array]
    ) -> Iterator[pa.RecordBatch]:
        """`names` has the column of each path, and `column` makes an array of one path's values."""
        if self._chunk.rows or not self._spool:
            self._flush()
        # Records with few fields each may still have many between them.
        step = BATCH_BYTES // (CELL_BYTES * max(1, len(names)))
        lists = {level.path for level in self._top if level.path}
        owned: dict[str, dict[str, str]] = {level.path: {} for level in self._top}
        for path, name in names.items():
            owned[self._top.owner_of(path).path][path] = name
        fields = {
            level: {path: own[path] for path in own if path not in lists} for level, own in owned.items()
        }
        wanted = {level: own.keys() for level, own in fields.items()}
        structure = lists | {RECORD} if lists else lists  # which even a faulty row keeps
        for chunk in self._spool:
            if self.moved:
                chunk.rows = [{self.moved.get(path, path): row[path] for path in row} for row in chunk.rows]
            for start in range(0, max(1, len(chunk.rows)), step):
                piece = slice(start, start + step)
                rows, levels, faults = chunk.rows[piece], chunk.levels[piece], chunk.faults[piece]
                absent = [
                    None if row.keys() >= wanted[level] else _absent(row, fields[level], parents)
                    for row, level in zip(rows, levels, strict=True)
                ]
                cells: list[list[str] | None] = []
                if any(faults):
                    cells = [None] * len(rows)
                    for at, row in enumerate(rows):
                        if faults[at]:
                            cells[at], absent[at] = _cells(row, names), None
                            rows[at] = {path: row.get(path) for path in structure}
                columns = _columns(rows, levels, owned, column)
                if lists:
                    columns[RECORD] = arrays.strings([row[RECORD] for row in rows])
                yield feed_batch(
                    list(names.values()),
                    [columns[path] for path in names],
                    self._name,
                    arrays.integers(chunk.lines[piece]),
                    faults if cells else (),
                    cells,
                    absent if any(absent) else (),
                )

    def _flush(self) -> None:
        self._spool.add(self._chunk)
        self._chunk = _Chunk()


class Records:
    """The records of a JSON or XML file, whose values are all text."""

    def __init__(self, name: str, resources: ExitStack, top: ListTree | None = None) -> None:
        self.held: dict[str, int] = {}  # each path in order of appearance, with the flags of `CellTypes`
        self.count = 0
        self.lists: set[str] = set()  # paths at which a lone value is a list of one
        self.top = top or ListTree()
        self._name = name
        self._spool = RecordSpool(name, f"the records of {name}", resources, top)

    def add(self, line: int, fields: Fields, fault: str | None = None, level: str = "") -> None:
        """The caller must have put each path in `held`, except paths that only clear the fields below."""
        size = sum(map(len, filter(None, fields.values())))
        if size > MAX_ROW_BYTES:
            raise row_too_long(self._name, line)
        if len(self.held) > MAX_COLUMNS:
            check_width(len(self.held), f"By line {line}, {self._name}")
        self._spool.add(line, fields, fault, size + CELL_BYTES * (len(fields) + 4), level)
        self.count += 1

    def extend(self, lines: Sequence[int], rows: Sequence[Fields], level: str) -> None:
        """As `add`, and quicker, for several records that have no fault."""
        values = list(chain.from_iterable(map(dict.values, rows)))
        size = len("".join(filter(None, values))) + CELL_BYTES * (len(values) + 4 * len(rows))
        if size > BATCH_BYTES or len(self.held) > MAX_COLUMNS:
            for line, fields in zip(lines, rows, strict=True):
                self.add(line, fields, None, level)
        else:
            self._spool.extend(lines, rows, size, level)
            self.count += len(rows)

    def feed(self, textual: bool, named: Callable[[list[str]], list[str]] = list) -> Feed:
        """Finish the feed. `named` turns the list of paths into the list of headers."""
        if self.top.lists:
            self._order_by_level()
        parents = {parent for path in self.held for parent in ancestors(path)}
        paths = [path for path, held in self.held.items() if held or path not in parents]
        headers = tuple(named(paths))
        names = column_names(headers)
        held = tuple((name, self.held[path]) for name, path in zip(names, paths, strict=True))
        if textual:  # any cell may hold any text, so only documents are worth noting
            has_documents = any(flags & CellTypes.DOCUMENT for _, flags in held)
            held = tuple((name, flags | _ANY_TEXT) for name, flags in held if has_documents)
        layout = Layout(names, headers, textual, held=held, is_sparse=True)
        batches = self._spool.batches(dict(zip(paths, names, strict=True)), parents, self._column)
        return Feed((self._name,), layout, batches, lambda: self.count, self.count)

    def note(self, path: str, held: int = CellTypes.TEXT.value) -> None:
        self.held[path] = self.held.get(path, 0) | held

    def unite(self, path: str, into: str) -> None:
        """Merge two spellings of one field, of which no record has both. Call this after the last `add`."""
        self.held[into] |= self.held.pop(path)
        self._spool.moved[path] = into

    def _order_by_level(self) -> None:
        held = {RECORD: CellTypes.TEXT.value}
        for level in self.top:
            held |= {path: flags for path, flags in self.held.items() if self.top.owner_of(path) is level}
            held |= {inner.path: CellTypes.TEXT.value for inner in level.lists}
        self.held = held

    def _column(self, path: str, values: list[str | None]) -> pa.Array:
        if path in self.lists:
            values = [text if not text or type(text) is ListText else ListText.of([text]) for text in values]
        return arrays.strings(values)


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
