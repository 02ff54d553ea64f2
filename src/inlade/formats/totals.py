"""Leaves out a report's last row of totals, and the subtotals above it."""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import chain

import pyarrow as pa

from inlade.errors import FeedError
from inlade.formats import arrays
from inlade.formats.batches import BATCH_BYTES
from inlade.formats.registry import OpenFile, no_room_for
from inlade.formats.total_labels import is_totals_label
from inlade.messages import advice
from inlade.model.feeds import FAULT, FILE, LINE, Feed, SkippedRow

Reopen = Callable[[], AbstractContextManager[Feed]]


def without_totals(feed: Feed, file: OpenFile, reopen: Reopen | None) -> Feed:
    """Nothing is added up unless the last row has a word for total. `reopen` is None for a pipe."""
    found: list[SkippedRow] = []
    names = feed.layout.columns

    def batches() -> Iterator[pa.RecordBatch]:
        earlier, last = _Earlier(file, reopen), next(feed.batches)
        for batch in filter(len, feed.batches):
            earlier.add(last)
            yield last
            last = batch
        end = _last_record(last)
        if end is not None and any(is_totals_label(last[name][end].as_py() or "") for name in names):
            from inlade.formats.sums import rows_of_sums

            rows = rows_of_sums(chain(earlier.batches(), [last]), names)
            name, lines = last[FILE][0].as_py(), last[LINE].to_pylist()
            if lines[end] in rows:
                if min(rows) < lines[0]:
                    raise FeedError(
                        f"{name}, line {min(rows)} holds a subtotal, too far above the last row of totals "
                        "to be skipped with it. "
                        + advice("Remove the subtotals, or read every row with {keep_totals}.")
                    )
                found.extend(SkippedRow(name, line, "totals", cells) for line, cells in rows.items())
                last = last.filter(arrays.booleans(line not in rows for line in lines))
        yield last

    return replace(
        feed,
        batches=batches(),
        counted=lambda: feed.counted() - len(found),
        skipped=lambda: (*feed.skipped(), *found),
    )


def _last_record(batch: pa.RecordBatch) -> int | None:
    """Small print may follow the totals, and is rejected as it has too few cells."""
    faults = batch[FAULT]
    return next((row for row in reversed(range(len(batch))) if not faults[row].is_valid), None)


class _Earlier:
    """The batches that have been handed on. A file gives them again; those of a pipe must be kept."""

    def __init__(self, file: OpenFile, reopen: Reopen | None) -> None:
        self._name, self._reopen, self._rows = file.name, reopen, 0
        self._spool = file.resources.enter_context(tempfile.SpooledTemporaryFile(BATCH_BYTES))  # noqa: SIM115

    def add(self, batch: pa.RecordBatch) -> None:
        self._rows += len(batch)
        if self._reopen is None:
            try:
                pickle.dump(batch, self._spool, pickle.HIGHEST_PROTOCOL)
                self._spool.flush()
            except OSError as error:
                raise no_room_for(f"the rows of {self._name}", error) from error

    def batches(self) -> Iterator[pa.RecordBatch]:
        left = self._rows
        self._spool.seek(0)
        while left and self._reopen is None:
            yield (batch := pickle.load(self._spool))
            left -= len(batch)
        if left and self._reopen:
            with self._reopen() as feed:
                for batch in feed.batches:
                    yield batch.slice(0, left)
                    if (left := left - len(batch)) <= 0:
                        return
