"""What the steps of one import share, through all its attempts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from inlade.changes.change_set import ChangeSet
from inlade.loading import hooks
from inlade.loading.context import Database, RunContext
from inlade.loading.feeds import FeedSource
from inlade.loading.guards.baseline import GuardSettings
from inlade.loading.guards.checks import Guards
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction
from inlade.mapping.snapshots import Snapshots
from inlade.mapping.workspace import Workspace
from inlade.messages import PASS, advice
from inlade.model.definitions import ImportDefinition, Mode, Overwrite
from inlade.model.frozen import frozen
from inlade.model.hooks import HookContext
from inlade.model.tables import Table

if TYPE_CHECKING:
    from inlade.loading.incremental.import_state import StateTracker

_FEW_ROWS = 5000


@frozen(kw_only=True)
class ImportContext:
    definition: ImportDefinition
    database: Database
    feed: FeedSource
    guard_settings: GuardSettings = field(default_factory=GuardSettings)
    tracker: "StateTracker | None" = None  # only a project's imports keep a state between runs
    memory_limit: int | None = None
    may_prune: bool = True  # if false, the `prune` rule stays, as its scope and `set` also affect the rows
    may_prune_children: bool = False  # even without `may_prune`
    is_first_pass: bool = False
    compares_all: bool = False  # also the rows that the feed has not changed, so that missing ones come back

    @cached_property
    def tally(self) -> Tally:
        return Tally(self.definition.name, str(self.definition.table))

    @property
    def skips_unchanged_rows(self) -> bool:
        """Whether the rows that the feed has not changed need not be compared with the table."""
        definition = self.definition
        rules = {definition.overwrite, *(rule.overwrite for rule in definition.columns.values())}
        # Each level of a document needs the stored rows of the one above.
        is_document = definition.children or definition.link
        return definition.spares_edits and not (Overwrite.ALWAYS in rules or is_document or self.compares_all)

    def guards(self, table: Table | None, goes_on: bool = False) -> Guards:
        """Return guards that compare this load with the import's baseline."""
        baseline = former = None
        if self.tracker:
            state = self.tracker.state(table)
            baseline = state.baseline
            if not baseline and not state.position:
                former = self.tracker.former(table, self.guard_settings.feed)
        settings = replace(self.guard_settings, goes_on=goes_on, skips_rows=self.skips_unchanged_rows)
        return Guards(self.definition, settings, self.tally, baseline, former)

    @contextmanager
    def workspace(self, transaction: Transaction, long_columns: int) -> Iterator[tuple[Workspace, Snapshots]]:
        reads_all = self.definition.prune or self.definition.mode is Mode.REPLACE
        is_small = not reads_all and (self.feed.estimated_rows or _FEW_ROWS) < _FEW_ROWS
        with transaction.run.workspace(self.memory_limit, is_small, long_columns) as workspace:
            snapshots = Snapshots(workspace, lambda: transaction.target, self.database.rehearsed)
            try:
                yield workspace, snapshots
            finally:
                snapshots.stop()

    def hook_context(self, run: RunContext, with_result: bool = True) -> HookContext:
        return hooks.context_for(run, self.tally, self.database.connection.name, with_result)

    @contextmanager
    def rehearsal(self, transaction: Transaction) -> Iterator[None]:
        """Run the block as a dry run, and let the `on_changes` hook and an upload's preview refuse it."""
        run, known = transaction.run, len(transaction.change_sets)
        with transaction.rehearsal():
            yield
            if self.definition.hooks.on_changes and (planned := transaction.change_sets[known:]):
                tally = deepcopy(self.tally)
                tally.add_change_sets(planned)
                hook_context = hooks.context_for(run, tally, self.database.connection.name)
                hooks.call(self.definition.hooks.on_changes, hook_context)
        if run.review:
            if not transaction.earlier:
                run.review.conclude()
            run.review.begin()
            run.review.allow_missing()

    def report_changes(self, transaction: Transaction, written: Sequence[ChangeSet]) -> None:
        """Add change sets to the tally, and let the `on_changes` hook refuse them before COMMIT."""
        if not written:
            return
        self.tally.add_change_sets(written)
        self.tally.name_codes(self.database.catalog, self.definition)
        if not transaction.parts:  # else the hook has seen a rehearsal, before the first part
            hooks.call(self.definition.hooks.on_changes, self.hook_context(transaction.run))
        if self.database.ledger_is_forbidden:
            self.tally.warn(
                "The table inlade_ledger may not be created or written, so after a lost connection it "
                "could not be told whether the import had committed. "
                + advice("Have it created, or {} {ledger:off}.", PASS)
            )
