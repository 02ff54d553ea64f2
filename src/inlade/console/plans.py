"""One plan, and the order of its jobs."""

from dataclasses import dataclass

from inlade.console.actions import request_to_run, require_plan
from inlade.console.overview import PlanState, plan_states
from inlade.console.station import Station
from inlade.engine.explaining import explain
from inlade.errors import InladeError
from inlade.plans.jobs import Edge, Kind


@dataclass(frozen=True)
class PlannedJob:
    name: str
    kind: Kind
    group: str | None
    imports: list[str]
    seconds: float | None  # in its latest runs
    is_critical: bool
    after: list[Edge]


@dataclass(frozen=True)
class PlanGraph(PlanState):
    jobs: list[PlannedJob]
    children: list[str]
    problem: str | None  # that keeps the order from being worked out


def graph_of(station: Station, name: str) -> PlanGraph:
    require_plan(project := station.project, name)
    states = {each.name: each for each in plan_states(station)}
    state = vars(states.get(name) or PlanState(name, [], [], None, False, None, []))
    try:
        found = explain(project, station.history, request_to_run(project, name))
    except InladeError as error:
        return PlanGraph(**state, jobs=[], children=[], problem=str(error))
    critical = {job.name for job in found.critical_path}
    jobs = [
        PlannedJob(
            job.name,
            job.kind,
            job.group,
            list(dict.fromkeys(part.name for part in job.parts)),
            job.seconds if job.name in found.measured else None,
            job.name in critical,
            list(job.after),
        )
        for job in found.jobs
    ]
    return PlanGraph(**state, jobs=jobs, children=found.children, problem=None)
