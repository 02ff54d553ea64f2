"""Reads XML as a stream, one record's tree at a time."""

from collections.abc import Callable
from functools import lru_cache
from xml.etree.ElementTree import Element, TreeBuilder

import pyarrow as pa

from inlade.errors import FeedError
from inlade.formats.api_pages import Envelope
from inlade.formats.batches import MAX_ROW_BYTES
from inlade.formats.list_tree import ListTree
from inlade.formats.registry import HeaderTest, OpenFile
from inlade.formats.sparse_records import MAX_DEPTH, Fields, Records
from inlade.formats.xml.events import XmlEvents
from inlade.formats.xml.fields import Flattener
from inlade.formats.xml.named_fields import naming_attributes
from inlade.formats.xml.shapes import BARE_DEPTH, Event, Run, Shape, StartTag
from inlade.formats.xml.survey import find_records
from inlade.messages import advice
from inlade.model.feeds import Feed, ReadOptions

Path = tuple[str, ...]

_SCHEMA_INSTANCE = "http://www.w3.org/2001/XMLSchema-instance"
_LONGEST_OUTER_TEXT = 200  # enough to tell a URL, a flag or a count
_MAX_OUTER_VALUES = 1000
_NODE_BYTES = 64  # counted for each element, besides its text


def read_xml(file: OpenFile, options: ReadOptions, is_known: HeaderTest) -> Feed:
    stream, path, top = file.stream, options.records, ListTree(options.children)
    if path is None:
        stream = file.seekable()
        path = find_records(XmlEvents(stream, file.name, options.encoding), is_known, top)
        stream.seek(0)
    records = Records(file.name, file.resources, top)
    flattener = Flattener(records, is_known)
    envelope = Envelope()
    if path is not None:
        _Collector(XmlEvents(stream, file.name, options.encoding), path, flattener, envelope).run()
    flattener.finish()
    return envelope.annotate(records.feed(textual=True, is_known=is_known, named=flattener.headers))


class _Collector:
    """Builds a tree for each record. Values outside the records go to the envelope."""

    def __init__(self, events: XmlEvents, path: str, flattener: Flattener, envelope: Envelope) -> None:
        self._events, self._path, self._flattener, self._envelope = events, path, flattener, envelope
        self._top = flattener.top
        self._lines: dict[Element, int] = {}  # kept only if there are children
        self._has_names = False  # whether an attribute may name some field of this record
        self._outer: dict[Path, str] = {}  # the values outside the records
        self._outer_text = ""
        self._containers: set[Path] = set()  # the elements around the first record
        self._is_record = _path_test(path)
        self._stack: list[Path] = [()]
        self._builder: TreeBuilder | None = None
        self._open: list[Element] = []
        self._pending: list[tuple[int, Element, Element | None]] = []  # each with its line and its parent
        self._size = 0
        self._has_records = self._has_other_fields = False
        self._prefixes: dict[str, str] = {_SCHEMA_INSTANCE: "xsi:"}
        self._named = lru_cache(2**14)(self._name)
        self._record_name: str | None = None
        self._shape_fields: dict[Shape, Fields] = {}

    def run(self) -> None:
        for _ in self._events.run(self._start, self._end, self._text, self):
            if self._size > MAX_ROW_BYTES:
                raise self._events.error(
                    f"the record is longer than the limit of {MAX_ROW_BYTES // 2**20} MB. "
                    + advice("Check {records}")
                )
        if self._has_other_fields and not self._has_records:
            raise FeedError(f"{self._events.name} has no element {self._path}. " + advice("Check {records}."))
        self._fill_envelope()

    def repeated_name(self) -> str | None:
        return None if self._top.lists else self._record_name

    def accepts(self, shape: Shape, events: list[Event]) -> bool:
        """Whether the shape is that of one record, with a field for each value."""
        if self._builder is not None:
            return False
        builder, path, tags = TreeBuilder(), self._stack[-1], list[str]()
        for event in events:
            if isinstance(event, StartTag):
                local, tag = self._named(event.name)
                attributes = {self._named(key)[1]: value for key, value in event.attributes.items()}
                path = (*path, local)
                is_unusual = len(path) > MAX_DEPTH or naming_attributes(local, attributes)
                if is_unusual or self._is_record(path) == bool(tags):
                    return False
                builder.start(tag, attributes)
                tags.append(tag)
            elif event is None:
                builder.end(tags.pop())
                path = path[:-1]
            else:
                builder.data(event)
        if (fields := self._flattener.fields_of_shape(builder.close())) is not None:
            self._shape_fields[shape] = fields
        return fields is not None

    def take(self, run: Run, lines: Callable[[], pa.Array]) -> None:
        self._flattener.add_run(run, lines(), self._shape_fields)
        self._envelope.records += len(run.matches)

    def take_bare(self, name: str, elements: Element, lines: Callable[[], pa.Array]) -> bool:
        local, tag = self._named(name)
        path = (*self._stack[-1], local)
        is_plain = tag == local and len(path) + BARE_DEPTH <= MAX_DEPTH
        if self._builder is not None or not is_plain or not self._is_record(path):
            return False
        for line, element in zip(lines().to_pylist(), elements, strict=True):
            self._flattener.add(line, element, {}, has_names=False)
        self._envelope.records += len(elements)
        return True

    def _name(self, name: str) -> tuple[str, str]:
        """The local name, and the one with its namespace's first prefix."""
        if " " not in name:
            return name, name
        space, local, *prefix = name.split(" ")
        if space not in self._prefixes:
            preferred = f"{prefix[0]}:" if prefix else ""
            self._prefixes[space] = (
                f"ns{len(self._prefixes)}:" if preferred in self._prefixes.values() else preferred
            )
        return local, self._prefixes[space] + local

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        local, tag = self._named(name)
        path = (*self._stack[-1], local)
        self._stack.append(path)
        self._events.check_depth(len(path))
        is_record = self._is_record(path)
        if self._builder is None:
            if not is_record:
                self._has_other_fields |= len(path) > 2 or (len(path) > 1 and bool(attributes))
                self._outer_text = ""
                if attributes.get("rel") == "next":
                    self._note_outer((*path, "next"), attributes.get("href", ""))
                for key, value in attributes.items():
                    self._note_outer((*path, self._named(key)[0]), value)
                return
            self._builder, self._record_name = TreeBuilder(), name
            self._containers = self._containers or {path[:depth] for depth in range(1, len(path))}
        if attributes:
            attributes = {self._named(key)[1]: value for key, value in attributes.items()}
            self._has_names = self._has_names or bool(naming_attributes(local, attributes))
        element = self._builder.start(tag, attributes)
        if self._top.lists:
            self._lines[element] = self._events.line
            is_record = is_record and not self._top.is_in_list(path[len(path) - len(self._open) :])
        if is_record:
            self._pending.append((self._events.line, element, self._open[-1] if self._open else None))
        self._open.append(element)
        self._size += _NODE_BYTES

    def _text(self, text: str) -> None:
        if self._builder is not None:
            self._builder.data(text)
            self._size += len(text)
        elif text.strip():
            self._has_other_fields = True
            self._outer_text = (self._outer_text + text)[:_LONGEST_OUTER_TEXT]

    def _note_outer(self, path: Path, text: str) -> None:
        if text and len(self._outer) < _MAX_OUTER_VALUES:
            self._outer[path] = text

    def _fill_envelope(self) -> None:
        """Take only values of the elements around the records. Another list may be paged separately."""
        for path, text in self._outer.items():
            container = path[:-1]
            while (
                len(container) > 1 and container not in self._containers and Envelope.may_be_in(container[-1])
            ):
                container = container[:-1]
            if len(container) == 1 or container in self._containers:
                self._envelope.add(path[1:], text)

    def _end(self, _: str) -> None:
        path = self._stack.pop()
        if self._builder is None:
            self._note_outer(path, self._outer_text)
            self._outer_text = ""
            return
        self._builder.end(self._open.pop().tag)
        if not self._open:
            # Inside a record, a bare element of the same name is one of its fields.
            records = [
                (line, element, parent)
                for line, element, parent in self._pending
                if parent is None or len(element) or element.attrib
            ]
            for _line, element, parent in records:
                if parent is not None:
                    parent.remove(element)
            for line, element, _parent in records:
                self._flattener.add(line, element, self._lines, self._has_names)
            self._envelope.records += len(records)
            self._builder, self._pending, self._size, self._has_records = None, [], 0, True
            self._lines, self._has_names = {}, False


def _path_test(stated: str) -> Callable[[Path], bool]:
    """Match `item`, `items/item` or `items.item` at any depth, `/feed/item` from the root, any prefix."""
    stated = stated.strip()
    steps = [step.rpartition(":")[2] for step in stated.replace(".", "/").split("/") if step]
    is_rooted = stated.startswith("/") and not stated.startswith("//")

    @lru_cache(2**12)
    def matches(path: Path) -> bool:
        names = ".".join(path).split(".")
        return (names if is_rooted else names[-len(steps) :]) == steps

    return matches
