"""Money, percentages and times as numbers, from the file to the table and back through the rejects."""

import io
import json
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.loads import counts, rejects
from support.workbooks import ods, xlsx

import inlade

PRICE = "create table price (sku varchar(9) primary key, amount decimal(12,4), qty integer)"
EVENT = "create table event (sku varchar(9) primary key, seen timestamp, due date)"


def amounts(db):
    return {sku: float(amount) for sku, amount in db.rows("select sku, amount from price")}


def load_file(db, path, table="price", **options):
    (result,) = inlade.load(path, db.url, table=table, max_rejects="100%", **options).imports
    return result


def test_another_currency_is_rejected_until_it_is_mended(db, write):
    db.execute(PRICE)
    feed = write("feed.csv", 'sku,amount\na,"$1,250.50"\nb,-$5\nc,"(1,234.50)"\nd,1125.00 SEK\n')
    result = load_file(db, feed)
    assert amounts(db) == {"a": 1250.5, "b": -5, "c": -1234.5}
    assert rejects(result) == [(5, "amount", "in SEK, but the column is in $: 1125.00 SEK")]
    saved = Path(result.rejects_file).read_text()
    again = load_file(db, write("again.csv", saved))
    assert [reason for *_, reason in rejects(again)] == ["in SEK, but the column is in $: 1125.00 SEK"]
    assert counts(load_file(db, write("mended.csv", saved.replace("1125.00 SEK", "$99")))) == {"inserted": 1}
    assert counts(load_file(db, write("stated.csv", saved), currency="sek")) == {"updated": 1}


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (("$1", "€2"), {}),
        (("1 kr", "1 kr", "€2"), {}),
        (("€2",), {"currency": "USD"}),
        (("5%", "7"), {"percent": "points"}),
    ],
)
def test_a_rejects_file_keeps_what_its_feed_settled(lite, write, cells, options):
    lite.execute(PRICE)
    feed = write("feed.csv", "sku,amount\n" + "".join(f"s{n},{cell}\n" for n, cell in enumerate(cells)))
    result = load_file(lite, feed, **options)
    *_, reason = rejects(result)[-1]
    header, *rows = Path(result.rejects_file).read_text().splitlines()
    last = write("last.csv", f"{header}\n{rows[-1]}\n")
    assert [again for *_, again in rejects(load_file(lite, last))] == [reason]


@pytest.mark.parametrize(("scale", "stored"), [("fraction", 0.125), ("points", 12.5)])
def test_a_percentage_needs_its_option(db, write, scale, stored):
    db.execute(PRICE)
    feed = write("feed.csv", "sku,amount,qty\na,12.5%,3\n")
    assert f"--percent {scale}" in rejects(load_file(db, feed))[0][2]
    load_file(db, feed, percent=scale)
    assert (amounts(db), db.rows("select qty from price")) == ({"a": stored}, [(3,)])


def formatted(rows):
    book = openpyxl.Workbook()
    book.active.append(["sku", "amount", "qty"])
    for number, (sku, amount, format, qty) in enumerate(rows, 2):
        book.active.append([sku, amount, qty])
        book.active.cell(number, 2).number_format = format
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize("marks", [{}, {"decimal": ","}])
def test_a_workbooks_percentages(lite, write, marks):
    lite.execute(PRICE)
    rows = [("a", 0.125, "0.0%", 1), ("b", 0.07, "0%", 1), ("c", 0.01125, "0.00%", "x"), ("d", 15, '0"%"', 1)]
    book = write("feed.xlsx", formatted(rows))
    for options in ({}, {"percent": "fraction"}):
        load_file(lite, book, **options, **marks)
        assert amounts(lite) == {"a": 0.125, "b": 0.07, "d": 15}
    saved = Path(load_file(lite, book, percent="points", **marks).rejects_file).read_text(
        encoding="utf-8-sig"
    )
    again = load_file(lite, write("mended.csv", saved.replace("x\n", "1\n")))
    assert amounts(lite) == {"a": 12.5, "b": 7, "c": 1.125, "d": 15}
    assert ["no percent sign" in reason for *_, reason in rejects(again)] == [True]


def test_an_open_documents_percentages(lite, write):
    lite.execute(PRICE)
    row = (
        '<table:table-cell office:value-type="float" office:value="1"/>'
        '<table:table-cell office:value-type="percentage" office:value="0.125"/>'
    )
    load_file(lite, write("feed.ods", ods([["sku", "amount"], row])), percent="points")
    assert amounts(lite) == {"1": 12.5}


@pytest.mark.parametrize("kind", ["csv", "json", "parquet", "xlsx"])
@pytest.mark.parametrize(
    ("format", "number"), [("epoch", 1799064000), ("epoch-ms", 1799064000000), ("excel", 46391.5)]
)
def test_times_as_numbers_beside_iso_dates(db, write, tmp_path, kind, format, number):
    db.execute(EVENT)
    row, path = {"sku": "a", "seen": number, "due": "2027-05-01"}, tmp_path / f"feed.{kind}"
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist([row]), path)
    else:
        csv = f"sku,seen,due\na,{number},2027-05-01\n"
        write(path.name, {"csv": csv, "json": json.dumps([row]), "xlsx": xlsx([row, row.values()])}[kind])
    assert f"--date-format {format}:" in rejects(load_file(db, path, "event"))[0][2]
    assert counts(load_file(db, path, "event", date_format=format)) == {"inserted": 1}
    assert [tuple(map(str, row)) for row in db.rows("select seen, due from event")] == [
        ("2027-01-04 12:00:00", "2027-05-01")
    ]


def project_of(db, write, settings):
    imports = f"imports:\n  it: {{into: shop.price, max_rejects: 100%, {settings}}}\n"
    return inlade.Project.open(
        write("inlade.yaml", f"version: 1\nconnections: {{shop: '{db.url}'}}\n{imports}")
    )


def test_a_column_states_its_own_options(lite, write):
    lite.execute(
        "create table price (sku text primary key, amount numeric, net numeric, due date, sent date)"
    )
    book = openpyxl.load_workbook(
        io.BytesIO(formatted([("a", 0.125, "0%", "$5"), ("b", 0.5, "0%", "6 USD")]))
    )
    for row, cells in enumerate([("due", "sent"), (46391, 1799020800), (46391, 1799020800)], 1):
        book.active.cell(row, 4).value, book.active.cell(row, 5).value = cells
    book.save(write("feed.xlsx", b""))
    columns = "{amount: {percent: points}, net: {from: qty, currency: USD}, due: {date_format: excel}}"
    project_of(lite, write, f"from: {{path: feed.xlsx, date_format: epoch}}, columns: {columns}").run("it")
    day = "2027-01-04"
    assert lite.rows("select * from price order by sku") == [("a", 12.5, 5, day, day), ("b", 50, 6, day, day)]


def test_open_rejects_keep_their_feeds_currency(lite, write, tmp_path):
    lite.execute(PRICE)
    project = project_of(lite, write, "from: {path: in/, incremental: true}")
    write("in/1.csv", "sku,amount\na,$1\nb,$2\nc,€3\n")
    project.run("it")
    saved = tmp_path / "open.csv"
    assert project.save_rejects("it", saved) == 1
    project.run("it", files=[saved])
    assert (amounts(lite), len(list(project.open_rejects("it")))) == ({"a": 1, "b": 2}, 1)


@pytest.mark.slow
def test_partitions_agree_on_the_currency(lite, write):
    lite.execute(PRICE)
    rows = "".join(f"s{number},{'€' if number < 40_000 else '$'}1\n" for number in range(100_000))
    result = load_file(lite, write("feed.csv", f"sku,amount\n{rows}"), partitions=2)
    assert counts(result) == {"inserted": 60_000, "rejected": 40_000}
