"""Whether an incremental import's earlier rows are due to be loaded again."""

from collections.abc import Iterator
from contextlib import suppress

from inlade.errors import InladeError
from inlade.loading.guards.baseline import NewLoad, next_baseline, overdue
from inlade.loading.guards.measures import columns_of
from inlade.loading.positions import state_of
from inlade.model.definitions import Mode
from inlade.model.sources import FileFeed, is_incremental
from inlade.project.definitions import ProjectFile
from inlade.runs.checking.findings import Finding
from inlade.runs.checking.imports import ImportCheck
from inlade.runs.guard_settings import mapping_digest
from inlade.runs.home import home_of


def check_baseline(project: ProjectFile, check: ImportCheck) -> Iterator[Finding]:
    entry, binding, baseline = check.subject, check.binding, None
    mode = entry.definition.mode
    if not (check.database and check.table and is_incremental(entry.source)) or mode in (
        Mode.APPEND,
        Mode.DELETE,
    ):
        return
    with suppress(InladeError):  # the run will report it
        baseline = state_of(home_of(project).shelf(), check.database, entry.definition, check.table).baseline
    increment = NewLoad(
        str(check.table.name),
        mode,
        is_own_feed=True,
        is_incremental=True,
        is_of_files=isinstance(entry.source, FileFeed),
        columns=columns_of(binding, binding.layout, binding.layout) if binding else None,
    )
    if baseline and (moved := next_baseline(baseline, increment)):
        for note in overdue(moved, mapping_digest(entry.definition)):
            yield Finding("warning", entry.place, note, entry.name)
