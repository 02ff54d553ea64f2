"""Gathers the overview page: what needs attention, each plan's state, the open runs and the workers."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from inlade.model.plans import Watch
from inlade.model.results import Status
from inlade.project.definitions import ProjectFile
from inlade.state.schema import plan_runs, runs
from inlade.state.store import has_alias
from inlade.triggers.timetable import PlanTimes, Timetable, timetable_in
from inlade.web.accounts.roles import Actor
from inlade.web.services.activity import Activity, WorkerLoad
from inlade.web.services.attention import Matter, dismiss, matters
from inlade.web.services.context import ConsoleContext
from inlade.web.services.run_list import RunSummary, summaries
from inlade.workers.job_store import JobStore, autocommit
from inlade.workers.notices.alerts import Alert

_TREND_RUNS = 20
_MAX_OPEN_RUNS = 100


@dataclass(frozen=True)
class PastRun:
    run: int
    status: Status
    finished_at: datetime
    seconds: float  # not counting the time that it waited for other runs


@dataclass(frozen=True)
class PlanState:
    name: str
    imports: list[str]
    schedules: list[str]
    next_at: datetime | None
    is_paused: bool
    paused_by: str | None
    trend: list[PastRun]  # the oldest first
    waits_for_files: bool = False  # only a hot folder starts it


@dataclass(frozen=True)
class OpenRun(RunSummary):
    doing: str | None


@dataclass(frozen=True)
class Overview:
    plans: list[PlanState]
    open_runs: list[OpenRun]
    workers: list[WorkerLoad]
    alerts: list[Alert]
    attention: list[Matter]  # with the alerts that nobody has dismissed


def overview_of(console: ConsoleContext) -> Overview:
    history = console.history
    timetable = timetable_in(history, console.project, 1)
    with autocommit(history) as store:
        activity = Activity(store, history.locks)
    unfinished = summaries(history, _MAX_OPEN_RUNS, runs.c.finished_at.is_(None))
    open_runs = [
        OpenRun(**vars(run), doing=activity.of_run(run.run))
        for run in unfinished[::-1]
        if not run.status.has_ended
    ]
    workers = activity.workers(console.config.fingerprint)
    return Overview(
        plan_states(console, timetable),
        open_runs,
        workers,
        timetable.alerts,
        matters(console, timetable.alerts),
    )


def dismiss_matter_by_id(console: ConsoleContext, actor: Actor, matter_id: str) -> None:
    current = matters(console, timetable_in(console.history, console.project, 1).alerts)
    dismiss(console, actor, next((matter for matter in current if matter.id == matter_id), None))


def plan_states(console: ConsoleContext, timetable: Timetable | None = None) -> list[PlanState]:
    """Return the state of each plan, and of each source that has a schedule."""
    project = console.project
    times = {plan.name: plan for plan in (timetable or timetable_in(console.history, project, 1)).plans}
    members = {name: plan.names for name, plan in project.plans.items()}
    with autocommit(console.history) as store:
        return [
            _state(name, members.get(name, []), times.get(name), _trend(store, project, name))
            for name in members | times
        ]


def _state(name: str, imports: list[str], times: PlanTimes | None, trend: list[PastRun]) -> PlanState:
    if times is None:
        return PlanState(name, imports, [], None, False, None, trend)
    schedules = [
        schedule.key.removeprefix(f"{name}: ") + " (not active)" * (not schedule.is_active)
        for schedule, _ in times.schedules
    ]
    pause, next_at = times.pause, min(times.coming, default=None)
    waits_for_files = all(isinstance(schedule.rule, Watch) for schedule, _ in times.schedules)
    paused_by = pause.changed_by if pause.is_paused else None
    return PlanState(name, imports, schedules, next_at, pause.is_paused, paused_by, trend, waits_for_files)


def _trend(store: JobStore, project: ProjectFile, name: str) -> list[PastRun]:
    query = (
        sa.select(runs.c.number, runs.c.status, runs.c.finished_at, plan_runs.c.turn_at)
        .join(plan_runs)
        .where(runs.c.name == name, runs.c.finished_at.is_not(None), runs.c.status != Status.SKIPPED)
        .where(has_alias(*project.own_aliases(name)))
    )
    rows = store.connection.execute(query.order_by(runs.c.number.desc()).limit(_TREND_RUNS)).all()
    return [
        PastRun(
            number, Status(status), finished_at, (finished_at - (admitted_at or finished_at)).total_seconds()
        )
        for number, status, finished_at, admitted_at in reversed(rows)
    ]
