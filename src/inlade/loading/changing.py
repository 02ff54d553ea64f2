"""Changing the table for mapped rows: the order of pruning and merging, and the guards on rejects."""

from collections.abc import Collection

from inlade.errors import GuardError
from inlade.loading.attempt import Attempt
from inlade.loading.merging import Merger
from inlade.loading.overtaking import withdraw_mended
from inlade.loading.padded_keys import guard_padded_keys
from inlade.loading.pruning import Pruner, Removal
from inlade.messages import advice
from inlade.model.definitions import ImportDefinition, Mode
from inlade.model.tables import TableName


def change_table(attempt: Attempt, loaded_later: Collection[TableName]) -> Removal | None:
    """If tables are loaded later, the rows to prune are returned for the run's last phase."""
    definition, table, tally = attempt.binding.definition, attempt.binding.table, attempt.tally
    pruner, removal = Pruner(attempt), None

    def guard() -> None:
        tally.counts["superseded"] += withdraw_mended(attempt.workspace, attempt.rejects, attempt.binding)
        known = attempt.count_known_rejects()
        read, rejected = tally.counts["read"] - known, attempt.rejects.count() - known
        guard_rejects(definition, read, rejected)
        attempt.guards.check_rejects(read, rejected)

    guard()
    guard_padded_keys(attempt)
    # Rows that leave first free their unique values, but a row's children may yet get another parent.
    refers_to_itself = any(key.parent == table.name for key in table.foreign_keys)
    removes_first = not loaded_later and not refers_to_itself and definition.writers == 1
    if definition.mode is Mode.REPLACE:
        attempt.guards.check_replacing(attempt.workspace, attempt.snapshots, attempt.binding)
        pruner.empty_table()
    elif definition.prune and attempt.may_prune and (removal := pruner.find(loaded_later)) and removes_first:
        pruner.remove(removal)
    Merger(attempt).merge(guard)
    if removal:
        pruner.check_shrinkage(removal)
        if not loaded_later and not removes_first:
            pruner.remove(removal)
    return removal if loaded_later else None


def guard_rejects(definition: ImportDefinition, read: int, rejected: int) -> None:
    limit, replaces = definition.max_rejects, definition.mode is Mode.REPLACE
    share = f"{rejected:,} of {read:,} rows {'was' if rejected == 1 else 'were'} rejected"
    if replaces and not read:
        raise GuardError(f"The feed is empty, so {definition.table} was not replaced.")
    if limit and rejected > limit.of(read):
        raise GuardError(advice("{}, and {max_rejects} is {}. Nothing was written.", share, limit))
    if replaces and rejected:
        raise GuardError(f"{share}, so {definition.table} was not replaced.")
