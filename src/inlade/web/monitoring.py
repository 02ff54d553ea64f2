"""Serves the health check, and the metrics for Prometheus.

Metrics come from the state database, so every console of a project gives the same.
"""

from collections.abc import Iterator

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import PlainTextResponse
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from inlade.model.results import COUNTS, Status
from inlade.state.schema import imports, runs
from inlade.web.access import Console, ViewerToken
from inlade.web.responses import json_response
from inlade.web.services.context import ConsoleContext
from inlade.web.services.overview import Overview, overview_of
from inlade.web.services.run_list import is_own_run
from inlade.workers.heartbeat import has_gone
from inlade.workers.job_store import autocommit

router = APIRouter(tags=["monitoring"])

_LOADED = (Status.SUCCEEDED, Status.PARTIAL)


@router.get("/healthz", response_model=dict[str, str])
def health(console: Console) -> Response:
    """200 while the state database answers and the worker holds its lease, and else 503."""
    with autocommit(console.history) as store:
        workers = (worker for worker in store.workers() if worker.name == console.config.worker)
        if all(has_gone(worker, store, console.history.locks) for worker in workers):
            raise HTTPException(503, "The worker is starting, or has lost its lease.")
    return json_response({"status": "ok"})


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(console: Console, _: ViewerToken) -> Response:
    encode, media_type = choose_encoder("text/plain")
    return Response(encode(_Metrics(console)), media_type=media_type)


class _Metrics(Collector):
    def __init__(self, console: ConsoleContext) -> None:
        self._console = console

    def collect(self) -> Iterator[Metric]:
        overview = overview_of(self._console)
        yield from _of_now(overview)
        yield from _of_plans(overview)
        yield from self._of_history()

    def _of_history(self) -> Iterator[Metric]:
        project = self._console.project
        is_done = runs.c.finished_at.is_not(None) & ~runs.c.dry_run & runs.c.kind.in_(["plan", "run"])
        is_done &= is_own_run(project)
        ended = sa.select(runs.c.name, runs.c.status, sa.func.count(), sa.func.max(runs.c.finished_at))
        ended = ended.where(is_done, runs.c.name.in_(project.duties)).group_by(runs.c.name, runs.c.status)
        sums = sa.select(imports.c.name, *(sa.func.sum(imports.c[outcome]) for outcome in COUNTS))
        sums = sums.join(runs).where(is_done, imports.c.name.in_(project.runnable)).group_by(imports.c.name)
        with self._console.history.connect() as connection:
            plans, totals = connection.execute(ended).all(), connection.execute(sums).all()
        counted = CounterMetricFamily("inlade_runs", "Runs that have ended.", labels=["plan", "status"])
        loaded_at: dict[str, float] = {}
        for name, status, count, latest in plans:
            counted.add_metric([name, status], count)
            if status in _LOADED:
                loaded_at[name] = max(latest.timestamp(), loaded_at.get(name, 0))
        rows = CounterMetricFamily(
            "inlade_rows", "Rows of runs that have ended.", labels=["import", "outcome"]
        )
        for name, *counts in totals:
            for outcome, count in zip(COUNTS, counts, strict=True):
                rows.add_metric([name, outcome], int(count))
        yield counted
        yield rows
        about = "When the plan last succeeded, with or without rejects."
        yield _gauge("inlade_plan_last_success_timestamp_seconds", about, "plan", loaded_at)


def _of_now(overview: Overview) -> Iterator[Metric]:
    statuses, workers = [run.status for run in overview.open_runs], overview.workers
    counts = {str(status): float(statuses.count(status)) for status in (Status.PENDING, Status.RUNNING)}
    yield _gauge("inlade_open_runs", "Runs that are waiting or going on.", "status", counts)
    yield GaugeMetricFamily("inlade_workers", "Workers that hold their lease.", len(workers))
    yield GaugeMetricFamily("inlade_slots", "Their slots for jobs.", sum(worker.slots for worker in workers))
    busy = sum(worker.jobs for worker in workers)
    yield GaugeMetricFamily("inlade_busy_slots", "Those that are in use.", busy)
    yield GaugeMetricFamily("inlade_alerts", "Things that need a look.", len(overview.alerts))


def _of_plans(overview: Overview) -> Iterator[Metric]:
    last = {plan.name: plan.trend[-1] for plan in overview.plans if plan.trend}
    paused = {plan.name: float(plan.is_paused) for plan in overview.plans}
    failed = {name: float(run.status is Status.FAILED) for name, run in last.items()}
    seconds = {name: run.seconds for name, run in last.items()}
    yield _gauge("inlade_plan_paused", "1 while the plan's schedules are paused.", "plan", paused)
    yield _gauge("inlade_plan_last_run_failed", "1 if the plan's last run failed.", "plan", failed)
    yield _gauge("inlade_plan_last_run_duration_seconds", "How long its last run took.", "plan", seconds)


def _gauge(name: str, about: str, label: str, values: dict[str, float]) -> Metric:
    gauge = GaugeMetricFamily(name, about, labels=[label])
    for label_value, value in values.items():
        gauge.add_metric([label_value], value)
    return gauge
