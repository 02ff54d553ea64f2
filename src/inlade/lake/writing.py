"""Writes a feed's batches to one Parquet file, while the next are being read."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from inlade.errors import FeedError
from inlade.model.feeds import FILE, LINE

_SMALLEST_GROUP_BYTES = 2**20


def write_rows(path: Path, batches: Iterator[pa.RecordBatch], on_rows: Callable[[int], None] | None) -> None:
    first = next(batches)
    with path.open("xb", buffering=2**16) as file:
        try:
            with _writer(file, first.schema) as writer, ThreadPoolExecutor(1) as thread:
                writing: Future[None] | None = None
                for group in _row_groups(chain([first], batches), on_rows):
                    if writing:
                        writing.result()
                    writing = thread.submit(writer.write_table, group, max(1, group.num_rows))
                if writing:
                    writing.result()
        except pa.ArrowNotImplementedError as error:
            raise FeedError(
                f"The feed has a column of a type that cannot be staged ({error}). Convert it to text first."
            ) from error
        file.flush()
        os.fsync(file.fileno())


def _writer(file: object, schema: pa.Schema) -> pq.ParquetWriter:
    # Dictionaries and statistics cost time, and a version is read whole or by row number.
    return pq.ParquetWriter(
        file,
        schema,
        compression="snappy",
        use_dictionary=[FILE],
        column_encoding={LINE: "DELTA_BINARY_PACKED"},
        write_statistics=False,
    )


def _row_groups(
    batches: Iterator[pa.RecordBatch], on_rows: Callable[[int], None] | None
) -> Iterator[pa.Table]:
    """Small batches, as many small files give, are joined. An empty feed gives one empty group."""
    held: list[pa.RecordBatch] = []
    size, any_given = 0, False
    for batch in batches:
        if on_rows:
            on_rows(batch.num_rows)
        held.append(batch)
        size += batch.nbytes if batch.num_rows else 0
        if size >= _SMALLEST_GROUP_BYTES:
            yield pa.Table.from_batches(held)
            held, size, any_given = [], 0, True
    if size or not any_given:
        yield pa.Table.from_batches(held)
