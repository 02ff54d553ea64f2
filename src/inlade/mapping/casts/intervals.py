"""Reads intervals, and writes them as PostgreSQL does."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache

from inlade.errors import CastError
from inlade.mapping.casts.date_formats import FLAGS
from inlade.mapping.casts.datetimes import NANOS, clock_text, second_digits, too_fine
from inlade.mapping.casts.numbers import EXACT
from inlade.mapping.casts.spelling import Spelling
from inlade.mapping.casts.zones import DAY
from inlade.model.tables import ColumnType

_LONGEST = 200  # characters; the longest that PostgreSQL prints has under 80
_NOT_AN_INTERVAL = "not an interval such as 24:10:00, 90 minutes or P1DT2H"

# Each unit's names, the part of an interval that it adds to, and how much.
_SIZES = {
    "years year yrs yr y": ("months", "12"),
    "months month mons mon mo": ("months", "1"),
    "weeks week wks wk w": ("days", "7"),
    "days day d": ("days", "1"),
    "hours hour hrs hr h": ("seconds", "3600"),
    "minutes minute mins min m": ("seconds", "60"),
    "seconds second secs sec s": ("seconds", "1"),
    "milliseconds millisecond msecs msec ms": ("seconds", "0.001"),
    "microseconds microsecond usecs usec us": ("seconds", "0.000001"),
}
_UNITS = {name: size for names, size in _SIZES.items() for name in names.split()}

_AMOUNT = r"[+-]?(?:\d+(?:\.\d+)?|\.\d+)"
_FIELD = (
    r"(?:(?P<sign>[+-]?)(?P<h>\d+):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:\.\d+)?))?(?![\d:.])"
    rf"|(?P<amount>{_AMOUNT}) ?(?P<unit>[a-z]+))"
    r"(?:,? (?:and )?|,(?=[+-]))?"
)
_ISO = (
    rf"(?P<sign>[+-]?)p(?=.)(?:(?P<y>{_AMOUNT})y)?(?:(?P<mo>{_AMOUNT})m)?(?:(?P<w>{_AMOUNT})w)?"
    rf"(?:(?P<d>{_AMOUNT})d)?"
    rf"(?:t(?=.)(?:(?P<h>{_AMOUNT})h)?(?:(?P<m>{_AMOUNT})m)?(?:(?P<s>{_AMOUNT})s)?)?"
)


def parse_interval(cell: str, type: ColumnType, spelling: Spelling) -> str:
    if len(cell) > _LONGEST:
        raise CastError(_NOT_AN_INTERVAL)
    negated, fields = _fields(" ".join(cell.lower().replace("\u2212", "-").split()))
    if len({_UNITS[unit] for _, unit in fields}) < len(fields):
        raise CastError("an interval that repeats a unit")
    totals = dict.fromkeys(("months", "days", "seconds"), Decimal(0))
    for amount, unit in fields:
        part, size = _UNITS[unit]
        totals[part] = EXACT.fma(Decimal(amount), Decimal(size), totals[part])
    if totals["months"] != int(totals["months"]):
        raise CastError("a fraction of a month, which has no fixed length")
    months, days = int(totals["months"]), int(totals["days"])
    seconds = EXACT.fma(EXACT.subtract(totals["days"], days), DAY, totals["seconds"])
    digits = second_digits(type)
    fitted = EXACT.quantize(seconds, Decimal(f"1e-{digits}"))
    if fitted != seconds and not spelling.rounding:
        raise too_fine(digits)
    nanos = int(EXACT.multiply(fitted, NANOS))
    if max(abs(months), abs(days)) >= 2**31 or abs(nanos) >= 2**63 * 1000:
        raise CastError("too long an interval")
    return interval_text(-months, -days, -nanos) if negated else interval_text(months, days, nanos)


def interval_text(months: int, days: int, nanos: int) -> str:
    years = abs(months) // 12 * (-1 if months < 0 else 1)
    parts = []
    plus = ""  # a positive field shows its sign after a negative one
    for amount, unit in ((years, "year"), (months - 12 * years, "mon"), (days, "day")):
        if amount:
            parts.append(f"{plus if amount > 0 else ''}{amount} {unit}{'' if amount == 1 else 's'}")
            plus = "+" if amount < 0 else ""
    if nanos or not parts:
        parts.append(("-" if nanos < 0 else plus) + clock_text(abs(nanos)))
    return " ".join(parts)


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    return re.compile(_ISO, FLAGS), re.compile(_FIELD, FLAGS)


def _fields(cell: str) -> tuple[bool, list[tuple[str, str]]]:
    """Return whether the whole interval is negated, and each amount with its unit."""
    if match := _patterns()[0].fullmatch(cell.replace(",", ".")):
        amounts = match.groupdict()
        return amounts.pop("sign") == "-", [(amount, unit) for unit, amount in amounts.items() if amount]
    if re.fullmatch(_AMOUNT, cell, FLAGS):
        raise CastError("a number without a unit; write it like 90 minutes")
    fields = list(_worded_fields(cell.removeprefix("@ ").removesuffix(" ago")))
    if not fields:
        raise CastError(_NOT_AN_INTERVAL)
    return cell.endswith(" ago"), fields


def _worded_fields(cell: str) -> Iterator[tuple[str, str]]:
    place = 0
    while place < len(cell):
        match = _patterns()[1].match(cell, place)
        if not match or (match["unit"] and match["unit"] not in _UNITS):
            raise CastError(_NOT_AN_INTERVAL)
        if not match["unit"]:
            yield from ((match["sign"] + (match[unit] or "0"), unit) for unit in "hms")
        elif place and cell[0] == "-" and match["amount"][0] not in "+-":
            # PostgreSQL reads -1h 30m as minus half an hour, and most people as minus 90 minutes.
            raise CastError("unclear how far the minus reaches; give each part its sign")
        else:
            yield match["amount"], match["unit"]
        place = match.end()
