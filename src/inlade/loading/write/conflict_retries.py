"""Decides which unwritten rows are compared again, and which have been tried enough."""

from collections.abc import Callable, Sequence

import pyarrow as pa

from inlade.loading.write.apply import Applied, Refusal
from inlade.mapping.rejects import Rejects
from inlade.model.feeds import ROW

_MOST_IDLE_ROUNDS = 3
NEVER_SETTLED = (
    "was not written: a trigger or row security drops the write, or another session keeps changing the row"
)


class RetryRounds:
    def __init__(self, most_refusals: int) -> None:
        self.is_first = True
        self.refusals_left = most_refusals
        self._collided: set[int] = set()
        self._last_retried: set[int] = set()
        self._idle_rounds = 0

    def settle(self, applied: Applied) -> tuple[list[Refusal], set[int]]:
        """Return the rows to reject, and those to compare again."""
        self.is_first = False
        # A first collision may be a race with another session's insert.
        racing = {refusal.row for refusal in applied.refusals if refusal.collision} - self._collided
        self._collided |= racing
        refused = [refusal for refusal in applied.refusals if refusal.row not in racing]
        self.refusals_left -= len(refused)
        again = applied.unsettled | racing
        self._idle_rounds = self._idle_rounds + 1 if again == self._last_retried and not racing else 0
        self._last_retried = again
        if self._idle_rounds < _MOST_IDLE_ROUNDS:
            return refused, again
        return [*refused, *(Refusal(row, NEVER_SETTLED) for row in again)], set()


def reject_refusals(rejects: Rejects, refusals: Sequence[Refusal], label: Callable[[str], str]) -> None:
    if refusals:
        texts = {
            "label": [refusal.column and label(refusal.column) for refusal in refusals],
            "reason": [refusal.reason for refusal in refusals],
            "value": [refusal.value for refusal in refusals],
        }
        columns = {name: pa.array(values, pa.string()) for name, values in texts.items()}
        rejects.append(pa.table({ROW: pa.array([refusal.row for refusal in refusals], pa.int64())} | columns))
