"""Finds the line of each child in a JSON record that spans several lines."""

import re
from typing import Any

from inlade.formats.json.values import DECODER, Items
from inlade.formats.list_tree import ListTree

_GAP = re.compile(r"[ \t\r\n,:]*")


class ItemLines:
    """Walks text that is known to be valid, and only as far down as the lists of children."""

    def __init__(self, text: str, line: int) -> None:
        self._text, self._at = text, 0
        self._line, self._counted = line, 0

    def record(self, level: ListTree, prefix: str = "") -> Any:
        """The next value, with `Items` in place of the level's lists."""
        if not level.lists or self._text[self._at] != "{":
            return self._value()
        members = []
        self._at += 1
        while self._peek() != "}":
            key = self._value()
            self._peek()
            if inner := level.list_at(prefix + key):
                members.append((key, self._items(inner)))
            elif level.list_within(prefix + key):
                members.append((key, self.record(level, f"{prefix}{key}.")))
            else:
                members.append((key, self._value()))
        self._at += 1
        return tuple(members)

    def _items(self, level: ListTree) -> Any:
        items = Items()
        if self._text[self._at] == "{":
            self._add(items, level)
            return items if items[0] else ()
        if self._text[self._at] != "[":
            return self._value()
        self._at += 1
        while self._peek() != "]":
            self._add(items, level)
        self._at += 1
        return items

    def _add(self, items: Items, level: ListTree) -> None:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        items.lines.append(self._line)
        items.append(self.record(level))

    def _peek(self) -> str:
        self._at = _GAP.match(self._text, self._at).end()  # type: ignore[union-attr]
        return self._text[self._at]

    def _value(self) -> Any:
        value, self._at = DECODER.raw_decode(self._text, self._at)
        return value
