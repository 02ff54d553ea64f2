import time
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import psycopg
import pytest
from support.loads import Loader, counts

import inlade
from inlade.targets.postgres.bulk_fk_check import WORTH_CHECKING

# `mode` shows whether PostgreSQL's own checks were off while the row was written.
TABLES = """
    create table site (id bigint primary key, code text unique);
    create table bin (site_id bigint, name varchar(5), primary key (site_id, name));
    create function note_mode() returns text immutable language sql
        as $$ select current_setting('session_replication_role') $$;
    create table stock (
        id integer primary key,
        sku text unique,
        site_id integer references site,
        bin text default 'main',
        seen timestamptz default now(),
        mode text generated always as (note_mode()) stored,
        foreign key (site_id, bin) references bin
    );
    insert into site values (1, 'HAM'), (2, 'LYO'), (3, 'OSL');
    insert into bin values (1, 'main'), (2, 'main'), (3, 'back');
"""
ORPHANS = "select count(*) from stock where site_id not in (select id from site)"
NEXT_NUMBER = """
    create function next_number() returns bigint language sql as $$ select count(*) + 1 from stock $$
"""
MODES = "select mode, count(*) from stock group by mode order by mode"


def many(count=WORTH_CHECKING, prefix="s"):
    return "sku,site\n" + "".join(f"{prefix}{n},{['HAM', 'LYO'][n % 2]}\n" for n in range(count))


@pytest.fixture
def load(pg, write):
    pg.execute(TABLES)
    return lambda text, **options: Loader(pg, write)(
        "stock", text, key=["sku"], bulk_fk_check=True, **options
    )


@pytest.fixture
def load_by_default(pg, write):
    pg.execute(TABLES)
    return lambda text: Loader(pg, write)("stock", text, key=["sku"])


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("writers", [1, 2])
def test_new_rows_are_written_with_the_checks_off(pg, load, writers):
    lines = "".join(f"s{n},{['HAM', 'LYO', ''][n % 3]}\n" for n in range(300))

    result = load(f"sku,site\n{lines}", writers=writers)

    assert (counts(result), result.warnings) == ({"inserted": 300}, ())
    assert pg.rows("select distinct mode, bin, seen is null from stock") == [("replica", "main", False)]


@pytest.mark.parametrize(
    ("count", "flags", "mode"),
    [
        (WORTH_CHECKING, [], "replica"),
        (WORTH_CHECKING - 1, [], "origin"),
        (WORTH_CHECKING, ["--no-bulk-fk-check"], "origin"),
        (2, ["--bulk-fk-check"], "replica"),
    ],
)
def test_it_is_used_where_it_pays_unless_a_flag_decides(pg, cli, write, count, flags, mode):
    pg.execute(TABLES)

    done = cli("load", write("stock.csv", many(count)), "--into", pg.url, *flags)

    assert done.returncode == 0, done.stderr
    assert pg.rows(MODES) == [(mode, count)]


def test_by_default_nothing_is_said_where_it_is_not_allowed(pg, load_by_default):
    pg.execute(f"{NEXT_NUMBER}; alter table stock add number bigint default next_number()")

    assert load_by_default(many()).warnings == ()
    assert pg.rows(MODES) == [("origin", WORTH_CHECKING)]
    assert pg.value("select count(distinct number) from stock") == WORTH_CHECKING


def test_by_default_a_missing_parent_costs_only_its_row(pg, load_by_default):
    result = load_by_default(many(2 * WORTH_CHECKING) + "last,OSL\n")

    assert counts(result) == {"inserted": 2 * WORTH_CHECKING, "rejected": 1}
    assert pg.value("select count(*) from stock where site_id = 3") == 0


def test_each_part_of_a_load_is_checked_in_bulk(pg, load):
    result = load(many(7).replace("s3,LYO", "s3,OSL"), commit_every=2)
    assert counts(result) == {"inserted": 6, "rejected": 1}
    assert pg.rows(MODES) == [("replica", 6)]
    assert pg.value("select count(*) from stock where sku = 's3'") == 0


def test_a_default_is_evaluated_with_its_row(pg, load):
    pg.execute(
        "alter table stock add label text default 'S' || currval(pg_get_serial_sequence('stock', 'id'))"
    )

    load("sku,site\na,HAM\nb,LYO\n")

    assert pg.rows("select distinct label = 'S' || id, mode from stock") == [(True, "replica")]


def test_a_key_whose_default_is_not_known_ahead_is_left_to_the_server(pg, load):
    pg.execute("alter table stock alter bin set default lower('MAIN')")

    assert counts(load("sku,site\na,HAM\nb,OSL\n")) == {"inserted": 1, "rejected": 1}
    assert pg.rows(MODES) == [("origin", 1)]


def test_a_deferred_foreign_key_is_checked_in_bulk(pg, load):
    pg.execute("alter table stock alter constraint stock_site_id_bin_fkey deferrable initially deferred")

    assert counts(load("sku,site\na,HAM\nb,OSL\n")) == {"inserted": 1, "rejected": 1}
    assert pg.rows(MODES) == [("replica", 1)]


def test_a_default_that_has_no_parent_is_rejected(pg, load):
    result = load("sku,site\na,HAM\nb,OSL\nc,LYO\n")

    assert counts(result) == {"inserted": 2, "rejected": 1}
    assert result.reject_reasons[0].line == 3
    assert sorted(pg.rows("select sku from stock")) == [("a",), ("c",)]


def test_the_checks_are_on_again_for_the_next_write(pg, write):
    pg.execute(
        TABLES + "create table note (id integer primary key, stock_id bigint references stock, mode text)"
    )
    pg.execute("alter table note alter mode set default current_setting('session_replication_role')")
    pg.execute("create rule ping as on delete to note do also notify ping")

    feeds = {"stock": "sku,site\na,HAM\n", "note": "id,stock\n1,a\n"}
    Loader(pg, write).several(feeds, bulk_fk_check=True, atomic=True)

    assert pg.rows("select stock.mode, note.mode from stock, note") == [("replica", "origin")]


def test_a_row_of_an_inheriting_table_is_no_parent(pg, load):
    pg.execute("create table old_bin () inherits (bin); insert into old_bin values (3, 'main')")

    assert counts(load("sku,site\na,HAM\nb,OSL\n")) == {"inserted": 1, "rejected": 1}


def test_a_parent_that_is_being_deleted_gets_no_child(pg, load):
    with ThreadPoolExecutor() as pool, pg.connect() as other:
        with other.transaction():
            other.execute("delete from site where code = 'LYO'")
            loading = pool.submit(load, "sku,site\na,HAM\nb,LYO\n")
            wait_until(lambda: pg.value("select count(*) from pg_locks where not granted"))
        result = loading.result()

    assert counts(result) == {"inserted": 1, "rejected": 1}
    assert pg.value(ORPHANS) == 0


def test_a_parent_cannot_be_deleted_between_the_check_and_commit(pg, load, monkeypatch):
    monkeypatch.setattr("inlade.targets.row_locks.FIRST_PATIENCE", 30)  # or the load would give way
    waiting = "select count(*) from pg_locks where not granted"
    with ThreadPoolExecutor() as pool, pg.connect() as blocker, pg.connect() as deleter:
        # The load's COPY waits for this row's key, with its parents checked and its own rows unseen.
        with blocker.transaction(force_rollback=True):
            blocker.execute("insert into stock (sku) values ('a')")
            loading = pool.submit(load, "sku,site\na,HAM\nb,LYO\n")
            wait_until(lambda: pg.value(waiting) == 1)
            deleting = pool.submit(deleter.execute, "delete from site where code = 'LYO'")
            wait_until(lambda: deleting.done() or pg.value(waiting) == 2)
        assert counts(loading.result()) == {"inserted": 2}
        with pytest.raises(psycopg.errors.ForeignKeyViolation):
            deleting.result()

    assert pg.rows("select distinct mode from stock") == [("replica",)]
    assert pg.value(ORPHANS) == 0


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (
            "create trigger same before update on stock for each row "
            "execute function suppress_redundant_updates_trigger()",
            "has triggers",
        ),
        ("create rule ping as on delete to stock do also notify ping", "has rules"),
        ("alter table stock add unique (sku, bin) deferrable", "has a deferrable constraint"),
        ("alter table stock add foreign key (site_id, bin) references bin match full", "MATCH FULL"),
        (
            "alter table stock add own bigint generated always as (site_id) stored references site",
            "generated",
        ),
        (f"{NEXT_NUMBER}; alter table stock add number bigint default next_number()", "may write"),
        (f"{NEXT_NUMBER}; alter table stock add check (next_number() > 0)", "may write"),
        (
            f"{NEXT_NUMBER}; create domain counted as int check (next_number() > 0); "
            "alter table stock add numbers counted[]",
            "may write",
        ),
        ("create table old_stock () inherits (stock)", "is partitioned"),
    ],
)
def test_other_tables_take_the_usual_path(pg, load, change, reason):
    pg.execute(change)

    [warning] = load("sku,site\na,HAM\n").warnings

    assert warning.startswith("Foreign keys were checked row by row, as stock ")
    assert reason in warning
    assert pg.rows("select mode from stock") == [("origin",)]


def test_a_role_needs_to_lock_the_parents_and_to_switch(pg, write):
    pg.execute(
        TABLES + "create role clerk login password 'x'; grant select, insert on stock, site, bin to clerk"
    )
    url = "postgresql://clerk:x@" + pg.url.partition("@")[2]

    def warnings(sku):
        rows = [{"sku": sku, "site": "HAM"}]
        result = inlade.load(rows, url, table="stock", key=["sku"], bulk_fk_check=True, ledger="off")
        return " ".join(result.imports[0].warnings)

    assert "cannot lock" in warnings("a")
    pg.execute("grant update on site, bin to clerk")
    assert "may not set session_replication_role" in warnings("b")
    pg.execute("grant set on parameter session_replication_role to clerk")
    assert warnings("c") == ""
    assert pg.rows("select mode from stock order by sku") == [("origin",), ("origin",), ("replica",)]


@pytest.mark.parametrize(
    ("change", "mode"),
    [
        ("select", "replica"),
        ("revoke set on parameter session_replication_role from {role}", "origin"),
        ("revoke update on bin from {role}", "origin"),
        ("alter table bin set schema hidden", "origin"),
        (
            "alter table bin enable row level security; "
            "create policy own on bin using (name = current_setting('app.bin'))",
            "origin",
        ),
    ],
)
def test_by_default_a_role_loads_with_the_rights_that_it_has(pg, write, change, mode):
    role = f"keeper_{uuid4().hex}"
    pg.execute(f"""
        {TABLES}; create schema hidden; create role {role} login password 'x';
        grant select, insert, update on stock, site, bin to {role};
        grant set on parameter session_replication_role to {role}; {change.format(role=role)}
    """)
    url = f"postgresql://{role}:x@" + pg.url.partition("@")[2]

    [result] = inlade.load(write("stock.csv", many()), url, ledger="off").imports

    assert (result.error, result.warnings) == (None, ())
    assert pg.rows(MODES) == [(mode, WORTH_CHECKING)]


def test_another_database_says_that_it_cannot(lite, write):
    lite.execute(
        "create table site (id integer primary key); create table stock (sku text, site_id references site)"
    )

    result = Loader(lite, write)("stock", "sku\na\n", key=["sku"], bulk_fk_check=True)

    assert counts(result) == {"inserted": 1}
    assert "Foreign keys were checked row by row, as only PostgreSQL can do otherwise." in result.warnings
