"""Reads PostgreSQL's ranges, multiranges and composites, each part by the rules of its own type."""

import re
from collections.abc import Callable

from inlade.errors import CastError, counted
from inlade.model.tables import ColumnType

_CastPart = Callable[[str, ColumnType], str]  # casts one part, or raises CastError

_QUOTED_OR_ESCAPED = r'"(?:[^"\\]++|\\.)*+"|\\.'
_BOUND = rf'(?:[^"\\,)\]]++|{_QUOTED_OR_ESCAPED})*+'
_RANGE = re.compile(rf"\s*+(?:(?i:empty)|([\[(])({_BOUND}),({_BOUND})([)\]]))\s*+", re.DOTALL)
_FIELD = re.compile(rf'((?:[^"\\,)]++|{_QUOTED_OR_ESCAPED})*+)([,)])', re.DOTALL)
_QUOTING = re.compile(r'"((?:[^"\\]++|\\.|"")*+)"|\\(.)', re.DOTALL)
_ESCAPE = re.compile(r'\\(.)|"(")', re.DOTALL)
_NEEDS_QUOTES = re.compile(r'[\s"\\,()\[\]]')


def parse_range(cell: str, type: ColumnType, fit: _CastPart) -> str:
    if not (match := _RANGE.fullmatch(cell)):
        raise CastError("not a range such as [1,5)")
    return _range(match, type, fit)


def parse_multirange(cell: str, type: ColumnType, fit: _CastPart) -> str:
    if re.fullmatch(r"\{\s*\}", cell):
        return "{}"
    ranges, place, mark = [], 0, "{"
    while cell.startswith(mark, place) and (match := _RANGE.match(cell, place + 1)):
        ranges.append(_range(match, type, fit))
        place, mark = match.end(), ","
    if not ranges or cell[place:] != "}":
        raise CastError("not a multirange such as {[1,5),[7,9)}")
    return "{" + ",".join(ranges) + "}"


def parse_composite(cell: str, type: ColumnType, fit: _CastPart) -> str:
    fields, place, mark = [], 1, "," if cell.startswith("(") else ""
    while mark == "," and (match := _FIELD.match(cell, place)):
        fields.append(match[1])
        place, mark = match.end(), match[2]
    if mark != ")" or place < len(cell) or len(fields) != len(type.parts):
        raise CastError(f"not {counted(len(type.parts), 'field')} in brackets, separated by commas")
    parts = zip(fields, type.parts, strict=True)
    return (
        "("
        + ",".join(_part(field, part_type, fit, f"the field {name}") for field, (name, part_type) in parts)
        + ")"
    )


def _range(match: re.Match[str], type: ColumnType, fit: _CastPart) -> str:
    opening, lower, upper, closing = match.groups()
    if opening is None:
        return "empty"
    [(_, bound)] = type.parts
    return f"{opening}{_part(lower, bound, fit, 'a bound')},{_part(upper, bound, fit, 'a bound')}{closing}"


def _part(written: str, type: ColumnType, fit: _CastPart, label: str) -> str:
    """Cast and quote one part. An empty part is a NULL field, or a missing bound."""
    if not written:
        return ""
    try:
        text = fit(_QUOTING.sub(lambda match: match[2] or _ESCAPE.sub(r"\1\2", match[1]), written), type)
    except CastError as error:
        raise CastError(f"in {label}: " + str(error)) from None
    if text and not _NEEDS_QUOTES.search(text):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '""') + '"'
