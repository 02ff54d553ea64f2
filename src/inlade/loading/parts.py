"""What an import with `commit_every` keeps from one attempt to the next: the parts that it has committed."""

import hashlib
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from inlade.changes.change_set import ChangeSet, Origin
from inlade.messages import Interface, Message, options_of, spell

_NOTHING_WRITTEN = re.compile(r"\b([Nn]othing)(?: of this import)? (was (?:removed or )?written)")


@dataclass(kw_only=True)
class Parts:
    rows: int  # the most that a part changes
    pause: float  # seconds
    name: str  # ends the name of each folder in which an attempt keeps its change sets
    before_commit: Callable[[Origin], None]  # of each part but the last; may raise
    uninterrupted: Callable[[], AbstractContextManager[None]]
    committed: list[ChangeSet] = field(default_factory=list)


def parts_name(*identity: object) -> str:
    """Name a piece of a run's work, in the same way in every attempt at it."""
    return f"parts-{hashlib.sha256(ascii(identity).encode()).hexdigest()[:12]}"


def recorded_parts(run_folder: Path, name: str) -> list[ChangeSet]:
    """Return the change sets of all attempts, in order. The last of each attempt may not have committed."""
    folders = sorted(run_folder.glob(f"**/*-{name}"))
    return [change_set for folder in folders for change_set in ChangeSet.all_in(folder)]


def stopped_midway(error: str, committed: Sequence[ChangeSet], run: int, can_resume: bool) -> str:
    """Word an error for an import whose earlier parts stay."""
    rows = sum(part.rows for change_set in committed for part in change_set.parts)
    parts = len({change_set.origin.marker for change_set in committed})
    stays = f"{rows:,} row{'s' * (rows != 1)} had been committed, in {parts:,} part{'s' * (parts != 1)}."
    undo = f"`inlade undo {run}`"
    if can_resume:
        choices = f"Finish with `inlade resume {run}`, or take that back with {undo}."
    elif any(change_set.subject.feed for change_set in committed):
        choices = f"Take that back with {undo} before you load again, which would repeat those rows."
    else:
        choices = f"Load again to finish, or take that back with {undo}."
    flags, project, upload = (
        f"{_NOTHING_WRITTEN.sub(_nothing_more, spell(error, interface))}\n{stays} {choices}".lstrip()
        for interface in Interface
    )
    return Message(flags, project, upload, options_of(error))


def _nothing_more(match: re.Match[str]) -> str:
    return f"{match[1]} more {match[2]}"
