"""Runs all lines window by window, and then retries the unresolved ones until a pass resolves none."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from inlade.errors import GuardError, TargetError
from inlade.impex.compiler.references import Labels
from inlade.impex.compiler.statements import Prepared, Statement
from inlade.impex.errors import LineError
from inlade.impex.interpreter.window import Line, Precedence, Window, prepare, windows
from inlade.impex.working_set.rows import Rows
from inlade.impex.working_set.tables import WorkingSet
from inlade.impex.working_set.writer import Flush, MovedError
from inlade.loading.write.refused_rows import write_or_halve
from inlade.loading.write.send_batch import Written
from inlade.model.definitions import DEFAULT_MOST_REFUSALS
from inlade.targets.protocol import RowRefusedError

WINDOW_LINES = 50_000

_MOST_TRIES = 4
# Each attempt to break cycles rules out the lines that still fail, and then those that needed them.
_MOST_TRIES_AT_CYCLES = 30

PreparedLines = Sequence[tuple[Line, Prepared | LineError]]


class Stage(Enum):
    FIRST = auto()
    LATER = auto()  # one later pass
    ALL_LATER = auto()  # later passes, until one resolves nothing
    CYCLES = auto()


@dataclass(frozen=True)
class _Attempt:
    """A try at running some lines and writing their changes."""

    lines: PreparedLines
    stage: Stage
    number: int = 1

    def halves(self) -> list["_Attempt"]:
        middle = len(self.lines) // 2
        stage = Stage.LATER if self.stage is Stage.ALL_LATER else self.stage
        return [_Attempt(self.lines[:middle], stage), _Attempt(self.lines[middle:], stage)] if middle else []


@dataclass
class Results:
    counts: Counter[tuple[Statement, str]] = field(default_factory=Counter)
    rejected: list[tuple[Line, LineError]] = field(default_factory=list)
    unmatched: list[Line] = field(default_factory=list)


class Passes:
    def __init__(
        self,
        working: WorkingSet,
        labels: Labels,
        record: Callable[[Rows, Written], None],
        on_lines: Callable[[int], None],
        window_lines: int,
    ) -> None:
        self._working = working
        self._labels = labels
        self._record = record
        self._on_lines = on_lines
        self._window_lines = window_lines
        self._precedence = Precedence()
        self._results = Results()
        self._waiting: list[tuple[Line, LineError]] = []
        self._refusals = 0
        self._line_numbers: dict[int, int] = {}

    def run(self, lines: Sequence[Line]) -> Results:
        self._line_numbers = {line.serial: line.row.line for line in lines}
        self._pass(lines, Stage.FIRST)
        while self._waiting and (self._again(Stage.LATER) or self._again(Stage.CYCLES)):
            pass
        self._results.rejected += self._waiting
        return self._results

    def _again(self, stage: Stage) -> bool:
        """Run the waiting lines again. Returns whether any of them has stopped waiting."""
        lines, self._waiting = [line for line, _ in self._waiting], []
        self._pass(lines, stage)
        return len(self._waiting) < len(lines)

    def _pass(self, lines: Sequence[Line], stage: Stage) -> None:
        parts = [lines] if stage is Stage.CYCLES else list(windows(lines, self._window_lines))
        for part in parts:
            window_stage = Stage.ALL_LATER if stage is Stage.LATER and len(parts) == 1 else stage
            self._write(_Attempt(list(zip(part, prepare(part), strict=True)), window_stage))

    def _write(self, attempt: _Attempt) -> None:
        write_or_halve(attempt, self._run_and_flush, _Attempt.halves, self._retry_or_refuse)

    def _run_and_flush(self, attempt: _Attempt) -> None:
        try:
            window = self._run_until_verified(attempt.lines, attempt.stage)
        except RowRefusedError as error:  # a refused read leaves the working set unfit for another try
            raise TargetError(str(error)) from error
        changed = {rows: records for rows in self._working.tables if (records := rows.net_changes())}
        outcomes = window.outcomes(set().union(*changed.values()))
        try:
            flushed = Flush(self._working, self._line_numbers).write(changed) if changed else []
        except RowRefusedError:
            del window, changed  # the error's cause would keep them in memory while the halves run
            self._reset()
            self._working.forget()
            raise
        self._keep(window, outcomes, flushed)
        self._on_lines(len(attempt.lines) - len(window.waiting))

    def _retry_or_refuse(self, attempt: _Attempt, refusal: RowRefusedError) -> None:
        # A first collision may be a race with another session's insert.
        may_be_race = refusal.collision and attempt.number == 1
        if may_be_race or (isinstance(refusal, MovedError) and attempt.number < _MOST_TRIES):
            self._write(replace(attempt, number=attempt.number + 1))
        else:
            self._refuse(attempt.lines[0][0], LineError(str(refusal), refusal.column))

    def _run_until_verified(self, lines: PreparedLines, stage: Stage) -> Window:
        """Run the lines in memory, and again until the database confirms every assumption that they made."""
        working, barred = self._working, set[Line]()
        working.expected_lines = len(lines)
        tries = _MOST_TRIES_AT_CYCLES if stage is Stage.CYCLES else 0
        while True:
            window = Window(working, self._precedence, is_late=stage is not Stage.FIRST)
            window.run(lines)
            if stage is Stage.ALL_LATER:
                window.run_again()
            unfinished = window.break_cycles(barred) if tries else set()
            if working.verify_assumptions():
                if not unfinished:
                    return window
                barred |= unfinished
                tries -= 1
            self._reset()

    def _keep(
        self, window: Window, outcomes: Counter[tuple[Statement, str]], flushed: list[tuple[Rows, Written]]
    ) -> None:
        for rows, written in flushed:
            self._record(rows, written)
        self._results.counts += outcomes
        self._results.rejected += window.rejected
        self._results.unmatched += window.unmatched
        self._waiting += [(waiting.line, _plain(waiting.error)) for waiting in window.waiting]
        removed = self._working.removed()
        self._labels.note_written(removed)
        self._precedence.note_written(removed)
        self._working.note_written()

    def _reset(self) -> None:
        self._working.reset()
        self._labels.reset()
        self._precedence.reset()

    def _refuse(self, line: Line, error: LineError) -> None:
        self._results.rejected.append((line, error))
        self._on_lines(1)
        self._refusals += 1
        if self._refusals > DEFAULT_MOST_REFUSALS:
            raise GuardError(
                f"The database refused more than {DEFAULT_MOST_REFUSALS:,} lines, so nothing was written. "
                f"Of {line.block.path}, line {line.row.line}, it said: {error}"
            )


def _plain(error: LineError) -> LineError:
    """Copy the error without its callback, which would keep the window's rows in memory."""
    return LineError(str(error), error.column, error.value)
