"""Gives a feed's columns the headers that an import expects, as the sender of an upload has matched them."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from inlade.formats.registry import HeaderTest
from inlade.model import arrays
from inlade.model.feeds import ABSENT, Feed

Renamed = Sequence[tuple[str, str]]


def renaming_test(is_known: HeaderTest, renamed: Renamed) -> HeaderTest:
    names = dict(renamed)
    return lambda header: is_known(names.get(header.strip(), header))


def renamed_feed(feed: Feed, renamed: Renamed) -> Feed:
    names, layout = dict(renamed), feed.layout

    def renamed_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
        if batch[ABSENT].null_count < len(batch):
            absent = (row and [names.get(name, name) for name in row] for row in batch[ABSENT].to_pylist())
            batch = batch.set_column(
                batch.schema.get_field_index(ABSENT), ABSENT, arrays.string_lists(absent)
            )
        schema = pa.schema(field.with_name(names.get(field.name, field.name)) for field in batch.schema)
        return pa.RecordBatch.from_arrays(batch.columns, schema=schema)

    layout = replace(
        layout,
        columns=tuple(names.get(name, name) for name in layout.columns),
        headers=tuple(map(names.get, layout.columns, layout.headers)),
        held=tuple((names.get(name, name), flags) for name, flags in layout.held),
    )
    return replace(feed, layout=layout, batches=map(renamed_batch, feed.batches))
