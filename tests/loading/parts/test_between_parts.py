"""What other sessions may do while a load commits in parts, and what the load makes of it."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from support.loads import counts, lines

import inlade

ITEMS = "select sku, qty from item order by sku, qty"


def stock(db, unique="unique", more=""):
    rows = ", ".join(f"('S{n}', 0, 0)" for n in range(6))
    db.execute(f"""
        create table item (id integer primary key, sku varchar(9) not null {unique},
                           qty integer, picked integer);
        insert into item (sku, qty, picked) values {rows}; {more}
    """)


def feed(numbers, qty=1):
    return lines("sku,qty", [f"S{n},{qty}" for n in numbers])


def test_parts_commit_in_key_order_and_hold_no_lock_between_them(db, load, commits):
    stock(db)
    seen = []

    def pick():
        db.execute("update item set picked = picked + 1")
        seen.append(db.rows("select id from item where qty = 1 order by 1"))

    commits.after = {1: pick}
    result = load("item", feed(range(5, -1, -1)), commit_every=2, pause="30ms")
    assert seen == [[(1,), (2,)]]
    assert (counts(result), commits.sizes, set(commits.pauses)) == ({"updated": 6}, [2, 2, 2], {0.03})
    assert db.rows("select distinct qty, picked from item") == [(1, 1)]


def test_rows_that_change_between_parts_are_compared_again(db, load, commits):
    stock(db)
    commits.after[1] = lambda: db.execute("""
        update item set qty = 1 where sku = 'S2'; update item set qty = 7 where sku = 'S3';
        delete from item where sku = 'S5'; insert into item (sku, qty) values ('OTHER', 5), ('S7', 7)
    """)
    result = load("item", feed(range(8)), commit_every=2)
    assert counts(result) == {"inserted": 2, "updated": 5, "unchanged": 1}
    assert db.rows(ITEMS) == [("OTHER", 5), *((f"S{n}", 1) for n in range(8))]
    assert inlade.undo(1, into=db.url).status == "succeeded"
    assert db.rows("select sku, qty from item where qty > 0 order by 1") == [
        ("OTHER", 5),
        ("S2", 1),
        ("S3", 7),
        ("S7", 7),
    ]


def test_a_key_with_no_unique_index_is_not_doubled(db, load, commits):
    stock(db, unique="")
    commits.after[1] = lambda: db.execute("insert into item (sku, qty) values ('S9', 7)")
    result = load("item", feed(range(6, 10)), key="sku", commit_every=2)
    assert counts(result) == {"inserted": 3, "updated": 1}
    assert db.rows(ITEMS)[6:] == [(f"S{n}", 1) for n in range(6, 10)]


def test_a_row_that_is_only_touched_between_parts_is_still_pruned(db, load, commits):
    stock(db)
    commits.after[1] = lambda: db.execute(
        "update item set picked = 1; update item set sku = 'NEW' where id = 6"
    )
    assert counts(load("item", feed([0], 0), prune=True, commit_every=2)) == {"unchanged": 1, "pruned": 4}
    assert db.rows(ITEMS) == [("NEW", 0), ("S0", 0)]


def test_a_row_that_gets_a_child_between_parts_is_not_pruned(db, load, commits):
    stock(
        db,
        more="create table note (item bigint, foreign key (item) references item (id) on delete cascade)",
    )
    commits.after[1] = lambda: db.execute("insert into note values (6)")
    result = load("item", feed([0], 0), prune=True, commit_every=2)
    assert (result.status, result.pruned) == ("partial", 4)
    assert (db.rows(ITEMS), db.rows("select * from note")) == ([("S0", 0), ("S5", 0)], [(6,)])


@pytest.mark.parametrize("options", [{}, {"commit_every": 1}], ids=["whole", "in parts"])
def test_another_load_waits_for_the_last_part(db, load, write, commits, options):
    stock(db)
    later, waited = write("later/item.csv", feed(range(6), 2)), []
    with ThreadPoolExecutor(1) as pool:

        def start():
            waited.append(pool.submit(inlade.load, later, db.url, **options))
            assert not wait(waited, timeout=1).done

        commits.after[1] = start
        assert counts(load("item", feed(range(6)), commit_every=2)) == {"updated": 6}
    assert counts(*waited[0].result().imports) == {"updated": 6}
    assert db.rows("select distinct qty from item") == [(2,)]


def test_a_table_that_is_altered_between_parts_is_read_again(db, load, commits):
    stock(db)
    commits.after[1] = lambda: db.execute("alter table item add column colour varchar(9)")
    assert counts(load("item", feed(range(8)), commit_every=2)) == {"inserted": 2, "updated": 6}
    assert db.rows(ITEMS) == [(f"S{n}", 1) for n in range(8)]


def test_rows_that_a_rewrite_has_moved_are_found_again(pg, load_pg, commits):
    stock(pg)
    commits.after[1] = lambda: pg.execute("vacuum full item")
    text = lines("sku,qty", [f"S{n},{n + 1}" for n in range(6)])
    assert counts(load_pg("item", text, commit_every=2)) == {"updated": 6}
    assert pg.rows(ITEMS) == [(f"S{n}", n + 1) for n in range(6)]


@pytest.mark.parametrize("lost", ["true", "state = 'idle in transaction'"], ids=["both", "the turn"])
def test_an_append_goes_on_after_a_lost_connection(pg, load_pg, commits, lost):
    pg.execute("create table sale (id integer primary key, qty integer)")
    commits.after[2] = lambda: pg.execute(
        f"select pg_terminate_backend(pid, 5000) from pg_stat_activity "
        f"where application_name = 'inlade' and {lost}"
    )
    assert counts(load_pg("sale", lines("qty", ["1"] * 7), mode="append", commit_every=2)) == {"inserted": 7}
    assert pg.value("select count(*) from sale") == 7


def test_a_new_table_comes_with_the_first_part(db, load, commits):
    result = load("fresh", feed(range(5)), create=True, key="sku", commit_every=2)
    assert (counts(result), commits.sizes) == ({"inserted": 5}, [2, 2, 1])
    assert db.value("select count(*) from fresh") == 5
