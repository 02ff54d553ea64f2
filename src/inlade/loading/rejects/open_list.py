"""Stores an incremental import's open rejects in the lake: the rows as sent, and a note on each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import accumulate, tee
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from inlade.formats.batches import COLUMN, REASON
from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake, Version
from inlade.loading.concatenation import Piece, concatenated
from inlade.loading.state_versions import StateStore, VersionName, feed_of
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import FILE, ORIGIN_COLUMNS, ROW, Feed


class RejectState(StrEnum):
    OPEN = "open"
    WAITING = "waiting"  # open, and tried again in each run, as its parent may yet arrive
    SETTLED = "settled"  # kept only so that it is known if the source gives the same row again


_NOTES = pa.schema(
    {
        "id": pa.string(),  # the run that rejected it, and its number there: 41-3
        "state": pa.string(),
        "label": pa.string(),
        "reason": pa.string(),
        "keys": pa.list_(pa.string()),  # a later row with one of these takes its place
        "newer": pa.string(),
        "digest": pa.string(),
        "spellings": pa.string(),  # how its feed wrote dates and numbers, as JSON
        ROW: pa.int64(),
    }
)
IS_OPEN = f"state <> '{RejectState.SETTLED}'"
NOTE_ID, NOTE_STATE = "_inlade_id", "_inlade_state"


def run_of(reject_id: str) -> int:
    return int(reject_id.partition("-")[0])


@dataclass(frozen=True)
class RejectList:
    """The stored list. Row N of `notes` describes row N of `rows`. The rows of a document share one id."""

    rows: StagedVersion
    notes: StagedVersion | None

    @classmethod
    def of(cls, lake: Lake, version: Version) -> Self:
        return cls(lake.rows_of(version), lake.open_keys(version) if version.manifest.keys else None)

    @classmethod
    def named(cls, lake: Lake, name: VersionName | None) -> Self | None:
        version = name.find(lake) if name else None
        return cls.of(lake, version) if version else None

    def awaiting_parent(self) -> Piece:
        flags = [pc.equal(notes["state"], RejectState.WAITING.value) for notes in self.all_notes()]
        return Piece(self.rows, pa.concat_arrays(flags))

    def all_notes(self) -> Iterator[pa.RecordBatch]:
        if self.notes:
            yield from self.notes.batches(_NOTES.names)
            return
        # A version that a position of format 1 names has no notes, and only rows that wait.
        note = {"state": RejectState.WAITING.value, "reason": "it lacks a parent", "keys": []}
        for batch in self.rows.batches([]):
            notes = [note | {"id": f"0-{row + 1}", ROW: row} for row in batch[ROW].to_pylist()]
            yield pa.RecordBatch.from_pylist(notes, _NOTES)

    def open_notes(self) -> Iterator[pa.RecordBatch]:
        return (
            notes.filter(pc.not_equal(notes["state"], RejectState.SETTLED.value))
            for notes in self.all_notes()
        )

    def open_ids(self) -> list[str]:
        ids = (reject_id for notes in self.open_notes() for reject_id in notes["id"].to_pylist())
        return list(dict.fromkeys(ids))

    def waiting_starts(self, kept: pa.Array) -> tuple[int, ...]:
        """Return the places among the `kept` rows at which a reject starts, and all before it have ended."""
        ids = pa.concat_arrays([notes["id"] for notes in self.all_notes()]).filter(kept).to_pylist()
        ends = {reject_id: place for place, reject_id in enumerate(ids)}
        furthest = accumulate((ends[reject_id] for reject_id in ids), max)
        return tuple(place + 1 for place, end in enumerate(furthest) if end == place)

    def open_rows(self) -> Iterator[pa.RecordBatch]:
        """Yield the open rows as they were sent, each with its NOTE_ID, NOTE_STATE, COLUMN and REASON."""
        notes, again = tee(self.open_notes())
        for note_batch, rows in zip(notes, self.rows.take(batch[ROW] for batch in again), strict=True):
            for name, note in {NOTE_ID: "id", NOTE_STATE: "state", COLUMN: "label", REASON: "reason"}.items():
                rows = rows.append_column(name, note_batch[note])
            yield rows


def load_notes(workspace: Workspace, name: str, rejects: RejectList | None) -> None:
    workspace.load(name, rejects.all_notes() if rejects else [_NOTES.empty_table()])


def rows_selected_by(workspace: Workspace, rows: StagedVersion, numbers: str) -> Iterator[pa.RecordBatch]:
    """Yield the rows whose ROW the query `numbers` selects, in order."""
    batches = workspace.batches(f"select distinct {ROW} from ({numbers}) order by {ROW}")
    return rows.take(batch[0].combine_chunks() for batch in batches)


def save_list(
    workspace: Workspace, store: StateStore, notes: str, sources: Sequence[StagedVersion | None]
) -> tuple[VersionName | None, int]:
    """Save a new list, and return its name and the number of open rejects in it.

    The table `notes` has each row's `source`, which is an index into `sources`, and its ROW there.
    """
    scratch, pieces = Lake(store.run.scratch / "rejects"), []
    for number, source in enumerate(sources):
        if source and workspace.count(f"{notes} where source = {number}"):
            rows = _as_feed(workspace, source, f"select {ROW} from {notes} where source = {number}")
            pieces.append(scratch.stage("rejects", rows))
    if not pieces:
        return None, 0
    # A folder may get a Parquet file after a CSV file, which an old reject must not stop.
    textual = pieces[-1].layout.textual
    alike = [Piece(replace(rows, layout=replace(rows.layout, textual=textual))) for rows in pieces]
    united = concatenated(alike, None, scratch)
    saved = store.save(
        "waiting",
        _as_feed(workspace, united, f"from range({united.rows}) as numbers ({ROW})"),
        feed_of(workspace, f"select {', '.join(_NOTES.names[:-1])} from {notes} order by source, {ROW}"),
    )
    return saved, workspace.value(f"select count(distinct id) from {notes} where {IS_OPEN}")


def reverted_list(
    store: StateStore, current: VersionName | None, before: VersionName | None, after: VersionName | None
) -> tuple[VersionName | None, int] | None:
    """Save the list as it is after undoing a run that others have followed. None if a list is lost."""
    lists = {}
    with store.run.workspace() as workspace:
        for name, version in {"earlier": before, "later": after, "latest": current}.items():
            lists[name] = RejectList.named(store.lake, version)
            if version and not lists[name]:
                return None
            load_notes(workspace, name, lists[name])
        # A reopened reject is not retried, as a later run may have loaded its key.
        workspace.create(
            "reverted",
            f"""
            with reopened as (
                from earlier where {IS_OPEN} and id not in (select id from later where {IS_OPEN})
            )
            select * replace ('{RejectState.OPEN}' as state), 0 as source from reopened
            union all
            select *, 1 from latest
            where id not in (select id from reopened)
              and id not in (select id from later except select id from earlier)
            """,
        )
        sources = [rejects.rows if rejects else None for rejects in (lists["earlier"], lists["latest"])]
        return save_list(workspace, store, "reverted", sources)


def _as_feed(workspace: Workspace, rows: StagedVersion, numbers: str) -> Feed:
    names = [*rows.layout.columns, *ORIGIN_COLUMNS]
    schema = pa.schema(map(rows.schema.field, names))
    files = {
        file
        for batch in rows_selected_by(workspace, rows, numbers)
        for file in batch[FILE].unique().to_pylist()
    }
    batches = (
        pa.RecordBatch.from_arrays(batch.select(names).columns, schema=schema)
        for batch in rows_selected_by(workspace, rows, numbers)
    )
    # Facts about the rows' first delivery, such as that it may not prune, must not pass to the next one.
    layout = replace(rows.layout, is_rejects_file=False, mixes_rejects=False, next_page=None)
    return Feed(tuple(sorted(files)), layout, batches, lambda: workspace.count(f"({numbers})"))
