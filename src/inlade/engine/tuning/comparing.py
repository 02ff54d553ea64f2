"""Timing an import's `partitions`, or a plan's `threads`, at each count, and recommending one."""

import json
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from uuid import uuid4

from inlade.engine.helpers import Briefing, warm_up
from inlade.engine.reports import earlier_seconds
from inlade.engine.tuning.trials import Timing, Trial, timed
from inlade.engine.working import usual_slots
from inlade.errors import UsageError, in_project_terms
from inlade.history.folder import prepare_home
from inlade.model.definitions import Partitions
from inlade.model.plans import PlanDefinition, Request
from inlade.model.results import ImportResult
from inlade.project.definitions import ProjectFile
from inlade.project.reading import read_sound_project
from inlade.project.requests import plan_for
from inlade.runs.home import home_of
from inlade.runs.planning import plan_jobs

logger = logging.getLogger("inlade")

COUNTS = (1, 2, 6, 10)

# A real run also starts a worker and hands its jobs out, which eats up a gain of less than a second.
_NOISE_SHARE, _NOISE_SECONDS = 0.1, 1.0
_ROWS_IN_A_SECOND = 50_000  # that one connection writes


@dataclass(frozen=True)
class Tried:
    count: int
    slots: int
    seconds: float


@dataclass(frozen=True)
class Tuning:
    name: str
    setting: str
    rows: int
    heavy_writers: int  # imports that would write for a second or more, which is not timed
    trials: list[Tried]
    recommended: int
    lines: list[str]  # for the project file; none if the setting is best left out


def tune(path: Path, request: Request, slots: int | None, rounds: int) -> Tuning:
    """Without `slots`, there are as many as `inlade run` gives its own worker."""
    warm_up()
    project = read_sound_project(path)
    plan, home = _plan_to_tune(project, request), home_of(project)
    is_plan = plan.name in project.plans
    setting = "threads" if is_plan else "partitions"
    with home.history() as history, in_project_terms():
        jobs = plan_jobs(project, plan, request, earlier_seconds(history, plan.name, request.alias))
    prepare_home(home.folder)

    def trial_of(count: int) -> Trial:
        own = replace(plan, threads=count) if is_plan else plan
        rules = {} if is_plan else {plan.name: dealt_into(_rule_of(project, plan.name), count)}
        own_slots = slots or max(usual_slots(), own.threads)
        briefing = Briefing(path, _for_trial(project, rules), {}, "", home, "tune")
        return Trial(briefing, own, request, own_slots, str(uuid4()))

    logger.info("Warming up.")
    first = timed(trial_of(COUNTS[-1]), jobs)
    _warn_of_gaps(first)
    times: dict[int, list[float]] = {count: [] for count in COUNTS}
    for count in COUNTS * rounds:  # in turns, so that a busy spell does not fall on one count alone
        logger.info("Timing %s: %d.", setting, count)
        times[count].append(timed(trial_of(count), jobs).seconds)
    seconds = {count: round(median(own), 3) for count, own in times.items()}
    rows, writers = sum(each.read for each in first.results), heavy_writers(first.results)
    best = trial_of(count := recommended(seconds, writers if is_plan else 1))
    lines = (
        plan_lines(best.plan)
        if is_plan
        else import_lines(plan.name, _rule_of(best.briefing.project, plan.name))
    )
    trials = [Tried(each, trial_of(each).slots, own) for each, own in seconds.items()]
    return Tuning(plan.name, setting, rows, writers, trials, count, lines)


def _plan_to_tune(project: ProjectFile, request: Request) -> PlanDefinition:
    """Without its `when`, so that it can be timed on any day."""
    plan, (name,) = plan_for(project, request), request.names
    if plan.source:
        raise UsageError("An extract writes only to the lake, so it has no dry run to time.")
    if name in project.exports or (name in project.imports and project.imports[name].impex):
        what = "an export" if name in project.exports else "ImpEx"
        raise UsageError(f"{name} is {what}, which has no `partitions`. Tune a plan that has it.")
    if name not in project.plans and name not in project.imports:
        raise UsageError(f"Name one plan or one import, such as {plan.names[0]}.")
    return replace(plan, when=())


def _rule_of(project: ProjectFile, name: str) -> Partitions | None:
    return project.imports[name].definition.partitions


def _for_trial(project: ProjectFile, rules: dict[str, Partitions | None]) -> ProjectFile:
    """A rejects file that an import names is the last real run's, and must stay so."""
    imports = {}
    for name, each in project.imports.items():
        rule = rules.get(name, each.definition.partitions)
        imports[name] = replace(each, definition=replace(each.definition, partitions=rule, rejects_file=None))
    return replace(project, imports=imports)


def _warn_of_gaps(timing: Timing) -> None:
    if not any(each.read for each in timing.results):
        raise UsageError(
            "The dry run read no rows, so there is nothing to time. For an incremental feed, try --load full."
        )
    for name in timing.untimed:
        logger.warning(
            "The job %s fails without what the plan would write, so its time is not counted.", name
        )


def recommended(seconds: Mapping[int, float], wanted: int = 1) -> int:
    """The smallest count within noise of the fastest that is at least `wanted`, or comes nearest to that."""
    least = min(seconds.values())
    bound = least + max(least * _NOISE_SHARE, _NOISE_SECONDS)
    fast = [count for count, own in seconds.items() if own <= bound]
    return min((count for count in fast if count >= wanted), default=max(fast))


def heavy_writers(results: Iterable[ImportResult]) -> int:
    """Each is worth a thread, though a dry run does not show it."""
    written = (each.written for each in results)
    return sum(rows >= _ROWS_IN_A_SECOND for rows in written)


def dealt_into(rule: Partitions | None, count: int) -> Partitions | None:
    """Hooks may rely on which rows are together, so that stays. A `size` gives way to round robin."""
    if count == 1:
        return None
    return (
        Partitions(count, key=rule.key, sql=rule.sql, function=rule.function) if rule else Partitions(count)
    )


def import_lines(name: str, rule: Partitions | None) -> list[str]:
    """There are none for an import that is best without sets."""
    if rule is None:
        return []
    ways = {"key": list(rule.key), "sql": rule.sql, "python": rule.function and str(rule.function)}
    by = next(
        (f"{way}: {json.dumps(value, ensure_ascii=False)}" for way, value in ways.items() if value), None
    )
    stated = f"{{count: {rule.count}, by: {{{by}}}}}" if by else rule.count
    return ["imports:", f"  {name}:", f"    partitions: {stated}"]


def plan_lines(plan: PlanDefinition) -> list[str]:
    return ["plans:", f"  {plan.name}:", f"    threads: {plan.threads}"]
