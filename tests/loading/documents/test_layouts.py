"""One set of orders gives the same tables, in whatever layout it comes."""

from datetime import date
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.loads import rejects
from support.orders import LAYOUTS, LINE_RULES, Orders, line, order, outcomes, stored, whole_tables

from inlade import UsageError

MONDAY = [order("1", 30, line(1), line(2, "B", 2)), order("2", 5, line(1, "C")), order("3", 0)]
TUESDAY = [order("1", 40, line(1, qty=4), line(3, "C")), order("2", 0), order("4", 7, line(1, "B"))]
FLAT = "number,placed_on,total,line_no,sku,qty\n"


def load_both_days(shop, layout):
    shop.set_up(layout)
    assert outcomes(shop.load(*MONDAY)) == {"orders": {"inserted": 3}, "orders.lines": {"inserted": 3}}
    before = whole_tables(shop.db)

    preview = shop.load(*TUESDAY, dry_run=True)
    assert whole_tables(shop.db) == before
    run = shop.load(*TUESDAY)

    assert (
        outcomes(preview)
        == outcomes(run)
        == {
            "orders": {"inserted": 1, "updated": 2},
            "orders.lines": {"inserted": 2, "updated": 1, "pruned": 2},
        }
    )
    assert [result.warnings for result in run.imports] == [(), ()]
    assert stored(shop.db) == {
        "1": (40, {1: ("A", 4), 3: ("C", 1)}),
        "2": (0, {}),
        "3": (0, {}),
        "4": (7, {1: ("B", 1)}),
    }
    assert outcomes(shop.load(*TUESDAY)) == {"orders": {"unchanged": 3}, "orders.lines": {"unchanged": 3}}
    assert shop.project.undo(run.run).status == "succeeded"
    assert whole_tables(shop.db) == before


@pytest.mark.parametrize("layout", ["json", "xml", "repeated", "record types"])
def test_each_layout_gives_the_same_tables_and_undo_restores_them(shop, layout):
    load_both_days(shop, layout)


@pytest.mark.parametrize("layout", ["parquet", "first only"])
def test_so_do_the_other_layouts(lite_shop, layout):
    load_both_days(lite_shop, layout)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_rejects_file_holds_whole_documents_and_loads_once_mended(lite_shop, layout):
    shop = lite_shop.set_up(layout)
    shop.load(order("1", 9, line(1), line(9)))
    orders = [order("1", 30, line(1), line(2, "nope", 2), line(3)), order("2", 5, line(1, "C"))]

    run = shop.load(*orders)

    assert outcomes(run) == {
        "orders": {"inserted": 1, "rejected": 1},
        "orders.lines": {"inserted": 1, "rejected": 3},
    }
    assert stored(shop.db)["1"] == (9, {1: ("A", 1), 9: ("A", 1)})
    listed = rejects(run.imports[0])
    [(at, column, reason)] = [row for row in listed if not row[2].startswith("held back")]
    assert (column, reason) == ("sku", "no product with this sku: nope")
    assert {row[2] for row in listed} == {reason, f"held back by a fault in its document: line {at}, sku"}
    if layout != "parquet":
        assert "nope" in "".join(shop.text_of(orders).splitlines()[at - 1 : at + 2])

    header, *rows = Path(run.imports[0].rejects_file).read_text().splitlines(keepends=True)
    mended = shop.write("mended.csv", header + "".join(reversed(rows)).replace(",nope,", ",B,"))
    assert shop.project.run("orders", files=[mended]).status == "succeeded"
    assert stored(shop.db) == {"1": (30, {1: ("A", 1), 2: ("B", 2), 3: ("A", 1)}), "2": (5, {1: ("C", 1)})}


@pytest.mark.parametrize("record", ["", "#1/lnes[2]", "#1/lines[x]", "#1/lines[2]/taxes[1]"])
def test_a_mended_row_that_has_lost_its_place_holds_its_document_back(lite_shop, record):
    shop = lite_shop.set_up()
    run = shop.load(order("1", 30, line(1), line(2, "nope")), order("2", 5, line(1, "nope")), order("3", 0))
    text = Path(run.imports[0].rejects_file).read_text().replace(",nope,", ",B,")

    again = shop.project.run("orders", files=[shop.write("mended.csv", text.replace("#1/lines[2]", record))])

    assert sorted(stored(shop.db)) == ["2", "3"]
    assert "its _record" in rejects(again.imports[0])[2][2]


def test_the_first_row_of_a_group_may_be_deleted_from_its_rejects(lite_shop):
    shop = lite_shop.set_up("first only")
    run = shop.load(order("1", 30, line(1, "nope"), line(2)), order("2", 5))
    header, _, second = Path(run.imports[0].rejects_file).read_text().splitlines(keepends=True)

    shop.project.run("orders", files=[shop.write("mended.csv", header + second)])

    assert stored(shop.db)["1"] == (30, {2: ("A", 1)})


def test_a_list_that_a_database_gives_as_null_is_empty(pg, write):
    shop = Orders(pg, write)
    shop.set_up(lines="children: {taxes: {into: db.line_tax}}")
    shop.load(order("1", 1, line(1, taxes=[{"code": "VAT"}])), order("2", 1, line(1)))
    query = """
        select '1' as number, json_build_array(json_build_object('line_no', 1, 'sku', 'A', 'qty', 1,
                                                                 'taxes', null)) as lines
        union all select '2', (select json_agg(p) from product p where false)
    """
    taxes = "children: {taxes: {into: db.line_tax, prune: true}}"
    shop.define(f"""
        orders:
          from: {{connection: db, query: "{" ".join(query.split())}"}}
          into: db.sales_order
          children: {{lines: {{into: db.order_line, {LINE_RULES}, prune: true, {taxes}}}}}
    """)

    shop.project.run("orders").raise_for_status()

    assert stored(pg) == {"1": (1, {1: ("A", 1)}), "2": (1, {})}


def test_an_absent_list_leaves_the_children_and_an_empty_one_removes_them(lite_shop):
    shop = lite_shop.set_up()
    shop.load(*(order(number, 1, line(1)) for number in "123"))

    run = shop.load({"number": "1", "total": 2}, order("2", 2, lines=None), order("3", 2))

    assert outcomes(run) == {"orders": {"updated": 3}, "orders.lines": {"pruned": 1}}
    assert stored(shop.db) == {"1": (2, {1: ("A", 1)}), "2": (2, {1: ("A", 1)}), "3": (2, {})}


def test_without_prune_stored_children_stay(lite_shop):
    shop = lite_shop.set_up(lines="")
    shop.load(order("1", 1, line(1)))
    shop.load(order("1", 1, line(2)))
    assert stored(shop.db) == {"1": (1, {1: ("A", 1), 2: ("A", 1)})}


@pytest.mark.parametrize("layout", ["json lines", "parquet", "first only"])
def test_a_child_takes_its_position_and_its_parents_fields(lite_shop, layout):
    rules = """columns: {product_id: {from: sku, lookup: sku}, line_no: {position: true},
                         serial: {sql: '"../number" || ''-'' || sku'}, qty: ../total}"""
    shop = lite_shop.set_up(layout, rules=" ".join(rules.split()), lines="key: line_no")

    shop.load(order("7", 3, line(8, "B"), line(5)), order("8", 4, line(9))).raise_for_status()

    rows = shop.db.rows("select serial, line_no, qty from order_line order by serial")
    assert rows == [("7-A", 2, 3), ("7-B", 1, 3), ("8-A", 1, 4)]


def test_children_have_children_and_lists_may_hold_plain_values(lite_shop):
    taxes = "prune: true\nchildren: {taxes: {into: db.line_tax, prune: true, columns: {code: taxes}}}"
    shop = lite_shop.set_up(lines=taxes)
    shop.load(order("1", 1, line(1, taxes=["VAT", "ECO"]), line(2, taxes=["VAT"])))

    run = shop.load(order("1", 1, line(1, taxes=["ECO", "CITY"])))

    assert outcomes(run)["orders.lines.taxes"] == {"inserted": 1, "unchanged": 1, "pruned": 2}
    assert stored(shop.db) == {"1": (1, {1: ("A", 1, {"ECO": None, "CITY": None})})}


def test_python_dicts_are_documents(lite_shop):
    hooks = """
        from datetime import date
        from decimal import Decimal

        def orders():
            yield {"number": "1", "placed_on": date(2027, 1, 5), "total": Decimal("30.00"),
                   "lines": [{"line_no": 1, "sku": "A", "qty": 2}]}
    """
    children = f"{{lines: {{into: db.order_line, {LINE_RULES}}}}}"
    lite_shop.define(
        f"orders: {{from: {{python: 'hooks:orders'}}, into: db.sales_order, children: {children}}}", hooks
    )

    lite_shop.project.run("orders").raise_for_status()

    assert stored(lite_shop.db) == {"1": (30, {1: ("A", 2)})}


def test_an_unfilled_foreign_key_is_told_the_header_that_holds_its_code(lite_shop):
    with pytest.raises(UsageError, match=r"Use `columns: \{product_id: sku\}`"):
        lite_shop.set_up(rules="").load(order("1", 1, line(1)))


def test_a_list_under_another_name_stops_the_import(lite_shop):
    shop = lite_shop.set_up()
    run = shop.load({"number": "1", "total": 1, "items": [line(1)]})
    assert "No record has the list lines, and nothing reads items" in run.imports[0].error
    assert stored(shop.db) == {}


def test_the_rows_of_a_group_need_not_stand_together(lite_shop):
    shop = lite_shop.set_up("repeated")
    shop.load_text(FLAT + "1,2027-01-05,30.0,1,A,1\n2,2027-01-05,5,1,A,1\n1,,30.00,2,B,1\n")
    assert stored(shop.db) == {"1": (30, {1: ("A", 1), 2: ("B", 1)}), "2": (5, {1: ("A", 1)})}


def test_rows_that_disagree_on_a_parents_value_hold_their_document_back(lite_shop):
    shop = lite_shop.set_up("repeated")

    run = shop.load_text(FLAT + "1,2027-01-05,30,1,A,1\n1,2027-01-05,31,2,B,1\n2,2027-01-05,5,1,A,1\n")

    assert rejects(run.imports[0]) == [
        (2, "", "held back by a fault in its document: line 3, total"),
        (3, "total", "differs within its group: 31.00, but line 2 has 30.00"),
    ]
    assert list(stored(shop.db)) == ["2"]


@pytest.mark.parametrize(
    ("row", "loaded"),
    [
        ("2,2027-01-05,5,2,A,1,surplus", "134"),  # its first cell says whose it is
        (",2027-01-05,5,2,A,1", "14"),  # it may end one order, or begin the next
        (",,,2,A,1", "14"),  # in a feed that repeats its keys
        ("2", "14"),
    ],
)
def test_a_row_of_no_sure_group_holds_back_each_that_it_may_be_of(lite_shop, row, loaded):
    shop = lite_shop.set_up("repeated")
    rows = [f"{number},2027-01-05,5,{line_no},A,1" for number, line_no in ("11", "12", "21", "31", "41")]

    run = shop.load_text(FLAT + "\n".join([*rows[:3], row, *rows[3:]]) + "\n")

    assert run.status == "partial"
    assert "".join(sorted(stored(shop.db))) == loaded


def test_such_a_row_stops_a_feed_whose_groups_are_scattered(lite_shop):
    shop = lite_shop.set_up("repeated")
    rows = [f"{number},2027-01-05,5,{line_no},A,1\n" for number, line_no in ("11", "21", "12", " 2", "31")]
    run = shop.load_text(FLAT + "".join(rows))
    assert "The number of line 5 is empty or cannot be read" in run.imports[0].error
    assert stored(shop.db) == {}


def test_a_header_that_fits_two_tables_must_be_assigned(lite_shop):
    lite_shop.db.execute("alter table order_line add column total integer")
    with pytest.raises(UsageError, match=r"'total' would fill a column of both orders and orders\.lines"):
        lite_shop.set_up("repeated").load(order("1", 30, line(1)))

    lite_shop.set_up("first only", rules=LINE_RULES[:-1] + ", total: total}").load(
        order("1", 30, line(1), line(2))
    )
    assert lite_shop.db.rows("select total from order_line") == [(30,), (30,)]


def test_typed_values_on_a_groups_first_row_serve_all_its_rows(lite_shop, tmp_path):
    columns = {
        "number": ["1", None],
        "placed_on": [date(2027, 1, 5), None],
        "total": [Decimal("30.00"), None],
        "line_no": [1, 2],
        "sku": ["A", "B"],
        "qty": [1, 2],
    }
    pq.write_table(pa.table(columns), tmp_path / "flat.parquet")

    lite_shop.set_up("repeated").project.run("orders", files=[tmp_path / "flat.parquet"]).raise_for_status()

    assert stored(lite_shop.db) == {"1": (30, {1: ("A", 1), 2: ("B", 2)})}
    assert lite_shop.db.rows("select placed_on from sales_order") == [("2027-01-05",)]


@pytest.mark.parametrize(
    ("top", "lines", "message"),
    [
        ("mode: delete", "", "cannot be delete for documents"),
        ("writers: 2", "", "must be 1 for documents"),
        ("split: number", "", "only a level with no children"),
        ("", "mode: append", "would get its children again"),
        ("reject_unit: row", "mode: replace", "only if every level has a key"),
        ("", "fill_down: [sku]", "It belongs to the whole import"),
    ],
)
def test_settings_that_cannot_load_whole_documents_are_refused(lite_shop, top, lines, message):
    with pytest.raises(UsageError, match=message):
        lite_shop.set_up(top=top, lines=lines).load(order("1", 1))
