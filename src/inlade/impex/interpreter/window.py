"""Cuts the lines into windows, and runs the lines of one window in memory."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import count, groupby, repeat

from inlade.impex.compiler.headers import Compiler
from inlade.impex.compiler.statements import Prepared, Statement
from inlade.impex.errors import LineError, UnresolvedError
from inlade.impex.interpreter.plain_lines import PlainLines
from inlade.impex.interpreter.rejects import Rejected
from inlade.impex.parser.lines import PlainRow
from inlade.impex.parser.syntax import Block, Mode, Row
from inlade.impex.working_set.rows import Record, Rows
from inlade.impex.working_set.tables import WorkingSet
from inlade.mapping.names import unless_hidden

# A window holds the files that its lines read, so such a line counts as this many.
_WEIGHT_OF_READING = 200
# From this many lines of one header on, it pays to fetch their rows with queries of their own.
_MANY_LINES = 500


@dataclass(slots=True, eq=False)
class Line:
    serial: int
    block: Block
    row: Row
    statement: Statement


def subtype_of(row: Row) -> str:
    return "" if isinstance(row, PlainRow) else row.cells[0]


def number_lines(blocks: Sequence[Block], compiler: Compiler) -> tuple[list[Line], list[Rejected]]:
    """Return the lines to run, and the rows that name a subtype that their header cannot run for."""
    lines: list[Line] = []
    bad_rows: list[Rejected] = []
    serial = 0
    for block in blocks:
        for subtype, group in groupby(block.rows, subtype_of):
            statement, rows = compiler.statement(block, subtype), list(group)
            if isinstance(statement, Statement):
                lines += map(Line, count(serial), repeat(block), rows, repeat(statement))
            else:
                error = LineError(str(statement), None, subtype)
                bad_rows += map(Rejected, count(serial), repeat(block), rows, repeat(error))
            serial += len(rows)
    return lines, bad_rows


def windows(lines: Sequence[Line], size: int) -> Iterator[Sequence[Line]]:
    """Cut the lines into windows of at most about `size`.

    A trigger may change any table, so a window also ends after the lines of a table with triggers.
    """
    start, weight = 0, 0
    statement, line_weight = None, 1
    triggered: Rows | None = None
    for position, line in enumerate(lines):
        is_cut = weight >= size
        if line.statement is not statement:
            statement = line.statement
            line_weight = _WEIGHT_OF_READING if statement.reads_files else 1
            is_cut = is_cut or (triggered is not None and triggered is not statement.rows)
            triggered = statement.rows if statement.rows.table.has_triggers else None
        if is_cut:
            yield lines[start:position]
            start, weight = position, 0
        weight += line_weight
    if start < len(lines):
        yield lines[start:]


def prepare(lines: Sequence[Line]) -> list[Prepared | LineError]:
    """Read the cells of each line. The lines of one statement are read together, wherever they stand."""
    rows: dict[Statement, list[Row]] = defaultdict(list)
    for line in lines:
        rows[line.statement].append(line.row)
    prepared = {
        statement: iter(statement.prepare(statement_rows)) for statement, statement_rows in rows.items()
    }
    return [next(prepared[line.statement]) for line in lines]


class Precedence:
    """Lets later lines win over an earlier line that had to wait for a later pass.

    From the first line that waits, this remembers which lines have matched each row.
    """

    def __init__(self) -> None:
        self.is_needed = False
        self._was_needed = False
        self._written: dict[Hashable, list[Line]] = defaultdict(list)
        self._fresh: dict[Record, list[Line]] = defaultdict(list)

    def note(self, record: Record, line: Line) -> None:
        self._fresh[record].append(line)

    def later_than(self, line: Line, record: Record) -> list[Line]:
        known = [*self._written.get(record.rows.anchor(record), ()), *self._fresh.get(record, ())]
        return sorted(
            (other for other in known if other.serial > line.serial), key=lambda other: other.serial
        )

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
    given: Prepared
    error: UnresolvedError


@dataclass(slots=True)
class _Done:
    statement: Statement
    outcome: str
    records: list[Record]  # those that the line changed


class Window:
    """One run through some lines, in memory. `is_late` says that they have waited behind later lines."""

    def __init__(self, working: WorkingSet, precedence: Precedence, is_late: bool) -> None:
        self.waiting: list[Waiting] = []
        self.rejected: list[tuple[Line, LineError]] = []
        self.unmatched: list[Line] = []  # REMOVE lines that found no row
        self._working = working
        self._precedence = precedence
        self._is_late = is_late
        self._idle: Counter[tuple[Statement, str]] = Counter()  # the lines that changed nothing
        self._done: list[_Done] = []
        self._last: dict[Record, _Done] = {}
        self._shells: dict[Line, Record] = {}

    def run(self, lines: Iterable[tuple[Line, Prepared | LineError]]) -> None:
        for statement, group in groupby(lines, lambda pair: pair[0].statement):
            pairs = list(group)
            is_many = len(pairs) >= _MANY_LINES and not self._is_late
            if is_many and (plain := PlainLines.of(statement)):
                self._run_plain(statement, plain, pairs)
            else:
                for line, prepared in pairs:
                    self._try(line, prepared)

    def run_again(self) -> None:
        """Retry the waiting lines until a pass resolves none."""
        while self.waiting:
            waiting, self.waiting = self.waiting, []
            for entry in waiting:
                if entry.error.may_succeed():
                    self._try(entry.line, entry.given)
                else:
                    self.waiting.append(entry)
            if len(self.waiting) == len(waiting):
                return

    def break_cycles(self, barred: Collection[Line]) -> set[Line]:
        """Create the rows of waiting lines without what they wait for, and then run those lines.

        Returns the lines that got a row but could not be finished. If there are any, discard the window.
        """
        while [entry for entry in self.waiting if entry.line not in barred and self._make_shell(entry)]:
            pass
        if self._shells:
            waiting, self.waiting = self.waiting, []
            self.run((entry.line, entry.given) for entry in waiting)
            self.run_again()
        return set(self._shells)

    def outcomes(self, changed: Set[Record]) -> Counter[tuple[Statement, str]]:
        """Count the outcomes of the lines that have run. Changes that cancel out are not counted."""
        counts = self._idle.copy()
        for done in self._done:
            if changed.isdisjoint(done.records):
                done.outcome = "superseded" if done.outcome in ("inserted", "superseded") else "unchanged"
        counts.update((done.statement, done.outcome) for done in self._done)
        return counts

    def _run_plain(
        self, statement: Statement, plain: PlainLines, lines: Sequence[tuple[Line, Prepared | LineError]]
    ) -> None:
        """Do what `_run` does for lines that succeed, in fewer steps. Any other line is left to it."""
        sound = [prepared for _, prepared in lines if not isinstance(prepared, LineError)]
        resolved = plain.resolved(sound) if sound else iter(())
        rows, precedence, unchanged = statement.rows, self._precedence, 0
        find = statement.finder.find if statement.finder else lambda _: ()
        inserts, updates = statement.inserts, statement.header.mode is not Mode.INSERT
        verify = self._working.constraints[rows].verify
        for line, prepared in lines:
            if isinstance(prepared, LineError) or not (given := next(resolved)):
                self._try(line, prepared)
                continue
            key, cells = given
            records = find(key)
            if len(records) == 1 and updates:
                record = records[0]
                old = record.values or ()
                values = None if plain.cells_of(old) == cells else plain.assigned(old, cells)
            elif inserts and not records:
                record, values = Record(rows), plain.created(key, cells)
            else:
                self._try(line, prepared)
                continue
            if values is None:
                unchanged += 1
            else:
                before = record.values
                rows.move(record, values)
                try:
                    verify(before, values)
                except LineError:
                    rows.move(record, before)
                    self._try(line, prepared)
                    continue
                record.line = line.serial
                outcome = "inserted" if before is None else "updated"
                self._note_changes(_Done(statement, outcome, [record]), record)
            if precedence.is_needed:
                precedence.note(record, line)
        self._idle[statement, "unchanged"] += unchanged

    def _try(self, line: Line, prepared: Prepared | LineError) -> None:
        if isinstance(prepared, LineError):
            self.rejected.append((line, prepared))
            return
        try:
            self._run(line, prepared)
        except LineError as error:
            self._working.take_back_line()
            error.__traceback__ = None
            if isinstance(error, UnresolvedError):
                self._precedence.is_needed = True
                self.waiting.append(Waiting(line, prepared, error))
            else:
                self.rejected.append((line, error))

    def _run(self, line: Line, prepared: Prepared) -> None:
        statement = line.statement
        shell = self._shells.get(line) if self._shells else None
        if shell and shell.values is None:
            raise LineError("a later line has removed its row")
        key, records = ((), (shell,)) if shell else statement.match(prepared)
        if statement.remover:
            self._remove(line, records)
            return
        for record in records:
            statement.assign(record, prepared)
            if self._is_late:
                self._replay_after(line, record)
        is_new = bool(shell) or not records
        records = records or (statement.create(key, prepared),)
        if statement.label_cells:
            statement.check_labels(records, prepared)
        if self._working.journal or shell:
            changes = self._working.conclude_line(line.serial)
            if shell:
                changes.append(shell)
            self._note_changes(_Done(statement, "inserted" if is_new else "updated", changes), records[0])
        else:
            self._idle[statement, "unchanged"] += 1
        if shell:
            del self._shells[line]
        if statement.label_cells:
            statement.give_labels(records[0], prepared)
        for record in records if self._precedence.is_needed else ():
            self._precedence.note(record, line)

    def _note_changes(self, done: _Done, record: Record) -> None:
        """As in a feed, if one header has several lines for a row, all but the last are superseded."""
        earlier, statement = self._last.get(record), done.statement
        if earlier and earlier.statement is statement and not statement.slots and len(done.records) == 1:
            done.outcome, earlier.outcome = earlier.outcome, "superseded"
        self._last[record] = done
        self._done.append(done)

    def _remove(self, line: Line, records: Sequence[Record]) -> None:
        statement = line.statement
        assert statement.remover is not None
        to_remove = [
            record for record in records if not (self._is_late and self._precedence.later_than(line, record))
        ]
        if to_remove:
            statement.remover.remove(to_remove)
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
            [prepared] = later.statement.prepare([later.row])
            if isinstance(prepared, LineError):
                raise prepared
            later.statement.assign(record, prepared, is_replay=True)

    def _make_shell(self, waiting: Waiting) -> bool:
        line, prepared, statement = waiting.line, waiting.given, waiting.line.statement
        if not statement.inserts or line in self._shells:
            return False
        try:
            key, records = statement.match(prepared)
            if records:
                return False
            record = statement.create(key, prepared, is_shell=True)
            statement.check_labels([record], prepared)
            self._working.conclude_line(line.serial)
        except LineError:
            self._working.take_back_line()
            return False
        statement.give_labels(record, prepared)
        self._shells[line] = record
        return True
