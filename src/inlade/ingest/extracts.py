"""Extracts all of a SQL or Python feed's rows, or the new ones, as its next version in the lake."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain

import pyarrow as pa

from inlade.errors import FeedError, InladeError, UsageError
from inlade.ingest.feed_names import digest_of
from inlade.ingest.increments import CursorFeed, Readers, extract_increment, extract_range
from inlade.lake.manifests import Coverage
from inlade.lake.versions import Lake, OnRows, Version
from inlade.loading import hooks
from inlade.loading.feeds import HeaderTest, known_to_any
from inlade.model.definitions import Connection
from inlade.model.feeds import Feed, ReadOptions
from inlade.model.sources import Cursor, CursorRange, FileFeed, PythonFeed, SqlFeed
from inlade.sources.sql import Selection, Since, SqlSource

CounterFactory = Callable[[int | None], OnRows]  # takes the expected rows, and returns a counter of batches


@dataclass(eq=False)
class Extract:
    """What a run asks of one feed, and the outcome. All the feed's imports share one."""

    name: str
    feed: FileFeed | SqlFeed | PythonFeed
    read: ReadOptions = field(default_factory=ReadOptions)
    connection: Connection | None = None
    readers: Readers = field(default_factory=Readers)
    range: CursorRange | None = None
    is_full: bool = False
    full_if: list[Callable[[], bool]] = field(default_factory=list)  # called just before the extract starts
    header_tests: list[HeaderTest] = field(default_factory=list)
    target_error: InladeError | None = None  # why a table whose columns are header tests could not be read
    has_ended: bool = False
    version: Version | None = None  # None if the extract failed, or no file was new
    error: InladeError | None = None
    seconds: float = 0


def with_known_fields(extract: Extract, feed: Feed) -> Feed:
    """Refuse nested fields if the table cannot be read, as its columns say which to flatten."""
    if extract.target_error is None:
        return feed
    first = next(feed.batches)
    has_objects = feed.layout.is_sparse and any("." in header for header in feed.layout.headers)
    if has_objects or any(pa.types.is_struct(field.type) for field in first.schema):
        raise FeedError(
            f"{extract.name} has nested fields, and the columns of its table say how to stage them. "
            f"Extract it again once that can be read: {extract.target_error}"
        )
    return replace(feed, batches=chain([first], feed.batches))


def extract_sql(
    lake: Lake, extract: Extract, feed: SqlFeed, source: SqlSource, counter: CounterFactory
) -> Version:
    cursor = feed.cursor
    recipe = digest_of(source.address, feed.table, feed.query, cursor and cursor.column)

    def rows(start: str | None) -> AbstractContextManager[Feed]:
        since = Since(cursor.column, start) if cursor and start is not None else None
        return source.open(Selection(feed.table, feed.query, feed.select, since, feed.exclude))

    def keys(columns: tuple[str, ...]) -> AbstractContextManager[Feed]:
        return source.open(Selection(feed.table, feed.query, columns))

    return _extract(lake, extract, cursor, recipe, rows, keys, counter)


def extract_python(lake: Lake, extract: Extract, feed: PythonFeed, counter: CounterFactory) -> Version:
    from inlade.formats.frames import open_frame

    hook = feed.source.function
    assert hook is not None
    function = hooks.resolved(hook)
    if feed.cursor and "since" not in inspect.signature(function).parameters:
        raise UsageError(f"{hook} is incremental, so it must take the parameter `since`.")

    @contextmanager
    def rows(start: str | None) -> Iterator[Feed]:
        try:
            source = function(since=start) if feed.cursor else function()
        except (Exception, SystemExit) as error:
            raise hooks.failure(hook, error) from error
        with open_frame(source, None, known_to_any(extract.header_tests)) as opened:
            yield with_known_fields(extract, opened)

    recipe = digest_of(str(hook), feed.cursor and feed.cursor.column)
    return _extract(lake, extract, feed.cursor, recipe, rows, None, counter)


def _extract(
    lake: Lake,
    extract: Extract,
    cursor: Cursor | None,
    recipe: str,
    rows: Callable[[str | None], AbstractContextManager[Feed]],
    keys: Callable[[tuple[str, ...]], AbstractContextManager[Feed]] | None,
    counter: CounterFactory,
) -> Version:
    if cursor:
        feed = CursorFeed(lake, extract.name, cursor, recipe, extract.readers, rows, keys, counter)
        return (
            extract_range(feed, extract.range) if extract.range else extract_increment(feed, extract.is_full)
        )
    with lake.drafting(extract.name) as draft:
        with rows(None) as opened:
            draft.write(opened, counter(opened.estimated_rows))
        return draft.publish(Coverage(recipe=recipe))
