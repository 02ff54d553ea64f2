"""Rows of a flat feed that have one key in the table, although `group_by` tells them apart."""

from pathlib import Path

import pytest
from support.loads import rejects
from support.projects import Workshop

TABLES = """
    create table invoice (id integer primary key, number integer not null unique);
    create table item (invoice_id bigint not null references invoice,
                       sku varchar(9) not null check (length(sku) < 9), primary key (invoice_id, sku));
"""
IMPORT = """
    invoices:
      from: feed.csv
      into: db.invoice
      group_by: [number]
      children: {items: {into: db.item, prune: true}}
"""
ITEMS = "select number, sku from invoice left join item on id = invoice_id order by 1, 2"


def test_a_key_written_in_two_ways_holds_back_all_its_rows(db, write):
    db.execute(TABLES)
    shop = Workshop(db, write)
    shop.define(IMPORT)
    write("feed.csv", "number,sku\n7,A\n07,B\n8,C\n")

    [invoices, _] = shop.project.run("invoices").imports

    reason = "rows with this key write their number in different ways: 7"
    assert rejects(invoices) == [(2, "number", reason), (3, "number", reason)]
    assert db.rows(ITEMS) == [(8, "C")]

    mended = write("mended.csv", Path(invoices.rejects_file).read_text().replace(",07,", ",7,"))
    shop.project.run("invoices", files=[mended]).raise_for_status()
    assert db.rows(ITEMS) == [(7, "A"), (7, "B"), (8, "C")]


@pytest.mark.parametrize("number", ["number", "{from: number, lookup: {by: code, ignore_case: true}}"])
def test_so_does_a_spelling_whose_rows_have_another_fault(lite, write, number):
    is_code = number != "number"
    lite.execute("create table code (id integer primary key, code text unique)")
    lite.execute("insert into code values (7, 'x'), (8, '8')")
    lite.execute(TABLES.replace("not null unique", "not null unique references code") if is_code else TABLES)
    shop = Workshop(lite, write)
    shop.define(IMPORT + f"      columns: {{number: {number}}}")
    one, other = ("x", "X") if is_code else ("7", "07")
    write("feed.csv", f"number,sku\n{one},A\n{other},far too long a sku\n8,C\n")

    assert shop.project.run("invoices").status == "partial"
    assert lite.rows(ITEMS) == [(8, "C")]


@pytest.mark.parametrize("merging", ["duplicates: last", "newer: version"])
def test_a_second_spelling_is_no_second_version_of_the_document(lite, write, merging):
    lite.execute(TABLES + "alter table invoice add version integer")
    shop = Workshop(lite, write)
    shop.define(IMPORT + f"      {merging}")
    write("feed.csv", "number,version,sku\n7,1,A\n07,1,B\n8,1,C\n")

    assert shop.project.run("invoices").status == "partial"
    assert lite.rows(ITEMS) == [(8, "C")]

    shop.define(IMPORT.replace("[number]", "[number, version]") + f"      {merging}")
    write("feed.csv", "number,version,sku\n7,1,A\n7,2,B\n8,1,C\n")

    assert shop.project.run("invoices").status == "succeeded"
    assert lite.rows(ITEMS) == [(7, "B"), (8, "C")]
