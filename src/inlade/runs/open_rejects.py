"""Lists an import's open rejects for `inlade rejects`, saves them as a rejects file, or dismisses them."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from inlade.errors import InladeError, NotFoundError, StorageError, UsageError
from inlade.formats.batches import COLUMN, REASON
from inlade.formats.rejects.file import cell_texts
from inlade.lake.run_files import RunFiles
from inlade.lake.versions import Lake
from inlade.loading.context import Database
from inlade.loading.incremental.positions import ImportState, StateRecord, state_of
from inlade.loading.rejects.open_list import (
    IS_OPEN,
    NOTE_ID,
    NOTE_STATE,
    RejectList,
    RejectState,
    load_notes,
    run_of,
    save_list,
)
from inlade.loading.rejects.report import merged_spellings, save_rejects
from inlade.loading.state_versions import Position, StateStore
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction
from inlade.mapping.names import listed
from inlade.mapping.workspace import storage_errors
from inlade.model.definitions import ImportDefinition, Mode
from inlade.model.feeds import CELLS, FILE, LINE
from inlade.model.results import OpenReject, OpenRejectPage, RunResult, Status
from inlade.model.sources import is_incremental
from inlade.model.tables import Table
from inlade.project.definitions import ProjectFile
from inlade.project.wording import did_you_mean, quoted_name
from inlade.runs.home import home_of
from inlade.runs.lakes import open_lake
from inlade.runs.recorder import Caller, RunSettings, recorded_run
from inlade.runs.transaction_retry import in_transaction


@dataclass(frozen=True)
class _OpenImport:
    run_files: RunFiles
    definition: ImportDefinition
    database: Database
    table: Table | None
    lake: Lake

    def state(self) -> ImportState:
        return state_of(self.run_files, self.database, self.definition, self.table)

    def rejects(self, state: ImportState) -> RejectList | None:
        waiting = state.position.waiting if state.position else None
        if waiting and not waiting.find(self.lake):
            raise StorageError(
                f"The lake no longer has the open rejects of {self.definition.name}. "
                "A full load finds them anew."
            )
        return RejectList.named(self.lake, waiting)


def incremental_imports(project: ProjectFile) -> list[str]:
    return [
        name for name, entry in project.imports.items() if is_incremental(entry.source) and not entry.impex
    ]


def list_rejects(
    project: ProjectFile, name: str, alias: str | None, offset: int = 0, limit: int | None = None
) -> OpenRejectPage:
    with _opened(project, name, alias) as opened:
        if (rejects := opened.rejects(opened.state())) is None:
            return OpenRejectPage(name, 0, 0, [])
        ids = rejects.open_ids()
        rows: Iterator[OpenReject] = (
            row for batch in rejects.open_rows() for row in _described(batch, rejects)
        )
        if opened.definition.children:
            from inlade.loading.documents.open_list import one_for_each_document

            rows = one_for_each_document(rows, rejects)
        page = list(islice(rows, offset, None if limit is None else offset + limit))
        return OpenRejectPage(name, len(ids), max(map(run_of, ids), default=0), page)


def save_rejects_file(project: ProjectFile, name: str, alias: str | None, path: Path) -> int:
    """Return how many open rejects there are. With none, no file is written."""
    with _opened(project, name, alias) as opened:
        rejects = opened.rejects(opened.state())
        if rejects is None or not (count := len(rejects.open_ids())):
            return 0
        stored = (text for notes in rejects.open_notes() for text in notes["spellings"].unique().to_pylist())
        spellings = merged_spellings(filter(None, dict.fromkeys(stored)))
        read, unpivot = opened.definition.read, opened.definition.unpivot
        if not opened.definition.children:
            save_rejects(path, rejects.open_rows, rejects.rows.layout, read, spellings, unpivot)
            return count
        from inlade.loading.documents.open_list import open_documents

        with storage_errors(), TemporaryDirectory() as folder:
            layout, rows = open_documents(
                rejects, opened.definition, opened.database.catalog, Lake(Path(folder))
            )
            save_rejects(path, rows, layout, read, spellings)
        return count


def dismiss(
    path: Path,
    project: ProjectFile,
    name: str,
    alias: str | None,
    ids: Collection[str] | None,
    up_to_run: int | None = None,
    caller: Caller | None = None,
) -> RunResult:
    """Dismiss rejects in a run that can be undone. With no `ids`, all those of runs up to `up_to_run`."""
    with _opened(project, name, alias, is_writing=True) as opened:
        rejects = opened.rejects(opened.state())
        present = rejects.open_ids() if rejects else []
        if ids is None:
            ids = [reject_id for reject_id in present if up_to_run is None or run_of(reject_id) <= up_to_run]
        if unknown := sorted(set(ids) - set(present)):
            raise NotFoundError(f"{name} has no open reject {listed(unknown)}. Nothing was dismissed.")
        if not ids:
            raise UsageError(f"There is no open reject of {name} to dismiss.")
        details = {"project": str(path), "alias": alias}
        settings = RunSettings(
            home=home_of(project),
            name=f"dismissal in {name}",
            kind="dismiss",
            alias=alias,
            details=details,
            caller=caller,
        )
        with recorded_run(settings) as run:
            assert opened.table is not None
            tally = Tally(name, str(opened.table.name), datetime.now(UTC))
            run.record(0, tally.result(Status.RUNNING))

            def work(transaction: Transaction) -> None:
                _dismiss(transaction, opened, ids, tally)
                run.expect(transaction.origins, 0, tally.result())

            try:
                in_transaction(
                    run.context, opened.database, name, work, lambda: run.record(0, tally.result())
                )
            except InladeError as error:
                tally.forget_writes()
                run.record(0, tally.result(Status.FAILED, str(error)))
            return run.result


def _dismiss(transaction: Transaction, opened: _OpenImport, ids: Collection[str], tally: Tally) -> None:
    run, definition, database = transaction.run, opened.definition, opened.database
    assert opened.table is not None
    transaction.lock(opened.table)
    state = opened.state()
    if state.position is None or (rejects := opened.rejects(state)) is None:  # a load has come between
        return
    store = StateStore(run, opened.lake, definition.name, database.target.address)
    store.keep(state.versions)
    with run.workspace() as workspace:
        load_notes(workspace, "listed", rejects)
        workspace.load("dismissed", [pa.table({"id": pa.array(list(ids), pa.string())})])
        is_dismissed = f"{IS_OPEN} and id in (from dismissed)"
        count = workspace.value(f"select count(distinct id) from listed where {is_dismissed}")
        workspace.run(f"update listed set state = '{RejectState.SETTLED}' where {is_dismissed}")
        workspace.view("notes", "select *, 0 as source from listed")
        position = Position(state.position.applied, *save_list(workspace, store, "notes", [rejects.rows]))
    record = StateRecord(run.run_files, database, definition.name, opened.table.name)
    record.move(transaction, replace(state, position=position), definition.mode is Mode.APPEND)
    tally.counts["read"] = tally.counts["skipped"] = count
    tally.open_rejects = position.open_rejects


@contextmanager
def _opened(
    project: ProjectFile, name: str, alias: str | None, is_writing: bool = False
) -> Iterator[_OpenImport]:
    if name not in project.imports:
        raise NotFoundError(
            f"The project has no import {quoted_name(name)}. {did_you_mean(name, project.imports)}"
        )
    if name not in incremental_imports(project):
        raise UsageError(f"{name} is not incremental, so each run reports all its rejects. See its last run.")
    entry, home = project.imports[name], home_of(project)
    with (
        closing(Database(project.connection(entry.connection, alias))) as database,
        open_lake(home.folder, project.lake, dry_run=not is_writing) as lake,
    ):
        table = database.catalog.get(entry.definition.table)
        yield _OpenImport(home.run_files(), entry.definition, database, table, lake)


def _described(batch: pa.RecordBatch, rejects: RejectList) -> Iterator[OpenReject]:
    names = rejects.rows.layout.columns
    texts = pa.table([cell_texts(batch[name]) for name in names], names).to_pylist()
    notes = batch.select([NOTE_ID, NOTE_STATE, FILE, LINE, COLUMN, REASON, CELLS]).to_pylist()
    for note, cells in zip(notes, texts, strict=True):
        reject_id, state, file, line, column, reason, broken = note.values()
        cells |= dict(zip(names, broken or (), strict=False))
        yield OpenReject(
            reject_id, run_of(reject_id), state == RejectState.WAITING, file, line, column, reason, cells
        )
