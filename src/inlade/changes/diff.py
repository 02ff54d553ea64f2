"""Joins the feed's rows with the snapshot, to find what each row would do to the table."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from inlade.changes.cascades import update_cascades
from inlade.changes.duplicates import SUPERSEDED, DistinctRows, key_label, shown_key
from inlade.changes.pending import ACTION, Action, PendingChanges, new
from inlade.changes.referenced_rows import referenced_columns
from inlade.changes.soft_delete import check_record, is_filled, is_pruned_sql, recorded_columns, soft_columns
from inlade.mapping.binding import Assignment, Binding, Input
from inlade.mapping.constants import default_of
from inlade.mapping.equality import KEEP_SQL, is_keep, ordered, same
from inlade.mapping.keys import key_condition
from inlade.mapping.names import unless_hidden
from inlade.mapping.rejects import Rejects
from inlade.mapping.snapshots import Snapshot, old
from inlade.mapping.workspace import Workspace, literal
from inlade.model.definitions import Empty, Mode
from inlade.model.feeds import LINE, ROW
from inlade.model.frozen import frozen
from inlade.model.tables import Table
from inlade.targets.protocol import HANDLE

_OUTCOMES = ("unchanged", "skipped", "unknown", *Action)
_AMBIGUOUS = "ambiguous"

# A table of ROW and a `spared_flag` for each of `Binding.spared`: true where the feed's value is as before.
SPARED = "spared"


def spared_flag(table: Table, column_name: str) -> str:
    return f"spared_{table.position(column_name)}"


@frozen
class Compared:
    changes: PendingChanges
    unchanged: int
    skipped: int


def columns_to_fetch(binding: Binding) -> tuple[str, ...]:
    """Return the columns that a snapshot needs for comparing, and for checking constraints afterwards."""
    table, mode = binding.table, binding.definition.mode
    if binding.period:  # a new row takes over what the feed does not fill
        return tuple(column.name for column in table.columns)
    names = [*binding.key_columns, *recorded_columns(binding), *binding.referenced]
    if mode is Mode.DELETE:
        names += [*binding.identity, *referenced_columns(table)]
        names += [binding.newer.name] if binding.newer else []
    elif mode in (Mode.UPSERT, Mode.UPDATE):
        updated = {assignment.column.name for assignment in updatable(binding)} - set(names)
        updated |= {soft.column.name for soft in soft_columns(binding)}
        groups = [check.columns for check in table.checks] + [key.columns for key in table.unique_keys]
        groups += [key.columns for key in table.foreign_keys]
        names += [*updated, *(name for group in groups if updated & set(group) for name in group)]
        names += [column.name for column in (binding.version, binding.newer) if column]
        names += [name for key in update_cascades(table, {*updated, *names}) for name in key.parent_columns]
        names += [lookup.returns.name for lookup in binding.lookups if binding.is_self_reference(lookup)]
    if mode is not Mode.INSERT:
        names += table.lock_key
    if condition := key_condition(table, binding.key_columns):
        names += condition.columns
    return tuple(column.name for column in table.columns if column.name in names)


def compare(
    workspace: Workspace,
    rejects: Rejects,
    binding: Binding,
    distinct: DistinctRows,
    snapshot: Snapshot | None,
) -> Compared:
    table = binding.table
    fetched = columns_to_fetch(binding) if snapshot else ()
    updates = _updates(binding) if snapshot else {}
    inserts = inserted_values(binding)
    written = tuple(column.name for column in table.columns if column.name in inserts | updates)
    changes = PendingChanges("changes", table, binding.key_columns, fetched, written)
    cells = [old(table, name) for name in fetched] + [
        f"case when found then {updates.get(name, KEEP_SQL)} else {inserts.get(name, KEEP_SQL)} end "
        f"as {new(table, name)}"
        for name in written
    ]
    if snapshot:
        is_in_feed = f"exists (from {distinct.view} where {same_key(binding, snapshot)})"
        check_record(workspace, binding, snapshot.name, is_in_feed)
    ambiguous = _find_ambiguous(workspace, binding, distinct, snapshot) if snapshot else 0
    # The joined rows are those of `distinct`, once each. Most change nothing, and are not stored.
    idle = "skipped" if binding.definition.mode in (Mode.INSERT, Mode.DELETE) else "unchanged"
    action = f"outcome::enum{tuple(map(str, _OUTCOMES))}"
    stored = workspace.create_in_parts(
        changes.name,
        (
            f"""
            select {ROW}, {LINE}, {action} as {ACTION}, {HANDLE}, {", ".join(cells)}
            from (select *, {_outcome(binding)} as outcome from ({joined}))
            where outcome <> '{idle}' {f"and {ROW} not in (from {_AMBIGUOUS})" if ambiguous else ""}
            """
            for joined in _joined(workspace, binding, distinct, snapshot)
        ),
    )
    counts = Counter(dict(workspace.run(f"select {ACTION}, count(*) from {changes.name} group by all")))
    counts[idle] = distinct.rows - ambiguous - stored
    if ambiguous:
        reason = f"more than one row of {table.name} has this key"
        _reject_keys(workspace, rejects, binding, f"(from {_AMBIGUOUS})", reason)
    if counts["unknown"]:
        unknown = f"(select {ROW} from {changes.name} where {ACTION} = 'unknown')"
        reason = f"no row of {table.name} has this key{unless_hidden(table)}"
        _reject_keys(workspace, rejects, binding, unknown, reason)
    if stored > sum(counts[action] for action in Action):
        workspace.run(f"delete from {changes.name} where {ACTION} not in {tuple(map(str, Action))}")
    return Compared(changes, counts["unchanged"], counts["skipped"])


def _find_ambiguous(
    workspace: Workspace, binding: Binding, distinct: DistinctRows, snapshot: Snapshot
) -> int:
    """Find the rows that match several stored ones. An index may tell more spellings apart than we do."""
    digest = f"hash({', '.join(_stored_keys(binding, snapshot))})"
    if not workspace.value(f"select count(*) > count(distinct {digest}) from {snapshot.name}"):
        return 0
    joined = with_stored(distinct.view, snapshot.name, same_key(binding, snapshot))
    return workspace.create(_AMBIGUOUS, f"select {ROW} from ({joined}) group by {ROW} having count(*) > 1")


def _stored_keys(binding: Binding, snapshot: Snapshot) -> list[str]:
    names = binding.key_columns
    return [key(old(binding.table, name)) for key, name in zip(snapshot.keys, names, strict=True)]


def _joined(
    workspace: Workspace, binding: Binding, distinct: DistinctRows, snapshot: Snapshot | None
) -> Iterable[str]:
    if snapshot is None:
        return [f"select *, null::bigint as {HANDLE}, false as found from {distinct.view}"]
    rows = distinct.view
    if binding.spared:
        workspace.view(rows := "flagged", f"from {distinct.view} left join {SPARED} using ({ROW})")
    return in_slices(workspace, rows, ROW, snapshot.name, same_key(binding, snapshot))


def same_key(binding: Binding, snapshot: Snapshot) -> str:
    operator = "is not distinct from" if binding.definition.key_nulls_match else "="
    keys = _stored_keys(binding, snapshot)
    return " and ".join(f"key_{number} {operator} ({key})" for number, key in enumerate(keys))


def _outcome(binding: Binding) -> str:
    mode = binding.definition.mode
    if not mode.keyed:
        return "'insert'"
    undeleted = "unknown" if binding.table.hides_rows else "skipped"  # a hidden row would stay
    absent = {Mode.UPDATE: "unknown", Mode.DELETE: undeleted}.get(mode, "insert")
    cases = [f"when not found then '{absent}'"]
    if mode is Mode.INSERT:
        return f"case {cases[0]} else 'skipped' end"
    if is_older := is_older_sql(binding):
        cases.append(f"when {is_older} then 'skipped'")
    if mode is Mode.DELETE:
        return f"case {' '.join(cases)} else 'delete' end"
    differing = [f"not {_stays(binding, assignment)}" for assignment in updatable(binding)]
    if soft := soft_columns(binding):
        if not all(is_filled(binding, marker.column) for marker in soft):
            differing.append(is_pruned_sql(binding))
    elif differing:  # plain equality settles most rows at a fraction of the cost
        alike = (
            f"{assignment.value.slot} = {old(binding.table, assignment.column.name)}"
            for assignment in updatable(binding)
        )
        cases.append(f"when {' and '.join(alike)} then 'unchanged'")
    return (
        f"case {' '.join(cases)} when {' or '.join(differing) or 'false'} then 'update' else 'unchanged' end"
    )


def is_older_sql(binding: Binding) -> str | None:
    """Return SQL that is true where `newer` keeps a row from replacing the stored one."""
    if not binding.newer or not (newer := binding.assignment(binding.newer.name)):
        return None
    stored, incoming = (
        ordered(newer.column.type, value)
        for value in (old(binding.table, newer.column.name), newer.value.slot)
    )
    return f"{stored} is not null and coalesce({incoming} < {stored}, true)"


def updatable(binding: Binding) -> list[Assignment]:
    if binding.definition.mode not in (Mode.UPSERT, Mode.UPDATE):
        return []
    return [
        assignment
        for assignment in binding.assignments
        if not assignment.insert_only and assignment.column.name not in binding.key_columns
    ]


def _stays(binding: Binding, assignment: Assignment) -> str:
    """Return SQL that is true where the feed's value leaves the stored one as it is."""
    column, value = assignment.column, assignment.value
    incoming, stored = value.slot, old(binding.table, column.name)
    when_empty = [f"{stored} is null"]
    if binding.layout.textual and isinstance(value, Input) and value.empty is Empty.NULL:
        when_empty.append(f"{stored} = ''")
    if column.has_default and not column.nullable:
        # The empty cell took the default when the row was new, and must not fail the second load.
        constant = column.constant_default is not None
        when_empty.append(same(column.type, stored, literal(default_of(column))) if constant else "true")
    is_spared = f"or {spared_flag(binding.table, column.name)}" if column.name in binding.spared else ""
    return f"""
        case when {incoming} = {stored} or {is_keep(incoming)} {is_spared} then true
             when {incoming} is null then coalesce({" or ".join(when_empty)}, false)
             else {same(column.type, incoming, stored)} end
    """


def _updates(binding: Binding) -> dict[str, str]:
    """Return SQL for the new value of each column that an update can set."""
    updates = {
        assignment.column.name: _updated_value(binding, assignment) for assignment in updatable(binding)
    }
    if binding.definition.mode in (Mode.UPSERT, Mode.UPDATE):
        for name in binding.key_columns:
            if binding.table.column(name).follows_updates and name not in binding.table.primary_key:
                updates[name] = old(binding.table, name)
        for marker in soft_columns(binding):
            is_pruned = is_pruned_sql(binding)
            restored = f"case when {is_pruned} then {literal(marker.restored)} else {KEEP_SQL} end"
            updates.setdefault(marker.column.name, restored)
        if binding.version:
            updates[binding.version.name] = next_version(old(binding.table, binding.version.name))
    return updates


def _updated_value(binding: Binding, assignment: Assignment) -> str:
    incoming, is_kept = assignment.value.slot, _stays(binding, assignment)
    if assignment.column.follows_updates:
        # Unless the update names the column, ON UPDATE replaces the feed's value by the present time.
        is_kept = f"({is_kept}) and {incoming} is distinct from {old(binding.table, assignment.column.name)}"
    return f"case when {is_kept} then {KEEP_SQL} else {incoming} end"


def next_version(stored: str) -> str:
    return f"(coalesce(try_cast({stored} as hugeint), 0) + 1)::varchar"


def inserted_values(binding: Binding) -> dict[str, str]:
    """Return SQL for the value of each column that an insert sets."""
    inserts = {}
    for assignment in binding.assignments:
        column, slot = assignment.column, assignment.value.slot
        takes_default = column.has_default and not column.nullable
        inserts[column.name] = f"coalesce({slot}, {KEEP_SQL})" if takes_default else slot
    if binding.version and not binding.version.has_default:
        inserts[binding.version.name] = "'1'"
    return inserts


def _reject_keys(workspace: Workspace, rejects: Rejects, binding: Binding, winners: str, reason: str) -> None:
    """Reject these rows for their key, along with the duplicates that were merged into them."""
    workspace.create("faulty", f"{winners} union select {ROW} from {SUPERSEDED} where winner in {winners}")
    faulty = f"{ROW} in (select {ROW} from faulty)"
    rejects.add(f"keyed where {faulty}", key_label(binding), literal(reason), shown_key(binding))
    workspace.run(f"delete from {SUPERSEDED} where {faulty}")


def with_stored(rows: str, stored: str, equal: str) -> str:
    """Return a query for `rows`, each with its stored row's columns and the flag `found`."""
    return f"""
        select * exclude (is_stored), is_stored is not null as found
        from {rows} left join (select *, true as is_stored from {stored}) on {equal}
    """


def in_slices(workspace: Workspace, rows: str, position: str, stored: str, equal: str) -> Iterator[str]:
    """Yield queries that together give `with_stored`, as DuckDB cannot spill a join of wide rows.

    `position` is the column that numbers `rows`, roughly in their order.
    """
    size = workspace.most_rows_at_once()
    if size is None or workspace.count(stored) <= size:
        yield with_stored(rows, stored, equal)
        return
    workspace.make_table(stored)
    workspace.create(
        "pairs",
        f"select {position} as sought, {stored}.rowid as stored_at from {rows} join {stored} on {equal}",
    )
    matched = f"select sought, {stored}.* from {stored} join pairs on {stored}.rowid = stored_at"
    last = workspace.value(f"select max({position}) from {rows}") or 0
    with workspace.scratch_folder() as folder:
        for batch in workspace.gathered(workspace.batches(matched)):
            _write_slices(batch, size, folder)
        for number in range(last // size + 1):
            workspace.create("matched", f"{matched} limit 0")
            for batch in workspace.gathered(_read_slice(folder / str(number))):
                workspace.append("matched", batch)
            part = f"(from {rows} where {position} between {number * size} and {(number + 1) * size - 1})"
            yield with_stored(part, "matched", f"sought = {position}")
    workspace.drop("pairs", "matched")


def _write_slices(rows: pa.Table, size: int, folder: Path) -> None:
    """Add each row to the file of its slice. Sorting all rows would take ever more memory."""
    rows = rows.sort_by("sought")
    slices = pc.run_end_encode(pc.divide(rows["sought"], size).combine_chunks())
    bounds = pairwise([0, *slices.run_ends.to_pylist()])
    for number, (start, end) in zip(slices.values.to_pylist(), bounds, strict=True):
        with (folder / str(number)).open("ab") as file, pa.ipc.new_stream(file, rows.schema) as stream:
            stream.write_table(rows[start:end])


def _read_slice(path: Path) -> Iterator[pa.RecordBatch]:
    if path.exists():
        with path.open("rb") as file:
            while file.peek(1):
                yield from pa.ipc.open_stream(file)
        path.unlink()
