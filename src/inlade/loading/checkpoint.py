"""An import's state at a COMMIT, from which another process can go on."""

from dataclasses import dataclass

from inlade.changes.change_set import Subject
from inlade.changes.prune import Doomed
from inlade.model.feeds import Layout
from inlade.model.results import ImportResult, ResultOfTables


@dataclass(frozen=True)
class PutOffPruning:
    doomed: Doomed
    file: str  # paths are from the run's folder
    subject: Subject
    layout: Layout


@dataclass(frozen=True)
class Suspended:
    result: ResultOfTables | ImportResult
    change_sets: tuple[str, ...]
    pruning: PutOffPruning | None = None
