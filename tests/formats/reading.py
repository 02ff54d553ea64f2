"""Reads a feed to its end, for tests to look at."""

from dataclasses import dataclass

import pyarrow as pa

from inlade.model.feeds import ORIGIN_COLUMNS, SENT_AS, Layout, ReadOptions
from inlade.sources.files import open_files

KNOWN = {"sku", "name", "qty", "k", "v"}


def is_known(header):
    return header.strip().lower() in KNOWN


@dataclass
class Read:
    layout: Layout
    table: pa.Table

    @property
    def rows(self):
        return [tuple(row.values()) for row in self.table.select(self.layout.columns).to_pylist()]

    def __getitem__(self, column):
        return self.table[column].to_pylist()


def drain(feed):
    """Also checks what every feed promises."""
    batches = list(feed.batches)
    for batch in batches:
        batch.validate(full=True)
    table = pa.Table.from_batches(batches)
    has_first_origin = feed.layout.is_rejects_file and not feed.layout.mixes_rejects
    assert table.schema.names == [*feed.layout.columns, *ORIGIN_COLUMNS, *[SENT_AS] * has_first_origin]
    assert table.num_rows == feed.counted()
    return Read(feed.layout, table)


def read(*paths, **options):
    with open_files([str(path) for path in paths], ReadOptions(**options), is_known) as feed:
        return drain(feed)
