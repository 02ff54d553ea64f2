"""Collects what is wrong in each document, at whatever level, and says which documents that holds back."""

import pyarrow as pa

from inlade.changes.duplicates import RIVALS, clear_rivals
from inlade.loading.write_step import RowWriter
from inlade.mapping.rejects import Rejects
from inlade.mapping.workspace import Workspace
from inlade.model.documents import RejectUnit
from inlade.model.feeds import LINE, ROW

# SQL for the words by which the other rows of a document point to a fault.
CAUSE = "'line ' || line || coalesce(', ' || label, '')"

# Each costs a round, and thousands of faulty documents that want one value would win it in turn.
MOST_PARDONS = 8


class Faults:
    """The rejects that rows have earned by themselves. They outlast a round that is rolled back."""

    def __init__(self, workspace: Workspace, ties: pa.Table, unit: RejectUnit) -> None:
        self._workspace = workspace
        self._pardons = 0
        self.name = f"{workspace.schema}.faults"
        self.holds = f"{workspace.schema}.holds"  # a view of `document`, and the `cause` that holds it back
        # ROW is the row that stands for the record. `rival` is a document that took a value which it wants.
        workspace.run(f"""
            create table {self.name} (
                level varchar, {ROW} bigint, source bigint, document bigint, line bigint,
                label varchar, reason varchar, value varchar, rival bigint
            )
        """)
        workspace.load("tied", [ties])
        workspace.view(
            self.holds,
            f"""
            select document, arg_min({CAUSE}, source) as cause
            from (select document, source, line, label from faults where {unit is RejectUnit.DOCUMENT}
                  union all select tied.document, source, line, label from tied join faults using (source))
            group by document
            """,
        )

    def collect(self, level: Workspace, rejects: Rejects, condition: str) -> int:
        """Take the rejects of a level that meet the condition, and return how many.

        The rows of a group repeat their record's values, so only the first with each fault is taken.
        """
        count = level.value(f"""
            insert into {self.name}
            select distinct on (records.record, label, reason, value)
                   '{level.schema}', records.record, records.source, records.document, records.{LINE},
                   label, reason, value, winners.document
            from (from {rejects.name} where {condition}) as rejects
            join records using ({ROW})
            left join {RIVALS} using ({ROW})
            left join records as winners on winners.{ROW} = {RIVALS}.rival
            where not records.is_filtered
            order by records.record, label, reason, value, records.source
        """)
        return int(count)

    def of(self, level: Workspace) -> str:
        """Return a query for the first fault of each of a level's records."""
        return f"""
            select distinct on ({ROW}) {ROW}, label, reason, value from {self.name}
            where level = '{level.schema}' order by {ROW}, source
        """

    def first(self) -> str:
        """Describe the fault that stands first in the feed."""
        text = "'Line ' || line || ': ' || coalesce(label || ': ', '') || reason"
        return str(self._workspace.value(f"select {text} from {self.name} order by source limit 1"))

    def drop_stale_conflicts(self) -> None:
        """Give a document another chance if the earlier one that had taken its value is itself held back."""
        losers = f"{self.name} where rival < document and rival in (select document from {self.holds})"
        if self._pardons < MOST_PARDONS and self._workspace.value(f"delete from {losers}"):
            self._pardons += 1


class LevelFaults:
    """Keeps the rejects of one level in step with the faults of all."""

    def __init__(self, rows: RowWriter, faults: Faults) -> None:
        self.holds = faults.holds
        self._rows = rows
        self._faults = faults

    def collect_all(self) -> int:
        """Take the level's rejects as faults, and return how many."""
        self._mark("false")
        return self.collect_new()

    def collect_new(self) -> int:
        """Take the rejects that were not collected before, and return how many."""
        rows, is_new = self._rows, f"{ROW} not in (from known_faults)"
        if not rows.workspace.count(f"{rows.rejects.name} where {is_new}"):
            return 0
        rows.name_headers()
        count = self._faults.collect(rows.workspace, rows.rejects, is_new)
        self.mark_collected()
        return count

    def restore(self) -> None:
        """Make the level's rejects those that its rows have earned so far."""
        workspace = self._rows.workspace
        workspace.create(self._rows.rejects.name, self._faults.of(workspace))
        self.mark_collected()

    def mark_collected(self) -> None:
        """Have `collect_new` pass over the rejects so far."""
        self._mark("true")

    def _mark(self, condition: str) -> None:
        workspace = self._rows.workspace
        workspace.create("known_faults", f"select {ROW} from {self._rows.rejects.name} where {condition}")
        clear_rivals(workspace)
