"""Writes a number cell's currency beside it, in the columns where the bare number would mislead."""

import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Context, Decimal

import pyarrow as pa
import pyarrow.compute as pc

from inlade.formats.sheets.cells import EXACT_DIGITS, Currencies, Sheet
from inlade.model import arrays
from inlade.model.conventions import READ_AS, parse_note
from inlade.model.currencies import currency_of, is_also_unit
from inlade.model.feeds import LOOKS_GROUPED, CellTypes

Chunks = Sequence[tuple[pa.Array, dict[int, pa.Array]]]  # row numbers, and their cells by column

_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")


def write_currencies(
    sheet: Sheet, headers: Sequence[str], chunks: Chunks, held: dict[int, CellTypes]
) -> None:
    """A column that shows one currency stays as it is, and a workbook with one is not scanned again."""
    if not sheet.currencies:
        return
    numeric = [at for at, types in held.items() if CellTypes.NUMBER in types]
    shown = {at: _in_texts(chunks, at) if CellTypes.TEXT in held[at] else set() for at in numeric}
    noted = _noted(headers)
    for at in shown.keys() & noted.keys():
        shown[at].add(noted[at])
    if all(len({*sheet.currencies, *others}) < 2 for others in shown.values()):
        return
    formats = _by_column(sheet.currency_cells(), sheet)
    for at, others in shown.items():
        in_rows = (
            {formats[at].get(row) for rows, _ in chunks for row in rows.to_pylist()} if formats[at] else ()
        )
        if in_rows and len({*in_rows, *others} - {None}) > 1:
            held[at] |= CellTypes.CURRENCY
            for rows, columns in chunks:
                if at in columns:
                    cells = zip(rows.to_pylist(), columns[at].to_pylist(), strict=True)
                    columns[at] = arrays.strings(
                        _with_currency(text, formats[at].get(row), held[at]) for row, text in cells
                    )


def _in_texts(chunks: Chunks, column: int) -> set[str]:
    signs: set[str] = set()
    for _, columns in chunks:
        if column in columns:
            amounts = columns[column].filter(pc.match_substring_regex(columns[column], "[0-9]"))
            signs.update(pc.replace_substring_regex(amounts, r"[-+0-9.,'()\s\pZ]", "").unique().to_pylist())
    return set(filter(None, (currency_of(sign) for sign in signs if not is_also_unit(sign))))


def _noted(headers: Sequence[str]) -> dict[int, str]:
    """Return the currency that a rejects file notes for each column."""
    notes = (header.strip().partition(" ") for header in headers)
    terms = [term for name, _, note in notes if name.lower() == READ_AS for term in parse_note(note)]
    return {
        at: term.value
        for term in terms
        for at, header in enumerate(headers)
        if term.name == "currency" and (term.column is None or term.column.lower() == header.strip().lower())
    }


def _by_column(cells: Currencies, sheet: Sheet) -> defaultdict[int, dict[int, str]]:
    columns: defaultdict[int, dict[int, str]] = defaultdict(dict)
    for row, currencies in cells.items():
        for column, currency in currencies.items():
            columns[column][row] = currency
    for row, merges in sheet.merges.items():
        for merge in merges:
            if shown := columns[merge.column].get(row):
                columns[merge.column] |= dict.fromkeys(range(row, row + min(merge.height, 2**20)), shown)
    return columns


def _with_currency(text: str, currency: str | None, held: CellTypes) -> str:
    if currency is None or not _NUMBER.fullmatch(text):
        return text
    if "." in text and not LOOKS_GROUPED.match(text):
        shown = Context(EXACT_DIGITS)
        text = f"{shown.normalize(Decimal(text)):f}"
    # A fourth place tells the number 1.125 from grouped text, unless the cell may itself be such text.
    is_padded = LOOKS_GROUPED.match(text) and CellTypes.GROUPED not in held
    return f"{text}0 {currency}" if is_padded else f"{text} {currency}"
