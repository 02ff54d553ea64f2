"""Names the guards, which stop a load that looks wrong, and words what they find."""

from collections.abc import Iterable, Sequence
from enum import StrEnum

from inlade.errors import UsageError
from inlade.messages import Message, Option, advice, joined
from inlade.model.frozen import frozen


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


@frozen
class Trip:
    """What one guard has found in one load."""

    guard: Guard
    finding: str  # the figures, and the likely cause
    remedy: str  # an imperative, without its full stop
    id: str = ""  # equal only for the same finding of the same import in the same files
    is_accepted: bool = False


def unaccepted(trips: Iterable[Trip]) -> list[Trip]:
    return [trip for trip in trips if not trip.is_accepted]


def describe_trips(trips: Sequence[Trip]) -> str:
    """Word each unaccepted trip as a line. The flags that it advises include those already accepted."""
    accepted = "".join(f"--accept {trip.guard} " for trip in trips if trip.is_accepted)
    lines = []
    for trip in unaccepted(trips):
        flags = f"pass `{accepted}--accept {trip.guard}`"  # `inlade run` has this flag too
        accept = Message(flags, upload="accept it", options=[Option("accept", trip.guard)])
        lines.append(advice("{} {}, or {}.", trip.finding, trip.remedy, accept))
    return joined(lines, "\n")


def parse_guards(names: str | Iterable[str]) -> tuple[Guard, ...]:
    """Parse the values of --accept. Commas may separate the names."""
    parts = [
        part.strip() for name in ([names] if isinstance(names, str) else names) for part in name.split(",")
    ]
    for name in parts:
        if name not in tuple(Guard):
            raise UsageError(f"There is no guard {name!r} to accept. The guards are {', '.join(Guard)}.")
    return tuple(map(Guard, dict.fromkeys(parts)))
