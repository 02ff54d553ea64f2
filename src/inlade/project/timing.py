"""The keys of a schedule that name times."""

import re
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Annotated
from zoneinfo import ZoneInfo

from inlade.model.text import shown
from inlade.model.timing import EPOCH, first_instant
from inlade.project import values
from inlade.project.document import Tree
from inlade.project.shapes import Shape, about
from inlade.project.values import STRING, ReadBy, one_or_list

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_LAST_YEAR = 3000


def _cron(value: Tree) -> str:
    from cronsim import CronSim, CronSimError

    given = " ".join(values.text(value).split())
    expression = _MACROS.get(given.lower(), given)
    try:
        next(CronSim(expression, EPOCH))
    except CronSimError as error:
        fields = "minute, hour, day of the month, month and day of the week"
        raise ValueError(f"takes {fields}, as in '0 2 * * *', not {shown(given)}: {error}.") from None
    except StopIteration:
        raise ValueError(f"names no day that exists: {shown(given)}.") from None
    return expression


def _times(value: Tree) -> tuple[time, ...]:
    pattern, what = r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?", "a time of day, such as 02:00"
    found = (values.matching(each, pattern, what).groups("0") for each in values.some_items(value))
    return tuple(sorted({time(int(hour), int(minute), int(second)) for hour, minute, second in found}))


def _weekdays(value: Tree) -> tuple[str, ...]:
    pattern = "|".join(f"{day[:3]}(?:{day[3:]})?" for day in _WEEKDAYS)
    found = {
        values.matching(each, pattern, "a day such as mon")[0][:3].lower()
        for each in values.some_items(value)
    }
    return tuple(day[:3] for day in _WEEKDAYS if day[:3] in found)


def _days(value: Tree) -> tuple[str, ...]:
    pattern, what = "0?([1-9])|([12][0-9]|3[01]|last)", "a day from 1 to 31, or last"
    found = (
        "".join(values.matching(each, pattern, what).groups("")).lower() for each in values.some_items(value)
    )
    return tuple(sorted(set(found), key=lambda day: day.zfill(2)))


def _length(value: Tree) -> timedelta:
    if not (length := values.duration(value)) or length.microseconds:
        raise ValueError("takes a whole number of seconds, at least one.")
    return length


def parse_moment(text: str) -> datetime | None:
    """ISO 8601, with or without a zone."""
    try:
        moment = datetime.fromisoformat(re.sub(r" +(?=[+Z-])", "", text.strip().upper()))
    except ValueError:
        return None
    return moment if EPOCH.year <= moment.year < _LAST_YEAR else None


def _moment(value: Tree) -> datetime:
    if (moment := parse_moment(values.text(value))) is None:
        raise ValueError(f"takes a date and time, such as 2027-01-04 02:00, not {shown(values.text(value))}.")
    return moment


def instant(moment: datetime, zone: tzinfo) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else first_instant(moment, zone)


def _zone(value: Tree) -> ZoneInfo:
    name = values.text(value)
    try:
        if name != "localtime":  # machines would differ
            return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        pass
    raise ValueError(f"takes the name of a zone, such as Europe/Berlin or UTC, not {shown(name)}.")


Cron = Annotated[str, ReadBy(_cron, STRING)]
Times = Annotated[tuple[time, ...], ReadBy(_times, one_or_list(STRING))]
Length = Annotated[timedelta, ReadBy(_length, STRING)]
Moment = Annotated[datetime, ReadBy(_moment, STRING)]
Zone = Annotated[ZoneInfo, ReadBy(_zone, STRING)]


class WeeklyShape(Shape):
    """Days of the week."""

    day: Annotated[tuple[str, ...], ReadBy(_weekdays, one_or_list(STRING))] = about(
        "A day such as mon, or a list of them.", ...
    )
    at: Times = about("A time of day, or a list of them.", (time(),))


class MonthlyShape(Shape):
    """Days of the month."""

    day: Annotated[tuple[str, ...], ReadBy(_days, one_or_list({"type": ["string", "integer"]}))] = about(
        "From 1 to 31, or last; or a list of them. A day that a month lacks means its last.", ...
    )
    at: Times = about("A time of day, or a list of them.", (time(),))

    @property
    def cron_days(self) -> list[str]:
        own = [f"{'L' if day in ('31', 'last') else day} * *" for day in self.day]
        return own + ["L 2 *"] * bool({"29", "30"} & set(self.day))


def expressions(times: tuple[time, ...], days: list[str]) -> tuple[str, ...]:
    """`days` has the last three fields of each."""
    return tuple(f"{at.second} {at.minute} {at.hour} {day}" for at in times for day in days)


def spelt(times: tuple[time, ...]) -> str:
    return " and ".join(at.isoformat("seconds" if at.second else "minutes") for at in times)
