"""Holds the imports of a document's levels, through all attempts at the import that they are part of."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from inlade.lake.versions import Lake
from inlade.loading.bound_table import BoundTable
from inlade.loading.context import RunContext
from inlade.loading.documents.faults import Faults
from inlade.loading.documents.headers import divide_headers, is_known_header
from inlade.loading.documents.level_mapper import map_levels
from inlade.loading.documents.level_writer import LevelWriter
from inlade.loading.documents.levels import StagedLevels, stage_levels
from inlade.loading.documents.lists import unnest_lists
from inlade.loading.documents.mistakes import levels_with_headers, naming_child
from inlade.loading.documents.writer import DocumentWriter
from inlade.loading.feeds import Delivery
from inlade.loading.guards.baseline import GuardSettings
from inlade.loading.import_context import ImportContext
from inlade.loading.prepare_step import Prepared, prepare, reshaped_layout, with_filled_rows
from inlade.loading.transforms.expansion import boundaries_among
from inlade.loading.write_step import RowWriter
from inlade.mapping.parent_links import link_columns, require_separate_scopes
from inlade.mapping.snapshots import Snapshots
from inlade.mapping.workspace import Workspace
from inlade.model.child_imports import levels_of
from inlade.model.definitions import ImportDefinition
from inlade.model.documents import RECORD, RejectUnit
from inlade.model.feeds import Layout
from inlade.model.guards import Guard

if TYPE_CHECKING:
    from inlade.loading.partitions.sets import ImportSets

SetsOf = Callable[[ImportContext], "ImportSets | None"]


@dataclass
class Child:
    context: ImportContext
    bound: BoundTable
    prepared: Prepared | None = None  # a retry reuses it, so that row hooks run only once


class Documents:
    def __init__(self, context: ImportContext, bound: BoundTable) -> None:
        self._context = context
        self._bound = bound
        self._levels: StagedLevels | None = None
        self._children: dict[str, Child] = {}  # by path
        for definition in list(levels_of(context.definition))[1:]:
            assert definition.link is not None
            child = _child_context(context, definition)
            self._children[definition.link.path] = Child(child, BoundTable(child))
        self.restart()

    def __iter__(self) -> Iterator[Child]:
        return iter(self._children.values())

    def knows_header(self, header: str) -> bool:
        tests = {child.context.definition.name: child.bound.knows_header for child in self._all()}
        return is_known_header(self._context.definition, tests, header)

    def _all(self) -> list[Child]:
        return [Child(self._context, self._bound), *self]

    def find_tables(self) -> None:
        catalog = self._context.database.catalog
        for child in self:
            with naming_child(child.context.definition):
                child.bound.find()
                link_columns(child.context.definition, catalog)
        require_separate_scopes(self._context.definition, catalog)

    def check_headers(self, sent: Layout | None) -> None:
        """Raise the mistakes that the headers show. The bindings are dropped, as the rows may tell more."""
        if not (sent and sent.columns):
            return
        contexts = {level.context.definition.name: level.context for level in self._all()}
        catalog = self._context.database.catalog
        for level in levels_with_headers(self._context.definition, sent, catalog):
            if not (definition := level.definition).hooks.change_rows:
                with naming_child(definition):
                    layout = reshaped_layout(definition, level.layout)
                    BoundTable(contexts[definition.name]).bind(catalog.table(definition.table), layout)

    def restart(self) -> None:
        """Give each level's tally those of the levels below it, counting from zero."""
        contexts = {child.context.definition.name: child.context for child in self}
        for context in contexts.values():
            context.tally.restart()
        for context in (self._context, *contexts.values()):
            below = list(levels_of(context.definition))[1:]
            context.tally.descendants = {level.name: contexts[level.name].tally for level in below}

    def top_level(self, run: RunContext, workspace: Workspace, delivery: Delivery) -> Delivery:
        """Divide the delivered rows among the levels, and return the top level's."""
        context, definition, lake = self._context, self._context.definition, Lake(run.scratch / "levels")
        if delivery.rows and not (delivery.rows.rows or delivery.rows.layout.columns):
            return delivery
        if definition.group_by:
            delivery = with_filled_rows(run, definition, delivery)
        sent, boundaries = delivery.rows, delivery.boundaries
        assert sent is not None
        if not definition.group_by and RECORD not in sent.layout.columns:
            sent, delivered = unnest_lists(sent, definition.read.children, self.knows_header, lake), sent
            boundaries = boundaries_among(sent, delivered, boundaries)
        # The files of a full feed may be the pages of one list, while each new file of an increment is news.
        is_by_file = not definition.group_by or context.guard_settings.is_incremental
        files = [start for start, _ in sent.file_starts(delivery.origin)] if is_by_file else []
        top = divide_headers(definition, sent.layout, context.database.catalog)
        starts = sorted({0, *boundaries, *files, *(delivery.retried_starts if sent is delivery.rows else ())})
        self._levels = stage_levels(workspace.beside(), delivery, sent, top, starts, boundaries, lake)
        return self._levels.deliveries[top.path]

    def writer(self, top: RowWriter, sets_of: SetsOf, only_compares: bool = False) -> DocumentWriter | None:
        """Map all levels. Return None for a feed that has neither rows nor columns, which needs no levels."""
        levels, transaction = self._levels, top.transaction
        if levels is None:
            return None
        faults = Faults(top.workspace, levels.ties, self._context.definition.reject_unit)

        def child_rows(path: str) -> RowWriter:
            child, run, workspace = self._children[path], transaction.run, top.workspace.beside()
            context, delivery = child.context, levels.deliveries[path]
            snapshots = Snapshots(workspace, lambda: transaction.target, context.database.rehearsed)
            child.bound.reset()
            guards = context.guards(child.bound.table, goes_on=top.guards.goes_on)
            guards.check_delivery(workspace, snapshots, child.bound.table, delivery)
            sets = sets_of(context)
            connection, rows = context.database.connection.name, delivery.rows
            if rows and not rows.rows:  # its columns may be unknown
                child.prepared = Prepared(delivery, rows, (), rows, has_any_row=False)
            child.prepared = child.prepared or prepare(
                run, context.definition, delivery, context.tally, connection, sets
            )
            return RowWriter(
                context=context,
                bound=child.bound,
                transaction=transaction,
                workspace=workspace,
                snapshots=snapshots,
                guards=guards,
                prepared=child.prepared,
                sharing=sets,
            )

        writers = {levels.top.path: top}
        for headers in list(levels.top)[1:]:
            with naming_child(headers.definition):
                writers[headers.path] = child_rows(headers.path)
        mapped = map_levels(levels.top, writers, faults, only_compares)
        return DocumentWriter(LevelWriter(mapped[levels.top.path], mapped), levels, faults)


def _child_context(top: ImportContext, definition: ImportDefinition) -> ImportContext:
    """A child keeps a baseline of its own columns. The guards on files and increments are its parent's."""
    if definition.reject_unit is RejectUnit.DOCUMENT:  # one large document must not count as many faults
        definition = replace(definition, guards_off=definition.guards_off | {Guard.REJECTS})
    settings = top.guard_settings
    return replace(
        top,
        definition=definition,
        may_prune=top.may_prune or top.may_prune_children,
        tracker=top.tracker and top.tracker.for_child(definition),
        guard_settings=GuardSettings(
            accepted=settings.accepted,
            is_own_feed=settings.is_own_feed,
            selection=settings.selection,
        ),
    )
