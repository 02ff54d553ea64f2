"""Finds what the sender has changed since the last delivery, for `overwrite: when_feed_changed`."""

import hashlib
from collections.abc import Callable, Iterator, Sequence

from inlade.changes.diff import SPARED, spared_flag, updatable
from inlade.changes.soft_delete import soft_columns
from inlade.errors import GuardError
from inlade.loading.incremental.delivered_rows import DIGEST, ID, DeliveredRecord, DeliveredRows, saved_whole
from inlade.loading.preview_check import is_volatile
from inlade.loading.state_versions import StateStore
from inlade.mapping.binding import Assignment, Binding, Input, Lookup, Value, walk
from inlade.mapping.equality import KEEP_SQL, is_keep, key_function, same
from inlade.mapping.lookups import LookupFailure, failure_column, resolve
from inlade.mapping.mapped import MAPPED
from inlade.mapping.mapper import LIVE
from inlade.mapping.names import loose
from inlade.mapping.rejects import Rejects
from inlade.mapping.snapshots import Snapshots
from inlade.mapping.workspace import Workspace, literal
from inlade.model import arrays
from inlade.model.definitions import IfUnknown, Overwrite
from inlade.model.feeds import ROW
from inlade.model.tables import KeyEquality
from inlade.model.values import MARKER

_CHANGED = "changed_rows"  # the live rows of each key of which a row differs from the last delivery
_REMEMBERED = "remembered"  # the delivered rows that no unchanged row stands for


class FeedChanges:
    """Serves one write: call `find`, then `flag`, and `save` once the rejects are known."""

    def __init__(
        self,
        workspace: Workspace,
        snapshots: Snapshots,
        store: StateStore,
        binding: Binding,
        record: DeliveredRecord | None,
    ) -> None:
        self._workspace, self._snapshots, self._store, self._binding = workspace, snapshots, store, binding
        self._key = dict(leaf for part in binding.key for leaf in _leaves(part.value, part.equality))
        self._assignments = _watched_assignments(binding)
        watched = {value for part in self._assignments for value in walk(part.value)} | self._key.keys()
        self._cells = {value: _cell(name) for value, name in binding.input_names.items() if value in watched}
        self._key_cells = tuple(self._cells[value] for value in self._key)
        self._last = self._opened(record if record and record.key == self._key_cells else None)
        self._all_cells = list(
            dict.fromkeys([*(self._last.cells if self._last else ()), *self._cells.values()])
        )
        self._inserted = "false"

    def _opened(self, record: DeliveredRecord | None) -> DeliveredRows | None:
        rows = DeliveredRows.open(self._store.lake, record) if record else None
        if record and rows is None and self._snapshots.target.count_rows(self._binding.table, 1):
            raise GuardError(
                f"The lake has lost the record of what {self._binding.definition.name} last delivered, so "
                "the sender's changes cannot be told from edits in the table. Nothing was written. Restore "
                "the lake, or run the import once with `overwrite: always`, which overwrites those edits."
            )
        return rows

    def find(self, rejects: Rejects, skips_unchanged: bool, inserted: str | None = None) -> tuple[str, int]:
        """Return the rows to compare with the table, and the number of those that need not be.

        `inserted` lists rows that a first pass has left incomplete.
        """
        workspace, live = self._workspace, f"(from {MAPPED} where {LIVE} and {rejects.lacks_row})"
        self._inserted = f"{ROW} in (from {inserted})" if inserted else "false"
        if self._last is None:
            workspace.create(_CHANGED, f"from {live}")
            return MAPPED, 0
        workspace.load("known", self._last.batches(()))
        sent = workspace.create("sent", f"select {ROW}, {self._digest()} as {DIGEST} from {live}")
        workspace.create(
            "differing",
            f"""
            from {MAPPED} where {self._inserted}
            or {ROW} in (select {ROW} from sent anti join known using ({DIGEST}))
            """,
        )
        keys = self._keys(lambda value: [f"select {value.slot} from {MAPPED}"])
        same_key = " and ".join(
            f"({key(f'given.{value.slot}')}) is not distinct from ({key(f'differing.{value.slot}')})"
            for value, key in keys.items()
        )
        changed = workspace.create(
            _CHANGED, f"select given.* from {live} as given semi join differing on {same_key}"
        )
        workspace.view("unchanged_rows", f"from sent anti join {_CHANGED} using ({ROW})")
        ids = workspace.arrow(f"select {ID} from known anti join unchanged_rows using ({DIGEST})")[ID]
        wanted = self._last.batches(self._all_cells, arrays.whole(ids))
        workspace.load(_REMEMBERED, wanted)
        workspace.drop("known", "differing")
        return (_CHANGED, sent - changed) if skips_unchanged else (MAPPED, 0)

    def flag(self, skips_unchanged: bool) -> tuple[str, ...]:
        """Fill SPARED, and return the columns that it has."""
        if self._last is None or not self._assignments:
            return ()
        table, marks = self._binding.table, {soft.column.name for soft in soft_columns(self._binding)}
        flags, names = [], tuple(assignment.column.name for assignment in self._assignments)
        for assignment in self._assignments:
            tests = [self._is_as_delivered(value) for value in walk(assignment.value) if value in self._cells]
            # The row may have been pruned meanwhile, which has set this column.
            tests += [f"last_{DIGEST} is not null"] * (assignment.column.name in marks)
            flags.append(f"{' and '.join(tests) or 'true'} as {spared_flag(table, assignment.column.name)}")
        query = f"""
            select {ROW}, {", ".join(flags)} from {self._paired(_CHANGED)}
            where {ID} is not null and not {self._inserted}
        """
        if not skips_unchanged:
            query += f" union all select {ROW} {', true' * len(names)} from unchanged_rows"
        self._workspace.create(SPARED, query)
        return names

    def doubtful(self) -> DeliveredRecord | None:
        """Save the record in which the changed values are unknown."""
        if self._last is None:
            return None
        cells = {name: name for name in self._all_cells} | {
            name: f"if({self._is_as_delivered(value)}, {name}, {KEEP_SQL})"
            for value, name in self._cells.items()
            if value not in self._key
        }
        self._workspace.create(
            "delivered",
            f"""
            select {ID}, null::ubigint as {DIGEST}, {_aliased(cells)} from {self._paired(_CHANGED)}
            where is_last and {ID} is not null
            """,
        )
        return self._last.with_rows(self._workspace, self._store, "delivered", self._all_cells)

    def save(self, rejects: Rejects, is_whole: bool) -> DeliveredRecord:
        """With `is_whole`, a row that the feed lacks is compared with the table if it comes back."""
        workspace, last = self._workspace, self._last
        workspace.view("written_rows", f"from {self._without_skipped_values()} where {rejects.lacks_row}")
        cells = {name: f"if({ID} is null, {KEEP_SQL}, {name})" for name in self._all_cells}
        for value, name in self._cells.items():
            cells[name] = f"if({is_keep(value.slot)}, {cells[name]}, {value.slot})"
        first_id = last.record.next_id if last else 0
        count = workspace.create(
            "delivered",
            f"""
            select coalesce({ID}, {first_id} - 1 + row_number() over (partition by {ID} is null)) as {ID},
                   {self._digest()} as {DIGEST}, {_aliased(cells)}
            from {self._paired("written_rows")} where is_last
            """,
        )
        if last is None:
            return saved_whole(workspace, self._store, "from delivered", self._key_cells, count)
        if is_whole:
            workspace.run(f"""
                insert into delivered by name
                select * replace (null as {DIGEST}) from {_REMEMBERED} anti join delivered using ({ID})
                where {DIGEST} is not null
            """)
        as_before = f"select {ID} from (from delivered intersect from {_REMEMBERED})"
        workspace.run(f"delete from delivered where {ID} in ({as_before})")
        return last.with_rows(workspace, self._store, "delivered", self._all_cells)

    def _without_skipped_values(self) -> str:
        """A value that `skip_value` has passed over was not delivered, and is tried again."""
        lookups = [
            part.value
            for part in self._assignments
            if isinstance(part.value, Lookup) and part.value.if_unknown is IfUnknown.SKIP_VALUE
        ]
        replaced = {
            value.slot: f"if({failure_column(lookup)} = {LookupFailure.SKIPPED}, {KEEP_SQL}, {value.slot})"
            for lookup in lookups
            for value in walk(lookup)
            if value in self._cells and value not in self._key
        }
        if not replaced:
            return _CHANGED
        resolved = resolve(self._workspace, self._snapshots, self._binding, _CHANGED).view
        return f"(select * replace ({_aliased(replaced)}) from {resolved})"

    def _paired(self, rows: str) -> str:
        """Return each row with the cells that earlier ones of its key lend it, and its last delivery."""
        workspace, last = self._workspace, self._last

        def sources(value: Input) -> list[str]:
            remembered = [f"select {self._cells[value]} from {_REMEMBERED}"] if last else []
            return [f"select {value.slot} from {rows}", *remembered]

        keys = self._keys(sources)
        sent_key = ", ".join(key(f"given.{value.slot}") for value, key in keys.items())
        merged = f"select *, true as is_last from {rows}"
        if workspace.value(f"select count(*) > count(distinct hash({sent_key})) from {rows} as given"):
            filled = {
                value.slot: f"""
                    coalesce(last_value(if({is_keep(value.slot)}, null, [{value.slot}]) ignore nulls)
                             over same_key, [{KEEP_SQL}])[1]
                """
                for value in self._cells
            }
            merged = f"""
                select * replace ({_aliased(filled)}), lead({ROW}) over same_key is null as is_last
                from {rows} as given window same_key as (partition by {sent_key} order by {ROW})
            """
        if last is None:
            cells = "".join(f", {KEEP_SQL} as {name}" for name in self._all_cells)
            return f"(select *, null::bigint as {ID} {cells} from ({merged}))"
        stored_key = [key(f"stored.{self._cells[value]}") for value, key in keys.items()]
        same_key = " and ".join(
            f"({key(f'given.{value.slot}')}) is not distinct from last_key_{number}"
            for number, (value, key) in enumerate(keys.items())
        )
        return f"""(
            select given.*, {ID}, {DIGEST} as last_{DIGEST}, {", ".join(self._all_cells)}
            from ({merged}) as given left join (
                select *, {_aliased({f"last_key_{number}": key for number, key in enumerate(stored_key)})}
                from {_REMEMBERED} as stored
                qualify row_number() over (partition by {", ".join(stored_key)} order by {ID} desc) = 1
            ) as stored on {same_key}
        )"""

    def _keys(self, sources: Callable[[Input], Sequence[str]]) -> dict[Input, Callable[[str], str]]:
        target = self._snapshots.target
        return {
            value: key_function(self._workspace, target, value.column, equality, sources(value))
            for value, equality in self._key.items()
        }

    def _is_as_delivered(self, value: Input) -> str:
        return f"({is_keep(value.slot)} or {same(value.column.type, value.slot, self._cells[value])})"

    def _digest(self) -> str:
        """MD5, as DuckDB's own hash is too weak to vouch for a row."""
        cells = ", ".join(f"coalesce({value.slot}, {literal(MARKER)})" for value in self._cells)
        names = hashlib.sha256(" ".join(self._cells.values()).encode()).hexdigest()[:8]
        return f"md5_number_lower(concat_ws(chr(0), '{names}', {cells}))"


def _watched_assignments(binding: Binding) -> list[Assignment]:
    """A value such as `now()` is no change of the sender's, and is written along with those that are."""
    definition = binding.definition
    stated = {loose(name): rule.overwrite for name, rule in definition.columns.items()}
    return [
        assignment
        for assignment in updatable(binding)
        if (stated.get(loose(assignment.column.name)) or definition.overwrite) is Overwrite.WHEN_FEED_CHANGED
        and not any(
            isinstance(value, Input) and value.rule.sql and is_volatile(value.rule.sql)
            for value in walk(assignment.value)
        )
    ]


def _leaves(value: Value, equality: KeyEquality) -> Iterator[tuple[Input, KeyEquality]]:
    if isinstance(value, Input):
        yield value, equality
    for part in value.by if isinstance(value, Lookup) else ():
        yield from _leaves(part.value, part.equality)


def _cell(name: str) -> str:
    """DuckDB's names ignore case, and a table's may not."""
    return f"cell_{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def _aliased(values: dict[str, str]) -> str:
    return ", ".join(f"{sql} as {name}" for name, sql in values.items())
