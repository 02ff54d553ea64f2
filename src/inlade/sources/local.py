"""Opens local files so that a change during the read is an error, and never a mix of two versions."""

import io
import os
import stat
import time
from contextlib import suppress
from typing import IO, cast

from inlade.errors import FeedError

# Two writes within one tick of the file system's clock leave the same timestamps.
_TICK = 0.02  # seconds
_COARSE_TICK = 2.0  # where timestamps are in whole seconds


class LocalFiles:
    """The files of one load. Each must stay as it was first seen, however often it is opened."""

    def __init__(self) -> None:
        self._versions: dict[str, _Version] = {}

    def watch(self, path: str, stream: IO[bytes]) -> IO[bytes]:
        """Wrap the stream so that each read checks for a change. A pipe is returned as it is."""
        try:
            status = os.fstat(stream.fileno())
        except io.UnsupportedOperation:  # a stand-in for standard input
            return stream
        if not stat.S_ISREG(status.st_mode):
            return stream
        if path in self._versions:
            self._versions[path].check_reopened(status)
        else:
            self._versions[path] = _Version(path, status)
            _wait_for_next_tick(status)
        return cast("IO[bytes]", _WatchedStream(stream, self._versions[path]))

    def check(self, path: str) -> None:
        """Check again after the last read, as a writer that had paused may have gone on since."""
        if version := self._versions.get(path):
            version.check_path()


class _Version:
    def __init__(self, path: str, status: os.stat_result) -> None:
        self._path, self._status = path, status

    def check(self, status: os.stat_result) -> None:
        """`status` is that of the open file, which stays intact if it is renamed over or deleted."""
        known = self._status
        if (status.st_size, status.st_mtime_ns) != (known.st_size, known.st_mtime_ns):
            raise self._changed()
        if status.st_ctime_ns != known.st_ctime_ns:
            # `cp -p` sets the modification time back. Only ctime shows that, and chmod and mv move it too.
            if _metadata(status) == _metadata(known) and self._status_at_path():
                raise self._changed()
            self._status = status

    def check_reopened(self, status: os.stat_result) -> None:
        if not os.path.samestat(status, self._status):
            raise self._changed()
        self.check(status)

    def check_path(self) -> None:
        if status := self._status_at_path():
            self.check(status)

    def _status_at_path(self) -> os.stat_result | None:
        """None if the path no longer leads to this file."""
        with suppress(OSError):
            if os.path.samestat(status := os.stat(self._path), self._status):  # noqa: PTH116
                return status
        return None

    def _changed(self) -> FeedError:
        return FeedError(
            f"{self._path} changed while it was being read. Load it again once it is complete. Its sender "
            "can avoid this by writing to a name that ends in .tmp, and then renaming the file."
        )


class _WatchedStream(io.BufferedIOBase):
    def __init__(self, stream: IO[bytes], version: _Version) -> None:
        self._stream, self._version = stream, version

    def read(self, size: int | None = -1, /) -> bytes:
        data = self._stream.read(-1 if size is None else size)
        self._version.check(os.fstat(self._stream.fileno()))
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return self._stream.seek(offset, whence)

    def tell(self) -> int:
        return self._stream.tell()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def _metadata(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mode, status.st_uid, status.st_gid, status.st_nlink


def _wait_for_next_tick(status: os.stat_result) -> None:
    """Wait until any new write would move the timestamps. Only a file just written needs this."""
    tick = _TICK if status.st_ctime_ns % 10**9 else _COARSE_TICK
    if 0 <= (age := time.time() - status.st_ctime) < tick:
        time.sleep(tick - age)
