"""Saves an import's rejects in the conventions of their feed, so that they load with the same values."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from inlade.formats.batches import REASON
from inlade.formats.rejects import DELIMITERS, cell_texts, write_rejects
from inlade.mapping.binding import Input
from inlade.mapping.casts.held import are_numbers
from inlade.mapping.casts.numbers import decimal_mark
from inlade.mapping.casts.spelling import Spelling
from inlade.mapping.inputs import is_text, spelling_of
from inlade.model.conventions import Convention, note_of, parse_note, stated_conventions, with_conventions
from inlade.model.feeds import CELLS, FILE, Held, Layout, ReadOptions
from inlade.model.tables import Kind

_NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)
_THREE_PLACES = r"\.\d{3}(?:\D|$)"
_FORMULA_AFTER_SPLIT = r"""[,;\r\n][\s"]*[=+\-@]"""

Rejected = Callable[[], Iterator[pa.RecordBatch]]


@dataclass(frozen=True)
class ColumnSpelling:
    """How a column of the feed writes its dates or numbers, as the whole feed has settled it."""

    column: str
    is_number: bool
    stated: str | None  # the decimal mark, where the import states it
    order: str | None
    decimal: str | None
    doubted: str
    typed: bool


def column_spellings(spellings: Mapping[Input, Spelling], read: ReadOptions) -> list[ColumnSpelling]:
    return [
        ColumnSpelling(
            value.rule.source,
            value.column.type.kind in _NUMBERS,
            decimal_mark(spelling_of(value.rule, read)),
            spelling.order,
            spelling.decimal,
            spelling.doubted,
            spelling.typed,
        )
        for value, spelling in spellings.items()
        if value.rule.source is not None
    ]


def stored_spellings(spellings: Sequence[ColumnSpelling]) -> str:
    return json.dumps([asdict(spelling) for spelling in spellings if spelling.is_number or spelling.order])


def merged_spellings(stored: Iterable[str]) -> list[ColumnSpelling]:
    """For the rejects of several feeds in one file. What they disagree on is left in doubt."""
    by_column: dict[str, list[ColumnSpelling]] = {}
    for fields in (fields for text in stored for fields in json.loads(text)):
        by_column.setdefault(fields["column"], []).append(ColumnSpelling(**fields))
    merged = []
    for spellings in by_column.values():
        orders = {spelling.order for spelling in spellings if spelling.order}
        marks = {spelling.decimal for spelling in spellings if spelling.decimal}
        doubted = ",." if len(marks) > 1 else "".join(spelling.doubted for spelling in spellings)
        order, decimal = (found.pop() if len(found) == 1 else None for found in (orders, marks))
        merged.append(replace(spellings[-1], order=order, decimal=decimal, doubted=doubted))
    return merged


def save_rejects(
    path: Path, rejected: Rejected, layout: Layout, read: ReadOptions, spellings: Sequence[ColumnSpelling]
) -> None:
    """There are no `spellings` if no row was mapped."""
    read = with_conventions(read, layout)
    conventions = [*stated_conventions(read), *([] if spellings else parse_note(layout.read_as))]
    with_commas: dict[str, ColumnSpelling] = {}
    with_points: dict[str, ColumnSpelling] = {}
    for spelling in spellings:
        column, stated = spelling.column, spelling.stated
        if spelling.order:
            conventions.append(Convention("order", spelling.order, column))
        if not spelling.is_number:
            continue
        if (stated or spelling.decimal) == ",":
            with_commas[column] = spelling
        if stated:
            continue
        if spelling.decimal == "," or spelling.doubted or column not in layout.columns:
            conventions += _marks(column, spelling.decimal, spelling.doubted)
        else:
            with_points[column] = spelling
    conventions += _needed_points(rejected, with_points)
    delimiter = layout.delimiter
    if delimiter is None or not _is_safe(delimiter, rejected, layout):
        delimiter = ";" if with_commas else ","  # as a spreadsheet that has such numbers expects
    batches = (_with_commas(batch, with_commas, layout) for batch in rejected())
    has_mark = layout.byte_order_mark or bool(read.encoding)
    write_rejects(path, layout, batches, delimiter, has_mark, note_of(conventions))


def _is_safe(delimiter: str, rejected: Rejected, layout: Layout) -> bool:
    """A spreadsheet splits a .csv at commas or semicolons, and then heeds no quote that follows a tab."""
    if delimiter in (",", ";") or delimiter not in DELIMITERS:
        return delimiter in DELIMITERS
    return not re.search(_FORMULA_AFTER_SPLIT, " ".join(layout.headers)) and not any(
        pc.match_substring_regex(cell_texts(cells), _FORMULA_AFTER_SPLIT).true_count
        for batch in rejected()
        for cells in (*batch.select([FILE, REASON, *layout.columns]).columns, batch[CELLS].flatten())
    )


def _marks(column: str, decimal: str | None, doubted: str) -> list[Convention]:
    values = {"decimal": decimal, "ambiguous": "".join(sorted(set(doubted)))}
    return [Convention(name, value, column) for name, value in values.items() if value]


def _needed_points(rejected: Rejected, spellings: Mapping[str, ColumnSpelling]) -> list[Convention]:
    """A number such as 2.50 reads the same alone, so most rejects files need no note."""
    needed: dict[str, list[Convention]] = {}
    for batch in rejected() if spellings else ():
        for column, spelling in spellings.items():
            if column not in needed and not pa.types.is_integer(batch[column].type):
                pattern = f",|{_THREE_PLACES}" if spelling.decimal else _THREE_PLACES
                if pc.match_substring_regex(cell_texts(batch[column]), pattern).true_count:
                    needed[column] = _marks(column, ".", "" if spelling.decimal else ",")
    return [convention for column in spellings for convention in needed.get(column, ())]


def _with_commas(
    batch: pa.RecordBatch, spellings: Mapping[str, ColumnSpelling], layout: Layout
) -> pa.RecordBatch:
    """Typed numbers become text here, and must load again as the text of their column does."""
    for column, spelling in spellings.items():
        if column not in layout.columns:  # a hook has made it
            continue
        held = layout.held_in(column)
        if spelling.typed or not is_text(batch[column].type):
            held = Held.NUMBER
        if Held.NUMBER in held:
            cells = cell_texts(batch[column])
            cells = pc.if_else(are_numbers(cells, held), pc.replace_substring(cells, ".", ","), cells)
            batch = batch.set_column(batch.schema.get_field_index(column), column, cells)
    return batch
