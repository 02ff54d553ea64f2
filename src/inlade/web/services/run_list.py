"""Lists runs for the pages and the API."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from inlade.model.results import ImportSummary, RunResult, Status, summary_of
from inlade.project.definitions import ProjectFile
from inlade.state.schema import imports, runs
from inlade.state.store import History, RunInfo, has_alias
from inlade.state.undos import Undoing, undoings
from inlade.web.services.context import ConsoleContext

IS_A_LOAD = ~runs.c.dry_run & runs.c.kind.in_(["plan", "run"])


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
    undoing: Undoing | None


@dataclass(frozen=True)
class RunSummary(RunHead):
    imports: list[ImportSummary]


def is_own_run(project: ProjectFile) -> sa.ColumnElement[bool]:
    """Build the SQL condition that a run used its plan's usual alias, which for most plans is none."""
    aliased = {name: aliases for name in project.duties if (aliases := project.own_aliases(name)) != {None}}
    return sa.or_(
        runs.c.name.not_in(aliased) & has_alias(None),
        *((runs.c.name == name) & has_alias(*aliases) for name, aliases in aliased.items()),
    )


def head_of(result: RunResult, about: RunInfo, undoing: Undoing | None) -> RunHead:
    return RunHead(
        run=result.run,
        name=result.name,
        kind=about.kind,
        status=result.status,
        dry_run=result.dry_run,
        **vars(result.start),
        started_at=about.started_at,
        finished_at=about.finished_at,
        error=result.error,
        undoing=undoing,
    )


def summaries(history: History, limit: int, *conditions: sa.ColumnElement[bool]) -> list[RunSummary]:
    """Return the runs that meet the conditions, newest first."""
    results = history.runs(limit, *conditions)
    abouts = history.run_infos(runs.c.number.in_([result.run for result in results]))
    undone = undoings(history, abouts.keys())
    heads = (head_of(result, abouts[result.run], undone.get(result.run)) for result in results)
    return [
        RunSummary(**vars(head), imports=list(map(summary_of, result.imports)))
        for head, result in zip(heads, results, strict=True)
    ]


def list_runs(
    console: ConsoleContext,
    limit: int,
    before: int | None = None,
    name: str | None = None,
    status: Status | None = None,
) -> list[RunSummary]:
    history, conditions = console.history, [runs.c.number < before] if before else []
    if name in console.project.runnable:  # whichever plan it has run in
        conditions.append(runs.c.number.in_(sa.select(imports.c.run).where(imports.c.name == name)))
    elif name:
        conditions.append(runs.c.name == name)
    if status is None:
        return summaries(history, limit, *conditions)
    # A run that is recorded as running may be waiting, or its process may have died.
    unsettled = history.runs(None, runs.c.status == Status.RUNNING, *conditions)
    matches = summaries(
        history, limit, runs.c.number.in_([run.run for run in unsettled if run.status is status])
    )
    if status is not Status.RUNNING:
        matches += summaries(history, limit, runs.c.status == status, *conditions)
    by_number = {summary.run: summary for summary in matches}  # a run may have ended between the two queries
    return [by_number[number] for number in sorted(by_number, reverse=True)[:limit]]
