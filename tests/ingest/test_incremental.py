import shutil

import pytest

from inlade import UsageError


def counts(result):
    names = ("read", "inserted", "updated", "unchanged", "superseded", "skipped", "rejected", "pruned")
    assert result.error is None
    return {name: getattr(result, name) for name in names if getattr(result, name)}


def test_the_first_run_is_full_and_later_ones_start_at_the_watermark(flow):
    flow.products()
    for number in range(1, 6):
        flow.put(f"p{number}", 1, number)
    assert counts(flow.run()) == {"read": 5, "inserted": 5}
    assert counts(flow.run()) == {"read": 1, "unchanged": 1}
    flow.put("tied", 1, 5)
    flow.put("p1", 2, 6)
    flow.put("undated", 1, "null")
    assert counts(flow.run()) == {"read": 4, "inserted": 2, "updated": 1, "unchanged": 1}
    assert counts(flow.run(load="full")) == {"read": 7, "unchanged": 7}


def test_a_lookback_finds_a_row_that_committed_late(pg_flow):
    flow = pg_flow
    flow.erp.execute("alter table item alter changed type timestamptz using null")
    flow.products(incremental="{column: changed, lookback: 60s}")
    flow.put("early", 1, "'2026-01-05 11:00+00'")
    flow.put("a", 1, "'2026-01-05 12:00+00'")
    flow.run()
    flow.put("late", 1, "'2026-01-05 11:59:50+00'")
    assert counts(flow.run()) == {"read": 2, "inserted": 1, "unchanged": 1}


@pytest.mark.parametrize(
    ("incremental", "words"),
    [("chnged", "Did you mean changed"), ("{column: changed, lookback: 5m}", "is a duration")],
)
def test_a_wrong_cursor_fails_the_first_run(lite_flow, incremental, words):
    lite_flow.products(incremental=incremental)
    lite_flow.put("a", 1, 1)
    assert words in lite_flow.run().error
    assert lite_flow.stock() == {}


@pytest.mark.slow
@pytest.mark.parametrize("ledger", ["", "ledger: off"])
def test_a_failed_load_or_a_dry_run_skips_no_version(flow, ledger):
    flow.products("checks: {small: qty < 10}\nmax_rejects: 0", shop=ledger)
    flow.put("a", 1, 1)
    flow.run()
    flow.put("b", 10, 2)
    flow.put("c", 1, 3)
    assert flow.run().status == "failed"
    flow.erp.execute("delete from item where code = 'b'")
    flow.put("c", 2, 4)
    flow.products("duplicates: reject", shop=ledger)
    assert flow.run(dry_run=True).inserted == 2
    flow.put("d", 1, 5)
    result = flow.run()
    (warning,) = result.warnings
    assert (result.inserted, result.rejected, "has been edited" in warning) == (3, 0, True)
    assert flow.stock() == {"a": 1, "b": 10, "c": 2, "d": 1}
    assert flow.run().read == 1


@pytest.mark.slow
def test_a_row_without_its_parent_is_tried_until_that_arrives(flow):
    flow.products()
    flow.put("waits", 1, 1, brand="new")
    flow.put("moves_on", 1, 2, brand="new")
    flow.put("fine", 1, 3)
    assert counts(flow.run()) == {"read": 3, "inserted": 1, "rejected": 2}
    flow.put("moves_on", 2, 4)
    flow.put("fine", 1, 5)
    assert counts(flow.run()) == {"read": 4, "inserted": 1, "unchanged": 1, "superseded": 1, "rejected": 1}
    flow.shop.execute("insert into brand (code) values ('new')")
    assert counts(flow.run()) == {"read": 2, "inserted": 1, "unchanged": 1}
    assert flow.stock() == {"waits": 1, "moves_on": 2, "fine": 1}
    assert counts(flow.run()) == {"read": 1, "unchanged": 1}


@pytest.mark.slow
def test_a_reject_at_the_watermark_does_not_fail_quiet_runs(lite_flow):
    lite_flow.products()
    lite_flow.put("a", 1, 1)
    lite_flow.put("b", 1, 2, brand="new")
    for _ in range(3):
        result = lite_flow.run()
        assert (result.status, result.rejected, result.open_rejects) == ("partial", 1, 1)
    lite_flow.put("c", 1, 3, brand="new")
    assert "Every row was rejected" in lite_flow.run().error
    lite_flow.shop.execute("insert into brand (code) values ('new')")
    assert lite_flow.run().inserted == 2


@pytest.mark.parametrize(
    ("table", "first", "parent"),
    [
        ("parent_id bigint references node (id)", "code,parent\nc,b\nb,a\nx,\n", "code,parent\na,\n"),
        (
            "a text, b text default 'b', foreign key (a, b) references pair (a, b)",
            "code,a\nc,1\nb,1\nx,\n",
            "code,a\ny,\n",
        ),
    ],
)
def test_every_way_of_lacking_a_parent_is_tried_again(flow, write, table, first, parent):
    flow.shop.execute(f"""
        create table pair (a text, b text, primary key (a, b));
        create table node (id integer primary key, code text not null unique, {table})
    """)
    flow.define("nodes: {from: {path: in/, incremental: true}, into: shop.node}")
    write("in/1.csv", first)
    assert counts(flow.run()) == {"read": 3, "inserted": 1, "rejected": 2}
    write("in/2.csv", parent)
    flow.shop.execute("insert into pair values ('1', 'b')")
    assert counts(flow.run()) == {"read": 3, "inserted": 3}


def test_a_list_waits_as_a_whole(lite_flow, write):
    lite_flow.shop.execute("create table tag (sku text, brand_id references brand, unique (sku, brand_id))")
    lite_flow.define("tags: {from: {path: in/, incremental: true}, into: shop.tag, split: brand}")
    write("in/1.csv", 'sku,brand\na,old\nb,"old,new"\n')
    assert counts(lite_flow.run()) == {"read": 3, "inserted": 2, "rejected": 1}
    lite_flow.shop.execute("insert into brand (code) values ('new')")
    assert counts(lite_flow.run()) == {"read": 2, "inserted": 1, "unchanged": 1}


@pytest.mark.slow
def test_only_a_full_version_prunes(flow):
    flow.products("prune: true")
    flow.put("a", 1, 1)
    flow.put("b", 1, 2)
    flow.run()
    flow.erp.execute("delete from item where code = 'a'")
    result = flow.run()
    assert (result.pruned, "Nothing was pruned" in result.warnings[0]) == (0, True)
    assert counts(flow.run(load="full")) == {"read": 1, "unchanged": 1, "pruned": 1}


@pytest.mark.slow
def test_a_list_of_keys_finds_deletes(flow):
    flow.products("prune: true", incremental="{column: changed, keys: code}")
    for number, code in enumerate("abcd"):
        flow.put(code, 1, number, brand="new" if code == "b" else "old")
    flow.run()
    flow.put("fleeting", 1, 7)
    flow.put("c", 1, 8)
    flow.project.ingest("erp")
    flow.erp.execute("delete from item where code in ('a', 'b', 'd', 'fleeting')")
    assert counts(flow.run()) == {"read": 2, "unchanged": 1, "superseded": 1, "pruned": 2}
    flow.shop.execute("insert into brand (code) values ('new')")
    flow.put("e", 1, 9)
    assert counts(flow.run()) == {"read": 2, "inserted": 1, "unchanged": 1}
    assert flow.stock() == {"c": 1, "e": 1}
    flow.erp.execute("delete from item")
    assert "the feed is empty" in flow.run().error


def test_a_list_that_lacks_the_key_prunes_nothing(lite_flow):
    lite_flow.products("prune: true", incremental="{column: changed, keys: qty}")
    lite_flow.put("a", 1, 1)
    lite_flow.put("b", 1, 2)
    lite_flow.run()
    assert "the key needs code" in lite_flow.run().error
    assert len(lite_flow.stock()) == 2


@pytest.mark.slow
def test_an_append_takes_each_row_once(flow, home):
    flow.erp.execute(
        "create table log (at int, what text); insert into log values (1, 'a'), (5, 'b'), (5, 'b')"
    )
    flow.shop.execute("create table log (id integer primary key, at int, what text)")

    def run(lookback, rows=""):
        flow.erp.execute(rows and f"insert into log values {rows}")
        cursor = f"{{column: at, lookback: {lookback}}}"
        flow.define(
            f"log: {{from: {{source: erp, table: log, incremental: {cursor}}}, into: shop.log, mode: append}}"
        )
        return flow.run()

    assert run(1).inserted == 3
    assert run(1).read == 0
    assert run(1, "(5, 'b'), (4, 'late'), (9, 'c')").inserted == 3
    assert run(1).read == 0
    assert run(100, "(2, 'very late')").inserted == 1
    flow.project.ingest("erp", load="full")
    assert run(1, "(10, 'd')").inserted == 1
    query = "select at, what from log order by 1, 2"
    assert flow.shop.rows(query) == flow.erp.rows(query)
    shutil.rmtree(home / "lake")
    assert "unknown which rows are new" in run(1).error


def test_files_are_loaded_once_each(flow, write):
    flow.define("products: {from: {path: in/*.csv, incremental: true}, into: shop.product}")
    first = write("in/1.csv", "code,qty\na,1\nb,1\n")
    assert flow.run().inserted == 2
    assert (flow.run().status, flow.run().read) == ("succeeded", 0)
    write("in/3.csv", "Code;Qty\na;3\n")
    write("in/2.csv", "code,qty\na,2\nc,1\n")
    write("in/1.csv", first.read_bytes())
    assert counts(flow.run()) == {"read": 3, "inserted": 1, "updated": 1, "superseded": 1}
    write("in/2.csv", "code,qty\nc,x\nd,1\n")
    (reason,) = flow.run().reject_reasons
    assert (reason.file, reason.line) == ("in/2.csv", 2)
    shutil.rmtree(first.parent)
    assert flow.run().status == "succeeded"
    assert flow.stock() == {"a": 3, "b": 1, "c": 1, "d": 1}


def test_a_growing_file_is_appended_once(lite_flow, write):
    lite_flow.shop.execute("create table log (what text)")
    lite_flow.define("log: {from: {path: in/, incremental: true}, into: shop.log, mode: append}")
    write("in/1.csv", "what\na\n")
    lite_flow.run()
    write("in/2.csv", "what\na\nc\n")
    assert lite_flow.run().inserted == 2
    write("in/1.csv", "what\na\na\nb\n")
    assert lite_flow.run().inserted == 2
    assert lite_flow.shop.value("select count(*) from log") == 5


def test_versions_may_differ_in_columns_and_types(flow):
    flow.erp.execute("create table part (code text, price, at int); insert into part values ('a', null, 1)")
    flow.shop.execute(
        "create table part (code text primary key, price numeric(20, 2), note text default 'd')"
    )
    feed = "{source: erp, table: part, incremental: {column: at, lookback: 0}}"
    part = f"part: {{from: {feed}, into: shop.part, new_columns: ignore%s}}"
    flow.define(part % ", where: coalesce(price > 0 or null) is not false", source="refresh: scheduled")
    for change in (
        "",
        "insert into part values ('b', 2, 2)",
        "alter table part add note text; insert into part values ('c', 2.5, 3, 'new')",
    ):
        flow.erp.execute(change)
        flow.project.ingest("erp")
    assert flow.run().inserted == 3
    flow.erp.execute("insert into part values ('d', 9007199254740993, 9, null)")
    flow.project.ingest("erp")
    flow.erp.execute("update part set at = 0 where code = 'c'")
    flow.project.ingest("erp")
    flow.define(part % "", source="refresh: scheduled")
    assert flow.run(load="staged").inserted == 1
    stored = flow.shop.rows("select code, price, note from part order by 1")
    assert stored == [("a", None, "d"), ("b", 2, None), ("c", 2.5, "new"), ("d", 2**53 + 1, None)]


@pytest.mark.slow
@pytest.mark.parametrize("ledger", ["", "ledger: off"])
def test_undo_rewinds_the_position(flow, ledger):
    flow.products(shop=ledger)
    runs = []
    for number, code in enumerate("abc"):
        flow.put(code, 1, number)
        runs.append(flow.project.run("products").run)
    flow.project.undo(runs[1], dry_run=True)
    assert flow.run(dry_run=True).read == 1
    flow.project.undo(runs[1])
    flow.project.undo(runs[2])
    assert flow.stock() == {"a": 1}
    assert flow.run().inserted == 2


@pytest.mark.slow
def test_undoing_an_append_never_doubles_rows(lite_flow, write):
    lite_flow.shop.execute("create table log (id integer primary key, what text)")
    lite_flow.define("log: {from: {path: in/, incremental: true}, into: shop.log, mode: append}")
    for name in "abc":
        write(f"in/{name}.csv", f"what\n{name}\n")
        lite_flow.run()
    lite_flow.project.undo(lite_flow.project.undo(3).run)
    assert lite_flow.run().read == 0
    assert "position stays" in lite_flow.project.undo(2).imports[0].warnings[0]
    assert lite_flow.run().read == 0
    assert lite_flow.shop.rows("select what from log order by 1") == [("a",), ("c",)]


@pytest.mark.slow
def test_a_staged_load_replays_without_the_source(flow):
    flow.products("columns: {qty: {sql: qty * 10}}")
    for number, code in enumerate("ab"):
        flow.put(code, 1, number)
        flow.run()
    flow.put("a", 2, 2)
    flow.run()
    flow.erp.path.unlink()
    flow.products()
    assert flow.run(load="staged").updated == 2
    assert flow.stock() == {"a": 2, "b": 1}
    assert counts(flow.run(version=1)) == {"read": 1, "updated": 1}
    assert "no version 9" in flow.run(version=9).error
    flow.products(source="refresh: scheduled")
    flow.run()
    assert flow.stock() == {"a": 2, "b": 1}


def test_a_staged_load_of_a_file_passes_over_mended_rejects(lite_flow, write):
    lite_flow.define("products: {from: p.csv, into: shop.product}")
    assert "no full version" in lite_flow.run(load="staged").error
    feed = write("p.csv", "code,qty\na,1\nb,1\n")
    lite_flow.run()
    lite_flow.run(files=[write("mended.csv", "code,qty\nc,1\n")])
    feed.unlink()
    assert counts(lite_flow.run(load="staged")) == {"read": 2, "unchanged": 2}
    with pytest.raises(UsageError, match="Choose one"):
        lite_flow.run(load="staged", files=["mended.csv"])


def test_a_lost_lake_or_another_database_starts_afresh(lite_flow, home):
    lite_flow.products()
    lite_flow.put("a", 1, 1)
    lite_flow.put("b", 1, 2)
    lite_flow.run()
    shutil.rmtree(home / "lake")
    assert lite_flow.run().read == 2
    lite_flow.shop.execute("delete from product; drop table inlade_ledger")
    assert lite_flow.run().inserted == 2


def test_an_alias_has_a_lake_feed_and_a_position_of_its_own(lite_flow, tmp_path):
    lite_flow.put("a", 1, 1)
    lite_flow.put("b", 1, 2)
    shutil.copy(lite_flow.shop.path, tmp_path / "test.db")
    lite_flow.products(shop="aliases: {test: test.db}")
    assert lite_flow.run().inserted == lite_flow.run(alias="test").inserted == 2


def test_a_generator_is_a_source(lite_flow, write):
    write(
        "api.py",
        "def items(since):\n"
        "    for number in range(int(since or 0), 5 if since else 3):\n"
        "        yield {'code': f'p{number}', 'qty': number}\n"
        "def broken():\n"
        "    yield {'code': 'x'}\n"
        "    raise OSError('cut off')\n",
    )
    lite_flow.define("""
        items: {from: {python: api:items, incremental: qty}, into: shop.product}
        broken: {from: {python: api:broken}, into: shop.product, prune: true}
    """)
    assert counts(lite_flow.run("items")) == {"read": 3, "inserted": 3}
    assert counts(lite_flow.run("items")) == {"read": 3, "inserted": 2, "unchanged": 1}
    assert "cut off" in lite_flow.run("broken").error
    assert len(lite_flow.stock()) == 5


@pytest.mark.slow
def test_a_row_that_the_source_has_mended_no_longer_stops_the_import(flow):
    flow.products("max_rejects: 0")
    flow.put("a", 1, 1)
    flow.run()
    flow.put("b", "'x'", 2)
    flow.put("c", 1, 2, brand="typo")
    assert flow.run().status == "failed"
    flow.put("b", 2, 3)
    flow.put("c", 2, 3)
    assert counts(flow.run()) == {"read": 5, "inserted": 2, "unchanged": 1, "superseded": 2}

    flow.put("d", "'x'", 4)
    assert flow.run().status == "failed"
    flow.erp.execute("delete from item where code = 'd'")
    assert flow.run().status == "failed"
    result = flow.run(load="full")
    assert (counts(result), "took the place of 2" in result.warnings[0]) == (
        {"read": 3, "unchanged": 3},
        True,
    )
    assert flow.run().status == "succeeded"


def test_what_only_a_dry_run_has_seen_is_never_loaded(lite_flow, write, home):
    lite_flow.define("products: {from: {path: in/, incremental: true}, into: shop.product}")
    write("in/1.csv", "code,qty\na,1\n")
    lite_flow.run()
    write("in/2.csv", "code,qty\nwrong,1\n")
    assert counts(lite_flow.run(dry_run=True)) == {"read": 1, "inserted": 1}
    write("in/2.csv", "code,qty\nb,1\n")
    lite_flow.run()
    assert lite_flow.stock() == {"a": 1, "b": 1}
    assert not list((home / "work").iterdir())


@pytest.mark.slow
def test_another_imports_first_run_leaves_rows_waiting(lite_flow, write):
    lite_flow.shop.execute("create table seen (code text primary key)")
    lite_flow.define("""
        products: {from: {path: in/, incremental: true}, into: shop.product}
        seen: {from: {path: in/, incremental: true}, into: shop.seen}
    """)
    first = write("in/1.csv", "code,brand\na,old\nb,new\nc,never\n")
    lite_flow.run("products")
    first.unlink()
    write("in/2.csv", "code,brand\nd,old\n")
    lite_flow.run("seen")
    lite_flow.shop.execute("insert into brand (code) values ('new')")
    assert counts(lite_flow.run("products")) == {"read": 3, "inserted": 2, "rejected": 1}
    assert lite_flow.run("products", load="full").open_rejects == 1
    lite_flow.shop.execute("insert into brand (code) values ('never')")
    assert counts(lite_flow.run("products")) == {"read": 1, "inserted": 1}


def test_a_waiting_row_never_overwrites_its_mended_copy(lite_flow, write):
    lite_flow.products()
    lite_flow.put("a", 1, 1, brand="new")
    lite_flow.put("b", 1, 2)
    lite_flow.run()
    mended = lite_flow.run(files=[write("mended.csv", "code,brand,qty\na,old,99\n")])
    assert (mended.open_rejects, mended.warnings) == (0, ())
    lite_flow.shop.execute("insert into brand (code) values ('new')")
    assert (lite_flow.run().status, lite_flow.stock()) == ("succeeded", {"a": 99, "b": 1})


@pytest.mark.parametrize(("prune", "status"), [("false", "succeeded"), ("true", "failed")])
def test_a_generator_that_yields_nothing(lite_flow, write, prune, status):
    write("api.py", "def items():\n    yield from ()\n")
    lite_flow.define(f"it: {{from: {{python: api:items}}, into: shop.product, prune: {prune}}}")
    assert lite_flow.run().status == status


def test_a_sound_row_loads_though_its_later_version_is_rejected(lite_flow):
    lite_flow.products(source="refresh: scheduled")
    for changed, brand in enumerate(("old", "new")):
        lite_flow.put("a", changed, changed, brand)
        lite_flow.project.ingest("erp")
    assert (counts(lite_flow.run()), lite_flow.stock()) == (
        {"read": 2, "inserted": 1, "rejected": 1},
        {"a": 0},
    )
