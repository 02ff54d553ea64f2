"""Documents in incremental feeds: their open rejects, and what each night leaves in the tables."""

import csv
import json
from datetime import timedelta

import pytest
from support.orders import LAYOUTS, LINE_RULES, Orders, line, order, outcomes, stored

from inlade.runs.retention.clean import clean

SHAPES = ["json lines", "first only", "record types", "parquet"]


class Nights(Orders):
    """Each night's orders come in a file of the folder `in`."""

    def set_up(self, layout="json lines", top="", lines="prune: true", name="orders", rest=""):
        file, self.text_of, reading, grouping = LAYOUTS[layout]
        self.suffix, self.name = file.partition(".")[2], name
        self.define(
            f"""
            {name}:
              from: {{source: drop, path: '*.{self.suffix}', incremental: true{reading}}}
              into: db.sales_order
              {grouping}
              {top}
              children:
                lines:
                  into: db.order_line
                  {LINE_RULES}
                  {lines}
            """,
            rest="sources: {drop: {path: in}}\n" + rest,
        )
        return self

    def send(self, night, *orders):
        self.write(f"in/{night}.{self.suffix}", self.text_of(list(orders)))

    def night(self, night=None, *orders, **options):
        if night:
            self.send(night, *orders)
        return self.project.run(self.name, **options)

    def open_ids(self):
        return [(reject.id, reject.waits) for reject in self.project.open_rejects(self.name)]


@pytest.fixture
def nights(lite, write):
    return Nights(lite, write)


def good(number):
    return order(number, 1, line(1))


def edit_rows(path, change):
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(change(rows))


@pytest.mark.parametrize("layout", SHAPES)
def test_a_document_waits_whole_for_a_parent(nights, layout):
    nights.set_up(layout)
    first = nights.night(1, good("1"), order("2", 5, line(1), line(2, "X"), line(3, "B")))
    assert first.imports[0].open_rejects == 1
    nights.night(2, good("3"), order("4", 6, line(1, "Y")))
    assert nights.open_ids() == [("1-1", True), ("2-1", True)]
    nights.set_up(layout, top="max_rejects: 0")
    nights.db.execute("insert into product (sku) values ('X')")
    run = nights.night()
    assert (run.status, nights.open_ids()) == ("partial", [("2-1", True)])
    assert stored(nights.db) == {
        "1": (1, {1: ("A", 1)}),
        "2": (5, {1: ("A", 1), 2: ("X", 1), 3: ("B", 1)}),
        "3": (1, {1: ("A", 1)}),
    }


@pytest.mark.slow
@pytest.mark.parametrize("layout", SHAPES)
@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_exported_documents_are_mended_whole(db, write, tmp_path, layout, mode):
    nights = Nights(db, write).set_up(layout, top=f"mode: {mode}", lines="")
    nights.night(1, good("1"), order("2", 5, line(1, qty=0), line(2), line(3, "B")))
    nights.night(2, good("3"), order("4", 6, line(1), line(2, qty=-1)))
    nights.night(3, good("5"), order("6", 7, line(1, qty=-2)))
    path = tmp_path / "open.csv"
    assert nights.project.save_rejects("orders", path) == 3

    def mend(rows):
        qty, number = (next(name for name in rows[0] if name.endswith(end)) for end in ("qty", "line_no"))
        [wrong] = [row for row in rows if row[qty] == "-1"]
        wrong[qty] = "4"
        added = wrong | {number: "3", "_file": "", "_line": ""}
        if "_record" in added:
            added["_record"] = added["_record"].replace("[2]", "[3]")
        return [row for row in rows if row[qty] != "0"] + [added]

    edit_rows(path, mend)
    nights.night(files=[path])
    assert nights.open_ids() == [("3-1", False)]
    assert stored(db)["2"][1] == {2: ("A", 1), 3: ("B", 1)}
    assert stored(db)["4"] == (6, {1: ("A", 1), 2: ("A", 4), 3: ("A", 4)})


@pytest.mark.parametrize("layout", SHAPES[:2])
def test_a_later_version_overtakes_and_undo_reopens(nights, layout):
    nights.set_up(layout)
    nights.night(1, good("1"), order("2", 5, line(1), line(2, "X")))
    [reject] = nights.project.open_rejects("orders")
    assert (reject.cells["number"], "X" in reject.reason) == ("2", True)
    run = nights.night(2, order("2", 6, line(1, "B")))
    assert (run.status, nights.open_ids()) == ("succeeded", [])
    assert stored(nights.db)["2"] == (6, {1: ("B", 1)})
    nights.project.undo(run.run)
    assert (nights.open_ids(), "2" in stored(nights.db)) == ([("1-1", True)], False)


def test_a_later_version_without_the_list_leaves_the_document_open(nights):
    nights.set_up()
    nights.night(1, good("1"), order("2", 5, line(1, "X")))
    nights.night(2, good("3"), {"number": "2", "total": 6})
    nights.db.execute("insert into product (sku) values ('X')")
    nights.night()
    assert (nights.open_ids(), stored(nights.db)["2"]) == ([("1-1", False)], (6, {}))


@pytest.mark.parametrize("layout", SHAPES[:3])
def test_a_growing_file_brings_known_documents_again(nights, layout):
    nights.set_up(layout)
    orders = [good("1"), order("2", 5, line(1), line(2, qty=0)), order("3", 5, line(1), line(2, "X"))]
    nights.night(1, *orders)
    nights.set_up(layout, top="max_rejects: 0")
    assert outcomes(nights.night(1, good("0"), *orders))["orders"]["rejected"] == 2
    assert nights.project.dismiss_rejects("orders", "1-1").imports[0].skipped == 1
    run = nights.night(1, good("0"), *orders, good("4"))
    assert outcomes(run)["orders.lines"] == {"inserted": 1, "unchanged": 2, "skipped": 2, "rejected": 2}
    assert nights.open_ids() == [("1-2", True)]


def test_with_rows_as_the_unit_a_child_waits_and_is_known(nights):
    nights.set_up(top="reject_unit: row")
    nights.night(1, order("1", 5, line(1), line(2, "X")))
    nights.set_up(top="reject_unit: row", lines="max_rejects: 0")
    assert (nights.night().status, nights.open_ids()) == ("partial", [("1-1", True)])
    nights.db.execute("insert into product (sku) values ('X')")
    nights.night()
    assert (nights.open_ids(), stored(nights.db)) == ([], {"1": (5, {1: ("A", 1), 2: ("X", 1)})})


@pytest.mark.parametrize("layout", SHAPES[:3])
def test_an_append_gets_each_document_once_and_whole(nights, layout):
    nights.set_up(layout, top="mode: append", lines="")
    nights.night(1, good("1"), order("2", 1, line(1), line(2, qty=0)), order("3", 1, line(1), line(2, "X")))
    nights.db.execute("insert into product (sku) values ('X')")
    orders = [good("0"), good("1"), order("2", 1, line(1), line(2)), order("3", 1, line(1), line(2, "X"))]
    assert outcomes(nights.night(1, *orders)) == {"orders": {"inserted": 3}, "orders.lines": {"inserted": 5}}
    assert {number: len(lines) for number, (_, lines) in stored(nights.db).items()} == {
        "0": 1, "1": 1, "2": 2, "3": 2,
    }  # fmt: skip
    run = nights.night(1, *orders[:3], order("3", 1, line(1), line(2, "X"), line(3)))
    assert "has gained rows" in run.imports[0].error


@pytest.mark.parametrize("layout", SHAPES)
def test_several_versions_load_as_they_would_one_by_one(nights, layout):
    nights.set_up(layout)
    for night, orders in enumerate(
        [
            [order("1", 1, line(1), line(2)), order("2", 2, line(1, qty=0))],
            [order("1", 3, line(2, "B"), line(3)), order("2", 4, line(2))],
            [order("1", 5, line(1, qty=0)), order("3", 6)],
        ]
    ):
        nights.send(night, *orders)
        nights.project.ingest("drop")
    assert nights.night().imports[0].open_rejects == 1
    assert stored(nights.db) == {"1": (3, {2: ("B", 1), 3: ("A", 1)}), "2": (4, {2: ("A", 1)}), "3": (6, {})}


def test_a_childs_lost_column_trips_the_guard_despite_waiting_documents(nights):
    nights.set_up("repeated")
    nights.write("in/1.csv", "number,line_no,sku,qty,serial\n1,1,A,1,s1\n2,1,X,1,s2\n")
    nights.night()
    nights.set_up("repeated", name="sales", top="renamed_from: orders")
    nights.write("in/2.csv", "number,line_no,sku,qty\n3,1,A,1\n")
    run = nights.night()
    assert (run.status, "serial" in run.imports[0].error) == ("failed", True)


@pytest.mark.slow
@pytest.mark.parametrize("layout", SHAPES)
def test_cleaning_keeps_documents_whole_and_what_a_child_has_hidden(nights, layout):
    nights.db.execute("alter table order_line add column gone integer not null default 0")
    nights.set_up(layout, lines="prune: {set: {gone: 1}}")
    nights.night(1, order("1", 1, line(1), line(2)), order("9", 1, line(1), line(2, "X")))
    for night in range(2, 5):
        nights.night(night, order("1", night, line(1)), good(str(night)))
    clean(nights.project.path, timedelta(0), dry_run=False)
    nights.db.execute("insert into product (sku) values ('X')")
    run = nights.night(5, order("1", 5, line(1), line(2)))
    assert (run.status, nights.db.rows("select sum(gone) from order_line")) == ("succeeded", [(0,)])
    nights.project.undo(run.run)
    assert nights.db.rows("select sum(gone) from order_line") == [(1,)]
    nights.night()
    assert nights.db.rows("select sum(gone) from order_line") == [(0,)]
    before = stored(nights.db)
    nights.db.execute("delete from order_line; delete from sales_order")
    nights.night(load="full")
    assert {**stored(nights.db), "1": before["1"]} == before


class Erp(Orders):
    """The source is a table `sent` in the same database, with each order's lines in one cell."""

    def set_up(self, incremental="changed", top="", lines="prune: true"):
        self.define(
            f"""
            orders:
              from: {{source: erp, table: sent, incremental: {incremental}}}
              into: db.sales_order
              new_columns: ignore
              {top}
              children:
                lines:
                  into: db.order_line
                  {LINE_RULES}
                  {lines}
            """,
            rest="sources: {erp: {connection: db}}",
        )
        return self

    def send(self, changed, *orders):
        for sent in orders:
            values = f"'{sent['number']}', {sent['total']}, '{json.dumps(sent['lines'])}', {changed}"
            self.db.execute(f"delete from sent where number = '{sent['number']}'")
            self.db.execute(f"insert into sent values ({values})")

    def night(self, changed=0, *orders, **options):
        self.send(changed, *orders)
        return self.project.run("orders", **options)


@pytest.fixture
def erp(lite, write):
    lite.execute("create table sent (number text primary key, total integer, lines text, changed integer)")
    return Erp(lite, write)


def test_a_cursor_with_a_look_back_and_keys(erp):
    erp.set_up("{column: changed, lookback: 5, keys: [number]}", top="prune: {max: 100%}")
    erp.night(
        1, good("1"), order("2", 1, line(1, "X")), order("3", 1, line(1, qty=0)), order("4", 1, line(1, "Y"))
    )
    assert erp.night(2, good("5")).imports[0].open_rejects == 3
    erp.db.execute("delete from sent where number in ('1', '4'); insert into product (sku) values ('X')")
    run = erp.night(20, order("3", 2, line(2)))
    assert (run.status, run.imports[0].open_rejects) == ("succeeded", 0)
    assert stored(erp.db) == {"2": (1, {1: ("X", 1)}), "3": (2, {2: ("A", 1)}), "5": (1, {1: ("A", 1)})}
    assert [result.warnings for result in erp.night().imports] == [(), ()]


@pytest.mark.slow
def test_compacted_versions_load_as_they_would_one_by_one(erp):
    erp.set_up()
    erp.night(1, order("1", 1, line(1), line(2)))
    versions = [order("2", 1, line(1, qty=0)), order("1", 2, line(3)), order("2", 2, line(2)), good("3")]
    for changed, sent in enumerate(versions, 2):
        erp.send(changed, sent)
        erp.project.ingest("erp")
    clean(erp.project.path, timedelta(0), dry_run=False)
    assert erp.night().status == "succeeded"
    assert stored(erp.db) == {"1": (2, {3: ("A", 1)}), "2": (2, {2: ("A", 1)}), "3": (1, {1: ("A", 1)})}


@pytest.mark.slow
def test_a_postgresql_array_is_listed_and_exported(pg, write, tmp_path):
    shop = Orders(pg, write)
    pg.execute("""
        create table sent (number text primary key, sku text[], changed integer);
        insert into sent values ('1', '{A}', 1), ('2', '{B,X}', 1)
    """)
    shop.define(
        """
        orders:
          from: {source: erp, table: sent, incremental: changed}
          into: db.sales_order
          children:
            sku:
              into: db.order_line
              columns: {product_id: {from: sku, lookup: sku}, line_no: {position: true}, qty: {sql: "1"}}
        """,
        rest="sources: {erp: {connection: db}}",
    )
    assert shop.project.run("orders").imports[0].open_rejects == 1
    shop.project.save_rejects("orders", path := tmp_path / "open.csv")
    path.write_text(path.read_text().replace(",X", ",C"))
    assert shop.project.run("orders", files=[path]).imports[0].open_rejects == 0
    assert stored(pg)["2"] == (None, {1: ("B", 1), 2: ("C", 1)})


@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_a_python_feed_with_a_cursor(lite, write, mode):
    shop = Orders(lite, write)
    shop.define(
        f"""
        orders:
          from: {{source: api, incremental: total}}
          into: db.sales_order
          mode: {mode}
          children:
            lines:
              into: db.order_line
              {LINE_RULES}
        """,
        hooks="""
        import json, pathlib

        def orders(since=None):
            sent = json.loads(pathlib.Path(__file__).with_name("sent.json").read_text())
            yield from (order for order in sent if since is None or order["total"] >= int(since))
        """,
        rest="sources: {api: {python: 'hooks:orders'}}",
    )
    orders = [good("1"), order("2", 2, line(1), line(2, "X"))]
    write("sent.json", json.dumps(orders))
    assert shop.project.run("orders").imports[0].open_rejects == 1
    write("sent.json", json.dumps([*orders, order("3", 2, line(1))]))
    lite.execute("insert into product (sku) values ('X')")
    assert shop.project.run("orders").status == "succeeded"
    assert {number: len(lines) for number, (_, lines) in stored(lite).items()} == {"1": 1, "2": 2, "3": 1}
