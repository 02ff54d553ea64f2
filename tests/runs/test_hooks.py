"""Python hooks."""

import json

import pytest
from support.loads import ITEM, counts, rejects

from inlade import UsageError

ITEMS = "select sku, qty, note from item order by sku"
FEED = "Art,qty\na,1\nskip,2\nbad,3\nb,\nbroken,1,1\n"
BY_ROW = """
    def clean(row):
        if row["Art"] == "skip":
            return None
        if row["Art"] == "bad":
            raise Reject("not for us", column="Art")
        return {"sku": row["Art"].upper()} | ({"qty": int(row["qty"]) * 2} if row["qty"] else {})
"""
BY_BATCH = """
    import pyarrow as pa, pyarrow.compute as pc

    def clean(batch):
        return pa.table({
            "sku": pc.utf8_upper(batch["Art"]),
            "qty": pc.multiply(batch["qty"].cast(pa.int64()), 2).fill_null(7),
            "_skip": pc.equal(batch["Art"], "skip"),
            "_reject": pc.if_else(pc.equal(batch["Art"], "bad"), "not for us", None),
        })
"""
LOGGING = """
    import json, pathlib

    def note(*what):
        with pathlib.Path(__file__).with_name("log").open("a") as file:
            print(json.dumps(what), file=file)

    def before(context):
        note("before", context.name, context.dry_run, list(context.connections))
    def on_changes(context):
        note("on_changes", context.result.inserted, [change.action for change in context.changes()])
        if any(change.after.get("qty") == "13" for change in context.changes()):
            raise Reject("unlucky")
    def on_reject(context):
        note("on_reject", [(each.line, each.column, each.row) for each in context.rejects()])
    def after(context):
        note("after", context.undo, list(context.changed_keys()))
"""
ALL_HOOKS = "\n".join(f"{name}: hooks:{name}" for name in ("before", "on_changes", "on_reject", "after"))


def log(tmp_path):
    entries = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    (tmp_path / "log").unlink()
    return entries


@pytest.mark.parametrize(
    ("kind", "code"), [("transform", BY_ROW), ("transform_batch", BY_BATCH)], ids=["row", "batch"]
)
def test_a_hook_changes_skips_and_rejects_rows(db, shop, kind, code):
    db.execute(ITEM + "insert into item (sku, qty) values ('B', 7)")
    shop.one("item", f"{kind}: hooks:clean", code)
    result = shop.run(FEED)
    assert counts(result) == {"inserted": 1, "unchanged": 1, "skipped": 1, "rejected": 2}
    assert rejects(result)[0] == (4, "Art" if kind == "transform" else "", "not for us")
    assert db.rows(ITEMS) == [("A", 2, None), ("B", 7, None)]
    with open(result.rejects_file) as file:  # noqa: PTH123
        assert "not for us,bad,3" in file.read()


def test_an_exception_names_the_row_and_the_users_line(lite, lite_shop):
    lite.execute(ITEM)
    lite_shop.one("item", "transform: hooks:clean", BY_ROW)
    error = lite_shop.run("Art,qty\na,1\nb,x\n").error
    assert "hooks:clean raised ValueError on line 3 of" in error
    assert 'hooks.py:8: return {"sku"' in error
    assert lite.rows(ITEMS) == []


@pytest.mark.parametrize(
    ("kind", "returned", "cause"),
    [
        ("transform", "[[row]]", "returned a list"),
        ("transform", "{1: 2}", "cannot name"),
        ("transform_batch", "row[:1]", "one row for each"),
    ],
)
def test_a_wrong_result_fails_the_import(lite, lite_shop, kind, returned, cause):
    lite.execute(ITEM)
    lite_shop.one("item", f"{kind}: hooks:clean", f"def clean(row): return {returned}")
    assert cause in lite_shop.run("sku\nA\nB\n").error


def test_a_missing_hook_is_wrong_usage(lite, lite_shop):
    lite.execute(ITEM)
    lite_shop.one("item", "after: hooks:nope")
    with pytest.raises(UsageError, match="no function nope"):
        lite_shop.run("sku\nA\n")


def test_a_hooks_numbers_are_not_read_as_the_feeds_cells_are(lite, lite_shop):
    lite.execute("create table t (k text primary key, n numeric(9, 3))")
    lite_shop.define(
        "it: {from: {path: feed.csv, decimal: ',', thousands: '.'}, into: db.t, transform: 'hooks:clean'}",
        """
        from decimal import Decimal
        def clean(row, context):
            return row | {"n": {"B": Decimal("1.234"), "C": 1.234, "D": context.run}.get(row["k"], row["n"])}
        """,
    )
    lite_shop.run("k;n\nA;1.234\nB;\nC;\nD;\n")
    assert lite.rows("select n from t order by k") == [(1234,), (1.234,), (1.234,), (1,)]


def test_a_hook_may_let_no_row_pass(lite, lite_shop):
    lite.execute(ITEM)
    lite_shop.one("item", "transform: hooks:clean", BY_ROW)
    assert counts(lite_shop.run("Art,qty\nskip,1\nbad,1\n")) == {"skipped": 1, "rejected": 1}
    assert counts(lite_shop.run("Art,qty\n")) == {}


def test_rows_that_a_hook_drops_are_never_pruned(db, shop):
    exact = ITEM.replace("sku text", "sku text collate utf8mb4_bin") if db.kind == "mysql" else ITEM
    db.execute(exact + "insert into item (sku) values ('bad'), ('BAD'), ('old')")
    shop.one("item", "transform: hooks:clean\nprune: true", BY_ROW)
    assert "Pruning is refused: a hook" in shop.run("Art,qty\na,1\nbad,1\n").error
    shop.one(
        "item", "transform: hooks:clean\nprune: true", "def clean(row): return row if row['qty'] else None"
    )
    assert counts(shop.run("sku,qty\na,1\nbad,\nBAD,\n")) == {"inserted": 1, "skipped": 2, "pruned": 1}


@pytest.mark.slow
def test_the_hooks_of_an_import_in_their_order(db, shop, tmp_path):
    db.execute(ITEM + "insert into item (sku) values ('OLD')")
    shop.one("item", ALL_HOOKS + "\nprune: true", LOGGING)
    shop.run("sku,qty\nA,1\nB,x\n", dry_run=True)
    assert [entry[0] for entry in log(tmp_path)] == ["before", "on_changes"]
    shop.run("sku,qty\nA,1\nB,x\n")
    assert log(tmp_path) == [
        ["before", "it", False, ["db"]],
        ["on_reject", [[3, "qty", {"sku": "B", "qty": "x"}]]],
        ["on_changes", 1, ["delete", "insert"]],
        ["after", False, [{"sku": "OLD"}, {"sku": "A"}]],
    ]
    shop.project.undo(2)
    assert log(tmp_path) == [["after", True, [{"sku": "A"}, {"sku": "OLD"}]]]


def test_on_changes_may_refuse(db, shop, tmp_path):
    db.execute(ITEM)
    shop.one("item", ALL_HOOKS, LOGGING)
    assert shop.run("sku,qty\nA,1\nB,13\n").error == "The hook hooks:on_changes refused: unlucky"
    assert (db.rows(ITEMS), [entry[0] for entry in log(tmp_path)]) == ([], ["before", "on_changes"])


def test_before_may_fetch_the_feed_and_a_failed_after_says_that_rows_were_written(lite, lite_shop, cli):
    lite.execute(ITEM)
    lite_shop.one(
        "item",
        "before: hooks:fetch\nafter: hooks:fail",
        """
        def fetch(context):
            print("fetching")
            with open("feed.csv", "w") as file:
                file.write("sku\\nA\\n")
        def fail(context):
            raise OSError("no cache")
    """,
    )
    done = cli("run", "it", "--json")
    (result,) = json.loads(done.stdout)["imports"]
    assert (done.returncode, result["inserted"], "fetching" in done.stderr) == (1, 1, True)
    assert result["error"].startswith("The rows were written. The hook hooks:fail raised OSError: no cache")
