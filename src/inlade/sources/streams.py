"""Opens a file, a pipe or standard input as a stream of bytes, unpacking gzip."""

import io
import os
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

from inlade.errors import FeedError
from inlade.formats.registry import OpenFile

STANDARD_INPUT = "-"
_START_BYTES = 256


def can_reopen(path: str) -> bool:
    return path != STANDARD_INPUT and Path(path).is_file()


@contextmanager
def open_file(path: str) -> Iterator[OpenFile]:
    with ExitStack() as resources:
        size = None
        with _reading(path):
            stream: IO[bytes]
            if path == STANDARD_INPUT:
                stream = sys.stdin.buffer
            else:
                stream = resources.enter_context(Path(path).open("rb"))
                status = os.fstat(stream.fileno())
                size = status.st_size if stat.S_ISREG(status.st_mode) else None
            start = stream.read(_START_BYTES)
            if start.startswith(b"\x1f\x8b"):
                import gzip

                unpacked = gzip.GzipFile(fileobj=_Rewound(path, start, stream), mode="rb")
                stream, size = cast("IO[bytes]", resources.enter_context(unpacked)), None
                start = stream.read(_START_BYTES)
        rewound = resources.enter_context(_Rewound(path, start, stream))
        yield OpenFile(path, cast("IO[bytes]", rewound), start, size, resources)


class _Rewound(io.BufferedIOBase):
    """A stream with its first bytes put back, whose faults are the feed's."""

    def __init__(self, path: str, start: bytes, rest: IO[bytes]) -> None:
        self._path, self._start, self._rest = path, start, rest

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or size < 0:
            size = -1
        start = self._start if size < 0 else self._start[:size]
        self._start = self._start[len(start) :]
        with _reading(self._path):
            return start + self._rest.read(size if size < 0 else size - len(start))

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        if whence == os.SEEK_CUR:
            offset -= len(self._start)
        self._start = b""
        return self._rest.seek(offset, whence)

    def tell(self) -> int:
        return self._rest.tell() - len(self._start)

    def readable(self) -> bool:
        return True


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise FeedError(
                f"Cannot read {path}: {error.strerror}. Check the path and its rights."
            ) from error
        raise FeedError(
            f"{path} is a gzip file that is truncated or damaged ({error}). Copy or download it again."
        ) from error
