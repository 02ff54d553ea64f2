"""Stores the values that an import last delivered for each key, which `overwrite` compares a feed with.

The record is two versions in the lake: a base, which is seldom written, and the rows that have changed
since. Each row has an ID, a DIGEST of the feed's row, and its mapped cells. KEEP means that one is unknown.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake
from inlade.loading.state_versions import StateStore, VersionName, feed_of
from inlade.mapping.equality import KEEP_SQL
from inlade.mapping.workspace import Workspace
from inlade.model import arrays
from inlade.model.values import KEEP

ID = "id"  # from 0, with few gaps
DIGEST = "digest"  # null if the row must be compared with the table, whatever its cells

_KIND = "delivered"
_FEW_CHANGES = 1000


@dataclass(frozen=True)
class DeliveredRecord:
    base: VersionName
    changes: VersionName | None
    key: tuple[str, ...]  # the cells that make up a row's key
    next_id: int


@dataclass(frozen=True)
class DeliveredRows:
    record: DeliveredRecord
    base: StagedVersion
    changes: StagedVersion | None

    @classmethod
    def open(cls, lake: Lake, record: DeliveredRecord) -> Self | None:
        """Return None if the lake lacks a part."""
        base, changes = record.base.find(lake), record.changes and record.changes.find(lake)
        if base is None or (record.changes and changes is None):
            return None
        return cls(record, lake.rows_of(base), lake.rows_of(changes) if changes else None)

    @property
    def cells(self) -> list[str]:
        """The changes have all the cells that the base has."""
        return [name for name in (self.changes or self.base).layout.columns if name not in (ID, DIGEST)]

    def batches(self, cells: Sequence[str], ids: pa.Array | None = None) -> Iterator[pa.RecordBatch]:
        """Yield ID, DIGEST and these cells, of all rows or of some."""
        every_id = pa.arange(0, self.record.next_id)
        is_wanted = None if ids is None else pc.is_in(every_id, ids)
        is_current = is_wanted
        if self.changes:
            yield from _batches(self.changes, cells, is_wanted)
            replaced = pa.concat_arrays([batch[ID] for batch in self.changes.batches([ID])])
            is_current = pc.invert(pc.is_in(every_id, replaced))
            is_current = is_current if is_wanted is None else pc.and_(is_current, is_wanted)
        yield from _batches(self.base, cells, is_current)

    def with_rows(
        self, workspace: Workspace, store: StateStore, rows: str, cells: Sequence[str]
    ) -> DeliveredRecord:
        """Save the record in which these rows are added, or replace those of their ids."""
        if not (count := workspace.count(rows)):
            return self.record
        is_whole = count + (self.changes.rows if self.changes else 0) > max(_FEW_CHANGES, self.base.rows // 4)
        query = f"from {rows}"
        if is_whole or self.changes:
            others = (
                _batches(self.changes, cells, None) if self.changes and not is_whole else self.batches(cells)
            )
            workspace.load("other_deliveries", others)
            query = f"({query}) union all by name (from other_deliveries anti join {rows} using ({ID}))"
        next_id = max(self.record.next_id, workspace.value(f"select max({ID}) + 1 from {rows}"))
        if is_whole:
            return saved_whole(workspace, store, query, self.record.key, next_id)
        changes = store.save(_KIND, feed_of(workspace, query), suffix=" (changes)")
        return replace(self.record, changes=changes, next_id=next_id)


def _batches(
    version: StagedVersion, cells: Sequence[str], is_wanted: pa.Array | None
) -> Iterator[pa.RecordBatch]:
    names, stored = [ID, DIGEST, *cells], set(version.layout.columns)
    for batch in version.batches([name for name in names if name in stored]):
        batch = batch if is_wanted is None else batch.filter(is_wanted.take(batch[ID]))
        unknown = pa.repeat(arrays.string(KEEP), len(batch))
        yield pa.record_batch([batch[name] if name in stored else unknown for name in names], names)


def saved_whole(
    workspace: Workspace, store: StateStore, query: str, key: tuple[str, ...], next_id: int
) -> DeliveredRecord:
    return DeliveredRecord(store.save(_KIND, feed_of(workspace, query)), None, key, next_id)


def reverted_delivery(
    store: StateStore,
    current: DeliveredRecord | None,
    before: DeliveredRecord | None,
    after: DeliveredRecord | None,
) -> DeliveredRecord | None:
    """Return the record as it is after undoing the run that took it from `before` to `after`."""
    if before == after:
        return current
    if current == after:
        return before
    # The undo may have put old values back in any row, so a record that cannot be rewound must not stay.
    latest, later, earlier = (
        DeliveredRows.open(store.lake, record) if record and current and record.key == current.key else None
        for record in (current, after, before)
    )
    if latest is None or later is None:
        return None
    with store.run.workspace() as workspace:
        cells = latest.cells
        workspace.load("latest", latest.batches(cells))
        workspace.load("later", later.batches(cells))
        workspace.load(
            "earlier", earlier.batches(cells) if earlier else later.batches(cells, arrays.integers([]))
        )
        # A cell goes back if the run changed it and no later run has.
        reverted = ""
        for name in cells:
            was = f"if(earlier.{ID} is null, {KEEP_SQL}, earlier.{name})"
            stays = name in latest.record.key
            goes_back = f"not {stays} and latest.{name} is not distinct from later.{name}"
            reverted += f", if({goes_back}, {was}, latest.{name}) as {name}"
        workspace.create(
            "reverted",
            f"""
            select latest.{ID}, null::ubigint as {DIGEST} {reverted}
            from (from later except from earlier) as later
            join latest on latest.{ID} = later.{ID} left join earlier on earlier.{ID} = later.{ID}
            """,
        )
        return latest.with_rows(workspace, store, "reverted", cells)
