"""Writes a feed's rows to a file, as they are."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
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
from inlade.model.feeds import FAULT, FILE, LINE
from inlade.model.guards import Guard

_DELIMITERS = {".csv": ",", ".tsv": "\t"}


@dataclass(kw_only=True, eq=False)
class Export:
    name: str
    feed: FeedSource
    file: Path
    export_hooks: Hooks
    guards_off: Collection[Guard]
    accepted: Collection[str]

    def __post_init__(self) -> None:
        self.tally = Tally(self.name, str(self.file))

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
            load = replace(load, stored=exported_rows(self.file), left=0)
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

    def _save(self, rows: StagedVersion, on_rows: Callable[[int], None]) -> None:
        columns, suffix = list(rows.layout.columns), self.file.suffix.lower()
        texts = pa.schema((name, pa.string()) for name in columns)
        schema = texts if suffix in _DELIMITERS else pa.schema(map(rows.schema.field, columns))
        try:
            with atomic_write(self.file) as file, _writer(file, suffix, schema) as writer:
                for batch in rows.batches(columns):
                    cells = batch.select(columns)
                    if suffix in _DELIMITERS:
                        cells = pa.RecordBatch.from_arrays(list(map(as_text, cells.columns)), schema=texts)
                    writer.write_batch(cells)
                    on_rows(len(batch))
        except OSError as error:
            raise StorageError(
                f"Cannot write {self.file}: {error.strerror or error}. The file is as it was."
            ) from error


def require_readable(rows: StagedVersion) -> None:
    """Raise at the first unreadable row, for readers that cannot reject rows."""
    if not rows.layout.columns:
        raise UsageError(f"{rows.name} has no columns.")
    for batch in rows.batches([FILE, LINE, FAULT]):
        for row in batch.filter(batch[FAULT].is_valid())[:1].to_pylist():
            raise FeedError(f"Line {row[LINE]} of {row[FILE]} cannot be read: {row[FAULT]}. Mend it first.")


def _writer(file: IO[bytes], suffix: str, schema: pa.Schema) -> pq.ParquetWriter | pyarrow.csv.CSVWriter:
    if suffix == ".parquet":
        return pq.ParquetWriter(file, schema)
    # Arrow quotes every text and leaves NULL bare, which keeps it apart from ''.
    options = pyarrow.csv.WriteOptions(delimiter=_DELIMITERS[suffix])
    return pyarrow.csv.CSVWriter(file, schema, write_options=options)
