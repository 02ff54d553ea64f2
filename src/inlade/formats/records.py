"""Makes a feed of JSON or XML records. They are spooled, as the columns are known only at the end."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field

import pyarrow as pa

from inlade.formats.batches import (
    BATCH_BYTES,
    CELL_BYTES,
    MAX_ROW_BYTES,
    Spool,
    check_width,
    column_names,
    feed_batch,
)
from inlade.formats.registry import OpenFile
from inlade.formats.text import row_too_long
from inlade.model import arrays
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
    rows: list[Fields] = field(default_factory=list)
    faults: list[str | None] = field(default_factory=list)
    size: int = 0


class Records:
    def __init__(self, file: OpenFile) -> None:
        self.held: dict[str, int] = {}  # each path in order of appearance, with the flags of `CellTypes`
        self.count = 0
        self._name = file.name
        self._spool: Spool[_Chunk] = Spool(f"the records of {file.name}", file.resources)
        self._chunk = _Chunk()
        self.lists: set[str] = set()  # paths at which a lone value is a list of one
        self._moved: dict[str, str] = {}

    def add(self, line: int, fields: Fields, fault: str | None = None) -> None:
        """The caller must have put each path in `held`, except paths that only clear the fields below."""
        size = sum(map(len, filter(None, fields.values())))
        if size > MAX_ROW_BYTES:
            raise row_too_long(self._name, line)
        check_width(len(self.held), f"By line {line}, {self._name}")
        chunk = self._chunk
        chunk.lines.append(line)
        chunk.rows.append(fields)
        chunk.faults.append(fault)
        chunk.size += size + CELL_BYTES * (len(fields) + 4)
        self.count += 1
        if chunk.size >= BATCH_BYTES:
            self._spool.add(chunk)
            self._chunk = _Chunk()

    def feed(self, textual: bool, named: Callable[[list[str]], list[str]] = list) -> Feed:
        """Finish the feed. `named` turns the list of paths into the list of headers."""
        self._spool.add(self._chunk)
        self._chunk = _Chunk()
        parents = {parent for path in self.held for parent in ancestors(path)}
        paths = [path for path, held in self.held.items() if held or path not in parents]
        headers = tuple(named(paths))
        names = column_names(headers)
        held = tuple((name, self.held[path]) for name, path in zip(names, paths, strict=True))
        if textual:  # any cell may hold any text, so only documents are worth noting
            has_documents = any(flags & CellTypes.DOCUMENT for _, flags in held)
            held = tuple((name, flags | _ANY_TEXT) for name, flags in held if has_documents)
        layout = Layout(names, headers, textual, held=held, is_sparse=True)
        ancestry = {path: list(ancestors(path)) for path in paths}
        return Feed((self._name,), layout, self._batches(names, ancestry), lambda: self.count, self.count)

    def note(self, path: str, held: int = CellTypes.TEXT.value) -> None:
        self.held[path] = self.held.get(path, 0) | held

    def unite(self, path: str, into: str) -> None:
        """Merge two spellings of one field, of which no record has both. Call this after the last `add`."""
        self.held[into] |= self.held.pop(path)
        self._moved[path] = into

    def _batches(self, names: tuple[str, ...], ancestry: Mapping[str, list[str]]) -> Iterator[pa.RecordBatch]:
        # Records with few fields each may still have many between them.
        step = BATCH_BYTES // (CELL_BYTES * max(1, len(names)))
        for chunk in self._spool:
            if self._moved:
                chunk.rows = [{self._moved.get(path, path): row[path] for path in row} for row in chunk.rows]
            for start in range(0, max(1, len(chunk.rows)), step):
                piece = slice(start, start + step)
                yield self._batch(names, ancestry, chunk.lines[piece], chunk.rows[piece], chunk.faults[piece])

    def _batch(
        self,
        names: tuple[str, ...],
        ancestry: Mapping[str, list[str]],
        lines: list[int],
        rows: list[Fields],
        faults: list[str | None],
    ) -> pa.RecordBatch:
        cells = [
            [row.get(path) or "" for path in ancestry] if fault else None
            for row, fault in zip(rows, faults, strict=True)
        ]
        valid = [{} if fault else row for row, fault in zip(rows, faults, strict=True)]
        absent: list[list[str]] = [[] for _ in rows]
        parents = {parent for above in ancestry.values() for parent in above}
        emptied = [emptied_parents(row, parents) for row in valid] if parents else [frozenset()] * len(rows)
        columns = []
        for name, (path, above) in zip(names, ancestry.items(), strict=True):
            values = [row.get(path) for row in valid]
            if None in values:
                for lacking, row, fault, empty in zip(absent, rows, faults, emptied, strict=True):
                    if path not in row and not fault and empty.isdisjoint(above):
                        lacking.append(name)
            if path in self.lists:
                values = [
                    text if not text or type(text) is ListText else ListText.of([text]) for text in values
                ]
            columns.append(arrays.strings(values))
        lacks = [lacking or None for lacking in absent]
        return feed_batch(names, columns, self._name, arrays.integers(lines), faults, cells, lacks)


def emptied_parents(row: Mapping[str, object], parents: Set[str]) -> frozenset[str]:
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
