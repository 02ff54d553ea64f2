"""What is particular to reading PostgreSQL: snapshots, lost connections, rights and COPY's text."""

from contextlib import closing
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sources.sql_reading import ids, opened, read, rows, selection

from inlade.errors import FeedError, TransientError, UsageError
from inlade.model.feeds import CELLS, FAULT
from inlade.model.tables import TableName
from inlade.sources.sql import open_source

ITEM = "create table item as select n as id, 'secret' as note from generate_series(1, 3) as n;"
END_OTHERS = """
    select pg_terminate_backend(pid, 5000) from pg_stat_activity
    where backend_type = 'client backend' and pid <> pg_backend_pid()
"""
LONG = "select generate_series(1, 1000000), repeat('x', 200)"


def as_reader(pg, grants):
    pg.execute(f"create role reader login password 'plain'; {grants}")
    return open_source(pg.url.replace(f"inlade:{pg.server.password}", "reader:plain"))


@pytest.mark.parametrize("width", [1, 2])
def test_any_text_arrives_exactly(pg, width):
    pieces = st.sampled_from([*'\\\t\n\r\b\f\vNnt.",\ufeff\x1aé😀 ', "\\N", "\\."])
    texts = st.none() | st.lists(pieces, max_size=4).map("".join)

    with opened(pg) as source:

        @settings(max_examples=25)
        @given(st.lists(texts, min_size=1, max_size=30))
        def check(values):
            cells = ("null" if value is None else f"$q${value}$q$" for value in values)
            query = f"select {', '.join('v' * width)} from unnest(array[{', '.join(cells)}]::text[]) as v"
            assert rows(source, query) == [(value,) * width for value in values]

        check()
        assert rows(source, r"select E'\uFEFFa'") == [("\ufeffa",)]
        assert rows(source, "select '' from generate_series(1, 3)") == [("",)] * 3


def test_its_own_quoting(pg):
    with opened(pg) as source:
        query = (
            r"""select $$a;b$$, $x$'$$;$x$, E'\';', '\' /* a /* nested; */ ; */, '{"a":1}'::jsonb ? 'a';"""
        )
        assert rows(source, query) == [("a;b", "'$$;", "';", "\\", True)]


@pytest.mark.parametrize("subject", ["price", "prices", "select * from price"])
def test_nan_makes_only_its_own_column_text(pg, subject):
    pg.execute("""
        create table price (a numeric(8, 2), b numeric(8, 2)); create view prices as select * from price;
        insert into price values (1.5, 2.5), ('NaN', null);
    """)
    with opened(pg) as source:
        assert rows(source, subject) == [("1.50", Decimal("2.50")), ("NaN", None)]


def test_a_timestamp_beyond_arrow_costs_only_its_row(pg):
    query = "select * from (values (1, timestamp '294276-12-31'), (2, '294246-01-01')) as v (id, seen)"
    with opened(pg) as source:
        table = read(source, query, origins=True)
    assert [fault and fault[:37] for fault in table[FAULT].to_pylist()] == [
        "seen: a time after 10 January 294247;",
        None,
    ]
    assert table[CELLS].to_pylist() == [["1", "294276-12-31 00:00:00"], None]


def test_a_query_keeps_the_sessions_zone(pg):
    pg.execute("alter database shop set timezone = 'Asia/Tokyo'")
    with opened(pg) as source:
        assert rows(source, "select timestamptz '2027-01-01 20:00Z'::date::text") == [("2027-01-02",)]


def test_patterns_pass_over_partitions(pg):
    pg.execute("""
        create table sale (id int, price numeric(4, 1)) partition by list (id);
        create table sale_1 partition of sale default; insert into sale values (1, 2);
        create materialized view sales as select * from sale; create table nothing ();
    """)
    with opened(pg) as source:
        assert source.table_names("sale*") == [TableName("sale"), TableName("sales")]
        assert ids(source, "sale") == ids(source, "sale_1") == ids(source, "sales") == [1]
        assert source.table_names("*.pg_class") == []
        assert "relacl" in read(source, "select * from pg_class").column_names
        with pytest.raises(FeedError, match="no columns"):
            read(source, "nothing")


@pytest.mark.parametrize("generic", [False, True])
def test_the_transaction_is_read_only(pg, generic):
    pg.execute(ITEM + "create function wipe() returns int language sql as 'delete from item returning id';")
    with opened(pg, generic) as source, pytest.raises((UsageError, FeedError), match="read-only"):
        read(source, "select wipe()")


def test_rights_on_some_columns(pg):
    with as_reader(pg, ITEM + "grant select (id) on item to reader") as source:
        assert ids(source, "item", columns=("id",)) == [1, 2, 3]
        assert source.layout(selection("item", columns=("id",))).columns == ("id",)
        with pytest.raises(UsageError, match="permission denied for table item"):
            read(source, "item")


def test_a_snapshot_that_cannot_be_shared(pg):
    pg.execute(ITEM + "revoke execute on function pg_export_snapshot from public")
    try:
        with as_reader(pg, "grant select on item to reader") as source:
            assert ids(source, "item") == [1, 2, 3]
    finally:
        pg.execute("grant execute on function pg_export_snapshot to public")


@pytest.mark.parametrize("subject", ["item", "select count(*) from item"])
@pytest.mark.parametrize(
    "change",
    [
        "truncate item; insert into item values (1)",
        "alter table item alter id type bigint",
        "create table fresh as table item; drop table item; alter table fresh rename to item",
    ],
)
def test_a_table_replaced_after_the_snapshot_is_not_taken_for_empty(pg, change, subject):
    pg.execute(ITEM)
    with opened(pg) as source:
        pg.execute(change)
        with pytest.raises(TransientError, match="truncated or rewritten"):
            read(source, subject)


def test_a_column_added_or_dropped_after_the_snapshot(pg):
    pg.execute("create table item as select 1 as a, 2 as b, 3 as c")
    with opened(pg) as source:
        pg.execute("alter table item drop column a, add column d int default 4")
        assert read(source, "item").to_pylist() == [{"b": 2, "c": 3, "d": 4}]
        pg.execute("create type mood as enum ('calm'); alter table item add column e mood")
        with pytest.raises(TransientError, match="newer than the snapshot"):
            read(source, "item")


def test_a_connection_lost_part_way(pg):
    with opened(pg) as source, source.open(selection(LONG)) as feed:
        next(feed.batches)
        pg.execute(END_OTHERS.replace(", 5000", ""))
        with pytest.raises(TransientError):
            pa.Table.from_batches(feed.batches)
        with pytest.raises(FeedError, match="not read to its end"):
            feed.counted()


def test_a_lost_snapshot_is_not_replaced_by_another(pg):
    pg.execute(ITEM)
    with opened(pg) as source:
        pg.execute(END_OTHERS)
        with pytest.raises(TransientError):
            read(source, "item")


def test_a_feed_left_early_ends_its_query_and_never_looks_whole(pg):
    with opened(pg) as source:
        with source.open(selection(LONG)) as feed:
            next(feed.batches)
        assert (
            pg.value("select count(*) from pg_stat_activity where state = 'active' and query ~ '^copy'") == 0
        )
        with pytest.raises(FeedError, match="not read to its end"):
            list(feed.batches)


def test_through_sqlalchemy_rows_come_from_a_server_side_cursor(pg):
    with opened(pg, generic=True) as source:
        assert rows(source, "select count(*) from pg_cursors where name <> ''") == [(1,)]


def test_through_sqlalchemy_faults_that_may_pass_are_known(pg):
    pg.execute(ITEM)
    with opened(pg, generic=True, lock_timeout=0.1) as source:
        with pytest.raises(TransientError, match="connection"):
            read(source, "select pg_terminate_backend(pg_backend_pid())")
        with closing(pg.connect()) as writer:
            writer.execute("begin; lock table item")
            with pytest.raises(TransientError, match="lock timeout"):
                read(source, "item")
