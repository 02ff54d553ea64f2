"""`inlade load --child` and `inlade.load(child=...)`: documents without a project."""

import pyarrow as pa
import pytest
from support.orders import LAYOUTS, TABLES, as_flat, as_json_lines, line, order, stored, whole_tables

import inlade
from inlade.errors import UsageError

ORDERS = [order("1", 30, line(1), line(2, "B", 2)), order("2", 5, line(1, "C"))]
STORED = {"1": (30, {1: ("A", 1), 2: ("B", 2)}), "2": (5, {1: ("C", 1)})}
LINES = {"table": "sales_order", "child": {"lines": "order_line"}, "map": {"lines/product_id(sku)": "sku"}}
TAXES = LINES | {"child": {"lines/taxes": "line_tax", "lines": "order_line"}}
FLAGS = ["--table=sales_order", "--child=lines=order_line", "--map=lines/product_id(sku)=sku"]


@pytest.fixture
def shop(lite):
    lite.execute(TABLES)
    return lite


@pytest.mark.parametrize("layout", ["json", "xml", "parquet", "first only", "record types"])
def test_each_layout_loads_by_flags(layout, shop, cli, write):
    file, text_of, types, grouping = LAYOUTS[layout]
    flags = ["--group-by=number"] if grouping else []
    if types:
        flags = ["--record-type=H=number,placed_on,total", "--record-type=lines=line_no,sku,qty"]
    done = cli("load", write(file, text_of(ORDERS)), "--into", shop.url, *FLAGS, *flags)
    assert done.returncode == 0, done.stderr
    assert stored(shop) == STORED


@pytest.mark.parametrize("source", [iter, pa.Table.from_pylist])
def test_rows_from_python_load_to_any_depth_and_are_undone(source, db):
    db.execute(TABLES)
    rows = [order("1", 3, {"sku": "B", "n": 2, "taxes": [{"code": "VAT", "rate": 19}]})]
    options = TAXES | {"map": LINES["map"] | {"lines/qty": "lines/n"}}
    run = inlade.load(source(rows), db.url, position="lines/line_no", **options)
    assert [result.name for result in run.imports][1:] == ["sales_order.lines", "sales_order.lines.taxes"]
    assert stored(db) == {"1": (3, {1: ("B", 2, {"VAT": 19})})}
    inlade.undo(run.run, into=db.url).raise_for_status()
    assert whole_tables(db) == [[], [], []]


@pytest.mark.parametrize(
    ("flags", "others"), [(["--prune-child=lines", "--max-prune=5"], {"2": STORED["2"]}), (["--prune"], {})]
)
def test_only_prune_removes_parents(flags, others, shop, cli, write):
    taxed = order("1", 30, line(1), line(2, "B", taxes=[{"code": "VAT"}]))
    inlade.load([taxed, ORDERS[1]], shop.url, **TAXES).raise_for_status()
    feed = write("orders.jsonl", as_json_lines([order("1", 30, line(1))]))
    done = cli("load", feed, "--into", shop.url, *FLAGS, "--child=lines/taxes=line_tax", *flags)
    assert done.returncode == 0, done.stderr
    assert stored(shop) == {"1": (30, {1: ("A", 1)}), **others}
    assert shop.rows("select * from line_tax") == []


@pytest.mark.parametrize(("unit", "kept"), [("document", {}), ("row", {"1": (30, {1: ("A", 1)})})])
def test_a_rejects_file_loads_with_the_same_flags(unit, kept, shop, cli, write, tmp_path):
    feed = write("orders.jsonl", as_json_lines([order("1", 30, line(1), line(2, "nil", 2)), ORDERS[1]]))
    flags = ["--into", shop.url, *FLAGS, f"--reject-unit={unit}"]
    assert cli("load", feed, *flags, "--rejects=bad.csv").returncode == 3
    assert stored(shop) == {"2": STORED["2"], **kept}
    mended = write("mended.csv", (tmp_path / "bad.csv").read_text().replace("nil", "B"))
    assert cli("load", mended, *flags).returncode == 0
    assert stored(shop) == STORED


def test_a_child_without_keys_is_tied_and_replaced_by_flags(shop, cli, write):
    shop.execute("create table note (order_no text, body text, total int)")
    flags = ["--table=sales_order", "--group-by=number", "--child=notes=note", "--child-mode=notes=replace"]
    flags += ["--foreign-key=notes/order_no=number", "--into", shop.url]
    feed = write("notes.csv", "number,total,body\n1,5,a\n1,5,b\n")
    done = cli("load", feed, *flags)
    assert "--ignore-column notes/total" in done.stderr + done.stdout
    for _ in range(2):
        assert cli("load", feed, *flags, "--ignore-column=notes/total").returncode == 0
    assert shop.rows("select * from note order by body") == [("1", "a", None), ("1", "b", None)]


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"map": {}}, "--map lines/product_id=sku"),
        ({"ignore_column": "lines/line_no"}, "--position lines/COLUMN"),
        ({"ignore_column": "lines/line_no", "key": "lines/product_id"}, "--position lines/line_no"),
        ({"child": {"lines": "product"}, "map": {}}, "--foreign-key lines/COLUMN=PARENT_COLUMN"),
        ({"child": {"lines/taxes": "line_tax"}}, "within the list lines, which needs a table"),
        ({"child": "lines=order_line"}, "--child takes a dict"),
        ({"child": {}, "group_by": "number"}, "--group-by needs --child,"),
        ({"child_mode": {"lines": "append"}}, "--child-mode lines=replace"),
        ({"position": "line_no"}, "after its list's name: lines/line_no"),
        ({"prune_child": "line"}, "The lists are lines."),
    ],
)
def test_errors_name_flags(options, advice, shop):
    try:
        error = inlade.load(ORDERS, shop.url, **LINES | options).imports[0].error
    except UsageError as raised:
        error = str(raised)
    assert advice in error
    assert "`" not in error
    assert stored(shop) == {}


def test_children_need_one_parent(shop, write):
    files = [write(name, as_flat(ORDERS)) for name in ("sales_order.csv", "product.csv")]
    with pytest.raises(UsageError, match="--child needs one parent"):
        inlade.load(files, shop.url, child={"lines": "order_line"})


@pytest.mark.parametrize("layout", ["json", "xml", "parquet", "dicts"])
def test_a_flat_load_suggests_the_child(layout, db, write):
    db.execute(TABLES)
    orders = [record | {"links": [{"href": "x"}]} for record in ORDERS]
    source = orders if layout == "dicts" else write(LAYOUTS[layout][0], LAYOUTS[layout][1](orders))
    [result] = inlade.load(source, db.url, table="sales_order").imports
    assert [warning for warning in result.warnings if "--child" in warning] == [
        "The list lines fits the table order_line. To load it too, pass --child lines=order_line."
    ]
