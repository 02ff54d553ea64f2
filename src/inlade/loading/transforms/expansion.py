"""What the reshaping steps share: staging several rows for one, each with its record's origin."""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake
from inlade.mapping.mapper import SKIPPED, clean_cells, is_text, lacks_field
from inlade.model.arrays import integers, string_lists
from inlade.model.feeds import FAULT, ROW, Feed, Layout, ReadOptions

OWNER = "_inlade_owner"  # int64: the ROW in the delivery of the record that a row came from

_BATCH_ROWS = 50_000


@dataclass(frozen=True)
class Expansion:
    """The rows that a batch becomes. Each row of the batch gives at least one, if only a skipped one."""

    owners: pa.Array  # for each new row, the index of its row in the batch, ascending
    skipped: pa.Array  # null where the row's key is unknown
    cells: Mapping[str, pa.Array]  # the columns that are new or changed


def expanded(
    sent: StagedVersion,
    layout: Layout,
    expand: Callable[[pa.RecordBatch], Expansion],
    lake: Lake,
    metadata: Mapping[str, Mapping[bytes, bytes] | None] | None = None,
) -> StagedVersion:
    """Stage the new rows with the columns of `layout`, and all that is not a feed's column in `sent`."""
    carried = [name for name in sent.schema.names if name not in sent.layout.columns]
    count = 0

    def field(name: str, cells: pa.Array, is_new: bool) -> pa.Field:
        return pa.field(name, cells.type, metadata=(metadata or {}).get(name)) if is_new else fields[name]

    fields = {field.name: field for field in sent.schema}

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal count
        for batch in sent.batches():
            expansion = expand(batch)
            names = list(dict.fromkeys([*layout.columns, *carried, *expansion.cells, SKIPPED, OWNER]))
            batch = batch.select([name for name in batch.column_names if name in (*names, ROW)])
            for start in range(0, max(1, len(expansion.owners)), _BATCH_ROWS):
                part = slice(start, start + _BATCH_ROWS)
                rows = batch.take(expansion.owners[part])
                new = {name: cells[part] for name, cells in expansion.cells.items()}
                new[SKIPPED] = _skipped(rows, expansion.skipped[part])
                new[OWNER] = rows[OWNER if OWNER in carried else ROW]
                columns = [new[name] if name in new else rows[name] for name in names]
                schema = pa.schema(map(field, names, columns, (name in new for name in names)))
                count += len(rows)
                yield pa.RecordBatch.from_arrays(columns, schema=schema)

    return lake.stage(sent.name, Feed((), layout, batches(), lambda: count))


def _skipped(rows: pa.RecordBatch, skipped: pa.Array) -> pa.Array:
    """What an earlier step has skipped stays so, and a faulty record stays as that step left it."""
    if SKIPPED not in rows.column_names:
        return pc.if_else(rows[FAULT].is_valid(), None, skipped)
    return pc.if_else(
        rows[FAULT].is_valid(), rows[SKIPPED], pc.if_else(rows[SKIPPED].fill_null(False), True, skipped)
    )


def in_owner_order(owners: pa.Array, count: int) -> tuple[pa.Array, pa.Array]:
    """Sort the owners, and add once each of the `count` rows that owns nothing.

    Also return where each was in `owners`, which is null for the added ones.
    """
    places = pa.arange(0, count)
    bare = places.filter(pc.invert(pc.is_in(places, owners)))
    sources = pa.concat_arrays([pa.arange(0, len(owners)), pa.nulls(len(bare), pa.int64())])
    owners = pa.concat_arrays([owners, bare])
    order = pc.sort_indices(owners)
    return owners.take(order), sources.take(order)


def boundaries_among(
    rows: StagedVersion, delivered: StagedVersion, boundaries: tuple[int, ...]
) -> tuple[int, ...]:
    """Translate the delivery's boundaries to the rows that its records have become."""
    if not boundaries or OWNER not in rows.schema.names:
        return boundaries
    if OWNER in delivered.schema.names:  # it is carried along, and numbers the records of an earlier step
        [firsts] = delivered.take([integers([row for row in boundaries if row < delivered.rows])])
        boundaries = (*firsts[OWNER].to_pylist(), *(sys.maxsize,) * (len(boundaries) - len(firsts)))
    before = [0] * len(boundaries)
    for batch in rows.batches([OWNER]):
        for place, boundary in enumerate(boundaries):
            before[place] += pc.less(batch[OWNER], boundary).true_count
    return tuple(before)


def are_empty(cells: pa.Array, layout: Layout, read: ReadOptions) -> pa.Array:
    """Return a mask of the cells that hold nothing. A null marker is not among them."""
    if not is_text(cells.type):
        return cells.is_null()
    cleaned, marked = clean_cells(cells, layout, read)
    empty = pc.equal(cleaned if read.verbatim else pc.utf8_trim_whitespace(cleaned), "").fill_null(True)
    return empty if marked is None else pc.and_not(empty, marked.fill_null(False))


def with_field(absent: pa.Array, name: str, rows: pa.Array) -> pa.Array:
    """Take the name off the lists of absent fields, in the rows of a mask."""
    changing = pc.and_(rows, lacks_field(absent, name))
    if not changing.true_count:
        return absent
    lists = [[field for field in row if field != name] or None for row in absent.filter(changing).to_pylist()]
    places = pc.if_else(
        changing,
        pc.add(pc.cumulative_sum(changing.cast(pa.int64())), len(absent) - 1),
        pa.arange(0, len(absent)),
    )
    return pa.concat_arrays([absent, string_lists(lists).cast(absent.type)]).take(places)
