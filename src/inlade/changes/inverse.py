"""Computes the changes that undo a change set, for those rows that are still as it left them."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Protocol, runtime_checkable

from inlade.changes.change_set import ChangeSet
from inlade.changes.diff import in_slices, next_version
from inlade.changes.pending import ACTION, Action, PendingChanges, new
from inlade.changes.referenced_rows import referenced_columns
from inlade.errors import UsageError
from inlade.mapping.constants import default_of
from inlade.mapping.equality import KEEP_SQL, is_keep, ordered, same
from inlade.mapping.names import listed, unless_hidden
from inlade.mapping.rejects import Rejects
from inlade.mapping.snapshots import Probe, Snapshots, load_parquet, old
from inlade.mapping.workspace import Workspace, literal
from inlade.model.feeds import LINE, ROW
from inlade.model.tables import Column, Kind, Table
from inlade.targets.protocol import HANDLE, Target

# How far a time from the server's clock may be from ours. Without a zone, it may be of any zone.
_CLOCK_SLACK = {
    Kind.TIMESTAMPTZ: timedelta(minutes=5),
    Kind.TIMESTAMP: timedelta(hours=15),
    Kind.DATE: timedelta(hours=39),
}

RECORDED = "recorded"  # ROW, `place`, `done` (the action), `label`, and each column as it `was` and `became`

_REASONS = {
    "changed": "has changed since the run",
    "gone": "has been deleted since the run",
    "taken": "another row has taken its place",
    "several": "cannot be told from another row with its key",
}


@runtime_checkable
class _KnowsInitialValues(Protocol):
    def initial_value(self, table: Table, column: Column) -> str | None:
        """Return the value that existing rows got when the column was added, if known and not NULL."""


def identity_of(change_set: ChangeSet, table: Table) -> tuple[str, ...]:
    """Return the columns by which the changed rows are found again, or refuse the undo."""
    name, present = change_set.subject.name, {column.name for column in table.stored_columns}
    recorded = [set(part.columns) for part in change_set.parts]
    if change_set.subject.cascaded:
        raise UsageError(
            f"{name} cannot be undone: its writes cascaded, and those other rows were not recorded."
        )
    if dropped := set().union(*recorded) - present:
        raise UsageError(f"{name} cannot be undone: {table.name} no longer has {listed(sorted(dropped))}.")
    candidates = [part.identity for part in change_set.parts]
    candidates += [
        key.columns for key in table.unique_keys if not any(table.column(c).nullable for c in key.columns)
    ]
    for columns in candidates:
        if columns and all(set(columns) <= names for names in recorded):
            return columns
    raise UsageError(f"{name} cannot be undone: {table.name} has no key by which to find its rows.")


@dataclass(frozen=True)
class Inverse:
    """Compares a change set with the table as it is now, to undo it."""

    workspace: Workspace
    change_set: ChangeSet
    table: Table
    managed: Collection[str]  # version and touch columns, which are neither compared nor restored
    since: datetime  # when the run began

    @cached_property
    def columns(self) -> list[str]:
        recorded = {name for part in self.change_set.parts for name in part.columns}
        return [column.name for column in self.table.columns if column.name in recorded]

    @property
    def key(self) -> tuple[str, ...]:
        return self.change_set.parts[0].key

    @property
    def _added_columns(self) -> list[Column]:
        """The columns that the run's inserted rows did not have, and that someone may have filled since."""
        if not any(part.action is Action.INSERT for part in self.change_set.parts):
            return []
        known = {*self.columns, *self.managed}
        return [
            column
            for column in self.table.stored_columns
            if not (column.name in known or column.generated_id or column.follows_updates)
        ]

    def load(self, first_row: int) -> int:
        """Create RECORDED, with its rows numbered from `first_row`."""
        self.workspace.prepare_for_width(2 * len(self.columns))
        selects, files, start = [], [], 0
        for part in self.change_set.parts:
            cells = ""
            for name in self.columns:
                has_before = name in part.columns and part.action is not Action.INSERT
                has_after = name in part.columns and part.action is not Action.DELETE
                cells += f", {part.before(name) if has_before else KEEP_SQL} as {self._was(name)}"
                cells += f", {part.after(name) if has_after else KEEP_SQL} as {self._became(name)}"
            files.append(rows := load_parquet(self.workspace, self.change_set.folder / part.file))
            place = f"{start} + file_row_number as place"
            selects.append(f"select row, {place}, '{part.action}' as done {cells} from {rows}")
            start += part.rows
        shown = self.key or identity_of(self.change_set, self.table)
        label = ", ".join(f"{literal(name + '=')} || coalesce({self.latest(name)}, '')" for name in shown)
        whole = f"({' union all '.join(selects)})"
        # The numbers are sorted without the cells, of which a window cannot take hundreds in a row.
        numbers = f"select place, {first_row} + row_number() over (order by row) - 1 as {ROW} from {whole}"
        count = self.workspace.create(
            RECORDED,
            f"""
            select concat_ws(', ', {label}) as label, * exclude (row)
            from {whole} join ({numbers}) using (place)
            """,
        )
        self.workspace.drop(*files)
        return count

    def changes(self, snapshots: Snapshots, rejects: Rejects, lock: bool) -> tuple[PendingChanges, int]:
        """Return the changes that undo the rows of RECORDED, and how many of those rows need none."""
        workspace, table = self.workspace, self.table
        identity = identity_of(self.change_set, table)
        version = self.change_set.subject.version_column
        added = self._added_columns
        wanted = {*self.columns, *referenced_columns(table), version, *(column.name for column in added)}
        fetched = tuple(column.name for column in table.columns if column.name in wanted)
        stored, joined = self._with_stored(snapshots, RECORDED, fetched, self.latest, lock)
        reasons, filled = dict(_REASONS), {}
        reasons["gone"] += unless_hidden(table)
        for place, column in enumerate(added):
            reasons[f"filled {place}"] = f"has a value in {column.name}, a column added since the run"
            filled[f"filled {place}"] = _is_filled_sql(snapshots.target, table, column, stored, self.since)
        values = {name: self._restored(name) for name in self.columns}
        if version in fetched:
            values[version] = next_version(
                f"case when found then {old(table, version)} else {self._was(version)} end"
            )
        outcomes = f"""
            select {ROW}, null::bigint as {LINE}, label, {self._outcome(filled)} as {ACTION}, {HANDLE},
                   {", ".join(old(table, name) for name in fetched)},
                   {", ".join(f"{value} as {new(table, name)}" for name, value in values.items())}
        """
        workspace.create_in_parts("outcomes", (f"{outcomes} from ({query})" for query in joined))
        workspace.drop(stored)
        several = f"(select {ROW} from outcomes group by {ROW} having count(*) > 1)"
        workspace.run(f"update outcomes set {ACTION} = 'several' where {ROW} in {several}")
        counts = Counter(dict(workspace.run(f"select {ACTION}, count(*) from outcomes group by all")))
        for outcome in reasons.keys() & counts.keys():
            rejects.add(f"outcomes where {ACTION} = '{outcome}'", None, literal(reasons[outcome]), "label")
        workspace.run(f"delete from outcomes where {ACTION} not in {tuple(map(str, Action))}")
        written = tuple(column.name for column in table.columns if column.name in values)
        return PendingChanges("outcomes", table, self.key or identity, fetched, written), counts["unchanged"]

    def check_restored(self, snapshots: Snapshots, rejects: Rejects, rows: str) -> Counter[Action]:
        """Read back the rows that the query `rows` names, and list those that are not as they were.

        A trigger, or a column whose type has changed, can store other values than those written.
        Returns how many were listed, by what the undo did to them.
        """
        workspace, table = self.workspace, self.table
        if not workspace.create("restored", f"from {RECORDED} where {ROW} in ({rows})"):
            return Counter()
        faults = []
        for name in (name for name in self.columns if name not in self.managed):
            # A deleted row must come back whole. On an updated one, the database's own columns move on.
            is_checked = "true" if self._is_compared(name) else f"done = '{Action.DELETE}'"
            is_as_before = self._cell_equals(name, self._was)
            faults.append(f"case when {is_checked} and not {is_as_before} then {literal(name)} end")
        stored, joined = self._with_stored(snapshots, "restored", tuple(self.columns), self._was, lock=False)
        differing = f"concat_ws(', ', {', '.join(faults) or 'null'})"
        checked = f"select {ROW}, label, done, found, {differing} as differing"
        workspace.create_in_parts("checked", (f"{checked} from ({query})" for query in joined))
        workspace.drop(stored, "restored")
        wrong = f"checked where {ROW} not in (select {ROW} from checked where found and differing = '')"
        counted = workspace.run(f"select done, count(distinct {ROW}) from {wrong} group by done")
        reason = f"""
            'was written back, but ' ||
            case when found then 'the database stored another value in ' || differing
                 else {literal(f"{table.name} has no row with its key")} end
        """
        rejects.add(wrong, None, reason, "label")
        workspace.drop("checked")
        return Counter({Action.INSERT if done == Action.DELETE else Action.UPDATE: n for done, n in counted})

    def _with_stored(
        self,
        snapshots: Snapshots,
        rows: str,
        columns: tuple[str, ...],
        side: Callable[[str], str],
        lock: bool,
    ) -> tuple[str, Iterator[str]]:
        """Return a snapshot's name, and queries that join it to `rows` by the identity in `side`."""
        table = self.table
        probes = [
            Probe(table.column(name), table.column(name).equality, side(name))
            for name in identity_of(self.change_set, table)
        ]
        stored = snapshots.fetch(table, columns, probes, rows, lock)
        equal = " and ".join(
            f"({key(probe.sql)}) is not distinct from ({key(old(table, probe.column.name))})"
            for key, probe in zip(stored.keys, probes, strict=True)
        )
        return stored.name, in_slices(self.workspace, rows, "place", stored.name, equal)

    def _outcome(self, filled: Mapping[str, str]) -> str:
        """`filled` has an outcome for each added column, with the SQL that is true where it applies."""
        as_left, as_before = self._row_equals(self._became), self._row_equals(self._was)
        when_filled = " ".join(f"when {test} then '{outcome}'" for outcome, test in filled.items())
        return f"""
            case when done = '{Action.INSERT}' then
                     case when not found then '{"gone" if self.table.hides_rows else "unchanged"}'
                          {when_filled}
                          when {as_left} then '{Action.DELETE}' else 'changed' end
                 when not found then case when done = '{Action.DELETE}' then '{Action.INSERT}' else 'gone' end
                 when {as_before} then 'unchanged'
                 when done = '{Action.DELETE}' then 'taken'
                 when {as_left} then '{Action.UPDATE}'
                 else 'changed' end
        """

    def _is_compared(self, name: str) -> bool:
        # Triggers keep columns of their own, which move with every write, an undo's too.
        written = self.change_set.subject.written_columns
        is_the_databases = self.table.has_triggers or self.table.column(name).follows_updates
        return name not in self.managed and (name in written or not written or not is_the_databases)

    def _row_equals(self, side: Callable[[str], str]) -> str:
        return (
            " and ".join(self._cell_equals(name, side) for name in filter(self._is_compared, self.columns))
            or "true"
        )

    def _cell_equals(self, name: str, side: Callable[[str], str]) -> str:
        table = self.table
        return f"({is_keep(side(name))} or {same(table.column(name).type, side(name), old(table, name))})"

    def _restored(self, name: str) -> str:
        was, table = self._was(name), self.table
        if table.column(name).follows_updates and self._is_compared(name) and name not in table.primary_key:
            return was  # even if it is unchanged, or ON UPDATE would replace it
        differs = f"{was} is distinct from {self._became(name)}" if self._is_compared(name) else "false"
        return f"case when not found or {differs} then {was} else {KEEP_SQL} end"

    def _was(self, name: str) -> str:
        return f"was_{self.table.position(name)}"

    def _became(self, name: str) -> str:
        return f"became_{self.table.position(name)}"

    def latest(self, name: str) -> str:
        return f"(case when done = '{Action.DELETE}' then {self._was(name)} else {self._became(name)} end)"


def _is_filled_sql(target: Target, table: Table, column: Column, snapshot: str, since: datetime) -> str:
    """Return SQL that is true where a column added after the run holds more than it got on being added.

    It is also true where that cannot be told, as for a random default.
    """
    value = old(table, column.name)
    defaults = []
    if column.constant_default is not None:
        defaults.append(literal(default_of(column)))
    initial = target.initial_value(table, column) if isinstance(target, _KnowsInitialValues) else None
    if initial is not None:
        defaults.append(literal(initial))
    elif column.has_default and column.constant_default is None and column.type.kind in _CLOCK_SLACK:
        defaults.append(_time_of_adding(column, value, snapshot, since))
    tests = [f"{value} is null", *(same(column.type, value, default) for default in defaults)]
    return f"not ({' or '.join(tests)})"


def _time_of_adding(column: Column, value: str, snapshot: str, since: datetime) -> str:
    """A default of the current time gave all rows one value: the column's earliest since the run."""
    slack, timestamp = _CLOCK_SLACK[column.type.kind], ordered(column.type, value)
    first, last = (since - slack).timestamp(), (datetime.now(UTC) + slack).timestamp()
    is_since = f"epoch({timestamp}) between {first} and {last}"
    return f"(select arg_min({value}, {timestamp}) from {snapshot} where {is_since})"
