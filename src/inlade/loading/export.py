"""Writes a feed's rows to a file, as they are."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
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


class Export:
    def __init__(
        self,
        *,
        name: str,
        feed: FeedSource,
        file: Path,
        export_hooks: Hooks,
        guards_off: Collection[Guard],
        accepted: Collection[str],
    ) -> None:
        self.name = name
        self.feed = feed
        self.tally = Tally(name, str(file))
        self._file = file
        self._hooks = export_hooks
        self._guards_off = guards_off
        self._accepted = accepted

    def write(self, run: RunContext) -> None:
        tally = self.tally
        tally.started_at = tally.started_at or datetime.now(UTC)
        hooks.call(self._hooks.before, hooks.context_for(run, tally, None, with_result=False))
        tally.note_extract(self.feed.refresh(run))
        rows = self.feed.whole(run, run.counter(self.name, "reading"))
        tally.counts["read"], tally.news_at = rows.rows, rows.news_at
        require_readable(rows)
        load = NewLoad(tally.table, Mode.REPLACE, failed_extract=failed_extract_of([self.feed]))
        if not rows.rows:
            load = replace(load, stored=exported_rows(self._file), left=0)
        record_trips(tally, find_trips(None, load), self._guards_off, self._accepted)
        enforce(tally)
        if not run.dry_run:
            with tally.timing("writing"):
                self._save(rows, run.counter(self.name, "writing", rows.rows))
        tally.counts["inserted"] = rows.rows
        tally.counts.update(read=len(rows.skipped), skipped=len(rows.skipped))
        tally.warn(*skipped_notes(rows.skipped))
        if not run.dry_run:
            hooks.call(self._hooks.after, hooks.context_for(run, tally, None))

    def _save(self, rows: StagedVersion, on_rows: Callable[[int], None]) -> None:
        def batches() -> Iterator[pa.RecordBatch]:
            for batch in rows.batches(rows.layout.columns):
                yield batch.select(list(rows.layout.columns))
                on_rows(len(batch))

        try:
            with atomic_write(self._file) as file:
                _WRITERS[self._file.suffix.lower()](file, rows, batches())
        except OSError as error:
            raise StorageError(
                f"Cannot write {self._file}: {error.strerror or error}. The file is as it was."
            ) from error


def require_readable(rows: StagedVersion) -> None:
    """Raise at the first unreadable row, for readers that cannot reject rows."""
    if not rows.layout.columns:
        raise UsageError(f"{rows.name} has no columns.")
    for batch in rows.batches([FILE, LINE, FAULT]):
        for row in batch.filter(batch[FAULT].is_valid())[:1].to_pylist():
            raise FeedError(f"Line {row[LINE]} of {row[FILE]} cannot be read: {row[FAULT]}. Mend it first.")


def _parquet(file: IO[bytes], rows: StagedVersion, batches: Iterator[pa.RecordBatch]) -> None:
    schema = pa.schema(map(rows.schema.field, rows.layout.columns))
    with pq.ParquetWriter(file, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _delimited(delimiter: str) -> Callable[[IO[bytes], StagedVersion, Iterator[pa.RecordBatch]], None]:
    def write(file: IO[bytes], rows: StagedVersion, batches: Iterator[pa.RecordBatch]) -> None:
        """Arrow quotes every text and leaves NULL bare, which keeps it apart from ''."""
        schema = pa.schema((name, pa.string()) for name in rows.layout.columns)
        options = pyarrow.csv.WriteOptions(delimiter=delimiter)
        with pyarrow.csv.CSVWriter(file, schema, write_options=options) as writer:
            for batch in batches:
                writer.write_batch(
                    pa.RecordBatch.from_arrays(list(map(as_text, batch.columns)), schema=schema)
                )

    return write


_WRITERS = {".parquet": _parquet, ".csv": _delimited(","), ".tsv": _delimited("\t")}
