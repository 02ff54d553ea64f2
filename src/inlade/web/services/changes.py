"""Pages through a run's changes, and searches for the runs that changed a row."""

import csv
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import reduce
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from inlade.changes.change_set import ChangeSet, Part
from inlade.changes.pending import Action
from inlade.errors import DamagedFileError, StorageError
from inlade.lake.run_files import RunFiles
from inlade.model import arrays
from inlade.model.frozen import frozen
from inlade.model.results import Change
from inlade.state.schema import runs
from inlade.web.services.context import ConsoleContext

_MAX_HITS = 100
# One page of a search takes about this long, but covers at least _MIN_RUNS and at most _MAX_RUNS whole runs.
_SECONDS = 0.4
_MIN_RUNS, _MAX_RUNS = 10, 500

_Condition = tuple[Sequence[str], str]  # one of the columns has the value


@frozen
class RowChange(Change):
    run: int = 0
    name: str = ""  # of the import
    table: str = ""
    is_certain: bool = True  # true if its COMMIT was seen to succeed, and in a dry run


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


def change_sets_of(run_files: RunFiles, number: int) -> list[ChangeSet]:
    """Read a run's change sets. From a remote lake, the files of their parts are not yet pulled."""
    folder = run_files.pull(run_files.pull(run_files.folder_of(number), ".json"), "committed")
    try:
        return ChangeSet.all_in(folder)
    except (StorageError, FileNotFoundError):  # a run that is going on has just rolled one back
        return ChangeSet.all_in(folder)


def _row_changes(number: int, change_set: ChangeSet, part: Part, rows: pa.Table) -> Iterator[RowChange]:
    subject, is_certain = change_set.subject, change_set.origin.dry_run or change_set.is_confirmed
    for change in change_set.changes_in(part, rows):
        yield RowChange(
            **vars(change), run=number, name=subject.name, table=str(subject.table), is_certain=is_certain
        )


def changes_of(
    console: ConsoleContext, number: int, name: str | None, action: Action | None, offset: int, limit: int
) -> ChangePage:
    console.history.run_info(number)
    counts: dict[tuple[str, Action], int] = {}
    changes: list[RowChange] = []
    total = 0
    for change_set in change_sets_of(console.run_files, number):
        for part in change_set.parts:
            group = change_set.subject.name, part.action
            counts[group] = counts.get(group, 0) + part.rows
            if name in (None, group[0]) and action in (None, part.action):
                if total + part.rows > offset and len(changes) < limit:
                    console.run_files.pull(change_set.folder / part.file)
                    for rows in _slices(change_set, part, max(0, offset - total), limit - len(changes)):
                        changes += _row_changes(number, change_set, part, rows)
                total += part.rows
    return ChangePage(total, [ChangeCount(*group, rows) for group, rows in counts.items()], changes)


def _slices(change_set: ChangeSet, part: Part, skip: int, wanted: int) -> Iterator[pa.Table]:
    """Read only the row groups that hold the wanted rows."""
    with change_set.opened(part) as file:
        for group in range(file.num_row_groups):
            size = file.metadata.row_group(group).num_rows
            if skip < size and wanted:
                yield (rows := file.read_row_group(group, use_threads=False).slice(skip, wanted))
                wanted -= len(rows)
            skip = max(0, skip - size)


@frozen
class RunHits:
    run: int
    name: str
    started_at: datetime
    changes: list[RowChange]
    has_more: bool  # than `changes` holds


@frozen
class Findings:
    runs: list[RunHits]  # the newest first
    before: int | None  # where to search on, if there are older runs
    damaged: list[int]  # the runs whose changes could not be searched


def search(console: ConsoleContext, key: str, table: str | None, before: int | None) -> Findings:
    """Find the runs that changed a row. Commas separate the terms of `key`: values, or `COLUMN=VALUE`."""
    numbers = sorted((run for run in console.run_files.runs() if not before or run < before), reverse=True)
    candidates, deadline = numbers[:_MAX_RUNS], time.monotonic() + _SECONDS
    abouts = console.history.run_infos(runs.c.number.in_(candidates), ~runs.c.dry_run)
    matches: list[RunHits] = []
    damaged: list[int] = []
    for count, number in enumerate(candidates, 1):
        if about := abouts.get(number):
            try:
                hits = list(islice(_hits(console, number, key, table), _MAX_HITS + 1))
            except DamagedFileError:
                hits = []
                damaged.append(number)
            if hits:
                matches.append(
                    RunHits(number, about.name, about.started_at, hits[:_MAX_HITS], len(hits) > _MAX_HITS)
                )
        is_late = count >= _MIN_RUNS and time.monotonic() > deadline
        if count == _MAX_RUNS or is_late or sum(len(run.changes) for run in matches) >= _MAX_HITS:
            return Findings(matches, None if number == numbers[-1] else number, damaged)
    return Findings(matches, None, damaged)


def _hits(console: ConsoleContext, number: int, key: str, table: str | None) -> Iterator[RowChange]:
    for change_set in change_sets_of(console.run_files, number):
        name = change_set.subject.table
        spellings = (str(name).lower(), name.name.lower(), str(name).lower().removeprefix("public."))
        if not table or table.lower() in spellings:
            for part in change_set.parts:
                console.run_files.pull(change_set.folder / part.file)
                for rows in _matches(change_set, part, key):
                    yield from _row_changes(number, change_set, part, rows)


def _interpretations(part: Part, key: str) -> list[list[_Condition]]:
    """Read the key as comma-separated terms, and also as one value, since a value may contain a comma."""
    identifying = dict.fromkeys((*part.key, *part.identity))
    keys = [name for name in identifying if name in part.columns] or part.columns

    def test(term: str) -> _Condition:
        column, sign, value = term.partition("=")
        named = [name for name in part.columns if sign and name.lower() == column.strip().lower()]
        return (named, value.strip()) if named else (keys, term.strip())

    terms = next(csv.reader([" ".join(key.splitlines())], skipinitialspace=True), [])
    return [list(map(test, reading)) for reading in dict.fromkeys([tuple(terms), (key,)]) if reading]


def _matches(change_set: ChangeSet, part: Part, key: str) -> Iterator[pa.Table]:
    readings = _interpretations(part, key)
    with change_set.opened(part) as file:

        def stored(names: Sequence[str]) -> list[str]:
            both = (column for name in names for column in (part.before(name), part.after(name)))
            return [column for column in both if column in file.schema_arrow.names]

        tests = [[(stored(names), value) for names, value in reading] for reading in readings]
        needed = list({column for reading in tests for columns, _ in reading for column in columns})
        for group in range(file.num_row_groups if needed else 0):
            keys = file.read_row_group(group, needed, use_threads=False)
            mask = reduce(pc.or_kleene, (_matching(keys, reading) for reading in tests))
            if pc.any(mask).as_py():
                yield file.read_row_group(group, use_threads=False).filter(mask).slice(0, _MAX_HITS + 1)


def _matching(rows: pa.Table, tests: Sequence[_Condition]) -> pa.ChunkedArray:
    passes = (
        reduce(pc.or_kleene, (pc.equal(rows[column], arrays.string(value)) for column in columns))
        for columns, value in tests
    )
    return reduce(pc.and_kleene, passes)
