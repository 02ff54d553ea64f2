"""What only the database can tell: triggers, rules of its own, other writers, and faults."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import product

import pytest
from support.databases import beyond_mysql
from support.loads import ITEM, LINKS, TREE, counts, lines, rejected_lines, rejects
from support.postgres import free_port
from support.proxy import cutting_proxy

import inlade


def add_trigger(db, table, when, condition, effect="refuse"):
    if db.kind == "sqlite":
        action = "raise(abort, 'not today')" if effect == "refuse" else "raise(ignore)"
        db.execute(
            f"create trigger on_{when} before {when} on {table} when {condition} begin select {action}; end"
        )
        return
    if db.kind == "mysql":
        action = "signal sqlstate '45000' set message_text = 'not today'"
        db.run(
            f"create trigger on_{when} before {when} on {table} for each row if {condition} then {action}; "
            "end if"
        )
        return
    action = "raise exception 'not today'" if effect == "refuse" else "return null"
    db.execute(f"""
        create function on_{when}() returns trigger language plpgsql as $$ begin {action}; end $$;
        create trigger on_{when} before {when} on {table} for each row when ({condition})
            execute function on_{when}()
    """)


def wait_for_a_lock(pg, job):
    while not pg.value("select count(*) from pg_locks where not granted"):
        assert not job.done(), job.result()
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("db", "effect"),
    # A trigger of MySQL's cannot drop a row.
    [("mysql", "refuse"), *product(["sqlite", "postgresql", "pooled"], ["refuse", "drop"])],
    indirect=["db"],
)
def test_a_trigger_costs_only_its_rows(db, load, effect):
    db.execute(ITEM)
    load("item", lines("sku,qty", [f"S{n},0" for n in range(50)]))
    for when in ("insert", "update"):
        add_trigger(db, "item", when, "new.qty % 40 = 7", effect)
    result = load("item", lines("sku,qty", [f"S{n},{n + 1}" for n in range(100)]))
    assert counts(result) == {"inserted": 49, "updated": 48, "rejected": 3}
    assert rejected_lines(result) == [8, 48, 88]
    assert ("not today" if effect == "refuse" else "trigger") in rejects(result)[0][2]
    assert db.value("select sum(qty) from item") == 5050 - 7 - 47 - 87


def test_a_refused_row_gives_way_to_the_earlier_one_of_its_key(db, load):
    db.execute(ITEM)
    add_trigger(db, "item", "insert", "new.qty = 7")
    assert counts(load("item", "sku,qty\nA,1\nA,2\nA,7\n")) == {"inserted": 1, "superseded": 1, "rejected": 1}
    assert db.rows("select qty from item") == [(2,)]


def test_a_refused_parent_takes_its_descendants_along(db, load):
    db.execute(TREE)
    add_trigger(db, "node", "insert", "new.code = 'BAD'")
    assert rejected_lines(load("node", "code,parent\nC,B\nB,BAD\nBAD,\nOK,\nX,Y\nY,X\n")) == [2, 3, 4]
    assert db.rows(LINKS) == [("OK", None), ("X", "Y"), ("Y", "X")]


@pytest.mark.slow
def test_too_many_refusals_roll_back(db, load):
    db.execute(ITEM)
    add_trigger(db, "item", "insert", "new.qty > 5")
    result = load("item", lines("sku,qty", [f"S{n},{n}" for n in range(1010)]))
    assert "refused too many rows" in result.error
    assert db.value("select count(*) from item") == 0


@beyond_mysql
def test_a_partial_unique_index_costs_the_later_row(db, load):
    db.execute(ITEM + "create unique index one_note on item (note) where qty > 0")
    assert rejected_lines(load("item", "sku,qty,note\nA,1,x\nB,0,x\nC,1,x\nD,1,y\n")) == [4]


def test_defaults_and_computed_columns_work(db, load):
    db.execute("""
        create table t (k text primary key, n integer, twice integer generated always as (n * 2) stored,
                        made timestamp default current_timestamp)
    """)
    load("t", "k,n,twice\nA,1,9\n")
    load("t", "k,n,twice\nA,2,9\n")
    assert db.rows("select twice from t where made is not null") == [(4,)]


def test_a_deferred_constraint_costs_only_its_row(pg, load_pg):
    pg.execute(
        "create table t (k text primary key, span int4range, "
        "exclude using gist (span with &&) initially deferred)"
    )
    assert rejected_lines(load_pg("t", 'k,span\nA,"[1,5)"\nB,"[4,6)"\nC,"[6,7)"\n')) == [3]


def test_a_partitioned_table_in_a_schema(pg, load_pg):
    pg.execute("""
        create schema erp;
        create table erp.t (k text, n integer, v text) partition by range (n);
        create table erp.low partition of erp.t for values from (0) to (10);
        create table erp.high partition of erp.t for values from (10) to (20)
    """)
    assert rejected_lines(load_pg("erp.t", "k,n,v\nA,1,a\nB,11,b\nC,21,c\n", key="k")) == [4]
    assert counts(load_pg("erp.t", "k,n,v\nA,12,x\nB,11,b\n", key="k")) == {"updated": 1, "unchanged": 1}
    assert pg.rows("select * from erp.high order by k") == [("A", 12, "x"), ("B", 11, "b")]


def test_a_role_with_few_rights_loads_without_a_ledger(pg, write):
    pg.execute(ITEM + "create role clerk login password 'x'; grant select, insert, update on item to clerk")
    url = "postgresql://clerk:x@" + pg.url.partition("@")[2]
    (result,) = inlade.load(write("item.csv", "sku\nA\n"), url).imports
    assert counts(result) == {"inserted": 1}
    assert "inlade_ledger" in result.warnings[0]


def test_rows_that_moved_and_lost_races_are_compared_again(pg, load_pg):
    pg.execute(ITEM + "insert into item (sku, qty) values ('A', 1), ('B', 1), ('C', 1)")
    with ThreadPoolExecutor() as pool, pg.connect() as other:
        with other.transaction():
            other.execute("""
                update item set qty = 2, note = 'theirs' where sku = 'A';
                update item set qty = 5 where sku = 'B';
                delete from item where sku = 'C';
                insert into item (sku, qty, note) values ('D', 1, 'theirs')
            """)
            job = pool.submit(load_pg, "item", "sku,qty\nA,5\nB,5\nC,5\nD,5\nE,5\n")
            wait_for_a_lock(pg, job)
        result = job.result()
    assert counts(result) == {"inserted": 2, "updated": 2, "unchanged": 1}
    assert {change.key["sku"]: change.before["qty"] for change in result.changes if change.before} == {
        "A": "2",
        "D": "1",
    }
    assert pg.rows("select count(*), sum(qty), count(note) from item") == [(5, 25, 2)]


@pytest.mark.parametrize("db", ["postgresql", "mysql"], indirect=True)
def test_writers_do_not_wait_for_each_other_over_rows_that_moved(db, load, monkeypatch):
    """A writer that has waited for a row keeps its lock, though it does not write it."""
    monkeypatch.setattr("inlade.targets.row_locks.FIRST_PATIENCE", 20)  # so that neither gives way
    db.execute(ITEM)
    load("item", lines("sku,qty", [f"S{n},0" for n in range(400)]))
    waits = {
        "postgresql": "select count(*) from pg_locks where not granted",
        "mysql": "select count(*) from information_schema.innodb_trx where trx_state = 'LOCK WAIT'",
    }
    with ThreadPoolExecutor() as pool, closing(db.connect()) as other:
        other.cursor().execute("begin")
        other.cursor().execute("update item set qty = 1, note = 'theirs' where sku in ('S0', 'S399')")
        feed = lines("sku,qty", [f"S{n},5" for n in range(400)])
        job = pool.submit(load, "item", feed, writers=2, lock_timeout=40)
        while db.value(waits[db.kind]) < 2:
            assert not job.done(), job.result()
            time.sleep(0.2)  # InnoDB renews its list only after a pause
        other.cursor().execute("commit")
        assert counts(job.result(30)) == {"updated": 400}
    assert db.rows("select sum(qty), count(note) from item") == [(2000, 2)]
    assert inlade.undo(load.last.run, into=db.url).status == "succeeded"
    assert db.rows("select sku, qty from item where qty > 0 order by 1") == [("S0", 1), ("S399", 1)]


def test_simultaneous_loads_take_turns_even_without_a_unique_index(db, write):
    db.execute("create table t (k text, v text)")
    feed = write("t.csv", lines("k,v", [f"{n},x" for n in range(2000)]))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: inlade.load(feed, db.url, key="k").imports[0], range(3)))
    assert sorted(result.inserted for result in results if result.status == "succeeded") == [0, 0, 2000]
    assert db.value("select count(*) from t") == 2000


@pytest.mark.slow
def test_a_wait_for_a_lock_ends(db, load):
    db.execute(ITEM + "insert into item (sku, qty) values ('A', 1)")
    other = db.connect()
    other.cursor().execute("begin")
    other.cursor().execute("update item set qty = 3")
    result = load("item", "sku,qty\nA,2\n", lock_timeout=0.05)
    other.close()
    assert (result.status, "lock" in result.error) == ("failed", True)
    assert db.rows("select qty from item") == [(1,)]


@pytest.mark.parametrize("moment", [b"copy ", b"commit", "after commit"])
def test_a_cut_connection_loses_nothing_and_repeats_nothing(pg, write, moment):
    pg.execute("create table log (what text)")
    feed = write("log.csv", "what\na\nb\n")
    inlade.load(feed, pg.url, mode="append")
    with cutting_proxy(pg, moment) as proxy:
        (result,) = inlade.load(feed, proxy.url, mode="append").imports
    assert (proxy.has_cut, counts(result)) == (True, {"inserted": 2})
    assert pg.value("select count(*) from log") == 4


def test_without_a_ledger_a_lost_commit_is_unknown(pg, write):
    pg.execute("create table log (what text)")
    with cutting_proxy(pg, "after commit") as proxy:
        (result,) = inlade.load(write("log.csv", "what\na\n"), proxy.url, mode="append", ledger="off").imports
    assert "unknown whether" in result.error
    assert pg.value("select count(*) from log") == 1


def test_a_wrong_password_or_port_is_named_without_the_password(pg, cli, write, home):
    feed, place = write("item.csv", "sku\nA\n"), pg.url.partition("@")[2]
    for url, cause in [
        (f"postgresql://inlade:s3cret@{place}", "Check the password"),
        (f"postgresql://inlade:s3cret@127.0.0.1:{free_port()}/shop", "Check the host and the port"),
    ]:
        done = cli("load", feed, "--into", url, "--json")
        assert (done.returncode, json.loads(done.stdout)["status"]) == (1, "failed")
        assert cause in done.stderr
        assert "s3cret" not in done.stdout + done.stderr
    assert not any(b"s3cret" in path.read_bytes() for path in home.rglob("*") if path.is_file())


@pytest.mark.slow
@pytest.mark.parametrize("kilobytes", [0, 100, 400])
def test_a_disk_that_takes_no_more_leaves_the_table_as_it_was(pg, write, kilobytes):
    """A limit on the size of files stops the history, the lake or the change set."""
    pg.execute("create table t (k integer unique, secret text default md5(random()::text))")
    feed = write("t.csv", lines("k", map(str, range(30_000))))
    command = f'ulimit -f {kilobytes}; exec "$0" -m inlade load "$1" --into "$2"'
    done = subprocess.run(
        ["bash", "-c", command, sys.executable, feed, pg.url], capture_output=True, text=True, check=False
    )
    assert (done.returncode, "space" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
    assert pg.value("select count(*) from t") == 0
