"""Telling of an import's rejects: the commonest reasons, and the file that holds every one."""

from collections.abc import Iterator, Sequence
from itertools import tee
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from inlade.formats.batches import COLUMN, REASON, feed_batch
from inlade.formats.rejects import write_rejects
from inlade.formats.total_labels import is_totals_label
from inlade.lake.staged import StagedVersion
from inlade.mapping.inputs import LIVE
from inlade.mapping.mapped import MAPPED
from inlade.mapping.names import listed
from inlade.mapping.rejects import Rejects
from inlade.mapping.workspace import Workspace
from inlade.messages import advice
from inlade.model.feeds import FILE, LINE, ROW, SENT_AS, Layout, SkippedRow
from inlade.model.hooks import RejectedRow
from inlade.model.results import RejectReason

MOST_REASONS = 10


def commonest_reasons(rejects: Rejects, rows: StagedVersion) -> tuple[RejectReason, ...]:
    commonest = rejects.commonest(MOST_REASONS)
    [examples] = rows.take([pa.array(sorted(row for *_, row, _ in commonest), pa.int64())])
    origins = {each[ROW]: (each[FILE], each[LINE]) for each in examples.select([ROW, FILE, LINE]).to_pylist()}
    return tuple(
        RejectReason(label, reason, count, *origins[row], value)
        for label, reason, count, row, value in commonest
    )


def rejected_rows(rejects: Rejects, rows: StagedVersion) -> Iterator[pa.RecordBatch]:
    """The rows as they were sent, each with its column and reason."""
    reasons, again = tee(rejects.in_order())
    for why, sent in zip(reasons, rows.take(batch[ROW] for batch in again), strict=True):
        yield _explained(sent, why)


def as_first_sent(rejects: Rejects, rows: StagedVersion) -> Iterator[pa.RecordBatch]:
    """As `rejected_rows`, but those of a rejects file keep the file and line that they had there."""
    for batch in rejected_rows(rejects, rows):
        if SENT_AS in batch.column_names:
            origins = pc.extract_regex(batch[SENT_AS], r"(?s)^(?P<file>.*):(?P<line>\d{1,18})$")
            for name, first in zip((FILE, LINE), origins.flatten(), strict=True):
                first = pc.coalesce(first, batch[name].cast(pa.string()))
                batch = batch.set_column(batch.column_names.index(name), name, first)
        yield batch


def each_reject(rejects: Rejects, rows: StagedVersion) -> Iterator[RejectedRow]:
    for batch in rejected_rows(rejects, rows):
        for row in batch.to_pylist():
            cells = {name: row[name] for name in rows.layout.columns}
            yield RejectedRow(row[FILE], row[LINE], row[COLUMN], row[REASON], cells)


def skipped_notes(rows: Sequence[SkippedRow]) -> list[str]:
    notes = []
    if totals := [f"{row.file}:{row.line}" for row in rows if row.kind == "totals"]:
        notes.append(
            f"Skipped as totals: {listed(totals, 5)}. " + advice("{keep_totals} reads such rows as records.")
        )
    if headings := [f"{row.file}:{row.line}" for row in rows if row.kind == "heading"]:
        notes.append(f"Skipped as a heading merged across the table: {listed(headings, 5)}.")
    return notes


def suspected_totals(workspace: Workspace, rows: StagedVersion) -> list[str]:
    """A warning if the last line has a word for total but not the sums of the rows above, and so loads."""
    if not rows.layout.textual or rows.rows < 2:
        return []
    [last] = next(rows.take([pa.array([rows.rows - 1], pa.int64())])).to_pylist()
    label = next(filter(None, ((last[name] or "").strip() for name in rows.layout.columns)), "")
    if not is_totals_label(label) or not workspace.count(f"{MAPPED} where {LIVE} and {ROW} = {last[ROW]}"):
        return []
    return [
        f"Line {last[LINE]} starts with {label!r}, and was read as a record. If it holds totals, remove it, "
        "or leave it out with `where` in a project file."
    ]


def file_starts(rows: StagedVersion, origin: tuple[str, ...]) -> tuple[tuple[int, str], ...]:
    """Each file of a feed, with its first row."""
    if len(origin) == 1 and not rows.layout.is_rejects_file:
        return ((0, origin[0]),)
    starts: list[tuple[int, str]] = []
    for batch in rows.batches([FILE]):
        runs = pc.run_end_encode(batch[FILE].cast(pa.string()))
        for start, name in zip([0, *runs.run_ends.to_pylist()], runs.values.to_pylist(), strict=False):
            if not starts or starts[-1][1] != name:
                starts.append((batch[ROW][start].as_py(), name))
    return tuple(starts)


def save_left_rows(path: Path, left: Rejects) -> None:
    """List stored rows that were left as they are, each by its key."""

    def batches() -> Iterator[pa.RecordBatch]:
        for found in left.in_order(value_in_reason=False):
            lines = pa.nulls(len(found), pa.int64())
            batch = feed_batch(["key"], [found["value"].combine_chunks()], "", lines)
            yield _explained(batch, found)

    write_rejects(path, Layout(("key",), ("key",), textual=True), batches())


def _explained(rows: pa.RecordBatch, reasons: pa.Table) -> pa.RecordBatch:
    labelled = rows.append_column(COLUMN, reasons["label"].combine_chunks())
    return labelled.append_column(REASON, reasons["reason"].combine_chunks())
