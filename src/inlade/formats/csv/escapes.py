"""Hides escaped characters from the parser, and puts them back into the cells.

Python's own `escapechar` drops every escape, also in `C:\\temp` and in a list that `split` is yet to read.
"""

import re
from collections.abc import Iterator
from functools import cache

from inlade.formats.batches import MAX_ROW_BYTES

# The stand-ins are lone surrogates, which decoded text never holds.
_ESCAPE, _QUOTE, _DELIMITER, _CR, _LF = map(chr, range(0xD800, 0xD805))
_HIDDEN_LINE_END = re.compile(f"{_CR}{_LF}?|{_LF}")
_HIDE_LINE_END = str.maketrans("\r\n", _CR + _LF)


class Escapes:
    def __init__(self, escape: str, delimiter: str, quote: str | None) -> None:
        self._escape, self._delimiter, self._quote = escape, delimiter, quote
        shown = {_ESCAPE: escape, _QUOTE: quote or "", _DELIMITER: delimiter, _CR: "\r", _LF: "\n"}
        self._shown = str.maketrans(shown)

    def hide(self, line: str, following: Iterator[str], in_quotes: bool) -> str:
        """Return the line with stand-ins, and joined to those that follow while its line end is escaped."""
        escape, parts, size = self._escape, [], 0
        if escape not in line:
            return line
        while True:
            line = line.replace(escape * 2, _ESCAPE)
            text = line.rstrip("\r\n")
            size += len(line)
            if not text.endswith(escape) or size > MAX_ROW_BYTES or (more := next(following, None)) is None:
                break
            parts += [text[:-1], line[len(text) :].translate(_HIDE_LINE_END)]
            line = more
        line = "".join([*parts, line])
        if not self._quote:
            return self._hide_delimiters(line)
        line = line.replace(escape + self._quote, _QUOTE)
        if escape + self._delimiter not in line:
            return line
        opening = self._quote * in_quotes
        cells = _cell(escape, self._delimiter, self._quote)
        line = cells.sub(lambda cell: cell[1] or self._hide_delimiters(cell[0]), opening + line)
        return line[len(opening) :]

    def restore(self, cells: list[str], as_written: bool) -> list[str]:
        """Cells that still have their quotes get the escaped ones doubled, as in a rejects file."""
        if as_written and (quote := self._quote):
            cells = [cell.replace(_QUOTE, quote * 2) if cell.startswith(quote) else cell for cell in cells]
        return [cell if cell.isascii() else cell.translate(self._shown) for cell in cells]

    def _hide_delimiters(self, text: str) -> str:
        return text.replace(self._escape + self._delimiter, _DELIMITER)


def hidden_line_ends(text: str) -> int:
    return 0 if text.isascii() else len(_HIDDEN_LINE_END.findall(text))


@cache
def _cell(escape: str, delimiter: str, quote: str) -> re.Pattern[str]:
    """Matches a cell, and captures it if it is quoted. A delimiter needs no escape there, so one is text."""
    e, d, q = map(re.escape, (escape, delimiter, quote))
    spaces = "" if delimiter == " " else " *+"
    return re.compile(f"({spaces}{q}(?:[^{q}]++|{q}{q})*+{q}?)|(?:{e}{d}|[^{d}])++")
