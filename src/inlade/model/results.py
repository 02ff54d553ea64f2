"""What a run reports."""

from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from inlade.errors import InladeError

OUTCOMES = ("inserted", "updated", "deleted", "unchanged", "superseded", "skipped", "rejected")


class Status(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    PARTIAL = "partial"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"
    BLOCKED = "blocked"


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
class ImportResult:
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
    warnings: tuple[str, ...] = ()
    reject_reasons: tuple[RejectReason, ...] = ()  # the commonest first
    changes: tuple[Change, ...] = ()  # a sample
    timings: dict[str, float] = field(default_factory=dict)  # seconds for each step

    def to_dict(self, details: bool = False) -> dict[str, Any]:
        """The result as `--json` prints it; with `details`, as `inlade show --json` does."""
        fields = asdict(self)
        fields["started_at"] = json_time(self.started_at)
        fields["finished_at"] = json_time(self.finished_at)
        if not details:
            for name in ("warnings", "reject_reasons", "changes", "timings"):
                del fields[name]
        return fields


@dataclass(frozen=True)
class RunResult:
    run: int
    status: Status
    dry_run: bool
    imports: tuple[ImportResult, ...]

    def to_dict(self, details: bool = False) -> dict[str, Any]:
        return {
            "run": self.run,
            "status": self.status,
            "dry_run": self.dry_run,
            "imports": [result.to_dict(details) for result in self.imports],
        }

    def raise_for_status(self) -> None:
        """Raise `InladeError` if the run failed or was cancelled."""
        if self.status in (Status.FAILED, Status.CANCELLED):
            errors = [f"{result.name}: {result.error}" for result in self.imports if result.error]
            raise InladeError("\n".join([f"Run {self.run} {self.status}.", *errors]))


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


def json_time(moment: datetime | None) -> str | None:
    if moment is None:
        return None
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
