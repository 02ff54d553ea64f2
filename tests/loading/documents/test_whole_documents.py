"""A document loads whole or not at all, and leaves whole when it is pruned."""

from pathlib import Path

import pytest
from support.loads import rejects
from support.orders import LINE_RULES, Orders, line, order, outcomes, refuse, stored, whole_tables

from inlade.errors import UsageError

GOOD = order("2", 5, line(1, "C"))
TAXES = "prune: true\nchildren: {taxes: {into: db.line_tax, prune: true}}"
HOOKS = """
    def check(row):
        if row["qty"] == "7":
            raise Reject("not seven", column="qty")
        return row
"""


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (line(2, qty="x"), "not a"),
        (line(2, "nope"), "no product with this sku"),
        (line(2, qty=0), "fails the check"),
        (line(2, qty=None), "is empty, and the column is mandatory"),
        (line(2, qty=99), "fails the check modest"),
        (line(2, qty=7), "not seven"),
        (line(2, qty=13), "unlucky"),
        (line(1), "an earlier row of the feed has this key"),
        (line(2, taxes=[{"code": "VAT", "rate": 13}]), "unlucky"),
    ],
)
def test_any_fault_holds_the_whole_document_back(shop, bad, reason):
    refuse(shop.db, "order_line", "new.qty = 13")
    refuse(shop.db, "line_tax", "new.rate = 13")
    shop.set_up(lines=f"{TAXES}\ntransform: hooks:check\nchecks: {{modest: \"qty <> '99'\"}}", hooks=HOOKS)
    shop.load(order("1", 9, line(1, "B"), line(9)))

    run = shop.load(order("1", 30, line(1), bad), GOOD, order("3", 30, line(1), bad))

    assert run.status == "partial"
    assert stored(shop.db) == {"1": (9, {1: ("B", 1), 9: ("A", 1)}), "2": (5, {1: ("C", 1)})}
    assert outcomes(run)["orders"] == {"inserted": 1, "rejected": 2}
    assert [at for at, _, why in rejects(run.imports[0]) if reason in why] == [1, 3]
    shop.project.undo(run.run)
    assert list(stored(shop.db)) == ["1"]


def test_the_usual_faults_leave_no_gaps_in_the_ids(pg, write):
    shop = Orders(pg, write).set_up()
    faulty = [line(1, "nope"), line(1, qty=0), line(1, qty=None), line(None)]
    shop.load(*(order(str(number), 1, item) for number, item in enumerate(faulty, 5)), GOOD)
    assert pg.rows("select id, number from sales_order") == [(1, "2")]


def test_a_deferred_trigger_sees_whole_documents(pg, write):
    shop = Orders(pg, write).set_up()
    pg.execute("""
        create function balanced() returns trigger language plpgsql as $$ begin
            if new.total <> (select coalesce(sum(qty), 0) from order_line where order_id = new.id) then
                raise 'the lines do not add up';
            end if;
            return new;
        end $$;
        create constraint trigger balanced after insert or update on sales_order
        deferrable initially deferred for each row execute function balanced()
    """)

    run = shop.load(
        *(order(str(total), total, line(1), line(2, qty=max(2, total - 1))) for total in range(2, 6))
    )

    assert sorted(stored(pg)) == ["3", "4", "5"]
    assert rejects(run.imports[0])[0] == (1, "", "the lines do not add up")


def test_a_value_that_a_rejected_document_wanted_goes_to_the_next(shop):
    refuse(shop.db, "line_tax", "new.rate = 13")
    first = order("1", 1, line(1, serial="S", taxes=[{"code": "VAT", "rate": 13}]))

    shop.set_up(lines=f"{TAXES}\nkey: line_no").load(
        first, order("2", 1, line(1, serial="S")), order("3", 1, line(1, serial="S"))
    )

    assert list(stored(shop.db)) == ["2"]


def test_faulty_documents_that_want_one_value_do_not_each_cost_a_round(lite_shop, monkeypatch):
    monkeypatch.setattr("inlade.loading.documents.faults.MOST_PARDONS", 1)
    refuse(lite_shop.db, "order_line", "new.serial = 'none'")
    rivals = [order(f"R{number}", 1, line(1, serial="none")) for number in range(6)]

    run = lite_shop.set_up(lines="key: line_no").load(GOOD, *rivals)

    assert outcomes(run)["orders"] == {"inserted": 1, "rejected": 6}
    assert Path(run.imports[0].rejects_file).read_text().count("unlucky") == 2  # the first, and one pardoned


def test_a_parent_that_comes_again_has_its_last_sound_list(lite_shop):
    shop = lite_shop.set_up()

    run = shop.load(
        order("1", 1, line(1), line(2)), order("1", 2, line(2, "B")), order("1", 3, line(3, "nope"))
    )

    assert stored(shop.db) == {"1": (2, {2: ("B", 1)})}
    assert outcomes(run) == {
        "orders": {"inserted": 1, "superseded": 1, "rejected": 1},
        "orders.lines": {"inserted": 1, "superseded": 2, "rejected": 1},
    }


@pytest.mark.parametrize("top", ["mode: insert", "newer: total", "where: total <> '3'"])
def test_the_children_of_a_skipped_parent_are_skipped(lite_shop, top):
    shop = lite_shop.set_up(top=top)
    shop.load(order("1", 5, line(1)))

    run = shop.load(order("1", 3, line(2)), GOOD)

    assert outcomes(run) == {name: {"inserted": 1, "skipped": 1} for name in ("orders", "orders.lines")}
    assert stored(shop.db)["1"] == (5, {1: ("A", 1)})


def test_with_the_unit_row_a_fault_costs_only_its_row_and_what_is_below(lite_shop):
    shop = lite_shop.set_up(top="reject_unit: row")

    run = shop.load(order("1", 30, line(1), line(2, "nope")), order("3", "x", line(1)), GOOD)

    assert stored(shop.db) == {"1": (30, {1: ("A", 1)}), "2": (5, {1: ("C", 1)})}
    assert outcomes(run)["orders.lines"] == {"inserted": 2, "rejected": 2}
    text = Path(run.imports[0].rejects_file).read_text().replace(",nope,", ",B,").replace(",x,", ",1,")
    shop.project.run("orders", files=[shop.write("mended.csv", text)]).raise_for_status()
    assert stored(shop.db)["1"] == (30, {1: ("A", 1), 2: ("B", 1)})
    assert stored(shop.db)["3"] == (1, {1: ("A", 1)})


def test_an_import_whose_every_document_is_rejected_fails_and_names_the_fault(lite_shop):
    run = lite_shop.set_up().load(order("1", 1, line(1), line(2, "nope")))
    assert run.imports[0].error.endswith("nothing was written. Line 1: sku: no product with this sku")
    assert len(rejects(run.imports[0])) == 3


def test_max_rejects_counts_documents(lite_shop):
    shop = lite_shop.set_up(top="max_rejects: 1")
    bad = [order(number, 1, line(1), line(2), line(3, "nope")) for number in "78"]
    assert shop.load(bad[0], GOOD).status == "partial"

    run = shop.load(*bad, order("9", 1))

    assert run.status == "failed"
    assert len(rejects(run.imports[0])) == 8
    assert list(stored(shop.db)) == ["2"]


def test_a_stored_child_that_cannot_be_removed_holds_its_document_back(shop):
    shop.set_up().load(order("1", 3, line(1), line(2), line(3)))
    shop.db.execute("insert into line_tax (line_id, code) select id, 'VAT' from order_line where line_no = 2")

    run = shop.load(order("1", 1, line(1)), GOOD)

    assert len(stored(shop.db)["1"][1]) == 3
    assert rejects(run.imports[0])[0][2].startswith("a stored row of order_line cannot be removed: ")


def test_pruning_a_parent_removes_its_whole_document_or_nothing_of_it(shop):
    shop.db.execute("create table shipment (line_id bigint references order_line)")
    taxed = line(1, taxes=[{"code": "VAT", "rate": 1}])
    shop.set_up(top="prune: true", lines=TAXES)
    shop.load(order("1", 1, taxed, line(2)), GOOD, order("3", 1, taxed, line(7)))
    shop.db.execute("insert into shipment select id from order_line where line_no = 7")
    before = whole_tables(shop.db)

    preview, run = shop.load(GOOD, dry_run=True), shop.load(GOOD)

    assert (
        [result.pruned for result in run.imports]
        == [result.pruned for result in preview.imports]
        == [1, 2, 1]
    )
    assert stored(shop.db) == {"2": (5, {1: ("C", 1)}), "3": (1, {1: ("A", 1, {"VAT": 1}), 7: ("A", 1)})}
    assert run.status == "partial"
    assert "a row of order_line stays" in run.imports[0].warnings[0]
    shop.project.undo(run.run)
    assert whole_tables(shop.db) == before


def test_a_child_with_a_key_of_its_own_moves_to_another_parent(lite_shop):
    shop = lite_shop.set_up(top="prune: true", lines="key: serial\nprune: true")
    shop.load(order("1", 1, line(1, serial="S")))
    [(id,)] = shop.db.rows("select id from order_line")

    run = shop.load(order("2", 1, line(1, serial="S")))

    assert outcomes(run) == {"orders": {"inserted": 1, "pruned": 1}, "orders.lines": {"updated": 1}}
    assert shop.db.rows("select l.id, number from order_line l join sales_order o on o.id = order_id") == [
        (id, "2")
    ]


def test_children_without_a_key_are_replaced_or_numbered(lite_shop):
    shop = lite_shop
    shop.db.execute(
        "create table remark (id integer primary key, order_id bigint references sales_order, body text)"
    )
    children = "children: {remarks: {into: db.remark, columns: {body: remarks}%s}}"
    shop.file, shop.text_of = "orders.jsonl", Orders.set_up(shop).text_of
    shop.define("orders: {from: orders.jsonl, into: db.sales_order, %s}" % (children % ""))
    with pytest.raises(UsageError, match="children cannot be told apart"):
        shop.load({"number": "1", "remarks": ["a"]})

    shop.define("orders: {from: orders.jsonl, into: db.sales_order, %s}" % (children % ", mode: replace"))
    shop.load({"number": "1", "remarks": ["a", "a"]}, {"number": "2", "remarks": ["b"]})
    run = shop.load({"number": "1", "remarks": ["x"]}, {"number": "1", "remarks": ["c"]})

    assert outcomes(run)["orders.remarks"] == {"inserted": 1, "superseded": 1, "pruned": 2}
    assert shop.db.rows("select order_id, body from remark order by 1") == [(1, "c"), (2, "b")]


def test_appended_parents_get_their_own_children(shop):
    shop.set_up(top="mode: append", lines="")
    run = shop.load(order("1", 1, line(1), line(2, "B")), GOOD, order("1", 9, line(3)))
    assert stored(shop.db) == {"1": (1, {1: ("A", 1), 2: ("B", 1)}), "2": (5, {1: ("C", 1)})}
    assert outcomes(run)["orders.lines"] == {"inserted": 3, "rejected": 1}


def test_two_children_in_one_table_prune_only_their_own_rows(lite_shop):
    shop = lite_shop.set_up()
    shop.db.execute("""
        create table address (id integer primary key, order_id bigint references sales_order, kind text,
                              city text, unique (order_id, kind))
    """)
    entry = "orders: {from: orders.jsonl, into: db.sales_order, children: {billing: %s, shipping: %s}}"
    shop.define(entry % (("{into: db.address, prune: true}",) * 2))
    with pytest.raises(Exception, match=r"would remove the rows that orders.shipping writes"):
        shop.load({"number": "1"}).raise_for_status()

    shop.define(entry % tuple(f"{{into: db.address, prune: {{scope: {{kind: {kind}}}}}}}" for kind in "bs"))
    shop.load({"number": "1", "billing": {"city": "Lyon"}, "shipping": {"city": "Graz"}})
    shop.load({"number": "1", "billing": {"city": "Metz"}, "shipping": []})
    assert shop.db.rows("select kind, city from address") == [("b", "Metz")]


def test_the_guards_watch_the_children_too(lite_shop):
    shop = lite_shop.set_up(lines="key: line_no\nprune: true")
    numbers = [str(number) for number in range(20)]
    shop.load(*(order(number, 1, line(1, serial=number)) for number in numbers))

    cleared = shop.load(*(order(number, 1, line(1, serial=None)) for number in numbers))
    emptied = shop.load(*(order(number, 2) for number in numbers))

    assert cleared.imports[0].guard == "cleared"
    assert "it would remove 20 of 20 rows of order_line" in emptied.imports[0].error
    assert shop.db.value("select count(serial) from order_line") == 20


def test_partitions_change_no_result(lite_shop):
    shop = lite_shop.set_up(
        top="partitions: 3", lines="transform: hooks:check", rules=LINE_RULES, hooks=HOOKS
    )
    run = shop.load(*(order(str(number), 1, line(1), line(2, qty=number)) for number in range(1, 10)))
    assert outcomes(run)["orders.lines"] == {"inserted": 16, "rejected": 2}
    assert [len(result.sets) for result in run.imports] == [3, 3]


def test_the_documents_of_several_files_stay_apart_in_a_sorted_rejects_file(lite_shop):
    shop = lite_shop.set_up()
    files = [
        shop.write(
            f"{number}.jsonl", shop.text_of([order(number, 1, line(1, "nope"), line(int(number))), GOOD])
        )
        for number in "78"
    ]
    run = shop.project.run("orders", files=files)
    header, *rows = Path(run.imports[0].rejects_file).read_text().splitlines(keepends=True)
    rows.sort(key=lambda row: "lines[" in row)

    shop.project.run(
        "orders", files=[shop.write("mended.csv", header + "".join(rows).replace(",nope,", ",B,"))]
    )

    assert {number: sorted(lines) for number, (_, lines) in stored(shop.db).items()} == {
        "2": [1],
        "7": [1, 7],
        "8": [1, 8],
    }


def test_a_dry_run_shows_a_pruned_parents_children_by_their_key(lite, write):
    shop = Orders(lite, write).set_up(top="prune: {max: 100%}")
    shop.load(order("A", 1, line(1)), order("B", 1, line(7)))
    _, lines = shop.load(order("A", 1, line(1)), dry_run=True).imports
    [(order_id,)] = lite.rows("select id from sales_order where number = 'B'")
    assert [change.key for change in lines.changes] == [{"order_id": str(order_id), "line_no": "7"}]


def test_a_replacing_child_says_what_it_would_delete_without_pruning(lite, write):
    shop = Orders(lite, write).set_up(lines="mode: replace")
    with pytest.raises(UsageError, match="replaces the rows that each loaded parent has in order_line"):
        shop.load(order("A", 1, line(1)), prune=False)
