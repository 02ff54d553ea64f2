import enum
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from formats.reading import drain

from inlade.errors import FeedError, UsageError
from inlade.formats.frames import open_frame
from inlade.model.feeds import ABSENT, CELLS, FAULT, LINE

DATA = {"sku": ["A", "B"], "qty": [1.5, None]}


class Size(enum.IntEnum):
    LARGE = 3


def read(source):
    with open_frame(source) as feed:
        return drain(feed)


@pytest.mark.parametrize(
    "make",
    [
        lambda: pa.table(DATA),
        lambda: pa.record_batch(DATA).to_struct_array(),
        lambda: pa.table(DATA).to_reader(max_chunksize=1),
        lambda: pd.DataFrame(DATA),
        lambda: pd.DataFrame(DATA, index=[9, 4]),
        lambda: pd.DataFrame(DATA).set_index("sku"),
        lambda: pl.DataFrame(DATA),
        lambda: duckdb.sql("select * from (values ('A', 1.5::double), ('B', null)) t(sku, qty)"),
    ],
)
def test_frames(make):
    feed = read(make())
    assert (feed.layout.columns, feed.rows, feed[LINE]) == (("sku", "qty"), [("A", 1.5), ("B", None)], [1, 2])


def test_a_named_range_index_is_a_column():
    assert read(pd.DataFrame({"v": [5]}, index=pd.RangeIndex(7, 8, name="k"))).rows == [(7, 5)]


def test_a_calendar_interval_becomes_text():
    source = duckdb.sql("select interval '1 month 2 days -3 seconds' as v")
    assert read(source).rows == [("1 months 2 days -00:00:03.000000",)]


def test_a_frame_that_arrow_cannot_hold():
    with pytest.raises(FeedError, match="column v"):
        read(pd.DataFrame({"v": [1, "a"]}))


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (False, pa.bool_()),
        (-(2**63), pa.int64()),
        (0.1, pa.float64()),
        ("é\0", pa.string()),
        (b"\xff", pa.binary()),
        (date.min, pa.date32()),
        (time.max, pa.time64("us")),
        (datetime.max, pa.timestamp("us")),
        (datetime(2027, 1, 1, tzinfo=timezone(timedelta(hours=2))), pa.timestamp("us", "UTC")),
    ],
)
def test_a_column_of_one_type_keeps_it(value, kind):
    feed = read([{"v": None}, {"v": value}])
    assert (feed.table["v"].type, feed["v"]) == (kind, [None, value])


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([2**53 + 1, 0.5, True], ["9007199254740993", "0.5", "true"]),
        ([1, 2**63], ["1", "9223372036854775808"]),
        ([Decimal("1E+3"), Decimal("1E-8")], ["1000", "0.00000001"]),
        ([UUID(int=1), Size.LARGE, pd.NA], ["00000000-0000-0000-0000-000000000001", "3", None]),
        ([timedelta(1, 61, 5), timedelta(hours=-1)], ["1 days 00:01:01.000005", "0 days -01:00:00.000000"]),
        ([{"é": [Decimal("1.10"), None, date(2027, 1, 2)]}], ['{"é": [1.10, null, "2027-01-02"]}']),
        (
            [datetime(2027, 1, 2), datetime(2027, 1, 2, tzinfo=UTC)],
            ["2027-01-02T00:00:00", "2027-01-02T00:00:00+00:00"],
        ),
    ],
)
def test_any_other_column_is_exact_text(values, texts):
    assert read({"v": value} for value in values)["v"] == texts


@pytest.mark.parametrize("value", [object(), {1}, "\ud800", ["\ud800"], [float("nan")]])
def test_a_value_with_no_text_costs_its_record(value):
    feed = read([{"k": 1, "v": value}, {"k": 2, "v": 3}])
    assert feed.rows == [(None, None), (2, 3)]
    assert (feed[FAULT][0][:3], feed[FAULT][1], feed[CELLS][0][0]) == ("v: ", None, "1")


def test_a_key_may_first_appear_late_in_a_reused_dict():
    def records():
        record = {"text": "x" * 5000}
        for record["k"] in range(2000):
            yield record
        yield {"k": 2000, "late": None}

    feed = read(records())
    assert (feed["k"], feed[LINE][-1]) == (list(range(2001)), 2001)
    assert feed[ABSENT] == [["late"]] * 2000 + [["text"]]


def test_no_records():
    assert read([]).table.num_rows == 0


def test_a_failing_generator_is_named():
    with pytest.raises(FeedError, match="after 2 records, with ZeroDivisionError"):
        read({"v": 1 / number} for number in (2, 1, 0))


@pytest.mark.parametrize(("source", "error"), [(7, UsageError), (DATA, UsageError), ([(1, 2)], FeedError)])
def test_what_is_no_source(source, error):
    with pytest.raises(error, match="dict"):
        read(source)
