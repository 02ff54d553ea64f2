"""Reads a staged version's rows, in batches or by number."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from inlade.errors import StorageError
from inlade.formats import arrays
from inlade.model.feeds import ROW, Layout, SkippedRow


@dataclass(frozen=True)
class StagedVersion:
    """A feed as it was sent. Each reading opens the file anew, so threads and processes can share this."""

    name: str
    number: int
    layout: Layout
    schema: pa.Schema  # the feed's columns, then the origin columns; ROW is not stored
    path: Path
    starts: tuple[int, ...]  # the first ROW of each batch, then the number of rows
    skipped: tuple[SkippedRow, ...] = ()  # which are not among those rows
    news_at: datetime | None = None  # when the feed last had anything new, as of this version

    @classmethod
    def of_file(cls, name: str, number: int, layout: Layout, path: Path) -> Self:
        with reading(path), pq.ParquetFile(path) as file:
            sizes = (file.metadata.row_group(index).num_rows for index in range(file.num_row_groups))
            return cls(name, number, layout, file.schema_arrow, path, tuple(accumulate(sizes, initial=0)))

    @property
    def rows(self) -> int:
        return self.starts[-1]

    @property
    def batch_count(self) -> int:
        return len(self.starts) - 1

    def batches(
        self, columns: Sequence[str] | None = None, only: Iterable[int] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """The named columns and ROW, one batch for each row group, or for those that `only` lists."""
        names = self.schema.names if columns is None else [name for name in columns if name != ROW]
        with self._opened() as file:
            for index in range(self.batch_count) if only is None else only:
                yield self._batch(file, index, names)

    def take(self, rows: Iterable[pa.Array]) -> Iterator[pa.RecordBatch]:
        """For each chunk of ascending ROW numbers, those rows with all their columns."""
        import pyarrow.compute as pc

        held_index, held = None, None
        with self._opened() as file:
            for chunk in rows:
                numbers = chunk.to_pylist()
                pieces: list[pa.RecordBatch] = []
                done = 0
                while done < len(numbers) or not pieces:
                    if numbers and not 0 <= numbers[done] < self.rows:
                        raise IndexError(f"{self.name} has no row {numbers[done]}")
                    index = bisect_right(self.starts, numbers[done]) - 1 if numbers else held_index or 0
                    if held is None or index != held_index:
                        held_index, held = index, self._batch(file, index, self.schema.names)
                    end = bisect_left(numbers, self.starts[index + 1], done)
                    first = arrays.integers([self.starts[index]])[0]
                    pieces.append(held.take(pc.subtract(arrays.integers(numbers[done:end]), first)))
                    done = end
                yield pa.concat_batches(pieces)

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        with reading(self.path), pq.ParquetFile(self.path, pre_buffer=False) as file:
            yield file

    def _batch(self, file: pq.ParquetFile, index: int, names: Sequence[str]) -> pa.RecordBatch:
        table = file.read_row_group(index, columns=names, use_threads=False)
        columns = [arrays.whole(column) for column in table.select(names).columns]
        numbers = pa.arange(self.starts[index], self.starts[index + 1])
        return pa.RecordBatch.from_arrays([*columns, numbers], names=[*names, ROW])


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowInvalid) as error:
        raise StorageError(f"Cannot read the staged version {path}: {error}. Load the feed again.") from error
