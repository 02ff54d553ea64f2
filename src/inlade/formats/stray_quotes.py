"""Tells a cell of several lines from rows that two stray quotes have swallowed."""

# In a file that quotes nothing, `"Best hose` on one line and `Pipe 12"` on a later one make a valid CSV cell.

import re
from collections.abc import Sequence
from dataclasses import dataclass

from inlade.errors import FeedError
from inlade.formats.csv_records import BLANKS, Record
from inlade.messages import advice

_LINE_END = re.compile(r"\r\n?|\n")
_NUMBER_OR_DATE = re.compile(r"\s*[+-]?[0-9][0-9\s.,:/-]*")


@dataclass(frozen=True)
class RowShape:
    """What a whole record of one file looks like."""

    delimiter: str
    width: int
    is_spaced: bool  # a space follows each delimiter, so that is no sign of prose
    numeric: frozenset[int]  # the columns that hold only numbers or dates in the first rows

    @classmethod
    def of(cls, delimiter: str, width: int, rows: Sequence[Record]) -> "RowShape":
        whole = [row.cells[:width] for row in rows if len(row.cells) >= width and not row.badly_quoted]
        columns = ([cell for cell in column if cell] for column in zip(*whole, strict=True))
        numeric = frozenset(
            position
            for position, cells in enumerate(columns)
            if len(cells) > 1 and all(map(_NUMBER_OR_DATE.fullmatch, cells))
        )
        spaced = sum(any(cell.startswith(" ") for cell in cells[1:]) for cells in whole)
        return cls(delimiter, width, spaced > len(whole) / 2, numeric)

    def refuse_swallowed_rows(self, record: Record, name: str) -> None:
        if record.last_line > record.line and self._looks_like_rows(record.cells):
            raise FeedError(
                f"{name}, line {record.line}: a quote opens a cell that runs to line {record.last_line}, "
                "yet those lines look like whole records. "
                + advice(
                    "If the quotes are part of the text, give {quote:none}. If it is one cell of several "
                    "lines, give {quote:'\"'}."
                )
            )

    def _looks_like_rows(self, cells: list[str]) -> bool:
        delimiter = self.delimiter
        spanning = [cell for cell in cells if "\n" in cell or "\r" in cell]
        if self.width > 1 and all(map(self._is_prose, spanning)):
            return False
        if all(map(self._has_quoted_word, spanning)):
            return False
        # The record as it would be split if the quotes of its spanning cells were text.
        text = delimiter.join(cell if cell in spanning else cell.replace(delimiter, "") for cell in cells)
        lines = [line.split(delimiter) for line in _LINE_END.split(text) if line.strip(BLANKS + delimiter)]
        whole = [line for line in lines if len(line) >= self.width and not "".join(line[self.width :])]
        # One ragged row among those swallowed must not hide the others.
        if len(whole) < max(2, len(lines) * 2 / 3):
            return False
        return not any(_lacks_numbers(whole, position) for position in self.numeric)

    def _has_quoted_word(self, cell: str) -> bool:
        """Its quotes were doubled in the file, which only a writer of real quoting does."""
        return bool(re.search(rf'"[^"{re.escape(self.delimiter)}\r\n]+"', cell))

    def _is_prose(self, cell: str) -> bool:
        """Whether each delimiter in the cell is punctuation, as in `Springfield, IL`."""
        if self.delimiter not in ",;" or self.is_spaced:
            return self.delimiter not in cell
        return not re.search(rf"{self.delimiter}(?![ \r\n]|\Z)", cell)


def _lacks_numbers(lines: list[list[str]], position: int) -> bool:
    """Whether a numeric column has words in every line but one, which may hold the record's own cell."""
    cells = [line[position] for line in lines]
    words = sum(sum(map(str.isalpha, cell)) > 4 for cell in cells)  # longer than n/a and NULL
    return words >= len(cells) - 1
