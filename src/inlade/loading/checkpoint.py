"""An import's state at a COMMIT, from which another process can go on. Paths are within the run's folder."""

from dataclasses import dataclass

from inlade.changes.change_set import ChangeSet, Subject
from inlade.changes.prune import RowsToPrune
from inlade.loading.context import RunContext
from inlade.loading.tally import Tally
from inlade.model.feeds import Layout
from inlade.model.results import ImportResult, ResultOfTables


@dataclass(frozen=True)
class SavedPrune:
    doomed: RowsToPrune  # the rows to prune; checkpoints store them under this name
    file: str
    subject: Subject
    layout: Layout


@dataclass(frozen=True)
class SavedImport:
    result: ResultOfTables | ImportResult
    change_sets: tuple[str, ...]
    pruning: SavedPrune | None = None


def save_import(run: RunContext, tally: Tally, pruning: SavedPrune | None) -> SavedImport:
    folders = tuple(run.relative_path(change_set.folder) for change_set in tally.change_sets)
    return SavedImport(tally.result(), folders, pruning)


def restore_tally(run: RunContext, saved: SavedImport) -> Tally:
    tally = Tally.of(saved.result)
    tally.change_sets += (ChangeSet.open(run.fetch(folder)) for folder in saved.change_sets)
    return tally
