"""Gives each import of a run its feed: read as it loads, extracted first, or taken from the lake."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from inlade.ingest.extracts import Extract
from inlade.ingest.feed_names import parsing_options
from inlade.ingest.files import open_picked
from inlade.ingest.increments import Readers
from inlade.ingest.tasks import Extractor
from inlade.lake.versions import Lake
from inlade.loading.context import RunContext
from inlade.loading.feeds import FeedSource, SharedFeed
from inlade.loading.incremental.lake_feeds import LakeFeed, failed_extract_of
from inlade.mapping.casts.zones import find_zone
from inlade.model.definitions import Mode
from inlade.model.feeds import ReadOptions
from inlade.model.results import Progress
from inlade.model.sources import (
    CursorRange,
    FeedDefinition,
    FileFeed,
    Load,
    PythonFeed,
    QueryFeed,
    SqlFeed,
    is_incremental,
)
from inlade.project.definitions import ProjectFile
from inlade.runs.lakes import name_in_lake


@dataclass
class FeedSupplier:
    """Imports that read the same feed in the same way share one extract."""

    project: ProjectFile
    home: Path
    lake: Lake
    alias: str | None
    progress: Callable[[Progress], None] | None
    written: Collection[str] = field(default=(), repr=False)  # the URLs that the run writes to

    def __post_init__(self) -> None:
        self.extractor = Extractor(self.lake, self.home, self.project.folder, self.progress)
        self.extracts: dict[str, Extract] = {}
        self.through_lake: set[str] = set()  # files that are extracted first, as several jobs read them
        self._shared: dict[tuple[FileFeed, ReadOptions], SharedFeed] = {}

    def name_of(self, feed: FeedDefinition, read: ReadOptions) -> str:
        return name_in_lake(self.project, feed, read, self.alias)

    def streamed(
        self, feed: FileFeed, read: ReadOptions, name: str | None = None, with_checksum: bool = False
    ) -> SharedFeed:
        """The files are looked for only on first use, as a `before` hook may fetch them."""
        read = parsing_options(read)
        source = partial(open_picked, feed, read, with_checksum=with_checksum)
        shared = SharedFeed(name or self.name_of(feed, read), source, self.lake)
        return self._shared.setdefault((feed, read), shared)

    def supply(
        self,
        feed: FeedDefinition,
        read: ReadOptions,
        asked: Load | None,
        full_if: Callable[[], bool] | None = None,
        version: int | None = None,
        cursor_range: CursorRange | None = None,
    ) -> FeedSource:
        """If `full_if` holds just before an extract for this feed starts, that extract is a full one."""
        name, is_staged = self.name_of(feed, read), asked is Load.STAGED
        is_extracted = is_staged or is_incremental(feed) or feed.source.name or name in self.through_lake
        if isinstance(feed, FileFeed) and not is_extracted:
            return self.streamed(feed, read)
        load = (asked or Load.INCREMENTAL) if is_incremental(feed) else Load.FULL
        supply = partial(
            LakeFeed, self.lake, name, load=load, version=version, is_followed=is_incremental(feed)
        )
        if version:
            return supply(lambda _: 0)
        if isinstance(feed, QueryFeed):
            inputs = [
                (table, self.supply(inner, options, asked, full_if), options)
                for table, inner, options in feed.feeds
            ]
            return supply(
                self._querying(name, feed.query, inputs),
                failed_extract=partial(failed_extract_of, [inner for _, inner, _ in inputs]),
            )
        # A derived table follows its target, whatever that has been loaded from.
        if (is_staged or feed.source.is_scheduled) and not self._is_derived(feed) and not cursor_range:
            return supply(lambda _: self._wait(name, feed), failed_extract=partial(self._failure, name, feed))
        extract = self.extract(feed, read, load)
        extract.range = extract.range or cursor_range
        if full_if:
            extract.full_if.append(full_if)
        return supply(
            lambda _: self.extractor.refresh(extract), extract.header_tests, is_range=bool(cursor_range)
        )

    def extract(self, feed: FeedDefinition, read: ReadOptions, load: Load) -> Extract:
        assert not isinstance(feed, QueryFeed)
        name = self.name_of(feed, read)
        if name not in self.extracts:
            connection_name, connection = feed.source.connection, None
            if connection_name is not None:
                connection = self.project.connection_to_read(connection_name, self.alias)
            readers = Readers()
            if not isinstance(feed, FileFeed):
                feed = replace(feed, cursor=self.project.cursors.get(replace(feed, cursor=None)))
                readers = self._readers(feed) if feed.cursor else readers
            self.extracts[name] = Extract(name, feed, parsing_options(read), connection, readers)
        self.extracts[name].is_full |= load is Load.FULL
        return self.extracts[name]

    def close(self) -> None:
        for feed in self._shared.values():
            feed.close()

    def _readers(self, feed: SqlFeed | PythonFeed) -> Readers:
        entries = [
            entry
            for entry in self.project.imports.values()
            if isinstance(source := entry.source, SqlFeed | PythonFeed)
            and source.cursor
            and replace(source, cursor=feed.cursor) == feed
        ]
        appends = {entry.definition.mode is Mode.APPEND for entry in entries}
        zones = {entry.read.timezone for entry in entries}
        zone = zones.pop() if len(zones) == 1 else None
        return Readers(False in appends, True in appends, find_zone(zone) if zone else None)

    def _failure(self, name: str, feed: FeedDefinition) -> str | None:
        if not (feed.source.is_scheduled and (failure := self.extractor.failure_of(name, feed.source))):
            return None
        cause = failure.error.partition("\n")[0].removesuffix(".")
        return f"The latest extract of {name} failed at {failure.at:%Y-%m-%d %H:%M} UTC: {cause}."

    def _is_derived(self, feed: FeedDefinition) -> bool:
        """Whether the feed reads a database that the run writes to."""
        if not isinstance(feed, SqlFeed) or feed.source.name:
            return False
        name = str(feed.source.connection)
        connection = self.project.connections.get(name)
        url = connection and connection.urls[self.project.reading_alias(name, self.alias)]
        return isinstance(url, str) and url in self.written

    def _wait(self, name: str, feed: FeedDefinition) -> float:
        self.extractor.wait_for(name, feed.source)
        return 0

    def _querying(
        self, name: str, sql: str, inputs: Sequence[tuple[str, FeedSource, ReadOptions]]
    ) -> Callable[[RunContext | None], float]:
        seconds: list[float] = []

        def query(run: RunContext | None) -> float:
            from inlade.ingest.queries import stage_query

            assert run is not None
            if not seconds:
                start = time.perf_counter()
                for _, feed, _ in inputs:
                    feed.refresh(run)
                staged = [
                    (table, feed.whole(run, run.counter(table, "reading")), read)
                    for table, feed, read in inputs
                ]
                with run.workspace() as workspace:
                    stage_query(self.lake, name, sql, staged, workspace, run.counter(name, "querying"))
                seconds.append(time.perf_counter() - start)
            return seconds[0]

        return query
