"""Runs extracts: one at a time for each source, and different sources side by side."""

import logging
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from inlade.errors import FeedError, InladeError, TransientError
from inlade.ingest.extracts import CounterFactory, Extract, extract_python, extract_sql
from inlade.ingest.feed_names import digest_of
from inlade.ingest.files import extract_files
from inlade.lake.manifests import Failure
from inlade.lake.versions import Lake, OnRows, Version
from inlade.mapping.workspace import storage_errors
from inlade.messages import for_project
from inlade.model.definitions import Connection
from inlade.model.results import Progress
from inlade.model.retry import retry
from inlade.model.sources import FileFeed, PythonFeed, Source, SqlFeed
from inlade.sources.sql import SqlSource, open_source
from inlade.state.sqlite_file import prepare_home

logger = logging.getLogger("inlade")

Result = TypeVar("Result")
_Watcher = Callable[[Extract], None]

_FIRST_PAUSE = 0.5  # seconds; each further one is four times as long
_LONGEST_PAUSE = 60
_MOST_SOURCES_AT_ONCE = 16


class Extractor:
    def __init__(
        self, lake: Lake, home: Path, folder: Path, progress: Callable[[Progress], None] | None
    ) -> None:
        self._lake = lake
        self._home = home
        self._place = digest_of(socket.gethostname(), home.absolute())
        self._folder = folder
        self._progress = progress
        self._stopping = threading.Event()
        self._open: set[SqlSource] = set()

    def run(self, extracts: Sequence[Extract], watch: _Watcher = lambda _: None) -> None:
        """Give each extract a version or an error.

        `watch` is called, from any thread, at each start and end.
        """
        tasks: dict[Source, list[Extract]] = defaultdict(list)
        for extract in dict.fromkeys(extracts):
            if not extract.has_ended:
                extract.is_full = extract.is_full or any(test() for test in extract.full_if)
                tasks[extract.feed.source].append(extract)
        jobs = [partial(self._task, source, of_source, watch) for source, of_source in tasks.items()]
        self._run_in_threads(jobs, _MOST_SOURCES_AT_ONCE)

    def refresh(self, extract: Extract, along_with: Sequence[Extract] = ()) -> float:
        """Extract the feed, unless this run already has. Returns the seconds that it took."""
        self.run([extract, *along_with])
        if extract.error:
            raise extract.error
        return extract.seconds

    def wait_for(self, name: str, source: Source) -> None:
        """Return once no extract of the feed is in flight."""
        with _extract_lock(self._home, name, source.wait_timeout, self._stopping):
            pass

    def failure_of(self, name: str, source: Source) -> Failure | None:
        """Return the failure of the feed's latest extract, unless another machine may still be running it."""
        with _extract_lock(self._home, name, source.wait_timeout, self._stopping):
            failure = self._lake.failure(name)
        if failure is None or failure.home in (None, self._place):
            return failure
        return failure if (datetime.now(UTC) - failure.at).total_seconds() > source.wait_timeout else None

    def note_outcome(self, extract: Extract) -> None:
        """Record the outcome in the lake, which is all that the imports of a scheduled source read."""
        if extract.range or (extract.error and not extract.feed.source.is_scheduled):
            return
        try:
            failure = for_project(str(extract.error)) if extract.error else None
            self._lake.note_outcome(extract.name, failure)
        except InladeError as error:
            extract.error = extract.error or error

    def with_database(
        self, source: Source, connection: Connection, work: Callable[[SqlSource], Result]
    ) -> Result:
        """Call `work`, and after a transient error call it again on a new connection and snapshot."""

        def attempt() -> Result:
            with open_source(
                connection.url,
                connect_timeout=source.connect_timeout,
                query_timeout=source.query_timeout,
                lock_timeout=connection.lock_timeout,
                session_name=connection.session_name,
            ) as database:
                self._open.add(database)
                try:
                    if self._stopping.is_set():
                        raise KeyboardInterrupt
                    return work(database)
                finally:
                    self._open.discard(database)

        def wait(error: TransientError, seconds: float) -> None:
            logger.warning("%s Trying again in %g s.", str(error).partition("\n")[0], seconds)
            if self._stopping.wait(seconds):
                raise KeyboardInterrupt

        pauses = (min(_FIRST_PAUSE * 4**failures, _LONGEST_PAUSE) for failures in range(source.retries))
        try:
            return retry(attempt, TransientError, pauses, wait=wait)
        except TransientError as error:
            tried = f"\nThat was the last of {source.retries + 1} attempts." if source.retries else ""
            raise FeedError(str(error) + tried) from error

    def _task(self, source: Source, extracts: list[Extract], watch: _Watcher) -> None:
        subjects = [f"the source {source.name}"] if source.name else []
        with ExitStack() as locks:
            try:
                for subject in (*subjects, *sorted(extract.name for extract in extracts)):
                    locks.enter_context(
                        _extract_lock(self._home, subject, source.wait_timeout, self._stopping)
                    )
                for extract in extracts if source.is_scheduled else ():
                    if not extract.range and not self._lake.failure(extract.name):
                        self._lake.note_outcome(extract.name, "It was stopped or killed.", self._place)
                if connection := extracts[0].connection:
                    self.with_database(source, connection, partial(self._extract_all, extracts, watch))
                else:
                    self._extract_all(extracts, watch, None)
            except InladeError as error:
                for extract in filter(_may_succeed, extracts):
                    if extract.version is None:
                        extract.error = error
            # The outcome is noted before the locks are released, as imports wait for those.
            for extract in extracts:
                self.note_outcome(extract)
        for extract in extracts:
            extract.has_ended = True
            watch(extract)

    def _extract_all(self, extracts: list[Extract], watch: _Watcher, database: SqlSource | None) -> None:
        """A retry reads every feed again, so that all are of one snapshot."""

        def attempt(extract: Extract) -> None:
            start, extract.error = time.perf_counter(), None
            watch(extract)
            try:
                extract.version = self._extract(extract, database)
            except InladeError as error:
                extract.version, extract.error = None, error
            extract.seconds += time.perf_counter() - start

        pending = list(filter(_may_succeed, extracts))
        threads = extracts[0].feed.source.threads
        self._run_in_threads([partial(attempt, extract) for extract in pending], threads)
        for extract in pending:
            if isinstance(extract.error, TransientError):
                raise extract.error

    def _extract(self, extract: Extract, database: SqlSource | None) -> Version | None:
        counter: CounterFactory = partial(self._counter, extract.name)
        match extract.feed:
            case FileFeed() as feed:
                return extract_files(self._lake, extract, feed, self._folder, counter)
            case PythonFeed() as feed:
                return extract_python(self._lake, extract, feed, counter)
            case SqlFeed() as feed:
                assert database is not None
                return extract_sql(self._lake, extract, feed, database, counter)

    def _counter(self, name: str, total: int | None) -> OnRows:
        done = 0

        def advance(rows: int) -> None:
            nonlocal done
            if self._stopping.is_set():
                raise KeyboardInterrupt
            done += rows
            if self._progress:
                self._progress(Progress(name, "extracting", done, total))

        advance(0)
        return advance

    def _run_in_threads(self, jobs: Sequence[Callable[[], None]], threads: int) -> None:
        if len(jobs) < 2 or threads == 1:
            for job in jobs:
                job()
            return
        with ThreadPoolExecutor(threads) as pool:
            try:
                for future in [pool.submit(job) for job in jobs]:
                    future.result()
            except BaseException:
                self._stopping.set()
                pool.shutdown(wait=False, cancel_futures=True)
                for database in self._open.copy():
                    database.interrupt()
                raise


def _may_succeed(extract: Extract) -> bool:
    return extract.error is None or isinstance(extract.error, TransientError)


@contextmanager
def _extract_lock(home: Path, subject: str, timeout: float, stopping: threading.Event) -> Iterator[None]:
    """Lock a source or a feed among the processes that share a home. The lock ends with its process."""
    prepare_home(home)
    lock, deadline = FileLock(home / "locks" / digest_of(subject)), time.monotonic() + timeout
    try:
        while not lock.is_locked:
            with storage_errors(), suppress(Timeout):
                lock.acquire(timeout=0.2, poll_interval=0.02)
            if stopping.is_set():
                raise KeyboardInterrupt
            if not lock.is_locked and time.monotonic() > deadline:
                raise FeedError(
                    f"Another run has been extracting {subject} for all of {timeout:g} seconds. "
                    "Try again later, or raise the source's `wait_timeout`."
                )
        yield
    finally:
        lock.release()
