"""Undoes a run, as a run of its own."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from inlade.changes.change_set import ChangeSet, Origin
from inlade.changes.inverse import identity_of
from inlade.errors import DamagedFileError, InladeError, UsageError
from inlade.lake.run_files import RunFiles
from inlade.lake.versions import Lake
from inlade.loading import hooks
from inlade.loading.apply_inverse import undo_change_sets
from inlade.loading.context import Database
from inlade.loading.incremental.positions import StateChange, rewind_state
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction, has_committed
from inlade.model.child_imports import levels_of
from inlade.model.options import DEFAULT_MEMORY, parse_size
from inlade.model.plans import SOURCE_PREFIX
from inlade.model.results import Interrupted, Progress, RunResult, Status
from inlade.model.tables import TableName
from inlade.project.definitions import ProjectFile, owners_of_children
from inlade.runs.home import find_home
from inlade.runs.lakes import open_lake
from inlade.runs.recorder import Caller, RecordedRun, RunSettings, recorded_run
from inlade.runs.target_identity import destinations, fallback_urls, project_of_run
from inlade.runs.transaction_retry import in_transaction
from inlade.state.killed_runs import HOOK_NOT_ENDED
from inlade.state.store import undo_name

_LATER_RUNS_SEARCHED = 200


def undo(
    number: int,
    path: Path | None,
    into: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
    progress: Callable[[Progress], None] | None = None,
    caller: Caller | None = None,
    memory_limit: str | None = None,
    session_name: str | None = None,
) -> RunResult:
    """`path` is the project, if one is named."""
    home, named = find_home(path), os.fspath(into) if into else None
    run_files = home.run_files()
    with home.history(named) as history:
        original, details = history.run(number), next(iter(history.details(number)), {})
        about = history.run_info(number)
        if about.kind == "ingest" or original.name.startswith(SOURCE_PREFIX):
            raise UsageError(
                f"Run {number} only filled the lake, whose versions stay. There is nothing to undo."
            )
    folder, exports = run_files.pull(run_files.folder_of(number)), details.get("exports", ())
    try:
        change_sets = _change_sets(folder, original, exports)
        all_moves = StateChange.all_in(folder)
    except DamagedFileError as error:
        raise UsageError(f"Run {number} cannot be undone, and nothing was written. {error}") from error
    by_address = destinations(change_sets, [move.origin for move in all_moves])
    alias, run_as = details.get("alias"), original.start.run_as
    project = project_of_run(details, run_as, path, is_shared=bool(home.state))
    if project and run_as not in project.identities:
        run_as = None
    urls = project.urls(alias) if project else {}
    settings = RunSettings(
        home=home,
        name=undo_name(number),
        kind="undo",
        dry_run=dry_run,
        memory_limit=_limit_of(change_sets) if memory_limit is None else parse_size(memory_limit),
        progress=progress,
        alias=alias,
        urls=urls,
        run_as=run_as,
        caller=caller,
    )
    with ExitStack() as stack:
        work = []
        for address, destination in by_address.items():
            others = fallback_urls(destination, urls) if not named or len(by_address) > 1 else []
            database = destination.connect(named, others, session_name=session_name)
            stack.callback(database.close)
            committed = [
                change_set
                for change_set in change_sets
                if change_set.origin.address == address and _was_committed(database, change_set)
            ]
            for change_set in committed:
                identity_of(change_set, database.catalog.table(change_set.subject.table))
            moves = [move for move in all_moves if move.origin.address == address]
            if committed or moves:
                work.append((database, committed, moves))
        run = stack.enter_context(recorded_run(replace(settings, details={**details, "undoes": number})))
        # Only a run that changed open rejects or pruned rows needs the project's lake to answer.
        needs_lake = any(move.before.versions != move.after.versions for move in all_moves)
        address_of_lake = (project.lake if project else home.lake) if needs_lake else None
        lake = stack.enter_context(open_lake(home.folder, address_of_lake, dry_run))
        loads = [result for result in original.imports if result.table and result.name not in exports]
        tallies = {result.name: Tally(result.name, result.table) for result in reversed(loads)}
        return _Undo(run, number, about.started_at, project, lake, tallies).execute(work)


def _change_sets(folder: Path, original: RunResult, exports: Collection[str]) -> list[ChangeSet]:
    if original.dry_run:
        raise UsageError(f"Run {original.run} was a dry run, so there is nothing to undo.")
    if original.status in (Status.PENDING, Status.RUNNING):
        raise UsageError(f"Run {original.run} has not ended. Wait for it, or cancel it.")
    change_sets = [change_set for change_set in ChangeSet.all_verified_in(folder) if change_set.parts]
    uncounted = {
        *exports,
        *(change_set.subject.name for change_set in change_sets if change_set.subject.by_lines),
    }
    missing: Counter[str] = Counter()
    for result in original.imports:
        if result.name not in uncounted:
            missing[result.name] += result.written
    for change_set in change_sets:
        missing[change_set.subject.name] -= sum(part.rows for part in change_set.parts)
    if any(rows > 0 for rows in missing.values()):
        raise UsageError(
            f"Run {original.run} cannot be undone, as its change sets are no longer all in {folder}."
        )
    return change_sets


def _limit_of(change_sets: Sequence[ChangeSet]) -> int:
    """Return the highest memory limit that a run's imports had."""
    limits = filter(None, (change_set.subject.memory_limit for change_set in change_sets))
    return max(limits, default=parse_size(DEFAULT_MEMORY))


def _was_committed(database: Database, change_set: ChangeSet) -> bool:
    """Without a ledger, assume so: an undo leaves the rows that do not hold the run's values anyway."""
    origin = change_set.origin
    return (
        change_set.is_confirmed
        or not origin.ledger
        or has_committed(database.target, origin.qualified_ledger, origin.marker)
    )


def _managed_columns(
    run_files: RunFiles, undone: int, current: int, origin: Origin
) -> dict[TableName, set[str]]:
    """A later run may have moved a version or touch column that this one knew nothing of."""
    managed: dict[TableName, set[str]] = defaultdict(set)
    for number in {undone, *range(max(undone, current - _LATER_RUNS_SEARCHED), current)}:
        change_sets: list[ChangeSet] = []
        with suppress(DamagedFileError):  # at worst, rows whose version has moved are then left and listed
            change_sets = ChangeSet.all_in(run_files.pull(run_files.folder_of(number), ".json"))
        for change_set in change_sets:
            if _is_same_database(change_set.origin, origin):
                managed[change_set.subject.table].update(
                    filter(None, (change_set.subject.version_column, change_set.subject.touch_column))
                )
    return managed


def _is_same_database(one: Origin, other: Origin) -> bool:
    here, there = one.location, other.location
    if here and there and here.server and (here.server, here.database) == (there.server, there.database):
        return True
    return one.address == other.address


@dataclass
class _Undo:
    run: RecordedRun
    undone: int
    started_at: datetime  # of the run that is undone
    project: ProjectFile | None
    lake: Lake
    tallies: dict[str, Tally]
    unfinished: set[str] = field(default_factory=set)

    def execute(self, work: Sequence[tuple[Database, list[ChangeSet], list[StateChange]]]) -> RunResult:
        for _, change_sets, moves in work:
            for name, table in self._subjects(change_sets, moves).items():
                self.unfinished.add(name)
                self.tallies.setdefault(name, Tally(name, str(table)))
        for name in self.tallies:
            self._record(name, Status.PENDING if name in self.unfinished else None)
        try:
            for database, change_sets, moves in reversed(work):
                self._undo(database, change_sets, moves)
        except InladeError as error:
            self._abandon(Status.FAILED, str(error))
        except KeyboardInterrupt:
            self._abandon(Status.CANCELLED, "Cancelled. Nothing of this import was undone.")
            raise Interrupted(self.run.result) from None
        return self.run.result

    def _undo(self, database: Database, change_sets: list[ChangeSet], moves: list[StateChange]) -> None:
        context, names = self.run.context, list(self._subjects(change_sets, moves))
        origin = (change_sets or moves)[0].origin
        managed = _managed_columns(context.run_files, self.undone, context.number, origin)

        def work(transaction: Transaction) -> None:
            fresh = {name: Tally(name, self.tallies[name].table, datetime.now(UTC)) for name in names}
            self.tallies |= fresh
            undo_change_sets(transaction, change_sets, fresh, managed, self.started_at)
            for move in reversed(moves):
                rewind_state(transaction, move, self.lake, fresh[move.name])
            for name in names:
                self.run.expect(
                    transaction.origins, self._position(name), fresh[name].result(), self._hook_error(name)
                )

        def on_commit() -> None:
            for name in names:
                self.unfinished.remove(name)
                self.run.record(self._position(name), self.tallies[name].result(), self._hook_error(name))

        in_transaction(context, database, f"undo of {names[0]}", work, on_commit)
        for name in () if context.dry_run or not self.project else names:
            self._call_after(name, database)

    def _subjects(
        self, change_sets: Sequence[ChangeSet], moves: Sequence[StateChange]
    ) -> dict[str, TableName]:
        """An import comes before its children, even if only they have changed, as the hook is its own."""
        tables = {change_set.subject.name: change_set.subject.table for change_set in change_sets}
        tables |= {move.name: move.table for move in moves}
        owners = owners_of_children(self.project.imports.values() if self.project else ())
        subjects = {}
        for name, table in tables.items():
            if owner := owners.get(name):
                subjects[owner.name] = tables.get(owner.name, owner.definition.table)
            subjects[name] = table
        return subjects

    def _with_children(self, name: str) -> Tally:
        """Return an import's tally as a load has it, with all its levels."""
        tally, entry = self.tallies[name], self.project.imports.get(name) if self.project else None
        below = {
            level.name: self.tallies.get(level.name) or Tally(level.name, str(level.table))
            for level in (levels_of(entry.definition) if entry else ())
            if level.link
        }
        change_sets = [change_set for level in (tally, *below.values()) for change_set in level.change_sets]
        return replace(tally, descendants=below, change_sets=change_sets)

    def _after_hook(self, name: str) -> Callable[..., Any] | None:
        entry = self.project.imports.get(name) if self.project else None
        return entry.definition.hooks.after if entry else None

    def _hook_error(self, name: str) -> str | None:
        """Return the error to record if the process is killed between COMMIT and the end of the hook."""
        return HOOK_NOT_ENDED if self._after_hook(name) else None

    def _call_after(self, name: str, database: Database) -> None:
        try:
            context = hooks.context_for(self.run.context, self._with_children(name), database.connection.name)
            hooks.call(self._after_hook(name), context)
            self.run.note_finished(self._position(name))
        except InladeError as error:
            self._record(name, Status.FAILED, f"The rows were restored. {error}")

    def _abandon(self, status: Status, message: str | None) -> None:
        for name in (name for name in self.tallies if name in self.unfinished):
            self.tallies[name].forget_writes()
            self._record(name, status, message)
            message = None

    def _record(self, name: str, status: Status | None = None, error: str | None = None) -> None:
        self.run.record(self._position(name), self.tallies[name].result(status, error))

    def _position(self, name: str) -> int:
        return list(self.tallies).index(name)
