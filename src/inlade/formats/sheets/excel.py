"""Reads xlsx, xlsb and xls with calamine, and restores the errors and padding that it drops silently."""

import io
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime, time
from functools import cache
from itertools import chain, islice
from typing import IO, Any
from zipfile import ZipFile

from inlade.errors import FeedError, InladeError
from inlade.formats.sheets.cells import (
    MAX_CELLS,
    PERCENT,
    Currencies,
    Fault,
    Merge,
    Sheet,
    Styles,
    check_extent,
    currencies_in,
    padded,
    padding_styles,
    percentage,
    wanted_styles,
)
from inlade.formats.sheets.parts import SheetScan, scan_sheet
from inlade.model.plugins import requires_extra

with requires_extra("excel", "Reading a workbook"):
    import fastexcel
    from olefile import OleFileIO
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

_ERROR = re.compile(r"'Error\((\w+)\)'")
_ERROR_NAMES = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?"}
_BEFORE_FALSE_LEAP_DAY = date(1900, 2, 28)
_FALSE_LEAP_DAY = 60  # Excel counts a 29 February 1900
_CHUNK_CELLS = 2**12

# Record types of xls.
_END, _PASSWORD, _SHEET, _NUMBERS = 0x0A, 0x2F, 0x85, 0xBD
_FORMAT, _CELL_STYLE = 0x41E, 0xE0
_CELLS = frozenset((0x06, 0xD6, 0xFD, 0x203, 0x204, 0x205, 0x27E, _NUMBERS))

_TWO_NUMBERS = struct.Struct("<HH")


class ExcelBook:
    def __init__(self, stream: IO[bytes], archive: ZipFile | None, name: str, percent_signs: bool) -> None:
        self._archive, self._name, self._percent_signs = archive, name, percent_signs
        stream.seek(0)
        self._content = stream.read()
        with _reading(name):
            self._xls_scans = [] if archive else _scan_xls(self._content, name, percent_signs)
            stream.seek(0)
            self._book = CalamineWorkbook.from_filelike(stream)
        self.sheets = {
            sheet.name: sheet.visible == SheetVisibleEnum.Visible
            for sheet in self._book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet
        }

    def sheet(self, name: str) -> Sheet:
        where = f"{self._name}[{name}]"
        with _reading(where):
            if self._archive:
                scan = scan_sheet(self._archive, name, self._percent_signs)
            else:
                scan = self._xls_scans[self._book.sheet_names.index(name)]
            check_extent(scan.last_row, scan.width, scan.filled, where)
            if not self._archive:
                scan = replace(self._errors(name), padding=scan.padding, currencies=scan.currencies)
            sheet = self._book.get_sheet_by_name(name)
            for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
                scan.merges[top + 1].append(Merge(left, bottom - top + 1, right - left + 1))
        rows, totals = self._rows(name, sheet, scan), frozenset(scan.totals)
        return Sheet(rows, scan.merges, totals, scan.currencies, lambda: self._currency_cells(name))

    def _currency_cells(self, name: str) -> Currencies:
        with _reading(f"{self._name}[{name}]"):
            if self._archive:
                return scan_sheet(self._archive, name, currencies=True).currency_cells
            scans = _scan_xls(self._content, self._name, percent_signs=False, currencies=True)
            return scans[self._book.sheet_names.index(name)].currency_cells

    def _rows(self, name: str, sheet: Any, scan: SheetScan) -> Iterator[tuple[int, list[Any]]]:
        """Calamine's rows start at the sheet's first, and their cells at its first filled column."""
        # Reading the sheet as durations is the only way to get a date cell's serial number.
        durations = cache(lambda: self._loaded_as(name, "duration").to_arrow())
        number = 0
        with _reading(f"{self._name}[{name}]"):
            unread, margin = (iter(sheet.iter_rows()), sheet.start[1]) if sheet.start else (iter(()), 0)
            while chunk := list(islice(unread, _CHUNK_CELLS // max(1, scan.width) + 1)):
                rows = dict(
                    enumerate([[""] * margin + cells for cells in chunk] if margin else chunk, number + 1)
                )
                number += len(chunk)
                for row, cells in rows.items() if _may_be_misread(chunk) else ():
                    _mark_misread_dates(row, cells, durations)
                for row in rows.keys() & scan.padding.keys():
                    _pad(rows[row], scan.padding.pop(row))
                for row in rows.keys() & scan.cells.keys():
                    _with_replacements(rows[row], scan.cells[row])
                yield from rows.items()
        for later in sorted(row for row in scan.cells if row > number):
            yield later, _with_replacements([], scan.cells[later])

    def _errors(self, name: str) -> SheetScan:
        scan = SheetScan()
        errors = self._loaded_as(name, "string").to_arrow_with_errors()[1]
        if errors:
            left = (self._book.get_sheet_by_name(name).start or (0, 0))[1]
            for error in errors.errors:
                if kind := _ERROR.search(error.detail):
                    row, column = error.position
                    text = _ERROR_NAMES.get(kind[1], f"#{kind[1].upper()}!")
                    scan.cells[row + 1][left + column] = Fault(text)
        return scan

    def _loaded_as(self, name: str, kind: Any) -> Any:
        return fastexcel.read_excel(self._content).load_sheet(name, header_row=None, skip_rows=0, dtypes=kind)


def _pad(cells: list[Any], widths: dict[int, int]) -> None:
    for column, width in widths.items():
        if column < len(cells):
            cells[column] = percentage(cells[column]) if width == PERCENT else padded(cells[column], width)


def _may_be_misread(rows: list[list[Any]]) -> bool:
    kinds = set(map(type, chain.from_iterable(rows)))
    years = (cell.year for cell in chain.from_iterable(rows) if isinstance(cell, date))
    return time in kinds or (not kinds.isdisjoint((date, datetime)) and _BEFORE_FALSE_LEAP_DAY.year in years)


def _mark_misread_dates(row: int, cells: list[Any], durations: Callable[[], Any]) -> None:
    """Calamine reads a day before 1900 as midnight, and 1900-02-29 as the 28th."""
    for column, cell in enumerate(cells):
        day = cell.date() if isinstance(cell, datetime) else cell
        if isinstance(cell, time) or day == _BEFORE_FALSE_LEAP_DAY:
            span = durations()[column - len(cells) + durations().num_columns][row - 1].as_py()
            if span and span.days < 0:
                cells[column] = Fault("a date before 1900, or a negative time")
            elif span and span.days == _FALSE_LEAP_DAY:
                cells[column] = Fault("1900-02-29")


def _with_replacements(cells: list[Any], replacements: dict[int, object] | None) -> list[Any]:
    for column, value in replacements.items() if replacements else ():
        cells += [""] * (column + 1 - len(cells))
        cells[column] = value
    return cells


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (InladeError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # a panic in the library is no Exception
        raise FeedError(
            f"{name} cannot be read as a workbook ({type(error).__name__}: {error}). Check that it was "
            "copied in full and has no password, or save it again as .xlsx."
        ) from error


def _scan_xls(content: bytes, name: str, percent_signs: bool, currencies: bool = False) -> list[SheetScan]:
    """Measure all sheets of an xls file, in order, including charts and macros.

    Calamine builds them all at once, however large, so the limit applies to their sum.
    """
    with OleFileIO(io.BytesIO(content)) as container:
        data = container.openstream("Workbook" if container.exists("Workbook") else "Book").read()
    styles = _xls_padding(data)
    sheets, cells, widths = [], 0, wanted_styles(styles, percent_signs, currencies)
    for kind, at, _ in _xls_records(data, 0):
        if kind == _PASSWORD:
            raise ValueError("it is encrypted")
        if kind == _SHEET:
            sheets.append(scan := _scan_xls_sheet(data, int.from_bytes(data[at : at + 4], "little"), widths))
            scan.currencies = currencies_in(styles)
            if (cells := cells + scan.last_row * scan.width) > MAX_CELLS:
                raise FeedError(
                    f"The sheets of {name} together span more than {MAX_CELLS:,} cells, which is the limit. "
                    "Delete the stray cells, or save it as .xlsx."
                )
    return sheets


def _xls_padding(data: bytes) -> Styles:
    codes: dict[int, str] = {}
    styles: list[int] = []
    is_unicode = data[4:6] == b"\x00\x06"  # from Excel 97 on, a text has a longer count and a flag
    for kind, at, size in _xls_records(data, 0):
        if kind == _FORMAT:
            encoding = "utf-16-le" if is_unicode and data[at + 4] & 1 else "latin-1"
            code = data[at + (5 if is_unicode else 3) : at + size].decode(encoding, "replace")
            codes[int.from_bytes(data[at : at + 2], "little")] = code
        elif kind == _CELL_STYLE:
            styles.append(_TWO_NUMBERS.unpack_from(data, at)[1])
    return padding_styles(codes, styles)


def _scan_xls_sheet(data: bytes, start: int, widths: Styles) -> SheetScan:
    scan = SheetScan()
    for kind, at, size in _xls_records(data, start):
        if kind in _CELLS:
            row, column = _TWO_NUMBERS.unpack_from(data, at)
            count = (size - 6) // 6 if kind == _NUMBERS else 1
            scan.last_row, scan.width = max(scan.last_row, row + 1), max(scan.width, column + count)
            scan.filled += count
            for step in range(count if widths else 0):
                style = at + 4 + 6 * step
                if width := widths.get(int.from_bytes(data[style : style + 2], "little")):
                    scan.note_style(row + 1, column + step, width)
    return scan


def _xls_records(data: bytes, at: int) -> Iterator[tuple[int, int, int]]:
    """Each record's type, and the offset and length of its content, up to the next end mark."""
    while at + 4 <= len(data):
        kind, size = _TWO_NUMBERS.unpack_from(data, at)
        if kind == _END:
            return
        yield kind, at + 4, size
        at += 4 + size
