"""MySQL and MariaDB as a source."""

import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from urllib.parse import urlsplit

import pyarrow as pa
import pytest
from sources.sql_reading import ids, opened, read, rows, selection
from support.sites import eventually

import inlade
from inlade.errors import FeedError, TransientError, UsageError
from inlade.formats.batches import BATCH_BYTES
from inlade.lake.versions import Lake
from inlade.model.tables import TableName
from inlade.sources.sql import cursors, open_source

ITEM = r"""
    create table item (id bigint, Name text, qty integer, primary key (qty, id));
    insert into item values (1, '', 5), (2, null, 6), (3, concat(char(92), 'N'), 7);
"""
ENDLESS = "select count(*) from seq_1_to_1000000000000 where seq % 7 = 9"


@pytest.fixture
def my(my):
    """On MySQL, views stand in for MariaDB's tables of numbers."""
    digits = " union all ".join(f"select {digit} as d" for digit in range(10))
    for last in () if my.is_mariadb else (200, 9999, 20_000, 10**12):
        places = range(len(str(last - 1)))
        number = " + ".join(f"t{at}.d * {10**at}" for at in places) + " + 1"
        tables = ", ".join(f"({digits}) as t{at}" for at in places)
        my.run(
            f"create view seq_1_to_{last} as select {number} as seq from {tables} where {number} <= {last}"
        )
    return my


@pytest.fixture
def source(my):
    my.execute(ITEM)
    with opened(my) as source:
        yield source


def run(my, *statements):
    """As MariaDB's own SQL, in one session that takes any date."""
    my.run(";".join(["set sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+02:00'", *statements]))


@pytest.mark.parametrize("scheme", ["mysql", "mariadb", "mysql+pymysql"])
def test_tables_views_and_patterns(my, scheme):
    my.execute(ITEM + "create view items as select * from item;")
    run(
        my,
        "create table `a.b%``'` (`x%:y` int, unseen int invisible default 2)",
        "insert `a.b%``'` values (1)",
    )
    with open_source(f"{scheme}://{my.url.partition('://')[2]}") as source:
        assert rows(source, "ITEM") == rows(source, "items") == [(1, "", 5), (2, None, 6), (3, "\\N", 7)]
        assert (
            source.table_names("it*") == source.table_names("*.item*") == [*map(TableName, ("item", "items"))]
        )
        assert rows(source, TableName("a.b%`'"), since=("x%:y", "1")) == [(1, 2)]
        assert source.layout(selection("item")).columns == ("id", "Name", "qty")
        with source.open(selection("item")) as feed:
            assert feed.layout.key == ("qty", "id")


def test_queries_keep_their_text_order_and_limit(source):
    assert rows(source, "select '100% %s :a é😀' as id, 2 as id; # done") == [("100% %s :a é😀", 2)]
    query = "with w as (select * from item) select id, qty as id, qty from w order by 1 desc"
    assert rows(source, query, columns=("id",), since=("qty", "6")) == [(3,), (2,)]
    assert rows(source, query + " limit 1", columns=("id",)) == [(3,)]
    assert rows(source, "(select id from item order by id desc)", since=("id", "2")) == [(3,), (2,)]
    assert read(source, "select id from item where false").schema.types == [pa.int64()]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select from from", "syntax"),
        ("select * from absent", "absent"),
        ("select id from item limit 1 into @a", "only reads"),
        ("select * from item for update", "READ ONLY"),
        ("select repeat('x', 2000000000)", "cut or altered"),
        (
            "with recursive n (i) as (select 1 union select i + 1 from n) select i from n",
            "cut or altered|aborted",
        ),
        ("select 9223372036854775800 + cast(seq div 2000 as signed) from seq_1_to_20000", "out of range"),
    ],
)
def test_a_bad_query_is_refused_and_the_source_goes_on(source, query, message):
    with pytest.raises((UsageError, FeedError), match=message):
        read(source, query)
    assert ids(source, "item") == [1, 2, 3]


WIDE = f"{'9' * 35}.{'1' * 30}"
VALUES = [
    ("bigint unsigned", 2**64 - 1, None),
    ("bigint", -(2**63), None),
    ("int(5) zerofill", 42, None),
    ("tinyint(1)", 2, None),
    ("decimal(65,30)", WIDE, WIDE),
    ("float", 16777216, None),
    ("float", 1.2345678, 1.2345677614212036),
    ("double", 0.1 + 0.2, None),
    ("date", "'0001-01-01'", date(1, 1, 1)),
    ("date", "'0000-00-00'", "0000-00-00"),
    ("date", "'2027-02-30'", "2027-02-30"),
    ("datetime", "'2027-00-00 10:00:00'", "2027-00-00 10:00:00"),
    ("datetime(6)", "'2027-05-01 10:00:00.000001'", datetime(2027, 5, 1, 10, 0, 0, 1)),
    ("timestamp(1) null", "'2027-05-01 10:00:00.5'", datetime(2027, 5, 1, 8, 0, 0, 500_000, UTC)),
    ("time", "'838:59:59'", "838:59:59"),
    ("time(2)", "'-00:00:00.25'", "-00:00:00.25"),
    ("bit(1)", 1, None),
    ("bit(64)", 2**64 - 1, None),
    ("year", 2155, None),
    ("set('a', 'b')", "'b,a'", "a,b"),
    ("enum('2', '1')", "'1'", "1"),
    ("json", "'[1.000000000000000000001]'", "[1.000000000000000000001]"),
    ("blob", "x'00ff'", b"\0\xff"),
    ("varchar(3) charset latin1", "'é€ '", "é€ "),
    ("varchar(3) collate utf8mb4_bin", "'😀'", "😀"),
    ("uuid", "'123e4567-e89b-12d3-a456-426655440000'", "123e4567-e89b-12d3-a456-426655440000"),
]


@pytest.mark.parametrize("subject", ["odd", "seen", "select * from odd"])
def test_values_are_exact(my, subject):
    # MySQL has no uuid, and itself keeps a number in JSON as a double.
    values = [each for each in VALUES if my.is_mariadb or each[0] not in ("uuid", "json")]
    run(
        my,
        f"create table odd ({', '.join(f'c{at} {each[0]}' for at, each in enumerate(values))})",
        f"insert into odd values ({', '.join(str(each[1]) for each in values)})",
        "insert into odd values ()",
        "create view seen as select * from odd",
    )
    expected = [written if value is None else value for _, written, value in values]
    if " " in subject:  # a query does not tell which integers are unsigned
        expected = [str(value) if value == 2**64 - 1 else value for value in expected]
    with opened(my) as source:
        assert rows(source, subject) == [tuple(expected), (None,) * len(values)]


@pytest.mark.parametrize("subject", ["t", "select * from t"])
@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("bigint unsigned", [2**64 - 3, 2**64 - 2, 2**64 - 1]),
        ("decimal(65,30)", [f"{10**34}.{n:030}" for n in (1, 2, 3)]),
        ("float", [0.1, 0.7, 0.8]),
        ("double", [1e299, 1e300, 1e301]),
        ("year", [1999, 2000, 2001]),
        ("date", ["2027-01-01", "2027-01-02", "0000-00-00"]),
        ("datetime(6)", [f"2027-01-01 10:00:00.00000{n}" for n in (1, 2, 3)]),
        ("timestamp null", ["2027-01-01 10:00:00", "2027-01-01 10:00:01", "0000-00-00 00:00:00"]),
        ("varchar(9) charset latin1", ["a-1", "a-2", "A-3"]),
        ("varchar(9)", ["8", "9", "10"]),
        ("varbinary(9)", ["A", "B", "a"]),
    ],
)
def test_a_cursor_reads_from_its_watermark_on(my, subject, kind, values):
    listed = ", ".join(f"({at}, '{value}')" for at, value in enumerate(values))
    run(my, f"create table t (id int, c {kind})", f"insert into t values {listed}, (3, null)")
    with opened(my) as source:
        mark = cursors.highest([read(source, subject)["c"].slice(0, 2)])
        assert ids(source, subject, since=("c", mark)) == [1, 2, 3]


def test_a_watermark_of_another_type_is_refused(source):
    with pytest.raises(UsageError, match="cannot be compared"):
        read(source, "item", since=("id", "2027-01-01"))


def test_all_feeds_see_one_snapshot(my, source):
    my.execute("delete from item where id = 1; insert into item values (4, 'new', 0)")
    with source.open(selection("item")), ThreadPoolExecutor(3) as threads:
        assert list(threads.map(partial(ids, source), ["item", "select * from item"] * 3)) == [[1, 2, 3]] * 6


def test_a_table_without_snapshots_is_read_as_it_is(my):
    run(my, "create table t (id int) engine = MyISAM", "insert into t values (1)")
    with opened(my) as source:
        assert ids(source, "t") == [1]


@pytest.mark.parametrize(
    "change",
    [
        ["truncate item", "insert into item values (4, '', 4)"],
        ["alter table item force"],
        [
            "create table new like item",
            "insert new values (4, '', 4)",
            "rename table item to old, new to item",
        ],
    ],
)
def test_a_table_replaced_after_the_snapshot_does_not_look_empty(my, source, change):
    run(my, *change)
    with pytest.raises(TransientError, match="after the snapshot"):
        read(source, "item")


def test_a_server_s_limits_cut_nothing(my):
    my.execute(ITEM)
    limits = {"sql_select_limit": "1", "group_concat_max_len": "4", "time_zone": "'+05:00'"}
    fractions = "TIME_ROUND_FRACTIONAL" if my.is_mariadb else "TIME_TRUNCATE_FRACTIONAL"
    limits["sql_mode"] = f"'ANSI_QUOTES,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH,{fractions}'"
    run(my, "create table code (c char(5))", "insert into code values ('a')")
    before = {name: my.value(f"select @@global.{name}") for name in limits}
    run(my, *(f"set global {name} = {value}" for name, value in limits.items()))
    try:
        with opened(my) as source:
            assert ids(source, "item") == [1, 2, 3]
            assert rows(source, "code", since=("c", "1")) == [("a",)]
            assert rows(source, "select group_concat(id), @@time_zone from item") == [("1,2,3", "+00:00")]
    finally:
        run(my, *(f"set global {name} = {value!r}" for name, value in before.items()))


def test_batches_are_bounded(source):
    with source.open(selection("select repeat('x', 100000) from seq_1_to_200")) as feed:
        sizes = [(batch.num_rows, batch.nbytes) for batch in feed.batches]
    assert sum(count for count, _ in sizes) == 200
    assert max(size for _, size in sizes) < 3 * BATCH_BYTES


def test_a_cut_connection_stages_nothing(my, source, tmp_path):
    def cut():
        waiting = "select id from information_schema.processlist where state = 'User sleep'"
        run(my, f"kill {eventually(lambda: my.rows(waiting))[0][0]}")

    query = "select repeat('x', 200), if(seq = 9000, sleep(50), 0) from seq_1_to_9999"
    with ThreadPoolExecutor(1) as thread:
        thread.submit(cut)
        with pytest.raises(TransientError), source.open(selection(query)) as feed:
            Lake(tmp_path).stage("feed", feed)
    assert not list(tmp_path.rglob("*.parquet"))
    with pytest.raises(TransientError):
        read(source, "item")


@pytest.mark.parametrize("query", [ENDLESS, "select sleep(50)", "select seq from seq_1_to_1000000000000"])
def test_a_query_times_out(my, query):
    with opened(my, query_timeout=1) as source, pytest.raises(FeedError, match="not read within 1 s"):
        read(source, query)


def test_interrupt_ends_reads_now_and_later(source):
    threading.Timer(0.1, source.interrupt).start()
    for subject in (ENDLESS, "item"):
        with pytest.raises(FeedError, match="interrupted"):
            read(source, subject)


def test_a_lock_time_out_may_pass(my):
    my.execute(ITEM)
    with closing(my.connect()) as writer, opened(my, lock_timeout=0.1) as source:
        writer.cursor().execute("lock table item write")
        with pytest.raises(TransientError, match="lock"):
            read(source, "item")


def test_a_server_that_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"mysql://user:dummy@127.0.0.1:{silent.getsockname()[1]}/shop"
        with pytest.raises(TransientError, match="timed out"), open_source(url, connect_timeout=0.2):
            pass


def test_select_is_the_only_grant_needed(my):
    my.execute(ITEM + "create table part (id int, secret int); insert into part values (1, 2);")
    run(
        my,
        "create user reader identified by 'dummy'",
        "grant select on item to reader",
        "grant select (id) on part to reader",
    )
    parts = urlsplit(my.url)
    url = f"mysql://reader:dummy@127.0.0.1:{parts.port}{parts.path}"
    with open_source(url, query_timeout=2) as source:
        with source.open(selection("item")) as feed:
            assert (feed.layout.key, feed.counted()) == (("qty", "id"), 3)
        assert rows(source, "part", columns=("id",)) == [(1,)]
        assert source.layout(selection("part", columns=("id",))).columns == ("id",)
        with pytest.raises(UsageError, match="denied"):
            read(source, "part")
        with pytest.raises(FeedError, match="not read within"):
            read(source, "select id from item where sleep(50)")
        assert ids(source, "item") == [1, 2, 3]
    with pytest.raises(UsageError, match="password") as caught, open_source(url.replace("dummy", "hunter2")):
        pass
    assert "hunter2" not in str(caught.value)


def test_a_table_is_copied_and_what_does_not_fit_is_rejected(my, pg):
    run(
        my,
        "create table t (id bigint unsigned primary key, price float, day date, ok tinyint(1), at time)",
        f"""insert into t values ({2**64 - 1}, 0.1, '2027-05-01', 1, '10:00'), (1, 0, '0000-00-00', 0, null),
            (2, 0, null, 2, null), (3, 0, null, 0, '25:00')""",
    )
    pg.execute("create table t (id numeric primary key, price numeric, day date, ok boolean, at time)")
    (result,) = inlade.load(my.url, pg.url, from_table="t").imports
    assert (result.inserted, result.rejected) == (1, 3)
    assert pg.rows("select id, price, day, ok from t") == [
        (2**64 - 1, Decimal("0.1"), date(2027, 5, 1), True)
    ]


def test_a_missing_driver_is_named():
    code = """
import sys; sys.modules["pymysql"] = None
from inlade.sources.sql import open_source
open_source("mysql://user@127.0.0.1:1/shop").__enter__()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "inlade[mysql]" in done.stderr
