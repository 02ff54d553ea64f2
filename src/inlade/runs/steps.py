"""The steps of a run that is recorded as it goes: loading in one transaction, pruning and exporting."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from inlade.errors import GuardError, InladeError
from inlade.loading.context import RunContext
from inlade.loading.transaction import Transaction
from inlade.model.results import HELD_BACK, ImportResult, Status
from inlade.model.tables import TableName
from inlade.runs.attempts import in_transaction
from inlade.runs.impex_entries import AnyImport

if TYPE_CHECKING:
    from inlade.loading.exporting import Export


class Steps:
    """A failure is recorded, and kept in `errors`; it is not raised."""

    def __init__(
        self,
        run: RunContext,
        record: "Callable[[AnyImport | Export, ImportResult], None]",
        before_commit: Callable[[Transaction, Sequence[AnyImport]], None] = lambda *_: None,
    ) -> None:
        self._run = run
        self._record = record
        self._before_commit = before_commit
        self.current: AnyImport | Export | None = None
        self.errors: list[InladeError] = []

    def record(
        self, each: "AnyImport | Export", status: Status | None = None, error: str | None = None
    ) -> None:
        if status is None and isinstance(each, AnyImport) and each.is_first_pass:
            status = Status.RUNNING
        self._record(each, each.tally.result(status, error))

    def export(self, export: "Export") -> None:
        self.current = export
        self.record(export, Status.RUNNING)
        try:
            export.write(self._run)
        except InladeError as error:
            self.errors.append(error)
            export.tally.guard = error.guard if isinstance(error, GuardError) else None
            self.record(export, Status.FAILED, str(error))
        else:
            self.record(export)

    def load(
        self,
        group: Sequence[AnyImport],
        later: Mapping[AnyImport, Collection[TableName]],
        pruned_apart: Collection[AnyImport],
    ) -> None:
        """In one transaction. `later` has the tables whose imports each one's pruning waits for."""

        def write(transaction: Transaction) -> None:
            if self._run.review:
                self._run.review.begin()
            if len(group) > 1:
                # In one order, so that two such runs cannot each wait for the other.
                for each in sorted(group, key=lambda each: each.tally.table):
                    self.current = each
                    each.rebind_if_altered()
                    each.lock(transaction)
            for each in group:
                self.current = each
                each.start()
                each.on_sets = partial(self.record, each, Status.RUNNING)
                self.record(each, Status.RUNNING)
                each.write(transaction, later[each])
            for each in reversed(group):
                if each.has_rows_to_prune and each not in pruned_apart:
                    self.current = each
                    each.prune(transaction)
                    each.end_pruning()
            if self._run.review:
                self._run.review.conclude()
            self._before_commit(transaction, group)

        def on_commit() -> None:
            for each in group:
                self.record(each)

        try:
            in_transaction(self._run, group[0].database, group[0].definition.name, write, on_commit)
        except InladeError as error:
            self.fail(group, next((each for each in group if each is self.current), group[0]), error)
        else:
            self.call_after(group)

    def fail(self, group: Sequence[AnyImport], culprit: AnyImport, error: InladeError) -> None:
        self.errors.append(error)
        for each in group:
            each.forget_writes()
            if each.definition.name == culprit.definition.name:
                each.tally.guard = error.guard if isinstance(error, GuardError) else None
                self.record(each, Status.FAILED, str(error))
            else:
                self.record(each, Status.BLOCKED, f"Not loaded, as {culprit.definition.name} was not.")

    def prune(self, each: AnyImport, lost_child: str | None) -> None:
        def prune(transaction: Transaction) -> None:
            each.prune(transaction)
            self._before_commit(transaction, [each])

        if lost_child:
            each.tally.warn(f"{HELD_BACK}{lost_child} was not loaded.")
            self.end_pruning(each, Status.PARTIAL)
        else:
            try:
                in_transaction(
                    self._run, each.database, each.definition.name, prune, partial(self.end_pruning, each)
                )
            except InladeError as error:
                self.errors.append(error)
                self.end_pruning(
                    each, Status.FAILED, "The rows were loaded, but none was pruned. " + str(error)
                )
        self.call_after([each])

    def end_pruning(self, each: AnyImport, status: Status | None = None, error: str | None = None) -> None:
        each.end_pruning()
        if status:
            each.tally.forget_pruning()
        self.record(each, status, error)

    def call_after(self, group: Sequence[AnyImport]) -> None:
        for each in (each for each in group if not each.has_rows_to_prune):
            try:
                each.call_after(self._run)
            except InladeError as error:
                self.errors.append(error)
                self.record(each, Status.FAILED, f"The rows were written. {error}")
            except KeyboardInterrupt:
                self.record(
                    each, Status.CANCELLED, "The rows were written, but its `after` hook did not end."
                )
                raise
