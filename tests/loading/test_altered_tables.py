"""A table that is altered after it was described is loaded by its new definition."""

import pytest
from support.impex import Runner, outcomes
from support.loads import counts, rejects
from support.projects import Workshop

from inlade.loading.transaction import Transaction

ITEM = "create table item (id integer primary key, sku varchar(9) unique, price numeric(10,{}))"
FEED = "sku,price\nA,1.234\nB,1.5\n"


def narrow(db):
    db.execute(
        {
            "postgresql": "alter table item alter column price type numeric(10,1)",
            "mysql": "alter table item modify price numeric(10,1)",
            "sqlite": f"drop table item; {ITEM.format(1)}",
        }[db.kind]
    )


def prices(db):
    return [(sku, float(price)) for sku, price in db.rows("select sku, price from item")]


@pytest.fixture
def before_lock(monkeypatch):
    """Run a migration just before the nth transaction locks its first table."""

    def arrange(migrate, nth=1):
        lock, seen = Transaction.lock, []

        def migrate_and_lock(transaction, *args, **options):
            if transaction not in seen:
                seen.append(transaction)
                if len(seen) == nth:
                    migrate()
            lock(transaction, *args, **options)

        monkeypatch.setattr(Transaction, "lock", migrate_and_lock)

    return arrange


def test_a_column_that_is_narrowed_while_the_feed_is_read_rounds_nothing(db, load):
    db.execute(ITEM.format(3))
    steps = []

    def migrate(progress):
        if not steps:
            steps.append(progress.step)
            narrow(db)

    result = load("item", FEED, key="sku", progress=migrate)
    assert steps == ["reading"]
    assert counts(result) == {"inserted": 1, "rejected": 1}
    assert rejects(result)[0][:2] == (2, "price")
    assert prices(db) == [("B", 1.5)]


def test_imports_in_one_transaction_all_see_the_migration(db, load, before_lock):
    db.execute(f"{ITEM.format(3)}; create table brand (code varchar(9) primary key)")
    before_lock(lambda: narrow(db))
    results = load.several({"brand": "code\nX\n", "item": FEED}, atomic=True)
    assert counts(results["item"]) == {"inserted": 1, "rejected": 1}
    assert (prices(db), db.rows("select code from brand")) == ([("B", 1.5)], [("X",)])


def test_impex_rounds_nothing_either(db, tmp_path, before_lock):
    db.execute(ITEM.format(3))
    before_lock(lambda: narrow(db))
    result = Runner(db, tmp_path)("INSERT_UPDATE Item;sku[unique=true];price\n;A;1.234\n;B;1.5\n")
    assert outcomes(result) == {"inserted": 1, "rejected": 1}
    assert prices(db) == [("B", 1.5)]


def test_a_cascade_that_is_added_meanwhile_is_guarded(db, load, before_lock):
    db.execute(f"{ITEM.format(3)}; insert into item (sku) values ('C')")
    child = """
        create table note (item bigint, foreign key (item) references item (id) on delete cascade);
        insert into note select id from item
    """
    before_lock(lambda: db.execute(child))
    assert "rows of note" in load("item", FEED, key="sku", prune=True).error
    assert db.value("select count(*) from note") == 1


@pytest.mark.parametrize(
    ("change", "left"), [("add column colour text", ["A"]), ("drop column old", ["A", "B"])]
)
def test_a_migration_before_the_pruning_phase_prunes_no_wrong_row(lite, load_lite, before_lock, change, left):
    lite.execute("""
        create table item (id integer primary key, old text, sku text unique);
        create table note (code text primary key, item_id bigint references item);
        insert into item (sku) values ('A'), ('B')
    """)
    before_lock(lambda: lite.execute(f"alter table item {change}"), nth=3)
    result = load_lite.several({"item": "sku\nA\n", "note": "code\nN\n"}, prune=True)["item"]
    assert [sku for (sku,) in lite.rows("select sku from item order by 1")] == left
    assert ("was altered" in (result.error or "")) == ("B" in left)


def test_a_before_hook_may_alter_the_table(lite, write):
    lite.execute(ITEM.format(3))
    hook = f"""
        import contextlib, sqlite3

        def widen(context):
            with contextlib.closing(sqlite3.connect({str(lite.path)!r})) as connection:
                connection.execute("alter table item add column colour text")
    """
    shop = Workshop(lite, write)
    shop.one("item", "before: hooks:widen", hook)
    assert counts(shop.run("sku,colour\nA,red\n")) == {"inserted": 1}
    assert lite.rows("select sku, colour from item") == [("A", "red")]


def test_a_job_that_only_prunes_locks_its_table_too(db, write, before_lock):
    db.execute(
        "create table brand (code varchar(9) primary key);"
        "create table item (sku varchar(9) primary key, brand varchar(9), "
        "foreign key (brand) references brand (code));"
        "insert into brand values ('X'), ('Y'); insert into item values ('A', 'Y')"
    )
    write("brand.csv", "code\nX\n")
    write("item.csv", "sku,brand\nA,X\n")
    shop = Workshop(db, write)
    # With a `before` hook, each job builds the import anew, as on a worker.
    shop.define(
        """
        brand: {from: brand.csv, into: db.brand, prune: true, before: "hooks:nothing"}
        item: {from: item.csv, into: db.item}
        """,
        "def nothing(context): pass",
    )
    before_lock(lambda: db.execute("alter table brand add column note varchar(9)"), nth=3)
    results = shop.project.run("brand", "item").imports
    assert [(result.name, result.pruned, result.error) for result in results] == [
        ("brand", 1, None),
        ("item", 0, None),
    ]
    assert db.rows("select * from brand") == [("X", None)]
