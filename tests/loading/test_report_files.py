"""Escapes, short rows and footers, as businesses send them."""

import csv
import io
from pathlib import Path

import pytest
from formats.contract import zipped
from formats.reading import read
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from support.loads import Loader, counts, rejects
from support.projects import Workshop

import inlade
from inlade.formats.csv.records import Dialect, split_records
from inlade.model.feeds import FAULT, LINE

ITEM = "create table item (sku text primary key, name text, qty integer)"
ITEMS = "select sku, name, qty from item order by 1"
RECORDS = "sku,name,qty\nA,Bolt,1\nB,Nut,2\n"
SMALL_PRINT = [
    "Prices are subject to change",
    "Errors and omissions excepted, as ever",
    "Printed on 4 March 2027",
    "Confidential",
    "Page 1 of 1",
]


@pytest.fixture
def load(db, write):
    db.execute(ITEM)
    return Loader(db, write)


def test_an_escaped_quote_loads_with_the_option_that_its_reject_names(load):
    feed = 'sku,name,qty\nA,"Pipe 12\\" long",1\nB,Nuts\\, small,2\nC,"C:\\tmp\\\\ \\"x\\"",many\n'
    assert all("--escape '\\'" in reason for _, _, reason in rejects(load("item", feed)))
    result = load("item", feed, escape="\\")
    assert counts(result) == {"inserted": 2, "rejected": 1}
    load("item", Path(result.rejects_file).read_text().replace(",many", ",3"), escape="\\")
    assert load.db.rows(ITEMS) == [
        ("A", 'Pipe 12" long', 1),
        ("B", "Nuts, small", 2),
        ("C", 'C:\\tmp\\ "x"', 3),
    ]


def test_an_escaped_separator_is_not_split_at_and_its_reject_loads_again(db, write):
    db.execute("create table tag (sku text, tag text, qty integer, primary key (sku, tag))")
    feed, shop = (
        'sku,tag,qty\nA,"Pots\\, pans, Sale",1\nB,"Nuts\\, bolts",x\nC,"New, Sale",1\n',
        Workshop(db, write),
    )
    shop.one("tag", "split: tag")
    assert [(line, "`escape: " in reason) for line, _, reason in rejects(shop.run(feed))] == [
        (2, True),
        (3, True),
    ]
    shop.define("it: {from: {path: feed.csv, escape: '\\'}, into: db.tag, split: tag}")
    shop.run(Path(shop.run(feed).rejects_file).read_text().replace(",x\n", ",2\n"))
    tags = ["Pots, pans", "Sale", "Nuts, bolts", "New", "Sale"]
    assert [tag for _, tag in db.rows("select sku, tag from tag order by 1, 2")] == tags


def test_a_quote_that_seems_never_closed_names_the_option(load):
    assert "--escape" in load("item", 'sku,qty,name\nA,1,"Pipe 12\\""\nB,2,Nut\n').error


@pytest.mark.parametrize("dialect", [{}, {"doublequote": False}, {"quoting": csv.QUOTE_NONE}])
@settings(max_examples=100)
@given(st.lists(st.lists(st.text('a,"\\\né', max_size=4), min_size=2, max_size=2), max_size=4))
def test_what_csv_writes_with_an_escape_is_read_back(dialect, rows):
    csv.writer(file := io.StringIO(newline=""), escapechar="\\", **dialect).writerows(rows)
    file.seek(0)
    records = list(split_records(file, Dialect(",", '"', "\\"), "a.csv", 1))
    assert [record.cells for record in records] == rows
    assert [record.last_line for record in records][-1:] == [file.getvalue().count("\n")] * bool(rows)


def test_a_gtfs_zip_loads_with_the_option_that_its_reject_names(db, write):
    db.execute("create table stops (stop_id text primary key, stop_name text, zone_id text, stop_url text)")
    db.execute("create table routes (route_id text primary key, route_name text, route_color text)")
    stops = "stop_id,stop_name,zone_id,stop_url\r\nS1,Mill\r\nS2,Park,Z\r\nS3,Quay,Z,u"
    feed = write(
        "gtfs.zip", zipped({"stops.txt": stops, "routes.txt": "route_id,route_name,route_color\nR,Red\n"})
    )
    for result in inlade.load(feed, db.url).imports:
        assert "--short-rows pad" in rejects(result)[0][2]
    results = inlade.load(feed, db.url, short_rows="pad").imports
    assert [result.rejected for result in results] == [0, 0]
    assert db.rows("select * from routes") == [("R", "Red", None)]
    assert db.rows("select zone_id, stop_url from stops order by stop_id") == [
        (None, None),
        ("Z", None),
        ("Z", "u"),
    ]


@pytest.mark.parametrize("above", ["", "A,Bolt\n", "A,Bolt,1\n"])
def test_a_file_that_is_cut_short_is_not_padded(write, above):
    found = read(write("a.csv", f"sku,name,qty\n{above}B,Nu"), short_rows="pad")
    assert "cut short" in found[FAULT][-1]
    assert not any(found[FAULT][:-1])


def sheet(small_print):
    book = Workbook()
    for row in [("sku", "name", "qty"), ("A", "Bolt", 1), ("B", "Nut", 2), (), *zip(small_print)]:
        book.active.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("item.csv", RECORDS + "\n".join(SMALL_PRINT) + "\n\n", {}),
        ("item.csv", RECORDS + ",,\n" + "".join(f'"{line}",,\n' for line in SMALL_PRINT), {}),
        ("item.txt", "ABolt1\nBNut 2\n" + "\n".join(SMALL_PRINT), {"widths": "sku:1,name:4,qty:1"}),
        ("item.xlsx", sheet(SMALL_PRINT), {}),
    ],
    ids=["csv", "saved from a sheet", "fixed", "sheet"],
)
def test_a_report_loads_and_prunes_with_the_option_that_its_rejects_name(load, name, content, options):
    feed = load.write(name, content)
    [result] = inlade.load(feed, load.db.url, **options).imports
    assert ["--footer-rows" in reason for _, _, reason in rejects(result)] == [True] * 5
    load.db.execute("insert into item values ('Z', 'Old', 1)")
    [result] = inlade.load(feed, load.db.url, footer_rows=5, prune=True, max_prune="100%", **options).imports
    assert counts(result) == {"unchanged": 2, "skipped": 5, "pruned": 1}
    assert load.db.rows(ITEMS) == [("A", "Bolt", 1), ("B", "Nut", 2)]


def test_a_missing_footer_does_not_cost_records(load):
    load("item", RECORDS)
    assert "Pruning is refused" in load("item", RECORDS, footer_rows=1, prune=True, max_prune="100%").error
    result = load("item", RECORDS.replace("Nut", "Cap"), footer_rows=1)
    assert "looks like a record" in rejects(result)[0][2]
    mended = Path(result.rejects_file).read_text().replace(",(mend this row and delete this cell)", "")
    assert counts(load("item", mended, footer_rows=1)) == {"updated": 1}


@pytest.mark.parametrize("footer", ["Total,x,9", "Rows,x,2", "\nC,Cap,3", ",,End"])
def test_a_footer_may_be_as_wide_as_a_record(write, footer):
    assert read(write("a.csv", f"{RECORDS}{footer}\n"), footer_rows=1)[LINE] == [2, 3]


def test_a_footer_may_span_batches_and_follow_totals(write, monkeypatch):
    monkeypatch.setattr("inlade.formats.csv.reader._MAX_BATCH_ROWS", 2)
    records = "".join(f"A{number},Bolt,1\n" for number in range(300))
    feed = write("a.csv", f"sku,name,qty\n{records}Total,,300\n" + "\n".join(SMALL_PRINT))
    assert read(feed, footer_rows=5)[LINE] == list(range(2, 302))


def test_a_stated_lack_of_a_footer_keeps_a_last_row_of_text(write):
    assert read(write("a.csv", f"{RECORDS}\nGift card of 20,,\n"), footer_rows=0)[FAULT] == [None] * 3


def test_the_keys_of_a_project(db, write):
    db.execute(ITEM)
    shop = Workshop(db, write)
    shop.define(
        """
        it:
          from: {path: feed.csv, escape: '\\', short_rows: pad, footer_rows: 1}
          into: db.item
        typed:
          from: {path: typed.txt, record_types: {H: [sku:1, name:3], T: []}}
          into: db.item
        """
    )
    shop.run('sku,name,qty\nA,"2\\" nail"\nPage 1 of 1\n')
    write("typed.txt", "HBNut\nT1\n")
    shop.project.run("typed")
    assert db.rows(ITEMS) == [("A", '2" nail', None), ("B", "Nut", None)]
