"""Reads Parquet, keeping its types."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from inlade.errors import FeedError
from inlade.formats.arrow import typed_feed
from inlade.formats.batches import BATCH_BYTES, CELL_BYTES
from inlade.formats.registry import HeaderTest, OpenFile
from inlade.messages import advice
from inlade.model import arrays
from inlade.model.feeds import Feed, ReadOptions


def read_parquet(file: OpenFile, options: ReadOptions, is_known: HeaderTest) -> Feed:
    stream = file.seekable()
    with _reading(file.name):
        parquet = _open(stream, "us")
        if any(column.physical_type == "INT96" for column in parquet.schema):
            parquet = _in_exact_unit(parquet, _open(stream, "ns"), file.name)
        schema, rows = parquet.schema_arrow, parquet.metadata.num_rows
    return typed_feed(schema, _batches(parquet, file.name), file.name, is_known, rows)


def _open(stream: IO[bytes], int96_unit: str) -> pq.ParquetFile:
    return pq.ParquetFile(
        stream,
        buffer_size=2**16,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit=int96_unit,
    )


def _in_exact_unit(micros: pq.ParquetFile, nanos: pq.ParquetFile, name: str) -> pq.ParquetFile:
    """Choose the reading that keeps INT96 timestamps exact.

    Arrow holds them in 64 bits, in which microseconds drop digits and nanoseconds overflow for far dates.
    """
    pairs = zip(micros.schema_arrow, nanos.schema_arrow, strict=True)
    columns = [coarse.name for coarse, fine in pairs if coarse.type != fine.type]
    thousand, has_nanos, has_far_dates = arrays.integer(1000), False, False
    for coarse, fine in zip(
        *(file.iter_batches(columns=columns, use_threads=False) for file in (micros, nanos)), strict=True
    ):
        for ticks, fine_ticks in _int96_ticks(coarse.to_struct_array(), fine.to_struct_array()):
            # The product overflows in the same way as the nanoseconds did.
            has_nanos |= pc.not_equal(pc.multiply(ticks, thousand), fine_ticks).true_count > 0
            has_far_dates |= (pc.max(pc.abs(ticks)).as_py() or 0) >= 2**63 // 1000
    if has_nanos and has_far_dates:
        raise FeedError(
            f"{name} has INT96 timestamps with nanoseconds, and others before 1677 or after 2262, which "
            f"cannot be read together ({', '.join(columns)}). Have them written in microseconds."
        )
    return nanos if has_nanos else micros


def _int96_ticks(coarse: pa.Array, fine: pa.Array) -> Iterator[tuple[pa.Array, pa.Array]]:
    """The timestamps at any depth, in both units."""
    if coarse.type == fine.type:
        return
    if pa.types.is_timestamp(coarse.type):
        yield coarse.view(pa.int64()), fine.view(pa.int64())
    elif pa.types.is_struct(coarse.type):
        for pair in zip(coarse.flatten(), fine.flatten(), strict=True):
            yield from _int96_ticks(*pair)
    else:
        yield from _int96_ticks(coarse.values, fine.values)


def _batches(parquet: pq.ParquetFile, name: str) -> Iterator[pa.RecordBatch]:
    with _reading(name):
        for index in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(index)
            # Encoded sizes understate repeated values, so each cell counts for at least CELL_BYTES.
            row_bytes = max(
                group.total_byte_size // max(group.num_rows, 1), CELL_BYTES * group.num_columns, 64
            )
            size = max(1, BATCH_BYTES // row_bytes)
            for batch in parquet.iter_batches(size, row_groups=[index], use_threads=False):
                batch.validate(full=True)  # Parquet writers need not check their UTF-8.
                yield batch


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise FeedError(
            f"{name} cannot be read as Parquet: {str(error).strip().rstrip('.')}. "
            + advice("Check that it was copied in full, or name its format with {format}.")
        ) from error
