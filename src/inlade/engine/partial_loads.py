"""Undoing the load of a part of a hot folder's file, before the whole file is loaded."""

from pathlib import Path

from inlade.engine.resuming import loaded_since
from inlade.errors import GuardError, UsageError
from inlade.history.schema import runs
from inlade.history.store import History, undo_name
from inlade.model.definitions import Mode
from inlade.model.plans import Arrival
from inlade.model.results import Status
from inlade.project.definitions import ProjectFile
from inlade.runs.recording import Caller
from inlade.runs.undo import undo


def undo_partial_load(path: Path, project: ProjectFile, history: History, arrival: Arrival, run: int) -> None:
    """Only where the new load would not put it right: after an append, or after half a line."""
    if (number := arrival.grown_from) is None or _is_undone(history, number):
        return
    writers = {
        result.name: project.imports[result.name]
        for result in history.run(number).imports
        if result.name in project.imports and result.written
    }
    own = [writers[name] for name in arrival.imports if name in writers]
    appends = {entry.name for entry in own if entry.definition.mode is Mode.APPEND}
    may_double = bool(appends) or any(entry.impex for entry in own)
    if not may_double and not (own and arrival.was_cut_in_line):
        return
    # An undo would remove rows that a later file has too.
    if later := loaded_since(history, number, writers.keys() - appends):
        if not appends:
            return  # the guard `order` stops the load
        obstacle: str | None = f"Run {later[0]} has loaded {later[1]} since."
    else:
        obstacle = _undo(path, number, Caller("parent", f"run {run}"))
    if obstacle:
        raise GuardError(
            f"Run {number} loaded a part of this file, which has grown since, and cannot be undone. "
            f"{obstacle} Take back what it wrote, and move the file from error/ into the folder."
        )


def _is_undone(history: History, number: int) -> bool:
    undos = history.runs(None, runs.c.name == undo_name(number), runs.c.kind == "undo", ~runs.c.dry_run)
    return any(run.status is Status.SUCCEEDED for run in undos)


def _undo(path: Path, number: int, caller: Caller) -> str | None:
    """Returns what stood in the way."""
    try:
        result = undo(number, path, caller=caller)
    except UsageError as error:
        return str(error)
    return None if result.status is Status.SUCCEEDED else f"See `inlade show {result.run}`."
