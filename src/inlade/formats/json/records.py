"""Flattens JSON objects into records, with dotted paths for nested fields and every digit of numbers."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

from inlade.errors import FeedError
from inlade.formats.batches import MAX_COLUMNS, printable
from inlade.formats.json.columns import as_block
from inlade.formats.json.values import Items, Members, Scope, to_json
from inlade.formats.list_tree import ListTree
from inlade.formats.registry import HeaderTest
from inlade.formats.sparse_records import MAX_DEPTH, Fields, Records
from inlade.messages import advice
from inlade.model.documents import RECORD, child_id, document_id
from inlade.model.feeds import LOOKS_GROUPED, CellTypes, Feed

_TEXT, _GROUPED, _NUMBER = (
    CellTypes.TEXT.value,
    (CellTypes.TEXT | CellTypes.GROUPED).value,
    CellTypes.NUMBER.value,
)
_BOOLEAN, _DOCUMENT = CellTypes.BOOLEAN.value, CellTypes.DOCUMENT.value

_EMPTY: tuple[object, ...] = (None, "", (), [])
_MAX_SHOWN = 200  # characters of a value in a fault


def steps_of(path: str | None) -> tuple[str, ...]:
    """Split a path such as `data.items` or `$.data.items[*]`. A lone `$` or `.` is the top."""
    return tuple(filter(None, re.sub(r"^\$(?=$|[.\[])|\[\*?\]", "", (path or "").strip()).split(".")))


def too_deep(name: str, line: int) -> FeedError:
    return FeedError(f"{name}, line {line}: this is nested deeper than the limit of {MAX_DEPTH} levels.")


class JsonRecords:
    def __init__(
        self, name: str, resources: ExitStack, is_known: HeaderTest, children: Sequence[str] = ()
    ) -> None:
        self.documents = 0
        self._name, self._resources = name, resources
        self._knows = lru_cache(2**16)(is_known)
        self._fault: str | None = None
        self._lists: dict[ListTree, list[Any]] = {}  # of the record in hand
        self._first_refusal: str | None = None
        self._start(ListTree(children))

    def add(self, line: int, value: object, fault: str | None = None) -> None:
        try:
            if not isinstance(value, tuple):
                self.refuse(line, "the record is not a JSON object", to_json(value, 0))
                return
            if not self.documents and {RECORD, "_reason"} <= dict(value).keys():
                self._start(ListTree())  # a rejects file that was saved as JSON has a record for each row
            self.documents += 1
            record_id = document_id(self.documents) if self.top.lists else None
            self._add(line, value, self._scopes[self.top], record_id, fault)
        except RecursionError:
            raise too_deep(self._name, line) from None

    def add_all(self, lines: Sequence[int], values: Sequence[object]) -> None:
        """As `add`, and quicker. Several values must together be well within the limit for one record."""
        if not (flattened := as_block(lines, values, self._scopes, self.top, self.documents + 1)):
            for line, value in zip(lines, values, strict=True):
                self.add(line, value)
            return
        block, held = flattened
        for path, flags in held.items():
            self._records.note(path, flags)
        self._records.add_block(block)
        self.documents += len(values)

    def refuse(self, line: int, reason: str, text: str) -> None:
        """Add a faulty record with no fields. Its text goes in the first column of the rejects file."""
        self._first_refusal = self._first_refusal or f"line {line}: {reason}"
        self.documents += 1
        first = next((path for path in self._records.held if self.top.owner_of(path) is self.top), None)
        fields: Fields = {first: printable(text)} if first else {}
        if self.top.lists:
            fields[RECORD] = document_id(self.documents)
        self._records.add(line, fields, reason)

    def feed(self) -> Feed:
        if self._first_refusal and not self._records.held:
            raise FeedError(
                f"{self._name}, {self._first_refusal}. Each record must be an object, such as "
                '{"sku": "A", "qty": 1}. ' + advice("Check {format} and {records}.")
            )
        return self._records.feed(textual=False, is_known=self._knows)

    def _start(self, top: ListTree) -> None:
        self.top = top
        self._records = Records(self._name, self._resources, top)
        self._scopes = {level: Scope(level) for level in top}

    def _add(
        self, line: int, members: Members, scope: Scope, record_id: str | None, fault: str | None
    ) -> None:
        fields: Fields = {RECORD: record_id} if record_id else {}
        self._fault = fault
        self._flatten(members, scope, fields)
        if not (lists := self._lists):
            self._records.add(line, fields, self._fault, scope.level.path)
            return
        self._lists = {}
        for level, items in lists.items():
            fields[level.path] = str(len(items))
        self._records.add(line, fields, self._fault, scope.level.path)
        for level in scope.level.lists:
            if level in lists:
                self._add_items(line, lists[level], self._scopes[level], str(record_id))

    def _add_items(self, line: int, items: list[Any], scope: Scope, parent_id: str) -> None:
        level = scope.level
        lines = items.lines if isinstance(items, Items) else [line] * len(items)
        for position, (own_line, item) in enumerate(zip(lines, items, strict=True), 1):
            members, fault = (item, None) if type(item) is tuple else _as_record(item, level)
            self._add(own_line, members, scope, child_id(parent_id, level.name, position), fault)

    def _flatten(self, members: Members, scope: Scope, fields: Fields) -> None:
        texts, numbers = scope.texts, scope.numbers
        for key, value in members:
            if type(value) is bytes:
                if key in numbers and (path := numbers[key]) not in fields:
                    fields[path] = value.decode()
                    continue
            elif type(value) is str and key in texts and (path := texts[key]) not in fields:
                may_be_grouped = "." in value and value[-4:-3] == "."
                if not may_be_grouped and (value.isascii() or value.isprintable()):
                    fields[path] = value
                    continue
            self._add_member(key, value, scope, fields)

    def _add_member(self, key: str, value: Any, scope: Scope, fields: Fields) -> None:
        """An object whose own path is known stays one field, and only its known fields are added too."""
        level, kind = scope.level, type(value)
        if key in scope.lists:
            self._add_list(scope.lists[key], value)
            return
        name = scope.prefix + (key if key.isascii() else printable(key))
        path = level.prefix + name
        if level.lists:
            if inner := level.list_at(name):
                scope.lists[key] = inner
                self._add_list(inner, value)
                return
            if not self._is_field(level, name, value):
                return
            path += " " * (path == RECORD)  # the feed's own field, which is renamed as any repeated header is
        if kind is tuple:
            is_column = self._knows(path)
            if not (within := scope.objects.get(key)):
                within = Scope(level, f"{name}.", scope.depth + 1, scope.only_known or is_column)
                if len(scope.objects) < MAX_COLUMNS and not scope.only_known:
                    scope.objects[key] = within
            self._flatten(value, within, fields)
        else:
            is_column = not scope.only_known or self._knows(path)
        if not is_column:
            if value in _EMPTY:
                fields.setdefault(path, None)  # no column, but it clears the fields below it
            return
        text: str | None
        if kind is str:
            text, flags = value, _GROUPED if value[-4:-3] == "." and LOOKS_GROUPED.match(value) else _TEXT
        elif kind is bytes:
            text, flags = value.decode(), _NUMBER
        elif value is None:
            text, flags = None, 0
        elif kind is bool:
            text, flags = "true" if value else "false", _BOOLEAN
        else:
            text, flags = to_json(value, scope.depth), _DOCUMENT
        if not (level.lists and level.list_within(name)):
            scope.columns[key] = path
            if kind is str or kind is bytes:
                (scope.texts if kind is str else scope.numbers)[key] = path
        if text and not text.isascii() and printable(text) != text:
            text = printable(text)
            self._fault = f"{path} has half a surrogate pair, which is no character"
        if path in fields:
            self._fault = f"the record has {path} twice"
        fields[path] = text
        held = self._records.held
        held[path] = held.get(path, 0) | flags

    def _is_field(self, level: ListTree, name: str, value: object) -> bool:
        """Note a fault if the field stands in a list's way. False if it can have no column."""
        if (inner := level.list_within(name)) and type(value) is not tuple and value not in _EMPTY:
            self._fault = f"{name} is not an object, so it cannot hold the list {inner.name}"
        if "/" in name and (owner := level.owner_of(level.prefix + name)) is not level:
            self._fault = f"the key {name} has the name of a field of the list {owner.path}"
            return False
        return True

    def _add_list(self, level: ListTree, value: Any) -> None:
        if value is None:
            return
        if type(value) is tuple and value:
            value = [value]
        if not isinstance(value, list):
            self._fault = f"{level.path} is {_shown(value)}, which is not a list"
            return
        if (earlier := self._lists.get(level)) is not None:
            self._fault = f"the record has {level.path} twice"
            value = [*earlier, *value]
        self._lists[level] = value


def _as_record(item: object, level: ListTree) -> tuple[Members, str | None]:
    """The fields and the fault of an item that is not an object."""
    if item is None or isinstance(item, list):
        return (), f"an item of {level.path} is {_shown(item)}, which is not a record"
    return ((level.value_field, item),), None


def _shown(value: object) -> str:
    text = printable(to_json(value, 0))
    return text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}..."
