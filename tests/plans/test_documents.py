"""Documents among other imports: their order, their pruning, their hooks, and their mistakes."""

import json
from pathlib import Path

import pytest
from support.orders import LINE_RULES, as_json_lines, line, order, outcomes, stored, whole_tables
from support.orders import Orders as Shop

from inlade.errors import UsageError
from inlade.model.results import ImportResult, ResultOfTables, Status
from inlade.plans.jobs import Job, Kind, result_after_failure
from inlade.tools.advise import advice_on
from inlade.tools.check.project import check_project
from inlade.tools.explain import explanation_of

ORDERS = f"""
orders:
  from: orders.jsonl
  into: db.sales_order
  prune: true
  %s
  children:
    lines:
      into: db.order_line
      {LINE_RULES}
      key: [line_no]
      prune: true
      children: {{taxes: {{into: db.line_tax, prune: true}}}}
"""
SHIPMENTS = """
shipments:
  from: shipments.csv
  into: db.shipment
  columns: {line_id: {from: serial, lookup: serial}}
  prune: true
"""
SHIPMENT = """
    create table shipment (
        id integer primary key, code varchar(9) not null unique, line_id bigint not null references order_line
    )
"""
VAT = [{"code": "VAT", "rate": 20}]


@pytest.fixture
def shop(lite, write):
    return Shop(lite, write)


def waits(*names):
    jobs = explanation_of(Path(), names, None).jobs
    return {job.name: {edge.job for edge in job.after} for job in jobs if job.writes_rows}


@pytest.fixture(autouse=True)
def _in_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_import_waits_for_what_its_children_need_and_is_waited_for_by_their_users(shop):
    shop.db.execute(SHIPMENT + "; create table sold (qty integer primary key)")
    shop.define(
        "sold: {from: {connection: db, query: 'select distinct qty from order_line'}, into: db.sold}"
        + SHIPMENTS
        + ORDERS % ""
        + "products: {from: products.csv, into: db.product, prune: true}"
    )
    assert waits("*") == {
        "load products": set(),
        "load orders": {"load products"},
        "load shipments": {"load orders"},
        "prune orders": {"load orders", "load shipments"},
        "prune products": {"load products", "load orders", "prune orders"},
        "load sold": {"load orders", "prune orders"},
    }


def test_documents_are_never_loaded_in_two_passes(shop):
    shop.db.execute("""
        create table invoice (id integer primary key, line_id bigint not null references order_line);
        create table review (id integer primary key, line_id bigint references order_line);
        alter table sales_order add column invoice_id bigint references invoice;
        alter table sales_order add column review_id bigint references review
    """)
    shop.define(
        ORDERS % "" + "invoices: {from: i.csv, into: db.invoice}\nreviews: {from: r.csv, into: db.review}"
    )
    with pytest.raises(UsageError, match="never in two passes"):
        waits("orders", "invoices")
    assert waits("orders", "reviews")["load orders"] == {"load reviews (first pass)"}


def load_first(shop):
    shop.db.execute(SHIPMENT)
    first = order("1", 1, line(1, serial="a", taxes=VAT), line(2, serial="b", taxes=VAT))
    shop.write("orders.jsonl", as_json_lines([first, order("2", 2, line(1, serial="c", taxes=VAT))]))
    shop.write("shipments.csv", "code,serial\nS1,a\nS2,c\n")
    shop.project.run("orders", "shipments").raise_for_status()
    shop.write("orders.jsonl", as_json_lines([order("1", 1, line(1, serial="a", taxes=VAT))]))
    shop.write("shipments.csv", "code,serial\nS1,a\n")


@pytest.mark.parametrize("is_atomic", [False, True])
def test_a_document_is_pruned_after_the_imports_that_refer_to_its_children(db, write, is_atomic):
    shop = Shop(db, write)
    shop.define(ORDERS % "" + SHIPMENTS)
    load_first(shop)
    before = whole_tables(db)

    run = shop.project.run("orders", "shipments", atomic=is_atomic)

    assert {result.name: (result.status, result.pruned) for result in run.imports} == {
        "orders": ("succeeded", 1),
        "orders.lines": ("succeeded", 2),
        "orders.lines.taxes": ("succeeded", 2),
        "shipments": ("succeeded", 1),
    }
    assert stored(db) == {"1": (1, {1: ("A", 1, {"VAT": 20})})}
    assert shop.project.undo(run.run).status == "succeeded"
    assert whole_tables(db) == before


def test_only_the_top_levels_pruning_is_held_back_by_a_failure(shop):
    shop.define(ORDERS % "" + SHIPMENTS)
    load_first(shop)
    shop.write("shipments.csv", "code,serial\nS1,nowhere\n")
    run = shop.project.run("orders", "shipments")
    assert [(result.status, result.pruned) for result in run.imports] == [
        ("partial", 0),
        ("succeeded", 1),
        ("succeeded", 1),
        ("failed", 0),
    ]


def test_a_lost_pruning_job_fails_the_import_though_its_children_have_pruned():
    levels = ImportResult("o", "o", Status.SUCCEEDED), ImportResult("o.l", "l", Status.SUCCEEDED, pruned=1)
    loaded = ResultOfTables("o", "o", Status.SUCCEEDED, pruned=1, tables=levels, has_children=True)
    assert result_after_failure(loaded, Job("prune o", Kind.PRUNE), Status.FAILED, None).status == "failed"


def test_a_blocked_import_lists_its_children(shop):
    shop.define(ORDERS % "" + "products: {from: products.csv, into: db.product}")
    shop.write("products.csv", "sku\n" + ",x\n")
    shop.write("orders.jsonl", as_json_lines([order("1", 1, line(1))]))
    run = shop.project.run("orders", "products")
    assert [result.name for result in run.imports if result.status == "blocked"] == [
        "orders",
        "orders.lines",
        "orders.lines.taxes",
    ]


HOOKS = """
    import json

    def tell(context):
        told = {result.table: [c.action for c in context.changes(result.table)] for result in context.results}
        with open("told.jsonl", "a") as file:
            print(json.dumps([context.undo, context.result.read, len([*context.changes()]), told]), file=file)

    def misspelt(context):
        list(context.changed_keys("order_lines"))
"""


def test_hooks_see_the_changes_of_each_level_also_in_an_undo(shop, tmp_path):
    shop.define(ORDERS % "on_changes: hooks:tell\n  after: hooks:tell", HOOKS)
    shop.file, shop.text_of = "orders.jsonl", as_json_lines
    shop.load(order("1", 1, line(1), line(2)))
    shop.project.undo(shop.load(order("1", 1, line(1, qty=2), line(2, taxes=VAT))).run)

    def told(is_undo, read, orders, lines, taxes):
        return [is_undo, read, len(orders), {"sales_order": orders, "order_line": lines, "line_tax": taxes}]

    assert list(map(json.loads, (tmp_path / "told.jsonl").read_text().splitlines())) == [
        *[told(False, 1, ["insert"], ["insert", "insert"], [])] * 2,
        *[told(False, 1, [], ["update"], ["insert"])] * 2,
        told(True, 0, [], ["update"], ["delete"]),
    ]


def test_a_hook_that_asks_for_another_table_fails(shop):
    run = shop.set_up(top="on_changes: hooks:misspelt", hooks=HOOKS).load(order("1", 1, line(1)))
    assert "'order_lines' is not one of the tables of orders: sales_order, order_line" in run.imports[0].error


def test_a_childs_name_is_no_import(shop):
    shop.define(ORDERS % "")
    with pytest.raises(UsageError, match=r"orders\.lines is no import, but a child of orders"):
        shop.project.run("orders.lines")
    shop.define(ORDERS % "" + "orders.lines: {from: lines.csv, into: db.order_line}")
    with pytest.raises(UsageError, match=r"orders\.lines is also the name of a child of orders"):
        shop.project.run("orders")


@pytest.mark.parametrize("layout", ["json lines", "xml", "repeated", "record types"])
def test_a_mistake_in_a_child_shows_in_the_headers(shop, tmp_path, layout):
    shop.set_up(layout, rules="columns:\n        product_id: {from: skew, lookup: sku}")
    with pytest.raises(UsageError, match=r"In the child orders\.lines: .*skew"):
        shop.load(order("1", 1, line(1)))

    lines = (tmp_path / "inlade.yaml").read_text().splitlines()
    [error] = (finding for finding in check_project(tmp_path).findings if finding.severity == "error")
    assert (error.import_name, "skew" in lines[error.place.line - 1]) == ("orders.lines", True)


@pytest.mark.parametrize("layout", ["json", "xml", "parquet", "first only", "record types"])
def test_check_finds_nothing_wrong_with_a_right_import(shop, tmp_path, layout):
    shop.set_up(layout, top="partitions: 2")
    assert [finding.severity for finding in check_project(tmp_path).findings] == ["warning"]  # of no feed
    shop.write(shop.file, shop.text_of([order("1", 1, line(1))]))
    assert check_project(tmp_path).findings == ()


@pytest.mark.parametrize(
    ("child", "words"),
    [
        ("into: db.line_taxes", "line_tax"),
        ("into: db.shipment_note", "no foreign key to order_line"),
        ("into: db.line_tax, columns: {rat: rate}", "rat"),
        ("into: db.line_tax, transform: 'hooks:absent'", "no function absent"),
    ],
)
def test_check_binds_a_child_without_its_headers(shop, tmp_path, child, words):
    shop.db.execute("create table shipment_note (code text primary key)")
    shop.set_up(lines=f"children:\n  taxes: {{{child}}}")
    lines = (tmp_path / "inlade.yaml").read_text().splitlines()
    [error] = (finding for finding in check_project(tmp_path).findings if finding.severity == "error")
    assert words in error.message
    assert (error.import_name, child in lines[error.place.line - 1]) == ("orders.lines.taxes", True)


def test_check_refuses_pruning_of_a_table_that_a_child_writes(shop, tmp_path):
    shop.define(ORDERS % "" + "more: {from: more.csv, into: db.order_line, prune: true}")
    [error] = (finding for finding in check_project(tmp_path).findings if finding.severity == "error")
    assert (error.import_name, "write to order_line: orders.lines." in error.message) == ("more", True)


def test_a_column_that_refers_to_its_own_child_is_filled_by_a_second_import(shop, tmp_path):
    shop.db.execute("alter table sales_order add column main_id bigint references order_line")
    rule, advice = "columns: {main_id: {from: main, lookup: serial}}", "Leave it out with `main_id: false`"
    run = shop.set_up(top=rule, lines="key: [line_no]").load(order("1", 1, line(1, serial="a"), main="a"))
    assert advice in run.imports[0].error
    assert [advice in finding.message for finding in check_project(tmp_path).findings] == [True]

    second = f"mains: {{from: orders.jsonl, into: db.sales_order, mode: update, {rule}}}"
    shop.define(second + ORDERS % "columns: {main_id: false}")
    assert outcomes(shop.project.run("*"))["mains"]["updated"] == 1
    assert shop.db.rows("select main_id from sales_order") == shop.db.rows("select id from order_line")


def test_advise_suggests_an_index_for_a_childs_foreign_key(shop, tmp_path):
    shop.db.execute(
        "create table remark (id integer primary key, order_id bigint references sales_order, no int)"
    )
    shop.define(ORDERS % "" + "    remarks: {into: db.remark, key: [no]}")
    assert [advice.text for advice in advice_on(tmp_path, None)] == [
        "Create an index on remark (order_id, no)."
    ]
