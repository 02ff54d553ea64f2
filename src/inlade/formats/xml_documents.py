"""Reads XML as it streams by: each record's elements and attributes are fields, named by dotted paths."""

from collections.abc import Callable
from functools import lru_cache
from xml.etree.ElementTree import Element, TreeBuilder

from inlade.errors import FeedError
from inlade.formats.batches import MAX_ROW_BYTES
from inlade.formats.paging import Envelope
from inlade.formats.records import Records
from inlade.formats.registry import OpenFile
from inlade.formats.xml_events import XmlEvents
from inlade.formats.xml_fields import Flattener
from inlade.formats.xml_paths import Path, find_records, path_test
from inlade.messages import advice
from inlade.model.feeds import Feed, ReadOptions

_SCHEMA_INSTANCE = "http://www.w3.org/2001/XMLSchema-instance"
_LONGEST_OUTER_TEXT = 200  # enough to tell a URL, a flag or a count
_MOST_OUTER_VALUES = 1000
_NODE_BYTES = 64  # counted for each element, besides its text


def read_xml(file: OpenFile, options: ReadOptions, is_known: Callable[[str], bool]) -> Feed:
    stream, path = file.stream, options.records
    if path is None:
        stream = file.seekable()
        path = find_records(XmlEvents(stream, file.name, options.encoding), is_known)
        stream.seek(0)
    records = Records(file)
    flattener = Flattener(records, is_known)
    envelope = Envelope()
    if path is not None:
        _Collector(XmlEvents(stream, file.name, options.encoding), path, flattener.add, envelope).run()
    flattener.finish()
    return envelope.marked(records.feed(textual=True, named=flattener.headers))


class _Collector:
    """Builds a tree for each record, and for nothing else."""

    def __init__(
        self, events: XmlEvents, path: str, on_record: Callable[[int, Element], None], envelope: Envelope
    ) -> None:
        self._events, self._path, self._on_record, self._envelope = events, path, on_record, envelope
        self._outer: dict[Path, str] = {}  # the values outside the records
        self._outer_text = ""
        self._holders: set[Path] = set()  # the elements around the first record
        self._is_record = path_test(path)
        self._stack: list[Path] = [()]
        self._builder: TreeBuilder | None = None
        self._open: list[Element] = []
        self._found: list[tuple[int, Element, Element | None]] = []  # each with its line and its parent
        self._size = 0
        self._has_records = self._has_other_fields = False
        self._prefixes: dict[str, str] = {_SCHEMA_INSTANCE: "xsi:"}
        self._named = lru_cache(2**12)(self._name)

    def run(self) -> None:
        for _ in self._events.run(self._start, self._end, self._text):
            if self._size > MAX_ROW_BYTES:
                raise self._events.error(
                    f"the record is longer than the limit of {MAX_ROW_BYTES // 2**20} MB. "
                    + advice("Check {records}")
                )
        if self._has_other_fields and not self._has_records:
            raise FeedError(f"{self._events.name} has no element {self._path}. " + advice("Check {records}."))
        self._fill_envelope()

    def _name(self, name: str) -> tuple[str, str]:
        """The local name, and the one with its namespace's first prefix."""
        if " " not in name:
            return name, name
        space, local, *prefix = name.split(" ")
        if space not in self._prefixes:
            own = f"{prefix[0]}:" if prefix else ""
            self._prefixes[space] = f"ns{len(self._prefixes)}:" if own in self._prefixes.values() else own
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
                    self._note((*path, "next"), attributes.get("href", ""))
                for key, value in attributes.items():
                    self._note((*path, self._named(key)[0]), value)
                return
            self._builder = TreeBuilder()
            self._holders = self._holders or {path[:depth] for depth in range(1, len(path))}
        if attributes:
            attributes = {self._named(key)[1]: value for key, value in attributes.items()}
        element = self._builder.start(tag, attributes)
        if is_record:
            self._found.append((self._events.line, element, self._open[-1] if self._open else None))
        self._open.append(element)
        self._size += _NODE_BYTES

    def _text(self, text: str) -> None:
        if self._builder is not None:
            self._builder.data(text)
            self._size += len(text)
        elif text.strip():
            self._has_other_fields = True
            self._outer_text = (self._outer_text + text)[:_LONGEST_OUTER_TEXT]

    def _note(self, path: Path, text: str) -> None:
        if text and len(self._outer) < _MOST_OUTER_VALUES:
            self._outer[path] = text

    def _fill_envelope(self) -> None:
        """From the elements that hold the records. Any other list may have pages of its own."""
        for path, text in self._outer.items():
            holder = path[:-1]
            while len(holder) > 1 and holder not in self._holders and Envelope.may_be_in(holder[-1]):
                holder = holder[:-1]
            if len(holder) == 1 or holder in self._holders:
                self._envelope.add(path[1:], text)

    def _end(self, _: str) -> None:
        path = self._stack.pop()
        if self._builder is None:
            self._note(path, self._outer_text)
            self._outer_text = ""
            return
        self._builder.end(self._open.pop().tag)
        if not self._open:
            # Inside a record, a bare element of the same name is one of its fields.
            records = [each for each in self._found if each[2] is None or len(each[1]) or each[1].attrib]
            for _line, element, parent in records:
                if parent is not None:
                    parent.remove(element)
            for line, element, _parent in records:
                self._on_record(line, element)
            self._envelope.records += len(records)
            self._builder, self._found, self._size, self._has_records = None, [], 0, True
