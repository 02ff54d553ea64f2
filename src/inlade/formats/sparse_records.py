"""Makes a feed of records that need not have the same fields: JSON objects, XML elements or dicts."""

import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import pyarrow as pa

from inlade.formats.batches import (
    CELL_BYTES,
    MAX_COLUMNS,
    MAX_ROW_BYTES,
    check_width,
    column_names,
)
from inlade.formats.encodings import row_too_long
from inlade.formats.list_tree import ListTree
from inlade.formats.record_spool import Block, RecordSpool
from inlade.formats.registry import HeaderTest
from inlade.model import arrays
from inlade.model.documents import RECORD
from inlade.model.feeds import CellTypes, Feed, Layout, ancestors

MAX_DEPTH = 100
_ANY_TEXT = (CellTypes.TEXT | CellTypes.GROUPED).value

Fields = dict[str, str | None]  # by dotted path. An empty value also clears all values below its path


class ListText(str):
    """A list, written as JSON text."""

    @classmethod
    def of(cls, items: Sequence[object]) -> "ListText":
        return cls(json.dumps(items, ensure_ascii=False))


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

    def add_block(self, block: Block) -> None:
        """Add records whose paths are all in `held`, and which together are within the limit for one."""
        self._spool.add_block(block)
        self.count += len(block.order)

    def feed(
        self, textual: bool, is_known: HeaderTest, named: Callable[[list[str]], list[str]] = list
    ) -> Feed:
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
        batches = self._spool.batches(dict(zip(paths, names, strict=True)), parents, self, is_known)
        return Feed((self._name,), layout, batches, lambda: self.count, self.count)

    def note(self, path: str, held: int = CellTypes.TEXT.value) -> None:
        self.held[path] = self.held.get(path, 0) | held

    def unite(self, path: str, into: str) -> None:
        """Merge two spellings of one field, of which no record has both. Call this after the last `add`."""
        self.held[into] |= self.held.pop(path)
        self._spool.moved[path] = into

    def column(self, path: str, values: list[str | None]) -> pa.Array:
        if path in self.lists:
            values = [text if not text or type(text) is ListText else ListText.of([text]) for text in values]
        return arrays.strings(values)

    def kind(self, path: str) -> bool:
        return path in self.lists

    def _order_by_level(self) -> None:
        held = {RECORD: CellTypes.TEXT.value}
        for level in self.top:
            held |= {path: flags for path, flags in self.held.items() if self.top.owner_of(path) is level}
            held |= {inner.path: CellTypes.TEXT.value for inner in level.lists}
        self.held = held
