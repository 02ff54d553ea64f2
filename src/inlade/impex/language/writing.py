"""ImpEx text that parses back to the values it was written from. No function adds a line end."""

import re
from collections.abc import Sequence

# The language has no escape for `$`, but what a macro gives is not expanded again with the text after it.
_DOLLAR = "$inlade.dollar"
_EXPANDED = re.compile(r"\$(?=config-|inlade\.dollar)")
_NEEDS_QUOTES = re.compile(r'[;"\n\r]|\A\s|[\s\\\x1a]\Z')


def row_text(cells: Sequence[str]) -> str:
    """A row for a file that defines no macros. The first cell is the subtype's."""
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


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
