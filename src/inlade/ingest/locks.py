"""Turns at a source or a feed, among the processes that share a home. A lock ends with its process."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from inlade.errors import FeedError
from inlade.history.folder import prepare_home
from inlade.ingest.naming import digest_of
from inlade.mapping.workspace import storage_errors


@contextmanager
def turn(home: Path, subject: str, timeout: float, stopping: threading.Event) -> Iterator[None]:
    prepare_home(home)
    lock, deadline = FileLock(home / "locks" / digest_of(subject)), time.monotonic() + timeout
    try:
        while not lock.is_locked:
            with storage_errors(), suppress(Timeout):
                lock.acquire(timeout=0.2, poll_interval=0.02)
            if stopping.is_set():
                raise KeyboardInterrupt
            if not lock.is_locked and time.monotonic() > deadline:
                raise FeedError(
                    f"Another run has been extracting {subject} for all of {timeout:g} seconds. "
                    "Try again later, or raise the source's `wait_timeout`."
                )
        yield
    finally:
        lock.release()
