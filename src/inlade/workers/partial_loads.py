"""Undoes the load of an unfinished hot folder file, before the complete file is loaded."""

from pathlib import Path

from inlade.errors import GuardError, UsageError
from inlade.model.definitions import Mode
from inlade.model.plans import Arrival
from inlade.model.results import Status
from inlade.project.definitions import ProjectFile, owners_of_children
from inlade.runs.recorder import Caller
from inlade.runs.undo import undo
from inlade.state.schema import runs
from inlade.state.store import History, undo_name
from inlade.workers.resume import loaded_since


def undo_partial_load(path: Path, project: ProjectFile, history: History, arrival: Arrival, run: int) -> None:
    """Undo only what the new load would not correct: an append, or half a line or document."""
    if (number := arrival.grown_from) is None or _is_undone(history, number):
        return
    owners = {**project.imports, **owners_of_children(project.imports.values())}
    writers = {
        entry.name: entry
        for result in history.run(number).imports
        if (entry := owners.get(result.name)) and result.written
    }
    fed_by_file = [writers[name] for name in arrival.imports if name in writers]
    appends = {entry.name for entry in fed_by_file if entry.definition.mode is Mode.APPEND}
    would_stay = bool(appends) or any(entry.impex or entry.definition.children for entry in fed_by_file)
    if not would_stay and not (fed_by_file and arrival.was_cut_in_line):
        return
    # An undo would remove rows that a later file has too.
    if later := loaded_since(history, number, writers.keys() - appends):
        if not appends:
            return  # the guard `order` stops the load
        obstacle: str | None = f"Run {later[0]} has loaded {later[1]} since."
    else:
        obstacle = _undo(path, number, Caller("parent", f"run {run}"), project.session_name)
    if obstacle:
        raise GuardError(
            f"Run {number} loaded a part of this file, which has grown since, and cannot be undone. "
            f"{obstacle} Take back what it wrote, and move the file from error/ into the folder."
        )


def _is_undone(history: History, number: int) -> bool:
    undos = history.runs(None, runs.c.name == undo_name(number), runs.c.kind == "undo", ~runs.c.dry_run)
    return any(run.status is Status.SUCCEEDED for run in undos)


def _undo(path: Path, number: int, caller: Caller, session_name: str | None) -> str | None:
    """Returns the reason if the run could not be undone."""
    try:
        result = undo(number, path, caller=caller, session_name=session_name)
    except UsageError as error:
        return str(error)
    return None if result.status is Status.SUCCEEDED else f"See `inlade show {result.run}`."
