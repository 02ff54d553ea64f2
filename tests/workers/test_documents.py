"""Documents in plans on real workers, and in hot folders."""

import json

import pytest
from support.orders import LINE_RULES, TABLES, as_flat, as_json_lines, line, order, outcomes, stored
from support.sites import eventually, statuses

from inlade.errors import UsageError

pytestmark = pytest.mark.slow

PLAN = f"""
imports:
  orders:
    from: orders.jsonl
    into: db.sales_order
    prune: true
    partitions: 2
    on_changes: hooks:pruning
    after: hooks:committed
    children:
      lines:
        into: db.order_line
        {LINE_RULES}
        key: [line_no]
        prune: true
        transform: hooks:tidy
        children: {{taxes: {{into: db.line_tax, prune: true}}}}
  shipments:
    from: shipments.csv
    into: db.shipment
    columns: {{line_id: {{from: serial, lookup: serial}}}}
    prune: true
plans: {{nightly: {{imports: ["*"], after: "hooks:ended"}}}}
"""
HOOKS = """
    def tidy(row):
        gate("mapping")
        return row
    def pruning(context):
        if context.result.pruned:
            gate("pruning")
    def committed(context):
        gate("committed")
        note(*(len(list(context.changes(level.table))) for level in context.results))
    def ended(context):
        note(*(result.name for result in context.results))
"""
LEVELS = ("orders", "orders.lines", "orders.lines.taxes")
VAT = [{"code": "VAT", "rate": 20}]


def test_counts_hold_through_a_cancel_a_resume_and_takeovers_on_both_sides_of_commit(site):
    site.db.execute(f"""
        {TABLES}
        create table shipment (code text primary key, line_id bigint not null references order_line);
        insert into sales_order (number) values ('1'), ('2');
        insert into order_line (order_id, line_no, product_id, qty, serial)
            values (1, 1, 1, 1, 'a'), (1, 2, 1, 1, 'b'), (2, 1, 1, 1, 'c');
        insert into line_tax (line_id, code) values (2, 'VAT'), (3, 'VAT');
        insert into shipment values ('S1', 1), ('S2', 3)
    """)
    site.define(PLAN, HOOKS, shared=True)
    orders = [order("1", 1, line(1, serial="a", taxes=VAT)), order("3", 3, line(1, "B", serial="d"))]
    site.write("orders.jsonl", as_json_lines(orders))
    site.write("shipments.csv", "code,serial\nS1,a\nS3,d\n")
    site.shut("mapping", "pruning", "committed")
    site.workers(1, slots=3)
    number = site.project.run("nightly", detach=True).run

    site.reached("mapping")
    assert statuses(site.result(number)) == dict.fromkeys(LEVELS, "running") | {"shipments": "pending"}
    site.project.cancel(number)
    cancelled = site.ended(number)
    assert statuses(cancelled) == dict.fromkeys((*LEVELS, "shipments"), "cancelled")
    assert all(part.status.has_ended for level in cancelled.imports for part in level.sets)
    site.open("mapping")
    assert site.start("resume", number, "--detach").wait(90) == 0
    for gate in ("pruning", "committed"):
        site.reached(gate).kill()
        site.open(gate)
    result = site.ended(number)

    assert result.status == "succeeded"
    assert outcomes(result) == {
        "orders": {"inserted": 1, "updated": 1, "pruned": 1},
        "orders.lines": {"inserted": 1, "unchanged": 1, "pruned": 2},
        "orders.lines.taxes": {"inserted": 1, "pruned": 2},
        "shipments": {"inserted": 1, "unchanged": 1, "pruned": 1},
    }
    assert [len(level.sets) for level in result.imports[:2]] == [2, 2]
    assert stored(site.db) == {"1": (1, {1: ("A", 1, {"VAT": 20})}), "3": (3, {1: ("B", 1)})}
    assert site.notes == [(3, 3, 3), (*LEVELS, "shipments")]


FOLDER = """
imports:
  nested:
    from: in/nested-*.jsonl
    into: db.sales_order
    children: &children
      lines:
        into: db.order_line
        columns: {product_id: {from: sku, lookup: sku}, sent_on: {file: date}}
        prune: true
  flat: {from: in/flat-*.csv, into: db.sales_order, group_by: [number], children: *children}
plans: {p: {imports: [nested, flat], schedule: {watch: in, complete: %s}}}
"""


def test_a_hot_folder_takes_nested_and_flat_documents(lite_site):
    site = lite_site
    site.db.execute(TABLES + "alter table order_line add column sent_on date")
    site.define(FOLDER % "settled")
    with pytest.raises(UsageError, match="as flat removes the rows that a file lacks"):
        site.project.run("p")
    site.define(FOLDER % "renamed")
    (folder := site.folder / "in").mkdir()
    bad = order("2", 2, line(1), line(2, "nope"))
    site.write("in/nested-2027-01-05.jsonl", as_json_lines([order("1", 1, line(1)), bad]))
    site.write("in/flat-2027-01-06.csv", as_flat([order("3", 3, line(1), line(2))]))
    site.write("in/flat-2027-01-07.csv", as_flat([bad]))
    site.workers()
    eventually(lambda: len([*folder.glob("*/*.result.json")]) == 3 and not [*folder.glob("processing/*")], 90)

    failed = json.loads((folder / "error/flat-2027-01-07.csv.result.json").read_text())
    assert [(level["name"], level["rejected"]) for level in failed["imports"]] == [
        ("flat", 1),
        ("flat.lines", 2),
    ]
    [rejects] = folder.glob("*/nested*rejects*")
    (folder / "mended.part").write_text(rejects.read_text().replace("nope", "B"))
    (folder / "mended.part").rename(folder / rejects.name)
    eventually(lambda: "2" in stored(site.db), 90)
    query = "select number, sent_on from order_line join sales_order o on o.id = order_id order by 1"
    assert [(number, str(day)[-1]) for number, day in site.db.rows(query)] == [
        *zip("12233", "55566", strict=True)
    ]
