"""Finds how far an extract of a cursor feed has got, and where the next one starts."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import UsageError
from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Version
from inlade.mapping.casts import as_text
from inlade.model.sources import Cursor, CursorRange
from inlade.sources.sql.cursor_ranks import rank, ranks, within
from inlade.sources.sql.cursors import (
    Timestamp,
    format_like,
    highest,
    later_watermark,
    parse_number,
    parse_timestamp,
    subtract_lookback,
)
from inlade.sources.sql.selection import find_column

_LOOKBACK_TIME = timedelta(minutes=10)
LOOKBACK_ROWS = 1000  # for numbers and codes, whose unit is unknown

_CLOCK_ERROR = timedelta(minutes=5)
_FURTHEST_WEST, _FURTHEST_EAST = timedelta(hours=-12), timedelta(hours=14)
_AROUND_A_CLOCK_CHANGE = (timedelta(hours=-3), timedelta(), timedelta(hours=3))


def column_in(rows: StagedVersion, name: str) -> str:
    return rows.layout.columns[find_column(name, rows.layout.columns, rows.name)]


def watermark_of(rows: StagedVersion, cursor: Cursor, zone: tzinfo | None) -> tuple[str | None, str | None]:
    """Return the highest value that is not in the future, and the highest that is.

    The columns' names and the look-back are checked here, so that the first extract finds a mistake.
    """
    if not rows.layout.columns:  # a function that yielded nothing
        return None, None
    for name in cursor.keys:
        column_in(rows, name)
    if (top := highest(_values(rows, cursor))) is None:
        return None, None
    subtract_lookback(top, cursor.lookback or 0)
    if time := parse_timestamp(top):
        limit = _clock(time, datetime.now(UTC), zone)[1] + _CLOCK_ERROR
        if time.start > limit:
            most = limit.isoformat(" ")
            past = (cells.filter(within(cells, None, most, False)) for cells in _values(rows, cursor))
            return highest(past), top
    return top, None


def was_ahead(version: Version) -> bool:
    """Whether a version of format 1, which took any value for a watermark, may have hidden later rows."""
    coverage = version.manifest.coverage
    time = None if coverage.read_at else parse_timestamp(coverage.watermark or "")
    return time is not None and time.start > _in_utc(version.manifest.created_at) + _CLOCK_ERROR


def next_start(last: Version, rows: StagedVersion, cursor: Cursor, zone: tzinfo | None) -> str:
    """Return the cursor value from which to read what has been committed since `last` and its `rows`."""
    coverage, watermark = last.manifest.coverage, last.manifest.coverage.watermark
    assert watermark is not None
    if time := parse_timestamp(watermark):
        return _start_in_time(last, time, rows, cursor, zone)
    if cursor.lookback is not None:
        return subtract_lookback(watermark, cursor.lookback)
    edge, lowest = _rows_back(rows, cursor, watermark)
    if start := edge or coverage.since:
        return start
    # The source has few rows, and one that is yet to commit may come before them all.
    if (least := parse_number(lowest)) is None:
        return lowest
    return subtract_lookback(lowest, min(Decimal(LOOKBACK_ROWS), least) if least >= 0 else LOOKBACK_ROWS)


def bounds_of(asked: CursorRange, column: str, watermark: str) -> tuple[str, str | None]:
    """Return the first and last value of a range. A day or a minute stands for all of it."""
    for option, value in (("--since", asked.since), ("--until", asked.until)):
        if value is not None and (_kind(value) != _kind(watermark) or not rank(value).is_valid):
            raise UsageError(
                f"{option} takes {_kind(watermark)}, as the cursor `{column}` holds values such as "
                f"{watermark}. {value!r} is none."
            )
    since, until = asked.since, asked.until
    if first := parse_timestamp(since):
        since = format_like(first.start, watermark)
    if last := parse_timestamp(until or ""):
        until = (last.start + (last.span - timedelta(microseconds=1))).isoformat(" ")
    if until is not None and later_watermark(until, since) != until:
        raise UsageError(f"--until {asked.until} comes before --since {asked.since}. Swap them.")
    return since, until


def _kind(value: str) -> str:
    if parse_timestamp(value):
        return "a date or time"
    return "a code" if parse_number(value) is None else "a number"


def _start_in_time(
    last: Version, time: Timestamp, rows: StagedVersion, cursor: Cursor, zone: tzinfo | None
) -> str:
    """A row that is stamped ahead of the source's clock must not hide those that come after it."""
    coverage, watermark = last.manifest.coverage, str(last.manifest.coverage.watermark)
    read_at = datetime.fromisoformat(coverage.read_at) if coverage.read_at else last.manifest.created_at

    def before(point: datetime) -> str:
        if cursor.lookback is None:
            return format_like(max(point, datetime.min + _LOOKBACK_TIME) - _LOOKBACK_TIME, watermark)
        return subtract_lookback(format_like(point, watermark), cursor.lookback)

    surely_past = before(min(time.start, _clock(time, read_at, zone)[0]))
    if time.zoned or time.is_day or zone:
        return surely_past
    # Half a day of a busy source is too much to read each time. Up to UTC, so many rows may be wrong.
    likely_past = min(time.start, _in_utc(read_at))
    if (start := before(likely_past)) == surely_past:
        return start
    edge = _rows_back(rows, cursor, likely_past.isoformat(" "))[0] or coverage.since
    if (reached := parse_timestamp(edge or "")) is None:
        return surely_past
    further = later_watermark(surely_past, format_like(reached.start, watermark))
    return further if later_watermark(start, further) == start else start


def _clock(time: Timestamp, now: datetime, zone: tzinfo | None) -> tuple[datetime, datetime]:
    """Return the earliest and latest timestamp that a row written at about `now` may rightly have."""
    offsets = [_FURTHEST_WEST, _FURTHEST_EAST]
    if time.zoned:
        offsets = [timedelta()]
    elif zone:
        offsets = [(now + by).astimezone(zone).utcoffset() or timedelta() for by in _AROUND_A_CLOCK_CHANGE]
    return _in_utc(now) + min(offsets), _in_utc(now) + max(offsets)


def _in_utc(time: datetime) -> datetime:
    return time.astimezone(UTC).replace(tzinfo=None)


def _rows_back(rows: StagedVersion, cursor: Cursor, top: str) -> tuple[str | None, str]:
    """Return the value LOOKBACK_ROWS rows below `top`, if there are so many, and the lowest one seen."""
    most, best = 2 * LOOKBACK_ROWS, None
    for values in _values(rows, cursor):
        table = pa.table([ranks(values, top), values], ["rank", "value"])
        if table := table.filter(pc.less(table["rank"], rank(top))):
            table = pa.concat_tables([best, table]) if best else table
            best = table.take(pc.select_k_unstable(table, most, [("rank", "descending")]))
    descending: list[str] = as_text(best["value"]).to_pylist() if best else []
    if len(descending) < LOOKBACK_ROWS:
        return None, descending[-1] if descending else top
    edge = descending[LOOKBACK_ROWS - 1]
    # All rows of a bulk write share one value, and must not be read again for ever.
    if len(descending) == most and descending[-1] == edge:
        higher = [top, *descending][descending.index(edge)]
        edge = str(int(edge) + 1) if edge.isdecimal() and higher.isdecimal() else higher
    return (f"{exact:f}" if "e" in edge and (exact := parse_number(edge)) is not None else edge), edge


def _values(rows: StagedVersion, cursor: Cursor) -> Iterator[pa.Array]:
    if rows.rows:
        column = column_in(rows, cursor.column)
        yield from (batch[column] for batch in rows.batches([column]))
