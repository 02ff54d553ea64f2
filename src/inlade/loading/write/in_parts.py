"""Cuts chunks to the room that is left in a part, and commits each part that is full."""

from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from inlade.changes.pending import CYCLE
from inlade.loading.transaction import Transaction
from inlade.loading.write.chunks import has_cycles
from inlade.model.feeds import ROW
from inlade.model.frozen import frozen


@frozen
class PartChecks:
    """What is asked between the parts of one set of changes."""

    find_stale: Callable[[pa.Table], set[int]] = lambda _: set()  # the rows that must be compared again
    # Called before each COMMIT with the number of rows that the database has refused so far. May raise.
    guard: Callable[[int], None] = lambda _: None


def pieces(
    queue: Iterator[pa.Table], transaction: Transaction, before_commit: Callable[[], None]
) -> Iterator[pa.Table]:
    """Each piece must be written before the next is asked for. A part commits only if more is to come."""
    for chunk in queue:
        start = 0
        while start < len(chunk):
            end = _cut(chunk, start, max(1, transaction.room))
            if end - start > transaction.room and transaction.uncommitted_rows:
                before_commit()
                transaction.commit_part()
                continue
            yield chunk[start:end]
            start = end


def without(piece: pa.Table, stale: set[int]) -> tuple[pa.Table, list[int]]:
    """Return the piece without these rows and their cycles, and the rows that were left out."""
    if not stale:
        return piece, []
    left_out = pc.is_in(piece[ROW], pa.array(stale, pa.int64()))
    if has_cycles(piece):
        left_out = pc.is_in(piece[CYCLE], piece[CYCLE].filter(left_out))
    return piece.filter(pc.invert(left_out)), piece[ROW].filter(left_out).to_pylist()


def _cut(chunk: pa.Table, start: int, room: int) -> int:
    """Return where a piece ends. It is larger than the room only if its first cycle is."""
    end = min(start + room, len(chunk))
    if end == len(chunk) or not has_cycles(chunk):
        return end
    cycles, straddling = chunk[CYCLE], chunk[CYCLE][end]
    if (first := pc.index(cycles, straddling, start, end + 1).as_py()) > start:
        return int(first)
    return start + int(pc.sum(pc.equal(cycles[start:], straddling)).as_py())
