"""Documents and reshaped feeds in uploads and the API."""

import csv
import io
from functools import partial

import openpyxl
import pytest
from support.consoles import counts
from support.orders import TABLES, as_flat, as_json_lines, line, order, refuse, stored

pytestmark = pytest.mark.slow

PROJECT = """
imports:
  orders:
    from: orders.jsonl
    into: db.sales_order
    prune: {max: 100%}
    children:
      lines:
        into: db.order_line
        key: [order_id, line_no]
        columns:
          product_id: {from: sku, lookup: sku, if_unknown: create}
          serial: {sql: "right(uuid()::text, 12)"}
        prune: true
        children: {taxes: {into: db.line_tax, prune: true}}
  flat:
    from: orders.csv
    into: db.sales_order
    group_by: [number]
    children: &lines
      lines:
        into: db.order_line
        key: [order_id, line_no]
        columns: {product_id: {from: sku, lookup: sku}}
        prune: true
  by_row: {from: orders.jsonl, into: db.sales_order, reject_unit: row, children: *lines}
"""
VAT = [{"code": "VAT", "rate": 19}]


@pytest.fixture
def orders_api(serve):
    def start(site):
        site.db.execute(TABLES)
        site.define(PROJECT)
        return serve(site).api()

    return start


def upload(api, *orders, name="orders", **query):
    return api.upload(name, as_json_lines(orders), "sent.jsonl", **query)


def levels(run):
    return [counts(run, position) for position in range(len(run["imports"]))]


def loads_as_shown(api, preview, **body):
    assert preview["upload"]["can_confirm"], preview["imports"][0]["error"]
    loaded = api.run(f"/runs/{preview['run']}/confirm", **body)
    assert loaded["status"] in ("succeeded", "partial"), loaded["imports"][0]["error"]
    assert levels(loaded) == levels(preview)
    return loaded


def test_documents_are_loaded_as_shown_or_not_at_all(any_site, orders_api):
    db, api = any_site.db, orders_api(any_site)
    first = [
        order("1", 10, line(1, "NEW", taxes=VAT), line(2)),
        order("2", 20, line(1, "NEW"), line(2, qty=0)),
        order("3", 30, line(1, taxes=VAT)),
    ]
    loaded = loads_as_shown(api, upload(api, *first))
    assert levels(loaded) == [{"inserted": 2, "rejected": 1}, {"inserted": 3, "rejected": 2}, {"inserted": 2}]

    changed = order("1", 11, line(1, "NEW", 2, taxes=[]), line(3, "B", taxes=VAT))
    preview = upload(api, changed)
    for move in ["update order_line set qty = 7 where line_no = 1", "update line_tax set rate = 7"]:
        db.execute(move)
        before, refused = stored(db), api.confirm(preview)
        assert "has moved" in refused["imports"][0]["error"]
        assert stored(db) == before
        preview = api.run(f"/runs/{refused['run']}/preview")
    loaded = loads_as_shown(api, preview)
    assert stored(db) == {"1": (11, {1: ("NEW", 2), 3: ("B", 1, {"VAT": 19})})}

    hits = api.get("/search", key="code=VAT", table="line_tax")["runs"][0]
    assert (hits["run"], hits["changes"][0]["name"]) == (loaded["run"], "orders.lines.taxes")
    assert api.run(f"/runs/{loaded['run']}/undo", dry_run=True)["status"] == "succeeded"
    assert api.run(f"/runs/{loaded['run']}/undo")["status"] == "succeeded"
    assert stored(db) == before


def test_a_document_that_only_the_database_refuses_becomes_a_reject(any_site, orders_api):
    db, api = any_site.db, orders_api(any_site)
    refuse(db, "sales_order", "new.total = 13")
    refuse(db, "order_line", "new.qty = 13")
    preview = upload(
        api,
        order("1", 13, line(1, "NEW", taxes=VAT)),
        order("2", 20, line(1, "OTHER", 13, taxes=VAT)),
        order("3", 30, line(1, "NEW", taxes=VAT)),
    )
    assert levels(preview) == [{"inserted": 3}] * 3
    assert levels(api.confirm(preview)) == [{"inserted": 1, "rejected": 2}] * 3
    assert stored(db) == {"3": (30, {1: ("NEW", 1, {"VAT": 19})})}

    preview = upload(api, order("4", 13, line(1)), order("5", 50, line(1)), name="by_row")
    assert levels(api.confirm(preview)) == [{"inserted": 1, "rejected": 1}] * 2

    # A refusal is no licence for changes that were not shown.
    preview = upload(api, order("6", 13, line(1)), order("5", 50, line(1)), order("7", 70), prune=False)
    db.execute("update order_line set qty = 2")
    assert api.confirm(preview)["status"] == "failed"
    assert stored(db)["5"] == (50, {1: ("A", 2)})


def test_some_whole_documents_lose_the_children_that_they_lack(lite_site, orders_api):
    db, api = lite_site.db, orders_api(lite_site)
    loads_as_shown(api, upload(api, order("1", 10, line(1), line(2)), order("2", 20, line(1))))
    shorter = order("1", 10, line(1))
    assert [level.get("pruned") for level in levels(upload(api, shorter, prune=False))] == [None] * 3
    assert counts(api.upload("flat", as_flat([shorter])), 1) == {"unchanged": 1, "pruned": 1}
    loads_as_shown(api, upload(api, shorter, prune="children"))
    assert stored(db) == {"1": (10, {1: ("A", 1)}), "2": (20, {1: ("A", 1)})}


def as_workbook(text):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in csv.reader(io.StringIO(text)):
        book.active.append([int(cell) if cell.isdecimal() else cell or None for cell in row])
    book.save(file)
    return file.getvalue()


def test_rejected_documents_are_paged_whole_and_load_once_mended(lite_site, orders_api):
    db, api = lite_site.db, orders_api(lite_site)
    feed = [
        order("1", 10, line(1)),
        order("2", 20, line(1), line(2, qty="many")),
        order("3", "much", line(1), line(2), line(3)),
    ]
    for name, text, file_name, sizes, as_mended in [
        ("flat", as_flat(feed), "a.csv", (2, 3), as_workbook),
        ("orders", as_json_lines(feed), "a.jsonl", (3, 4), str),
        ("orders", as_json_lines(feed), "a.jsonl", (3, 4), as_workbook),
    ]:
        db.execute("delete from order_line; delete from sales_order")
        run = loads_as_shown(api, api.upload(name, text, file_name))
        path = f"/runs/{run['run']}/imports/1/rejects"
        page = api.get(path, limit=4)
        assert (page["name"], page["documents"], page["rejected"]) == (name, 2, sum(sizes))
        assert [reject["is_at_fault"] for reject in page["rejects"]] == [False] * (sizes[0] - 1) + [True]
        assert len(api.get(path, start=page["next"])["rejects"]) == sizes[1]
        columns = [reason["column"] for reason in page["reasons"]]
        assert columns[-1] is None
        chosen = api.get(path, reason=columns.index("total"))["rejects"]
        assert (len(chosen), len({reject["document"] for reject in chosen})) == (sizes[1], 1)

        mended = api.client.get(f"/api/v1{path}.csv").text.replace("many", "2").replace("much", "30")
        loads_as_shown(api, api.upload(name, as_mended(mended), "m.csv" if as_mended is str else "m.xlsx"))
        assert {number: (total, len(lines)) for number, (total, lines) in stored(db).items()} == {
            "1": (10, 1),
            "2": (20, 2),
            "3": (30, 3),
        }

    run = upload(api, order("4", 40, line(1), line(2, "?")), name="by_row")
    assert (levels(run)[0], run["imports"][1]["part_of"]) == ({"inserted": 1}, "by_row")
    assert api.get(f"/runs/{run['run']}/imports/1/rejects")["rejected"] == 3
    writers = api.get("/tables/db.order_line")["writers"]
    assert [writer["part_of"] for writer in writers] == ["orders", "flat", "by_row"]
    assert 'inlade_rows_total{import="flat",outcome="inserted"}' in api.client.get("/metrics").text


def test_the_guards_of_a_child_can_be_accepted(lite_site, orders_api):
    api = orders_api(lite_site)

    def orders(**tax):
        return [order(str(number), 1, line(1, taxes=[{"code": "VAT", **tax}])) for number in range(150)]

    loads_as_shown(api, upload(api, *orders(rate=19)))
    flat = "number,line_no,sku,qty,serial\n1,1,A,1,S\n"
    loads_as_shown(api, api.upload("flat", flat))
    for guard, send in [
        ("columns", partial(api.upload, "flat", "number,line_no,sku,qty\n1,1,A,2\n")),
        ("cleared", partial(upload, api, *orders(rate=None))),
    ]:
        preview = send()
        assert [trip["guard"] for level in preview["imports"] for trip in level["trips"]] == [guard]
        assert "Accept it" in api.refusal(409, "POST", f"/runs/{preview['run']}/confirm")
        loads_as_shown(api, preview, accept=[guard])
    assert lite_site.db.rows("select distinct rate from line_tax") == [(None,)]


RESHAPING = """
imports:
  products:
    from: products.csv
    into: db.product
    group_by: [sku]
    key: [sku]
    columns:
      id: {sql: "uuid()::text"}
      category_id: {from: category, lookup: {by: name, path: " > "}, if_unknown: create}
    children:
      prices: &prices
        into: db.price
        unpivot: {columns: [EUR, USD], name: currency, value: amount}
        key: [product_id, currency]
        history: {from: valid_from, to: valid_to}
        prune: {max: 100%}
  prices:
    <<: *prices
    from: prices.csv
    columns: {product_id: {from: sku, lookup: sku}}
"""


def test_uploads_are_reshaped_and_keep_history(any_site, serve):
    db, serial = any_site.db, "serial" if any_site.db.kind == "postgresql" else "integer"
    db.execute(f"""
        create table category (id {serial} primary key, name text, parent_id bigint references category);
        create table product (id text primary key, sku text unique, category_id bigint references category);
        create table price (
            id {serial} primary key, product_id text references product, currency text, amount integer,
            valid_from timestamp not null, valid_to timestamp
        );
    """)
    any_site.define(RESHAPING)
    api = serve(any_site).api()
    feed = "sku,category,EUR,USD\nA,Home > Garden > Tools,1,2\nB,Shop > Garden,3,\n"
    assert levels(loads_as_shown(api, api.upload("products", feed))) == [{"inserted": 2}, {"inserted": 3}]
    preview = api.upload("prices", "sku,EUR,USD\nA,5,2\nB,,4\n")
    assert counts(loads_as_shown(api, preview)) == {"inserted": 1, "updated": 1, "unchanged": 1, "pruned": 1}
    assert db.rows("select amount from price where valid_to is null order by 1") == [(2,), (4,), (5,)]
