"""Merges a feed's old versions into one, without the rows that no import could tell were there.

A merged version has the number of the last one in it. Each row has two marks: `last`, the latest version
that held it, and `first`, the version in which it was new to an append, or 0. So an import whose position
lies within the merged version still gets the rows that came after that.
"""

import shutil
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import reduce
from itertools import takewhile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from inlade.lake.manifests import Manifest, Merged, lineage_of
from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake, Version
from inlade.loading.concatenation import Piece, concatenated
from inlade.loading.incremental.appends import new_rows
from inlade.loading.repeated_rows import DIGESTS, digest_rows, still_listed
from inlade.mapping.casts import as_text
from inlade.mapping.workspace import Workspace, storage_errors
from inlade.model.documents import RECORD
from inlade.model.feeds import ABSENT, CELLS, FAULT, FILE, ROW
from inlade.model.options import DEFAULT_MEMORY, parse_size

_MOST_VERSIONS = 100  # at a time
_FEW_ROWS = 100_000


@dataclass(frozen=True)
class CompactionPolicy:
    """What all of a feed's imports allow compaction to drop. By default, every state of every row is kept."""

    key: tuple[str, ...] = ()  # a row takes the place of an earlier one that is equal in these columns
    prunes: bool = False  # a row that the list of keys lacks is of no use
    keeps_all: bool = False  # an import fills cells from the rows above them, or groups rows: no row may go


def compact(lake: Lake, name: str, limit: datetime, policy: CompactionPolicy, folder: Path) -> list[Version]:
    """Merge some of the versions from before `limit`, and return those. `folder` is for working files."""
    chain = lake.chain(name)
    if policy.keeps_all or not (chosen := _versions_to_merge(lake, chain, limit, policy)):
        return []
    try:
        with storage_errors():
            folder.mkdir(parents=True)
        with closing(Workspace(folder / "spill", parse_size(DEFAULT_MEMORY))) as workspace:
            _merge(lake, chain[: chain.index(chosen[0])], chosen, policy, workspace, Lake(folder))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return chosen


def _versions_to_merge(
    lake: Lake, chain: list[Version], limit: datetime, policy: CompactionPolicy
) -> list[Version]:
    """The version that the next extract continues from is not merged, as that is compared with it."""
    places = (place for place, version in enumerate(chain) if not version.manifest.coverage.is_range)
    current = max(places, default=0)
    old = list(takewhile(lambda version: version.manifest.created_at < limit, chain[:current]))
    # An append that comes from an earlier chain must compare the full version with that.
    if old and lake.chain(old[0].manifest.name, old[0].first_number - 1):
        del old[0]
    for versions in _mergeable_series(old, policy):
        # A large version is written anew only once as many rows have followed it.
        following = sum(version.manifest.rows for version in versions)
        for place, version in enumerate(versions[:-1]):
            following -= version.manifest.rows
            if version.manifest.rows <= max(_FEW_ROWS, following):
                return versions[place : place + _MOST_VERSIONS]
    return []


def _mergeable_series(versions: list[Version], policy: CompactionPolicy) -> list[list[Version]]:
    """Group the versions into series of neighbours that can be merged."""
    series: list[list[Version]] = []
    last_kind = None
    for version in versions:
        layout, coverage = version.manifest.layout, version.manifest.coverage
        kind: object = layout.textual, layout.read_as, layout.is_rejects_file
        if not policy.key and (coverage.files or not layout.is_sparse):
            kind = kind, frozenset(layout.columns)  # an append compares rows by the columns that both have
        has_documents = RECORD in layout.columns  # equal rows may belong to different ones
        # A guard must still see `went_back`, and an append compares the other two with more versions.
        is_compared = coverage.went_back or (not policy.key and (coverage.fell_from or coverage.is_range))
        if has_documents or is_compared:
            kind = None
        elif not layout.columns:
            kind = last_kind
        if kind is None or kind != last_kind:
            series.append([])
        series[-1].append(version)
        last_kind = kind
    return series


def _merge(
    lake: Lake,
    before: list[Version],
    versions: list[Version],
    policy: CompactionPolicy,
    workspace: Workspace,
    scratch: Lake,
) -> None:
    marks = [
        lake.marks_of(version)
        if version.manifest.merged
        else _marks(version, new_rows(lake, workspace, version, [*before, *versions[:place]], scratch))
        for place, version in enumerate(versions)
    ]
    filled = [version for version in versions if version.manifest.rows] or versions[-1:]
    rows = concatenated([Piece(lake.rows_of(version)) for version in filled], None, scratch)
    workspace.load("marks", [pa.concat_tables(marks).append_column(ROW, pa.arange(0, rows.rows))])
    _drop_repeats(workspace, rows)
    last = versions[-1]
    # Unless the full version is merged too, a load would fall back on its row if the latest is rejected.
    if policy.key and versions[0].is_full and set(policy.key) <= set(rows.layout.columns):
        _drop_replaced(workspace, rows, policy.key)
    if policy.prunes and last.manifest.keys and rows.rows:
        _drop_unlisted(workspace, rows, lake.open_keys(last), last.number)
    kept = workspace.arrow(f"select {ROW}, first, last from kept order by {ROW}")
    flags = pc.is_in(pa.arange(0, rows.rows), kept[ROW].combine_chunks())
    merged = concatenated([Piece(rows, flags)], None, scratch)
    lake.merge(last.number, _manifest_of(versions, filled), merged, kept.drop_columns([ROW]))


def _marks(version: Version, is_new: pa.Array | None) -> pa.Table:
    numbers = pa.repeat(pa.scalar(version.number, pa.int64()), version.manifest.rows)
    return pa.table({"first": numbers if is_new is None else pc.if_else(is_new, numbers, 0), "last": numbers})


def _drop_repeats(workspace: Workspace, rows: StagedVersion) -> None:
    """Of equal rows, a keyed import needs those of the latest version, and an append as many as were new.

    So the last ones stay, and take over the marks of those that were new.
    """
    digest_rows(workspace, [rows], [*rows.layout.columns, FILE, FAULT, CELLS, ABSENT])
    workspace.create(
        "kept",
        f"""
        with placed as (
            select *, row_number() over (partition by digest order by {ROW} desc) as place,
                   row_number() over (partition by digest order by first desc) as place_by_first,
                   max(last) over (partition by digest) as latest
            from marks join {DIGESTS} using ({ROW})
        )
        select own.{ROW}, giver.first, own.last
        from placed as own
        join placed as giver on giver.digest = own.digest and giver.place_by_first = own.place
        where own.last = own.latest or giver.first > 0
        """,
    )


def _drop_replaced(workspace: Workspace, rows: StagedVersion, key: Sequence[str]) -> None:
    """Drop the rows that a later row with the same key and the same absent columns replaces.

    Rows without a key are kept.
    """
    digest_rows(workspace, [rows], [*key, FAULT, CELLS, ABSENT])
    workspace.load(
        "keyless", (batch.select([ROW]).filter(_lacks_key(batch, key)) for batch in rows.batches(key))
    )
    workspace.run(f"""
        delete from kept where {ROW} not in (from keyless) and {ROW} in (
            select {ROW} from kept join {DIGESTS} using ({ROW})
            qualify last < max(last) over (partition by digest)
        )
    """)


def _drop_unlisted(workspace: Workspace, rows: StagedVersion, keys: StagedVersion, number: int) -> None:
    if (listed := still_listed(workspace, rows, keys)) is not None:
        workspace.load("unlisted", [pa.table({ROW: pc.indices_nonzero(pc.invert(listed))})])
        workspace.run(f"delete from kept where {ROW} in (from unlisted) and last < {number}")


def _lacks_key(batch: pa.RecordBatch, key: Sequence[str]) -> pa.Array:
    blanks = [pc.equal(pc.utf8_trim_whitespace(as_text(batch[name])), "").fill_null(True) for name in key]
    return reduce(pc.or_, blanks)


def _manifest_of(versions: list[Version], filled: list[Version]) -> Manifest:
    """Build the merged version's manifest, except for the fields that depend on which rows are kept."""
    manifests = [version.manifest for version in versions]
    last, earlier = manifests[-1], [manifest.merged for manifest in manifests if manifest.merged]
    shared = [
        manifest.merged.shared_columns if manifest.merged else manifest.layout.columns
        for manifest in (version.manifest for version in filled)
    ]
    lineages = {lineage_of(manifest.id) for manifest in manifests}.union(*(part.lineages for part in earlier))
    merged = Merged(
        versions[0].first_number,
        tuple(sorted(lineages)),
        datetime.now(UTC),
        tuple(name for name in shared[-1] if all(name in columns for columns in shared)),
        last.merged.last_columns if last.merged else last.layout.columns,
    )
    files = {file: mark for manifest in manifests for file, mark in manifest.coverage.files.items()}
    return replace(
        last,
        origin=tuple(dict.fromkeys(file for manifest in manifests for file in manifest.origin)),
        coverage=replace(last.coverage, is_full=versions[0].is_full, files=files),
        keys=None,
        repeats_to=None,
        skipped=tuple({row.cells: row for manifest in manifests for row in manifest.skipped}.values()),
        merged=merged,
    )
