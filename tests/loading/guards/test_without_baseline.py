"""The guards that hold for `inlade load` too."""

import pytest

import inlade


@pytest.fixture
def load(shop, write):
    def load(text, table="stock", **options):
        return inlade.load(write("feed.csv", text), shop.db.url, table=table, **options).imports[0]

    return load


@pytest.mark.parametrize("options", [{}, {"empty": "blank"}, {"mode": "replace"}])
def test_a_column_that_is_empty_throughout_clears_nothing(shop, load, feed, options):
    load(feed(11))
    result = load(feed(11, price=""), **options)
    assert (result.status, result.guard) == ("failed", "cleared")
    assert "`price` is empty in all 11 rows, which would clear 11 stored values" in result.error
    assert shop.db.value("select count(price) from stock") == 11
    assert load(feed(11, price=""), accept="cleared", **options).status == "succeeded"
    assert shop.db.value("select count(price) from stock") == 0


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_clearing_few_values_or_not_all_is_no_alarm(load, feed):
    load(feed(10) + feed(20, start=10, price="").partition("\n")[2])
    assert load(feed(30, qty="7", price="")).status == "succeeded"
    load(feed(30))
    assert load(feed(30, price=""), empty="keep").unchanged == 30
    assert load(feed(29, price="") + "29,29,29\n").updated == 29


def test_a_feed_of_mostly_rejects_is_not_loaded(shop, load, feed):
    text = feed(11, qty="many") + feed(10, start=11).partition("\n")[2]
    result = load(text)
    assert (result.status, result.guard, result.rejected) == ("failed", "rejects", 11)
    assert result.rejects_file
    assert shop.db.value("select count(*) from stock") == 0
    assert load(text, max_rejects="60%", dry_run=True).status == "partial"
    assert load(text + "21,1,1\n", dry_run=True).status == "partial"
    assert load(text, accept=["rejects"]).inserted == 10
    assert load(feed(11, qty="many")).guard == "rejects"


def test_mostly_rejects_publish_nothing(lite_shop, feed, tmp_path):
    hooks = f"def after(context):\n    open({str(tmp_path / 'published')!r}, 'w').close()"
    lite_shop.one("stock", "after: hooks:after", hooks)
    assert lite_shop.run(feed(999, qty="many") + "good,1,1\n").guard == "rejects"
    assert not (tmp_path / "published").exists()


def test_a_file_that_is_cut_short_replaces_nothing(shop, load, feed):
    load(feed(12), "log", mode="replace")
    result = load(feed(5), "log", mode="replace")
    assert (result.guard, shop.db.value("select count(*) from log")) == ("shrink", 12)
    assert "would leave 5 of the 12 rows in log" in result.error
    assert load(feed(6), "log", mode="replace", dry_run=True).status == "succeeded"
    rows = [{"sku": "a"}]
    assert inlade.load(rows, shop.db.url, table="log", mode="replace", dry_run=True).status == "succeeded"
    assert load(feed(5), "log", mode="replace", accept="shrink").inserted == 5


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.parquet"])
def test_an_export_of_no_rows_leaves_the_file(lite_shop, feed, tmp_path, name):
    imports = "it: {from: feed.csv, into: db.stock}\n"
    lite_shop.define(imports + f"out: {{from: {{connection: db, table: stock}}, into: {{file: {name}}}}}")
    lite_shop.run(feed(11))
    lite_shop.project.run("out").raise_for_status()
    content = (tmp_path / name).read_bytes()
    lite_shop.db.execute("delete from stock")
    assert lite_shop.project.run("out").imports[0].guard == "shrink"
    assert (tmp_path / name).read_bytes() == content
    assert lite_shop.project.run("out", accept="shrink").status == "succeeded"
    assert lite_shop.project.run("out").status == "succeeded"
