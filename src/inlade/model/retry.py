"""Trying a piece of work again after an error that may pass."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Result = TypeVar("Result")
Error = TypeVar("Error", bound=Exception)


def retry(
    work: Callable[[], Result],
    on: type[Error],
    pauses: Iterable[float],
    *,
    when: Callable[[Error], bool] = lambda _: True,
    wait: Callable[[Error, float], None] = lambda _, seconds: time.sleep(seconds),
) -> Result:
    """Call `work`, and call it again after each pause for as long as it raises `on`.

    The error is raised when the pauses have run out, or when `when` returns False for it. `wait` spends a
    pause, so a caller can log the error or cut the pause short.
    """
    remaining = iter(pauses)
    while True:
        try:
            return work()
        except on as error:
            if not when(error) or (seconds := next(remaining, None)) is None:
                raise
            wait(error, seconds)


def pauses_for(seconds: float, *, every: float) -> Iterator[float]:
    """Equal pauses, until `seconds` have passed since this call."""
    deadline = time.monotonic() + seconds
    return iter(lambda: every if time.monotonic() < deadline else None, None)
