"""Renders a project's timetable."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import zip_longest
from zoneinfo import ZoneInfo

import click

from inlade.cli.render.results import coloured, local_time
from inlade.cli.terminal import format_table, printable, printable_lines
from inlade.model.plans import Schedule
from inlade.model.results import json_fields
from inlade.triggers.timetable import PlanTimes, Timetable


def times(timetable: Timetable, count: int) -> dict[str, object]:
    return {each.name: _in_utc(each.coming[:count]) for each in timetable.plans}


def with_details(timetable: Timetable, count: int) -> dict[str, object]:
    plans = {
        plan.name: {
            "next": _in_utc(plan.coming[:count]),
            "paused": plan.pause.is_paused,
            "last": plan.last and json_fields(plan.last),
            "schedules": [
                {"rule": each.text, "active": each.is_active, "next": _in_utc(own)}
                for each, own in plan.schedules
            ],
        }
        for plan in timetable.plans
    }
    return {"plans": plans, "workers": timetable.workers, "alerts": list(map(json_fields, timetable.alerts))}


def lines(timetable: Timetable) -> list[str]:
    rows = [row for plan in timetable.plans for row in _rows(plan)]
    found = (
        format_table(["plan", "last run", "schedule", "next"], rows)
        if rows
        else ["The project has no schedules."]
    )
    if timetable.alerts:
        found += ["", click.style("Needs a look", bold=True)]
        found += [
            f"  {line}" for each in timetable.alerts for line in printable_lines(each.message).split("\n")
        ]
    if rows and not timetable.workers:
        found += ["", "No worker is running, so nothing will fire. Start one with `inlade worker`."]
    return found


def _rows(plan: PlanTimes) -> Iterator[list[str]]:
    last = plan.last and f"{plan.last.run} {coloured(plan.last.status)}, {local_time(plan.last.started_at)}"
    lead = [plan.name, last or "none"]
    for schedule, own in plan.schedules:
        coming = [_local(each, schedule) for each in own]
        if not schedule.is_active:
            coming = ["not active"]
        elif plan.pause.is_paused:
            coming = [f"paused by {printable(plan.pause.changed_by or '')}, {local_time(plan.pause.since)}"]
        text = schedule.key.removeprefix(f"{plan.name}: ") + (
            f", as {schedule.run_as}" if schedule.run_as else ""
        )
        for cells in zip_longest([printable(text)], coming, fillvalue=""):
            yield [*lead, *cells]
            lead = ["", ""]


def _local(moment: datetime, schedule: Schedule) -> str:
    return f"{moment.astimezone(ZoneInfo(schedule.timezone)):%a %Y-%m-%d %H:%M:%S %Z}"


def _in_utc(moments: Sequence[datetime]) -> list[str]:
    return [each.isoformat().replace("+00:00", "Z") for each in moments]
