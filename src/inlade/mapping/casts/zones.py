"""Finds time zones and their offsets, without regard to the process's own zone."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache

from inlade.errors import CastError, OptionError
from inlade.messages import advice

DAY = 86_400  # seconds
DAYS_IN_400_YEARS = 146_097  # after which the calendar repeats, weekdays included

OFFSET = r"z|utc|gmt|(?:utc|gmt)?[+-](?:\d\d?(?::\d\d){0,2}|\d{4})"

_EPOCH = datetime(1970, 1, 1)
_SECOND = timedelta(seconds=1)


def offset_seconds(text: str) -> int:
    """The seconds east of UTC, for a text that matches OFFSET."""
    digits = text.lower().lstrip("zutcgm+-")
    if not digits:
        return 0
    parts = digits.split(":") if ":" in digits else [digits[:2], digits[2:] or "0"]
    hours, minutes, seconds = [*map(int, parts), 0][:3]
    if hours > 15 or minutes > 59 or seconds > 59:
        raise CastError("no such offset from UTC")
    return (hours * 3600 + minutes * 60 + seconds) * (-1 if "-" in text else 1)


@cache
def find_zone(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    try:
        if re.fullmatch(OFFSET, name, re.ASCII | re.IGNORECASE):
            return timezone(offset_seconds(name) * _SECOND)
        if name != "localtime":  # a link to the machine's own zone
            return ZoneInfo(name)
    except (CastError, KeyError, ValueError, OSError):
        pass
    raise OptionError(
        "timezone",
        f"{name!r} is no known zone. Give a name such as Europe/Berlin or UTC, or an offset such as +02:00.",
    )


def offset_at_instant(zone: tzinfo, seconds: int) -> int:
    """The zone's offset, that many seconds after 1970 began in UTC."""
    return _offset(_equivalent_time(seconds).replace(tzinfo=UTC).astimezone(zone))


def offset_at_wall_time(zone: tzinfo, seconds: int) -> int:
    """The zone's offset when its own clocks show that many seconds after 1970 began."""
    wall = _equivalent_time(seconds).replace(tzinfo=zone)
    before, after = _offset(wall), _offset(wall.replace(fold=1))
    if before < after:
        raise CastError(advice("a time that the clocks of {timezone} skip"))
    if before > after:
        raise CastError(advice("a time that the clocks of {timezone} show twice; write its offset"))
    return before


def _offset(time: datetime) -> int:
    return (time.utcoffset() or timedelta()) // _SECOND


def _equivalent_time(seconds: int) -> datetime:
    """Return the time itself or, near and past the ends of `datetime`, one with the same zone rules."""
    cycle = DAYS_IN_400_YEARS * DAY
    if seconds < -4 * cycle:
        seconds = seconds % cycle - 4 * cycle
    elif seconds > 19 * cycle:
        seconds = seconds % cycle + 18 * cycle
    return _EPOCH + seconds * _SECOND
