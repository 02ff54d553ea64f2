"""Holding the rows that an extract has read again against what earlier extracts read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from inlade.formats import arrays
from inlade.ingest.watermarks import LOOKBACK_ROWS
from inlade.lake.staged import StagedVersion
from inlade.loading.repeats import cell_texts, digest_sql
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import ROW
from inlade.sources.sql.cursor_ranks import rank, ranks, within
from inlade.sources.sql.cursor_values import moment


@dataclass(frozen=True)
class Window:
    """The cursor values that both extracts have read."""

    column: str
    since: str | None  # None for all
    watermark: str  # of the earlier extract
    top: str  # the same, or a higher one that the source has fallen from
    loaded_from: str  # the watermark less a stated look-back; rows from here on are loaded in any case


@dataclass(frozen=True)
class Overlap:
    has_news: bool = True
    has_late_rows: bool = True  # new ones, up to the window's top
    repeats_to: str | None = None  # no row up to this value is new
    intact: int = 0  # rows that are as they were
    lost: int = 0  # rows that have gone from above all the intact ones
    changed: int = 0  # rows that hold other values under their old cursor value
    first_changed: str | None = None
    is_newest_replaced: bool = False  # as by a delete and an insert, where the highest id is used again
    newest_lost: int | None = None  # the ROW of one at the watermark, if none there is as it was


def overlap_of(
    workspace: Workspace, rows: StagedVersion, is_full: bool, known: Sequence[StagedVersion], window: Window
) -> Overlap:
    """`known` starts with the version that `rows` follows."""
    last, column = known[0], window.column
    if not last.rows and len(known) == 1:
        return Overlap(has_news=bool(rows.rows))
    known = [version for version in known if column in version.layout.columns]
    if not known or column not in rows.layout.columns:
        return Overlap(has_news=bool(rows.rows))
    columns = [name for name in rows.layout.columns if all(name in own.layout.columns for own in known)]
    is_time = moment(window.watermark) is not None
    # Many rows may share a time. A number that is used again is a sign, whatever key its row has.
    identity = [column, *(name for name in rows.layout.key if is_time and name in columns)]
    cells = {name: f"cell_{place}" for place, name in enumerate(columns)}
    select = f"""
        select version, {ROW}, rank, {cells[column]} as value, {digest_sql(cells.values())} as digest,
               {digest_sql(cells[name] for name in identity)} as identity
        from batch
    """
    # A source may give more than it was asked for, and whether that is new must be known too.
    gave_more = not is_full and not all(
        pc.all(within(batch[column], window.since, None, True), min_count=0).as_py()
        for batch in (rows.batches([column]) if window.since else ())
    )
    least = None if gave_more else window.since
    most = _highest_rank(known, window)
    beyond = 0

    def compared(number: int, version: StagedVersion) -> Iterator[pa.Table]:
        nonlocal beyond
        for index, values in enumerate(batch[column] for batch in version.batches([column])):
            own = ranks(values, window.watermark)
            wanted = pc.less_equal(own, most)
            beyond += wanted.false_count
            wanted = pc.and_(wanted, pc.greater_equal(own, rank(least))) if least else wanted
            wanted = pc.or_kleene(wanted, own.is_null())
            for batch in version.batches(columns, [index]) if wanted.true_count or not index else ():
                batch = batch.filter(wanted)
                numbers = pa.repeat(arrays.integers([number])[0], len(batch))
                texts = [cell_texts(batch[name]) for name in columns]
                yield pa.table(
                    [numbers, batch[ROW], own.filter(wanted), *texts],
                    ["version", ROW, "rank", *cells.values()],
                )

    statement = "create or replace table seen as"
    for number, version in enumerate([rows, *known]):
        for gathered in workspace.gathered(compared(number, version)):
            workspace.using(gathered, f"{statement} {select}")
            statement = "insert into seen"
    bounds = (window.since, window.watermark, window.top, window.loaded_from)
    [found] = workspace.run(_FINDINGS, [bound and rank(bound).as_py() for bound in bounds])
    fresh, late, repeats_to, intact, lost, changed, first_changed, replaced, newest_lost = found
    # Rows of one time may be written twice within it. That is why the watermark's rows are read again.
    replaced *= not is_time
    return Overlap(
        has_news=bool(fresh or beyond),
        has_late_rows=bool(late),
        repeats_to=repeats_to if set(rows.layout.columns) == set(last.layout.columns) else None,
        intact=intact,
        lost=lost,
        changed=changed + replaced if changed or replaced > 1 else 0,
        first_changed=first_changed or window.watermark,
        is_newest_replaced=bool(replaced),
        newest_lost=newest_lost,
    )


def _highest_rank(versions: Sequence[StagedVersion], window: Window) -> pa.Scalar:
    """Rows above it are new, so they need no digest."""
    values = (batch[window.column] for version in versions for batch in version.batches([window.column]))
    tops = [rank(window.top), *(pc.max(ranks(own, window.watermark)) for own in values)]
    return max((top for top in tops if top.is_valid), key=lambda top: top.as_py())


# Version 0 is the new one, and version 1 the one before it. Equal rows are counted together.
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
        select min(rank) filter (now > last) as first_new,
               max(rank) filter (is_watched and now > 0 and ever > 0) as last_intact,
               sum(now) filter (rank = $2) > {LOOKBACK_ROWS} and $4 = $2 as is_crowded
        from contents
    )
    select count(*) filter (now > last),
           count(*) filter (now > last and rank <= $3),
           max_by(value, rank) filter (
               now > 0 and coalesce(rank < first_new, true) and (rank < $4 or is_crowded and rank = $2)),
           count(*) filter (is_watched and now > 0 and ever > 0),
           count(*) filter (is_watched and ever > now and coalesce(rank >= last_intact, true)),
           (select coalesce(sum(copies), 0) from changed where rank <> $2),
           (select min_by(value, rank) from changed),
           (select coalesce(sum(copies), 0) from changed where rank = $2),
           max(place) filter (rank = $2 and now = 0 and coalesce(last_intact < $2, true))
    from contents, marks
"""
