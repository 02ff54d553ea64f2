"""Fires the schedules that name times, and reports late feeds.

A tick is stored in the same transaction as its run, so it fires once however many workers there are.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache

import sqlalchemy as sa

from inlade.model.plans import STILL_RUNNING, CatchUp, Occasion, Schedule
from inlade.model.results import Start, json_time
from inlade.model.schedule_times import Once, Timing, latest_times
from inlade.model.sources import Load
from inlade.project.run_requests import request_for
from inlade.project.sections.schedules import duration_text
from inlade.state.schema import ticks
from inlade.state.store import History
from inlade.workers.heartbeat import pool_of
from inlade.workers.helper_pool import ProjectVersions, WorkerConfig
from inlade.workers.job_store import JobStore, transaction
from inlade.workers.notices.alerts import LATE, clear_alert, last_fed, post, raise_alert
from inlade.workers.pauses import Pauses
from inlade.workers.resume import adopt_orphans
from inlade.workers.run_spec import spec_for

_ON_TIME = timedelta(seconds=60)
_ONCE_LASTS = timedelta(days=1)  # a `once` that is older when first seen is taken to be spent
_MOST_CAUGHT_UP = 100
_LONGEST_SLEEP = 5  # seconds


class Scheduler:
    def __init__(self, versions: ProjectVersions, history: History, nudge: Callable[[], None]) -> None:
        self._versions = versions
        self._history = history
        self._nudge = nudge
        self._watching_since: datetime | None = None

    def poll(self) -> float:
        duties = self._versions.current.project.duties.values()
        if not any(duty.schedules or duty.late_after for duty in duties):
            return _LONGEST_SLEEP
        with transaction(self._history) as store:
            config, self._watching_since = self._versions.current, self._watching_since or store.now
            adopt_orphans(store, config)
            coming = [*fire(store, config, self._watching_since), *find_late(store, config)]
        if store.log_lines:
            self._nudge()
        return min([_LONGEST_SLEEP, *((due - store.now).total_seconds() for due in coming)])


def fire(store: JobStore, config: WorkerConfig, watching_since: datetime) -> list[datetime]:
    """Open a run for each tick that is due. Returns the next time of each schedule."""
    done, pauses, workers, coming = _Ticks(store), Pauses(store), store.workers(), []
    # Read before firing, so that a plan's schedules which are due together all run, the full load first.
    running = {
        (run.spec.name, run.spec.request.alias): run.run
        for run in store.open_runs()
        if pool_of(run, workers, is_for_sets=True)
    }
    for schedule in sorted(config.project.schedules, key=lambda schedule: schedule.load is not Load.FULL):
        if not isinstance(timing := schedule.rule, Timing):
            continue
        since = done.until(schedule.key, store.now - _ONCE_LASTS * isinstance(timing, Once))
        if (due := _next_after(timing, since)) and due <= store.now:
            if schedule.is_active and not (pause := pauses.of(schedule.plan)).is_paused:
                since = max(since, pause.since)
                times = latest_times(timing, since, store.now, _MOST_CAUGHT_UP + _ON_TIME.seconds)
                unended = running.get((schedule.plan, schedule.alias))
                _fire(store, config, schedule, times, watching_since, unended)
            done.advance(schedule.key)
            due = _next_after(timing, store.now)
        coming += [due] if due else []
    return coming


def _fire(
    store: JobStore,
    config: WorkerConfig,
    schedule: Schedule,
    times: list[datetime],
    watching_since: datetime,
    running: int | None,
) -> None:
    def open_run(due_at: datetime, reason_to_skip: str | None = None) -> int:
        spec = spec_for(config.path, config.project, replace(request_for(schedule), due_at=due_at))
        start = Start("schedule", schedule.text, schedule.run_as, due_at)
        if reason_to_skip:
            return store.add_skipped(spec, start, reason_to_skip)
        return store.add_run(spec, config.fingerprint, start)

    missed = [due_at for due_at in times if due_at < max(watching_since, store.now - _ON_TIME)]
    timely = times[len(missed) :]
    if missed and schedule.catch_up is CatchUp.ALL:
        for due_at in missed[-_MOST_CAUGHT_UP:]:
            open_run(due_at)
    elif missed and not timely:
        if schedule.catch_up is CatchUp.ONE or missed[-1] >= store.now - _ON_TIME:
            timely = missed[-1:]
        else:
            open_run(missed[-1], "No worker was running at its time, and its `catch_up` is none.")
    for due_at in timely:
        number = open_run(due_at, f"Run {running} of {schedule.plan} {STILL_RUNNING}" if running else None)
        running = running or number


def find_late(store: JobStore, config: WorkerConfig) -> list[datetime]:
    """Raise an alert for each plan that is late. Returns the times at which the others would be."""
    project, coming = config.project, []
    limits = {
        name: timedelta(seconds=duty.late_after) for name, duty in project.duties.items() if duty.late_after
    }
    if limits:
        done, pauses = _Ticks(store), Pauses(store)
    for name, limit in limits.items():
        pause, fed_at = pauses.of(name), done.until(last_fed(name), store.now)
        text = f"{name} is late: no run has read new data for {duration_text(limit)}."
        if pause.is_paused:
            clear_alert(store, LATE, name)
        elif (deadline := max(fed_at, pause.since) + limit) > store.now:
            coming.append(deadline)
        elif raise_alert(store, LATE, name, text):
            store.log(logging.WARNING, text, plan=name)
            detail = f"It has been waiting since {json_time(deadline - limit)}."
            post(store, project.audience(Occasion.LATE, name), Occasion.LATE, name, text, detail)
    return coming


class _Ticks:
    """For each schedule, the time up to which its ticks have been handled."""

    def __init__(self, store: JobStore) -> None:
        self._store = store
        self._rows: dict[str, datetime] = dict(store.connection.execute(sa.select(ticks)).all())

    def until(self, key: str, if_new: datetime) -> datetime:
        if key not in self._rows:
            self._store.connection.execute(ticks.insert().values(schedule=key, done_until=if_new))
        return self._rows.setdefault(key, if_new)

    def advance(self, key: str) -> None:
        self._store.connection.execute(
            ticks.update().where(ticks.c.schedule == key).values(done_until=self._store.now)
        )


@lru_cache(maxsize=4096)
def _next_after(timing: Timing, timestamp: datetime) -> datetime | None:
    return timing.next_after(timestamp)
