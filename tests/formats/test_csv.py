import csv
import io
import json

import pytest
from formats.contract import ReaderContract
from formats.reading import read

from inlade.errors import FeedError, UsageError
from inlade.formats.batches import MAX_ROW_BYTES
from inlade.model.feeds import CELLS, FAULT, LINE

CLEAN = "sku,name,qty\nA,é,1\nB,nut,2\n"
ROWS = [("A", "é", "1"), ("B", "nut", "2")]


class TestCsv(ReaderContract):
    format, extension, delimiter = "csv", ".csv", ","

    def encode(self, headers, rows):
        csv.writer(text := io.StringIO(), delimiter=self.delimiter).writerows([headers, *rows])
        return text.getvalue().encode()


class TestTsv(TestCsv):
    format, extension, delimiter = "tsv", ".tsv", "\t"


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": "sku,name,qty\r\nA,é,1\rB,nut,2",
    "mark before a quoted header": '\ufeff"sku"' + CLEAN[3:],
    "utf-16-le": ("\ufeff" + CLEAN).encode("utf-16-le"),
    "utf-16-be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "blank rows": "\n \n" + CLEAN.replace("\n", "\n\n  \n") + "\x1a",
    "bare separators": ",,\n" + CLEAN + ',,\n, ,\n,\n"","",""\n',
    "title": "Stock report\n" + CLEAN,
    "padded title": "Stock, all sites;;\n;;\n" + CLEAN.replace(",", ";"),
    "title as wide as the table": "Stock,all sites,January\n" + CLEAN,
    "title with a known word": "Name:,Stock report\n" + CLEAN,
    "title that is a known word": "Name\n\n" + CLEAN,
    "title with a stray quote": '"Stock report\n' + CLEAN,
    "sep line": "sep=^\n" + CLEAN.replace(",", "^"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on the header": CLEAN.replace("qty", "qty,,"),
    "trailing separators on the rows": "sku,name,qty\nA,é,1,\nB,nut,2,\n",
    "spaces around quotes": 'sku,name,qty\nA, "é" ,1\n "B", "nut", "2" \n',
    "joined files": 'sku,name,qty\nA,é,1\n\ufeff"sku",name,qty\nB,nut,2\nsku,name,qty\n',
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(write, content):
    feed = read(write("a.csv", content))
    assert (feed.layout.columns, feed.rows, feed[FAULT]) == (("sku", "name", "qty"), ROWS, [None, None])


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("cp850"), {"encoding": "cp850"}),
        (CLEAN.encode("utf-16-le"), {"encoding": "utf-16-le"}),
        (CLEAN.encode("utf-8-sig"), {"encoding": "latin-1"}),
        (CLEAN.replace(",", "§"), {"delimiter": "§"}),
        (CLEAN.replace(",", "\t"), {"delimiter": "\\t"}),
        ('k,v\n"1\n' + CLEAN, {"header_row": 3}),
    ],
)
def test_options(write, content, options):
    assert read(write("a.csv", content), **options).rows == ROWS


@pytest.mark.parametrize(
    ("content", "headers", "rows"),
    [
        ("a;b\n1,5;2\n", ("a", "b"), [("1,5", "2")]),
        ("a,b\nc,d\nname,e\n", ("a", "b"), [("c", "d"), ("name", "e")]),
        ("sku,label\nA,x\nname,qty\n", ("sku", "label"), [("A", "x"), ("name", "qty")]),
        ("sku,tags\nA,x;name;qty;y\n", ("sku", "tags"), [("A", "x;name;qty;y")]),
        ("sku\na;b\nname\n", ("sku",), [("a;b",), ("name",)]),
        ("Stock report\nsku\nA\n", ("sku",), [("A",)]),
        (",sku\n0,A\n", ("", "sku"), [("0", "A")]),
        ('k,v\n a , "b,\r\n ""c"" " \n', ("k", "v"), [(" a ", 'b,\r\n "c" ')]),
        ('k,v\n5" nail,"a, ""b"" ,c"\n', ("k", "v"), [('5" nail', 'a, "b" ,c')]),
        ("k,v\nA,\x0b\x0c\x85\u2028.\n", ("k", "v"), [("A", "\x0b\x0c\x85\u2028.")]),
    ],
)
def test_header_and_cells(write, content, headers, rows):
    feed = read(write("a.csv", content))
    assert (feed.layout.headers, feed.rows) == (headers, rows)


@pytest.mark.parametrize(
    ("record", "fault", "cells"),
    [
        ('B,"2"x,9', "closing quote", ["B", '"2"x', "9"]),
        ('"B\nb","2"x', "closing quote", ['"B\nb"', '"2"x']),
        ("B", "1 cell where the header has 2", ["B"]),
        ("B,2,9", "3 cells", ["B", "2", "9"]),
        ("Bolt, large,", "needs quotes", ["Bolt", " large", ""]),
        ('B,"2\n3",9', "runs to line 8", ["B", "2\n3", "9"]),
    ],
)
def test_a_bad_record_costs_only_itself(write, record, fault, cells):
    feed = read(write("a.csv", f'Title\nk,v\nA,"1\n1\n1"\n\n{record}\nC,3'))
    assert feed.rows == [("A", "1\n1\n1"), ("", ""), ("C", "3")]
    assert feed[LINE] == [3, 7, 8 + record.count("\n")]
    assert fault in feed[FAULT][1]
    assert feed[CELLS] == [None, cells, None]


def test_a_lone_column_that_repeats_its_header_is_reported(write):
    assert read(write("a.csv", "name\nA\nname\n"))[CELLS] == [None, ["name"]]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('k,v\nA,1\nB,"2\nC,3\n', {}, "line 3: a quote .* never closed"),
        ('k,v\nA,1\nB,"2\nC,3\nD,"4"\n', {}, "line 3: a quote .* never closed .*line 5"),
        ('k,v\nA,"1"x,"2\nC,3\n', {}, "line 2: a quote .* never closed"),
        ('"k,v\nA,1\n', {}, "line 1: the header has a quote"),
        ("A,1\nB,2\nsku,qty\nC,3\n", {}, "--header-row 3"),
        ("sku\nA\nsku,qty\nB,1\n", {}, "--header-row 3"),
        (b"k,v\r\nA,\xe9\r\n", {}, "line 2: .*--encoding"),
        (b"k,v\n" + b"A,1\n" * 200_000 + b"B,\xc3", {}, "line 200002: .*--encoding"),
        (CLEAN.encode("utf-16")[:-1], {}, "line 3: .*--encoding"),
        (CLEAN.encode("utf-16-le"), {}, "UTF-16 without"),
        (CLEAN.encode("utf-16-be"), {}, "UTF-16 without"),
        (CLEAN.encode("utf-16-le"), {"encoding": "utf-16"}, "--encoding utf-16-le"),
        (b"\x7fELF\x02\x01\x00\x00\n", {}, "binary"),
        (b"PK\x03\x04", {}, "no zip archive, or is truncated"),
        ("\ufeff\n,,\n", {}, "is empty"),
        (CLEAN, {"header_row": 9}, "line 9 is blank or past the end"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_file_that_cannot_be_read_says_why(write, content, options, message):
    with pytest.raises(FeedError, match=message):
        read(write("a.csv", content), **options)


@pytest.mark.parametrize(
    "options",
    [{"encoding": "klingon"}, {"encoding": "hex"}, {"format": "doc"}, {"delimiter": ";;"}],
)
def test_a_wrong_option_is_named(write, options):
    with pytest.raises(UsageError, match="--" + next(iter(options)).replace("_", "-")):
        read(write("a.csv", CLEAN), **options)


def test_a_large_cell_is_read(write):
    cell = "x\n" * 200_000
    assert read(write("a.csv", f'k,v\nA,"{cell}"\nB,2\n')).rows == [("A", cell), ("B", "2")]


@pytest.mark.parametrize("piece", ["x" * 1024, "x" * 1023 + "\n"], ids=["one line", "many lines"])
def test_a_row_past_the_limit_is_refused(write, piece):
    cell = piece * (MAX_ROW_BYTES // 1024 + 1)
    with pytest.raises(FeedError, match=r"line 3: .* 32 MB"):
        read(write("a.csv", f'k,v\nA,1\nB,"{cell}"\n'))


def test_csv_spectrum(shared_data):
    paths = sorted((shared_data / "csv-spectrum" / "csvs").iterdir())
    assert len(paths) == 11
    for path in paths:
        feed = read(path)
        expected = json.loads((path.parent.parent / "json" / f"{path.stem}.json").read_bytes())
        assert feed.table.select(feed.layout.columns).to_pylist() == expected


@pytest.mark.parametrize(
    ("name", "last_row"),
    [
        ("mac_newlines", ("Once upon\ra time", "5", "6")),
        ("test_header_newline", ("d", "e", "f")),
        ("test_utf16_big", ("4", "5", "ʤ")),
        ("test_utf16_little", ("4", "5", "ʤ")),
        ("test_utf8_bom", ("4", "5", "ʤ")),
    ],
)
def test_csvkit_samples(shared_data, name, last_row):
    assert read(shared_data / "csvkit" / f"{name}.csv").rows[-1] == last_row
