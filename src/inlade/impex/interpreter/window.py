"""Cuts the lines into windows, and runs one in memory. Later lines win, even over one that had to wait."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import count, groupby, repeat

from inlade.impex.compiler.headers import Compiler
from inlade.impex.compiler.statements import Given, Statement
from inlade.impex.errors import LineError, UnresolvedError
from inlade.impex.parser.lines import PlainRow
from inlade.impex.parser.syntax import Block, Row
from inlade.impex.working_set.rows import Record, Rows
from inlade.impex.working_set.tables import WorkingSet
from inlade.mapping.names import unless_hidden

# A window holds the files that its lines read, so such a line counts as this many.
_WEIGHT_OF_READING = 200


@dataclass(slots=True, eq=False)
class Line:
    serial: int
    block: Block
    row: Row
    statement: Statement


@dataclass(frozen=True)
class Stray:
    """A row whose first cell names a subtype that its header cannot run for."""

    serial: int
    block: Block
    row: Row
    error: LineError


def subtype_of(row: Row) -> str:
    return "" if isinstance(row, PlainRow) else row.cells[0]


def number_lines(blocks: Sequence[Block], compiler: Compiler) -> tuple[list[Line], list[Stray]]:
    lines: list[Line] = []
    strays: list[Stray] = []
    serial = 0
    for block in blocks:
        for subtype, group in groupby(block.rows, subtype_of):
            found, rows = compiler.statement(block, subtype), list(group)
            if isinstance(found, Statement):
                lines += map(Line, count(serial), repeat(block), rows, repeat(found))
            else:
                strays += map(
                    Stray, count(serial), repeat(block), rows, repeat(LineError(str(found), None, subtype))
                )
            serial += len(rows)
    return lines, strays


def windows(lines: Sequence[Line], size: int) -> Iterator[Sequence[Line]]:
    """A trigger may change any table, so the lines of another table wait until it has fired."""
    start, weight = 0, 0
    statement, own = None, 1
    triggered: Rows | None = None
    for position, line in enumerate(lines):
        is_cut = weight >= size
        if line.statement is not statement:
            statement = line.statement
            own = _WEIGHT_OF_READING if statement.reads_files else 1
            is_cut = is_cut or (triggered is not None and triggered is not statement.rows)
            triggered = statement.rows if statement.rows.table.has_triggers else None
        if is_cut:
            yield lines[start:position]
            start, weight = position, 0
        weight += own
    if start < len(lines):
        yield lines[start:]


def prepare(lines: Sequence[Line]) -> list[Given | LineError]:
    """All lines of one statement are read together, wherever they stand."""
    rows: dict[Statement, list[Row]] = defaultdict(list)
    for line in lines:
        rows[line.statement].append(line.row)
    prepared = {statement: iter(statement.prepare(own)) for statement, own in rows.items()}
    return [next(prepared[line.statement]) for line in lines]


class Precedence:
    """Remembers which lines have found each row, from the first line that waits."""

    def __init__(self) -> None:
        self.is_needed = False
        self._was_needed = False
        self._written: dict[Hashable, list[Line]] = defaultdict(list)
        self._fresh: dict[Record, list[Line]] = defaultdict(list)

    def note(self, record: Record, line: Line) -> None:
        self._fresh[record].append(line)

    def later_than(self, line: Line, record: Record) -> list[Line]:
        known = [*self._written.get(record.rows.anchor(record), ()), *self._fresh.get(record, ())]
        return sorted((each for each in known if each.serial > line.serial), key=lambda each: each.serial)

    def reset(self) -> None:
        self._fresh.clear()
        self.is_needed = self._was_needed

    def note_written(self, removed: Iterable[Hashable]) -> None:
        for anchor in removed:
            self._written.pop(anchor, None)
        for record, lines in self._fresh.items():
            if record.values is not None:
                self._written[record.rows.anchor(record)] += lines
        self._fresh.clear()
        self._was_needed = self.is_needed


@dataclass(slots=True)
class Waiting:
    line: Line
    given: Given
    error: UnresolvedError


@dataclass(slots=True)
class _Done:
    statement: Statement
    outcome: str
    records: list[Record]  # that it has changed


class Window:
    """With `is_late`, its lines have waited, and later ones have run before them."""

    def __init__(self, working: WorkingSet, precedence: Precedence, is_late: bool) -> None:
        self.waiting: list[Waiting] = []
        self.rejected: list[tuple[Line, LineError]] = []
        self.unmatched: list[Line] = []  # of REMOVE
        self._working = working
        self._precedence = precedence
        self._is_late = is_late
        self._idle: Counter[tuple[Statement, str]] = Counter()  # the lines that changed nothing
        self._done: list[_Done] = []
        self._last: dict[Record, _Done] = {}
        self._shells: dict[Line, Record] = {}

    def run(self, lines: Iterable[tuple[Line, Given | LineError]]) -> None:
        """One pass."""
        for line, given in lines:
            if isinstance(given, LineError):
                self.rejected.append((line, given))
            else:
                self._try(line, given)

    def run_again(self) -> None:
        """More passes, until one gains nothing."""
        while self.waiting:
            waiting, self.waiting = self.waiting, []
            for each in waiting:
                if each.error.may_succeed():
                    self._try(each.line, each.given)
                else:
                    self.waiting.append(each)
            if len(self.waiting) == len(waiting):
                return

    def break_circles(self, barred: Collection[Line]) -> set[Line]:
        """Create the rows of waiting lines without what they wait for, and then run those lines.

        Returns the lines that have a row but could not be finished. If there are any, the window is spoilt.
        """
        while [each for each in self.waiting if each.line not in barred and self._make_shell(each)]:
            pass
        if self._shells:
            waiting, self.waiting = self.waiting, []
            self.run((each.line, each.given) for each in waiting)
            self.run_again()
        return set(self._shells)

    def outcomes(self, changed: Set[Record]) -> Counter[tuple[Statement, str]]:
        """Of the lines that have run. Changes that cancel out are no changes."""
        counts = self._idle.copy()
        for done in self._done:
            if changed.isdisjoint(done.records):
                done.outcome = "superseded" if done.outcome in ("inserted", "superseded") else "unchanged"
        counts.update((done.statement, done.outcome) for done in self._done)
        return counts

    def _try(self, line: Line, given: Given) -> None:
        try:
            self._run(line, given)
        except LineError as error:
            self._working.take_back_line()
            error.__traceback__ = None
            if isinstance(error, UnresolvedError):
                self._precedence.is_needed = True
                self.waiting.append(Waiting(line, given, error))
            else:
                self.rejected.append((line, error))

    def _run(self, line: Line, given: Given) -> None:
        statement = line.statement
        shell = self._shells.get(line) if self._shells else None
        if shell and shell.values is None:
            raise LineError("a later line has removed its row")
        key, records = ((), (shell,)) if shell else statement.match(given)
        if statement.remover:
            self._remove(line, records)
            return
        for record in records:
            statement.assign(record, given)
            if self._is_late:
                self._replay_after(line, record)
        is_new = bool(shell) or not records
        records = records or (statement.create(key, given),)
        if statement.labelling.columns:
            statement.check_labels(records, given)
        if self._working.journal or shell:
            changes = self._working.conclude_line(line.serial)
            if shell:
                changes.append(shell)
            self._note_changes(_Done(statement, "inserted" if is_new else "updated", changes), records[0])
        else:
            self._idle[statement, "unchanged"] += 1
        if shell:
            del self._shells[line]
        if statement.labelling.columns:
            statement.give_labels(records[0], given)
        for record in records if self._precedence.is_needed else ():
            self._precedence.note(record, line)

    def _note_changes(self, done: _Done, record: Record) -> None:
        """As in a feed, the last of the lines that one header has for a row counts, and the rest do not."""
        earlier, statement = self._last.get(record), done.statement
        if earlier and earlier.statement is statement and not statement.slots and len(done.records) == 1:
            done.outcome, earlier.outcome = earlier.outcome, "superseded"
        self._last[record] = done
        self._done.append(done)

    def _remove(self, line: Line, records: Sequence[Record]) -> None:
        statement = line.statement
        assert statement.remover is not None
        doomed = [each for each in records if not (self._is_late and self._precedence.later_than(line, each))]
        if doomed:
            statement.remover.remove(doomed)
            self._done.append(_Done(statement, "deleted", self._working.conclude_line(line.serial)))
        elif records:
            self._idle[statement, "superseded"] += 1
        elif (table := statement.rows.table).hides_rows:
            raise LineError(f"no row of {table.name} has this key{unless_hidden(table)}")
        else:
            self._idle[statement, "skipped"] += 1
            self.unmatched.append(line)

    def _replay_after(self, line: Line, record: Record) -> None:
        for later in self._precedence.later_than(line, record):
            [given] = later.statement.prepare([later.row])
            if isinstance(given, LineError):
                raise given
            later.statement.assign(record, given, is_replay=True)

    def _make_shell(self, waiting: Waiting) -> bool:
        line, given, statement = waiting.line, waiting.given, waiting.line.statement
        if not statement.inserts or line in self._shells:
            return False
        try:
            key, records = statement.match(given)
            if records:
                return False
            record = statement.create(key, given, is_shell=True)
            statement.check_labels([record], given)
            self._working.conclude_line(line.serial)
        except LineError:
            self._working.take_back_line()
            return False
        statement.give_labels(record, given)
        self._shells[line] = record
        return True
