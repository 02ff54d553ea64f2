"""Reads an iterable of dicts. The rows are spooled, as columns and types are known only at the end."""

import reprlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from math import isfinite
from typing import Any

import pyarrow as pa

from inlade.errors import FeedError
from inlade.formats.batches import CELL_BYTES, MAX_ROW_BYTES, check_width, column_names, printable
from inlade.formats.record_spool import RecordSpool
from inlade.formats.registry import HeaderTest
from inlade.formats.sparse_records import MAX_DEPTH
from inlade.formats.value_text import value_text
from inlade.model import arrays
from inlade.model.feeds import Feed, Layout, ancestors

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class _AwareDatetime:
    """Stands for the type of a datetime that has a zone."""


_ARROW_TYPES = {
    str: pa.string(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    bytes: pa.binary(),
    date: pa.date32(),
    time: pa.time64("us"),
    datetime: pa.timestamp("us"),
    _AwareDatetime: pa.timestamp("us", "UTC"),
}


@contextmanager
def open_dicts(records: Iterable[object], name: str, is_known: HeaderTest | None = None) -> Iterator[Feed]:
    with ExitStack() as resources:
        spool = RecordSpool(name, "the records", resources)
        reader = _DictReader(spool, is_known)
        for record in _with_feed_errors(records):
            reader.add(record)
        headers = tuple(reader.types)
        layout = Layout(column_names(headers), headers, textual=False, is_sparse=True)
        names = dict(zip(headers, layout.columns, strict=True))
        batches = spool.batches(names, reader.parents, reader, is_known)
        yield Feed((name,), layout, batches, lambda: reader.count, reader.count)


def plain_value(value: Any) -> tuple[object, type | None]:
    """The value and its type, if Arrow holds that type exactly. Any other value becomes text."""
    kind = type(value)
    if kind is str:
        if not value.isascii() and printable(value) != value:
            raise ValueError("the text has a lone surrogate, which is no character")
        return value, str
    if value is None:
        return None, None
    if kind in (float, bool, bytes, date) or (kind is int and -(2**63) <= value < 2**63):
        return value, kind
    if kind in (datetime, time) and value.tzinfo is None:
        return value, kind
    if kind is datetime and (offset := value.utcoffset()) is not None:
        return value.replace(tzinfo=timezone(offset)), _AwareDatetime
    if isinstance(value, Enum):
        return plain_value(value_text(value))
    if isinstance(value, bytearray | memoryview):
        return bytes(value), bytes
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None, None
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.bool_ | numpy.integer | numpy.float64):
        return plain_value(value.item())
    if numpy and isinstance(value, numpy.floating):
        return str(value), str
    return plain_value(value_text(value))


def column_of(values: list[Any], types: set[type]) -> pa.Array:
    """An Arrow column of results of `plain_value`. A column of mixed types becomes text."""
    kind = next(iter(types)) if len(types) == 1 else None
    if kind is _AwareDatetime:  # Arrow would cut an offset to whole seconds
        values = [None if at is None else (at - _EPOCH) // _MICROSECOND for at in values]
    if kind in _ARROW_TYPES:
        return pa.array(values, _ARROW_TYPES[kind])
    return arrays.strings([None if value is None else value_text(value) for value in values])


def _with_feed_errors(records: Iterable[object]) -> Iterator[object]:
    count = 0
    try:
        for record in records:
            yield record
            count += 1
    except Exception as error:
        raise FeedError(
            f"The source failed after {count:,} records, with {type(error).__name__}: {error}"
        ) from error


class _DictReader:
    def __init__(self, spool: RecordSpool, is_known: HeaderTest | None) -> None:
        self.types: dict[str, set[type]] = {}  # by header, in order of appearance
        self.parents: set[str] = set()  # the paths of dicts whose fields are columns
        self.count = 0
        self._spool = spool
        self._knows = lru_cache(2**16)(is_known) if is_known else None

    def column(self, path: str, values: list[Any]) -> pa.Array:
        return column_of(values, self.types[path])

    def kind(self, path: str) -> frozenset[type]:
        return frozenset(self.types[path])

    def add(self, record: object) -> None:
        """Copy the record at once: a generator may hand out one dict again and again."""
        self.count += 1
        if not isinstance(record, dict | Mapping):
            raise FeedError(
                f"Record {self.count:,} is of type {type(record).__name__}. "
                "Each must be a dict from column names to values."
            )
        row: dict[str, Any] = {}
        nested: list[tuple[str, Mapping[Any, object]]] = []
        fault, size = None, CELL_BYTES
        for key, value in record.items():
            header = key if type(key) is str and key in self.types else self._header(key)
            if header is None or header in row:
                fault = f"the key {key!r} cannot name a column"
                continue
            try:
                row[header], kind = self._plain(header, value)
            except ValueError as error:
                fault, row[header] = f"{header}: {error}", printable(reprlib.repr(value))
                continue
            if kind is not None:
                self.types[header].add(kind)
            size += CELL_BYTES + (len(row[header]) if kind is str or kind is bytes else 0)
            if kind is str and row[header] is not value and isinstance(value, Mapping):
                nested.append((header, value))
        for header, members in nested:
            size += self._add_fields(header, members, row)
        if size > MAX_ROW_BYTES:
            raise FeedError(
                f"Record {self.count:,} is larger than the limit of {MAX_ROW_BYTES // 2**20} MB for a row or "
                "a cell. Shorten its longest value."
            )
        self._spool.add(self.count, row, fault, size)

    def _plain(self, header: str, value: object) -> tuple[object, type | None]:
        try:
            return plain_value(value)
        except ValueError:
            # The fields of children may hold whatever a top-level field may, though JSON cannot.
            items, knows = value if isinstance(value, list | tuple) else [value], self._knows
            keys = (key for item in items if isinstance(item, Mapping) for key in item)
            if not knows or not any(knows(f"{header}/{key}") for key in keys):
                raise
            return plain_value(_writable(value, 1))

    def _add_fields(self, header: str, members: Mapping[Any, object], row: dict[str, Any]) -> int:
        """Add a nested dict's fields as columns too, if any of them is known. Returns their size."""
        if (knows := self._knows) is None:
            return 0
        fields = list(_fields(header, members, knows, knows(header)))
        is_wanted, size = any(knows(path) for path, _, _ in fields), 0
        for path, value, is_column in fields:
            if path in row:
                continue
            if is_wanted and is_column:
                if path not in self.types:
                    self._header(path)
                    self.parents.update(ancestors(path))
                row[path], kind = plain_value(value)
                if kind is not None:
                    self.types[path].add(kind)
                size += CELL_BYTES + (len(row[path]) if kind is str or kind is bytes else 0)
            elif value is None or (isinstance(value, str | list | Mapping) and not value):
                row[path] = None  # no column, but it clears the fields below it
                size += CELL_BYTES
        return size

    def _header(self, key: object) -> str | None:
        try:
            header = printable(value_text(key))
        except ValueError:  # Such as None, under which csv.DictReader puts the cells of too long a row.
            return None
        self.types.setdefault(header, set())
        check_width(len(self.types), f"By record {self.count:,}, the source")
        return header


def _writable(value: object, depth: int) -> object:
    if depth > MAX_DEPTH:
        raise ValueError("the value holds itself, or is nested too deeply")
    if isinstance(value, Mapping):
        return {key: _writable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_writable(item, depth + 1) for item in value]
    if type(value) is int or (isinstance(value, Decimal) and value.is_finite()):
        return value
    plain = plain_value(value)[0]
    return str(Decimal(plain)) if isinstance(plain, float) and not isfinite(plain) else plain


def _fields(
    prefix: str, members: Mapping[Any, object], knows: HeaderTest, only_known: bool
) -> Iterator[tuple[str, object, bool]]:
    """Each nested path and value, and whether the JSON reader would make a column of it."""
    for key, value in members.items():
        path = f"{prefix}.{printable(value_text(key))}"
        is_known = knows(path)
        yield path, value, is_known or not (only_known or isinstance(value, Mapping))
        if isinstance(value, Mapping):
            yield from _fields(path, value, knows, only_known or is_known)
