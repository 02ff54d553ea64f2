"""Records the rows that an import's soft pruning has hidden, which are the only ones that it may restore.

The record is a list of their identities, in two versions in the lake: a base, which is seldom written,
and the changes since. A night on which no row is pruned or restored writes neither.
"""

from dataclasses import dataclass, replace

from inlade.changes.soft_delete import (
    NEWLY_PRUNED,
    NO_LONGER_PRUNED,
    NOT_RESTORED,
    has_marks_sql,
    recorded_columns,
)
from inlade.loading.state_versions import StateStore, VersionName, feed_of
from inlade.mapping.binding import Binding, PruneRecord
from inlade.mapping.partial_keys import PRUNED, identity_sql
from inlade.mapping.snapshots import Snapshots, load_parquet
from inlade.mapping.workspace import Workspace

_FEW_CHANGES = 1000
_CHANGES = "record_changes"  # a table of `id` and `is_pruned`, each of which alters the record
_NO_CHANGES = "select null::varchar as id, true as is_pruned limit 0"


@dataclass(frozen=True)
class PrunedRecord:
    base: VersionName | None = None
    changes: VersionName | None = None
    rows: int = 0  # of the base
    digest: int = 0  # of all identities, by which the table can stand in for a lake that was lost


class PrunedRowsTracker:
    """The record during one transaction.

    `changes.soft_delete` notes in the workspace what happens to rows.
    """

    def __init__(
        self,
        workspace: Workspace,
        snapshots: Snapshots,
        store: StateStore,
        binding: Binding,
        record: PrunedRecord | None,
    ) -> None:
        """Call this with the table locked, before any write.

        With no record, all hidden rows count as pruned.
        """
        self._workspace = workspace
        self._snapshots = snapshots
        self._store = store
        self._binding = binding
        self._record = record if record and _open(workspace, store, record) else None
        self.status = PruneRecord.KNOWN
        for name in (NEWLY_PRUNED, NO_LONGER_PRUNED, NOT_RESTORED):
            workspace.run(f"create or replace table {name} (id varchar)")
        if self._record is None:
            self._find_marked()
            if record and record.digest != _digest(workspace, "marked"):
                self.status = PruneRecord.LOST
            workspace.view(PRUNED, f"from marked where {self.status is PruneRecord.KNOWN}")

    def save(self) -> PrunedRecord:
        workspace, record = self._workspace, self._record
        if record is None:
            record = _saved_whole(workspace, self._store, f"marked anti join {NOT_RESTORED} using (id)")
            _open(workspace, self._store, record)
        count = _find_changes(workspace, NEWLY_PRUNED, NO_LONGER_PRUNED)
        # A first base stays as it was found, as that is what an undo of this run goes back to.
        if count > max(_FEW_CHANGES, record.rows // 4) and self._record:
            self._find_marked()  # so that rows deleted since are forgotten
            rows = f"({_with_changes(f'from {PRUNED}', _CHANGES)}) semi join marked using (id)"
            return _saved_whole(workspace, self._store, rows)
        return _saved_changes(workspace, self._store, record) if count else record

    def warnings(self) -> list[str]:
        if not (count := self._workspace.value(f"select count(distinct id) from {NOT_RESTORED}")):
            return []
        first = self._workspace.value(f"select min(id) from {NOT_RESTORED}")
        return [
            f"The lake has lost the record of the rows that this import pruned. So the hidden rows that "
            f"the feed has stay hidden, as a person may have hidden them: {count:,} in all, such as that "
            f"with the {', '.join(self._binding.identity)} {first}. Restore those that should show."
        ]

    def _find_marked(self) -> None:
        binding = self._binding
        stored = self._snapshots.fetch(binding.table, recorded_columns(binding), [], "").name
        marks = has_marks_sql(binding)
        self._workspace.create(
            "marked", f"select distinct {identity_sql(binding)} as id from {stored} where {marks}"
        )
        self._workspace.drop(stored)


def reverted_record(
    store: StateStore, current: PrunedRecord | None, before: PrunedRecord | None, after: PrunedRecord | None
) -> PrunedRecord | None:
    """Return the record as it is after undoing the run that took it from `before` to `after`."""
    if before == after or current is None or after is None:
        return current
    if current == after:
        return before
    with store.run.workspace() as workspace:
        records = {"earlier": before or replace(after, changes=None), "later": after, PRUNED: current}
        if not all(_open(workspace, store, record, name) for name, record in records.items()):
            return current
        is_changed = _find_changes(
            workspace, "(from earlier except from later)", "(from later except from earlier)"
        )
        return _saved_changes(workspace, store, current) if is_changed else current


def _open(workspace: Workspace, store: StateStore, record: PrunedRecord, name: str = PRUNED) -> bool:
    """Create a view of the record's identities. Returns False if the lake lacks a part."""
    parts = []
    for part in (record.base, record.changes):
        version = part.find(store.lake) if part else None
        if part and not version:
            return False
        path = store.lake.rows_of(version).path if version else None
        parts.append(f"from {load_parquet(workspace, path)}" if path else _NO_CHANGES)
    workspace.view(f"{name}_changes", f"select id, is_pruned from ({parts[1]})")
    workspace.view(name, _with_changes(parts[0], f"{name}_changes"))
    return True


def _with_changes(rows: str, changes: str) -> str:
    return f"""
        select id from ({rows}) anti join {changes} using (id)
        union all select id from {changes} where is_pruned
    """


def _find_changes(workspace: Workspace, added: str, removed: str) -> int:
    """Fill _CHANGES. Returns how many changes the record then has beside its base, or 0 if none is new."""
    is_changed = workspace.create(
        "noted",
        f"""
        select id, bool_or(is_pruned) as is_pruned
        from (select id, true as is_pruned from {added} union all select id, false from {removed})
        group by id
        """,
    )
    count = is_changed and workspace.create(
        _CHANGES, f"from noted where is_pruned <> (id in (from {PRUNED} semi join noted using (id)))"
    )
    return count and count + workspace.count(f"{PRUNED}_changes")


def _saved_changes(workspace: Workspace, store: StateStore, record: PrunedRecord) -> PrunedRecord:
    # A row that changes back is as the base has it.
    rows = f"""
        (from {PRUNED}_changes anti join {_CHANGES} using (id))
        union all (from {_CHANGES} anti join {PRUNED}_changes using (id))
    """
    changes = store.save("pruned", feed_of(workspace, rows), suffix=" (changes)")
    return replace(record, changes=changes, digest=record.digest ^ _digest(workspace, _CHANGES))


def _saved_whole(workspace: Workspace, store: StateStore, rows: str) -> PrunedRecord:
    if not (count := workspace.create("record_base", f"select id from {rows}")):
        return PrunedRecord()
    base = store.save("pruned", feed_of(workspace, "from record_base"))
    return PrunedRecord(base, None, count, _digest(workspace, "record_base"))


def _digest(workspace: Workspace, rows: str) -> int:
    return int(workspace.value(f"select bit_xor(md5_number_lower(id)) from {rows}") or 0)
