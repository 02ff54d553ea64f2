"""What an acceptance covers, and the way through several guards."""

from inlade.loading.guards.rules import record_trips
from inlade.loading.tally import Tally
from inlade.model.guards import Guard, Trip


def trip_id(finding, name="stock", guard=Guard.CLEARED, files=""):
    record_trips(tally := Tally(name, "stock"), [Trip(guard, finding, "Mend it")], (), (), lambda: files)
    return tally.trips[0].id


def test_a_trip_keeps_its_id_only_while_nothing_but_its_figures_move():
    finding = "`col1` is empty in all 999 rows."
    assert trip_id(finding) == trip_id("`col1` is empty in all 1,004 rows.")
    assert trip_id(finding) not in (
        trip_id("`col2` is empty in all 999 rows."),
        trip_id(finding, name="prices"),
        trip_id(finding, guard=Guard.COLUMNS),
        trip_id(finding, files="others"),
    )


def test_the_advice_repeats_the_flags_that_brought_the_load_so_far(lite_shop, feed):
    lite_shop.one("stock")
    lite_shop.run(feed(12))
    result = lite_shop.run(feed(12, "sku,qty", qty=""), accept="columns")
    assert result.error.endswith("or pass `--accept columns --accept cleared`.")


def test_no_later_file_overtakes_one_that_is_stopped(lite_shop, feed, write):
    lite_shop.define("it: {from: {path: 'in/*.csv', pick: each}, into: db.stock}")
    write("in/a.csv", feed(11, qty="many") + "A,1,1\n")
    write("in/b.csv", "sku,qty,price\nA,2,2\n")
    assert [result.status for result in lite_shop.project.run("it").imports] == ["failed", "blocked"]
    assert lite_shop.db.value("select count(*) from stock") == 0
