"""Chooses the cells of a file that a question shows, and says what they mean under each reading."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from inlade.formats.rejects.file import cell_texts
from inlade.lake.staged import StagedVersion
from inlade.mapping.casts import Spelling, cast
from inlade.model.arrays import strings
from inlade.model.feeds import Layout
from inlade.model.tables import ColumnType, Kind
from inlade.web.services.uploads.questions import (
    Question,
    Reading,
    Topic,
)

MARKS = {",": "The comma is the decimal mark", ".": "The point is the decimal mark"}
ORDERS = {"dmy": "The day comes first", "mdy": "The month comes first"}
_ANY_DATE = ColumnType(Kind.DATE, "date")
_MAY_BE_GROUPED = r"^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*$"
NUMERIC_DAY = re.compile(r"\d{1,2}\W+\d{1,2}\W+\d{4}")
_ROWS_SHOWN, _COLUMNS_SHOWN, _LONGEST_CELL = 4, 8, 60


def is_ambiguous(column_type: ColumnType, spelling: Spelling, cells: pa.Array) -> pa.Array:
    """Find the likes of 1.200 that the rest of the feed does not settle."""
    suspects = pc.if_else(
        pc.match_substring_regex(cells, _MAY_BE_GROUPED), pc.utf8_trim_whitespace(cells), None
    )
    if spelling.decimal and not spelling.doubted:
        suspects = pa.nulls(len(cells), pa.string())
    fitting = (
        cast(suspects, column_type, replace(spelling, decimal=mark, thousands=None, doubted=""))[0]
        for mark in MARKS
    )
    return pc.and_(cast(suspects, column_type, spelling)[0].is_null(), pc.coalesce(*fitting).is_valid())


def sample_cells(rows: StagedVersion, name: str, choose: Callable[[pa.Array], pa.Array]) -> list[str]:
    for batch in rows.batches([name]):
        cells = cell_texts(batch[name])
        if chosen := cells.filter(choose(cells)).unique()[:_ROWS_SHOWN].to_pylist():
            return [cell.strip() for cell in chosen]
    return []


def about_spelling(
    topic: Topic,
    text: str,
    name: str,
    cells: list[str],
    labels: Mapping[str, str],
    read: Callable[[str, str], str],
) -> Question:
    readings = [
        Reading(value, label, [name, "means"], [cut([cell, read(cell, value)]) for cell in cells])
        for value, label in labels.items()
    ]
    return Question(topic, text, readings)


def as_day(cell: str, order: str) -> str:
    match = NUMERIC_DAY.search(cell)
    text = cast(strings([match and match[0]]), _ANY_DATE, Spelling(date_format=order))[0][0].as_py()
    return f"{(day := date.fromisoformat(text)).day} {day:%B %Y}" if text else "no date"


def as_number(cell: str, mark: str) -> str:
    """Say it in words, as any digits could be misread in the same way."""
    digits = re.search(r"(\d+)[.,](\d{3})", cell)
    assert digits is not None
    whole, rest = digits[1], int(digits[2])
    return (
        f"{whole} and {rest} thousandths" if mark in digits[0] else f"{whole} thousand {rest or ''}".strip()
    )


def _rows_of(layout: Layout, batch: pa.RecordBatch) -> list[list[str]]:
    return list(
        map(list, zip(*(cell_texts(batch[name]).to_pylist() for name in layout.columns), strict=True))
    )


def first_rows(layout: Layout, batches: Iterator[pa.RecordBatch]) -> tuple[Sequence[str], list[list[str]]]:
    return layout.headers, _rows_of(layout, next(batches)[:_ROWS_SHOWN])


def telling_rows(layout: Layout, batches: Iterator[pa.RecordBatch]) -> tuple[Sequence[str], list[list[str]]]:
    """Choose the rows that show the most letters in which encodings differ, and put their columns first."""
    rows: list[list[str]] = []
    seen, first = set(map(chr, range(128))), None
    for batch in batches:
        first = _rows_of(layout, batch[:_ROWS_SHOWN]) if first is None else first
        for row in _rows_of(layout, batch):
            if len(rows) < _ROWS_SHOWN and not seen.issuperset(text := "".join(row)):
                seen.update(text)
                rows.append(row)
        if rows or not "".join(layout.headers).isascii():
            break
    table = [list(layout.headers), *(rows or first or ())]
    plain_last = sorted(range(len(table[0])), key=lambda place: all(row[place].isascii() for row in table))
    places = sorted(plain_last[:_COLUMNS_SHOWN])
    headers, *rows = ([row[place] for place in places] for row in table)
    return headers, rows


def cut(cells: Sequence[str]) -> list[str]:
    return [
        cell if len(cell) <= _LONGEST_CELL else f"{cell[:_LONGEST_CELL]}…" for cell in cells[:_COLUMNS_SHOWN]
    ]
