"""Changes that are yet to be written, as a table in the workspace."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from inlade.mapping.equality import KEEP_SQL, is_keep
from inlade.mapping.snapshots import old
from inlade.mapping.workspace import literal
from inlade.model.tables import Table

ACTION = "_action"


class Action(StrEnum):
    INSERT = "insert"
    UPDATE = "update"
    DELETE = "delete"


def new(table: Table, column_name: str) -> str:
    return old(table, column_name).replace("old", "new")


@dataclass(frozen=True)
class PendingChanges:
    """Has ROW, LINE, ACTION, HANDLE, and `old` and `new` columns. A value that changes nothing is KEEP."""

    name: str
    table: Table
    key: tuple[str, ...]
    fetched: tuple[str, ...]  # the columns that have an old value
    written: tuple[str, ...]  # and those that have a new one

    @property
    def identity(self) -> tuple[str, ...]:
        return self.table.primary_key or self.key

    def before(self, column_name: str) -> str:
        """SQL for the stored value; KEEP if it is not known."""
        return old(self.table, column_name) if column_name in self.fetched else KEEP_SQL

    def after(self, column_name: str) -> str:
        """SQL for the value once the change is written; KEEP if only the database will know."""
        unwritten = literal(None) if not self.table.column(column_name).has_default else KEEP_SQL
        if self.table.column(column_name).computed:
            return KEEP_SQL
        otherwise = (
            f"case when {ACTION} = '{Action.INSERT}' then {unwritten} else {self.before(column_name)} end"
        )
        if column_name not in self.written:
            return otherwise
        value = new(self.table, column_name)
        return f"case when {is_keep(value)} then {otherwise} else {value} end"

    def sets(self, column_names: Iterable[str]) -> str:
        """SQL that is true for an insert, and for an update of any of the columns."""
        updates = [f"not {is_keep(new(self.table, name))}" for name in column_names if name in self.written]
        updates_any = " or ".join(updates) or "false"
        return f"({ACTION} = '{Action.INSERT}' or ({ACTION} = '{Action.UPDATE}' and ({updates_any})))"

    def clears(self, column_names: Iterable[str]) -> str:
        """SQL that is true where a stored row gives up its values in the columns."""
        return (
            f"({ACTION} = '{Action.DELETE}' or ({ACTION} = '{Action.UPDATE}' and {self.sets(column_names)}))"
        )
