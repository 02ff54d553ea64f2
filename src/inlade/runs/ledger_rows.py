"""Deletes the rows that a history's expired runs have left in a ledger."""

from collections.abc import Callable, Collection, Iterator, Set
from datetime import datetime
from itertools import pairwise

from inlade.history.retention import runs_among, runs_since
from inlade.history.store import History
from inlade.loading.positions import writer_of
from inlade.model.tables import TableName
from inlade.targets.protocol import Marker, Target

_READ_AT_A_TIME = 10_000
_DELETED_AT_A_TIME = 500  # SQLite's other writers wait meanwhile


def delete_spent_rows(
    target: Target,
    ledger: TableName,
    history: History,
    limit: datetime,
    needed: Set[int],
    series: Collection[tuple[str, str]],
    is_time_up: Callable[[], bool],
) -> None:
    """Those of the runs that ended before `limit`, but for the `needed` ones.

    A position of format 1 does not name its run, so `series` has those that this history's runs have moved.
    """
    recent = runs_since(history, limit)
    for rows in _replaceable_rows(target, ledger):
        numbers = runs_among(history, {run for _, run in rows if run})
        expired = {run for run, number in numbers.items() if number not in recent and number not in needed}
        spent = [
            marker
            for marker, run in rows
            if (run in expired if run else (marker.run, marker.import_name) in series)
        ]
        for start in range(0, len(spent), _DELETED_AT_A_TIME):
            target.begin(writing=True)
            try:
                target.unmark(ledger, spent[start : start + _DELETED_AT_A_TIME])
                target.commit()
            finally:
                target.rollback()
            if is_time_up():
                return


def _replaceable_rows(target: Target, ledger: TableName) -> Iterator[list[tuple[Marker, str | None]]]:
    """Pages of markers, and of positions that a later one follows, each with the run that wrote it."""
    last: list[tuple[Marker, str | None]] = []
    while page := target.ledger_rows(ledger, last[0][0] if last else Marker("", "", -1), _READ_AT_A_TIME):
        markers = [(marker, marker.run) for marker, watermark in page if watermark is None]
        positions = [
            (marker, writer_of(watermark))
            for (marker, watermark), (following, _) in pairwise([*last, *page])
            if watermark and (marker.run, marker.import_name) == (following.run, following.import_name)
        ]
        yield [*markers, *positions]
        last = page[-1:]
