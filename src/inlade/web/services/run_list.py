"""Lists of runs."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from inlade.model.results import ImportSummary, RunResult, Status, summary_of
from inlade.project.definitions import ProjectFile
from inlade.state.schema import runs
from inlade.state.store import About, History, is_under


@dataclass(frozen=True)
class RunHead:
    run: int
    name: str
    kind: str
    status: Status
    dry_run: bool
    trigger: str
    started_by: str | None
    run_as: str | None
    due_at: datetime | None
    alias: str | None
    started_at: datetime
    finished_at: datetime | None
    error: str | None


@dataclass(frozen=True)
class RunSummary(RunHead):
    imports: list[ImportSummary]


def is_own_run(project: ProjectFile) -> sa.ColumnElement[bool]:
    """The condition that a run is under its plan's own alias, which for most is none."""
    own = {name: aliases for name in project.duties if (aliases := project.own_aliases(name)) != {None}}
    return sa.or_(
        runs.c.name.not_in(own) & is_under(None),
        *((runs.c.name == name) & is_under(*aliases) for name, aliases in own.items()),
    )


def head_of(result: RunResult, about: About) -> RunHead:
    return RunHead(
        result.run,
        result.name,
        about.kind,
        result.status,
        result.dry_run,
        **vars(result.start),
        started_at=about.started_at,
        finished_at=about.finished_at,
        error=result.error,
    )


def summaries(history: History, limit: int, *conditions: sa.ColumnElement[bool]) -> list[RunSummary]:
    """The newest first."""
    results = history.runs(limit, *conditions)
    abouts = history.abouts(runs.c.number.in_([each.run for each in results]))
    return [
        RunSummary(**vars(head_of(each, abouts[each.run])), imports=list(map(summary_of, each.imports)))
        for each in results
    ]


def list_runs(
    history: History,
    limit: int,
    before: int | None = None,
    name: str | None = None,
    status: Status | None = None,
) -> list[RunSummary]:
    conditions = [runs.c.number < before] if before else []
    conditions += [runs.c.name == name] if name else []
    if status is None:
        return summaries(history, limit, *conditions)
    # One that is recorded as running may be waiting, or its process may have died.
    unsettled = history.runs(None, runs.c.status == Status.RUNNING, *conditions)
    found = summaries(history, limit, runs.c.number.in_([e.run for e in unsettled if e.status is status]))
    if status is not Status.RUNNING:
        found += summaries(history, limit, runs.c.status == status, *conditions)
    once = {each.run: each for each in found}  # one may have ended between the two
    return [once[number] for number in sorted(once, reverse=True)[:limit]]
