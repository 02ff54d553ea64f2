"""A paused plan that has been renamed stays paused."""

from collections.abc import Iterator

import sqlalchemy as sa

from inlade.engine.alerts import post
from inlade.engine.board import Board
from inlade.engine.pauses import Pauses
from inlade.history.schema import imports, runs, ticks
from inlade.model.schedules import SOURCE_PREFIX, Occasion
from inlade.project.definitions import ProjectFile


def carry_pauses_over(board: Board, project: ProjectFile) -> None:
    pauses = Pauses(board)
    for plan, former in _renamed(board, project, pauses).items():
        pauses.inherit(plan, former)
        text = _inherited(plan, former)
        post(board, project.audience(Occasion.TROUBLE, plan), Occasion.TROUBLE, plan, text)


def pause_warnings(board: Board, project: ProjectFile) -> Iterator[tuple[str | None, str]]:
    """Each comes with the plan that it is about, if the project has that."""
    if project.problems:  # a broken plan only seems to have left
        return
    pauses = Pauses(board)
    renamed = pauses.inherited | _renamed(board, project, pauses)
    for plan in sorted(renamed.keys() & project.duties.keys()):
        yield plan, _inherited(plan, renamed[plan])
    for plan in sorted(pauses.paused - project.duties.keys() - set(renamed.values())):
        advice = f"If it was renamed, pause the new name. `inlade schedules resume {plan}` ends its pause."
        yield None, f"{plan} is paused, and is no longer in the project. {advice}"


def _inherited(plan: str, former: str) -> str:
    return (
        f"{plan} is paused, as it may be the paused {former} under a new name. "
        f"`inlade schedules resume {plan}` lets it fire."
    )


def _renamed(board: Board, project: ProjectFile, pauses: Pauses) -> dict[str, str]:
    """Each plan that is new, with the paused one that has left the project and is like it."""
    if project.problems:
        return {}
    return {
        plan: former
        for former in sorted(pauses.paused - project.duties.keys() - set(pauses.inherited.values()))
        for plan, duty in project.duties.items()
        if duty.schedules
        and not pauses.of(plan).is_paused
        and _is_new(board, project, pauses, plan)
        and _is_like(board, project, plan, former)
    }


def _is_new(board: Board, project: ProjectFile, pauses: Pauses, plan: str) -> bool:
    keys = [schedule.key for schedule in project.duties[plan].schedules]
    is_timed = sa.exists().where(ticks.c.schedule.in_(keys))
    has_fired = sa.exists().where(runs.c.name == plan, runs.c.trigger.in_(["schedule", "parent", "file"]))
    return plan not in pauses and not board.connection.scalar(sa.select(is_timed | has_fired))


def _is_like(board: Board, project: ProjectFile, plan: str, former: str) -> bool:
    """Any plan may be, unless the former's imports are known, are still there, and are not this one's."""
    if plan.startswith(SOURCE_PREFIX) or former.startswith(SOURCE_PREFIX):
        return plan.startswith(SOURCE_PREFIX) and former.startswith(SOURCE_PREFIX)
    last_run = sa.select(sa.func.max(imports.c.run)).join(runs).where(runs.c.name == former).correlate(None)
    names = sa.select(imports.c.name).where(imports.c.run == last_run.scalar_subquery())
    known = project.runnable.keys() & set(board.connection.scalars(names))
    return not known or not known.isdisjoint(project.plans[plan].names)
