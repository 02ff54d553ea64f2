"""What all readers share: column names, origin columns, size limits and a spool for a second pass."""

import pickle
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from lzma import LZMAError
from typing import Generic, TypeVar

import pyarrow as pa

from inlade.errors import FeedError
from inlade.formats.registry import no_room_for
from inlade.model import arrays
from inlade.model.feeds import ORIGIN_COLUMNS, ROW, SENT_AS

T = TypeVar("T")

MAX_COLUMNS = 4_000
MAX_ROW_BYTES = 32 * 2**20
BATCH_BYTES = 4 * 2**20
CELL_BYTES = 16  # what each cell is taken to need, besides its text

# The columns that a batch of rejects adds.
COLUMN = "_inlade_column"
REASON = "_inlade_reason"

RARE = "_inlade_rare"  # see `rare_fields`

_MAX_RATIO = 500
_ALWAYS_ALLOWED = 100 * 2**20  # bytes
ALWAYS_ALLOWED_PACKED = _ALWAYS_ALLOWED // _MAX_RATIO  # from this packed size on, the ratio is the limit

# What the standard library raises for a truncated or corrupt archive or compressed stream.
DAMAGE = (EOFError, OSError, zlib.error, LZMAError, zipfile.BadZipFile, NotImplementedError)


def check_width(count: int, where: str) -> None:
    if count > MAX_COLUMNS:
        raise FeedError(
            where + f" has {count:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Send only the columns that the table needs."
        )


def column_names(headers: Sequence[str]) -> tuple[str, ...]:
    """The headers, trimmed, and made unique and non-empty whatever the letter case."""
    trimmed = [header.strip() for header in headers]
    sent = {header.casefold() for header in trimmed}
    taken = {*ORIGIN_COLUMNS, ROW, SENT_AS, COLUMN, REASON, RARE}
    names = []
    for position, header in enumerate(trimmed, 1):
        name = header
        while not name or name.casefold() in taken or (name != header and name.casefold() in sent):
            name = f"{name or 'column'} #{position}"
        taken.add(name.casefold())
        names.append(name)
    return tuple(names)


def printable(text: str) -> str:
    """Escape what UTF-8 cannot encode, such as undecodable bytes in a file's name."""
    return text.encode(errors="backslashreplace").decode()


def feed_batch(
    names: Sequence[str],
    columns: Sequence[pa.Array],
    file: str,
    lines: pa.Array,
    faults: Sequence[str | None] = (),
    cells: Sequence[Sequence[str] | None] = (),
    absent: Sequence[Sequence[str] | None] = (),
) -> pa.RecordBatch:
    """Build a batch of the feed's columns, followed by the origin columns."""
    count = len(lines)
    zeros = pa.Array.from_buffers(pa.int32(), count, [None, pa.py_buffer(bytes(4 * count))])
    no_lists = pa.nulls(count, pa.list_(pa.string()))
    origin = [
        pa.DictionaryArray.from_arrays(zeros, arrays.strings([printable(file)]), safe=False),
        lines,
        arrays.strings(faults) if faults else pa.nulls(count, pa.string()),
        arrays.string_lists(cells) if cells else no_lists,
        arrays.string_lists(absent) if absent else no_lists,
    ]
    return pa.RecordBatch.from_arrays([*columns, *origin], names=[*names, *ORIGIN_COLUMNS])


def sliced(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """The batch in pieces of about BATCH_BYTES."""
    # Nulls and booleans take next to no room here, but do once they are mapped.
    size = max(batch.nbytes, batch.num_rows * max(32, batch.num_columns))
    step = max(1, batch.num_rows * BATCH_BYTES // max(size, 1))
    for start in range(0, batch.num_rows, step):
        yield batch.slice(start, step)


def check_ratio(packed: int, unpacked: int, name: str) -> None:
    """Refuse a decompression bomb."""
    if unpacked > max(_ALWAYS_ALLOWED, packed * _MAX_RATIO):
        raise FeedError(
            f"{name} unpacks to more than {_MAX_RATIO} times its size, which is the limit past "
            f"{_ALWAYS_ALLOWED // 2**20} MB. If you trust it, unpack it first."
        )


def check_archive(archive: zipfile.ZipFile, size: int, name: str) -> None:
    """Check the declared sizes. `zipfile` never yields more, and fails a member that holds more."""
    check_ratio(size, sum(member.file_size for member in archive.infolist()), name)


class Spool(Generic[T]):
    """Keeps chunks of rows for a second pass: in memory while they are few, and then in a temporary file."""

    def __init__(self, contents: str, resources: ExitStack) -> None:
        """`contents` names the rows in an error. The file is closed with `resources`."""
        self._contents, self._count = contents, 0
        self._file = tempfile.SpooledTemporaryFile(BATCH_BYTES)  # noqa: SIM115
        resources.callback(self._close)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[T]:
        with self._storage_errors():
            self._file.seek(0)
            for _ in range(self._count):
                yield pickle.load(self._file)

    def add(self, chunk: T) -> None:
        with self._storage_errors():
            pickle.dump(chunk, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        self._count += 1

    def _close(self) -> None:
        with suppress(OSError):  # a full disk fails again on closing
            self._file.close()

    @contextmanager
    def _storage_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise no_room_for(self._contents, error) from error
