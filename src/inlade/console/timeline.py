"""When each job of a run waited and worked, and which of them decided how long the run took."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from inlade.console.activity import Activity
from inlade.engine.board import JobRow
from inlade.history.store import About
from inlade.model.results import RunResult, Status
from inlade.plans.jobs import Kind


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


def spans_of_jobs(rows: Sequence[JobRow], opened_at: datetime, activity: Activity) -> list[Span]:
    rows = [row for row in rows if row.job.kind is not Kind.EVENT or row.error]
    by_name = {row.name: row for row in rows}
    sets: dict[str, list[JobRow]] = {}
    for row in (each for each in rows if each.job.kind is Kind.SET):
        sets.setdefault(row.job.parts[0].name, []).append(row)
    # It is not stored when a set was dealt, so it counts as waiting once another of its import has begun.
    dealt_at = {
        name: min((e.started_at for e in own if e.started_at), default=None) for name, own in sets.items()
    }

    def earlier(row: JobRow) -> list[JobRow]:
        planning = [by_name[Kind.PLAN]] if row.job.kind is not Kind.PLAN and Kind.PLAN in by_name else []
        return [*planning, *(by_name[edge.job] for edge in row.job.after if edge.job in by_name)]

    def ready_at(row: JobRow) -> datetime | None:
        if row.job.kind is Kind.SET:
            return dealt_at[row.job.parts[0].name]
        if row.job.kind is Kind.EVENT or (row.status.has_ended and not row.started_at):
            return row.started_at
        if not all(each.status.has_ended for each in earlier(row)):
            return row.started_at
        ready = max([opened_at, *(each.finished_at for each in earlier(row) if each.finished_at)])
        return min(ready, row.started_at or ready)

    def last_of(some: Sequence[JobRow]) -> JobRow | None:
        begun = (each for each in some if each.started_at)
        return max(begun, key=lambda each: each.finished_at or activity.now, default=None)

    critical: set[str] = set()
    step = last_of([row for row in rows if row.job.kind not in (Kind.SET, Kind.EVENT)])
    while step:
        critical.add(step.name)
        own = [each for part in step.job.parts for each in sets.get(part.name, ())]
        if step.job.kind is Kind.LOAD and (slowest := last_of(own)):
            critical.add(slowest.name)
        step = last_of(earlier(step))
    return [
        Span(
            row.name.rpartition(" (")[0] if row.job.kind is Kind.SET else row.name,
            row.job.kind,
            list(dict.fromkeys(part.name for part in row.job.parts)),
            row.status,
            row.worker if row.started_at else None,
            ready_at(row),
            None if row.status is Status.PENDING else row.started_at,
            row.finished_at,
            bool(row.worker) + row.failures + row.losses,
            row.name in critical,
            activity.of_job(row),
            row.error,
        )
        for row in rows
    ]


def spans_of_imports(result: RunResult, about: About) -> list[Span]:
    """For a run that one process does, or whose jobs are past retention."""
    machine = about.machine and about.machine.partition(":")[0]
    kind = Kind.EXTRACT if about.kind == "ingest" else Kind.LOAD
    spans = []
    for each in result.imports:
        worker = machine if each.started_at else None
        times = each.started_at, each.started_at, each.finished_at
        spans.append(Span(each.name, kind, [each.name], each.status, worker, *times))
        for own in each.sets:
            times = own.started_at, own.started_at, own.finished_at
            spans.append(
                Span(f"set {own.number} of {each.name}", Kind.SET, [each.name], own.status, worker, *times)
            )
    return spans
