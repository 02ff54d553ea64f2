"""Document ids: the labels that `&name` columns give to rows, for as long as the run lasts."""

from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, replace

from inlade.impex.faults import LineError
from inlade.impex.working.records import Record


@dataclass(frozen=True)
class Label:
    path: str
    name: str  # of the column, in lower case
    text: str


@dataclass(frozen=True)
class Labelled:
    type: str
    record: Record


class Labels:
    """A label is sought in its own file first, and then in the one that gave it last."""

    def __init__(self) -> None:
        self._written: dict[Label, Labelled] = {}
        self._fresh: dict[Label, Labelled] = {}

    def find(self, label: Label) -> Record | None:
        anywhere = Label("", label.name, label.text)
        return self._current(label if label in self._fresh or label in self._written else anywhere)

    def check(self, label: Label, record: Record) -> None:
        if (known := self._current(label)) and known is not record:
            raise LineError("labels another row of this file already", f"&{label.name}", label.text)

    def give(self, label: Label, labelled: Labelled) -> None:
        self._fresh[label] = self._fresh[Label("", label.name, label.text)] = labelled

    def latest(self) -> Iterator[tuple[Label, Labelled]]:
        return ((label, labelled) for label, labelled in self._written.items() if not label.path)

    def reset(self) -> None:
        self._fresh = {}

    def note_written(self, removed: Collection[Hashable]) -> None:
        if removed:
            self._written = {
                label: replace(own, record=Record(own.record.rows))
                if own.record.rows.anchor(own.record) in removed
                else own
                for label, own in self._written.items()
            }
        self._written |= self._fresh
        self._fresh = {}

    def _current(self, label: Label) -> Record | None:
        if fresh := self._fresh.get(label):
            return fresh.record if fresh.record.values is not None else None
        written = self._written.get(label)
        return written.record.rows.current(written.record) if written else None
