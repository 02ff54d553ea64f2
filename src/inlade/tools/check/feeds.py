"""Reads the headers of an import's feed, without reading its rows."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from io import BytesIO

from inlade.errors import FeedError, UsageError
from inlade.formats.registry import CSV, OpenFile
from inlade.ingest.files import pick_files
from inlade.loading import hooks
from inlade.loading.feeds import HeaderTest
from inlade.model.feeds import Layout, ReadOptions
from inlade.model.sources import FeedDefinition, FileFeed, QueryFeed, SqlFeed
from inlade.sources.files import open_files
from inlade.sources.paths import FileFinder
from inlade.sources.remote import Remote
from inlade.sources.sql import Selection, SqlSource
from inlade.sources.sql.selection import find_column
from inlade.sources.streams import can_reopen


class NoFeedError(Exception):
    """There are no headers to read now, though there may be by the time of a run."""


def layouts_of(
    source: FeedDefinition, read: ReadOptions, is_known: HeaderTest, databases: Mapping[str, SqlSource]
) -> Iterator[Layout]:
    """Yield the layout of each feed that a run would read, or nothing if only a run could tell."""
    if isinstance(source, FileFeed):
        yield from _file_layouts(source, read, is_known)
    elif isinstance(source, QueryFeed):
        for _, inner, inner_read in source.feeds:
            list(layouts_of(inner, inner_read, is_known, databases))
    elif source.source.function:
        hooks.resolved(source.source.function)
    elif isinstance(source, SqlFeed) and (database := databases.get(str(source.source.connection))):
        layout = database.layout(
            Selection(source.table, source.query, source.select, excluded=source.exclude)
        )
        for name in (source.cursor.column, *source.cursor.keys) if source.cursor else ():
            find_column(name, layout.columns, str(source.table or "the query"))
        yield layout


def file_groups(source: FileFeed, remote: Remote) -> list[list[str]]:
    """The files that a run would read, in the groups that it would load together."""
    try:
        files = FileFinder(remote).unpacked(pick_files(source, remote))
    except UsageError as error:
        if error.__cause__:
            raise
        raise NoFeedError(str(error)) from None
    if pipe := next((file for file in files if not can_reopen(file)), None):
        raise NoFeedError(f"{pipe} is no plain file, so it is left unread.")
    return [[file] for file in files] if source.pick == "each" else [files]


def _file_layouts(source: FileFeed, read: ReadOptions, is_known: HeaderTest) -> Iterator[Layout]:
    with closing(Remote(source.source.access)) as remote:
        for paths in file_groups(source, remote):
            with open_files(paths, read, is_known, remote) as feed:
                layout = feed.layout
            yield from [layout] if layout.columns else []


def check_reading(read: ReadOptions) -> None:
    """Raise `UsageError` for options that no file could be read by, by trying them on a sample."""
    with ExitStack() as stack, suppress(FeedError):
        CSV.load_reader()(OpenFile("sample", BytesIO(b"a\n"), b"a\n", 2, stack), read, lambda _: True)
