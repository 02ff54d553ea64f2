"""The guards on incremental imports."""

import pytest

from inlade.loading.guards import measures

ITEMS = "{source: erp, table: item, incremental: changed}"
APPEND = f"{{from: {ITEMS}, into: shop.log, mode: append, new_columns: ignore"


def fill(flow, first, count, brand="old", changed=None):
    rows = (f"('p{n}', '{brand}', 1, {changed or n})" for n in range(first, first + count))
    flow.erp.execute(f"insert into item values {', '.join(rows)}")


@pytest.fixture
def appending(flow):
    flow.shop.execute("create table log (id integer primary key, code text)")
    flow.define(f"orders: {APPEND}}}")
    fill(flow, 0, 100)
    assert flow.run().inserted == 100
    return flow


@pytest.mark.parametrize("options", [{"load": "full"}, {"load": "staged"}, {"version": 1}])
def test_an_append_is_not_loaded_from_the_start_again(appending, options):
    assert appending.run(**options).guard == "repeat"
    fill(appending, 100, 1)
    assert appending.run().inserted == 1
    assert appending.shop.value("select count(*) from log") == 101
    appending.shop.execute("delete from log")
    assert appending.run(load="full").inserted == 101


def test_a_renamed_append_goes_on_where_it_was(appending):
    appending.define(f"sales: {APPEND}}}")
    result = appending.run()
    assert (result.guard, "`renamed_from: orders`" in result.error) == ("repeat", True)
    appending.define(f"sales: {APPEND}, renamed_from: orders}}")
    fill(appending, 100, 1)
    assert appending.run().inserted == 1
    appending.define(f"sales: {APPEND}}}")
    assert (appending.run().status, appending.shop.value("select count(*) from log")) == ("succeeded", 101)


@pytest.mark.parametrize("counted_each_time", [100_000, 4])
def test_an_emptied_table_is_not_followed_by_increments(flow, monkeypatch, counted_each_time):
    monkeypatch.setattr(measures, "_COUNTED_EACH_TIME", counted_each_time)
    flow.products()
    fill(flow, 0, 30)
    flow.run()
    fill(flow, 30, 10)
    flow.run()
    flow.shop.execute("delete from product where code not in ('p1', 'p2')")
    result = flow.run()
    assert (result.guard, "product has 2 of the 40 rows that run 2 left" in result.error) == ("emptied", True)
    assert flow.run(load="full").inserted == 38
    assert flow.run().status == "succeeded"


@pytest.mark.parametrize("name", ["*", pytest.param("nightly", marks=pytest.mark.slow)])
def test_a_derived_table_does_not_follow_an_emptied_one(lite_flow, name):
    lite_flow.shop.execute("create table total (products int primary key)")
    counted = "{connection: shop, query: select count(*) as products from product}"
    lite_flow.define(
        f"products: {{from: {ITEMS}, into: shop.product, new_columns: ignore}}\n"
        f"total: {{from: {counted}, into: shop.total, mode: replace}}",
        rest="plans: {nightly: {imports: [products, total]}}",
    )
    fill(lite_flow, 0, 30)
    lite_flow.project.run("*").raise_for_status()
    lite_flow.shop.execute("delete from product")
    products, total = lite_flow.project.run(name).imports
    assert (products.guard, total.status) == ("emptied", "blocked")
    assert lite_flow.shop.rows("select products from total") == [(30,)]


def test_a_table_that_dwindles_is_no_alarm(lite_flow):
    lite_flow.products()
    fill(lite_flow, 0, 100)
    for most in (100, 60, 35, 20):
        lite_flow.shop.execute(f"delete from product where id > {most}")
        assert lite_flow.run().status == "succeeded"


def test_an_undone_increment_is_no_alarm(lite_flow):
    lite_flow.products()
    for first, count in ((0, 20), (20, 100), (120, 1)):
        fill(lite_flow, first, count)
        lite_flow.run()
    lite_flow.project.undo(2).raise_for_status()
    assert (lite_flow.run().status, len(lite_flow.stock())) == ("succeeded", 121)


def test_rejects_that_are_only_read_again_are_no_alarm(lite_flow):
    lite_flow.products()
    fill(lite_flow, 0, 50)
    fill(lite_flow, 50, 20, brand="unknown", changed=1000)
    assert [lite_flow.run().status for _ in range(2)] == ["partial"] * 2
    lite_flow.put("new", 1, 1001)
    assert lite_flow.run().inserted == 1
    fill(lite_flow, 2000, 60, brand="unknown")
    assert lite_flow.run().guard == "rejects"


def test_a_column_that_the_source_drops(lite_flow):
    lite_flow.products()
    fill(lite_flow, 0, 3)
    lite_flow.run()
    lite_flow.erp.execute("alter table item drop qty; insert into item values ('new', 'old', 9)")
    assert lite_flow.run().guard == "columns"
    assert lite_flow.run(load="staged").guard == "columns"


def test_an_edited_import_says_that_a_staged_load_is_due(lite_flow, cli):
    lite_flow.products("where: qty > 1")
    lite_flow.put("small", 1, 1)
    lite_flow.put("large", 2, 100_000)
    assert lite_flow.run().warnings == ()
    assert "is due" not in cli("check").stdout
    lite_flow.products()
    assert "A staged or full load is due" in cli("check").stdout
    for _ in range(2):
        assert "A staged or full load is due" in lite_flow.run().warnings[0]
    assert (lite_flow.run(load="staged").warnings, lite_flow.stock()) == ((), {"small": 1, "large": 2})


def test_a_new_column_says_that_a_full_load_is_due(lite_flow, cli):
    lite_flow.products()
    lite_flow.put("a", 1, 1)
    lite_flow.run()
    lite_flow.erp.execute("alter table item add note text default 'n'")
    lite_flow.shop.execute("alter table product add note text")
    assert "A full load is due" in cli("check").stdout
    for load in (None, "staged", None):
        assert "A full load is due" in lite_flow.run(load=load).warnings[-1]
    assert lite_flow.run(load="full").warnings == ()
    assert "is due" not in cli("check").stdout
