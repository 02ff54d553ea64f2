"""Which of a version's rows are new to an import that has appended the versions before it."""

from collections.abc import Sequence

import pyarrow as pa

from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake, Version
from inlade.loading.merged_rows import last_rows
from inlade.loading.repeats import reaching, unrepeated
from inlade.mapping.workspace import Workspace
from inlade.sources.sql.cursors import later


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
