"""What a load makes of the findings in the versions of a feed that has a cursor."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake, Version
from inlade.loading.concatenating import Piece, concatenated
from inlade.sources.sql.cursor_ranks import within


def without_repeats(lake: Lake, version: Version, scratch: Lake) -> StagedVersion:
    """The look-back's unchanged rows would undo edits in the table, and be rejected a second time."""
    rows, column, last = lake.rows_of(version), version.manifest.coverage.column, version.manifest.repeats_to
    if column is None or last is None:
        return rows
    repeats = pa.concat_arrays([within(batch[column], None, last, False) for batch in rows.batches([column])])
    return concatenated([Piece(rows, pc.invert(repeats))], None, scratch)


def went_back(versions: Sequence[Version]) -> str | None:
    return next(filter(None, (version.manifest.coverage.went_back for version in versions)), None)


def cursor_notes(applied: Version | None, versions: Sequence[Version], appends: bool) -> list[str]:
    """`applied` is the version that these go on from. A stamp in the future is told of once."""
    coverages = [version.manifest.coverage for version in versions]
    notes = [
        f"The source was read in full, as {coverage.reread}."
        for coverage in coverages
        if coverage.reread and applied and not appends
    ]
    known = applied.manifest.coverage.ignored if applied else None
    if coverages and (newest := coverages[-1]).ignored not in (None, known):
        notes.append(
            f"`{newest.column}` is in the future in some rows, up to {newest.ignored}. They are loaded, but "
            "the watermark ignores them, so that later rows are not missed."
        )
    return notes
