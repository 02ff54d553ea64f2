"""Pages through a run's changes."""

from collections.abc import Iterator
from dataclasses import field

import pyarrow as pa

from inlade.changes.change_set import ChangeSet, Part
from inlade.changes.pending import Action
from inlade.errors import StorageError
from inlade.lake.run_files import RunFiles
from inlade.model.frozen import frozen
from inlade.model.results import Change
from inlade.model.values import display_value
from inlade.web.services.code_book import CodeBook, open_code_book
from inlade.web.services.context import ConsoleContext


@frozen
class RowChange(Change):
    run: int = 0
    name: str = ""  # of the import
    table: str = ""
    is_certain: bool = True  # true if its COMMIT was seen to succeed, and in a dry run
    identity: dict[str, str | None] = field(default_factory=dict)  # the row's primary key


@frozen
class ChangeCount:
    name: str
    action: Action
    rows: int


@frozen
class ChangePage:
    total: int  # of those that were asked for
    counts: list[ChangeCount]  # of the whole run
    changes: list[RowChange]
    files: list[str]  # that the run's changes came from


def change_sets_of(run_files: RunFiles, number: int) -> list[ChangeSet]:
    """Read a run's change sets. From a remote lake, the files of their parts are not yet pulled."""
    folder = run_files.pull(run_files.pull(run_files.folder_of(number), ".json"), "committed")
    try:
        return ChangeSet.all_in(folder)
    except (StorageError, FileNotFoundError):  # a run that is going on has just rolled one back
        return ChangeSet.all_in(folder)


def row_changes(
    book: CodeBook, number: int, change_set: ChangeSet, part: Part, rows: pa.Table
) -> list[RowChange]:
    subject, is_certain = change_set.subject, change_set.origin.dry_run or change_set.is_confirmed
    side = part.before if part.action is Action.DELETE else part.after
    ids = {name: rows[side(name)].to_pylist() for name in part.identity if name in part.columns}
    changes = [
        RowChange(
            **vars(change),
            run=number,
            name=subject.name,
            table=str(subject.table),
            is_certain=is_certain,
            identity={name: display_value(values[place]) for name, values in ids.items()},
        )
        for place, change in enumerate(change_set.changes_in(part, rows))
    ]
    return book.ask(change_set, lambda codes: codes.named(changes), changes)


def changes_of(
    console: ConsoleContext, number: int, name: str | None, action: Action | None, offset: int, limit: int
) -> ChangePage:
    console.history.run_info(number)
    counts: dict[tuple[str, Action], int] = {}
    changes: list[RowChange] = []
    total, change_sets = 0, change_sets_of(console.run_files, number)
    with open_code_book(console) as book:
        for change_set, part in ((stored, part) for stored in change_sets for part in stored.parts):
            group = change_set.subject.name, part.action
            counts[group] = counts.get(group, 0) + part.rows
            if name in (None, group[0]) and action in (None, part.action):
                if total + part.rows > offset and len(changes) < limit:
                    console.run_files.pull(change_set.folder / part.file)
                    for rows in _slices(change_set, part, max(0, offset - total), limit - len(changes)):
                        changes += row_changes(book, number, change_set, part, rows)
                total += part.rows
    files = dict.fromkeys(file for change_set in change_sets for _, file in change_set.subject.files)
    return ChangePage(
        total, [ChangeCount(*group, rows) for group, rows in counts.items()], changes, list(files)
    )


def _slices(change_set: ChangeSet, part: Part, skip: int, wanted: int) -> Iterator[pa.Table]:
    """Read only the row groups that hold the wanted rows."""
    with change_set.opened(part) as file:
        for group in range(file.num_row_groups):
            size = file.metadata.row_group(group).num_rows
            if skip < size and wanted:
                yield (rows := file.read_row_group(group, use_threads=False).slice(skip, wanted))
                wanted -= len(rows)
            skip = max(0, skip - size)
