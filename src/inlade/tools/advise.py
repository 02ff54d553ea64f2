"""`inlade advise`: suggests changes to plans, from their dependencies and their earlier runs."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import combinations, islice, pairwise
from pathlib import Path

import sqlalchemy as sa

from inlade.errors import TargetError, in_project_terms
from inlade.mapping.names import find_column
from inlade.mapping.parent_links import link_columns
from inlade.model.child_imports import levels_of
from inlade.model.plans import STILL_RUNNING, After, Group, PlanDefinition, Request, Schedule, Watch
from inlade.model.results import Status
from inlade.model.schedule_times import Timing, times_after
from inlade.plans.builder import jobs_of
from inlade.plans.forecast import ancestors, forecast
from inlade.plans.graph import Node
from inlade.plans.jobs import Job, Kind
from inlade.project.definitions import ProjectFile
from inlade.project.reader import read_valid_project
from inlade.project.run_requests import plan_for
from inlade.runs.assembler import Databases
from inlade.runs.home import home_of
from inlade.runs.planner import DependencyFinder, job_limits
from inlade.state.schema import runs
from inlade.state.store import PLAN, History
from inlade.workers.job_history import earlier_seconds
from inlade.workers.job_store import autocommit

_TOGETHER = timedelta(minutes=5)
_MOSTLY = 0.8
_NOTICEABLE = 0.5  # seconds
_LEAST_SAVING = 0.1  # of the plan's time
_MUCH_SLOWER = 4  # times
_MOST_REASONS = 5

_TIMES_COMPARED = 50
_RUNS_CONSULTED = 20


@dataclass(frozen=True)
class Outline:
    """What is known of one plan: its imports, its schedules and its earlier runs."""

    plan: PlanDefinition
    nodes: Sequence[Node]
    seconds: Mapping[str, float] = field(default_factory=dict)  # of its jobs, in earlier runs
    times: Sequence[datetime] = ()  # the coming ones
    follows: frozenset[str] = frozenset()  # its parents, to any depth
    is_watching: bool = False
    overruns: int = 0  # its latest ticks that found it still running


@dataclass(frozen=True)
class Advice:
    kind: str  # merge, ungroup, held_up or index
    plans: tuple[str, ...]
    text: str
    reasons: tuple[str, ...]
    seconds: float | None = None  # that it would save


def advice_on(path: Path, alias: str | None) -> list[Advice]:
    project, now = read_valid_project(path), datetime.now(UTC)
    with home_of(project).history() as history, in_project_terms():
        outlines = [_outline(project, Request((name,), alias), history, now) for name in project.plans]
        indexes = list(_advise_indexing(project, alias))
    return [*advice_for(outlines, job_limits(project)), *indexes]


def advice_for(outlines: Sequence[Outline], max_jobs: Mapping[str, int]) -> list[Advice]:
    advice = [suggestion for pair in combinations(outlines, 2) for suggestion in _advise_merging(*pair)]
    for outline in outlines:
        jobs = jobs_of(outline.plan, outline.nodes, max_jobs, outline.seconds)
        pooled = _pooled(outline, jobs, max_jobs)
        advice += [*_advise_ungrouping(outline, jobs, pooled), *_advise_on_waits(outline, jobs, pooled)]
    return advice


def _outline(project: ProjectFile, request: Request, history: History, now: datetime) -> Outline:
    plan = plan_for(project, request)
    with closing(Databases(project, request.alias)) as databases:
        nodes = DependencyFinder(project, plan, request, databases, raises_outages=False).nodes()
    rules = [schedule.rule for schedule in _active(project, plan.name)]
    for fault in (node.fault for node in nodes if node.fault):
        raise TargetError(fault)
    timings = (rule for rule in rules if isinstance(rule, Timing))
    times = {time for timing in timings for time in islice(times_after(timing, now), _TIMES_COMPARED)}
    return Outline(
        plan,
        nodes,
        earlier_seconds(history, plan.name, request.alias),
        sorted(times)[:_TIMES_COMPARED],
        _parents(project, plan.name),
        any(isinstance(rule, Watch) for rule in rules),
        _overruns(history, plan.name, request.alias),
    )


def _active(project: ProjectFile, plan: str) -> list[Schedule]:
    return [schedule for schedule in project.duties[plan].schedules if schedule.is_active]


def _parents(project: ProjectFile, plan: str) -> frozenset[str]:
    direct = {schedule.rule.plan for schedule in _active(project, plan) if isinstance(schedule.rule, After)}
    return frozenset(direct).union(*(_parents(project, parent) for parent in direct))


def _overruns(history: History, plan: str, alias: str | None) -> int:
    if not history.exists():
        return 0
    query = sa.select(runs.c.status, runs.c.error).where(
        runs.c.name == plan, runs.c.alias == alias, runs.c.kind == PLAN
    )
    with autocommit(history) as store:
        latest = store.connection.execute(query.order_by(runs.c.number.desc()).limit(_RUNS_CONSULTED))
        return sum(
            status == Status.SKIPPED and str(error).endswith(STILL_RUNNING) for status, error in latest
        )


def _advise_indexing(project: ProjectFile, alias: str | None) -> Iterator[Advice]:
    """Stored children are found by their parent, and the database looks for them when that is deleted."""
    with closing(Databases(project, alias)) as databases:
        for entry in project.imports.values():
            for child in (level for level in levels_of(entry.definition) if level.link):
                catalog = databases.of(entry.connection).catalog
                table, link = catalog.table(child.table), link_columns(child, catalog)
                indexes = (table.primary_key, *table.indexes)
                if any(index and index[0] in link for index in indexes):
                    continue
                columns = dict.fromkeys([*link, *(find_column(table, name).name for name in child.key)])
                reason = (
                    f"No index starts with {' or '.join(link)}, so finding a parent's rows, for "
                    f"{child.name} or to delete that parent, reads the whole table."
                )
                plans = tuple(name for name, plan in project.plans.items() if entry.name in plan.names)
                yield Advice(
                    "index", plans, f"Create an index on {table.name} ({', '.join(columns)}).", (reason,)
                )


def _advise_merging(one: Outline, other: Outline) -> Iterator[Advice]:
    names = one.plan.name, other.plan.name
    if names[0] in other.follows or names[1] in one.follows or one.is_watching or other.is_watching:
        return
    reasons = list(dict.fromkeys([*_dependencies(one, other), *_dependencies(other, one)]))
    gain = "One plan works out their order, which now rests on timing." if reasons else ""
    if _are_mostly_near(one.times, other.times) and _are_mostly_near(other.times, one.times):
        reasons.insert(0, f"They are due together, next at {one.times[0]:%Y-%m-%d %H:%M} UTC.")
        gain = gain or "One plan reads a shared feed once, and starts the longest work first."
    if reasons:
        yield Advice("merge", names, f"Merge {names[0]} and {names[1]}. {gain}", _abridged(reasons))


def _dependencies(user: Outline, writer: Outline) -> Iterator[str]:
    """Say where `user` depends on `writer`. A plan that loads a table itself does not."""
    written = {place for node in user.nodes for place in node.places}
    writers = {place: node.name for node in writer.nodes for place in node.places if place not in written}
    for node in user.nodes:
        for reference in (reference for reference in node.references if reference.place in writers):
            other = f"{writers[reference.place]} in {writer.plan.name}"
            yield f"{node.name} in {user.plan.name} depends on {other}: {reference.reason}."


def _are_mostly_near(times: Sequence[datetime], others: Sequence[datetime]) -> bool:
    if not times or not others:
        return False
    # Every minute is near every five minutes, and yet not at the same pace.
    reach = min([_TOGETHER, *((b - a) / 4 for a, b in pairwise(times))])
    near = sum(bisect_left(others, time - reach) < bisect_right(others, time + reach) for time in times)
    return near >= _MOSTLY * len(times)


def _advise_ungrouping(outline: Outline, grouped: Sequence[Job], pooled: Sequence[Job]) -> Iterator[Advice]:
    plan = outline.plan
    if len(plan.groups) < 2 or plan.after_group or any(group.is_atomic for group in plan.groups):
        return
    now, then = (
        max(span.end for span in forecast(jobs, plan.threads).values()) for jobs in (grouped, pooled)
    )
    if now - then >= max(_NOTICEABLE, now * _LEAST_SAVING):
        reasons = ["None is atomic, there is no `after_group` hook, and dependencies are kept without them."]
        if outline.seconds:
            reasons.append(f"By its latest runs it takes {_duration(now)}, and would take {_duration(then)}.")
        text = f"Pool the groups of {plan.name}, unless they keep an order that only you know of."
        saving = round(now - then, 1) if outline.seconds else None
        yield Advice("ungroup", (plan.name,), text, tuple(reasons), saving)


def _advise_on_waits(outline: Outline, grouped: Sequence[Job], pooled: Sequence[Job]) -> Iterator[Advice]:
    plan, spans = outline.plan, forecast(grouped, outline.plan.threads)
    free = forecast(pooled, len(pooled), has_holds=False)
    needs, pooled_names = ancestors(pooled), _pooled_names(grouped, pooled)
    measured = [
        job for job in grouped if job.kind in (Kind.LOAD, Kind.EXTRACT) and job.name in outline.seconds
    ]
    held: dict[tuple[str, str], list[str]] = defaultdict(list)
    for job in (job for job in measured if job.kind is Kind.LOAD and job.name in free):
        span, wait = spans[job.name], spans[job.name].start - free[job.name].start
        took = f"{job.parts[0].name} takes {_duration(span.end - span.start)}"
        slower = [
            other
            for other in measured
            if other.seconds >= max(_NOTICEABLE, _MUCH_SLOWER * free[job.name].end)
            and pooled_names.get(other.name, other.name) not in needs[job.name]
        ]
        ahead = [other for other in slower if spans[other.name].start < span.start]
        if slow := max(ahead if wait >= _NOTICEABLE else [], key=lambda other: other.seconds, default=None):
            is_by_group = slow.group != job.group
            remedy = "Move them to an earlier group." if is_by_group else "Raise `threads` or `max_jobs`."
            held[slow.name, remedy].append(f"{took}, and waits {_duration(wait)} to start.")
        elif outline.overruns and (slow := max(slower, key=lambda other: other.seconds, default=None)):
            missed = f"has missed {outline.overruns} of its latest ticks, as the plan was still running"
            held[slow.name, "Give them a plan of their own."].append(f"{took}, and {missed}.")
    for (slow_job, remedy), reasons in held.items():
        text = f"In {plan.name}, fast imports wait for `{slow_job}` ({_duration(outline.seconds[slow_job])})"
        yield Advice("held_up", (plan.name,), f"{text}, which they do not need. {remedy}", _abridged(reasons))


def _pooled(outline: Outline, grouped: Sequence[Job], max_jobs: Mapping[str, int]) -> list[Job]:
    """The plan's jobs, if it had one group."""
    group = Group(tuple(member for old_group in outline.plan.groups for member in old_group.members))
    plan, nodes = replace(outline.plan, groups=(group,)), [replace(node, group=0) for node in outline.nodes]
    pooled_names = _pooled_names(grouped, jobs_of(plan, nodes, max_jobs, {}))
    seconds: dict[str, float] = defaultdict(float)
    for name, measured in outline.seconds.items():
        seconds[pooled_names.get(name, name)] += measured
    return jobs_of(plan, nodes, max_jobs, seconds)


def _pooled_names(jobs: Sequence[Job], pooled: Sequence[Job]) -> dict[str, str]:
    """Each group has its own extracts and post-load job. Map those to the jobs that would do their work."""
    return {
        job.name: joint.name
        for job in jobs
        if job.kind in (Kind.EXTRACT, Kind.POST_LOAD)
        for joint in pooled
        if joint.kind is job.kind
        and (job.kind is Kind.POST_LOAD or not set(job.feeds).isdisjoint(joint.feeds))
    }


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def _abridged(reasons: Sequence[str]) -> tuple[str, ...]:
    more = len(reasons) - _MOST_REASONS
    return (*reasons[:_MOST_REASONS], *([f"And {more} more."] if more > 0 else []))
