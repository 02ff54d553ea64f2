"""Cursors that run ahead, rows that commit late, sources that go back, and ranges."""

import json
import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

import pytest

from inlade import UsageError


class Sales:
    """An import of the source's `sale` into a table like it."""

    def __init__(self, flow, kind="text"):
        self.flow = flow
        flow.erp.execute(f"create table sale (id integer primary key, at {kind}, what text)")

    def define(self, cursor, mode="upsert", feed="source: erp, table: sale", more="", others="", **rest):
        columns = "n integer primary key, id int" if mode == "append" else "id integer primary key"
        self.flow.shop.execute(f"create table if not exists sale ({columns}, at text, what text)")
        own = f"sales: {{from: {{{feed}, incremental: {cursor}}}, into: shop.sale, mode: {mode}, {more}}}"
        self.flow.define(f"{own}\n{others}", **rest)

    def add(self, ids, at=None, what="old"):
        stamp = "null" if at is None else f"'{at}'"
        rows = ", ".join(f"({id}, {stamp}, '{what}')" for id in ([ids] if isinstance(ids, int) else ids))
        self.flow.erp.execute(f"insert into sale values {rows}")

    def change(self, statement):
        self.flow.erp.execute(statement)

    def run(self, **options):
        return self.flow.run("sales", **options)

    def is_right(self, columns="id, what"):
        query = f"select {columns} from sale order by 1, 2"
        return self.flow.shop.rows(query) == self.flow.erp.rows(query)

    def newest(self, cli):
        return json.loads(cli("lake", "sales", "--json").stdout)[0]


@pytest.fixture
def sales(lite_flow):
    return Sales(lite_flow)


@pytest.fixture
def hundred(sales):
    sales.add(range(1, 101))
    return sales


def from_now(**shift):
    return (datetime.now(UTC) + timedelta(**shift)).strftime("%Y-%m-%d %H:%M:%S")


def test_a_stamp_in_2207_hides_nothing_and_is_told_of_once(sales, cli):
    sales.define("at")
    sales.add(1, "2020-01-04 09:00")
    sales.run()
    sales.add(2, "2207-01-04 09:00")
    assert "in the future in some rows, up to 2207-01-04 09:00" in sales.run().warnings[0]
    sales.add(3, "2020-01-05 09:00")
    assert (sales.run().warnings, sales.is_right()) == ((), True)
    assert (sales.newest(cli)["kind"], sales.newest(cli)["watermark"]) == ("increment", "2020-01-05 09:00")


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "zone"), [("timestamptz", "+00"), ("timestamp", ""), ("date", "")])
def test_typed_cursors_of_a_query(pg_flow, kind, zone):
    sales = Sales(pg_flow, kind)
    sales.define("at", "append", feed="source: erp, query: select * from sale")
    for id, at in enumerate(
        ("2020-01-05 00:00:01", "2207-01-01 00:00", "2020-01-04 23:59:59", "2020-01-09 10:00")
    ):
        sales.add(id, at + zone)
        assert sales.run().inserted == 1
    sales.add(9, "2020-01-02 12:00" + zone)
    assert sales.run(since=date(2020, 1, 2), until="2020-01-02").inserted == 1
    assert sales.is_right()


@pytest.mark.parametrize(("offset", "wrong"), [(0, 10), (-8, 5), (14, 0)])
def test_a_time_with_no_zone_that_runs_ahead_hides_nothing(sales, offset, wrong):
    sales.define("{column: at, lookback: 0}")
    sales.add(1, from_now(hours=offset, seconds=-5))
    sales.add(2, from_now(hours=offset + wrong))
    assert sales.run().warnings == ()
    sales.add(3, from_now(hours=offset))
    assert (sales.run().inserted, sales.is_right()) == (1, True)


def test_a_stated_zone_spares_reading_hours_again(sales, cli):
    sales.define("at", feed="source: erp, table: sale, timezone: '+09:00'")
    for id, hours in enumerate((2, 8, 12)):
        sales.add(id, from_now(hours=hours))
    assert "in the future" in sales.run().warnings[0]
    sales.run()
    assert sales.newest(cli)["rows"] == 2


def test_a_function_is_asked_in_its_own_spelling(sales, write, tmp_path):
    write(
        "api.py",
        "import contextlib, sqlite3\n"
        "def rows(since):\n"
        "    assert since in (None, '2020-01-04T08:50:00+02:00'), since\n"
        f"    with contextlib.closing(sqlite3.connect({str(tmp_path / 'erp.db')!r})) as erp:\n"
        "        found = erp.execute('select * from sale').fetchall()\n"
        "    for row in found:\n"
        "        if row[1] >= (since or ''):\n"
        "            yield dict(zip(('id', 'at', 'what'), row))\n",
    )
    sales.define("at", "append", feed="python: 'api:rows'")
    sales.add(1, "2020-01-04T09:00:00+02:00")
    sales.add(2, "2207-01-04T09:00:00+02:00")
    sales.run()
    sales.add(3, "2020-01-04T08:59:59+02:00")
    assert (sales.run().inserted, sales.is_right()) == (1, True)


@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_a_future_watermark_of_format_1_heals(sales, home, mode):
    sales.define("at", mode)
    sales.add(1, "2020-01-04 09:00")
    sales.add(2, "2207-01-04 09:00")
    sales.run()
    (path,) = home.glob("lake/erp*/000001/manifest.json")
    stored = json.loads(path.read_text())
    coverage = {"is_full": True, "recipe": stored["coverage"]["recipe"], "watermark": "2207-01-04 09:00"}
    path.write_text(json.dumps(stored | {"format_version": 1, "coverage": coverage}))
    sales.add(3, "2020-01-01 09:00")
    assert (sales.run().inserted, sales.is_right()) == (1, True)
    assert sales.run().warnings == ()


@pytest.mark.parametrize("mode", ["upsert", "append"])
@pytest.mark.parametrize(
    ("cursor", "seen", "late"),
    [
        ("at", "2020-01-04 09:00:01", "2020-01-04 09:00:00"),
        ("at", "2020-01-05", "2020-01-04"),
        ("at", "1578128401000", "1578128400500"),
        ("id", None, None),
    ],
)
def test_a_row_that_commits_late_is_loaded_once(sales, mode, cursor, seen, late):
    sales.define(cursor, mode)
    if seen and seen.isdecimal():  # milliseconds
        sales.add(0, 1578128000000)
    sales.add(2, seen)
    sales.run()
    sales.add(1, late)
    assert [sales.run().inserted for _ in range(2)] == [1, 0]
    assert sales.is_right()


def test_a_lookback_of_0_switches_the_default_off(sales):
    sales.define("{column: id, lookback: 0}")
    sales.add(2)
    sales.run()
    sales.add(1)
    assert sales.run().inserted == 0


def test_the_default_lookback_leaves_edits_and_rejects_alone(hundred):
    hundred.define("id", more="checks: {sound: id <> 50}")
    assert hundred.run().rejected == 1
    hundred.flow.shop.execute("update sale set what = 'edited' where id = 60")
    result = hundred.run()
    assert (result.read, result.updated, result.rejected) == (1, 0, 0)


def test_a_bulk_write_is_neither_loaded_nor_read_for_ever(lite_flow, cli):
    sales = Sales(lite_flow, "int")
    sales.define("at")
    sales.add(range(200, 2700), 7)
    assert [sales.run().read for _ in range(2)] == [2500, 0]
    sales.add(101, 9)
    assert sales.run().read == 1
    sales.add(100, 8)
    assert (sales.run().inserted, sales.newest(cli)["rows"], sales.is_right()) == (1, 2, True)


RESTORES = pytest.mark.parametrize(
    ("cursor", "new_orders"),
    [("id", 5), ("id", 30), ("{column: id, lookback: 0}", 5), ("{column: id, lookback: 3}", 30)],
)


@RESTORES
def test_a_keyed_import_reads_a_restored_source_in_full(hundred, cursor, new_orders):
    hundred.define(cursor, more="prune: {max: 100%}")
    hundred.run()
    hundred.change("delete from sale where id > 80; update sale set what = 'earlier' where id = 3")
    hundred.add(range(81, 81 + new_orders), what="new")
    assert re.search(
        "read in full, as (the highest `id` fell from 100 to 85|.* other values)", hundred.run().warnings[0]
    )
    assert hundred.is_right()
    assert not any("in full" in warning for warning in hundred.run().warnings)


@pytest.mark.parametrize("feed", ["table: sale", "query: select * from sale"])
def test_a_restore_shows_though_later_rows_have_come(sales, feed):
    sales.define("at", feed=f"source: erp, {feed}")
    sales.add([1, 2], "2020-01-01 09:00")
    sales.run()
    for id, day in ((1, 2), (2, 3), (2, 4)):
        sales.change(f"update sale set what = 'day {day}', at = '2020-01-0{day} 09:00' where id = {id}")
        assert sales.run().warnings == ()
    sales.change("update sale set what = 'old', at = '2020-01-01 09:00'")
    sales.add(3, "2020-01-05 09:00")
    assert ("read in full" in sales.run().warnings[0], sales.is_right()) == (True, True)


def test_a_second_change_within_one_day_is_no_alarm(sales):
    sales.define("at", "append")
    sales.add([1, 2], "2020-01-04")
    sales.run()
    sales.change("update sale set what = 'again'")
    assert (sales.run().inserted, sales.run().inserted) == (2, 0)


@pytest.mark.slow
@RESTORES
def test_an_append_stops_at_a_restored_source_until_that_is_accepted(hundred, cursor, new_orders):
    hundred.define(cursor, "append")
    hundred.run()
    hundred.change("delete from sale where id > 80")
    hundred.add(range(81, 81 + new_orders), what="new")
    for _ in range(2):
        result = hundred.run()
        assert (result.guard, "under the same `id`, from 81 on" in result.error) == ("cursor", True)
    assert hundred.run(accept="cursor").inserted == new_orders
    hundred.add(81 + new_orders, what="new")
    assert [(result.inserted, result.warnings) for result in (hundred.run(), hundred.run())] == [
        (1, ()),
        (0, ()),
    ]


def test_an_append_stops_where_new_orders_come_nights_after_the_restore(hundred):
    hundred.define("id", "append")
    hundred.run()
    hundred.change("delete from sale where id > 80")
    assert [hundred.run().status for _ in range(2)] == ["succeeded"] * 2
    hundred.add(81, what="new")
    assert hundred.run().guard == "cursor"
    hundred.flow.shop.execute("delete from sale")
    assert hundred.run(load="full").inserted == 81
    hundred.add(82, what="new")
    assert (hundred.run().inserted, hundred.is_right()) == (1, True)


@pytest.mark.parametrize("cursor", ["id", "{column: id, lookback: 0}"])
@pytest.mark.parametrize("runs_between", [0, 1])
def test_deleting_the_newest_row_is_no_alarm_though_its_id_is_used_again(hundred, cursor, runs_between):
    hundred.define(cursor, "append")
    hundred.run()
    hundred.change("delete from sale where id = 100")
    results = [hundred.run() for _ in range(runs_between)]
    hundred.change("insert into sale (what) values ('new'), ('newer')")
    results.append(hundred.run())
    assert {(result.status, result.warnings) for result in results} == {("succeeded", ())}
    stored = hundred.flow.shop.rows("select id, what from sale where n > 99 order by n")
    assert stored == [(100, "old"), (100, "new"), (101, "newer")]


@pytest.mark.slow
@pytest.mark.parametrize("gone", ["true", "id > 10", "id = 50"])
def test_rows_that_vanish_and_return_are_not_appended_again(hundred, gone):
    hundred.define("{column: id, lookback: 60}", "append")
    hundred.run()
    hundred.change(f"create table kept as select * from sale where {gone}; delete from sale where {gone}")
    hundred.run()
    hundred.change("insert into sale select * from kept")
    assert (hundred.run().status, hundred.is_right()) == ("succeeded", True)


def test_a_restore_that_a_scheduled_extract_found_reaches_each_import(hundred):
    hundred.flow.shop.execute("create table latest (id integer primary key, at text, what text)")
    latest = "latest: {from: {source: erp, table: sale, incremental: id}, into: shop.latest}"
    hundred.define("id", "append", others=latest, source="refresh: scheduled")
    project = hundred.flow.project
    project.ingest("erp")
    project.run("*")
    hundred.change("update sale set what = 'new' where id > 80")
    for _ in range(2):
        project.ingest("erp")
    result = hundred.flow.run("latest")
    assert (result.updated, "read in full, as 20 rows hold other" in result.warnings[0]) == (20, True)
    assert hundred.run().guard == "cursor"


def test_a_scheduled_append_starts_afresh_without_the_rows_that_a_restore_took(hundred):
    hundred.define("id", "append", source="refresh: scheduled")
    hundred.flow.project.ingest("erp")
    hundred.run()
    hundred.change("update sale set what = 'new' where id > 80")
    hundred.flow.project.ingest("erp")
    hundred.flow.shop.execute("delete from sale")
    assert (hundred.run(load="full").inserted, hundred.is_right()) == (100, True)


@pytest.mark.slow
@pytest.mark.parametrize("tables", ["", ", tables: ['*']"])
def test_a_failed_scheduled_extract_stops_all_its_readers(hundred, tmp_path, monkeypatch, tables):
    others = (
        "file: {from: {source: erp, table: item}, into: {file: out.csv}}\n"
        "view: {from: {query: select * from item, feeds: {item: {source: erp, table: item}}},"
        " into: {file: v.csv}}"
    )
    lake = f"lake: 'file://{tmp_path}/shared'"
    hundred.define("id", others=others, source=f"refresh: scheduled{tables}", rest=lake)
    project, source = hundred.flow.project, hundred.flow.erp.path
    project.ingest("erp")
    source.rename(tmp_path / "away.db")
    with suppress(UsageError):
        project.ingest("erp")
    monkeypatch.setenv("INLADE_HOME", str(tmp_path / "another machine"))
    results = project.run("*").imports
    assert [result.guard for result in results] == ["stale"] * 3
    assert "The latest extract of erp:sale failed at" in results[0].error
    assert hundred.run(accept="stale").inserted == 100
    (tmp_path / "away.db").rename(source)
    project.ingest("erp")
    assert project.run("*").status == "succeeded"


def test_a_scheduled_extract_that_never_ends_is_stale_too(hundred, tmp_path, monkeypatch):
    def interrupt(progress):
        raise KeyboardInterrupt

    def define(wait):
        hundred.define("id", source=f"refresh: scheduled, wait_timeout: {wait}", rest="lake: shared")

    define("1h")
    hundred.flow.project.ingest("erp")
    with pytest.raises(KeyboardInterrupt):
        hundred.flow.project.ingest("erp", progress=interrupt)
    assert hundred.run().guard == "stale"
    monkeypatch.setenv("INLADE_HOME", str(tmp_path / "another machine"))
    assert hundred.run().status == "succeeded"
    define("1ms")
    assert hundred.run().guard == "stale"


def test_a_range_is_loaded_again_and_moves_nothing(hundred, cli):
    hundred.define("{column: id, lookback: 0, keys: id}", more="prune: true")
    hundred.run()
    hundred.change("update sale set what = 'mended' where id < 50; delete from sale where id = 15")
    assert cli("run", "sales", "--since", "10", "--until", "20").returncode == 0
    counted = "select count(*), min(id), max(id) from sale where what = 'mended'"
    assert hundred.flow.shop.rows(counted) == [(10, 10, 20)]
    assert (hundred.flow.shop.value("select count(*) from sale"), hundred.newest(cli)["watermark"]) == (
        100,
        "100",
    )
    result = hundred.run()
    assert (result.read, result.pruned) == (1, 1)
    assert hundred.run(load="staged").updated == 0


def test_a_range_appends_only_what_is_missing(hundred):
    hundred.define("{column: id, lookback: 0}", "append")
    hundred.change("delete from sale where id = 15")
    hundred.run()
    hundred.add([15, 101])
    assert [hundred.run(since=10).inserted, hundred.run(since=1).inserted, hundred.run().inserted] == [
        2,
        0,
        0,
    ]
    assert hundred.is_right()
    hundred.change("update sale set what = 'other' where id = 15")
    assert hundred.run(since=10).guard == "cursor"


@pytest.mark.slow
def test_a_plan_takes_a_range(hundred):
    hundred.define("{column: id, lookback: 0}", rest="plans: {nightly: {imports: [sales]}}")
    hundred.run()
    hundred.change("update sale set what = 'mended'")
    assert hundred.flow.run("nightly", since=10, until=19).updated == 10


def test_a_range_that_cannot_be_loaded_says_why(hundred):
    hundred.define("id", others="plain: {from: {source: erp, table: item}, into: shop.product}")
    assert "no watermark yet" in hundred.run(since=1).error
    hundred.run()
    assert "--since takes a number, as the cursor `id`" in hundred.run(since="2020-01-04").error
    assert "comes before" in hundred.run(since=5, until=4).error
    for name, options, words in (
        ("plain", {"since": 1}, "plain has none"),
        ("sales", {"until": 1}, "Give --since too"),
        ("sales", {"since": 1, "load": "full"}, "goes with no"),
    ):
        with pytest.raises(UsageError, match=words):
            hundred.flow.run(name, **options)
