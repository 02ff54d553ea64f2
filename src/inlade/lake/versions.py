"""Keeps each feed as an immutable, numbered version, and reads it back."""

import errno
import hashlib
import os
import re
import shutil
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from inlade.errors import FeedError, StorageError
from inlade.formats import arrays
from inlade.lake.manifests import Manifest, checksum_of, read_manifest, write_manifest
from inlade.lake.writing import write_rows
from inlade.model.feeds import ROW, Feed, Layout

_ROWS = "rows.parquet"
_MANIFEST = "manifest.json"


@dataclass(frozen=True)
class StagedVersion:
    """A feed as it was sent. Each reading opens the file anew, so threads and processes can share this."""

    name: str
    number: int
    layout: Layout
    schema: pa.Schema  # the feed's columns, then the origin columns; ROW is not stored
    path: Path
    starts: tuple[int, ...]  # the first ROW of each batch, then the number of rows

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
        with _reading(self.path), pq.ParquetFile(self.path, pre_buffer=False) as file:
            yield file

    def _batch(self, file: pq.ParquetFile, index: int, names: Sequence[str]) -> pa.RecordBatch:
        table = file.read_row_group(index, columns=names, use_threads=False)
        columns = [arrays.whole(column) for column in table.select(names).columns]
        numbers = pa.arange(self.starts[index], self.starts[index + 1])
        return pa.RecordBatch.from_arrays([*columns, numbers], names=[*names, ROW])


class Lake:
    """A folder with a folder for each name, and in that one for each version."""

    def __init__(self, root: Path) -> None:
        self.root = root.absolute()

    def stage(self, name: str, feed: Feed, on_rows: Callable[[int], None] | None = None) -> StagedVersion:
        """Read the feed into the next version of `name`. `on_rows` is given the size of each batch."""
        draft = self.root / f".draft-{os.urandom(8).hex()}"
        try:
            draft.mkdir(parents=True)
            write_rows(draft / _ROWS, feed.batches, on_rows)
            schema, starts = _contents(draft / _ROWS)
            if starts[-1] != (counted := feed.counted()):
                raise FeedError(
                    f"{', '.join(feed.origin)} has {counted:,} records, but {starts[-1]:,} were read. "
                    "Nothing was loaded. Check that the source is whole and is not being written to."
                )
            types = tuple((field.name, str(field.type)) for field in schema)
            manifest = Manifest(name, feed.origin, feed.layout, types, starts[-1], checksum_of(draft / _ROWS))
            write_manifest(draft / _MANIFEST, manifest)
            number = self._publish(draft, name)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise StorageError(
                f"Cannot stage the feed in {self.root}: {cause}. "
                "Free some space there, or set INLADE_HOME to another folder."
            ) from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return StagedVersion(name, number, feed.layout, schema, self._version(name, number) / _ROWS, starts)

    def open(self, name: str, number: int) -> StagedVersion:
        folder = self._version(name, number)
        if not folder.is_dir():
            raise StorageError(f"{self.root} has no version {number} of {name!r}. Load the feed again.")
        with _reading(folder):
            manifest = read_manifest(folder / _MANIFEST)
            if checksum_of(folder / _ROWS) != manifest.checksum:
                raise StorageError(f"{folder / _ROWS} has changed since it was staged. Load the feed again.")
            schema, starts = _contents(folder / _ROWS)
        return StagedVersion(name, number, manifest.layout, schema, folder / _ROWS, starts)

    def _folder(self, name: str) -> Path:
        # The digest keeps names apart that differ in case, or in characters that a path cannot hold.
        digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:16]
        return self.root / f"{re.sub(r'[^a-z0-9]+', '_', name.lower())[:48]}-{digest}"

    def _version(self, name: str, number: int) -> Path:
        return self._folder(name) / f"{number:06}"

    def _publish(self, draft: Path, name: str) -> int:
        """Renaming onto a folder that has files fails, so of two processes only one gets a number."""
        folder = self._folder(name)
        folder.mkdir(exist_ok=True)
        while True:
            number = 1 + max(
                (int(path.name) for path in folder.iterdir() if path.name.isdecimal()), default=0
            )
            try:
                draft.rename(self._version(name, number))
            except OSError as error:
                if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                    raise
            else:
                return number


def _contents(path: Path) -> tuple[pa.Schema, tuple[int, ...]]:
    with pq.ParquetFile(path) as file:
        sizes = (file.metadata.row_group(index).num_rows for index in range(file.num_row_groups))
        return file.schema_arrow, tuple(accumulate(sizes, initial=0))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowInvalid) as error:
        raise StorageError(f"Cannot read the staged version {path}: {error}. Load the feed again.") from error
