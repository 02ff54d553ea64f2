"""Several imports as one run in this process: parents first, and pruning last."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from typing import TYPE_CHECKING

from inlade.errors import InladeError, UsageError
from inlade.history.recovery import HOOK_NOT_ENDED, NOT_PRUNED
from inlade.loading.importing import Import
from inlade.loading.transaction import Transaction
from inlade.mapping.binding import Lookup, walk
from inlade.mapping.names import matches
from inlade.model.results import ImportResult, Interrupted, RunResult, Status
from inlade.model.tables import Place, TableName
from inlade.runs.impex_entries import AnyImport, ImpexImport
from inlade.runs.order import Footprint, dependency_order
from inlade.runs.recording import RecordedRun, RunSettings, recorded_run, uninterrupted
from inlade.runs.steps import Steps
from inlade.runs.work import Work

if TYPE_CHECKING:
    from inlade.ingest.extracts import Extract
    from inlade.loading.exporting import Export


def run_work(work: Work, settings: RunSettings, atomic: bool = False) -> RunResult:
    """A `UsageError` that the headers reveal is raised at once. Other failures are in the result."""
    imports = work.imports
    derived = next((each for each in imports if work.needs[each].readings), None)
    if atomic and derived and len(imports) > 1:
        raise UsageError(
            f"{derived.definition.name} reads the database that it writes, and would not see the rows of an "
            "open transaction. Run it after the others, without --atomic."
        )
    with ExitStack() as stack:
        for database in {each.database for each in imports}:
            stack.enter_context(closing(database))
        for feed in (each.feed for each in imports if isinstance(each, Import)):
            stack.enter_context(closing(feed))
        failures = _bind(imports)
        footprints = {each: _footprint(each, each in failures) for each in imports}
        written = {place for footprint in footprints.values() for place in footprint.places}
        for each, own in footprints.items():
            read = {place for place in written if any(r.names(place) for r in work.needs[each].readings)}
            footprints[each] = replace(own, needs=own.needs | read, wants=own.wants | read)
        stated = [
            {at for at, other in enumerate(imports) if other.definition.name in work.needs[each].imports}
            for each in imports
        ]
        # The files of one ImpEx import may write different tables, and yet must keep their order.
        for at in range(1, len(imports)):
            if imports[at].definition.name == imports[at - 1].definition.name:
                stated[at].add(at - 1)
        ordered = [imports[position] for position in dependency_order(list(footprints.values()), stated)]
        with recorded_run(settings) as run:
            return _LocalRun(run, work, ordered, footprints, failures).execute(atomic)


def _bind(imports: Sequence[AnyImport]) -> dict[AnyImport, InladeError]:
    failures: dict[AnyImport, InladeError] = {}
    for is_connecting in (True, False):
        for each in imports:
            try:
                if each not in failures:
                    step = each.find_table if is_connecting else each.check_headers
                    step()
            except UsageError as error:
                if len(imports) == 1:
                    raise
                raise UsageError(f"{each.definition.name}: {error}") from error
            except InladeError as error:
                failed = [other for other in imports if other.database is each.database and is_connecting]
                failures |= dict.fromkeys([each, *failed], error)
    return failures


def _footprint(each: AnyImport, has_failed: bool) -> Footprint:
    def place(name: TableName) -> Place:
        return each.database.connection.url, name

    if isinstance(each, ImpexImport):
        script = None if has_failed else each.foreseen()
        own = [place(table.name) for table in (*script.tables, *script.written)] if script else []
        read = frozenset(place(table.name) for table in (script.read if script else ()))
        return Footprint(own[0] if own else place(each.definition.table), frozenset(), read, frozenset(own))
    if each.table is None:
        return Footprint(place(each.definition.table), frozenset(), frozenset())
    references = [(key.parent, key.columns) for key in each.table.foreign_keys]
    for name, rule in each.definition.columns.items():
        # Until its feed has come, an import's look-ups are known only from its rules.
        if rule.lookup and rule.lookup.table and not has_failed and not each.binding:
            parent = each.database.catalog.get(rule.lookup.table)
            columns = matches(name, [column.name for column in each.table.columns])
            references.append((parent.name if parent else rule.lookup.table, tuple(columns)))
    if not has_failed and (binding := each.binding):
        references = [
            (value.parent.name, (found.column.name,))
            for found in binding.assignments
            for value in walk(found.value)
            if isinstance(value, Lookup)
        ]
    needs = {parent for parent, names in references if not any(each.table.column(n).nullable for n in names)}
    wants = {parent for parent, _ in references}
    return Footprint(place(each.table.name), frozenset(map(place, needs)), frozenset(map(place, wants)))


class _LocalRun:
    def __init__(
        self,
        run: RecordedRun,
        work: Work,
        imports: list[AnyImport],
        footprints: dict[AnyImport, Footprint],
        failures: dict[AnyImport, InladeError],
    ) -> None:
        self._run = run
        self._imports = imports
        self._footprints = footprints
        self._failures = failures
        self._work = work
        jobs: list[AnyImport | Export] = [*imports, *work.exports]
        self._positions = {each: position for position, each in enumerate(jobs)}
        self._steps = Steps(run.context, self._record, self._before_commit)
        self._pruning: AnyImport | None = None  # in a transaction of its own

    def execute(self, atomic: bool) -> RunResult:
        try:
            for job in self._positions:
                self._steps.record(job, Status.PENDING)
            self._extract_ahead()
            if atomic and self._imports:
                self._load(self._imports)
            else:
                self._load_each()
            for export in self._work.exports:
                self._export(export)
        except KeyboardInterrupt:
            with uninterrupted():
                self._end_unfinished(Status.CANCELLED, "Cancelled. Nothing of this import was written.")
            raise Interrupted(self._run.result) from None
        except Exception as error:
            self._end_unfinished(Status.FAILED, f"Unexpected {type(error).__name__}; nothing was written.")
            raise
        return self._run.result

    def _extract_ahead(self) -> None:
        """Together, so that a source's tables are of one snapshot. The rest is extracted in its turn."""
        readers: dict[Extract, list[AnyImport | Export]] = {}
        put_off: set[Extract] = set()
        for job, needs in self._work.needs.items():
            if needs.readings or needs.imports or job.hooks.before:
                put_off.update(needs.extracts)
            elif job not in self._failures:
                for extract in needs.extracts:
                    readers.setdefault(extract, []).append(job)

        def watch(extract: "Extract") -> None:
            for job in () if extract.has_ended else readers[extract]:
                job.tally.started_at = job.tally.started_at or datetime.now(UTC)
                self._steps.record(job, Status.RUNNING)

        if self._work.extractor:
            self._work.extractor.run([each for each in readers if each not in put_off], watch)

    def _load_each(self) -> None:
        """Derived tables are to see what pruning leaves, so a last phase also comes before each."""
        plain = [each for each in self._imports if not self._work.needs[each].readings]
        last_plain = self._positions[plain[-1]] if plain else 0
        for position, each in enumerate(self._imports):
            self._load([each])
            if position >= last_plain:
                for loaded in reversed(self._imports[: position + 1]):
                    self._prune(loaded)

    def _export(self, export: "Export") -> None:
        needs = self._work.needs[export]
        for other in self._failed():
            name = other.definition.name
            if name in needs.imports or any(
                each.names(place) for each in needs.readings for place in self._footprints[other].places
            ):
                self._steps.record(export, Status.BLOCKED, f"Not written, as {name} was not loaded.")
                return
        self._steps.export(export)

    def _load(self, group: list[AnyImport]) -> None:
        """Load the imports in one transaction."""
        if blocker := next((other for other in self._failed() if self._refers(group[0], other)), None):
            self._steps.record(group[0], Status.BLOCKED, f"Not loaded, as {blocker.definition.name} was not.")
        elif unbound := next((each for each in group if each in self._failures), None):
            self._steps.fail(group, unbound, self._failures[unbound])
        else:
            tables = [[table for _, table in self._footprints[each].places] for each in self._imports]
            later = {each: list(chain(*tables[self._positions[each] + 1 :])) for each in group}
            self._steps.load(group, later, pruned_apart=group if len(group) == 1 else ())
            self._note_hooks_ended(group)

    def _prune(self, each: AnyImport) -> None:
        if each.has_rows_to_prune:
            lost = (other.definition.name for other in self._failed() if self._refers(other, each))
            self._pruning = each
            self._steps.prune(each, next(lost, None))
            self._note_hooks_ended([each])

    def _record(self, job: "AnyImport | Export", result: ImportResult) -> None:
        is_loaded = result.status in (Status.SUCCEEDED, Status.PARTIAL)
        unfinished = self._unfinished(job) if is_loaded and isinstance(job, AnyImport) else None
        self._run.record(self._positions[job], result, unfinished)

    def _before_commit(self, transaction: Transaction, group: Sequence[AnyImport]) -> None:
        for job in group:
            self._run.expect(
                transaction.origins, self._positions[job], job.tally.result(), self._unfinished(job)
            )

    def _unfinished(self, job: AnyImport) -> str | None:
        """What an import that has committed would leave undone, if the process were killed."""
        if job.has_rows_to_prune and job is not self._pruning:
            return NOT_PRUNED
        return HOOK_NOT_ENDED if job.hooks.after else None

    def _note_hooks_ended(self, group: Sequence[AnyImport]) -> None:
        for job in group:
            if job.hooks.after and not job.has_rows_to_prune:
                self._run.note_finished(self._positions[job])

    def _failed(self) -> list[AnyImport]:
        lost = (Status.FAILED, Status.BLOCKED)
        return [each for each in self._imports if self._run.status_at(self._positions[each]) in lost]

    def _refers(self, child: AnyImport, parent: AnyImport) -> bool:
        own, other = self._footprints[child], self._footprints[parent]
        # The files of one import go in their order, or a later one would be overwritten on the next run.
        is_next_file = child is not parent and child.definition.name == parent.definition.name
        is_needed = parent.definition.name in self._work.needs[child].imports
        return is_next_file or is_needed or not own.wants.isdisjoint(other.places - own.places)

    def _end_unfinished(self, status: Status, message: str) -> None:
        for each, position in self._positions.items():
            if self._run.status_at(position) in (Status.PENDING, Status.RUNNING):
                if isinstance(each, AnyImport):
                    each.end_pruning()
                each.tally.forget_writes()
                self._steps.record(each, status, message if each is self._steps.current else None)
            elif isinstance(each, AnyImport) and each.has_rows_to_prune:
                self._steps.end_pruning(each, status, "The rows were loaded, but none was pruned.")
