"""Currencies in a workbook's formats, from one load to the next, and under `unpivot`."""

import csv
import io
from pathlib import Path

import openpyxl
import pytest
from support.loads import counts, rejects
from support.projects import Workshop
from support.workbooks import ods

import inlade
from inlade.formats.sheets.excel import ExcelBook

PRICE = "create table price (sku varchar(9) primary key, amount decimal(12,4), note text)"
DOLLARS, EUROS = '"$"#,##0.00', "#,##0.00\\ [$€-407]"


def workbook(*rows):
    """A cell may be a pair of a number and its format."""
    book = openpyxl.Workbook()
    for number, row in enumerate(rows, 1):
        for place, cell in enumerate(row, 1):
            value, format = cell if isinstance(cell, tuple) else (cell, "General")
            book.active.cell(number, place, value).number_format = format
    book.save(content := io.BytesIO())
    return content.getvalue()


def prices(*cells):
    return workbook(["sku", "amount"], *zip("abcdef", cells, strict=False))


def load_file(db, path, **options):
    return inlade.load(path, db.url, table="price", max_rejects="100%", **options).imports[0]


def amounts(db):
    return {sku: float(amount) for sku, amount in db.rows("select sku, amount from price")}


def reasons(result):
    return [reason.partition(":")[0].partition(";")[0] for *_, reason in rejects(result)]


@pytest.mark.parametrize("marks", [{}, {"decimal": ","}])
@pytest.mark.parametrize(
    ("other", "name"),
    [((3, EUROS), "EUR"), ((3, "[$USD] 0.00"), "USD"), ((3, '0 "kr."'), "kr"), ("3 €", "EUR")],
)
def test_a_cell_in_another_currency_is_rejected(lite, write, other, name, marks):
    lite.execute(PRICE)
    cells = (1.125, DOLLARS), (-(0.1 + 0.2), "[$$-409]0.00"), other, 4
    result = load_file(lite, write("feed.xlsx", prices(*cells)), **marks)
    assert amounts(lite) == {"a": 1.125, "b": -0.3, "d": 4}
    assert reasons(result) == [f"in {name}, but the column is in $"]
    assert reasons(load_file(lite, result.rejects_file)) == reasons(result)


def test_columns_with_one_currency_each_stay_bare(lite, write):
    lite.execute(PRICE)
    load_file(
        lite, write("feed.xlsx", workbook(["sku", "amount", "note"], ["a", (1, DOLLARS), (2.5, EUROS)]))
    )
    assert lite.rows("select amount, note from price") == [(1, "2.5")]


def test_a_workbook_with_one_currency_is_scanned_once(lite, write, monkeypatch):
    lite.execute(PRICE)
    monkeypatch.delattr(ExcelBook, "_currency_cells")
    load_file(lite, write("feed.xlsx", prices((1, EUROS), (2, '0 "EUR"'), (3, '0 "ft"'), "n/a")))
    assert amounts(lite) == {"a": 1, "b": 2, "c": 3}


def test_an_open_documents_currencies(lite, write):
    lite.execute(PRICE)
    rows = [
        f'<table:table-cell office:value-type="float" office:value="{sku}"/>'
        f'<table:table-cell office:value-type="currency" office:currency="{code}" office:value="2.5"/>'
        for sku, code in enumerate(["USD", "EUR", "USD"])
    ]
    result = load_file(lite, write("feed.ods", ods([["sku", "amount"], *rows])))
    assert (amounts(lite), reasons(result)) == ({"0": 2.5, "2": 2.5}, ["in EUR, but the column is in USD"])


@pytest.mark.parametrize(("format", "outcome"), [(EUROS, "rejected"), (DOLLARS, "inserted")])
def test_a_rejects_file_that_is_saved_as_a_workbook(lite, write, format, outcome):
    lite.execute(PRICE)
    saved = load_file(lite, write("feed.csv", "sku,amount\na,$1\nb,$2\nc,€3\n")).rejects_file
    header, row = csv.reader(Path(saved).read_text(encoding="utf-8-sig").splitlines())
    book = workbook(header, [(3, format) if cell == "€3" else cell for cell in row])
    assert getattr(load_file(lite, write("mended.xlsx", book)), outcome) == 1


def test_an_increment_in_another_currency_stops(db, write):
    db.execute(PRICE)
    shop = Workshop(db, write)
    definition = "it: {{from: {{path: in/, incremental: true{}}}, into: db.price, max_rejects: 100%}}"
    shop.define(definition.format(""))
    for number, rows in enumerate(["a,$1\nb,$2\nx,€9", "c,3", "d,€4"]):
        write(f"in/{number}.csv", f"sku,amount\n{rows}\n")
        [result] = shop.project.run("it").imports
        assert (result.status == "failed") == (number == 2), result.error
    assert "`amount` is in EUR, but was in $" in result.error
    assert "`currency`" in result.error
    shop.define(definition.format(", currency: USD"))
    write("in/3.csv", "sku,amount\ne,$5\n")
    assert reasons(shop.project.run("it").imports[0]) == ["in EUR, but the column is in USD"]
    assert amounts(db) == {"a": 1, "b": 2, "c": 3, "e": 5}


@pytest.mark.parametrize("hook", ["", "transform: hooks:same"])
def test_each_unpivoted_column_has_its_own_currency(lite, write, hook):
    lite.execute("create table price (sku text, code text, amount decimal(9,2), primary key (sku, code))")
    shop, unpivot = Workshop(lite, write), "unpivot: {columns: [EUR, USD], name: code, value: amount}"
    shop.one("price", f"{unpivot}\nmax_rejects: 100%\n{hook}", "def same(row):\n    return row")
    result = shop.run('sku,EUR,USD\na,€5,$6\nb,"1.250,50 €","$1,250.50"\nc,$7,\n')
    stored = [("a", "EUR", 5), ("a", "USD", 6), ("b", "EUR", 1250.5), ("b", "USD", 1250.5)]
    assert lite.rows("select * from price order by 1, 2") == stored
    assert reasons(result) == ["in $, but the column is in EUR"]
    saved = Path(result.rejects_file).read_text()
    assert reasons(shop.run(saved)) == reasons(result)
    for feed in (saved.replace("$7", "€7"), "sku,EUR,USD\nd,,$1\n", "sku,EUR,USD\ne,€1,\n"):
        assert counts(shop.run(feed)) == {"inserted": 1}


@pytest.mark.slow
@pytest.mark.parametrize("hook", ["", "transform: hooks:same"])
def test_partitions_read_unpivoted_amounts_by_their_headers(lite, write, hook):
    lite.execute("create table price (sku text, code text, amount decimal(9,2), primary key (sku, code))")
    shop, unpivot = Workshop(lite, write), "unpivot: {columns: [EUR, USD], name: code, value: amount}"
    shop.one("price", f"{unpivot}\npartitions: 2\n{hook}", "def same(row):\n    return row")
    assert counts(shop.run("sku,EUR,USD\n" + "".join(f"s{n},€5,$6\n" for n in range(9)))) == {"inserted": 18}
