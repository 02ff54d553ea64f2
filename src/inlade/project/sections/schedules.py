"""Reads the `schedule` of a plan or a source, and the hooks of plans and schedules."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, time, timedelta, tzinfo
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Self, cast
from zoneinfo import ZoneInfo

from pydantic import ValidationInfo, field_validator, model_validator

from inlade.model.plans import SOURCE_PREFIX, After, CatchUp, Completion, PlanHook, Schedule, SqlHook, Watch
from inlade.model.safe_text import shown
from inlade.model.schedule_times import EPOCH, Calendar, Interval, Once, Timing, first_instant
from inlade.model.sources import Load
from inlade.model.urls import is_url, split_url, without_secrets
from inlade.project.definitions import Problem, ProjectImport, Scheduling
from inlade.project.paths import absolute_folder
from inlade.project.sections.connections import ACCESS_KEYS, AccessShape
from inlade.project.sections.hot_folders import RouteShape, check_completion, routes_of
from inlade.project.yaml import values
from inlade.project.yaml.base_model import (
    Entry,
    KeyConflictError,
    OneOrList,
    OrShort,
    Shape,
    about,
    short_for,
)
from inlade.project.yaml.document import Tree
from inlade.project.yaml.values import (
    ANY_TEXT,
    STRING,
    Flag,
    Location,
    ReadBy,
    Seconds,
    Text,
    one_of,
    one_or_list,
)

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

_TIMED = ("cron", "daily", "weekly", "monthly", "every", "once")
_KINDS = (*_TIMED, "after", "watch")
# Keys that go only with some kinds of schedule.
_KINDS_FOR_KEY = {
    "starting": ("every",),
    "on": ("after",),
    "catch_up": _TIMED,
    **dict.fromkeys(("routes", "complete", "marker", "settle", "wait", *ACCESS_KEYS), ("watch",)),
}


_DAYS = short_for("day", one_or_list(ANY_TEXT))
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


class SqlHookShape(Shape):
    """SQL to run in one transaction."""

    sql: Text = about("One or more statements; for `when`, a query that gives true or false.", ...)
    connection: Text = about("The connection to run it on.", ...)

    @field_validator("connection")
    @classmethod
    def _check_connection(cls, name: str, info: ValidationInfo) -> str:
        cast(Entry, info.context).require_declared("connection", name)
        return name


# In its short form it is MODULE:FUNCTION, and stays text.
AnyHook = Annotated[SqlHookShape, OrShort(lambda value, _: values.hook(value), STRING)]


def plan_hook(hook: Any, entry: Entry) -> PlanHook | None:
    return SqlHook(hook.sql, hook.connection) if isinstance(hook, SqlHookShape) else entry.hook(hook)


def _cron(value: Tree) -> str:
    from cronsim import CronSim, CronSimError

    written = " ".join(values.text(value).split())
    expression = _MACROS.get(written.lower(), written)
    try:
        next(CronSim(expression, EPOCH))
    except CronSimError as error:
        fields = "minute, hour, day of the month, month and day of the week"
        raise ValueError(f"takes {fields}, as in '0 2 * * *', not {shown(written)}: {error}.") from None
    except StopIteration:
        raise ValueError(f"names no day that exists: {shown(written)}.") from None
    return expression


def _times(value: Tree) -> tuple[time, ...]:
    pattern, what = r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?", "a time of day, such as 02:00"
    matches = (values.matching(item, pattern, what).groups("0") for item in values.some_items(value))
    return tuple(sorted({time(int(hour), int(minute), int(second)) for hour, minute, second in matches}))


def _weekdays(value: Tree) -> tuple[str, ...]:
    pattern = "|".join(f"{day[:3]}(?:{day[3:]})?" for day in _WEEKDAYS)
    days = {
        values.matching(item, pattern, "a day such as mon")[0][:3].lower()
        for item in values.some_items(value)
    }
    return tuple(day[:3] for day in _WEEKDAYS if day[:3] in days)


def _days(value: Tree) -> tuple[str, ...]:
    pattern, what = "0?([1-9])|([12][0-9]|3[01]|last)", "a day from 1 to 31, or last"
    days = (
        "".join(values.matching(item, pattern, what).groups("")).lower() for item in values.some_items(value)
    )
    return tuple(sorted(set(days), key=lambda day: day.zfill(2)))


def _length(value: Tree) -> timedelta:
    if not (length := values.duration(value)) or length.microseconds:
        raise ValueError("takes a whole number of seconds, at least one.")
    return length


def parse_schedule_time(text: str) -> datetime | None:
    """Parse ISO 8601, with or without a zone."""
    try:
        timestamp = datetime.fromisoformat(re.sub(r" +(?=[+Z-])", "", text.strip().upper()))
    except ValueError:
        return None
    return timestamp if EPOCH.year <= timestamp.year < _LAST_YEAR else None


def _timestamp(value: Tree) -> datetime:
    if (timestamp := parse_schedule_time(values.text(value))) is None:
        raise ValueError(f"takes a date and time, such as 2027-01-04 02:00, not {shown(values.text(value))}.")
    return timestamp


def instant(timestamp: datetime, zone: tzinfo) -> datetime:
    return timestamp.astimezone(UTC) if timestamp.tzinfo else first_instant(timestamp, zone)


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
Timestamp = Annotated[datetime, ReadBy(_timestamp, STRING)]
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
        days = [f"{'L' if day in ('31', 'last') else day} * *" for day in self.day]
        return days + ["L 2 *"] * bool({"29", "30"} & set(self.day))


class ScheduleShape(AccessShape):
    """When a run starts by itself."""

    cron: Cron | None = about("Five fields, six with the second first, or a word such as @daily.")
    daily: Times | None = about("A time of day, or a list of them.")
    weekly: Annotated[WeeklyShape, _DAYS] | None = about("{day: mon, at: '02:00'}.")
    monthly: Annotated[MonthlyShape, _DAYS] | None = about("{day: last, at: '02:00'}.")
    every: Length | None = about("An interval, such as 90m.")
    starting: Timestamp | None = about("The first time of `every`.")
    once: Timestamp | None = about("A date and time.")
    after: Text | None = about("The plan, or source:NAME, that this one follows.")
    on: Annotated[str, one_of(["success", "always"])] = about("How that must have ended.", "success")
    watch: Location | None = about(
        "A hot folder: here, or at an sftp:// or s3:// URL. Each file that arrives starts a run."
    )
    routes: Annotated[list[Annotated[RouteShape, short_for("files", STRING)]], OneOrList()] | None = about(
        "Which files go to which imports. Default: as each import's `from` says."
    )
    complete: Annotated[Completion, one_of(Completion)] = about(
        "How it is known that the sender has finished a file.", Watch.completion
    )
    marker: Text = about("The ending of a marker file's name.", Watch.marker)
    settle: Seconds = about("How long a file must stay as it is to count as settled.", Watch.settle)
    wait: Seconds = about("How long an unfinished file that does not grow holds up later ones.", Watch.wait)
    timezone: Zone | None = about("The zone of its times. Default: UTC.")
    active: Flag = about("False switches the schedule off.", True)
    load: Annotated[Load, one_of(Load)] | None = about("The load type of its runs.")
    alias: Text | None = about("The alias of each connection that its runs use.")
    when: AnyHook | None = about("Its run is skipped unless this gives true.")
    run_as: Text | None = about("The identity that its runs use.")
    catch_up: Annotated[CatchUp, one_of(CatchUp)] = about(
        "How many of the times that were missed are run after downtime.", Schedule.catch_up
    )

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        entry = cast(Entry, info.context)
        if not (stated_kind := self.stated_one(_KINDS, ". For both, make `schedule` a list.")):
            raise ValueError(f"needs one of {', '.join(_KINDS)}.")
        for_others = (key for key, kinds in _KINDS_FOR_KEY.items() if stated_kind not in kinds)
        self.forbid(for_others, f"does not go with `{stated_kind}`.")
        if self.after:
            kind = "source" if self.after.startswith(SOURCE_PREFIX) else "plan"
            entry.require_declared(kind, self.after.removeprefix(SOURCE_PREFIX), "after")
        if self.run_as:
            entry.require_declared("identity", self.run_as, "run_as")
        if self.stated("marker") and self.complete is not Completion.MARKER:
            raise KeyConflictError("marker", "needs `complete: marker`.")
        if self.load is Load.STAGED and (self.watch or entry.keys[0] == "sources"):
            raise KeyConflictError("load", "cannot be staged here, as that reads only the lake.")
        if self.watch and entry.keys[0] == "sources":
            raise KeyConflictError("watch", "is for a plan.")
        if self.watch and is_url(self.watch) and split_url(self.watch).scheme not in ("sftp", "s3"):
            raise KeyConflictError("watch", "takes a local folder, or an sftp:// or s3:// URL.")
        return self

    def schedule(self, plan: str, entry: Entry, imports: Mapping[str, ProjectImport]) -> Schedule:
        zone = self.timezone or ZoneInfo("UTC")
        rule: Timing | After | Watch
        if self.after:
            rule = After(self.after, self.on == "always")
            text = f"after {self.after}" + " (always)" * rule.is_always
        elif self.watch:
            folder = absolute_folder(entry.document.folder, self.watch)
            marker = self.marker if self.marker[0] in "._-" else f".{self.marker}"
            routes = routes_of(self.routes, folder, imports)
            of_source = (
                source.access
                for source in entry.sources.values()
                if is_url(folder) and source.folder == folder
            )
            access = self.access(entry, [self.watch], next(of_source, None))
            rule = self.build(
                Watch, folder=folder, routes=routes, completion=self.complete, marker=marker, access=access
            )
            check_completion(rule, imports)
            text = f"watch {without_secrets(self.watch)}"
        else:
            rule, text = self._timing(zone)
            text += f" {zone.key}" if self.timezone and (self.starting or not self.every) else ""
        when = plan_hook(self.when, entry)
        return self.build(
            Schedule, plan=plan, rule=rule, text=text, timezone=zone.key, is_active=self.active, when=when
        )

    def _timing(self, zone: ZoneInfo) -> tuple[Timing, str]:
        if self.cron:
            return Calendar((self.cron,), zone), f"cron {self.cron}"
        if self.once:
            return Once(instant(self.once, zone)), f"once {self.once}"
        if self.every:
            start = instant(self.starting, zone) if self.starting else EPOCH
            text = f"every {duration_text(self.every)}" + (f" from {self.starting}" if self.starting else "")
            return Interval(self.every, start), text
        # Each of `days` is the last three fields of a cron expression.
        if self.weekly:
            times, days = self.weekly.at, [f"* * {day}" for day in self.weekly.day]
            text = f"weekly on {' and '.join(self.weekly.day)}"
        elif self.monthly:
            times, days = self.monthly.at, self.monthly.cron_days
            text = f"monthly on day {' and '.join(self.monthly.day)}"
        else:
            times, days, text = self.daily or (), ["* * *"], "daily"
        expressions = tuple(f"{at.second} {at.minute} {at.hour} {day}" for at in times for day in days)
        spelt = " and ".join(at.isoformat("seconds" if at.second else "minutes") for at in times)
        return Calendar(expressions, zone), f"{text} at {spelt}"


Schedules = Annotated[list[ScheduleShape], OneOrList()]


def duration_text(length: timedelta) -> str:
    seconds = round(length.total_seconds())
    return next(f"{seconds // size}{unit}" for unit, size in _UNITS.items() if seconds % size == 0)


def schedules_of(
    shapes: Sequence[ScheduleShape], plan: str, entry: Entry, imports: Mapping[str, ProjectImport]
) -> tuple[Schedule, ...]:
    by_key: dict[str, Schedule] = {}
    for schedule in (shape.schedule(plan, entry, imports) for shape in shapes):
        if by_key.setdefault(schedule.key, schedule) is not schedule:
            raise KeyConflictError("schedule", f"has `{schedule.text}` twice. Keep one.")
    return tuple(by_key.values())


def circular_plans(duties: Mapping[str, Scheduling]) -> Iterator[Problem]:
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for schedule in (schedule for duty in duties.values() for schedule in duty.schedules):
        if schedule.is_active and isinstance(schedule.rule, After):
            sorter.add(schedule.plan, schedule.rule.plan)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1][:0:-1]
        first = cycle.index(min(cycle))
        way = [*cycle[first:], *cycle[: first + 1]]
        yield Problem(duties[way[0]].place, f"Plans follow each other in a cycle: {' after '.join(way)}.")
