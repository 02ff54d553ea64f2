"""Decides which stored rows a key can match when its unique index has a condition (`deleted_at is null`).

A row that meets the condition comes first. One that does not is passed over if the application took it out of
the index. If the import may have written it so, as a draft or by pruning, it still matches: otherwise each
load would insert it again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import field

import pyarrow as pa

from inlade.mapping.binding import Assignment, Binding, Input, Lookup, Value
from inlade.mapping.constants import default_of
from inlade.mapping.equality import KEEP_SQL, comparable, is_keep, is_unknown, ordered, same
from inlade.mapping.keys import key_condition
from inlade.mapping.names import find_column
from inlade.mapping.snapshots import Snapshot, old
from inlade.mapping.workspace import Workspace, literal
from inlade.model.frozen import frozen
from inlade.model.tables import Check, Column, Table
from inlade.targets.protocol import Target

# A view of the `id` of each row that the import has pruned. It exists if the binding has a `record`.
PRUNED = "pruned_rows"


def identity_sql(binding: Binding) -> str:
    """SQL for a stored row's `id` in PRUNED."""
    table = binding.table
    parts = [comparable(table.column(name).type, old(table, name)) for name in binding.identity]
    return f"coalesce({parts[0]}, '')" if len(parts) == 1 else f"to_json([{', '.join(parts)}])::varchar"


def is_recorded_sql(binding: Binding) -> str:
    return f"{identity_sql(binding)} in (from {PRUNED})" if binding.record else "true"


@frozen
class PrunedRows:
    """The rows that the import's own soft pruning has marked."""

    sql: str = "false"
    columns: tuple[str, ...] = ()
    time: Column | None = None  # holds when a row was pruned


@frozen
class PartialMatch:
    table: Table
    key: tuple[str, ...]
    condition: Check
    updated: Mapping[str, Value] = field(default_factory=dict)  # the columns that the feed keeps in step
    fixed: Mapping[str, Value] = field(default_factory=dict)  # constants, and values for new rows only
    pruned: PrunedRows = PrunedRows()

    @classmethod
    def of_key(cls, binding: Binding, pruned: PrunedRows) -> "PartialMatch | None":
        return cls._of_import(binding, binding.key_columns, pruned)

    @classmethod
    def of_lookup(cls, binding: Binding, lookup: Lookup) -> "PartialMatch | None":
        by = tuple(part.column.name for part in lookup.by)
        if binding.is_self_reference(lookup):
            # This very feed may restore a parent that pruning has marked.
            soft = binding.definition.prune.set if binding.definition.prune else ()
            columns = tuple(find_column(binding.table, name).name for name in soft)
            return cls._of_import(binding, by, PrunedRows(is_recorded_sql(binding), columns))
        condition = key_condition(lookup.parent, by)
        return cls(lookup.parent, by, condition, fixed=lookup.on_create) if condition else None

    @classmethod
    def _of_import(cls, binding: Binding, key: tuple[str, ...], pruned: PrunedRows) -> "PartialMatch | None":
        if (condition := key_condition(binding.table, key)) is None:
            return None
        fixed: dict[str, Value] = {}
        updated: dict[str, Value] = {}
        for assignment in binding.assignments:
            (fixed if _is_fixed(assignment) else updated)[assignment.column.name] = assignment.value
        return cls(binding.table, key, condition, updated, fixed, pruned)

    def passed_over(self, workspace: Workspace, target: Target, stored: str, rows: str) -> str:
        """SQL that is true for the rows of the snapshot `stored` that the application has taken out."""
        outside = self._outside(workspace, target, stored)
        return f"({outside} and {self._is_altered(workspace, rows)})" if outside else "false"

    def narrow(
        self, workspace: Workspace, target: Target, snapshot: Snapshot, rows: str, sought: Sequence[str]
    ) -> Snapshot:
        """Return the snapshot with only the rows that can match. `sought` are the key's slots in `rows`."""
        outside = self._outside(workspace, target, snapshot.name)
        if outside is None:
            return snapshot
        keys = [key(old(self.table, name)) for key, name in zip(snapshot.keys, self.key, strict=True)]
        feed_keys = [key(f"given.{slot}") for key, slot in zip(snapshot.keys, sought, strict=True)]
        time, pruned_at = self.pruned.time, "null::bigint"
        if time is not None:
            pruned_at = (
                f"case when {self.pruned.sql} then {ordered(time.type, old(self.table, time.name))} end"
            )
        workspace.view(
            "candidates",
            f"""
            select *, {outside} as outside, {pruned_at} as pruned_at, [{", ".join(keys)}] as own_key
            from {snapshot.name} where not ({outside} and {self._is_altered(workspace, rows)})
            """,
        )
        # Of several soft-pruned rows, the one pruned last is restored. Any other tie becomes a reject.
        name = workspace.unique_name("stored")
        workspace.create(
            name,
            f"""
            select candidates.* exclude (outside, pruned_at, own_key)
            from candidates left join (
                select own_key as its_key, bool_or(not outside) as is_held, max(pruned_at) as last_pruned
                from candidates group by own_key having count(*) > 1 and bool_or(outside)
            ) on own_key = its_key
            where its_key is null or not outside or {self._is_meant(rows, feed_keys)}
               or not (is_held or coalesce(pruned_at < last_pruned, false))
            """,
        )
        workspace.drop(snapshot.name)
        return Snapshot(name, snapshot.keys)

    def _outside(self, workspace: Workspace, target: Target, stored: str) -> str | None:
        """SQL that is true for the rows that do not meet the condition. None if all do."""
        columns = [old(self.table, name) for name in self.condition.columns]
        failing = workspace.unique_name("outside")
        values = ", ".join(f"{column} as value_{number}" for number, column in enumerate(columns))
        # A value that a dry run leaves unknown is assumed to meet the condition.
        known = " and ".join(f"not coalesce({is_unknown(column)}, false)" for column in columns)
        workspace.create(failing, f"select {values} from {stored} limit 0")
        for batch in workspace.batches(f"select distinct {values} from {stored} where {known}"):
            cells = batch.rename_columns(list(self.condition.columns))
            if positions := target.violations(self.table, self.condition, cells):
                workspace.append(failing, batch.take(pa.array(positions)))
        if not workspace.count(failing):
            return None
        equal = " and ".join(
            f"value_{number} is not distinct from {column}" for number, column in enumerate(columns)
        )
        return f"exists (from {failing} where {equal})"

    def _is_altered(self, workspace: Workspace, rows: str) -> str:
        """SQL that is true where a column of the condition holds what the import does not put there."""
        altered = []
        for name in self.condition.columns:
            if name not in self.key and name not in self.updated:
                column, stored = self.table.column(name), old(self.table, name)
                value = _initial(column)
                is_initial = same(column.type, stored, value)
                if name in self.fixed:
                    slot, initials = self.fixed[name].slot, workspace.unique_name("initials")
                    value = f"case when {is_keep(slot)} then {value} else {slot} end"
                    workspace.create(initials, f"select distinct {value} as initial from {rows}")
                    is_initial = f"exists (from {initials} where initial is not distinct from {stored})"
                if name in self.pruned.columns:
                    is_initial += f" or coalesce({self.pruned.sql}, false)"
                altered.append(f"not ({is_initial})")
        return f"({' or '.join(altered) or 'false'})"

    def _is_meant(self, rows: str, keys: Sequence[str]) -> str:
        """SQL that is true where a feed row has a stored row's key and agrees on the condition's columns."""
        names = [name for name in self.condition.columns if name in self.updated and name not in self.key]
        if not names:
            return "false"
        alike = " and ".join(
            same(self.table.column(name).type, f"given.{self.updated[name].slot}", old(self.table, name))
            for name in names
        )
        return f"exists (from {rows} as given where [{', '.join(keys)}] = own_key and {alike})"


def _is_fixed(assignment: Assignment) -> bool:
    value = assignment.value
    is_constant = isinstance(value, Input) and value.rule.constant is not None and not value.rule.name_part
    return assignment.insert_only or is_constant


def _initial(column: Column) -> str:
    """SQL for what a new row holds. If only the database will know, that is KEEP, which equals nothing."""
    is_left_to_database = column.computed or (column.has_default and column.constant_default is None)
    return KEEP_SQL if is_left_to_database else literal(default_of(column))
