"""The rejects of an incremental import that are not yet settled."""

from dataclasses import dataclass


@dataclass(frozen=True)
class OpenReject:
    id: str
    run: int  # that first rejected it; 0 if that is unknown
    waits: bool  # for a parent, so that each run tries it again
    file: str
    line: int | None
    column: str | None
    reason: str  # with the value
    cells: dict[str, str]  # as they were sent


@dataclass(frozen=True)
class OpenRejectPage:
    name: str
    open: int  # on all pages
    last_run: int  # that has added to them
    rejects: list[OpenReject]  # the oldest first
