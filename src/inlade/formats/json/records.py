"""Flattens JSON objects into records, with dotted paths for nested fields and every digit of numbers."""

import json
import re
from functools import lru_cache
from typing import Any

from inlade.errors import FeedError
from inlade.formats.batches import printable
from inlade.formats.registry import HeaderTest, OpenFile
from inlade.formats.sparse_records import MAX_DEPTH, Fields, Records
from inlade.messages import advice
from inlade.model.feeds import LOOKS_GROUPED, CellTypes, Feed

_TEXT, _GROUPED, _NUMBER = (
    CellTypes.TEXT.value,
    (CellTypes.TEXT | CellTypes.GROUPED).value,
    CellTypes.NUMBER.value,
)
_BOOLEAN, _DOCUMENT = CellTypes.BOOLEAN.value, CellTypes.DOCUMENT.value

_EMPTY: tuple[object, ...] = (None, "", (), [])

# A number is decoded as its bytes, to keep every digit, and an object as pairs, to show a repeated key.
Members = tuple[tuple[str, Any], ...]
DECODER = json.JSONDecoder(
    parse_int=str.encode,
    parse_float=str.encode,
    parse_constant=str.encode,
    object_pairs_hook=tuple,
    strict=False,  # a tab or a line break in a string has only one meaning
)


def steps_of(path: str | None) -> tuple[str, ...]:
    """Split a path such as `data.items` or `$.data.items[*]`. A lone `$` or `.` is the top."""
    return tuple(filter(None, re.sub(r"^\$(?=$|[.\[])|\[\*?\]", "", (path or "").strip()).split(".")))


def too_deep(name: str, line: int) -> FeedError:
    return FeedError(f"{name}, line {line}: this is nested deeper than the limit of {MAX_DEPTH} levels.")


class JsonRecords:
    def __init__(self, file: OpenFile, is_known: HeaderTest) -> None:
        self._name = file.name
        self._records = Records(file)
        self._knows = lru_cache(2**16)(is_known)
        self._fault: str | None = None
        self._first_refusal: str | None = None

    def add(self, line: int, value: object) -> None:
        try:
            if not isinstance(value, tuple):
                self.refuse(line, "the record is not a JSON object", _to_json(value, 0))
                return
            fields: Fields = {}
            self._fault = None
            self._flatten(value, "", fields, 1, only_known=False)
        except RecursionError:
            raise too_deep(self._name, line) from None
        self._records.add(line, fields, self._fault)

    def refuse(self, line: int, reason: str, text: str) -> None:
        """Add a faulty record with no fields. Its text goes in the first column of the rejects file."""
        self._first_refusal = self._first_refusal or f"line {line}: {reason}"
        first = next(iter(self._records.held), None)
        self._records.add(line, {first: printable(text)} if first else {}, reason)

    def feed(self) -> Feed:
        if self._first_refusal and not self._records.held:
            raise FeedError(
                f"{self._name}, {self._first_refusal}. Each record must be an object, such as "
                '{"sku": "A", "qty": 1}. ' + advice("Check {format} and {records}.")
            )
        return self._records.feed(textual=False)

    def _flatten(self, members: Members, prefix: str, fields: Fields, depth: int, only_known: bool) -> None:
        """An object whose own path is known stays one field, and only its known fields are added too."""
        if depth > MAX_DEPTH:
            raise RecursionError
        held = self._records.held
        for key, value in members:
            path, kind = prefix + (key if key.isascii() else printable(key)), type(value)
            if kind is tuple:
                is_column = self._knows(path)
                self._flatten(value, path + ".", fields, depth + 1, only_known or is_column)
            else:
                is_column = not only_known or self._knows(path)
            if not is_column:
                if value in _EMPTY:
                    fields.setdefault(path, None)  # no column, but it clears the fields below it
                continue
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
                text, flags = _to_json(value, depth), _DOCUMENT
            if text and not text.isascii() and printable(text) != text:
                text = printable(text)
                self._fault = f"{path} has half a surrogate pair, which is no character"
            if path in fields:
                self._fault = f"the record has {path} twice"
            fields[path] = text
            held[path] = held.get(path, 0) | flags


def _to_json(value: Any, depth: int) -> str:
    if isinstance(value, bytes):
        return value.decode()
    if not isinstance(value, tuple | list):
        return json.dumps(value, ensure_ascii=False)
    if depth >= MAX_DEPTH:
        raise RecursionError
    if isinstance(value, list):
        return "[" + ", ".join(_to_json(item, depth + 1) for item in value) + "]"
    return "{" + ", ".join(f"{_to_json(key, 0)}: {_to_json(item, depth + 1)}" for key, item in value) + "}"
