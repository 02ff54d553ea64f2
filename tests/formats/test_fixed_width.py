import csv
from decimal import Decimal

import pytest
from formats.contract import ReaderContract
from formats.reading import read

from inlade.errors import UsageError
from inlade.model.feeds import FAULT, LINE


class TestFixedWidth(ReaderContract):
    format, extension = "fixed", ".txt"
    rows = [("0042".ljust(16), ' a, "b" '), ("NA".ljust(16), "é\0😀"), ("9007199254740993", "")]  # noqa: RUF012
    odd_headers = ("sku", "SKU", "", "_inlade_file", "a.b")
    widths = ("16", "4000")

    def options(self):
        return {"widths": self.widths}

    def encode(self, headers, rows):
        self.widths = ("16",) * (len(headers) - 1) + ("4000",)
        lines = ("".join(cell.ljust(16) for cell in row[:-1]) + row[-1] + "\n" for row in [headers, *rows])
        return "".join(lines).encode()

    def test_a_folder_finds_it(self, sample):
        """No extension says that a file is of fixed width."""
        with pytest.raises(UsageError, match="needs --widths"):
            read(sample, format="fixed")

    def test_column_names_are_made_unique(self, write):
        """Cells come with their padding, as those of any text file do."""
        feed = self.read(write("feed.txt", self.encode(self.odd_headers, [tuple("12345")])))
        assert (feed.layout.headers, feed.layout.columns) == (self.odd_headers, self.odd_columns)
        assert feed.rows == [(*(cell.ljust(16) for cell in "1234"), "5")]

    def test_too_many_columns(self, sample):
        with pytest.raises(Exception, match="4,001 columns"):
            read(sample, widths=("1",) * 4001)


@pytest.mark.parametrize(
    ("text", "widths"),
    [
        ("A   12\r\nÄÖ   3\r\n\x1a", "sku:4,qty:2"),
        ("A   12 rest\n\nÄÖ   3 rest", "sku:1-4,qty:5-6"),
        ("sku qty\n--- ---\nA   12\nÄÖ   3", "4,3"),
        ("SKU QTY\nA   12\nÄÖ   3", "sku:4,qty:3"),
    ],
)
def test_cells(write, text, widths):
    feed = read(write("feed.txt", text), widths=tuple(widths.split(",")))
    assert feed.layout.columns == ("sku", "qty")
    assert [tuple(map(str.strip, row)) for row in feed.rows] == [("A", "12"), ("ÄÖ", "3")]


def test_a_line_that_may_be_shifted_is_a_fault(write):
    feed = read(write("feed.txt", "A   12\nLONGER12\nB\t12\nÄ  12\nC"), widths=("sku:4", "qty:2"))
    assert feed[LINE] == [1, 2, 3, 4, 5]
    assert feed[FAULT] == [
        None,
        "the line has 8 characters where the widths add up to 6",
        "the line has a tab, whose width is unknown",
        "the line is padded by bytes, and the widths count characters",
        None,
    ]


@pytest.mark.parametrize("widths", ["sku:0", "sku:0-3", "sku:5-3", "sku:4,2", "sku"])
def test_wrong_widths(write, widths):
    with pytest.raises(UsageError, match="NAME:WIDTH"):
        read(write("feed.txt", "A"), widths=tuple(widths.split(",")))


def test_the_census_file_reads_as_its_csv(shared_data):
    folder = shared_data / "csvkit" / "realdata" / "census_2010"
    with (folder / "census2010_geo_schema.csv").open() as file:
        spans = [(row["column"], int(row["start"]), int(row["length"])) for row in csv.DictReader(file)]
    widths = tuple(f"{name}:{start + 1}-{start + length}" for name, start, length in spans)
    fixed = read(folder / "ilgeo2010_excerpt.pl", widths=widths, encoding="latin-1")
    with (folder / "ilgeo2010_excerpt.csv").open(encoding="latin-1", newline="") as file:
        header, *expected = csv.reader(file)
    assert list(fixed.layout.headers) == header
    # The CSV was written by a program that took these columns for numbers and a boolean.
    typed = dict.fromkeys(("GEOCOMP", "CHARITER", "INTPTLAT", "INTPTLON"), Decimal)
    typed["MEMI"] = lambda cell: {"True": "1"}.get(cell, cell)

    def values(cells):
        return [typed.get(name, str)(cell) for name, cell in zip(header, cells, strict=True)]

    assert [values(map(str.strip, row)) for row in fixed.rows] == list(map(values, expected))
