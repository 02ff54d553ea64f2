"""Undoing a run, as a run of its own."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from inlade.changes.inverse import identity_of
from inlade.changes.store import ChangeSet, Origin
from inlade.errors import DamagedFileError, InladeError, UsageError
from inlade.history.recovery import HOOK_NOT_ENDED
from inlade.history.store import undo_name
from inlade.lake.shelf import Shelf
from inlade.lake.versions import Lake
from inlade.loading import hooks
from inlade.loading.database import Database
from inlade.loading.positions import Move, take_back
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction, has_committed
from inlade.loading.undoing import undo_change_sets
from inlade.model.options import DEFAULT_MEMORY, parse_size
from inlade.model.results import Interrupted, Progress, RunResult, Status
from inlade.model.schedules import SOURCE_PREFIX
from inlade.model.tables import TableName
from inlade.project.definitions import ProjectFile
from inlade.runs.attempts import in_transaction
from inlade.runs.home import find_home
from inlade.runs.lakes import open_lake
from inlade.runs.origins import destinations, fallback_urls, project_of_run
from inlade.runs.recording import Caller, RecordedRun, RunSettings, recorded_run

_LATER_RUNS_SEARCHED = 200


def undo(
    number: int,
    path: Path | None,
    into: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
    progress: Callable[[Progress], None] | None = None,
    caller: Caller | None = None,
    memory_limit: str = DEFAULT_MEMORY,
) -> RunResult:
    """`path` is the project, if one is named."""
    home, named = find_home(path), os.fspath(into) if into else None
    shelf = home.shelf()
    with home.history(named) as history:
        original, details = history.run(number), next(iter(history.details(number)), {})
        about = history.about(number)
        if about.kind == "ingest" or original.name.startswith(SOURCE_PREFIX):
            raise UsageError(
                f"Run {number} only filled the lake, whose versions stay. There is nothing to undo."
            )
    folder, exports = shelf.pull(shelf.folder_of(number)), details.get("exports", ())
    try:
        change_sets = _change_sets(folder, original, exports)
        all_moves = Move.all_in(folder)
    except DamagedFileError as error:
        raise UsageError(f"Run {number} cannot be undone, and nothing was written. {error}") from error
    by_address = destinations(change_sets, [move.origin for move in all_moves])
    alias, run_as = details.get("alias"), original.start.run_as
    project = project_of_run(details, run_as, path, is_shared=bool(home.state))
    if project and run_as not in project.identities:
        run_as = None
    urls = project.urls(alias) if project else {}
    settings = RunSettings(
        home,
        undo_name(number),
        "undo",
        dry_run,
        parse_size(memory_limit),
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
            database = stack.enter_context(closing(destination.connect(named, others)))
            committed = [
                each
                for each in change_sets
                if each.origin.address == address and _was_committed(database, each)
            ]
            for each in committed:
                identity_of(each, database.catalog.table(each.subject.table))
            moves = [move for move in all_moves if move.origin.address == address]
            if committed or moves:
                work.append((database, committed, moves))
        run = stack.enter_context(recorded_run(replace(settings, details={**details, "undoes": number})))
        # Only a run that changed open rejects or pruned rows needs the project's lake to answer.
        needs_lake = any(move.before.versions != move.after.versions for move in all_moves)
        address_of_lake = (project.lake if project else home.lake) if needs_lake else None
        lake = stack.enter_context(open_lake(home.folder, address_of_lake, dry_run))
        return _Undo(run, original, about.started_at, project, exports, lake).execute(work)


def _change_sets(folder: Path, original: RunResult, exports: Collection[str]) -> list[ChangeSet]:
    if original.dry_run:
        raise UsageError(f"Run {original.run} was a dry run, so there is nothing to undo.")
    if original.status in (Status.PENDING, Status.RUNNING):
        raise UsageError(f"Run {original.run} has not ended. Wait for it, or cancel it.")
    change_sets = [each for each in ChangeSet.all_verified_in(folder) if each.parts]
    uncounted = {*exports, *(each.subject.name for each in change_sets if each.subject.by_lines)}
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


def _was_committed(database: Database, change_set: ChangeSet) -> bool:
    """Without a ledger it is taken that it was: rows that do not hold its values are left anyway."""
    origin = change_set.origin
    return (
        change_set.is_confirmed
        or not origin.ledger
        or has_committed(database.target, origin.qualified_ledger, origin.marker)
    )


def _managed_columns(shelf: Shelf, undone: int, own: int, origin: Origin) -> dict[TableName, set[str]]:
    """A later run may have moved a version or touch column that this one knew nothing of."""
    managed: dict[TableName, set[str]] = defaultdict(set)
    for number in {undone, *range(max(undone, own - _LATER_RUNS_SEARCHED), own)}:
        change_sets: list[ChangeSet] = []
        with suppress(DamagedFileError):  # at worst, rows whose version has moved are then left and listed
            change_sets = ChangeSet.all_in(shelf.pull(shelf.folder_of(number), ".json"))
        for each in change_sets:
            if _is_same_database(each.origin, origin):
                managed[each.subject.table].update(
                    filter(None, (each.subject.version_column, each.subject.touch_column))
                )
    return managed


def _is_same_database(one: Origin, other: Origin) -> bool:
    here, there = one.location, other.location
    if here and there and here.server and (here.server, here.database) == (there.server, there.database):
        return True
    return one.address == other.address


def _subjects(change_sets: Sequence[ChangeSet], moves: Sequence[Move]) -> dict[str, TableName]:
    tables = {each.subject.name: each.subject.table for each in change_sets}
    return tables | {each.name: each.table for each in moves}


class _Undo:
    def __init__(
        self,
        run: RecordedRun,
        original: RunResult,
        started_at: datetime,
        project: ProjectFile | None,
        exports: Collection[str],
        lake: Lake,
    ) -> None:
        self._lake = lake
        self._run = run
        self._undone = original.run
        self._started_at = started_at
        self._project = project
        loads = [each for each in reversed(original.imports) if each.table and each.name not in exports]
        self._tallies = {each.name: Tally(each.name, each.table) for each in loads}
        self._unfinished: set[str] = set()

    def execute(self, work: Sequence[tuple[Database, list[ChangeSet], list[Move]]]) -> RunResult:
        for _, change_sets, moves in work:
            for name, table in _subjects(change_sets, moves).items():
                self._unfinished.add(name)
                self._tallies.setdefault(name, Tally(name, str(table)))
        for name in self._tallies:
            self._record(name, Status.PENDING if name in self._unfinished else None)
        try:
            for database, change_sets, moves in reversed(work):
                self._undo(database, change_sets, moves)
        except InladeError as error:
            self._abandon(Status.FAILED, str(error))
        except KeyboardInterrupt:
            self._abandon(Status.CANCELLED, "Cancelled. Nothing of this import was undone.")
            raise Interrupted(self._run.result) from None
        return self._run.result

    def _undo(self, database: Database, change_sets: list[ChangeSet], moves: list[Move]) -> None:
        context, names = self._run.context, list(_subjects(change_sets, moves))
        origin = (change_sets or moves)[0].origin
        managed = _managed_columns(context.shelf, self._undone, context.number, origin)

        def work(transaction: Transaction) -> None:
            fresh = {name: Tally(name, self._tallies[name].table, datetime.now(UTC)) for name in names}
            self._tallies |= fresh
            undo_change_sets(transaction, change_sets, fresh, managed, self._started_at)
            for move in reversed(moves):
                take_back(transaction, move, self._lake, fresh[move.name])
            for name in names:
                self._run.expect(
                    transaction.origins, self._position(name), fresh[name].result(), self._hook_error(name)
                )

        def on_commit() -> None:
            for name in names:
                self._unfinished.remove(name)
                self._run.record(self._position(name), self._tallies[name].result(), self._hook_error(name))

        in_transaction(context, database, f"undo of {names[0]}", work, on_commit)
        for name in () if context.dry_run or not self._project else names:
            self._call_after(name, database)

    def _after_hook(self, name: str) -> Callable[..., Any] | None:
        found = self._project.imports.get(name) if self._project else None
        return found.definition.hooks.after if found else None

    def _hook_error(self, name: str) -> str | None:
        """What the record is to say if the process is killed between COMMIT and the end of the hook."""
        return HOOK_NOT_ENDED if self._after_hook(name) else None

    def _call_after(self, name: str, database: Database) -> None:
        try:
            context = hooks.context_for(self._run.context, self._tallies[name], database.connection.name)
            hooks.call(self._after_hook(name), context)
            self._run.note_finished(self._position(name))
        except InladeError as error:
            self._record(name, Status.FAILED, f"The rows were restored. {error}")

    def _abandon(self, status: Status, message: str | None) -> None:
        for name in (name for name in self._tallies if name in self._unfinished):
            self._tallies[name].forget_writes()
            self._record(name, status, message)
            message = None

    def _record(self, name: str, status: Status | None = None, error: str | None = None) -> None:
        self._run.record(self._position(name), self._tallies[name].result(status, error))

    def _position(self, name: str) -> int:
        return list(self._tallies).index(name)
