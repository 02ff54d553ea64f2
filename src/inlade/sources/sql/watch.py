"""Ends a read that is interrupted or takes too long."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from inlade.errors import FeedError, InladeError

_REPEAT_SECONDS = 0.1


class Watch:
    def __init__(self, origin: str, cancel: Callable[[], None], seconds: float) -> None:
        self._origin, self._cancel, self._seconds = origin, cancel, seconds
        self._why: str | None = None
        self._woken, self._done = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._wait, name="inlade-source-watch", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._woken.set()
        self._thread.join()  # or a late cancel might hit the connection's next statement

    def interrupt(self) -> None:
        self._why = f"The reading of {self._origin} was interrupted."
        self._woken.set()

    def check(self) -> None:
        if self._why:
            raise FeedError(self._why)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Whatever the database makes of being cancelled, raise the reason for it."""
        try:
            yield
        except InladeError:
            self.check()
            raise
        self.check()

    def _wait(self) -> None:
        if not self._woken.wait(self._seconds):
            self._why = (
                f"{self._origin} was not read within {self._seconds:g} s. "
                "Raise the source's query time-out, or read fewer rows."
            )
        # A cancel that falls between two statements is lost, so it is repeated.
        while not self._done.is_set():
            self._cancel()
            self._done.wait(_REPEAT_SECONDS)
