"""A run's changes, a page at a time, and the search for the runs that changed a row."""

import csv
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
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
from inlade.model.results import Change
from inlade.state.schema import runs
from inlade.web.services.context import ConsoleContext

MOST_HITS = 100
# One page searches whole runs, for so long but within these numbers.
_SECONDS = 0.4
_FEWEST_RUNS, _MOST_RUNS = 10, 500

Test = tuple[Sequence[str], str]  # one of the columns has the value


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


def change_sets_of(run_files: RunFiles, number: int) -> list[ChangeSet]:
    """Their parts are yet to be pulled."""
    folder = run_files.pull(run_files.pull(run_files.folder_of(number), ".json"), "committed")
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
    console: ConsoleContext, number: int, name: str | None, action: Action | None, offset: int, limit: int
) -> ChangePage:
    console.history.about(number)
    counts: dict[tuple[str, Action], int] = {}
    found: list[RowChange] = []
    total = 0
    for change_set in change_sets_of(console.run_files, number):
        for part in change_set.parts:
            own = change_set.subject.name, part.action
            counts[own] = counts.get(own, 0) + part.rows
            if name in (None, own[0]) and action in (None, part.action):
                if total + part.rows > offset and len(found) < limit:
                    console.run_files.pull(change_set.folder / part.file)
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


@dataclass(frozen=True)
class RunHits:
    run: int
    name: str
    started_at: datetime
    changes: list[RowChange]
    has_more: bool  # than are given


@dataclass(frozen=True)
class Findings:
    runs: list[RunHits]  # the newest first
    before: int | None  # where to search on, if there are older runs
    damaged: list[int]  # the runs whose changes could not be searched


def search(console: ConsoleContext, key: str, table: str | None, before: int | None) -> Findings:
    """`key` has values apart by commas, each of which may be `COLUMN=VALUE`."""
    numbers = sorted((each for each in console.run_files.runs() if not before or each < before), reverse=True)
    some, deadline = numbers[:_MOST_RUNS], time.monotonic() + _SECONDS
    abouts = console.history.abouts(runs.c.number.in_(some), ~runs.c.dry_run)
    found: list[RunHits] = []
    damaged: list[int] = []
    for count, number in enumerate(some, 1):
        if about := abouts.get(number):
            try:
                hits = list(islice(_hits(console, number, key, table), MOST_HITS + 1))
            except DamagedFileError:
                hits = []
                damaged.append(number)
            if hits:
                found.append(
                    RunHits(number, about.name, about.started_at, hits[:MOST_HITS], len(hits) > MOST_HITS)
                )
        if (
            number == some[-1]
            or (count >= _FEWEST_RUNS and time.monotonic() > deadline)
            or sum(len(e.changes) for e in found) >= MOST_HITS
        ):
            return Findings(found, None if number == numbers[-1] else number, damaged)
    return Findings(found, None, damaged)


def _hits(console: ConsoleContext, number: int, key: str, table: str | None) -> Iterator[RowChange]:
    for change_set in change_sets_of(console.run_files, number):
        own = change_set.subject.table
        if not table or table.lower() in (
            str(own).lower(),
            own.name.lower(),
            str(own).lower().removeprefix("public."),
        ):
            for part in change_set.parts:
                console.run_files.pull(change_set.folder / part.file)
                for rows in _matches(change_set, part, key):
                    yield from changes_among(number, change_set, part, rows)


def _readings(part: Part, key: str) -> list[list[Test]]:
    """A comma may as well be in a value, so the whole text is tried too."""
    keys = [
        name for name in dict.fromkeys((*part.key, *part.identity)) if name in part.columns
    ] or part.columns

    def test(term: str) -> Test:
        column, sign, value = term.partition("=")
        named = [name for name in part.columns if sign and name.lower() == column.strip().lower()]
        return (named, value.strip()) if named else (keys, term.strip())

    terms = next(csv.reader([" ".join(key.splitlines())], skipinitialspace=True), [])
    return [list(map(test, each)) for each in dict.fromkeys([tuple(terms), (key,)]) if each]


def _matches(change_set: ChangeSet, part: Part, key: str) -> Iterator[pa.Table]:
    readings = _readings(part, key)
    with change_set.opened(part) as file:

        def stored(names: Sequence[str]) -> list[str]:
            both = (own for name in names for own in (part.before(name), part.after(name)))
            return [own for own in both if own in file.schema_arrow.names]

        tests = [[(stored(names), value) for names, value in reading] for reading in readings]
        needed = list({own for reading in tests for columns, _ in reading for own in columns})
        for group in range(file.num_row_groups if needed else 0):
            keys = file.read_row_group(group, needed, use_threads=False)
            mask = reduce(pc.or_kleene, (_passing(keys, reading) for reading in tests))
            if pc.any(mask).as_py():
                yield file.read_row_group(group, use_threads=False).filter(mask).slice(0, MOST_HITS + 1)


def _passing(rows: pa.Table, tests: Sequence[Test]) -> pa.ChunkedArray:
    passes = (
        reduce(pc.or_kleene, (pc.equal(rows[own], arrays.string(value)) for own in columns))
        for columns, value in tests
    )
    return reduce(pc.and_kleene, passes)
