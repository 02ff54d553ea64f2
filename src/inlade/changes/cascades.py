"""Finds the cascades by which a delete or an update would change rows that no change set records."""

from collections.abc import Collection, Sequence

from inlade.errors import GuardError
from inlade.mapping.names import Catalog, listed
from inlade.messages import advice
from inlade.model.frozen import frozen
from inlade.model.tables import ForeignKey, Table, TableName
from inlade.targets.protocol import CountsChanges, HidesReferrers, Target


@frozen
class Cascade:
    """One way in which a write reaches rows that undo could not restore, in words for the user."""

    effect: str  # follows "Deleting these rows" or "Pruning is refused: it"
    reason: str  # why a row is left as it is
    remedy: str | None = None  # None where removing the children first is the remedy

    def error(self, subject: str, remedy: str = "Delete those rows first") -> GuardError:
        return GuardError(
            f"{subject} {self.effect}, and could not be undone. Nothing was written. "
            + advice("{}, or allow it with {cascade}.", self.remedy or remedy)
        )


@frozen
class WatchedCascade:
    """A cascade that cannot be foreseen, but shows in the database's count of changed rows."""

    child: Table
    cascade: Cascade


@frozen
class AssumedCascade:
    """A cascade that can be neither foreseen nor counted, so it is taken to happen."""

    cascade: Cascade
    columns: tuple[str, ...]  # an update of any of these sets the cascade off


def delete_cascades(table: Table) -> list[ForeignKey]:
    """Return the foreign keys by which a delete would change other rows."""
    return [key for key in table.referenced_by if key.cascades(is_update=False)]


def update_cascades(table: Table, updated: Collection[str]) -> list[ForeignKey]:
    """Return the foreign keys by which an update of these columns would change other rows."""
    return [
        key
        for key in table.referenced_by
        if key.cascades(is_update=True) and not set(sources_of(table, key.parent_columns)).isdisjoint(updated)
    ]


def sources_of(table: Table, columns: Sequence[str]) -> tuple[str, ...]:
    """Return the columns whose update may change these. A generated column may depend on any other."""
    if any(table.column(name).computed for name in columns):
        return tuple(column.name for column in table.stored_columns)
    return tuple(columns)


def cascade_to_children(key: ForeignKey, is_update: bool) -> Cascade:
    if not is_update:
        return Cascade(f"would delete or alter rows of {key.child}", f"rows of {key.child} still refer to it")
    columns = listed(key.parent_columns)
    return Cascade(
        f"would alter rows of {key.child}, which refer to {columns} ON UPDATE {key.on_update.upper()}",
        f"rows of {key.child} refer to its {columns}, and would be altered",
        f"Leave {columns} as stored",
    )


def cascade_to_inheritor(table: Table, inheritor: TableName) -> Cascade:
    return Cascade(
        f"would delete rows of {inheritor}, which inherits from {table.name}",
        f"it is a row of {inheritor}, which inherits from {table.name}",
        f"Delete them by a load into {inheritor}",
    )


def require_whole_rows(table: Table) -> None:
    """Refuse a delete if some columns cannot be read, as its change set must hold them all."""
    if table.hidden_columns:
        raise GuardError(
            f"Rows of {table.name} cannot be deleted, as this user may not read "
            f"{listed(table.hidden_columns)}, which undo could not restore. Nothing was written. "
            f"Grant SELECT on the whole of {table.name}."
        )


def hidden_cascades(
    target: Target, catalog: Catalog, table: Table, updated: Collection[str] | None
) -> tuple[list[WatchedCascade], list[AssumedCascade]]:
    """Find the cascades that reading the child tables would miss. `updated` is None for a delete."""
    assumed = [
        AssumedCascade(
            Cascade(
                f"may delete or alter rows of {hidden.name}",
                f"rows of {hidden.name} may refer to it. {hidden.remedy}",
                hidden.remedy,
            ),
            hidden.columns,
        )
        for hidden in (target.hidden_referrers(table, updated) if isinstance(target, HidesReferrers) else ())
    ]
    keys = delete_cascades(table) if updated is None else update_cascades(table, updated)
    suspects = [
        (key.child, _to_hidden_rows(key.child), sources_of(table, key.parent_columns))
        for key in keys
        if catalog.table(key.child).hides_rows
    ]
    if updated and not set(table.partition_columns).isdisjoint(updated):
        # A row moves by a delete from its partition, which can set off ON DELETE.
        suspects += [
            (key.child, _by_moving(table, key.child), table.partition_columns)
            for key in delete_cascades(table)
        ]
    if suspects and isinstance(target, CountsChanges) and target.counts_changes():
        return [WatchedCascade(catalog.table(child), cascade) for child, cascade, _ in suspects], assumed
    remedy = "Switch track_counts on, by which PostgreSQL tells"
    for child, _, columns in suspects:
        reason = f"rows of {child} may refer to it. {remedy}"
        assumed.append(
            AssumedCascade(Cascade(f"may delete or alter rows of {child}", reason, remedy), columns)
        )
    return [], assumed


class CascadeMeter:
    """Tells which watched cascade a write has set off. Create it just before the write."""

    def __init__(self, target: Target, table: Table, watches: Sequence[WatchedCascade]) -> None:
        self._target = target
        self._table = table
        self._watches = watches
        self._before = self._counts()

    def cascade(self, written: int) -> Cascade | None:
        """`written` is the number of rows that the write itself has updated or deleted."""
        for watch, before, after in zip(self._watches, self._before, self._counts(), strict=True):
            if after - before > (written if watch.child.name == self._table.name else 0):
                return watch.cascade
        return None

    def _counts(self) -> list[int]:
        if not self._watches:
            return []
        assert isinstance(self._target, CountsChanges)
        return [self._target.changed_rows(watch.child) for watch in self._watches]


def _to_hidden_rows(child: TableName) -> Cascade:
    return Cascade(
        f"would delete or alter rows of {child} that row security hides from this role",
        f"rows of {child} that row security hides refer to it",
        "Have those rows removed first",
    )


def _by_moving(table: Table, child: TableName) -> Cascade:
    return Cascade(
        f"would delete or alter rows of {child}, by moving their parents to another partition",
        f"rows of {child} refer to it, and it would move to another partition",
        f"Leave {listed(table.partition_columns)} as stored",
    )
