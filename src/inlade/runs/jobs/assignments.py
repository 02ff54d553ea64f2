"""What a job is given and what it hands back. Checkpoints and outputs are stored for other processes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from inlade.changes.change_set import Origin
from inlade.errors import FeedError, InladeError, TransientError, UsageError
from inlade.lake.versions import Lake
from inlade.loading.context import RunContext
from inlade.loading.deferred_prune import DeferredPrune, SavedPrune
from inlade.model.frozen import frozen
from inlade.model.plans import PlanDefinition, Request
from inlade.model.results import ImportResult, ResultOfTables, Status
from inlade.plans.jobs import Job, Part

if TYPE_CHECKING:  # `inlade load` has no project
    from inlade.loading.export import Export
    from inlade.loading.partitions.tasks import SetPools
    from inlade.loading.pipeline import Loadable
    from inlade.project.definitions import ProjectFile
    from inlade.runs.assembler import Databases


@frozen
class Extracted:
    seconds: float
    error: str | None = None


@frozen
class SavedImport:
    """An import's state at a COMMIT, from which another process can go on."""

    result: ResultOfTables | ImportResult
    change_sets: tuple[str, ...]  # their folders, within the run's
    pruning: SavedPrune | None = None


@frozen
class JobOutput:
    """What a job leaves for the jobs that follow."""

    imports: dict[str, SavedImport] = field(default_factory=dict)  # those that have a pass or pruning to come
    feeds: dict[str, Extracted] = field(default_factory=dict)


@frozen
class Checkpoint:
    """Saved before each COMMIT. If the job is cut off, the ledger says whether that COMMIT took effect."""

    done: tuple[str | None, ...] = ()  # the files that have been loaded before it
    origins: tuple[Origin, ...] = ()
    files: tuple[tuple[str | None, ...], ...] = ()  # for each of the job's parts, those in the transaction
    states: tuple[SavedImport, ...] = ()  # one for each of those files
    adopted: tuple[str, ...] = ()  # the change sets that some writers of earlier attempts had committed
    in_parts: bool = False  # the transaction has `commit_every`; without `origins`, more parts are to come


@frozen
class JobResult:
    status: Status
    error: BaseException | None = None
    output: JobOutput = field(default_factory=JobOutput)
    is_wrong_usage: bool = False  # found before any row was read


class Reporter(Protocol):
    """How a job reports to its run."""

    def record(self, result: ImportResult, nth: int) -> None:
        """`nth` tells apart the files of an import that loads each on its own."""

    def save(self, checkpoint: Checkpoint) -> None:
        """Raise if the job has been given to another attempt."""

    def results(self) -> tuple[ImportResult, ...]: ...


EarlierJobs = Mapping[str, tuple[Job, Status, JobOutput]]  # those that a job follows, by name
# In an inline run, this takes the place of a checkpoint. Before COMMIT it is given the transactions, an
# import's result and `nth`, what would be left undone if the process were killed just after, and the name
# of its parts, if it has any.
Expect = Callable[[Sequence[Origin], ImportResult, int, str | None, str | None], None]


@dataclass
class Imports:
    """The imports that a job's parts stand for. These were built before the run, and may have open feeds."""

    files: dict[str, list[str | None]] = field(default_factory=dict)  # by import
    made: "dict[tuple[str, str | None, bool], Loadable]" = field(default_factory=dict)  # by `key_of`
    deferred: "dict[Loadable, DeferredPrune]" = field(default_factory=dict)

    @staticmethod
    def key_of(part: Part, file: str | None) -> tuple[str, str | None, bool]:
        return part.name, file, bool(part.without)

    def files_of(self, name: str) -> list[str | None]:
        """Return the files that are loaded one by one. None stands for the whole feed."""
        return self.files[name]

    def get(self, part: Part, file: str | None) -> "Loadable | Export":
        return self.made[self.key_of(part, file)]


@frozen(kw_only=True)
class Assignment:
    """A job of a project's run, with all that doing it needs."""

    job: Job
    project: "ProjectFile"
    plan: PlanDefinition
    request: Request
    run: RunContext
    lake: Lake
    databases: "Databases"
    reporter: Reporter
    earlier: EarlierJobs
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    output: JobOutput = field(default_factory=JobOutput)  # of its last attempt
    made_ahead: Imports | None = None
    expect: Expect | None = None
    set_pools: "SetPools | None" = None


def check_usage(entry: "Loadable", is_alone: bool) -> None:
    """Raise only wrong usage. The import meets any other failure again when it runs, and reports it."""
    try:
        entry.check()
    except UsageError as error:
        if is_alone:
            raise
        raise UsageError(f"{entry.definition.name}: " + str(error)) from error
    except InladeError:
        pass


def is_transient(error: BaseException | None) -> bool:
    """Whether the job is worth retrying. A feed's error is not, as a source has retries of its own."""
    while error is not None and not isinstance(error, FeedError | UsageError):
        if isinstance(error, TransientError | ConnectionError | TimeoutError):
            return True
        error = error.__cause__
    return False
