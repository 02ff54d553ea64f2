"""From mapped rows to checked changes: look up, fold, compare, and check constraints."""

from collections.abc import Sequence
from dataclasses import dataclass

from inlade.changes.comparing import columns_to_fetch, compare
from inlade.changes.constraints import Constraints
from inlade.changes.folding import SUPERSEDED, fold
from inlade.changes.hierarchy import clear_promises, link_parents
from inlade.changes.references import Reach, check_references
from inlade.changes.soft import partial_match
from inlade.changes.table import ACTION, Action, PendingChanges, new
from inlade.errors import GuardError
from inlade.mapping.binding import Binding
from inlade.mapping.equality import is_keep
from inlade.mapping.inputs import LIVE
from inlade.mapping.lookups import Resolved, reject_unresolved, resolve
from inlade.mapping.names import Catalog
from inlade.mapping.rejects import Rejects
from inlade.mapping.snapshots import Probe, Snapshot, Snapshots
from inlade.mapping.workspace import Workspace, literal
from inlade.messages import advice, spell
from inlade.model.definitions import Mode
from inlade.model.feeds import ROW

# A key whose last row fails a constraint is folded again without it, this many times.
_MOST_FOLDS = 20


@dataclass(frozen=True)
class Plan:
    changes: PendingChanges
    resolved: Resolved
    unchanged: int
    skipped: int
    reach: Reach
    warnings: tuple[str, ...]


class Planner:
    def __init__(
        self, workspace: Workspace, snapshots: Snapshots, catalog: Catalog, rejects: Rejects, binding: Binding
    ) -> None:
        self._workspace = workspace
        self._snapshots = snapshots
        self._catalog = catalog
        self._rejects = rejects
        self._binding = binding
        self._changes_table = ""
        self._giving_up = False
        self._must_fold_again = False

    def plan(self, rows: str, lock: bool, dry_run: bool) -> Plan:
        """The changes for a relation of mapped rows. Rows that cannot be written are rejected."""
        workspace, binding = self._workspace, self._binding
        resolved, warnings = self.look_up(rows)
        self._reject_empty_keys()
        snapshot = self._snapshot(lock and not dry_run)
        keys = [
            key(f"given.{part.value.slot}")
            for key, part in zip(snapshot.keys if snapshot else (), binding.key, strict=True)
        ]
        folded = fold(workspace, self._rejects, binding, "live", keys)
        self._must_fold_again = self._reject_bad_superseded_rows()
        for attempt in range(1, _MOST_FOLDS + 1):
            if self._must_fold_again:
                folded = fold(workspace, self._rejects, binding, "live", keys)
            self._giving_up, self._must_fold_again = attempt == _MOST_FOLDS, False
            compared = compare(workspace, self._rejects, binding, folded, snapshot)
            reach = self._check(resolved, compared.changes, dry_run)
            if not self._must_fold_again:
                break
        if snapshot:
            workspace.drop(snapshot.name)
        if folded.doubt:
            raise GuardError(folded.doubt)
        if folded.differing:
            keys_appear = "keys appear" if folded.differing > 1 else "key appears"
            warnings.append(
                f"{folded.differing:,} {keys_appear} more than once with different values (see line "
                f"{folded.first_differing_line}). Later values win; "
                + advice("{duplicates:reject} would reject them.")
            )
        return Plan(compared.changes, resolved, compared.unchanged, compared.skipped, reach, tuple(warnings))

    def look_up(self, rows: str) -> tuple[Resolved, list[str]]:
        """Make the view `live`, of the rows that are neither left out nor rejected. Also returns warnings."""
        workspace, binding = self._workspace, self._binding
        resolved = resolve(workspace, self._snapshots, binding, rows)
        warnings = reject_unresolved(workspace, self._rejects, binding, resolved)
        workspace.view("live", f"select * from {resolved.view} where {LIVE} and {self._rejects.lacks_row}")
        return resolved, warnings

    def _reject_empty_keys(self) -> None:
        nulls_match = self._binding.definition.key_nulls_match
        empty = {
            part.value: is_keep(part.value.slot) + ("" if nulls_match else f" or {part.value.slot} is null")
            for part in self._binding.key
        }
        if empty and self._workspace.count(f"live where {' or '.join(empty.values())}"):
            for value, condition in empty.items():
                self._rejects.add(
                    f"live where {condition}", value.label, literal("is empty, and is part of the key")
                )

    def _reject_bad_superseded_rows(self) -> bool:
        """A row that fails a check by its own cells must not lend them to a later row of its key."""
        workspace, table = self._workspace, self._binding.table
        if (
            not table.checks
            or self._binding.definition.mode is Mode.DELETE
            or not workspace.count(SUPERSEDED)
        ):
            return False
        slots = {found.column.name: found.value.slot for found in self._binding.assignments}
        earlier = PendingChanges("earlier", table, (), (), tuple(slots))
        cells = "".join(f", {slot} as {new(table, name)}" for name, slot in slots.items())
        workspace.create(
            earlier.name,
            f"""
            select {ROW}, '{Action.UPDATE}' as {ACTION} {cells}
            from live semi join {SUPERSEDED} using ({ROW})
            """,
        )
        before = self._rejects.count()
        Constraints(workspace, self._snapshots, earlier, self._reject).check_conditions([])
        return self._rejects.count() > before

    def _reject(self, rows: str, columns: Sequence[str], reason: str, value: str) -> None:
        self._rejects.add(rows, self._label(columns), literal(reason), value)

    def _label(self, columns: Sequence[str]) -> str | None:
        return ", ".join(map(self._binding.label, columns)) or None

    def _snapshot(self, lock: bool) -> Snapshot | None:
        binding = self._binding
        if not binding.key:
            return None
        probes = [Probe(part.column, part.equality, part.value.slot) for part in binding.key]
        snapshot = self._snapshots.fetch(binding.table, columns_to_fetch(binding), probes, "live", lock)
        if match := partial_match(binding):
            slots = [probe.sql for probe in probes]
            return match.narrow(self._workspace, self._snapshots.target, snapshot, "live", slots)
        return snapshot

    def _check(self, resolved: Resolved, changes: PendingChanges, dry_run: bool) -> Reach:
        workspace, binding = self._workspace, self._binding
        mode = binding.definition.mode
        self._changes_table = changes.name
        constraints = Constraints(workspace, self._snapshots, changes, self.refuse)
        clear_promises(workspace)
        if mode is not Mode.DELETE and workspace.count(changes.name):
            constraints.check_values([binding.touch.name] if binding.touch else [])
            equalities = {part.column.name: part.equality for part in binding.key}
            settled = [
                key
                for key in binding.table.unique_keys
                if equalities and equalities.items() <= set(zip(key.columns, key.equalities, strict=True))
            ]
            constraints.check_unique_keys(settled)
        if mode is not Mode.DELETE:
            link_parents(workspace, binding, resolved, changes, self.refuse)
        return check_references(
            workspace, self._snapshots, self._catalog, changes, self.refuse, lock=not dry_run
        )

    def refuse(self, rows: str, columns: Sequence[str], reason: str, value: str) -> None:
        workspace = self._workspace
        label, reason = self._label(columns), spell(reason, self._binding.definition.read.interface)
        if not self._rejects.add(rows, label, literal(reason), value):
            return
        rejected = f"not {self._rejects.lacks_row}"
        workspace.run(f"delete from {self._changes_table} where {rejected}")
        # Row by row, the earlier rows of these keys would have been written.
        winners = f"(select winner as {ROW} from {SUPERSEDED})"
        earlier = f"{SUPERSEDED} where winner in (from {winners} where {rejected})"
        if self._giving_up:
            self._rejects.add(earlier, label, literal(f"a later row of this key {reason}"))
            workspace.run(f"delete from {earlier}")
        elif workspace.count(earlier):
            self._must_fold_again = True
