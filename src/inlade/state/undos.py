"""Tells how far a run has been undone, given that an undo may leave rows, and may itself be undone."""

from collections.abc import Collection
from dataclasses import dataclass

from inlade.model.results import Status
from inlade.state.schema import runs
from inlade.state.store import History, undo_name


@dataclass(frozen=True)
class Undoing:
    """The latest undo of a run that still stands."""

    run: int
    restored: int  # rows, by all the undos that stand
    left: int  # rows that had changed since, or that could not be put back


def undoings(history: History, numbers: Collection[int]) -> dict[int, Undoing]:
    names = {undo_name(number): number for number in numbers}
    has_ended = runs.c.status.in_([Status.SUCCEEDED, Status.PARTIAL])
    undos = (
        history.runs(None, runs.c.name.in_(names), runs.c.kind == "undo", ~runs.c.dry_run, has_ended)
        if names
        else []
    )
    taken_back = undoings(history, [undo.run for undo in undos]) if undos else {}
    found: dict[int, Undoing] = {}
    for undo in reversed(undos):
        redone = taken_back[undo.run].restored if undo.run in taken_back else 0
        restored = sum(result.written for result in undo.imports) - redone
        if restored > 0 or not redone:
            earlier = found.get(number := names[undo.name])
            left = sum(result.rejected for result in undo.imports) + redone
            found[number] = Undoing(undo.run, restored + (earlier.restored if earlier else 0), left)
    return found
