"""Does a job that loads or prunes: its transactions, its checkpoints and its `after` hooks."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from inlade.changes.change_set import ChangeSet, Origin
from inlade.errors import GuardError, InladeError, TargetError, UsageError
from inlade.loading import hooks
from inlade.loading.context import RunContext
from inlade.loading.parts import Parts, parts_name, stopped_midway
from inlade.loading.pipeline import Import, Loadable, WriteOptions
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction
from inlade.loading.two_passes import warn_of_first_pass
from inlade.model.results import HELD_BACK, Status
from inlade.plans.jobs import Job, Kind, Part
from inlade.runs.jobs.assignments import (
    Checkpoint,
    EarlierJobs,
    Expect,
    Imports,
    JobOutput,
    JobResult,
    Reporter,
    SavedImport,
)
from inlade.runs.recorder import uninterrupted
from inlade.runs.transaction_retry import in_transaction
from inlade.state.killed_runs import HOOK_NOT_ENDED, NOT_PRUNED, ONLY_FIRST_PASS

if TYPE_CHECKING:
    from inlade.loading.export import Export
    from inlade.loading.partitions.tasks import SetPools

Files = tuple[tuple[str | None, ...], ...]  # for each part of a job


@dataclass(kw_only=True)
class Loader:
    """Does one job. Every failure is recorded, and the first is returned in the job's ending, not raised."""

    job: Job
    imports: Imports
    run: RunContext
    reporter: Reporter
    earlier: EarlierJobs
    is_atomic: bool
    expect: Expect | None = None
    set_pools: "SetPools | None" = None
    # What the last attempt at the job had done when it was cut off:
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    has_committed: bool = False
    committed_in_part: Callable[[], list[ChangeSet]] = list
    committed_parts: Callable[[str], list[ChangeSet]] = lambda _: []

    def __post_init__(self) -> None:
        self._deferred = self.imports.deferred
        self._errors: list[InladeError] = []
        self._is_wrong_usage = False
        self._done = list(self.checkpoint.done)
        # These describe the transaction in hand.
        self._files: Files = ()
        self._parts: dict[Loadable | Export, tuple[Part, int]] = {}  # with the number of its file
        self._first_passes: dict[Loadable, Tally] = {}
        self._adopted: list[ChangeSet] = []
        self._commits: Parts | None = None  # under `commit_every`

    def perform(self, only_settle: bool = False) -> JobResult:
        """With `only_settle`, record a COMMIT of the last attempt, and do no more."""
        status = Status.SUCCEEDED
        if self.has_committed:
            group = self._restore_last_commit()
            if not only_settle:
                self._go_on_after(group)
        elif self.job.kind is Kind.PRUNE and not only_settle:
            status = self._prune()
        elif not only_settle:
            self._load_all()
        elif self.checkpoint.in_parts:
            self._settle_parts()
        if self._errors:
            return JobResult(Status.FAILED, self._errors[0], is_wrong_usage=self._is_wrong_usage)
        unfinished = {
            part.name: self._saved(entry)
            for entry, (part, _) in self._parts.items()
            if isinstance(entry, Import)
            and (entry in self._deferred or (part.without and not self.is_atomic))
        }
        return JobResult(status, output=JobOutput(imports=unfinished))

    def _restore_last_commit(self) -> list[Loadable]:
        group = self._imports_of(self.checkpoint.files)
        for entry, saved in zip(group, self.checkpoint.states, strict=True):
            self._restore(entry, replace(saved, pruning=None) if self.job.kind is Kind.PRUNE else saved)
            self._record(entry)
        return group

    def _settle_parts(self) -> None:
        """Record the parts of an attempt that was stopped. The job's end gives the import its status."""
        [entry] = self._imports_of(self.checkpoint.files)
        self._find_parts(entry)
        if isinstance(entry, Import) and self._has_parts:
            entry.find_table()
            if self.job.kind is Kind.PRUNE and (saved := _left_by(self.earlier, entry.definition.name)):
                self._restore(entry, replace(saved, pruning=None))
            self._errors.append(InladeError(self._count_parts(entry, "")))
            self._record(entry, Status.RUNNING)

    def _find_parts(self, entry: Loadable) -> None:
        """An import with `commit_every` is alone in its job."""
        definition, is_begun = (
            entry.definition,
            self.checkpoint.in_parts and self._files == self.checkpoint.files,
        )
        if self.run.dry_run or not (definition.commit_every or is_begun):
            return
        name = parts_name(definition.name, self.job.kind.value, bool(self._part(entry).without), self._files)
        self._commits = Parts(
            rows=definition.commit_every or sys.maxsize,  # the project may have been edited since
            pause=definition.pause,
            name=name,
            before_commit=partial(self._before_part, entry),
            uninterrupted=uninterrupted,
            committed=self.committed_parts(name),
        )

    @property
    def _has_parts(self) -> bool:
        return bool(self._commits and self._commits.committed)

    def _before_part(self, entry: Loadable, origin: Origin) -> None:
        """The change sets say how far the import has come, so an inline run notes only its start."""
        if not self.expect:
            self.reporter.save(Checkpoint(done=tuple(self._done), files=self._files, in_parts=True))
        elif not self._has_parts:
            self._expect_parts(entry, origin)

    def _expect_parts(self, entry: Loadable, origin: Origin) -> None:
        assert self._commits is not None
        if self.expect:
            result = entry.tally.result(Status.RUNNING)
            self.expect((origin,), result, self._parts[entry][1], None, self._commits.name)

    def _note_progress(self, entry: Loadable) -> None:
        self._record(entry, Status.RUNNING)
        if self._commits and self._commits.committed:  # that record has replaced the note
            self._expect_parts(entry, self._commits.committed[-1].origin)

    def _count_parts(self, entry: Loadable, error: str) -> str:
        """Count the committed parts of an import that has stopped, and add them to its error."""
        if not (self._commits and self._commits.committed):
            return error
        entry.tally.count_committed(self._commits.committed)
        can_resume = entry.database.connection.name is not None and not self.run.review
        return stopped_midway(error, self._commits.committed, self.run.number, can_resume)

    @contextmanager
    def _recording_parts(self, entry: Loadable, forget: Callable[[], None]) -> Iterator[None]:
        """The executor would record that a cancelled or crashed import has written nothing."""
        try:
            yield
        except InladeError:
            raise
        except (KeyboardInterrupt, Exception) as error:
            if self._has_parts:
                is_cancelled = isinstance(error, KeyboardInterrupt)
                with uninterrupted():
                    forget()
                    cause = "Cancelled." if is_cancelled else f"Unexpected {type(error).__name__}."
                    status = Status.CANCELLED if is_cancelled else Status.FAILED
                    self._record(entry, status, self._count_parts(entry, cause))
            raise

    def _go_on_after(self, group: Sequence[Loadable]) -> None:
        self._call_after(group)
        is_one_file = len(self._files[0]) == 1 and self._files[0][0] is not None and not self.is_atomic
        if is_one_file and not self._errors:
            self._note_done()
            self._load_all()

    def _note_done(self) -> None:
        self._done += self._files[0]
        self.reporter.save(Checkpoint(done=tuple(self._done)))

    def _load_all(self) -> None:
        try:
            files = tuple(tuple(self.imports.files_of(part.name)) for part in self.job.parts)
        except UsageError:
            if self._done:
                return  # a hook has moved the loaded files away
            raise
        if self.is_atomic or files == ((None,),):
            self._load(files)
            return
        waiting = [file for file in files[0] if file not in self._done]
        while waiting and not self._errors:
            self._load(((waiting.pop(0),),))
            if not self._errors:
                self._note_done()
        for nth in range(len(self._done) + 1, len(self._done) + 1 + len(waiting)):
            blocked = next(iter(self._parts)).tally.blank()
            self.reporter.record(blocked.result(Status.BLOCKED, "An earlier file was not loaded."), nth)

    def _load(self, files: Files) -> None:
        group = self._imports_of(files)
        if not isinstance(first := next(iter(self._parts)), Loadable):
            self._export(first)
            return
        for entry in group:
            part = self._part(entry)
            try:
                if part.fault:
                    raise TargetError(part.fault)
                self._find_parts(entry)
                entry.check()
                if part.is_second_pass:
                    self._first_passes[entry] = self._first_pass(part.name)
            except InladeError as error:
                self._fail(group, entry, error)
                self._is_wrong_usage = (
                    isinstance(error, UsageError)
                    and not self._done
                    and not part.is_second_pass
                    and not self._has_parts
                )
                return
        self._adopted = self.committed_in_part() if files == self.checkpoint.files else []
        self._write(group)

    def _write(self, group: Sequence[Loadable]) -> None:
        """Write the imports in one transaction."""
        current = group[0]  # the one to blame for an error

        def write(transaction: Transaction) -> None:
            nonlocal current
            if self.run.review:
                self.run.review.begin()
            if len(group) > 1:
                # In one order, so that two such runs cannot each wait for the other.
                for current in sorted(group, key=lambda entry: entry.tally.table):
                    current.lock(transaction)
            for current in group:
                self._deferred.pop(current, None)
                options = WriteOptions(
                    on_progress=partial(self._note_progress, current),
                    loaded_later=self._part(current).later,
                    first_pass=self._first_passes.get(current),
                    # An import with several writers is alone in its job.
                    committed_before=(*self._adopted, *transaction.earlier) if current is group[0] else (),
                    set_pools=self.set_pools,
                )
                if deferred := current.write(transaction, options):
                    self._deferred[current] = deferred
            for entry in reversed(group):
                if entry in self._deferred and not self._part(entry).is_pruned_apart:
                    current = entry
                    self._deferred.pop(entry).apply(transaction)
            if self.run.review:
                self.run.review.conclude()
            self._before_commit(transaction, group)

        def on_commit() -> None:
            self._commits = None
            for entry in group:
                self._record(entry)

        try:
            with self._recording_parts(current, current.tally.forget_writes):
                in_transaction(
                    self.run, current.database, current.definition.name, write, on_commit, self._commits
                )
        except InladeError as error:
            self._fail(group, current, error)
        else:
            self._call_after(group)

    def _export(self, export: "Export") -> None:
        self._record(export, Status.RUNNING)
        try:
            export.write(self.run)
        except InladeError as error:
            self._errors.append(error)
            self._record_failure(export, error)
        else:
            self._record(export)

    def _fail(self, group: Sequence[Loadable], culprit: Loadable, error: InladeError) -> None:
        for entry in group:
            self._deferred.pop(entry, None)
            entry.tally.forget_writes()
            if first_pass := self._first_passes.get(entry):
                warn_of_first_pass(entry.tally, first_pass.change_sets)
            if self._has_parts:
                error = _reworded(error, self._count_parts(entry, str(error)))
            if entry.definition.name == culprit.definition.name:
                self._record_failure(entry, error)
            else:
                self._record(entry, Status.BLOCKED, f"Not loaded, as {culprit.definition.name} was not.")
        self._errors.append(error)

    def _first_pass(self, name: str) -> Tally:
        """In an atomic group it is in this transaction. Otherwise an earlier job has committed it."""
        for entry, (part, _) in self._parts.items():
            if part.name == name and part.without:
                return entry.tally
        saved = _left_by(self.earlier, name)
        assert saved is not None
        return _restore_tally(self.run, saved)

    def _prune(self) -> Status:
        if (saved := _left_by(self.earlier, self.job.parts[0].name)) is None or saved.pruning is None:
            return Status.SUCCEEDED
        [entry] = self._imports_of(((None,),))
        if entry not in self._deferred:  # else this very object has loaded the rows
            self._restore(entry, saved)
        lost = (job for job, status, _ in self.earlier.values() if job.kind is Kind.LOAD and status.is_loss)

        def prune(transaction: Transaction) -> None:
            self._deferred[entry].apply(transaction, is_apart=True)
            if transaction.earlier:
                transaction.marked()
            self._before_commit(transaction, [entry])

        def end(status: Status | None = None, error: str | None = None) -> None:
            self._deferred.pop(entry, None)
            if status:
                entry.tally.forget_pruning()
            if status is Status.FAILED:
                cause = "The rows were loaded, but " + ("not all were" if self._has_parts else "none was")
                error = self._count_parts(entry, f"{cause} pruned. " + str(error))
            self._commits = None
            self._record(entry, status, error)

        if child := next((job.parts[0].name for job in lost), None):
            entry.tally.warn(f"{HELD_BACK}{child} was not loaded.")
            end(Status.PARTIAL)
        else:
            try:
                self._find_parts(entry)
                with self._recording_parts(entry, entry.tally.forget_pruning):
                    in_transaction(self.run, entry.database, entry.definition.name, prune, end, self._commits)
            except InladeError as error:
                self._errors.append(error)
                end(Status.FAILED, str(error))
        self._call_after([entry])
        return Status.BLOCKED if child else Status.SUCCEEDED

    def _call_after(self, group: Sequence[Loadable]) -> None:
        """An import that has yet to prune calls its `after` hook only then."""
        for entry in group:
            if self.run.dry_run or entry in self._deferred:
                continue
            try:
                context = hooks.context_for(self.run, entry.tally, entry.database.connection.name)
                hooks.call(entry.definition.hooks.after, context)
            except InladeError as error:
                self._errors.append(error)
                self._record(entry, Status.FAILED, f"The rows were written. {error}")
            except KeyboardInterrupt:
                self._record(
                    entry, Status.CANCELLED, "The rows were written, but its `after` hook did not end."
                )
                raise

    def _imports_of(self, files: Files) -> list[Loadable]:
        """Turn to the next transaction, and return its imports."""
        self._files, self._parts, self._first_passes, self._commits = files, {}, {}, None
        for part, files_of_part in zip(self.job.parts, files, strict=True):
            for nth, file in enumerate(files_of_part, len(self._done)):
                self._parts[self.imports.get(part, file)] = part, nth
        return [entry for entry in self._parts if isinstance(entry, Loadable)]

    def _part(self, entry: Loadable) -> Part:
        return self._parts[entry][0]

    def _record(
        self, entry: "Loadable | Export", status: Status | None = None, error: str | None = None
    ) -> None:
        part, nth = self._parts[entry]
        if status is None and part.without:  # the second pass is yet to come
            status = Status.RUNNING
        self.reporter.record(entry.tally.result(status, error), nth)

    def _record_failure(self, entry: "Loadable | Export", error: InladeError) -> None:
        guard = error.guard if isinstance(error, GuardError) else None
        self.reporter.record(entry.tally.result(Status.FAILED, str(error), guard), self._parts[entry][1])

    def _before_commit(self, transaction: Transaction, group: Sequence[Loadable]) -> None:
        origins, parts = tuple(transaction.origins), transaction.parts.name if transaction.parts else None
        if self.expect:
            for entry in group:
                self.expect(
                    origins, entry.tally.result(), self._parts[entry][1], self._error_if_killed(entry), parts
                )
        elif origins:
            checkpoint = Checkpoint(
                done=tuple(self._done),
                origins=origins,
                files=self._files,
                states=tuple(map(self._saved, group)),
                adopted=tuple(self.run.relative_path(change_set.folder) for change_set in self._adopted),
                in_parts=parts is not None,
            )
            self.reporter.save(checkpoint)

    def _error_if_killed(self, entry: Loadable) -> str | None:
        """Say what an import would leave undone, if the process were killed just after COMMIT."""
        if self._part(entry).without:
            return ONLY_FIRST_PASS
        if entry in self._deferred and self.job.kind is Kind.LOAD:
            return NOT_PRUNED
        return HOOK_NOT_ENDED if entry.definition.hooks.after else None

    def _saved(self, entry: Loadable) -> SavedImport:
        deferred = self._deferred.get(entry)
        folders = tuple(self.run.relative_path(change_set.folder) for change_set in entry.tally.change_sets)
        return SavedImport(entry.tally.result(), folders, deferred.save(self.run) if deferred else None)

    def _restore(self, entry: Loadable, saved: SavedImport) -> None:
        entry.tally.reset_to(_restore_tally(self.run, saved))
        if saved.pruning:
            assert isinstance(entry, Import)
            self._deferred[entry] = entry.restore_prune(self.run, saved.pruning)


def _reworded(error: InladeError, message: str) -> InladeError:
    """Return an error with another text, which is retried, or names a guard, just as this one."""
    reworded = GuardError(message, error.guard) if isinstance(error, GuardError) else InladeError(message)
    reworded.__cause__ = error
    return reworded


def _restore_tally(run: RunContext, saved: SavedImport) -> Tally:
    tally = Tally.of(saved.result)
    tally.change_sets += (ChangeSet.open(run.fetch(folder)) for folder in saved.change_sets)
    return tally


def _left_by(earlier: EarlierJobs, name: str) -> SavedImport | None:
    """Return the import as the earlier job that did a part of it left it."""
    outputs = (output for job, _, output in earlier.values() if any(part.name == name for part in job.parts))
    return next((output.imports[name] for output in outputs if name in output.imports), None)
