"""Places a feed's records in the history of their keys, and turns the changed ones into periods.

The diff holds each record against the state just before it: the open row, an earlier record of the feed or,
for a date in the past, the row that was valid then. A changed record becomes an insert, and the row before
it is ended. One that starts together with the last stored row corrects that row in place.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from inlade.changes.constraints import Refuse
from inlade.changes.diff import inserted_values
from inlade.changes.duplicates import DistinctRows, key_label, shown_key
from inlade.changes.pending import ACTION, CYCLE, STEP, Action, PendingChanges, new
from inlade.changes.periods import instant, is_open_sql, require_known_ends, time_of_feed
from inlade.mapping.binding import Binding, KeyPart
from inlade.mapping.constants import default_of, now_text
from inlade.mapping.equality import KEEP_SQL, is_keep, shown_values
from inlade.mapping.rejects import Rejects
from inlade.mapping.snapshots import Snapshot, old
from inlade.mapping.workspace import Workspace, literal
from inlade.model.definitions import Mode
from inlade.model.feeds import LINE, ROW
from inlade.model.tables import Column
from inlade.model.values import MARKER
from inlade.targets.protocol import HANDLE

_PERIODS = "periods"  # a view of the stored rows, with `own_key`, `begins`, `ends` and `is_open`
_LATEST = "latest_periods"  # the last stored row of each key. Records before its `horizon` are in the past.
_RECORDS = "dated_records"  # the feed's records, each with its place among the stored rows
_STATES = "states_before"  # the same, with the `old` values that each is compared with

_NULL = literal(MARKER + "null")  # stands for NULL where that means "no value yet"


class Timeline:
    """Serves one plan. The view `live` must hold the feed's rows, and `snapshot` all rows of their keys."""

    def __init__(
        self, workspace: Workspace, rejects: Rejects, binding: Binding, snapshot: Snapshot, now: datetime
    ) -> None:
        assert binding.period is not None
        self._workspace = workspace
        self._rejects = rejects
        self._snapshot = snapshot
        self._now = now
        self._table = binding.table
        self._period = binding.period
        self._undated = binding
        self._start = start = binding.assignment(binding.period.start.name)
        self._own_key = self._key_of([f"given.{part.value.slot}" for part in binding.key])
        self.has_chains = False  # some key has several records to apply
        # Records repeat each other only if they also share their start.
        dated = (KeyPart(start.column, start.value, start.column.equality),) if start else ()
        self.binding = replace(binding, key=(*binding.key, *dated))
        self.start_keys = [self._start_key(f"given.{part.value.slot}") for part in dated]
        self._find_latest()
        self._reject_unplaceable()

    def hold_back(self, rows: str) -> bool:
        """Reject the records that follow a rejected one, which could not be loaded after them once mended."""
        if not self._start or not self._rejects.count():
            return False
        begins = self._instant(self._start.value.slot)

        def placed(relation: str) -> str:
            return f"""
                select * from (
                    select {ROW}, {self._own_key} as own_key, {begins} as begins,
                           {shown_key(self._undated)} as shown
                    from {relation} as given
                ) left join (select own_key, horizon from {_LATEST}) using (own_key)
            """

        self._workspace.view("sound", placed("live"))
        held = f"""
            sound join (
                select own_key, case when bool_and(begins is not null) then min(begins) end as gap
                from ({placed(rows)}) anti join sound using (own_key, begins)
                where not {self._rejects.lacks_row} and coalesce(begins >= horizon, true) group by own_key
            ) using (own_key)
            where coalesce(begins > coalesce(gap, horizon), true)
        """
        reason = literal("is held back, as an earlier record of this key was rejected")
        return self._rejects.add(held, key_label(self._undated), reason, "shown") > 0

    def states_before(self, distinct: DistinctRows) -> Snapshot:
        """Return a snapshot that has, for each record, the state of its key just before it."""
        workspace, table = self._workspace, self._table
        self._place(distinct)
        self.has_chains = bool(self._start) and bool(
            workspace.value(f"select count(*) > count(distinct own_key) from {_RECORDS} where not is_past")
        )
        follows = "false"
        if self.has_chains and self.binding.definition.mode is Mode.UPSERT:
            follows = "(not is_past and row_number() over chain > 1)"
        cells = ", ".join(f"{self._before(column)} as {old(table, column.name)}" for column in table.columns)
        workspace.create(
            _STATES,
            f"""
            select records.*, {HANDLE}, {cells}, is_stored or {follows} as has_state
            from {_RECORDS} as records left join {self._snapshot.name} as stored on stored.rowid = stored_at
            window chain as (partition by own_key, is_past order by begins)
            """,
        )
        # The diff finds each state by the record's own key and start.
        sought = {old(table, part.column.name): part.value.slot for part in self.binding.key}
        olds = (old(table, column.name) for column in table.columns)
        shown = ", ".join(f"{sought.get(name, name)} as {name}" for name in olds)
        workspace.create("known_states", f"select {HANDLE}, {shown} from {_STATES} where has_state")
        return Snapshot("known_states", (*self._snapshot.keys, *(self._start_key for _ in self.start_keys)))

    def refuse_past(self, changed: PendingChanges, refuse: Refuse) -> int:
        """Refuse the records that would rewrite the past. With `newer` they are skipped: return how many."""
        start, is_past = self._period.start, f"{ROW} in (select {ROW} from {_STATES} where is_past)"
        if self.binding.newer == start:
            return int(self._workspace.value(f"delete from {changed.name} where {is_past}"))
        subject = "is" if self._start else "would be the time of the load, which is"
        reason = f"{subject} before the key's last change in {self._table.name}, and the history differs"
        rows = f"{_STATES} where is_past and {ROW} in (select {ROW} from {changed.name})"
        refuse(rows, [start.name], reason, shown_values(["start_text"]))
        return 0

    def writes(self, changed: PendingChanges) -> PendingChanges:
        """Return the inserts and updates that the changed records make. Those of one key are one cycle."""
        table, period, binding = self._table, self._period, self.binding
        news = "".join(f", {new(table, name)}" for name in changed.written)
        self._workspace.view(
            "steps",
            f"""
            select *, min({ROW}) over (partition by own_key) as {CYCLE}, row_number() over chain as {STEP},
                   lead(start_text, 1, {literal(period.open)}) over chain as end_text,
                   lead({ROW}) over chain is null as stays_open
            from {_STATES} join (select {ROW} {news} from {changed.name}) using ({ROW})
            window chain as (partition by own_key order by begins)
            """,
        )
        inserted = {column.name: self._inserted(column) for column in table.stored_columns}
        inserted |= {period.start.name: "start_text", period.end.name: "end_text"}
        # ON UPDATE would replace these, unless the update names them.
        pinned = {
            column.name: old(table, column.name)
            for column in table.stored_columns
            if column.follows_updates
            and column.name not in table.primary_key
            and (column == period.start or binding.assignment(column.name))
        }
        ended = pinned | {period.end.name: "start_text"}
        corrected = pinned | {
            part.column.name: f"case when has_state then {new(table, part.column.name)} "
            f"else {inserted[part.column.name]} end"
            for part in binding.assignments
            if not part.insert_only and part.column.name not in (*binding.key_columns, *table.primary_key)
        }
        corrected[period.end.name] = "end_text"
        if flag := period.current:
            name, true, false = flag.column.name, literal(flag.true), literal(flag.false)
            inserted[name] = corrected[name] = f"case when stays_open then {true} else {false} end"
            ended[name] = false
        if binding.version:
            inserted[binding.version.name] = corrected[binding.version.name] = self._version(binding.version)
        written = tuple(name for name, value in inserted.items() if value != KEEP_SQL)
        olds = ", ".join(old(table, name) for name in changed.fetched)

        def select(action: Action, values: dict[str, str], condition: str) -> str:
            cells = ", ".join(f"{values.get(name, KEEP_SQL)} as {new(table, name)}" for name in written)
            return f"""
                select {ROW}, {LINE}, '{action}' as {ACTION}, {CYCLE}, {STEP}, {HANDLE}, {olds}, {cells}
                from steps where {condition}
            """

        self._workspace.create_in_parts(
            "period_changes",
            [
                select(Action.INSERT, inserted, "not corrects"),
                select(Action.UPDATE, corrected, "corrects"),
                select(Action.UPDATE, ended, f"{STEP} = 1 and is_stored and not corrects"),
            ],
        )
        key = self._undated.row_key
        return PendingChanges("period_changes", table, key, changed.fetched, written, in_cycles=True)

    def _find_latest(self) -> None:
        workspace, table, period, stored = self._workspace, self._table, self._period, self._snapshot.name
        require_known_ends(workspace, table, period, stored)
        workspace.view(
            _PERIODS,
            f"""
            select rowid as stored_at, {is_open_sql(table, period)} as is_open,
                   {self._key_of([old(table, name) for name in self._undated.key_columns])} as own_key,
                   {self._instant(old(table, period.start.name))} as begins,
                   {instant(period.end, old(table, period.end.name))} as ends
            from {stored}
            """,
        )
        workspace.create(
            _LATEST,
            f"""
            select own_key, unnest(arg_max(
                       {{stored_at: stored_at, is_open: is_open, last_start: begins,
                         horizon: case when is_open then begins else ends end}},
                       (is_open, ends, begins)
                   )), count(*) filter (is_open) as open_rows
            from {_PERIODS} group by own_key
            """,
        )

    def _reject_unplaceable(self) -> None:
        binding, doubled = self._undated, f"(select own_key from {_LATEST} where open_rows > 1)"
        if self._workspace.count(doubled):
            reason = literal(f"more than one open row of {self._table.name} has this key")
            rows = f"live as given where {self._own_key} in {doubled}"
            self._rejects.add(rows, key_label(binding), reason, shown_key(binding))
        if self._start:
            slot = self._start.value.slot
            reason = f"""
                case when {slot} is null or {is_keep(slot)} then 'is empty, and starts the period'
                     else 'is not a date such as 2027-05-01, which a period needs' end
            """
            rows = f"live where {self._instant(slot)} is null"
            self._rejects.add(rows, self._start.value.label, reason, shown_values([slot]))

    def _place(self, distinct: DistinctRows) -> None:
        """Create the table of records. `is_stored` says that the row `stored_at` is valid at their start."""
        workspace, binding = self._workspace, self._undated
        keys = ", ".join(f"key_{number}" for number in range(len(binding.key)))
        now = literal(now_text(self._period.start, binding.definition.read.timezone, self._now))
        start = self._start.value.slot if self._start else now
        if self._start and binding.definition.prune:
            # A pruned key may return with its old date. It is back from the time of this feed, unless the
            # table has later changes than the feed, which is then an old one.
            listed = literal(time_of_feed(workspace, self._rejects, binding, self._now))
            begins = self._instant(start)
            start = f"""
                case when not is_open and {begins} < horizon and horizon <= {self._instant(listed)}
                          and {begins} = max({begins}) over (partition by own_key)
                          and max({begins}) over () >= max(last_start) over ()
                     then {listed} else {start} end
            """
        workspace.create(
            _RECORDS,
            f"""
            select * exclude (is_open, last_start, horizon, open_rows),
                   coalesce(begins < horizon, false) as is_past,
                   coalesce(is_open or begins < horizon, false) as is_stored,
                   coalesce(begins = last_start and begins = horizon, false) as corrects
            from (select *, {self._instant("start_text")} as begins
                  from (select *, {start} as start_text
                        from (select *, to_json([{keys}])::varchar as own_key from {distinct.view})
                        left join {_LATEST} using (own_key)))
            """,
        )
        if self._start and workspace.count(f"{_RECORDS} where is_past"):
            workspace.run(f"""
                update {_RECORDS} set stored_at = valid_then, is_stored = valid_then is not null
                from (select {ROW} as past_row,
                             case when is_open or past.begins < ends then held.stored_at end as valid_then
                      from (from {_RECORDS} where is_past) as past
                      asof left join (from {_PERIODS} where is_open or begins < ends) as held
                      on past.own_key = held.own_key and past.begins >= held.begins)
                where {ROW} = past_row
            """)

    def _before(self, column: Column) -> str:
        """SQL for what the column holds just before a record, once the earlier ones have been applied."""
        stored, assignment = old(self._table, column.name), self._undated.assignment(column.name)
        if not (self.has_chains and assignment) or column == self._period.start:
            return stored
        is_unknown = column.has_default and column.constant_default is None
        default = KEEP_SQL if is_unknown else literal(default_of(column))
        value = assignment.value.slot
        if column.has_default and not column.nullable:
            value = f"coalesce({value}, {default})"
        if assignment.insert_only or column.name in self._undated.key_columns:
            return f"case when stored_at is null then first_value({value}) over chain else {stored} end"
        earlier = f"lag(nullif(coalesce({value}, {_NULL}), {KEEP_SQL}) ignore nulls) over chain"
        first = f"case when stored_at is null then {default} else {stored} end"
        return f"case when is_past then {stored} else nullif(coalesce({earlier}, {first}), {_NULL}) end"

    def _inserted(self, column: Column) -> str:
        """SQL for a new row's value: the feed's, or else that of the row before it."""
        name, binding, table = column.name, self._undated, self._table
        own, assignment = inserted_values(binding).get(name, KEEP_SQL), binding.assignment(name)
        is_the_databases = column.follows_updates or (column.has_default and column.constant_default is None)
        is_rows_own = column.generated_id or any(key.columns == (name,) for key in table.unique_keys)
        if name not in binding.key_columns and (
            is_rows_own or column == binding.touch or (is_the_databases and not assignment)
        ):
            return own
        before = old(table, name)
        if assignment is None:
            return f"case when stored_at is null then {own} else {before} end"
        if assignment.insert_only or name in binding.key_columns:
            return f"case when stored_at is null and not has_state then {own} else {before} end"
        value, has_before = new(table, name), "(has_state or stored_at is not null)"
        return f"case when {is_keep(value)} and {has_before} then {before} else {value} end"

    def _version(self, column: Column) -> str:
        """Versions count on through the rows of a key."""
        first = f"coalesce(try_cast({literal(default_of(column))} as hugeint), 1)"
        last = f"coalesce(try_cast({old(self._table, column.name)} as hugeint), 0)"
        return f"(case when stored_at is null then {first} - 1 else {last} end + {STEP})::varchar"

    def _key_of(self, values: Sequence[str]) -> str:
        parts = (key(value) for key, value in zip(self._snapshot.keys, values, strict=True))
        return f"to_json([{', '.join(parts)}])::varchar"

    def _instant(self, value: str) -> str:
        return instant(self._period.start, value)

    def _start_key(self, value: str) -> str:
        return f"({self._instant(value)})::varchar"


def unchanged_after(workspace: Workspace, rejects: Rejects, changed: PendingChanges, rows: str) -> set[int]:
    """Return the records that were found unchanged against one of `rows`, which then was not written."""
    followers = workspace.run(f"""
        select later.{ROW} from (from {_STATES} where {rejects.lacks_row}) as later
        semi join (from {_STATES} where {ROW} in (from {rows})) as lost
        on later.own_key = lost.own_key and later.begins > lost.begins
        where later.{ROW} not in (select {ROW} from {changed.name})
    """)
    return {row for (row,) in followers}
