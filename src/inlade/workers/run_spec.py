"""The settings that are stored with a run, so that any worker can dispatch it without its project."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from inlade.model.plans import After, Occasion, Request
from inlade.model.results import ImportResult, ResultOfTables
from inlade.project.definitions import ProjectFile

FORMAT = 2  # of this, and of the definitions, checkpoints and outputs of the run's jobs


@dataclass(frozen=True)
class RunSpec:
    name: str
    request: Request
    turns: tuple[str, ...]  # the names of its locks: no two runs that share one overlap
    threads: int
    timeout: float
    retries: int
    tells_events: bool  # the plan has an `on_event` hook
    imports: tuple[ResultOfTables | ImportResult, ...]
    details: dict[str, Any]
    children: "tuple[RunSpec, ...]"
    path: tuple[int, ...] = ()  # its place in the tree of runs; they start in the order of their paths
    audience: dict[Occasion, tuple[str, ...]] = field(default_factory=dict)  # the channels to notify
    follows_always: bool = False  # it starts after a failed parent too, but not after a cancelled one
    is_aside: bool = False  # it uses another alias than the plan's usual one, such as a test database
    timeouts: dict[str, float] = field(default_factory=dict)  # of the imports that have one
    format: int = FORMAT

    @property
    def most_threads(self) -> int:
        return max([self.threads, *(child.most_threads for child in self.children)])


def spec_for(file: Path, project: ProjectFile, request: Request, path: tuple[int, ...] = ()) -> RunSpec:
    from inlade.project.run_requests import details_of, pending_results, plan_for, request_for

    plan, children = plan_for(project, request), []
    for place, child in enumerate(project.children_of(plan.name, request.alias)):
        spec = spec_for(file, project, request_for(child, request), (*path, place))
        children.append(replace(spec, follows_always=isinstance(child.rule, After) and child.rule.is_always))
    entries = project.runnable
    audience = {
        occasion: project.audience(occasion, plan.name)
        for occasion in Occasion
        if plan.name in project.duties
    }
    return RunSpec(
        name=plan.name,
        request=request,
        turns=(f"plan {plan.name}", *(f"exclusive {name}" for name in plan.exclusive)),
        threads=plan.threads,
        timeout=plan.timeout,
        retries=plan.retries,
        tells_events=plan.on_event is not None,
        imports=tuple(pending_results(project, plan)),
        details=details_of(file, project, plan, request),
        children=tuple(children),
        path=path,
        audience={occasion: channels for occasion, channels in audience.items() if channels},
        is_aside=request.alias not in project.own_aliases(plan.name),
        timeouts={name: seconds for name in plan.names if (seconds := entries[name].timeout)},
    )
