"""What is stored with a plan's run, so that a worker of any project can tell what is due."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from inlade.model.plans import After, Occasion, Request
from inlade.model.results import ImportResult
from inlade.project.definitions import ProjectFile

FORMAT = 2  # of this, and of the definitions, checkpoints and outputs of the run's jobs


@dataclass(frozen=True)
class RunRequest:
    name: str
    request: Request
    turns: tuple[str, ...]  # no two runs that share one of these overlap
    threads: int
    timeout: float
    retries: int
    tells_events: bool
    imports: tuple[ImportResult, ...]
    details: dict[str, Any]
    children: "tuple[RunRequest, ...]"
    path: tuple[int, ...] = ()  # sorted by this, the runs of a tree are in their order
    audience: dict[Occasion, tuple[str, ...]] = field(default_factory=dict)  # the channels to tell
    follows_always: bool = False  # however its parent ends, unless that is cancelled
    is_aside: bool = False  # under another alias than the plan's own, so it says nothing of how that is doing
    timeouts: dict[str, float] = field(default_factory=dict)  # of the imports that have one
    format: int = FORMAT

    @property
    def most_threads(self) -> int:
        return max([self.threads, *(child.most_threads for child in self.children)])


def order_for(file: Path, project: ProjectFile, request: Request, path: tuple[int, ...] = ()) -> RunRequest:
    from inlade.project.requests import details_of, pending_results, plan_for, request_for

    plan, children = plan_for(project, request), []
    for place, child in enumerate(project.children_of(plan.name, request.alias)):
        order = order_for(file, project, request_for(child, request), (*path, place))
        children.append(replace(order, follows_always=isinstance(child.rule, After) and child.rule.is_always))
    entries = project.runnable
    audience = {each: project.audience(each, plan.name) for each in Occasion if plan.name in project.duties}
    return RunRequest(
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
        {occasion: channels for occasion, channels in audience.items() if channels},
        is_aside=request.alias not in project.own_aliases(plan.name),
        timeouts={name: seconds for name in plan.names if (seconds := entries[name].timeout)},
    )
