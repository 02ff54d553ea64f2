"""A feed that is opened once and staged once, however many imports it fills."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Protocol

from inlade.errors import InladeError
from inlade.lake.versions import Lake, StagedVersion
from inlade.model.feeds import Feed, Layout

HeaderTest = Callable[[str], bool]


class Source(Protocol):
    def __call__(self, is_known: HeaderTest, /) -> AbstractContextManager[Feed]: ...


class SharedFeed:
    def __init__(self, name: str, source: Source, lake: Lake) -> None:
        self.name = name
        self.header_tests: list[HeaderTest] = []  # one for each import; all are added before the first use
        self._source = source
        self._lake = lake
        self._stack = ExitStack()
        self._feed: Feed | None = None
        self._version: StagedVersion | None = None
        self._failure: InladeError | None = None

    @property
    def layout(self) -> Layout:
        return self._opened().layout

    @property
    def origin(self) -> tuple[str, ...]:
        return self._opened().origin

    @property
    def estimated_rows(self) -> int | None:
        return self._version.rows if self._version else self._opened().estimated_rows

    def staged(self, on_rows: Callable[[int], None]) -> StagedVersion:
        if self._failure:
            raise self._failure
        if self._version is None:
            try:
                with self._stack:
                    self._version = self._lake.stage(self.name, self._opened(), on_rows)
            except InladeError as error:
                self._failure = error  # what was read is gone, so no other import may read on
                raise
        return self._version

    def close(self) -> None:
        self._stack.close()

    def _opened(self) -> Feed:
        if self._feed is None:
            if self._failure:
                raise self._failure
            try:
                opening = self._source(lambda header: any(test(header) for test in self.header_tests))
                self._feed = self._stack.enter_context(opening)
            except InladeError as error:
                self._failure = error
                raise
        return self._feed
