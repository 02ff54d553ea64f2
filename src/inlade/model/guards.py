"""The guards that stop a load which looks wrong."""

from collections.abc import Iterable
from enum import StrEnum

from inlade.errors import UsageError


class Guard(StrEnum):
    COLUMNS = "columns"
    CLEARED = "cleared"
    REJECTS = "rejects"
    SHRINK = "shrink"
    ORDER = "order"
    REPEAT = "repeat"
    CURSOR = "cursor"
    EMPTIED = "emptied"
    STALE = "stale"


def guards_named(names: str | Iterable[str]) -> tuple[Guard, ...]:
    """For --accept. Commas may separate the names."""
    given = [
        part.strip() for name in ([names] if isinstance(names, str) else names) for part in name.split(",")
    ]
    for name in given:
        if name not in tuple(Guard):
            raise UsageError(f"There is no guard {name!r} to accept. The guards are {', '.join(Guard)}.")
    return tuple(map(Guard, dict.fromkeys(given)))
