"""Reads the timetable that `inlade schedules` shows, and pauses or resumes schedules."""

from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path

import sqlalchemy as sa

from inlade.errors import UsageError
from inlade.model.plans import Schedule
from inlade.model.results import Status
from inlade.model.schedule_times import Timing, times_after
from inlade.project.definitions import ProjectFile
from inlade.project.paths import within
from inlade.project.reader import read_project
from inlade.project.wording import did_you_mean
from inlade.runs.home import find_home, home_of
from inlade.state.run_writer import started_here
from inlade.state.schema import runs
from inlade.state.store import PLAN, History, has_alias
from inlade.workers import heartbeat
from inlade.workers.job_store import JobStore, autocommit, transaction
from inlade.workers.notices import alerts
from inlade.workers.notices.alerts import Alert
from inlade.workers.pauses import Pause, Pauses, carry_pauses_over


@dataclass(frozen=True)
class LastRun:
    run: int
    status: Status
    started_at: datetime


@dataclass(frozen=True)
class PlanTimes:
    name: str
    pause: Pause
    last: LastRun | None
    schedules: list[tuple[Schedule, list[datetime]]]  # each with its coming times

    @property
    def coming(self) -> list[datetime]:
        return sorted({time for _, times in self.schedules for time in times})


@dataclass(frozen=True)
class Timetable:
    plans: list[PlanTimes]
    workers: int
    alerts: list[Alert]


def timetable_of(project: ProjectFile, count: int, start: datetime | None) -> Timetable:
    with home_of(project).history() as history:
        return timetable_in(history, project, count, start)


def timetable_in(
    history: History, project: ProjectFile, count: int, start: datetime | None = None
) -> Timetable:
    with autocommit(history) as store:
        pauses, plans = Pauses(store), []
        for name, duty in project.duties.items():
            pause = pauses.of(name)
            schedules = [
                (schedule, [] if pause.is_paused else _coming(schedule, start or store.now, count))
                for schedule in duty.schedules
            ]
            plans += [PlanTimes(name, pause, _last_run(store, project, name), schedules)] if schedules else []
        workers = [worker for worker in heartbeat.live_workers(store, history.locks) if worker.is_shared]
        standing = [alert for alert in alerts.all_alerts(store) if _still_counts(alert, project)]
    return Timetable(plans, len(workers), standing)


def set_paused(path: Path, plan: str | None, is_paused: bool, by: str | None = None) -> None:
    """Pause or resume a plan, or all plans. This works even while the project has a broken edit."""
    project = read_project(path)
    scheduled = [name for name, duty in project.duties.items() if duty.schedules]
    with find_home(path).history() as history, transaction(history) as store:
        carry_pauses_over(store, project)
        pauses = Pauses(store)
        if plan is not None and plan not in {*scheduled, *pauses.paused} and not project.problems:
            raise UsageError(
                f"The project has no plan {plan!r} with a schedule. {did_you_mean(plan, scheduled)}"
            )
        pauses.set(plan, is_paused, by or started_here().started_by)


def _coming(schedule: Schedule, start: datetime, count: int) -> list[datetime]:
    if schedule.is_active and isinstance(schedule.rule, Timing):
        return list(islice(times_after(schedule.rule, start), count))
    return []


def _last_run(store: JobStore, project: ProjectFile, name: str) -> LastRun | None:
    """A skipped run would hide how the plan is doing, so it counts only if there is no other."""
    query = sa.select(runs.c.number, runs.c.status, runs.c.started_at).where(
        runs.c.name == name, runs.c.kind == PLAN, has_alias(*project.own_aliases(name))
    )
    for chosen in (query.where(runs.c.status != Status.SKIPPED), query):
        if row := store.connection.execute(chosen.order_by(runs.c.number.desc()).limit(1)).first():
            return LastRun(row.number, Status(row.status), row.started_at)
    return None


def _still_counts(alert: Alert, project: ProjectFile) -> bool:
    if alert.topic == alerts.LATE:
        return alert.item in project.duties and bool(project.duties[alert.item].late_after)
    if alert.topic.startswith(alerts.FOLDER):
        folder = within(project.folder, alert.topic.removeprefix(alerts.FOLDER))
        return any(getattr(schedule.rule, "folder", None) == folder for schedule in project.schedules)
    return alert.topic == alerts.PROJECT or (alert.topic == alerts.CHANNEL and alert.item in project.channels)
