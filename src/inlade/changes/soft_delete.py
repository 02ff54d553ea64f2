"""Soft pruning: the values that mark a row as pruned, and those that it gets back when it returns."""

from inlade.errors import UsageError
from inlade.mapping.binding import Binding, PruneRecord
from inlade.mapping.constants import cast_constant, default_of, now_text
from inlade.mapping.equality import same
from inlade.mapping.names import find_column
from inlade.mapping.partial_keys import PRUNED, PartialMatch, PrunedRows, identity_sql, is_recorded_sql
from inlade.mapping.snapshots import old
from inlade.mapping.workspace import Workspace, literal
from inlade.model.frozen import frozen
from inlade.model.tables import Column, Kind

_NOW = "now()"

# Tables of `id`, from which the record of pruned rows is brought up to date.
NEWLY_PRUNED = "newly_pruned"
NO_LONGER_PRUNED = "no_longer_pruned"
NOT_RESTORED = "not_restored"  # as the record is lost

_HIDDEN_BY_OTHERS = "hidden_by_others"


@frozen
class SoftColumn:
    column: Column
    removed: str | None
    restored: str | None
    is_time: bool  # set to the time of pruning, so any value means pruned


def soft_columns(binding: Binding) -> list[SoftColumn]:
    prune = binding.definition.prune
    if prune is None:
        return []
    restore = {find_column(binding.table, name).name: text for name, text in prune.restore.items()}
    columns = []
    for name, text in prune.set.items():
        column = find_column(binding.table, name)
        if column.name in (*binding.identity, *binding.key_columns) or column.computed:
            raise UsageError(f"Pruning cannot set {column.name}, which is computed or part of a key.")
        is_time = text is not None and text.lower() == _NOW
        removed = (
            now_text(column, binding.definition.read.timezone) if is_time else cast_constant(column, text)
        )
        if column.name in restore:
            restored = cast_constant(column, restore[column.name])
        elif column.type.kind is Kind.BOOLEAN and removed in ("true", "false"):
            restored = "false" if removed == "true" else "true"
        else:
            restored = None if default_of(column) == removed else default_of(column)
        if not is_filled(binding, column) and (
            restored == removed or (restored is None and not column.nullable)
        ):
            raise UsageError(f"Say what {column.name} holds when a pruned row returns, with `restore`.")
        columns.append(SoftColumn(column, removed, restored, is_time))
    return columns


def partial_match(binding: Binding) -> PartialMatch | None:
    """Return how the import's key matches, if only a partial index makes it unique."""
    if binding.period:  # the periods tell which row counts
        return None
    soft, pruned = soft_columns(binding), PrunedRows()
    if soft:
        time = next((marked.column for marked in soft if marked.is_time), None)
        is_own = f"({has_marks_sql(binding)} and {is_recorded_sql(binding)})"
        pruned = PrunedRows(is_own, tuple(marked.column.name for marked in soft), time)
    return PartialMatch.of_key(binding, pruned)


def is_filled(binding: Binding, column: Column) -> bool:
    """Whether the feed says what the column holds in a stored row, in which case nothing is restored."""
    assignment = binding.assignment(column.name)
    return assignment is not None and not assignment.insert_only


def recorded_columns(binding: Binding) -> tuple[str, ...]:
    """Return the columns that a snapshot needs for comparing it with the record of pruned rows."""
    soft = [marked.column.name for marked in soft_columns(binding)]
    return (*binding.identity, *soft) if soft else ()


def check_record(workspace: Workspace, binding: Binding, stored: str, is_in_feed: str) -> None:
    """Find the rows of a snapshot that someone else has hidden, or has brought back."""
    if not binding.record:
        return
    marks, identity = has_marks_sql(binding), identity_sql(binding)
    workspace.create(
        "unrecorded",
        f"""
        select own.*
        from (select {identity} as id, coalesce({marks}, false) as has_marks from {stored}) as own
        left join {PRUNED} as recorded on recorded.id = own.id
        where has_marks = (recorded.id is null)
        """,
    )
    workspace.view(_HIDDEN_BY_OTHERS, "select id from unrecorded where has_marks")
    workspace.run(f"insert into {NO_LONGER_PRUNED} select id from unrecorded where not has_marks")
    if binding.record is PruneRecord.LOST and any(
        not is_filled(binding, soft.column) for soft in soft_columns(binding)
    ):
        workspace.run(
            f"insert into {NOT_RESTORED} select {identity} from {stored} where {marks} and {is_in_feed}"
        )


def note_pruned(workspace: Workspace, binding: Binding, rows: str) -> None:
    if binding.record:
        workspace.run(f"insert into {NEWLY_PRUNED} select {identity_sql(binding)} from {rows}")


def note_updated(workspace: Workspace, binding: Binding, rows: str) -> None:
    """Note the pruned rows among these, as an update restores them."""
    if binding.record:
        pruned = f"({rows}) where {is_pruned_sql(binding)}"
        workspace.run(f"insert into {NO_LONGER_PRUNED} select {identity_sql(binding)} from {pruned}")


def is_pruned_sql(binding: Binding) -> str:
    """Return SQL that is true for the rows that the import itself has hidden. Call `check_record` first."""
    is_own = f"{identity_sql(binding)} not in (from {_HIDDEN_BY_OTHERS})" if binding.record else "true"
    return f"({has_marks_sql(binding)} and {is_own})"


def has_marks_sql(binding: Binding) -> str:
    return " and ".join(
        f"{old(binding.table, soft.column.name)} is not null"
        if soft.is_time
        else same(soft.column.type, old(binding.table, soft.column.name), literal(soft.removed))
        for soft in soft_columns(binding)
    )
