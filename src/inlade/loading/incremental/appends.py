"""Finds the rows of a staged or compacted version that are new to an import that appends."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake, Version
from inlade.loading.concatenation import Piece, concatenated
from inlade.loading.repeated_rows import unrepeated, versions_since
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import FILE
from inlade.sources.sql.cursors import later_watermark

Filling = Callable[[StagedVersion], StagedVersion]  # applies an import's `fill_down`, if any
Unrepeated = Callable[[Workspace, StagedVersion, Sequence[StagedVersion]], pa.Array]


def unapplied_rows(lake: Lake, version: Version, appends: bool, scratch: Lake) -> Piece:
    """Return a merged version's rows that an import has yet to apply. An append gets only new ones."""
    marks = lake.marks_of(version)
    kept = pc.greater(marks["first" if appends else "last"], version.after).combine_chunks()
    rows = _narrowed(lake, version, kept, scratch)
    return Piece(rows, numbers=marks["last"].combine_chunks().filter(kept))


def _last_rows(lake: Lake, version: Version, scratch: Lake) -> StagedVersion:
    """Return the rows of the last version within a merged one, or all rows of an unmerged one."""
    if not (merged := version.manifest.merged):
        return lake.rows_of(version)
    is_last = pc.equal(lake.marks_of(version)["last"], version.number).combine_chunks()
    return _with_columns(_narrowed(lake, version, is_last, scratch), merged.last_columns)


def rows_for_guards(version: Version, rows: StagedVersion) -> tuple[StagedVersion, tuple[str, ...]]:
    """Return a merged version's unapplied rows and their origin, without the columns that came late."""
    manifest = version.manifest
    assert manifest.merged is not None
    if not manifest.coverage.files:
        return _with_columns(rows, manifest.merged.shared_columns), manifest.origin
    files = (file for batch in rows.batches([FILE]) for file in batch[FILE].unique().to_pylist())
    return rows, tuple(dict.fromkeys(files)) if version.after else manifest.origin


def _narrowed(lake: Lake, version: Version, kept: pa.Array, scratch: Lake) -> StagedVersion:
    return concatenated([Piece(lake.rows_of(version), kept)], None, scratch)


def _with_columns(rows: StagedVersion, columns: tuple[str, ...]) -> StagedVersion:
    kept = tuple(name for name in rows.layout.columns if name in columns)
    return replace(rows, layout=replace(rows.layout, columns=kept))


def new_rows(
    lake: Lake,
    workspace: Workspace,
    version: Version,
    chain: Sequence[Version],
    scratch: Lake,
    filled: Filling = lambda rows: rows,
    unseen: Unrepeated = unrepeated,
) -> pa.Array | None:
    """Return a flag for each row that no version of `chain` has, or None if all rows are new."""
    earlier = _overlapping(lake, version, chain, scratch) if chain and version.manifest.rows else []
    # Rows are compared by the columns that all have, and an empty version may have none.
    earlier = [filled(rows) for rows in earlier if rows.rows]
    return unseen(workspace, filled(lake.rows_of(version)), earlier) if earlier else None


def _overlapping(
    lake: Lake, version: Version, chain: Sequence[Version], scratch: Lake
) -> list[StagedVersion]:
    """Return the earlier versions that may hold some of this version's rows."""
    coverage, previous = version.manifest.coverage, chain[-1].manifest.coverage
    if coverage.files:
        files = set(version.manifest.origin)
        return [lake.rows_of(earlier) for earlier in chain if not files.isdisjoint(earlier.manifest.origin)]
    is_covered = coverage.since is not None and coverage.since == later_watermark(
        coverage.since, previous.since
    )
    if is_covered and not (coverage.has_late_rows or coverage.is_range or previous.is_range):
        return [_last_rows(lake, chain[-1], scratch)]
    return list(map(lake.rows_of, versions_since(chain, coverage.since)))
