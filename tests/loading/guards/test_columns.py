import json
from pathlib import Path
from textwrap import dedent

import pytest

import inlade


def test_a_dropped_column_stops_the_load_until_it_is_accepted(shop, feed):
    shop.one("stock")
    shop.run(feed(3))
    for dry_run in (True, False):
        result = shop.run(feed(4, "sku,qty"), dry_run=dry_run)
        assert (result.status, result.guard) == ("failed", "columns")
    assert shop.db.value("select count(*) from stock") == 3
    result = shop.run(feed(4, "sku,qty"), accept="columns")
    assert (result.status, result.inserted, result.guard) == ("succeeded", 1, None)
    assert result.warnings[0].startswith("The guard `columns` was accepted: `price` was filled by run 1")
    assert shop.run(feed(5, "sku,qty")).status == "succeeded"


@pytest.mark.parametrize("options", ["", "strict: true", "new_columns: add", "columns: {price: price}"])
def test_a_renamed_column_is_named_with_its_likely_successor(lite_shop, feed, options):
    lite_shop.one("stock", options)
    lite_shop.run(feed(3))
    result = lite_shop.run(feed(3, "sku,qty,unit_price"))
    assert (result.guard, result.error) == (
        "columns",
        "`price` was filled by run 1, and is not in this feed, which has a new header `unit_price`. "
        "Map it, or pass `--accept columns`.",
    )
    assert len(lite_shop.db.rows("select * from stock")[0]) == 4
    lite_shop.one("stock", "columns: {price: unit_price}")
    assert lite_shop.run(feed(3, "sku,qty,unit_price")).unchanged == 3


@pytest.mark.parametrize(
    ("options", "headers", "change"),
    [
        ("", "SKU,Qty,Price", ""),
        ("columns: {price: false}", "sku,qty", ""),
        ("columns: {price: {value: 1}}", "sku,qty", ""),
        ("guards: {columns: false}", "sku,qty", ""),
        ("", "sku,qty", "alter table stock drop price"),
    ],
)
def test_what_the_user_has_changed_is_no_alarm(lite_shop, feed, options, headers, change):
    lite_shop.one("stock")
    lite_shop.run(feed(3))
    lite_shop.db.execute(change)
    lite_shop.one("stock", options)
    assert lite_shop.run(feed(3, headers)).status == "succeeded"


def test_a_field_that_no_json_record_has_tonight_is_no_alarm(lite_shop):
    lite_shop.define("it: {from: feed.json, into: db.stock}")
    for record in ({"sku": "a", "price": 1}, {"sku": "b", "qty": 2}):
        lite_shop.write("feed.json", json.dumps([record]))
        assert lite_shop.project.run("it").status == "succeeded"


def test_a_given_file_and_a_rejects_file_leave_the_baseline(lite_shop, feed):
    lite_shop.one("stock")
    rejects = lite_shop.run(feed(3) + "x,many,1\n").rejects_file
    mended = lite_shop.write("mended.csv", Path(rejects).read_text().replace("many", "9"))
    for given in (mended, lite_shop.write("some.csv", feed(1, "sku,qty"))):
        assert lite_shop.project.run("it", files=[given]).status == "succeeded"
    assert "filled by run 1," in lite_shop.run(feed(3, "sku,qty")).error


def test_an_undo_rewinds_the_baseline(shop, feed):
    shop.one("stock")
    shop.run(feed(3, "sku,qty"))
    shop.run(feed(3))
    shop.project.undo(2).raise_for_status()
    assert shop.run(feed(3, "sku,qty")).status == "succeeded"


def test_a_failed_load_leaves_the_baseline(shop, feed):
    shop.one("stock", "max_rejects: 0")
    shop.run(feed(3, "sku,qty"))
    assert shop.run(feed(3, price="dear")).status == "failed"
    assert shop.run(feed(3, "sku,qty")).status == "succeeded"


def test_without_a_ledger_the_baseline_is_a_file(lite, write, feed):
    lite.execute("create table stock (sku text primary key, qty int)")
    text = f"version: 1\nconnections: {{db: {{url: '{lite.url}', ledger: off}}}}\nimports:\n"
    project = inlade.Project.open(write("inlade.yaml", text + "  it: {from: feed.csv, into: db.stock}"))
    for headers, guard in (("sku,qty", None), ("sku", "columns")):
        write("feed.csv", feed(2, headers))
        assert project.run("it").imports[0].guard == guard


def test_older_files_that_are_loaded_one_by_one_again_are_no_alarm(lite_shop, feed):
    lite_shop.define("it: {from: {path: 'stock-*.csv', pick: each}, into: db.stock}")
    lite_shop.write("stock-2027-01-04.csv", feed(2, "sku,qty"))
    lite_shop.write("stock-2027-01-05.csv", feed(2))
    assert [lite_shop.project.run("it").status for _ in range(2)] == ["succeeded"] * 2
    lite_shop.write("stock-2027-01-06.csv", feed(2, "sku,qty"))
    assert [result.guard for result in lite_shop.project.run("it").imports] == [None, None, "columns"]


def test_the_baseline_of_a_very_wide_feed_fits_the_ledger(shop, feed):
    shop.one("stock", "new_columns: ignore")
    wide = ",".join(f"{'ü' * 40}{number}" for number in range(300))
    shop.run(feed(1, f"sku,qty,{wide}"))
    assert "new header" not in shop.run(feed(1, f"sku,{wide}")).error


def test_the_command_line_shows_the_guard_and_resumes_past_it(lite_shop, feed, cli):
    lite_shop.one("stock")
    lite_shop.run(feed(3))
    lite_shop.write("feed.csv", feed(4, "sku,qty"))
    stopped = cli("run", "it", "--json")
    assert (stopped.returncode, json.loads(stopped.stdout)["imports"][0]["guard"]) == (1, "columns")
    assert json.loads(cli("show", "2", "--json").stdout)["imports"][0]["guard"] == "columns"
    wrong = cli("run", "it", "--accept", "colums")
    assert (wrong.returncode, "The guards are columns, " in wrong.stderr) == (2, True)
    assert cli("resume", "2", "--accept", "columns").returncode == 0
    assert lite_shop.db.value("select count(*) from stock") == 4


@pytest.mark.parametrize("lake", ["{}", "file://{}"])
def test_with_no_ledger_machines_still_share_the_baseline(pg, write, feed, tmp_path, monkeypatch, lake):
    pg.execute("create table stock (sku text primary key, qty int, price int)")
    text = f"""
        version: 1
        connections: {{shop: {{url: '{pg.url}', ledger: off}}}}
        state: '{pg.url}'
        lake: '{lake.format(tmp_path / "lake")}'
        imports: {{stock: {{from: stock.csv, into: shop.stock}}}}
    """
    project = inlade.Project.open(write("inlade.yaml", dedent(text)))

    def guard_on(machine, headers, **options):
        monkeypatch.setenv("INLADE_HOME", str(tmp_path / machine))
        write("stock.csv", feed(2, headers))
        return project.run("stock", **options).imports[0].guard

    assert guard_on("one", "sku,qty,price") is None
    assert guard_on("two", "sku,qty") == "columns"
    assert guard_on("two", "sku,qty", accept="columns") is None
    assert guard_on("one", "sku,qty") is None
