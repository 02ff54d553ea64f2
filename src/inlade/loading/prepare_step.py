"""The prepare step of an import: reshape the delivered rows, and pass them through the row hooks."""

from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from inlade.errors import GuardError, UsageError
from inlade.formats.batches import COLUMN
from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake
from inlade.loading.context import RunContext
from inlade.loading.feeds import Delivery
from inlade.loading.hooks import context_for
from inlade.loading.tally import Tally
from inlade.mapping.binding import Binding, Input, walk
from inlade.mapping.expressions import referenced_columns
from inlade.mapping.mapper import Rows
from inlade.mapping.names import listed
from inlade.mapping.rejects import Rejects
from inlade.model.definitions import ImportDefinition
from inlade.model.feeds import FAULT, ROW, Layout
from inlade.model.frozen import frozen

if TYPE_CHECKING:
    from inlade.loading.partitions.sets import ImportSets


@frozen
class Prepared:
    """The rows that are ready to be mapped, beside the rows as they were sent."""

    delivery: Delivery
    sent: StagedVersion  # reshaped, but with the cells as they were sent. Its ROW is that of `rows`
    boundaries: tuple[int, ...]  # those of the delivery, among these rows
    rows: Rows
    has_any_row: bool = True  # false if hooks let none pass, so that the columns are unknown
    doubtful_columns: frozenset[str] = frozenset()  # in rows that a hook dropped before it had altered them
    has_siblings: bool = False  # a hook may have made several rows of one

    @property
    def key_rows(self) -> int:
        """How many of the rows are not records, but only say that the source has a key."""
        return self.delivery.keys.rows if self.delivery.keys else 0

    def reject_all_dropped(self, rejects: Rejects) -> None:
        """Collect the rejects when no row has passed the hooks, so that nothing is mapped."""
        for batch in self.rows.batches([FAULT, COLUMN]) if self.rows.rows else ():
            faulty = batch.filter(batch[FAULT].is_valid())
            rejects.append(pa.table({ROW: faulty[ROW], "label": faulty[COLUMN], "reason": faulty[FAULT]}))

    def require_known_keys(self, binding: Binding) -> None:
        """Raise unless the key of every row that was read is known, as pruning needs."""
        rules = [value.rule for part in binding.key for value in walk(part.value) if isinstance(value, Input)]
        columns = self.rows.layout.columns
        used = {rule.source for rule in rules}
        used |= {
            name for rule in rules if rule.sql for name in referenced_columns(rule.sql, columns).values()
        }
        if (keys := self.delivery.keys) and (unlisted := used - {None, *keys.layout.columns}):
            raise UsageError(
                f"Deletes cannot be found: the key needs {listed(sorted(map(str, unlisted)))}, which "
                "`incremental.keys` does not list. Nothing was written. Add it there."
            )
        if used & self.doubtful_columns:
            raise GuardError(
                "Pruning is refused: a hook makes or alters the key, and it skipped or rejected rows, "
                "whose keys are thus unknown. Nothing was written. Leave rows out with `where` or `checks`."
            )


def reshaped_layout(definition: ImportDefinition, layout: Layout) -> Layout:
    """Return the columns that hooks and column rules will see. Raise if reshaping lacks a header."""
    if definition.fill_down and layout.columns and not layout.is_rejects_file:
        from inlade.loading.transforms.fill_down import headers_of

        headers_of([*definition.fill_down.columns, *definition.fill_down.within], layout)
    if not definition.unpivot:
        return layout
    from inlade.loading.transforms.unpivot import require_headers, unpivoted_layout

    require_headers(definition.unpivot, layout)
    return unpivoted_layout(definition.unpivot, layout)


def with_filled_rows(run: RunContext, definition: ImportDefinition, delivery: Delivery) -> Delivery:
    """Apply `fill_down`, unless that has been done."""
    if not definition.fill_down or delivery.rows is None:
        return delivery
    reshaped_layout(replace(definition, unpivot=None), _newest_layout(delivery))
    if delivery.is_filled_down:
        return delivery
    from inlade.loading.transforms.fill_down import filled_down

    rows = filled_down(delivery.rows, definition.fill_down, definition.read, Lake(run.scratch / "reshaped"))
    return replace(delivery, rows=rows, is_filled_down=True)


def _newest_layout(delivery: Delivery) -> Layout:
    """Older versions and open rejects may have a column that the newest version has lost."""
    assert delivery.rows is not None
    return (delivery.versions or [delivery.rows])[-1].layout


def _reshaped(definition: ImportDefinition, delivery: Delivery, lake: Lake) -> StagedVersion:
    sent = delivery.rows
    assert sent is not None
    if definition.unpivot:
        from inlade.loading.transforms.unpivot import require_headers, unpivoted

        require_headers(definition.unpivot, _newest_layout(delivery))
        sent = unpivoted(sent, definition, lake)
    if definition.split:
        from inlade.loading.transforms.split import split_rows

        sent = split_rows(sent, definition.split, definition.read, lake)
    return sent


def _boundaries(delivery: Delivery, sent: StagedVersion) -> tuple[int, ...]:
    if delivery.rows is None or sent is delivery.rows:
        return delivery.boundaries
    from inlade.loading.transforms.expansion import boundaries_among

    return boundaries_among(sent, delivery.rows, delivery.boundaries)


def prepare(
    run: RunContext,
    definition: ImportDefinition,
    delivery: Delivery,
    tally: Tally,
    connection: str | None,
    sharing: "ImportSets | None",
) -> Prepared:
    sent, lake = delivery.rows, Lake(run.scratch / "reshaped")
    assert sent is not None
    if not sent.rows and not sent.layout.columns:  # such as an empty JSON list
        return Prepared(delivery, sent, delivery.boundaries, sent, has_any_row=False)
    if definition.fill_down or definition.unpivot or definition.split:
        with tally.timing("reading"):
            delivery = with_filled_rows(run, definition, delivery)
            sent = _reshaped(definition, delivery, lake)
    if not definition.hooks.change_rows:
        return Prepared(delivery, sent, _boundaries(delivery, sent), sent)
    from inlade.loading.transforms.row_hooks import TransformedRows, Transformer, transform_into

    with tally.timing("transforming"):
        if sharing:
            rows = sharing.transformed(sent)
        else:
            context = context_for(run, tally, connection, with_result=False)
            transformer = Transformer(definition, sent.layout, context)
            folder = run.scratch / f"transformed-{run.serial('transformed')}"
            on_rows = run.counter(tally.name, "transforming", sent.rows)
            rows = TransformedRows(
                sent, [(folder, transform_into(sent.batches(), transformer, folder, on_rows))]
            )
        if rows.is_uneven:
            sent = rows.renumber(sent, lake)
    doubtful = frozenset(rows.layout.columns) - rows.unaltered if rows.dropped_by_hooks else frozenset()
    return Prepared(
        delivery, sent, _boundaries(delivery, sent), rows, rows.has_passed_any, doubtful, rows.is_uneven
    )
