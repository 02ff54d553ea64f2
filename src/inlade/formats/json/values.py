"""Defines how JSON is decoded, and what is remembered of the keys in it."""

import json
from typing import Any

from inlade.formats.list_tree import ListTree
from inlade.formats.sparse_records import MAX_DEPTH

# A number is decoded as its bytes, to keep every digit, and an object as pairs, to show a repeated key.
Members = tuple[tuple[str, Any], ...]
DECODER = json.JSONDecoder(
    parse_int=str.encode,
    parse_float=str.encode,
    parse_constant=str.encode,
    object_pairs_hook=tuple,
    strict=False,  # a tab or a line break in a string has only one meaning
)


class Items(list[Any]):
    """A list of children, with the line on which each starts."""

    def __init__(self) -> None:
        self.lines: list[int] = []


class Scope:
    """The objects at one path. It remembers the keys whose values need no more than copying."""

    def __init__(self, level: ListTree, prefix: str = "", depth: int = 1, only_known: bool = False) -> None:
        if depth > MAX_DEPTH:
            raise RecursionError
        self.level, self.prefix, self.depth, self.only_known = level, prefix, depth, only_known
        self.columns: dict[str, str] = {}  # each key with its header
        self.texts: dict[str, str] = {}  # those of them that have held text
        self.numbers: dict[str, str] = {}
        self.lists: dict[str, ListTree] = {}
        self.objects: dict[str, Scope] = {}


def to_json(value: Any, depth: int) -> str:
    if isinstance(value, bytes):
        return value.decode()
    if not isinstance(value, tuple | list):
        return json.dumps(value, ensure_ascii=False)
    if depth >= MAX_DEPTH:
        raise RecursionError
    if isinstance(value, list):
        return "[" + ", ".join(to_json(item, depth + 1) for item in value) + "]"
    return "{" + ", ".join(f"{to_json(key, 0)}: {to_json(item, depth + 1)}" for key, item in value) + "}"
