"""Defines the context that is passed to a user's hooks."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import field
from datetime import datetime
from typing import Any

from inlade.model.frozen import frozen
from inlade.model.results import Change, Event, ImportResult


@frozen
class RejectedRow:
    file: str
    line: int
    column: str | None
    reason: str
    row: dict[str, Any]  # as it was sent


@frozen
class HookContext:
    run: int
    name: str
    table: str
    dry_run: bool
    undo: bool
    alias: str | None
    connection: str | None  # the name of the connection that is written to
    connections: Mapping[str, str] = field(repr=False)  # each connection's URL under the alias
    result: ImportResult | None = None
    _changes: Callable[[str | None], Iterator[Change]] = field(default=lambda _: iter(()), repr=False)
    _rejects: Callable[[], Iterator[RejectedRow]] = field(default=lambda: iter(()), repr=False)
    execution_context: int | None = None  # the number of the first run in a tree of plans
    results: tuple[ImportResult, ...] = ()  # of a plan's imports, or of the levels of documents
    # A plan's hooks get these.
    group: str | None = None
    event: Event | None = None
    due_at: datetime | None = None
    file: str | None = None

    def changes(self, table: str | None = None) -> Iterator[Change]:
        """Every change to the import's own table, or to the `table` of one of its children."""
        return self._changes(table)

    def changed_keys(self, table: str | None = None) -> Iterator[dict[str, str | None]]:
        return (change.key for change in self._changes(table))

    def rejects(self) -> Iterator[RejectedRow]:
        """Every reject; only while `on_reject` runs."""
        return self._rejects()
