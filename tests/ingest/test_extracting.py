"""Extracts beside other processes and writers, and under faults."""

import json
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from textwrap import dedent

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.proxy import cutting_proxy

import inlade

# Reading it stops at the row 'gate' for as long as another session holds the advisory lock.
GATED = """
    create function gate(code text) returns text language sql as
        $$ select code
             from (select pg_advisory_xact_lock_shared(case code when 'gate' then 7 else 8 end)) x $$;
    alter table item rename to stored;
    create view item as select gate(code) as code, brand, qty, changed from stored
"""


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*arguments):
        command = [sys.executable, "-m", "inlade", *arguments, "--json"]
        started.append(subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def result_of(process):
    return json.loads(process.communicate(timeout=60)[0])


@contextmanager
def gate_shut(pg):
    def waiting():
        return pg.value("select count(*) from pg_locks where locktype = 'advisory' and not granted")

    with closing(pg.connect()) as holder:
        holder.execute("select pg_advisory_lock(7)")
        yield waiting


def lake(cli):
    return json.loads(cli("lake", "--json").stdout)


@pytest.mark.slow
def test_incremental_runs_converge_on_a_source_that_is_being_written(pg_flow):
    flow, stopping = pg_flow, threading.Event()
    flow.erp.execute("alter table item alter changed type timestamptz using null")
    flow.products(
        "prune: {max: 100%, allow_empty: true}", incremental="{column: changed, lookback: 1s, keys: code}"
    )
    flow.erp.execute(
        "insert into item select n, 'old', 0, now() - interval '1 s' * n from generate_series(1, 500) n"
    )

    def write(seed):
        chance = random.Random(seed)
        with closing(flow.erp.connect()) as connection:
            while not stopping.is_set():
                code = str(chance.randrange(600))
                with connection.transaction():
                    if chance.random() < 0.2:
                        connection.execute("delete from item where code = %s", [code])
                    else:
                        connection.execute(
                            "insert into item values (%s, 'old', %s, clock_timestamp()) on conflict (code) "
                            "do update set qty = excluded.qty, changed = excluded.changed",
                            [code, chance.randrange(10**6)],
                        )
                    time.sleep(chance.random() / 25)  # so that rows commit out of their stamps' order

    writers = [threading.Thread(target=write, args=[seed]) for seed in range(3)]
    for writer in writers:
        writer.start()
    try:
        results = [flow.run() for _ in range(12)]
    finally:
        stopping.set()
        for writer in writers:
            writer.join()
    results.append(flow.run())
    assert {result.status for result in results} == {"succeeded"}
    assert all(result.read < 400 for result in results[1:])
    assert sum(result.updated for result in results) > 0 < sum(result.pruned for result in results)
    assert flow.stock() == dict(flow.erp.rows("select code, qty from item"))


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_an_extract_that_is_killed_leaves_the_lake_and_the_watermark(pg_flow, start, cli, home, how):
    flow = pg_flow
    flow.put("a", 1, 1)
    flow.erp.execute(GATED)
    flow.products()
    flow.run()
    before = lake(cli)
    flow.erp.execute("""
        insert into stored select n || repeat('x', 1000), 'old', 1, 2 from generate_series(1, 20000) n;
        insert into stored values ('gate', 'old', 1, 3)
    """)
    with gate_shut(flow.erp) as waiting:
        process = start("run", "products")
        eventually(
            lambda: waiting() and any(f.stat().st_size for f in home.glob("lake/.draft-*/rows.parquet"))
        )
        process.send_signal(how)
        process.wait(60)
        assert lake(cli) == before
    assert [version["watermark"] for version in before] == ["1"]
    assert flow.run().inserted == 20_001


@pytest.mark.slow
def test_a_source_has_one_task_at_a_time_and_readers_wait_for_it(pg_flow, start, cli):
    flow = pg_flow
    flow.put("a", 1, 1)
    flow.erp.execute(GATED)
    flow.define(
        "products: {from: {source: erp, table: item}, into: shop.product, new_columns: ignore}",
        source="refresh: scheduled",
        rest="  other: {connection: erp, tables: item}",
    )
    flow.project.ingest("erp")
    flow.erp.execute("insert into stored values ('gate', 'old', 1, 2)")

    def statuses():
        return [run["status"] for run in json.loads(cli("runs", "--json").stdout)][::-1]

    with gate_shut(flow.erp) as waiting:
        first = start("ingest", "erp")
        eventually(waiting)
        second = start("ingest", "erp")
        eventually(lambda: statuses() == ["succeeded", "running", "pending"])
        beside = start("ingest", "other")
        eventually(lambda: waiting() == 2)
        reader = start("run", "products")
        eventually(lambda: len(statuses()) == 5)
        assert (statuses()[2], waiting(), flow.stock()) == ("pending", 2, {})
    assert [result_of(process)["status"] for process in (first, second, beside, reader)] == ["succeeded"] * 4
    assert flow.stock() == {"a": 1, "gate": 1}


@pytest.mark.slow
def test_a_sources_tables_are_read_at_once_and_from_one_snapshot(pg_flow, start):
    flow = pg_flow
    flow.put("gate", 1, 1)
    flow.erp.execute(f"{GATED}; create view item2 as table item; create table later (n int)")
    flow.define("", source="tables: ['item*', later], threads: 2")
    with gate_shut(flow.erp) as waiting:
        process = start("ingest", "erp")
        eventually(lambda: waiting() == 2)
        flow.erp.execute("insert into later values (1)")
    counts = {result["name"]: result["read"] for result in result_of(process)["imports"]}
    assert counts == {"erp:item": 1, "erp:item2": 1, "erp:later": 0}


@pytest.mark.slow
def test_a_dropped_connection_is_retried_and_a_mistake_is_not(pg_flow, caplog):
    flow = pg_flow
    flow.put("a", 1, 1)
    with cutting_proxy(flow.erp, b"copy (") as proxy:
        result = inlade.load(proxy.url, flow.shop.url, from_table="item", table="product")
    assert (proxy.has_cut, result.imports[0].inserted, caplog.text.count("Trying again")) == (True, 1, 1)
    flow.define("""
        wrong: {from: {source: erp, query: select from from}, into: shop.brand}
        right: {from: {source: erp, query: select 'new' as code}, into: shop.brand}
    """)
    wrong, right = flow.project.run("*").imports
    assert ("syntax error" in wrong.error, right.inserted) == (True, 1)
    assert caplog.text.count("Trying again") == 1


def test_lock_and_query_time_outs(pg_flow, caplog):
    flow = pg_flow
    flow.products(source="retries: 1")
    path = flow.project.path
    path.write_text(
        path.read_text().replace(f"'{flow.erp.url}'", f"{{url: '{flow.erp.url}', lock_timeout: 50ms}}")
    )
    with closing(flow.erp.connect()) as holder, holder.transaction():
        holder.execute("lock table item")
        assert "the last of 2 attempts" in flow.run().error
    slow = "slow: {from: {source: erp, query: select pg_sleep(60)::text as code}, into: shop.brand}"
    flow.define(slow, source="query_timeout: 200ms")
    assert "0.2" in flow.run().error
    assert caplog.text.count("Trying again") == 1


def test_a_feed_is_extracted_once_for_all_its_imports(lite_flow, cli):
    lite_flow.put("a", 1, 1, brand="new")
    lite_flow.define("""
        products: {from: {source: erp, table: item, incremental: changed}, into: shop.product}
        brands: {from: {source: erp, table: item}, into: shop.brand, columns: {code: brand}}
    """)
    assert [(result.name, result.inserted) for result in lite_flow.project.run("*").imports] == [
        ("brands", 1),
        ("products", 1),
    ]
    lite_flow.run("products")
    assert [(version["feed"], version["kind"]) for version in lake(cli)] == [
        ("erp:item", "increment"),
        ("erp:item", "full"),
    ]


@pytest.mark.slow
def test_two_runs_of_one_import_append_each_row_once(flow, write, start):
    flow.shop.execute("create table log (n int)")
    flow.define("log: {from: {path: in/, incremental: true}, into: shop.log, mode: append}")
    write("in/0.csv", "n\n0\n")
    flow.run()
    write("in/1.csv", "n\n" + "1\n" * 20_000)
    results = [result_of(process)["imports"][0] for process in [start("run", "log") for _ in range(3)]]
    assert sorted((result["status"], result["inserted"]) for result in results) == [
        ("succeeded", 0),
        ("succeeded", 0),
        ("succeeded", 20_000),
    ]


@pytest.mark.parametrize("name", ["items.jsonl", "items.parquet", "items.csv"])
def test_only_a_flat_feed_is_extracted_while_its_target_is_gone(lite, write, tmp_path, name):
    lite.execute("create table item (sku text primary key, box text, size_cm int)")
    record = {"sku": "a", "box": {"kind": "tin"}, "size": {"cm": 2}}
    write("in/items.jsonl", json.dumps(record))
    write("in/items.csv", 'sku,box,size.cm\na,"{""kind"": ""tin""}",2\n')
    pq.write_table(pa.Table.from_pylist([record]), tmp_path / "in" / "items.parquet")

    def project(url):
        text = f"""
            version: 1
            connections: {{shop: '{url}'}}
            sources: {{drop: {{path: in, refresh: scheduled}}}}
            imports:
              items: {{from: {{source: drop, path: {name}}}, into: shop.item, new_columns: ignore}}
        """
        return inlade.Project.open(write("inlade.yaml", dedent(text)))

    (extract,) = project("gone/shop.db").ingest("drop").imports
    if name.endswith("csv"):
        assert extract.status == "succeeded"
    else:
        assert "has nested fields" in extract.error
        assert project(lite.url).ingest("drop").status == "succeeded"
    assert project(lite.url).run("items").status == "succeeded"
    assert lite.rows("select sku, box ->> 'kind', size_cm from item") == [("a", "tin", 2)]
