"""Scans the parts of an xlsx or xlsb file for what calamine hides: errors, stale formulas and size."""

import posixpath
import re
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from zipfile import ZipFile

import pyarrow.compute as pc

from inlade.formats.sheets.cells import (
    EXACT_DIGITS,
    NOT_CALCULATED,
    Currencies,
    Fault,
    Merge,
    Number,
    Styles,
    currencies_in,
    padding_styles,
    wanted_styles,
)
from inlade.formats.xml.events import XmlEvents, local_name
from inlade.model import arrays

_CHUNK_BYTES = 2**20

_FILLED_PLACE = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]+)([0-9]+)["'][^>]*(?<!/)><(?!/)""")
_SUSPECT = re.compile(rb"""t=["']e["']|<(?:\w+:)?f[\s>/]|>-?[0-9]{16,}<""")
_PLACE = re.compile(rb"""\br=["']([A-Z]*)([0-9]+)["']""")
_TYPE = re.compile(rb"""\bt=["'](\w+)""")
_STYLE = re.compile(rb"""\bs=["']([0-9]+)""")
_VALUE = re.compile(rb"<(?:\w+:)?v\b[^>/]*>([^<]*)")
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>/]")
_SUM = re.compile(rb">(?:SUM\(|SUBTOTAL\(1?0?9,)\$?([A-Z]+)\$?([0-9]+):\$?\1\$?([0-9]+)\)<")
_TAG = re.compile(rb"<(?:\w+:)?(row|c)\b([^>]*)>")
_CELL_END = re.compile(rb"</(?:\w+:)?c>")
_ROW_END = re.compile(rb".*</(?:\w+:)?row>", re.S)
_PLAIN_PLACE = re.compile(rb'<c r="([A-Z]{1,3})([1-9][0-9]{0,6})"')
# A number of up to 15 characters, one with a point or an exponent, or text.
_PLAIN_CONTENT = (
    rf"<v>(?:[^<]{{0,{EXACT_DIGITS}}}|[^<]*[^<0-9-][^<]*)</v>"
    r'|<is><t(?: xml:space="preserve")?>[^<]*</t></is>'
)

# Record types of the binary format.
_ROW, _SHEET, _MERGE = 0, 156, 176
_FORMAT, _CELL_STYLE, _CELL_STYLES = 44, 47, 617
_VALUES, _ERRORS = range(2, 12), (3, 11)
_ERROR_NAMES = {0: "#NULL!", 7: "#DIV/0!", 15: "#VALUE!", 23: "#REF!", 29: "#NAME?", 36: "#NUM!", 42: "#N/A"}


@dataclass
class SheetScan:
    last_row: int = 0
    width: int = 0
    filled: int = 0
    # By row and column, the values that take the place of calamine's.
    cells: dict[int, dict[int, object]] = field(default_factory=lambda: defaultdict(dict))
    merges: dict[int, list[Merge]] = field(default_factory=lambda: defaultdict(list))
    # By row and column, the digits to which a cell's format pads it with zeros, or PERCENT.
    padding: dict[int, dict[int, int]] = field(default_factory=lambda: defaultdict(dict))
    totals: set[int] = field(default_factory=set)  # rows
    currencies: set[str] = field(default_factory=set)  # of all the workbook's styles
    currency_cells: Currencies = field(default_factory=lambda: defaultdict(dict))

    def note_style(self, row: int, column: int, style: int | str) -> None:
        if isinstance(style, str):
            self.currency_cells[row][column] = style
        else:
            self.padding[row][column] = style


def scan_sheet(
    archive: ZipFile, sheet: str, percent_signs: bool = False, currencies: bool = False
) -> SheetScan:
    names = {name.replace("\\", "/").lower(): name for name in archive.namelist()}

    def related(part: str) -> list[dict[str, str]]:
        folder = posixpath.dirname(part)
        links = _elements(archive, names[_links_part(part)])["Relationship"]
        return [
            link | {"part": posixpath.normpath(posixpath.join("/", folder, link["Target"]))[1:].lower()}
            for link in links
        ]

    book = next(link["part"] for link in related("") if link["Type"].endswith("/officeDocument"))
    links = related(book)
    parts = {link["Id"]: link["part"] for link in links}
    styles = next((names.get(link["part"]) for link in links if link["Type"].endswith("/styles")), None)
    if book.endswith(".bin"):
        ids = dict(_sheet_link(data) for kind, data in _records(archive, names[book]) if kind == _SHEET)
        widths = _binary_padding(archive, styles) if styles else {}
        wanted = wanted_styles(widths, percent_signs, currencies)
        return replace(
            _scan_binary(archive, names[parts[ids[sheet]]], wanted), currencies=currencies_in(widths)
        )
    elements = _elements(archive, names[book])
    link = next(element["id"] for element in elements["sheet"] if element["name"] == sheet)
    is_stale = any(element.get("fullCalcOnLoad") in ("1", "true") for element in elements["calcPr"])
    part = parts[link]
    widths = _xml_padding(archive, styles) if styles else {}
    scan = _scan_xml(archive, names[part], is_stale, wanted_styles(widths, percent_signs, currencies))
    scan.currencies = currencies_in(widths)
    if scan.last_row not in scan.totals:  # Without a last row of sums, one further up may be a record.
        scan.totals.clear()
    if _links_part(part) in names:
        for relation in related(part):
            if relation["Type"].endswith("/table") and relation["part"] in names:
                scan.totals.update(_totals_row(archive, names[relation["part"]]))
    return scan


def _links_part(part: str) -> str:
    folder, name = posixpath.split(part)
    return posixpath.join(folder, "_rels", f"{name}.rels")


def _totals_row(archive: ZipFile, part: str) -> Iterator[int]:
    """A table's last row, if Excel's `Total Row` is switched on for it."""
    for table in _elements(archive, part)["table"]:
        if table.get("totalsRowCount", "0") != "0" and (last := re.search("[0-9]+$", table.get("ref", ""))):
            yield int(last[0])


def _xml_padding(archive: ZipFile, part: str) -> Styles:
    codes: dict[int, str] = {}
    styles: list[int] = []
    parents = [""]

    def start(name: str, attributes: dict[str, str]) -> None:
        parents.append(local_name(name))
        if parents[-2:] == ["numFmts", "numFmt"]:
            codes[int(attributes.get("numFmtId", 0))] = attributes.get("formatCode", "")
        elif parents[-2:] == ["cellXfs", "xf"]:
            styles.append(int(attributes.get("numFmtId", 0)))

    with archive.open(part) as stream:
        list(XmlEvents(stream, part).run(start, lambda _: parents.pop()))
    return padding_styles(codes, styles)


def _binary_padding(archive: ZipFile, part: str) -> Styles:
    codes: dict[int, str] = {}
    styles: list[int] = []
    for kind, data in _records(archive, part):
        if kind == _FORMAT:
            codes[int.from_bytes(data[:2], "little")] = data[6:].decode("utf-16-le", "replace")
        elif kind == _CELL_STYLES:
            styles.clear()  # those before were named styles, which cells do not refer to
        elif kind == _CELL_STYLE:
            styles.append(int.from_bytes(data[2:4], "little"))
    return padding_styles(codes, styles)


def _elements(archive: ZipFile, part: str) -> dict[str, list[dict[str, str]]]:
    elements: dict[str, list[dict[str, str]]] = defaultdict(list)

    def start(name: str, attributes: dict[str, str]) -> None:
        elements[local_name(name)].append({local_name(key): value for key, value in attributes.items()})

    with archive.open(part) as stream:
        list(XmlEvents(stream, part).run(start))
    return elements


def _scan_xml(archive: ZipFile, part: str, is_stale: bool, widths: Styles) -> SheetScan:
    """Scan with regular expressions: an XML parser would take several times as long as calamine."""
    scan, rest, row = SheetScan(), b"", 0
    padding = re.compile(rb"""s=["'](?:%b)["']""" % b"|".join(b"%d" % style for style in widths))
    with archive.open(part) as stream:
        while chunk := stream.read(max(_CHUNK_BYTES, len(rest))):
            whole = _ROW_END.match(text := rest + chunk)
            text, rest = (whole[0], text[whole.end() :]) if whole else (b"", text)
            has_padding = widths and (0 in widths or padding.search(text))
            if not has_padding and (last := _scan_plain(text, scan)):
                row = last
                continue
            places = [] if has_padding else _FILLED_PLACE.findall(text)
            if places and len(places) == len(_CELL_END.findall(text)) and not _SUSPECT.search(text):
                row = int(places[-1][1])
                scan.last_row = max(scan.last_row, *map(int, {number for _, number in places}))
                scan.width = max(scan.width, *map(_column_number, {letters for letters, _ in places}))
                scan.filled += len(places)
            else:
                row = _scan_cells(text, row, is_stale, widths, scan)
    return scan


def _scan_plain(text: bytes, scan: SheetScan) -> int | None:
    """Scan rows in one pass, if they are as Excel writes plain values. Returns the last that is filled."""
    start = max(0, text.find(b"<row"))
    last = _PLAIN_PLACE.match(text, max(0, text.rfind(b"<c ", 0, max(0, text.rfind(b"</c>")))))
    if not last or _TAG.search(text, 0, start):
        return None
    row, width = int(last[2]), max(scan.width, _column_number(last[1]))
    place = _at_most(_column_letters(width), "A", "Z") + _at_most(str(row), "0", "9")
    cell = rf'<c r="{place}"(?: s="[0-9]+"| t="(?:s|n|b|d|str|inlineStr)")*>(?:{_PLAIN_CONTENT})</c>'
    rows = rf"\A(?:{cell}|<c [^<>]*/>|</?row(?: [^<>]*)?>|\s)*\z"
    if not pc.match_substring_regex(arrays.one_binary(text[start:]), pattern=rows)[0].as_py():
        return None
    scan.last_row, scan.width = max(scan.last_row, row), width
    scan.filled += text.count(b"</c>", start)
    return row


def _at_most(most: str, lowest: str, highest: str) -> str:
    """A pattern for the numerals up to `most`, whose digits go from `lowest` to `highest`."""
    digit = f"[{lowest}-{highest}]"
    lower = [
        f"{most[:at]}[{lowest}-{chr(ord(own) - 1)}]{digit * (len(most) - at - 1)}"
        for at, own in enumerate(most)
        if own > lowest
    ]
    return f"(?:{'|'.join([most, *lower, *(digit * length for length in range(1, len(most)))])})"


def _column_letters(number: int) -> str:
    return _column_letters((number - 1) // 26) + chr(ord("A") + (number - 1) % 26) if number else ""


def _scan_cells(text: bytes, row: int, is_stale: bool, widths: Styles, scan: SheetScan) -> int:
    """Scan cell by cell, and return the last row. A row or cell with no address follows the one before."""
    column = 0
    sums: set[int] = set()
    labels: Counter[int] = Counter()  # by row, the cells that are no calculated numbers
    for tag in _TAG.finditer(text):
        place = _PLACE.search(tag[2])
        if tag[1] == b"row":
            row, column = int(place[2]) if place else row + 1, 0
            continue
        row, column = (int(place[2]), _column_number(place[1])) if place else (row, column + 1)
        end = None if tag[2].endswith(b"/") else _CELL_END.search(text, tag.end())
        if not end or not (content := text[tag.end() : end.start()]).strip():
            continue
        scan.last_row, scan.width = max(scan.last_row, row), max(scan.width, column)
        scan.filled += 1
        kind, value = _TYPE.search(tag[2]), _VALUE.search(content)
        has_formula = bool(_FORMULA.search(content))
        added = _SUM.search(content) if has_formula else None
        if added and _column_number(added[1]) == column and int(added[2]) <= int(added[3]) < row:
            sums.add(row)
        elif not has_formula or (kind and kind[1] != b"n"):
            labels[row] += 1
        if replacement := _replacement(
            kind[1] if kind else b"n", value[1] if value else b"", has_formula, is_stale
        ):
            scan.cells[row][column - 1] = replacement
        if widths and (width := widths.get(int(style[1]) if (style := _STYLE.search(tag[2])) else 0)):
            scan.note_style(row, column - 1, width)
    # A totals row has at most a label beside its sums. A kit priced as the sum of its parts has more.
    scan.totals.update(number for number in sums if labels[number] <= 1)
    return row


def _replacement(kind: bytes, value: bytes, has_formula: bool, is_stale: bool) -> str | None:
    if kind == b"e":
        return Fault(value.decode(errors="replace") or "#ERROR")
    # Libraries that write formulas store no result, or a zero and a note to calculate on opening.
    if has_formula and ((not value and kind not in (b"str", b"inlineStr")) or (is_stale and value == b"0")):
        return NOT_CALCULATED
    is_long_integer = kind == b"n" and len(value) > EXACT_DIGITS and value.lstrip(b"-").isdigit()
    return Number(value.decode()) if is_long_integer else None


@lru_cache(2**14)
def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters[:8])))


def _scan_binary(archive: ZipFile, part: str, widths: Styles) -> SheetScan:
    scan, row = SheetScan(), 0
    for kind, data in _records(archive, part):
        if kind == _ROW:
            row = int.from_bytes(data[:4], "little") + 1
        elif kind in _VALUES:
            column = int.from_bytes(data[:4], "little")
            scan.last_row, scan.width = max(scan.last_row, row), max(scan.width, column + 1)
            scan.filled += 1
            if kind in _ERRORS:
                scan.cells[row][column] = Fault(_ERROR_NAMES.get(data[8], "#ERROR"))
            elif width := widths.get(int.from_bytes(data[4:7], "little")):
                scan.note_style(row, column, width)
        elif kind == _MERGE:
            top, bottom, left, right = struct.unpack_from("<4I", data)
            scan.merges[top + 1].append(Merge(left, bottom - top + 1, right - left + 1))
    return scan


def _records(archive: ZipFile, part: str) -> Iterator[tuple[int, bytes]]:
    """The records of an xlsb part. Each starts with its type and length, in seven bits a byte."""
    data, at = archive.read(part), 0
    while at < len(data):
        numbers = []
        for _ in range(2):
            number = shift = 0
            while data[at] & 128 and shift < 21:
                number, shift, at = number | (data[at] & 127) << shift, shift + 7, at + 1
            numbers.append(number | data[at] << shift)
            at += 1
        kind, size = numbers
        yield kind, data[at : at + size]
        at += size


def _sheet_link(data: bytes) -> tuple[str, str]:
    end = 12 + 2 * int.from_bytes(data[8:12], "little")
    return data[end + 4 :].decode("utf-16-le"), data[12:end].decode("utf-16-le")
