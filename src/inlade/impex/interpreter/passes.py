"""Runs all lines, window by window, and then in passes those that had to wait."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from inlade.errors import GuardError
from inlade.impex.compiler.references import Labels
from inlade.impex.compiler.statements import Given, Statement
from inlade.impex.errors import LineError
from inlade.impex.interpreter.window import Line, Precedence, Window, prepare, windows
from inlade.impex.working_set.rows import Record, Rows
from inlade.impex.working_set.tables import WorkingSet
from inlade.impex.working_set.writer import MovedError, Writer, Written
from inlade.loading.write.retries import NEVER_SETTLED
from inlade.model.definitions import DEFAULT_MOST_REFUSALS
from inlade.targets.protocol import RowRefusedError

WINDOW_LINES = 50_000

_MOST_TRIES = 4
# Each try at the circles rules out the lines that still fail, and then those that needed them.
_MOST_TRIES_AT_CIRCLES = 30

Prepared = Sequence[tuple[Line, Given | LineError]]


class Stage(Enum):
    FIRST = auto()
    LATER = auto()  # one later pass
    ALL_LATER = auto()  # as many as gain anything
    CIRCLES = auto()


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
        record: Callable[[Written], None],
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

    def run(self, lines: Sequence[Line]) -> Results:
        self._pass(lines, Stage.FIRST)
        while self._waiting and (self._again(Stage.LATER) or self._again(Stage.CIRCLES)):
            pass
        self._results.rejected += self._waiting
        return self._results

    def _again(self, stage: Stage) -> bool:
        """Whether it has gained anything."""
        lines, self._waiting = [line for line, _ in self._waiting], []
        self._pass(lines, stage)
        return len(self._waiting) < len(lines)

    def _pass(self, lines: Sequence[Line], stage: Stage) -> None:
        parts = [lines] if stage is Stage.CIRCLES else list(windows(lines, self._window_lines))
        for part in parts:
            own = Stage.ALL_LATER if stage is Stage.LATER and len(parts) == 1 else stage
            self._write(list(zip(part, prepare(part), strict=True)), own)

    def _write(self, lines: Prepared, stage: Stage, tries: int = 1) -> None:
        """Where the database refuses, halve the lines until the one at fault stands alone."""
        window = self._settled(lines, stage)
        changed = {rows: own for rows in self._working.tables if (own := rows.net_changes())}
        outcomes = window.outcomes(set().union(*changed.values()))
        try:
            written = self._write_changes(changed) if changed else []
        except (RowRefusedError, MovedError) as error:
            refusal = error.with_traceback(None)
        else:
            self._keep(window, outcomes, written)
            self._on_lines(len(lines) - len(window.waiting))
            return
        del window, changed
        self._reset()
        self._working.forget()
        if len(lines) > 1:
            for half in (lines[: len(lines) // 2], lines[len(lines) // 2 :]):
                self._write(half, Stage.LATER if stage is Stage.ALL_LATER else stage)
        elif isinstance(refusal, MovedError) and tries >= _MOST_TRIES:
            self._refuse(lines[0][0], LineError(NEVER_SETTLED))
        # A first collision may be a race with another session's insert.
        elif isinstance(refusal, MovedError) or (refusal.collision and tries == 1):
            self._write(lines, stage, tries + 1)
        else:
            self._refuse(lines[0][0], LineError(str(refusal), refusal.column))

    def _settled(self, lines: Prepared, stage: Stage) -> Window:
        """Run the lines until all that they took for granted has held."""
        working, barred = self._working, set[Line]()
        working.expected_lines = len(lines)
        tries = _MOST_TRIES_AT_CIRCLES if stage is Stage.CIRCLES else 0
        while True:
            window = Window(working, self._precedence, is_late=stage is not Stage.FIRST)
            window.run(lines)
            if stage is Stage.ALL_LATER:
                window.run_again()
            unfinished = window.break_circles(barred) if tries else set()
            if working.settle():
                if not unfinished:
                    return window
                barred |= unfinished
                tries -= 1
            self._reset()

    def _write_changes(self, changed: Mapping[Rows, Sequence[Record]]) -> list[Written]:
        working = self._working
        if working.is_dry:
            return Writer(working).write(changed)
        working.transaction.marked()
        with working.target.savepoint():
            return Writer(working).write(changed)

    def _keep(self, window: Window, outcomes: Counter[tuple[Statement, str]], written: list[Written]) -> None:
        for each in written:
            self._record(each)
        self._results.counts += outcomes
        self._results.rejected += window.rejected
        self._results.unmatched += window.unmatched
        self._waiting += [(each.line, _plain(each.error)) for each in window.waiting]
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
    """Without its hold on the window's rows."""
    return LineError(str(error), error.column, error.value)
