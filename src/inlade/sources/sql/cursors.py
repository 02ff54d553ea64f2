"""Parses cursor values, and works out an extract's watermark and where the next extract starts."""

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import MAX_PREC, Context, Decimal
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import UsageError
from inlade.model import arrays

# These patterns serve both Python and Arrow.
DAY = r"[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])"
CLOCK = r"[Tt ](?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:[.,][0-9]+)?)?"
ZONE = r" ?(?:[Zz]|UTC|[+-][0-9][0-9](?::?[0-5][0-9])?)"
TIMESTAMP = f"{DAY}(?:{CLOCK}(?:{ZONE})?)?"
NUMBER = r"-?[0-9]+(?:\.[0-9]+)?"
CODE = r"[0-9A-Za-z_-]*[0-9][0-9A-Za-z_-]*"  # such as a ULID or INV-0042

EPOCH = datetime(1970, 1, 1)
FLOAT32_ERROR = Decimal("1e-6")  # a 32-bit float may lie this share below its shortest text

_TIMESTAMP_PARTS = re.compile(f"({DAY})(?:({CLOCK})({ZONE})?)?")
_NUMBER = re.compile(NUMBER + r"(?:e[+-][0-9]{1,3})?")
_TICK = timedelta(microseconds=1)

_EXACT = Context(MAX_PREC)
_NANOS_IN = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}

# These look like codes, but do not grow with time.
_DAY_OR_MONTH_FIRST = r"(?:[0-9]{1,2}|[A-Za-z]{3,9})-[0-9A-Za-z]{1,9}-[0-9]{2,4}"


class Timestamp(NamedTuple):
    start: datetime  # without a zone: in UTC, if the text has one
    span: timedelta  # what the last digit stands for: a day, a minute, a second or less
    zoned: bool

    @property
    def is_day(self) -> bool:
        return self.span == timedelta(days=1)

    def text(self) -> str:
        """The timestamp as `inlade.model.values` writes it."""
        if self.is_day:
            return self.start.date().isoformat()
        clock = self.start.isoformat(" ", "microseconds").rstrip("0").removesuffix(".")
        return clock + "+00" * self.zoned


def parse_timestamp(text: str) -> Timestamp | None:
    if not (match := _TIMESTAMP_PARTS.fullmatch(text)):
        return None
    day, clock, zone = (part or "" for part in match.groups())
    offset = zone.strip(" ZzUTC")
    try:
        start = datetime.fromisoformat(day + clock + offset)
        start = start.replace(tzinfo=None) - (start.utcoffset() or timedelta())
    except (ValueError, OverflowError):
        return None
    seconds = {0: 86_400, len("T13:05"): 60, len("T13:05:00"): 1}.get(len(clock))
    span = timedelta(seconds=seconds or 10 ** (len("T13:05:00.") - len(clock)))
    return Timestamp(start, max(span, _TICK), bool(zone))


def format_like(start: datetime, model: str) -> str:
    """Write a time with the zone, spelling and precision of the timestamp `model`."""
    match, parsed = _TIMESTAMP_PARTS.fullmatch(model), parse_timestamp(model)
    assert match is not None
    assert parsed is not None
    day, clock, zone = (part or "" for part in match.groups())
    with suppress(OverflowError):
        start += datetime.fromisoformat(day + clock) - parsed.start
    return start.isoformat(clock[:1] or " ", "microseconds")[: len(day + clock)] + zone


def parse_number(text: str) -> Decimal | None:
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def parse_binary(text: str) -> bytes | None:
    return bytes.fromhex(text[2:]) if re.fullmatch(r"\\x(?:[0-9a-f]{2})*", text) else None


def incomparable(value: str, column: str, type_name: str) -> UsageError:
    return UsageError(
        f"The watermark {value!r} cannot be compared with the {type_name or 'cursor'} column {column!r}. "
        "Check the name of the column, or run a full load."
    )


def integer_bound(value: str, column: str) -> int:
    """The least 64-bit integer at or above the value, which a look-back may leave fractional or too low."""
    if (exact := parse_number(value)) is None:
        raise incomparable(value, column, "integer")
    return min(max(math.ceil(exact), -(2**63)), 2**63 - 1)


def text_bound(value: str) -> tuple[str, str]:
    """For a text column: the least text to read, and a LIKE pattern for those that sort in order with it."""
    if timestamp := parse_timestamp(value):
        # A day early, as no zone is further from UTC.
        return date.fromordinal(max(1, timestamp.start.toordinal() - 1)).isoformat(), "____-__-__%"
    if parse_number(value) is not None and not value.isdecimal():
        return "", ""  # signs and fractions do not sort as text
    return value, "_" * len(value)


def reaches(value: str) -> Callable[[str], bool]:
    """A test of whether a text may be at or after `value`. A doubtful spelling counts as new."""
    least_time, least_number = parse_timestamp(value), parse_number(value)

    def test(text: str) -> bool:
        if least_time is not None:
            timestamp = parse_timestamp(text)
            return timestamp is None or least_time.start - timestamp.start < timestamp.span
        if least_number is not None:
            exact = parse_number(text)
            return exact is None or exact >= least_number
        return len(text) != len(value) or text >= value or parse_timestamp(text) is not None

    return test


def highest(batches: Iterable[pa.Array]) -> str | None:
    """A cursor column's highest value, or None if no value can serve.

    NaN, the infinities and years outside 1 to 9999 are passed over: a lower watermark only reads more.
    """
    texts = _TextMaximum()
    best: tuple[Decimal | datetime | bytes, str] | None = None
    for values in map(arrays.whole, batches):
        if values.null_count == len(values):
            continue
        if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
            texts.add(values.drop_null())
        elif candidate := _highest_typed(values):
            best = max(best or candidate, candidate)
    return best[1] if best else texts.highest()


def later_watermark(value: str, other: str | None) -> str:
    """The later of two watermarks, or the first if they cannot be compared."""
    if other is None:
        return value
    if (this_time := parse_timestamp(value)) and (other_time := parse_timestamp(other)):
        return other if other_time.start > this_time.start else value
    if (this_number := parse_number(value)) is not None and (other_number := parse_number(other)) is not None:
        return other if other_number > this_number else value
    are_codes = not this_time and all(re.fullmatch(CODE, text) for text in (value, other))
    return other if are_codes and (len(other), other) > (len(value), value) else value


def subtract_lookback(value: str, lookback: timedelta | int | Decimal) -> str:
    """The watermark minus the look-back. A date goes back by whole days."""
    if not lookback:
        return value
    if (lookback.total_seconds() if isinstance(lookback, timedelta) else lookback) < 0:
        raise UsageError(f"The lookback {lookback} is negative, which would skip rows. Give a positive one.")
    if not isinstance(lookback, timedelta):
        if (exact := parse_number(value)) is None:
            raise UsageError(
                f"The lookback {lookback} is a number, and the watermark {value!r} is not. "
                "For a date or timestamp give a duration, such as 5m; for other columns give none."
            )
        return f"{_EXACT.subtract(exact, lookback):f}"
    if (timestamp := parse_timestamp(value)) is None:
        raise UsageError(
            f"The lookback {lookback} is a duration, and the watermark {value!r} is no date or timestamp. "
            "For a number give a number, such as 300; for other columns give none."
        )
    return timestamp._replace(start=timestamp.start - min(lookback, timestamp.start - datetime.min)).text()


def _highest_typed(values: pa.Array) -> tuple[Decimal | datetime | bytes, str] | None:
    """The highest value's sort key and text."""
    kind = values.type
    if pa.types.is_date32(kind):
        return _latest(values.view(pa.int32()), 86_400 * 10**9, timedelta(days=1), zoned=False)
    if pa.types.is_timestamp(kind):
        return _latest(values.view(pa.int64()), _NANOS_IN[kind.unit], timedelta(), zoned=kind.tz is not None)
    if pa.types.is_binary(kind):
        data: bytes = pc.max(values).as_py()
        return data, "\\x" + data.hex()
    if pa.types.is_floating(kind):
        values = values.filter(pc.is_finite(values))
    elif not (pa.types.is_integer(kind) or pa.types.is_decimal(kind)):
        raise UsageError(
            f"A column of type {kind} cannot be a cursor. Choose a timestamp, a date or a number that grows."
        )
    if not len(values):
        return None
    exact = Decimal(pc.max(values).cast(pa.string()).as_py())
    return exact, f"{exact:f}"


def _latest(ticks: pa.Array, nanos: int, span: timedelta, zoned: bool) -> tuple[datetime, str] | None:
    ends = ((end - EPOCH) // _TICK * 1000 // nanos for end in (datetime.min, datetime.max))
    least, most = arrays.integers(min(max(end, 2 - 2**63), 2**63 - 2) for end in ends)
    tick = pc.max(ticks.filter(pc.and_(pc.greater_equal(ticks, least), pc.less_equal(ticks, most)))).as_py()
    if tick is None:
        return None
    start = EPOCH + timedelta(microseconds=tick * nanos // 1000)
    return start, Timestamp(start, span, zoned).text()


class _TextMaximum:
    """The highest timestamp, number and code of a text column, which in SQLite may hold all three."""

    def __init__(self) -> None:
        self._timestamps: list[tuple[datetime, str]] = []
        self._numbers: list[tuple[Decimal, str]] = []
        self._codes: list[tuple[int, str]] = []
        self._numbers_over_codes = 0

    def add(self, texts: pa.Array) -> None:
        if len(timestamps := _matching(texts, TIMESTAMP)):
            self._add_timestamps(timestamps)
        if self._timestamps:
            return
        numbers, codes = _matching(texts, NUMBER), _matching(texts, CODE)
        if len(numbers):
            # Floats are coarse, so they only pick the candidates.
            floats = numbers.cast(pa.float64())
            candidates = numbers.filter(pc.equal(floats, pc.max(floats))).unique().to_pylist()
            self._numbers.append(max((Decimal(text), text) for text in candidates))
        codes = codes.filter(pc.invert(_matches(codes, f"{NUMBER}|{_DAY_OR_MONTH_FIRST}|[0-9]{{4}}-..-..")))
        if len(codes):
            lengths = pc.binary_length(codes)
            code = pc.max(codes.filter(pc.equal(lengths, pc.max(lengths)))).as_py()
            self._codes.append((len(code), code))
        self._numbers_over_codes += len(numbers) - len(codes)

    def _add_timestamps(self, texts: pa.Array) -> None:
        # Within one zone, and with one separator, timestamps sort as text.
        zones = pc.replace_substring_regex(texts, f"^{DAY}(?:{CLOCK})?", "")
        for zone in zones.unique():
            in_zone = texts.filter(pc.equal(zones, zone))
            keys = pc.binary_replace_slice(in_zone, 10, 11, " ")
            text = in_zone.filter(pc.equal(keys, pc.max(keys)))[0].as_py()
            if timestamp := parse_timestamp(text):
                self._timestamps.append((timestamp.start, text))

    def highest(self) -> str | None:
        if self._timestamps:
            return max(self._timestamps)[1]
        if self._numbers and self._numbers_over_codes >= 0:
            return max(self._numbers)[1]
        return max(self._codes)[1] if self._codes else None


def _matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, f"^(?:{pattern})$")


def _matching(texts: pa.Array, pattern: str) -> pa.Array:
    return texts.filter(_matches(texts, pattern))
