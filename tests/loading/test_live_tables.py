"""Loads beside an application that locks rows: no deadlock, no lost update, and Inlade gives way."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from support.clients import clients, shuffled_rows
from support.loads import counts, lines, rejected_lines

import inlade
from inlade.loading.write import apply, send_batch
from inlade.targets import row_locks

ITEM = "create table item (id {} primary key, sku varchar(20) not null unique, qty int, hits int default 0)"
WAITS = {
    "postgresql": "select count(*) from pg_locks where not granted",
    "pooled": "select count(*) from pg_locks where not granted",
    "mysql": "select count(*) from information_schema.innodb_trx where trx_state = 'LOCK WAIT'",
}
TRIGGER = """
    create function pass() returns trigger language plpgsql as 'begin return new; end';
    create trigger pass before update on item for each row execute function pass()
"""

servers = pytest.mark.parametrize("db", ["postgresql", "mysql"], indirect=True)


def fill(db, count, key="bigint"):
    """Return the ids in the database's order."""
    db.execute(ITEM.format(key))
    numbers = range(1, count + 1)
    db.execute(shuffled_rows(numbers if key == "bigint" else [f"{'aBc'[n % 3]}{n}" for n in numbers]))
    db.rows("analyze table item" if db.kind == "mysql" else "analyze item")
    return [row for (row,) in db.rows("select id from item order by id")]


def feed(db, where="true", qty=5):
    return lines(
        "sku,qty", [f"{sku},{qty}" for (sku,) in db.rows(f"select sku from item where {where} order by 1")]
    )


def update(load, text, **options):
    return load("item", text, key="sku", mode="update", **options)


@contextmanager
def holding(db, statement):
    """Yield the cursor of a transaction that has run the statement."""
    with closing(db.connect()) as connection:
        cursor = connection.cursor()
        cursor.execute("begin")
        cursor.execute(statement)
        yield cursor


def wait_for_a_lock(db, job):
    while True:
        time.sleep(0.15)  # InnoDB renews its list only after a pause, so it may still show an earlier wait
        if db.value(WAITS[db.kind]):
            return
        assert not job.done(), job.result()


def assert_unharmed(db, traffic):
    assert traffic.errors == []
    assert dict(db.rows("select id, hits from item where hits > 0")) == traffic.hits


@pytest.fixture
def give_ways(monkeypatch):
    """The errors after which a load has rolled back and waited."""
    errors, give_way = [], row_locks.RowLocks.give_way

    def noting(self, error):
        errors.append(error)
        give_way(self, error)

    monkeypatch.setattr(row_locks.RowLocks, "give_way", noting)
    return errors


@pytest.mark.slow
@servers
@pytest.mark.parametrize(
    ("key", "options"),
    [
        ("bigint", {}),
        ("varchar(20)", {}),
        ("bigint", {"writers": 2}),
        ("bigint", {"prune": True}),
        ("bigint", {"commit_every": 2000}),
    ],
    ids=["integers", "texts", "writers", "pruning", "parts"],
)
def test_clients_that_lock_in_key_order_meet_no_deadlock(db, load, monkeypatch, key, options):
    monkeypatch.setattr(apply, "_CHUNK_ROWS", 4000)
    ids = fill(db, 12_000, key)
    kept = "id % 20 <> 0" if "prune" in options else "true"
    text = feed(db, kept)
    # Some rows are so busy that they change between the load's read and its write.
    with clients(db.connect, ids[::7]) as traffic:
        result = update(load, text, **options)
    pruned = {"pruned": 600} if "prune" in options else {}
    assert counts(result) == {"updated": 12_000 - sum(pruned.values())} | pruned
    assert db.rows("select distinct qty from item") == [(5,)]
    for row in ids[19::20] if pruned else ():
        del traffic.hits[row]
    assert_unharmed(db, traffic)


@pytest.mark.slow
@servers
def test_nor_do_they_beside_impex_and_undo(db, write, cli):
    ids = fill(db, 3000)
    script = write(
        "items.impex", lines("UPDATE Item;sku[unique=true];qty", [f";S{n};5" for n in range(3000)])
    )
    with clients(db.connect, ids[::7]) as traffic:
        done = cli("impex", script, "--into", db.url)
        assert (done.returncode, db.rows("select distinct qty from item")) == (0, [(5,)]), done.stderr
        assert inlade.undo(1, into=db.url).status == "succeeded"
    assert db.rows("select distinct qty from item") == [(0,)]
    assert_unharmed(db, traffic)


@pytest.mark.slow
@servers
def test_nor_beside_documents(db, write):
    ids = fill(db, 2000)
    db.execute(
        "create table sale (code varchar(9) primary key, item_id bigint not null references item (id))"
    )
    # Only half of the items change, so the others are first locked as the parents of their new children.
    items = [{"sku": f"S{n}", "qty": n % 2, "sales": [{"code": f"C{n}"}]} for n in range(2000)]
    file = write("item.jsonl", "".join(json.dumps(item) + "\n" for item in items))
    with clients(db.connect, ids[::3], locks_first=True) as traffic:
        run = inlade.load(file, db.url, key="sku", on_insert={"id": "0"}, child={"sales": "sale"})
    assert [counts(result) for result in run.imports] == [
        {"updated": 1000, "unchanged": 1000},
        {"inserted": 2000},
    ]
    assert_unharmed(db, traffic)


@pytest.mark.slow
@servers
def test_nor_beside_rows_that_must_be_written_against_the_order(db, load):
    """Each row takes the unique value that the next one gives up."""
    db.execute(ITEM.format("bigint"))
    db.execute(f"insert into item values {', '.join(f'({n}, {n}, 0, 0)' for n in range(60))}")
    with clients(db.connect, range(60)) as traffic:
        result = load("item", lines("id,sku", [f"{n},{n + 1}" for n in range(60)]), key="id")
    assert counts(result) == {"updated": 60}
    assert_unharmed(db, traffic)


@pytest.mark.slow
@servers
def test_nor_beside_a_load_that_locks_the_table(db, load):
    """No unique index covers the key, and the clients lock each row before they write it."""
    db.execute(ITEM.format("bigint").replace(" unique", ""))
    db.execute(shuffled_rows(ids := range(1, 2001)))
    text = feed(db)
    with clients(db.connect, ids, locks_first=True) as traffic:
        assert counts(load("item", text, key="sku", on_insert={"id": "0"})) == {"updated": 2000}
    assert_unharmed(db, traffic)


@servers
@pytest.mark.parametrize(("count", "mode"), [(60, "update"), (1500, "update"), (1500, "delete")])
def test_the_server_takes_the_locks_in_key_order(db, load, monkeypatch, count, mode):
    locks_rows_before(db, load, monkeypatch, fill(db, count), mode)


def test_it_does_so_where_it_chooses_the_plan(pg, load_pg, monkeypatch):
    ids = fill(pg, 1500, 'text collate "und-x-icu"')
    pg.execute(TRIGGER)
    locks_rows_before(pg, load_pg, monkeypatch, ids, "update")


def locks_rows_before(db, load, monkeypatch, ids, mode):
    """Hold the middle row, and see that the waiting load has locked those before it and no others."""
    monkeypatch.setattr(row_locks, "FIRST_PATIENCE", 30)
    middle, text = len(ids) // 2, feed(db)
    with (
        ThreadPoolExecutor() as pool,
        holding(db, f"select 1 from item where id = {ids[middle]!r} for update") as other,
    ):
        job = pool.submit(load, "item", text, key="sku", mode=mode)
        wait_for_a_lock(db, job)
        other.execute("select id from item order by id for update skip locked")
        assert [row for (row,) in other.fetchall()] == ids[middle:]
        other.execute("commit")
        assert counts(job.result()) == {f"{mode}d": len(ids)}


@servers
def test_a_row_that_has_changed_is_locked_in_its_turn(db, load, monkeypatch):
    """It is written in a later round, when the application may hold it and wait for a row after it."""
    fill(db, 1500)
    write, free = send_batch._TargetWriter.write, []

    def change_and_write(self, batch):
        if not free:
            db.execute("update item set hits = 1 where id = 1")
        written = write(self, batch)
        free.append(db.rows("select id from item for update skip locked"))
        return written

    monkeypatch.setattr(send_batch._TargetWriter, "write", change_and_write)
    assert counts(update(load, feed(db))) == {"updated": 1500}
    assert free == [[], []]
    assert db.rows("select qty, hits from item where id = 1") == [(5, 1)]


@pytest.mark.parametrize("db", ["postgresql", "mysql", "pooled"], indirect=True)
@pytest.mark.parametrize("count", [20, pytest.param(1500, marks=pytest.mark.slow)])
def test_a_load_lets_go_while_it_waits_for_a_row(db, load, give_ways, count):
    fill(db, count)
    with ThreadPoolExecutor() as pool, holding(db, f"update item set hits = 1 where id = {count}") as other:
        job = pool.submit(update, load, feed(db))
        while not give_ways:
            wait_for_a_lock(db, job)
        wait_for_a_lock(db, job)
        other.execute("select count(*) from (select id from item for update skip locked) as free")
        assert other.fetchone() == (count,)
        other.execute("commit")
        assert counts(job.result()) == {"updated": count}
    assert len(give_ways) == 1
    assert db.rows("select sum(qty), sum(hits) from item") == [(5 * count, 1)]


@contextmanager
def crossing(db, monkeypatch, first, then):
    """Run `first` in a transaction at once, and `then` and COMMIT as soon as the load has written."""
    write, jobs = send_batch._TargetWriter.write, []
    with ThreadPoolExecutor() as pool, holding(db, first) as other:

        def finish():
            other.execute(then)
            other.execute("commit")

        def write_and_cross(self, batch):
            written = write(self, batch)
            if not jobs:
                jobs.append(pool.submit(finish))
                wait_for_a_lock(db, jobs[0])
            return written

        monkeypatch.setattr(send_batch._TargetWriter, "write", write_and_cross)
        yield
        jobs[0].result()  # raises if the application was the victim of a deadlock


@servers
def test_a_load_that_has_pruned_a_later_row_gives_way(db, load, monkeypatch, give_ways):
    fill(db, 20)
    first, then = (f"update item set hits = 1 where id = {row}" for row in (1, 20))
    with crossing(db, monkeypatch, first, then):
        result = update(load, feed(db, "id < 20"), prune=True)
    assert counts(result) == {"updated": 19, "pruned": 1}
    assert len(give_ways) == 1
    assert db.rows("select id from item where hits = 1") == [(1,)]


@servers
def test_so_does_one_that_needs_an_earlier_parent(db, load, monkeypatch, give_ways):
    monkeypatch.setattr(apply, "_CHUNK_ROWS", 1)
    fill(db, 3)
    db.execute("create table sale (code varchar(9) primary key, item_id bigint references item (id))")
    first, then = (f"select 1 from item where id = {row} for update" for row in (1, 3))
    with crossing(db, monkeypatch, first, then):
        result = load("sale", "code,item_id\nA,3\nB,1\nC,2\n")
    assert counts(result) == {"inserted": 3}
    assert len(give_ways) == 1


@servers
def test_parents_are_locked_in_key_order(db, load, monkeypatch):
    monkeypatch.setattr(row_locks, "FIRST_PATIENCE", 30)
    fill(db, 3)
    db.execute("create table sale (code varchar(9) primary key, item_id bigint references item (id))")
    with ThreadPoolExecutor() as pool, holding(db, "select 1 from item where id = 2 for update") as other:
        job = pool.submit(load, "sale", "code,item_id\nA,3\nB,2\nC,1\nD,0\nE,7\n")
        wait_for_a_lock(db, job)
        other.execute("select id from item order by id for update skip locked")
        assert list(other.fetchall()) == [(2,), (3,)]
        other.execute("commit")
        assert (job.result().inserted, rejected_lines(job.result())) == (3, [5, 6])


@pytest.mark.slow
@servers
def test_slow_transactions_that_never_stop_do_not_starve_a_load(db, load):
    """Each of them holds its rows for longer than the load waits at first."""
    ids = fill(db, 200)
    with clients(db.connect, ids, count=2, pause=0.45) as traffic:
        assert counts(update(load, feed(db))) == {"updated": 200}
    assert_unharmed(db, traffic)


@pytest.mark.slow
@pytest.mark.parametrize("db", ["postgresql", "mysql", "pooled"], indirect=True)
@pytest.mark.parametrize(
    ("statement", "lock"),
    [
        ("update item set hits = 4711 where id = 2", "a lock on a row of item"),
        ("insert into item values (9, 'new', 4711, 0)", "a lock"),
    ],
    ids=["row", "unique value"],
)
def test_a_load_that_gives_up_names_its_blocker(db, load, statement, lock):
    fill(db, 3)
    with holding(db, statement) as other:
        if db.kind != "mysql":
            other.execute("set local application_name = 'checkout'")
        other.execute("select connection_id()" if db.kind == "mysql" else "select pg_backend_pid()")
        (session,) = other.fetchone()
        result = load("item", feed(db) + "new,5\n", key="sku", on_insert={"id": "8"}, lock_timeout=3)
    application = "" if db.kind == "mysql" else "application checkout, "
    assert result.status == "failed"
    assert re.fullmatch(
        rf"Session {session} \(user \w+, {application}in a transaction for \d+ s\) of \S+ held {lock} for "
        r"too long. Try again later, or raise --lock-timeout.",
        result.error,
    )
    assert db.rows("select distinct qty from item") == [(0,)]


@pytest.mark.slow
@servers
def test_a_role_with_few_rights_is_told_what_it_may_see(db, write):
    fill(db, 3)
    user = "user clerk identified by 'x'" if db.kind == "mysql" else "role clerk login password 'x'"
    db.execute(f"create {user}")
    db.execute("grant select, update on item to clerk")
    if db.kind == "mysql":
        db.execute("grant create temporary tables on shop.* to clerk")
    url = re.sub("//.*@", "//clerk:x@", db.url)
    with holding(db, "update item set hits = 1"):
        run = inlade.load(write("item.csv", feed(db)), url, key="sku", mode="update", lock_timeout=3)
    named = (
        r"Another session of .* PROCESS"
        if db.kind == "mysql"
        else r"Session \d+ \(user \w+\) .* pg_read_all_stats"
    )
    assert re.match(named, run.imports[0].error)
