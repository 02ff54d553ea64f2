"""Gathers all that is known of one run, including the timeline of its jobs."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from inlade.errors import DamagedFileError
from inlade.model.results import ImportResult, RunResult, Status
from inlade.plans.jobs import Kind
from inlade.state.logs import LogLine, latest_lines
from inlade.state.schema import plan_runs, runs
from inlade.state.store import PLAN, RunInfo
from inlade.state.undos import undoings
from inlade.web.accounts.audit import Act, acts_on
from inlade.web.services.activity import Activity
from inlade.web.services.changes import change_sets_of
from inlade.web.services.context import ConsoleContext
from inlade.web.services.run_list import RunHead, RunSummary, head_of, summaries
from inlade.web.services.uploads.steps import Upload, upload_of
from inlade.workers.job_store import JobRow, autocommit


@dataclass(frozen=True)
class Span:
    """It waited from `ready_at`, when what it follows had ended, until `started_at`."""

    name: str
    kind: Kind
    imports: list[str]
    status: Status
    worker: str | None
    ready_at: datetime | None
    started_at: datetime | None
    finished_at: datetime | None
    attempts: int = 1
    is_critical: bool = False
    doing: str | None = None
    error: str | None = None


def _spans_of_jobs(rows: Sequence[JobRow], opened_at: datetime, activity: Activity) -> list[Span]:
    rows = [row for row in rows if row.job.kind is not Kind.EVENT or row.error]
    by_name = {row.name: row for row in rows}
    planning = [row for row in rows if row.job.kind is Kind.PLAN]
    sets: dict[str, list[JobRow]] = {}
    for row in rows:
        if row.job.kind is Kind.SET:
            sets.setdefault(row.job.parts[0].name, []).append(row)
    # The time at which a set was queued is not stored, so it waits from the start of its import's first set.
    queued_at = {
        name: min((row.started_at for row in set_rows if row.started_at), default=None)
        for name, set_rows in sets.items()
    }

    def earlier(row: JobRow) -> list[JobRow]:
        if row.job.kind is Kind.PLAN:
            return []
        return [*planning, *(by_name[edge.job] for edge in row.job.after if edge.job in by_name)]

    def ready_at(row: JobRow) -> datetime | None:
        if row.job.kind is Kind.SET:
            return queued_at[row.job.parts[0].name]
        if row.job.kind is Kind.EVENT or (row.status.has_ended and not row.started_at):
            return row.started_at
        if not all(before.status.has_ended for before in earlier(row)):
            return row.started_at
        ready = max([opened_at, *(before.finished_at for before in earlier(row) if before.finished_at)])
        return min(ready, row.started_at or ready)

    def last_of(candidates: Sequence[JobRow]) -> JobRow | None:
        begun = (row for row in candidates if row.started_at)
        return max(begun, key=lambda row: row.finished_at or activity.now, default=None)

    critical: set[str] = set()
    step = last_of([row for row in rows if row.job.kind not in (Kind.SET, Kind.EVENT)])
    while step:
        critical.add(step.name)
        set_rows = [row for part in step.job.parts for row in sets.get(part.name, ())]
        if step.job.kind is Kind.LOAD and (slowest := last_of(set_rows)):
            critical.add(slowest.name)
        step = last_of(earlier(step))
    return [
        Span(
            name=row.job.title,
            kind=row.job.kind,
            imports=list(dict.fromkeys(part.name for part in row.job.parts)),
            status=row.status,
            worker=row.worker if row.started_at else None,
            ready_at=ready_at(row),
            started_at=None if row.status is Status.PENDING else row.started_at,
            finished_at=row.finished_at,
            attempts=bool(row.worker) + row.failures + row.losses,
            is_critical=row.name in critical,
            doing=activity.of_job(row),
            error=row.error,
        )
        for row in rows
    ]


def _spans_of_imports(result: RunResult, about: RunInfo) -> list[Span]:
    """Build the timeline of a run that has no jobs: one process did it, or its jobs are past retention."""
    machine = about.machine and about.machine.partition(":")[0]
    kind = Kind.EXTRACT if about.kind == "ingest" else Kind.LOAD
    spans = []
    for load in result.imports:
        worker = machine if load.started_at else None
        times = load.started_at, load.started_at, load.finished_at
        if not load.part_of:  # all levels load in one step
            spans.append(Span(load.name, kind, [load.name], load.status, worker, *times))
        for part in load.sets:
            times = part.started_at, part.started_at, part.finished_at
            title, names = f"set {part.number} of {load.name}", [load.part_of or load.name]
            spans.append(Span(title, Kind.SET, names, part.status, worker, *times))
    return spans


@dataclass(frozen=True)
class RunRecord(RunHead):
    imports: list[ImportResult]
    changed: list[str]  # once it has ended: the imports whose changes are stored
    context: int  # the first run of its tree
    parent: int | None
    children: list[RunSummary]  # all its descendants
    doing: str | None
    timeline: list[Span]
    as_of: datetime
    undoes: int | None
    undone_by: int | None  # only if that has left no row
    followed_by: int | None  # for the preview of an undo: that undo
    acts: list[Act]  # what people have done to it
    upload: Upload | None
    damage: str | None  # why its changes cannot be read


def record_of(console: ConsoleContext, number: int) -> RunRecord:
    history = console.history
    result, about = history.run(number), history.run_info(number)
    details = next(iter(history.details(number)), {})
    context, parent, doing, now = number, None, None, datetime.now(UTC)
    timeline: list[Span] = []
    if about.kind == PLAN:
        with autocommit(history) as store:
            activity = Activity(store, history.locks)
            place = sa.select(plan_runs.c.context, plan_runs.c.parent).where(plan_runs.c.run == number)
            context, parent = store.connection.execute(place).one()
            timeline = _spans_of_jobs(store.jobs_of(number), about.started_at, activity)
        doing, now = activity.of_run(number), activity.now
    timeline = timeline or _spans_of_imports(result, about)
    try:
        stored, damage = change_sets_of(console.run_files, number) if result.status.has_ended else [], None
    except DamagedFileError as error:
        stored, damage = [], str(error)
    below = [run.run for run in result.tree][1:]
    undoing, later = undoings(history, [number]).get(number), []
    if result.dry_run and about.kind == "undo":
        later = history.runs(1, runs.c.name == result.name, runs.c.number > number, ~runs.c.dry_run)
    with history.connect() as connection:
        acts = acts_on(connection, number)
    return RunRecord(
        **vars(head_of(result, about, undoing)),
        imports=list(result.imports),
        changed=list(dict.fromkeys(changes.subject.name for changes in stored if changes.parts)),
        context=context,
        parent=parent,
        children=summaries(history, len(below), runs.c.number.in_(below))[::-1] if below else [],
        doing=doing,
        timeline=timeline,
        as_of=now,
        undoes=details.get("undoes"),
        undone_by=undoing.run if undoing and not undoing.left else None,
        followed_by=later[0].run if later else None,
        acts=acts,
        upload=upload_of(console, result, details),
        damage=damage,
    )


def log_of(console: ConsoleContext, number: int, before: int | None, limit: int) -> list[LogLine]:
    console.history.run_info(number)
    with console.history.connect() as connection:
        return latest_lines(connection, number, before, limit)
