"""The rejects of one import, each row with its first reason."""

from collections.abc import Iterator

import pyarrow as pa

from inlade.mapping.workspace import Workspace, literal
from inlade.model.feeds import ROW

_LONGEST_VALUE = 200


class Rejects:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        workspace.run(f"""
            create table rejects (
                {ROW} bigint, label varchar, reason varchar, value varchar, by_comparing boolean default false
            )
        """)

    NOT_REJECTED = f"{ROW} not in (select {ROW} from rejects)"

    def append(self, rejects: pa.Table, by_comparing: bool = False) -> None:
        """Add ROW, `label`, `reason` and `value` of rows that are not yet rejected."""
        flag = pa.repeat(pa.scalar(by_comparing), len(rejects))
        self._workspace.append("rejects", rejects.append_column("by_comparing", flag))

    def add(
        self, rows: str, label: str | None, reason: str, value: str = "null", by_comparing: bool = True
    ) -> int:
        """Reject the rows of a relation. `reason` and `value` are SQL over it."""
        added = self._workspace.value(f"""
            insert into rejects
            select distinct on ({ROW}) {ROW}, {literal(label)}, {reason}, {value}, {by_comparing}
            from (select * from {rows}) where {self.NOT_REJECTED}
        """)
        return int(added)

    def forget_comparing(self) -> None:
        """Before another attempt, in which the table may hold other rows."""
        self._workspace.run("delete from rejects where by_comparing")

    def count(self) -> int:
        return int(self._workspace.value(f"select count(distinct {ROW}) from rejects"))

    def commonest(self, most: int) -> list[tuple[str | None, str, int, int, str | None]]:
        """Label, reason, count, and the first row with its value."""
        return self._workspace.run(f"""
            select label, reason, count(*), min({ROW}), arg_min_null({_VALUE}, {ROW})
            from rejects group by label, reason order by count(*) desc, min({ROW}) limit {most}
        """)

    def in_order(self) -> Iterator[pa.Table]:
        """ROW, `label`, and `reason` with the value in it."""
        return self._workspace.batches(f"""
            select {ROW}, label, reason || coalesce(': ' || {_VALUE}, '') as reason
            from rejects order by {ROW}
        """)


_VALUE = f"""
    replace(case when length(value) > {_LONGEST_VALUE} then value[:{_LONGEST_VALUE}] || '...' else value end,
            chr(0), '\\0')
"""
