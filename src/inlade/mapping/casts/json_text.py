"""Checks JSON, and takes it apart without changing a digit."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NoReturn, TypeAlias

from inlade.errors import CastError
from inlade.mapping.casts.spelling import Spelling
from inlade.model.tables import ColumnType

_DEEPEST = 200
_TOO_DEEP = f"JSON nested deeper than {_DEEPEST} levels"
_ALL_BUT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^"\[\]{}]+')
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class _Number(str):
    """A JSON number, as it was written."""


@dataclass(slots=True)
class Members:
    """A JSON object, with any repeated keys."""

    pairs: "list[tuple[str, Node]]"


Node: TypeAlias = "str | bool | Members | list[Node] | None"


def parse_json(cell: str, type: ColumnType, spelling: Spelling) -> str:
    if type.name.lower() != "jsonb":
        read_json(cell)
        return cell
    document = read_json(cell, _UNIQUE_KEYS)
    if "\\u" in cell and not all(map(is_storable, _strings_in(document))):
        raise CastError(r"JSON with \u0000 or half a surrogate pair, which jsonb cannot hold")
    return cell


def is_storable(text: str) -> bool:
    return not _UNSTORABLE.search(text)


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not is_storable(text))


def write_json(node: Node) -> str:
    if isinstance(node, Members):
        return "{" + ",".join([f"{quoted(key)}:{write_json(value)}" for key, value in node.pairs]) + "}"
    if isinstance(node, list):
        return "[" + ",".join(map(write_json, node)) + "]"
    if isinstance(node, str):
        return str(node) if isinstance(node, _Number) else quoted(node)
    return json.dumps(node)


def _refuse_constant(name: str) -> NoReturn:
    raise CastError("not valid JSON, which has no NaN or Infinity")


def _unique_members(pairs: list[tuple[str, Node]]) -> Members:
    if len(dict(pairs)) < len(pairs):
        raise CastError("JSON with a repeated key, of which jsonb would keep one")
    return Members(pairs)


_ANY_KEYS, _UNIQUE_KEYS = (
    json.JSONDecoder(
        parse_int=_Number, parse_float=_Number, parse_constant=_refuse_constant, object_pairs_hook=members
    )
    for members in (Members, _unique_members)
)


def read_json(cell: str, decoder: json.JSONDecoder = _ANY_KEYS) -> Node:
    try:
        document: Node = decoder.decode(cell)
    except ValueError:
        raise CastError("not valid JSON") from None
    except RecursionError:
        raise CastError(_TOO_DEEP) from None
    if cell.count("[") + cell.count("{") > _DEEPEST:
        steps = (1 if bracket in "[{" else -1 for bracket in _ALL_BUT_BRACKETS.sub("", cell))
        if max(accumulate(steps, initial=0)) > _DEEPEST:
            raise CastError(_TOO_DEEP)
    return document


def _strings_in(node: Node) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    elif isinstance(node, list):
        for item in node:
            yield from _strings_in(item)
    elif isinstance(node, Members):
        for key, value in node.pairs:
            yield key
            yield from _strings_in(value)
