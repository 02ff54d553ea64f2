"""Reads OpenDocument spreadsheets. Calamine would lose their errors, merges and tabs."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any
from zipfile import ZipFile

from inlade.errors import FeedError
from inlade.formats.batches import DAMAGE, MAX_ROW_BYTES
from inlade.formats.sheets.cells import (
    NOT_CALCULATED,
    Currencies,
    Fault,
    Merge,
    Number,
    Sheet,
    check_extent,
    padded,
    percentage,
)
from inlade.formats.xml.events import XmlEvents, local_name
from inlade.model.currencies import currency_of

_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")
_CELLS = ("table-cell", "covered-table-cell")
_ASIDES = ("annotation", "frame", "custom-shape", "shapes", "ruby-text")  # their text is no part of the cell
_SPACES = {"s": " ", "tab": "\t", "line-break": "\n"}

_local = lru_cache(2**10)(local_name)


class OdsBook:
    def __init__(self, archive: ZipFile, name: str, percent_signs: bool) -> None:
        self._archive, self._name, self._percent_signs = archive, name, percent_signs
        self.sheets: dict[str, bool] = {}
        hidden, style = set(), ""

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal style
            if (tag := _local(tag)) in ("style", "table-properties", "table"):
                properties = {_local(key): value for key, value in attributes.items()}
                if tag == "style":
                    style = properties.get("name", "")
                elif tag == "table":
                    self.sheets[properties.get("name", "")] = properties.get("style-name") not in hidden
                elif properties.get("display") == "false":
                    hidden.add(style)

        list(self._parsed(start))

    def sheet(self, name: str) -> Sheet:
        table = _Table(name, f"{self._name}[{name}]", self._percent_signs)

        def rows() -> Iterator[tuple[int, list[Any]]]:
            for _ in self._parsed(table.start, table.end, table.text):
                ready, table.ready = table.ready, []
                for first, count, cells in ready:
                    yield from ((number, list(cells)) for number in range(first, first + count))

        return Sheet(
            rows(), table.merges, currencies=table.currencies, currency_cells=lambda: table.currency_cells
        )

    def _parsed(self, *handlers: Any) -> Iterator[None]:
        try:
            with self._archive.open("content.xml") as stream:
                yield from XmlEvents(stream, f"{self._name} (content.xml)").run(*handlers)
        except (*DAMAGE, KeyError) as error:
            raise FeedError(
                f"{self._name} cannot be read as a workbook ({error}). Check that it was copied in full and "
                "has no password."
            ) from error


class _Table:
    """Collects the rows of one sheet from the XML events of the whole workbook."""

    def __init__(self, name: str, where: str, percent_signs: bool) -> None:
        self.ready: list[tuple[int, int, list[Any]]] = []  # the first row's number, how many, and their cells
        self.merges: dict[int, list[Merge]] = defaultdict(list)
        self.currencies: set[str] = set()
        self.currency_cells: Currencies = {}
        self._row_currencies: dict[int, str] = {}
        self._name, self._where, self._percent_signs = name, where, percent_signs
        self._is_inside = self._is_in_paragraph = False
        self._asides = self._paragraphs = self._filled = self._width = 0
        self._row, self._repeats, self._column = 1, 1, 0
        self._cells: list[Any] = []
        self._cell: dict[str, str] = {}
        self._texts: list[str] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = _local(tag)
        if self._asides or tag in _ASIDES:
            self._asides += 1
            return
        if not self._is_inside and tag != "table":
            return
        properties = {_local(key): value for key, value in attributes.items() if "calcext" not in key}
        if tag == "table":
            self._is_inside = properties.get("name", "") == self._name
        elif tag == "table-row":
            self._cells, self._column, self._repeats = [], 0, self._count(properties, "number-rows-repeated")
        elif tag in _CELLS:
            self._cell, self._texts, self._paragraphs = properties, [], 0
            if any("calcext" in key and value == "error" for key, value in attributes.items()):
                properties["value-type"] = "error"
        elif tag in ("p", "h"):
            self._texts += ["\n"] * bool(self._paragraphs)
            self._is_in_paragraph, self._paragraphs = True, self._paragraphs + 1
        elif tag in _SPACES:
            self.text(_SPACES[tag] * min(self._count(properties, "c"), 2**15))

    def text(self, text: str) -> None:
        if self._is_in_paragraph and not self._asides:
            self._texts.append(text)

    def end(self, tag: str) -> None:
        tag = _local(tag)
        if self._asides:
            self._asides -= 1
        elif not self._is_inside:
            return
        elif tag in ("p", "h"):
            self._is_in_paragraph = False
        elif tag in _CELLS:
            self._end_cell(is_covered=tag != _CELLS[0])
        elif tag == "table-row":
            self.ready += [(self._row, self._repeats, self._cells)] if self._cells else []
            if shown := self._row_currencies:
                self.currency_cells |= dict.fromkeys(range(self._row, self._row + self._repeats), shown)
                self._row_currencies = {}
            self._row += self._repeats
        elif tag == "table":
            self._is_inside = False

    def _end_cell(self, is_covered: bool) -> None:
        cell, text = self._cell, "".join(self._texts)
        count = self._count(cell, "number-columns-repeated")
        try:
            value = "" if is_covered else _value(cell, text, bool(self._paragraphs))
            if self._percent_signs and cell.get("value-type") == "percentage":
                value = percentage(value)
        except (ArithmeticError, ValueError, KeyError):
            value = Fault(f"a {cell.get('value-type')} that cannot be read")
        if value != "":
            self._filled += 1  # repeats do not count, or a tiny file could pass for a full sheet
            self._width = max(self._width, self._column + count)
            check_extent(self._row + self._repeats - 1, self._width, self._filled, self._where)
            if len(text) * count * self._repeats > MAX_ROW_BYTES:
                raise FeedError(
                    f"{self._where}, row {self._row}: a cell is past {MAX_ROW_BYTES // 2**20} MB."
                )
            self._cells += [""] * (self._column - len(self._cells)) + [value] * count
            if currency := currency_of(cell["currency"]) if "currency" in cell else None:
                self.currencies.add(currency)
                self._row_currencies |= dict.fromkeys(range(self._column, self._column + count), currency)
        height, width = self._count(cell, "number-rows-spanned"), self._count(cell, "number-columns-spanned")
        if height * width > 1:
            self.merges[self._row].append(Merge(self._column, height, width))
        self._column += count

    def _count(self, attributes: dict[str, str], name: str) -> int:
        return max(1, int(attributes[name][:18])) if name in attributes else 1


def _value(cell: dict[str, str], text: str, has_paragraph: bool) -> Any:
    match cell.get("value-type"):
        case "float" | "percentage" | "currency":
            written = cell["value"]
            if written.isdigit() and text == written.zfill(len(text)):  # the text is what the format shows
                return padded(Number(written), len(text))
            return Number(written) if written.lstrip("-").isdigit() else float(written)
        case "date":
            written = cell["date-value"]
            return datetime.fromisoformat(written) if "T" in written else date.fromisoformat(written)
        case "time":
            return _duration(cell["time-value"])
        case "boolean":
            return cell["boolean-value"] in ("true", "1")
        case "error":
            return Fault(text or "#ERROR")
        case None if "formula" in cell and not has_paragraph and "string-value" not in cell:
            return NOT_CALCULATED  # where the result is '', LibreOffice writes an empty paragraph
    return cell.get("string-value") or text


def _duration(written: str) -> timedelta:
    if (match := _DURATION.fullmatch(written)) is None:
        raise ValueError(written)
    days, hours, minutes, seconds = (Decimal(part or 0) for part in match.groups()[1:])
    span = timedelta(microseconds=int((((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 10**6))
    return -span if match[1] else span
