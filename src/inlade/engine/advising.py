"""Gathers what `inlade advise` goes by."""

from contextlib import closing
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import sqlalchemy as sa

from inlade.engine.board import looking
from inlade.engine.reports import earlier_seconds
from inlade.errors import TargetError, in_project_terms
from inlade.history.schema import runs
from inlade.history.store import PLAN, History
from inlade.model.plans import Request
from inlade.model.results import Status
from inlade.model.schedules import STILL_RUNNING, After, Schedule, Watch
from inlade.model.timing import Timing, times_after
from inlade.plans.advising import Advice, Outline, advice_for
from inlade.project.definitions import ProjectFile
from inlade.project.reading import read_sound_project
from inlade.project.requests import plan_for
from inlade.runs.assembling import Databases
from inlade.runs.home import home_of
from inlade.runs.planning import Survey, job_limits

_TIMES_COMPARED = 50
_RUNS_CONSULTED = 20


def advice_on(path: Path, alias: str | None) -> list[Advice]:
    project, now = read_sound_project(path), datetime.now(UTC)
    with home_of(project).history() as history, in_project_terms():
        outlines = [_outline(project, Request((name,), alias), history, now) for name in project.plans]
    return advice_for(outlines, job_limits(project))


def _outline(project: ProjectFile, request: Request, history: History, now: datetime) -> Outline:
    plan = plan_for(project, request)
    with closing(Databases(project, request.alias)) as databases:
        nodes = Survey(project, plan, request, databases, is_patient=False).nodes()
    rules = [each.rule for each in _active(project, plan.name)]
    for fault in (each.fault for each in nodes if each.fault):
        raise TargetError(fault)
    timings = (each for each in rules if isinstance(each, Timing))
    times = {time for each in timings for time in islice(times_after(each, now), _TIMES_COMPARED)}
    return Outline(
        plan,
        nodes,
        earlier_seconds(history, plan.name, request.alias),
        sorted(times)[:_TIMES_COMPARED],
        _parents(project, plan.name),
        any(isinstance(each, Watch) for each in rules),
        _overruns(history, plan.name, request.alias),
    )


def _active(project: ProjectFile, plan: str) -> list[Schedule]:
    return [each for each in project.duties[plan].schedules if each.is_active]


def _parents(project: ProjectFile, plan: str) -> frozenset[str]:
    own = {each.rule.plan for each in _active(project, plan) if isinstance(each.rule, After)}
    return frozenset(own).union(*(_parents(project, each) for each in own))


def _overruns(history: History, plan: str, alias: str | None) -> int:
    if not history.exists():
        return 0
    query = sa.select(runs.c.status, runs.c.error).where(
        runs.c.name == plan, runs.c.alias == alias, runs.c.kind == PLAN
    )
    with looking(history) as board:
        latest = board.connection.execute(query.order_by(runs.c.number.desc()).limit(_RUNS_CONSULTED))
        return sum(
            status == Status.SKIPPED and str(error).endswith(STILL_RUNNING) for status, error in latest
        )
