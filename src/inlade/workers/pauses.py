"""Stores which plans' schedules are paused. A paused plan that is renamed stays paused."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

import sqlalchemy as sa

from inlade.model.plans import SOURCE_PREFIX, Occasion
from inlade.model.schedule_times import EPOCH
from inlade.project.definitions import ProjectFile
from inlade.state.schema import imports, pauses, runs, ticks
from inlade.workers.job_store import JobStore
from inlade.workers.notices.alerts import post

_ALL = "*"


@dataclass(frozen=True)
class Pause:
    is_paused: bool = False
    since: datetime = EPOCH
    changed_by: str | None = None
    renamed_from: str | None = None  # the plan that this one has its pause from


class Pauses:
    def __init__(self, store: JobStore) -> None:
        self._store = store
        self._rows = {plan: Pause(*rest) for plan, *rest in store.connection.execute(sa.select(pauses))}

    def __contains__(self, plan: str) -> bool:
        """Whether the plan has ever been paused by name."""
        return plan in self._rows

    @property
    def paused(self) -> set[str]:
        """The plans that are paused by name."""
        return {plan for plan, pause in self._rows.items() if pause.is_paused} - {_ALL}

    @property
    def inherited(self) -> dict[str, str]:
        return {plan: pause.renamed_from for plan, pause in self._rows.items() if pause.renamed_from}

    def of(self, plan: str) -> Pause:
        return self._rows.get(plan) or self._rows.get(_ALL) or Pause()

    def set(self, plan: str | None, is_paused: bool, by: str | None) -> None:
        """Without a plan, pause or resume all plans, including those that are added later."""
        for name in [plan] if plan else {_ALL, *self._rows}:
            if (earlier := self.of(name)).is_paused != is_paused:
                self._save(name, Pause(is_paused, self._store.now, by))
                if earlier.renamed_from:
                    self.set(earlier.renamed_from, is_paused, by)

    def inherit(self, plan: str, former: str) -> None:
        """The former name stays paused too, for the workers that have yet to take up the edit."""
        self._save(plan, replace(self.of(former), renamed_from=former))

    def _save(self, plan: str, pause: Pause) -> None:
        self._store.connection.execute(pauses.delete().where(pauses.c.plan == plan))
        self._store.connection.execute(pauses.insert().values(plan=plan, **vars(pause)))
        self._rows[plan] = pause


def carry_pauses_over(store: JobStore, project: ProjectFile) -> None:
    pauses = Pauses(store)
    for plan, former in _renamed(store, project, pauses).items():
        pauses.inherit(plan, former)
        text = _inherited(plan, former)
        post(store, project.audience(Occasion.TROUBLE, plan), Occasion.TROUBLE, plan, text)


def pause_warnings(store: JobStore, project: ProjectFile) -> Iterator[tuple[str | None, str]]:
    """Yield each warning with the plan that it is about, or with None if the project lacks that plan."""
    if project.problems:  # a broken plan only seems to have left
        return
    pauses = Pauses(store)
    renamed = pauses.inherited | _renamed(store, project, pauses)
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


def _renamed(store: JobStore, project: ProjectFile, pauses: Pauses) -> dict[str, str]:
    """Map each new plan to the paused plan that has left the project and resembles it."""
    if project.problems:
        return {}
    return {
        plan: former
        for former in sorted(pauses.paused - project.duties.keys() - set(pauses.inherited.values()))
        for plan, duty in project.duties.items()
        if duty.schedules
        and not pauses.of(plan).is_paused
        and _is_new(store, project, pauses, plan)
        and _may_be_renamed(store, project, plan, former)
    }


def _is_new(store: JobStore, project: ProjectFile, pauses: Pauses, plan: str) -> bool:
    keys = [schedule.key for schedule in project.duties[plan].schedules]
    is_timed = sa.exists().where(ticks.c.schedule.in_(keys))
    has_fired = sa.exists().where(runs.c.name == plan, runs.c.trigger.in_(["schedule", "parent", "file"]))
    return plan not in pauses and not store.connection.scalar(sa.select(is_timed | has_fired))


def _may_be_renamed(store: JobStore, project: ProjectFile, plan: str, former: str) -> bool:
    """True unless the former plan's imports are known, still exist, and are none of this plan's."""
    if plan.startswith(SOURCE_PREFIX) or former.startswith(SOURCE_PREFIX):
        return plan.startswith(SOURCE_PREFIX) and former.startswith(SOURCE_PREFIX)
    last_run = sa.select(sa.func.max(imports.c.run)).join(runs).where(runs.c.name == former).correlate(None)
    names = sa.select(imports.c.name).where(imports.c.run == last_run.scalar_subquery())
    known = project.runnable.keys() & set(store.connection.scalars(names))
    return not known or not known.isdisjoint(project.plans[plan].names)
