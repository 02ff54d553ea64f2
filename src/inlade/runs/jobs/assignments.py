"""What a job is given, and what it hands back. These are stored, so that another process can go on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from inlade.changes.change_set import Origin
from inlade.errors import FeedError, TransientError, UsageError
from inlade.lake.versions import Lake
from inlade.loading.checkpoint import Suspended
from inlade.loading.context import RunContext
from inlade.model.results import ImportResult, Status
from inlade.plans.jobs import Job

if TYPE_CHECKING:  # `inlade load` has no project
    from inlade.model.plans import PlanDefinition, Request
    from inlade.project.definitions import ProjectFile
    from inlade.runs.assembler import Databases
    from inlade.runs.jobs.loader import Imports


@dataclass(frozen=True)
class Extracted:
    seconds: float
    error: str | None = None


@dataclass(frozen=True)
class Output:
    """For the jobs that follow."""

    imports: dict[str, Suspended] = field(default_factory=dict)  # those that have a pass or pruning to come
    feeds: dict[str, Extracted] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    """Saved before each COMMIT. If the job is cut off, the ledger says whether that came to pass."""

    done: tuple[str | None, ...] = ()  # the files that have been loaded before it
    origins: tuple[Origin, ...] = ()
    files: tuple[tuple[str | None, ...], ...] = ()  # for each of the job's parts, those in the transaction
    states: tuple[Suspended, ...] = ()  # one for each of those files
    adopted: tuple[str, ...] = ()  # the change sets that some writers of earlier attempts had committed


@dataclass(frozen=True)
class Ending:
    status: Status
    error: BaseException | None = None
    output: Output = field(default_factory=Output)
    is_wrong_usage: bool = False  # found before any row was read


class Reporter(Protocol):
    """A job's way to its run."""

    def record(self, result: ImportResult, nth: int) -> None:
        """`nth` tells apart the files of an import that loads each on its own."""

    def save(self, checkpoint: Checkpoint) -> None:
        """Raises if the job is no longer this process's to do."""

    def results(self) -> tuple[ImportResult, ...]: ...


EarlierJobs = Mapping[str, tuple[Job, Status, Output]]  # those that a job follows, by name
# In an inline run, this takes the place of a checkpoint. Before COMMIT it is told the transactions, an
# import's result and `nth`, and what would be left undone if the process were killed just after.
Expect = Callable[[Sequence[Origin], ImportResult, int, str | None], None]


@dataclass(frozen=True)
class Assignment:
    """A job of a project's run."""

    job: Job
    project: "ProjectFile"
    plan: "PlanDefinition"
    request: "Request"
    run: RunContext
    lake: Lake
    databases: "Databases"
    reporter: Reporter
    earlier: EarlierJobs
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    output: Output = field(default_factory=Output)  # of its last attempt
    made_ahead: "Imports | None" = None
    expect: Expect | None = None


def is_transient(error: BaseException | None) -> bool:
    """A source has had retries of its own."""
    while error is not None and not isinstance(error, FeedError | UsageError):
        if isinstance(error, TransientError | ConnectionError | TimeoutError):
            return True
        error = error.__cause__
    return False
