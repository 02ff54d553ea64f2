"""Compares the rows that an extract has read again with what earlier extracts read."""

import filecmp
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.compute as pc

from inlade.ingest.watermarks import LOOKBACK_ROWS
from inlade.lake.staged import StagedVersion
from inlade.loading.repeated_rows import cell_texts, digest_sql
from inlade.mapping.workspace import Workspace
from inlade.model import arrays
from inlade.model.feeds import ROW
from inlade.sources.sql.cursor_ranks import rank, ranks, within
from inlade.sources.sql.cursors import highest, parse_timestamp

_MEMORY_LIMIT = 10**9


@dataclass(frozen=True)
class Window:
    """The cursor values that both extracts have read."""

    column: str
    since: str | None  # None for all
    watermark: str  # of the earlier extract
    top: str  # the highest watermark so far, which is above `watermark` if the source has gone back
    loaded_from: str  # the watermark less a stated look-back; rows from here on are loaded in any case


@dataclass(frozen=True)
class Overlap:
    has_news: bool = True
    has_late_rows: bool = True  # there are new rows at or below the window's top
    repeats_to: str | None = None  # no row up to this value is new
    intact: int = 0  # rows that are as they were
    lost: int = 0  # rows that have gone from above all the intact ones
    changed: int = 0  # rows that hold other values under their old cursor value
    first_changed: str | None = None
    is_newest_replaced: bool = False  # as by a delete and an insert, where the highest id is used again
    newest_lost: int | None = None  # the ROW of a row at the watermark, if no row there is intact


def overlap_of(rows: StagedVersion, is_full: bool, known: Sequence[StagedVersion], window: Window) -> Overlap:
    """Compare `rows` with the `known` versions, of which the first is the one that `rows` follows."""
    last = known[0]
    known = [version for version in known if version is last or window.column in version.layout.columns]
    if window.column not in last.layout.columns or not any(version.rows for version in known):
        return Overlap(has_news=bool(rows.rows))
    if len(known) == 1 and filecmp.cmp(rows.path, last.path, shallow=False):
        return Overlap(False, False, None if is_full else _repeats_to(rows, window, None), intact=rows.rows)
    with (
        TemporaryDirectory(dir=rows.path.parent) as folder,
        closing(Workspace(Path(folder, "spill"), _MEMORY_LIMIT, is_small=True)) as workspace,
    ):
        beyond = _create_digests(workspace, rows, is_full, known, window)
        bounds = (window.since, window.watermark, window.top)
        [findings] = workspace.run(_FINDINGS, [bound and rank(bound).as_py() for bound in bounds])
    fresh, late, first_new, intact, lost, changed, first_changed, replaced, newest_lost = findings
    # A row may be written twice within one tick of its cursor, which is why the watermark is read again.
    replaced *= parse_timestamp(window.watermark) is None
    is_alike = not is_full and set(rows.layout.columns) == set(last.layout.columns)
    return Overlap(
        has_news=bool(fresh or beyond),
        has_late_rows=bool(late),
        repeats_to=_repeats_to(rows, window, first_new) if is_alike else None,
        intact=intact,
        lost=lost,
        changed=changed + replaced if changed or replaced > 1 else 0,
        first_changed=first_changed or window.watermark,
        is_newest_replaced=bool(replaced),
        newest_lost=newest_lost,
    )


def _create_digests(
    workspace: Workspace, rows: StagedVersion, is_full: bool, known: Sequence[StagedVersion], window: Window
) -> int:
    """Fill the table `seen` with row digests. Return how many rows lie above all known ones."""
    column = window.column
    columns = [name for name in rows.layout.columns if all(name in old.layout.columns for old in known)]
    cells = {name: f"cell_{place}" for place, name in enumerate(columns)}
    # Many rows may share a time, so the key tells them apart. A number identifies its row alone: other
    # values under the same number show that the source has gone back.
    key = (
        [cells[name] for name in rows.layout.key if name in cells]
        if parse_timestamp(window.watermark)
        else []
    )
    select = f"""
        select version, {ROW}, rank, {cells[column]} as value, {digest_sql(cells.values())} as digest,
               hash({", ".join([cells[column], *key])}) as identity
        from batch
    """
    # A source may give more than it was asked for, and whether that is new must be known too.
    gave_more = not is_full and any(
        within(batch[column], window.since, None, True).false_count
        for batch in (rows.batches([column]) if window.since else ())
    )
    least, most, beyond = None if gave_more else window.since, _highest_rank(known, window), 0

    def compared(number: int, version: StagedVersion) -> Iterator[pa.Table]:
        nonlocal beyond
        for index, cursors in enumerate(version.batches([column])):
            row_ranks = ranks(cursors[column], window.watermark)
            wanted = pc.less_equal(row_ranks, most)
            beyond += wanted.false_count
            wanted = pc.and_(wanted, pc.greater_equal(row_ranks, rank(least))) if least else wanted
            wanted = pc.or_kleene(wanted, row_ranks.is_null())
            for batch in version.batches(columns, [index]) if wanted.true_count or not index else ():
                batch = batch.filter(wanted)
                numbers = pa.repeat(arrays.integer(number), len(batch))
                texts = [cell_texts(batch[name]) for name in columns]
                names = ["version", ROW, "rank", *cells.values()]
                yield pa.table([numbers, batch[ROW], row_ranks.filter(wanted), *texts], names)

    statement = "create or replace table seen as"
    for number, version in enumerate([rows, *known]):
        for gathered in workspace.gathered(compared(number, version)):
            workspace.using(gathered, f"{statement} {select}")
            statement = "insert into seen"
    return beyond


def _repeats_to(rows: StagedVersion, window: Window, first_new: str | None) -> str | None:
    """Return the highest cursor value up to which no row need be loaded again."""
    bound, tied = window.loaded_from, 0
    if first_new is not None and rank(first_new).as_py() < rank(bound).as_py():
        bound = first_new

    def below() -> Iterator[pa.Array]:
        nonlocal tied
        for batch in rows.batches([window.column]):
            row_ranks = ranks(batch[window.column], window.watermark)
            tied += pc.equal(row_ranks, rank(window.watermark)).true_count
            yield batch[window.column].filter(pc.less(row_ranks, rank(bound)))

    highest_below = highest(below())
    is_bulk_write = tied > LOOKBACK_ROWS and bound == window.watermark and first_new is None
    return window.watermark if is_bulk_write else highest_below


def _highest_rank(versions: Sequence[StagedVersion], window: Window) -> pa.Scalar:
    """Return the highest known rank. Rows above it are new, so they need no digest."""
    values = (batch[window.column] for version in versions for batch in version.batches([window.column]))
    tops = [rank(window.top), *(pc.max(ranks(cursors, window.watermark)) for cursors in values)]
    return max((top for top in tops if top.is_valid), key=lambda top: top.as_py())


# Version 0 is the new one, and version 1 the one before it. Equal rows are counted together.
# The parameters are the ranks of the window's `since`, `watermark` and `top`.
_FINDINGS = f"""
    with copies as (
        select version, digest, count(*) as copies, any_value(rank) as rank, any_value(value) as value,
               any_value(identity) as identity, any_value({ROW}) as place
        from seen group by version, digest
    ),
    contents as materialized (
        select any_value(rank) as rank, any_value(value) as value, any_value(identity) as identity,
               coalesce(max(copies) filter (version = 0), 0) as now,
               coalesce(max(copies) filter (version = 1), 0) as last,
               coalesce(max(copies) filter (version > 0), 0) as ever,
               max(place) filter (version = 1) as place,
               coalesce(any_value(rank) >= $1, $1 is null) and any_value(rank) <= $3 as is_watched
        from copies group by digest
    ),
    changed as (
        select rank, value, now - ever as copies from contents
        where is_watched and now > ever and identity in (select identity from contents where ever > now)
    ),
    marks as (
        select max(rank) as last_intact from contents where is_watched and now > 0 and ever > 0
    )
    select count(*) filter (now > last),
           count(*) filter (now > last and rank <= $3),
           min_by(value, rank) filter (now > last and rank <= $2),
           count(*) filter (is_watched and now > 0 and ever > 0),
           count(*) filter (is_watched and ever > now and coalesce(rank >= last_intact, true)),
           (select coalesce(sum(copies), 0) from changed where rank <> $2),
           (select min_by(value, rank) from changed),
           (select coalesce(sum(copies), 0) from changed where rank = $2),
           max(place) filter (rank = $2 and now = 0 and coalesce(last_intact < $2, true))
    from contents, marks
"""
