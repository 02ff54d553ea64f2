"""Later lines win, even over an earlier line that had to wait for a later pass."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from inlade.impex.running.lines import Line
from inlade.impex.working.records import Record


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
