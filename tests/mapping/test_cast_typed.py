"""Typed Arrow values convert by value, whatever the feed's conventions."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from inlade.mapping.casts import Spelling, as_text, cast
from inlade.model.tables import ColumnType, Kind

ID = UUID("123e4567-e89b-12d3-a456-426614174000")
NOON = datetime(2027, 5, 1, 12)
PAIR = pa.struct({"a": pa.float32(), "b": pa.date32()})


def column(kind, **details):
    return ColumnType(Kind(kind), kind, **details)


def sliced(value, type):
    """The value and a null, in an array that does not start at its buffers' start."""
    return pa.array([value, None, value, None], type)[2:]


@pytest.mark.parametrize(
    ("value", "type", "expected"),
    [
        (2**64 - 1, pa.uint64(), "18446744073709551615"),
        (True, pa.bool_(), "true"),
        (7310.0, pa.float64(), "7310"),
        (123456789012.0, pa.float64(), "123456789012"),
        (12345678901.5, pa.float64(), "12345678901.5"),
        (2.0**60, pa.float64(), "1.152921504606847e+18"),
        (1e300, pa.float64(), "1e+300"),
        (float("-inf"), pa.float64(), "-Infinity"),
        (0.1, pa.float32(), "0.1"),
        (123456792.0, pa.float32(), "1.2345679e+8"),
        (0.5, pa.float16(), "0.5"),
        (Decimal("0"), pa.decimal128(20, 8), "0.00000000"),
        (Decimal("1200"), pa.decimal256(5, -2), "1200"),
        (date(2027, 5, 1), pa.date32(), "2027-05-01"),
        (date(2027, 5, 1), pa.date64(), "2027-05-01"),
        (2**31 - 1, pa.date32(), "infinity"),
        (-719_163, pa.date32(), "0001-12-31 BC"),
        (time(13, 5), pa.time32("s"), "13:05:00"),
        (time(13, 5, 0, 250_000), pa.time64("ns"), "13:05:00.25"),
        (86_400 * 10**6, pa.time64("us"), "24:00:00"),
        (NOON, pa.timestamp("s"), "2027-05-01 12:00:00"),
        (NOON.replace(tzinfo=UTC), pa.timestamp("ms", "Asia/Tokyo"), "2027-05-01 12:00:00+00"),
        (-1, pa.timestamp("ns"), "1969-12-31 23:59:59.999999999"),
        (2 - 2**63, pa.timestamp("ns"), "1677-09-21 00:12:43.145224194"),
        (datetime.max, pa.timestamp("us"), "9999-12-31 23:59:59.999999"),
        (1 - 2**63, pa.timestamp("us"), "-infinity"),
        (timedelta(days=-1, minutes=-10), pa.duration("ms"), "-24:10:00"),
        ((14, -3, 10**9), pa.month_day_nano_interval(), "1 year 2 mons -3 days +00:00:01"),
        (b"\0\xff", pa.binary(), r"\x00ff"),
        (b"", pa.large_binary(), r"\x"),
        (b"ab", pa.binary(2), r"\x6162"),
        (b"ab", pa.binary_view(), r"\x6162"),
        (ID.bytes, pa.uuid(), str(ID)),
        ('{"a": 1}', pa.json_(), '{"a": 1}'),
        (1, pa.bool8(), "true"),
        ("\u00e4", pa.large_string(), "\u00e4"),
        ("a", pa.string_view(), "a"),
        ("a", pa.dictionary(pa.int8(), pa.string()), "a"),
        (None, pa.null(), None),
        (["a", None, '"'], pa.list_(pa.string()), r'["a",null,"\""]'),
        ([1, 2], pa.list_(pa.int8(), 2), "[1,2]"),
        ([[1], []], pa.large_list_view(pa.list_(pa.int8())), "[[1],[]]"),
        ({"a": 0.1, "b": date(2027, 5, 1)}, PAIR, '{"a":0.1,"b":"2027-05-01"}'),
        ([(1, Decimal("1.50")), (2, None)], pa.map_(pa.int8(), pa.decimal128(3, 2)), '{"1":1.50,"2":null}'),
    ],
    ids=str,
)
def test_as_text_and_every_kind_take_every_type(value, type, expected):
    values = sliced(value, type)
    assert as_text(values).to_pylist() == [expected, None]
    assert as_text(values[:0]).to_pylist() == []
    for kind in Kind:
        assert len(cast(values[:0], column(kind), Spelling())[0]) == 0
        texts, reasons = cast(values, column(kind), Spelling())
        texts.validate(full=True)
        assert (texts.type, texts[1].as_py()) == (pa.string(), None)
        if value not in (None, b""):
            assert texts[0].is_valid == (reasons is None)


def test_unions_and_runs():
    union = pa.UnionArray.from_sparse(
        pa.array([0, 1, 1], pa.int8()), [pa.array([1, 2, 3]), pa.array(["a", "b", None])]
    )
    assert as_text(union).to_pylist() == ["1", "b", None]
    assert as_text(pc.run_end_encode(pa.array([1.0, 1.0, None]))).to_pylist() == ["1", "1", None]


@pytest.mark.parametrize(
    ("value", "type", "target", "expected"),
    [
        (7310.0, pa.float64(), column("text"), "7310"),
        (7310.0, pa.float64(), column("integer"), "7310"),
        (1.23457e12, pa.float64(), column("integer"), "1234570000000"),
        (2.0**60, pa.float64(), column("integer"), "!digits are lost"),
        (2.6, pa.float64(), column("integer"), "!not a whole number"),
        (1.234, pa.float64(), column("decimal", precision=8, scale=4), "1.2340"),
        (6.022e23, pa.float64(), column("decimal"), "6022" + "0" * 20),
        (0.1, pa.float32(), column("float"), "0.1"),
        (0.1 + 0.2, pa.float64(), column("float", bits=32), "!more digits"),
        (2**53 + 1, pa.int64(), column("float"), "!more digits"),
        (True, pa.bool_(), column("integer"), "1"),
        (0, pa.int8(), column("boolean"), "false"),
        (datetime(2027, 5, 1), pa.timestamp("ns"), column("date"), "2027-05-01"),
        (NOON, pa.timestamp("ns"), column("date"), "!time of day"),
        (NOON, pa.timestamp("us"), column("timestamptz"), "!--timezone"),
        (NOON, pa.timestamp("us", "UTC"), column("timestamp"), "!--timezone"),
        (1, pa.timestamp("ns"), column("timestamp"), "!6 decimal places"),
        (1, pa.duration("ns"), column("interval"), "!6 decimal places"),
        (date(2027, 5, 1), pa.date32(), column("timestamp"), "2027-05-01 00:00:00"),
        (date(2027, 5, 1), pa.date32(), column("json"), '"2027-05-01"'),
        ("\u00e4".encode(), pa.binary(), column("text"), "\u00e4"),
        (b"\xff", pa.binary(), column("text"), "!not UTF-8"),
        (b"a\0", pa.binary(), column("text"), "!NUL"),
        (ID.bytes, pa.binary(16), column("uuid"), str(ID)),
        ([float("nan")], pa.list_(pa.float64()), column("json"), "!NaN"),
        (
            [[1.0], [None]],
            pa.list_(pa.list_(pa.float64())),
            column("array", element=column("integer")),
            "{{1},{NULL}}",
        ),
        ([[1], None], pa.list_(pa.list_(pa.int8())), column("array", element=column("integer")), "!differ"),
        ([1.5], pa.list_(pa.float64()), column("array", element=column("integer")), "!element: not a whole"),
        ([b"\0"], pa.list_(pa.binary()), column("array", element=column("bytes")), r'{"\\x00"}'),
        ("1.234", pa.dictionary(pa.int8(), pa.string()), column("integer"), "1234"),
    ],
    ids=lambda part: getattr(part, "name", str(part)),
)
def test_cast_by_value(value, type, target, expected):
    texts, reasons = cast(sliced(value, type), target, Spelling(decimal=",", date_format="%Y-%d-%m"))
    if expected.startswith("!"):
        assert texts.to_pylist() == [None, None]
        assert expected[1:] in reasons[0].as_py()
    else:
        assert (texts.to_pylist(), reasons) == ([expected, None], None)
