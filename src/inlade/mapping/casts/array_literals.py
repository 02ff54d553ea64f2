"""Splits a PostgreSQL array literal or a JSON array into elements, and writes a literal."""

import re
from collections.abc import Callable
from typing import TypeAlias

from inlade.errors import CastError
from inlade.mapping.casts.json_text import Node, is_storable, read_json, write_json

# An element that was cast beforehand, and did not fit, is its CastError.
Elements: TypeAlias = "list[str | CastError | Elements | None]"

_MOST_DIMENSIONS = 6  # PostgreSQL's limit
_TOO_DEEP = f"an array of more than {_MOST_DIMENSIONS} dimensions"
_NOT_AN_ARRAY = "not an array such as {1,2} or [1,2]"
_SPACES = " \t\n\r\v\f"
_TOKEN = re.compile(
    r'\s*+(?:(?P<mark>[{},])|"(?P<quoted>(?:[^"\\]++|\\.)*+)"'
    r'|(?P<bare>(?:\s*+(?:[^\s"\\{},]++|\\.))++))',
    re.ASCII | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_NEEDS_QUOTES = re.compile(rf'[{_SPACES}"\\{{}},]')


def split_array(cell: str, *, of_json: bool) -> Elements:
    if cell[0] == "{":
        elements, end = _split_literal(cell, 1, depth=1)
        if end < len(cell):
            raise CastError(_NOT_AN_ARRAY)
        return elements
    if re.match(r"\[-?\d+:", cell):
        raise CastError("an array with its own bounds; leave them out")
    if cell[0] != "[" or not isinstance(document := read_json(cell), list):
        raise CastError(_NOT_AN_ARRAY)
    if of_json:
        return [None if node is None else write_json(node) for node in document]
    return _from_json(document)


def array_literal(elements: Elements, fit: Callable[[str], str] = str) -> str:
    """Return the literal of the elements, each cast by `fit`."""
    if len(_dimensions(elements)) > _MOST_DIMENSIONS:
        raise CastError(_TOO_DEEP)
    return _literal(elements, fit)


def _split_literal(cell: str, place: int, depth: int) -> tuple[Elements, int]:
    """Return the elements that follow an opening brace, and the position after the closing one."""
    if depth > _MOST_DIMENSIONS:
        raise CastError(_TOO_DEEP)
    elements: Elements = []
    while token := _TOKEN.match(cell, place):
        place = token.end()
        if token["mark"] == "}" and not elements:
            return elements, place
        if token["mark"] == "{":
            inner, place = _split_literal(cell, place, depth + 1)
            elements.append(inner)
        elif token["mark"]:
            break
        elif (token["bare"] or "").lower() == "null":
            elements.append(None)
        else:
            elements.append(_ESCAPE.sub(r"\1", token["bare"] or token["quoted"]))
        after = _TOKEN.match(cell, place)
        if not after or after["mark"] not in (",", "}"):
            break
        place = after.end()
        if after["mark"] == "}":
            return elements, place
    raise CastError(_NOT_AN_ARRAY)


def _from_json(nodes: list[Node]) -> Elements:
    elements: Elements = []
    for node in nodes:
        if isinstance(node, list):
            elements.append(_from_json(node))
        elif isinstance(node, str) and not is_storable(node):
            raise CastError("an element has a NUL character or half a surrogate pair")
        else:
            elements.append(node if node is None or isinstance(node, str) else write_json(node))
    return elements


def _dimensions(elements: Elements) -> tuple[int, ...]:
    inner = {_dimensions(item) if isinstance(item, list) else () for item in elements}
    if len(inner) > 1 or (0,) in inner:
        raise CastError("an array whose inner arrays are empty or differ in length")
    return (len(elements), *next(iter(inner), ()))


def _literal(elements: Elements, fit: Callable[[str], str]) -> str:
    parts = [_literal(item, fit) if isinstance(item, list) else _element(item, fit) for item in elements]
    return "{" + ",".join(parts) + "}"


def _element(item: str | CastError | None, fit: Callable[[str], str]) -> str:
    if item is None:
        return "NULL"
    try:
        if isinstance(item, CastError):
            raise item
        text = fit(item)
    except CastError as error:
        raise CastError("in an element: " + str(error)) from None
    if text and text.lower() != "null" and not _NEEDS_QUOTES.search(text):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
