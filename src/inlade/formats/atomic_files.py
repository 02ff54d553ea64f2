"""Writes files atomically, so that no reader and no crash leaves or sees half of one."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_MOST_SYNCS = 2


@contextmanager
def atomic_write(path: Path, after: Sequence[Path] = ()) -> Iterator[IO[bytes]]:
    """Open a temporary file that replaces `path` once it is complete and on disk, as `after` are."""
    draft = path.with_name(f".inlade-{os.urandom(8).hex()}.tmp")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            # Calls that wait at the same time share one write of the file system's journal.
            with ThreadPoolExecutor(_MOST_SYNCS) as threads:
                others = threads.map(sync, after)
                os.fsync(file.fileno())
                list(others)
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def sync(path: Path) -> None:
    """Put a file, or a folder's entries, on disk. Only POSIX can open a folder."""
    is_folder = path.is_dir()
    if is_folder and os.name != "posix":
        return
    descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
