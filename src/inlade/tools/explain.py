"""`inlade explain`: lists the jobs that a run of a plan would have now."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inlade.errors import TargetError, in_project_terms
from inlade.model.plans import PlanDefinition, Request
from inlade.plans.builder import critical_path
from inlade.plans.jobs import Job
from inlade.project.definitions import ProjectFile
from inlade.project.reader import read_valid_project
from inlade.project.run_requests import plan_for
from inlade.runs.home import home_of
from inlade.runs.planner import plan_jobs
from inlade.state.store import History
from inlade.workers.job_history import earlier_seconds


@dataclass(frozen=True)
class Explanation:
    plan: PlanDefinition
    jobs: list[Job]
    measured: frozenset[str]  # the jobs whose seconds are from earlier runs
    children: list[str]

    @property
    def critical_path(self) -> list[Job]:
        return critical_path(self.jobs)

    def to_dict(self) -> dict[str, Any]:
        jobs = [
            {
                "name": job.name,
                "kind": job.kind,
                "group": job.group,
                "imports": list(dict.fromkeys(part.name for part in job.parts)),
                "seconds": round(job.seconds, 3) if job.name in self.measured else None,
                "after": [
                    {"job": edge.job, "reason": edge.reason, "blocks": edge.blocks} for edge in job.after
                ],
            }
            for job in self.jobs
        ]
        path = [job.name for job in self.critical_path]
        return {"plan": self.plan.name, "jobs": jobs, "critical_path": path, "children": self.children}


def explanation_of(path: Path, names: tuple[str, ...], alias: str | None) -> Explanation:
    project = read_valid_project(path)
    with home_of(project).history() as history:
        return explain(project, history, Request(names, alias))


def explain(project: ProjectFile, history: History, request: Request) -> Explanation:
    plan = plan_for(project, request)
    seconds = earlier_seconds(history, plan.name, request.alias)
    with in_project_terms():
        jobs = plan_jobs(project, plan, request, seconds)
    for fault in (part.fault for job in jobs for part in job.parts if part.fault):
        raise TargetError(fault)
    children = dict.fromkeys(child.plan for child in project.children_of(plan.name, request.alias))
    return Explanation(plan, jobs, frozenset(seconds), list(children))
