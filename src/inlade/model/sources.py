"""Defines where an import's rows come from, and how they are read incrementally."""

from collections.abc import Callable, Iterator
from dataclasses import field
from datetime import timedelta
from decimal import Decimal
from enum import StrEnum
from typing import Any, Literal

from inlade.model.feeds import ReadOptions
from inlade.model.frozen import frozen
from inlade.model.tables import TableName
from inlade.model.urls import Access

Pick = Literal["all", "newest", "each"]

DEFAULT_RETENTION = timedelta(days=7)


class Load(StrEnum):
    FULL = "full"
    INCREMENTAL = "incremental"
    STAGED = "staged"


@frozen
class Source:
    """A database, a folder or a function. A source without a name belongs to a single import."""

    name: str | None = None
    connection: str | None = None
    folder: str | None = None
    access: Access = field(default_factory=Access)
    function: Callable[..., Any] | None = None
    tables: tuple[str, ...] = ()  # names and patterns to ingest, besides what imports read
    threads: int = 4
    is_scheduled: bool = False  # imports read what the lake holds
    retries: int = 3
    connect_timeout: float = 10
    query_timeout: float = 3600
    wait_timeout: float = 6 * 3600


@frozen
class Cursor:
    column: str
    lookback: timedelta | Decimal | None = None  # None leaves it to the kind of column
    keys: tuple[str, ...] = ()  # columns to list for all rows, so that deletes are found


@frozen
class CursorRange:
    """The values of --since and --until."""

    since: str
    until: str | None = None


@frozen
class FileFeed:
    paths: tuple[str, ...]  # absolute files, folders and globs, or public URLs
    pick: Pick | None = None
    is_incremental: bool = False
    source: Source = field(default_factory=Source)


@frozen
class SqlFeed:
    source: Source
    table: TableName | None = None
    query: str | None = None
    cursor: Cursor | None = None
    select: tuple[str, ...] = ()  # the columns to extract; all, if empty
    exclude: tuple[str, ...] = ()


@frozen
class PythonFeed:
    source: Source
    cursor: Cursor | None = None


@frozen
class QueryFeed:
    """DuckDB's SQL over other feeds."""

    query: str
    feeds: "tuple[tuple[str, FeedDefinition, ReadOptions], ...]"  # each by its name in the query
    source: Source = field(default_factory=Source)


FeedDefinition = FileFeed | SqlFeed | PythonFeed | QueryFeed


def inputs_of(
    feed: FeedDefinition, read: ReadOptions
) -> Iterator[tuple[FileFeed | SqlFeed | PythonFeed, ReadOptions]]:
    """Yield the feed itself or, for a query over feeds, the feeds that it reads."""
    if isinstance(feed, QueryFeed):
        for _, inner, inner_read in feed.feeds:
            yield from inputs_of(inner, inner_read)
    else:
        yield feed, read


def is_incremental(feed: FeedDefinition) -> bool:
    return feed.is_incremental if isinstance(feed, FileFeed) else has_cursor(feed)


def has_cursor(feed: FeedDefinition) -> bool:
    return isinstance(feed, SqlFeed | PythonFeed) and feed.cursor is not None
