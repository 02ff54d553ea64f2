import io
import re
import struct
import warnings
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
import xlsxwriter
from formats.contract import ROWS, ReaderContract
from formats.reading import read
from support.workbooks import edited, ods, xlsx

from inlade.errors import FeedError, UsageError
from inlade.model.feeds import FILE, LINE

SHEET = "xl/worksheets/sheet1.xml"


def by_xlsxwriter(rows, **options):
    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True, **options}) as book:
        sheet = book.add_worksheet("Sheet")
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return content.getvalue()


class TestXlsx(ReaderContract):
    format, extension, sheet = "xlsx", ".xlsx", "[Sheet]"

    def encode(self, headers, rows):
        return by_xlsxwriter([headers, *rows])


class TestOds(ReaderContract):
    format, extension, sheet = "ods", ".ods", "[Sheet]"
    rows = [tuple(cell.replace("\0", "") for cell in row) for row in ROWS]  # noqa: RUF012

    def encode(self, headers, rows):
        return ods([headers, *rows])


def column(write, *values):
    return read(write("book.xlsx", xlsx([("k", "v"), *enumerate(values)])))["v"]


def test_typed_cells_are_exact_text(write):
    cells = {
        7310: "7310",
        19.9: "19.9",
        -0.000000731: "-0.000000731",
        1.5e20: "1.5e+20",
        True: "true",
        date(2027, 5, 1): "2027-05-01",
        datetime(2027, 5, 1, 13, 5, 0, 250_000): "2027-05-01 13:05:00.25",
        time(13, 5): "13:05:00",
        timedelta(hours=30, seconds=5): "30:00:05",
    }
    assert column(write, *cells) == list(cells.values())


def test_a_long_number_keeps_the_digits_that_the_file_has(write):
    content = edited(xlsx([("k", "v"), ("A", 77)]), SHEET, b"<v>77<", b"<v>9007199254740993<")
    assert read(write("book.xlsx", content))["v"] == ["9007199254740993"]


def test_cells_without_a_value_are_marked(write):
    found = column(write, "#DIV/0!", "=1+1", date(1899, 1, 1), time(0, 0), "x")
    assert [each.endswith(" (error cell)") for each in found] == [True, True, True, False, False]
    assert found[0] == "#DIV/0! (error cell)"
    [stale, zero] = read(write("book.xlsx", by_xlsxwriter([("k", "v"), ("A", "=1+1"), ("B", 0)])))["v"]
    assert ("never calculated" in stale, zero) == (True, "0")


def test_the_leap_day_that_1900_did_not_have(write):
    content = xlsx([("k", "v"), ("A", date(1900, 2, 28)), ("B", date(1900, 3, 1))])
    feed = read(write("book.xlsx", edited(content, SHEET, b"<v>61<", b"<v>60<")))
    assert feed["v"] == ["1900-02-28", "1900-02-29 (error cell)"]


def test_an_error_of_a_newer_excel(write):
    content = edited(xlsx([("k", "v"), ("A", "#N/A")]), SHEET, b"#N/A", b"#SPILL!")
    assert read(write("book.xlsx", content))["v"] == ["#SPILL! (error cell)"]


def test_cells_that_state_no_place(write):
    content = xlsx([("k", "v"), ("A", 1), ("B", "#N/A")])
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        sheet = archive.read(SHEET)
    content = edited(content, SHEET, sheet, re.sub(rb' r="\w+"', b"", sheet))
    assert read(write("book.xlsx", content)).rows == [("A", "1"), ("B", "#N/A (error cell)")]


def test_ods_errors_repeats_and_merges(write):
    number = (
        '<table:table-cell office:value-type="float" office:value="{}" {}>'
        "<text:p>x</text:p></table:table-cell>"
    )
    error = (
        '<table:table-cell table:formula="of:=1/0" office:value-type="string" office:string-value="" '
        'calcext:value-type="error"><text:p>#DIV/0!</text:p></table:table-cell>'
    )
    rows = [
        ["k", "v"],
        number.format(1.5, 'table:number-columns-repeated="2"'),
        number.format(2, 'table:number-rows-spanned="2"') + error,
        "<table:covered-table-cell/>" + number.format("9007199254740993", ""),
    ]
    assert read(write("book.ods", ods(rows))).rows == [
        ("1.5", "1.5"),
        ("2", "#DIV/0! (error cell)"),
        ("2", "9007199254740993"),
    ]
    bomb = ods([["k"], number.format(1, 'table:number-columns-repeated="999999999"')])
    with pytest.raises(FeedError, match="The limit is 50,000,000 cells"):
        read(write("book.ods", bomb))


def test_an_ods_formula_whose_result_is_empty_was_calculated(write):
    formula = '<table:table-cell table:formula="of:=A9">{}</table:table-cell>'
    rows = [["k", "v"], formula.format("<text:p/>") + formula.format("")]
    [(empty, stale)] = read(write("book.ods", ods(rows))).rows
    assert (empty, "never calculated" in stale) == ("", True)


def test_a_sheet_that_is_left_out_is_named(write, caplog):
    path = write("book.xlsx", xlsx(Stock=[("sku", "qty"), ("A", 1)], More=[("B", 2)]))
    assert (read(path, sheet="Stock").rows, caplog.text) == ([("A", "1")], "")
    assert read(path).rows == [("A", "1")]
    assert "only the sheet Stock is read, and not More" in caplog.text


def test_an_error_in_a_binary_workbook(write, shared_data):
    content = (shared_data / "spreadsheets-calamine" / "date.xlsb").read_bytes()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        sheet = archive.read(part := "xl/worksheets/sheet1.bin")
    *_, last = re.finditer(rb"\x02\x0c(\x01\0\0\0.{4}).{4}", sheet, re.S)  # the number in B3
    error = struct.pack("BB", 3, 9) + last[1] + b"\x07"
    feed = read(write("book.xlsb", edited(content, part, last[0], error)), header_row=1)
    assert feed.rows[-1] == ("255:10:10", "#DIV/0! (error cell)")


def test_titles_margins_and_blank_rows(write):
    rows = [
        [None, "Stock of May"],
        [],
        [None, "sku", "qty"],
        [None, "A", 1],
        [],
        [None, "sku", "qty"],
        [None, "B", 2],
    ]
    feed = read(path := write("book.xlsx", xlsx(rows, merges=["B1:C1"])))
    assert (feed.layout.headers, feed.rows, feed[LINE]) == (("sku", "qty"), [("A", "1"), ("B", "2")], [4, 7])
    assert feed[FILE] == [f"{path}[Sheet]"] * 2


@pytest.mark.parametrize("merges", [["A2:A3", "B2:C2", "D2:E2"], ["B2:C2", "D2:E2", "A1:E1"]])
def test_merged_headers(write, merges):
    rows = [
        ["List"],
        ["sku", "Price", None, "Stock"],
        [None, "net", "gross", "qty", "net"],
        ["A", 1, 2, 3, 4],
    ]
    feed = read(write("book.xlsx", xlsx(rows, merges=merges)))
    assert feed.layout.headers == ("sku", "Price net", "Price gross", "qty", "Stock net")
    assert feed.rows == [("A", "1", "2", "3", "4")]


def test_a_cell_merged_downward_counts_for_each_row(write):
    rows = [["name", "sku"], ["Bolts", "A"], [None, "B"], [None, "C"]]
    assert read(write("book.xlsx", xlsx(rows, merges=["A2:A3"])))["name"] == ["Bolts", "Bolts", ""]


def test_choosing_a_sheet(write):
    stock, other = [("sku", "qty"), ("A", 1)], [("qty", "sku"), (2, "B")]
    path = write("book.xlsx", xlsx(Notes=[["Read me"]], Empty=[], Stock=stock, _old=other))
    assert read(path).rows == read(path, sheet="stock").rows == read(path, sheet="3").rows == [("A", "1")]
    assert read(path, sheet="_old")["sku"] == ["B"]
    with pytest.raises(UsageError, match="1 Notes, 2 Empty, 3 Stock, 4 _old"):
        read(path, sheet="5")
    path = write("book.xlsx", xlsx(North=stock, South=other))
    with pytest.raises(UsageError, match="in the sheets North, South"):
        read(path)
    assert read(path, sheet="*").rows == [("A", "1"), ("B", "2")]


def test_a_stray_cell_is_refused_before_it_costs_memory(write):
    content = edited(xlsx([("k", "v"), ("A", 1), ("x",)]), SHEET, b'r="A3"', b'r="GR200001"')
    with pytest.raises(FeedError, match="spans 200,001 rows and 200 columns"):
        read(write("book.xlsx", content))


@pytest.mark.parametrize(
    ("column", "complaint"), [(99, "spans 65,536 rows and 100 columns"), (65_535, "together span more than")]
)
def test_a_stray_cell_of_an_xls_is_refused_too(write, shared_data, column, complaint):
    content = (shared_data / "spreadsheets-readxl" / "deaths.xls").read_bytes()
    text_cell = struct.pack("<HH", 0xFD, 10)
    moved = content.replace(text_cell + bytes(4), text_cell + struct.pack("<HH", 65_535, column), 1)
    with pytest.raises(FeedError, match=complaint):
        read(write("book.xls", moved), sheet="1")


def test_a_sheet_of_what_is_no_workbook_is_pointed_out(write, caplog):
    assert read(write("book.csv", "sku,qty\nA,1\n"), sheet="May").rows == [("A", "1")]
    assert caplog.text.count("book.csv is no workbook, so --sheet does not apply") == 1


def test_what_is_no_workbook(write):
    content = xlsx([("k", "v"), ("A", 1)])
    for damaged in (
        content[:-30],
        content[:2000] + bytes(9) + content[2009:],
        b"sku,qty\n",
        b"\xd0\xcf\x11\xe0",
    ):
        with pytest.raises(FeedError, match=r"book\.xlsx"):
            read(write("book.xlsx", damaged))
    assert read(write("book.csv", content)).rows == [("A", "1")]


def cells_of(feed):
    """Each row's filled cells, by the row's number."""
    return {
        line: [cell for cell in row if cell.strip()] for line, row in zip(feed[LINE], feed.rows, strict=True)
    }


def is_same(text, value):
    if isinstance(value, datetime):
        return abs(datetime.fromisoformat(text) - value) <= timedelta(milliseconds=1)
    if isinstance(value, bool | time | date):
        return text == str(value).lower()
    if isinstance(value, timedelta):
        hours, minutes, seconds = map(float, text.split(":"))
        return hours * 3600 + minutes * 60 + seconds == value.total_seconds()
    if isinstance(value, int | float):
        return float(re.sub(" [A-Z]{3}$", "", text)) == value  # where a column has several currencies
    # openpyxl leaves the escape for a carriage return as it is, so it cannot be told from that text.
    spellings = (value, value.replace("_x000D_", ""))
    return text.removesuffix(" (error cell)").replace("\r", "") in [s.replace("\r", "") for s in spellings]


@pytest.mark.slow
def test_public_workbooks_hold_what_another_reader_finds(shared_data):
    compared = 0
    for path in sorted(shared_data.rglob("*.xlsx")):
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(path, data_only=True)
        for sheet in book.worksheets:
            filled = {
                row[0].row: values
                for row in sheet.iter_rows()
                if (
                    values := [
                        cell.value for cell in row if cell.value is not None and str(cell.value).strip()
                    ]
                )
            }
            if not filled:
                continue
            found = cells_of(read(path, sheet=sheet.title, header_row=min(filled), footer_rows=0))
            merged = {
                row for cells in sheet.merged_cells.ranges for row in range(cells.min_row, cells.max_row + 2)
            }
            for number in filled.keys() - merged - {min(filled)}:
                if found.get(number, [""])[0] != "1900-02-29 (error cell)":  # openpyxl has the 28th
                    where = (path.name, sheet.title, number, found.get(number), filled[number])
                    assert len(found.get(number, ())) == len(filled[number]), where
                    assert all(map(is_same, found[number], filled[number])), where
                    compared += len(filled[number])
    assert compared > 10_000


@pytest.mark.parametrize(
    ("one", "other", "sheet"),
    [
        ("calamine/date.xlsx", "calamine/date.xls", "1"),
        ("calamine/date.xlsx", "calamine/date.xlsb", "1"),
        ("calamine/date.xlsx", "calamine/date_1904.xlsx", "1"),
        ("calamine/date.xlsx", "calamine/date_1904.xls", "1"),
        ("calamine/date.xlsx", "calamine/date_1904.xlsb", "1"),
        ("calamine/any_sheets.xlsx", "calamine/any_sheets.xls", None),
        ("calamine/any_sheets.xlsx", "calamine/any_sheets.ods", None),
        ("calamine/merge_cells.xlsx", "calamine/merge_cells.xls", "1"),
        ("readxl/deaths.xlsx", "readxl/deaths.xls", "arts"),
        ("readxl/type-me.xlsx", "readxl/type-me.xls", "3"),
        ("readxl/vietnamese-utf8.xlsx", "readxl/vietnamese-utf8.xls", "1"),
        ("readxl/dates-leap-year-1900-xlsx.xlsx", "readxl/dates-leap-year-1900-xls.xls", "1"),
        ("readxl/big-texty-numbers-xlsx.xlsx", "readxl/big-texty-numbers-xls.xls", "1"),
    ],
)
def test_one_workbook_in_two_formats(shared_data, one, other, sheet):
    header_row = 1 if one.startswith(("calamine/date", "calamine/any")) else None  # They have no header.
    first, second = (
        read(shared_data / f"spreadsheets-{name}", sheet=sheet, header_row=header_row)
        for name in (one, other)
    )
    assert (first.layout.headers, first.rows, first[LINE]) == (
        second.layout.headers,
        second.rows,
        second[LINE],
    )


def test_every_other_public_workbook_opens(shared_data):
    paths = [path for path in shared_data.rglob("*") if path.suffix in (".xls", ".xlsb", ".ods")]
    for path in [*paths, *shared_data.rglob("strict*.xlsx")]:
        has_no_header = path.stem.startswith(("any_sheets", "dates-190", "xls_wrong_decimals", "date_1904"))
        header_row = 1 if has_no_header or path.stem == "date" else None
        assert read(path, sheet="*", header_row=header_row).layout.columns
    special = read(shared_data / "spreadsheets-calamine" / "special_cells.ods")
    assert (special.layout.headers, special.rows[0]) == (("Split\nLine",), ("Value  With spaces",))
    repeated = read(shared_data / "spreadsheets-calamine" / "number_rows_repeated.ods", sheet="1")
    assert (repeated[LINE], set(repeated.rows)) == ([2, 3, 6, 8], {("C", "D")})
