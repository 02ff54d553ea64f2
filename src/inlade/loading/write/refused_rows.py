"""Finds the rows that the database refuses, by halving a batch until they stand alone."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from inlade.targets.protocol import RowRefusedError

_Rows = TypeVar("_Rows")


def write_or_halve(
    rows: _Rows,
    write: Callable[[_Rows], None],
    halves: Callable[[_Rows], Sequence[_Rows]],
    on_refusal: Callable[[_Rows, RowRefusedError], None],
) -> None:
    """Write the rows. If the database refuses them, write each half, and so on down to the rows at fault.

    `write` must work under `Writer.savepoint`, so that a refusal leaves nothing behind.
    `on_refusal` is called for refused rows of which `halves` makes no parts.
    """
    try:
        write(rows)
        return
    except RowRefusedError as error:
        refusal = error.with_traceback(None)  # its frames would keep the refused data in memory
    parts = halves(rows)
    for part in parts:
        write_or_halve(part, write, halves, on_refusal)
    if not parts:
        on_refusal(rows, refusal)
