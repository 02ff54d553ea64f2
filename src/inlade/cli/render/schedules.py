"""Renders a project's schedules as text and as JSON."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import zip_longest
from zoneinfo import ZoneInfo

from inlade.cli.render.results import coloured, local_time, section
from inlade.cli.terminal import format_table, printable
from inlade.model.plans import Schedule
from inlade.model.results import json_fields
from inlade.triggers.timetable import PlanTimes, Timetable


def times(timetable: Timetable, count: int) -> dict[str, object]:
    return {plan.name: _in_utc(plan.coming[:count]) for plan in timetable.plans}


def with_details(timetable: Timetable, count: int) -> dict[str, object]:
    plans = {
        plan.name: {
            "next": _in_utc(plan.coming[:count]),
            "paused": plan.pause.is_paused,
            "last": plan.last and json_fields(plan.last),
            "schedules": [
                {"rule": schedule.text, "active": schedule.is_active, "next": _in_utc(coming)}
                for schedule, coming in plan.schedules
            ],
        }
        for plan in timetable.plans
    }
    return {"plans": plans, "workers": timetable.workers, "alerts": list(map(json_fields, timetable.alerts))}


def lines(timetable: Timetable) -> list[str]:
    rows = [row for plan in timetable.plans for row in _rows(plan)]
    header = ["plan", "last run", "schedule", "next"]
    output = format_table(header, rows) if rows else ["The project has no schedules."]
    output += section("Needs a look", *(alert.message for alert in timetable.alerts))
    if rows and not timetable.workers:
        output += ["", "No worker is running, so nothing will fire. Start one with `inlade worker`."]
    return output


def _rows(plan: PlanTimes) -> Iterator[list[str]]:
    last = plan.last and f"{plan.last.run} {coloured(plan.last.status)}, {local_time(plan.last.started_at)}"
    lead = [printable(plan.name), last or "none"]
    for schedule, timestamps in plan.schedules:
        coming = [_local(timestamp, schedule) for timestamp in timestamps]
        if not schedule.is_active:
            coming = ["not active"]
        elif plan.pause.is_paused:
            coming = [f"paused by {printable(plan.pause.changed_by or '')}, {local_time(plan.pause.since)}"]
        run_as = f", as {schedule.run_as}" if schedule.run_as else ""
        text = schedule.key.removeprefix(f"{plan.name}: ") + run_as
        for cells in zip_longest([printable(text)], coming, fillvalue=""):
            yield [*lead, *cells]
            lead = ["", ""]


def _local(timestamp: datetime, schedule: Schedule) -> str:
    return f"{timestamp.astimezone(ZoneInfo(schedule.timezone)):%a %Y-%m-%d %H:%M:%S %Z}"


def _in_utc(timestamps: Sequence[datetime]) -> list[str]:
    return [timestamp.isoformat().replace("+00:00", "Z") for timestamp in timestamps]
