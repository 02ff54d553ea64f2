"""Splits a text into lines, and one or more lines into cells."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, repeat, zip_longest

from inlade.impex.parser.syntax import Malformed, Row, excerpt

_QUOTED = re.compile(r'(?:[^"]++|"")*+')


@dataclass(slots=True)
class PlainRow:
    """A row with no quote and no macro, which is split only when its cells are needed."""

    line: int
    text: str

    @property
    def cells(self) -> list[str]:
        return [cell.strip() for cell in self.text.split(";")]


@dataclass(slots=True)
class SplitRow:
    line: int
    cells: list[str]


def cells_by_column(rows: Sequence[Row], width: int) -> list[Sequence[str]]:
    """Up to `width` columns of the rows' cells. Those that a short row lacks are empty."""
    texts = [row.text for row in rows if type(row) is PlainRow]
    if len(texts) == len(rows) and len(counts := set(map(str.count, texts, repeat(";")))) == 1:
        cells, step = ";".join(texts).split(";"), counts.pop() + 1
        return [list(map(str.strip, cells[at::step])) for at in range(min(step, width))]
    return list(islice(zip_longest(*(row.cells for row in rows), fillvalue=""), width))


def simple_cells(line: str) -> list[str] | None:
    """Split a one-line record quickly. Returns None if a quote is doubled, stray or hides a `;`."""
    cells = [cell.strip() for cell in line.split(";")]
    if '"' not in line:
        return cells
    quoted = [place for place, cell in enumerate(cells) if len(cell) > 1 and cell[0] == '"' == cell[-1]]
    if line.count('"') != 2 * len(quoted):
        return None
    for place in quoted:
        cells[place] = cells[place][1:-1]
    return cells


class Lines:
    def __init__(self, text: str, delimiter: str = ";", *, continued: bool = True) -> None:
        """`continued` says whether a backslash at the end of a line joins the next one to it."""
        text = text.removeprefix("\ufeff").removesuffix("\x1a")  # DOS tools end a file with Ctrl-Z.
        self.numbered = enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
        self._delimiter = delimiter
        self._continued = continued
        self._opening = re.compile(rf'[^\S{re.escape(delimiter)}]*+"')

    def joined(self, line: str) -> str:
        """Join the line with those that continue it, whatever quotes they hold."""
        parts = []
        while (cut := self._cut(line)) is not None:
            parts.append(cut)
            line = self._next() or ""
        return "".join(parts) + line

    def cells(self, line: str) -> list[str]:
        """Return the cells of the record that opens with this line, and consume its other lines."""
        cells: list[str] = []
        quoted: str | None = None
        pieces: list[str] = []  # of the cell's text outside quotes, one for each line
        begun = False
        stray = ""
        start = 0
        while True:
            if not begun and (opening := self._opening.match(line, start)):
                quoted, line, start = self._quoted(line, opening.end())
                begun = True
            end = line.find(self._delimiter, start)
            piece = line[start:end] if end >= 0 else line[start:]
            if end < 0 and (cut := self._cut(piece)) is not None:
                pieces.append(cut)
                begun = begun or bool(cut.strip())
                line, start = self._next() or "", 0
                continue
            bare = ("".join(pieces) + piece).strip()
            if quoted is not None:
                stray = stray or bare
            cells.append(bare if quoted is None else quoted)
            if end < 0:
                break
            quoted, pieces, begun, start = None, [], False, end + len(self._delimiter)
        if stray:
            raise Malformed(
                f"{excerpt(stray)} follows a cell's closing quote. "
                'Write a quote inside a cell as "", and check that each cell is closed.'
            )
        return cells

    def _quoted(self, line: str, start: int) -> tuple[str, str, int]:
        """Return a quoted cell's text, the line that closes it, and the position after the closing quote."""
        parts = []
        while True:
            inside = _QUOTED.match(line, start)
            assert inside  # the pattern matches the empty text too
            parts.append(inside[0])
            if inside.end() < len(line):
                return "\n".join(parts).replace('""', '"'), line, inside.end() + 1
            following = self._next()
            if following is None:
                raise Malformed("A quote opens a cell here and is never closed.")
            line, start = following, 0

    def _cut(self, text: str) -> str | None:
        """Return the text without its continuation backslash, or None if it has none."""
        text = text.rstrip()
        return text[:-1] if self._continued and text.endswith("\\") else None

    def _next(self) -> str | None:
        return next(self.numbered, (0, None))[1]
