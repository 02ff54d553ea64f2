"""Checks the table's constraints in bulk before any write, so that a dry run finds what a load would."""

from collections.abc import Callable, Sequence

import pyarrow as pa

from inlade.changes.duplicates import note_rivals
from inlade.changes.pending import ACTION, NEEDS, Action, PendingChanges, clear_needs, new
from inlade.mapping.equality import is_keep, is_marker, shown_values
from inlade.mapping.lookups import NUMBER_TO_DRAW
from inlade.mapping.snapshots import Probe, Snapshots, old
from inlade.mapping.workspace import Workspace, literal
from inlade.messages import advice
from inlade.model.feeds import ROW
from inlade.model.tables import Check, Kind, UniqueKey

# Rejects some changes. It takes their relation, the columns at fault, the reason, and SQL for the value.
Refuse = Callable[[str, Sequence[str], str, str], None]

MANDATORY = "is empty, and the column is mandatory"


def sequence_limit_reason(most: int) -> str:
    return f"is above {most}, where the column's sequence ends"


class Constraints:
    def __init__(
        self, workspace: Workspace, snapshots: Snapshots, changes: PendingChanges, refuse: Refuse
    ) -> None:
        self._workspace = workspace
        self._snapshots = snapshots
        self._changes = changes
        self._table = changes.table
        self._refuse = refuse
        clear_needs(workspace)

    def check_values(self, filled_later: Sequence[str]) -> None:
        """Check NOT NULL, the primary key, the limits of sequences, the encoding and CHECK constraints."""
        changes, table = self._changes, self._table
        faults: list[tuple[str, str, str]] = []
        for name in changes.written:
            value = new(table, name)
            if not table.column(name).nullable:
                if not table.triggers_fill_rows:
                    lacking = f"{ACTION} = '{Action.INSERT}' and ({changes.after(name)}) is null"
                    faults.append((name, lacking, MANDATORY))
                cleared = f"{ACTION} = '{Action.UPDATE}' and {value} is null"
                reason = advice("is empty, and the column is mandatory ({empty:keep} leaves it)")
                faults.append((name, cleared, reason))
            if name in table.primary_key:
                moved = f"{ACTION} = '{Action.UPDATE}' and not {is_keep(value)}"
                faults.append((name, moved, "differs from the stored primary key, which is never updated"))
            if (most := table.column(name).sequence_max) is not None:
                faults.append((name, f"try_cast({value} as bigint) > {most}", sequence_limit_reason(most)))
        if faults:
            counters = ", ".join(f"count(*) filter ({condition})" for _, condition, _ in faults)
            [counts] = self._workspace.run(f"select {counters} from {changes.name}")
            for (name, condition, reason), count in zip(faults, counts, strict=True):
                if count:
                    self._refuse(
                        f"{changes.name} where {condition}", [name], reason, shown_values([new(table, name)])
                    )
        for name in changes.written if table.encoding else ():
            if table.column(name).type.kind in (Kind.TEXT, Kind.JSON):
                self._check_characters(name)
        self.check_conditions(filled_later)

    def _check_characters(self, name: str) -> None:
        workspace, changes, table = self._workspace, self._changes, self._table
        value = new(table, name)
        workspace.run("create or replace table unencodable (given varchar)")
        beyond_ascii = f"strlen({value}) > length({value}) and not {is_marker(value)}"
        for batch in workspace.batches(f"select distinct {value} from {changes.name} where {beyond_ascii}"):
            texts = batch[0].combine_chunks()
            _, reasons = self._snapshots.target.respell(table, table.column(name), texts)
            workspace.append("unencodable", pa.table({"given": texts.filter(reasons.is_valid())}))
        if workspace.count("unencodable"):
            rows = f"{changes.name} where {value} in (from unencodable)"
            self._refuse(rows, [name], f"has a character that the encoding {table.encoding} lacks", value)

    def check_conditions(self, filled_later: Sequence[str]) -> None:
        changes, table = self._changes, self._table
        # A trigger may mend a row before the database checks it.
        for check in () if table.triggers_fill_rows else table.checks:
            if set(check.columns) & set(changes.written) and not set(check.columns) & set(filled_later):
                self._check(check)

    def _check(self, check: Check) -> None:
        names, query = self._values_set_in(check.columns)
        known = " and ".join(f"not coalesce({is_marker(name)}, false)" for name in names)
        rows = f"({query})"
        self._workspace.create("failing", f"select {', '.join(names)} from {rows} limit 0")
        for batch in self._workspace.batches(f"select distinct {', '.join(names)} from {rows} where {known}"):
            positions = self._snapshots.target.violations(
                self._table, check, batch.rename_columns(list(check.columns))
            )
            if positions:
                self._workspace.append("failing", batch.take(pa.array(positions)))
        if self._workspace.count("failing"):
            equal = " and ".join(f"given.{name} is not distinct from failing.{name}" for name in names)
            reason = f"fails the check {check.name}"
            self._refuse(
                f"{rows} as given semi join failing on {equal}", check.columns, reason, shown_values(names)
            )

    def check_unique_keys(self, settled: Sequence[UniqueKey]) -> None:
        """A value goes to the stored row that keeps it, or else to the first new row that wants it."""
        for key in self._table.unique_keys:
            if key not in settled and set(key.columns) & set(self._changes.written):
                self._check_unique(key)

    def _check_unique(self, key: UniqueKey) -> None:
        workspace, changes, table = self._workspace, self._changes, self._table
        names, claims = self._values_set_in(key.columns)
        known = " and ".join(f"not {is_keep(name)} and {name} <> {literal(NUMBER_TO_DRAW)}" for name in names)
        if not workspace.create("claims", f"select * from ({claims}) where {known}"):
            return
        probes = [
            Probe(table.column(column), equality, name)
            for column, equality, name in zip(key.columns, key.equalities, names, strict=True)
        ]
        fetched = tuple(dict.fromkeys([*key.columns, *changes.lasting_key]))
        holders = self._snapshots.fetch(table, fetched, probes, "claims")
        claimed = [match(f"claims.{name}") for match, name in zip(holders.keys, names, strict=True)]
        stored = [
            match(f"holders.{old(table, column)}")
            for match, column in zip(holders.keys, key.columns, strict=True)
        ]
        taken = f"another row of {table.name} has this {', '.join(key.columns)}"
        equal = " and ".join(f"({one}) = ({other})" for one, other in zip(claimed, stored, strict=True))
        leaving = f"(from {changes.name} where {changes.clears(key.columns)})"
        workspace.create(
            "contested",
            f"""
            select claims.*, leaving.{ROW} as leaver
            from claims join {holders.name} as holders on {equal}
            left join {leaving} as leaving on {changes.same_row("leaving", "holders")}
            """,
        )
        self._refuse("contested where leaver is null", key.columns, taken, shown_values(names))
        workspace.run(f"insert into {NEEDS} select {ROW}, leaver, false from contested where leaver <> {ROW}")
        later = f"""
            (select *, min({ROW}) over (partition by {", ".join(claimed)}) as rival
             from claims where {ROW} in (select {ROW} from {changes.name}) qualify {ROW} > rival)
        """
        if workspace.value(f"select count(*) > count(distinct hash({', '.join(claimed)})) from claims"):
            reason = f"an earlier row of the feed has this {', '.join(key.columns)}"
            note_rivals(workspace, later)
            self._refuse(later, key.columns, reason, shown_values(names))
        workspace.drop("claims", "contested", holders.name)

    def _values_set_in(self, columns: Sequence[str]) -> tuple[list[str], str]:
        """Return aliases for the columns, and a query for their new values in the rows that set any."""
        changes, names = self._changes, [f"value_{number}" for number in range(len(columns))]
        values = (f"{changes.after(column)} as {name}" for column, name in zip(columns, names, strict=True))
        return names, f"select {ROW}, {', '.join(values)} from {changes.name} where {changes.sets(columns)}"
