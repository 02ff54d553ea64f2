"""Writes a workbook. A cell is typed only where a spreadsheet keeps its value exactly. None is a formula."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal, InvalidOperation
from tempfile import TemporaryDirectory
from typing import IO, Any

import pyarrow as pa

from inlade.errors import UsageError
from inlade.formats.sheets.cells import EXACT_DIGITS
from inlade.model.frozen import frozen
from inlade.model.plugins import requires_extra
from inlade.model.tables import Kind

_LAST_ROW = 1_048_575  # from 0
_LONGEST_CELL = 32_767
_FIRST_DAY = datetime(1900, 3, 1)  # spreadsheets disagree about earlier days
_LISTS = "Lists"
_MEASURED_ROWS = 200
_NARROWEST, _WIDEST = 9, 50
_FORMATS = {
    Kind.INTEGER: "0",
    Kind.DECIMAL: "General",
    Kind.FLOAT: "General",
    Kind.BOOLEAN: "General",
    Kind.DATE: "yyyy-mm-dd",
    Kind.TIME: "hh:mm:ss",
    Kind.TIMESTAMP: "yyyy-mm-dd hh:mm:ss",
}
_HEADER = {"bold": True, "bg_color": "#E8ECF2", "bottom": 1, "num_format": "@"}
_ASIDE = {"font_color": "#8A93A3", "num_format": "@", "align": "fill"}

_Typed = float | bool | date | time


@frozen
class SheetColumn:
    header: str
    kind: Kind
    scale: int | None = None  # of a decimal
    choices: tuple[str, ...] = ()  # for a drop-down
    is_aside: bool = False  # it is not for people to read


def write_workbook(
    file: IO[bytes], title: str, columns: Sequence[SheetColumn], batches: Iterable[Sequence[pa.Array]]
) -> None:
    """Each batch has an array of text forms for each column."""
    with requires_extra("excel", "Writing a workbook"):
        from xlsxwriter import Workbook
        from xlsxwriter.exceptions import FileCreateError
    with TemporaryDirectory("-inlade") as folder:
        book = Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        try:
            _SheetWriter(book, title, columns).write(batches)
        finally:
            try:
                book.close()
            except FileCreateError as error:
                raise error.args[0] from None


class _SheetWriter:
    def __init__(self, book: Any, title: str, columns: Sequence[SheetColumn]) -> None:
        name = re.sub(r"[][:*?/\\\0-\x1f]", "_", title)[:31].strip("'") or "Sheet"
        self._book, self._columns = book, columns
        is_reserved = name.lower() == "history"  # by Excel
        self._sheet = book.add_worksheet(f"{name}_" if is_reserved else name)
        self._text = book.add_format({"num_format": "@"})
        self._styles = [book.add_format(_style(column)) for column in columns]
        self._widths = [len(column.header) + 4 for column in columns]

    def write(self, batches: Iterable[Sequence[pa.Array]]) -> None:
        sheet, header, row = self._sheet, self._book.add_format(_HEADER), 0
        for place, column in enumerate(self._columns):
            _write_text(sheet, 0, place, column.header, header)
        for batch in batches:
            for cells in zip(*(texts.to_pylist() for texts in batch), strict=True):
                if (row := row + 1) > _LAST_ROW:
                    raise UsageError(f"A sheet holds up to {_LAST_ROW:,} rows. Export fewer, or choose CSV.")
                self._write_row(row, cells)
        for place, column in enumerate(self._columns):
            width = _NARROWEST + 2 if column.is_aside else min(_WIDEST, max(_NARROWEST, self._widths[place]))
            sheet.set_column(place, place, width, self._styles[place])
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, row, len(self._columns) - 1)
        sheet.ignore_errors({"number_stored_as_text": f"A1:XFD{_LAST_ROW + 1}"})
        self._add_drop_downs()

    def _write_row(self, row: int, cells: Sequence[str | None]) -> None:
        sheet = self._sheet
        for place, (column, cell) in enumerate(zip(self._columns, cells, strict=True)):
            if not cell:
                continue
            if row <= _MEASURED_ROWS:
                self._widths[place] = max(self._widths[place], len(cell) + 2)
            if (value := _typed(cell, column.kind)) is not None:
                sheet.write(row, place, value, self._styles[place])
            elif len(cell) > _LONGEST_CELL:
                raise UsageError(
                    f"{column.header} has a value of {len(cell):,} characters, and a cell holds up to "
                    f"{_LONGEST_CELL:,}. Leave that column out, or choose CSV."
                )
            else:
                _write_text(sheet, row, place, cell, self._styles[place] if column.is_aside else self._text)

    def _add_drop_downs(self) -> None:
        """The lists are on a hidden sheet, as one within the rule could hold no comma and few values."""
        from xlsxwriter.utility import xl_range_abs

        listed = [(place, column.choices) for place, column in enumerate(self._columns) if column.choices]
        if not listed:
            return
        name = f"{_LISTS}_" if self._sheet.get_name().lower() == _LISTS.lower() else _LISTS
        lists = self._book.add_worksheet(name)
        lists.hide()
        for row, (place, choices) in enumerate(listed):
            for at, choice in enumerate(choices):
                _write_text(lists, row, at, choice, self._text)
            rule = {
                "validate": "list",
                "source": f"={name}!{xl_range_abs(row, 0, row, len(choices) - 1)}",
                "error_type": "warning",  # the list may have grown since
                "error_message": "This value is not in the list.",
            }
            self._sheet.data_validation(1, place, _LAST_ROW, place, rule)


def _style(column: SheetColumn) -> dict[str, object]:
    if column.is_aside:
        return dict(_ASIDE)
    if column.kind is Kind.DECIMAL and column.scale is not None:
        return {"num_format": f"0.{'0' * min(column.scale, 30)}".rstrip(".")}
    return {"num_format": _FORMATS.get(column.kind, "@")}


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for markup
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], style)
    else:
        sheet.write_string(row, column, text, style)


def _typed(text: str, kind: Kind) -> _Typed | None:
    if kind not in _FORMATS:
        return None
    if kind is Kind.BOOLEAN:
        return {"true": True, "false": False}.get(text)
    with suppress(ValueError, InvalidOperation):
        if kind is Kind.TIME:
            clock = time.fromisoformat(text)
            return None if clock.microsecond or clock.tzinfo or text.startswith("24") else clock
        if kind in (Kind.DATE, Kind.TIMESTAMP):
            moment = datetime.fromisoformat(text)
            is_exact = not (moment.microsecond or moment.tzinfo) and moment >= _FIRST_DAY
            return moment if is_exact and (kind is Kind.TIMESTAMP or moment.time() == time()) else None
        number = Decimal(text)
        digits = "".join(map(str, number.as_tuple().digits)).strip("0")
        is_plain = number.is_finite() and (not number or -5 <= number.adjusted() < EXACT_DIGITS)
        return float(number) if is_plain and len(digits) <= EXACT_DIGITS else None
    return None
