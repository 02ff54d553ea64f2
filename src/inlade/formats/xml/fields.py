"""Turns the elements and attributes of XML records into fields, named by dotted paths."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import TypeAlias
from xml.etree.ElementTree import Element, tostring
from xml.sax.saxutils import escape

import pyarrow as pa
import pyarrow.compute as pc

from inlade.formats.list_tree import ListTree
from inlade.formats.record_spool import Alike, Block
from inlade.formats.registry import HeaderTest
from inlade.formats.sparse_records import Fields, ListText, Records
from inlade.formats.xml.lists import ListFinder, Lists, has_text, is_nil
from inlade.formats.xml.named_fields import NamedFields
from inlade.formats.xml.shapes import PLACEHOLDER, Run, Shape
from inlade.model import arrays
from inlade.model.documents import RECORD, child_id, document_id
from inlade.model.feeds import SPLIT_MARK, CellTypes

# An element that repeats gives a list, with one place for each time that it occurs.
Value: TypeAlias = "str | list[Value] | None"
ValuesByPath = dict[str, list[Value]]

_QUALIFIERS = re.compile(r"@|[^.@:]+:")
_PLACEHOLDER = re.compile(f"{PLACEHOLDER}[0-9]+")


class Flattener:
    """Turns each record's tree of elements into fields."""

    def __init__(self, records: Records, is_known: HeaderTest) -> None:
        self.top = records.top
        self._records = records
        self._is_known = is_known
        self._knows = lru_cache(2**14)(lambda path: is_known(path) or is_known(self._plain(path)))
        self._named_fields, self._list_finder = NamedFields(self._knows), ListFinder(self._knows)
        self._is_copied = lru_cache(2**14)(
            lambda path: path != RECORD and "@" not in path and not self._knows(f"{path}[]")
        )
        self._count = 0
        self._distinct: set[str] = set()  # attributes that some record has beside an element of their name
        self._filled: set[str] = set()
        self._documents: set[str] = set()  # elements whose markup is a field, beside the fields within them

    def add(self, line: int, record: Element, lines: Mapping[Element, int], has_names: bool) -> None:
        """`lines` has the line of each child. `has_names` is false if no attribute can name a field."""
        self._count += 1
        if self.top.lists:
            self._add_tree(record, self.top, document_id(self._count), lines, has_names)
            return
        if has_names:
            self._named_fields.rename(record, self.top)
        self._records.add(line, *self._fields(record, self.top))

    def fields_of_shape(self, record: Element) -> Fields | None:
        """The fields of a record of placeholders. None unless they are known paths, with whole values."""
        if not len(record) and record.text:
            return None
        fields, fault = self._flattened(record, self.top)
        for path, value in fields.items():
            is_whole = not value or PLACEHOLDER not in value or _PLACEHOLDER.fullmatch(value)
            is_new = path not in self._filled and (
                path not in self._records.held or self._is_filled(path, value)
            )
            if fault or is_new or not is_whole or isinstance(value, ListText):
                return None
        return fields

    def add_run(self, run: Run, lines: pa.Array, fields: Mapping[Shape, Fields]) -> None:
        groups, places = [], [arrays.integers(places) for places in run.places.values()]
        for shape, own in zip(run.places, places, strict=True):
            values = run.values(shape)
            columns = {
                path: values[value] if value in values else pa.repeat(arrays.string(value), len(own))
                for path, value in fields[shape].items()
            }
            groups.append(Alike("", lines.take(own), columns))
        self._records.add_block(Block(groups, pc.sort_indices(pa.concat_arrays(places))))

    def _add_tree(
        self, record: Element, level: ListTree, record_id: str, lines: Mapping[Element, int], has_names: bool
    ) -> None:
        is_null = is_nil(record) or not (len(record) or record.attrib or has_text(record))
        if has_names:
            self._named_fields.rename(record, level)
        lists = self._list_finder.take(record, level) if level.lists else Lists()
        fields, fault = self._fields(record, level)
        if is_null and level.path:
            fault = f"an item of {level.path} is empty, which is not a record"
        fields[RECORD] = record_id
        fields |= {inner.path: str(len(items)) for inner, items in lists.items.items()}
        self._records.add(lines[record], fields, lists.fault or fault, level.path)
        for inner in level.lists:
            for position, item in enumerate(lists.items.get(inner, ()), 1):
                self._add_tree(item, inner, child_id(record_id, inner.name, position), lines, has_names)

    def _fields(self, record: Element, level: ListTree) -> tuple[Fields, str | None]:
        fields, fault = self._flattened(record, level)
        if not fields.keys() <= self._filled:
            self._note_paths(fields)
        return fields, fault

    def _flattened(self, record: Element, level: ListTree) -> tuple[Fields, str | None]:
        if (flat := self._flat_fields(record, level.prefix)) is not None:
            return flat, None
        by_path: ValuesByPath = {}
        self._gather(record, level.prefix, by_path)
        if not len(record) and has_text(record):
            by_path.setdefault(self._text_path(record, level), []).append(record.text)
        if level.lists and RECORD in by_path:  # the feed's own field is renamed, as any repeated header is
            by_path[f"{RECORD} "] = by_path.pop(RECORD)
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
                header = self._plain(path)
                fault = f"the record has {header} {len(texts)} times; {header}[] is their list"
            else:
                fields[path] = texts[0] if texts else None
        self._distinct.update(path for path in fields if "@" in path and path.replace("@", "") in fields)
        return fields, fault

    def _flat_fields(self, record: Element, prefix: str) -> Fields | None:
        """The fields of a record that has only elements of text, each once. That is the usual record."""
        fields: Fields = {
            prefix + child.tag: child.text or "" for child in record if not (len(child) or child.keys())
        }
        is_flat = 0 < len(fields) == len(record) and not record.keys() and all(map(self._is_copied, fields))
        return fields if is_flat else None

    def _text_path(self, record: Element, level: ListTree) -> str:
        """A child's own text is named after its list, unless the mapping names only its element."""
        by_tag, by_list = level.prefix + record.tag, level.prefix + level.value_field
        return by_tag if not level.path or (self._knows(by_tag) and not self._knows(by_list)) else by_list

    def _plain(self, path: str) -> str:
        """The path without namespace prefixes and @. Its level's prefix stays whole."""
        prefix = self.top.owner_of(path).prefix
        return prefix + _QUALIFIERS.sub("", path[len(prefix) :])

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
        plain = Counter(self._plain(path).casefold() for path in paths)
        return [
            path if plain[self._plain(path).casefold()] > 1 or self._is_known(path) else self._plain(path)
            for path in paths
        ]

    def _note_paths(self, fields: Fields) -> None:
        """A path that is always empty, or that only holds other fields, needs no column."""
        for path, value in fields.items():
            if path not in self._filled:
                is_filled = self._is_filled(path, value)
                self._records.note(path, CellTypes.TEXT.value if is_filled else 0)
                if is_filled:
                    self._filled.add(path)

    def _is_filled(self, path: str, value: str | None) -> bool:
        return value is not None and (bool(value.strip()) or self._knows(path))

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
            is_null = is_nil(element)
            if element.text or is_null or not element.attrib or self._knows(path):
                by_path.setdefault(path, []).append(None if is_null else element.text or "")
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


def _markup(element: Element) -> str:
    """Text with elements in it, such as a description with <b>, stays one value."""
    return escape(element.text or "") + "".join(tostring(child, encoding="unicode") for child in element)
