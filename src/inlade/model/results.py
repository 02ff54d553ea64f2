"""Defines the results that a run, an export, `inlade rejects` and `inlade verify` report."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import field, fields, is_dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Self

from inlade.errors import InladeError
from inlade.model import documents
from inlade.model.frozen import frozen
from inlade.model.guards import Trip
from inlade.model.names import without_id_suffix

OUTCOMES = ("inserted", "updated", "deleted", "unchanged", "superseded", "skipped", "rejected")
COUNTS = ("read", *OUTCOMES, "pruned")
_ALWAYS_SHOWN = ("read", "inserted", "updated", "unchanged", "rejected")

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


def overall_status(statuses: Iterable[Status]) -> Status:
    """Combine the statuses of the parts of something that has ended. The worst one wins."""
    unfinished = (Status.PENDING, Status.RUNNING, Status.BLOCKED)
    present = {Status.FAILED if status in unfinished else status for status in statuses}
    worst_first = (Status.CANCELLED, Status.FAILED, Status.PARTIAL)
    return next((status for status in worst_first if status in present), Status.SUCCEEDED)


@frozen
class RejectReason:
    """The rejects that share a column and a reason, with the first of them as an example."""

    column: str | None
    reason: str
    count: int
    file: str | None
    line: int | None
    value: str | None

    @property
    def is_fault(self) -> bool:
        """False for the rows that only share a document with a faulty one."""
        return self.reason not in (documents.HELD_BACK, documents.NOT_REJECTED)


@frozen
class RejectedDocuments:
    """What a rejects file of documents holds. One of its rows may serve several levels."""

    count: int
    rows: int
    reasons: tuple[RejectReason, ...]  # of its rows, the faults first
    group_by: tuple[str, ...] = ()  # the headers that tell a row's document, if `_record` does not


@frozen
class Change:
    """One row of a change set, with its values as text."""

    action: str  # insert, update or delete
    key: dict[str, str | None]
    before: dict[str, str | None]  # for an update, both hold only the columns that changed
    after: dict[str, str | None]
    file: str | None = None
    line: int | None = None
    # For each foreign key among them: the business code of each id that has one.
    codes: dict[str, dict[str, str]] = field(default_factory=dict, compare=False)

    def in_codes(self) -> Self:
        """Return the change as people know it: `warehouse=BER` for `warehouse_id=3`."""
        names = {*self.key, *self.before, *self.after}
        labels = {name: label for name in self.codes if (label := without_id_suffix(name)) not in names}

        def coded(values: dict[str, str | None]) -> dict[str, str | None]:
            return {labels.get(name, name): self._code_of(name, value) for name, value in values.items()}

        return replace(
            self, key=coded(self.key), before=coded(self.before), after=coded(self.after), codes={}
        )

    def _code_of(self, name: str, value: str | None) -> str | None:
        if name not in self.codes or value is None or value.startswith("("):  # such as (new)
            return value
        return self.codes[name].get(value, f"(id {value})")


@frozen
class SetResult:
    number: int  # from 1
    rows: int
    status: Status
    worker: str | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None


@frozen
class Event:
    """The end of a set, an import, a group or a run."""

    kind: str
    name: str
    status: Status
    at: datetime


@frozen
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
    guard: str | None = None  # the guard that stopped it
    open_rejects: int | None = None  # of an incremental import that has loaded, from this run and earlier

    @property
    def written(self) -> int:
        """How many rows of the table it inserted, updated, deleted or pruned."""
        return self.inserted + self.updated + self.deleted + self.pruned


@frozen
class ImportResult(ImportSummary):
    warnings: tuple[str, ...] = ()
    reject_reasons: tuple[RejectReason, ...] = ()  # the commonest first
    changes: tuple[Change, ...] = ()  # a sample
    timings: dict[str, float] = field(default_factory=dict)  # seconds for each step
    sets: tuple[SetResult, ...] = ()
    trips: tuple[Trip, ...] = ()  # those that stopped it, and those that were accepted
    news_at: datetime | None = None  # when its feed last had anything new
    part_of: str | None = None  # for a child: the top-level import of its documents
    rejected_documents: RejectedDocuments | None = None  # for that import

    def to_dict(self, details: bool = False) -> dict[str, Any]:
        """The result as `--json` prints it; with `details`, as `inlade show --json` does."""
        return json_fields(self if details else summary_of(self))

    def spelt(self, spell: Callable[[str], str]) -> Self:
        """Return a copy whose error and warnings are plain text, as `spell` words them."""
        return replace(
            self, error=self.error and spell(self.error), warnings=tuple(map(spell, self.warnings))
        )


@frozen
class ResultOfTables(ImportResult):
    """The totals of ImpEx or documents in several tables. They commit together, so they are one record."""

    tables: tuple[ImportResult, ...] = field(kw_only=True)
    has_children: bool = field(default=False, kw_only=True)  # the first of `tables` is the others' ancestor

    def spelt(self, spell: Callable[[str], str]) -> Self:
        return replace(super().spelt(spell), tables=tuple(part.spelt(spell) for part in self.tables))


def by_table(results: Iterable[ImportResult]) -> tuple[ImportResult, ...]:
    """Split each result of several tables into one for each, which is how a run reports them."""
    return tuple(
        part
        for result in results
        for part in (_split(result) if isinstance(result, ResultOfTables) else [result])
    )


def _split(whole: ResultOfTables) -> Iterator[ImportResult]:
    """What concerns all tables, such as an error, is reported once, with the first table."""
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
        elif whole.has_children:
            result = replace(result, part_of=whole.name, error=None, trips=())
        yield result


def with_their_children(imports: Iterable[ImportResult]) -> list[list[ImportResult]]:
    """Group the results of a run: each top-level import is followed by its descendants, if it has any."""
    groups: list[list[ImportResult]] = []
    for result in imports:
        if result.part_of and groups:
            groups[-1].append(result)
        else:
            groups.append([result])
    return groups


def reasons_of_levels(levels: Iterable[ImportResult]) -> list[tuple[str, RejectReason]]:
    """Return each reason with the name of its level: the commonest faults first, then the rows held back."""
    reasons = ((level.name, reason) for level in levels for reason in level.reject_reasons)
    return sorted(reasons, key=lambda pair: (0, -pair[1].count) if pair[1].is_fault else (1, 0))


def counts_to_show(imports: Iterable[ImportSummary]) -> list[str]:
    """Name the columns of a table of counts: the usual ones, and any other that is not zero throughout."""
    used = {name for result in imports for name in COUNTS if getattr(result, name)}
    return [name for name in COUNTS if name in _ALWAYS_SHOWN or name in used]


def summary_of(result: ImportResult) -> ImportSummary:
    return ImportSummary(*(getattr(result, member.name) for member in fields(ImportSummary)))


@frozen
class Start:
    """Who or what started a run, and under which identity and alias."""

    trigger: str = "manual"  # or schedule, parent, file, console or api
    started_by: str | None = None
    run_as: str | None = None
    due_at: datetime | None = None
    alias: str | None = None


@frozen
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
                errors = [f"{result.name}: {result.error}" for result in run.imports if result.error]
                lines = [f"Run {run.run} {run.status}.", run.error, *errors]
                raise InladeError("\n".join(filter(None, lines)))


@frozen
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
    """Convert a dataclass to what `--json` prints. `asdict` would copy each value, which is slow."""
    return {member.name: _json_value(getattr(value, member.name)) for member in fields(value)}


def _json_value(value: Any) -> Any:
    if isinstance(value, datetime):
        return json_time(value)
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value]
    if isinstance(value, dict):
        return {key: _json_value(item) for key, item in value.items()}
    return json_fields(value) if is_dataclass(value) else value


def json_time(timestamp: datetime | None) -> str | None:
    if timestamp is None:
        return None
    return timestamp.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@frozen
class OpenReject:
    id: str
    run: int  # the run that first rejected it; 0 if that is unknown
    waits: bool  # its parent is missing, so each run tries it again
    file: str
    line: int | None
    column: str | None
    reason: str  # with the value
    cells: dict[str, str]  # as they were sent


@frozen
class OpenRejectPage:
    name: str
    open: int  # on all pages
    last_run: int  # the latest run that added to them
    rejects: list[OpenReject]  # the oldest first


@frozen
class ExportResult:
    table: str
    file: str
    rows: int
    columns: tuple[str, ...]  # the headers


class Verdict(StrEnum):
    """The outcomes of a verification, worst first."""

    FAILED = "failed"
    DIFFERS = "differs"
    EXTRA = "extra"  # the table has all that the source has, and more
    EQUAL = "equal"
    UNCHECKED = "unchecked"


@frozen
class ImportVerification:
    name: str
    table: str
    status: Verdict
    read: int = 0
    matching: int = 0
    missing: int = 0
    differing: int = 0
    extra: int = 0
    rejected: int = 0  # rows of the source that cannot load
    spared: int = 0  # stored rows that the import leaves as they are: newer ones, and edits under `overwrite`
    columns: tuple[str, ...] = ()  # the columns that were compared
    # Each is missing, differing, extra or spared. `before` is the table's, and `after` the source's.
    sample: tuple[Change, ...] = ()
    reject_reasons: tuple[RejectReason, ...] = ()
    warnings: tuple[str, ...] = ()
    error: str | None = None  # why it failed, or was not checked


@frozen
class Verification:
    name: str
    imports: tuple[ImportVerification, ...]

    @property
    def status(self) -> Verdict:
        present = {result.status for result in self.imports}
        return next((verdict for verdict in Verdict if verdict in present), Verdict.UNCHECKED)

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "status": self.status} | json_fields(self)
