"""Watermarks: finding one, going back from it, and reading on from there without skipping a row."""

from contextlib import closing
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sources.sql_reading import ids, opened, read

from inlade.errors import UsageError
from inlade.mapping.casts import as_text
from inlade.sources.sql.cursors import highest, subtract_lookback

MINUTES = timedelta(minutes=5)


@pytest.fixture(params=["lite", "pg", "pooled"], ids=["sqlite", "postgresql", "pooled"])
def db(request):
    """MySQL has neither this SQL nor a path through SQLAlchemy: see test_sql_mysql.py."""
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    ("values", "type"),
    [
        ([9, None, 2**63 - 1], pa.int64()),
        ([-9, -2], pa.int16()),
        ([Decimal("-1"), Decimal("0.00000001")], pa.decimal128(20, 8)),
        ([float("nan"), float("inf"), 0.1 + 0.2], pa.float64()),
        ([0.1, 0.7], pa.float32()),
        ([2**31 - 1, 1 - 2**31, 20_000], pa.date32()),
        ([date(2027, 1, 1), date(9999, 12, 31)], pa.date32()),
        ([2**63 - 1, 2**62, 1 - 2**63, 1_800_000_000_250_000], pa.timestamp("us")),
        ([0, 1_800_000_000], pa.timestamp("s", "Asia/Tokyo")),
        ([b"\1", b"\xff"], pa.binary()),
        (["9.5", "NaN", "Infinity", "10.25"], pa.string()),
        (["9" * 30 + "1", "9" * 30 + "2"], pa.string()),
        (["2027-05-01T10:00:00", "infinity", "never", "7", "2027-05-01 11:00:00"], pa.string()),
        (["2027-05-01 12:00:00+05:00", "2027-05-01T08:00Z", "2027-04-30 23:30:00.5-0900"], pa.string()),
        (["2027-05-01", "0044-03-15 BC", "2027-05-01 00:00:01"], pa.string()),
        (["INV-9", "99", "INV-2", "INV-10"], pa.string()),
    ],
)
def test_the_highest_is_the_last_here(values, type):
    column = pa.array(values, type)
    expected = as_text(column)[-1].as_py()
    assert highest([column]) == expected
    assert highest(column.slice(at, 1) for at in reversed(range(len(column)))) == expected


@pytest.mark.parametrize(
    "column",
    [
        pa.array([], pa.int64()),
        pa.nulls(2),
        pa.array([2**63 - 1], pa.timestamp("us")),
        pa.array([float("inf")]),
        pa.array(["infinity", "", "never", "31/12/2027", "31-12-2027", "01-May-2027", "0000-00-00"]),
    ],
)
def test_no_value_can_serve(column):
    assert highest([column]) is None


def test_a_type_that_cannot_be_a_cursor():
    with pytest.raises(UsageError, match="bool cannot be a cursor"):
        highest([pa.array([True])])


@pytest.mark.parametrize(
    ("value", "lookback", "expected"),
    [
        ("9223372036854775807", 7, "9223372036854775800"),
        ("3", 5, "-2"),
        ("1" * 40 + ".25", Decimal("0.5"), "1" * 39 + "0.75"),
        ("1e+21", 1, "9" * 21),
        ("2027-03-01", timedelta(days=1), "2027-02-28"),
        ("2027-03-01", MINUTES, "2027-02-28"),
        ("2027-05-01 00:05:00", MINUTES, "2027-05-01 00:00:00"),
        ("2027-05-01 10:00:00.25+00", MINUTES, "2027-05-01 09:55:00.25+00"),
        ("2027-05-01T10:00+02:00", MINUTES, "2027-05-01 07:55:00+00"),
        ("2027-05-01T10:00:00.123456789Z", MINUTES, "2027-05-01 09:55:00.123456+00"),
        ("0001-01-01 00:01:00", MINUTES, "0001-01-01 00:00:00"),
        ("INV-10", 0, "INV-10"),
        ("12", timedelta(), "12"),
    ],
)
def test_rewound(value, lookback, expected):
    assert subtract_lookback(value, lookback) == expected


@pytest.mark.parametrize(("value", "lookback"), [("12", MINUTES), ("2027-05-01", 5), ("12", -1), ("A1", 1)])
def test_a_lookback_that_does_not_suit(value, lookback):
    with pytest.raises(UsageError, match="lookback"):
        subtract_lookback(value, lookback)


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize(
    ("type", "old", "last", "new", "lookback"),
    [
        ("smallint", "9", "10", "11", 40_000),
        ("bigint", "9007199254740992", "9007199254740993", "9007199254740994", Decimal("1.5")),
        ("numeric", "9.5", "10.25", "100", 1),
        ("numeric(12,3)", "1.233", "1.234", "1.235", Decimal("0.001")),
        ("real", "0.5", "0.7", "0.9", Decimal("0.3")),
        ("date", "'2027-04-20'", "'2027-05-01'", "'2027-05-02'", timedelta(days=11)),
        ("timestamp", "'2027-04-20 10:00:00'", "'2027-05-01 10:00:00.5'", "'2028-01-01'", timedelta(days=12)),
        ("timestamptz", "'2027-04-20 10:00Z'", "'2027-05-01 10:00+09'", "'2027-05-01 02:00Z'", timedelta(12)),
        ("text", "'2027-04-20'", "'2027-05-01T10:00:00+09:00'", "'2027-04-30 23:00-05'", timedelta(days=12)),
        ("text", "'8'", "'9'", "'10'", 1),
        ("text", "'A-8'", "'A-9'", "'A-10'", None),
    ],
)
def test_reading_on_from_the_watermark(db, generic, type, old, last, new, lookback):
    if db.kind == "postgresql":
        db.execute("alter database shop set timezone = 'America/New_York'")
    db.execute(f"create table log (id bigint, mark {type}); insert into log values (1, {old}), (2, {last})")
    with opened(db, generic) as source:
        watermark = highest(read(source, "log")["mark"].chunks)
    db.execute(f"insert into log values (3, {last}), (4, {new}), (5, null)")
    with opened(db, generic) as source:
        for subject in ["log", "select * from log"]:
            assert ids(source, subject, since=("mark", watermark)) == [2, 3, 4, 5]
            if lookback:
                assert ids(source, subject, since=("mark", subtract_lookback(watermark, lookback))) == [
                    1,
                    2,
                    3,
                    4,
                    5,
                ]


def test_a_watermark_is_only_ever_a_value(db):
    db.execute("create table log (id bigint, mark text); insert into log values (1, 'aaaaaaaaaaaa')")
    with opened(db) as source:
        assert ids(source, "log", since=("mark", "b' or 'a'='a")) == []


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize(("type", "value"), [("integer", "2027-05-01"), ("date", "12")])
def test_a_watermark_of_another_type(pg, generic, type, value):
    pg.execute(f"create table log (mark {type})")
    with opened(pg, generic) as source, pytest.raises(UsageError, match="cannot be compared"):
        read(source, "log", since=("mark", value))


def test_postgres_reads_on_by_an_index(pg):
    pg.execute("""
        create table log as select n as id, to_timestamp(n) as mark from generate_series(1, 20000) n;
        create index on log (mark); analyze log;
        create view scanned as select *, pg_stat_get_xact_numscans('log'::regclass) as scans from log;
    """)
    with opened(pg) as source:
        table = read(source, "scanned", since=("mark", "1970-01-01 05:33:20+00"))
    assert (table["id"].to_pylist(), table["scans"].to_pylist()) == ([20000], [0])


def test_sqlite_reads_whatever_it_cannot_compare(lite):
    lite.execute("""
        create table log (id integer primary key, mark datetime);
        insert into log (mark) values ('2027-05-01 09:59:59'), ('2020-01-01'), (5), (1800000000), (''),
            ('01/06/2027'), (x'00'), ('2027-05-01'), ('2027-05-01T10:00'), ('2027-05-01 10:00:20');
    """)
    with opened(lite) as source:
        assert ids(source, "log", since=("mark", "2027-05-01 10:00:20.5")) == [3, 4, 5, 6, 7, 8, 9, 10]
        assert ids(source, "log", since=("mark", "1700000000")) == [1, 2, 4, 5, 6, 7, 8, 9, 10]


@st.composite
def spelt_instants(draw):
    instant = datetime(2027, 5, 1, tzinfo=UTC) + timedelta(milliseconds=250 * draw(st.integers(-8, 8)))
    instant += timedelta(hours=draw(st.sampled_from([0, 0, 0, 3, -3, 20, -20, 100])))
    minutes = draw(st.sampled_from([None, 0, 330, -720, 840]))
    text = instant.astimezone(timezone(timedelta(minutes=minutes or 0))).isoformat(
        draw(st.sampled_from("T ")), draw(st.sampled_from(["auto", "milliseconds", "microseconds"]))
    )
    moment, offset = text[:-6], text[-6:]
    zones = [offset, offset.replace(":", ""), offset.removesuffix(":00"), offset.replace("+00:00", "Z")]
    return instant, moment + ("" if minutes is None else draw(st.sampled_from(zones)))


@pytest.mark.slow
@settings(max_examples=60)
@given(st.lists(spelt_instants(), min_size=2, max_size=12), st.sampled_from([0, 1, 3600 * 4]))
def test_sqlite_text_timestamps_in_any_spelling(lite, log, seconds):
    lite.reset()
    with closing(lite.connect()) as connection:
        connection.execute("create table log (id integer, mark datetime)")
        connection.executemany("insert into log values (?, ?)", enumerate(text for _, text in log))
    seen, lookback = log[: len(log) // 2], timedelta(seconds=seconds)
    least = max(instant for instant, _ in seen) - lookback
    since = subtract_lookback(highest([pa.array([text for _, text in seen])]), lookback)
    with opened(lite) as source:
        found = set(ids(source, "log", since=("mark", since)))
    assert found >= {at for at, (instant, _) in enumerate(log) if instant >= least}
    assert all(log[at][0] > least - timedelta(seconds=1) for at in found)
