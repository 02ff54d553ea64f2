"""What is particular to MySQL and MariaDB: types, collations, locks, and what they cannot do."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal

import pytest
from support.loads import ITEM, SHOP, Loader, counts, lines, rejected_lines, rejects
from support.postgres import free_port
from support.proxy import cutting_proxy

import inlade
from inlade.targets.connect import connect, end_sessions


@pytest.fixture
def load(my, write):
    return Loader(my, write)


def undo(my, run):
    return counts(*inlade.undo(run, into=my.url).imports)


def wait_for_a_lock(my, job):
    while not my.value("select count(*) from information_schema.innodb_trx where trx_state = 'LOCK WAIT'"):
        assert not job.done(), job.result()
        time.sleep(0.15)  # that view is renewed only after a pause


# A type, the cells that fit it with what SQL then shows, and the cells that do not fit.
TYPES = [
    ("tinyint unsigned", {"255": "255", "0": "0"}, ["256", "-1"]),
    ("mediumint", {"-8388608": "-8388608"}, ["8388608", "2.6"]),
    ("bigint unsigned", {"18446744073709551615": "18446744073709551615"}, ["18446744073709551616"]),
    ("int(5) zerofill", {"42": "00042"}, []),
    ("tinyint(1)", {"yes": "1", "0": "0"}, ["maybe"]),
    ("year", {"2027": "2027", "0": "0000"}, ["27", "1900"]),
    ("decimal(24,6)", {"12345678901234.567891": "12345678901234.567891", "19.9": "19.900000"}, ["0.0000001"]),
    ("decimal(5,2) unsigned", {"1.5": "1.50"}, ["-1"]),
    ("double", {"0.1234567890123456": "0.1234567890123456", "1e300": "1e300"}, ["NaN", "Infinity"]),
    ("float", {"1.25": "1.25", "0.1": "0.1"}, ["1.23456789012"]),
    ("double(6,2)", {"1.5": "1.50"}, ["1.555"]),
    ("varchar(3)", {"é😀x": "é😀x", "a'\\": "a'\\"}, ["abcd"]),
    ("char(4)", {"ab": "ab"}, ["abcde"]),
    ("varchar(9) character set latin1", {"Müller": "Müller"}, ["Łódź"]),
    ("varchar(9) character set utf8mb3", {"Łódź": "Łódź"}, ["😀"]),
    ("tinytext", {"é" * 127: "é" * 127}, ["é" * 128]),
    ("text", {"x": "x"}, ["é" * 40_000]),
    ("enum('2','1','it''s')", {"1": "1", "it's": "it's"}, ["3"]),
    ("set('a','b')", {"b,a": "a,b"}, ["a,c"]),
    ("binary(2)", {"0x6162": "ab"}, ["0x61"]),
    ("blob", {"0x6100": "a\0"}, ["zz"]),
    ("date", {"2027-05-01": "2027-05-01"}, ["2027-02-30", "infinity"]),
    ("time", {"13:05": "13:05:00"}, ["13:05:00.5"]),
    ("datetime(3)", {"2027-05-01 13:05:00.25": "2027-05-01 13:05:00.250"}, ["2027-05-01 13:05:00.2501"]),
    ("timestamp null", {"2027-05-01T13:05+02:00": "2027-05-01 11:05:00"}, ["1969-01-01T00:00Z"]),
    ("json", {'{"a": 1.5}': '{"a": 1.5}'}, ["{a}"]),
]


@pytest.mark.parametrize(("type", "fitting", "unfit"), TYPES, ids=[each[0] for each in TYPES])
def test_a_value_is_stored_exactly_or_rejected(my, type, fitting, unfit):
    """Under a mode in which the server itself would cut and clamp."""
    my.run(
        f"set global sql_mode = '', global time_zone = '+05:00'; create table t (k int primary key, v {type})"
    )
    rows = [{"k": k, "v": v} for k, v in enumerate([*fitting, *unfit])]
    stored, rejected = list(fitting.values()), {"rejected": len(unfit)} if unfit else {}

    def load(rows):
        return counts(*inlade.load(rows, my.url, table="t").imports)

    def shown():
        return [v for (v,) in my.rows("select cast(v as char) from t order by k")]

    assert (load(rows), shown()) == ({"inserted": len(stored)} | rejected, stored)
    assert load(rows) == {"unchanged": len(stored)} | rejected
    my.run("update t set v = null")
    assert (load(rows), shown()) == ({"updated": len(stored)} | rejected, stored)


def test_bits(my, load):
    my.run("create table t (k int primary key, flag bit(1) default b'1', mask bit(9))")
    feed = "k,flag,mask\n1,no,511\n2,yes,512\n"
    assert [counts(load("t", feed)) for _ in range(2)] == [
        {each: 1, "rejected": 1} for each in ("inserted", "unchanged")
    ]
    assert my.rows("select flag + 0, mask + 0 from t") == [(0, 511)]


def test_odd_stored_values_come_back_with_an_undo(my, load):
    my.run("""
        create table t (k int primary key, day date, at timestamp null, span time, flag tinyint(1), note text,
                        place point, f float);
        set sql_mode = '';
        insert into t values (1, '0000-00-00', 0, '-838:59:59', 2, concat(char(0), 'keep'), point(1, 2),
                              1.2345678),
                             (2, null, null, null, null, null, null, null)
    """)
    before = my.rows("select *, f + 0e0 from t")
    assert counts(load("t", "k\n2\n", prune=True)) == {"unchanged": 1, "pruned": 1}
    assert (undo(my, 1), my.rows("select *, f + 0e0 from t")) == ({"inserted": 1}, before)


@pytest.mark.parametrize(
    ("collation", "feed", "expected"),
    [
        ("utf8mb4_general_ci", ["cafe", "CAFE ", "tea"], {"updated": 1, "superseded": 1, "inserted": 1}),
        ("utf8mb4_general_ci", ["CAFÉ", "cafè ", "thé"], {"updated": 1, "superseded": 1, "inserted": 1}),
        ("utf8mb4_unicode_ci", ["Straße", "STRASSE"], {"inserted": 1, "superseded": 1}),
        ("latin1_swedish_ci", ["CAFE", "ä", "a"], {"updated": 1, "inserted": 2}),
        ("utf8mb4_turkish_ci", ["i", "I"], {"inserted": 2}),
        ("utf8mb4_bin", ["Cafe ", "cafe"], {"updated": 1, "inserted": 1}),
    ],
)
def test_keys_match_by_the_collation(my, collation, feed, expected):
    my.run(
        f"create table t (k varchar(9) collate {collation} primary key, v int); insert into t values "
        "('Cafe', 0)"
    )
    assert counts(*inlade.load([{"k": k, "v": 1} for k in feed], my.url, table="t").imports) == expected


def test_the_collations_that_are_folded_here_fold_so_in_the_server(my):
    from inlade.targets.mysql.reader import PLAIN_COLLATIONS

    letters = [chr(code) for code in range(33, 127)]
    my.run("create table t (v varbinary(2))")
    with closing(my.connect()) as connection, connection.cursor() as cursor:
        cursor.executemany("insert into t values (%s)", [(a + b,) for a in letters for b in ["", *letters]])
    names = my.rows("select collation_name from information_schema.collations")
    plain = [name for (name,) in names if PLAIN_COLLATIONS.fullmatch(name)]
    for name in plain:
        text = f"convert(v using {name.partition('_')[0]}) collate {name}"
        assert my.value(f"select count(distinct {text}) from t") == 68 * 69, name
    assert len(plain) > 5


def test_defaults_and_triggers_keep_the_servers_zone(my, load):
    my.run("""
        set global time_zone = '+05:00';
        create table t (k int primary key, at timestamp null, made datetime default now(),
                        changed datetime on update now(), twice int as (k * 2))
    """)
    assert counts(load("t", "k,at\n1,2027-05-01T11:05Z\n")) == {"inserted": 1}
    assert counts(load("t", "k,at\n1,2027-05-02T11:05Z\n")) == {"updated": 1}
    hours = "round(timestampdiff(minute, now(), {}) / 60)"
    shown = f"select cast(at as char), {hours.format('made')}, {hours.format('changed')} from t"
    assert my.rows(shown) == [("2027-05-02 11:05:00", 5, 5)]
    assert [undo(my, 2), undo(my, 1)] == [{"updated": 1}, {"deleted": 1}]


def test_equal_rows_of_a_table_without_a_key(my, load, monkeypatch):
    monkeypatch.setattr("inlade.loading.write.apply._CHUNK_ROWS", 2)
    my.run("create table t (k int, v int); insert into t values (1, 1), (1, 1), (1, 1), (2, null), (1, 1)")
    assert counts(load("t", "k,v\n3,3\n3,3\n", mode="replace")) == {"inserted": 2, "pruned": 5}
    assert my.rows("select * from t") == [(3, 3), (3, 3)]


def test_a_row_that_moves_meanwhile_is_compared_again(my, load):
    my.execute(ITEM + "insert into item (sku, qty) values ('A', 1), ('B', 1)")
    with closing(my.connect()) as other, ThreadPoolExecutor(1) as pool:
        for statement in (
            "begin",
            "update item set qty = 2 where sku = 'A'",
            "insert into item (sku) values ('C')",
        ):
            other.cursor().execute(statement)
        job = pool.submit(load, "item", "sku,qty\nA,5\nB,5\nC,5\n")
        wait_for_a_lock(my, job)
        other.commit()
        result = job.result()
    assert counts(result) == {"updated": 3}
    assert {each.key["sku"]: each.before["qty"] for each in result.changes} == {"A": "2", "B": "1", "C": None}


def test_a_key_without_an_index_waits_for_other_inserts(my, load):
    my.run("create table t (id int auto_increment primary key, k int, v int)")
    with closing(my.connect()) as other, ThreadPoolExecutor(1) as pool:
        other.cursor().execute("begin")
        other.cursor().execute("insert into t (k, v) values (1, 1)")
        job = pool.submit(load, "t", "k,v\n1,2\n", key="k")
        wait_for_a_lock(my, job)
        other.commit()
        assert counts(job.result()) == {"updated": 1}


@pytest.mark.parametrize("moment", [b"insert into `shop`", b"\x03commit", "after commit"])
def test_a_cut_connection_loses_nothing_and_repeats_nothing(my, write, moment):
    my.execute("create table log (what text)")
    feed = write("log.csv", "what\na\nb\n")
    with cutting_proxy(my, moment) as proxy:
        (result,) = inlade.load(feed, f"{proxy.url}?ssl_mode=disabled", mode="append").imports
    assert (proxy.has_cut, counts(result), my.value("select count(*) from log")) == (True, {"inserted": 2}, 2)


def test_the_sessions_of_a_job_can_be_ended(my):
    with (
        closing(connect(my.url, 1, "old")) as first,
        closing(connect(my.url, 1, "old")) as second,
        closing(connect(my.url, 1, "new")) as other,
    ):
        end_sessions(my.url, ["old"])
        for target in (first, second):
            with pytest.raises(inlade.InladeError, match="connection was lost"):
                target.table_names()
        assert other.table_names() == []


def test_a_table_that_cannot_roll_back_is_refused(my, load):
    my.run("create table t (k int primary key) engine = MyISAM")
    assert "ENGINE = InnoDB" in load("t", "k\n1\n").error
    assert my.rows("select * from t") == []


def test_a_new_table_goes_again_with_a_dry_run_or_a_failure(my, load):
    assert counts(load("t", "k\na\nA\n", create=True, dry_run=True)) == {"inserted": 2}
    assert load("t", "k,v\n1,1\n,2\n", create=True, key="k", max_rejects=0).status == "failed"
    assert my.rows("show tables like 't'") == []
    assert counts(load("t", "k\na\nA\n", create=True)) == {"inserted": 2}
    assert counts(load("t", "k,v\na,1.5\n", new_columns="add", dry_run=True)) == {"updated": 1}
    assert my.rows("select * from t order by k") == [("A",), ("a",)]
    load("t", "k,v\na,1.5\n", new_columns="add")
    assert my.value("select v from t where k = 'a'") == Decimal("1.5")


def test_a_row_past_the_packet_limit_costs_itself(my):
    my.run("create table t (k int primary key, v longtext)")
    my.run("set global max_allowed_packet = 1048576")
    (result,) = inlade.load([{"k": 1, "v": "x" * 2**20}, {"k": 2, "v": "y"}], my.url, table="t").imports
    assert (counts(result), "max_allowed_packet" in rejects(result)[0][2]) == (
        {"inserted": 1, "rejected": 1},
        True,
    )


def test_another_database_and_odd_names(my, load):
    my.run("create database other; create table other.`a%s``b` (`%k` int primary key, `select` text)")
    for value, outcome in (("x", "inserted"), ("y", "updated")):
        assert counts(load("other.a%s`b", f"%k,select\n1,{value}\n")) == {outcome: 1}


def test_the_least_grants(my, write):
    my.execute(SHOP + "create table pick (stock_id bigint references stock)")
    Loader(my, write)("warehouse", "code\nBER\n")  # makes the ledger
    my.run("""
        create user feeder identified by 'pw';
        grant create temporary tables on shop.* to feeder;
        grant select, insert, update, delete on shop.stock to feeder;
        grant select on shop.warehouse to feeder;
        grant select, references on shop.pick to feeder;
        grant select, insert on shop.inlade_ledger to feeder
    """)
    url = f"mysql://feeder:pw@{my.url.partition('@')[2]}"

    def load(text, **options):
        (result,) = inlade.load(write("stock.csv", f"sku,warehouse,qty\n{text}"), url, **options).imports
        assert not any("ledger" in each for each in result.warnings)
        return result

    assert rejected_lines(load("A,HAM,1\nB,HAM,1\nC,HAM,-1\n")) == [4]
    assert counts(load("A,HAM,2\n", prune=True)) == {"updated": 1, "pruned": 1}
    assert counts(*inlade.undo(3, into=url).imports) == {"updated": 1, "inserted": 1}
    my.run("revoke insert on shop.inlade_ledger from feeder")
    assert any(
        "ledger" in each
        for each in inlade.load(write("stock.csv", lines("sku,warehouse", ["D,HAM"])), url)
        .imports[0]
        .warnings
    )


def test_a_wrong_password_or_port_is_named_without_the_password(my, cli, write, home):
    feed, place = write("item.csv", "sku\nA\n"), my.url.partition("@")[2]
    for url, cause in [
        (f"mysql://inlade:s3cret@{place}", "Check the password"),
        (f"mariadb+pymysql://inlade:s3cret@127.0.0.1:{free_port()}/shop", "Check the host and the port"),
        (f"{my.url}?ssl_mode=verify_ca", "SSL"),
    ]:
        done = cli("load", feed, "--into", url, "--json")
        assert (done.returncode, json.loads(done.stdout)["status"]) == (1, "failed")
        assert cause in done.stderr
        assert "s3cret" not in done.stdout + done.stderr
    assert not any(b"s3cret" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_a_missing_driver_is_named(my, write, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("inlade.targets.mysql.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "pymysql", None)
    with pytest.raises(inlade.UsageError, match=r"pip install 'inlade\[mysql\]'"):
        inlade.load(write("t.csv", "k\n1\n"), my.url)


def test_duckdb_is_no_target(write):
    with pytest.raises(inlade.UsageError, match="DuckDB is a source only"):
        inlade.load(write("t.csv", "k\n1\n"), "shop.duckdb")
