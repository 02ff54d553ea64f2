"""Defines what an import needs of its feed, and the feed that is staged as the import reads it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Protocol

import pyarrow as pa

from inlade.errors import InladeError
from inlade.formats.rare_fields import PackedBatches
from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake, OnRows, Version
from inlade.loading.context import RunContext
from inlade.mapping.workspace import Workspace
from inlade.model.definitions import ImportDefinition
from inlade.model.feeds import Feed, Layout, SkippedRow
from inlade.model.frozen import frozen

if TYPE_CHECKING:
    from inlade.loading.state_versions import Position

HeaderTest = Callable[[str], bool]
Source = Callable[[HeaderTest], AbstractContextManager[Feed]]
OnBatch = Callable[[Layout, pa.RecordBatch], None]


def known_to_any(tests: Sequence[HeaderTest]) -> HeaderTest:
    """Combine the tests of a feed's imports, which together say which line holds the headers."""
    return lambda header: any(test(header) for test in tests)


@frozen
class Delivery:
    """The rows for one import in one run."""

    rows: StagedVersion | None  # None if nothing has come since the last run
    origin: tuple[str, ...]
    is_whole: bool = True  # if true, a key that the rows lack is gone from the source
    boundaries: tuple[int, ...] = ()  # the first ROW of each version after the first
    keys: StagedVersion | None = None  # all the source's keys, which are also the last of `rows`
    reached: Version | None = None  # the import's position afterwards
    warnings: tuple[str, ...] = ()
    has_news: Callable[[Workspace], bool] = lambda _: True  # false if an earlier run has read all these rows
    skipped: tuple[SkippedRow, ...] = ()
    is_filled_down: bool = False  # `fill_down` has been applied, to each version before it was narrowed
    # For the open rejects:
    listed: Version | None = None  # the list of open rejects
    retried: int = 0  # how many of the first rows are from that list, where they wait for a parent
    retried_starts: tuple[int, ...] = ()  # these divide retried documents, which may be of different runs
    drops_rejects: bool = False  # the rows hold again all the listed ones that the source still has
    gone_files: frozenset[str] = frozenset()  # files whose listed rejects are kept all the same
    # For the guards:
    versions: tuple[StagedVersion, ...] = ()  # as they were staged, oldest first
    origins: tuple[tuple[str, ...], ...] = ()  # one for each version
    seen_files: frozenset[str] = frozenset()  # an append gets only the new rows of these
    checksum: str = ""  # of the bytes of a hot folder's file
    is_chosen: bool = False  # the user has named a version or a range
    starts_again: bool = False  # an append gets rows of versions that its position has passed
    went_back: str | None = None  # the evidence that the source has gone back in time
    failed_extract: str | None = None  # a sentence on the source's latest extract, if that failed

    @property
    def news_at(self) -> datetime | None:
        """When the feed last had anything new."""
        if self.reached:
            return self.reached.news_at
        return self.versions[-1].news_at if self.versions else None


class FeedSource(Protocol):
    def add_header_test(self, test: HeaderTest) -> None:
        """Every import of the feed adds one, before the feed is first read."""

    @property
    def layout(self) -> Layout | None:
        """The feed's columns, or None if they are known only on delivery."""

    @property
    def estimated_rows(self) -> int | None: ...

    def refresh(self, run: RunContext) -> float:
        """Extract the source if that is due, outside a transaction. Return the seconds taken."""

    def deliver(
        self,
        run: RunContext,
        workspace: Workspace,
        definition: ImportDefinition,
        position: "Position | None",
        on_rows: OnRows,
        on_batch: OnBatch | None,
    ) -> Delivery:
        """If the feed is read from its source only now, `on_batch` sees each batch as it arrives."""

    def whole(self, run: RunContext, on_rows: OnRows) -> StagedVersion:
        """Return all the source's rows, each once."""

    def close(self) -> None: ...


class SharedFeed:
    """A feed that is opened once and staged once, however many imports it fills."""

    def __init__(self, name: str, source: Source, lake: Lake) -> None:
        self.name = name
        self._header_tests: list[HeaderTest] = []
        self._source = source
        self._lake = lake
        self._stack = ExitStack()
        self._feed: Feed | None = None
        self._version: StagedVersion | None = None
        self._failure: InladeError | None = None

    def add_header_test(self, test: HeaderTest) -> None:
        self._header_tests.append(test)

    @property
    def layout(self) -> Layout:
        return self._opened().layout

    @property
    def estimated_rows(self) -> int | None:
        return self._version.rows if self._version else self._opened().estimated_rows

    def refresh(self, run: RunContext) -> float:
        return 0

    def deliver(
        self,
        run: RunContext,
        workspace: Workspace,
        definition: ImportDefinition,
        position: "Position | None",
        on_rows: OnRows,
        on_batch: OnBatch | None,
    ) -> Delivery:
        rows, feed = self._staged(on_rows, on_batch), self._opened()
        return Delivery(
            rows,
            feed.origin,
            skipped=rows.skipped,
            versions=(rows,),
            origins=(feed.origin,),
            checksum=feed.checksum,
        )

    def whole(self, run: RunContext, on_rows: OnRows) -> StagedVersion:
        return self._staged(on_rows, None)

    def close(self) -> None:
        self._stack.close()

    def _staged(self, on_rows: OnRows, on_batch: OnBatch | None) -> StagedVersion:
        def batches(feed: Feed) -> Iterator[pa.RecordBatch]:
            for batch in feed.batches:
                if on_batch:
                    on_batch(feed.layout, batch)
                yield batch

        if self._failure:
            raise self._failure
        if self._version is None:
            try:
                with self._stack:
                    feed = self._opened()
                    if not isinstance(feed.batches, PackedBatches):  # which `on_batch` would need unpacked
                        feed = replace(feed, batches=batches(feed))
                    self._version = self._lake.stage(self.name, feed, on_rows)
            except InladeError as error:
                self._failure = error  # what was read is gone, so no other import may read on
                raise
        return self._version

    def _opened(self) -> Feed:
        if self._feed is None:
            if self._failure:
                raise self._failure
            try:
                opening = self._source(known_to_any(self._header_tests))
                self._feed = self._stack.enter_context(opening)
            except InladeError as error:
                self._failure = error
                raise
        return self._feed
