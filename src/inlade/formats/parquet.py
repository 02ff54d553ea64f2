"""Reads Parquet, keeping its types."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from inlade.errors import FeedError
from inlade.formats.batches import BATCH_BYTES
from inlade.formats.registry import OpenFile
from inlade.formats.typed import typed_batches, typed_layout
from inlade.model.feeds import Feed, ReadOptions


def read_parquet(file: OpenFile, options: ReadOptions, is_known: Callable[[str], bool]) -> Feed:
    stream = file.seekable()
    with _reading(file.name):
        parquet = pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True)
        schema, rows = parquet.schema_arrow, parquet.metadata.num_rows
    batches = typed_batches(schema, _batches(parquet, file.name), file.name)
    return Feed((file.name,), typed_layout(schema, file.name), batches, lambda: rows, rows)


def _batches(parquet: pq.ParquetFile, name: str) -> Iterator[pa.RecordBatch]:
    with _reading(name):
        for index in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(index)
            # Encoded sizes understate repeated values, so each cell is taken to need at least 16 bytes.
            row_bytes = max(group.total_byte_size // max(group.num_rows, 1), 16 * group.num_columns, 64)
            size = max(1, BATCH_BYTES // row_bytes)
            for batch in parquet.iter_batches(size, row_groups=[index], use_threads=False):
                batch.validate(full=True)  # Writers are not made to check their UTF-8.
                yield batch


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise FeedError(
            f"{name} cannot be read as Parquet: {str(error).strip().rstrip('.')}. "
            "Check that it was copied in full, or name its format with --format."
        ) from error
