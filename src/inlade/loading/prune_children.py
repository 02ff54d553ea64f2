"""Deletes the stored children of rows that are being pruned, so that a document leaves whole."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from inlade.changes.change_set import Subject
from inlade.changes.pending import ACTION, Action, PendingChanges, clear_needs, order_of
from inlade.changes.referenced_rows import check_references, referenced_columns
from inlade.loading.attempt import Attempt
from inlade.loading.write.apply import Applied, ApplyOptions, apply
from inlade.mapping.constants import cast_constant
from inlade.mapping.equality import same
from inlade.mapping.headers import business_keys, foreign_key_of
from inlade.mapping.names import Catalog, find_column
from inlade.mapping.parent_links import link_columns
from inlade.mapping.snapshots import Probe, old
from inlade.mapping.workspace import literal
from inlade.model.definitions import ImportDefinition, Mode
from inlade.model.feeds import LINE, ROW
from inlade.model.tables import Table


def leaving_with_parent(parent: ImportDefinition, catalog: Catalog) -> Iterator[ImportDefinition]:
    """Yield the children whose stored rows are deleted with their parent's: those that delete by themselves.

    A scope on a foreign key may be a code, which only the feed's headers could tell.
    """
    for child in parent.children:
        table, prune = catalog.table(child.table), child.prune
        if child.mode is Mode.REPLACE or (
            prune
            and not (prune.set or child.history)
            and not any(foreign_key_of(table, find_column(table, name).name) for name in prune.scope)
        ):
            yield child


def left_by_reason(applied: Applied) -> dict[str, list[int]]:
    """Return the rows that a removal has left, by the reason."""
    rows: dict[str, list[int]] = {}
    for refusal in applied.refusals:
        rows.setdefault(refusal.reason, []).append(refusal.row)
    if applied.unsettled:
        reason = (
            "it changed meanwhile, a trigger or row security keeps it, or a row that refers to it is kept"
        )
        rows[reason] = [*applied.unsettled]
    return rows


@dataclass
class ChildPruner:
    attempt: Attempt
    # Called when a child must stay, with a query for the ROW of the removals above it, and the reason.
    keep_parents: Callable[[str, str], None]

    def delete_under(
        self, definition: ImportDefinition, parents: PendingChanges, owner: str = ROW
    ) -> Counter[str]:
        """Return how many rows of each level were deleted. `owner` is the column with a removal's ROW."""
        counts: Counter[str] = Counter()
        for child in leaving_with_parent(definition, self.attempt.transaction.database.catalog):
            changes = self._children(child, parents, owner)
            counts += self.delete_under(child, changes, "owner")
            counts[child.name] += self._delete(child, changes)
            self.attempt.workspace.drop(changes.name)
        return counts

    def _children(self, child: ImportDefinition, parents: PendingChanges, owner: str) -> PendingChanges:
        workspace, transaction = self.attempt.workspace, self.attempt.transaction
        catalog = transaction.database.catalog
        table, link = catalog.table(child.table), link_columns(child, catalog)
        transaction.lock(table)
        scope = _scope(child, table)
        shown = _shown_key(table) or tuple(link)
        names = {*table.primary_key, *shown, *link, *referenced_columns(table), *scope}
        names |= {name for below in child.children for name in link_columns(below, catalog).values()}
        takes_all = transaction.run.dry_run or transaction.run.review
        columns = tuple(column.name for column in table.stored_columns if takes_all or column.name in names)
        probes = [
            Probe(table.column(name), table.column(name).equality, old(parents.table, referenced))
            for name, referenced in link.items()
        ]
        stored = self.attempt.snapshots.fetch(
            table, columns, probes, parents.name, not transaction.run.dry_run
        )
        conditions = [
            f"({key(f'stored.{old(table, probe.column.name)}')}) = ({key(f'parents.{probe.sql}')})"
            for key, probe in zip(stored.keys, probes, strict=True)
        ]
        for name, text in scope.items():
            value = f"stored.{old(table, name)}"
            conditions.append(
                f"{value} is null" if text is None else same(table.column(name).type, value, literal(text))
            )
        changes = PendingChanges(workspace.unique_name("removals"), table, shown, columns, ())
        order = ", ".join(f"stored.{old(table, name)}" for name in changes.identity)
        workspace.create(
            changes.name,
            f"""
            select row_number() over (order by {order}) as {ROW}, null::bigint as {LINE},
                   '{Action.DELETE}' as {ACTION}, parents.{owner} as owner, stored.*
            from {stored.name} as stored join {parents.name} as parents on {" and ".join(conditions)}
            """,
        )
        workspace.drop(stored.name)
        return changes

    def _delete(self, child: ImportDefinition, changes: PendingChanges) -> int:
        workspace, transaction = self.attempt.workspace, self.attempt.transaction

        def keep(rows: str, columns: Sequence[str], reason: str, value: str) -> None:
            staying = f"from {changes.name} where {ROW} in (select {ROW} from {rows})"
            self.keep_parents(f"select owner {staying}", f"a row of {changes.table.name} stays: {reason}")
            workspace.run(f"delete {staying}")

        clear_needs(workspace)
        catalog = transaction.database.catalog
        reach = check_references(
            workspace, self.attempt.snapshots, catalog, changes, keep, never_cascade=not child.cascade
        )
        subject = Subject(child.name, changes.table.name, cascaded=bool(reach.cascades), prunes=True)
        options = ApplyOptions(
            subject, child.max_refusals, order_of(workspace, changes), watches=reach.watches
        )
        applied = apply(workspace, transaction, changes, options)
        for reason, rows in left_by_reason(applied).items():
            keep(f"{changes.name} where {ROW} in (select unnest({rows}))", (), reason, "")
        return applied.counts.total()


def _shown_key(table: Table) -> tuple[str, ...]:
    """A row is shown by its business key, which its sender knows, rather than by its id."""
    if len(table.primary_key) != 1:
        return table.primary_key
    keys = business_keys(table, table.primary_key[0])
    filled = (key for key in keys if not any(table.column(name).nullable for name in key))
    return next(filled, table.primary_key)


def _scope(child: ImportDefinition, table: Table) -> dict[str, str | None]:
    stated = child.prune.scope if child.prune else {}
    columns = {name: find_column(table, name) for name in stated}
    return {
        column.name: cast_constant(column, stated[name], child.read.timezone)
        for name, column in columns.items()
    }
