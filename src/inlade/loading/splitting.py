"""A column of lists, made into one row for each element."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import UsageError
from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake
from inlade.mapping.inputs import SKIPPED, cleaned, is_text, lacking
from inlade.mapping.names import find
from inlade.model.definitions import Split
from inlade.model.feeds import ABSENT, FAULT, ROW, Feed, ReadOptions

OWNER = "_inlade_owner"  # int64: the ROW that an element came from

_BATCH_ROWS = 50_000


def split_rows(sent: StagedVersion, split: Split, read: ReadOptions, lake: Lake) -> StagedVersion:
    """An empty list stays as one skipped row, so that pruning learns that its owner has no elements."""
    name = find(split.column, sent.layout.columns, "header", "the feed")
    count = 0

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal count
        for batch in sent.batches():
            owners, elements = _elements(cleaned(batch[name], sent.layout, read)[0], split, name)
            for start in range(0, max(1, len(owners)), _BATCH_ROWS):
                rows = batch.take(owners[start : start + _BATCH_ROWS])
                own = elements[start : start + _BATCH_ROWS]
                # Null says that nothing is known of the list: the record is broken, or lacks the field.
                unknown = pc.or_(rows[FAULT].is_valid(), lacking(rows[ABSENT], name))
                skipped = pc.if_else(unknown, None, own.is_null())
                count += len(rows)
                described = pa.RecordBatch.from_arrays(rows.columns[:-1], schema=sent.schema)
                described = described.set_column(rows.column_names.index(name), name, own)
                yield described.append_column(SKIPPED, skipped).append_column(OWNER, rows[ROW])

    return lake.stage(sent.name, Feed((), sent.layout, batches(), lambda: count))


def boundaries_after_split(split: StagedVersion, boundaries: tuple[int, ...]) -> tuple[int, ...]:
    before = [0] * len(boundaries)
    for batch in split.batches([OWNER]) if boundaries else ():
        for place, boundary in enumerate(boundaries):
            before[place] += pc.less(batch[OWNER], boundary).true_count
    return tuple(before)


def _elements(cells: pa.Array, split: Split, name: str) -> tuple[pa.Array, pa.Array]:
    """Each element with the place of its row, in order. A row without any has one null."""
    if is_text(cells.type) or pa.types.is_primitive(cells.type):
        lists = pc.split_pattern(cells.cast(pa.string()), split.separator)
        elements = pc.utf8_trim_whitespace(lists.flatten())
        present = pc.not_equal(elements, "")
    elif hasattr(cells.type, "value_field"):
        lists, elements = cells, cells.flatten()
        present = elements.is_valid()
    else:
        raise UsageError(f"{name} holds {cells.type}, which cannot be split.")
    owners = pc.list_parent_indices(lists).filter(present)
    places = pa.arange(0, len(cells))
    bare = places.filter(pc.invert(pc.is_in(places, owners)))
    owners = pa.concat_arrays([owners, bare])
    order = pc.sort_indices(owners)
    return owners.take(order), pa.concat_arrays(
        [elements.filter(present), pa.nulls(len(bare), elements.type)]
    ).take(order)
