"""Opens local files so that a change during the read is an error, and never a mix of two versions."""

import io
import os
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, cast

from inlade.errors import FeedError

# Two writes within one tick of the file system's clock leave the same timestamps.
_TICK = 0.02  # seconds
_COARSE_TICK = 2.0  # where timestamps are in whole seconds


class LocalFiles:
    """The files of one load. Each must stay as it was first seen, however often it is opened."""

    def __init__(self) -> None:
        self._seen: dict[str, os.stat_result] = {}

    def watch(self, path: str, stream: IO[bytes]) -> IO[bytes]:
        """Wrap the stream so that each read checks for a change. A pipe is returned as it is."""
        try:
            status = os.fstat(stream.fileno())
        except io.UnsupportedOperation:  # a stand-in for standard input
            return stream
        if not stat.S_ISREG(status.st_mode):
            return stream
        if path not in self._seen:
            self._seen[path] = status
            _wait_for_next_tick(status)
        elif not os.path.samestat(status, self._seen[path]):
            raise _changed(path)
        self._compare(path, status)
        return cast("IO[bytes]", _WatchedStream(stream, lambda status: self._compare(path, status)))

    def check(self, path: str) -> None:
        """Check again after the last read, as a writer that had paused may have gone on since."""
        if path in self._seen and (status := self._status_at(path)):
            self._compare(path, status)

    def _compare(self, path: str, status: os.stat_result) -> None:
        """`status` is that of the open file, which stays intact if it is renamed over or deleted."""
        known = self._seen[path]
        if (status.st_size, status.st_mtime_ns) != (known.st_size, known.st_mtime_ns):
            raise _changed(path)
        if status.st_ctime_ns != known.st_ctime_ns:
            # `cp -p` sets the modification time back. Only ctime shows that, and chmod and mv move it too.
            if _metadata(status) == _metadata(known) and self._status_at(path):
                raise _changed(path)
            self._seen[path] = status

    def _status_at(self, path: str) -> os.stat_result | None:
        """None if the path no longer leads to the file that was seen there."""
        with suppress(OSError):
            if os.path.samestat(status := os.stat(path), self._seen[path]):  # noqa: PTH116
                return status
        return None


class _WatchedStream(io.BufferedIOBase):
    def __init__(self, stream: IO[bytes], check: Callable[[os.stat_result], None]) -> None:
        self._stream, self._check = stream, check

    def read(self, size: int | None = -1, /) -> bytes:
        data = self._stream.read(-1 if size is None else size)
        self._check(os.fstat(self._stream.fileno()))
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return self._stream.seek(offset, whence)

    def tell(self) -> int:
        return self._stream.tell()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def _changed(path: str) -> FeedError:
    return FeedError(
        f"{path} changed while it was being read. Load it again once it is complete. Its sender "
        "can avoid this by writing to a name that ends in .tmp, and then renaming the file."
    )


def _metadata(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mode, status.st_uid, status.st_gid, status.st_nlink


def _wait_for_next_tick(status: os.stat_result) -> None:
    """Wait until any new write would move the timestamps. Only a file just written needs this."""
    tick = _TICK if status.st_ctime_ns % 10**9 else _COARSE_TICK
    if 0 <= (age := time.time() - status.st_ctime) < tick:
        time.sleep(tick - age)
