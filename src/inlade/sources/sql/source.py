"""The base of all SQL sources, with their time-outs, interruption and translation of errors."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import astuple, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from inlade.errors import FeedError, InladeError, UsageError
from inlade.model.feeds import Feed, Layout
from inlade.model.tables import TableName
from inlade.sources.sql.selection import Selection, SourceTable, find_table, matching_tables
from inlade.sources.sql.statements import STANDARD, single_query

if TYPE_CHECKING:
    from inlade.sources.sql.results import Result

_REPEAT_SECONDS = 0.1


@dataclass(frozen=True)
class Timeouts:
    connect: float
    query: float
    lock: float

    def __post_init__(self) -> None:
        if not all(0 < seconds <= 2_000_000 for seconds in astuple(self)):  # PostgreSQL counts to 2**31 ms
            raise UsageError("A source's time-outs must be above 0 seconds, and at most 2,000,000.")


class Watch:
    """Cancels a read, from a thread, when it is interrupted or passes its time-out."""

    def __init__(
        self,
        origin: str,
        cancel: Callable[[], None],
        seconds: float,
        translating_errors: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._translating_errors = translating_errors
        self.origin, self._cancel, self._seconds = origin, cancel, seconds
        self._reason: str | None = None
        self._woken, self._done = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._wait, name="inlade-source-watch", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._woken.set()
        self._thread.join()  # or a late cancel might hit the connection's next statement

    def interrupt(self) -> None:
        self._reason = f"The reading of {self.origin} was interrupted."
        self._woken.set()

    def check(self) -> None:
        if self._reason:
            raise FeedError(self._reason)

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Translate the driver's errors. After a cancel, raise its reason and not the database's error."""
        try:
            with self._translating_errors():
                yield
        except InladeError:
            self.check()
            raise
        self.check()

    def _wait(self) -> None:
        if not self._woken.wait(self._seconds):
            self._reason = (
                f"{self.origin} was not read within {self._seconds:g} s. "
                "Raise the source's query time-out, or read fewer rows."
            )
        # A cancel that falls between two statements is lost, so it is repeated.
        while not self._done.is_set():
            self._cancel()
            self._done.wait(_REPEAT_SECONDS)


class SqlSource(ABC):
    """An open database. Several threads may use it at once."""

    address: str  # with no password
    _listed: Sequence[SourceTable]  # all tables, for a source that lists them on connecting
    _quoting = STANDARD
    _driver_errors: tuple[type[Exception], ...]  # those that `_translate` takes

    def __init__(self, timeouts: Timeouts) -> None:
        self._timeouts = timeouts
        self._watches: set[Watch] = set()
        self._interrupted = False

    def table_names(self, pattern: str) -> list[TableName]:
        """The tables and views that match a glob on `[schema.]name`, in order."""
        return matching_tables(pattern, self._tables(all_schemas="." in pattern))

    def matching(self, pattern: str) -> list[TableName]:
        """Like `table_names`, but raises if there is none."""
        tables = self._tables(all_schemas="." in pattern)
        return matching_tables(pattern, tables) or [find_table(TableName(pattern), tables, self.address).name]

    def layout(self, selection: Selection) -> Layout:
        """The selection's columns. No row is read."""
        if selection.table is None:
            query = single_query(str(selection.query), self._quoting)
            selection = replace(selection, query=f"select * from ({query}\n) unread where 1 = 0")
        with self.open(replace(selection, has_rows=False)) as feed:
            return feed.layout

    @contextmanager
    def open(self, selection: Selection) -> Iterator[Feed]:
        from inlade.sources.sql.results import as_feed

        subject: SourceTable | str
        if selection.table is None:
            subject, name = single_query(str(selection.query), self._quoting), "<query>"
        else:
            tables = self._tables(all_schemas="." in str(selection.table))
            subject = find_table(selection.table, tables, self.address)
            name = str(subject.name)
        origin = f"{name} in {self.address}"
        with ExitStack() as resources:
            yield as_feed(self._read(subject, selection, origin, resources), name, origin)

    def interrupt(self) -> None:
        """Make every read, now and later, raise a FeedError. Any thread may call this."""
        self._interrupted = True
        for watch in self._watches.copy():
            watch.interrupt()

    @contextmanager
    def _watched(self, origin: str, cancel: Callable[[], None]) -> Iterator[Watch]:
        with Watch(origin, cancel, self._timeouts.query, self._translating_errors) as watch:
            self._watches.add(watch)
            try:
                if self._interrupted:
                    watch.interrupt()
                watch.check()
                yield watch
            finally:
                self._watches.discard(watch)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except self._driver_errors as error:
            raise self._translate(error) from error

    def _tables(self, all_schemas: bool) -> Sequence[SourceTable]:
        """The tables that need no schema and, with `all_schemas`, the others."""
        return self._listed

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _read(
        self, subject: SourceTable | str, selection: Selection, origin: str, resources: ExitStack
    ) -> "Result":
        """Read a table, or a query with no semicolon. `resources` stays open until the feed is closed."""

    @abstractmethod
    def _translate(self, error: Any) -> InladeError:
        """Classify a driver's error as transient, as the user's mistake, or as a fault of the feed."""
