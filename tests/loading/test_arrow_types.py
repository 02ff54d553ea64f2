"""Parquet's and pandas' own types, whose stored numbers are not their values."""

import io
from datetime import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.loads import counts, rejected_lines
from support.projects import Workshop

import inlade
from inlade.formats.arrow import decode_extension

EVENT = "create table event (id integer primary key, at timestamp, label varchar(30), day date);"


def parquet(table, **options):
    pq.write_table(table, content := io.BytesIO(), **options)
    return content.getvalue()


def int96(values, kind):
    table = pa.table({"id": range(len(values)), "at": pa.array(values, kind)})
    return parquet(table, use_deprecated_int96_timestamps=True, store_schema=False)


def load(db, source):
    (result,) = inlade.load(source, db.url, table="event").imports
    return result


def noted(values, name):
    """A file as it is read where the type's library has not been imported."""
    notes = {"ARROW:extension:name": name, "ARROW:extension:metadata": ""}
    fields = [pa.field("id", pa.int64()), pa.field("label", pa.array(values).type, metadata=notes)]
    return parquet(pa.table([list(range(len(values))), values], schema=pa.schema(fields)))


def test_int96_dates_far_from_today(pg, write):
    pg.execute(EVENT)
    moments = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2027, 5, 1, 10, 0, 0, 250_001), None]
    load(pg, write("a.parquet", int96(moments, pa.timestamp("us"))))
    assert pg.rows("select at from event order by id") == [(moment,) for moment in moments]


def test_int96_within_a_list(pg, write):
    pg.execute("create table event (id integer primary key, at timestamp[])")
    load(pg, write("a.parquet", int96([[datetime(9999, 12, 31)], None], pa.list_(pa.timestamp("us")))))
    assert pg.rows("select at from event order by id") == [([datetime(9999, 12, 31)],), (None,)]


def test_int96_nanoseconds_are_not_dropped(pg, write):
    pg.execute(EVENT)
    assert rejected_lines(load(pg, write("a.parquet", int96([1000, 1001], pa.timestamp("ns"))))) == [2]
    assert pg.rows("select at from event") == [(datetime(1970, 1, 1, 0, 0, 0, 1),)]


def test_int96_with_both_nanoseconds_and_far_dates_is_refused(lite, write):
    lite.execute(EVENT)
    far, fine = pa.array([datetime(9999, 12, 31)]), pa.array([1], pa.timestamp("ns"))
    content = parquet(pa.table({"id": [1], "at": far, "label": fine}), use_deprecated_int96_timestamps=True)
    assert "Have them written in microseconds" in load(lite, write("a.parquet", content)).error


@pytest.mark.parametrize("frequency", ["M", "Q", "Y", "D"])
def test_a_period_is_what_pandas_prints(lite, write, frequency):
    lite.execute(EVENT)
    periods = pd.Series(["2027-05-17", "1969-02-01", None], dtype=f"period[{frequency}]")
    frame = pd.DataFrame({"id": range(3), "label": periods})
    for source in (frame, write("a.parquet", frame.to_parquet()), frame.astype({"label": "category"})):
        lite.execute("delete from event")
        load(lite, source)
        assert lite.rows("select label from event order by id") == [
            (str(periods[0]),),
            (str(periods[1]),),
            (None,),
        ]


def test_a_month_is_no_day(lite):
    lite.execute(EVENT)
    frame = pd.DataFrame({"id": [1], "day": pd.Series(["2027-05"], dtype="period[M]")})
    assert "day: not a date" in load(lite, frame).error


def test_a_period_is_read_without_pandas():
    notes = {"ARROW:extension:name": "pandas.period", "ARROW:extension:metadata": '{"freq": "M"}'}
    assert decode_extension(pa.array([688]), pa.field("month", pa.int64(), metadata=notes)).to_pylist() == [
        "2027-05"
    ]


UNKNOWN = {
    "week": lambda: pd.Series(["2027-05-17"], dtype="period[W]"),
    "interval": lambda: pd.Series(pd.interval_range(0, 1)),
    "bins": lambda: pd.cut([1], [0, 2]),
}


@pytest.mark.parametrize("kind", UNKNOWN)
def test_another_extension_type_is_refused_only_where_it_is_used(lite, kind):
    lite.execute(EVENT)
    assert "has the type pandas." in load(lite, pd.DataFrame({"id": [1], "label": UNKNOWN[kind]()})).error
    assert counts(load(lite, pd.DataFrame({"id": [1], "other": UNKNOWN[kind]()}))) == {"inserted": 1}
    assert lite.rows("select id, label from event") == [(1, None)]


def test_an_unregistered_type_is_refused_unless_it_is_text(lite, write):
    lite.execute(EVENT)
    assert "has the type acme.cents" in load(lite, write("a.parquet", noted([1990], "acme.cents"))).error
    load(lite, write("b.parquet", noted(["de-CH"], "acme.locale")))
    assert lite.rows("select label from event") == [("de-CH",)]


def test_sql_can_say_what_an_unknown_type_means(lite, write):
    lite.execute(EVENT)
    write("a.parquet", noted([1990], "acme.cents"))
    shop = Workshop(lite, write)
    shop.define("""
        mapped: {from: a.parquet, into: db.event, columns: {label: {sql: label / 100}}}
        queried:
          from: {query: 'select 1 as id, label // 10 as label from a', feeds: {a: a.parquet}}
          into: db.event
    """)
    shop.project.run("mapped", "queried").raise_for_status()
    assert lite.rows("select label from event order by id") == [("19.9",), ("199",)]
