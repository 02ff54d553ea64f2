"""Turns mapped rows into checked changes: look-ups, duplicates, the diff, constraints and self-references."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from inlade.changes.constraints import MANDATORY, Constraints, Refuse
from inlade.changes.diff import Compared, columns_to_fetch, compare
from inlade.changes.duplicates import SUPERSEDED, merge_duplicates
from inlade.changes.history import Timeline
from inlade.changes.parent_rows import note_compared
from inlade.changes.pending import ACTION, NEEDS, Action, PendingChanges, descendants, new
from inlade.changes.referenced_rows import SideEffects, check_references
from inlade.changes.soft_delete import partial_match
from inlade.errors import GuardError
from inlade.mapping.binding import Assignment, Binding, Lookup, Value
from inlade.mapping.equality import is_keep
from inlade.mapping.lookups import (
    NUMBER_TO_DRAW,
    ROW_OF_THIS_FEED,
    ResolvedRows,
    providers_of,
    reject_unresolved,
    resolve,
)
from inlade.mapping.mapper import LIVE
from inlade.mapping.names import Catalog
from inlade.mapping.rejects import Rejects
from inlade.mapping.snapshots import Probe, Snapshot, Snapshots
from inlade.mapping.workspace import Workspace, literal
from inlade.messages import Interface, advice, spell
from inlade.model.definitions import Mode
from inlade.model.feeds import ROW
from inlade.model.frozen import frozen
from inlade.model.tables import Kind
from inlade.model.values import PENDING

# A table: `stand_in` is replaced by the value that `column_name` has in the row ROW, once that is written.
PENDING_IDS = "pending_ids"

# A key whose last row fails a constraint is merged again without that row, up to this many times.
_MOST_MERGES = 20


@frozen
class Plan:
    changes: PendingChanges
    records: PendingChanges  # one change for each record; `changes` differs from it only under `history`
    resolved: ResolvedRows
    unchanged: int
    skipped: int
    reach: SideEffects
    warnings: tuple[str, ...]


@dataclass
class Planner:
    workspace: Workspace
    snapshots: Snapshots
    catalog: Catalog
    rejects: Rejects
    binding: Binding
    now: datetime = field(default_factory=lambda: datetime.now(UTC))  # when new periods start
    _changes_table: str = ""
    _is_last_attempt: bool = False
    _must_merge_again: bool = False

    def plan(self, rows: str, lock: bool, dry_run: bool) -> Plan:
        """Find the changes for a relation of mapped rows, and reject the rows that cannot be written."""
        workspace, binding = self.workspace, self.binding
        resolved, warnings = self.look_up(rows)
        self._reject_empty_keys()
        snapshot = self._snapshot(lock and not dry_run)
        keys = [
            key(f"given.{part.value.slot}")
            for key, part in zip(snapshot.keys if snapshot else (), binding.key, strict=True)
        ]
        if binding.takes_rows_without_id:
            keys = [f"coalesce({key}, {literal(PENDING)} || given.{ROW})" for key in keys]
        timeline = None
        if snapshot and binding.period:
            timeline = Timeline(workspace, self.rejects, binding, snapshot, self.now)
            binding, keys = timeline.binding, keys + timeline.start_keys
        distinct = merge_duplicates(workspace, self.rejects, binding, "live", keys)
        self._must_merge_again = self._reject_bad_superseded_rows()
        for attempt in range(1, _MOST_MERGES + 1):
            if (timeline and timeline.hold_back(resolved.view)) or self._must_merge_again:
                distinct = merge_duplicates(workspace, self.rejects, binding, "live", keys)
            self._is_last_attempt, self._must_merge_again = attempt == _MOST_MERGES, False
            stored = timeline.states_before(distinct) if timeline else snapshot
            compared = compare(workspace, self.rejects, binding, distinct, stored)
            if binding.stamp_origin:
                from inlade.changes.stale_edits import reject_stale_edits

                self._changes_table = compared.changes.name
                reject_stale_edits(workspace, binding, compared.changes, self.refuse)
            if timeline:
                compared, changes, reach = self._check_periods(timeline, resolved, compared, dry_run)
            else:
                changes, reach = compared.changes, self._check(resolved, compared.changes, dry_run)
            if not self._must_merge_again:
                break
        if binding.referenced:
            note_compared(workspace, binding, snapshot)
        if snapshot:
            workspace.drop(snapshot.name)
        if distinct.doubt:
            raise GuardError(distinct.doubt)
        if distinct.differing:
            keys_appear = "keys appear" if distinct.differing > 1 else "key appears"
            warnings.append(
                f"{distinct.differing:,} {keys_appear} more than once with different values (see line "
                f"{distinct.first_differing_line}). Later values win; "
                + advice("{duplicates:reject} would reject them.")
            )
        unchanged, skipped = compared.unchanged, compared.skipped
        return Plan(changes, compared.changes, resolved, unchanged, skipped, reach, tuple(warnings))

    def look_up(self, rows: str) -> tuple[ResolvedRows, list[str]]:
        """Resolve look-ups, and create the view `live` of the rows that are neither left out nor rejected."""
        workspace, binding = self.workspace, self.binding
        resolved = resolve(workspace, self.snapshots, binding, rows)
        warnings = reject_unresolved(workspace, self.rejects, binding, resolved)
        workspace.view("live", f"select * from {resolved.view} where {LIVE} and {self.rejects.lacks_row}")
        return resolved, warnings

    def check_cells(self, rows: str) -> None:
        """Reject the rows that would fail whatever the table holds, without comparing them with it."""
        binding, table = self.binding, self.binding.table
        self.look_up(rows)
        self._reject_empty_keys()
        if binding.definition.mode is Mode.INSERT or binding.newer:  # a row may be skipped instead
            return
        assignments = [assignment for assignment in binding.assignments if not assignment.insert_only]
        empty = {
            assignment.value: f"{assignment.value.slot} is null"
            for assignment in assignments
            if not (assignment.column.nullable or assignment.column.has_default or table.triggers_fill_rows)
            and assignment.column.type.kind is not Kind.TEXT  # an empty cell leaves a stored ''
        }
        self._reject_where(empty, MANDATORY)
        self._check_conditions(assignments, "live")

    def _reject_where(self, conditions: Mapping[Value, str], reason: str) -> None:
        if conditions and self.workspace.count(f"live where {' or '.join(conditions.values())}"):
            for value, condition in conditions.items():
                self.rejects.add(f"live where {condition}", value.label, literal(reason))

    def _reject_empty_keys(self) -> None:
        nulls_match = self.binding.definition.key_nulls_match or self.binding.takes_rows_without_id
        empty = {
            part.value: is_keep(part.value.slot) + ("" if nulls_match else f" or {part.value.slot} is null")
            for part in self.binding.key
        }
        # One column at a time, as DuckDB's statistics then settle most of them without a scan.
        if not any(self.workspace.count(f"live where {sql}") for sql in empty.values()):
            return
        reason = "is empty, and is part of the key"
        nullable = [part.value for part in self.binding.key if part.column.nullable and not nulls_match]
        self._reject_where({value: sql for value, sql in empty.items() if value not in nullable}, reason)
        hint = "; to match empty values, give the key `nulls_match: true`"
        if self.binding.definition.read.interface is Interface.FLAGS:
            hint += " in a project file"
        self._reject_where({value: f"{value.slot} is null" for value in nullable}, reason + hint)
        self._reject_where({value: is_keep(value.slot) for value in nullable}, reason)

    def _reject_bad_superseded_rows(self) -> bool:
        """A row that fails a check by its own cells must not lend them to a later row of its key."""
        is_delete = self.binding.definition.mode is Mode.DELETE
        if not self.binding.table.checks or is_delete or not self.workspace.count(SUPERSEDED):
            return False
        before = self.rejects.count()
        self._check_conditions(self.binding.assignments, f"live semi join {SUPERSEDED} using ({ROW})")
        return self.rejects.count() > before

    def _check_conditions(self, assignments: Sequence[Assignment], rows: str) -> None:
        """Reject the rows that fail one of the table's checks by these values alone."""
        workspace, table = self.workspace, self.binding.table
        slots = {assignment.column.name: assignment.value.slot for assignment in assignments}
        alone = PendingChanges("alone", table, (), (), tuple(slots))
        cells = "".join(f", {slot} as {new(table, name)}" for name, slot in slots.items())
        if table.checks:
            workspace.create(alone.name, f"select {ROW}, '{Action.UPDATE}' as {ACTION} {cells} from {rows}")
            Constraints(workspace, self.snapshots, alone, self._reject).check_conditions([])
            workspace.drop(alone.name)

    def _reject(self, rows: str, columns: Sequence[str], reason: str, value: str) -> None:
        self.rejects.add(rows, self._label(columns), literal(reason), value)

    def _label(self, columns: Sequence[str]) -> str | None:
        return ", ".join(map(self.binding.label, columns)) or None

    def _snapshot(self, lock: bool) -> Snapshot | None:
        binding = self.binding
        if not binding.key:
            return None
        probes = [Probe(part.column, part.equality, part.value.slot) for part in binding.key]
        snapshot = self.snapshots.fetch(
            binding.table, columns_to_fetch(binding), probes, "live", lock, may_be_view=not binding.period
        )
        if match := partial_match(binding):
            slots = [probe.sql for probe in probes]
            return match.narrow(self.workspace, self.snapshots.target, snapshot, "live", slots)
        return snapshot

    def _check_periods(
        self, timeline: Timeline, resolved: ResolvedRows, compared: Compared, dry_run: bool
    ) -> tuple[Compared, PendingChanges, SideEffects]:
        """Turn the changed records into the writes that keep their history, and check those."""
        records = compared.changes
        self._changes_table = records.name
        skipped = compared.skipped + timeline.refuse_past(records, self.refuse)
        changes, rejected = timeline.writes(records), self.rejects.count()
        reach = self._check(resolved, changes, dry_run)
        if timeline.has_chains and self.rejects.count() > rejected:
            # The period before a rejected record ends at the wrong time.
            if self._is_last_attempt:
                raise GuardError("Too many repeated records fail the table's checks. Nothing was written.")
            self._must_merge_again = True
        self.workspace.run(f"delete from {records.name} where not {self.rejects.lacks_row}")
        return replace(compared, skipped=skipped), changes, reach

    def _check(self, resolved: ResolvedRows, changes: PendingChanges, dry_run: bool) -> SideEffects:
        workspace, binding = self.workspace, self.binding
        mode = binding.definition.mode
        self._changes_table = changes.name
        constraints = Constraints(workspace, self.snapshots, changes, self.refuse)
        workspace.run(
            f"create or replace table {PENDING_IDS} (stand_in varchar, {ROW} bigint, column_name varchar)"
        )
        if mode is not Mode.DELETE and workspace.count(changes.name):
            constraints.check_values([binding.touch.name] if binding.touch else [])
            equalities = {part.column.name: part.equality for part in binding.key}
            settled = [
                key
                for key in binding.table.unique_keys
                if equalities and equalities.items() <= set(zip(key.columns, key.equalities, strict=True))
            ]
            if binding.period:  # the rows that end may give these values up, which only the database sees
                bounds = set(binding.period.columns)
                settled += [key for key in binding.table.unique_keys if bounds & set(key.columns)]
            constraints.check_unique_keys(settled)
        if mode is not Mode.DELETE:
            _link_parents(workspace, binding, resolved, changes, self.refuse)
        return check_references(
            workspace, self.snapshots, self.catalog, changes, self.refuse, lock=not dry_run
        )

    def refuse(self, rows: str, columns: Sequence[str], reason: str, value: str) -> None:
        workspace = self.workspace
        label, reason = self._label(columns), spell(reason, self.binding.definition.read.interface)
        if not self.rejects.add(rows, label, literal(reason), value):
            return
        rejected = f"not {self.rejects.lacks_row}"
        workspace.run(f"delete from {self._changes_table} where {rejected}")
        # A row-by-row import would have written the earlier rows of these keys.
        winners = f"(select winner as {ROW} from {SUPERSEDED})"
        earlier = f"{SUPERSEDED} where winner in (from {winners} where {rejected})"
        if self._is_last_attempt:
            self.rejects.add(earlier, label, literal(f"a later row of this key {reason}"))
            workspace.run(f"delete from {earlier}")
        elif workspace.count(earlier):
            self._must_merge_again = True


def _link_parents(
    workspace: Workspace, binding: Binding, resolved: ResolvedRows, changes: PendingChanges, refuse: Refuse
) -> None:
    """Resolve self-references whose parent is another row of the feed.

    A child gets its parent's id where that is known, and otherwise a stand-in for it.
    """
    linked = [
        (assignment.column.name, assignment.value)
        for assignment in binding.assignments
        if isinstance(assignment.value, Lookup) and providers_of(binding, assignment.value)
    ]
    workspace.run(f"create or replace table orphans ({ROW} bigint, column_name varchar, several boolean)")
    for name, lookup in linked:
        _link(workspace, resolved, changes, name, lookup)
    for name, lookup in linked:
        parent = f"{binding.table.name} with this {', '.join(part.column.name for part in lookup.by)}"
        orphans = f"select {ROW} from orphans where column_name = {literal(name)}"
        if workspace.count(f"({orphans})"):
            refuse(f"({orphans} and several)", [name], f"more than one {parent}", "null")
            refuse(
                f"({descendants(orphans)})", [name], f"the {parent} is in the feed, but is not loaded", "null"
            )


def _link(
    workspace: Workspace, resolved: ResolvedRows, changes: PendingChanges, name: str, lookup: Lookup
) -> None:
    value = new(changes.table, name)
    by = [part.column.name for part in lookup.by]
    stand_in = resolved.stand_in(ROW_OF_THIS_FEED, lookup, [f"({changes.after(column)})" for column in by])
    is_stand_in = f"starts_with({value}, {literal(ROW_OF_THIS_FEED)})"
    workspace.create(
        "offered",
        f"""
        select stand_in, min({ROW}) as parent, any_value(id) as id, count(*) as matches
        from (select {stand_in} as stand_in, {ROW}, {changes.after(lookup.returns.name)} as id
              from {changes.name} where {changes.sets(by)})
        where stand_in in (select {value} from {changes.name} where {is_stand_in})
        group by stand_in
        """,
    )
    children = f"{changes.name} left join offered on stand_in = {value} where {is_stand_in}"
    unknown = f"({is_keep('id')} or id is null or id = {literal(NUMBER_TO_DRAW)})"
    workspace.run(f"""
        insert into orphans
        select {ROW}, {literal(name)}, matches is not null from {children} and matches is distinct from 1;

        insert into {NEEDS} select {ROW}, parent, true from {children} and matches = 1;

        insert into {PENDING_IDS}
        select stand_in, parent, {literal(lookup.returns.name)} from offered where {unknown};

        update {changes.name} set {value} = id from offered where stand_in = {value} and not {unknown}
    """)
