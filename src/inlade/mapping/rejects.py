"""Keeps the rejects of one import, each row with its first reason."""

from collections.abc import Iterator

import pyarrow as pa

from inlade.mapping.workspace import Workspace, literal
from inlade.model.feeds import ROW

_LONGEST_VALUE = 200
_VALUE = f"""
    replace(case when length(value) > {_LONGEST_VALUE} then value[:{_LONGEST_VALUE}] || '...' else value end,
            chr(0), '\\0')
"""


class Rejects:
    def __init__(self, workspace: Workspace, name: str = "rejects") -> None:
        self._workspace = workspace
        self.name = name
        self.lacks_row = f"({ROW} not in (select {ROW} from {name}))"  # SQL, for any relation with ROW
        workspace.run(
            f"create or replace table {name} ({ROW} bigint, label varchar, reason varchar, value varchar)"
        )

    def append(self, rejects: pa.Table) -> None:
        """Add ROW, `label`, `reason` and `value` of rows that are not yet rejected."""
        self._workspace.append(self.name, rejects)

    def add(self, rows: str, label: str | None, reason: str, value: str = "null") -> int:
        """Reject the rows of a relation. `reason` and `value` are SQL over it."""
        added = self._workspace.value(f"""
            insert into {self.name}
            select distinct on ({ROW}) {ROW}, {literal(label)}, {reason}, {value}
            from (select * from {rows}) where {self.lacks_row}
        """)
        return int(added)

    def withdraw(self, rows: str) -> None:
        self._workspace.run(f"delete from {self.name} where {ROW} in (select {ROW} from {rows})")

    def count(self) -> int:
        return self._workspace.count(self.name)

    def rows_with_reason(self, pattern: str) -> str:
        """Return a query for the ROW of each reject whose reason matches the pattern."""
        return f"select {ROW} from {self.name} where regexp_matches(reason, {literal(pattern)})"

    def commonest(self, most: int) -> list[tuple[str | None, str, int, int, str | None]]:
        """Return the label, reason, count, first row and first value of the most frequent rejects."""
        return self._workspace.run(f"""
            select label, reason, count(*), min({ROW}), arg_min_null({_VALUE}, {ROW})
            from {self.name} group by label, reason order by count(*) desc, min({ROW}) limit {most}
        """)

    def in_order(self, value_in_reason: bool = True) -> Iterator[pa.Table]:
        return self._workspace.batches(f"{self.explained(value_in_reason)} order by {ROW}")

    def explained(self, value_in_reason: bool = True) -> str:
        """Return a query for ROW, `label`, `reason` and `value`."""
        reason = f"reason || coalesce(': ' || {_VALUE}, '')" if value_in_reason else "reason"
        return f"select {ROW}, label, {reason} as reason, {_VALUE} as value from {self.name}"
