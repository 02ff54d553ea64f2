"""Files that come late, or twice."""

import gzip
import os

import pytest

from inlade.model.file_names import stamp_of


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("stock-2026-12-31.csv", "STOCK-2027-01-01.csv"),
        ("20270104_stock.csv", "20270105_stock.csv"),
        ("stock 31.12.2026.csv", "stock 01.01.2027.csv"),
        ("stock-20270104-093000.csv", "stock-20270104-100000.csv"),
        ("stock-2027-01-04T09-30.csv", "stock-2027-01-05.csv"),
        ("2027/01/04/stock.csv", "2027/01/05/stock.csv"),
        ("price-9.csv", "price-10.csv"),
    ],
)
def test_names_that_are_alike_are_ranked(older, newer):
    one, other = (stamp_of(name, ["price-{sequence}.csv"]) for name in (older, newer))
    assert one.series == other.series
    assert one.rank < other.rank


def test_other_names_are_not():
    assert [stamp_of(name) for name in ("stock-9.csv", "03-04-2027.csv", "20271399.csv", "2027-01.csv")] == [
        None
    ] * 4
    assert stamp_of("sales-20270104-0007.csv").series != stamp_of("sales-20270104-0012.csv").series


@pytest.mark.parametrize(
    ("names", "newest"),
    [
        (["stock-2027-01-05.csv", "stock-2027-01-04.csv"], 0),
        (["stock-01.01.2027.csv", "stock-31.12.2026-again.csv"], 0),
        (["stock-2027-01-05-b.csv", "stock-2027-01-05-a.csv", "stock-2027-01-04.csv"], 1),
        (["stock-2027-01-05.csv", "stock-2027-01-04.csv", "stock-latest.csv"], 2),
        (["stock-2.csv", "stock-1.csv"], 1),
    ],
)
def test_newest_goes_by_full_dates_and_otherwise_by_time(lite_shop, feed, names, newest):
    lite_shop.define("it: {from: {path: '2026-01-01/stock-*', pick: newest}, into: db.stock, prune: true}")
    for number, name in enumerate(names):
        os.utime(lite_shop.write(f"2026-01-01/{name}", feed(1, qty=str(number))), (number, number))
    lite_shop.project.run("it").raise_for_status()
    assert lite_shop.db.rows("select qty from stock") == [(newest,)]


def test_an_older_file_does_not_roll_the_table_back(shop, feed, tmp_path):
    shop.define("it: {from: 'stock-*.csv', into: db.stock}")
    shop.write("stock-2027-01-04.csv", feed(2, qty="4"))
    newest = shop.write("stock-2027-01-05.csv", feed(2, qty="5"))
    shop.define("it: {from: 'stock-*.csv', into: db.stock, duplicates: last}")
    assert [shop.project.run("it").status for _ in range(2)] == ["succeeded"] * 2
    newest.unlink()
    [result] = shop.project.run("it").imports
    assert result.guard == "order"
    assert "stock-2027-01-04.csv is older than stock-2027-01-05.csv" in result.error
    assert shop.db.rows("select distinct qty from stock") == [(5,)]
    assert shop.project.run("it", accept="order").imports[0].updated == 2
    assert shop.project.run("it").status == "succeeded"


@pytest.mark.parametrize(
    ("into", "late", "guard"),
    [
        ("db.stock", "north/stock-2027-01-04.csv", "order"),
        ("db.stock", "south/stock-2027-01-04.csv", None),
        ("db.stock", "north/promo-2027-01-04.csv", None),
        ("db.stock, newer: qty", "north/stock-2027-01-04.csv", None),
        ("db.log, mode: append", "north/stock-2027-01-04.csv", None),
    ],
)
def test_an_increment_that_comes_late(lite_shop, feed, into, late, guard):
    lite_shop.define(f"it: {{from: {{path: 'in/*/*.csv', incremental: true}}, into: {into}}}")
    lite_shop.write("in/north/stock-2027-01-05.csv", feed(2, qty="5"))
    lite_shop.project.run("it").raise_for_status()
    lite_shop.write(f"in/{late}", feed(2, qty="4"))
    assert lite_shop.project.run("it").imports[0].guard == guard


def test_the_same_rows_are_not_appended_twice(shop, feed):
    shop.one("log", "mode: append")
    assert [shop.run(text).guard for text in (feed(3), feed(3, start=3), feed(0), feed(0))] == [None] * 4
    for text in (feed(3), feed(3).replace("\n", "\r\n")):
        assert shop.run(text).guard == "repeat"
    assert shop.db.value("select count(*) from log") == 6
    assert shop.run(feed(3), accept="repeat").inserted == 3


def test_a_feed_that_has_grown_is_not_appended_whole(lite_shop, feed):
    lite_shop.one("log", "mode: append")
    lite_shop.run(feed(3))
    assert "starts with the 3 rows that run 1 appended" in lite_shop.run(feed(5)).error
    assert lite_shop.run(feed(5, start=1)).inserted == 5


def test_what_was_undone_or_emptied_may_be_appended_again(shop, feed):
    shop.one("log", "mode: append")
    for start in (0, 3, 6):
        shop.run(feed(3, start=start))
    shop.project.undo(3).raise_for_status()
    shop.project.undo(1).raise_for_status()
    assert [shop.run(feed(3, start=start)).guard for start in (0, 3, 6)] == [None, "repeat", None]
    shop.db.execute("delete from log")
    assert [shop.run(feed(3, start=start)).guard for start in (0, 3, 6)] == [None] * 3


def test_a_known_file_under_a_new_name(lite_shop, feed):
    lite_shop.define("it: {from: {path: in, incremental: true}, into: db.log, mode: append}")
    lite_shop.write("in/a.csv", feed(3))
    lite_shop.write("in/b.csv", feed(3, start=3))
    lite_shop.project.run("it").raise_for_status()
    lite_shop.write("in/b.csv", feed(4, start=3))
    assert lite_shop.project.run("it").imports[0].inserted == 1
    lite_shop.write("in/c.csv.gz", gzip.compress(feed(4, start=3).encode()))
    assert lite_shop.project.run("it").imports[0].error.startswith("c.csv.gz has the same rows as a file")
    assert lite_shop.db.value("select count(*) from log") == 7


def test_two_imports_may_append_parts_of_one_file(lite_shop, feed):
    lite_shop.write("feed.csv", feed(4))
    part = "{{from: feed.csv, into: db.log, mode: append, where: {}}}"
    high = "high: " + part.format("qty::int > 1")
    lite_shop.define("low: " + part.format("qty::int < 2") + "\n" + high)
    assert [result.inserted for result in lite_shop.project.run("*").imports] == [2, 2]
    lite_shop.define("renamed: " + part.format("qty::int < 2") + "\n" + high)
    assert lite_shop.project.run("renamed").imports[0].guard == "repeat"
