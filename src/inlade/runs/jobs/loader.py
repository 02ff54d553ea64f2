"""A job that loads or prunes, with or without a project."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from inlade.changes.change_set import ChangeSet
from inlade.errors import GuardError, InladeError, TargetError, UsageError
from inlade.loading.checkpoint import Suspended
from inlade.loading.context import RunContext
from inlade.loading.pipeline import Import
from inlade.loading.transaction import Transaction
from inlade.model.results import HELD_BACK, ImportResult, Status
from inlade.plans.jobs import Job, Kind, Part
from inlade.runs.impex_import import AnyImport
from inlade.runs.jobs.assignments import Checkpoint, EarlierJobs, Ending, Expect, Output, Reporter
from inlade.runs.retry import in_transaction
from inlade.state.recovery import HOOK_NOT_ENDED, NOT_PRUNED, ONLY_FIRST_PASS

if TYPE_CHECKING:
    from inlade.loading.export import Export

Files = tuple[tuple[str | None, ...], ...]  # for each part of a job


@dataclass
class Imports:
    """The imports that a job's parts stand for. These were made before the run, and may be open."""

    files: dict[str, list[str | None]] = field(default_factory=dict)  # by import
    made: dict[tuple[str, str | None, bool], AnyImport] = field(default_factory=dict)  # by `key_of`
    checked: set[AnyImport] = field(default_factory=set)

    @staticmethod
    def key_of(part: Part, file: str | None) -> tuple[str, str | None, bool]:
        return part.name, file, bool(part.without)

    def files_of(self, name: str) -> list[str | None]:
        """Each is loaded apart. None stands for the whole feed."""
        return self.files[name]

    def get(self, part: Part, file: str | None) -> "AnyImport | Export":
        return self.made[self.key_of(part, file)]

    def check(self, entry: AnyImport) -> None:
        """Find the mistakes that show before any row is read."""
        if entry not in self.checked:
            entry.find_table()
            entry.check_headers()
            self.checked.add(entry)

    def check_ahead(self, entry: AnyImport, is_alone: bool) -> None:
        """Raise only wrong usage. The import meets any other failure again in its turn, and reports it."""
        try:
            self.check(entry)
        except UsageError as error:
            if is_alone:
                raise
            raise UsageError(f"{entry.definition.name}: " + str(error)) from error
        except InladeError:
            pass


@dataclass(frozen=True)
class LastAttempt:
    """What an attempt at the job had done when it was cut off."""

    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    has_committed: bool = False
    committed_in_part: Callable[[], list[ChangeSet]] = list


class Loader:
    """A failure is recorded, and the first is returned with the job's ending; it is not raised."""

    def __init__(
        self,
        job: Job,
        imports: Imports,
        run: RunContext,
        reporter: Reporter,
        earlier: EarlierJobs,
        is_atomic: bool,
        expect: Expect | None = None,
        last: LastAttempt | None = None,
    ) -> None:
        self._job = job
        self._imports = imports
        self._run = run
        self._reporter = reporter
        self._earlier = earlier
        self._is_atomic = is_atomic
        self._expect = expect
        self._last = last or LastAttempt()
        self._errors: list[InladeError] = []
        self._done = list(self._last.checkpoint.done)
        self._files: Files = ()
        self._adopted: list[ChangeSet] = []
        self._is_wrong_usage = False
        self._built: dict[AnyImport | Export, tuple[Part, int]] = {}

    def run(self, only_settle: bool = False) -> Ending:
        """With `only_settle`, it records a COMMIT of the last attempt, and no more."""
        checkpoint = self._last.checkpoint
        is_pruning, status = self._job.kind is Kind.PRUNE, Status.SUCCEEDED
        if self._last.has_committed:
            group = self._imports_of(checkpoint.files)
            for entry, state in zip(group, checkpoint.states, strict=True):
                entry.take_up(self._run, replace(state, pruning=None) if is_pruning else state)
                self._record(entry)
            if not only_settle:
                self._call_after(group)
            is_one_file = len(self._files[0]) == 1 and self._files[0][0] is not None and not self._is_atomic
            if is_one_file and not only_settle and not self._errors:
                self._note_done()
                self._load_all()
        elif is_pruning and not only_settle:
            status = self._prune()
        elif not only_settle:
            self._load_all()
        if self._errors:
            return Ending(Status.FAILED, self._errors[0], is_wrong_usage=self._is_wrong_usage)
        open_ends = {
            part.name: entry.suspended(self._run)
            for entry, (part, _) in self._built.items()
            if isinstance(entry, Import)
            and (entry.has_rows_to_prune or (part.without and not self._is_atomic))
        }
        return Ending(status, output=Output(imports=open_ends))

    def _note_done(self) -> None:
        self._done += self._files[0]
        self._reporter.save(Checkpoint(tuple(self._done)))

    def _load_all(self) -> None:
        try:
            files = tuple(tuple(self._imports.files_of(part.name)) for part in self._job.parts)
        except UsageError:
            if self._done:
                return  # a hook has moved the loaded files away
            raise
        if self._is_atomic or files == ((None,),):
            self._load(files)
            return
        waiting = [file for file in files[0] if file not in self._done]
        while waiting and not self._errors:
            self._load(((waiting.pop(0),),))
            if not self._errors:
                self._note_done()
        for nth in range(len(self._done) + 1, len(self._done) + 1 + len(waiting)):
            failed, error = next(iter(self._built)).tally, "An earlier file was not loaded."
            self._reporter.record(ImportResult(failed.name, failed.table, Status.BLOCKED, error=error), nth)

    def _load(self, files: Files) -> None:
        group = self._imports_of(files)
        if not isinstance(first := next(iter(self._built)), AnyImport):
            self._export(first)
            return
        for entry in group:
            part = self._built[entry][0]
            try:
                if part.fault:
                    raise TargetError(part.fault)
                self._imports.check(entry)
                if part.is_second_pass and isinstance(entry, Import):
                    entry.first_pass = self._first_pass(part, entry, group)
            except InladeError as error:
                self._fail(group, entry, error)
                self._is_wrong_usage = (
                    isinstance(error, UsageError) and not self._done and not part.is_second_pass
                )
                return
        self._adopted = self._last.committed_in_part() if files == self._last.checkpoint.files else []
        if self._adopted and isinstance(first, Import):  # with several writers, it is alone in its job
            first.committed_before = self._adopted
        self._write(group)

    def _write(self, group: Sequence[AnyImport]) -> None:
        """In one transaction."""
        current = group[0]

        def write(transaction: Transaction) -> None:
            nonlocal current
            if self._run.review:
                self._run.review.begin()
            if len(group) > 1:
                # In one order, so that two such runs cannot each wait for the other.
                for current in sorted(group, key=lambda entry: entry.tally.table):
                    current.rebind_if_altered()
                    current.lock(transaction)
            for current in group:
                current.start()
                current.on_sets = partial(self._record, current, Status.RUNNING)
                self._record(current, Status.RUNNING)
                current.write(transaction, self._built[current][0].later)
            for entry in reversed(group):
                if entry.has_rows_to_prune and not self._built[entry][0].is_pruned_apart:
                    current = entry
                    entry.prune(transaction)
                    entry.end_pruning()
            if self._run.review:
                self._run.review.conclude()
            self._before_commit(transaction, group)

        def on_commit() -> None:
            for entry in group:
                self._record(entry)

        try:
            in_transaction(self._run, current.database, current.definition.name, write, on_commit)
        except InladeError as error:
            self._fail(group, current, error)
        else:
            self._call_after(group)

    def _export(self, export: "Export") -> None:
        self._record(export, Status.RUNNING)
        try:
            export.write(self._run)
        except InladeError as error:
            self._errors.append(error)
            export.tally.guard = error.guard if isinstance(error, GuardError) else None
            self._record(export, Status.FAILED, str(error))
        else:
            self._record(export)

    def _fail(self, group: Sequence[AnyImport], culprit: AnyImport, error: InladeError) -> None:
        self._errors.append(error)
        for entry in group:
            entry.forget_writes()
            if entry.definition.name == culprit.definition.name:
                entry.tally.guard = error.guard if isinstance(error, GuardError) else None
                self._record(entry, Status.FAILED, str(error))
            else:
                self._record(entry, Status.BLOCKED, f"Not loaded, as {culprit.definition.name} was not.")

    def _first_pass(self, part: Part, second: Import, group: Sequence[AnyImport]) -> Import:
        firsts = (entry for entry in group if isinstance(entry, Import) and entry.is_first_pass)
        if first := next((entry for entry in firsts if entry.tally.name == part.name), None):
            return first
        state = _suspended(self._earlier, part.name)
        assert state is not None
        first = Import(second.definition, second.database, second.feed, is_first_pass=True)
        first.take_up(self._run, state)
        return first

    def _prune(self) -> Status:
        if (state := _suspended(self._earlier, self._job.parts[0].name)) is None or state.pruning is None:
            return Status.SUCCEEDED
        [entry] = self._imports_of(((None,),))
        if not entry.has_rows_to_prune:  # else it has been loaded in this process
            entry.take_up(self._run, state)
        lost = (job for job, status, _ in self._earlier.values() if job.kind is Kind.LOAD and status.is_loss)

        def prune(transaction: Transaction) -> None:
            entry.prune(transaction)
            self._before_commit(transaction, [entry])

        def end(status: Status | None = None, error: str | None = None) -> None:
            entry.end_pruning()
            if status:
                entry.tally.forget_pruning()
            self._record(entry, status, error)

        if child := next((job.parts[0].name for job in lost), None):
            entry.tally.warn(f"{HELD_BACK}{child} was not loaded.")
            end(Status.PARTIAL)
        else:
            try:
                in_transaction(self._run, entry.database, entry.definition.name, prune, end)
            except InladeError as error:
                self._errors.append(error)
                end(Status.FAILED, "The rows were loaded, but none was pruned. " + str(error))
        self._call_after([entry])
        return Status.BLOCKED if child else Status.SUCCEEDED

    def _call_after(self, group: Sequence[AnyImport]) -> None:
        for entry in (entry for entry in group if not entry.has_rows_to_prune):
            try:
                entry.call_after(self._run)
            except InladeError as error:
                self._errors.append(error)
                self._record(entry, Status.FAILED, f"The rows were written. {error}")
            except KeyboardInterrupt:
                self._record(
                    entry, Status.CANCELLED, "The rows were written, but its `after` hook did not end."
                )
                raise

    def _imports_of(self, files: Files) -> list[AnyImport]:
        self._files, self._built = files, {}
        for part, own in zip(self._job.parts, files, strict=True):
            for nth, file in enumerate(own, len(self._done)):
                self._built[self._imports.get(part, file)] = part, nth
        return [entry for entry in self._built if isinstance(entry, AnyImport)]

    def _record(
        self, entry: "AnyImport | Export", status: Status | None = None, error: str | None = None
    ) -> None:
        if status is None and isinstance(entry, AnyImport) and entry.is_first_pass:
            status = Status.RUNNING
        self._reporter.record(entry.tally.result(status, error), self._built[entry][1])

    def _before_commit(self, transaction: Transaction, group: Sequence[AnyImport]) -> None:
        run, origins = self._run, tuple(transaction.origins)
        if self._expect:
            for entry in group:
                self._expect(origins, entry.tally.result(), self._built[entry][1], self._unfinished(entry))
        elif origins:
            states = tuple(entry.suspended(run) for entry in group)
            adopted = tuple(own.folder.relative_to(run.run_folder).as_posix() for own in self._adopted)
            self._reporter.save(Checkpoint(tuple(self._done), origins, self._files, states, adopted))

    def _unfinished(self, entry: AnyImport) -> str | None:
        """What an import that has committed would leave undone, if the process were killed."""
        if entry.is_first_pass:
            return ONLY_FIRST_PASS
        if entry.has_rows_to_prune and self._job.kind is Kind.LOAD:
            return NOT_PRUNED
        return HOOK_NOT_ENDED if entry.hooks.after else None


def _suspended(earlier: EarlierJobs, name: str) -> Suspended | None:
    """As the earlier job that had a part of the import left it."""
    own = (output for job, _, output in earlier.values() if any(part.name == name for part in job.parts))
    return next((output.imports[name] for output in own if name in output.imports), None)
