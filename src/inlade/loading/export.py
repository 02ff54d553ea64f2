"""Writes a feed's rows to a file, as they are."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import IO

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from inlade.errors import FeedError, StorageError, UsageError
from inlade.formats.atomic_files import atomic_write
from inlade.lake.staged import StagedVersion
from inlade.loading import hooks
from inlade.loading.context import RunContext
from inlade.loading.feeds import FeedSource
from inlade.loading.guards.baseline import NewLoad
from inlade.loading.guards.measures import exported_rows
from inlade.loading.guards.rules import enforce, find_trips, record_trips
from inlade.loading.incremental.lake_feeds import failed_extract_of
from inlade.loading.rejects.report import skipped_notes
from inlade.loading.tally import Tally
from inlade.mapping.casts import as_text
from inlade.model.definitions import Hooks, Mode
from inlade.model.feeds import FAULT, FILE, KIND, LINE
from inlade.model.guards import Guard
from inlade.model.tables import Kind
from inlade.model.urls import Access, is_url
from inlade.sources.remote import Remote

_DELIMITERS = {".csv": ",", ".tsv": "\t"}


@dataclass(kw_only=True, eq=False)
class Export:
    name: str
    feed: FeedSource
    file: str  # a path, or a public URL
    access: Access
    export_hooks: Hooks
    guards_off: Collection[Guard]
    accepted: Collection[str]

    def __post_init__(self) -> None:
        self.tally = Tally(self.name, self.file)

    def write(self, run: RunContext) -> None:
        tally = self.tally
        tally.started_at = tally.started_at or datetime.now(UTC)
        hooks.call(self.export_hooks.before, hooks.context_for(run, tally, None, with_result=False))
        tally.note_extract(self.feed.refresh(run))
        rows = self.feed.whole(run, run.counter(self.name, "reading"))
        tally.counts["read"], tally.news_at = rows.rows, rows.news_at
        require_readable(rows)
        load = NewLoad(tally.table, Mode.REPLACE, failed_extract=failed_extract_of([self.feed]))
        if not rows.rows:
            load = replace(load, stored=self._earlier_rows(), left=0)
        record_trips(tally, find_trips(None, load), self.guards_off, self.accepted)
        enforce(tally)
        if not run.dry_run:
            with tally.timing("writing"):
                self._save(rows, run.counter(self.name, "writing", rows.rows))
        tally.counts["inserted"] = rows.rows
        tally.counts.update(dict.fromkeys(("read", "skipped"), sum(row.count for row in rows.skipped)))
        tally.warn(*skipped_notes(rows.skipped))
        if not run.dry_run:
            hooks.call(self.export_hooks.after, hooks.context_for(run, tally, None))

    def _earlier_rows(self) -> int:
        suffix = PurePosixPath(self.file).suffix.lower()
        if not is_url(self.file):
            return exported_rows(Path(self.file), suffix)
        with closing(Remote(self.access)) as remote:
            is_there = remote.server(self.file).entry(self.file)
            return exported_rows(remote.local(self.file), suffix) if is_there else 0

    def _save(self, rows: StagedVersion, on_rows: Callable[[int], None]) -> None:
        columns, suffix = list(rows.layout.columns), PurePosixPath(self.file).suffix.lower()

        def batches() -> Iterator[pa.RecordBatch]:
            for batch in rows.batches(columns):
                yield batch.select(columns)
                on_rows(len(batch))

        try:
            with self._writing() as file:
                _write(file, suffix, self.name, pa.schema(map(rows.schema.field, columns)), batches())
        except OSError as error:
            raise StorageError(
                f"Cannot write {self.file}: {error.strerror or error}. The file is as it was."
            ) from error

    def _writing(self) -> AbstractContextManager[IO[bytes]]:
        return _uploading(self.file, self.access) if is_url(self.file) else atomic_write(Path(self.file))


@contextmanager
def _uploading(url: str, access: Access) -> Iterator[IO[bytes]]:
    with closing(Remote(access)) as remote, remote.server(url).writing(url) as file:
        yield file


def require_readable(rows: StagedVersion) -> None:
    """Raise at the first unreadable row, for readers that cannot reject rows."""
    if not rows.layout.columns:
        raise UsageError(f"{rows.name} has no columns.")
    for batch in rows.batches([FILE, LINE, FAULT]):
        for row in batch.filter(batch[FAULT].is_valid())[:1].to_pylist():
            raise FeedError(f"Line {row[LINE]} of {row[FILE]} cannot be read: {row[FAULT]}. Mend it first.")


def _write(
    file: IO[bytes], suffix: str, name: str, schema: pa.Schema, batches: Iterator[pa.RecordBatch]
) -> None:
    if suffix == ".parquet":
        with pq.ParquetWriter(file, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        return
    texts = (list(map(as_text, batch.columns)) for batch in batches)
    if suffix == ".xlsx":
        from inlade.formats.sheets.writer import SheetColumn, write_workbook

        write_workbook(file, name, [SheetColumn(field.name, _kind_of(field)) for field in schema], texts)
        return
    # Arrow quotes every text and leaves NULL bare, which keeps it apart from ''.
    options = pyarrow.csv.WriteOptions(delimiter=_DELIMITERS[suffix])
    schema = pa.schema((header, pa.string()) for header in schema.names)
    with pyarrow.csv.CSVWriter(file, schema, write_options=options) as writer:
        for cells in texts:
            writer.write_batch(pa.RecordBatch.from_arrays(cells, schema=schema))


def _kind_of(field: pa.Field) -> Kind:
    """A SQL source notes what its texts stand for."""
    from inlade.mapping.type_inference import kinds_of

    noted = (field.metadata or {}).get(KIND)
    return Kind(noted.decode()) if noted else next(iter(kinds_of(field.type)), Kind.TEXT)
