"""Splits a cell's text into a reference's parts or a collection's elements, and writes such text back."""

import re
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum

from inlade.impex.parser.syntax import Attribute, Modifiers, excerpt

# The language has no escape for `$`, but what a macro gives is not expanded again with the text after it.
_DOLLAR = "$inlade.dollar"
_EXPANDED = re.compile(r"\$(?=config-|inlade\.dollar)")
_NEEDS_QUOTES = re.compile(r'[;"\n\r]|\A\s|[\s\\\x1a]\Z')


class CellError(ValueError):
    """A cell cannot be read as its column says. The text is the reason for a reject."""


class Change(StrEnum):
    REPLACE = "replace"
    APPEND = "append"
    REMOVE = "remove"
    MERGE = "merge"


_PREFIX = re.compile(r"\((\+\??|-)\)\s*")
_PREFIXES = {"+": Change.APPEND, "-": Change.REMOVE, "+?": Change.MERGE}


def leaf_values(attribute: Attribute, cell: str) -> tuple[str | None, ...]:
    """Split a cell into one value for each leaf of the attribute.

    An empty cell takes the column's default. Without one, each leaf is None, unless the defaults inside the
    brackets name a whole row.
    """
    cell = cell or attribute.modifiers.get("default") or ""
    if not attribute.parts:
        return (cell or None,)
    delimiter = attribute.modifiers.get("path-delimiter") or ":"
    values = _filled(attribute, cell, delimiter)
    return values if cell or None not in values else (None,) * len(values)


def mode_of(attribute: Attribute) -> Change:
    return Change((attribute.modifiers.get("mode") or Change.REPLACE).lower())


def element_of(attribute: Attribute) -> Attribute:
    """Drop the column's default, which applies to a whole cell and not to each element."""
    kept = tuple(pair for pair in attribute.modifiers.pairs if pair[0] != "default")
    return replace(attribute, modifiers=Modifiers(kept))


def elements(attribute: Attribute, cell: str) -> list[tuple[Change, str]]:
    """Split a collection. An empty cell takes the default, and a prefix such as (+) holds until the next."""
    cell = cell or attribute.modifiers.get("default") or ""
    changes = _changes(attribute, _split(cell, attribute.modifiers.get("collection-delimiter") or ","))
    return (
        [element for element in changes if element[1]] if attribute.modifiers.is_on("ignorenull") else changes
    )


def pairs(attribute: Attribute, cell: str) -> list[tuple[Change, str, str]]:
    """Split a map into each entry's change, key and value. A key that is removed needs no value."""
    cell = cell or attribute.modifiers.get("default") or ""
    arrow = attribute.modifiers.get("key2value-delimiter") or "->"
    delimiter = attribute.modifiers.get("map-delimiter") or _map_delimiter(cell, arrow)
    entries = []
    for change, entry in _changes(attribute, _split(cell, delimiter)):
        if not entry:
            continue
        key, *values = _split(entry, arrow, limit=1)
        if not key or not (values or change is Change.REMOVE):
            raise CellError(f"{excerpt(entry)} is not a map's entry, such as key{arrow}value")
        entries.append((change, key, "".join(values)))
    return entries


def map_sides(attribute: Attribute) -> tuple[Attribute, Attribute]:
    """The expressions that read a map's keys and its values, from `attr(key(code),value(code))`."""
    parts = {part.name.lower(): part for part in attribute.parts}
    if set(parts) - {"key", "value"}:
        return Attribute("key"), Attribute("value", parts=attribute.parts)
    return parts.get("key", Attribute("key")), parts.get("value", Attribute("value"))


def row_text(cells: Sequence[str]) -> str:
    """Write cells as a row that parses back to them in a file without macros. The first is the subtype."""
    if not any(cells):
        return ";" + ";".join(['""'] * max(1, len(cells) - 1))  # Bare semicolons would be an empty line.
    row = ";".join(_quoted(cell) if _NEEDS_QUOTES.search(cell) else cell for cell in cells)
    escaped = _EXPANDED.sub(_DOLLAR, row)
    return row if escaped == row else f"{_DOLLAR}=$\n{escaped}"


def header_text(expanded: str) -> str:
    text = expanded.strip()
    return _quoted(text) if "\n" in text or '"' in text else text


def locale_line(locale: str) -> str:
    parts = ", ".join(f'"{part}"' for part in re.split("[-_]", locale))
    return f"#% impex.setLocale(new Locale({parts}));"


def _filled(attribute: Attribute, text: str, delimiter: str) -> tuple[str | None, ...]:
    """Split the text into parts, and fill the missing ones from the defaults of the nested attributes."""
    defaults = [value for part in attribute.parts for value in _defaults(part, delimiter)] or [None]
    pieces = _split(text, delimiter) if len(defaults) > 1 else [text]
    if any(pieces[len(defaults) :]):
        names = delimiter.join(leaf.name for leaf in attribute.leaves)
        raise CellError(
            f"{excerpt(text)} has {len(pieces)} parts, but {attribute.name} takes {len(defaults)}: {names}"
        )
    pieces += [""] * (len(defaults) - len(pieces))
    return tuple(value or default for value, default in zip(pieces, defaults, strict=False))


def _defaults(part: Attribute, outer_delimiter: str) -> tuple[str | None, ...]:
    default = part.modifiers.get("default") or ""
    # A default that comes from a macro has colons, whatever the column that uses the macro splits on.
    inherited = outer_delimiter if outer_delimiter in default or not default else ":"
    return _filled(part, default, part.modifiers.get("path-delimiter") or inherited)


def _changes(attribute: Attribute, texts: list[str]) -> list[tuple[Change, str]]:
    change = mode_of(attribute)
    changes = []
    for text in texts:
        prefix = _PREFIX.match(text)
        change = _PREFIXES[prefix[1]] if prefix else change
        changes.append((change, text[prefix.end() :] if prefix else text))
    return changes


def _map_delimiter(cell: str, arrow: str) -> str:
    """A comma splits entries only if each piece is one, since values often hold commas."""
    entries = [piece for piece in _split(cell, ",") if piece]
    is_list = ";" not in cell and all(arrow in entry or entry.startswith("(-)") for entry in entries)
    return "," if is_list else ";"


def _split(text: str, delimiter: str, limit: int = 0) -> list[str]:
    """Split and trim. A backslash escapes the delimiter, and is ordinary text anywhere else."""
    if not text:
        return []
    if "\\" not in text:
        return [piece.strip() for piece in text.split(delimiter, limit or -1)]
    pieces = re.split(rf"(?<!\\){re.escape(delimiter)}", text, maxsplit=limit)
    return [piece.replace("\\" + delimiter, delimiter).strip() for piece in pieces]


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
