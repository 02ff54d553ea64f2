"""Searches for the runs that changed a row, by its key as the business knows it."""

import csv
import io
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import reduce
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from inlade.changes.change_set import ChangeSet, Part
from inlade.errors import DamagedFileError
from inlade.model import arrays
from inlade.model.frozen import frozen
from inlade.model.names import loose, without_id_suffix
from inlade.state.schema import runs
from inlade.web.accounts.audit import Act, acts_on
from inlade.web.services.changes import RowChange, change_sets_of, row_changes
from inlade.web.services.code_book import CodeBook, open_code_book
from inlade.web.services.context import ConsoleContext

_MAX_HITS = 100
# One page of a search takes about this long, but covers at least _MIN_RUNS and at most _MAX_RUNS whole runs.
_SECONDS = 0.4
_MIN_RUNS, _MAX_RUNS = 10, 500

_Condition = Mapping[str, Sequence[str]]  # one of the columns has one of its values


@frozen
class DatedChange(RowChange):
    at: datetime | None = None  # when its import ended
    by: str | None = None  # who had last started or resumed the run by then


@frozen
class RunHits:
    run: int
    name: str
    started_at: datetime
    changes: list[DatedChange]
    has_more: bool  # than `changes` holds
    started_by: str | None
    acts: list[Act]  # what people have done to the run


@frozen
class Findings:
    runs: list[RunHits]  # the newest first
    before: int | None  # where to search on, if there are older runs
    damaged: list[int]  # the runs whose changes could not be searched


def exact_key(values: Mapping[str, str | None]) -> str:
    """Spell a key as a search takes it."""
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(f"{name}={value}" for name, value in values.items() if value)
    return text.getvalue()


def history_of_row(console: ConsoleContext, table: str, key: str, before: int | None) -> Findings:
    """Also follow the row's primary key, as another import may know it by another key."""
    findings = search(console, [key], table, before)
    hits = (change for run in findings.runs for change in run.changes)
    identities = {exact_key(change.identity) for change in hits if change.identity} - {key}
    return search(console, [key, *identities], table, before) if len(identities) == 1 else findings


def search(console: ConsoleContext, keys: Sequence[str], table: str | None, before: int | None) -> Findings:
    """Commas separate the terms of a key: values, codes, or `COLUMN=VALUE`."""
    numbers = sorted((run for run in console.run_files.runs() if not before or run < before), reverse=True)
    candidates, deadline = numbers[:_MAX_RUNS], time.monotonic() + _SECONDS
    abouts = console.history.run_infos(runs.c.number.in_(candidates), ~runs.c.dry_run)
    matches: list[RunHits] = []
    damaged: list[int] = []
    with open_code_book(console) as book:
        for count, number in enumerate(candidates, 1):
            try:
                hits = _hits(console, book, number, keys, table) if number in abouts else ()
                if changes := list(islice(hits, _MAX_HITS + 1)):
                    matches.append(_run_hits(console, number, abouts[number].started_at, changes))
            except DamagedFileError:
                damaged.append(number)
            is_late = count >= _MIN_RUNS and time.monotonic() > deadline
            if count == _MAX_RUNS or is_late or sum(len(run.changes) for run in matches) >= _MAX_HITS:
                return Findings(matches, None if number == numbers[-1] else number, damaged)
    return Findings(matches, None, damaged)


def _run_hits(
    console: ConsoleContext, number: int, started_at: datetime, changes: list[RowChange]
) -> RunHits:
    (run,) = console.history.runs(1, runs.c.number == number)
    with console.history.connect() as connection:
        acts = acts_on(connection, number)
    ended = {result.name: result.finished_at for result in run.imports}

    def dated(change: RowChange) -> DatedChange:
        at = ended.get(change.name) or started_at
        resumers = [act.actor for act in acts if act.action == "resume" and act.at <= at]
        return replace(
            DatedChange(**vars(change)), at=at, by=resumers[-1] if resumers else run.start.started_by
        )

    shown = list(map(dated, changes[:_MAX_HITS]))
    return RunHits(number, run.name, started_at, shown, len(changes) > _MAX_HITS, run.start.started_by, acts)


def _hits(
    console: ConsoleContext, book: CodeBook, number: int, keys: Sequence[str], table: str | None
) -> Iterator[RowChange]:
    for change_set in change_sets_of(console.run_files, number):
        if not table or _is_named(console, change_set, table):
            for part in change_set.parts:
                console.run_files.pull(change_set.folder / part.file)
                readings = [reading for key in keys for reading in _readings(book, change_set, part, key)]
                for rows in _matches(change_set, part, readings):
                    yield from row_changes(book, number, change_set, part, rows)


def _is_named(console: ConsoleContext, change_set: ChangeSet, table: str) -> bool:
    """The name may start with its connection, as the pages show it."""
    name, connection = change_set.subject.table, change_set.origin.connection
    spellings = {str(name), name.name, str(name).removeprefix("public.")}
    owners = [connection] if connection else list(console.project.connections)
    spellings |= {f"{owner}.{spelling}" for owner in owners for spelling in spellings}
    return table.lower() in map(str.lower, spellings)


def _readings(book: CodeBook, change_set: ChangeSet, part: Part, key: str) -> list[list[_Condition]]:
    """Read the key as comma-separated terms, and also as one value, since a value may contain a comma."""
    identifying = dict.fromkeys((*part.key, *part.identity))
    keys = [name for name in identifying if name in part.columns] or list(part.columns)

    def test(term: str) -> _Condition:
        column, sign, value = (piece.strip() for piece in term.partition("="))
        if named := [name for name in part.columns if sign and name.lower() == column.lower()]:
            return {name: [value] for name in named}
        stems = [name for name in part.columns if sign and loose(without_id_suffix(name)) == loose(column)]
        if stems:
            return {name: book.ids(change_set, name, value) for name in stems}
        return {name: [term.strip(), *book.ids(change_set, name, term.strip())] for name in keys}

    terms = next(csv.reader([" ".join(key.splitlines())], skipinitialspace=True), [])
    return [list(map(test, reading)) for reading in dict.fromkeys([tuple(terms), (key,)]) if reading]


def _matches(
    change_set: ChangeSet, part: Part, readings: Sequence[Sequence[_Condition]]
) -> Iterator[pa.Table]:
    with change_set.opened(part) as file:

        def stored(condition: _Condition) -> _Condition:
            sides = (
                (side(name), values)
                for name, values in condition.items()
                for side in (part.before, part.after)
            )
            return {column: values for column, values in sides if column in file.schema_arrow.names}

        tests = [list(map(stored, reading)) for reading in readings]
        needed = list({column for reading in tests for condition in reading for column in condition})
        for group in range(file.num_row_groups if needed else 0):
            keys = file.read_row_group(group, needed, use_threads=False)
            mask = reduce(pc.or_, (_matching(keys, reading) for reading in tests))
            if pc.any(mask).as_py():
                yield file.read_row_group(group, use_threads=False).filter(mask).slice(0, _MAX_HITS + 1)


def _matching(rows: pa.Table, conditions: Sequence[_Condition]) -> pa.ChunkedArray:
    passes = (
        reduce(
            pc.or_, (pc.is_in(rows[column], arrays.strings(values)) for column, values in condition.items())
        )
        for condition in conditions
    )
    return reduce(pc.and_, passes)
