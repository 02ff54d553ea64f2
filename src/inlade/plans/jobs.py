"""Defines the jobs of a run, and what becomes of an import's result when a job does not finish."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from enum import StrEnum

from inlade.model.frozen import frozen
from inlade.model.results import Event, ImportResult, ResultOfTables, Status
from inlade.model.sources import Load
from inlade.model.tables import TableName


class Kind(StrEnum):
    PLAN = "plan"  # works out the other jobs
    WHEN = "when"
    BEFORE = "before"
    EXTRACT = "extract"
    LOAD = "load"
    SET = "set"
    PRUNE = "prune"
    POST_LOAD = "post-load"
    GATE = "gate"  # does nothing, and is blocked unless its group has succeeded
    AFTER = "after"
    EVENT = "event"


@frozen
class Edge:
    job: str
    reason: str
    blocks: bool = True  # false if the later job runs however the earlier has ended


@frozen
class Limit:
    """A share of something that only so many jobs may use at once, in all runs together."""

    name: str
    limit: int
    units: int = 1


@frozen
class Part:
    """The share of one import that a job does."""

    name: str
    load: Load | None = None
    table: TableName | None = None  # for post-load work, as the database spells it
    without: tuple[str, ...] = ()  # in a first pass: the columns that it leaves out
    is_second_pass: bool = False
    later: tuple[TableName, ...] = ()  # pruning waits for the imports of these tables
    is_pruned_apart: bool = False  # pruning is a job of its own
    fault: str | None = None
    may_repeat: bool = False  # loading it again makes no duplicates
    reads: tuple[str, ...] = ()  # the imports whose tables or files are its feed
    children: tuple[tuple[str, TableName], ...] = ()  # of documents: each level below the top, by name

    @property
    def is_last(self) -> bool:
        return not self.without and not self.is_pruned_apart


@frozen
class Job:
    name: str
    kind: Kind
    group: str | None = None
    parts: tuple[Part, ...] = ()  # in a load, all are one transaction
    after: tuple[Edge, ...] = ()
    feeds: tuple[str, ...] = ()  # those that it extracts or, in a load, takes from the lake as they are
    is_of_files: bool = False
    connections: tuple[str, ...] = ()
    holds: tuple[Limit, ...] = ()
    seconds: float = 0  # the expected duration
    remaining: float = 0  # the expected duration of the longest path from its start
    event: Event | None = None
    set_number: int | None = None

    @property
    def title(self) -> str:
        """What people are shown. The name of a set also has a digest of its rows."""
        return self.name if self.set_number is None else f"set {self.set_number} of {self.parts[0].name}"

    @property
    def writes_rows(self) -> bool:
        return self.kind in (Kind.LOAD, Kind.PRUNE)

    def blocker(self, statuses: Mapping[str, Status]) -> str | None:
        return next((edge.job for edge in self.after if edge.blocks and statuses[edge.job].is_loss), None)

    def is_due(self, statuses: Mapping[str, Status]) -> bool:
        return all(statuses[edge.job].has_ended for edge in self.after)


PLANNING = Job("plan", Kind.PLAN)


def blocked_by(job: Job) -> str:
    if job.kind is Kind.LOAD:
        return f"Not loaded, as {job.parts[0].name} was not."
    if job.kind is Kind.GATE:
        return f"Not loaded, as group {job.group} did not succeed."
    return f"Not loaded, as the job `{job.name}` did not succeed."


def result_after_failure(result: ImportResult, job: Job, status: Status, error: str | None) -> ImportResult:
    """Return an import's result after its job ended without recording one."""
    top = result
    if isinstance(result, ResultOfTables) and result.has_children:
        top = result.tables[0]  # its children have pruned with the load
        result = replace(result, tables=tuple(map(_with_sets_cancelled, result.tables)))
    if job.kind is Kind.PRUNE and result.status in (Status.SUCCEEDED, Status.PARTIAL) and not top.pruned:
        return replace(
            result, status=status, error=f"The rows were loaded, but none was pruned. {error or ''}".strip()
        )
    if result.status.has_ended:
        return result
    if result.inserted and any(part.is_second_pass for part in job.parts):
        error = (
            f"{error or ''} Its first pass has inserted rows, which stay without their references.".strip()
        )
    finished_at = result.started_at and datetime.now(UTC)
    return replace(_with_sets_cancelled(result), status=status, error=error, finished_at=finished_at)


def _with_sets_cancelled(result: ImportResult) -> ImportResult:
    sets = tuple(
        import_set if import_set.status.has_ended else replace(import_set, status=Status.CANCELLED)
        for import_set in result.sets
    )
    return replace(result, sets=sets)
