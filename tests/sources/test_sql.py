"""What every SQL source must do: on SQLite and PostgreSQL, each directly and through SQLAlchemy."""

import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pyarrow as pa
import pytest
from sources.sql_reading import ids, opened, read, rows, selection

from inlade.errors import FeedError, StorageError, TransientError, UsageError
from inlade.formats.batches import BATCH_BYTES
from inlade.lake.versions import Lake
from inlade.model.feeds import FILE, LINE
from inlade.model.tables import TableName
from inlade.sources.sql import Selection, open_source
from inlade.sources.sql.alchemy import AlchemySource
from inlade.sources.sql.source import Timeouts

ITEM = """
    create table item (id bigint, "Name" text, qty integer);
    insert into item values (1, '', 5), (2, null, null), (3, '\\N', 7);
"""
COUNTING = "with recursive n (i) as (select 1 union all select i + 1 from n {}) "
ENDLESS = COUNTING.format("") + "select count(*) from n"


@pytest.fixture(params=["lite", "pg", "pooled"], ids=["sqlite", "postgresql", "pooled"])
def db(request):
    """MySQL has neither this SQL nor a path through SQLAlchemy: see test_sql_mysql.py."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=[False, True], ids=["direct", "generic"])
def connect(request, db):
    return partial(opened, db, request.param)


@pytest.fixture
def source(db, connect):
    db.execute(ITEM)
    with connect() as source:
        yield source


def test_a_table_arrives_with_its_origin(source):
    table = read(source, "item", origins=True)
    assert rows(source, "item") == [(1, "", 5), (2, None, None), (3, "\\N", 7)]
    assert table[LINE].to_pylist() == [1, 2, 3]
    assert table[FILE].to_pylist() == ["item"] * 3


def test_no_rows_still_give_a_typed_batch(source):
    table = read(source, "item", since=("id", "9"))
    assert (table.num_rows, table.column_names) == (0, ["id", "Name", "qty"])
    assert table.schema.field("id").type == pa.int64()
    assert read(source, "select id from item where id > 9").num_rows == 0


@pytest.mark.parametrize("subject", ["item", "select * from item; -- all"])
def test_columns_and_since(source, subject):
    assert rows(source, subject, columns=("name", "ID")) == [("", 1), (None, 2), ("\\N", 3)]
    assert read(source, subject, columns=("name",)).column_names == ["Name"]
    assert rows(source, subject, columns=("id",), since=("QTY", "7")) == [(2,), (3,)]
    with pytest.raises(UsageError, match=r"no column 'qtty'.*Did you mean qty\?"):
        read(source, subject, since=("qtty", "7"))


@pytest.mark.parametrize(
    ("query", "value"),
    [
        ("select 'a' ;", "a"),
        ("\ufeff-- first; so\r\nselect 'a';; /* one; */ -- it's done\r\n", "a"),
        ("select 'a' -- no semicolon", "a"),
        ("select ';--'", ";--"),
        ("select 'it''s; (' as \"a;b\"", "it's; ("),
        (r"select '100% %s %(a)s %% :name ::a \:b ? $1 {0}'", r"100% %s %(a)s %% :name ::a \:b ? $1 {0}"),
        ("with w as (select 'é😀' as v) select v from w", "é😀"),
    ],
)
def test_queries_as_people_type_them(source, query, value):
    assert rows(source, query) == [(value,)]


def test_a_query_stays_text_beside_a_bound_value(source):
    query = r"select id, '5% %s :name \:b' as note from item where id % 2 = 1"
    assert rows(source, query, since=("id", "2")) == [(3, r"5% %s :name \:b")]


def test_a_query_keeps_its_order(source):
    assert rows(source, "select id from item order by id desc") == [(3,), (2,), (1,)]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select 1; select 2", "more than one statement"),
        ("select 1; delete from item;", "more than one statement"),
        ("delete from item returning id", "only reads"),
        (" -- nothing", "empty"),
        ("select 1) a, (select 2", "bracket"),
        ("select 1 /* open", "never closed"),
        ("select \0", "NUL"),
        ("select from from", "syntax error"),
        ("select * from absent", "absent"),
        ("with gone as (delete from item returning id) select * from gone", "syntax|data-modifying"),
    ],
)
def test_a_bad_query_is_refused_and_the_source_goes_on(db, source, query, message):
    with pytest.raises((UsageError, FeedError), match=message):
        read(source, query)
    assert ids(source, "item") == [1, 2, 3]
    assert db.value("select count(*) from item") == 3


def test_repeated_names_lose_no_column(source):
    query = 'select 1 as id, 2 as id, 3 as "ID", 4 as __index_level_0__'
    with source.open(selection(query)) as feed:
        assert feed.layout.headers == ("id", "id", "ID", "__index_level_0__")
        assert feed.layout.columns == ("id", "id #2", "ID #3", "__index_level_0__")
    assert rows(source, query) == [(1, 2, 3, 4)]


def test_names_and_patterns(db, connect):
    db.execute("""
        create table "Invoice" (id bigint); create table invoice_line (id bigint);
        create view inventory as select 1 as id; create table "a.b [1]%:c" ("x%:y""z" bigint);
        insert into "a.b [1]%:c" values (4);
    """)
    odd = TableName("a.b [1]%:c")
    with connect() as source:
        assert [str(name) for name in source.table_names("INV*")] == ["Invoice", "inventory", "invoice_line"]
        assert len(source.table_names("*")) == 4
        assert source.table_names("*.invoice_?ine") == [TableName("invoice_line")]
        assert source.table_names("a.b [1]%:c") == [odd]
        assert source.table_names("none*") == []
        assert rows(source, odd, since=('x%:y"z', "4")) == [(4,)]
        assert rows(source, "INVENTORY") == [(1,)]
        assert rows(source, "invoice") == []
        with pytest.raises(UsageError, match=r"no table 'invoices'.*Did you mean Invoice"):
            read(source, "invoices")


@pytest.mark.parametrize("generic", [False, True])
def test_schemas_and_names_that_differ_in_case(pg, generic):
    pg.execute("""
        create schema erp; create table erp.part as select 1 as id;
        create table "Ab" as select 2 as id; create table "aB" as select 3 as id;
    """)
    with opened(pg, generic) as source:
        assert source.table_names("erp.*") == [TableName("part", "erp")]
        assert source.table_names("p*") == []
        assert ids(source, TableName("PART", "ERP")) == [1]
        assert ids(source, TableName("aB", "public")) == [3]
        with pytest.raises(UsageError, match="could be any of"):
            read(source, "ab")


def test_many_threads_read_at_once(source):
    queries = [COUNTING.format("where i < 3000") + f"select i + {n} as id from n" for n in range(6)]
    with ThreadPoolExecutor(6) as threads:
        found = list(threads.map(partial(ids, source), queries))
    assert found == [list(range(1 + n, 3001 + n)) for n in range(6)]


def test_all_feeds_see_one_snapshot(db):
    db.execute(("pragma journal_mode = wal;" if db.kind == "sqlite" else "") + ITEM)
    with opened(db) as source:
        db.execute("delete from item where id = 1; insert into item values (4, 'new', 0)")
        with source.open(selection("item")) as first, ThreadPoolExecutor(1) as thread:
            assert thread.submit(ids, source, "select * from item").result() == [1, 2, 3]
            assert pa.Table.from_batches(first.batches)["id"].to_pylist() == [1, 2, 3]


def test_batches_are_bounded_when_rows_turn_wide(db, connect):
    wide = "hex(zeroblob(100000))" if db.kind == "sqlite" else "repeat('0', 200000)"
    query = COUNTING.format("where i < 2100") + f"select case when i > 2000 then {wide} end from n"
    with connect() as source, source.open(selection(query)) as feed:
        sizes = [(batch.num_rows, batch.nbytes) for batch in feed.batches]
    assert sum(count for count, _ in sizes) == 2100
    assert max(size for _, size in sizes) < 3 * BATCH_BYTES


def test_a_failure_part_way_stages_nothing(db, connect, tmp_path):
    failing = "abs(-9223372036854775807 - i / 30000)"
    query = COUNTING.format("where i < 40000") + f"select {failing}, '{'x' * 200}' from n"
    with connect() as source, pytest.raises(FeedError, match=r"overflow|out of range"):  # noqa: SIM117
        with source.open(selection(query)) as feed:
            Lake(tmp_path).stage("feed", feed)
    assert not list(tmp_path.rglob("*.parquet"))


def test_a_query_times_out(connect):
    # The limit also holds for the list of tables, which a busy machine is slow to read.
    with connect(query_timeout=2) as source, pytest.raises(FeedError, match="not read within 2 s"):
        read(source, ENDLESS)


def test_interrupt_ends_reads_now_and_later(source):
    threading.Timer(0.1, source.interrupt).start()
    for subject in (ENDLESS, "item"):
        with pytest.raises(FeedError, match="interrupted"):
            read(source, subject)


def test_a_lock_time_out_may_pass(db):
    db.execute(ITEM)
    with closing(db.connect()) as writer:
        writer.execute("begin exclusive" if db.kind == "sqlite" else "begin; lock table item")
        with pytest.raises(TransientError, match="lock"), opened(db, lock_timeout=0.1) as source:
            read(source, "item")


def test_a_full_temporary_folder_is_named(lite, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    with opened(lite) as source, pytest.raises(StorageError, match="TMPDIR"):
        read(source, f"select zeroblob({2 * BATCH_BYTES})")


def test_a_sqlite_file_is_never_created_or_written(lite, tmp_path, write):
    lite.execute(ITEM)
    before = lite.path.read_bytes()
    odd = write("a b?#%.sqlite", before)
    with open_source(str(odd)) as source:
        assert ids(source, "select * from item") == [1, 2, 3]
    assert odd.read_bytes() == before
    for path, message in [
        (tmp_path / "absent.db", "no SQLite database"),
        (write("a.db", "x" * 999), "not a"),
    ]:
        with pytest.raises(UsageError, match=message), open_source(str(path)):
            pass
    assert not (tmp_path / "absent.db").exists()


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("user:hunter2@localhost/shop", "not a database"),
        ("oracle+oracledb://user:hunter2@127.0.0.1/shop?pwd=hunter2", "needs the driver oracledb"),
        ("nosuch://user:hunter2@127.0.0.1/shop", "no dialect 'nosuch'"),
        ("nosuch://user:a@hunter2@127.0.0.1/shop", "percent-encoded"),
        ("nosuch://user:a@b/hunter2@127.0.0.1/shop", "percent-encoded"),
        ("nosuch://user:a@b?hunter2@127.0.0.1/shop", "percent-encoded"),
        ("nosuch://user:hunter2@127.0.0.1:port/shop", "cannot be read"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, message):
    with pytest.raises(UsageError, match=message) as caught, open_source(url):
        pass
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("generic", [False, True])
def test_logging_in(pg, generic, monkeypatch):
    with opened(pg, generic) as source:
        assert source.address.endswith(f"://inlade@127.0.0.1:{pg.server.port}/shop")
    with monkeypatch.context() as patch:
        patch.setattr(pg, "url", pg.url.replace(pg.server.password, "hunter2"))
        with pytest.raises(UsageError, match="password") as caught, opened(pg, generic):
            pass
    assert "hunter2" not in str(caught.value)


@pytest.mark.slow
def test_a_server_that_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        place = f"user@127.0.0.1:{silent.getsockname()[1]}/shop"
        with pytest.raises(TransientError, match=r"no answer in 0\.2 s"):
            AlchemySource(f"postgresql+psycopg://{place}", Timeouts(0.2, 1, 1))
        with pytest.raises(TransientError, match="timeout"):  # noqa: SIM117
            with open_source(f"postgresql://{place}", connect_timeout=0.2):
                pass


def test_bad_arguments(lite):
    with pytest.raises(UsageError, match="either a table or a query"):
        Selection()
    with pytest.raises(UsageError, match="time-outs"), open_source(lite.url, query_timeout=0):
        pass


def test_the_package_is_light_to_import():
    code = "import sys, inlade.sources.sql; print({'pyarrow', 'psycopg', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
