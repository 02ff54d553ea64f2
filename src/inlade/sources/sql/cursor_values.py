"""Reads the text of cursor values. Where a spelling leaves doubt, a row counts as new."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from inlade.errors import UsageError

# These patterns serve both Python and Arrow.
DAY = r"[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])"
CLOCK = r"[Tt ](?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:[.,][0-9]+)?)?"
ZONE = r" ?(?:[Zz]|UTC|[+-][0-9][0-9](?::?[0-5][0-9])?)"
NUMBER = r"-?[0-9]+(?:\.[0-9]+)?"
CODE = r"[0-9A-Za-z_-]*[0-9][0-9A-Za-z_-]*"  # such as a ULID or INV-0042

EPOCH = datetime(1970, 1, 1)

_MOMENT = re.compile(f"({DAY})(?:({CLOCK})({ZONE})?)?")
_NUMBER = re.compile(NUMBER + r"(?:e[+-][0-9]{1,3})?")
_TICK = timedelta(microseconds=1)


class Moment(NamedTuple):
    start: datetime  # without a zone: in UTC, if the text has one
    span: timedelta  # what the last digit stands for: a day, a minute, a second or less
    zoned: bool

    @property
    def is_day(self) -> bool:
        return self.span == timedelta(days=1)

    def text(self) -> str:
        """In the form of `inlade.model.values`."""
        if self.is_day:
            return self.start.date().isoformat()
        clock = self.start.isoformat(" ", "microseconds").rstrip("0").removesuffix(".")
        return clock + "+00" * self.zoned


def moment(text: str) -> Moment | None:
    if not (found := _MOMENT.fullmatch(text)):
        return None
    day, clock, zone = (part or "" for part in found.groups())
    offset = zone.strip(" ZzUTC")
    try:
        start = datetime.fromisoformat(day + clock + offset)
        start = start.replace(tzinfo=None) - (start.utcoffset() or timedelta())
    except (ValueError, OverflowError):
        return None
    seconds = {0: 86_400, len("T13:05"): 60, len("T13:05:00"): 1}.get(len(clock))
    span = timedelta(seconds=seconds or 10 ** (len("T13:05:00.") - len(clock)))
    return Moment(start, max(span, _TICK), bool(zone))


def spelt_like(start: datetime, model: str) -> str:
    """A time in the zone and spelling of another, and cut to its precision."""
    found, known = _MOMENT.fullmatch(model), moment(model)
    assert found is not None
    assert known is not None
    day, clock, zone = (part or "" for part in found.groups())
    with suppress(OverflowError):
        start += datetime.fromisoformat(day + clock) - known.start
    return start.isoformat(clock[:1] or " ", "microseconds")[: len(day + clock)] + zone


def number(text: str) -> Decimal | None:
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def binary(text: str) -> bytes | None:
    return bytes.fromhex(text[2:]) if re.fullmatch(r"\\x(?:[0-9a-f]{2})*", text) else None


def misfit(value: str, column: str, type_name: str) -> UsageError:
    return UsageError(
        f"The watermark {value!r} cannot be compared with the {type_name or 'cursor'} column {column!r}. "
        "Check the name of the column, or run a full load."
    )


def integer_bound(value: str, column: str) -> int:
    """A look-back may leave a fraction, or a number below the column's range."""
    if (exact := number(value)) is None:
        raise misfit(value, column, "integer")
    return min(max(math.ceil(exact), -(2**63)), 2**63 - 1)


def text_bound(value: str) -> tuple[str, str]:
    """For a text column: the least text to read, and a LIKE pattern for those that sort in order with it."""
    if found := moment(value):
        # A day early, as no zone is further from UTC.
        return date.fromordinal(max(1, found.start.toordinal() - 1)).isoformat(), "____-__-__%"
    if number(value) is not None and not value.isdecimal():
        return "", ""  # signs and fractions do not sort as text
    return value, "_" * len(value)


def reaches(value: str) -> Callable[[str], bool]:
    """A test of whether a text may stand for `value` or for something later."""
    least_moment, least_number = moment(value), number(value)

    def test(text: str) -> bool:
        if least_moment is not None:
            found = moment(text)
            return found is None or least_moment.start - found.start < found.span
        if least_number is not None:
            exact = number(text)
            return exact is None or exact >= least_number
        return len(text) != len(value) or text >= value or moment(text) is not None

    return test
