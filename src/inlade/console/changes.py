"""A run's changes, a page at a time. Only the row groups of that page are read."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from inlade.changes.store import ChangeSet, Part
from inlade.changes.table import Action
from inlade.console.station import Station
from inlade.errors import StorageError
from inlade.lake.shelf import Shelf
from inlade.model.results import Change


@dataclass(frozen=True)
class RowChange(Change):
    run: int = 0
    name: str = ""  # of the import
    table: str = ""
    is_certain: bool = True  # false unless its COMMIT was seen to succeed, or it is of a dry run


@dataclass(frozen=True)
class ChangeCount:
    name: str
    action: Action
    rows: int


@dataclass(frozen=True)
class ChangePage:
    total: int  # of those that were asked for
    counts: list[ChangeCount]  # of the whole run
    changes: list[RowChange]


def change_sets_of(shelf: Shelf, number: int) -> list[ChangeSet]:
    """Their parts are yet to be pulled."""
    folder = shelf.pull(shelf.pull(shelf.folder_of(number), ".json"), "committed")
    try:
        return ChangeSet.all_in(folder)
    except (StorageError, FileNotFoundError):  # a run that is going on has just rolled one back
        return ChangeSet.all_in(folder)


def changes_among(number: int, change_set: ChangeSet, part: Part, rows: pa.Table) -> Iterator[RowChange]:
    subject, is_certain = change_set.subject, change_set.origin.dry_run or change_set.is_confirmed
    for change in change_set.changes_in(part, rows):
        yield RowChange(
            **vars(change), run=number, name=subject.name, table=str(subject.table), is_certain=is_certain
        )


def changes_of(
    station: Station, number: int, name: str | None, action: Action | None, offset: int, limit: int
) -> ChangePage:
    station.history.about(number)
    counts: dict[tuple[str, Action], int] = {}
    found: list[RowChange] = []
    total = 0
    for change_set in change_sets_of(station.shelf, number):
        for part in change_set.parts:
            own = change_set.subject.name, part.action
            counts[own] = counts.get(own, 0) + part.rows
            if name in (None, own[0]) and action in (None, part.action):
                if total + part.rows > offset and len(found) < limit:
                    station.shelf.pull(change_set.folder / part.file)
                    for rows in _slices(change_set, part, max(0, offset - total), limit - len(found)):
                        found += changes_among(number, change_set, part, rows)
                total += part.rows
    return ChangePage(total, [ChangeCount(*own, rows) for own, rows in counts.items()], found)


def _slices(change_set: ChangeSet, part: Part, skip: int, wanted: int) -> Iterator[pa.Table]:
    with change_set.opened(part) as file:
        for group in range(file.num_row_groups):
            size = file.metadata.row_group(group).num_rows
            if skip < size and wanted:
                yield (rows := file.read_row_group(group, use_threads=False).slice(skip, wanted))
                wanted -= len(rows)
            skip = max(0, skip - size)
