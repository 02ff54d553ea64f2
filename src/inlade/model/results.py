"""What a run reports."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields, is_dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Self

from inlade.errors import InladeError
from inlade.model.guards import Trip

OUTCOMES = ("inserted", "updated", "deleted", "unchanged", "superseded", "skipped", "rejected")
COUNTS = ("read", *OUTCOMES, "pruned")

HELD_BACK = "Nothing was pruned, as "  # starts a warning


class Status(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    PARTIAL = "partial"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"
    BLOCKED = "blocked"

    @property
    def has_ended(self) -> bool:
        return self not in (Status.PENDING, Status.RUNNING)

    @property
    def is_loss(self) -> bool:
        return self in (Status.FAILED, Status.CANCELLED, Status.BLOCKED)


def overall(statuses: Iterable[Status]) -> Status:
    """The status of a whole that has ended, from those of its parts."""
    found = {each if each.has_ended and each is not Status.BLOCKED else Status.FAILED for each in statuses}
    worst_first = (Status.CANCELLED, Status.FAILED, Status.PARTIAL)
    return next((each for each in worst_first if each in found), Status.SUCCEEDED)


@dataclass(frozen=True)
class RejectReason:
    """The rejects that share a column and a reason, with the first of them as an example."""

    column: str | None
    reason: str
    count: int
    file: str | None
    line: int | None
    value: str | None


@dataclass(frozen=True)
class Change:
    """One row of a change set, with its values as text."""

    action: str  # insert, update or delete
    key: dict[str, str | None]
    before: dict[str, str | None]  # for an update, both hold only the columns that changed
    after: dict[str, str | None]
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class SetResult:
    number: int  # from 1
    rows: int
    status: Status
    worker: str | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None


@dataclass(frozen=True)
class Event:
    """The end of a set, an import, a group or a run."""

    kind: str
    name: str
    status: Status
    at: datetime


@dataclass(frozen=True)
class ImportSummary:
    name: str
    table: str
    status: Status
    read: int = 0
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    unchanged: int = 0
    superseded: int = 0
    skipped: int = 0
    rejected: int = 0
    pruned: int = 0
    rejects_file: str | None = None
    error: str | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    guard: str | None = None  # that stopped it
    open_rejects: int | None = None  # of an incremental import that has loaded, from this run and earlier

    @property
    def written(self) -> int:
        """How many rows of the table it inserted, updated, deleted or pruned."""
        return self.inserted + self.updated + self.deleted + self.pruned


@dataclass(frozen=True)
class ImportResult(ImportSummary):
    warnings: tuple[str, ...] = ()
    reject_reasons: tuple[RejectReason, ...] = ()  # the commonest first
    changes: tuple[Change, ...] = ()  # a sample
    timings: dict[str, float] = field(default_factory=dict)  # seconds for each step
    sets: tuple[SetResult, ...] = ()
    trips: tuple[Trip, ...] = ()  # those that stopped it, and those that were accepted
    news_at: datetime | None = None  # when its feed last had anything new

    def to_dict(self, details: bool = False) -> dict[str, Any]:
        """The result as `--json` prints it; with `details`, as `inlade show --json` does."""
        return json_fields(self if details else summary_of(self))

    def spelt(self, spell: Callable[[str], str]) -> Self:
        """With its messages as the plain text that its reader gets."""
        return replace(
            self, error=self.error and spell(self.error), warnings=tuple(map(spell, self.warnings))
        )


@dataclass(frozen=True)
class ResultOfTables(ImportResult):
    """The totals of ImpEx that writes several tables. They commit together, so they are one record."""

    tables: tuple[ImportResult, ...] = field(kw_only=True)

    def spelt(self, spell: Callable[[str], str]) -> Self:
        return replace(super().spelt(spell), tables=tuple(part.spelt(spell) for part in self.tables))


def by_table(results: Iterable[ImportResult]) -> tuple[ImportResult, ...]:
    """The results as a run reports them."""
    return tuple(
        part
        for result in results
        for part in (_split(result) if isinstance(result, ResultOfTables) else [result])
    )


def _split(whole: ResultOfTables) -> Iterator[ImportResult]:
    """What concerns all tables, such as an error, is told once, with the first."""
    has_loaded = whole.status in (Status.SUCCEEDED, Status.PARTIAL)
    of_tables = {warning for part in whole.tables for warning in part.warnings}
    for position, part in enumerate(whole.tables):
        result = replace(
            part,
            status=part.status if has_loaded else whole.status,
            started_at=whole.started_at,
            finished_at=whole.finished_at,
            guard=whole.guard,
        )
        if position == 0:
            warnings = (*part.warnings, *(warning for warning in whole.warnings if warning not in of_tables))
            result = replace(
                result, error=whole.error, warnings=warnings, timings=whole.timings, trips=whole.trips
            )
        yield result


def summary_of(result: ImportResult) -> ImportSummary:
    return ImportSummary(*(getattr(result, each.name) for each in fields(ImportSummary)))


@dataclass(frozen=True)
class Start:
    """Who or what started a run, and under which identity and alias."""

    trigger: str = "manual"  # or schedule, parent, file, console or api
    started_by: str | None = None
    run_as: str | None = None
    due_at: datetime | None = None
    alias: str | None = None


@dataclass(frozen=True)
class RunResult:
    run: int
    status: Status
    dry_run: bool
    imports: tuple[ImportResult, ...]
    name: str = field(default="", compare=False)
    error: str | None = None  # of the run itself, such as that of a plan's hook; or why it was skipped
    children: "tuple[RunResult, ...]" = ()  # the runs of the plans that follow this one
    start: Start = field(default_factory=Start, compare=False)

    @property
    def tree(self) -> "Iterator[RunResult]":
        yield self
        for child in self.children:
            yield from child.tree

    def to_dict(self, details: bool = False) -> dict[str, Any]:
        children = [child.to_dict(details) for child in self.children]
        return {
            "run": self.run,
            "name": self.name,
            "status": self.status,
            "dry_run": self.dry_run,
            **json_fields(self.start),
            "imports": [result.to_dict(details) for result in self.imports],
            **({"error": self.error} if self.error else {}),
            **({"children": children} if children else {}),
        }

    def raise_for_status(self) -> None:
        """Raise `InladeError` if the run, or that of a child plan, failed or was cancelled."""
        for run in self.tree:
            if run.status in (Status.FAILED, Status.CANCELLED):
                errors = [run.error, *(f"{each.name}: {each.error}" for each in run.imports if each.error)]
                raise InladeError("\n".join([f"Run {run.run} {run.status}.", *filter(None, errors)]))


@dataclass(frozen=True)
class Progress:
    """How far one import has come with one step."""

    name: str
    step: str  # reading, mapping, comparing or writing
    done: int
    total: int | None


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, passed on once the run has been rolled back and recorded."""

    def __init__(self, result: RunResult) -> None:
        super().__init__()
        self.result = result


def json_fields(value: Any) -> dict[str, Any]:
    """Of a dataclass, with times as `--json` prints them. `asdict` copies each value, which is slow."""
    return {each.name: _json_value(getattr(value, each.name)) for each in fields(value)}


def _json_value(value: Any) -> Any:
    if isinstance(value, datetime):
        return json_time(value)
    if isinstance(value, list | tuple):
        return [_json_value(each) for each in value]
    if isinstance(value, dict):
        return {key: _json_value(each) for key, each in value.items()}
    return json_fields(value) if is_dataclass(value) else value


def json_time(moment: datetime | None) -> str | None:
    if moment is None:
        return None
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
