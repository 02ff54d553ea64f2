"""Reads a run's jobs and events, and the durations of a plan's earlier jobs."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from statistics import median

import sqlalchemy as sa

from inlade.model.results import Event, Status
from inlade.plans.jobs import Kind
from inlade.state.schema import events, jobs, plan_runs, runs
from inlade.state.store import PLAN, History
from inlade.workers.dispatcher import run_ahead
from inlade.workers.heartbeat import live_workers, pool_of
from inlade.workers.job_store import autocommit

_RUNS_CONSULTED = 5


@dataclass(frozen=True)
class JobReport:
    name: str
    kind: Kind
    status: Status
    worker: str | None
    attempts: int
    started_at: datetime | None
    finished_at: datetime | None
    error: str | None


@dataclass(frozen=True)
class RunReport:
    context: int
    parent: int | None = None
    waiting_for: int | None = None
    lacks_worker: bool = False
    jobs: tuple[JobReport, ...] = ()
    events: tuple[Event, ...] = ()


def report_of(history: History, number: int) -> RunReport:
    if history.run_info(number).kind != PLAN:
        return RunReport(number)
    with autocommit(history) as store:
        run, rows = store.run(number), store.jobs(jobs.c.run == number, jobs.c.kind != Kind.SET)
        parent = store.connection.scalar(sa.select(plan_runs.c.parent).where(plan_runs.c.run == number))
        query = sa.select(events).where(events.c.run == number).order_by(events.c.id)
        event_rows = store.connection.execute(query).all()
        workers = live_workers(store, history.locks)
        ahead = run_ahead(run, store.open_runs()) if run.is_open else None
    return RunReport(
        context=run.context,
        parent=parent,
        waiting_for=ahead.run if ahead else None,
        lacks_worker=run.is_open and pool_of(run, workers, is_for_sets=True) is None,
        jobs=tuple(
            JobReport(
                name=row.name,
                kind=row.job.kind,
                status=row.status,
                worker=row.worker,
                attempts=bool(row.worker) + row.failures + row.losses,
                started_at=row.started_at,
                finished_at=row.finished_at,
                error=row.error,
            )
            for row in rows
        ),
        events=tuple(Event(row.kind, row.name, Status(row.status), row.at) for row in event_rows),
    )


def earlier_seconds(history: History, plan: str, alias: str | None) -> dict[str, float]:
    """What each job has usually taken in the plan's latest runs under that alias."""
    if not history.exists():
        return {}
    of_plan = sa.select(runs.c.number).where(runs.c.name == plan, runs.c.alias == alias, runs.c.kind == PLAN)
    ended = of_plan.where(runs.c.finished_at.is_not(None), runs.c.status != Status.SKIPPED)
    latest = ended.order_by(runs.c.number.desc()).limit(_RUNS_CONSULTED)
    query = sa.select(jobs.c.name, jobs.c.started_at, jobs.c.finished_at).where(
        jobs.c.run.in_(latest),
        jobs.c.status == Status.SUCCEEDED,
        jobs.c.started_at.is_not(None),
        jobs.c.kind != Kind.SET,
    )
    seconds: dict[str, list[float]] = defaultdict(list)
    with autocommit(history) as store:
        for name, started_at, finished_at in store.connection.execute(query):
            seconds[name].append((finished_at - started_at).total_seconds())
    return {name: median(durations) for name, durations in seconds.items()}
