"""Which rows of a staged or compacted version are new to an import that appends."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake, Version
from inlade.loading.concatenation import Piece, concatenated
from inlade.loading.repeated_rows import reaching, unrepeated
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import FILE
from inlade.sources.sql.cursors import later


def unapplied_rows(lake: Lake, version: Version, appends: bool, scratch: Lake) -> Piece:
    """For an append, only those that were new."""
    marks = lake.marks_of(version)
    kept = pc.greater(marks["first" if appends else "last"], version.after).combine_chunks()
    rows = _narrowed(lake, version, kept, scratch)
    return Piece(rows, numbers=marks["last"].combine_chunks().filter(kept))


def last_rows(lake: Lake, version: Version, scratch: Lake) -> StagedVersion:
    """Those of the last version in it, or all of a version that is not merged."""
    if not (merged := version.manifest.merged):
        return lake.rows_of(version)
    is_last = pc.equal(lake.marks_of(version)["last"], version.number).combine_chunks()
    return _with_columns(_narrowed(lake, version, is_last, scratch), merged.last_columns)


def as_guards_see(version: Version, rows: StagedVersion) -> tuple[StagedVersion, tuple[str, ...]]:
    """A merged version's unapplied rows, and their origin. A column that came late is not among its own."""
    manifest = version.manifest
    assert manifest.merged is not None
    if not manifest.coverage.files:
        return _with_columns(rows, manifest.merged.shared_columns), manifest.origin
    files = (file for batch in rows.batches([FILE]) for file in batch[FILE].unique().to_pylist())
    return rows, tuple(dict.fromkeys(files)) if version.after else manifest.origin


def _narrowed(lake: Lake, version: Version, kept: pa.Array, scratch: Lake) -> StagedVersion:
    return concatenated([Piece(lake.rows_of(version), kept)], None, scratch)


def _with_columns(rows: StagedVersion, columns: tuple[str, ...]) -> StagedVersion:
    own = tuple(name for name in rows.layout.columns if name in columns)
    return replace(rows, layout=replace(rows.layout, columns=own))


def new_rows(
    lake: Lake, workspace: Workspace, version: Version, chain: Sequence[Version], scratch: Lake
) -> pa.Array | None:
    """A flag for each row, or None if all are new."""
    earlier = _overlapping(lake, version, chain, scratch) if chain and version.manifest.rows else []
    # Rows are compared by the columns that all have, and an empty version may have none.
    earlier = [rows for rows in earlier if rows.rows]
    return unrepeated(workspace, lake.rows_of(version), earlier) if earlier else None


def _overlapping(
    lake: Lake, version: Version, chain: Sequence[Version], scratch: Lake
) -> list[StagedVersion]:
    """Those of the versions before this one that may hold some of its rows."""
    own, previous = version.manifest.coverage, chain[-1].manifest.coverage
    if own.files:
        files = set(version.manifest.origin)
        return [lake.rows_of(earlier) for earlier in chain if not files.isdisjoint(earlier.manifest.origin)]
    is_covered = own.since is not None and own.since == later(own.since, previous.since)
    if is_covered and not (own.has_late_rows or own.is_range or previous.is_range):
        return [last_rows(lake, chain[-1], scratch)]
    return list(map(lake.rows_of, reaching(chain, own.since)))
