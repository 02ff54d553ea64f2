"""Writes a staged version's rows to Parquet, and reads them in batches or by number."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from itertools import accumulate, chain
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from inlade.errors import FeedError, StorageError
from inlade.formats.batches import RARE
from inlade.formats.rare_fields import PackedBatches, rare_fields, unpacked, unpacked_schema
from inlade.model import arrays
from inlade.model.feeds import FILE, LINE, ROW, Layout, SkippedRow
from inlade.model.frozen import frozen

_SMALLEST_GROUP_BYTES = 2**20


@frozen
class StagedVersion:
    """A feed as it was sent. Each reading opens the file anew, so threads and processes can share this."""

    name: str
    number: int
    layout: Layout
    schema: pa.Schema  # the feed's columns, then the origin columns; ROW is not stored
    path: Path
    starts: tuple[int, ...]  # the first ROW of each batch, then the number of rows
    skipped: tuple[SkippedRow, ...] = ()  # totals and headings, which are not among the rows
    news_at: datetime | None = None  # when the feed last had anything new, as of this version
    packed: frozenset[str] = frozenset()  # the columns that the file keeps in one; see `rare_fields`

    @classmethod
    def of_file(cls, name: str, number: int, layout: Layout, path: Path) -> Self:
        with reading(path), pq.ParquetFile(path) as file:
            sizes = (file.metadata.row_group(index).num_rows for index in range(file.num_row_groups))
            stored, starts = file.schema_arrow, tuple(accumulate(sizes, initial=0))
        packed = frozenset(rare_fields(stored))
        return cls(name, number, layout, unpacked_schema(stored), path, starts, packed=packed)

    @property
    def rows(self) -> int:
        return self.starts[-1]

    def batches(
        self, columns: Sequence[str] | None = None, only: Iterable[int] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Yield the named columns and ROW: a batch for each row group, or for those that `only` lists.

        ABSENT may leave out columns that are not named.
        """
        names = self.schema.names if columns is None else [name for name in columns if name != ROW]
        with self._opened() as file:
            for index in range(len(self.starts) - 1) if only is None else only:
                batch = self._batch(file, index, names)
                yield unpacked(batch, set(names)).select([*names, ROW]) if self.packed else batch

    def take(self, rows: Iterable[pa.Array]) -> Iterator[pa.RecordBatch]:
        """For each array of ascending ROW numbers, yield those rows with all their columns."""
        cached_index, cached = None, None
        with self._opened() as file:
            for chunk in rows:
                numbers = chunk.to_pylist()
                pieces: list[pa.RecordBatch] = []
                done = 0
                while done < len(numbers) or not pieces:
                    if numbers and not 0 <= numbers[done] < self.rows:
                        raise IndexError(f"{self.name} has no row {numbers[done]}")
                    index = bisect_right(self.starts, numbers[done]) - 1 if numbers else cached_index or 0
                    if cached is None or index != cached_index:
                        cached_index, cached = index, self._batch(file, index, self.schema.names)
                    end = bisect_left(numbers, self.starts[index + 1], done)
                    first = arrays.integers([self.starts[index]])[0]
                    pieces.append(cached.take(pc.subtract(arrays.integers(numbers[done:end]), first)))
                    done = end
                yield unpacked(pa.concat_batches(pieces))

    def file_starts(self, origin: tuple[str, ...]) -> tuple[tuple[int, str], ...]:
        """Return the first ROW and the name of each file that the rows came from."""
        if len(origin) == 1 and not self.layout.is_rejects_file:
            return ((0, origin[0]),)
        starts: list[tuple[int, str]] = []
        for batch in self.batches([FILE]):
            runs = pc.run_end_encode(batch[FILE].cast(pa.string()))
            for start, name in zip([0, *runs.run_ends.to_pylist()], runs.values.to_pylist(), strict=False):
                if not starts or starts[-1][1] != name:
                    starts.append((batch[ROW][start].as_py(), name))
        return tuple(starts)

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        with reading(self.path), pq.ParquetFile(self.path, pre_buffer=False) as file:
            yield file

    def _batch(self, file: pq.ParquetFile, index: int, names: Sequence[str]) -> pa.RecordBatch:
        """Read the columns as they are stored."""
        if not self.packed.isdisjoint(names):
            names = [*(name for name in names if name not in self.packed), RARE]
        table = file.read_row_group(index, columns=names, use_threads=False)
        columns = [arrays.whole(column) for column in table.select(names).columns]
        numbers = pa.arange(self.starts[index], self.starts[index + 1])
        batch = pa.RecordBatch.from_arrays([*columns, numbers], names=[*names, ROW])
        if self.packed and RARE in names:  # its metadata describes it
            batch = batch.set_column(len(names) - 1, table.schema.field(RARE), batch[RARE])
        return batch


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowInvalid) as error:
        raise StorageError(f"Cannot read the staged version {path}: {error}. Load the feed again.") from error


def write_rows(path: Path, batches: Iterator[pa.RecordBatch], on_rows: Callable[[int], None] | None) -> None:
    batches = batches.packed if isinstance(batches, PackedBatches) else batches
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
    buffered: list[pa.RecordBatch] = []
    size, has_yielded = 0, False
    for batch in batches:
        if on_rows:
            on_rows(batch.num_rows)
        buffered.append(batch)
        size += batch.nbytes + batch.num_rows * len(rare_fields(batch.schema)) if batch.num_rows else 0
        if size >= _SMALLEST_GROUP_BYTES:
            yield pa.Table.from_batches(buffered)
            buffered, size, has_yielded = [], 0, True
    if size or not has_yielded:
        yield pa.Table.from_batches(buffered)
