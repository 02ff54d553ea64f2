"""Extracts a feed that has a cursor: its new rows, a range, or all again if the source went back."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import InladeError, UsageError
from inlade.ingest.overlaps import Overlap, Window, overlap_of
from inlade.ingest.watermarks import bounds_of, column_in, next_start, was_ahead, watermark_of
from inlade.lake.manifests import Coverage
from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Draft, Lake, OnRows, Version
from inlade.loading.repeated_rows import cell_texts, history_of, versions_since
from inlade.model import arrays
from inlade.model.feeds import Feed
from inlade.model.sources import Cursor, CursorRange
from inlade.sources.sql.cursor_ranks import within
from inlade.sources.sql.cursors import later_watermark, subtract_lookback
from inlade.sources.sql.selection import find_column


@dataclass(frozen=True)
class Readers:
    """Facts about the project's imports of a feed."""

    are_keyed: bool = True
    do_append: bool = False
    zone: tzinfo | None = None  # for the feed's times that have no zone


@dataclass(frozen=True)
class CursorFeed:
    lake: Lake
    name: str
    cursor: Cursor
    recipe: str
    readers: Readers
    rows: Callable[[str | None], AbstractContextManager[Feed]]  # from a cursor value on, or all
    columns: Callable[[tuple[str, ...]], AbstractContextManager[Feed]] | None  # None for a function
    counter: Callable[[int | None], OnRows]


@dataclass(frozen=True)
class _Reading:
    draft: Draft
    rows: StagedVersion
    coverage: Coverage


def extract_increment(feed: CursorFeed, is_full: bool) -> Version:
    """Extract the new rows. The watermark is in the manifest, so it moves only with a whole version."""
    lake, last = feed.lake, _last_version(feed)
    with lake.drafting(feed.name) as draft:
        if last is None:
            return draft.publish(_read(feed, draft, None).coverage)
        if not last.manifest.coverage.read_at and any(map(was_ahead, lake.chain(feed.name))):
            cause = "a watermark in the future may have hidden some rows"
            return draft.publish(replace(_read(feed, draft, None).coverage, reread=cause))
        try:
            known = lake.rows_of(last)
            since = next_start(last, known, feed.cursor, feed.readers.zone)
        except InladeError:
            if not is_full:
                raise
            return draft.publish(_read(feed, draft, None).coverage)  # the way past a damaged version
        reading = _read(feed, draft, None if is_full else since)
        overlap = _compare(feed, reading, last, since)
        reason = None if is_full else _reason_to_read_all(feed, reading, last, overlap)
        with lake.drafting(feed.name) as second:
            # A source that is empty may be in the midst of a reload, so the lake keeps what it has.
            if reason and (whole := _read(feed, second, None)).rows.rows:
                reason = _fall_in(feed, whole, last) or reason
                reading = replace(whole, coverage=replace(whole.coverage, reread=reason))
            is_in_doubt = reading.coverage.reread or (is_full and _is_unclear(feed, reading, last, overlap))
            if feed.readers.do_append and is_in_doubt:
                overlap = _compare(feed, reading, last, None)
            return _publish(feed, reading, last, overlap, starts_afresh=is_full)


def extract_range(feed: CursorFeed, asked: CursorRange) -> Version:
    """Extract a range as an ordinary increment, so that later ones and staged loads know its rows."""
    if (last := _last_version(feed)) is None:
        raise UsageError(f"--since loads rows again, and {feed.name} has no watermark yet. Run without it.")
    known = last.manifest.coverage
    since, until = bounds_of(asked, feed.cursor.column, str(known.watermark))
    with feed.lake.drafting(feed.name) as draft:
        with feed.rows(since) as opened:
            written = draft.write(_narrowed(opened, feed, since, until), feed.counter(None))
        coverage = Coverage(
            is_full=False,
            recipe=feed.recipe,
            since=since,
            watermark=known.watermark,
            column=column_in(written, feed.cursor.column) if written.layout.columns else None,
            ignored=known.ignored,
            is_range=True,
        )
        if feed.readers.do_append:
            overlap = _compare(feed, _Reading(draft, written, coverage), last, since)
            coverage = replace(coverage, went_back=_change_in(overlap, feed) if overlap.changed else None)
        return draft.publish(coverage, news_at=last.news_at)


def _narrowed(opened: Feed, feed: CursorFeed, since: str, until: str | None) -> Feed:
    if not (names := opened.layout.columns):
        return opened
    column, left_out = names[find_column(feed.cursor.column, names, feed.name)], 0

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal left_out
        for batch in opened.batches:
            is_wanted = within(batch[column], since, until, False)
            left_out += is_wanted.false_count
            yield batch.filter(is_wanted)

    return replace(opened, batches=batches(), counted=lambda: opened.counted() - left_out)


def _last_version(feed: CursorFeed) -> Version | None:
    """Return the version to continue from, if there is any."""
    versions = feed.lake.versions(feed.name)
    last = next((version for version in versions if not version.manifest.coverage.is_range), None)
    known = last.manifest.coverage if last else Coverage()
    return last if known.recipe == feed.recipe and known.watermark is not None else None


def _read(feed: CursorFeed, draft: Draft, since: str | None) -> _Reading:
    read_at = datetime.now(UTC)
    with feed.rows(since) as opened:
        rows = draft.write(opened, feed.counter(None if since else opened.estimated_rows))
    watermark, ignored = watermark_of(rows, feed.cursor, feed.readers.zone)
    coverage = Coverage(
        is_full=since is None,
        recipe=feed.recipe,
        since=since,
        watermark=watermark,
        column=column_in(rows, feed.cursor.column) if rows.layout.columns else None,
        read_at=read_at.isoformat(),
        ignored=ignored,
    )
    return _Reading(draft, rows, coverage)


def _compare(feed: CursorFeed, reading: _Reading, last: Version, since: str | None) -> Overlap:
    """Compare with the version before and, if that is not enough, with all that have rows from `since` on."""
    known, column = last.manifest.coverage, reading.coverage.column
    if column is None:
        return Overlap(has_news=False, has_late_rows=False)
    watermark = str(known.watermark)
    loaded_from = subtract_lookback(watermark, feed.cursor.lookback or 0)
    window = Window(column, since, watermark, known.fell_from or watermark, loaded_from)

    def against(versions: Iterable[Version]) -> Overlap:
        staged = list(map(feed.lake.rows_of, versions))
        return overlap_of(reading.rows, reading.coverage.is_full, staged, window)

    if since is not None and not reading.coverage.is_range:
        overlap = against([last])
        if not (known.fell_from and overlap.has_late_rows):
            return overlap
    history = versions_since(history_of(feed.lake, feed.name), since)
    return against([last, *(version for version in history if version.number != last.number)])


def _fall_in(feed: CursorFeed, reading: _Reading, last: Version) -> str | None:
    """Describe how the watermark has fallen since `last`, if it has."""
    now, before = reading.coverage.watermark, last.manifest.coverage.watermark
    fall = f"the highest `{feed.cursor.column}` fell from {before}"
    if now is None:
        return fall if feed.columns else None  # a function need not yield again what it has yielded
    return None if later_watermark(now, before) == now else f"{fall} to {now}"


def _is_unclear(feed: CursorFeed, reading: _Reading, last: Version, overlap: Overlap) -> bool:
    """Whether the source may have gone back further than the look-back shows."""
    is_amiss = overlap.changed or overlap.is_newest_replaced or _fall_in(feed, reading, last)
    return bool(is_amiss) and not overlap.intact


def _reason_to_read_all(feed: CursorFeed, reading: _Reading, last: Version, overlap: Overlap) -> str | None:
    is_unclear = _is_unclear(feed, reading, last, overlap)
    # After a change, even an append needs a full version to start afresh from.
    if not (feed.readers.are_keyed or overlap.changed or is_unclear):
        return None
    if fall := _fall_in(feed, reading, last):
        return fall
    if overlap.changed or is_unclear:
        return _change_in(overlap, feed)
    if not last.manifest.rows and reading.rows.layout.key:
        return "the table was empty when it was last read"
    if _has_lost_newest(feed, reading, last, overlap):
        return f"its newest row, of {last.manifest.coverage.watermark}, has gone or is older now"
    return None


def _change_in(overlap: Overlap, feed: CursorFeed) -> str:
    rows = "a row holds" if overlap.changed < 2 else f"{overlap.changed:,} rows hold"
    return f"{rows} other values under the same `{feed.cursor.column}`, from {overlap.first_changed} on"


def _has_lost_newest(feed: CursorFeed, reading: _Reading, last: Version, overlap: Overlap) -> bool:
    """Whether the newest row has left the look-back, rather than moved on. Later rows hide such a fall."""
    if overlap.newest_lost is None or not (feed.columns or overlap.intact):
        return False
    rows, known, column = reading.rows, feed.lake.rows_of(last), reading.coverage.column
    if column in rows.layout.key:
        return overlap.lost > 1
    # A query has no known key. If its first column is not one, that costs a full read at worst.
    key = rows.layout.key or [name for name in rows.layout.columns if name != column][:1]
    if not key or not set(key) <= set(known.layout.columns):
        return False
    [lost] = known.take([arrays.integers([overlap.newest_lost])])
    return not any(
        reduce(
            pc.and_, (pc.equal(cell_texts(batch[name]), cell_texts(lost[name])[0]) for name in key)
        ).true_count
        for batch in rows.batches(key)
    )


def _publish(
    feed: CursorFeed, reading: _Reading, last: Version, overlap: Overlap, starts_afresh: bool
) -> Version:
    coverage, known, cursor = reading.coverage, last.manifest.coverage, feed.cursor
    fell_from = known.fell_from
    # One row may go and its id be used again. Where more have gone, new rows in their place are a sign.
    if feed.readers.do_append and overlap.lost > 1 and _fall_in(feed, reading, last):
        fell_from = fell_from or known.watermark
    is_back = (
        coverage.watermark is not None
        and later_watermark(coverage.watermark, fell_from) == coverage.watermark
    )
    coverage = replace(
        coverage,
        watermark=coverage.watermark or (None if coverage.is_full else known.watermark),
        has_late_rows=overlap.has_late_rows,
        fell_from=None if is_back or overlap.changed or starts_afresh else fell_from,
        went_back=_change_in(overlap, feed) if overlap.changed else None,
    )
    if cursor.keys and feed.columns and not coverage.is_full:
        # The keys are read last: without a shared snapshot, a list from before them would lack new keys.
        with feed.columns(cursor.keys) as opened:
            reading.draft.write_keys(opened, feed.counter(opened.estimated_rows))
    repeats_to = None if coverage.is_full else overlap.repeats_to
    return reading.draft.publish(coverage, repeats_to, None if overlap.has_news else last.news_at)
