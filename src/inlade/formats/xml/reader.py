"""Reads XML as a stream. Each record's elements and attributes become fields, named by dotted paths."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TypeAlias
from xml.etree.ElementTree import Element, TreeBuilder, tostring
from xml.sax.saxutils import escape

from inlade.errors import FeedError
from inlade.formats.api_pages import Envelope
from inlade.formats.batches import MAX_ROW_BYTES
from inlade.formats.registry import HeaderTest, OpenFile
from inlade.formats.sparse_records import Fields, ListText, Records
from inlade.formats.xml.events import XmlEvents, local_name
from inlade.messages import advice
from inlade.model.feeds import SPLIT_MARK, CellTypes, Feed, ReadOptions

# An element that repeats gives a list, with one place for each time that it occurs.
Value: TypeAlias = "str | list[Value] | None"
ValuesByPath = dict[str, list[Value]]

Path = tuple[str, ...]

_QUALIFIERS = re.compile(r"@|[^.@:]+:")
_MAX_PATHS = 20_000
_MAX_SHOWN = 8
_OLD_SPREADSHEET = "urn:schemas-microsoft-com:office:spreadsheet "

_SCHEMA_INSTANCE = "http://www.w3.org/2001/XMLSchema-instance"
_LONGEST_OUTER_TEXT = 200  # enough to tell a URL, a flag or a count
_MAX_OUTER_VALUES = 1000
_NODE_BYTES = 64  # counted for each element, besides its text


def read_xml(file: OpenFile, options: ReadOptions, is_known: HeaderTest) -> Feed:
    stream, path = file.stream, options.records
    if path is None:
        stream = file.seekable()
        path = _find_records(XmlEvents(stream, file.name, options.encoding), is_known)
        stream.seek(0)
    records = Records(file.name, file.resources)
    flattener = _Flattener(records, is_known)
    envelope = Envelope()
    if path is not None:
        _Collector(XmlEvents(stream, file.name, options.encoding), path, flattener.add, envelope).run()
    flattener.finish()
    return envelope.annotate(records.feed(textual=True, named=flattener.headers))


class _Collector:
    """Builds a tree for each record. Values outside the records go to the envelope."""

    def __init__(
        self, events: XmlEvents, path: str, on_record: Callable[[int, Element], None], envelope: Envelope
    ) -> None:
        self._events, self._path, self._on_record, self._envelope = events, path, on_record, envelope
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
            self._builder = TreeBuilder()
            self._containers = self._containers or {path[:depth] for depth in range(1, len(path))}
        if attributes:
            attributes = {self._named(key)[1]: value for key, value in attributes.items()}
        element = self._builder.start(tag, attributes)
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
                self._on_record(line, element)
            self._envelope.records += len(records)
            self._builder, self._pending, self._size, self._has_records = None, [], 0, True


class _Flattener:
    """Turns each record's tree of elements into fields."""

    def __init__(self, records: Records, is_known: HeaderTest) -> None:
        self._records = records
        self._is_known = is_known
        self._knows = lru_cache(2**14)(lambda path: is_known(path) or is_known(_unqualified(path)))
        self._distinct: set[str] = set()  # attributes that some record has beside an element of their name
        self._filled: set[str] = set()
        self._documents: set[str] = set()  # elements whose markup is a field, beside the fields within them

    def add(self, line: int, record: Element) -> None:
        by_path: ValuesByPath = {}
        self._gather(record, "", by_path)
        if not len(record) and (record.text or "").strip():
            by_path.setdefault(record.tag, []).append(record.text)
        fields: Fields = {}
        fault = None
        for path, values in by_path.items():
            value = _one_or_list(values)
            if self._knows(f"{path}[]"):
                fields[f"{path}[]"] = ListText.of(value if isinstance(value, list) else [value])
            elif not isinstance(value, list):
                fields[path] = value
            elif self._knows(path + SPLIT_MARK):
                fields[path] = ListText.of(value)
                self._records.lists.add(path)
            elif not self._knows(path):
                fields[path] = ListText.of(value)
            elif len(texts := list(_texts(value))) > 1:
                fields[path] = ListText.of(value)
                header = _unqualified(path)
                fault = f"the record has {header} {len(texts)} times; {header}[] is their list"
            else:
                fields[path] = texts[0] if texts else None
        if not fields.keys() <= self._filled:
            self._note_paths(fields)
        self._distinct.update(path for path in fields if "@" in path and path.replace("@", "") in fields)
        self._records.add(line, fields, fault)

    def finish(self) -> None:
        """Merge an attribute with the element of its name in other records, unless the mapping has both."""
        held = self._records.held
        for path in self._documents & held.keys():
            self._records.note(path, CellTypes.DOCUMENT.value)
        for path in [path for path in held if "@" in path and path not in self._distinct]:
            if (element := path.replace("@", "")) in held and not self._is_known(path):
                self._records.unite(path, element)

    def headers(self, paths: list[str]) -> list[str]:
        """Drop each prefix and @, unless it tells two fields apart or the mapping uses it."""
        plain = Counter(_unqualified(path).casefold() for path in paths)
        return [
            path if plain[_unqualified(path).casefold()] > 1 or self._is_known(path) else _unqualified(path)
            for path in paths
        ]

    def _note_paths(self, fields: Fields) -> None:
        """A path that is always empty, or that only holds other fields, needs no column."""
        for path, value in fields.items():
            if path not in self._filled:
                is_filled = value is not None and (bool(value.strip()) or self._knows(path))
                self._records.note(path, CellTypes.TEXT.value if is_filled else 0)
                if is_filled:
                    self._filled.add(path)

    def _gather(self, element: Element, prefix: str, by_path: ValuesByPath) -> None:
        for name, value in element.attrib.items():
            if not name.startswith("xsi:"):
                by_path.setdefault(f"{prefix}@{name}", []).append(value)
        by_tag: dict[str, list[Element]] = {}
        for child in element:
            by_tag.setdefault(child.tag, []).append(child)
        for tag, children in by_tag.items():
            if len(children) == 1:
                self._add_element(children[0], prefix + tag, by_path)
            else:
                self._add_repeated(children, prefix + tag, by_path)

    def _add_element(self, element: Element, path: str, by_path: ValuesByPath) -> None:
        if not len(element):
            is_nil = element.get("xsi:nil") in ("true", "1")
            if element.text or is_nil or not element.attrib or self._knows(path):
                by_path.setdefault(path, []).append(None if is_nil else element.text or "")
        elif (element.text or "").strip() or any((child.tail or "").strip() for child in element):
            by_path.setdefault(path, []).append(_markup(element))
            return
        elif self._knows(path):
            self._documents.add(path)
            is_list = self._knows(path + SPLIT_MARK) and not any(map(len, element))
            by_path.setdefault(path, []).append(
                [child.text for child in element] if is_list else _markup(element)
            )
        if len(element) or element.attrib:
            self._gather(element, path + ".", by_path)

    def _add_repeated(self, elements: list[Element], path: str, by_path: ValuesByPath) -> None:
        """A field that some of the elements lack is null in their places, so that the lists line up."""
        parts: list[ValuesByPath] = [{} for _ in elements]
        for element, part in zip(elements, parts, strict=True):
            self._add_element(element, path, part)
        counts = Counter(inner for part in parts for inner in part)
        # Where the fields within are what is wanted, their repeated container is no fault.
        if path in self._documents and any(
            self._knows(inner) or self._knows(f"{inner}[]") for inner in counts if inner != path
        ):
            del counts[path]
        are_alike = max(counts.values(), default=0) > 1
        for inner in counts:
            if are_alike or self._knows(f"{inner}[]"):
                by_path.setdefault(inner, []).append(
                    [_one_or_list(part.get(inner, [None])) for part in parts]
                )
            else:
                by_path.setdefault(inner, []).extend(value for part in parts for value in part.get(inner, ()))


def _one_or_list(values: list[Value]) -> Value:
    return values[0] if len(values) == 1 else values


def _texts(values: list[Value]) -> Iterator[str]:
    for value in values:
        if isinstance(value, list):
            yield from _texts(value)
        elif value is not None:
            yield value


def _unqualified(path: str) -> str:
    return _QUALIFIERS.sub("", path)


def _markup(element: Element) -> str:
    """Text with elements in it, such as a description with <b>, stays one value."""
    return escape(element.text or "") + "".join(tostring(child, encoding="unicode") for child in element)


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


def _find_records(events: XmlEvents, is_known: HeaderTest) -> str | None:
    """The path whose fields fit the table best, or None for an empty root. Raises if it has rivals."""
    counts, fields = _survey(events)
    if not fields:
        return None
    knows = lru_cache(None)(is_known)
    known = {path: sum(map(knows, names)) for path, names in fields.items()}
    if any(known.values()):
        best = max(known, key=lambda path: (known[path], counts[path], -len(path)))
        outer = _outer_records(best, counts, fields, knows)
        if outer and _reaches(outer[0], best, fields, knows):
            best, outer = outer[0], []
            known[best] += max(known.values())
        enough = min(2, known[best])
        rivals = [
            path
            for path in known
            if path[-1] == best[-1]
            or path in outer
            or (known[path] >= enough and not _is_within(path, best) and not _is_within(best, path))
            or (known[path] >= enough and _is_within(best, path) and counts[path] > 1)
            or (known[path] == known[best] and _is_within(path, best) and counts[path] > counts[best])
        ]
    else:
        repeated = [path for path in fields if counts[path] > 1] or [max(fields, key=len)]
        rivals = [path for path in repeated if not any(_is_within(path, other) for other in repeated)]
        rivals += [path for path in fields if path[-1] == rivals[0][-1] and path not in rivals]
    paths = ["/" + "/".join(path) for path in rivals]
    if len(paths) > 1:
        raise FeedError(
            f"{events.name} may have its records at {' or at '.join(paths[:_MAX_SHOWN])}. "
            + advice(
                "Choose with {records}. A bare name there takes the elements of that name at any depth. A "
                "field within another has a dotted header, such as DETAILS.EAN, which {map} takes."
            )
        )
    return None if len(rivals[0]) == 1 and not any(known.values()) and len(counts) == 1 else paths[0]


def _outer_records(
    inner: Path, counts: Counter[Path], fields: dict[Path, set[str]], knows: HeaderTest
) -> list[Path]:
    """The elements below the root that hold one `inner` each, and a column's field that it lacks."""
    return [
        outer
        for outer in (inner[:depth] for depth in range(2, len(inner)))
        if counts[outer] >= counts[inner]
        and any(map(knows, fields[outer] - fields[inner] - {inner[len(outer)]}))
    ]


def _reaches(outer: Path, inner: Path, fields: dict[Path, set[str]], knows: HeaderTest) -> bool:
    """Whether the inner element's fields are all known by their paths from the outer, too."""
    return all(knows(".".join((*inner[len(outer) :], name))) for name in fields[inner] if knows(name))


def _is_within(inner: Path, outer: Path) -> bool:
    return len(inner) > len(outer) and inner[: len(outer)] == outer


def _survey(events: XmlEvents) -> tuple[Counter[Path], dict[Path, set[str]]]:
    """How often each path occurs, and the names of its children and attributes."""
    counts: Counter[Path] = Counter()
    fields: dict[Path, set[str]] = defaultdict(set)
    stack: list[Path] = [()]
    local = lru_cache(2**12)(local_name)

    def start(name: str, attributes: dict[str, str]) -> None:
        path = (*stack[-1], local(name))
        if path not in counts:
            if name.startswith(_OLD_SPREADSHEET):
                raise events.error("this is an XML Spreadsheet 2003, which is not read. Save it as .xlsx")
            if len(counts) > _MAX_PATHS:
                raise events.error(
                    f"there are over {_MAX_PATHS:,} kinds of element. " + advice("Give {records}")
                )
            events.check_depth(len(path))
            if stack[-1]:
                fields[stack[-1]].add(path[-1])
        counts[path] += 1
        if attributes:
            fields[path].update(map(local, attributes))
        stack.append(path)

    def text(content: str) -> None:
        if not fields and content.strip():
            root_text.append(content.strip()[:80])

    root_text: list[str] = []
    for _ in events.run(start, lambda _: stack.pop(), text):
        del root_text[1:]
    if root_text and not fields:
        raise FeedError(
            f"{events.name} holds no records, only the text {root_text[0]!r}. Check what was sent."
        )
    return counts, fields
