"""What is stored with a plan's run, so that a worker of any project can tell what is due."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inlade.model.plans import PlanDefinition, Request
from inlade.model.results import ImportResult
from inlade.project.definitions import ProjectFile
from inlade.project.requests import details_of, pending_results, plan_for

FORMAT = 1  # of this, and of the definitions, checkpoints and outputs of the run's jobs


@dataclass(frozen=True)
class Order:
    name: str
    request: Request
    turns: tuple[str, ...]  # no two runs that share one of these overlap
    threads: int
    timeout: float
    retries: int
    tells_events: bool
    imports: tuple[ImportResult, ...]
    details: dict[str, Any]
    children: "tuple[Order, ...]"
    path: tuple[int, ...] = ()  # sorted by this, the runs of a tree are in their order
    format: int = FORMAT

    @property
    def most_threads(self) -> int:
        return max([self.threads, *(child.most_threads for child in self.children)])


def order_for(
    file: Path, project: ProjectFile, plan: PlanDefinition, request: Request, path: tuple[int, ...] = ()
) -> Order:
    children = []
    for place, child in enumerate(project.children_of(plan.name)):
        own = Request((child.name,), request.alias, prune=request.prune)
        children.append(order_for(file, project, plan_for(project, own), own, (*path, place)))
    return Order(
        plan.name,
        request,
        (f"plan {plan.name}", *(f"exclusive {name}" for name in plan.exclusive)),
        plan.threads,
        plan.timeout,
        plan.retries,
        plan.on_event is not None,
        tuple(pending_results(project, plan)),
        details_of(file, project, plan, request),
        tuple(children),
        path,
    )
